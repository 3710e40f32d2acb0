"""Converting the blocks of a file on several threads, and giving them in order."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import pyarrow as pa

from nunatak_sql.errors import DataError

_Block = TypeVar("_Block")
_MAX_THREADS = 8  # one thread cannot cut blocks for more


def in_order(
    convert: Callable[[_Block], pa.RecordBatch], blocks: Iterator[_Block], threads: int
) -> Iterator[pa.RecordBatch]:
    """A small file starts no threads. Of several faults, the file's first is raised."""
    threads = min(threads, _MAX_THREADS)
    yield from map(convert, islice(blocks, 1 if threads > 1 else None))
    pending: deque[Future[pa.RecordBatch]] = deque()
    with ThreadPoolExecutor(max(threads, 1), "nunatak-files") as pool:
        while True:
            try:
                block = next(blocks, None)
            except DataError:
                for earlier in pending:  # whose fault may be the cause
                    earlier.result()
                raise
            if block is None:
                break
            pending.append(pool.submit(convert, block))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
