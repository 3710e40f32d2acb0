"""JSON documents."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from nunatak.execution.expressions import json_arrays, json_trees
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
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.conversion import from_json
from nunatak_sql.functions.json_values import (
    MISSING,
    find,
    find_all,
    has_wildcard,
    read,
    type_of,
    unquoted,
    write,
)
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.functions.text_output import to_json
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind

_NEEDS_ESCAPE = text(r'["\\\x00-\x1f]')


def _lookup(describe: Callable[[Any], Any], absent: Any = None) -> Implementation:
    """From a function of the value at a path."""

    def lower(_: Context, call: Call) -> Expr:
        document, path = call.args
        is_constant = isinstance(path, Literal)

        def at(root: Any, spelling: str | int) -> Any:
            steps = json_trees.steps_of(spelling, is_constant)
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
    steps = json_trees.steps_of(path.value)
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
        return write(json_trees.structure_of(read(array)))

    return by_row("json_group_structure", run, types.JSON, _group("[]", aggregation))


SCALARS: dict[str, Implementation] = {
    "json_extract": partial(_extraction, False),
    "json_extract_string": partial(_extraction, True),
    "json_value": _of_extracted(_atom_text, _lookup(json_trees.atom_of)),
    "json_exists": _of_extracted(_exists, _lookup(lambda _: True, absent=False)),
    "json_type": _lookup(type_of),
    "json_keys": _lookup(json_trees.keys_of),
    "json_array_length": _of_extracted(
        _length, _lookup(lambda value: len(value) if isinstance(value, list) else 0)
    ),
    "json_valid": vectorised(json_arrays.are_valid),
    "json_pretty": rowwise(lambda source: json_trees.pretty(read(source))),
    "json_structure": rowwise(lambda source: write(json_trees.structure_of([read(source)]))),
    "json_contains": rowwise(
        lambda haystack, needle: json_trees.contains(read(haystack), read(needle))
    ),
    "json_merge_patch": vectorised(json_trees.merge_patch),
    "json_each": rowwise(partial(json_trees.nodes, False)),
    "json_tree": rowwise(partial(json_trees.nodes, True)),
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
