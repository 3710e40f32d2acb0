"""Points at which long planning notices that its statement was interrupted."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Check = Callable[[], None]

_POLL_SECONDS = 0.05

_check: ContextVar[Check] = ContextVar("check", default=lambda: None)


@contextmanager
def stoppable(check: Check) -> Iterator[None]:
    """In the block, on this thread, each checkpoint calls `check`, which raises to stop."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def checkpoint() -> None:
    _check.get()()


def current_check() -> Check:
    """What `checkpoint` calls, for handing to other threads."""
    return _check.get()


def pause(seconds: float, check: Check = checkpoint) -> None:
    """Sleep, unless the statement is interrupted."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        check()
        time.sleep(min(left, _POLL_SECONDS))
