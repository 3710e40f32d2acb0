"""The quick way through a block: Arrow's parser, which takes values of the expected kinds only."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from nunatak.files.json.blocks import Block
from nunatak.files.json.shapes import Layout
from nunatak_sql import arrow, types
from nunatak_sql.errors import DataError
from nunatak_sql.types import Kind


def read_columns(
    block: Block, row: Layout, positions: Sequence[int], zone: str, ignores_keys: bool
) -> list[pa.Array] | None:
    """None if the block holds anything that needs a closer look."""
    if not block.holds_only_objects():
        return None
    fields = [
        pa.field(row.keys[i], _parsed_type(row.children[i]))
        for i in (sorted(set(positions)) if ignores_keys else range(len(row.keys)))
    ]
    text = block.data[block.records[0, 0] : block.records[-1, 1]] + b"\n"
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=pa.schema(fields),
                unexpected_field_behavior="ignore" if ignores_keys else "error",
            ),
        )
        table.validate(full=True)
        if table.num_rows != len(block):
            return None
        return [
            _finish(table[row.keys[i]].combine_chunks(), row.children[i], block, zone)
            for i in positions
        ]
    except (pa.ArrowException, DataError, OverflowError):
        return None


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
