"""Reading and writing files, wherever they are."""

from __future__ import annotations

import copy
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, cast

from nunatak.storage import local, paths
from nunatak.storage.cache import DecodedCache, ScopedCache
from nunatak.storage.clients import Clients
from nunatak.storage.credentials import Credentials, Signer
from nunatak.storage.native import NativeStore
from nunatak.storage.properties import laid_over, scope_of
from nunatak.storage.remote import MissingFileError, Remote, cut_off
from nunatak.storage.secrets import shown_location
from nunatak.storage.stores.base import Listed
from nunatak.storage.streams import Download, Upload
from nunatak.storage.tree import FolderEntry, ListedTree, Tree
from nunatak_sql.errors import StorageError

Range = tuple[str, int, int | None]  # a location, an offset and a length, as for `read`


class Storage:
    """Files by the location that a table records. Local ones never touch fsspec.

    Keep one for the life of a connection: its `cache` holds the decoded metadata files,
    manifest lists and manifests, and so makes planning quick.
    """

    def __init__(self, properties: Mapping[str, str] | None = None) -> None:
        self.properties = dict(properties or {})
        decoded = DecodedCache()
        encoded = DecodedCache(decoded.capacity // 4)  # bytes that are decoded bit by bit
        self._whole_caches = decoded, encoded
        self.cache: DecodedCache | ScopedCache = decoded
        self.encoded: DecodedCache | ScopedCache = encoded
        self.scope = ""  # views with the same scope find the same bytes at a location
        self.move: tuple[str, str] | None = None  # the recorded root, and where it is now
        self._links: dict[str, tuple[str, str]] = {}  # what is shown, and what is fetched
        self._remote = Remote(Clients(), self.properties, None, None)

    @property
    def cached_bytes(self) -> int:
        return self.cache.weight + self.encoded.weight

    def resize_caches(self, nbytes: int) -> None:
        self.encoded.resize(nbytes // 5)
        self.cache.resize(nbytes - self.encoded.capacity)

    def clear_caches(self) -> None:
        self.cache.clear()
        self.encoded.clear()

    def watch(self, check_interrupt: Callable[[], None]) -> None:
        """Have all views call this, which may raise, while a store keeps them waiting."""
        self._remote.clients.check_interrupt = check_interrupt

    def configured(
        self,
        properties: Mapping[str, str],
        *,
        credentials: Credentials | None = None,
        signer: Signer | None = None,
    ) -> Storage:
        """A view with the properties laid over ours. Never pass those of a table's metadata."""
        view = copy.copy(self)
        view.properties = laid_over(self.properties, properties)
        view.scope = scope_of(self.scope, properties, are_lent=bool(credentials or signer))
        for grant in credentials.grants if credentials else ():
            view.scope = scope_of(view.scope, grant.config, are_lent=True)
        if view.scope != self.scope:
            view.cache, view.encoded = (ScopedCache(c, view.scope) for c in self._whole_caches)
        view._remote = Remote(self._remote.clients, view.properties, credentials, signer)
        return view

    def rerooted(self, recorded: str, moved_to: str) -> Storage:
        """A view that finds what was recorded under one folder in another, and nothing else."""
        view = copy.copy(self)
        view.move = (paths.bare_path(recorded).rstrip("/"), moved_to.rstrip("/"))
        return view

    def linked(self, urls: Mapping[str, str]) -> Storage:
        """A view that reads each of the locations from its pre-signed URL.

        It resolves them to the URLs without their signatures, which are fit to show and keep.
        """
        view = copy.copy(self)
        view._links = {}
        for location, url in urls.items():
            if paths.scheme_of(url) not in ("http", "https"):
                raise StorageError(f"Cannot read {shown_location(location)}: its link is no URL.")
            shown = shown_location(url) + "".join(location.partition("#")[1:])
            view._links[location] = view._links[shown] = (shown, url)
        return view

    def resolve(self, location: str) -> str:
        """Where the file really is: an absolute path if it is local, and otherwise a URI."""
        if location in self._links:
            return self._links[location][0]
        if self.move is not None:
            location = _reroot(location, *self.move)
        path = paths.local_path(location)
        if path is None:
            return location
        return path if os.path.isabs(path) else os.path.abspath(path)

    def local_path(self, location: str) -> str | None:
        """The file's absolute path on this machine; None if it is in another store."""
        return paths.local_path(self.resolve(location))

    def native_store(self, location: str) -> NativeStore | None:
        """How the executor's own client can reach the file; None if it cannot, or need not."""
        with self._translating("read", location) as (remote, path):
            return remote.native(path) if remote else None

    def read(self, location: str, offset: int = 0, length: int | None = None) -> bytes:
        """The file from `offset` to its end, or exactly `length` bytes of it, in one request."""
        if paths.scheme_of(path := self.resolve(location)) != "file":
            return self._remote.read(self._address(path), offset, length)
        with self.open(location) as file, self._translating("read", location):
            size = file.seek(0, os.SEEK_END)
            end = size if length is None else offset + length
            if not 0 <= offset <= end <= size:
                raise cut_off(path, size, offset, end)
            file.seek(offset)
            return file.read(end - offset)

    def read_many(self, ranges: Iterable[Range]) -> Sequence[bytes]:
        """What `read` gives for each range, with up to 64 requests in flight."""
        wanted = tuple(ranges)
        if all(self.local_path(location) for location, _, _ in wanted):
            return [self.read(*each) for each in wanted]
        return self._remote.together([partial(self.read, *each) for each in wanted])

    def open(self, location: str, size: int | None = None) -> BinaryIO:
        """A seekable file to read, which the caller closes. Its `size` spares a request."""
        with self._translating("read", location) as (remote, path):
            if remote:
                size = remote.stat(path).size if size is None else size
                return cast(BinaryIO, Download(remote, path, size))
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise OSError("it is not a regular file")
            return open(path, "rb")

    def size(self, location: str) -> int:
        with self._translating("read", location) as (remote, path):
            return remote.stat(path).size if remote else os.path.getsize(path)

    def stat_many(self, locations: Sequence[str]) -> Sequence[Listed]:
        """Each file's size and, if its store has them, its entity tag. Requests go together."""

        def describe(location: str) -> Listed:
            with self._translating("read", location) as (remote, path):
                return remote.stat(path) if remote else Listed("", os.path.getsize(path))

        if all(map(self.local_path, locations)):
            return list(map(describe, locations))
        return self._remote.together([partial(describe, location) for location in locations])

    def version(self, location: str) -> tuple[int, ...] | None:
        """A value that changes when a local file is replaced; None for other stores."""
        with self._translating("read", location) as (remote, path):
            if remote:
                return None
            status = os.stat(path)
            return status.st_ino, status.st_size, status.st_mtime_ns

    def exists(self, location: str) -> bool:
        with self._translating("read", location) as (remote, path):
            if remote:
                return remote.find(path) is not None or remote.is_folder(path)
            return os.path.exists(path)

    def list(self, folder: str) -> list[str]:
        """The sorted names directly inside a folder; none if there is no such folder."""
        with (
            self._translating("list", folder) as (remote, path),
            suppress(FileNotFoundError, NotADirectoryError),
        ):
            return sorted({e.name for e in self.entries(folder)} if remote else os.listdir(path))
        return []

    def entries(self, folder: str) -> Sequence[FolderEntry]:
        """Like `list`, with what each name is."""
        with (
            self._translating("list", folder) as (remote, path),
            suppress(FileNotFoundError, NotADirectoryError),
        ):
            if remote:
                return ListedTree(folder, remote.listing(path, deep=False)).entries(folder)
            with os.scandir(path) as found:
                return sorted(FolderEntry(e.name, e.is_dir(), e.is_symlink()) for e in found)
        return []

    def tree(self, folder: str) -> Tree:
        """For a walk through all below a folder, which a store lists a thousand files at a time."""
        with self._translating("list", folder) as (remote, path):
            return ListedTree(folder, remote.listing(path, deep=True)) if remote else self

    def is_folder(self, location: str) -> bool:
        with self._translating("read", location) as (remote, path):
            return remote.is_folder(path) if remote else os.path.isdir(path)

    def modified_ms(self, location: str) -> int | None:
        """When the file was last written; None if it is gone, or its store does not say."""
        with (
            self._translating("read", location) as (remote, path),
            suppress(FileNotFoundError, MissingFileError),
        ):
            return remote.stat(path).modified_ms if remote else int(os.stat(path).st_mtime * 1000)
        return None

    def make_folder(self, location: str) -> None:
        """A store has no folders, so there it does nothing."""
        with self._translating("write", location) as (remote, path):
            if not remote:
                local.make_folder(path)

    def write(self, location: str, data: bytes) -> None:
        """Write a new file, durably."""
        with self.create(location) as file, self._translating("write", location):
            file.write(data)

    @contextmanager
    def replace(self, location: str) -> Iterator[BinaryIO]:
        """Like `create`. An old file stays until the new one is whole. A pipe is just written."""
        path = self.local_path(location)
        if path is None:
            with self.create(location, replaces=True) as file:
                yield file
        else:
            opening = local.open_stream if paths.is_stream(path) else local.replacing
            with self._translating("write", location), opening(path) as file:
                yield file

    @contextmanager
    def create(self, location: str, replaces: bool = False) -> Iterator[BinaryIO]:
        """A new file to write: durable when the block ends, and removed if the block fails."""
        with self._translating("write", location) as (remote, path):
            file = Upload(remote, path, replaces) if remote else local.create(path)
        try:
            yield cast(BinaryIO, file)
            with self._translating("write", location):
                file.close()
                if isinstance(file, Upload):
                    file.finish()
                else:
                    local.sync(path)
                    local.sync(os.path.dirname(path))
        except BaseException:
            if isinstance(file, Upload):
                file.abandon()
                raise
            with suppress(Exception):
                file.close()
            with suppress(StorageError):
                self.delete(location)
            raise

    def delete(self, location: str) -> None:
        """Remove a file, if it is there."""
        with self._translating("delete", location) as (remote, path), suppress(FileNotFoundError):
            if remote:
                remote.delete([path])
            else:
                os.remove(path)

    def delete_many(self, locations: Iterable[str]) -> None:
        """Like `delete`, in bulk or concurrently. After a failure, any of the files may be left."""
        elsewhere = []
        for location in locations:
            if self.local_path(location) is None:
                elsewhere.append(paths.canonical(self.resolve(location)))
            else:
                self.delete(location)
        self._remote.delete(elsewhere)

    @contextmanager
    def _translating(self, verb: str, location: str) -> Iterator[tuple[Remote | None, str]]:
        """The stores (None if local) and the path there. Local failures become our errors."""
        path = self.resolve(location)
        try:
            yield self._file_system(path)
        except FileNotFoundError as error:
            raise MissingFileError(f"Cannot {verb} {path}: the file is missing.") from error
        except (OSError, ValueError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StorageError(f"Cannot {verb} {shown_location(path)}: {cause}.") from error

    def _file_system(self, path: str) -> tuple[Remote | None, str]:
        if paths.scheme_of(path) == "file":
            return None, path
        return self._remote, self._address(path)

    def _address(self, path: str) -> str:
        return self._links[path][1] if path in self._links else paths.canonical(path)


def _reroot(location: str, recorded: str, moved_to: str) -> str:
    path = paths.bare_path(location)
    if path == recorded or path.startswith(recorded + "/"):
        rest = path[len(recorded) :]
        if ".." not in rest.split("/"):
            return moved_to + rest
    raise StorageError(
        f"Cannot find {shown_location(location)} under {moved_to}: "
        f"it lies outside the table's recorded location, {recorded}."
    )
