"""The files in a catalog's scan plan, as the readers want them described."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from nunatak.catalog.protocol import PlannedFiles
from nunatak.iceberg import values
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.types import Json, expect
from nunatak.scan.description import DATA_FORMATS, DataFile, DeleteFile, DeleteKind
from nunatak.scan.table import IcebergTable
from nunatak.storage import paths
from nunatak.storage.secrets import shown_location, without_secrets
from nunatak_sql.errors import NotSupportedError, OperationalError
from nunatak_sql.stopping import checkpoint

_FOLDER_PROPERTIES = ("write.data.path", "write.folder-storage.path", "write.object-storage.path")


class PlanReader:
    """Reads the answers that make up one plan. No path that it gives out holds a signature."""

    def __init__(self, table: IcebergTable, floats: frozenset[int], all_match: bool) -> None:
        self.urls: dict[str, str] = {}  # pre-signed, by the path that stands for each
        self.unplaced: set[str] = set()  # stand-ins for paths that their URLs do not tell
        self._table = table
        self._floats = floats
        self._all_match = all_match
        self._deletes: dict[tuple[str, int | None], DeleteFile] = {}
        metadata = table.metadata
        self._types = {
            id: metadata.partition_type(spec, table.schema) for id, spec in metadata.specs.items()
        }
        folders = (metadata.location, *map(metadata.properties.get, _FOLDER_PROPERTIES))
        self._folders = [folder.rstrip("/") for folder in folders if folder]

    def files(self, answer: PlannedFiles) -> Iterator[DataFile]:
        try:
            deletes = dict(enumerate(map(self._delete_file, answer.deletes)))
            for task in answer.tasks:
                checkpoint()
                references = expect(task, "delete-file-references", list, [])
                if not all(type(each) is int and each in deletes for each in references):
                    raise ValueError("a task refers to a delete file that was not sent with it")
                applied = list(dict.fromkeys(deletes[each] for each in references))
                yield self._data_file(expect(task, "data-file", dict), applied)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise OperationalError(
                f"The catalog's scan plan for {self._table.name} is malformed: "
                f"{without_secrets(cause, {})}."
            ) from None

    def _data_file(self, json: Json, deletes: Sequence[DeleteFile]) -> DataFile:
        path, format, *common = self._common(json)
        if expect(json, "content", str, "data").lower() != "data":
            raise ValueError(f"the delete file {path} is given as a data file")
        if format not in DATA_FORMATS:
            raise NotSupportedError(f"The data file {path} has the unknown format {format}.")
        rows, size, spec, partition = common
        return DataFile(
            path, format, rows, size, spec, partition, 0, expect(json, "first-row-id", int, None),
            self._position_deletes(path, deletes),
            tuple(delete for delete in deletes if delete.kind is DeleteKind.EQUALITY),
            self._floats, self._all_match,
        )  # fmt: skip

    def _position_deletes(self, path: str, deletes: Sequence[DeleteFile]) -> tuple[DeleteFile, ...]:
        vectors = tuple(delete for delete in deletes if delete.kind is DeleteKind.VECTOR)
        if len(vectors) > 1:
            raise ValueError(f"{path} has two deletion vectors")
        # A vector holds all the earlier position deletes of its file.
        found = vectors or tuple(d for d in deletes if d.kind is DeleteKind.POSITION)
        if path in self.unplaced:
            if found and not vectors:
                raise NotSupportedError(
                    f"Cannot apply the position deletes of {self._table.name}: they name data "
                    f"files by their paths, which the catalog's URL {path} does not tell."
                )
        elif vectors and not paths.same_file(vectors[0].referenced_data_file or path, path):
            raise ValueError(f"{path} is given the deletion vector of another file")
        return found

    def _delete_file(self, json: Json) -> DeleteFile:
        path, format, rows, size, spec, partition = self._common(json)
        content = expect(json, "content", str).lower().replace("_", "-")
        ids: tuple[int, ...] = ()
        offset = length = None
        if content == "equality-deletes":
            kind, ids = DeleteKind.EQUALITY, tuple(map(int, expect(json, "equality-ids", list)))
        elif content != "position-deletes":
            raise ValueError(f"the delete file {path} has the content {content:.40}")
        elif format == "puffin":
            kind = DeleteKind.VECTOR
            offset = expect(json, "content-offset", int)
            length = expect(json, "content-size-in-bytes", int)
        else:
            kind = DeleteKind.POSITION
        target = expect(json, "referenced-data-file", str, None)
        if target and paths.is_on_web(target):
            target = self._path_in(target)
        delete = DeleteFile(
            kind, path, format, rows, size, spec, partition, 0, ids, target, offset, length
        )
        return self._deletes.setdefault((path, offset), delete)  # answers repeat each other's

    def _common(self, json: Json) -> tuple[Any, ...]:
        path = self._path(expect(json, "file-path", str))
        if json.get("key-metadata"):
            raise NotSupportedError(f"{path} is encrypted, and encrypted tables are not supported.")
        rows, size = expect(json, "record-count", int), expect(json, "file-size-in-bytes", int)
        if not (0 <= rows < 2**63 and 0 <= size < 2**63):
            raise ValueError(f"the size or the row count of {path} is out of range")
        spec = self._table.metadata.specs.get(expect(json, "spec-id", int))
        if spec is None:
            raise ValueError(f"{path} has a partition spec that the table lacks")
        format = expect(json, "file-format", str).lower()
        return path, format, rows, size, spec, self._partition(spec, json.get("partition") or [])

    def _partition(self, spec: PartitionSpec, json: Any) -> dict[int, Any]:
        fields = self._types[spec.id].fields
        if isinstance(json, dict):  # by field id, where a null is left out
            json = [json.get(str(field.id)) for field in fields]
        if not isinstance(json, list) or (len(json) != len(fields) and not spec.is_unpartitioned):
            raise ValueError("a file's partition values do not fit its spec")
        partition = dict.fromkeys(field.id for field in fields)
        for field, value in zip(fields, json, strict=False):
            # Some servers give the days of a date, and so on, as manifests do.
            is_count = type(value) is int and field.type.name.startswith(("date", "time"))
            if field.type.name != "unknown":
                partition[field.id] = value if is_count else values.from_json(field.type, value)
        return partition

    def _path(self, given: str) -> str:
        if not paths.is_on_web(given):
            return given
        path = self._path_in(given)
        if path is None:
            # Only the query string may tell this file from another, in the caches too.
            path = f"{shown_location(given)}#{sha256(given.encode()).hexdigest()[:32]}"
            self.unplaced.add(path)
        self.urls[path] = given
        return path

    def _path_in(self, url: str) -> str | None:
        """The path that the table records for a file, if the URL's key is in its folders."""
        bare = url.partition("?")[0]
        host, key = paths.split(bare)
        key = "/" + unquote(key)
        for folder in self._folders:
            if bare.startswith(folder + "/"):
                return bare
            bucket = paths.split(folder)[0].partition("@")[0]
            inside = paths.bare_path(folder)
            prefix = inside if not bucket or host.startswith(bucket + ".") else f"/{bucket}{inside}"
            if key.startswith(prefix + "/"):
                return folder + key.removeprefix(prefix)
        return None


def with_delete_order(files: Sequence[DataFile]) -> tuple[DataFile, ...]:
    """The files, numbered so that each loses rows to just the equality deletes that it refers to.

    A plan has no sequence numbers, but the readers want to join many files with many deletes at
    once. So sets of deletes that each hold the one before form a chain, and count down along it.
    """
    chains: list[list[DeleteFile]] = []  # each with its longest set, under the new numbers
    longest: list[frozenset[DeleteFile]] = []
    begun_by: dict[DeleteFile, list[int]] = defaultdict(list)
    places: dict[frozenset[DeleteFile], tuple[int, tuple[DeleteFile, ...]]] = {}
    sets = {frozenset(file.equality_deletes): file.equality_deletes for file in files}
    for members, deletes in sorted(sets.items(), key=lambda pair: len(pair[0])):
        if not deletes:
            continue
        candidates = (number for delete in deletes for number in begun_by[delete])
        number = next((n for n in candidates if longest[n] <= members), len(chains))
        if number == len(chains):
            begun_by[min(deletes, key=lambda delete: len(begun_by[delete]))].append(number)
            chains.append([])
            longest.append(frozenset())
        chains[number] += (
            replace(delete, sequence_number=1 - len(members), chain=number)
            for delete in deletes
            if delete not in longest[number]
        )
        longest[number] = members
        places[members] = number, tuple(chains[number])

    def numbered(file: DataFile) -> DataFile:
        number, deletes = places[frozenset(file.equality_deletes)]
        return replace(file, sequence_number=-len(deletes), equality_deletes=deletes, chain=number)

    return tuple(numbered(file) if file.equality_deletes else file for file in files)
