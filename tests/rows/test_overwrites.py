"""Overwrites, upserts, CREATE OR REPLACE, `Connection.write`, branches and others' tables."""

import pandas as pd
import pyarrow as pa
import pytest
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType, NestedField, StringType

import nunatak
from nunatak.iceberg import layouts
from nunatak.write.file_change import FileChange
from support import duck as oracle
from support.changes import COPY, MERGE, assert_true_totals, live_entries, properties, rows, summary
from support.lake import T, failing_after

FILL = "CREATE TABLE t (id INT, k TEXT) {} AS VALUES (1, 'a'), (2, 'b'), (3, NULL)"
A, B, N = (1, "a"), (2, "b"), (3, None)


@pytest.mark.parametrize(
    ("mode", "sql", "expected"),
    [
        ("static", "INSERT OVERWRITE t VALUES (7, 'a')", [(7, "a")]),
        ("static", "INSERT OVERWRITE TABLE t FROM t WHERE false", []),
        ("static", "INSERT OVERWRITE t SELECT id + 6, k FROM t WHERE id = 1", [(7, "a")]),
        ("static", "INSERT OVERWRITE t PARTITION (k = 'a') VALUES (7)", [B, N, (7, "a")]),
        ("static", "INSERT OVERWRITE t PARTITION (k = NULL) (id) SELECT 7", [A, B, (7, None)]),
        ("static", "INSERT OVERWRITE t PARTITION (k) VALUES (7, 'a')", [(7, "a")]),
        ("dynamic", "INSERT OVERWRITE t VALUES (7, 'a'), (8, NULL)", [B, (7, "a"), (8, None)]),
        ("dynamic", "INSERT OVERWRITE t FROM t WHERE false", [A, B, N]),
        ("static", "INSERT INTO t PARTITION (k = 'a') VALUES (7)", [A, B, N, (7, "a")]),
        ("static", "INSERT INTO t REPLACE WHERE k < 'b' VALUES (7, 'a')", [B, N, (7, "a")]),
        ("static", "TRUNCATE t PARTITION (k = 'b')", [A, N]),
    ],
)
def test_overwrites(lake, con, mode, sql, expected):
    con.sql(FILL.format("PARTITIONED BY (k)"))
    con.sql(f"SET spark.sql.sources.partitionOverwriteMode = {mode}")
    con.sql(sql)
    assert rows(con) == expected
    assert lake.read_ids() == [id for id, _ in expected]
    assert len(lake.metadata().snapshots) <= 2
    assert_true_totals(lake)


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO t VALUES (2, 'x'), (4, 'y') ON CONFLICT (id) DO NOTHING",
        "INSERT INTO t VALUES (2, 'x'), (4, 'y') ON CONFLICT DO UPDATE SET k = k || excluded.k",
        "INSERT INTO t AS o SELECT range, 'x' FROM range(5) "
        "ON CONFLICT (id) DO UPDATE SET k = excluded.k WHERE o.k <> 'a'",
        "INSERT OR IGNORE INTO t VALUES (2, 'x'), (4, 'y')",
        "INSERT OR REPLACE INTO t VALUES (2, 'x'), (4, 'y')",
        "INSERT OR REPLACE INTO t BY NAME SELECT 'x' AS k, 3 AS id",
    ],
)
def test_upserts_on_identifier_fields_agree_with_duckdb(lake, con, duck, sql):
    fields = NestedField(1, "id", LongType(), required=True), NestedField(2, "k", StringType())
    lake.pyiceberg.create_namespace("default")
    lake.pyiceberg.create_table("default.t", Schema(*fields, identifier_field_ids=[1]))
    duck.execute("CREATE TABLE t (id BIGINT PRIMARY KEY, k TEXT)")
    for each in ("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL)", sql):
        assert rows(con, each) == duck.execute(each).fetchall()
    oracle.assert_same(con, duck, "FROM t")


@pytest.mark.parametrize(
    ("term", "one", "other"),
    [
        ("k", "1.50::DECIMAL(5, 2)", "-2"),
        ("k", "'nan'::DOUBLE", "0"),
        ("k", "'00000000-0000-0000-0000-000000000001'::UUID", "NULL"),
        ("day(k)", "TIMESTAMP '1969-12-31 23:00'", "'1970-01-01'"),
        ("truncate(2, k)", "'ab''c'", "'b'"),
    ],
)
def test_partition_values_and_keys_of_each_kind(lake, con, term, one, other):
    values = f"(VALUES (1, {one}), (2, {one}), (3, {other})) v(id, k)"
    con.sql(f"CREATE TABLE t PARTITIONED BY ({term}) {properties(2, MERGE)} AS FROM {values}")
    con.sql(f"MERGE INTO t USING (SELECT 1 id, {one} k) USING (id, k) WHEN MATCHED THEN DELETE")
    assert rows(con, "SELECT id FROM t ORDER BY id") == [(2,), (3,)]
    con.sql(f"SET partition_overwrite_mode = dynamic; INSERT OVERWRITE t VALUES (4, {one})")
    assert rows(con, "SELECT id FROM t ORDER BY id") == [(3,), (4,)]
    assert (summary(lake)["changed-partition-count"], summary(lake)["total-delete-files"]) == (
        "1",
        "0",
    )


def test_write_appends_replaces_and_upserts(lake, con):
    assert con.write("t", pa.table({"id": [1, 2], "k": ["a", "b"], "n": [0, 0]})) == 2
    assert con.write("default.t", pd.DataFrame({"K": ["c"], "id": ["3"]})) == 1
    assert con.write("t", pa.table({"n": [0], "k": ["d"], "id": [4]}).to_reader()) == 1
    assert con.write("t", pa.table({"id": [1, 5], "k": ["A", "E"]}).to_reader(), "upsert", on="id")
    assert rows(con) == [(1, "A", 0), (2, "b", 0), (3, "c", None), (4, "d", 0), (5, "E", None)]
    assert con.write("t", con.stream("FROM t WHERE id < 3"), "replace") == 2
    assert con.write("t", con.stream("SELECT id, k, 9 AS n FROM t"), "upsert", on=["id", "k"]) == 2
    assert rows(con) == [(1, "A", 9), (2, "b", 9)]
    assert lake.read_ids() == [1, 2]


def broken_stream():
    data = pa.table({"id": pa.array([7], pa.int32()), "k": ["x"]})
    batches = failing_after(data.to_batches(), OSError("the pipe broke"))
    return pa.RecordBatchReader.from_batches(data.schema, batches)


@pytest.mark.parametrize(
    ("data", "arguments", "error", "message"),
    [
        ({"id": [7, 7]}, {"mode": "upsert", "on": "id"}, nunatak.DataError, "id = 7 more than"),
        ({"k": ["z", "z"]}, {"mode": "upsert", "on": "k"}, nunatak.DataError, "more than once"),
        ({"k": ["a"]}, {"mode": "upsert", "on": "id"}, nunatak.BindError, "lack the key"),
        ({"id": [7]}, {"mode": "upsert"}, nunatak.BindError, "no identifier fields"),
        ({"id": [7]}, {"mode": "merge"}, nunatak.ProgrammingError, "mode must be"),
        ({"id": [7]}, {"on": "id"}, nunatak.ProgrammingError, "only for"),
        ({"di": [7]}, {"mode": "replace"}, nunatak.ColumnNotFoundError, '"di"'),
        (None, {"mode": "replace"}, nunatak.OperationalError, "the pipe broke"),
    ],
)
def test_a_bad_write_changes_nothing(lake, con, data, arguments, error, message):
    con.sql(FILL.format(""))
    before = lake.files()
    with pytest.raises(error, match=message):
        con.write("t", pa.table(data) if data else broken_stream(), **arguments)
    assert lake.files() == before


@pytest.mark.parametrize("version", [1, 2, 3])
def test_replacing_a_table_keeps_its_history(lake, con, duck_iceberg, version):
    con.sql(FILL.format(f"PARTITIONED BY (k) {properties(version, COPY)}"))
    first = lake.metadata()
    con.sql(
        "CREATE OR REPLACE TABLE t PARTITIONED BY (bucket(2, id)) SORTED BY (k) "
        "TBLPROPERTIES ('new' = 'yes') AS SELECT [k] AS l, id, id * 1.5 AS k FROM t WHERE id < 3"
    )
    now = lake.metadata()
    assert (now.uuid, now.format_version) == (first.uuid, version)
    assert {"new", "write.merge.mode"} <= now.properties.keys()
    assert rows(con, f"FROM t VERSION AS OF {first.current_snapshot.id} ORDER BY id") == [A, B, N]
    assert lake.read_ids() == [1, 2]
    oracle.assert_answer(con.sql("FROM t"), duck_iceberg, f"FROM {lake.duck_scan()}")
    con.sql("REPLACE TABLE t (id INT); INSERT INTO t VALUES (5)")
    assert rows(con) == [(5,)]


def test_a_failed_replacement_leaves_the_transaction_as_it_was(con):
    con.sql(FILL.format("").replace("CREATE", "CREATE OR REPLACE") + "; BEGIN")
    with pytest.raises(nunatak.DataError):
        con.sql("CREATE OR REPLACE TABLE t AS SELECT k::INT AS x FROM t")
    with pytest.raises(nunatak.TableNotFoundError):
        con.sql("REPLACE TABLE u (id INT)")
    con.sql("COMMIT")
    assert rows(con) == [A, B, N]


@pytest.mark.parametrize("mode", [COPY, MERGE])
def test_a_branch_is_changed_apart_from_main(lake, con, mode):
    con.sql(FILL.format(properties(3, mode)))
    head = lake.metadata().current_snapshot.id
    con.sql("ALTER TABLE t CREATE BRANCH x RETAIN 2 DAYS; ALTER TABLE t CREATE TAG v")
    con.sql("DELETE FROM t WHERE id = 1")
    con.sql("INSERT INTO t.branch_x VALUES (4, 'd'); DELETE FROM default.t.branch_x WHERE id = 2")
    con.sql("UPDATE t.branch_x SET k = 'c' WHERE t.id = 3")
    con.write("t.branch_x", pa.table({"id": [4], "k": ["e"]}), "upsert", on="id")
    assert rows(con, "FROM t VERSION AS OF 'x' ORDER BY id") == [A, (3, "c"), (4, "e")]
    assert rows(con) == [B, N]
    assert lake.metadata().json["refs"]["x"]["max-ref-age-ms"] == 2 * 86_400_000
    with pytest.raises(nunatak.ProgrammingError, match="it is a tag"):
        con.sql("TRUNCATE t.branch_v")
    assert lake.metadata().refs["v"].snapshot_id == head


def test_a_delete_is_filed_under_the_spec_of_its_data_file(lake, con, duck_iceberg):
    data = pa.table({"id": [1, 2, 3, 4], "k": ["a", "a", "b", "b"]})
    lake.pyiceberg.create_namespace("default")
    modes = {f"write.{command}.mode": MERGE for command in ("delete", "update")}
    table = lake.pyiceberg.create_table("default.t", data.schema, properties=modes)
    table.append(data)
    with table.update_spec() as spec:
        spec.add_field("k", IdentityTransform(), "k")
    table.append(data)
    con.sql("UPDATE t SET id = 9 WHERE id = 1")
    deletes = [entry.data_file for entry in live_entries(lake) if entry.data_file.content]
    assert sorted((file.spec_id, len(file.partition)) for file in deletes) == [(0, 0), (1, 1)]
    assert all(file.value_counts and file.column_sizes for file in deletes)
    con.sql("SET partition_overwrite_mode = dynamic")
    with pytest.raises(nunatak.NotSupportedError, match="earlier partition spec"):
        con.sql("INSERT OVERWRITE t VALUES (5, 'b')")
    con.sql("INSERT OVERWRITE t PARTITION (k = 'b') VALUES (5)")
    lake.theirs().append(data.slice(0, 1))
    assert [id for id, _ in rows(con)] == lake.read_ids() == [1, 2, 2, 5, 9, 9]
    oracle.assert_answer(con.sql("FROM t"), duck_iceberg, f"FROM {lake.duck_scan()}")


@pytest.mark.parametrize("mode", [COPY, MERGE])
def test_rows_that_equality_deletes_hide_stay_hidden(lake, con, mode):
    con.sql(FILL.format(properties(2, mode)))
    with lake.begin() as transaction, transaction.editing(T) as edit:
        [keys] = edit.write_data(pa.table({"id": [2], "k": [""]}).to_batches())
        delete = {**keys, "content": layouts.EQUALITY_DELETES, "equality_ids": [1]}
        edit.change_files(FileChange(added=[delete]))
    assert rows(con, "UPDATE t SET id = 2 WHERE id < 3") == [(1,)]
    assert rows(con) == [(2, "a"), N]
    assert_true_totals(lake)
    assert rows(con, "TRUNCATE t") == [(2,)]
    assert summary(lake)["total-delete-files"] == "0"


def test_a_file_that_is_listed_twice_goes_whole_or_not_at_all(lake, con):
    con.sql("CREATE TABLE t (id INT)")
    with lake.begin() as transaction, transaction.editing(T) as edit:
        entries = edit.write_data(pa.table({"id": [1, 2]}).to_batches())
        edit.change_files(FileChange(added=entries))
    with lake.begin() as transaction, transaction.editing(T) as edit:
        edit.change_files(FileChange(added=entries))
    with pytest.raises(nunatak.NotSupportedError, match="more than once"):
        con.sql("DELETE FROM t WHERE id = 1")
    assert rows(con, "DELETE FROM t WHERE id < 3") == [(4,)]
    assert rows(con) == []


def test_changes_go_on_through_upgrades_and_new_columns(lake, con, duck_iceberg):
    upgrade = "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '{}')"
    con.sql(f"CREATE TABLE t {properties(1, MERGE)} AS SELECT range::INT AS id FROM range(6)")
    con.sql(f"DELETE FROM t WHERE id = 0; {upgrade.format(2)}; DELETE FROM t WHERE id = 1")
    con.sql(
        f"BEGIN; {upgrade.format(3)}; ALTER TABLE t ADD COLUMN n INT DEFAULT 7;"
        "ALTER TABLE t ALTER COLUMN id TYPE BIGINT; UPDATE t SET n = n + 1 WHERE id = 2;"
        "DELETE FROM t WHERE id = 3; COMMIT"
    )
    assert rows(con) == [(2, 8), (4, 7), (5, 7)]
    assert rows(con, "SELECT count(DISTINCT _row_id) FROM t") == [(3,)]
    deletes = [entry.data_file for entry in live_entries(lake) if entry.data_file.content]
    assert [(file.file_format.name, file.record_count) for file in deletes] == [("PUFFIN", 3)]
    oracle.assert_answer(con.sql("FROM t"), duck_iceberg, f"FROM {lake.duck_scan()}")
