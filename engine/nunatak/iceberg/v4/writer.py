"""Writing roots and leaves. Rows are as `Tracked.rows` gives them, in one table for each spec."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nunatak.iceberg import arrays, layouts, types
from nunatak.iceberg.conversion import FIELD_ID_KEY, to_arrow_field
from nunatak.iceberg.manifest_list import ManifestFile, TreePlace
from nunatak.iceberg.manifest_writer import check_transforms, partition_summaries, partition_values
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.v4 import checksum, layout, pointers
from nunatak.iceberg.v4.draft import DRAFT_VERSION
from nunatak.iceberg.v4.nodes import Node, keep_node
from nunatak.iceberg.v4.parts import vector_counts
from nunatak.iceberg.v4.paths import relativize_all
from nunatak.iceberg.v4.stats import layout_of
from nunatak.iceberg.v4.tracked import STATS, Tracked, is_live
from nunatak.storage import Storage

_TRACKING = (
    "status",
    "snapshot_id",
    "sequence_number",
    "file_sequence_number",
    "vector_snapshot_id",
    "first_row_id",
)
_DECODED_PER_BYTE = 8
_OPTIONAL = ("spec_id", "sort_order_id", "key_metadata", "split_offsets", "equality_ids")


def write_leaf(
    storage: Storage,
    location: str,
    metadata: TableMetadata,
    spec_id: int,
    rows: pa.Table,
    snapshot_id: int,
) -> ManifestFile:
    """Write rows that are all data files or all equality deletes."""
    is_data = not arrays.integers(rows["content"]).any()
    footer = {b"content": b"data" if is_data else b"equality-deletes"}
    stored = _stored(metadata, {spec_id: rows}, {})
    storage.write(location, data := _encode(stored, metadata, footer, "zstd"))
    status, sizes = arrays.integers(rows["status"]), arrays.integers(rows["record_count"])
    numbered = is_live(rows) & arrays.valid(rows["sequence_number"])
    numbers = arrays.integers(rows["sequence_number"])[numbered]
    partition_type = metadata.partition_type(metadata.specs[spec_id])
    leaf = ManifestFile(
        location,
        len(data),
        spec_id,
        snapshot_id,
        layouts.DATA if is_data else layouts.DELETES,
        min_sequence_number=int(numbers.min()) if len(numbers) else None,
        partitions=partition_summaries(partition_type, partition_values(rows)),
        place=TreePlace(
            False, pointers.changes_of(status, sizes), vector_counts(rows, snapshot_id)
        ),
    )
    return pointers.recounted(leaf, pointers.counts_of(status, sizes))


def write_root(
    storage: Storage,
    metadata: TableMetadata,
    root: ManifestFile,
    rows: Mapping[int, pa.Table],
    manifests: Sequence[ManifestFile],
    dropped: Sequence[ManifestFile],
) -> None:
    """All have their numbers and row ids. `dropped` are the parent's that it no longer needs."""
    id = root.added_snapshot_id
    listed = [*manifests, *(replace(file, added_snapshot_id=id) for file in dropped)]
    statuses = [layouts.ADDED if m.added_snapshot_id == id else layouts.EXISTING for m in manifests]
    statuses += [layouts.DELETED] * len(dropped)
    stored = _stored(metadata, rows, pointers.to_entries(listed, statuses) if listed else {})
    paths = stored["location"][: len(manifests)].to_pylist()
    footer = {layout.HINTS_KEY: pointers.encode_hints(manifests, paths)}
    storage.write(root.path, data := _encode(stored, metadata, footer, "snappy"))
    stats = layout_of(metadata.schema)
    live, gone = {}, {}
    for spec_id, table in rows.items():
        if (alive := is_live(table)).all():
            live[spec_id] = Tracked.held(table, stats)
            continue
        gone[spec_id] = Tracked.held(table.filter(pa.array(~alive)), stats)
        if alive.any():
            live[spec_id] = Tracked.held(table.filter(pa.array(alive)), stats)
    weight = _DECODED_PER_BYTE * len(data)
    keep_node(storage, metadata, root, Node(len(data), live, gone, tuple(manifests), weight))


def _stored(
    metadata: TableMetadata, rows: Mapping[int, pa.Table], leading: Mapping[str, pa.Array]
) -> pa.Table:
    """The entries for manifests, which are `leading`, and then those for files."""
    for spec_id in rows:
        check_transforms(metadata.specs[spec_id])
    tables = list(rows.values())
    manifests, files = len(leading.get("status", ())), sum(map(len, tables))

    def joined(name: str, type: pa.DataType, own: Sequence[pa.Array]) -> pa.Array:
        chunks = list(own)
        if leading:
            chunks.insert(0, leading[name] if name in leading else pa.nulls(manifests, type))
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks or [pa.array([], type)])

    def chunks_of(name: str) -> list[pa.Array]:
        return [chunk for table in tables for chunk in table.column(name).chunks]

    def column(name: str) -> pa.Array:
        return joined(name, layout.COLUMNS[name][1], chunks_of(name))

    def is_used(name: str) -> bool:
        given = [leading[name]] if name in leading else []
        return any(part.null_count < len(part) for part in (*given, *chunks_of(name)))

    # A small commit costs by the column, so optional ones that no entry uses are left out.
    flat = {name: column(name) for name in _OPTIONAL if is_used(name)}
    flat |= {name: column(name) for name in ("file_format", "record_count", "file_size_in_bytes")}
    flat["content_type"] = column("content")
    flat["location"] = relativize_all(metadata.location, column("file_path"))
    versions = pa.array(np.full(files, DRAFT_VERSION, np.int32))
    flat["format_version"] = joined("format_version", pa.int32(), [versions])
    tracking = list(layout.STORED["tracking"].type)
    flat["tracking"] = pa.StructArray.from_arrays(list(map(column, _TRACKING)), fields=tracking)
    if leading:
        info = leading["manifest_info"]
        flat["manifest_info"] = pa.concat_arrays([info, _absent(info.type, files)])
    if is_used("vector_path"):
        flat["deletion_vector"] = _vectors(metadata.location, *map(column, layout.VECTOR))
    fields = [field for name, field in layout.STORED.items() if name in flat]
    columns = [_retyped(flat[field.name], field.type) for field in fields]
    # Parquet has no group without fields.
    if len(union := _partition_type(metadata)):
        fields.append(
            pa.field("partition", union, metadata={FIELD_ID_KEY: str(layout.PARTITION_ID)})
        )
        widened = [_widened(chunk, union) for chunk in chunks_of("partition")]
        columns.append(joined("partition", union, widened))
    if len(type := layout_of(metadata.schema).type):
        fields.append(pa.field(STATS, type, metadata={FIELD_ID_KEY: str(layout.STATS_ID)}))
        columns.append(joined(STATS, type, chunks_of(STATS)))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _retyped(column: pa.Array, type: pa.DataType) -> pa.Array:
    return column.view(type) if pa.types.is_list(type) else column


def _absent(type: pa.DataType, count: int) -> pa.Array:
    """Null structs, whose required fields Parquet's writer wants filled all the same."""
    zeros = [pa.array(np.zeros(count, np.int64))] * len(type)
    return pa.StructArray.from_arrays(zeros, fields=list(type), mask=pa.array(np.ones(count, bool)))


def _vectors(location: str, path: pa.Array, *numbers: pa.Array) -> pa.Array:
    filled = [relativize_all(location, path).fill_null(""), *(n.fill_null(0) for n in numbers)]
    fields = list(layout.STORED["deletion_vector"].type)
    return pa.StructArray.from_arrays(filled, fields=fields, mask=path.is_null())


def _partition_type(metadata: TableMetadata) -> pa.DataType:
    fields = metadata.unified_partition_type().fields
    return pa.struct([to_arrow_field(field) for field in fields if field.type != types.UNKNOWN])


def _widened(partition: pa.StructArray, union: pa.DataType) -> pa.Array:
    """With nulls for the fields of other specs."""
    own = dict(zip(partition.type.names, partition.flatten(), strict=True))
    columns = []
    for field in union:
        column = own.get(field.metadata[FIELD_ID_KEY].decode())
        is_empty = column is None or column.null_count == len(column)
        columns.append(pa.nulls(len(partition), field.type) if is_empty else column)
    return pa.StructArray.from_arrays(columns, fields=list(union))


def _encode(
    stored: pa.Table, metadata: TableMetadata, footer: Mapping[bytes, bytes], codec: str
) -> bytes:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        stored.schema,
        compression=codec,
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
        store_schema=False,
        store_decimal_as_integer=True,
    ) as writer:
        writer.write_table(stored)
        numbers = {"format-version": str(DRAFT_VERSION), "schema-id": str(metadata.schema.id)}
        writer.add_key_value_metadata(numbers)
        writer.add_key_value_metadata({**footer, checksum.KEY: checksum.BLANK})
    return checksum.sealed(sink.getvalue().to_pybytes())
