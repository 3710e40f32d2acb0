"""Which deletes apply to a data file."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.faults import corrupt
from nunatak.iceberg.manifest import Manifest
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.schema import DELETE_FILE_PATH
from nunatak.scan.description import DeleteFile, DeleteKind
from nunatak.storage.paths import bare_path, same_file

Deletes = tuple[DeleteFile, ...]
PathRange = tuple[str, str]

_EVERYWHERE = "every partition"
_DATA_SUFFIXES = (b".parquet", b".orc", b".avro")


class DeleteIndex:
    def __init__(self, manifests: Iterable[Manifest]) -> None:
        self.deletes: list[DeleteFile] = []
        self._by_path: dict[str, list[tuple[str, DeleteFile]]] = defaultdict(list)
        self._by_partition: dict[Hashable, list[tuple[PathRange | None, DeleteFile]]]
        self._by_partition = defaultdict(list)
        self._equality: dict[Hashable, list[DeleteFile]] = defaultdict(list)
        self._equality_after: dict[tuple[Hashable, int], Deletes] = {}
        for manifest in manifests:
            for delete, paths in zip(_delete_files(manifest), _path_ranges(manifest), strict=True):
                self._add(delete, paths)

    @property
    def size(self) -> int:
        return len(self.deletes)

    def find(
        self, path: str, spec: PartitionSpec, partition: Mapping[int, Any], sequence_number: int
    ) -> tuple[Deletes, Deletes]:
        """A data file's position deletes (its vector, if it has one) and its equality deletes."""
        if not self.deletes:
            return (), ()
        where = _partition_key(spec, partition)
        if (where, sequence_number) not in self._equality_after:
            candidates = (*self._equality.get(_EVERYWHERE, ()), *self._equality.get(where, ()))
            self._equality_after[where, sequence_number] = tuple(
                delete for delete in candidates if delete.sequence_number > sequence_number
            )
        equality = self._equality_after[where, sequence_number]
        return self._position_deletes(path, where, sequence_number), equality

    def _add(self, delete: DeleteFile, paths: PathRange | None) -> None:
        self.deletes.append(delete)
        where = _partition_key(delete.spec, delete.partition)
        target = delete.referenced_data_file or (paths and paths[0] == paths[1] and paths[0])
        if delete.kind is DeleteKind.EQUALITY:
            self._equality[_EVERYWHERE if delete.spec.is_unpartitioned else where].append(delete)
        elif target:
            self._by_path[bare_path(target)].append((target, delete))
        else:
            bare = paths and (bare_path(paths[0]), bare_path(paths[1]))
            self._by_partition[where].append((bare, delete))

    def _position_deletes(self, path: str, where: Hashable, sequence_number: int) -> Deletes:
        bare = bare_path(path)
        candidates = [d for target, d in self._by_path.get(bare, ()) if same_file(target, path)]
        candidates += [
            delete
            for paths, delete in self._by_partition.get(where, ())
            if paths is None or paths[0] <= bare <= paths[1]
        ]
        found = tuple(d for d in candidates if d.sequence_number >= sequence_number)
        vectors = tuple(delete for delete in found if delete.kind is DeleteKind.VECTOR)
        if len({(vector.path, vector.content_offset) for vector in vectors}) > 1:
            cause = f"{path} has a second deletion vector, in {vectors[1].path}"
            raise corrupt("table with the Puffin file", vectors[0].path, cause)
        # A vector holds all the earlier position deletes of its file.
        return vectors[:1] or found


def partitions_of(entries: pa.Table, spec: PartitionSpec) -> list[Mapping[int, Any]]:
    """Each entry's partition values, by partition field id."""
    if not spec.fields:
        return [{}] * len(entries)
    ids = [field.field_id for field in spec.fields]
    columns = map(arrays.to_values, arrays.whole(entries["partition"]).flatten())
    return [dict(zip(ids, values, strict=True)) for values in zip(*columns, strict=True)]


def _partition_key(spec: PartitionSpec, partition: Mapping[int, Any]) -> Hashable:
    # As text, NaN equals itself and -0.0 differs from 0.0.
    return spec.id, *(repr(v) if isinstance(v, float) else v for v in partition.values())


def _delete_files(manifest: Manifest) -> Iterator[DeleteFile]:
    rows = manifest.entries.drop_columns(["partition", "split_offsets"]).to_pylist()
    for row, partition in zip(rows, partitions_of(manifest.entries, manifest.spec), strict=True):
        yield DeleteFile(
            _kind(row, manifest),
            row["file_path"],
            row["file_format"].lower(),
            row["record_count"],
            row["file_size_in_bytes"],
            manifest.spec,
            partition,
            row["sequence_number"],
            tuple(row["equality_ids"] or ()),
            row["referenced_data_file"],
            row["content_offset"],
            row["content_size_in_bytes"],
        )


def _kind(row: Mapping[str, Any], manifest: Manifest) -> DeleteKind:
    needs: tuple[str, ...]
    if row["content"] == layouts.EQUALITY_DELETES:
        kind, needs = DeleteKind.EQUALITY, ("equality_ids",)
    elif row["file_format"].lower() == "puffin":
        kind = DeleteKind.VECTOR
        needs = ("referenced_data_file", "content_offset", "content_size_in_bytes")
    else:
        return DeleteKind.POSITION
    for name in needs:
        if row[name] in (None, [], ""):
            raise corrupt(
                "manifest", manifest.path, f"the entry of {row['file_path']} has no {name}"
            )
    return kind


def _path_ranges(manifest: Manifest) -> Iterator[PathRange | None]:
    """The first and the last data file that each delete file names, where its bounds tell."""
    lower = manifest.metric("lower_bounds", DELETE_FILE_PATH.id).to_pylist()
    upper = manifest.metric("upper_bounds", DELETE_FILE_PATH.id).to_pylist()
    for bounds in zip(lower, upper, strict=True):
        if not all(bound and bound.endswith(_DATA_SUFFIXES) for bound in bounds):
            yield None  # absent, or perhaps truncated
            continue
        first, last = (bound.decode(errors="replace") for bound in bounds)
        same_store = first.removesuffix(bare_path(first)) == last.removesuffix(bare_path(last))
        yield (first, last) if same_store and first <= last else None
