"""The bytes that values of the File type stand for."""

from __future__ import annotations

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from nunatak.iceberg.v4.file_values import file_fault
from nunatak.iceberg.v4.paths import is_absolute, resolve
from nunatak.storage import Storage, paths
from nunatak.storage.clients import family_of
from nunatak.storage.files import Range
from nunatak.storage.secrets import shown_location
from nunatak_sql.errors import CorruptFileError, DataError, NotSupportedError

T = TypeVar("T")
Key = TypeVar("Key", str, Range)

ROWS_AT_ONCE = 256
MOST_VALUE_BYTES = 256 * 2**20
MOST_BATCH_BYTES = 2**30

_BUCKET = re.compile(r"[a-z0-9][a-z0-9._-]*")


def _crc32c(data: bytes) -> str:
    from nunatak.kernels.checksums import crc32c  # it imports Numba

    return f"{crc32c(data):08x}"


_DIGESTS: dict[str, Callable[[bytes], str]] = {
    "MD5": lambda data: hashlib.md5(data, usedforsecurity=False).hexdigest(),
    "SHA-256": lambda data: hashlib.sha256(data).hexdigest(),
    "CRC32": lambda data: f"{zlib.crc32(data):08x}",
    "CRC32C": _crc32c,
}


@dataclass(frozen=True, slots=True)
class Fetcher:
    """Reads the values of the table at `origin`; with None, values that are in no one table."""

    origin: str | None
    tables: Mapping[str, Storage]  # by location, those that the statement reads
    storage: Storage  # the connection's own
    check_access: Callable[[str], None] | None

    def __call__(self, files: pa.Array) -> pa.Array:
        if fault := file_fault(files):
            raise DataError(f"file_read is given {fault}.")
        uris, offsets, sizes, _, checksums, contents = (f.to_pylist() for f in files.flatten())
        places = {
            row: self._locate(uri)
            for row, uri in enumerate(uris)
            if uri is not None and contents[row] is None
        }
        unsized = (place for row, place in places.items() if sizes[row] is None)
        whole = self._ask(Storage.stat_many, unsized)
        ranges: dict[int, Range] = {
            row: (place, offsets[row] or 0, whole[place].size if sizes[row] is None else sizes[row])
            for row, place in places.items()
        }
        _check_sizes(ranges.values())
        fetched = self._ask(Storage.read_many, ranges.values())
        for row, wanted in ranges.items():
            contents[row] = fetched[wanted]
        self._verify(checksums, contents, places)
        return pa.array(contents, pa.binary())

    def _verify(
        self, checksums: list[str | None], contents: list[bytes], places: Mapping[int, str]
    ) -> None:
        tags = {}
        for row, checksum in enumerate(checksums):
            algorithm, _, stated = (checksum or "").partition(":")
            algorithm = algorithm.upper()
            if digest := _DIGESTS.get(algorithm):
                _compare(places.get(row), algorithm, stated.lower(), digest(contents[row]))
            elif algorithm == "ETAG" and row in places:
                tags[row] = stated
        # Asked after the bytes, so that an object which was replaced in between does not pass.
        objects = self._ask(Storage.stat_many, (places[row] for row in tags))
        for row, stated in tags.items():
            if (found := objects[places[row]].etag) is None:
                raise NotSupportedError(
                    f"Cannot verify the ETAG of {shown_location(places[row])}: its store gives "
                    "none. Set the value's checksum to another kind, or to NULL."
                )
            _compare(places[row], "ETAG", stated.strip('"'), found.strip('"'))

    def _locate(self, uri: str) -> str:
        if self.origin is None and not is_absolute(uri):
            raise DataError(
                f"The uri {shown_location(uri)} is relative, and its value is in no table. "
                "Begin it with a scheme, such as file:// or s3://."
            )
        location = resolve(self.origin or "", uri)
        if self.check_access:
            self.check_access(location)
        return location

    def _ask(
        self, request: Callable[[Storage, list[Key]], Iterable[T]], keys: Iterable[Key]
    ) -> dict[Key, T]:
        """Each distinct key's answer. A store gets its requests together."""
        groups: dict[Storage, list[Key]] = {}
        for key in dict.fromkeys(keys):
            location = key if isinstance(key, str) else key[0]
            groups.setdefault(self._storage_for(location), []).append(key)
        return {
            key: answer
            for storage, group in groups.items()
            for key, answer in zip(group, request(storage, group), strict=True)
        }

    def _storage_for(self, location: str) -> Storage:
        """A value is data, so it must not choose who is shown credentials."""
        homes = list(self.tables) if self.origin is None else [self.origin]
        inside = [home for home in homes if location.startswith(home + "/")]
        beside = [home for home in homes if _host(home) == _host(location)]
        if inside or beside:
            return self.tables[max(inside or beside, key=len)]
        family, host = _host(location)
        is_local = location.lower().startswith("file:/")
        # The web gets no credentials, and the endpoint of a bucket comes from the settings.
        if is_local or family == "http" or (family in ("s3", "gcs") and _BUCKET.fullmatch(host)):
            return self.storage if self.origin is None else self.tables[self.origin]
        raise NotSupportedError(
            f"Cannot read {shown_location(location)}: a FILE may name its table's own store, "
            "a bucket of S3 or GCS, the web or a local file."
        )


def _host(location: str) -> tuple[str, str]:
    family, authority = family_of(paths.canonical(location)), paths.split(location)[0]
    if family == "file" and not location.lower().startswith("file:/"):
        return "", ""  # as `a:b`, which the format takes for a URI and a disk for a name
    return family, authority.partition("@")[2] if family == "adls" else authority


def _check_sizes(ranges: Iterable[Range]) -> None:
    total = 0
    for location, _, size in ranges:
        total += size or 0
        if size and size > MOST_VALUE_BYTES:
            raise DataError(
                f"Cannot read {size:,} bytes of {shown_location(location)}: file_read gives at "
                f"most {MOST_VALUE_BYTES >> 20} MiB for a value. Read it in ranges."
            )
    if total > MOST_BATCH_BYTES:
        raise DataError(
            f"file_read gives at most {MOST_BATCH_BYTES >> 20:,} MiB for {ROWS_AT_ONCE} rows, "
            f"and these have {total:,} bytes. Read fewer rows in a query."
        )


def _compare(location: str | None, algorithm: str, stated: str, found: str) -> None:
    if stated != found:
        what = shown_location(location) if location else "An inline FILE"
        raise CorruptFileError(
            f"{what} does not match its checksum: its {algorithm} is {found}, not {stated:.80}."
        )
