"""Finding the current metadata file in a table's folder, where no catalog says which it is."""

import re
from collections.abc import Sequence

from nunatak.iceberg.metadata import TableMetadata, read_metadata
from nunatak.storage import Storage, paths
from nunatak_sql.errors import StorageError

_HINT = "version-hint.text"
_SUFFIXES = (".gz.metadata.json", ".metadata.json.gz", ".metadata.json")
_REMEDY = "Pass the metadata file to open in place of the folder."


def find_metadata_file(storage: Storage, location: str) -> str:
    """`location` itself if it is a file, or else the current metadata file under it."""
    if location.endswith((".json", ".json.gz")):
        return location
    for folder in (paths.join(location, "metadata"), location):
        listing = storage.list(folder)
        names = [name for name in listing if name.endswith(_SUFFIXES) and name[0] != "."]
        # A hint is empty while its writer is replacing it.
        if hint := _HINT in listing and storage.read(paths.join(folder, _HINT)).strip():
            return paths.join(
                folder, _hinted(storage, folder, names, hint.decode(errors="replace"))
            )
        if names:
            return paths.join(folder, _newest(storage, folder, names))
    raise StorageError(
        f"There is no Iceberg table at {storage.resolve(location)}: "
        "no *.metadata.json file is in it or in its metadata folder."
    )


def _hinted(storage: Storage, folder: str, names: Sequence[str], hint: str) -> str:
    file = paths.join(folder, _HINT)
    found = [name for name in names if hint in (name, _stem(name)) or _stem(name) == f"v{hint}"]
    if not found and re.fullmatch(r"[0-9]{1,18}", hint):
        found = [name for name in names if _version(name) == int(hint)]
    if not found:
        raise StorageError(
            f"The version hint {storage.resolve(file)} says {hint!r:.80}, "
            f"but that metadata file is missing. {_REMEDY}"
        )
    name = _only(storage, folder, found)
    # Creating v<N> is what commits it. The hint is written afterwards, and may lag behind.
    stems = {_stem(name) for name in names}
    while re.fullmatch(r"v[0-9]+", _stem(name)) and (after := f"v{_next_version(name)}") in stems:
        name = _only(storage, folder, [other for other in names if _stem(other) == after])
    return name


def _newest(storage: Storage, folder: str, names: Sequence[str]) -> str:
    """The one file that no other supersedes."""
    top = max(_version(name) or 0 for name in names)
    candidates = {
        name: read_metadata(storage, paths.join(folder, name))
        for name in names
        if _version(name) in (top, None)
    }
    superseded = {name for metadata in candidates.values() for name in _earlier_files(metadata)}
    name = _only(storage, folder, [n for n in candidates if n not in superseded] or [*candidates])
    # A table that was dropped and made again in the same folder counts from the start, so the
    # highest version may be the old table's. A file outside this one's history gives that away.
    history = _earlier_files(candidates[name])
    oldest = min((_version(earlier) or 0 for earlier in history), default=0)
    strays = [n for n in names if n not in (name, *history) and (_version(n) or 0) >= oldest]
    uuids = {n: read_metadata(storage, paths.join(folder, n)).uuid for n in strays}
    rivals = [n for n, uuid in uuids.items() if uuid not in (candidates[name].uuid, None)]
    return _only(storage, folder, [name, *rivals])


def _only(storage: Storage, folder: str, names: Sequence[str]) -> str:
    if len(names) > 1:
        raise StorageError(
            f"The current metadata file in {storage.resolve(folder)} is ambiguous: "
            f"it may be {' or '.join(names[:5])}. {_REMEDY}"
        )
    return names[0]


def _earlier_files(metadata: TableMetadata) -> set[str]:
    return {file.rpartition("/")[2] for file in metadata.metadata_log}


def _stem(name: str) -> str:
    return next(name.removesuffix(suffix) for suffix in _SUFFIXES if name.endswith(suffix))


def _next_version(name: str) -> int:
    return (_version(name) or 0) + 1


def _version(name: str) -> int | None:
    """The N of `v<N>.metadata.json` or `<N>-<uuid>.metadata.json`."""
    if re.match(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.", name):
        return None
    found = re.match(r"v?([0-9]{1,18})[-.]", name)
    return int(found[1]) if found else None
