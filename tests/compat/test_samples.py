"""What a release wrote opens in every later one, with the same rows, and can be written to."""

import hashlib
import json
import re
import sqlite3
from contextlib import closing

import fastavro
import pyarrow.parquet as pq
import pytest

import nunatak
from compat import samples

ALL = sorted(samples.SAMPLES.glob("*/*.tar.xz"))


def name_of(sample):
    return sample.relative_to(samples.SAMPLES).as_posix()


@pytest.fixture(params=ALL, ids=name_of)
def sample(request, tmp_path):
    """A sample's archive. Its copy is in `tmp_path`."""
    samples.unpack(request.param, tmp_path)
    samples.mount(tmp_path)
    return request.param


def test_no_sample_is_rewritten_or_lost():
    lines = (samples.SAMPLES / "SHA256SUMS").read_text().splitlines()
    assert lines == [f"{hashlib.sha256(s.read_bytes()).hexdigest()}  {name_of(s)}" for s in ALL]


def as_text(con, table):
    con.register("result", table.rename_columns([f"c{n}" for n in range(table.num_columns)]))
    rows = con.sql("SELECT COLUMNS(*)::VARCHAR FROM result").to_pylist()
    return [" | ".join("NULL" if v is None else v for v in row.values()) for row in rows]


def test_rows_are_as_written_down_and_writes_work(sample, tmp_path):
    chapters = samples.chapters(sample, ".expected")
    assert [c.stem for c in chapters] == [c.stem for c in samples.chapters(sample, ".sql")] != []
    with nunatak.connect(tmp_path, threads=1) as con:
        for chapter in chapters:
            text = re.sub(r"(?m)^#.*\n", "", samples.text_of(chapter, sample))
            for case in text.strip().split("\n\n"):
                sql, _, expected = case.partition("\n----")
                rows, _, files = expected.partition("\n---- files read: ")
                result = con.sql(sql)
                assert not files or con.last_metrics.files_read == int(files), sql
                assert as_text(con, result) == rows.splitlines()[1:], sql


def tables(folder):
    """Each table's name and metadata file, read as any client of a JDBC catalog would."""
    with closing(sqlite3.connect(folder / "catalog.db")) as catalog:
        found = catalog.execute(
            "SELECT table_namespace || '.' || table_name, metadata_location FROM iceberg_tables "
            "WHERE iceberg_type IS NOT 'VIEW'"
        ).fetchall()
    assert found
    return [
        (name, folder / re.sub(f"^({samples.LAKE}|catalog:)/", "", path)) for name, path in found
    ]


def test_every_snapshot_reads_the_same_from_a_local_folder(sample, tmp_path):
    """Local files have a reader of their own."""
    with nunatak.connect(tmp_path, threads=1, cache_size=0) as con:
        for name, file in tables(tmp_path):
            con.register_iceberg("moved", file, moved_to=file.parents[1])
            for snapshot in json.loads(file.read_bytes())["snapshots"]:
                version = f"FOR VERSION AS OF {snapshot['snapshot-id']}"
                mounted, local = (con.sql(f"FROM {table} {version}") for table in (name, "moved"))
                assert mounted.schema == local.schema and local.num_rows
                assert sorted(map(repr, mounted.to_pylist())) == sorted(
                    map(repr, local.to_pylist())
                )


def test_statistics_are_read_and_extended(sample, tmp_path):
    def estimates():
        metadata = json.loads(dict(tables(tmp_path))["shop.orders"].read_bytes())
        (file,) = metadata["statistics"]
        return {blob["fields"][0]: blob["properties"]["ndv"] for blob in file["blob-metadata"]}

    assert estimates() == {1: "3", 3: "3"}
    with nunatak.connect(tmp_path) as con:
        con.sql("ANALYZE shop.orders (placed)")  # which copies the old file's sketches
    assert estimates() == {1: "3", 2: "2", 3: "3"}


def contents(path):
    """All that a file says, unpacked."""
    records = []
    if path.suffix == ".avro":
        with path.open("rb") as file:
            records = list(fastavro.reader(file))
    elif path.suffix == ".parquet":
        records = pq.ParquetFile(path).read().to_pylist()
    return repr([path.read_bytes(), records])


def test_no_real_location_is_recorded(sample, tmp_path):
    for path in tmp_path.rglob("*"):
        if path.is_file():
            text = contents(path).replace(samples.LAKE, "")
            assert not re.findall(r"file:|://|/(?:tmp|home|root|var|Users)/", text), path
