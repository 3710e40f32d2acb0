"""How two shapes relate."""

from __future__ import annotations

from functools import partial

import numpy as np

from nunatak.execution.functions.spatial import sphere
from nunatak.execution.functions.spatial.box_tests import with_box_test
from nunatak.execution.functions.spatial.calls import Operation, planar
from nunatak.shapes import Shapes, Values, shapely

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


EXACT_TESTS = {
    "st_intersects": Operation(partial(_relate, "intersects"), sphere.near),
    "st_disjoint": Operation(partial(_relate, "disjoint"), lambda a, b: ~sphere.near(a, b)),
    "st_contains": Operation(partial(_relate, "contains"), sphere.contains),
    "st_within": Operation(partial(_relate, "within"), lambda a, b: sphere.contains(b, a)),
    "st_covers": Operation(partial(_relate, "covers"), sphere.covers),
    "st_coveredby": Operation(partial(_relate, "covered_by"), lambda a, b: sphere.covers(b, a)),
    "st_touches": Operation(partial(_relate, "touches"), sphere.touches),
    "st_equals": Operation(planar("equals"), sphere.equals),
    "st_dwithin": Operation(_within_distance, sphere.near),
    "st_containsproperly": Operation(partial(_relate, "contains_properly")),
    "st_crosses": Operation(partial(_relate, "crosses")),
    "st_overlaps": Operation(partial(_relate, "overlaps")),
    "st_intersects_extent": Operation(_boxes_meet),
}
PREDICATES = {
    **{name: with_box_test(name, exact) for name, exact in EXACT_TESTS.items()},
    "st_relate": Operation(planar("relate")),
}
