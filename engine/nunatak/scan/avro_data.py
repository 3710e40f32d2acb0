"""Avro data and delete files as Arrow."""

import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import fastavro
import pyarrow as pa

from nunatak.iceberg.conversion import FIELD_ID_KEY
from nunatak_sql.errors import NotSupportedError

_PLAIN = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "bytes": pa.binary(),
}
_TEMPORAL = {
    "date": pa.date32(),
    "time-millis": pa.time32("ms"),
    "time-micros": pa.time64("us"),
} | {
    f"{prefix}timestamp-{name}": pa.timestamp(unit)
    for prefix in ("", "local-")
    for name, unit in (("millis", "ms"), ("micros", "us"), ("nanos", "ns"))
}


class AvroData:
    """Reads a block at a time. Only the header has been read when it is made."""

    def __init__(self, source: BinaryIO) -> None:
        if source.read(4) != b"Obj\x01":
            raise ValueError("it is not an Avro file")
        source.seek(0)
        self._blocks: Any = fastavro.block_reader(source)
        self._text = self._blocks.metadata["avro.schema"]
        self.schema = pa.schema(_arrow_type(json.loads(self._text), {}))

    def batches(self, names: list[str], size: int) -> Iterator[pa.RecordBatch]:
        # Left to itself, fastavro makes datetimes, which end at the year 9999.
        raw: Any = fastavro.parse_schema(json.loads(self._text, object_hook=_without_temporal))
        type = pa.struct([self.schema.field(name) for name in names])
        records: list[Any] = []
        for block in self._blocks:
            for _ in range(block.num_records):
                records.append(fastavro.schemaless_reader(block.bytes_, raw))
                if len(records) == size:
                    yield pa.RecordBatch.from_struct_array(pa.array(records, type))
                    records = []
            if block.bytes_.read(1):
                raise ValueError("a block holds more than its records")
        if records:
            yield pa.RecordBatch.from_struct_array(pa.array(records, type))


def _without_temporal(node: dict[str, Any]) -> dict[str, Any]:
    if node.get("logicalType") in (*_TEMPORAL, "uuid"):
        del node["logicalType"]
    return node


def _arrow_type(avro: Any, named: dict[str, pa.DataType]) -> pa.DataType:
    if isinstance(avro, str):
        return _PLAIN[avro] if avro in _PLAIN else named[avro.rpartition(".")[2]]
    if isinstance(avro, list):
        options = [option for option in avro if option != "null"] or ["null"]
        if len(options) > 1:
            raise NotSupportedError("an Avro union of several types is not supported.")
        return _arrow_type(options[0], named)
    type = _complex_type(avro, named)
    if "name" in avro:
        named[avro["name"].rpartition(".")[2]] = type
    return type


def _complex_type(avro: dict[str, Any], named: dict[str, pa.DataType]) -> pa.DataType:
    def field(name: str, type: Any, id: int | None, nullable: bool = True) -> pa.Field:
        tags = None if id is None else {FIELD_ID_KEY: str(id)}
        return pa.field(name, _arrow_type(type, named), nullable, tags)

    logical = avro.get("logicalType")
    if logical in _TEMPORAL:
        return _TEMPORAL[logical]
    if logical == "decimal":
        return pa.decimal128(avro["precision"], avro.get("scale", 0))
    match avro["type"]:
        case "record":
            fields = avro["fields"]
            return pa.struct([field(f["name"], f["type"], f.get("field-id")) for f in fields])
        case "array" if logical == "map":
            key, value = _arrow_type(avro["items"], named)
            return pa.map_(key.with_nullable(False), value)
        case "array":
            return pa.list_(field("element", avro["items"], avro.get("element-id")))
        case "map":
            key = field("key", "string", avro.get("key-id"), nullable=False)
            return pa.map_(key, field("value", avro["values"], avro.get("value-id")))
        case "fixed":
            return pa.binary(avro["size"])
        case "enum":
            return pa.string()
    return _arrow_type(avro["type"], named)
