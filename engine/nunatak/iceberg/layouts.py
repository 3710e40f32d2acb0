"""The records of manifest lists and manifests, in each format version."""

from nunatak.iceberg.types import (
    BINARY,
    BOOLEAN,
    INT,
    LONG,
    STRING,
    Field,
    IcebergType,
    ListType,
    MapType,
    StructType,
)

LATEST = 3
BLOCK_SIZE = 64 * 2**20  # version 1 asks for this number, and nothing reads it

# The status of an entry.
EXISTING, ADDED, DELETED = 0, 1, 2
# The content of a file. A manifest's is DATA or DELETES.
DATA, POSITION_DELETES, EQUALITY_DELETES = 0, 1, 2
DELETES = 1


def _list(id: int, element: IcebergType) -> ListType:
    return ListType(Field(id, "element", element, True))


def _by_column(key_id: int, value: IcebergType) -> MapType:
    return MapType(Field(key_id, "key", INT, True), Field(key_id + 1, "value", value, True))


METRICS = (
    Field(108, "column_sizes", _by_column(117, LONG)),
    Field(109, "value_counts", _by_column(119, LONG)),
    Field(110, "null_value_counts", _by_column(121, LONG)),
    Field(137, "nan_value_counts", _by_column(138, LONG)),
    Field(125, "lower_bounds", _by_column(126, BINARY)),
    Field(128, "upper_bounds", _by_column(129, BINARY)),
)
_SUMMARY = StructType(
    (
        Field(509, "contains_null", BOOLEAN, True),
        Field(518, "contains_nan", BOOLEAN),
        Field(510, "lower_bound", BINARY),
        Field(511, "upper_bound", BINARY),
    )
)


def manifest_list_record(version: int) -> StructType:
    counted = version > 1
    return _record(
        version,
        (1, Field(500, "manifest_path", STRING, True)),
        (1, Field(501, "manifest_length", LONG, True)),
        (1, Field(502, "partition_spec_id", INT, True)),
        (2, Field(517, "content", INT, True)),
        (2, Field(515, "sequence_number", LONG, True)),
        (2, Field(516, "min_sequence_number", LONG, True)),
        (1, Field(503, "added_snapshot_id", LONG, True)),
        (1, Field(504, "added_files_count", INT, counted)),
        (1, Field(505, "existing_files_count", INT, counted)),
        (1, Field(506, "deleted_files_count", INT, counted)),
        (1, Field(512, "added_rows_count", LONG, counted)),
        (1, Field(513, "existing_rows_count", LONG, counted)),
        (1, Field(514, "deleted_rows_count", LONG, counted)),
        (1, Field(507, "partitions", _list(508, _SUMMARY))),
        (1, Field(519, "key_metadata", BINARY)),
        (3, Field(520, "first_row_id", LONG)),
    )


def data_file_record(version: int, partition: StructType) -> StructType:
    block_size = [(1, Field(105, "block_size_in_bytes", LONG, True))] if version == 1 else []
    return _record(
        version,
        (2, Field(134, "content", INT, True)),
        (1, Field(100, "file_path", STRING, True)),
        (1, Field(101, "file_format", STRING, True)),
        (1, Field(102, "partition", partition, True)),
        (1, Field(103, "record_count", LONG, True)),
        (1, Field(104, "file_size_in_bytes", LONG, True)),
        *block_size,
        *((1, metric) for metric in METRICS),
        (1, Field(131, "key_metadata", BINARY)),
        (1, Field(132, "split_offsets", _list(133, LONG))),
        (2, Field(135, "equality_ids", _list(136, INT))),
        (1, Field(140, "sort_order_id", INT)),
        (3, Field(142, "first_row_id", LONG)),
        (2, Field(143, "referenced_data_file", STRING)),
        (3, Field(144, "content_offset", LONG)),
        (3, Field(145, "content_size_in_bytes", LONG)),
    )


def entry_record(version: int, partition: StructType) -> StructType:
    return _record(
        version,
        (1, Field(0, "status", INT, True)),
        (1, Field(1, "snapshot_id", LONG, version == 1)),
        (2, Field(3, "sequence_number", LONG)),
        (2, Field(4, "file_sequence_number", LONG)),
        (1, Field(2, "data_file", data_file_record(version, partition), True)),
    )


def _record(version: int, *fields: tuple[int, Field]) -> StructType:
    return StructType(tuple(field for since, field in fields if since <= version))
