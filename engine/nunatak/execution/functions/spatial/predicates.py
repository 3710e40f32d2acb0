"""How two shapes relate."""

from __future__ import annotations

from functools import partial

import numpy as np

from nunatak.execution.functions.spatial.box_tests import with_box_test
from nunatak.execution.functions.spatial.calls import Operation, planar
from nunatak.execution.functions.spatial.shapes import (
    MULTIPOLYGON,
    POINT,
    POLYGON,
    Shapes,
    Values,
    shapely,
    spherely,
)

# Hardly any point is exactly on a great circle, so one this near is. PostGIS has the same margin.
TOUCHING_METRES = 1e-5
_CONVERSES = {
    "contains": "within",
    "within": "contains",
    "covers": "covered_by",
    "covered_by": "covers",
}
_ROWS_TO_PREPARE = 4  # for each different value


def _relate(name: str, left: Shapes, right: Shapes, *rest: Values) -> Values:
    # shapely uses an index only for its first argument.
    if right.distinct_count < left.distinct_count and name != "contains_properly":
        name, left, right = _CONVERSES.get(name, name), right, left
    is_repeated = left.distinct_count * _ROWS_TO_PREPARE <= max(len(left), len(right))
    first = left.prepared if is_repeated else left.plane
    return np.asarray(getattr(shapely, name)(first, right.plane, *rest))


def _within_distance(left: Shapes, right: Shapes, distance: Values) -> Values:
    # A prepared shape is within any distance of what it meets, even a negative one.
    return np.asarray(_relate("dwithin", left, right, distance) & (distance >= 0))


def _boxes_meet(left: Shapes, right: Shapes) -> Values:
    a, b = shapely.bounds(left.plane), shapely.bounds(right.plane)
    return np.asarray(((a[:, :2] <= b[:, 2:]) & (b[:, :2] <= a[:, 2:])).all(axis=1))


def _near(left: Shapes, right: Shapes, metres: Values | float = TOUCHING_METRES) -> Values:
    distance = spherely.distance(left.sphere, right.sphere)  # infinite if either is empty
    return np.asarray(np.isfinite(distance) & (distance <= metres))


def _is_point(shapes: Shapes) -> Values:
    return np.asarray(shapely.get_type_id(shapes.plane) == POINT)


def _on_ring(outer: Shapes, inner: Shapes) -> Values:
    """Where the second is a point on the edge of a polygon, which S2 puts on either side."""
    pairs = np.isin(shapely.get_type_id(outer.plane), (POLYGON, MULTIPOLYGON)) & _is_point(inner)
    if not pairs.any():
        return np.asarray(pairs)
    distance = spherely.distance(spherely.boundary(outer.sphere), inner.sphere)
    return np.asarray(pairs & (distance <= TOUCHING_METRES))


def _covers(outer: Shapes, inner: Shapes) -> Values:
    if (points := _is_point(inner)).all():
        return _near(outer, inner)
    covered = spherely.covers(outer.sphere, inner.sphere) & ~shapely.is_empty(inner.plane)
    return np.where(points, _near(outer, inner), covered) if points.any() else covered


def _contains(outer: Shapes, inner: Shapes) -> Values:
    return np.asarray(_covers(outer, inner) & ~_touches(outer, inner))


def _touches(left: Shapes, right: Shapes) -> Values:
    on_ring = _on_ring(left, right) | _on_ring(right, left)
    return np.asarray(spherely.touches(left.sphere, right.sphere) | on_ring)


EXACT_TESTS = {
    "st_intersects": Operation(partial(_relate, "intersects"), _near),
    "st_disjoint": Operation(partial(_relate, "disjoint"), lambda a, b: ~_near(a, b)),
    "st_contains": Operation(partial(_relate, "contains"), _contains),
    "st_within": Operation(partial(_relate, "within"), lambda a, b: _contains(b, a)),
    "st_covers": Operation(partial(_relate, "covers"), _covers),
    "st_coveredby": Operation(partial(_relate, "covered_by"), lambda a, b: _covers(b, a)),
    "st_touches": Operation(partial(_relate, "touches"), _touches),
    "st_equals": Operation(planar("equals"), lambda a, b: spherely.equals(a.sphere, b.sphere)),
    "st_dwithin": Operation(_within_distance, _near),
    "st_containsproperly": Operation(partial(_relate, "contains_properly")),
    "st_crosses": Operation(partial(_relate, "crosses")),
    "st_overlaps": Operation(partial(_relate, "overlaps")),
    "st_intersects_extent": Operation(_boxes_meet),
}
PREDICATES = {
    **{name: with_box_test(name, exact) for name, exact in EXACT_TESTS.items()},
    "st_relate": Operation(planar("relate")),
}
