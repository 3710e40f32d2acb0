"""Sorting a scan's files by their footers into groups that are each read in one way."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from nunatak.scan.description import DataFile
from nunatak.scan.groups import FileGroup, Traits
from nunatak.scan.layouts import Footer, Layout, file_version, footer_of, side_by_side
from nunatak.scan.remote import is_remote, whole_file, worth_keeping_whole
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage

# Threads only pay for many local footers, which are mostly in the page cache.
_LOCAL_FOOTERS_PER_THREAD = 2_000
_BYTES_PER_FILE = 1024
# Control characters, what is not UTF-8, "." and ".." steps, and the names of unfinished uploads.
_NOT_A_NATIVE_PATH = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|/\.{0,2}/|#\d+$")
RANGED_REQUESTS = "ranged requests"
STRIPED = "a share of the row groups"


def group_files(
    table: IcebergTable,
    files: Sequence[DataFile],
    opens_natively: Callable[[str], bool],
    keeps_data: bool = False,
) -> list[FileGroup]:
    """`opens_natively(path)` is asked about one local Parquet file of each layout and writer.

    With `keeps_data`, small remote files are fetched whole in place of their footers.
    """
    storage, files = table.storage, tuple(files)

    def weigh(_: object) -> int:
        return len(files) * _BYTES_PER_FILE

    # Plans that keep the same files share them, so all but their versions is worked out once.
    paths = storage.cache.get(
        ("paths", files), lambda: [storage.resolve(file.path) for file in files], weigh
    )
    versions = tuple(map(partial(file_version, storage), files, paths))
    groups = storage.cache.get(
        (FileGroup, files, versions),
        lambda: _sort_files(storage, files, paths, opens_natively, keeps_data),
        lambda found: weigh(found) + sum(f.nbytes for *_, footers in found for f in footers),
    )
    return [FileGroup(table, *group) for group in groups]


def read_footers(
    storage: Storage, located: Sequence[tuple[DataFile, str]], keeps_data: bool
) -> list[Footer]:
    """The footer of each file, which is given with its resolved path."""
    remote = [file for file, path in located if is_remote(path)]
    whole = worth_keeping_whole(storage, remote) if keeps_data else set()

    def read(pair: tuple[DataFile, str]) -> Footer:
        if pair[0] in whole:
            whole_file(storage, *pair)
        return footer_of(storage, *pair)

    return side_by_side(read, located, (path for _, path in located), _LOCAL_FOOTERS_PER_THREAD)


def _sort_files(
    storage: Storage,
    files: Sequence[DataFile],
    paths: Sequence[str],
    opens_natively: Callable[[str], bool],
    keeps_data: bool,
) -> list[tuple[Any, ...]]:
    """Each group's traits, files, paths and footers."""
    located = list(zip(files, paths, strict=True))
    footers = read_footers(storage, located, keeps_data)
    groups: dict[Traits, list[tuple[DataFile, str, Footer]]] = {}
    from_partition: dict[tuple[Layout, int], frozenset[int]] = {}
    seen: set[str] = set()
    for (file, path), footer in zip(located, footers, strict=True):
        layout = footer.layout
        if (layout, file.spec.id) not in from_partition:
            missing = frozenset(file.identity_values()) - layout.field_ids
            from_partition[layout, file.spec.id] = missing
        reason = "listed twice" if path in seen else _fallback_reason(file, path, layout)
        if file.stripes:
            reason = STRIPED  # the native reader cannot be told which to read
        if reason is None:
            key = ("opens natively", layout, footer.writer)
            if not storage.cache.get(key, partial(opens_natively, path), lambda _: 0):
                reason = "a footer that the native reader refuses"
        traits = Traits(
            layout,
            reason,
            from_partition[layout, file.spec.id],
            bool(file.position_deletes),
            bool(file.equality_deletes),
            footer.metadata is not None,
        )
        seen.add(path)
        groups.setdefault(traits, []).append((file, path, footer))
    return [(traits, *zip(*members, strict=True)) for traits, members in groups.items()]


def _fallback_reason(file: DataFile, path: str, layout: Layout) -> str | None:
    if file.format != "parquet":
        return "ORC" if file.format == "orc" else "Avro"
    if layout.has_alp:
        return "ALP encoding"
    if is_remote(path):
        return RANGED_REQUESTS
    return None if is_native_path(path) else "a path that the native reader refuses"


def is_native_path(path: str) -> bool:
    return not _NOT_A_NATIVE_PATH.search(path)
