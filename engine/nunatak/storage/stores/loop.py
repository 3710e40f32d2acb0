"""Running the clouds' asynchronous clients on fsspec's event loop."""

import asyncio
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import wait
from typing import Any, TypeVar

from fsspec.asyn import get_loop

from nunatak.storage.waiting import result_of

T = TypeVar("T")

_LONGEST_REQUEST_SECONDS = 900  # no timeout of a client covers an upload that stalls
_CLOSING_SECONDS = 0.1


def run(request: Coroutine[Any, Any, T]) -> T:
    bounded = asyncio.wait_for(request, _LONGEST_REQUEST_SECONDS)
    return result_of(asyncio.run_coroutine_threadsafe(bounded, get_loop()))


def close_with(owner: object, close: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Close a client once its owner is gone, or the program ends."""
    loop = get_loop()

    def finish() -> None:
        if loop.is_running():
            wait([asyncio.run_coroutine_threadsafe(close(), loop)], _CLOSING_SECONDS)

    weakref.finalize(owner, finish)
