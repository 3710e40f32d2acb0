"""Reading a DataFusion stream so that the wait can be cancelled, which only asyncio can do."""

import asyncio
import os
import threading
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import pyarrow as pa
from datafusion import ExecutionPlan, RecordBatchStream, SessionContext

from nunatak.execution.control import Control

_BYTES_AT_ONCE = 4 * 2**20


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    # On a thread of its own, since the caller's thread may run a loop already, as Jupyter's does.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="nunatak-streams", daemon=True).start()
    return loop


class _Partitions:
    """A plan's streams. They wait for each other, so all must be read at once."""

    def __init__(self, streams: Sequence[RecordBatchStream]) -> None:
        # Elsewhere they go by number. A traceback that held one would keep its work running.
        self._streams = [stream.rbs for stream in streams]
        self._idle = list(range(len(streams)))
        self._reads: dict[asyncio.Future[Any], int] = {}

    async def some_batches(self, wanted_bytes: int) -> tuple[list[pa.RecordBatch], bool]:
        """The next batches, and whether they are the last."""
        batches: list[pa.RecordBatch] = []
        while self._idle or self._reads:
            if batches and wanted_bytes <= 0:
                return batches, False
            while self._idle:
                number = self._idle.pop()
                self._reads[anext(self._streams[number])] = number
            done, _ = await asyncio.wait(self._reads, return_when=asyncio.FIRST_COMPLETED)
            for read in done:
                number = self._reads.pop(read)
                if not isinstance(read.exception(), StopAsyncIteration):
                    self._idle.append(number)
                    if (batch := read.result().to_pyarrow()).num_rows:
                        batches.append(batch)
                        wanted_bytes -= batch.get_total_buffer_size()
        return batches, True

    def abandon(self) -> None:
        """DataFusion stops working once nothing refers to its streams."""
        self._streams.clear()
        self._idle.clear()
        for read in self._reads:
            if not read.cancel() and not read.cancelled():
                read.exception()  # or asyncio would log it as forgotten
        self._reads.clear()


def read_batches(
    ctx: SessionContext, plan: ExecutionPlan, control: Control
) -> Iterator[pa.RecordBatch]:
    loop = _loop(os.getpid())
    partitions = _Partitions(list(map(partial(ctx.execute, plan), range(plan.partition_count))))
    del plan  # it keeps its tasks running, and an error's traceback would keep it
    wanted_bytes = 0  # the first rows should come at once
    is_over = False
    control.uses_python = True
    try:
        while not is_over:
            pending = asyncio.run_coroutine_threadsafe(partitions.some_batches(wanted_bytes), loop)
            batches, is_over = control.wait_for(pending)
            wanted_bytes = _BYTES_AT_ONCE
            yield from batches
    finally:
        if not is_over:
            loop.call_soon_threadsafe(partitions.abandon)
