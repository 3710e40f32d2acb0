"""Bounding boxes, as manifests and Parquet footers record them.

A box is xmin, ymin, xmax, ymax, perhaps followed by zmin, zmax, mmin, mmax. NaN is no value.
Only a geography's xmin can exceed its xmax, when the box crosses the antimeridian.
"""

import math
import struct
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.iceberg import arrays
from nunatak.iceberg.arrays import Mask

Box = tuple[float, ...]
Boxes = NDArray[np.float64]  # one in each row

_CORNER_BYTES = (16, 24, 32)
_WIDEST_CROSSING = 270  # degrees; a wider box rules out too little to be worth wrapping


def to_bounds(box: Box) -> tuple[bytes, bytes]:
    """The lower and the upper bound of a box with all four dimensions."""
    xmin, ymin, xmax, ymax, zmin, zmax, mmin, mmax = box
    count = 4 if not math.isnan(mmin) else 3 if not math.isnan(zmin) else 2
    lower, upper = (xmin, ymin, zmin, mmin), (xmax, ymax, zmax, mmax)
    return struct.pack(f"<{count}d", *lower[:count]), struct.pack(f"<{count}d", *upper[:count])


def from_bounds(lower: pa.Array, upper: pa.Array) -> Boxes:
    """In x and y. A bound that is missing, or is no corner, gives NaN."""
    return np.hstack([_corners(lower), _corners(upper)])


def _corners(bounds: pa.Array) -> Boxes:
    data, starts, lengths = arrays.byte_spans(bounds)
    fits = np.isin(lengths, _CORNER_BYTES) & arrays.valid(bounds)
    corners = np.full((len(bounds), 2), np.nan)
    corners[fits] = data[starts[fits, None] + np.arange(16)].view("<f8")
    return corners


def union(boxes: Boxes, wraps: bool) -> Box | None:
    """A box round boxes of four dimensions; None if they have no x or no y.

    >>> rest = [math.nan] * 4
    >>> union(np.array([[170, 0, 175, 1, *rest], [-179, 2, -178, 3, *rest]]), wraps=True)[:4]
    (170.0, 0.0, -178.0, 3.0)
    """
    extremes = (np.fmin, np.fmin, np.fmax, np.fmax, np.fmin, np.fmax, np.fmin, np.fmax)
    box = [float(f.reduce(c, initial=np.nan)) for f, c in zip(extremes, boxes.T, strict=True)]
    if math.isnan(box[0]) or math.isnan(box[1]):
        return None
    if wraps:
        box[0], box[2] = _longitudes(boxes[:, 0], boxes[:, 2], box[0], box[2])
    return tuple(box)


def _longitudes(west: Boxes, east: Boxes, least: float, greatest: float) -> tuple[float, float]:
    """The range that avoids the antimeridian or, if clearly narrower, the prime meridian."""
    crosses = west > east
    if crosses.any():
        least, greatest = -180.0, 180.0
    starts_west, ends_east = west < 0, east >= 0
    holds_zero = np.where(crosses, starts_west | ends_east, starts_west & ends_east)
    starts, ends = west[west >= 0], east[east < 0]
    if holds_zero.any() or not len(starts) or not len(ends):
        return least, greatest
    start, end = float(starts.min()), float(ends.max())
    is_narrower = end - start + 360 < min(greatest - least, _WIDEST_CROSSING)
    return (start, end) if is_narrower else (least, greatest)


def might_overlap(boxes: Boxes, windows: Sequence[Box], wraps: bool) -> Mask:
    """False only where a sound box meets none of the windows, which must not wrap."""
    xmin, ymin, xmax, ymax = boxes.T
    crosses = xmin > xmax
    is_sound = ~np.isnan(boxes).any(axis=1) & (ymin <= ymax)
    is_sound &= (abs(boxes) <= (180, 90, 180, 90)).all(axis=1) if wraps else ~crosses
    verdicts: Mask = ~is_sound
    for left, bottom, right, top in windows:
        after, before = right >= xmin, left <= xmax
        verdicts |= (
            np.where(crosses, after | before, after & before) & (top >= ymin) & (bottom <= ymax)
        )
    return verdicts
