"""From a manifest's bytes to columns. Nothing after this handles entries one at a time."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from nunatak.iceberg import layouts, types, values
from nunatak.iceberg.avro import AvroFile, fields_by_id, type_name, without_null
from nunatak.iceberg.conversion import to_arrow_type
from nunatak.iceberg.entries import RECORD_TYPE, with_partition
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.transforms import VOID
from nunatak.iceberg.types import IcebergType, StructType

_RECORDS_PER_BATCH = 64  # few, or the garbage collector spends its time on their dicts
# No partition field is known, so the decoder names each by its position: `_0`, `_1`, ...
LAYOUT = layouts.entry_record(layouts.LATEST, StructType(()))

# For a position in the stored partition: raw values, and which one each entry has, unless in order.
PartitionValues = Callable[[int], tuple[list[Any], pa.Array | None]]


def decode_entries(file: AvroFile, spec: PartitionSpec, partition_type: StructType) -> pa.Table:
    """Every entry as it is stored: deleted ones too, and with nothing inherited."""
    records = file.records(LAYOUT)
    batches, partitions = [], []
    while batch := list(itertools.islice(records, _RECORDS_PER_BATCH)):
        batches.append(pa.array(batch, RECORD_TYPE))
        partitions += [record["data_file"]["partition"] for record in batch]
    nested = pa.Table.from_struct_array(pa.concat_arrays(batches or [pa.array([], RECORD_TYPE)]))
    flat = nested.flatten()
    flat = flat.rename_columns([name.removeprefix("data_file.") for name in flat.column_names])
    return add_partitions(
        flat, file, spec, partition_type, lambda at: ([p[f"_{at}"] for p in partitions], None)
    )


def add_partitions(
    entries: pa.Table, file: AvroFile, spec: PartitionSpec, type: StructType, read: PartitionValues
) -> pa.Table:
    stored = _child(_child(file.schema, LAYOUT, "data_file"), LAYOUT.fields[-1].type, "partition")
    columns = []
    for field, position in zip(type.fields, _positions(stored, spec), strict=True):
        if position is None:
            columns.append(pa.nulls(len(entries), to_arrow_type(field.type)))
            continue
        raw, which = read(position)
        stored_as = type_name(without_null(stored["fields"][position]["type"]))
        column = _partition_column(raw, field.type, stored_as)
        columns.append(column if which is None else column.take(which))
    return with_partition(entries, type, columns)


def _child(record: Any, known: IcebergType, name: str) -> Any:
    for field, match in zip(record["fields"], fields_by_id(record, known.fields), strict=True):
        if match is not None and match.name == name:
            return without_null(field["type"])
    raise ValueError(f"its entries have no {name}")


def _positions(stored: Any, spec: PartitionSpec) -> Sequence[int | None]:
    """Where each of the spec's fields is in the stored partition record."""
    ids = {field.get("field-id"): position for position, field in enumerate(stored["fields"])}
    if all(field.field_id in ids or field.transform == VOID for field in spec.fields):
        return [None if field.transform == VOID else ids[field.field_id] for field in spec.fields]
    # Version 1 did not track these ids, so a writer may have left them out or renumbered them.
    if len(stored["fields"]) == len(spec.fields):
        return range(len(spec.fields))
    raise ValueError(f"its partitions lack a field of partition spec {spec.id}")


def _partition_column(raw: list[Any], type: IcebergType, stored_as: str) -> pa.Array:
    if type == types.UNKNOWN:
        return pa.array(raw)  # meaningless to us, yet deletes are matched on it
    if type.name == "decimal":
        raw = [None if v is None else values.from_bytes(type, v) for v in raw]
    elif type == types.UUID and stored_as == "string":
        raw = [None if v is None else uuid.UUID(v).bytes for v in raw]
    elif type.name in types.TICKS_PER_DAY and stored_as == "int":  # a date, perhaps since promoted
        raw = [None if v is None else v * types.TICKS_PER_DAY[type.name] for v in raw]
    return pa.array(raw, to_arrow_type(type))
