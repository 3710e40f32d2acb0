"""Manifest entries as a flat Arrow table, under the specification's field names.

`partition` is a struct whose fields are named by their partition field ids. Each map of metrics
is a list of `key` and `value` structs.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from nunatak.iceberg import layouts
from nunatak.iceberg.conversion import to_arrow_type
from nunatak.iceberg.types import IcebergType, ListType, MapType, StructType

METRIC_NAMES = [metric.name for metric in layouts.METRICS]


def _plain_type(type: IcebergType) -> pa.DataType:
    match type:
        case ListType(element):
            return pa.list_(_plain_type(element.type))
        case MapType(key, value):
            return pa.list_(_plain_type(StructType((key, value))))
        case StructType(fields):
            return pa.struct([(field.name, _plain_type(field.type)) for field in fields])
    return to_arrow_type(type)


_ENTRY = layouts.entry_record(layouts.LATEST, StructType(()))
RECORD_TYPE = _plain_type(_ENTRY)  # nested as in Avro, with an empty partition
FLAT_TYPE = _plain_type(StructType((*_ENTRY.fields[:-1], *_ENTRY.fields[-1].type.fields)))


def entries_from_rows(rows: Sequence[Mapping[str, Any]], partition_type: StructType) -> pa.Table:
    """Entries for new files. A row's `partition` is a tuple, and its metrics are dicts by id."""
    defaults = {"status": layouts.ADDED, "content": layouts.DATA}
    records = [
        {
            **defaults,
            **row,
            **{name: list(row[name].items()) for name in METRIC_NAMES if row.get(name) is not None},
            "partition": {},
        }
        for row in rows
    ]
    columns = [
        pa.array([row["partition"][position] for row in rows], to_arrow_type(field.type))
        for position, field in enumerate(partition_type.fields)
    ]
    table = pa.Table.from_struct_array(pa.array(records, FLAT_TYPE))
    return with_partition(table, partition_type, columns)


def with_partition(entries: pa.Table, type: StructType, columns: Sequence[pa.Array]) -> pa.Table:
    if not columns:
        return entries
    struct = pa.StructArray.from_arrays(columns, [str(field.id) for field in type.fields])
    return with_columns(entries, partition=struct)


def with_columns(entries: pa.Table, **columns: pa.Array) -> pa.Table:
    for name, column in columns.items():
        entries = entries.set_column(entries.schema.get_field_index(name), name, column)
    return entries
