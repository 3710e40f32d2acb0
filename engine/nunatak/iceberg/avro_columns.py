"""Avro records as columns, through compiled kernels. Importing this imports Numba."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nunatak.iceberg.arrays import Integers, Mask
from nunatak.iceberg.avro import AvroSchema, fields_by_id, type_name
from nunatak.iceberg.types import IcebergType, ListType, MapType, StructType
from nunatak.kernels import avro as kernels
from nunatak_sql.records import record

Path = tuple[str, ...]

_DISCARDED = 0  # the slot of the values that nobody wants
_WIDTHS = {"boolean": 1, "float": 4, "double": 8}
_OPERATIONS = {
    **dict.fromkeys(("int", "long"), kernels.LONG),
    **dict.fromkeys(("bytes", "string"), kernels.BYTES),
}
_SHAPES: dict[tuple[str, ...], int] = {
    ("long",): kernels.LONGS,
    ("long", "long"): kernels.KEYED_LONGS,
    ("long", "bytes"): kernels.KEYED_BYTES,
}
_DAMAGED = "a block does not hold its records"


class UnusualSchema(Exception):
    """The kernels cannot read these records, though a general reader may."""


@record(slots=True)
class Slot:
    index: int
    stored_as: str  # the name of an Avro type
    shape: int  # of an array's items


class Program:
    """How to read a schema's records. Fields are named as `AvroFile.records` names them."""

    def __init__(self, schema: AvroSchema, known: StructType) -> None:
        self.slots: dict[Path, Slot] = {}
        self._steps: list[list[int]] = []
        self._add(schema, known, ())
        self.steps = np.array(self._steps, np.int64).reshape(-1, 3)

    def _add(self, schema: AvroSchema, known: IcebergType | None, path: Path) -> None:
        name = type_name(schema)
        if name == "union":
            self._add_union(schema, known, path)
        elif name == "record":
            matches = fields_by_id(schema, known.fields if known else ())
            for position, (field, match) in enumerate(zip(schema["fields"], matches, strict=True)):
                below = (*path, match.name if match else f"_{position}")
                self._add(field["type"], match.type if match else None, below)
        elif name != "null":
            operation, argument = _step(name, schema, known)
            if path in self.slots:  # a union of several types, or an id that is used twice
                raise UnusualSchema
            self.slots[path] = Slot(len(self.slots) + 1, name, argument)
            self._steps.append([operation, argument, self.slots[path].index])

    def _add_union(self, branches: AvroSchema, known: IcebergType | None, path: Path) -> None:
        entrances = [[kernels.JUMP, 0, _DISCARDED] for _ in branches]
        leave = [kernels.JUMP, 0, _DISCARDED]
        self._steps += [[kernels.UNION, len(branches), _DISCARDED], *entrances]
        for entrance, branch in zip(entrances, branches, strict=True):
            entrance[1] = len(self._steps)
            self._add(branch, known, path)
            self._steps.append(leave)
        leave[1] = len(self._steps)


class Records:
    """The records of some blocks, each of which is given as its count and its bytes."""

    def __init__(self, program: Program, blocks: Sequence[tuple[int, bytes]]) -> None:
        self.body = b"".join([data for _, data in blocks])
        self._count = sum([count for count, _ in blocks])
        self._slots = program.slots
        if self._count > len(self.body):
            raise ValueError(_DAMAGED)
        edges = np.array([(count, len(data)) for count, data in blocks], np.int64).reshape(-1, 2)
        edges[:, 1] = edges[:, 1].cumsum()
        self._values = np.zeros((len(program.slots) + 1, self._count), np.int64)
        self._sizes = np.full_like(self._values, kernels.NULL)
        body = _bytes(self.body)
        if not kernels.read_records(body, edges, program.steps, self._values, self._sizes):
            raise ValueError(_DAMAGED)

    def __len__(self) -> int:
        return self._count

    def column(self, path: Path) -> pa.Array:
        """Integers as int64, arrays as where they start in the body, and the rest as bytes."""
        slot = self._slots.get(path)
        if slot is None or (self._sizes[slot.index] < 0).all():
            return pa.nulls(self._count)
        values, sizes = self._values[slot.index], self._sizes[slot.index]
        if slot.stored_as in ("int", "long", "array"):
            return _integers(values.copy(), sizes)
        return _binary(self.body, values, sizes)


def shape_of(type: IcebergType) -> int:
    if not isinstance(type, MapType):
        return kernels.LONGS
    return kernels.KEYED_BYTES if type.value.type.name == "binary" else kernels.KEYED_LONGS


def find_items(body: bytes, starts: Integers, shape: int, key: int) -> pa.Array:
    """The value for one key in each of the arrays. A negative start stands for a null array."""
    found = np.empty((2, len(starts)), np.int64)
    if not kernels.find_items(_bytes(body), starts.copy(), shape, key, found):
        raise ValueError(_DAMAGED)
    return _values(body, shape, *found)


def read_arrays(body: bytes, starts: Integers, shape: int, type: pa.ListType) -> pa.Array:
    """The whole arrays, as lists of values or of keys and values."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    arguments = _bytes(body), starts.copy(), shape, offsets[1:]
    total = kernels.read_items(*arguments, np.empty((3, 0), np.int64))
    if total < 0:
        raise ValueError(_DAMAGED)
    keys, values, sizes = filled = np.empty((3, total), np.int64)
    kernels.read_items(*arguments, filled)
    items = _values(body, shape, values, sizes)
    if shape != kernels.LONGS:
        items = pa.StructArray.from_arrays([_integers(keys, sizes), items], ["key", "value"])
    buffers = [_validity(starts >= 0), pa.py_buffer(offsets.astype(np.int32))]
    return pa.Array.from_buffers(type, len(starts), buffers, children=[items.cast(type.value_type)])


def _step(name: str, schema: AvroSchema, known: IcebergType | None) -> tuple[int, int]:
    if name in _OPERATIONS:
        return _OPERATIONS[name], 0
    if name in _WIDTHS:
        return kernels.FIXED, _WIDTHS[name]
    if name == "fixed" and isinstance(schema["size"], int) and 0 <= schema["size"] < 2**31:
        return kernels.FIXED, schema["size"]
    if name != "array":
        raise UnusualSchema
    items = schema["items"]
    is_record = type_name(items) == "record"
    parts = [field["type"] for field in items["fields"]] if is_record else [items]
    shape = _SHAPES.get(tuple("long" if (n := type_name(p)) == "int" else n for p in parts))
    if shape is None or (known and shape != shape_of(known)):
        raise UnusualSchema
    if isinstance(known, MapType) and fields_by_id(items, known.fields) != list(known.fields):
        raise UnusualSchema
    if isinstance(known, ListType) and is_record:
        raise UnusualSchema
    return kernels.ARRAY, shape


def _values(body: bytes, shape: int, values: Integers, sizes: Integers) -> pa.Array:
    if shape == kernels.KEYED_BYTES:
        return _binary(body, values, sizes)
    return _integers(values.copy(), sizes)


def _integers(values: Integers, sizes: Integers) -> pa.Array:
    buffers = [_validity(sizes >= 0), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.int64(), len(values), buffers)


def _binary(body: bytes, starts: Integers, sizes: Integers) -> pa.Array:
    offsets = np.zeros(len(starts) + 1, np.int64)
    np.cumsum(np.maximum(sizes, 0), out=offsets[1:])
    data = np.empty(offsets[-1], np.uint8)
    if not kernels.gather(_bytes(body), starts, sizes, data):
        raise ValueError(_DAMAGED)
    buffers = [_validity(sizes >= 0), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(starts), buffers).cast(pa.binary())


def _validity(valid: Mask) -> pa.Buffer | None:
    return None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))


def _bytes(body: bytes) -> kernels.Bytes:
    return np.frombuffer(body, np.uint8)
