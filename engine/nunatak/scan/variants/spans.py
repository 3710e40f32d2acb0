"""Encoded values as stretches of one buffer, which is how the shredding kernels take them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays
from nunatak.iceberg.arrays import Integers, Mask
from nunatak.kernels import shredding
from nunatak.kernels.shredding import Bytes

NOT_A_VALUE = 255


class Spans(NamedTuple):
    """A size of 0 means that the value is absent."""

    data: Bytes
    starts: Integers
    sizes: Integers

    @staticmethod
    def of(column: pa.Array) -> Spans:
        data, starts, sizes = arrays.byte_spans(column)
        return Spans(_frozen(data), starts.copy(), sizes * arrays.valid(column))

    @staticmethod
    def between(data: Bytes, edges: Integers) -> Spans:
        return Spans(_frozen(data[: edges[-1]]), edges[:-1], np.diff(edges))

    @staticmethod
    def absent(count: int) -> Spans:
        return Spans.between(np.zeros(0, np.uint8), np.zeros(count + 1, np.int64))

    def only(self, wanted: Mask) -> Spans:
        return Spans(self.data, self.starts, self.sizes * wanted)

    def take(self, rows: Integers) -> Spans:
        return Spans(self.data, self.starts[rows], self.sizes[rows])

    def heads(self, skipped: int = 0) -> Bytes:
        """A byte of each value, by default its first; NOT_A_VALUE where it has none."""
        if not len(self.data):
            return np.full(len(self.sizes), NOT_A_VALUE, np.uint8)
        found = self.data.take(self.starts + skipped, mode="clip")
        return np.where(self.sizes > skipped, found, np.uint8(NOT_A_VALUE))

    def are(self, kind: int) -> Mask:
        """Where the value is an object, or an array."""
        return np.asarray((self.heads() & 3 == kind) & (self.sizes > 0))

    def packed(self) -> tuple[Bytes, Integers]:
        """The values end to end, and the edges between them."""
        edges = edges_of(self.sizes)
        out = np.empty(edges[-1], np.uint8)
        shredding.gather(self.data, self.starts, self.sizes, edges, out)
        return out, edges

    def to_array(self, valid: Mask | None = None) -> pa.Array:
        data, edges = self.packed()
        validity = bitmap(self.sizes > 0 if valid is None else valid)
        buffers = [validity, pa.py_buffer(edges), pa.py_buffer(data)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.sizes), buffers)


def in_one_buffer(parts: list[Spans]) -> Spans:
    """Equally many spans each, as the rows of two matrices."""
    bases = edges_of(np.array([len(part.data) for part in parts]))
    starts = np.stack([part.starts for part in parts])
    starts += bases[:-1, None]
    data = _frozen(np.concatenate([part.data for part in parts]))
    return Spans(data, starts, np.stack([part.sizes for part in parts]))


def either(first: Spans, second: Spans) -> Spans:
    """The first where it is present, and otherwise the second."""
    if not second.sizes.any():
        return first
    if not first.sizes.any():
        return second
    data, starts, sizes = in_one_buffer([first, second])
    start = np.where(sizes[0], starts[0], starts[1])
    return Spans(data, start, np.where(sizes[0], sizes[0], sizes[1]))


def edges_of(sizes: Integers) -> Integers:
    edges = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=edges[1:])
    return edges


def bitmap(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _frozen(data: Bytes) -> Bytes:
    view = data.view()
    view.flags.writeable = False  # so that Numba compiles each kernel once
    return view
