"""Puffin files, which hold deletion vectors and statistics."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from nunatak.iceberg.faults import decoding
from nunatak.iceberg.types import expect
from nunatak.storage import Storage

_KIND = "Puffin file"
_MAGIC = b"PFA1"
_VECTOR_MAGIC = b"\xd1\xd3\x39\x64"
_TRAILER_SIZE = 12  # the payload's length, the flags and the magic
_COMPRESSED = 1


@dataclass(frozen=True, slots=True)
class Blob:
    type: str
    fields: tuple[int, ...]
    offset: int
    length: int
    codec: str | None
    properties: Mapping[str, str]


def read_footer(storage: Storage, location: str) -> list[Blob]:
    with decoding(_KIND, storage.resolve(location)):
        end = storage.size(location) - _TRAILER_SIZE
        trailer = storage.read(location, max(end, 0), _TRAILER_SIZE)
        if not trailer.endswith(_MAGIC):
            raise ValueError("it does not end as a Puffin file does")
        length = int.from_bytes(trailer[:4], "little") + len(_MAGIC)
        footer = storage.read(location, end - length, length) if length <= end else b""
        if not footer.startswith(_MAGIC):
            raise ValueError("its footer has the wrong length")
        payload = footer[len(_MAGIC) :]
        if trailer[4] & _COMPRESSED:
            import cramjam

            payload = bytes(cramjam.lz4.decompress(payload))
        return [
            Blob(
                expect(blob, "type", str),
                tuple(expect(blob, "fields", list)),
                expect(blob, "offset", int),
                expect(blob, "length", int),
                expect(blob, "compression-codec", str, None),
                expect(blob, "properties", dict, {}),
            )
            for blob in json.loads(payload)["blobs"]
        ]


def read_deletion_vector(storage: Storage, location: str, offset: int, size: int) -> bytes:
    """The deleted positions, as a portable 64-bit Roaring bitmap."""
    blob = storage.read(location, offset, size)
    with decoding(_KIND, storage.resolve(location)):
        body = blob[4:-4]
        if int.from_bytes(blob[:4], "big") != len(body) or not body.startswith(_VECTOR_MAGIC):
            raise ValueError(f"there is no deletion vector of {size} bytes at offset {offset}")
        if zlib.crc32(body) != int.from_bytes(blob[-4:], "big"):
            raise ValueError(f"the deletion vector at offset {offset} fails its checksum")
    return body[len(_VECTOR_MAGIC) :]
