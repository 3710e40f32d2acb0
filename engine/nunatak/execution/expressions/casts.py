"""CAST and TRY_CAST."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

from nunatak.execution.expressions import json_arrays, zones
from nunatak.execution.expressions.fragments import (
    Context,
    arrow_cast,
    by_row,
    case,
    condition,
    map_rows,
    null,
    pc,
    python,
    shared,
    sql,
)
from nunatak_sql import arrow, types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.comparisons import is_lossless
from nunatak_sql.functions.constants import fits, is_exact_number
from nunatak_sql.functions.conversion import convert
from nunatak_sql.functions.ranges import exact_bounds
from nunatak_sql.plan.expressions import Cast, Expr, Literal, columns_in
from nunatak_sql.types import Kind, SqlType

_TIMESTAMP_TEXT = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?"
_FLOAT_TEXT = r"-?\d{1,30}(\.\d+)?"
# The spellings that Arrow reads as DuckDB does, or else refuses.
_PLAIN_TEXT = {
    **dict.fromkeys(types.INTEGER_RANGES, r"-?\d{1,18}"),
    **dict.fromkeys((Kind.FLOAT, Kind.DOUBLE), _FLOAT_TEXT),
    Kind.DECIMAL: r"-?\d{1,18}(\.\d{1,18})?",
    Kind.DATE: r"\d{4}-\d\d-\d\d",
    Kind.TIMESTAMP: _TIMESTAMP_TEXT,
    Kind.BOOLEAN: "true|false",
}
_YEARS_1_TO_9999 = "BETWEEN -719162 AND 2932896"
_TEXT = (Kind.VARCHAR, Kind.JSON, Kind.VARIANT)


def lower_cast(context: Context, cast: Cast) -> Expr:
    value, source, target = cast.arg, cast.arg.type, cast.type
    if source.kind is Kind.NULL or target.kind is Kind.NULL:
        return null(target)
    if source == target or _is_relabelling(source, target):
        return sql("{0}", target, value)
    if isinstance(value, Literal):
        try:
            return Literal(_converter(context, cast)(value.value), target)
        except DataError:
            return _by_row(context, cast)  # it fails only if a row gets here
    if (source.kind, target.kind) == (Kind.VARCHAR, Kind.JSON):
        check = partial(json_arrays.checked, cast.lenient)
        return python("cast of text to JSON", check, target, value, key=cast.lenient)
    is_json_number = source.kind is Kind.JSON and (target.is_integer or target == types.DOUBLE)
    if is_json_number or (source.kind is Kind.VARCHAR and target.kind in _PLAIN_TEXT):
        parse = partial(_parse, _converter(context, cast), target)
        return python(f"cast of text to {target}", parse, target, value, key=cast.lenient)
    if target.kind is Kind.VARCHAR:
        return _to_text(context, cast)
    if _is_number(source) and _is_number(target):
        return _between_numbers(context, cast)
    if (source.is_timestamp or source.kind is Kind.DATE) and target.kind not in _TEXT:
        return _between_times(context, value, target, cast.lenient)
    if source.is_list and target.is_list and _is_plain_list_cast(source, target):
        return _between_lists(context, cast)
    return _by_row(context, cast)


def _is_relabelling(source: SqlType, target: SqlType) -> bool:
    if source.kind in (Kind.JSON, Kind.VARIANT):
        return target.kind in _TEXT
    return {source.kind, target.kind} <= {Kind.BLOB, Kind.GEOMETRY, Kind.GEOGRAPHY}


def _is_number(type: SqlType) -> bool:
    return type.is_numeric or type.kind is Kind.BOOLEAN


def _converter(context: Context, cast: Cast) -> Callable[[Any], Any]:
    source, zone = cast.arg.type, context.time_zone
    return partial(convert, source=source, target=cast.type, zone=zone, lenient=cast.lenient)


def _by_row(context: Context, cast: Cast) -> Expr:
    name = f"cast of {cast.arg.type} to {cast.type}"
    return by_row(name, _converter(context, cast), cast.type, cast.arg, key=cast.lenient)


def _parse(converter: Callable[[Any], Any], target: SqlType, texts: pa.Array) -> pa.Array:
    is_plain = pc.match_substring_regex(texts, f"^(?:{_PLAIN_TEXT[target.kind]})$").fill_null(True)
    try:
        parsed = pc.if_else(is_plain, texts, None).cast(arrow.physical_type(target))
    except pa.ArrowInvalid:
        return map_rows(converter, [texts], [types.VARCHAR], target)
    if not is_plain.false_count:
        return parsed
    is_odd = pc.invert(is_plain)
    rest = map_rows(converter, [texts.filter(is_odd)], [types.VARCHAR], target)
    return pc.replace_with_mask(parsed, is_odd, rest)


def _to_text(context: Context, cast: Cast) -> Expr:
    source = cast.arg.type
    if source.kind is Kind.BOOLEAN or (
        is_exact_number(source) and not 0 < source.precision == source.scale
    ):
        return arrow_cast(cast.arg, types.VARCHAR)

    def date_text(date: Expr) -> Expr:
        is_plain = condition(f"{{0}} {_YEARS_1_TO_9999}", arrow_cast(date, types.INTEGER))
        return case(is_plain, arrow_cast(date, cast.type), _by_row(context, Cast(date, cast.type)))

    if source.kind is Kind.DATE:
        return shared(date_text, cast.type, cast.arg)
    return _by_row(context, cast)


def _between_numbers(context: Context, cast: Cast) -> Expr:
    value, source, target = cast.arg, cast.arg.type, cast.type
    if target.kind is Kind.BOOLEAN:
        return condition("{0} <> {1}", value, arrow_cast(Literal(0, types.BIGINT), source))
    if source.kind is Kind.BOOLEAN:
        return Cast(arrow_cast(value, types.TINYINT), target, cast.lenient)
    if (source, target) == (types.DOUBLE, types.FLOAT):
        return shared(partial(_double_to_float, context, cast.lenient), target, value)
    if target.is_floating or is_lossless(source, target):
        return arrow_cast(value, target)
    if is_exact_number(source) and source.scale <= target.scale:
        if all(fits(end, target) for end in exact_bounds(value, context.facts(value))):
            return arrow_cast(value, target)
    elif target.is_integer and source.is_floating:
        to_even = (
            "CASE WHEN abs({0} - trunc({0})) = 0.5 THEN 2 * round({0} / 2) ELSE round({0}) END"
        )
        value = sql(to_even, types.DOUBLE, arrow_cast(value, types.DOUBLE))
    elif target.is_integer:
        value = arrow_cast(value, types.HUGEINT)  # between decimals, Arrow rounds
    return lossy_cast(value, target, cast.lenient)


def lossy_cast(value: Expr, target: SqlType, lenient: bool = False) -> Expr:
    """Arrow's cast where it may fail or round, kept from DataFusion's simplifier.

    That would fail on a constant in a branch that no row takes, and would drop the cast from
    `CAST(x AS DECIMAL(5,1)) = 1.5`. `greatest` of one value does nothing, but it cannot know.
    """
    if not lenient and not columns_in(value):
        value = sql("CASE WHEN random() < 2 THEN {0} END", value.type, value)
    return sql("greatest({0})", target, arrow_cast(value, target, lenient))


def _double_to_float(context: Context, lenient: bool, value: Expr) -> Expr:
    too_large = condition("abs({0}) > 3.4028234e38", value)
    checked = _by_row(context, Cast(value, types.FLOAT, lenient))
    return case(too_large, checked, arrow_cast(value, types.FLOAT))


def _between_times(context: Context, value: Expr, target: SqlType, lenient: bool) -> Expr:
    if zones.is_zoned(value.type) and zones.is_zoned(target):
        return lossy_cast(value, target, lenient)
    clock, clock_type = zones.local(context, value), zones.local_type(target)
    if clock.type == types.TIMESTAMP_NS != clock_type:
        clock = lossy_cast(clock, types.TIMESTAMP)
    if clock.type != clock_type:
        clock = lossy_cast(clock, clock_type, lenient)
    return zones.to_instant(clock, context.time_zone) if zones.is_zoned(target) else clock


def _is_plain_list_cast(source: SqlType, target: SqlType) -> bool:
    old, new = source.element, target.element
    widens = is_lossless(old, new) or (is_exact_number(old) and new.is_floating)
    return old in (new, types.NULL) or widens


def _between_lists(context: Context, cast: Cast) -> Expr:
    target = cast.type
    if target.kind is Kind.LIST or cast.arg.type.kind is Kind.ARRAY:
        return arrow_cast(cast.arg, target)

    def to_array(lists: pa.Array) -> pa.Array:
        if pc.all(pc.equal(lists.value_lengths(), target.length), min_count=0).as_py():
            return lists
        return map_rows(_converter(context, cast), [lists], [cast.arg.type], target)

    return python(f"cast of a list to {target}", to_array, target, cast.arg, key=cast.lenient)
