"""How far a long job has come."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Phase(NamedTuple):
    label: str
    done: int
    total: int | None  # None if it is not known in advance


class Meter:
    """Another thread may read `phase` at any time. Advancing raises once the job is interrupted."""

    def __init__(self, check_interrupt: Callable[[], None]) -> None:
        self.phase: Phase | None = None
        self._check_interrupt = check_interrupt

    def start(self, label: str, total: int | None = None) -> None:
        self.phase = Phase(label, 0, total)

    def advance(self, steps: int = 1) -> None:
        self._check_interrupt()
        if phase := self.phase:
            self.phase = phase._replace(done=phase.done + steps)

    def track(self, label: str, items: Collection[T]) -> Iterator[T]:
        self.start(label, len(items))
        for item in items:
            yield item
            self.advance()
