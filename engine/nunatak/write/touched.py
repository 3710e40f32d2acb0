"""The rows that a statement takes out of their files."""

from collections.abc import Iterator, Sequence

import numpy as np
from pyroaring import BitMap64

from nunatak.iceberg.arrays import Integers
from nunatak.scan.description import DataFile
from nunatak.write.deletes import as_bitmap


class TouchedRows:
    """Rows by their addresses among `files`, which are numbered end to end."""

    def __init__(self, files: Sequence[DataFile]) -> None:
        self._files = files
        self._starts = np.cumsum([0, *(file.record_count for file in files)], dtype=np.int64)
        self._matched = BitMap64()
        self._removed = BitMap64()
        self._is_touched = np.zeros(len(files), np.bool_)

    def __len__(self) -> int:
        return len(self._removed)

    def match(self, addresses: Integers) -> Integers:
        """Note rows that the source has matched. Returns where in `addresses` one is repeated."""
        found = as_bitmap(np.sort(addresses))
        repeats = np.zeros(0, np.int64)
        if len(found) < len(addresses) or found.intersect(self._matched):
            is_repeat = np.ones(len(addresses), np.bool_)
            is_repeat[np.unique(addresses, return_index=True)[1]] = False
            repeats = np.flatnonzero(is_repeat | np.isin(addresses, _array(found & self._matched)))
        self._matched |= found
        return repeats

    def remove(self, addresses: Integers) -> None:
        ordered = np.sort(addresses)
        self._removed |= as_bitmap(ordered)
        self._is_touched |= np.diff(np.searchsorted(ordered, self._starts)) > 0

    @property
    def files(self) -> Iterator[tuple[DataFile, Integers]]:
        """Each file that loses rows, with their positions."""
        for number in np.flatnonzero(self._is_touched).tolist():
            start, end = self._starts[number : number + 2].tolist()
            span = BitMap64()
            span.add_range(start, end)
            yield self._files[number], _array(self._removed & span) - start


def _array(bitmap: BitMap64) -> Integers:
    return np.frombuffer(bitmap.to_array(), np.int64) if bitmap else np.zeros(0, np.int64)
