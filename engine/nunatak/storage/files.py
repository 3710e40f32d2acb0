"""Reading and writing files, wherever they are."""

from __future__ import annotations

import copy
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple, cast

from nunatak.storage import paths
from nunatak.storage.cache import DecodedCache
from nunatak_sql.errors import CorruptFileError, Error, NotSupportedError, StorageError

_SCHEME_ALIASES = {"s3a": "s3", "s3n": "s3"}


class FolderEntry(NamedTuple):
    name: str
    is_folder: bool
    is_link: bool


class Storage:
    """Files by the location that a table records. Local ones never touch fsspec.

    Keep one for the life of a connection: its `cache` holds the decoded metadata files,
    manifest lists and manifests, and so makes planning quick.
    """

    def __init__(self, properties: Mapping[str, str] | None = None) -> None:
        self.properties = dict(properties or {})
        self.cache = DecodedCache()
        self.encoded = DecodedCache(self.cache.capacity // 4)  # bytes that are decoded bit by bit
        self.move: tuple[str, str] | None = None  # the recorded root, and where it is now
        self._file_systems: dict[str, Any] = {}

    @property
    def cached_bytes(self) -> int:
        return self.cache.weight + self.encoded.weight

    def resize_caches(self, nbytes: int) -> None:
        self.encoded.resize(nbytes // 5)
        self.cache.resize(nbytes - self.encoded.capacity)

    def clear_caches(self) -> None:
        self.cache.clear()
        self.encoded.clear()

    def rerooted(self, recorded: str, moved_to: str) -> Storage:
        """A view that finds what was recorded under one folder in another, and nothing else."""
        view = copy.copy(self)
        view.move = (paths.bare_path(recorded).rstrip("/"), moved_to.rstrip("/"))
        return view

    def resolve(self, location: str) -> str:
        """Where the file really is: an absolute path if it is local, and otherwise a URI."""
        if self.move is not None:
            location = _reroot(location, *self.move)
        local = paths.local_path(location)
        if local is None:
            return location
        return local if os.path.isabs(local) else os.path.abspath(local)

    def local_path(self, location: str) -> str | None:
        """The file's absolute path on this machine; None if it is in another store."""
        return paths.local_path(self.resolve(location))

    def read(self, location: str, offset: int = 0, length: int | None = None) -> bytes:
        """The file from `offset` to its end, or exactly `length` bytes of it."""
        with self.open(location) as file, self._translating("read", location):
            size = file.seek(0, os.SEEK_END)
            end = size if length is None else offset + length
            if not 0 <= offset <= end <= size:
                raise CorruptFileError(
                    f"{self.resolve(location)} is cut off: it has {size} bytes, "
                    f"but bytes {offset} to {end} are needed."
                )
            file.seek(offset)
            return file.read(end - offset)

    def open(self, location: str) -> BinaryIO:
        """A seekable file to read, which the caller closes."""
        with self._translating("read", location) as (system, path):
            if system is not None:
                return cast(BinaryIO, system.open(path, "rb"))
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise OSError("it is not a regular file")
            return open(path, "rb")

    def size(self, location: str) -> int:
        with self._translating("read", location) as (system, path):
            return os.path.getsize(path) if system is None else int(system.size(path))

    def version(self, location: str) -> tuple[int, ...] | None:
        """A value that changes when a local file is replaced; None for other stores."""
        with self._translating("read", location) as (system, path):
            if system is not None:
                return None
            status = os.stat(path)
            return status.st_ino, status.st_size, status.st_mtime_ns

    def exists(self, location: str) -> bool:
        with self._translating("read", location) as (system, path):
            return os.path.exists(path) if system is None else bool(system.exists(path))

    def list(self, folder: str) -> list[str]:
        """The sorted names directly inside a folder; none if there is no such folder."""
        with (
            self._translating("list", folder) as (system, path),
            suppress(FileNotFoundError, NotADirectoryError),
        ):
            if system is None:
                return sorted(os.listdir(path))
            system.invalidate_cache(path)
            found = system.ls(path, detail=False)
            return sorted(name.rstrip("/").rpartition("/")[2] for name in found)
        return []

    def entries(self, folder: str) -> Sequence[FolderEntry]:
        """Like `list`, with what each name is."""
        with (
            self._translating("list", folder) as (system, path),
            suppress(FileNotFoundError, NotADirectoryError),
        ):
            if system is None:
                with os.scandir(path) as found:
                    return sorted(FolderEntry(e.name, e.is_dir(), e.is_symlink()) for e in found)
            system.invalidate_cache(path)
            own = system.info(path)["name"].rstrip("/")  # some stores list a folder's own marker
            return sorted(
                FolderEntry(
                    name.rpartition("/")[2], e["type"] == "directory", bool(e.get("islink"))
                )
                for e in system.ls(path, detail=True)
                if (name := e["name"].rstrip("/")) != own
            )
        return []

    def is_folder(self, location: str) -> bool:
        with self._translating("read", location) as (system, path):
            return os.path.isdir(path) if system is None else bool(system.isdir(path))

    def modified_ms(self, location: str) -> int | None:
        """When the file was last written; None if it is gone, or its store does not say."""
        with (
            self._translating("read", location) as (system, path),
            suppress(FileNotFoundError, NotImplementedError),
        ):
            seconds = (
                os.stat(path).st_mtime if system is None else system.modified(path).timestamp()
            )
            return int(seconds * 1000)
        return None

    def write(self, location: str, data: bytes) -> None:
        """Write a new file, durably."""
        with self.create(location) as file, self._translating("write", location):
            file.write(data)

    @contextmanager
    def create(self, location: str) -> Iterator[BinaryIO]:
        """A new file to write: durable when the block ends, and removed if the block fails."""
        with self._translating("write", location) as (system, path):
            file = _create_local(path) if system is None else system.open(path, "wb")
        try:
            yield file
            with self._translating("write", location):
                file.close()
                if system is None:
                    _sync(path)
                    _sync(os.path.dirname(path))
        except BaseException:
            with suppress(Exception):
                file.close()
            with suppress(StorageError):
                self.delete(location)
            raise

    def delete(self, location: str) -> None:
        """Remove a file, if it is there."""
        with self._translating("delete", location) as (system, path), suppress(FileNotFoundError):
            if system is None:
                os.remove(path)
            else:
                system.rm_file(path)

    @contextmanager
    def _translating(self, verb: str, location: str) -> Iterator[tuple[Any, str]]:
        """The file system (None if local) and the path in it. Failures become our errors."""
        path = self.resolve(location)
        try:
            yield self._file_system(path)
        except (Error, MemoryError):
            raise
        except FileNotFoundError as error:
            raise StorageError(f"Cannot {verb} {path}: the file is missing.") from error
        except Exception as error:  # each store's client has exceptions of its own
            cause = getattr(error, "strerror", None) or error
            raise StorageError(f"Cannot {verb} {path}: {cause}.") from error

    def _file_system(self, path: str) -> tuple[Any, str]:
        written = paths.scheme_of(path)
        if written == "file":
            return None, path
        scheme = _SCHEME_ALIASES.get(written, written)
        if scheme not in self._file_systems:
            import fsspec

            try:
                # A shared instance would serve every connection with the first one's credentials.
                self._file_systems[scheme] = fsspec.filesystem(scheme, skip_instance_cache=True)
            except (ImportError, ValueError) as error:
                raise NotSupportedError(
                    f"Cannot reach {path}: {error}. If the table was copied, pass moved_to."
                ) from error
        return self._file_systems[scheme], scheme + path[len(written) :]


def _reroot(location: str, recorded: str, moved_to: str) -> str:
    path = paths.bare_path(location)
    if path == recorded or path.startswith(recorded + "/"):
        rest = path[len(recorded) :]
        if ".." not in rest.split("/"):
            return moved_to + rest
    raise StorageError(
        f"Cannot find {location} under {moved_to}: "
        f"it lies outside the table's recorded location, {recorded}."
    )


def _create_local(path: str) -> BinaryIO:
    _make_folder(os.path.dirname(path))
    return open(path, "xb")


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_folder(parent)
        with suppress(FileExistsError):
            os.mkdir(folder)
        _sync(parent)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
