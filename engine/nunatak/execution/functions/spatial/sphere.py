"""How two geographies relate.

Hardly any point is exactly on a great circle, and S2 has no margin. So a vertex that is very near
the other shape is taken to be on it.
"""

from __future__ import annotations

import numpy as np

from nunatak.shapes import (
    COLLECTION,
    LINE,
    MULTILINE,
    MULTIPOLYGON,
    POINT,
    POLYGON,
    RING,
    Shapes,
    Values,
    on_unit_sphere,
    outlines,
    shapely,
    spherely,
)

_MARGIN = 1e-5  # metres, as in PostGIS
_RADIUS = 6_371_010
_WIDEST = 85  # degrees from a pair's middle; the projection ends at 90


def near(left: Shapes, right: Shapes, metres: Values | float = 0.0) -> Values:
    distance = spherely.distance(left.sphere, right.sphere)  # infinite if either is empty
    is_within = (distance <= np.maximum(metres, _MARGIN)) & (metres >= 0)
    return np.asarray(np.isfinite(distance) & is_within)


def covers(outer: Shapes, inner: Shapes) -> Values:
    return _settled("covers", _covers(outer, inner), outer, inner)


def contains(outer: Shapes, inner: Shapes) -> Values:
    return _settled("contains", _covers(outer, inner) & ~_touches(outer, inner), outer, inner)


def touches(left: Shapes, right: Shapes) -> Values:
    return _settled("touches", _touches(left, right), left, right)


def equals(left: Shapes, right: Shapes) -> Values:
    both_empty = shapely.is_empty(left.plane) & shapely.is_empty(right.plane)
    same = both_empty | spherely.equals(left.sphere, right.sphere)
    return _settled("equals", same, left, right)


def _is_point(shapes: Shapes) -> Values:
    return _is_of(shapes, POINT)


def _is_of(shapes: Shapes, *kinds: int) -> Values:
    return np.isin(shapely.get_type_id(shapes.plane), kinds)


def _on_boundary(outer: Shapes, inner: Shapes) -> Values:
    """Where the second is a point on a ring of the first, or ends an odd number of its lines."""
    polygons = _is_of(outer, POLYGON, MULTIPOLYGON)
    found = polygons & _is_point(inner)
    if found.any():
        rings = outer.sphere.copy()
        rings[polygons] = spherely.boundary(rings[polygons])  # which refuses a collection
        found &= spherely.distance(rings, inner.sphere) <= _MARGIN
    if (mixed := _is_of(outer, LINE, MULTILINE, COLLECTION) & _is_point(inner)).any():
        rows = np.flatnonzero(mixed & near(outer, inner))
        parts, owners = outlines(np.broadcast_to(outer.plane, len(found))[rows])
        points = np.broadcast_to(inner.sphere, len(found))[rows]
        kinds = np.where(shapely.is_empty(parts), POINT, shapely.get_type_id(parts))

        def hits(places: Values, of: Values) -> Values:
            met = _meet(places[of], points[owners[of]])
            return np.bincount(owners[of][met], minlength=len(rows))

        ends = sum(hits(shapely.get_point(parts, end), kinds == LINE) for end in (0, -1))
        found[rows] = (hits(parts, kinds == RING) > 0) | (ends % 2 == 1)
    return np.asarray(found)


def _meet(flat: Values, on_sphere: Values) -> Values:
    if not len(flat):
        return np.zeros(0, np.bool_)
    return np.asarray(spherely.distance(Shapes.of(flat).sphere, on_sphere) <= _MARGIN)


def _covers(outer: Shapes, inner: Shapes) -> Values:
    if (points := _is_point(inner)).all():
        return near(outer, inner)
    covered = spherely.covers(outer.sphere, inner.sphere) & ~shapely.is_empty(inner.plane)
    return np.where(points, near(outer, inner), covered) if points.any() else covered


def _touches(left: Shapes, right: Shapes) -> Values:
    found = _on_boundary(left, right) | _on_boundary(right, left)
    if (has_point := _is_point(left) | _is_point(right)).all():
        return np.asarray(found)
    return np.where(has_point, found, spherely.touches(left.sphere, right.sphere))


def _settled(name: str, answers: Values, left: Shapes, right: Shapes) -> Values:
    """S2's answers, but for the pairs that it may get wrong."""
    if name == "equals":
        doubtful = shapely.get_dimensions(left.plane) == shapely.get_dimensions(right.plane)
    else:
        doubtful = ~(_is_point(left) | _is_point(right))  # those have had their margin
    if not doubtful.any():
        return answers
    rows = np.flatnonzero(doubtful & near(left, right))
    a, b = (np.broadcast_to(side.plane, len(answers))[rows] for side in (left, right))
    if not len(rows):
        return answers
    redone = _grazes(a, b) | _grazes(b, a)
    if (has_joints := _is_of(left, MULTILINE) | _is_of(right, MULTILINE)).any():
        # S2 counts the place where two lines join as their boundary.
        redone |= (has_joints & spherely.touches(left.sphere, right.sphere))[rows]
    if redone.any():
        answers[rows[redone]] = getattr(shapely, name)(*_on_plane(a[redone], b[redone]))
    return answers


def _grazes(a: Values, b: Values) -> Values:
    """Where the first has a vertex within the margin of the second's outline, and not shared."""
    own = shapely.difference(shapely.extract_unique_points(a), shapely.extract_unique_points(b))
    parts, rows = outlines(b)
    return np.bincount(rows[_meet(parts, Shapes.of(own).sphere[rows])], minlength=len(a)) > 0


def _on_plane(a: Values, b: Values) -> tuple[Values, Values]:
    """Each pair where great circles are straight, with the vertices of each snapped to the other.

    That is the gnomonic projection: from the globe's centre onto a plane at the pair's middle.
    """
    pairs = np.stack([a, b], axis=1)
    degrees, owners = shapely.get_coordinates(pairs, return_index=True)
    vertices, owners = on_unit_sphere(degrees), owners // 2
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    middles = np.minimum.reduceat(vertices, starts) + np.maximum.reduceat(vertices, starts)
    up = _unit(middles)
    east = _unit(np.cross(up, np.eye(3)[abs(up).argmin(axis=1)]))
    x, y, z = ((vertices * axis[owners]).sum(axis=1) for axis in (east, np.cross(up, east), up))
    if not (z > np.cos(np.radians(_WIDEST))).all():
        raise NotImplementedError(
            "one geography runs along the edge of another, and together they span about a "
            "hemisphere or more. Cut them into smaller parts."
        )
    a, b = shapely.set_coordinates(shapely.force_2d(pairs), np.column_stack([x / z, y / z])).T
    margin = _MARGIN / _RADIUS / np.minimum.reduceat(z, starts) ** 2  # as it is stretched at most
    a = shapely.snap(a, b, margin)
    return a, shapely.snap(b, a, margin)


def _unit(vectors: Values) -> Values:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
