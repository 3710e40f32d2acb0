"""Puffin files, which hold deletion vectors and statistics."""

import json
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from nunatak.iceberg.faults import decoding
from nunatak.iceberg.types import Json, expect
from nunatak.storage import Storage

_KIND = "Puffin file"
_MAGIC = b"PFA1"
_VECTOR_MAGIC = b"\xd1\xd3\x39\x64"
_TRAILER_SIZE = 12  # the payload's length, the flags and the magic
_COMPRESSED = 1


class Written(NamedTuple):
    size: int
    footer_size: int
    offsets: tuple[int, ...]  # of the blobs


def read_blobs(storage: Storage, location: str) -> list[tuple[Json, bytes]]:
    """Each blob's description and stored bytes, as `write_puffin` takes them."""
    with decoding(_KIND, storage.resolve(location)):
        blobs = [(found, _place(found)) for found in _descriptions(storage, location)]
    return [(found, storage.read(location, *place)) for found, place in blobs]


def write_puffin(storage: Storage, location: str, blobs: Sequence[tuple[Json, bytes]]) -> Written:
    """Write each blob's bytes as they are. Its description is given its offset and length."""
    placed, offset = [], len(_MAGIC)
    for description, data in blobs:
        placed.append({**description, "offset": offset, "length": len(data)})
        offset += len(data)
    payload = json.dumps({"blobs": placed, "properties": {"created-by": "Nunatak"}}).encode()
    footer = _MAGIC + payload + len(payload).to_bytes(4, "little") + bytes(4) + _MAGIC
    storage.write(location, b"".join([_MAGIC, *(data for _, data in blobs), footer]))
    return Written(offset + len(footer), len(footer), tuple(blob["offset"] for blob in placed))


def deletion_vector_blob(bitmap: bytes) -> bytes:
    """Undo `read_deletion_vector`."""
    body = _VECTOR_MAGIC + bitmap
    return len(body).to_bytes(4, "big") + body + zlib.crc32(body).to_bytes(4, "big")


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


def _descriptions(storage: Storage, location: str) -> list[Json]:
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
    return list(json.loads(payload)["blobs"])


def _place(description: Json) -> tuple[int, int]:
    """A blob's offset and length, once it is sure to say what it is."""
    expect(description, "type", str)
    expect(description, "fields", list)
    return expect(description, "offset", int), expect(description, "length", int)
