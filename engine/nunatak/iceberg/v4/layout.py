"""The record of a root or a leaf manifest, as the draft stores it and as we hold it.

In memory it is flat, and its columns have the names that those of earlier versions have.
"""

import pyarrow as pa

from nunatak.iceberg.conversion import to_arrow_field
from nunatak.iceberg.types import BINARY, INT, LONG, STRING, Field, ListType, StructType

# The status of an entry, beyond those of `iceberg.layouts`.
REPLACED, MODIFIED = 3, 4
# The content of an entry, likewise.
DATA_MANIFEST, DELETE_MANIFEST = 3, 4
# The `format_version` of a manifest of versions 1 to 3.
EARLIER = 0

PARTITION_ID, STATS_ID, COLUMN_FILES_ID, LEAF_BITMAP_ID = 102, 146, 158, 522
# The footer's key for what prunes a leaf and has no field in the draft: see `pointers`.
HINTS_KEY = b"nunatak.leaves"

COUNT_IDS = {
    "added_files_count": 504,
    "existing_files_count": 505,
    "deleted_files_count": 506,
    "replaced_files_count": 520,
    "modified_files_count": 524,
    "added_rows_count": 512,
    "existing_rows_count": 513,
    "deleted_rows_count": 514,
    "replaced_rows_count": 521,
    "modified_rows_count": 525,
}


def _struct(id: int, name: str, *fields: Field, required: bool = False) -> Field:
    return Field(id, name, StructType(fields), required)


_FIELDS = (
    _struct(
        147,
        "tracking",
        Field(0, "status", INT, True),
        Field(1, "snapshot_id", LONG),
        Field(3, "sequence_number", LONG),
        Field(4, "file_sequence_number", LONG),
        Field(5, "dv_snapshot_id", LONG),
        Field(142, "first_row_id", LONG),
        required=True,
    ),
    Field(134, "content_type", INT, True),
    Field(157, "format_version", INT, True),
    Field(100, "location", STRING, True),
    Field(101, "file_format", STRING, True),
    Field(103, "record_count", LONG, True),
    Field(104, "file_size_in_bytes", LONG, True),
    Field(141, "spec_id", INT),
    Field(140, "sort_order_id", INT),
    _struct(
        148,
        "deletion_vector",
        Field(155, "location", STRING, True),
        Field(144, "offset", LONG, True),
        Field(145, "size_in_bytes", LONG, True),
        Field(156, "cardinality", LONG, True),
    ),
    _struct(
        150,
        "manifest_info",
        *(Field(id, name, LONG, True) for name, id in COUNT_IDS.items()),
        Field(516, "min_sequence_number", LONG, True),
    ),
    Field(131, "key_metadata", BINARY),
    Field(132, "split_offsets", ListType(Field(133, "element", LONG, True))),
    Field(135, "equality_ids", ListType(Field(136, "element", INT, True))),
)
# With `partition` and `content_stats`, whose types depend on the table, these are all we write.
STORED = {field.name: to_arrow_field(field) for field in _FIELDS}

# The flat columns: each one's field id, and its type.
COLUMNS: dict[str, tuple[int, pa.DataType]] = {
    "status": (0, pa.int32()),
    "snapshot_id": (1, pa.int64()),
    "sequence_number": (3, pa.int64()),
    "file_sequence_number": (4, pa.int64()),
    "first_row_id": (142, pa.int64()),
    "content": (134, pa.int32()),
    "file_path": (100, pa.string()),
    "file_format": (101, pa.string()),
    "record_count": (103, pa.int64()),
    "file_size_in_bytes": (104, pa.int64()),
    "spec_id": (141, pa.int32()),
    "sort_order_id": (140, pa.int32()),
    "key_metadata": (131, pa.binary()),
    "split_offsets": (132, pa.list_(pa.int64())),
    "equality_ids": (135, pa.list_(pa.int32())),
    "vector_snapshot_id": (5, pa.int64()),
    "vector_path": (155, pa.string()),
    "vector_offset": (144, pa.int64()),
    "vector_size": (145, pa.int64()),
    "vector_rows": (156, pa.int64()),
}
VECTOR = ("vector_path", "vector_offset", "vector_size", "vector_rows")
