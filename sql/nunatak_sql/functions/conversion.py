"""Casts of single values, spelt as in a Literal: what each cast means, and how rare ones run."""

from __future__ import annotations

import math
import re
import struct
from decimal import Decimal, InvalidOperation
from typing import Any

from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.functions import json_values
from nunatak_sql.functions.coercion import field_sources
from nunatak_sql.functions.constants import EXACT, MICROS_PER_DAY, fits, rescale
from nunatak_sql.functions.text_input import (
    parse_date,
    parse_interval,
    parse_time,
    parse_timestamp,
    split_nested,
)
from nunatak_sql.functions.text_output import to_json, to_text
from nunatak_sql.functions.time_zones import clock_offset, utc_offset
from nunatak_sql.types import Kind, SqlType

_DIGITS = r"\d+(?:_\d+)*"
_NUMBER = re.compile(rf"[-+]?({_DIGITS}(\.({_DIGITS})?)?|\.{_DIGITS})(e[-+]?\d+)?", re.ASCII | re.I)
_SPECIAL = re.compile(r"[-+]?(nan|inf|infinity)", re.I)
_RADIX = re.compile(r"0x[0-9a-f]+(_[0-9a-f]+)*|0b[01]+(_[01]+)*", re.I)
_BLOB = re.compile(r"(?:\\x[0-9a-fA-F]{2}|[\x00-\x5b\x5d-\x7f])*")
# In a JSON string, a number has no plus sign, underscore or leading zero.
_LOOSE_NUMBER = re.compile(r"^\s*(\+|0\d)|_|\s$")
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
_SPACE = " \t\n\r\f\v"
_NANOS_PER_DAY = MICROS_PER_DAY * 1000
_NANOS = (Kind.TIMESTAMP_NS, Kind.TIMESTAMPTZ_NS)
_SHOWN_CHARACTERS = 80


def convert(
    value: Any, source: SqlType, target: SqlType, zone: str = "UTC", lenient: bool = False
) -> Any:
    """
    >>> convert(" 2.5", types.VARCHAR, types.INTEGER)
    3
    """
    if value is None or source == target:
        return value
    try:
        return _convert(value, source, target, zone, lenient)
    except (ValueError, OverflowError, InvalidOperation, RecursionError) as error:
        if lenient:
            return None
        if isinstance(error, DataError):  # which names the cause
            raise
        shown = to_text(value, source, zone)[:_SHOWN_CHARACTERS]
        raise DataError(f"Cannot convert the {source} '{shown}' to {target}.") from None


def _convert(value: Any, source: SqlType, target: SqlType, zone: str, lenient: bool) -> Any:
    if Kind.VARIANT in (source.kind, target.kind):
        from nunatak_sql.functions.variant_casts import from_variant, to_variant

        if target.kind is Kind.VARIANT:
            return to_variant(value, source)
        return from_variant(value, target, convert)
    if target.kind is Kind.VARCHAR:
        return to_text(value, source, zone)
    if source.kind is Kind.JSON:
        return from_json(json_values.parse(value), target, zone, lenient)
    if source.kind is Kind.VARCHAR:
        if target.is_nested:
            return _nested_from_text(value, target, zone, lenient)
        return _from_text(value, target, zone)
    if target.kind is Kind.JSON:
        return to_json(value, source, zone)
    if source.is_nested:
        return _between_nested(value, source, target, zone, lenient)
    if source.is_timestamp or source.kind is Kind.DATE:
        return _between_times(value, source, target, zone)
    if isinstance(value, bytes):
        if target.kind is Kind.UUID and len(value) != 16:
            raise ValueError
        return value
    return _to_number(value, target)


def _to_number(value: Any, target: SqlType) -> Any:
    if target.kind is Kind.BOOLEAN:
        return bool(value)
    if target.kind is Kind.DOUBLE:
        return float(value)
    if target.kind is Kind.FLOAT:
        return struct.unpack("<f", struct.pack("<f", float(value)))[0]
    if isinstance(value, float) and target.is_integer:
        value = round(value)
    elif isinstance(value, float):
        value = EXACT.scaleb(rescale(Decimal(value * 10.0**target.scale), 0), -target.scale)
    if not fits(value := rescale(value, target.scale), target):
        if target.kind is Kind.HUGEINT and -(2**127) <= value < 2**127:
            raise NotSupportedError("An integer of 39 digits is not supported.")
        raise ValueError
    return int(value) if target.is_integer else value


def _from_text(text: str, target: SqlType, zone: str) -> Any:
    if target.is_numeric:
        return _to_number(_parse_number(text.strip(_SPACE), target), target)
    if target.is_timestamp or target.kind is Kind.DATE:
        return _parse_moment(text, target, zone)
    match target.kind:
        case Kind.BOOLEAN if text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        case Kind.TIME:
            return parse_time(text)
        case Kind.INTERVAL:
            return parse_interval(text)
        case Kind.UUID:
            digits = text[1:-1] if text[:1] + text[-1:] == "{}" else text
            if re.fullmatch("[0-9a-fA-F]{32}", digits := digits.replace("-", "")):
                return bytes.fromhex(digits)
        case Kind.BLOB if _BLOB.fullmatch(text):
            return re.sub(rb"\\x(..)", lambda match: bytes([int(match[1], 16)]), text.encode())
        case Kind.JSON:
            json_values.parse(text)
            return text
        case Kind.GEOMETRY | Kind.GEOGRAPHY:
            raise NotSupportedError(f"{target} is not read from JSON or from nested text.")
    raise ValueError


def _parse_number(text: str, target: SqlType) -> Any:
    if target.is_integer and text[:1] == "-" and text[1:].strip("0") and not fits(-1, target):
        raise ValueError  # even if it rounds to zero
    if target.kind is Kind.DECIMAL and _whole_digits(text) > target.precision - target.scale:
        raise ValueError  # even if an exponent makes it fit
    if _NUMBER.fullmatch(text) or (target.is_floating and _SPECIAL.fullmatch(text)):
        if target.kind is Kind.FLOAT and abs(float(text)) >= 2.0**128:
            return math.copysign(math.inf, float(text))
        return float(text) if target.is_floating else Decimal(text)
    if target.is_integer and target.kind is not Kind.HUGEINT and _RADIX.fullmatch(text):
        return int(text, 0)
    raise ValueError


def _whole_digits(text: str) -> int:
    return len(re.split("[.eE]", text)[0].replace("_", "").lstrip("+-0"))


def _parse_moment(text: str, target: SqlType, zone: str) -> int:
    if text.strip().lstrip("-").lower() in ("infinity", "inf"):
        raise NotSupportedError("Infinite dates and timestamps are not supported.")
    if target.kind is Kind.DATE:
        return _checked(parse_date(text), 31)
    days, nanos, offset, named_zone = parse_timestamp(text)
    if target.kind not in _NANOS:
        nanos -= nanos % 1000
    nanos += days * _NANOS_PER_DAY
    if target.is_zoned:
        if offset is None:
            offset = clock_offset(nanos // 10**9, named_zone or zone)
        nanos -= offset * 10**9
    elif named_zone and named_zone.upper() != "UTC":
        raise ValueError
    return _checked(nanos if target.kind in _NANOS else nanos // 1000, 63)


def _checked(count: int, bits: int) -> int:
    if abs(count) >= 2**bits - 1:
        raise OverflowError
    return count


def _between_times(count: int, source: SqlType, target: SqlType, zone: str) -> int:
    nanos = count * (
        _NANOS_PER_DAY if source == types.DATE else 1 if source.kind in _NANOS else 1000
    )
    if source.is_zoned and not target.is_zoned:
        nanos += utc_offset(nanos // 10**9, zone) * 10**9
    elif target.is_zoned and not source.is_zoned:
        nanos -= clock_offset(nanos // 10**9, zone) * 10**9
    if target.kind not in _NANOS:
        nanos = int(EXACT.divide(nanos, 1000)) * 1000  # toward zero
    if target.kind is Kind.DATE:
        return nanos // _NANOS_PER_DAY
    if target.kind is Kind.TIME:
        return nanos % _NANOS_PER_DAY // 1000
    return _checked(nanos if target.kind in _NANOS else nanos // 1000, 63)


def _between_nested(value: Any, source: SqlType, target: SqlType, zone: str, lenient: bool) -> Any:
    def child(item: Any, old: int, new: int) -> Any:
        return convert(item, source.children[old], target.children[new], zone, lenient)

    if target.is_list:
        if target.length not in (0, len(value)):
            raise ValueError
        return tuple(child(item, 0, 0) for item in value)
    if target.kind is Kind.MAP:
        entries = tuple((child(key, 0, 0), child(item, 1, 1)) for key, item in value)
        keys = {key for key, _ in entries}
        if None in keys or len(keys) < len(entries):
            raise ValueError
        return entries
    sources = enumerate(field_sources(source, target) or ())
    return tuple(None if old is None else child(value[old], old, new) for new, old in sources)


def _assemble(parts: Any, part_type: SqlType, target: SqlType, zone: str, lenient: bool) -> Any:
    """A nested value from a list of parts, or of pairs of a name and a part."""
    if target.is_list:
        source = types.list_of(part_type)
    elif target.kind is Kind.MAP:
        source = types.map_of(types.VARCHAR, part_type)
    else:
        named = dict(parts)
        if not named.keys() <= set(target.names):
            raise ValueError
        source = types.struct_of(*((name, part_type) for name in target.names))
        parts = [named.get(name) for name in target.names]
    return _between_nested(parts, source, target, zone, lenient)


def _nested_from_text(text: str, target: SqlType, zone: str, lenient: bool) -> Any:
    separator = None if target.is_list else "=" if target.kind is Kind.MAP else ":"
    return _assemble(split_nested(text, separator), types.VARCHAR, target, zone, lenient)


def from_json(
    node: Any, target: SqlType, zone: str, lenient: bool, extra_keys: bool = False
) -> Any:
    """A parsed JSON value as the type. If lenient, each part that does not fit is NULL."""
    if node is None or node is json_values.MISSING or target.kind is Kind.NULL:
        return None
    try:
        if target.is_nested:
            return _nested_from_json(node, target, zone, lenient, extra_keys)
        if lenient and extra_keys and isinstance(node, str) and target.is_numeric:
            return _from_text(node, target, zone)
        return _scalar_from_json(node, target, zone)
    except (ValueError, OverflowError, InvalidOperation):
        if lenient:
            return None
        shown = json_values.write(node)[:_SHOWN_CHARACTERS]
        raise DataError(f"Cannot convert the JSON '{shown}' to {target}.") from None


def _nested_from_json(node: Any, target: SqlType, zone: str, lenient: bool, extra: bool) -> Any:
    def child(item: Any, type: SqlType) -> Any:
        return from_json(item, type, zone, lenient, extra)

    is_object = isinstance(node, json_values.Members)
    if target.is_list and isinstance(node, list) and target.length in (0, len(node)):
        return tuple(child(item, target.element) for item in node)
    if target.kind is Kind.MAP and is_object:
        entries = tuple(tuple(map(child, pair, target.children)) for pair in node)
        if len({key for key, _ in entries} - {None}) == len(entries):
            return entries
    if target.kind is Kind.STRUCT and (is_object or lenient):
        members = node if is_object else json_values.Members()
        keys = [key for key, _ in members if not extra or key in target.names]
        if lenient or sorted(keys) == sorted(target.names):
            return tuple(map(child, map(members.get, target.names), target.children))
    raise ValueError


def _scalar_from_json(node: Any, target: SqlType, zone: str) -> Any:
    if target.kind in (Kind.JSON, Kind.VARIANT):
        return convert(json_values.write(node), types.JSON, target)
    if target.kind in (Kind.VARCHAR, Kind.BLOB):
        text = json_values.unquoted(node) or ""
        return text if target.kind is Kind.VARCHAR else text.encode()
    if isinstance(node, json_values.Verbatim):
        node = node.text
    if isinstance(node, str):
        if target.is_integer and not _RADIX.fullmatch(node) and re.search("[.eE]", node):
            raise ValueError
        if (target.is_integer or target.is_floating) and _LOOSE_NUMBER.search(node):
            raise ValueError
        return _from_text(node, target, zone)
    if isinstance(node, int | float) and (target.is_numeric or target.kind is Kind.BOOLEAN):
        return _to_number(node, target)
    raise ValueError
