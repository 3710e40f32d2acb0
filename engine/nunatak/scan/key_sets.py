"""The distinct integer keys of a join's small side, in the forms that scans test them in."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nunatak.iceberg.arrays import Integers
from nunatak.scan.pruning.value_sets import ValueSet
from nunatak_sql.records import record

WIDEST_SPAN = 2**26  # from the least key to the greatest; a bitmap of it still fits in a CPU cache
_MOST_GAPS = 1023


@record(eq=False)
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

    @cached_property
    def cover(self) -> ValueSet:
        """A limited number of ranges that hold every key, and as little else as they can."""
        keys, gaps = self.keys, np.diff(self.keys)
        cuts = np.flatnonzero(gaps > 1)
        if len(cuts) > _MOST_GAPS:
            cuts = np.sort(cuts[np.argpartition(-gaps[cuts], _MOST_GAPS)[:_MOST_GAPS]])
        inner = np.column_stack([keys[cuts] + 1, keys[cuts + 1]]).ravel().tolist()
        return ValueSet((int(keys[0]), *inner, int(keys[-1]) + 1))
