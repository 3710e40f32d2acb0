"""The quick way through a block: Arrow's parser, which takes values of the expected kinds only."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from nunatak.files.json.blocks import Block
from nunatak.files.json.shapes import Layout
from nunatak.kernels.json_records import Bytes
from nunatak.variants import tape
from nunatak.variants.nesting import from_outside
from nunatak_sql import arrow, types
from nunatak_sql.errors import DataError
from nunatak_sql.types import Kind


def read_columns(
    block: Block,
    row: Layout,
    positions: Sequence[int],
    zone: str,
    ignores_keys: bool,
    takes_documents: bool = True,
) -> list[pa.Array] | None:
    """None if the block holds anything that needs a closer look."""
    if not block.holds_only_objects():
        return None
    read = sorted(set(positions)) if ignores_keys else range(len(row.keys))
    types_read = {i: _parsed_type(row.children[i]) for i in read}
    documents = [i for i in read if row.children[i].type.kind in (Kind.JSON, Kind.VARIANT)]
    try:
        try:
            table, texts = _parse(block, block.data, row, types_read, ignores_keys), {}
            if any(table[row.keys[i]].null_count < len(table) for i in documents):
                raise DataError("A document is a boolean.")
        except (pa.ArrowInvalid, DataError):
            if not (documents and takes_documents):
                return None
            rest = np.frombuffer(block.data, np.uint8).copy()
            texts = {i: _cut(block, row.keys[i], rest) for i in documents}
            types_read |= dict.fromkeys(documents, pa.int8())
            table = _parse(block, rest.tobytes(), row, types_read, ignores_keys)
        return [
            (from_outside(texts[i]) if row.children[i].type == types.VARIANT else texts[i])
            if i in texts
            else _finish(table[row.keys[i]].combine_chunks(), row.children[i], block, zone)
            for i in positions
        ]
    except (pa.ArrowException, DataError, OverflowError):
        return None


def _parse(
    block: Block, data: bytes, row: Layout, read: dict[int, pa.DataType], ignores_keys: bool
) -> pa.Table:
    text = data[block.records[0, 0] : block.records[-1, 1]] + b"\n"
    table = pyarrow.json.read_json(
        pa.BufferReader(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(
            explicit_schema=pa.schema([(row.keys[i], type) for i, type in read.items()]),
            unexpected_field_behavior="ignore" if ignores_keys else "error",
        ),
    )
    table.validate(full=True)
    if table.num_rows != len(block):
        raise DataError("A malformed record has run into the next.")
    return table


def _cut(block: Block, key: str, rest: Bytes) -> pa.Array:
    """The JSON text of a key's values, which become 0 in `rest`."""
    from nunatak.kernels.json_members import cut

    out, offsets = np.empty(len(rest), np.uint8), np.zeros(len(block) + 1, np.int64)
    data, name = tape.frozen(block.data), tape.frozen(key.encode())
    if not cut(data, block.records, name, rest, out, offsets):
        raise DataError("A record is not plain.")
    return tape.binary(out[: offsets[-1]].copy(), offsets, np.diff(offsets) > 0).view(pa.string())


def _parsed_type(layout: Layout) -> pa.DataType:
    type = layout.type
    if type.kind is Kind.STRUCT:
        return pa.struct(zip(layout.keys, map(_parsed_type, layout.children), strict=True))
    if type.is_list:
        return pa.list_(_parsed_type(layout.children[0]))
    if type.kind in (Kind.JSON, Kind.VARIANT, Kind.MAP):
        return pa.bool_()  # stands for none: a column of NULLs need not slow the others
    if type.is_floating:
        return pa.float64()
    if type == types.HUGEINT:
        return pa.int64()
    return arrow.physical_type(type) if type.is_numeric or type == types.BOOLEAN else pa.string()


def _finish(values: pa.Array, layout: Layout, block: Block, zone: str) -> pa.Array:
    type, physical = layout.type, arrow.physical_type(layout.type)
    if values.null_count == len(values):
        return pa.nulls(len(values), physical)
    mask = values.is_null() if values.null_count else None
    if type.kind is Kind.STRUCT:
        pairs = zip(values.flatten(), layout.children, strict=True)
        fields = [_finish(field, child, block, zone) for field, child in pairs]
        return pa.StructArray.from_arrays(fields, type.names, mask=mask)
    if type.is_list:
        if type.length and pc.not_equal(pc.list_value_length(values), type.length).true_count:
            raise DataError("A list has another length.")
        offsets, items = arrow.list_parts(values)
        items = _finish(items, layout.children[0], block, zone)
        return pa.ListArray.from_arrays(offsets, items, mask=mask)
    if type.kind in (Kind.JSON, Kind.VARIANT, Kind.MAP):
        raise DataError("Arrow's parser has no such type.")
    if type == types.DOUBLE and layout.is_detected:
        if block.has_inexact_fractions or pc.greater_equal(pc.abs(values), 2.0**53).true_count:
            raise DataError("A number may lose digits.")
    elif type.kind is Kind.DECIMAL and layout.is_detected:
        raise DataError("Arrow's parser also takes strings for decimals.")
    elif type.is_floating:
        if pc.is_inf(values := values.cast(physical)).true_count:
            raise DataError("A number may be too large.")
    elif pa.types.is_string(values.type) and type != types.VARCHAR and layout.spelling:
        return layout.spelling.read(values, zone)
    return values.cast(physical)
