"""A remote folder and all below it, from one listing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from nunatak.storage.stores.base import Listed


class FolderEntry(NamedTuple):
    name: str
    is_folder: bool
    is_link: bool


class Tree(Protocol):
    def entries(self, folder: str) -> Sequence[FolderEntry]: ...

    def modified_ms(self, location: str) -> int | None: ...


class ListedTree:
    """Asked about `root` and what lies below, as `root` is spelt.

    In an object store a name can be both a file and a folder, and then has two entries.
    """

    def __init__(self, root: str, listing: Iterable[Listed]) -> None:
        self._folders: dict[str, set[FolderEntry]] = {}
        self._times: dict[str, int | None] = {}
        root = root.rstrip("/")
        for found in listing:
            *steps, name = found.name.split("/")
            if "" in steps:  # no path leads through "a//b"
                continue
            folder = root
            for depth, step in enumerate(steps, 1):
                is_link = found.is_link and not name and depth == len(steps)
                self._folders.setdefault(folder, set()).add(FolderEntry(step, True, is_link))
                folder += f"/{step}"
            if name:
                self._folders.setdefault(folder, set()).add(FolderEntry(name, False, found.is_link))
                self._times[f"{folder}/{name}"] = found.modified_ms

    def entries(self, folder: str) -> Sequence[FolderEntry]:
        return sorted(self._folders.get(folder.rstrip("/"), ()))

    def modified_ms(self, location: str) -> int | None:
        return self._times.get(location)
