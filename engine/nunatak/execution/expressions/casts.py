"""CAST and TRY_CAST."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

from nunatak.execution.expressions import json_arrays, text_casts, zones
from nunatak.execution.expressions.calendar import DAY, FIRST_DAY_AD, LAST_DAY_OF_9999
from nunatak.execution.expressions.fragments import (
    Context,
    Python,
    arrow_cast,
    by_row,
    case,
    condition,
    fail_if,
    null,
    python,
    shared,
    sql,
    typed,
)
from nunatak.execution.expressions.nested_casts import (
    between_nested,
    nested_to_text,
    to_stored_vector,
)
from nunatak_sql import types
from nunatak_sql.arrow import by_distinct
from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import raises
from nunatak_sql.functions.comparisons import is_lossless
from nunatak_sql.functions.constants import fits, is_exact_number
from nunatak_sql.functions.conversion import convert
from nunatak_sql.functions.ranges import exact_bounds
from nunatak_sql.plan.expressions import Cast, Expr, Literal, columns_in
from nunatak_sql.types import Kind, SqlType

_YEARS_1_TO_9999 = f"BETWEEN {FIRST_DAY_AD} AND {LAST_DAY_OF_9999}"
# From 0.0001 up to this, Arrow spells a number as DuckDB does.
_PLAIN_UP_TO = {Kind.FLOAT: "1e7", Kind.DOUBLE: "9e15"}
_TEXT = (Kind.VARCHAR, Kind.JSON)


def _nulls_for(values: pa.Array) -> pa.Array:
    return pa.nulls(len(values))


def lower_cast(context: Context, cast: Cast) -> Expr:
    value, source, target = cast.arg, cast.arg.type, cast.type
    if source.kind is Kind.NULL and raises(value):
        return Python((value,), target, None, _nulls_for, None, volatile=True)
    if source.kind is Kind.NULL or target.kind is Kind.NULL:
        return null(target)
    is_constant = isinstance(value, Literal) and cast.column is None
    if source != target and types.VARIANT in (source, target) and not is_constant:
        from nunatak.execution.expressions.variants import lower_variant_cast

        return lower_variant_cast(cast)
    if source != target and _is_spatial(source, target):
        from nunatak.execution.functions.spatial.formats import lower_spatial_cast

        return lower_spatial_cast(context, cast)
    if source == target or _is_relabelling(source, target):
        return sql("{0}", target, value)
    if source.is_file and target.is_file:
        return _between_files(value, target)
    if source.holds_file and target.is_nested:
        return between_nested(cast)
    if cast.column is not None and source.is_nested:
        return between_nested(cast)
    if cast.column is not None and source.kind is Kind.VARCHAR and target.is_vector:
        return to_stored_vector(cast)
    if isinstance(value, Literal):
        try:
            return Literal(_converter(context, cast)(value.value), target)
        except DataError:
            return _by_row(context, cast)  # it fails only if a row gets here
    if (source.kind, target.kind) == (Kind.VARCHAR, Kind.JSON):
        check = partial(json_arrays.checked, cast.lenient)
        return python("cast of text to JSON", check, target, value, key=cast.lenient)
    is_json_number = source.kind is Kind.JSON and (target.is_integer or target == types.DOUBLE)
    is_text = source.kind is Kind.VARCHAR and not target.is_nested and target.kind not in _TEXT
    if is_text or is_json_number:
        parse = partial(text_casts.from_text, _converter(context, cast), cast, context.time_zone)
        return python(f"cast of text to {target}", parse, target, value, key=cast.lenient)
    if target.kind is Kind.VARCHAR:
        return nested_to_text(value) if source.is_nested else _to_text(context, cast)
    if _is_number(source) and _is_number(target):
        return _between_numbers(context, cast)
    if (source.is_timestamp or source.kind is Kind.DATE) and target.kind not in _TEXT:
        return _between_times(context, value, target, cast.lenient)
    if source.is_nested and target.is_nested:
        return between_nested(cast)
    return _by_row(context, cast)


def _between_files(value: Expr, target: SqlType) -> Expr:
    """A value that leaves its table must go on naming the same object."""
    from nunatak.iceberg.v4.file_values import with_absolute_uris

    if (origin := value.type.origin) is None:
        return sql("{0}", target, value)
    resolve = partial(with_absolute_uris, origin)
    return python("resolving of relative URIs", resolve, target, value, key=origin)


def _is_spatial(source: SqlType, target: SqlType) -> bool:
    others = [type for type in (source, target) if not type.is_spatial]
    return len(others) < 2 and all(type in (types.VARCHAR, types.BLOB) for type in others)


def _is_relabelling(source: SqlType, target: SqlType) -> bool:
    return source.kind is Kind.JSON and target.kind in _TEXT


def _is_number(type: SqlType) -> bool:
    return type.is_numeric or type.kind is Kind.BOOLEAN


def _converter(context: Context, cast: Cast) -> Callable[[Any], Any]:
    source, zone = cast.arg.type, context.time_zone
    return partial(convert, source=source, target=cast.type, zone=zone, lenient=cast.lenient)


def _by_row(context: Context, cast: Cast) -> Expr:
    name = f"cast of {cast.arg.type} to {cast.type}"
    converter = _converter(context, cast)
    if cast.column is not None:
        converter = partial(_for_column, cast.column, converter)
    return by_row(name, converter, cast.type, cast.arg, key=(cast.lenient, cast.column))


def _for_column(column: str, converter: Callable[[Any], Any], value: Any) -> Any:
    try:
        return converter(value)
    except DataError as error:
        raise DataError(f'Column "{column}" cannot take this value. {error}') from None


def _to_text(context: Context, cast: Cast) -> Expr:
    source, converter = cast.arg.type, _converter(context, cast)
    if 0 < source.precision == source.scale:
        return sql("replace({0}, '0.', '.')", cast.type, arrow_cast(cast.arg, cast.type))
    if source.kind is Kind.BOOLEAN or is_exact_number(source):
        return arrow_cast(cast.arg, cast.type)
    if source.is_timestamp or source.kind is Kind.TIME:
        write = partial(text_casts.moments_to_text, converter, source, context.time_zone)
        return python(f"cast of {source} to text", write, cast.type, cast.arg)
    if source.kind is Kind.INTERVAL:
        write = partial(by_distinct, converter, source, cast.type)
        return python(f"cast of {source} to text", write, cast.type, cast.arg)

    def mostly_native(value: Expr) -> Expr:
        if source.is_floating:
            limit = _PLAIN_UP_TO[source.kind]
            test = condition(f"abs({{0}}) = 0 OR abs({{0}}) BETWEEN 1.1e-4 AND {limit}", value)
            if source.kind is Kind.FLOAT:  # With one digit more in full, its last may be a tie.
                short, full = (arrow_cast(v, cast.type) for v in (value, Cast(value, types.DOUBLE)))
                test = condition("{0} AND length({1}) + 1 <> length({2})", test, short, full)
        else:
            test = condition(f"{{0}} {_YEARS_1_TO_9999}", arrow_cast(value, types.INTEGER))
        rest = by_row(f"cast of an unusual {source} to text", converter, cast.type, value)
        return case(test, arrow_cast(value, cast.type), rest)

    if source.kind is Kind.DATE or source.is_floating:
        return shared(mostly_native, cast.type, cast.arg)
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
    if value.type.is_zoned and target.is_zoned:
        return lossy_cast(value, target, lenient)
    clock, clock_type = zones.local(context, value), zones.local_type(target)
    if clock.type == types.TIMESTAMP_NS != clock_type:
        clock = lossy_cast(clock, types.TIMESTAMP)
    if clock.type == types.TIMESTAMP and clock_type in (types.DATE, types.TIME):
        # Arrow's cast is slower, and fails beyond the year 262,143.
        time = f"(({{0}} % {DAY} + {DAY}) % {DAY})"
        date = f"({{0}} / {DAY} - arrow_cast({{0}} % {DAY} < 0, 'Int64'))"
        pattern = date if clock_type == types.DATE else time
        return typed(pattern, target, arrow_cast(clock, types.BIGINT))
    if clock.type == types.DATE != clock_type:
        clock = _convertible_date(context, clock, clock_type, lenient)
    if clock.type != clock_type:
        clock = lossy_cast(clock, clock_type, lenient)
    return zones.to_instant(clock, context.time_zone) if target.is_zoned else clock


def _convertible_date(context: Context, date: Expr, target: SqlType, lenient: bool) -> Expr:
    """Arrow would not raise an error for a date that no timestamp holds."""
    last = 2**63 // (DAY * 1000 if target == types.TIMESTAMP_NS else DAY)
    known = context.facts(date)
    if all(end is not None and abs(end) <= last for end in (known.lower, known.upper)):
        return date

    def build(value: Expr) -> Expr:
        far = condition(f"abs({{0}}) > {last}", arrow_cast(value, types.BIGINT))
        if lenient:
            return case(far, null(value.type), value)
        return fail_if(far, f"A date is out of range for {target}.", value)

    return shared(build, date.type, date)
