"""Columns of bounds, from Iceberg's bytes to their values."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.iceberg import arrays
from nunatak.iceberg.conversion import to_arrow_type
from nunatak.iceberg.types import FLOATING, TICKS_PER_DAY, IcebergType

_OPAQUE = ("unknown", "variant", "geometry", "geography")  # whose bounds are not values
_DECIMAL_BYTES = 16


def decode_bounds(bounds: pa.Array, type: IcebergType) -> pa.Array:
    """A bound that cannot be a value of the type is NULL."""
    target = to_arrow_type(type)
    if type.name in _OPAQUE or bounds.null_count == len(bounds):
        return pa.nulls(len(bounds), target)
    if type.name in ("binary", "fixed"):
        return bounds
    if type.name == "string":
        return _text(bounds)
    data, starts, lengths = arrays.byte_spans(bounds)
    data = np.append(data, np.uint8(0))  # so that there is a byte to read for a NULL
    width = target.bit_width // 8 or 1
    if type.name == "decimal":
        fits, cells = (lengths > 0) & (lengths <= width), _decimals(data, starts, lengths)
    else:
        fits, cells = lengths == width, data.take(starts[:, None] + np.arange(width), mode="clip")
    if type.name == "boolean":
        return pa.array(cells[:, 0] != 0, mask=~(fits & arrays.valid(bounds)))
    if width == 8:  # four bytes were written before a promotion
        narrow, is_narrow = np.ascontiguousarray(cells[:, :4]), lengths == 4
        if type.name in FLOATING:
            cells.view("<f8")[is_narrow] = narrow.view("<f4")[is_narrow]
        else:
            wide, scale = narrow.view("<i4").astype(np.int64), TICKS_PER_DAY.get(type.name, 1)
            is_narrow &= np.abs(wide[:, 0]) <= (2**63 - 1) // scale  # a far date is no timestamp
            cells.view("<i8")[is_narrow] = wide[is_narrow] * scale
        fits |= is_narrow
    validity = np.packbits(fits & arrays.valid(bounds), bitorder="little")
    return pa.Array.from_buffers(target, len(bounds), [pa.py_buffer(validity), pa.py_buffer(cells)])


def _decimals(
    data: NDArray[np.uint8], starts: arrays.Integers, lengths: arrays.Integers
) -> NDArray[np.uint8]:
    """Big-endian numbers of any length as 16 little-endian bytes each."""
    places = np.arange(_DECIMAL_BYTES)
    digits = data.take((starts + lengths - 1)[:, None] - places, mode="clip")
    sign = np.where(data.take(starts, mode="clip") >= 0x80, 0xFF, 0)
    return np.where(places < lengths[:, None], digits, sign[:, None]).astype(np.uint8)


def _text(bounds: pa.Array) -> pa.Array:
    try:
        return bounds.cast(pa.string())
    except pa.ArrowInvalid:  # some writers cut a bound in the middle of a character
        texts = [b if b is None else b.decode(errors="replace") for b in bounds.to_pylist()]
        return pa.array(texts, pa.string())
