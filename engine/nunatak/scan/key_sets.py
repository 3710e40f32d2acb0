"""The distinct integer keys of a join's small side, in the forms that scans test them in."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nunatak.iceberg.arrays import Integers
from nunatak.scan.pruning.value_sets import ValueSet

WIDEST_SPAN = 2**26  # from the least key to the greatest; a bitmap of it still fits in a CPU cache
_MOST_RANGES = 1024


@dataclass(frozen=True, eq=False)
class KeySet:
    """`bits` has a bit for each value from the first key on, and ends with a clear one."""

    keys: Integers  # sorted, and never empty
    bits: NDArray[np.uint8]

    @staticmethod
    def of(values: NDArray[np.integer], low: int, high: int) -> KeySet:
        present = np.zeros(high - low + 2, np.bool_)
        present[values.astype(np.int64) - low] = True
        return KeySet(np.flatnonzero(present) + low, np.packbits(present, bitorder="little"))

    def count_between(self, low: int, high: int) -> int:
        return int(self.keys.searchsorted(high, "right") - self.keys.searchsorted(low))

    def ranges(self, most: int, low: int | None = None, high: int | None = None) -> list[range]:
        """At most `most` ranges that cover the keys within the bounds, and as little else."""
        start = 0 if low is None else self.keys.searchsorted(low)
        keys = self.keys[start : None if high is None else self.keys.searchsorted(high, "right")]
        if not len(keys):
            return []
        gaps = np.diff(keys)
        cuts = np.flatnonzero(gaps > 1)
        if len(cuts) >= most:
            cuts = np.sort(cuts[np.argpartition(-gaps[cuts], most - 1)[: most - 1]])
        firsts, lasts = keys[np.r_[0, cuts + 1]].tolist(), keys[np.r_[cuts, -1]].tolist()
        return [range(first, last + 1) for first, last in zip(firsts, lasts, strict=True)]

    @cached_property
    def cover(self) -> ValueSet:
        """A set that holds every key."""
        return ValueSet(tuple(e for r in self.ranges(_MOST_RANGES) for e in (r.start, r.stop)))
