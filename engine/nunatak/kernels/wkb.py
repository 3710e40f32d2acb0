"""Well-known binary, walked where it lies in an Arrow array. Every read checks its bounds."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.kernels.compiler import borrowing_kernel

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

BROKEN, NULL = -1, 0
POINT, LINESTRING, POLYGON, MULTIPOINT, MULTILINESTRING, MULTIPOLYGON, COLLECTION = range(1, 8)

HAS_Z, HAS_M = 1, 2
EXTENDED = 4  # PostGIS's flags for Z, M or an SRID, which ISO's form lacks
DEGENERATE = 8  # a line of one point, or a ring that is open or too short: GEOS refuses these
NOT_FINITE = 16  # an x or a y is infinite or NaN, other than in an empty point

DEEPEST = 64  # levels of collections; GEOS reads them by recursion
_POINT_BYTES = 21


class Survey(NamedTuple):
    """What each row holds.

    A box is xmin, ymin, xmax, ymax and, if asked for, zmin, zmax, mmin, mmax. NaN is skipped in
    each dimension, and stands where a dimension has no value, as in a NULL, empty or broken row.
    """

    kinds: NDArray[np.int8]
    flags: Bytes
    boxes: Floats


def survey(array: pa.Array, with_zm: bool = False) -> Survey:
    """Walk each value of a binary array. Curves and trailing bytes count as broken."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if array.type not in (pa.binary(), pa.large_binary()):
        array = array.cast(pa.large_binary())
    rows = len(array)
    boxes = np.empty((rows, 8 if with_zm else 4))
    found = Survey(np.ones(rows, np.int8), np.empty(rows, np.uint8), boxes)
    if not rows:
        return found
    _, positions, values = array.buffers()
    width = np.int32 if array.type == pa.binary() else np.int64
    offsets = np.frombuffer(positions, width, array.offset + rows + 1)[array.offset :]
    data = np.frombuffer(values or b"", np.uint8)
    data.flags.writeable = False  # so that Numba compiles one variant
    if array.null_count:
        found.kinds[:] = array.is_valid().to_numpy(zero_copy_only=False)
    _survey(data, offsets.astype(np.int64), *found, np.empty(8), np.empty((DEEPEST, 2), np.int64))
    return found


def off_the_globe(flags: Bytes, boxes: Floats) -> NDArray[np.bool_]:
    """The rows of a survey that have other than longitudes and latitudes."""
    is_outside = (abs(boxes[:, :4]) > (180, 90, 180, 90)).any(axis=1)
    return np.asarray(is_outside | (flags & NOT_FINITE > 0))


def points(x: Floats, y: Floats, valid: NDArray[np.bool_] | None = None) -> pa.Array:
    """A binary array of points, which is NULL where not `valid`."""
    rows = np.empty(len(x), [("order", "u1"), ("kind", "<u4"), ("x", "<f8"), ("y", "<f8")])
    rows["order"], rows["kind"], rows["x"], rows["y"] = 1, POINT, x, y
    is_large = rows.nbytes >= 2**31
    offsets = np.arange(len(x) + 1, dtype=np.int64 if is_large else np.int32) * _POINT_BYTES
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [bits, pa.py_buffer(offsets), pa.py_buffer(rows.view(np.uint8))]
    return pa.Array.from_buffers(pa.large_binary() if is_large else pa.binary(), len(x), buffers)


@borrowing_kernel
def _bits(data: Bytes, at: int, size: int, is_little: bool) -> np.uint64:
    bits = np.uint64(0)
    if is_little:
        for i in range(size):
            bits |= np.uint64(data[np.uint64(at + i)]) << np.uint64(8 * i)
    else:
        for i in range(size):
            bits = bits << np.uint64(8) | np.uint64(data[np.uint64(at + i)])
    return bits


@borrowing_kernel
def count_at(data: Bytes, at: int, is_little: bool) -> int:
    return np.int64(_bits(data, at, 4, is_little))  # type: ignore[return-value]


@borrowing_kernel
def double_at(data: Bytes, at: int, is_little: bool) -> float:
    return np.uint64(_bits(data, at, 8, is_little)).view(np.float64)


@borrowing_kernel
def _widen(box: Floats, low: int, high: int, value: float) -> None:
    if value == value:
        box[low] = box[low] if box[low] <= value else value
        box[high] = box[high] if box[high] >= value else value


@borrowing_kernel
def _vertices(data: Bytes, at: int, count: int, flags: int, is_little: bool, box: Floats) -> int:
    """Widen the box by vertices that the caller has found room for."""
    found = 0
    for _ in range(count):
        x, y = double_at(data, at, is_little), double_at(data, at + 8, is_little)
        at += 16
        if not (np.isfinite(x) and np.isfinite(y)):
            found = NOT_FINITE
        _widen(box, 0, 2, x)
        _widen(box, 1, 3, y)
        if flags & HAS_Z:
            _widen(box, 4, 5, double_at(data, at, is_little))
            at += 8
        if flags & HAS_M:
            _widen(box, 6, 7, double_at(data, at, is_little))
            at += 8
    return found


@borrowing_kernel
def _header(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The kind, its flags, and where its body starts, with room for at least a count."""
    if end - at < 9 or data[at] > 1:
        return BROKEN, 0, end
    code = count_at(data, at + 1, data[at] == 1)
    kind, flags = (code & 0x1FFF_FFFF) % 1000, (code & 0x1FFF_FFFF) // 1000
    at += 9 if code & 0x2000_0000 else 5
    if not POINT <= kind <= COLLECTION or flags > 3 or (flags and code >> 30) or end - at < 4:
        return BROKEN, 0, end
    if code >> 29:
        flags |= EXTENDED | (code >> 31) * HAS_Z | (code >> 30 & 1) * HAS_M
    return kind, flags, at


@borrowing_kernel
def _simple(
    data: Bytes, at: int, end: int, kind: int, flags: int, is_little: bool, box: Floats
) -> tuple[int, int]:
    """Walk the body of a point, line or polygon. A failure ends past `end`."""
    size = 16 + (8 if flags & HAS_Z else 0) + (8 if flags & HAS_M else 0)
    if kind == POINT:
        if end - at < size:
            return end + 1, 0
        if np.isnan(double_at(data, at, is_little)) and np.isnan(
            double_at(data, at + 8, is_little)
        ):
            return at + size, 0
        return at + size, _vertices(data, at, 1, flags, is_little, box)
    found, lines, has_shell = 0, 1, True
    if kind == POLYGON:
        lines = count_at(data, at, is_little)
        at += 4
    for line in range(lines):
        if end - at < 4:
            return end + 1, 0
        count = count_at(data, at, is_little)
        at += 4
        if count * size > end - at:
            return end + 1, 0
        found |= _vertices(data, at, count, flags, is_little, box)
        has_shell = has_shell and (line > 0 or count > 0)
        last = at + (count - 1) * size
        if count == 1 or (kind == POLYGON and count and (count < 3 or not has_shell)):
            found |= DEGENERATE
        elif kind == POLYGON and count:
            for axis in (0, 8):
                if double_at(data, at + axis, is_little) != double_at(data, last + axis, is_little):
                    found |= DEGENERATE
        at += count * size
    return at, found


@borrowing_kernel
def _walk(data: Bytes, at: int, end: int, box: Floats, open_parts: Integers) -> tuple[int, int]:
    """`open_parts` has the kind of each open collection, and how many members are to come."""
    first, found, depth = 0, 0, 0
    while True:
        kind, flags, body = _header(data, at, end)
        if kind == BROKEN:
            return BROKEN, 0
        if depth:
            parent = open_parts[depth - 1, 0]
            if parent != COLLECTION and parent != kind + 3:
                return BROKEN, 0
            open_parts[depth - 1, 1] -= 1
        else:
            first = kind
        found |= flags
        if kind <= POLYGON:
            at, more = _simple(data, body, end, kind, flags, data[at] == 1, box)
            found |= more
        elif depth == len(open_parts):
            return BROKEN, 0
        else:
            open_parts[depth, 0], open_parts[depth, 1] = kind, count_at(data, body, data[at] == 1)
            at, depth = body + 4, depth + 1
        while depth and not open_parts[depth - 1, 1]:
            depth -= 1
        if not depth:
            return (first, found) if at == end else (BROKEN, 0)


@borrowing_kernel
def _survey(
    data: Bytes,
    offsets: Integers,
    kinds: NDArray[np.int8],
    flags: Bytes,
    boxes: Floats,
    box: Floats,
    open_parts: Integers,
) -> None:
    for row in range(len(kinds)):
        at, end = offsets[row], offsets[row + 1]
        kind, found = NULL, 0
        if kinds[row] != NULL and not 0 <= at <= end <= len(data):
            kind = BROKEN
        elif kinds[row] != NULL:
            if end - at == _POINT_BYTES and data[at] == 1 and count_at(data, at + 1, True) == POINT:
                x, y = double_at(data, at + 5, True), double_at(data, at + 13, True)
                if np.isfinite(x) and np.isfinite(y):
                    boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3] = x, y, x, y
                    for i in range(4, boxes.shape[1]):
                        boxes[row, i] = np.nan
                    kinds[row], flags[row] = POINT, 0
                    continue
            for i in range(8):
                box[i] = np.nan
            kind, found = _walk(data, at, end, box, open_parts)
        kinds[row], flags[row] = kind, found
        for i in range(boxes.shape[1]):
            boxes[row, i] = box[i] if kind > NULL else np.nan
