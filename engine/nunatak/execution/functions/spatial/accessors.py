"""The parts, properties and measures of a shape."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.functions.spatial.calls import Operation, planar
from nunatak.execution.reductions.arrays import running_total
from nunatak.shapes import (
    LINE,
    MULTILINE,
    POINT,
    POLYGON,
    Shapes,
    Values,
    leaves,
    only_where,
    require_types,
    shapely,
    spherely,
    to_wkb,
)

_TYPE_NAMES = np.array(
    [
        *("POINT", "LINESTRING", "LINESTRING", "POLYGON"),
        *("MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION"),
    ],
    object,
)


def _coordinate(axis: str, shapes: Shapes) -> Values:
    if axis in "xy" and (axes := shapes.flat_points()):
        return axes["xy".index(axis)]
    return np.asarray(
        getattr(shapely, f"get_{axis}")(require_types(shapes.plane, (POINT,), "a POINT"))
    )


def _bound(position: int, shapes: Shapes) -> Values:
    return shapes.bounds()[:, position]


def _part_count(shapes: Shapes) -> Values:
    is_nothing = shapely.is_empty(shapes.plane) & (shapely.get_type_id(shapes.plane) <= POLYGON)
    return np.where(is_nothing, 0, shapely.get_num_geometries(shapes.plane))


def _hole_count(shapes: Shapes) -> Values:
    is_polygon = shapely.get_type_id(shapes.plane) == POLYGON
    return np.where(is_polygon, shapely.get_num_interior_rings(shapes.plane), np.nan)


def _nth(getter: str, shapes: Shapes, n: Values) -> Values:
    return only_where(n > 0, getattr(shapely, getter)(shapes.plane, n - 1))


def _nth_vertex(shapes: Shapes, n: Values) -> Values:
    return only_where(n != 0, shapely.get_point(shapes.plane, np.where(n > 0, n - 1, n)))


def _is_closed(shapes: Shapes) -> Values:
    return np.asarray(shapely.is_closed(require_types(shapes.plane, (LINE, MULTILINE), "lines")))


def _dump(shapes: Shapes) -> pa.Array:
    values = shapes.plane
    rows, paths = np.arange(len(values)), np.zeros((len(values), 0), np.int32)
    while (nested := shapely.get_type_id(values) > POLYGON).any():
        values, owners = shapely.get_parts(values, return_index=True)
        places = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
        rows, paths = rows[owners], np.column_stack([paths[owners], places * nested[owners]])
    ends = running_total((paths > 0).sum(axis=1))
    steps = pa.ListArray.from_arrays(ends.astype(np.int32), paths[paths > 0].astype(np.int32))
    parts = pa.StructArray.from_arrays([to_wkb(values), steps], ["geom", "path"])
    offsets = running_total(np.bincount(rows, minlength=len(shapes)))
    return pa.ListArray.from_arrays(offsets.astype(np.int32), parts)


def _length(dimension: int, shapes: Shapes) -> Values:
    """Of the lines alone, or of the polygons' rings alone."""
    parts, rows = leaves(shapes.plane)
    lengths = np.where(shapely.get_dimensions(parts) == dimension, shapely.length(parts), 0.0)
    return np.bincount(rows, lengths, len(shapes))


def _on_sphere(measure: str, dimension: int, shapes: Shapes) -> Values:
    # spherely measures a collection as if all its parts had one dimension.
    parts, rows = leaves(shapes.plane)
    wanted = shapely.get_dimensions(parts) == dimension
    if not wanted.any():
        return np.zeros(len(shapes))
    sizes = getattr(spherely, measure)(Shapes.of(parts[wanted]).sphere)
    return np.bincount(rows[wanted], sizes, len(shapes))


def _distance(left: Shapes, right: Shapes) -> Values:
    if (a := left.flat_points()) and (b := right.flat_points()):
        dx, dy = a[0] - b[0], a[1] - b[1]
        return np.asarray(np.sqrt(dx * dx + dy * dy))  # to the bit as GEOS has it
    return np.asarray(shapely.distance(left.plane, right.plane))


def _distance_on_sphere(left: Shapes, right: Shapes) -> Values:
    metres = spherely.distance(left.sphere, right.sphere)
    return np.where(np.isfinite(metres), metres, np.nan)


ACCESSORS = {
    **{f"st_{axis}": Operation(partial(_coordinate, axis)) for axis in "xyzm"},
    **{
        f"st_{name}": Operation(partial(_bound, position))
        for position, name in enumerate(("xmin", "ymin", "xmax", "ymax"))
    },
    "st_geometrytype": Operation(lambda a: _TYPE_NAMES[shapely.get_type_id(a.plane)]),
    "st_dimension": Operation(lambda a: np.maximum(shapely.get_dimensions(a.plane), 0)),
    "st_npoints": Operation(planar("get_num_coordinates")),
    "st_numgeometries": Operation(_part_count),
    "st_numinteriorrings": Operation(_hole_count),
    "st_geometryn": Operation(partial(_nth, "get_geometry")),
    "st_interiorringn": Operation(partial(_nth, "get_interior_ring")),
    "st_dump": Operation(_dump),
    "st_pointn": Operation(_nth_vertex),
    "st_startpoint": Operation(planar("get_point", index=0)),
    "st_endpoint": Operation(planar("get_point", index=-1)),
    "st_exteriorring": Operation(planar("get_exterior_ring")),
    "st_isempty": Operation(planar("is_empty")),
    "st_hasz": Operation(planar("has_z")),
    "st_hasm": Operation(planar("has_m")),
    "st_isclosed": Operation(_is_closed),
    "st_issimple": Operation(planar("is_simple")),
    "st_isring": Operation(planar("is_ring")),
    "st_isvalid": Operation(planar("is_valid")),
    "st_isvalidreason": Operation(planar("is_valid_reason")),
    "st_distance": Operation(_distance, _distance_on_sphere),
    "st_length": Operation(partial(_length, 1), partial(_on_sphere, "length", 1)),
    "st_perimeter": Operation(partial(_length, 2), partial(_on_sphere, "perimeter", 2)),
    "st_area": Operation(planar("area"), partial(_on_sphere, "area", 2)),
}
