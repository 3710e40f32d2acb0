"""Waiting for other threads in a way that an interrupt can end."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from nunatak_sql import stopping

T = TypeVar("T")

_POLL_SECONDS = 0.1

_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


@contextmanager
def checking(check: Callable[[], None]) -> Iterator[None]:
    """While this thread waits within the block, it calls `check`, which may raise."""
    outer = _check.get()

    def both() -> None:
        outer()
        check()

    token = _check.set(both)
    try:
        yield
    finally:
        _check.reset(token)


def result_of(future: Future[T]) -> T:
    try:
        while not wait([future], _POLL_SECONDS).done:
            _check.get()()
        return future.result()
    except BaseException:
        future.cancel()
        raise


def pause(seconds: float) -> None:
    stopping.pause(seconds, _check.get())
