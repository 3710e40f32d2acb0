"""Write deleted positions: as deletion vectors from version 3, and before that as Parquet."""

import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import layouts, types, values
from nunatak.iceberg.arrays import Integers
from nunatak.iceberg.conversion import to_arrow_field
from nunatak.iceberg.puffin import deletion_vector_blob, write_puffin
from nunatak.iceberg.schema import DELETE_FILE_PATH, DELETE_POS, POS
from nunatak.iceberg.v4.paths import relativize
from nunatak.scan.description import DataFile, DeleteFile
from nunatak.scan.position_deletes import Bitmap, deleted_rows
from nunatak.write.file_change import Entry, RowDeletes
from nunatak.write.locations import NewFiles

_ROW_GROUP_ROWS = 2**20


def as_bitmap(positions: Integers) -> BitMap64:
    return BitMap64(array.array("Q", positions.astype(np.uint64).tobytes()))


def write_deletes(
    table: CatalogTable,
    positions: Mapping[DataFile, BitMap64],
    names: NewFiles,
    check_interrupt: Callable[[], None] = lambda: None,
    absorb_all: bool = False,
) -> RowDeletes:
    """One delete for each file, which takes the place of those that name only that file.

    A vector repeats all of a file's earlier position deletes; Parquet does if `absorb_all`.
    """
    as_vectors = table.metadata.format_version >= 3
    files, bitmaps, absorbed = list(positions), [], list[DeleteFile]()
    for file in files:
        check_interrupt()
        own = own_deletes(file)
        repeated = file if as_vectors or absorb_all else replace(file, position_deletes=own)
        bitmaps.append(positions[file] | earlier_deletes(table, repeated))
        absorbed += own
    if as_vectors:
        entries = write_vectors(table, files, bitmaps, names)
    else:
        entries = []
        for file, bitmap in zip(files, bitmaps, strict=True):
            check_interrupt()
            entries.append(_write_positions(table, file, bitmap, names))
    return RowDeletes(entries, files, absorbed)


def own_deletes(file: DataFile) -> tuple[DeleteFile, ...]:
    return tuple(delete for delete in file.position_deletes if delete.referenced_data_file)


def earlier_deletes(table: CatalogTable, file: DataFile) -> BitMap64:
    if not file.position_deletes:
        return BitMap64()
    [bits] = deleted_rows(table.storage, [file])
    return set_bits(bits)


def set_bits(bits: Bitmap) -> BitMap64:
    return as_bitmap(np.flatnonzero(np.unpackbits(bits, bitorder="little")))


def write_vectors(
    table: CatalogTable, files: Sequence[DataFile], bitmaps: Sequence[BitMap64], names: NewFiles
) -> list[Entry]:
    if not files:
        return []
    blobs, metadata = [], table.metadata
    for file, bitmap in zip(files, bitmaps, strict=True):
        bitmap.run_optimize()
        path = relativize(metadata.location, file.path) if metadata.is_draft else file.path
        description = {
            "type": "deletion-vector-v1",
            "fields": [POS.id],
            "snapshot-id": -1,
            "sequence-number": -1,
            "properties": {"referenced-data-file": path, "cardinality": str(len(bitmap))},
        }
        blobs.append((description, deletion_vector_blob(bitmap.serialize())))
    location = names.delete_file("puffin")
    written = write_puffin(table.storage, location, blobs)
    return [
        _entry(file, location, "PUFFIN", len(bitmap), written.size)
        | {"content_offset": offset, "content_size_in_bytes": len(blob)}
        for file, bitmap, (_, blob), offset in zip(
            files, bitmaps, blobs, written.offsets, strict=True
        )
    ]


def _write_positions(
    table: CatalogTable, file: DataFile, bitmap: BitMap64, names: NewFiles
) -> Entry:
    import pyarrow.parquet as pq

    positions = pa.array(np.frombuffer(bitmap.to_array(), np.int64))
    paths = pa.DictionaryArray.from_arrays(np.zeros(len(positions), np.int8), [file.path])
    fields = [to_arrow_field(DELETE_FILE_PATH).with_type(paths.type), to_arrow_field(DELETE_POS)]
    sink, footers = pa.BufferOutputStream(), list[Any]()
    pq.write_table(
        pa.table([paths, positions], schema=pa.schema(fields)),
        sink,
        row_group_size=_ROW_GROUP_ROWS,
        compression="zstd",
        use_dictionary=[DELETE_FILE_PATH.name],
        store_schema=False,
        metadata_collector=footers,
    )
    data, location = sink.getvalue().to_pybytes(), names.delete_file("parquet")
    table.storage.write(location, data)
    # Readers that predate `referenced_data_file` find the data file by these bounds.
    bounds = {
        name: {DELETE_FILE_PATH.id: file.path.encode(), DELETE_POS.id: _long(position)}
        for name, position in (("lower_bounds", bitmap.min()), ("upper_bounds", bitmap.max()))
    }
    return _entry(file, location, "PARQUET", len(bitmap), len(data)) | bounds | _counts(footers[0])


def _counts(footer: Any) -> dict[str, dict[int, int]]:
    ids = (DELETE_FILE_PATH.id, DELETE_POS.id)
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    sizes = [sum(group.column(at).total_compressed_size for group in groups) for at in (0, 1)]
    return {
        "column_sizes": dict(zip(ids, sizes, strict=True)),
        "value_counts": dict.fromkeys(ids, footer.num_rows),
        "null_value_counts": dict.fromkeys(ids, 0),
        "nan_value_counts": {},
    }


def _long(value: int) -> bytes:
    return values.to_bytes(types.LONG, value)


def _entry(file: DataFile, location: str, format: str, rows: int, size: int) -> dict[str, Any]:
    """A delete lies in its data file's partition, under that file's spec."""
    return {
        "content": layouts.POSITION_DELETES,
        "file_path": location,
        "file_format": format,
        "spec_id": file.spec.id,
        "partition": tuple(file.partition[field.field_id] for field in file.spec.fields),
        "record_count": rows,
        "file_size_in_bytes": size,
        "referenced_data_file": file.path,
    }
