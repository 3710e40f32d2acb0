"""Predicates that compare boxes first, and give only the pairs that pass to the exact test."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nunatak.execution.functions.spatial.calls import Function, Operation
from nunatak.shapes import Shapes, Values, shapely

if TYPE_CHECKING:
    from nunatak.execution.functions.spatial.boxed import Boxed

_WORTH_BOXING = 256  # rows; for fewer, the exact test alone is as quick
# What a predicate comes to when its first, or its second, shape is a point.
_OF_COORDINATES = (
    {"st_intersects": "intersects_xy", "st_coveredby": "intersects_xy", "st_within": "contains_xy"},
    {"st_intersects": "intersects_xy", "st_covers": "intersects_xy", "st_contains": "contains_xy"},
)


class Operand(NamedTuple):
    """`shapes` are `rows` of `boxed`, and are decoded only if they are asked for."""

    boxed: Boxed
    rows: Values
    shapes: Shapes


def with_box_test(name: str, exact: Operation) -> Operation:
    """For a predicate of shapes that meet or are within a distance, and for `st_disjoint`."""
    on_sphere = exact.sphere and partial(_tested, name, exact.sphere, True)
    return Operation(partial(_tested, name, exact.plane, False), on_sphere)


def holds(name: str, exact: Function, a: Operand, b: Operand, *distances: Values) -> Values:
    """The predicate for pairs whose boxes meet. Points on the plane need no objects."""
    if not len(a.rows):
        return np.zeros(0, np.bool_)
    if name == "st_intersects_extent" and not any(s.boxed.is_odd[s.rows].any() for s in (a, b)):
        return np.ones(len(a.rows), np.bool_)
    if not a.boxed.is_spherical:
        are_points = [side.boxed.are_points(side.rows) for side in (a, b)]
        if all(are_points) and distances:
            dx, dy = np.subtract(a.boxed.coordinates(a.rows), b.boxed.coordinates(b.rows))
            return np.asarray(np.sqrt(dx * dx + dy * dy) <= distances[0])
        for i, (points, other) in enumerate([(a, b), (b, a)]):
            if are_points[i] and not are_points[1 - i] and name in _OF_COORDINATES[i]:
                test = getattr(shapely, _OF_COORDINATES[i][name])
                return np.asarray(
                    test(other.shapes.prepared, *points.boxed.coordinates(points.rows))
                )
    return np.asarray(exact(a.shapes, b.shapes, *distances))


def _tested(
    name: str, exact: Function, is_spherical: bool, left: Shapes, right: Shapes, *distances: Values
) -> Values:
    count = max(len(left), len(right))
    if count < _WORTH_BOXING:
        return np.asarray(exact(left, right, *distances))
    from nunatak.execution.functions.spatial.boxed import Boxed, Picked

    def operand(boxed: Boxed, shapes: Shapes) -> Operand:
        if len(shapes) == 1:  # a constant, which keeps its decoded form from batch to batch
            return Operand(boxed, np.zeros_like(rows), shapes)
        # Long values may repeat, which `Shapes` finds out.
        picked = Picked(boxed, rows) if boxed.are_points(rows) else Shapes(shapes.wkb.take(rows))
        return Operand(boxed, rows, picked)

    a, b = Boxed(left.wkb, is_spherical), Boxed(right.wkb, is_spherical)
    fewer, more = (a, b) if len(left) <= len(right) else (b, a)
    first, second = fewer.boxes(name, *distances), more.boxes(name)
    axes, meets = first.shape[1] // 2, np.ones(count, np.bool_)
    for low in range(axes):
        meets &= (first[:, low] <= second[:, low + axes]) & (second[:, low] <= first[:, low + axes])
    rows = np.flatnonzero(meets)
    limits = [np.broadcast_to(distance, count)[rows] for distance in distances]
    answers = np.full(count, name == "st_disjoint")
    answers[rows] = holds(name, exact, operand(a, left), operand(b, right), *limits)
    return answers
