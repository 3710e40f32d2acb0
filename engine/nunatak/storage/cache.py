"""A bounded cache of what has been decoded from files that never change."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

DEFAULT_CAPACITY = 512 * 2**20
_ENTRY_OVERHEAD = 1024


class DecodedCache:
    """Drops the least recently used values once their weights, in bytes, pass the capacity."""

    def __init__(self, capacity: int = DEFAULT_CAPACITY) -> None:
        self.capacity = capacity
        self.weight = 0
        self._values: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["DecodedCache"], tuple[int]]:
        return DecodedCache, (self.capacity,)  # a copy for another process starts empty

    def get(self, key: Hashable, load: Callable[[], T], weigh: Callable[[T], int]) -> T:
        """The kept value, or else `load()`. Two threads may both load it; either result serves."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                kept: T = self._values[key][0]
                return kept
        value = load()
        weight = weigh(value) + _ENTRY_OVERHEAD
        with self._lock:
            if key not in self._values and weight <= self.capacity:
                self._values[key] = (value, weight)
                self.weight += weight
                self._shrink(self.capacity)
        return value

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    def resize(self, capacity: int) -> None:
        with self._lock:
            self.capacity = capacity
            self._shrink(capacity)

    def clear(self) -> None:
        with self._lock:
            self._shrink(0)

    def _shrink(self, weight: int) -> None:
        while self.weight > weight:
            self.weight -= self._values.popitem(last=False)[1][1]


class ScopedCache:
    """A share of a cache, whose keys never meet those of another scope."""

    def __init__(self, whole: DecodedCache, scope: str) -> None:
        self.whole = whole
        self.scope = scope

    @property
    def capacity(self) -> int:
        return self.whole.capacity

    @property
    def weight(self) -> int:
        return self.whole.weight

    def __contains__(self, key: Hashable) -> bool:
        return (self.scope, key) in self.whole

    def get(self, key: Hashable, load: Callable[[], T], weigh: Callable[[T], int]) -> T:
        return self.whole.get((self.scope, key), load, weigh)

    def resize(self, capacity: int) -> None:
        self.whole.resize(capacity)

    def clear(self) -> None:
        self.whole.clear()
