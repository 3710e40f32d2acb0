"""The held shapes of a spatial join, in an R-tree that any number of threads may search."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nunatak.execution.functions.spatial.box_tests import Operand, holds
from nunatak.execution.functions.spatial.boxed import Boxed, Picked
from nunatak.execution.functions.spatial.calls import translated
from nunatak.execution.functions.spatial.predicates import EXACT_TESTS
from nunatak.kernels.rtree import RTree
from nunatak.shapes import Values
from nunatak_sql.optimize.spatial_terms import Closeness
from nunatak_sql.stopping import checkpoint

Pairs = tuple[Values, Values]  # probing rows, ascending, and the held rows that they match


class SpatialIndex:
    """`side` says which of the predicate's shapes is the held one."""

    def __init__(
        self,
        close: Closeness,
        side: int,
        shapes: pa.ChunkedArray,
        distances: pa.ChunkedArray | None,
    ) -> None:
        self._name, self._side = close.function, side
        operation = EXACT_TESTS[close.function if close.is_exact else "st_dwithin"]
        function = operation.function_for(close.shapes)
        self._exact = function if close.is_exact else None
        array = shapes.cast(pa.large_binary()).combine_chunks()
        self._shapes = Boxed(array, is_spherical=function is operation.sphere)
        self._distances = None if distances is None else distances.combine_chunks()
        self._tree = RTree(self._boxes(self._shapes, self._distances))
        self._idle: list[Boxed] = []

    def pairs(
        self, array: pa.Array, distances: pa.Array | None, most: int | None, skipped: Values | None
    ) -> Iterator[Pairs]:
        """The matches among the first `most` candidates of each row that is not `skipped`."""
        probing = Boxed(array, self._shapes.is_spherical)
        boxes = self._boxes(probing, distances)
        if skipped is not None and skipped.any():
            boxes = np.where(skipped[:, None], np.nan, boxes)
        given = self._distances if distances is None else distances
        reach = [] if given is None else [given.to_numpy(zero_copy_only=False)]
        try:
            held = self._idle.pop()
        except IndexError:
            held = self._shapes.twin()
        for rows, numbers in self._tree.pairs(boxes, most):
            checkpoint()
            if self._exact is None:
                yield rows, numbers
                continue
            # Shape by shape, GEOS's indexes stay in the cache. NumPy sorts 16 bits in linear time.
            order = np.argsort(numbers.astype(np.uint16), kind="stable")
            picks = [(held, numbers[order]), (probing, rows[order])]
            sides = [Operand(boxed, at, Picked(boxed, at)) for boxed, at in picks]
            limits = [values[sides[distances is not None].rows] for values in reach]
            first, second = sides[self._side], sides[1 - self._side]
            kept = np.empty(len(rows), np.bool_)
            with translated(self._name):
                kept[order] = holds(self._name, self._exact, first, second, *limits)
            yield rows[kept], numbers[kept]
        self._idle.append(held)

    def _boxes(self, shapes: Boxed, distances: pa.Array | None) -> Values:
        if distances is None:
            return shapes.boxes(self._name)
        boxes = shapes.boxes(self._name, distances.to_numpy(zero_copy_only=False))
        boxes[distances.is_null().to_numpy(zero_copy_only=False)] = np.nan
        return boxes
