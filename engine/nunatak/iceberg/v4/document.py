"""A metadata file of version 4, between its stored form and the absolute paths that it means.

A table that has nothing outside its folder stores no `location`, so it is wherever its metadata
file is found. In memory it has one like any other table, and is marked as `_MOVABLE`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from nunatak.iceberg.types import Json, expect
from nunatak.iceberg.v4.paths import is_absolute, relativize, resolve, with_scheme
from nunatak.storage import paths
from nunatak_sql.errors import DataError

DATA_PATH, METADATA_PATH = "write.data.path", "write.metadata.path"

_MOVABLE = "location-is-implied"
_LISTED_PATHS = {
    "metadata-log": "metadata-file",
    "statistics": "statistics-path",
    "partition-statistics": "statistics-path",
}


def is_movable(document: Json) -> bool:
    return _MOVABLE in document


def from_stored(stored: Json, file: str) -> Json:
    """`file` is where the document was found."""
    document = {key: value for key, value in stored.items() if key != _MOVABLE}
    if (location := expect(stored, "location", str, None)) is None:
        location = _folder_around(with_scheme(file), expect(stored, "properties", dict, {}))
        document[_MOVABLE] = True
    elif not is_absolute(location) and not location.startswith("/"):
        raise ValueError(f"its location {location!r:.80} is not absolute")
    document["location"] = location = with_scheme(location)
    _convert_lists(document, partial(resolve, location))
    snapshots = expect(stored, "snapshots", list, [])
    document["snapshots"] = [_resolved_snapshot(location, each) for each in snapshots]
    return document


def to_stored(document: Json) -> Json:
    """All but the snapshots, which `stored_snapshot` converts one by one."""
    implied = (_MOVABLE, "location") if is_movable(document) else ()
    stored = {key: value for key, value in document.items() if key not in implied}
    _convert_lists(stored, partial(relativize, document["location"]))
    return stored


def stored_snapshot(location: str, snapshot: Json) -> Json:
    return _converted(snapshot, "root-manifest", partial(relativize, location))


def upgrade(document: dict[str, Any]) -> None:
    """Give the paths of an earlier version the scheme that keeps them absolute."""
    snapshots = document.get("snapshots") or ()
    if not snapshots:  # or else manifests name files by where they are now
        document[_MOVABLE] = True
    document["snapshots"] = [_converted(each, "manifest-list", with_scheme) for each in snapshots]
    for key in (DATA_PATH, METADATA_PATH):
        if (document.get("properties") or {}).get(key):
            document["properties"] = _converted(document["properties"], key, with_scheme)


def settle(document: dict[str, Any]) -> None:
    """After a change, spell the paths as `from_stored` would, and see if the table may move."""
    location = document["location"] = table_folder(document["location"])
    _convert_lists(document, with_scheme)
    named = [entry["metadata-file"] for entry in document.get("metadata-log") or ()]
    for key in (DATA_PATH, METADATA_PATH):
        if folder := document["properties"].get(key):
            folder = _chosen_folder(location, key, folder)
            document["properties"] = {**document["properties"], key: folder}
            named.append(resolve(location, folder))
    if any(is_absolute(relativize(location, path)) for path in named):
        document.pop(_MOVABLE, None)


def table_folder(location: str) -> str:
    """The one spelling that the place of a metadata file leads back to."""
    return with_scheme(paths.local_path(location) or location).rstrip("/")


def _chosen_folder(location: str, key: str, folder: str) -> str:
    if is_absolute(folder):
        folder = relativize(location, table_folder(folder))
    if not is_absolute(folder) and {"", ".", ".."} & set(folder.removesuffix("/").split("/")):
        raise DataError(
            f"In format version 4, {key} is either a folder inside the table's, such as 'files', "
            f"or has a scheme, such as 'file:///files'. It cannot be {folder!r:.80}."
        )
    return folder


def _folder_around(file: str, properties: Json) -> str:
    inner = "/" + str(properties.get(METADATA_PATH) or "metadata").rstrip("/")
    folder = file.rpartition("/")[0]
    if not folder.endswith(inner):
        raise ValueError(f"it has no location, and is not in a table's folder {inner[1:]!r:.80}")
    return folder.removesuffix(inner)


def _resolved_snapshot(location: str, snapshot: Json) -> Json:
    if "root-manifest" in snapshot:
        return _converted(snapshot, "root-manifest", partial(resolve, location))
    if str(snapshot.get("manifest-list")).startswith("/"):  # from before another engine's upgrade
        return snapshot
    return _converted(snapshot, "manifest-list", partial(resolve, location))


def _convert_lists(document: dict[str, Any], convert: Callable[[str], str]) -> None:
    for name, key in _LISTED_PATHS.items():
        if document.get(name):
            document[name] = [_converted(entry, key, convert) for entry in document[name]]


def _converted(json: Json, key: str, convert: Callable[[str], str]) -> Json:
    path = expect(json, key, str, None)
    return json if path is None or (new := convert(path)) is path else {**json, key: new}
