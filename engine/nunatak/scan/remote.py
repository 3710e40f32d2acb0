"""The bytes of remote files, in few requests that are made early and side by side."""

import io
import os
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from nunatak.scan.description import DataFile, DeleteFile
from nunatak.scan.threads import in_threads
from nunatak.storage import Storage

if TYPE_CHECKING:
    from concurrent.futures import Future

Item = TypeVar("Item")
Result = TypeVar("Result")
Span = tuple[int, int]  # the first byte, and the one after the last

REQUESTS_AT_ONCE = 64
# Downloading this much takes less time than one more request would.
SMALL_FILE_BYTES = 2 * 2**20
_BRIDGED_BYTES = 256 * 2**10
_REQUEST_BYTES = 8 * 2**20  # a longer stretch arrives sooner on several connections
_BYTES_AHEAD = 32 * 2**20
ITEMS_AHEAD = 16


def is_remote(path: str) -> bool:
    """Whether a path that `Storage.resolve` gave is on another machine."""
    return not (path.startswith("/") or os.path.isabs(path))


def coalesce(spans: Iterable[Span]) -> list[Span]:
    """The requests that cover the spans: close ones are joined, and long ones are cut.

    >>> coalesce([(900, 950), (4, 100), (9_000_000, 9_000_010)])
    [(4, 950), (9000000, 9000010)]
    """
    joined: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if joined and start <= joined[-1][1] + _BRIDGED_BYTES:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return [
        (first, min(first + _REQUEST_BYTES, end))
        for start, end in joined
        for first in range(start, end, _REQUEST_BYTES)
    ]


class PartialFile(io.RawIOBase):
    """A remote file of which some spans are in memory. Reading elsewhere costs a request."""

    def __init__(self, storage: Storage, location: str, size: int, spans: Iterable[Span]) -> None:
        self._storage = storage
        self._location = location
        self._size = size
        self._position = 0
        requests = coalesce((max(start, 0), min(end, size)) for start, end in spans)
        self._starts = [start for start, _ in requests]
        self._pieces = in_threads(self._request, requests, min(len(requests), REQUESTS_AT_ONCE))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._size, self._position + size)
        parts: list[bytes | memoryview] = []
        while self._position < end:
            parts.append(self._held(self._position, end) or self._request((self._position, end)))
            self._position += len(parts[-1])
        return b"".join(parts)

    def _held(self, start: int, end: int) -> memoryview | None:
        if not (count := bisect_right(self._starts, start)):
            return None
        first = self._starts[count - 1]
        return memoryview(self._pieces[count - 1])[start - first : end - first]

    def _request(self, span: Span) -> bytes:
        return self._storage.read(self._location, span[0], span[1] - span[0])


def worth_keeping_whole(storage: Storage, files: Sequence[DataFile]) -> set[DataFile]:
    """The small files, unless they are so many that they would push each other out."""
    small = {file for file in files if file.size <= SMALL_FILE_BYTES}
    return small if 2 * sum(file.size for file in small) <= storage.encoded.capacity else set()


def is_kept_whole(storage: Storage, file: DataFile | DeleteFile, path: str) -> bool:
    return ("whole file", path, file.size) in storage.encoded


def whole_file(storage: Storage, file: DataFile | DeleteFile, path: str) -> bytes:
    """All of the file, which is then kept while there is room."""
    key = ("whole file", path, file.size)
    return storage.encoded.get(key, lambda: storage.read(file.path), len)


def ahead(
    items: Iterable[Item],
    fetch: Callable[[Item], Result],
    weigh: Callable[[Item], int],
    most: int = ITEMS_AHEAD,
) -> Iterator[tuple[Item, Result]]:
    """Each item with what is fetched for it, in order, while the next ones are on their way."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(most)
    begun: deque[tuple[Item, int, Future[Result]]] = deque()

    def oldest() -> tuple[Item, Result]:
        item, _, fetching = begun.popleft()
        return item, fetching.result()

    try:
        for item in items:
            begun.append((item, weigh(item), pool.submit(fetch, item)))
            while len(begun) >= most or (
                len(begun) > 1 and sum(nbytes for _, nbytes, _ in begun) > _BYTES_AHEAD
            ):
                yield oldest()
        while begun:
            yield oldest()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
