"""Casts to and from text, over arrays. Only unusual values are left to `conversion.convert`."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions import zones
from nunatak.execution.expressions.calendar import DAY, FIRST_DAY_AD, LAST_DAY_OF_9999
from nunatak.execution.expressions.fragments import map_rows, pc
from nunatak.execution.expressions.intervals import Integers, integers, nulls_of
from nunatak_sql import arrow, types
from nunatak_sql.functions.constants import type_range
from nunatak_sql.plan.expressions import Cast
from nunatak_sql.types import Kind, SqlType

Converter = Callable[[Any], Any]

SPACE = r"[ \t\n\v\f\r]"
OFFSET = r"[-+]\d\d(?::?\d\d(?::\d\d)?)?"

_DATE = r"\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?"
_WIDE = pa.decimal128(38, 18)
# Other text is NULL for TRY_CAST without a closer look.
_LIKE_A_NUMBER = r"[\s\v+-]*(?:\.?\d[\da-fx_.+\s\v-]*|(?:nan|inf).*)"
_LIKE_A_MOMENT = r"[\s\v-]*(?:\d|epoch|inf).*"


def from_text(convert: Converter, cast: Cast, zone: str, texts: pa.Array) -> pa.Array:
    target, is_json = cast.type, cast.arg.type == types.JSON
    # A fraction in JSON rounds as a DOUBLE does, and not as text.
    plain = arrow.matching(texts, r"-?\d+") if is_json and target.is_integer else texts
    try:
        parsed = arrow.conform(_parse_plain(plain, target, zone), arrow.physical_type(target))
    except pa.ArrowInvalid:  # such as February 30
        parsed = pa.nulls(len(texts), arrow.physical_type(target))
    if parsed.null_count == texts.null_count:
        return parsed
    rest = pc.if_else(parsed.is_null(), texts, None)
    if cast.lenient and not is_json and (target.is_numeric or _is_moment(target)):
        hopeful = _LIKE_A_NUMBER if target.is_numeric else _LIKE_A_MOMENT
        rest = arrow.matching(rest, f"(?is){hopeful}")
    return pc.coalesce(parsed, arrow.by_distinct(convert, types.VARCHAR, target, rest))


def _is_moment(type: SqlType) -> bool:
    return type.is_timestamp or type == types.DATE


def _parse_plain(texts: pa.Array, target: SqlType, zone: str) -> pa.Array:
    """The values of the spellings that Arrow reads as DuckDB does, and NULL for others."""
    if target.is_numeric:
        return _parse_numbers(pc.ascii_trim_whitespace(texts), target)
    if _is_moment(target):
        return _parse_moments(texts, target, zone)
    if target == types.TIME:
        dated = pc.binary_join_element_wise("1970-01-01", arrow.matching(texts, _CLOCK), " ")
        return dated.cast(pa.timestamp("us")).cast(pa.int64())
    return pa.nulls(len(texts))


def _parse_numbers(texts: pa.Array, target: SqlType) -> pa.Array:
    if target.is_floating:
        exponent = r"(?:[eE][-+]?\d\d?)?" if target == types.DOUBLE else ""
        return arrow.matching(texts, rf"-?\d{{1,30}}(?:\.\d+)?{exponent}")
    low, high = type_range(target)
    if target.is_integer:
        whole = arrow.matching(texts, r"-?\d{1,18}")
        if whole.null_count == texts.null_count:
            return _between(whole.cast(pa.int64()), max(low, -(10**18)), min(high, 10**18))
    sign = "-?" if low else ""
    numbers = arrow.matching(texts, rf"{sign}\d{{1,19}}(?:\.\d{{1,18}})?").cast(_WIDE)
    numbers = pc.round(numbers, target.scale, "half_towards_infinity")
    if target.scale > _WIDE.scale:
        return numbers
    return _between(numbers, Decimal(max(low, -(10**19))), Decimal(min(high, 10**19)))


def _between(numbers: pa.Array, low: Any, high: Any) -> pa.Array:
    low, high = pa.scalar(low, numbers.type), pa.scalar(high, numbers.type)
    inside = pc.and_(pc.greater_equal(numbers, low), pc.less_equal(numbers, high))
    return pc.if_else(inside, numbers, None) if inside.false_count else numbers


def _parse_moments(texts: pa.Array, target: SqlType, zone: str) -> pa.Array:
    clocks, offsets = arrow.matching(texts, f"{_DATE}(?:[ T]{_CLOCK})?"), None
    if clocks.null_count > texts.null_count:
        pattern = rf"^(?P<clock>{_DATE}[ T]\d\d:\d\d:[\d.]+)(?P<offset>Z|{OFFSET})$"
        stamped, offsets = pc.extract_regex(texts, pattern).flatten()
        clocks = pc.coalesce(clocks, arrow.matching(stamped, f"{_DATE}[ T]{_CLOCK}"))
    if target == types.DATE:
        return pc.utf8_slice_codeunits(clocks, 0, 10)
    moments = clocks.cast(arrow.physical_type(zones.local_type(target)))
    if not target.is_zoned:
        return moments
    per_second, counts = 10**9 if moments.type.unit == "ns" else 10**6, integers(moments)
    instants = zones.instants_at(zone, counts, per_second)
    if offsets is not None:
        stated = counts - offset_seconds(offsets) * per_second
        instants = np.where(nulls_of(offsets), instants, stated)
    return pa.array(instants, mask=nulls_of(moments))


def offset_seconds(texts: pa.Array) -> Integers:
    """The value of each `OFFSET` or Z."""

    def seconds(text: str) -> int:
        digits = text[1:].replace(":", "").ljust(6, "0")
        size = int(digits[:2]) * 3600 + int(digits[2:4]) * 60 + int(digits[4:])
        return -size if text[0] == "-" else size

    return integers(arrow.by_distinct(seconds, types.VARCHAR, types.BIGINT, texts))


def offset_texts(seconds: Integers) -> pa.Array:
    def text(offset: int) -> str:
        size = abs(offset)
        clock = f"{size // 3600:02}:{size // 60 % 60:02}:{size % 60:02}"
        return ("-" if offset < 0 else "+") + clock.removesuffix(":00").removesuffix(":00")

    return arrow.by_distinct(text, types.BIGINT, types.VARCHAR, pa.array(seconds))


def moments_to_text(convert: Converter, source: SqlType, zone: str, values: pa.Array) -> pa.Array:
    """Times and timestamps."""
    per_second, counts = 10**9 if values.type.unit == "ns" else 10**6, integers(values)
    clocks = zones.clocks_at(zone, counts, per_second) if source.is_zoned else counts
    days = clocks // (DAY // 10**6 * per_second)
    unusual = days != 0 if source.kind is Kind.TIME else (days < FIRST_DAY_AD)
    unusual |= days > LAST_DAY_OF_9999
    plain = pa.array(clocks, mask=unusual | nulls_of(values))
    texts = plain.view(arrow.physical_type(zones.local_type(source))).cast(pa.string())
    texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    if source.is_zoned:
        offsets = (clocks - counts) // per_second
        texts = pc.binary_join_element_wise(texts, offset_texts(offsets - np.fmod(offsets, 60)), "")
    if not unusual.any():
        return texts
    rest = map_rows(convert, [values.filter(unusual)], [source], types.VARCHAR)
    return pc.replace_with_mask(texts, pa.array(unusual), rest)
