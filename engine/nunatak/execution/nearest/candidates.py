"""The pairs of a query and a row that may be among the nearest, gathered block by block."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.execution.expressions.vector_arrays import numbers_of, offsets_of
from nunatak.kernels import nearest as kernels
from nunatak.kernels.nearest import Bits, Doubles, Integers
from nunatak.scan.blocks import Block
from nunatak_sql.errors import InternalError
from nunatak_sql.optimize.find_nearest import Search
from nunatak_sql.stopping import checkpoint

# Each measure's kernel, and the sign that makes the kernel's value grow with the function's.
_MEASURES = {
    "distance": (kernels.L2, 1.0),
    "l1_distance": (kernels.L1, 1.0),
    "inner_product": (kernels.PRODUCT, 1.0),
    "negative_inner_product": (kernels.PRODUCT, -1.0),
    "cosine_similarity": (kernels.COSINE, 1.0),
    "cosine_distance": (kernels.COSINE, -1.0),
}
_PAIRS_AT_ONCE = 2**15
PAIR_BYTES = 24


class TooManyCandidatesError(Exception):
    """So many rows tie, or nearly, that they do not fit."""


class Vectors(NamedTuple):
    """A length may be one of the kernel's codes."""

    values: NDArray[Any]
    starts: Integers
    lengths: Integers

    @staticmethod
    def of(lists: pa.Array) -> Vectors:
        offsets = offsets_of(lists)
        items, lengths = lists.values, offsets[1:] - offsets[:-1]
        if items.null_count:
            nulls = np.flatnonzero(items.is_null().to_numpy(zero_copy_only=False))
            lengths[np.diff(np.searchsorted(nulls, offsets)) > 0] = kernels.HOLDS_NULL
        if lists.null_count:
            lengths[lists.is_null().to_numpy(zero_copy_only=False)] = kernels.NULL
        return Vectors(numbers_of(items), offsets[:-1], lengths)


class Queries(NamedTuple):
    """Vectors of one length. `allowed` is as the kernel takes it."""

    matrix: NDArray[np.float32]
    length: int
    allowed: Bits


class Candidates(NamedTuple):
    """Pairs, with the best score that each may have. `vectors` are those of the sorted `rows`."""

    queries: Integers
    addresses: Integers
    lows: Doubles
    rows: Integers
    vectors: pa.Array

    @property
    def nbytes(self) -> int:
        return PAIR_BYTES * len(self.lows) + int(self.vectors.get_total_buffer_size())


class Gatherer:
    """What one thread has found, in at most about `budget` bytes."""

    def __init__(self, search: Search, queries: Queries, budget: int) -> None:
        self._search = search
        self._queries = queries
        self._budget = budget
        measure, sign = _MEASURES[search.measure]
        self._measure = measure
        self._sign = -sign if search.key.descending else sign
        self._null = -kernels.NULL_SCORE if search.key.nulls_first else kernels.NULL_SCORE
        count = len(queries.matrix)
        wide = np.abs(queries.matrix, dtype=np.float64)
        self._norms = wide.sum(1) if measure == kernels.L1 else np.sqrt((wide * wide).sum(1))
        self._fails = np.zeros(count, np.bool_)
        self._lows = np.empty(_PAIRS_AT_ONCE + kernels.AT_ONCE * count)
        self._pairs = np.empty((2, len(self._lows)), np.int64)
        self._nbytes = 0
        self.heaps = np.full((count, search.wanted), np.inf)
        self.found: list[Candidates] = []

    def offer(self, block: Block) -> None:
        vectors, (matrix, length, allowed) = Vectors.of(block.values), self._queries
        if len(allowed) and block.address + len(block.values) > 8 * allowed.shape[1]:
            raise InternalError("A block of vectors lies past the end of its table.")
        for demanded in self._search.lengths:
            is_other = (vectors.lengths >= 0) & (vectors.lengths != demanded)
            vectors.lengths[is_other] = kernels.REFUSED
        row = 0
        while row < len(block.values):
            checkpoint()
            row, count = kernels.offer(
                *vectors, block.address, row, matrix, self._norms, length,
                self._measure, self._sign, self._null, self._search.keeps_ties,
                allowed, self.heaps, self._fails, self._pairs, self._lows,
            )  # fmt: skip
            if count:
                queries, rows = self._pairs[:, :count]
                self._keep(block, queries, rows, self._lows[:count])

    def _keep(self, block: Block, queries: Integers, rows: Integers, lows: Doubles) -> None:
        alive = lows <= self.heaps[queries, 0]
        rows = rows[alive]
        distinct = rows if len(self.heaps) == 1 else np.unique(rows)  # one query's come in order
        pairs = queries[alive], rows + block.address, lows[alive]
        self.found.append(Candidates(*pairs, distinct + block.address, block.values.take(distinct)))
        self._nbytes += self.found[-1].nbytes
        if self._nbytes > self._budget:
            self.found = [_merged(self.found, self.heaps[:, 0])]
            self._nbytes = self.found[0].nbytes
            if self._nbytes > self._budget / 2:
                raise TooManyCandidatesError


def best_of(gatherers: Sequence[Gatherer]) -> Candidates | None:
    found = [piece for gatherer in gatherers for piece in gatherer.found]
    if not found:
        return None
    last = gatherers[0].heaps.shape[1] - 1
    highs = np.hstack([gatherer.heaps for gatherer in gatherers])
    return _merged(found, np.partition(highs, last)[:, last])


def _merged(pieces: Sequence[Candidates], limits: Doubles) -> Candidates:
    *numbers, vectors = zip(*pieces, strict=True)
    queries, addresses, lows, rows = map(np.concatenate, numbers)
    alive = lows <= limits[queries]
    kept, order = np.unique(addresses[alive]), np.argsort(rows)
    taken = pa.concat_arrays(vectors).take(order[np.searchsorted(rows, kept, sorter=order)])
    return Candidates(queries[alive], addresses[alive], lows[alive], kept, taken)
