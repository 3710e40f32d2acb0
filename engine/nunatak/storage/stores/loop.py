"""Running the clouds' asynchronous clients on fsspec's event loop."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from fsspec.asyn import get_loop

from nunatak.storage.waiting import result_of

T = TypeVar("T")

_LONGEST_REQUEST_SECONDS = 900  # no timeout of a client covers an upload that stalls


def run(request: Coroutine[Any, Any, T]) -> T:
    bounded = asyncio.wait_for(request, _LONGEST_REQUEST_SECONDS)
    return result_of(asyncio.run_coroutine_threadsafe(bounded, get_loop()))
