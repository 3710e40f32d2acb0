"""A checksum of a whole root or leaf, kept in its footer.

Parquet's own cover only the bodies of pages. A changed bit in a page's header or in the footer
can still give a file that reads well, with other values.
"""

import zlib

KEY = b"nunatak.crc32"
BLANK = b"00000000"
# As Thrift spells the key and the start of its value. A damaged footer might hide it from a parser.
_MARK = KEY + b"\x18" + bytes([len(BLANK)])


def sealed(data: bytes) -> bytes:
    """A file that was written with `BLANK` under `KEY`, with the checksum in its place."""
    at = _place(data)
    assert at is not None
    return b"".join((data[:at], _digits(data, at), data[at + len(BLANK) :]))


def verified(data: bytes) -> bytes:
    """The same bytes. Other writers' files have no such checksum, and pass."""
    at = _place(data)
    if at is not None and data[at : at + len(BLANK)] != _digits(data, at):
        raise ValueError("its checksum does not match")
    return data


def _place(data: bytes) -> int | None:
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    at = data.rfind(_MARK, max(footer, 0))
    return None if at < 0 else at + len(_MARK)


def _digits(data: bytes, at: int) -> bytes:
    view = memoryview(data)
    return b"%08x" % zlib.crc32(view[at + len(BLANK) :], zlib.crc32(view[:at]))
