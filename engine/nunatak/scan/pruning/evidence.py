"""What metadata says of one field's values, for each of many files or manifests."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, boxes, types
from nunatak.iceberg.arrays import Integers, Mask
from nunatak.iceberg.boxes import Boxes
from nunatak.iceberg.manifest_list import FieldSummary
from nunatak.iceberg.transforms import Transform, first_tick
from nunatak.iceberg.types import Primitive
from nunatak.scan.pruning import keys
from nunatak.scan.pruning.keys import Key, Keys
from nunatak_sql.records import record

UNKNOWN_COUNT = -1
_DEFAULT_TRUNCATION = 16
_LAST_CHARACTER = "\U0010ffff".encode()
_SANE_TIME_UNITS = 1_700_000_000  # past this, the hour of a timestamp has wrapped round
_UNITS_PER_DAY = {"year": 1 / 366, "month": 1 / 31, "day": 1, "hour": 24}


@record(slots=True)
class Span:
    """Inclusive limits on keys. A key means nothing where its mask is false."""

    lower: Keys
    upper: Keys
    has_lower: Mask
    has_upper: Mask

    def only_where(self, trusted: Mask) -> Span:
        return Span(self.lower, self.upper, self.has_lower & trusted, self.has_upper & trusted)


@record(slots=True)
class Evidence:
    """`may_value` and the spans are about ordinary values: those that are not NULL or NaN.

    Every span holds, and the first is the closest. `buckets` limit a transform's results.
    """

    type: Primitive
    may_null: Mask
    may_nan: Mask
    may_value: Mask
    spans: tuple[Span, ...] = ()
    buckets: tuple[tuple[Transform, Span], ...] = ()
    nulls: Integers | None = None  # exact counts, or UNKNOWN_COUNT
    nans: Integers | None = None
    boxes: Boxes | None = None  # round a spatial field's shapes
    tight: Integers | None = None  # 1 if the first span's ends are held; 0, or UNKNOWN_COUNT
    negative: tuple[Mask, Mask] | None = None  # those ends' signs, which a zero's key lacks

    def __and__(self, other: Evidence) -> Evidence:
        return replace(
            self,
            may_null=self.may_null & other.may_null,
            may_nan=self.may_nan & other.may_nan,
            may_value=self.may_value & other.may_value,
            spans=self.spans + other.spans,
            buckets=self.buckets + other.buckets,
        )


def of_values(type: Primitive, column: pa.Array, rows: Integers) -> Evidence:
    """Each file holds one value, in so many rows."""
    found, ordinary = keys.from_column(type, column)
    null = ~arrays.valid(column)
    nan = ~ordinary & ~null
    span = Span(found, found, ordinary, ordinary)
    return Evidence(type, null, nan, ordinary, (span,), (), rows * null, rows * nan)


def of_metrics(
    type: Primitive, metrics: Mapping[str, pa.Array], rows: Integers, counts_nulls: bool
) -> Evidence:
    """From files' counts and bounds. Without `counts_nulls`, a null count may be too low."""
    lower, upper = metrics["lower_bounds"], metrics["upper_bounds"]
    nulls = _count(metrics["null_value_counts"], rows)
    is_floating = type.name in types.FLOATING
    nans = _count(metrics["nan_value_counts"], rows) if is_floating else np.zeros_like(rows)
    flags = metrics.get("tight_bounds")
    tight = (
        np.full_like(rows, UNKNOWN_COUNT)
        if flags is None
        else arrays.integers(flags, UNKNOWN_COUNT)
    )
    is_tight = tight == 1
    spans = _spans(
        type, lower, _raised(upper, ~is_tight) if type == types.STRING else upper, is_tight
    )
    may_value = np.maximum(nulls, 0) + np.maximum(nans, 0) < rows
    for span in spans:
        may_value |= span.has_lower
    if not counts_nulls:
        nulls = np.full_like(rows, UNKNOWN_COUNT)
    may_nan = (nans != 0) & (nulls < rows)
    extents = boxes.from_bounds(lower, upper) if type.name in types.SPATIAL else None
    negative = (_is_negative(lower), _is_negative(upper)) if is_floating else None
    return Evidence(
        type, nulls != 0, may_nan, may_value, spans, (), nulls, nans, extents, tight, negative
    )


def of_summaries(type: Primitive, summaries: list[FieldSummary | None]) -> Evidence:
    """From manifests' summaries of one partition field."""
    given = [summary or FieldSummary(True) for summary in summaries]
    lower = pa.array([summary.lower_bound for summary in given], pa.binary())
    upper = pa.array([summary.upper_bound for summary in given], pa.binary())
    may_null = np.array([summary.contains_null for summary in given], np.bool_)
    may_nan = np.array([summary.contains_nan is not False for summary in given], np.bool_)
    # Bounds are left out when every value is NULL or NaN; if none is, they are merely unknown.
    explained = np.array([bool(s and (s.contains_null or s.contains_nan)) for s in summaries])
    may_value = arrays.valid(lower) | arrays.valid(upper) | ~explained
    may_nan &= type.name in types.FLOATING
    return Evidence(type, may_null, may_nan, may_value, _spans(type, lower, upper))


def through(transform: Transform, source: Primitive, partition: Evidence) -> Evidence:
    """What evidence of partition values says of the column that they were made from."""
    if transform.name == "identity":
        return partition
    if transform.name == "bucket":
        buckets = tuple((transform, span) for span in partition.spans)
        return replace(partition, type=source, spans=(), buckets=buckets)
    undo = _untruncate if transform.name == "truncate" else _to_ticks
    spans = tuple(undo(transform, source, span) for span in partition.spans)
    return replace(partition, type=source, spans=spans)


def extreme(column: Keys, among: Mask, greatest: bool) -> Key:
    """The least or the greatest of some keys, of which there is at least one."""
    if isinstance(column, np.ndarray):
        return int(column[among].max() if greatest else column[among].min())
    import pyarrow.compute as pc

    return (pc.max if greatest else pc.min)(column.filter(pa.array(among))).as_py()


def outdoes(column: Keys, key: Key, greatest: bool) -> Mask:
    """Where the column's key is the greater, or the less."""
    other = key if isinstance(column, np.ndarray) else pa.scalar(key, column.type)
    return less(other, column) if greatest else less(column, other)


def less(left: Keys, right: Keys) -> Mask:
    if not isinstance(left, pa.Array | pa.Scalar):
        return np.asarray(left < right, np.bool_)
    import pyarrow.compute as pc

    return np.asarray(pc.less(left, right).to_numpy(zero_copy_only=False))


def _count(counts: pa.Array, rows: Integers) -> Integers:
    found = arrays.integers(counts, UNKNOWN_COUNT)
    return np.where((found < 0) | (found > rows), UNKNOWN_COUNT, found)


def _spans(
    type: Primitive, lower: pa.Array, upper: pa.Array, is_tight: Mask | bool = False
) -> tuple[Span, ...]:
    # Writers before the tight flag disagree on the order of uuids, and spatial bounds are boxes.
    is_ordered = is_tight if type.name == "uuid" else type.name not in types.SPATIAL
    if not np.any(is_ordered):
        return ()
    (low, has_low), (high, has_high) = keys.from_bounds(type, lower), keys.from_bounds(type, upper)
    # One bad bound, such as a NaN, casts doubt on the other; so does their being out of order.
    trusted = (has_low == arrays.valid(lower)) & (has_high == arrays.valid(upper))
    trusted &= ~(has_low & has_high & less(high, low)) & is_ordered
    return (Span(low, high, has_low, has_high).only_where(trusted),)


def _is_negative(floats: pa.Array) -> Mask:
    """Of serialised floats, whose last byte has the sign."""
    data, starts, lengths = arrays.byte_spans(floats)
    negative = lengths > 0
    negative[negative] = data[(starts + lengths - 1)[negative]] >= 0x80
    return negative


def _raised(upper: pa.Array, may_be_cut: Mask) -> pa.Array:
    """Some writers cut an upper bound short without raising it, so a long one is a prefix."""
    is_long = arrays.byte_spans(upper)[2] >= _DEFAULT_TRUNCATION
    return _append(upper, _LAST_CHARACTER, is_long & may_be_cut)


def _append(column: pa.Array, suffix: bytes, where: Mask) -> pa.Array:
    if not where.any():
        return column
    import pyarrow.compute as pc

    suffixes = pa.array([b"", suffix], column.type).take(where.astype(np.int8))
    return pc.binary_join_element_wise(column, suffixes, pa.scalar(b"", column.type))


def _untruncate(transform: Transform, source: Primitive, span: Span) -> Span:
    width = transform.width
    if source.name in keys.BYTEWISE:
        data, starts, lengths = arrays.byte_spans(span.upper)
        is_cut = lengths >= width
        # Any bytes may follow a binary prefix, so one that ends in no 0xFF is raised instead.
        if source == types.BINARY:
            return _raise_last_byte(span, data, starts + lengths - 1, is_cut)
        return replace(span, upper=_append(span.upper, b"\xff", is_cut))
    # Truncating the least integers wraps round to the greatest, in 32 bits or in 64.
    wrapped = (span.upper > 2**63 - 1 - width) | (abs(span.upper - 2**31) <= width)
    widened = replace(span, upper=span.upper + (width - 1))
    return widened.only_where(~np.asarray(wrapped, np.bool_))


def _raise_last_byte(span: Span, data: Keys, last: Integers, is_cut: Mask) -> Span:
    raised = data.copy()
    raised[last[is_cut]] += 1
    has_upper = span.has_upper.copy()
    has_upper[is_cut] &= raised[last[is_cut]] != 0
    buffers = [*span.upper.buffers()[:2], pa.py_buffer(raised)]
    upper = pa.Array.from_buffers(span.upper.type, len(last), buffers, offset=span.upper.offset)
    return replace(span, upper=upper, has_upper=has_upper)


def _to_ticks(transform: Transform, source: Primitive, span: Span) -> Span:
    unit, per_day = transform.name, types.TICKS_PER_DAY[source.name]
    limit = min(_SANE_TIME_UNITS, int((2**63 // per_day) * _UNITS_PER_DAY[unit]) - 2)
    sane = (span.lower > -limit) & (span.upper < limit)
    lower, upper = np.clip(span.lower, -limit, limit), np.clip(span.upper, -limit, limit)
    # Early writers rounded toward zero, which put times before 1970 one partition too high.
    first = first_tick(unit, lower - (lower <= 0), per_day)
    last = first_tick(unit, upper + 1, per_day) - 1
    return replace(span, lower=first, upper=last).only_where(sane)
