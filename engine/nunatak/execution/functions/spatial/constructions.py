"""Shapes that are made from numbers or from other shapes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nunatak.execution.functions.spatial.calls import Operation, planar
from nunatak.execution.functions.spatial.projections import project
from nunatak.shapes import (
    COLLECTION,
    LINE,
    MULTIPOINT,
    POINT,
    POLYGON,
    Shapes,
    Values,
    from_sphere,
    require_types,
    shapely,
    spherely,
)
from nunatak_sql.limits import check_limit
from nunatak_sql.types import Kind, SqlType

_MAX_QUARTER_SEGMENTS = 10_000


def _points(type: SqlType, x: Values, y: Values) -> Any:
    from nunatak.kernels.wkb import points

    x, y = np.broadcast_arrays(x, y)
    # As objects they are checked for range.
    return shapely.points(x, y) if type.kind is Kind.GEOGRAPHY else points(x, y)


def rectangles(xmin: Values, ymin: Values, xmax: Values, ymax: Values) -> Values:
    """Clockwise from the lower left, as in PostGIS and DuckDB. A NaN gives None."""
    return np.asarray(shapely.box(xmin, ymin, xmax, ymax, ccw=False))


def _expand(shapes: Shapes, distance: Values) -> Values:
    xmin, ymin, xmax, ymax = shapely.bounds(shapes.plane).T
    boxes = rectangles(xmin - distance, ymin - distance, xmax + distance, ymax + distance)
    return np.where(shapely.is_empty(shapes.plane), shapes.plane, boxes)


def collected(values: Values, groups: Values, count: int) -> Values:
    """For each group, a multi-geometry if its values have one simple type, or else a collection."""
    axes = (shapely.has_z(values) + 2 * shapely.has_m(values))[full := ~shapely.is_empty(values)]
    if ((np.diff(axes) != 0) & (np.diff(groups[full]) == 0)).any():
        raise ValueError("only some of the values have z or measures. Use ST_Force2D.")
    kinds, result = shapely.get_type_id(values), np.full(count, None, object)
    least, most = np.full(count, COLLECTION), np.full(count, POINT)
    np.minimum.at(least, groups, kinds)
    np.maximum.at(most, groups, kinds)
    shared = np.where((least == most) & (most <= POLYGON), most, COLLECTION)[groups]
    makers = {
        POINT: shapely.multipoints,
        LINE: shapely.multilinestrings,
        POLYGON: shapely.multipolygons,
    }
    for kind in np.unique(shared).tolist():
        own = shared == kind
        makers.get(kind, shapely.geometrycollections)(values[own], indices=groups[own], out=result)
    return result


def lines_through(values: Values, groups: Values, count: int) -> Values:
    """For each group, the line through its vertices; None if they are fewer than two."""
    require_types(values, (POINT, MULTIPOINT, LINE), "points and lines")
    _refuse_measures(values)
    result = np.full(count, None, object)
    has_z = np.bincount(groups, shapely.has_z(values), count) > 0
    coordinates, owners = shapely.get_coordinates(
        shapely.force_3d(values), include_z=True, return_index=True
    )
    owners = groups[owners]
    is_line = np.bincount(owners, minlength=count) > 1
    for axes, wanted in ((2, is_line & ~has_z), (3, is_line & has_z)):
        if (own := wanted[owners]).any():
            shapely.linestrings(coordinates[own, :axes], indices=owners[own], out=result)
    return result


def _of_pairs(make: Callable[[Values, Values, int], Values], left: Shapes, right: Shapes) -> Values:
    pairs = np.stack(np.broadcast_arrays(left.plane, right.plane), axis=1)
    return make(pairs.ravel(), np.arange(pairs.size) // 2, len(pairs))


def _polygon(shapes: Shapes) -> Values:
    lines = require_types(shapes.plane, (LINE,), "a closed LINESTRING")
    if not (shapely.is_closed(lines) & (shapely.get_num_points(lines) > 3)).all():
        raise ValueError("it takes a closed LINESTRING of at least four points.")
    _refuse_measures(lines)
    coordinates, rows = shapely.get_coordinates(
        shapely.force_3d(lines), include_z=True, return_index=True
    )
    polygons = shapely.polygons(shapely.linearrings(coordinates, indices=rows))
    return np.asarray(np.where(shapely.has_z(lines), polygons, shapely.force_2d(polygons)))


def _buffer(shapes: Shapes, distance: Values, segments: Values | None = None) -> Values:
    segments = np.array([8]) if segments is None else segments
    check_limit(int(segments.max()), _MAX_QUARTER_SEGMENTS, "segments in a quarter circle")
    if segments.min() < 1 or not np.isfinite(distance).all():
        raise ValueError("it takes a finite distance and at least one segment.")
    values, distance, segments = np.broadcast_arrays(shapes.plane, distance, segments)
    result = np.empty(len(values), object)
    for count in np.unique(segments).tolist():  # shapely takes one for all rows
        own = segments == count
        result[own] = shapely.buffer(values[own], distance[own], quad_segs=count)
    return result


def _interpolate(shapes: Shapes, fraction: Values) -> Values:
    if not ((fraction >= 0) & (fraction <= 1)).all():
        raise ValueError("it takes a fraction from 0 to 1.")
    lines = require_types(shapes.plane, (LINE,), "a LINESTRING")
    return np.asarray(shapely.line_interpolate_point(lines, fraction, normalized=True))


def _refuse_measures(values: Values) -> None:
    if shapely.has_m(values).any():
        raise NotImplementedError("it would lose the measures. Drop them with ST_Force2D.")


def _moved(values: Values, move: Callable[..., Any]) -> Values:
    """`move` takes and gives x, y and, where there is one, z."""
    _refuse_measures(values)
    result, has_z = np.empty(len(values), object), shapely.has_z(values)
    for own, include_z in ((has_z, True), (~has_z, False)):
        if own.any():
            result[own] = shapely.transform(
                values[own], move, include_z=include_z, interleaved=False
            )
    return result


def _transform(shapes: Shapes, source: Values, target: Values, always_xy: Values) -> Any:
    from nunatak.kernels.wkb import points

    move = partial(project, source[0], target[0], bool(always_xy[0]))
    axes = shapes.flat_points()
    return points(*move(*axes)) if axes else _moved(shapes.plane, move)


def _centroid_on_sphere(shapes: Shapes) -> Values:
    centres = from_sphere(spherely.centroid(shapes.sphere))
    return np.where(shapely.is_empty(shapes.plane), shapely.from_wkt(["POINT EMPTY"]), centres)


def _overlay(name: str) -> Operation:
    return Operation(
        planar(name), lambda a, b: from_sphere(getattr(spherely, name)(a.sphere, b.sphere))
    )


CONSTRUCTIONS = {
    "st_point": Operation(_points, typed=True),
    "st_pointz": Operation(lambda *axes: shapely.points(*np.broadcast_arrays(*axes))),
    "st_makeenvelope": Operation(rectangles),
    "st_makeline": Operation(partial(_of_pairs, lines_through)),
    "st_makepolygon": Operation(_polygon),
    "st_collect": Operation(partial(_of_pairs, collected)),
    "st_transform": Operation(_transform),
    "st_makevalid": Operation(planar("make_valid")),
    "st_centroid": Operation(planar("centroid"), _centroid_on_sphere),
    "st_buffer": Operation(_buffer),
    "st_envelope": Operation(planar("envelope")),
    "st_expand": Operation(_expand),
    "st_convexhull": Operation(planar("convex_hull")),
    "st_pointonsurface": Operation(planar("point_on_surface")),
    "st_boundary": Operation(planar("boundary")),
    "st_simplify": Operation(planar("simplify", preserve_topology=False)),
    "st_simplifypreservetopology": Operation(planar("simplify", preserve_topology=True)),
    "st_reduceprecision": Operation(planar("set_precision")),
    "st_linemerge": Operation(planar("line_merge")),
    "st_lineinterpolatepoint": Operation(_interpolate),
    "st_shortestline": Operation(planar("shortest_line")),
    "st_closestpoint": Operation(
        lambda a, b: shapely.get_point(shapely.shortest_line(a.plane, b.plane), 0)
    ),
    "st_reverse": Operation(planar("reverse")),
    "st_normalize": Operation(planar("normalize")),
    "st_force2d": Operation(planar("force_2d")),
    "st_flipcoordinates": Operation(lambda a: _moved(a.plane, lambda x, y, *z: (y, x, *z))),
    "st_intersection": _overlay("intersection"),
    "st_difference": _overlay("difference"),
    "st_symdifference": _overlay("symmetric_difference"),
    "st_union": _overlay("union"),
}
