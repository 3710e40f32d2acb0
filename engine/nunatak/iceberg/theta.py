"""Theta sketches, which estimate a column's distinct values, in DataSketches' compact form.

Iceberg hashes each value's serialised bytes. The DataSketches package for Python takes no bytes,
and only one value at a time, so it could sketch neither an int nor a decimal as Iceberg asks.
"""

import struct

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.iceberg import arrays
from nunatak.iceberg.arrays import Integers
from nunatak.iceberg.types import IcebergType, Primitive
from nunatak_sql.errors import InternalError

BLOB_TYPE = "apache-datasketches-theta-v1"

_KEPT = 4096  # DataSketches' default, for a standard error of 1.6%
_ALL = 2**63 - 1
_SERIAL_VERSION, _FAMILY, _SEED_HASH = 3, 3, 0x93CC
_READ_ONLY_COMPACT_ORDERED, _EMPTY = 0x1A, 0x04
_WITHOUT_BYTES = ("variant", "unknown", "geometry", "geography")


def can_sketch(type: IcebergType) -> bool:
    return isinstance(type, Primitive) and type.name not in _WITHOUT_BYTES


class ThetaSketch:
    """The least hashes seen: every one below `_theta`."""

    def __init__(self) -> None:
        self._theta = _ALL
        self._hashes = np.zeros(0, np.int64)

    def update(self, column: pa.Array) -> None:
        """Add values in the Arrow type of their column. Nulls and empty strings do not count."""
        hashes = hashes_of(column)
        kept = hashes[(hashes > 0) & (hashes < self._theta)]
        merged = np.unique(np.concatenate([self._hashes, kept]))
        if len(merged) > _KEPT:
            self._theta = int(merged[_KEPT])
        self._hashes = merged[:_KEPT]

    def estimate(self) -> int:
        return round(len(self._hashes) * _ALL / self._theta)

    def to_bytes(self) -> bytes:
        count = len(self._hashes)
        longs = 3 if self._theta < _ALL else 2 if count > 1 else 1
        flags = _READ_ONLY_COMPACT_ORDERED | (0 if count else _EMPTY)
        preamble = struct.pack(
            "<BBBxxBHI4xQ", longs, _SERIAL_VERSION, _FAMILY, flags, _SEED_HASH, count, self._theta
        )
        return preamble[: 8 * longs] + self._hashes.astype("<i8").tobytes()


def hashes_of(column: pa.Array) -> Integers:
    """Each value's hash of 63 bits; 0 for a null or an empty string."""
    from nunatak.kernels.hashes import theta_hashes

    column = arrays.whole(column)
    data, starts, sizes = _serialised(column)
    data = data.view()
    data.flags.writeable = False  # or the kernel would be compiled for both kinds of array
    counted = arrays.valid(column) & (sizes > 0)
    found = np.empty(np.count_nonzero(counted), np.int64)
    if not theta_hashes(data, starts[counted], sizes[counted], found):
        raise InternalError("A value lies outside its array.")
    hashes = np.zeros(len(column), np.int64)
    hashes[counted] = found
    return hashes


def _serialised(column: pa.Array) -> tuple[NDArray[np.uint8], Integers, Integers]:
    """As `values.to_bytes` gives them: some bytes, and each value's start and size in them."""
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.uint8())
    rows = np.arange(len(column))
    if pa.types.is_decimal(column.type):
        digits = arrays.decimal_words(column).view(np.uint8)[:, ::-1].copy()
        # A leading byte is left out if it only repeats the sign of the next.
        needless = digits[:, :-1] == (digits[:, 1:].view(np.int8) >> 7).view(np.uint8)
        skipped = np.logical_and.accumulate(needless, axis=1).sum(axis=1)
        return digits.ravel(), rows * 16 + skipped, 16 - skipped
    if not pa.types.is_primitive(column.type):
        return arrays.byte_spans(column)
    width = column.type.byte_width
    data = np.frombuffer(column.buffers()[1] or b"", np.uint8)
    return data, (rows + column.offset) * width, np.full(len(column), width)
