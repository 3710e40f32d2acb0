"""What deleted rows cost a scan."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from pyroaring import BitMap64

import nunatak
from benchmarks.figures import THREADS, Figure, Time, check, in_turns, timed
from benchmarks.tables import SNAPSHOT_ID, create, publish
from nunatak.iceberg import layouts
from nunatak.iceberg.entries import entries_from_rows
from nunatak.iceberg.manifest_writer import write_manifest
from nunatak.iceberg.puffin import deletion_vector_blob, write_puffin
from nunatak.iceberg.schema import POS
from nunatak.scan.table import IcebergTable

_FILES, _ROWS_PER_FILE = 8, 2_000_000
_DELETED = 0.1
_INSERT = """
    INSERT INTO t SELECT i, i * 2654435761 % 1000003 % 100, i * 40503 % 999983 / 100,
        'store ' || i * 2654435761 % 1000003 % 50
    FROM range({}, {}) AS r(i)
"""
_QUERY = "SELECT store, sum(id) AS ids, sum(quantity), avg(price) FROM {} GROUP BY store"


def deletion_vectors(folder: Path) -> Iterator[Figure]:
    """A scan with 10% of rows deleted by deletion vectors, beside a clean scan."""
    table = create(
        folder,
        "CREATE TABLE t (id BIGINT, quantity INT, price DOUBLE, store VARCHAR) "
        "TBLPROPERTIES ('format-version' = '3')",
        *(_INSERT.format(n * _ROWS_PER_FILE, (n + 1) * _ROWS_PER_FILE) for n in range(_FILES)),
    )
    with_vectors, deleted_ids = delete_some(table)
    all_ids = _FILES * _ROWS_PER_FILE * (_FILES * _ROWS_PER_FILE - 1) // 2
    with nunatak.connect(threads=THREADS, cache_size=0) as con:
        con.register_iceberg("clean", table.metadata.file)
        con.register_iceberg("deleted", with_vectors)

        def scan(name: str, ids: int) -> Time:
            return timed(lambda: check(sum(con.sql(_QUERY.format(name))["ids"].to_pylist()), ids))

        deleted, clean = in_turns(
            11, lambda: scan("deleted", all_ids - deleted_ids), lambda: scan("clean", all_ids)
        )
    yield Figure("with vectors", deleted, "clean", clean, 1.2)


def delete_some(table: IcebergTable) -> tuple[str, int]:
    """A version of the table with rows deleted at random, and the sum of their ids."""
    metadata, random = table.metadata, np.random.default_rng(0)
    entries, deleted_ids = [], 0
    paths = [p for group in table.files.all_data() for p in group.entries["file_path"].to_pylist()]
    for path in paths:
        ids = pq.read_table(table.storage.resolve(path), columns=["id"])["id"].to_numpy()
        positions = np.flatnonzero(random.random(len(ids)) < _DELETED)
        deleted_ids += int(ids[positions].sum())
        blob = deletion_vector_blob(BitMap64(positions.tolist()).serialize())
        description = {
            "type": "deletion-vector-v1",
            "fields": [POS.id],
            "snapshot-id": -1,
            "sequence-number": -1,
            "properties": {"referenced-data-file": path, "cardinality": str(len(positions))},
        }
        written = write_puffin(table.storage, f"{path}.puffin", [(description, blob)])
        entries.append(
            {
                "content": layouts.POSITION_DELETES,
                "file_path": f"{path}.puffin",
                "file_format": "PUFFIN",
                "record_count": len(positions),
                "file_size_in_bytes": written.size,
                "referenced_data_file": path,
                "content_offset": written.offsets[0],
                "content_size_in_bytes": len(blob),
            }
        )
    rows = entries_from_rows(entries, metadata.partition_type(metadata.spec))
    location = f"{metadata.location}/metadata/vectors.avro"
    vectors = write_manifest(table.storage, location, metadata, metadata.spec, rows, SNAPSHOT_ID)
    return publish(table, [*table.files.manifests, vectors]), deleted_ids


BENCHMARKS = {"deletion-vectors": deletion_vectors}
