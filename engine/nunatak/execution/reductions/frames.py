"""Sets of rows to aggregate: the groups of GROUP BY, or the frames of a window.

Each operation works on all the sets at once, in time that does not grow with their overlap.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.intervals import Integers
from nunatak.execution.reductions.arrays import (
    Mask,
    Numbers,
    combined,
    places,
    ranks,
    running_total,
    stable_order,
)

States = Sequence[Numbers]
Picker = Callable[[Integers], Integers]


@dataclass(frozen=True)
class Frames:
    """Frame `f` is the rows `starts[p, f]` up to `ends[p, f]` of each piece `p`.

    Only EXCLUDE makes more than one piece. A position of -1 means that there is no such row.
    """

    starts: Integers
    ends: Integers

    @cached_property
    def sizes(self) -> Integers:
        return np.asarray((self.ends - self.starts).sum(axis=0))

    @property
    def empty(self) -> Mask:
        return np.asarray(self.sizes == 0)

    def only(self, frames: Mask | slice) -> Frames:
        return Frames(self.starts[:, frames], self.ends[:, frames])

    def where(self, kept: Mask) -> Frames:
        """The same frames once all other rows are gone."""
        return self._moved(running_total(kept))

    def nth(self, n: Integers | int) -> Integers:
        """The position of each frame's n-th row, from 0."""
        found = np.full(len(self.sizes), -1)
        for start, end in zip(self.starts, self.ends, strict=True):
            found = np.where((n >= 0) & (n < end - start), start + n, found)
            n = n - (end - start)
        return found

    def total(self, values: Integers) -> Integers:
        return self._moved(running_total(values)).sizes

    def fold(
        self, merge: Callable[[States, States], States], states: States, identity: float = 0
    ) -> States:
        """Merge the rows' states, in any order, by climbing a segment tree."""
        result = [np.full(len(self.sizes), identity, state.dtype) for state in states]

        def absorb(frames: Integers, nodes: Integers) -> None:
            merged = merge([r[frames] for r in result], [state[nodes] for state in states])
            for target, values in zip(result, merged, strict=True):
                target[frames] = values

        starts, ends = self.starts.copy(), self.ends.copy()
        while (starts < ends).any():
            for start, end in zip(starts, ends, strict=True):
                odd = np.flatnonzero((start < end) & (start & 1 == 1))
                absorb(odd, start[odd])
                start[odd] += 1
                odd = np.flatnonzero((start < end) & (end & 1 == 1))
                absorb(odd, end[odd] - 1)
            starts, ends = starts >> 1, ends >> 1
            states = merge([s[:-1:2] for s in states], [s[1::2] for s in states])
        return result

    def reduce(self, operator: np.ufunc, values: Numbers, identity: float = 0) -> Numbers:
        return self.fold(lambda a, b: [operator(a[0], b[0])], [values], identity)[0]

    def least(self, ranked: Integers) -> Integers:
        """The position of each frame's first row of the lowest rank."""
        best = self.reduce(np.minimum, ranked << 32 | np.arange(len(ranked)), 2**63 - 1)
        return np.where(self.empty, -1, best & 0xFFFFFFFF)

    def sorted_by(self, values: pa.Array) -> Picker:
        """`nth`, were each frame sorted by the values."""
        return self.ranked_by(ranks(values))

    def ranked_by(self, ranked: Integers) -> Picker:
        order, unique = np.append(stable_order(ranked), -1), places(ranked)

        def pick(n: Integers) -> Integers:
            exists = (n >= 0) & (n < self.sizes)
            place, frames = np.zeros(len(n), np.int64), self
            for bit, zeros in _wavelet_levels(unique, len(unique)):
                clear = frames._moved(zeros)
                is_set = n >= clear.sizes
                n, place = n - clear.sizes * is_set, place + is_set * bit
                frames = frames._descend(clear, zeros[-1], is_set)
            return np.asarray(order[np.where(exists, place, -1)])

        return pick

    def below(self, ranked: Integers, limits: Integers) -> Integers:
        """How many of each frame's rows have a rank under its limit."""
        count, frames = np.zeros(len(limits), np.int64), self
        for bit, zeros in _wavelet_levels(ranked, int(max(ranked.max(initial=0), limits.max()))):
            is_set = limits & bit != 0
            clear = frames._moved(zeros)
            count += clear.sizes * is_set
            frames = frames._descend(clear, zeros[-1], is_set)
        return count

    def spelt_out(self) -> tuple[Groups, Integers]:
        """The frames as groups of copies of their rows, and the position of each copy's row."""
        starts, lengths = self.starts.T.ravel(), (self.ends - self.starts).T.ravel()
        before = running_total(lengths)
        positions = np.repeat(starts - before[:-1], lengths) + np.arange(before[-1])
        return Groups.of(running_total(self.sizes)), positions

    def _moved(self, positions: Integers) -> Frames:
        return Frames(positions.take(self.starts), positions.take(self.ends))

    def _descend(self, clear: Frames, all_clear: int, is_set: Mask) -> Frames:
        """The rows of each frame whose bit is set, or clear, on the next level."""
        return Frames(
            clear.starts + is_set * (all_clear + self.starts - 2 * clear.starts),
            clear.ends + is_set * (all_clear + self.ends - 2 * clear.ends),
        )


@dataclass(frozen=True)
class Groups(Frames):
    """Frames that follow each other, and hold each row once."""

    is_sorted: bool = False  # each by its first column

    @staticmethod
    def of(offsets: Integers, is_sorted: bool = False) -> Groups:
        return Groups(offsets[None, :-1], offsets[None, 1:], is_sorted)

    @cached_property
    def labels(self) -> Integers:
        """The group of each row."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def where(self, kept: Mask) -> Groups:
        frames = super().where(kept)
        return Groups(frames.starts, frames.ends, self.is_sorted)

    def order(self, *ranked: Integers) -> Integers:
        """The rows' positions with each group sorted."""
        return stable_order(combined([self.labels, *ranked], len(self.labels)))

    def sorted_by(self, values: pa.Array) -> Picker:
        return self.nth if self.is_sorted else super().sorted_by(values)

    def ranked_by(self, ranked: Integers) -> Picker:
        order = np.append(self.order(ranked), -1)
        return lambda n: order[self.nth(n)]

    def tally(self, *columns: pa.Array) -> tuple[Groups, Integers, Integers]:
        """Groups of the distinct rows, sorted; where each is first, and how often it occurs."""
        keys = combined([self.labels, *map(ranks, columns)], len(self.labels))
        order = stable_order(keys)
        is_new = np.diff(keys[order], prepend=-1) != 0
        heads = np.flatnonzero(is_new)
        return self.where(is_new), order[heads], np.diff(heads, append=len(keys))

    def heads(self, count: int) -> tuple[Integers, Integers]:
        """The sizes and the positions of at most `count` rows from the start of each group."""
        groups, positions = Frames(
            self.starts, np.minimum(self.ends, self.starts + count)
        ).spelt_out()
        return groups.sizes, positions


def _wavelet_levels(ranked: Integers, top: int) -> Iterator[tuple[int, Integers]]:
    """Each bit from the highest, and how many rows before each have it clear.

    Between levels the rows with a clear bit move to the front, so a range of rows stays a range.
    """
    for level in reversed(range(top.bit_length())):
        is_clear = ranked & (1 << level) == 0
        yield 1 << level, running_total(is_clear)
        ranked = np.concatenate([ranked.compress(is_clear), ranked.compress(~is_clear)])
