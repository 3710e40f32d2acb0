"""Sets of a column's values, as ranges of keys."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa

from nunatak.iceberg.arrays import Integers, Mask
from nunatak.scan.pruning import keys
from nunatak.scan.pruning.keys import Key, Keys
from nunatak_sql.records import record

Range = tuple[Key | None, Key | None]  # from a key up to, but without, another; None is no end


@record()
class ValueSet:
    """Going up from the least key, membership starts as `starts_inside` and flips at each edge."""

    edges: tuple[Key, ...] = ()
    starts_inside: bool = False
    has_null: bool = False

    @staticmethod
    def of(ranges: Iterable[Range], has_null: bool = False) -> ValueSet:
        """The union of ranges, which come in order of their starts."""
        bounds: list[Key | None] = []
        for start, end in ranges:
            if start is not None and end is not None and start >= end:
                continue
            if not bounds or (start is not None and bounds[-1] is not None and start > bounds[-1]):
                bounds += [start, end]
            elif bounds[-1] is not None:
                bounds[-1] = None if end is None else max(end, bounds[-1])
        edges = tuple(bound for bound in bounds if bound is not None)
        return ValueSet(edges, bool(bounds) and bounds[0] is None, has_null)

    @staticmethod
    def of_points(points: Iterable[Key]) -> ValueSet:
        return ValueSet.of((key, keys.successor(key)) for key in sorted(set(points)))

    def ranges(self) -> list[Range]:
        bounds = [None, *self.edges, None][0 if self.starts_inside else 1 :]
        return list(zip(bounds[::2], bounds[1::2], strict=False))

    def points(self, limit: int) -> list[Key] | None:
        """Every key in the set; None if they are without end, or ranges hold more than `limit`."""
        found: list[Key] = []
        for start, end in self.ranges():
            if start is not None and end == keys.successor(start):
                found.append(start)
            elif isinstance(start, int) and end is not None and len(found) + end - start <= limit:
                found += range(start, end)
            else:
                return None
        return found

    def others(self) -> ValueSet:
        """The values, NULL aside, that are not in the set."""
        return ValueSet(self.edges, not self.starts_inside)

    def with_null(self, has_null: bool = True) -> ValueSet:
        return ValueSet(self.edges, self.starts_inside, has_null)

    def __contains__(self, key: Key) -> bool:
        return bisect_right(self.edges, key) % 2 != self.starts_inside

    def ranks(self, column: Keys) -> Integers:
        """For each key, how many edges are at or below it."""
        if not isinstance(column, np.ndarray):
            import pyarrow.compute as pc

            found = pc.search_sorted(self._binary_edges, column, side="right")
            return np.asarray(found.to_numpy(), np.int64)
        if column.dtype == object:
            return np.array(self.edges, object).searchsorted(column, "right")
        below, edges = self._int64_edges
        return edges.searchsorted(column, "right") + below

    def holds_rank(self, ranks: Integers) -> Mask:
        return np.asarray(ranks & 1 != self.starts_inside)

    @cached_property
    def _binary_edges(self) -> pa.Array:
        return pa.array(self.edges, pa.large_binary())

    @cached_property
    def _int64_edges(self) -> tuple[int, Integers]:
        below = bisect_right(self.edges, keys.INT64.start - 1)
        end = bisect_right(self.edges, keys.INT64.stop - 1)
        return below, np.array(self.edges[below:end], np.int64)


NO_VALUES = ValueSet()
ALL_VALUES = ValueSet(starts_inside=True)
