"""JSON documents."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import Any

import pyarrow as pa

from nunatak.execution.expressions import json_arrays
from nunatak.execution.expressions.aggregation import Aggregation
from nunatak.execution.expressions.fragments import (
    Context,
    by_row,
    case,
    condition,
    fail_if,
    null,
    python,
    shared,
    sql,
    text,
)
from nunatak.execution.expressions.implementations import Implementation, rowwise, vectorised
from nunatak.execution.expressions.registry import aggregate_named
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.conversion import from_json
from nunatak_sql.functions.json_values import (
    MISSING,
    Members,
    children,
    find,
    find_all,
    has_wildcard,
    parse_path,
    read,
    type_of,
    unquoted,
    write,
)
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.functions.text_output import to_json
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind

_path = lru_cache(maxsize=256)(parse_path)
_NUMBERS = {"BIGINT", "UBIGINT", "DOUBLE"}
_NEEDS_ESCAPE = text(r'["\\\x00-\x1f]')


def _lookup(describe: Callable[[Any], Any], absent: Any = None) -> Implementation:
    """From a function of the value at a path."""

    def lower(_: Context, call: Call) -> Expr:
        document, path = call.args
        is_constant = isinstance(path, Literal)

        def at(root: Any, spelling: str | int) -> Any:
            steps = _path(spelling, is_constant)
            if has_wildcard(steps):
                return tuple(map(describe, find_all(root, steps)))
            value = find(root, steps)
            return absent if value is MISSING else describe(value)

        def run(source: str, paths: Any) -> Any:
            root = read(source)
            return tuple(at(root, p) for p in paths) if path.type.is_list else at(root, paths)

        return by_row(call.function, run, call.type, document, path, key=is_constant)

    return lower


def _single_path(call: Call) -> Any:
    """The steps of a constant path that leads to at most one value, or None."""
    path = call.args[1]
    if not isinstance(path, Literal) or path.value is None or path.type.is_list:
        return None
    steps = _path(path.value)
    return None if has_wildcard(steps) else steps


def _extraction(as_text: bool, context: Context, call: Call) -> Expr:
    if (steps := _single_path(call)) is None:
        return _lookup(unquoted if as_text else write)(context, call)
    kernel = partial(json_arrays.extract, path=steps, as_text=as_text)
    return python(call.function, kernel, call.type, call.args[0], key=steps)


def _of_extracted(build: Callable[[Expr], Expr], general: Implementation) -> Implementation:
    """An expression of the JSON text at the path, where the kernel can find that."""

    def lower(context: Context, call: Call) -> Expr:
        if _single_path(call) is None:
            return general(context, call)
        return build(Call("json_extract", call.args, types.VARCHAR))

    return lower


def _atom_text(found: Expr) -> Expr:
    pattern = "CASE WHEN left({0}, 1) NOT IN ('[', '{{') THEN nullif({0}, 'null') END"
    return sql(pattern, types.VARCHAR, found)


def _exists(found: Expr) -> Expr:
    pattern = "CASE WHEN {0} IS NOT NULL THEN {1} IS NOT NULL END"
    return sql(pattern, types.BOOLEAN, found.children[0], found)


def _length(found: Expr) -> Expr:
    return python("json_array_length", json_arrays.lengths, types.UBIGINT, found)


def _is_container(value: Any) -> bool:
    return isinstance(value, list | Members)


def _atom(value: Any) -> str | None:
    return None if value is None or _is_container(value) else write(value)


def _keys(value: Any) -> tuple[str, ...]:
    return tuple(key for key, _ in value) if isinstance(value, Members) else ()


def _pretty(value: Any, margin: str = "\n") -> str:
    if not children(value):
        return write(value)
    inner = margin + "    "
    lines = [_pretty(child, inner) for child in children(value)]
    if isinstance(value, list):
        return f"[{inner}{f',{inner}'.join(lines)}{margin}]"
    lines = [f"{write(key)}: {line}" for key, line in zip(_keys(value), lines, strict=True)]
    return f"{{{inner}{f',{inner}'.join(lines)}{margin}}}"


def _structure(values: list[Any]) -> Any:
    """The structure that the values share."""
    kinds = set(map(type_of, values)) - {"NULL"}
    if kinds == {"ARRAY"}:
        return [_structure([element for value in values for element in value or ()])]
    if kinds == {"OBJECT"}:
        members: dict[str, list[Any]] = {}
        for value in values:
            for key, member in value or ():
                members.setdefault(key, []).append(member)
        return Members([(key, _structure(group)) for key, group in members.items()]) or "JSON"
    if len(kinds) <= 1:
        return kinds.pop() if kinds else "NULL"
    return "JSON" if kinds - _NUMBERS else "DOUBLE" if "DOUBLE" in kinds else "HUGEINT"


def _contains(haystack: Any, needle: Any) -> bool:
    return _covers(haystack, needle) or any(_contains(c, needle) for c in children(haystack))


def _covers(whole: Any, part: Any) -> bool:
    if isinstance(whole, Members) and isinstance(part, Members):
        is_same = whole == part and write(whole) == write(part)  # even with repeated keys
        return is_same or all(_covers(whole.get(key), member) for key, member in part)
    if isinstance(whole, list) and isinstance(part, list):
        return all(any(_covers(mine, theirs) for mine in whole) for theirs in part)
    if _is_container(whole) or whole is MISSING:
        return False
    return write(whole) == write(part)


def _merge(target: Any, patch: Any) -> Any:
    if not isinstance(patch, Members):
        return patch
    if not isinstance(target, Members):
        target = Members()
    kept = [(key, value) for key, value in target if patch.get(key) is MISSING]
    patched = [(key, _merge(target.get(key), value)) for key, value in patch if value is not None]
    return Members(kept + patched)


def _merge_patch(*arrays: pa.Array) -> pa.Array:
    def apply(target: Any, patch: Any) -> Any:
        return _merge(target, patch) if isinstance(target, Members) else patch

    def merged(*texts: str | None) -> str | None:
        result = reduce(apply, [MISSING if text is None else read(text) for text in texts])
        return None if result is MISSING else write(result)

    return pa.array(map(merged, *(array.to_pylist() for array in arrays)), pa.string())


def _size(value: Any) -> int:
    """How many ids a value takes up. A key takes one too."""
    return 1 + len(_keys(value)) + sum(map(_size, children(value)))


def _labelled(value: Any, id: int, path: str) -> Iterator[tuple[Any, str, int, str]]:
    """Each child, with its key, id and path."""
    id += 1
    for position, child in enumerate(children(value)):
        if isinstance(value, Members):
            id, key = id + 1, value[position][0]
            yield child, key, id, f"{path}.{key}"
        else:
            yield child, str(position), id, f"{path}[{position}]"
        id += _size(child)


def _nodes(is_deep: bool, source: str, path: str) -> tuple[Any, ...]:
    if not path.startswith("$"):
        raise DataError(f"The path of json_each and json_tree must start with '$': '{path}'.")
    top, top_id = read(source), 0
    for step in _path(path, False):
        if (child := find(top, (step,))) is MISSING:
            return ()
        position = step.position if step.key is None else _keys(top).index(step.key)
        top, top_id = child, [id for _, _, id, _ in _labelled(top, top_id, "")][position or 0]
    rows = []

    def visit(value: Any, key: str | None, id: int, own: str, parent: Any, above: str) -> None:
        rows.append((key, write(value), type_of(value), _atom(value), id, parent, own, above))
        if is_deep:
            for labelled in _labelled(value, id, own):
                visit(*labelled, id, own)

    if is_deep or not _is_container(top):
        visit(top, None, top_id, path, None, path)
    else:
        for labelled in _labelled(top, top_id, path):
            visit(*labelled, None, path)
    return tuple(rows)


def _transform(lenient: bool, context: Context, call: Call) -> Expr:
    zone = context.time_zone

    def run(source: str) -> Any:
        return from_json(read(source), call.type, zone, lenient, extra_keys=True)

    return by_row(call.function, run, call.type, *call.args)


def _to_json(context: Context, call: Call) -> Expr:
    (value,) = call.args
    type, zone = value.type, context.time_zone
    spell = partial(to_json, type=type, zone=zone)
    if type.kind is Kind.NULL:
        return null(call.type)
    if type.kind is Kind.VARIANT:
        return cast(value, types.JSON)
    if type.kind is Kind.JSON:
        return bound("json", value)
    if isinstance(value, Literal) and not type.is_nested:
        return Literal(None if value.value is None else spell(value.value), call.type)
    if type.is_integer or type.kind is Kind.BOOLEAN:
        return sql("{0}", call.type, cast(value, types.VARCHAR))
    if type.kind is not Kind.VARCHAR:
        return by_row("to_json", spell, call.type, value)

    def quoted(value: Expr) -> Expr:
        return case(
            condition("regexp_like({all})", value, _NEEDS_ESCAPE),
            by_row("to_json of text that needs escapes", write, call.type, value),
            sql("""('"' || {0} || '"')""", call.type, value),
        )

    return shared(quoted, call.type, value)


def _key(_: Context, call: Call) -> Expr:
    def build(key: Expr) -> Expr:
        quoted = cast(bound("to_json", key), call.type)
        if isinstance(key, Literal) and key.value is not None:
            return quoted
        return fail_if(condition("{0} IS NULL", key), "A JSON key cannot be NULL.", quoted)

    return shared(build, call.type, *call.args)


def _group(brackets: str, aggregation: Aggregation) -> Expr:
    args = (*aggregation.call.args, text(","))
    joining = replace(aggregation.call, function="string_agg", args=args, type=types.VARCHAR)
    joined = aggregate_named("string_agg")(replace(aggregation, call=joining))
    return sql("({0} || {1} || {2})", types.JSON, text(brackets[0]), joined, text(brackets[1]))


def _group_structure(aggregation: Aggregation) -> Expr:
    def run(array: str) -> str:
        return write(_structure(read(array)))

    return by_row("json_group_structure", run, types.JSON, _group("[]", aggregation))


SCALARS: dict[str, Implementation] = {
    "json_extract": partial(_extraction, False),
    "json_extract_string": partial(_extraction, True),
    "json_value": _of_extracted(_atom_text, _lookup(_atom)),
    "json_exists": _of_extracted(_exists, _lookup(lambda _: True, absent=False)),
    "json_type": _lookup(type_of),
    "json_keys": _lookup(_keys),
    "json_array_length": _of_extracted(
        _length, _lookup(lambda value: len(value) if isinstance(value, list) else 0)
    ),
    "json_valid": vectorised(json_arrays.are_valid),
    "json_pretty": rowwise(lambda source: _pretty(read(source))),
    "json_structure": rowwise(lambda source: write(_structure([read(source)]))),
    "json_contains": rowwise(lambda haystack, needle: _contains(read(haystack), read(needle))),
    "json_merge_patch": vectorised(_merge_patch),
    "json_each": rowwise(partial(_nodes, False)),
    "json_tree": rowwise(partial(_nodes, True)),
    "json_transform": partial(_transform, True),
    "json_transform_strict": partial(_transform, False),
    "to_json": _to_json,
    "json_key": _key,
}
AGGREGATES = {
    "json_group_array": partial(_group, "[]"),
    "json_group_object": partial(_group, "{}"),
    "json_group_structure": _group_structure,
}
