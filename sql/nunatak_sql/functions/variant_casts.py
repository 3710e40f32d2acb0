"""What casts to and from VARIANT mean, for single values. As in DuckDB, their time zone is UTC."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.functions import json_values
from nunatak_sql.functions.coercion import can_cast
from nunatak_sql.functions.constants import fits
from nunatak_sql.functions.text_output import NEEDS_QUOTES, quoted, to_text
from nunatak_sql.functions.variant_values import IDS, WIDENED, Scalar, decode, encode, members
from nunatak_sql.types import Kind, SqlType

Convert = Callable[[Any, SqlType, SqlType], Any]

# Text in a variant is read more strictly than other text.
_NOT_STRICT = re.compile(r"^\s*(\+|0\d)|_")
_PLAIN_INTEGER = re.compile(r"\s*-?\d+\s*|0[xb].*", re.I | re.ASCII)
_STARTS_WITH_DATE = re.compile(r"\s*\d+[-/ ]\d", re.ASCII)
_JSON_TYPES = {bool: types.BOOLEAN, float: types.DOUBLE, str: types.VARCHAR}
_PLAIN_DATE = re.compile(r"[^:]*")


def to_variant(value: Any, type: SqlType) -> bytes | None:
    tree = tree_of(value, type)
    return None if tree is None else encode(tree)


def tree_of(value: Any, type: SqlType) -> Any:
    if value is None:
        return None
    match type.kind:
        case Kind.VARIANT:
            return decode(value)
        case Kind.JSON:
            return _json_tree(json_values.parse(value))
        case Kind.LIST | Kind.ARRAY:
            return [tree_of(item, type.element) for item in value]
        case Kind.STRUCT:
            return members(list(zip(type.names, map(tree_of, value, type.children), strict=True)))
        case Kind.MAP:
            pairs = (map(tree_of, pair, type.children) for pair in value)
            return [{"key": key, "value": item} for key, item in pairs]
    if type.kind is Kind.DECIMAL or type in IDS or type in WIDENED:
        return Scalar(type, value)
    raise NotSupportedError(f"A VARIANT cannot hold a value of type {type}.")


def _json_tree(node: Any) -> Any:
    if isinstance(node, json_values.Members):
        return members([(key, _json_tree(item)) for key, item in node])
    if isinstance(node, list):
        return list(map(_json_tree, node))
    if isinstance(node, json_values.Verbatim):
        return Scalar(types.DOUBLE, float(node.text))
    if isinstance(node, bool | float | str):
        return Scalar(_JSON_TYPES[type(node)], node)
    if node is None:
        return None
    return Scalar(types.BIGINT if fits(node, types.BIGINT) else types.UBIGINT, int(node))


def variant_json(variant: bytes) -> str:
    return _json(decode(variant))


def _json(tree: Any) -> str:
    if isinstance(tree, dict):
        return json_values.write_object((key, _json(item)) for key, item in tree.items())
    if isinstance(tree, list):
        return f"[{','.join(map(_json, tree))}]"
    return "null" if tree is None else scalar_json(*tree)


def scalar_json(type: SqlType, value: Any) -> str:
    if type.is_floating or type == types.BOOLEAN:
        return json_values.write(value)
    if type.is_numeric:
        return str(value) if type.is_integer else f"{value:f}"
    return json_values.write(to_text(value, type))


def variant_text(variant: bytes) -> str:
    return tree_text(decode(variant))


def tree_text(tree: Any, in_quotes: bool = False) -> str:
    """As DuckDB prints it, which quotes the text in an array only if all of it is of one type."""
    if isinstance(tree, dict):
        pairs = (f"{quoted(key)}: {tree_text(item, True)}" for key, item in tree.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(tree, list):
        is_uniform = len({item.type if isinstance(item, Scalar) else None for item in tree}) == 1
        return f"[{', '.join(tree_text(item, is_uniform) for item in tree)}]"
    if tree is None:
        return "NULL"
    text = f"{tree.value:f}" if tree.type.kind is Kind.DECIMAL else to_text(tree.value, tree.type)
    return quoted(text) if in_quotes and NEEDS_QUOTES.search(text) else text


def from_variant(variant: bytes, target: SqlType, convert: Convert) -> Any:
    """A ValueError if any part does not fit. `convert` casts the scalars."""
    tree = decode(variant)
    try:
        return _json(tree) if target == types.JSON else _from_tree(tree, target, convert)
    except DataError:
        raise ValueError from None


def _from_tree(tree: Any, target: SqlType, convert: Convert) -> Any:
    def child(item: Any, type: SqlType) -> Any:
        return _from_tree(item, type, convert)

    if tree is None or target.kind is Kind.NULL:
        return None
    match target.kind:
        case Kind.VARIANT:
            return encode(tree)
        case Kind.JSON:
            return _json(tree)
        case Kind.VARCHAR:
            return tree_text(tree)
    if isinstance(tree, Scalar):
        if not can_cast(tree.type, target) or _is_too_loose(tree, target):
            raise ValueError
        return convert(tree.value, tree.type, target)
    if target.is_list and isinstance(tree, list) and target.length in (0, len(tree)):
        return tuple(child(item, target.element) for item in tree)
    if target.kind is Kind.STRUCT and isinstance(tree, dict):
        folded = {key.lower(): item for key, item in reversed(tree.items())}
        items = (tree.get(name, folded.get(name.lower())) for name in target.names)
        if any(name.lower() in folded for name in target.names):
            return tuple(map(child, items, target.children))
    if target.kind is Kind.MAP:
        entries = tuple(tuple(map(child, pair, target.children)) for pair in _entries(tree))
        if len({key for key, _ in entries} - {None}) == len(entries):
            return entries
    raise ValueError


def _entries(tree: Any) -> list[tuple[Any, Any]]:
    if isinstance(tree, dict):
        return [(Scalar(types.VARCHAR, key), item) for key, item in tree.items()]
    if all(isinstance(entry, dict) and entry.keys() == {"key", "value"} for entry in tree):
        return [(entry["key"], entry["value"]) for entry in tree]
    raise ValueError


def _is_too_loose(scalar: Scalar, target: SqlType) -> bool:
    if scalar.type != types.VARCHAR:
        return scalar.type.is_zoned and target in (types.DATE, types.TIME)
    text: str = scalar.value
    if target.is_integer:
        return bool(_NOT_STRICT.search(text)) or not _PLAIN_INTEGER.fullmatch(text)
    if target.is_floating:
        return bool(_NOT_STRICT.search(text)) or text != text.rstrip()
    if target == types.BOOLEAN:
        return text.lower() not in ("true", "t", "yes", "false", "f", "no")
    if target == types.TIME:
        return bool(_STARTS_WITH_DATE.match(text))
    return target == types.DATE and not _PLAIN_DATE.fullmatch(text)


def type_name(tree: Any) -> str:
    """What `variant_typeof` gives."""
    if isinstance(tree, dict | list):
        return f"OBJECT({', '.join(tree)})" if isinstance(tree, dict) else f"ARRAY({len(tree)})"
    if tree is None:
        return "VARIANT_NULL"
    if tree.type.kind is Kind.DECIMAL:
        digits = max(len(tree.value.as_tuple().digits), tree.type.scale)
        return f"DECIMAL({digits}, {tree.type.scale})"
    if tree.type == types.BOOLEAN:
        return "BOOL_TRUE" if tree.value else "BOOL_FALSE"
    return TYPE_NAMES.get(tree.type, str(tree.type))


TYPE_NAMES = {
    types.TINYINT: "INT8",
    types.SMALLINT: "INT16",
    types.INTEGER: "INT32",
    types.BIGINT: "INT64",
    types.TIME: "TIME_MICROS",
    types.TIMESTAMP: "TIMESTAMP_MICROS",
    types.TIMESTAMPTZ: "TIMESTAMP_MICROS_TZ",
    types.TIMESTAMP_NS: "TIMESTAMP_NANOS",
    types.TIMESTAMPTZ_NS: "TIMESTAMP_NANOS_TZ",
}
