"""A column of WKB with its boxes, so that only the rows an exact test needs become objects."""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np
import pyarrow as pa

from nunatak.kernels import wkb
from nunatak.shapes import Shapes, Values, on_unit_sphere, shapely

_LEAST_RADIUS = 6_300_000.0  # metres; less than the Earth's, by any model and anywhere
_SLACK = 1e-9  # far more than any rounding, relative to a distance or to a coordinate
_FAR_AWAY = 1e300
_KEPT_BYTES = 16 * 2**20  # of WKB; a prepared object takes several times that
_OBJECT_BYTES = 100


class Boxed:
    """Only one thread may ask an instance for objects."""

    def __init__(self, array: pa.Array, is_spherical: bool) -> None:
        self.array, self.is_spherical = array, is_spherical
        self._kinds, flags, self.bounds = wkb.survey(array)
        # No box vouches for these, so the exact test must answer or raise its error.
        self.is_odd = (self._kinds == wkb.BROKEN) | (flags & (wkb.DEGENERATE | wkb.NOT_FINITE) > 0)
        if is_spherical:
            self.is_odd |= wkb.off_the_globe(flags, self.bounds)
        self._is_empty = np.isnan(self.bounds[:, 0]) & (self._kinds > 0) & ~self.is_odd
        self._is_point = (self._kinds == wkb.POINT) & ~self._is_empty & ~self.is_odd
        self._has_only_points = bool(self._is_point.all())
        self._forget()

    def _forget(self) -> None:
        self._objects: Values | None = None
        self._states = np.zeros(len(self.array), np.uint8)  # 1 is decoded, and 2 prepared
        self._bytes = 0

    def twin(self) -> Boxed:
        """The same shapes for another thread."""
        twin = copy.copy(self)
        twin._forget()
        return twin

    def boxes(self, predicate: str, distances: Values | None = None) -> Values:
        """Boxes that meet wherever the predicate holds. One of NaN meets nothing.

        On the sphere they are boxes in space, to which the antimeridian and the poles are nothing
        special.
        """
        boxes = self._boxes_in_space() if self.is_spherical else self.bounds
        outward = np.repeat([-1, 1], boxes.shape[1] // 2)
        if distances is not None:
            # In SQL, NaN is greater than every distance.
            reach = np.where(np.isnan(distances), np.inf, distances.clip(0))[:, None]
            reach /= _LEAST_RADIUS if self.is_spherical else 1
            with np.errstate(over="ignore", invalid="ignore"):
                boxes = boxes + outward * (reach + _SLACK * reach + _SLACK * abs(boxes))
        if predicate == "st_equals":  # empty shapes equal each other
            boxes = np.where(self._is_empty[:, None], _FAR_AWAY, boxes)
        if self.is_odd.any():
            boxes = np.where(self.is_odd[:, None], outward * np.inf, boxes)
        return boxes

    def are_points(self, rows: Values) -> bool:
        return self._has_only_points or bool(self._is_point[rows].all())

    def coordinates(self, rows: Values) -> tuple[Values, Values]:
        return self.bounds[:, 0][rows], self.bounds[:, 1][rows]

    def objects(self, rows: Values, prepared: bool = False) -> Values:
        """Each is decoded once, for as long as there is room to keep it."""
        if self._bytes > _KEPT_BYTES:
            self._forget()
        if self._objects is None:
            self._objects = np.empty(len(self.array), object)
        if len(new := rows[self._states[rows] <= prepared]):
            new = np.unique(new)
            unread = new[self._states[new] == 0]
            self._objects[unread] = self._decoded(unread)
            if prepared:
                shapely.prepare(self._objects[new])
            self._states[new] = 1 + prepared
        return self._objects[rows]

    def _decoded(self, rows: Values) -> Values:
        self._bytes += _OBJECT_BYTES * len(rows)
        if self.are_points(rows):
            return np.asarray(shapely.points(self.bounds[rows, :2]))
        values = self.array.take(rows)
        self._bytes += values.nbytes
        return Shapes(values).plane

    def _boxes_in_space(self) -> Values:
        with np.errstate(invalid="ignore"):
            lows = on_unit_sphere(self.bounds[:, :2])
        highs = lows.copy()
        rows = np.flatnonzero((self._kinds > wkb.POINT) & ~self._is_empty & ~self.is_odd)
        if len(rows):
            flat = Shapes(self.array.take(rows)).plane
            degrees, owners = shapely.get_coordinates(flat, return_index=True)
            vertices, starts = on_unit_sphere(degrees), np.flatnonzero(np.diff(owners, prepend=-1))
            low, high = np.minimum.reduceat(vertices, starts), np.maximum.reduceat(vertices, starts)
            # Edges, and the smaller side of a ring, lie over the vertices' convex hull. If those
            # are within h < 1 of one point, the hull is at most 1 - sqrt(1 - h²) below the surface.
            squared = (((high - low) / 2) ** 2).sum(axis=1, keepdims=True)
            bulge = np.where(squared < 0.99, 1 - np.sqrt(1 - np.minimum(squared, 1)), 2)
            lows[rows], highs[rows] = low - bulge, high + bulge
        return np.hstack([lows - _SLACK, highs + _SLACK])


class Picked(Shapes):
    """Rows of a boxed column, which may repeat."""

    def __init__(self, source: Boxed, rows: Values) -> None:
        self._source, self._rows = source, rows

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def wkb(self) -> pa.Array:
        return self._source.array.take(self._rows)

    @cached_property
    def _distinct(self) -> tuple[Values, Values | slice]:
        rows, places = np.unique(self._rows, return_inverse=True)
        return self._source.objects(rows), places

    @cached_property
    def prepared(self) -> Values:
        return self._source.objects(self._rows, prepared=True)
