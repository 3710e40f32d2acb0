"""ANALYZE: sketches that DataSketches reads, in files that PyIceberg reads."""

import json
import random
import struct
from pathlib import Path

import datasketches
import mmh3
import pyarrow as pa
import pytest
from pyiceberg.table import StaticTable

import nunatak
from nunatak.iceberg import arrays, values
from nunatak.iceberg.puffin import read_blobs, write_puffin
from nunatak.iceberg.theta import BLOB_TYPE, ThetaSketch
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage
from nunatak_sql.errors import BindError, NotSupportedError, ProgrammingError, TableNotFoundError

ROWS = "SELECT i AS a, i % 7 AS b, [i] AS c FROM range(100) AS r(i)"


@pytest.fixture
def lake(tmp_path):
    with nunatak.connect(tmp_path) as con:
        con.sql(f"CREATE TABLE t AS {ROWS}")
        yield con


def current(folder, name="t"):
    return IcebergTable.open(name, str(max(folder.glob(f"*/{name}/*/*.metadata.json"))), Storage())


def distinct(folder):
    table = current(folder)
    return [table.column_statistics(at).distinct for at in range(len(table.schema.fields))]


def blobs(table):
    return read_blobs(table.storage, table.metadata.json["statistics"][-1]["statistics-path"])


def sketched(items):
    sketch = ThetaSketch()
    for start in range(0, len(items), 7_000):
        sketch.update(pa.array(items).slice(start, 7_000))
    return sketch


@pytest.mark.parametrize("count", [0, 1, 2, 4096])
@pytest.mark.parametrize("make", [int, lambda n: "é" * (n % 40) + str(n)])
def test_an_exact_sketch_is_that_of_datasketches(count, make):
    items = [make(n) for n in range(count)]
    theirs = datasketches.update_theta_sketch()
    for item in items:
        theirs.update(item)
    ours = sketched(items * 2)
    read = datasketches.compact_theta_sketch.deserialize(ours.to_bytes())
    assert (list(read), read.is_empty()) == (sorted(theirs), not count)
    assert ours.estimate() == read.get_estimate() == count


def test_a_large_sketch_merges_with_one_of_datasketches():
    items = random.Random(0).sample(range(10**9), 50_000)
    ours, theirs = sketched(items), datasketches.update_theta_sketch()
    for item in items:
        theirs.update(item)
    read = datasketches.compact_theta_sketch.deserialize(ours.to_bytes())
    union = datasketches.theta_union()
    union.update(read)
    union.update(theirs)
    assert ours.estimate() == round(read.get_estimate()) == pytest.approx(50_000, rel=0.05)
    assert union.get_result().get_estimate() == pytest.approx(ours.estimate(), rel=0.001)


def test_each_type_is_hashed_as_its_serialised_bytes(tmp_path):
    columns = [
        *(f"(i * 64)::{type}" for type in ("INT", "BIGINT", "FLOAT", "DOUBLE", "VARCHAR")),
        *("i > 0", "(i * 0.64)::DECIMAL(9, 2)", "(i * 10 ** 25)::DECIMAL(38, 0)", "NULL::INT"),
        *("DATE '2000-01-01' + i::INT", "TIME '01:02:03'", "TIMESTAMPTZ '2000-01-01 00:00:00Z'"),
        *("'\\xFF\\x00'::BLOB", "'f79c3e09-677c-4bbd-a479-3f349cb785e7'::UUID"),
        "CASE WHEN i > 1 THEN 'a' WHEN i > 0 THEN '' END",
    ]
    items = ", ".join(f"{column} AS c{n}" for n, column in enumerate(columns))
    with nunatak.connect(tmp_path) as con:
        con.sql(f"CREATE TABLE t AS SELECT {items} FROM range(-5, 5) AS r(i); ANALYZE t")
        rows = con.sql("FROM t")
    table = current(tmp_path)
    for field, column, (blob, data) in zip(table.schema.fields, rows, blobs(table), strict=True):
        present = [value for value in arrays.to_values(column) if value is not None]
        keys = {values.to_bytes(field.type, value) for value in present} - {b""}
        expected = sorted(mmh3.hash64(key, 9001, signed=False)[0] >> 1 for key in keys)
        assert list(datasketches.compact_theta_sketch.deserialize(data)) == expected, field
        assert (blob["fields"], blob["properties"]) == ([field.id], {"ndv": str(len(keys))})


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("", [100, 7, None]),
        ("COMPUTE STATISTICS", [100, 7, None]),
        ("COMPUTE STATISTICS FOR ALL COLUMNS", [100, 7, None]),
        ("COMPUTE STATISTICS FOR COLUMNS B, b", [None, 7, None]),
        ("(a)", [100, None, None]),
    ],
)
def test_forms(lake, tmp_path, rest, expected):
    lake.sql(f"ANALYZE TABLE t {rest}")
    assert distinct(tmp_path) == expected


def test_pyiceberg_reads_the_result(lake, tmp_path):
    lake.sql("ANALYZE t")
    theirs = StaticTable.from_metadata(current(tmp_path).metadata.file)
    [file] = theirs.metadata.statistics
    assert file.snapshot_id == theirs.current_snapshot().snapshot_id
    assert [blob.properties["ndv"] for blob in file.blob_metadata] == ["100", "7"]
    data = Storage().read(file.statistics_path)
    assert len(data) == file.file_size_in_bytes
    footer = data[-file.file_footer_size_in_bytes :]
    assert footer[:4] == b"PFA1" and struct.unpack("<i", footer[-12:-8]) == (len(footer) - 16,)
    assert len(theirs.scan().to_arrow()) == 100


def test_each_column_has_its_nearest_estimate(lake, tmp_path):
    lake.sql("ANALYZE t; INSERT INTO t VALUES (-1, -1, [])")
    assert distinct(tmp_path) == [100, 7, None]
    lake.sql("ANALYZE t (b)")
    assert distinct(tmp_path) == [100, 8, None]


def test_other_blobs_are_kept(lake, tmp_path):
    lake.sql("ANALYZE t (a)")
    table = current(tmp_path)
    [(ours, _)] = before = blobs(table)
    foreign = {**ours, "type": "histogram", "compression-codec": "zstd", "unheard-of": 1}
    stale = {**ours, "fields": [2], "properties": {"ndv": "999"}}
    path = table.metadata.json["statistics"][0]["statistics-path"]
    table.storage.delete(path)
    write_puffin(table.storage, path, [(foreign, b"opaque"), (stale, b"old"), *before])
    lake.sql("ANALYZE t (b)")
    after = blobs(current(tmp_path))
    assert [(blob["type"], blob["fields"]) for blob, _ in after] == [
        (BLOB_TYPE, [2]),
        ("histogram", [1]),
        (BLOB_TYPE, [1]),
    ]
    assert after[1] == ({**foreign, "offset": after[1][0]["offset"], "length": 6}, b"opaque")
    assert len(json.loads(Path(current(tmp_path).metadata.file).read_text())["statistics"]) == 1
    assert distinct(tmp_path) == [100, 7, None]


def test_in_a_transaction_beside_another_writer(lake, tmp_path):
    lake.sql("BEGIN; ANALYZE t; ROLLBACK")
    assert not list(tmp_path.glob("**/*.stats"))
    lake.sql("BEGIN; ANALYZE t (a); ANALYZE t (b); INSERT INTO t VALUES (-1, -1, [])")
    with pytest.raises(NotSupportedError, match="uncommitted"):
        lake.sql("ANALYZE t")
    with nunatak.connect(tmp_path) as other:
        other.sql("INSERT INTO t VALUES (-2, -2, [])")
    lake.sql("COMMIT")
    assert distinct(tmp_path) == [100, 7, None]
    assert len(lake.sql("FROM t")) == 102


def test_a_table_without_a_snapshot_is_left_alone(lake, tmp_path):
    lake.sql("CREATE TABLE e (a INT); ANALYZE e")
    assert "statistics" not in current(tmp_path, "e").metadata.json


@pytest.mark.parametrize(
    ("sql", "error", "message"),
    [
        ("ANALYZE", NotSupportedError, "all tables"),
        ("ANALYZE nowhere", TableNotFoundError, "nowhere"),
        ("ANALYZE frame", ProgrammingError, "registered"),
        ("ANALYZE t (d)", BindError, 'no column "d"'),
        ("ANALYZE t (c)", NotSupportedError, 'column "c"'),
        ("ANALYZE TABLE t COMPUTE STATISTICS NOSCAN", NotSupportedError, "NOSCAN"),
        ("ANALYZE TABLE t PARTITION (a) COMPUTE STATISTICS", NotSupportedError, "PARTITION"),
    ],
)
def test_refusals(lake, sql, error, message):
    lake.register("frame", pa.table({"a": [1]}))
    with pytest.raises(error, match=message):
        lake.sql(sql)
