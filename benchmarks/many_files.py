"""An unpartitioned table of very many files, of which only those that will be read exist."""

import io
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.tables import SNAPSHOT_ID, create, publish
from nunatak.iceberg.avro import AvroFile
from nunatak.iceberg.conversion import FIELD_ID_KEY
from nunatak.iceberg.entries import entries_from_rows
from nunatak.iceberg.manifest_writer import write_manifest

ROWS_PER_FILE = 100
NAMES = ["id", *(f"c{number}" for number in range(1, 20))]
_FILES_PER_MANIFEST = 5_000
_ENTRIES_PER_BLOCK = 100  # about 64 kB, as the Java library writes them
_NUMBER = b"########"
_SYNC_SIZE = 16


def build(folder: Path, files: int, ids: Iterable[int]) -> str:
    """A table in which each file has its own range of `id`. Gives its metadata file."""
    table = create(folder, f"CREATE TABLE t ({', '.join(f'{name} BIGINT' for name in NAMES)})")
    metadata, fields = table.metadata, range(1, len(NAMES) + 1)
    path = f"{folder}/{_NUMBER.decode()}.parquet"
    for number in {id // ROWS_PER_FILE for id in ids}:
        size = _write_data(path.replace(_NUMBER.decode(), f"{number:08}"), number)

    # One entry is written with marks for its path and bounds. The others are copies of its bytes.
    entry = {
        "file_path": path,
        "file_format": "PARQUET",
        "record_count": ROWS_PER_FILE,
        "file_size_in_bytes": size,
        "column_sizes": dict.fromkeys(fields, 900),
        "value_counts": dict.fromkeys(fields, ROWS_PER_FILE),
        "null_value_counts": dict.fromkeys(fields, 0),
        "lower_bounds": {id: b"lower%03d" % id for id in fields},
        "upper_bounds": {id: b"upper%03d" % id for id in fields},
        "split_offsets": [4],
    }
    entries = entries_from_rows([entry], metadata.partition_type(metadata.spec))
    location = f"{folder}/model.avro"
    model = write_manifest(table.storage, location, metadata, metadata.spec, entries, SNAPSHOT_ID)
    data = Path(location).read_bytes()
    sync = data[-_SYNC_SIZE:]
    header = data[: data.index(sync) + _SYNC_SIZE]
    [(_, record)] = AvroFile(data).blocks()

    manifests = []
    for first in range(0, files, _FILES_PER_MANIFEST):
        records = _copies(record, np.arange(first, min(first + _FILES_PER_MANIFEST, files)))
        location = f"{folder}/{first}.avro"
        length = Path(location).write_bytes(header + _blocks(records, sync))
        counts = {
            "added_files_count": len(records),
            "added_rows_count": len(records) * ROWS_PER_FILE,
        }
        manifests.append(replace(model, path=location, length=length, **counts))
    return publish(table, manifests)


def starts(numbers: Any, field_id: int) -> Any:
    """The least value of a column in each file: in order for `id`, and scattered for the rest."""
    return numbers * ROWS_PER_FILE if field_id == 1 else numbers * 2654435761 * field_id % 10**6


def _write_data(path: str, number: int) -> int:
    fields = [
        pa.field(name, pa.int64(), metadata={FIELD_ID_KEY: str(id)})
        for id, name in enumerate(NAMES, 1)
    ]
    rows = np.arange(ROWS_PER_FILE)
    columns = [starts(np.array(number), id) + rows for id in range(1, len(fields) + 1)]
    # Without dictionaries or compression, every file has the size that its entry records.
    pq.write_table(
        pa.table(columns, pa.schema(fields)), path, use_dictionary=False, compression="none"
    )
    return Path(path).stat().st_size


def _copies(record: bytes, numbers: np.ndarray) -> np.ndarray:
    records = np.tile(np.frombuffer(record, np.uint8), (len(numbers), 1))

    def fill(mark: bytes, values: np.ndarray) -> None:
        at = record.rindex(mark)
        records[:, at : at + len(mark)] = values.view(np.uint8).reshape(-1, len(mark))

    fill(_NUMBER, np.strings.zfill(numbers.astype("S8"), 8))
    for id in range(1, len(NAMES) + 1):
        fill(b"lower%03d" % id, starts(numbers, id))
        fill(b"upper%03d" % id, starts(numbers, id) + ROWS_PER_FILE - 1)
    return records


def _blocks(records: np.ndarray, sync: bytes) -> bytes:
    stream = io.BytesIO()
    for first in range(0, len(records), _ENTRIES_PER_BLOCK):
        block = records[first : first + _ENTRIES_PER_BLOCK]
        fastavro.schemaless_writer(stream, "long", len(block))
        fastavro.schemaless_writer(stream, "bytes", zlib.compress(block.tobytes(), 1, wbits=-15))
        stream.write(sync)
    return stream.getvalue()
