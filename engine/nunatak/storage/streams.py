"""Remote files as Python's file objects."""

import io
import os
import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from nunatak.storage import waiting
from nunatak.storage.remote import MissingFileError, Remote
from nunatak.storage.stores.base import Part
from nunatak_sql.errors import Error

PART_BYTES = 8 * 2**20
_PARTS_OF_ONE_SIZE = 1000  # S3 takes 10,000 parts, so later ones are larger
_SMALL_READ = 2**16
_MOST_READ_AHEAD = 8 * 2**20
_SETTLE_SECONDS = 2


class Download(io.RawIOBase):
    """Fetches what is asked for, and reads ahead only for small reads that follow each other."""

    def __init__(self, remote: Remote, location: str, size: int) -> None:
        self._remote = remote
        self._location = location
        self._size = size
        self._position = 0
        self._kept, self._kept_at = b"", 0
        self._ahead = _SMALL_READ

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("Cannot seek to before the start of a file.")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        left = max(self._size - self._position, 0)
        wanted = left if size is None or size < 0 else min(size, left)
        skip = self._position - self._kept_at
        data = self._kept[skip : skip + wanted] if skip >= 0 else b""
        if lacking := wanted - len(data):
            start, length = self._position + len(data), lacking
            if lacking < _SMALL_READ and start == self._kept_at + len(self._kept):
                length = min(self._ahead, self._size - start)
                self._ahead = min(self._ahead * 4, _MOST_READ_AHEAD)
            fetched = self._remote.read(self._location, start, length)
            self._kept, self._kept_at = fetched[lacking:], start + lacking
            data += fetched[:lacking]
        self._position += wanted
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)


class Upload(io.RawIOBase):
    """A small file takes one request. A large one goes in parts while the rest is being written.

    Nothing appears in the store before `finish`.
    """

    def __init__(self, remote: Remote, location: str, replaces: bool = False) -> None:
        self._remote = remote
        self._location = location
        self._replaces = replaces  # so what is there after a failure may be the old file
        self._parts_at_once = remote.store(location).parts_at_once
        self._buffer = bytearray()
        self._sent = 0
        self._upload: Any = None
        self._parts: list[Future[Any]] = []
        self._stop = threading.Event()
        self._may_exist = False

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._sent + len(self._buffer)

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        written = len(rest)
        while rest:
            room = PART_BYTES * (1 + len(self._parts) // _PARTS_OF_ONE_SIZE) - len(self._buffer)
            if room == 0:  # only now, so that the last part is never empty
                self._send(is_last=False)
            self._buffer += rest[:room]
            rest = rest[room:]
        return written

    def _send(self, is_last: bool) -> None:
        location, call = self._location, partial(self._remote.call, "write", self._location)
        if self._upload is None:
            self._upload = call(lambda store: store.begin(location))
        if len(self._parts) >= self._parts_at_once:
            waiting.result_of(self._parts[-self._parts_at_once])
        part = Part(len(self._parts) + 1, self._sent, bytes(self._buffer), is_last)
        self._sent, self._buffer = self.tell(), bytearray()
        job = partial(call, lambda store: store.send(location, self._upload, part))
        self._parts.append(self._remote.start(job, self._stop))

    def finish(self) -> None:
        location, call = self._location, partial(self._remote.call, "write", self._location)
        self._may_exist = True
        if self._upload is None:
            data, self._buffer = bytes(self._buffer), bytearray()
            call(lambda store: store.put(location, data))
            return
        self._send(is_last=True)
        receipts = [waiting.result_of(part) for part in self._parts]
        try:
            call(lambda store: store.complete(location, self._upload, receipts))
        except MissingFileError:  # the upload is gone if an attempt whose answer was lost ended it
            if self._remote.stat(location).size != self._sent:
                raise

    def abandon(self) -> None:
        """Leave nothing behind, but do not try for long: the store may be what failed."""
        self._stop.set()
        self._buffer = bytearray()
        wait(self._parts, _SETTLE_SECONDS)
        remote, location = replace(self._remote, retry_seconds=_SETTLE_SECONDS), self._location
        if self._upload is not None:
            with suppress(Error):
                remote.call("write", location, lambda store: store.abort(location, self._upload))
        if self._may_exist and not self._replaces:
            with suppress(Error):
                remote.delete([location])
