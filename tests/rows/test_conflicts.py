"""A transaction that loses a race is rebased where that is safe, and refused where it is not."""

import pytest

import nunatak
from nunatak.scan.planning import plan_scan
from nunatak.scan.table import IcebergTable
from nunatak.write.file_change import FileChange
from nunatak_sql.plan.nodes import Scan
from support import duck as oracle
from support.changes import COPY, MERGE, assert_true_totals, live_entries, properties, rows
from support.lake import T

UPSERT = "INSERT INTO t VALUES ({}, 0, 5) ON CONFLICT (id) DO UPDATE SET n = 5"


def fill(con, version, mode, isolation="serializable"):
    """Ids 0 to 3 in partition 0, and 4 to 7 in partition 1."""
    con.sql(
        f"CREATE TABLE t PARTITIONED BY (p) {properties(version, mode, isolation)} "
        "AS SELECT range AS id, range // 4 AS p, 0 AS n FROM range(8)"
    )


def parquet_data(lake):
    return {f for f in lake.files() if f.suffix == ".parquet" and f.parent.name == "data"}


def delete(id):
    return f"DELETE FROM t WHERE id = {id}"


def update(id):
    return f"UPDATE t SET n = n + 1 WHERE id = {id}"


# Ours, theirs, and the modes in which both commit: copy-on-write, merge-on-read.
RACES = [
    (delete(1), delete(5), "cm"),
    (update(1), update(5), "cm"),
    (delete(1), delete(2), "m"),
    (delete(1), delete(1), "m"),
    (delete(1), update(2), ""),
    (delete(1), update(1), ""),
    (update(1), delete(1), ""),
    (update(1), update(1), ""),
    (update(1), "INSERT INTO t VALUES (9, 0, 0)", "cm"),
    (update(1), "INSERT INTO t VALUES (1, 0, 0)", ""),
    (delete(1), "INSERT INTO t VALUES (1, 0, 0)", ""),
    (delete(1), "DELETE FROM t WHERE p = 0", "m"),
    (update(1), "TRUNCATE t", ""),
    ("DELETE FROM t WHERE p = 0", "TRUNCATE t", "cm"),
    ("INSERT INTO t VALUES (1, 0, 0)", "TRUNCATE t", "cm"),
    (UPSERT.format(20), UPSERT.format(21), "cm"),
    (UPSERT.format(20), UPSERT.format(20), ""),
    ("INSERT OVERWRITE t PARTITION (p = 0) VALUES (0, 0)", update(5), "cm"),
    ("INSERT OVERWRITE t PARTITION (p = 0) VALUES (0, 0)", "INSERT INTO t VALUES (9, 0, 0)", ""),
    ("CREATE OR REPLACE TABLE t AS FROM t", "INSERT INTO t VALUES (9, 0, 0)", ""),
    ("INSERT INTO t VALUES (9, 0, 0)", "CREATE OR REPLACE TABLE t AS SELECT 1 AS x", ""),
    (delete(1), "CREATE OR REPLACE TABLE t AS FROM t", ""),
    (f"{delete(1)}; {delete(2)}; {update(5)}", delete(3), "m"),
]


@pytest.mark.parametrize(("version", "mode"), [(2, COPY), (2, MERGE), (3, MERGE), (4, MERGE)])
@pytest.mark.parametrize(("ours", "theirs", "succeeds"), RACES)
def test_a_race_is_as_if_ours_came_second(lake, con, rival, version, mode, ours, theirs, succeeds):
    fill(con, version, mode)
    con.sql(f"BEGIN; {ours}")
    rival.sql(theirs)
    data_files = parquet_data(lake)
    if mode[0] in succeeds:
        rival.sql(f"BEGIN; {ours}")
        expected = rows(rival)
        rival.sql("ROLLBACK")
        con.sql("COMMIT")
        assert parquet_data(lake) == data_files
        assert_true_totals(lake)
    else:
        expected = rows(rival)
        with pytest.raises(nunatak.CommitConflictError):
            con.sql("COMMIT")
    assert rows(con) == expected


def test_concurrent_vectors_become_one(lake, con, rival, duck_iceberg):
    fill(con, 3, MERGE)
    con.sql(f"{delete(0)}; BEGIN; {delete(1)}")
    rival.sql(delete(2))
    con.sql("COMMIT")
    assert [e.data_file.record_count for e in live_entries(lake) if e.data_file.content] == [3]
    assert lake.read_ids() == [3, 4, 5, 6, 7]
    oracle.assert_answer(con.sql("FROM t"), duck_iceberg, f"FROM {lake.duck_scan()}")


@pytest.mark.parametrize("mode", [COPY, MERGE])
def test_snapshot_isolation_overlooks_new_rows_but_loses_no_update(con, rival, mode):
    fill(con, 2, mode, "snapshot")
    con.sql(f"BEGIN; {update(1)}")
    rival.sql("INSERT INTO t VALUES (1, 0, 7)")
    con.sql("COMMIT")
    assert rows(con, "SELECT n FROM t WHERE id = 1 ORDER BY n") == [(1,), (7,)]
    con.sql(f"BEGIN; {delete(2)}")
    rival.sql(update(2))
    with pytest.raises(nunatak.CommitConflictError):
        con.sql("COMMIT")


def test_rows_of_a_rebased_transaction_share_no_id_with_others(con, rival):
    fill(con, 3, COPY)
    con.sql(f"BEGIN; INSERT INTO t VALUES (20, 2, 0), (21, 2, 0); {update(20)}")
    rival.sql("INSERT INTO t VALUES (30, 3, 0), (31, 3, 0)")
    con.sql("COMMIT")
    assert rows(con, "SELECT count(DISTINCT _row_id) FROM t") == [(12,)]
    numbers = "SELECT min(_last_updated_sequence_number) FROM t WHERE p = {}"
    assert rows(con, numbers.format(2)) > rows(con, numbers.format(3))


def test_several_tables_commit_together_or_not_at_all(lake, con, rival):
    fill(con, 2, MERGE)
    con.sql("CREATE TABLE u AS FROM t WHERE false")
    move = f"BEGIN; INSERT INTO u FROM t WHERE id = 1; {delete(1)}"
    before = lake.files()
    con.sql(f"{move}; ROLLBACK")
    assert lake.files() == before
    con.sql(move)
    rival.sql(update(1))
    with pytest.raises(nunatak.CommitConflictError):
        con.sql("COMMIT")
    assert rows(con, "FROM u") == []
    con.sql(move)
    assert rows(rival, "FROM u") == []
    con.sql("COMMIT")
    assert rows(rival, "FROM u") == [(1, 0, 1)]
    times = [snapshot.timestamp_ms for snapshot in lake.metadata().snapshots.values()]
    assert times == sorted(set(times))


def test_a_column_that_became_required_stops_a_write(con, rival):
    fill(con, 2, COPY)
    con.sql("BEGIN; INSERT INTO t VALUES (9, 0, NULL)")
    rival.sql("CREATE OR REPLACE TABLE t (id BIGINT, p BIGINT, n INT NOT NULL)")
    with pytest.raises(nunatak.CommitConflictError):
        con.sql("COMMIT")


def test_a_rewrite_keeps_its_sequence_number_and_yields_to_deletes(lake, con):
    fill(con, 2, MERGE)

    def rewrite():
        transaction = lake.begin()
        with transaction.editing(T) as edit:
            table = IcebergTable("t", edit.table.metadata, edit.table.storage)
            added = edit.write_data(con.sql("FROM t").to_batches())
            edit.change_files(FileChange(added, plan_scan(Scan(table, ())).files, is_rewrite=True))
        return transaction

    transaction = rewrite()
    con.sql("INSERT INTO t VALUES (9, 0, 0)")
    transaction.commit()
    numbers = sorted((e.sequence_number, e.file_sequence_number) for e in live_entries(lake))
    assert numbers == [(1, 3), (1, 3), (2, 2)]
    transaction = rewrite()
    con.sql(delete(1))
    with pytest.raises(nunatak.CommitConflictError, match="deleted or updated"):
        transaction.commit()


def test_a_large_manifest_is_left_out_of_merges_of_small_ones(con):
    con.sql("""CREATE TABLE t PARTITIONED BY (id)
        TBLPROPERTIES ('commit.manifest.min-count-to-merge' = 4) AS FROM range(40) r(id)""")
    [large] = rows(con, "SELECT path FROM t.manifests")
    for id in range(40, 50):
        con.sql(f"INSERT INTO t VALUES ({id})")
    manifests = rows(con, "SELECT path FROM t.manifests")
    assert large in manifests and len(manifests) <= 4
    assert rows(con, "SELECT id FROM t ORDER BY id") == [(id,) for id in range(50)]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_manifests_merge_as_commits_pile_up(lake, con, version):
    merging = properties(version, MERGE).replace("(", "('commit.manifest.min-count-to-merge' = 4, ")
    con.sql(f"CREATE TABLE t (id INT) {merging}")
    for id in range(0, 24, 2):
        con.sql(f"INSERT INTO t VALUES ({id}), ({id + 1}); {delete(id)}")
    table = lake.theirs()
    assert len(table.current_snapshot().manifests(table.io)) <= 10
    assert lake.read_ids() == list(range(1, 24, 2))
    assert_true_totals(lake)
    if version == 3:
        lineage = "SELECT id, _row_id, _last_updated_sequence_number FROM t {} WHERE id = 1"
        first = next(iter(lake.metadata().snapshots))
        assert rows(con, lineage.format("")) == rows(con, lineage.format(f"VERSION AS OF {first}"))


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(
    ("column", "row"), [("day TYPE TIMESTAMP", "0, '2020-01-01'"), ("p TYPE BIGINT", "1e12, NULL")]
)
def test_rows_of_a_type_that_has_since_been_widened_are_a_conflict(
    con, rival, version, column, row
):
    con.sql(f"""CREATE TABLE t (p INT, day DATE) PARTITIONED BY (p) {properties(version, MERGE)};
        INSERT INTO t VALUES (0, '2020-01-01'); BEGIN; DELETE FROM t WHERE day = '2020-01-01'""")
    rival.sql(f"ALTER TABLE t ALTER {column}; INSERT INTO t VALUES ({row})")
    with pytest.raises(nunatak.CommitConflictError, match="type of the column"):
        con.sql("COMMIT")


def test_our_own_wider_type_is_no_conflict(con, rival):
    con.sql("""CREATE TABLE t AS SELECT 1 AS id;
        BEGIN; ALTER TABLE t ALTER id TYPE BIGINT; DELETE FROM t WHERE id = 1""")
    rival.sql("INSERT INTO t VALUES (2)")
    con.sql("COMMIT")
    assert rows(con) == [(2,)]
