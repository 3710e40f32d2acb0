"""The other tables that may need a table's files."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from nunatak.catalog.protocol import Catalog, CatalogTable, Namespace, TableName
from nunatak.iceberg.metadata import parse_metadata
from nunatak.storage import paths
from nunatak.storage.remote import StoreUnavailableError
from nunatak.write.upkeep.reach import folders_of, real_place
from nunatak_sql.errors import (
    AccessDeniedError,
    CorruptFileError,
    NotSupportedError,
    StorageError,
    TableNotFoundError,
)
from nunatak_sql.stopping import current_check, stoppable

K = TypeVar("K")
T = TypeVar("T")

METADATA_SUFFIXES = (".metadata.json", ".metadata.json.gz")

_REQUESTS_AT_ONCE = 16
_BUCKET = re.compile(r"(?:s3|gs|abfss?|wasbs?)://([a-z0-9._-]+)[/@]")
_ACCESS_POINT = ("-s3alias", "--ol-s3", ".mrap")  # each is another name for some bucket


def neighbours(
    catalog: Catalog, table: CatalogTable, besides: TableName | None = None
) -> list[CatalogTable]:
    """The catalog's tables whose folders are in, around or the same as the table's.

    One that is forbidden or broken must not stop the upkeep of all others. If it shares the
    table's folder, its metadata files are there, and they stand in for it.
    """
    survey = _Survey(catalog, table)
    found = survey.overlapping(besides)
    if not survey.is_complete:
        for location in stray_files(table):
            with suppress(CorruptFileError):
                found += filter(None, [read_stray(table, location)])
    return found


def stray_files(table: CatalogTable) -> Iterator[str]:
    """The metadata files beside the table's own that are not in its log."""
    logged = (*table.metadata.metadata_log, table.metadata_location or "")
    known = {location.rpartition("/")[2] for location in logged}
    for folder in metadata_folders(table).values():
        for name in table.storage.list(folder):
            if name.endswith(METADATA_SUFFIXES) and name not in known:
                yield paths.join(folder, name)


def read_stray(table: CatalogTable, location: str) -> CatalogTable | None:
    """None if it is the table's own, and earlier. Any other may be current in some catalog."""
    own, stray = table.metadata, parse_metadata(table.storage.read(location), location)
    times = [entry["timestamp-ms"] for entry in own.json.get("metadata-log") or ()]
    if stray.uuid == own.uuid and stray.last_updated_ms < min([own.last_updated_ms, *times]):
        return None
    return CatalogTable(table.name, stray, location, table.storage)


def metadata_folders(table: CatalogTable) -> dict[str, str]:
    """By their real places."""
    folders = table.metadata.metadata_folder, paths.join(table.metadata.location, "metadata")
    return {real_place(table.storage, folder): folder for folder in folders}


def overlap(first: str, second: str) -> bool:
    """Whether one place may lie in the other. Only two buckets are sure to be apart.

    >>> overlap("s3://a/t/", "s3://b/t/"), overlap("hdfs://a/t/", "/t/data/")
    (False, True)
    """
    buckets = (_BUCKET.match(first), _BUCKET.match(second))
    if len({found[1] for found in buckets if found and not found[1].endswith(_ACCESS_POINT)}) > 1:
        return False
    first, second = paths.bare_path(first), paths.bare_path(second)
    return first.startswith(second) or second.startswith(first)


class _Survey:
    """A look at every table of a catalog, which `is_complete` if none was kept from it."""

    def __init__(self, catalog: Catalog, table: CatalogTable) -> None:
        self.is_complete = True
        self._catalog = catalog
        self._places = _places(table)
        self._check = current_check()

    def overlapping(self, besides: TableName | None) -> list[CatalogTable]:
        names: list[TableName] = []
        level: list[Namespace] = [()]
        while level := self._gather(self._catalog.list_namespaces, level):
            names += self._gather(self._catalog.list_tables, level)
        return self._gather(self._if_near, [name for name in names if name != besides])

    def _if_near(self, name: TableName) -> list[CatalogTable]:
        other = self._catalog.load_table(name)
        is_near = any(overlap(ours, theirs) for ours in self._places for theirs in _places(other))
        return [other] if is_near else []

    def _gather(self, fetch: Callable[[K], list[T]], keys: Sequence[K]) -> list[T]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return [each for some in pool.map(partial(self._try, fetch), keys) for each in some]

    def _try(self, fetch: Callable[[K], list[T]], key: K) -> list[T]:
        self._check()
        try:
            with stoppable(self._check):
                return fetch(key)
        except StoreUnavailableError:
            raise  # the table may be sound, and need our files
        except (TableNotFoundError, AccessDeniedError, StorageError, NotSupportedError):
            self.is_complete = False  # one that is gone may only have been renamed
            return []


def _places(table: CatalogTable) -> set[str]:
    return {real_place(table.storage, folder) for folder in folders_of(table)}
