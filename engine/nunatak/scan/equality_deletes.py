"""Equality delete files, as tables of keys to join a scan's rows against."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import pyarrow as pa

from nunatak.iceberg.faults import decoding
from nunatak.iceberg.types import Field, Primitive, StructType
from nunatak.scan.description import DataFile, DeleteFile
from nunatak.scan.groups import FileGroup
from nunatak.scan.layouts import file_version, footer_of, side_by_side
from nunatak.scan.projection import Projection, Reading, Rows
from nunatak.scan.readers import read_batches
from nunatak.scan.table import IcebergTable
from nunatak_sql.records import record

_DELETES_PER_THREAD = 4


@record(slots=True)
class DeletedKeys:
    """A row is deleted if `rows` has its keys, null matching null, and a higher sequence number.

    `rows` has the columns k0, k1, ... and `sequence`. `keys` reads the same from the data. Where
    the deletes hold for one partition each, the last key stands for the partition.
    """

    keys: Sequence[Reading]
    rows: pa.Table


def deleted_keys(group: FileGroup) -> list[DeletedKeys]:
    """One entry for each choice of key columns, however many delete files there are."""
    alike: dict[tuple[tuple[int, ...], bool], list[DeleteFile]] = defaultdict(list)
    for delete in dict.fromkeys(d for file in group.files for d in file.equality_deletes):
        ids = tuple(sorted(set(delete.equality_ids)))
        alike[ids, delete.spec.is_unpartitioned and delete.chain is None].append(delete)
    return [_gather(group, deletes, *traits) for traits, deletes in alike.items()]


def _gather(
    group: FileGroup, deletes: Sequence[DeleteFile], ids: Sequence[int], is_global: bool
) -> DeletedKeys:
    table = group.table
    with decoding("delete file", table.storage.resolve(deletes[0].path)):
        if not ids:
            raise ValueError("the manifest names no key columns for it")
        paths = [_key_path(table, id) for id in ids]
    numbers: dict[Hashable, int] = {}

    def partition_number(file: DataFile | DeleteFile) -> int:
        if file.chain is not None:
            return file.chain
        # By repr, under which NaN equals itself and 0.0 differs from -0.0.
        partition = (file.spec.id, repr(sorted(file.partition.items())))
        return numbers.setdefault(partition, len(numbers))

    keys = [group.reading(path) for path in paths]
    if not is_global:
        keys.append(group.constant(partition_number))
    loaded = side_by_side(
        lambda delete: _read_keys(table, delete, paths),
        deletes,
        (table.storage.resolve(delete.path) for delete in deletes),
        _DELETES_PER_THREAD,
    )
    parts = []
    for delete, rows in zip(deletes, loaded, strict=True):
        if not is_global:
            rows = _with_constant(rows, f"k{len(paths)}", partition_number(delete))
        parts.append(_with_constant(rows, "sequence", delete.sequence_number))
    return DeletedKeys(keys, pa.concat_tables(parts))


def _with_constant(rows: pa.Table, name: str, value: int) -> pa.Table:
    return rows.append_column(name, pa.repeat(pa.scalar(value, pa.int64()), rows.num_rows))


def _key_path(table: IcebergTable, id: int) -> tuple[Field, ...]:
    # A key that has been dropped from the table still applies.
    path = table.schema.paths.get(id) or table.metadata.find_path(id)
    if path is None:
        raise ValueError(f"no schema of the table has its key, field {id}")
    in_structs = all(isinstance(field.type, StructType) for field in path[:-1])
    if not in_structs or not isinstance(path[-1].type, Primitive):
        raise ValueError(f'its key "{path[-1].name}" is nested, or is inside a list or a map')
    return path


def _read_keys(table: IcebergTable, delete: DeleteFile, keys: list[tuple[Field, ...]]) -> pa.Table:
    storage = table.storage
    path = storage.resolve(delete.path)

    def load() -> pa.Table:
        projection = Projection(
            footer_of(storage, delete, path).layout, table.metadata.name_mapping
        )
        for key in keys:
            if not projection.stores(key):
                raise ValueError(f'it lacks its key column "{key[-1].name}"')
        readings = [projection.leaf_reading(key) for key in keys]
        schema = pa.schema([(f"k{i}", reading.type) for i, reading in enumerate(readings)])
        names = list(dict.fromkeys(r.stored for r in readings if r.stored is not None))
        batches = [
            pa.record_batch(
                [r.convert(batch[r.stored], Rows(len(batch))) for r in readings], schema
            )
            for batch in read_batches(storage, delete, names)
        ]
        return pa.Table.from_batches(batches, schema)

    identity = ("deleted keys", path, file_version(storage, delete, path), tuple(keys))
    with decoding("delete file", path):
        return storage.cache.get(identity, load, lambda rows: rows.nbytes)
