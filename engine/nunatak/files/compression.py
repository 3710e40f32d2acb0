"""Compressed files as streams of their plain bytes."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

import pyarrow as pa

from nunatak_sql.errors import CorruptFileError

_BY_ENDING = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".xz": "xz"}
_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
}
HEAD_BYTES = 10
# By what the `compression` option may say.
CODECS = {"auto": "auto", "auto_detect": "auto", "none": None, "uncompressed": None}
CODECS |= {"gzip": "gzip", "zstd": "zstd", "bz2": "bz2", "bzip2": "bz2", "xz": "xz"}
ENDINGS = {codec: ending for ending, codec in _BY_ENDING.items()}


def split_ending(name: str) -> tuple[str, str | None]:
    """The name without the ending of a codec, and that codec.

    >>> split_ending("a.csv.GZ"), split_ending("a.csv")
    (('a.csv', 'gzip'), ('a.csv', None))
    """
    stem, dot, ending = name.rpartition(".")
    codec = _BY_ENDING.get(dot + ending.lower())
    return (stem, codec) if codec else (name, None)


def codec_of(head: bytes) -> str | None:
    return next((codec for codec, start in _SIGNATURES.items() if re.match(start, head)), None)


def decompressed(source: BinaryIO, codec: str, name: str) -> BinaryIO:
    """Closing the stream closes its source."""
    return cast(BinaryIO, io.BufferedReader(_Decompressed(source, codec, name)))


class _Decompressed(io.RawIOBase):
    def __init__(self, source: BinaryIO, codec: str, name: str) -> None:
        self._source, self._codec, self._name = source, codec, name
        self._plain = _wrapped(source, codec, "r")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        from lzma import LZMAError

        try:
            return int(self._plain.readinto(buffer))
        except (OSError, EOFError, zlib.error, LZMAError, pa.ArrowException) as error:
            raise CorruptFileError(f"Cannot read {self._name} as {self._codec}: {error}") from None

    def close(self) -> None:
        if not self.closed:
            self._plain.close()
            self._source.close()
        super().close()


class _Lent(io.RawIOBase):
    """A sink for a writer that would close it."""

    def __init__(self, sink: BinaryIO) -> None:
        self._sink = sink
        self._written = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        if not self.closed:  # a writer that was given up may still flush when it is collected
            self._sink.write(data)
        self._written += size
        return size


@contextmanager
def compressing(sink: BinaryIO, codec: str | None) -> Iterator[BinaryIO]:
    """What is written in the block goes to the sink, which stays open."""
    with _Lent(sink) as lent:
        stream = cast(BinaryIO, lent)
        if codec is None:
            yield stream
            return
        with _wrapped(stream, codec, "w") as packing:
            yield packing


def _wrapped(stream: BinaryIO, codec: str, mode: str) -> Any:
    if codec == "gzip":
        from gzip import GzipFile

        return GzipFile("", mode + "b", 6, stream, mtime=0)
    if codec == "zstd":
        wrapper = pa.CompressedInputStream if mode == "r" else pa.CompressedOutputStream
        return wrapper(pa.PythonFile(stream, mode), codec)
    import bz2
    import lzma

    return (bz2 if codec == "bz2" else lzma).open(stream, mode + "b")
