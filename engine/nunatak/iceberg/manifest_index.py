"""The decoder for many manifest entries. It notes where their metrics are, and reads them later."""

import struct
from functools import lru_cache
from typing import Any

import pyarrow as pa

from nunatak.iceberg import arrays, avro_columns, layouts
from nunatak.iceberg.avro import AvroFile, parse_schema
from nunatak.iceberg.avro_columns import Path, Program, Records, UnusualSchema
from nunatak.iceberg.entries import FLAT_TYPE, METRIC_NAMES
from nunatak.iceberg.manifest_decoder import LAYOUT, add_partitions
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.types import Field, StructType

_DATA_FILE = LAYOUT.fields[-1]
_FIELDS: dict[Path, Field] = {
    **{(field.name,): field for field in LAYOUT.fields[:-1]},
    **{(_DATA_FILE.name, field.name): field for field in _DATA_FILE.type.fields},
}
_PARTITION = (_DATA_FILE.name, "partition")
_SHAPES = {metric.name: avro_columns.shape_of(metric.type) for metric in layouts.METRICS}
_STORED_AS = {
    **dict.fromkeys(("int", "long"), ("int", "long")),
    **dict.fromkeys(("list", "map"), ("array",)),
    "string": ("string",),
    "binary": ("bytes",),
}
_PACKED_AS = {"boolean": "?", "float": "<f", "double": "<d"}


def index_entries(
    file: AvroFile, spec: PartitionSpec, partition_type: StructType
) -> tuple[pa.Table, bytes] | None:
    """As `decode_entries`, but a metric is its place in the file's body, which is also returned.

    None if the schema is one that only the general decoder can follow.
    """
    program = _program(file.header["avro.schema"])
    if program is None:
        return None
    records = Records(program, list(file.blocks()))
    columns = {field.name: _column(records, path, field) for path, field in _FIELDS.items()}

    def partition_values(position: int) -> tuple[list[Any], pa.Array]:
        path = (*_PARTITION, f"_{position}")
        encoded = records.column(path).dictionary_encode("encode")
        stored_as = program.slots[path].stored_as if path in program.slots else "null"
        return [_raw(value, stored_as) for value in encoded.dictionary.to_pylist()], encoded.indices

    entries = add_partitions(pa.table(columns), file, spec, partition_type, partition_values)
    return entries, records.body


def metric(body: bytes, places: pa.ChunkedArray, name: str, field_id: int) -> pa.Array:
    """One field's value in a map of metrics, for each entry."""
    return avro_columns.find_items(body, arrays.integers(places, -1), _SHAPES[name], field_id)


def metrics(body: bytes, places: pa.ChunkedArray, name: str) -> pa.Array:
    """A whole map of metrics, for each entry."""
    starts = arrays.integers(places, -1)
    return avro_columns.read_arrays(body, starts, _SHAPES[name], FLAT_TYPE[name].type)


@lru_cache(maxsize=64)
def _program(schema: bytes) -> Program | None:
    try:
        program = Program(parse_schema(schema), LAYOUT)
    except UnusualSchema:
        return None
    is_usual = all(_is_usual(path, slot.stored_as) for path, slot in program.slots.items())
    return program if is_usual else None


def _is_usual(path: Path, stored_as: str) -> bool:
    if path[:2] == _PARTITION:
        return len(path) == 3 and stored_as != "array"
    field = _FIELDS.get(path[:1]) or _FIELDS.get(path[:2])
    return field is None or (path in _FIELDS and stored_as in _STORED_AS[field.type.name])


def _column(records: Records, path: Path, field: Field) -> pa.Array:
    if path == _PARTITION:
        return pa.Array.from_buffers(pa.struct([]), len(records), [None])
    stored = records.column(path)
    type = pa.int64() if field.name in METRIC_NAMES else FLAT_TYPE[field.name].type
    if stored.null_count == len(stored):
        return pa.nulls(len(stored), type)
    if pa.types.is_list(type):
        shape = avro_columns.shape_of(field.type)
        return avro_columns.read_arrays(records.body, arrays.integers(stored, -1), shape, type)
    return stored.cast(type)


def _raw(value: Any, stored_as: str) -> Any:
    """A value as fastavro would give it."""
    if value is not None and stored_as in _PACKED_AS:
        return struct.unpack(_PACKED_AS[stored_as], value)[0]
    return value.decode() if value is not None and stored_as == "string" else value
