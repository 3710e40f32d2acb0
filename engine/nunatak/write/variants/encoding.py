"""Encoding row groups that hold variants."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, types
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import Field, IcebergType, ListType, MapType, Primitive, StructType
from nunatak.scan.layouts import child_fields, field_id
from nunatak.scan.variants.paths import count_leaves
from nunatak.scan.variants.spans import Spans
from nunatak.variants.arrays import split
from nunatak.write import thrift
from nunatak.write.columns import StoredColumns
from nunatak.write.encoding import Encoder, RowGroup
from nunatak.write.metrics import Leaf
from nunatak.write.options import FileOptions, MetricsMode
from nunatak.write.variants.bounds import VariantMetrics, path_bounds
from nunatak.write.variants.shapes import Shape, choose_shape, shred
from nunatak_sql.arrow import list_parts

# Fewer rows are not worth the columns, and would give each small file a layout of its own.
LEAST_SHREDDED = 100
_SAMPLE_ROWS = 2048
_NO_METRICS = MetricsMode(counts=False, bounds=False)

# Field ids of parquet.thrift.
_FILE_SCHEMA, _ELEMENT_ID, _ELEMENT_LOGICAL_TYPE, _VARIANT_TYPE = 2, 9, 10, 16
_VERSION_1 = (thrift.STRUCT, {1: (thrift.BYTE, b"\x01")})

Replace = Callable[[pa.Field, pa.Array], pa.Array]


class VariantEncoder(Encoder):
    """Shreds as `sample` suggests. Row groups that share a file must share one of these."""

    def __init__(
        self, columns: StoredColumns, options: FileOptions, sample: Sequence[pa.RecordBatch]
    ) -> None:
        super().__init__(columns, options)
        self._ids = {leaf.id for leaf in self.leaves if leaf.type == types.VARIANT}
        self._shapes: dict[int | None, Shape] = {}
        rows = pa.Table.from_batches(sample)
        if len(rows) > _SAMPLE_ROWS:
            chosen = np.random.default_rng(0).choice(len(rows), _SAMPLE_ROWS, replace=False)
            rows = rows.take(np.sort(chosen))
        self._groups: dict[int | None, pa.DataType] = {}
        for field, column in zip(rows.schema, rows.columns, strict=True):
            self._replaced(field, arrays.whole(column), self._learn)
        self._plain = self._plain_encoder()

    @staticmethod
    def like(encoder: Encoder, sample: Sequence[pa.RecordBatch]) -> VariantEncoder:
        return VariantEncoder(encoder._columns, encoder._options, sample)

    def encode(self, batches: Sequence[pa.RecordBatch]) -> RowGroup:
        groups: dict[int | None, list[pa.Array]] = {id: [] for id in self._ids}

        def to_group(field: pa.Field, variants: pa.Array) -> pa.Array:
            group = _group(field, variants, self._shapes[field_id(field)])
            groups[field_id(field)].append(group)
            return group

        encoded = self._plain.encode([self._shredded(batch, to_group) for batch in batches])
        chunks, metrics = iter(encoded.metrics), []
        for leaf in self.leaves:
            if leaf.id not in self._ids:
                metrics.append(next(chunks))
                continue
            width = count_leaves(self._groups[leaf.id])
            size = sum(chunk.size for chunk in islice(chunks, width))
            nulls = 0
            if not leaf.repeated:
                nulls = sum(self._columns.values(batch, leaf.id).null_count for batch in batches)
            is_bounded = leaf.mode.bounds and not leaf.repeated
            paths = path_bounds(pa.chunked_array(groups[leaf.id])) if is_bounded else {}
            metrics.append(VariantMetrics(size, nulls, columns=width, paths=paths))
        return replace(encoded, data=self._annotated(encoded.data), metrics=metrics)

    def _learn(self, field: pa.Field, variants: pa.Array) -> pa.Array:
        shape = None
        if self._options.shreds_variants and len(variants) - variants.null_count >= LEAST_SHREDDED:
            metadata, value = split(variants)
            shape = choose_shape(Spans.of(value), Spans.of(metadata))
        group = _group(field, variants, shape)
        self._shapes[field_id(field)], self._groups[field_id(field)] = shape, group.type
        return group

    def _plain_encoder(self) -> Encoder:
        """One that takes each variant for a struct, whose leaves it only sizes."""
        ids = count(-1, -1)

        def stand_in(field: Field) -> Field:
            if field.id in self._ids:
                return replace(field, type=_stand_in(self._groups[field.id], ids))
            type, parts = field.type, tuple(map(stand_in, field.type.fields))
            if isinstance(type, ListType):
                return replace(field, type=replace(type, element=parts[0]))
            if isinstance(type, Primitive):
                return field
            return replace(field, type=MapType(*parts) if type.name == "map" else StructType(parts))

        schema = Schema(tuple(map(stand_in, self._columns.schema.fields)))
        encoder = Encoder(StoredColumns("", schema), self._options)
        real: dict[int, Leaf] = {leaf.id: leaf for leaf in self.leaves}
        encoder.leaves = [real.get(f.id) or replace(f, mode=_NO_METRICS) for f in encoder.leaves]
        return encoder

    def _shredded(self, batch: pa.RecordBatch, to_group: Replace) -> pa.RecordBatch:
        fields, columns = self._all_replaced(list(batch.schema), batch.columns, to_group)
        return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))

    def _all_replaced(
        self, fields: Sequence[pa.Field], columns: Sequence[pa.Array], to_group: Replace
    ) -> tuple[list[pa.Field], list[pa.Array]]:
        new = [self._replaced(*pair, to_group) for pair in zip(fields, columns, strict=True)]
        return [f.with_type(column.type) for f, column in zip(fields, new, strict=True)], new

    def _replaced(self, field: pa.Field, column: pa.Array, to_group: Replace) -> pa.Array:
        """The column with a group in place of each variant, at any depth."""
        if field_id(field) in self._ids:
            return to_group(field, column)
        if not self._holds_variant(field):
            return column
        parts, mask = child_fields(field.type), column.is_null() if column.null_count else None
        if pa.types.is_struct(field.type):
            held = [column.field(i) for i in range(len(parts))]
            fields, children = self._all_replaced(parts, held, to_group)
            return pa.StructArray.from_arrays(children, fields=fields, mask=mask)
        offsets, elements = list_parts(column)
        if pa.types.is_map(field.type):
            fields, children = self._all_replaced(parts, elements.flatten(), to_group)
            return pa.MapArray.from_arrays(offsets, *children, type=pa.map_(*fields), mask=mask)
        fields, children = self._all_replaced(parts, [elements], to_group)
        return pa.ListArray.from_arrays(offsets, *children, type=pa.list_(*fields), mask=mask)

    def _holds_variant(self, field: pa.Field) -> bool:
        inside = child_fields(field.type)
        return field_id(field) in self._ids or any(map(self._holds_variant, inside))

    def _annotated(self, file: memoryview) -> memoryview:
        """pyarrow cannot write the VARIANT annotation, so it is added to the footer."""
        start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
        footer = thrift.decode(bytes(file[start:-8]))
        for element in footer[_FILE_SCHEMA][1][1]:
            if _ELEMENT_ID in element and element[_ELEMENT_ID][1] in self._ids:
                element[_ELEMENT_LOGICAL_TYPE] = (thrift.STRUCT, {_VARIANT_TYPE: _VERSION_1})
        encoded = thrift.encode(footer)
        size = len(encoded).to_bytes(4, "little")
        return memoryview(b"".join([file[:start], encoded, size, file[-4:]]))


def _group(field: pa.Field, variants: pa.Array, shape: Shape) -> pa.StructArray:
    """A required field below a null struct has no nulls, but empty values in their place."""
    present = Spans.of(variants).sizes > 0
    if not present.all():
        variants = Spans.of(variants).to_array()
    metadata, value = (part.cast(pa.large_binary()) for part in split(variants))
    fields = [pa.field("metadata", pa.large_binary(), nullable=False)]
    parts = [metadata.fill_null(b"")]
    if shape is None:
        fields.append(pa.field("value", pa.large_binary(), nullable=False))
        parts.append(value.fill_null(b""))
    else:
        rest, typed = shred(shape, Spans.of(value), Spans.of(metadata))
        fields += [pa.field("value", pa.large_binary()), pa.field("typed_value", typed.type)]
        parts += [rest.to_array(), typed]
    mask = pa.array(~present) if field.nullable and not present.all() else None
    return pa.StructArray.from_arrays(parts, fields=fields, mask=mask)


def _stand_in(type: pa.DataType, ids: Iterator[int]) -> IcebergType:
    """An Iceberg type with the same leaves, of which only the names matter."""
    parts = [Field(next(ids), f.name, _stand_in(f.type, ids)) for f in child_fields(type)]
    if pa.types.is_struct(type):
        return StructType(tuple(parts))
    return ListType(parts[0]) if parts else types.BINARY
