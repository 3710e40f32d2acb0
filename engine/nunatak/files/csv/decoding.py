"""A file's bytes as whole lines of UTF-8."""

import codecs
import json
import re
from collections.abc import Generator, Iterator
from typing import BinaryIO

import numpy as np

from nunatak.files.format import InputFile
from nunatak_sql.errors import DataError

MAX_ROW_BYTES = 64 * 2**20
_CHUNK_BYTES = 2**20
_OTHER_FORMATS = {
    b"PK\x03\x04": "a ZIP archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF-": "a PDF file",
}
# What other code pages look like in Windows-1252: words of accents, or symbols within words.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{4}|[A-Za-z][\xa3\xa5\xaf\xb3\xb9\xbc\xbe\xbf][a-z]")


class UndecodableError(Exception):
    """The line after those that were given is not text in the file's encoding."""


def lines_of(file: InputFile, encoding: str | None) -> Generator[bytes, None, None]:
    """Pieces of about a megabyte, each of which ends with a line break."""
    rest, line = b"", 1
    with file.open() as stream:
        try:
            for chunk in _decoded(file.name, stream, encoding):
                # A final CR may be half of a CRLF.
                end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
                if end:
                    piece, rest = rest + memoryview(chunk)[:end], chunk[end:]
                    line += count_lines(piece)
                    yield piece
                elif len(rest := rest + chunk) > MAX_ROW_BYTES:
                    raise DataError(f"Line {line:,} of {file.name} is longer than 64 MiB.")
        except UndecodableError as error:
            before, expected = error.args
            raise DataError(
                f"Line {line + count_lines(rest + before):,} of {file.name} is not {expected} "
                "text. Name the file's encoding, as in encoding='windows-1250' or 'shift_jis'."
            ) from None
    if rest := rest.removesuffix(b"\x1a"):  # DOS's mark for the end of a file
        yield rest + b"\n"


def count_lines(text: bytes) -> int:
    r"""The line breaks of any kind.

    >>> count_lines(b"a\r\nb\rc\nd")
    3
    """
    codes = np.frombuffer(text, np.uint8)
    feeds = codes == 10
    count = np.count_nonzero(feeds)
    if b"\r" in text:
        returns = codes == 13
        count += np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:])
    return int(count)


def _decoded(name: str, stream: BinaryIO, encoding: str | None) -> Iterator[bytes]:
    chunk = stream.read(_CHUNK_BYTES)
    for magic, kind in _OTHER_FORMATS.items():
        if chunk.startswith(magic):
            raise DataError(f"{name} is not CSV: it is {kind}.")
    marked = json.detect_encoding(chunk)  # by a byte-order mark or the places of zero bytes
    if marked != "utf-8" and (encoding is None or marked.startswith(encoding)):
        encoding = marked
    elif encoding in ("utf-16", "utf-32"):
        encoding += "-le"
    if encoding == "utf-8-sig":
        encoding = "utf-8"
    if encoding and re.fullmatch(r"utf-(8|\d\d-.e)", encoding):
        chunk = chunk.removeprefix("\ufeff".encode(encoding))
    # Until a byte outside ASCII appears, it does not matter whether this is UTF-8.
    while encoding is None and chunk and chunk.isascii():
        yield chunk
        chunk = stream.read(_CHUNK_BYTES)
    if encoding is None:
        chunk += stream.read(3)
        encoding = _unmarked_encoding(chunk)
    decoder = codecs.getincrementaldecoder(encoding)()
    while True:
        try:
            if encoding == "utf-8" and chunk.isascii() and not decoder.getstate()[0]:
                yield chunk
            else:
                text = decoder.decode(chunk, final=not chunk)
                yield chunk if encoding == "utf-8" else text.encode()
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise UndecodableError(before.decode(encoding, "replace").encode(), encoding) from None
        if not chunk:
            return
        chunk = stream.read(_CHUNK_BYTES)


def _unmarked_encoding(chunk: bytes) -> str:
    if not chunk.decode(errors="ignore").isascii():
        try:
            codecs.utf_8_decode(chunk, "strict", False)
        except UnicodeDecodeError as error:
            # One such sequence can be chance, as in "É”". Many mean damaged UTF-8.
            kept = chunk.decode(errors="ignore").encode()
            high = np.count_nonzero(np.frombuffer(chunk, np.uint8) > 127)
            if 2 * (len(chunk) - len(kept)) <= high:
                raise UndecodableError(chunk[: error.start], "UTF-8") from None
        else:
            return "utf-8"
    if foreign := _NOT_WESTERN.search(chunk):
        raise UndecodableError(chunk[: foreign.start()], "UTF-8 or Windows-1252")
    return "cp1252"
