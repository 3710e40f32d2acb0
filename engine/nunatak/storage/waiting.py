"""Waiting for other threads in a way that an interrupt can end."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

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
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        _check.get()()
        time.sleep(min(left, _POLL_SECONDS))
