"""Arrow's lists as lengths and flat values, so that list functions need no loop over rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.execution.expressions import intervals
from nunatak.execution.expressions.fragments import pc
from nunatak.execution.expressions.intervals import Integers, integers, nulls_of
from nunatak_sql import arrow
from nunatak_sql.errors import LimitExceededError
from nunatak_sql.records import record

Mask = NDArray[np.bool_]

MAX_ELEMENTS = 100_000_000  # that a function makes for one batch of rows


@record()
class Shape:
    """How many elements each row has. A NULL list has none."""

    lengths: Integers
    nulls: Mask

    @staticmethod
    def new(lengths: NDArray[Any], nulls: Mask) -> Shape:
        lengths = np.where(nulls, 0, lengths)
        if lengths.sum(dtype=np.float64) > MAX_ELEMENTS:
            raise LimitExceededError(
                f"The lists of one batch of rows cannot hold more than {MAX_ELEMENTS:,} elements."
            )
        return Shape(lengths.astype(np.int64), nulls)

    @cached_property
    def offsets(self) -> Integers:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @property
    def starts(self) -> Integers:
        return self.offsets[:-1]

    @cached_property
    def rows(self) -> Integers:
        """The row of each element."""
        return self.spread(np.arange(len(self.lengths)))

    @cached_property
    def positions(self) -> Integers:
        """The position of each element in its list, from zero."""
        positions: Integers = np.arange(self.offsets[-1]) - self.spread(self.starts)
        return positions

    def spread(self, by_row: NDArray[Any]) -> NDArray[Any]:
        """Each row's value, once for each of its elements."""
        return np.repeat(by_row, self.lengths)

    def count(self, mask: Mask) -> Integers:
        """For each row, how many of its elements the mask selects."""
        return np.diff(np.concatenate([[0], np.cumsum(mask)])[self.offsets])

    def fill(self, values: pa.Array) -> pa.Array:
        """Lists of this shape."""
        offsets = pa.array(self.offsets, pa.int32())
        return pa.ListArray.from_arrays(offsets, values, mask=_null_mask(self.nulls))

    def fill_map(self, keys: pa.Array, values: pa.Array) -> pa.Array:
        if pa.types.is_null(keys.type):
            keys = keys.cast(arrow.NULL_KEY)
        offsets = pa.array(self.offsets, pa.int32())
        return pa.MapArray.from_arrays(offsets, keys, values, mask=_null_mask(self.nulls))


@record()
class Lists(Shape):
    values: pa.Array

    @staticmethod
    def of(array: pa.Array) -> Lists:
        """Any kind of list, or a map as a list of its entries."""
        offsets, values = arrow.list_parts(array)
        return Lists(np.diff(integers(offsets)), nulls_of(array), values)

    def keep(self, mask: Mask) -> Lists:
        return Lists(self.count(mask), self.nulls, self.values.filter(mask))

    def without_nulls(self) -> Lists:
        return self.keep(~nulls_of(self.values)) if self.values.null_count else self

    def pick(self, shape: Shape, positions: Integers) -> pa.Array:
        """For each element of `shape`, its row's value at a position; NULL if there is none."""
        absent = (positions < 0) | (positions >= shape.spread(self.lengths))
        return self.values.take(pa.array(shape.spread(self.starts) + positions, mask=absent))

    def to_arrow(self) -> pa.Array:
        return self.fill(self.values)


def _null_mask(nulls: Mask) -> pa.Array | None:
    return pa.array(nulls) if nulls.any() else None


def ranks(values: pa.Array) -> Integers:
    """Numbers from zero that are equal and ordered as DuckDB's values are. NULL is largest."""
    type = values.type
    if values.null_count == len(values):
        return np.zeros(len(values), np.int64)
    if pa.types.is_struct(type):
        values = _as_bytes(values, list(map(ranks, values.flatten())))
    elif pa.types.is_nested(type):
        lists = Lists.of(values)
        values = _sequences(values, lists.offsets, ranks(lists.values))
    elif pa.types.is_interval(type):
        values = _as_bytes(values, intervals.split(intervals.normalise(values)))
    elif pa.types.is_floating(type):
        values = canonical(values)
    encoded = pc.dictionary_encode(values)
    count = len(encoded.dictionary)
    rank_of = np.full(count + 1, count)
    rank_of[np.asarray(pc.sort_indices(encoded.dictionary))] = np.arange(count)
    found: Integers = rank_of[np.asarray(encoded.indices.fill_null(count))]
    return found


def joint_ranks(left: pa.Array, right: pa.Array) -> tuple[Integers, Integers]:
    """Ranks that compare across two arrays."""
    both = ranks(pa.concat_arrays([left, arrow.conform(right, left.type)]))
    return both[: len(left)], both[len(left) :]


def _as_bytes(values: pa.Array, fields: Sequence[Integers]) -> pa.Array:
    offsets = np.arange(len(values) + 1) * len(fields)
    return _sequences(values, offsets, np.column_stack(fields).ravel())


def _sequences(values: pa.Array, offsets: Integers, numbers: Integers) -> pa.Array:
    """Each value's run of numbers as bytes, which sort in the runs' lexicographic order."""
    data = (numbers - numbers.min(initial=0)).astype(">u8")
    validity = pa.array(~nulls_of(values)).buffers()[1]
    buffers = [validity, pa.py_buffer(offsets * data.itemsize), pa.py_buffer(data.tobytes())]
    return pa.Array.from_buffers(pa.large_binary(), len(values), buffers)


def canonical(values: pa.Array) -> pa.Array:
    """The values with one spelling of zero, of NaN and of each interval, at any depth."""
    type, nulls = values.type, nulls_of(values)
    if pa.types.is_floating(type):
        numbers = values.to_numpy(zero_copy_only=False)
        return pa.array(np.where(np.isnan(numbers), np.nan, numbers + 0.0), type, mask=nulls)
    if pa.types.is_interval(type):
        return intervals.normalise(values) if len(values) else values
    if pa.types.is_struct(type):
        fields = list(map(canonical, values.flatten()))
        return pa.StructArray.from_arrays(fields, fields=list(type), mask=_null_mask(nulls))
    if not pa.types.is_nested(type):
        return values
    lists = Lists.of(values)
    items = canonical(lists.values)
    result = lists.fill_map(*items.flatten()) if pa.types.is_map(type) else lists.fill(items)
    return arrow.conform(result, type)


def keys_by_row(shape: Shape, codes: Integers, bound: int) -> Integers:
    """Numbers that order elements by row, and then by their codes, which are below `bound`."""
    return shape.rows * bound + codes


def element_keys(lists: Shape, values: pa.Array) -> Integers:
    """Numbers that are equal for the equal values of one row."""
    return keys_by_row(lists, ranks(values), len(values))


def first_of_each(keys: Integers) -> Mask:
    mask = np.zeros(len(keys), np.bool_)
    mask[np.unique(keys, return_index=True)[1]] = True
    return mask
