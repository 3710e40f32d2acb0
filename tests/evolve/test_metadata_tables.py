"""Metadata tables, against PyIceberg's."""

import random
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from nunatak.iceberg import arrays, types, values
from nunatak.scan.inspection.bounds import decode_bounds
from nunatak.scan.inspection.tables import METADATA_TABLES

FILE_COLUMNS = """content file_path file_format spec_id partition record_count file_size_in_bytes
    column_sizes value_counts null_value_counts nan_value_counts lower_bounds upper_bounds
    key_metadata split_offsets equality_ids sort_order_id first_row_id referenced_data_file
    content_offset content_size_in_bytes readable_metrics"""


def plain(value):
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        return dict(value)
    return value or None if isinstance(value, list) else value


def assert_agree(ours, theirs):
    """On all that PyIceberg gives, which is less than Spark."""
    if isinstance(theirs, dict) and all(isinstance(key, str) for key in theirs):
        for key in theirs.keys() - {"operation", "key_metadata"}:  # which Spark has elsewhere
            assert_agree(ours[key], theirs[key])
    else:
        assert ours == theirs


@pytest.fixture
def table(db):
    db("""CREATE TABLE t (id INT, p TEXT, d DATE, x DOUBLE, m DECIMAL(9, 2), ok BOOLEAN)
            PARTITIONED BY (p, month(d)) TBLPROPERTIES ('write.update.mode' = 'merge-on-read');
        INSERT INTO t VALUES (1, 'a', '2020-01-01', 1.5, -1.25, true),
            (2, 'a', '2020-01-09', 'nan', 300, false), (3, NULL, '1969-12-01', NULL, NULL, NULL);
        ALTER TABLE t CREATE BRANCH b RETAIN 1 DAYS WITH SNAPSHOT RETENTION 2 SNAPSHOTS;
        INSERT INTO t VALUES (4, 'b', '2021-01-01', 0, 0, true);
        UPDATE t SET x = 9 WHERE id = 1; DELETE FROM t WHERE p = 'b'""")
    return db.lake.theirs()


@pytest.mark.parametrize(
    "name",
    [
        *("snapshots", "history", "refs", "metadata_log_entries", "manifests", "all_manifests"),
        *("files", "data_files", "delete_files", "all_data_files", "entries", "partitions"),
    ],
)
def test_it_agrees_with_pyiceberg(db, table, name):
    def rows(result):
        keys = ("file_path", "path", "reference_snapshot_id", "name", "file", "snapshot_id")
        return sorted(
            map(plain, result.to_pylist()),
            key=lambda row: repr(
                [{**row, **row.get("data_file", {})}.get(key) for key in (*keys, "partition")]
            ),
        )

    if name == "entries":  # PyIceberg fails on the entry of a delete file without column sizes
        db("CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))")
        db("DELETE FROM t WHERE p IS NULL")
        table.refresh()
    ours, theirs = rows(db.con.sql(f"FROM t.{name}")), rows(getattr(table.inspect, name)())
    assert len(ours) == len(theirs) > 0
    for mine, other in zip(ours, theirs, strict=True):
        assert_agree(mine, other)


def test_columns_are_sparks(db, table):
    assert db.column("DESCRIBE t.files") == FILE_COLUMNS.split()
    assert db.column("SELECT operation FROM t.snapshots ORDER BY committed_at") == [
        *("append", "append", "overwrite", "delete")
    ]
    assert db("SELECT count(*) FROM t.files FOR VERSION AS OF 'b'") == [(2,)]
    assert db("SELECT data_file.partition.p FROM default.t.entries WHERE status = 2") == [("b",)]
    db.refuses("FROM t.refs FOR VERSION AS OF 'b'", "no other versions")


def test_an_empty_unpartitioned_table(db):
    db("CREATE TABLE t (id INT, s STRUCT(l INT[]))")
    for name in METADATA_TABLES:
        assert len(db(f"FROM t.{name}")) == (name == "metadata_log_entries")
    db("BEGIN; INSERT INTO t VALUES (1, {l: [5]}); ALTER TABLE t ALTER id TYPE BIGINT")
    assert db("SELECT record_count, file_count FROM t.partitions") == [(1, 1)]
    assert db("SELECT readable_metrics.id.upper_bound FROM t.files") == [(1,)]
    assert "partition" not in db.column("DESCRIBE t.files") + db.column("DESCRIBE t.partitions")


def test_a_real_table_of_the_name_comes_first(db):
    db("CREATE TABLE t (id INT); CREATE SCHEMA t; CREATE TABLE t.files AS SELECT 7 AS id")
    assert (db.ids("t.files"), db("FROM default.t.files")) == ([7], [(7,)])
    assert db("FROM main.t.files") == []


@pytest.mark.parametrize(
    ("type", "written_as", "samples"),
    [
        (types.LONG, types.INT, [-(2**31), -1, 0, 7]),
        (types.LONG, types.LONG, [-(2**63), 2**40]),
        (types.DOUBLE, types.FLOAT, [-0.5, 3.0]),
        (types.TIMESTAMP, types.DATE, [-1, 20000]),
        (types.BOOLEAN, types.BOOLEAN, [True, False]),
        (types.UUID, types.UUID, [bytes(range(16))]),
        (types.decimal(38, 1), types.decimal(38, 1), [Decimal("-12.8"), Decimal("12.8"), 10**36]),
    ],
)
def test_bounds_decode_as_single_values_do(type, written_as, samples):
    encoded = [None, *(values.to_bytes(written_as, value) for value in samples), None]
    expected = [data and values.from_bytes(type, data) for data in encoded]
    assert arrays.to_values(decode_bounds(pa.array(encoded, pa.binary()), type)) == expected
    rng = random.Random(0)
    noise = pa.array([rng.randbytes(rng.randrange(20)) for _ in range(200)], pa.binary())
    assert len(decode_bounds(noise.slice(3), type)) == 197


@pytest.mark.parametrize("name", ["changes", "position_deletes"])
def test_sparks_other_tables_are_refused_by_name(db, name):
    db("CREATE TABLE plain (id INT)")
    db.refuses(f"FROM plain.{name}", f"metadata table {name} is not supported")
