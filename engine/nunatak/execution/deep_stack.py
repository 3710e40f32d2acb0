"""Room for DataFusion to recurse. It overflows an ordinary stack, which ends the process."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

STACK_BYTES = 512 * 2**20  # of addresses; only the pages that are touched take memory
_SHALLOW_TEXT = 600  # characters, too few to nest deeply
_IDLE_SECONDS = 2.0  # after which a thread ends, and gives those pages back
_lock = threading.Lock()
_idle: list[_Inbox] = []


def with_stack_for(text: str, work: Callable[[], T]) -> T:
    """Run `work`, which walks the plan of this SQL, on a deep thread if it may go deep."""
    if len(text) <= _SHALLOW_TEXT:
        return work()
    outcome: Future[T] = Future()
    with _lock:
        (_idle.pop() if _idle else _new_thread()).put((work, outcome))
    return outcome.result()


def _new_thread() -> _Inbox:
    inbox: _Inbox = SimpleQueue()
    thread = threading.Thread(target=_serve, args=(inbox,), name="nunatak-planning", daemon=True)
    usual = threading.stack_size(STACK_BYTES)
    try:
        thread.start()
    finally:
        threading.stack_size(usual)
    return inbox


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            _run(*inbox.get(timeout=_IDLE_SECONDS), inbox)
        except Empty:
            with _lock:
                if inbox.empty():
                    _idle.remove(inbox)
                    return


def _run(work: Callable[[], T], outcome: Future[T], inbox: _Inbox) -> None:
    try:
        try:
            result = work()
        finally:
            with _lock:  # before the caller wakes, since it may have more work at once
                _idle.append(inbox)
    except BaseException as error:
        outcome.set_exception(error)
    else:
        outcome.set_result(result)
