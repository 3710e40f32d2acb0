"""Boxes that are sure to hold shapes. On a sphere, those of their vertices are not."""

import math

import numpy as np
import pyarrow as pa

from nunatak.extras import require
from nunatak.iceberg import arrays
from nunatak.iceberg.arrays import Integers
from nunatak.iceberg.boxes import Box, Boxes
from nunatak.iceberg.types import Primitive
from nunatak.kernels import wkb
from nunatak_sql.errors import NotSupportedError

_WORLD = (-180.0, -90.0, 180.0, 90.0)
_WIDEST_LUNE = 179.0  # degrees; an edge that spans 180 may run either way round
_ROUNDING = 1e-9  # degrees
_TOLERANCE = 1e-6  # degrees, or 11 cm: far more than any predicate's rounding
_METRES_PER_DEGREE = 110_000  # less than anywhere along a meridian, on the sphere or the ellipsoid


def extents(shapes: pa.Array, type: Primitive) -> Boxes:
    """A box of four dimensions for each row, which is NaN for NULL and for empty shapes."""
    kinds, flags, boxes = wkb.survey(shapes, with_zm=True)
    if type.name == "geography":
        is_unknown = wkb.off_the_globe(flags, boxes)
        has_edges = (kinds > wkb.POINT) & (kinds != wkb.MULTIPOINT) & ~np.isnan(boxes[:, 0])
        if type.edges not in (None, "spherical"):
            is_unknown |= has_edges
        rows = np.flatnonzero(has_edges & ~is_unknown)
        boxes[rows, :4] = _with_edges(boxes[rows, :4], shapes, rows)
        boxes[is_unknown, :4] = _WORLD
    return boxes


def _with_edges(boxes: Boxes, shapes: pa.Array, rows: Integers) -> Boxes:
    """Round the convex hull of the vertices, which holds the smaller side of any ring of them.

    Two regions are convex: that between meridians under 180 degrees apart, and a polar cap.
    """
    west, south, east, north = boxes.T.copy()
    width = east - west
    if (is_wide := width > _WIDEST_LUNE).any():
        west[is_wide], east[is_wide] = _across_antimeridian(
            arrays.whole(shapes).take(rows[is_wide])
        )
        width[is_wide] = east[is_wide] - west[is_wide] + 360
    is_wide = ~(width <= _WIDEST_LUNE)
    west[is_wide], east[is_wide] = -180, 180
    stretch = np.cos(np.radians(np.where(is_wide, 0, width) / 2))

    def highest(top: Boxes) -> Boxes:
        bulged = np.degrees(np.arctan(np.tan(np.radians(top)) / stretch))
        reached = np.where(is_wide, np.where(top < 0, top, 90), np.maximum(top, bulged))
        return np.asarray(np.minimum(reached + _ROUNDING, 90))

    return np.column_stack([west, -highest(-south), east, highest(north)])


def _across_antimeridian(shapes: pa.Array) -> tuple[Boxes, Boxes]:
    """Each shape's least eastern and greatest western longitude; NaN if it has none."""
    west, east = np.full((2, len(shapes)), np.nan)
    try:
        shapely = require("shapely", extra="spatial")
    except NotSupportedError:
        return west, east  # writing needs no extra, and all longitudes are a box too
    parsed = shapely.from_wkb(shapes.to_numpy(zero_copy_only=False), on_invalid="ignore")
    vertices, owners = shapely.get_coordinates(parsed, return_index=True)
    x = vertices[:, 0]
    np.fmin.at(west, owners[x >= 0], x[x >= 0])
    np.fmax.at(east, owners[x < 0], x[x < 0])
    return west, east


def windows_round(shape: bytes, type: Primitive, distance: float) -> tuple[Box, ...] | None:
    """Boxes that do not wrap, and hold all within the distance of a shape. None if unknown."""
    array = pa.array([shape], pa.binary())
    kinds, flags, _ = wkb.survey(array)
    if kinds[0] == wkb.BROKEN or flags[0] & (wkb.DEGENERATE | wkb.NOT_FINITE):
        return None
    box = tuple(extents(array, type)[0, :4].tolist())
    if math.isnan(box[0]) or not 0 <= distance < math.inf:
        return None
    if type.name == "geography":
        return _on_sphere(box, distance / _METRES_PER_DEGREE + _TOLERANCE)
    # A computed distance may round down to the limit.
    reach = distance + 1e-9 * (distance + max(map(abs, box)))
    return ((box[0] - reach, box[1] - reach, box[2] + reach, box[3] + reach),)


def _on_sphere(box: Box, degrees: float) -> tuple[Box, ...]:
    west, south, east, north = box
    latitude = max(abs(south), abs(north))
    south, north = south - degrees, north + degrees
    if latitude + degrees >= 90:  # every meridian meets the pole
        return ((-180, south, 180, north),)
    sine = math.sin(math.radians(degrees)) / math.cos(math.radians(latitude))
    reach = math.degrees(math.asin(min(sine, 1)))
    west, east = west - reach, east + reach + 360 * (west > east)
    turns = (turn for turn in (-360, 0, 360) if west + turn <= 180 and east + turn >= -180)
    return tuple((west + turn, south, east + turn, north) for turn in turns)
