"""Removing a transaction's files only once no query reads them."""

from collections.abc import Callable
from functools import partial


class Cleanup:
    """Takes no lock, since the garbage collector may end a hold on any thread at any time."""

    def __init__(self) -> None:
        self._holds: set[object] = set()
        self._due: list[Callable[[], None]] = []

    def hold(self) -> Callable[[], None]:
        """Put off all removals until the returned function is called."""
        self._holds.add(token := object())
        return partial(self._release, token)

    def add(self, removal: Callable[[], None]) -> None:
        self._due.append(removal)
        self._run()

    def _release(self, token: object) -> None:
        self._holds.discard(token)
        self._run()

    def _run(self) -> None:
        while not self._holds:
            try:
                removal = self._due.pop()
            except IndexError:
                return
            removal()
