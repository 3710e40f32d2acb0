"""Which decoded columns are kept, within a number of bytes.

A column is kept only once a second query asks for it, so a one-off query pays nothing; a remote
one is kept at once if there is room. When the store is full, a column displaces only those that
have gone unused since it was last asked for, so columns that take turns and do not all fit leave a
stable part of them in place.
"""

from __future__ import annotations

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Protocol, TypeVar, cast

_REMEMBERED_REQUESTS = 500_000
_PART_OVERHEAD = 500
# Reading the store needs Numba, whose import a scan of fewer rows would not pay for.
WORTH_STARTING = 100_000
# Small scans pay for it too, once so many have asked for columns that were read before.
REPEATS_WORTH_STARTING = 100


class Sized(Protocol):
    nbytes: int


Part = TypeVar("Part", bound=Sized)


@dataclass(slots=True)
class _Entry:
    last_query: int
    parts: dict[int, Sized] = field(default_factory=dict)
    nbytes: int = 0


class ColumnStore:
    """A key names one column of one version of a file. Its parts are decoded as they are read."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.nbytes = 0
        self.least_rows = WORTH_STARTING
        self._repeats = 0
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._requests: OrderedDict[Hashable, int] = OrderedDict()
        self._queries = itertools.count(1)
        self._lock = threading.Lock()

    def new_query(self) -> int:
        return next(self._queries)

    def admit(
        self, sizes: Mapping[Hashable, int], rows: int, query: int, at_once: bool = False
    ) -> bool:
        """Whether a scan should read these columns, of about these sizes, through the store.

        Those that are dear to read again are admitted `at_once`, if they displace nothing.
        """
        with self._lock:
            missing = [key for key in sizes if key not in self._entries]
            fits = at_once and self.nbytes + sum(sizes[key] for key in missing) <= self.capacity
            if missing and not (fits or self._has_earned_room(missing, sizes, rows, query)):
                for key in missing:
                    self._requests[key] = query
                while len(self._requests) > _REMEMBERED_REQUESTS:
                    self._requests.popitem(last=False)
                return False
            for key in missing:
                self._entries[key] = _Entry(self._requests.pop(key, query))
            for key in sizes:
                self._entries[key].last_query = query
                self._entries.move_to_end(key)
            self.least_rows = 0
            return True

    def has_part(self, key: Hashable, number: int) -> bool:
        entry = self._entries.get(key)
        return entry is not None and number in entry.parts

    def part(self, key: Hashable, number: int, load: Callable[[], Part]) -> Part:
        entry = self._entries.get(key)
        if entry is not None and (kept := entry.parts.get(number)) is not None:
            return cast(Part, kept)
        loaded = load()
        with self._lock:
            if entry is not None and self._entries.get(key) is entry and number not in entry.parts:
                entry.parts[number] = loaded
                entry.nbytes += loaded.nbytes + _PART_OVERHEAD
                self.nbytes += loaded.nbytes + _PART_OVERHEAD
                self._shrink(self.capacity)
        return loaded

    def resize(self, capacity: int) -> None:
        with self._lock:
            self.capacity = capacity
            self._shrink(capacity)

    def clear(self) -> None:
        with self._lock:
            self._shrink(0)

    def _shrink(self, nbytes: int) -> None:
        while self.nbytes > nbytes or (self._entries and not nbytes):
            self.nbytes -= self._entries.popitem(last=False)[1].nbytes

    def _has_earned_room(
        self, missing: list[Hashable], sizes: Mapping[Hashable, int], rows: int, query: int
    ) -> bool:
        asked = [self._requests.get(key, query) for key in missing]
        if query in asked or sum(sizes.values()) > self.capacity:
            return False
        self._repeats += 1
        if rows < self.least_rows and self._repeats < REPEATS_WORTH_STARTING:
            return False
        lacking = self.nbytes + sum(sizes[key] for key in missing) - self.capacity
        since = min(asked)
        for entry in self._entries.values():
            if lacking <= 0 or entry.last_query >= since:
                break
            lacking -= entry.nbytes
        return lacking <= 0
