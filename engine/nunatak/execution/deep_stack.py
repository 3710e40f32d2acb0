"""Room for DataFusion to recurse. It overflows an ordinary stack, which ends the process."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

STACK_BYTES = 512 * 2**20  # of addresses; only the pages that are touched take memory
_SHALLOW_TEXT = 600  # characters, too few to nest deeply
_lock = threading.Lock()


def with_stack_for(text: str, work: Callable[[], T]) -> T:
    """Run `work`, which walks the plan of this SQL, on a thread of its own if it may go deep."""
    if len(text) <= _SHALLOW_TEXT:
        return work()
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="nunatak-planning", daemon=True)
    with _lock:
        usual = threading.stack_size(STACK_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)
    thread.join()
    return outcome.result()
