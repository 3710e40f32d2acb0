"""A run of one column's values in their narrowest form, which filters work on without decoding."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.kernels import codes as kernels
from nunatak.kernels.codes import Codes, Rows
from nunatak.scan.key_sets import KeySet
from nunatak.scan.pruning.value_sets import ValueSet

Selection = Rows | slice
NO_ROWS: Rows = np.zeros(0, np.uint32)

_WIDEST_OFFSET = 2**62
_WIDEST_BITMAP = 2**20
_LARGEST_SHARED_TEXT = 2**16  # bytes; views of a larger buffer make each batch count as that large


def is_integral(type: pa.DataType) -> bool:
    """Whether each value is one integer of at most 64 bits."""
    if pa.types.is_decimal(type):
        return bool(type.precision <= 18)
    return bool(pa.types.is_signed_integer(type) or pa.types.is_temporal(type))


def is_testable(type: pa.DataType) -> bool:
    """Whether a column of this type can be filtered while it is encoded."""
    return is_integral(type) or type == pa.string()


def output_type(type: pa.DataType) -> pa.DataType:
    return pa.string_view() if type == pa.string() else type


def encode(values: pa.ChunkedArray, type: pa.DataType) -> Column:
    if type == pa.string():
        return Text(values.cast(pa.large_string()).combine_chunks())
    array = values.combine_chunks()
    if not is_integral(type):
        return Plain(array)
    word = np.dtype(np.int32 if type.byte_width == 4 else np.int64)
    step = type.byte_width // word.itemsize
    numbers = np.frombuffer(array.buffers()[1], word)[array.offset * step :: step][: len(array)]
    valid = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None
    present = numbers if valid is None else numbers[valid]
    low, high = (int(present.min()), int(present.max())) if len(present) else (0, 0)
    if max(-low, high) >= _WIDEST_OFFSET:
        return Extreme(array)
    codes = _narrow(np.subtract(numbers, low - 1, dtype=np.int64), high - low + 1)
    if valid is not None:
        codes *= valid
    return Numbers(type, codes, low - 1, high - low + 1, valid is not None)


def _narrow(codes: np.ndarray, greatest: int) -> Codes:
    return codes.astype(np.min_scalar_type(greatest))


def _room(codes: Codes, rows: Rows | None) -> Rows:
    return np.empty(len(codes) if rows is None else len(rows), np.uint32)


class Column(ABC):
    """Filters take the positions still in play, or None for all, and return those that pass."""

    nbytes: int

    @abstractmethod
    def take(self, rows: Selection) -> pa.Array: ...

    def keep(self, wanted: ValueSet, rows: Rows | None) -> Rows | None:
        raise AssertionError(f"a {type(self).__name__} column cannot be tested")

    def share(self, wanted: ValueSet | KeySet) -> float:
        """A guess at the share of rows that pass. It is 0 only if none does."""
        return 1.0


class Plain(Column):
    def __init__(self, values: pa.Array) -> None:
        self._values = values
        self.nbytes = values.get_total_buffer_size()

    def take(self, rows: Selection) -> pa.Array:
        return self._values[rows] if isinstance(rows, slice) else self._values.take(rows)


class Extreme(Plain):
    """Integers too far from zero to be held as offsets, such as hashes."""

    def keep(self, wanted: ValueSet, rows: Rows | None) -> Rows | None:
        values = (self._values if rows is None else self._values.take(rows)).view(pa.int64())
        passing = wanted.holds_rank(wanted.ranks(values.fill_null(0).to_numpy()))
        passing[values.is_null().to_numpy(zero_copy_only=False)] = wanted.has_null
        return np.flatnonzero(passing).astype(np.uint32) if rows is None else rows[passing]


class _Coded(Column):
    codes: Codes
    has_nulls: bool

    def _codes_at(self, rows: Selection) -> tuple[Codes, pa.Buffer | None]:
        """The codes of the rows, and their validity bitmap."""
        if isinstance(rows, slice):
            codes = self.codes[rows]
        else:
            codes = np.empty(len(rows), self.codes.dtype)
            kernels.gather(self.codes, rows, codes)
        if not self.has_nulls:
            return codes, None
        return codes, pa.py_buffer(np.packbits(codes != 0, bitorder="little"))

    def _keep_listed(self, rows: Rows | None, shift: int, bits: np.ndarray, null: bool) -> Rows:
        out = _room(self.codes, rows)
        return out[: kernels.keep_listed(self.codes, rows, shift, bits, null, out)]


class Numbers(_Coded):
    """Each value is `base` plus its code, which runs from 1 to `span`."""

    def __init__(self, type: pa.DataType, codes: Codes, base: int, span: int, nulls: bool) -> None:
        self._type = type
        self._base = base
        self._span = span
        self.codes = codes
        self.has_nulls = nulls
        self.nbytes = codes.nbytes

    def take(self, rows: Selection) -> pa.Array:
        codes, validity = self._codes_at(rows)
        width = self._type.byte_width
        data = pa.allocate_buffer(len(codes) * width)
        decode = kernels.decode_wide if width == 16 else kernels.decode
        decode(codes, self._base, np.frombuffer(data, np.int32 if width == 4 else np.int64))
        return pa.Array.from_buffers(self._type, len(codes), [validity, data])

    def share(self, wanted: ValueSet | KeySet) -> float:
        if isinstance(wanted, KeySet):
            return wanted.count_between(self._base + 1, self._base + self._span) / self._span
        return min(1.0, sum(map(len, self._code_ranges(wanted))) / self._span)

    def keep(self, wanted: ValueSet, rows: Rows | None) -> Rows | None:
        ranges = self._code_ranges(wanted)
        if not ranges:
            return NO_ROWS
        if len(ranges) == 1 and len(ranges[0]) == self._span + self.has_nulls:
            return rows
        out = _room(self.codes, rows)
        if len(ranges) == 1:
            return out[: kernels.keep_range(self.codes, rows, ranges[0][0], ranges[0][-1], out)]
        if self._span > _WIDEST_BITMAP:
            edges = np.array([edge for r in ranges for edge in (r.start, r.stop)], np.int64)
            return out[: kernels.keep_between_edges(self.codes, rows, edges, out)]
        listed = np.zeros(self._span + 2, np.bool_)
        for codes in ranges:
            listed[codes.start : codes.stop] = True
        return self._keep_listed(rows, 0, np.packbits(listed, bitorder="little"), wanted.has_null)

    def keep_keys(self, wanted: KeySet, rows: Rows | None) -> Rows:
        return self._keep_listed(rows, self._base - int(wanted.keys[0]), wanted.bits, False)

    def _code_ranges(self, wanted: ValueSet) -> list[range]:
        ranges = [range(1)] if wanted.has_null and self.has_nulls else []
        for start, stop in wanted.ranges():
            first = 1 if start is None else max(1, start - self._base)
            end = self._span + 1 if stop is None else min(self._span + 1, stop - self._base)
            if first < end:
                ranges.append(range(ranges.pop().start if ranges == [range(first)] else first, end))
        return ranges


class Text(_Coded):
    """Codes into a dictionary, whose entry 0 is NULL."""

    def __init__(self, values: pa.Array) -> None:
        encoded = values.dictionary_encode()
        self._words = pa.concat_arrays([pa.nulls(1, values.type), encoded.dictionary])
        self.codes = _narrow(encoded.indices.fill_null(-1).to_numpy() + 1, len(self._words))
        self.has_nulls = values.null_count > 0
        self.nbytes = self.codes.nbytes + self._words.get_total_buffer_size()

    def take(self, rows: Selection) -> pa.Array:
        codes, validity = self._codes_at(rows)
        if self.nbytes - self.codes.nbytes > _LARGEST_SHARED_TEXT:
            return pc.take(self._words, codes, boundscheck=False).cast(pa.string_view())
        _, views, *text = self._views.buffers()
        data = pa.allocate_buffer(len(codes) * 16)
        kernels.look_up_wide(codes, np.frombuffer(views, np.int64), np.frombuffer(data, np.int64))
        return pa.Array.from_buffers(pa.string_view(), len(codes), [validity, data, *text])

    def share(self, wanted: ValueSet | KeySet) -> float:
        assert isinstance(wanted, ValueSet)
        return 0.5 if wanted.starts_inside else min(1.0, (len(wanted.edges) + 1) / len(self._words))

    def keep(self, wanted: ValueSet, rows: Rows | None) -> Rows | None:
        passing = wanted.holds_rank(wanted.ranks(self._words[1:].view(pa.large_binary())))
        if not passing.any() and not wanted.has_null:
            return NO_ROWS
        bits = np.packbits(np.append(passing, False), bitorder="little")
        return self._keep_listed(rows, -1, bits, wanted.has_null)

    @cached_property
    def _views(self) -> pa.Array:
        return self._words.cast(pa.string_view())
