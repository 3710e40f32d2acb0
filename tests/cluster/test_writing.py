"""Writes whose files come from a cluster's tasks, with DuckDB making the same changes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak.cluster.fragments import CutOptions
from nunatak.cluster.writing import tasks
from nunatak.cluster.writing.parts import Parts, opened
from nunatak.iceberg import layouts
from nunatak.write.data import DataWriter
from nunatak.write.file_change import FileChange
from support.changes import COPY, MERGE, MODES, assert_true_totals, properties
from support.cluster import InProcessBackend, on_cluster
from support.duck import Duck
from support.history import History
from support.house import House, tuples
from support.lake import T
from support.warehouse import age_files

FORCED = CutOptions(3, 0, 0, 0)
ROWS = "SELECT i AS id, i % 5 AS part, md5(i::VARCHAR) AS note FROM range({}, {}) AS r(i)"
MERGING = (
    "MERGE INTO t USING ({}) AS s ON t.id = s.id WHEN MATCHED AND s.id % 4 = 0 THEN DELETE "
    "WHEN MATCHED THEN UPDATE SET part = 7 WHEN NOT MATCHED THEN INSERT *"
)


@pytest.fixture
def house(tmp_path: Path) -> Iterator[House]:
    with closing(House(tmp_path)) as house:
        yield house


@pytest.fixture
def backend(house: House) -> Iterator[InProcessBackend]:
    """It runs every task twice."""
    with on_cluster(house.con, FORCED, runs=2) as backend:
        yield backend


def stored(folder: Path) -> set[str]:
    return {file.name for file in folder.glob("**/t*/data/**/*") if file.is_file()}


@pytest.mark.parametrize("seed", range(1, 4))
def test_random_histories_agree_with_duckdb(tmp_path: Path, duck: Duck, seed: int):
    connect = partial(nunatak.connect, tmp_path, threads=2)
    history = History(connect, duck, seed, partial(age_files, tmp_path))
    names: set[str] = set()

    def run(sql: str, run_here=history.run) -> pa.Table:
        with on_cluster(history.con, FORCED, runs=1 + seed % 2) as backend:
            result = run_here(sql)
        names.update(backend.tasks)
        return result

    history.run = run
    history.play(steps=10)
    assert "change files" in names


@pytest.mark.parametrize(("version", "mode"), MODES)
def test_rows_stay_on_the_workers(house, backend, duck, tmp_path, version, mode):
    layout = f"PARTITIONED BY (part) {properties(version, mode)}"
    house(f"CREATE TABLE t {layout} AS {ROWS.format(0, 9000)}")
    duck.execute(f"CREATE TABLE t AS {ROWS.format(0, 9000)}")
    assert sorted(house.column("SELECT record_count FROM t.files")) == [1800] * 5
    ids = "SELECT id, _row_id FROM t WHERE id < 9000" if version == 3 else "SELECT 1"
    before = set(tuples(house.rival.sql(ids)))
    for sql in (
        "UPDATE t SET note = 'x' WHERE id % 3 = 0",
        MERGING.format(ROWS.format(6000, 12000)),
    ):
        backend.bytes_fetched = 0
        assert house(sql) == duck.execute(sql).fetchall()
        assert backend.bytes_fetched < 20_000
    assert set(tuples(house.rival.sql(ids))) <= before
    deleted = Counter(house.column("SELECT referenced_data_file FROM t.delete_files"))
    assert set(deleted.values()) == ({1} if mode == MERGE else set())
    house.check(duck.execute("FROM t").fetchall())
    assert_true_totals(house.lake)
    house("CALL system.rewrite_data_files('t', options => map('rewrite-all', true))")
    assert "rewrite group" in backend.tasks
    assert len(house("FROM t.files")) == 6
    assert set(tuples(house.rival.sql(ids))) <= before
    house.check(duck.execute("FROM t").fetchall())
    assert len(house("FROM t.snapshots")) == 4
    listed = {Path(path).name for path in house.column("SELECT file_path FROM t.all_files")}
    assert stored(tmp_path) == listed


@pytest.mark.parametrize("sql", ["UPDATE t SET id = id WHERE id = 1", "OPTIMIZE t"])
def test_workers_copy_no_row_that_an_equality_delete_hides(house, backend, sql):
    house.rival.sql("CREATE TABLE t AS SELECT range AS id FROM range(4)")
    with house.lake.begin() as transaction, transaction.editing(T) as edit:
        [keys] = edit.write_data(pa.table({"id": [2]}).to_batches())
        delete = {**keys, "content": layouts.EQUALITY_DELETES, "equality_ids": [1]}
        edit.change_files(FileChange(added=[delete]))
    house(sql)
    assert {"change files", "rewrite group"} & set(backend.tasks)
    assert house.ids() == [0, 1, 3]
    assert house.column("SELECT record_count FROM t.data_files") == [3]


def test_a_sorted_table_gets_one_sorted_file(house, backend):
    house(
        "CREATE TABLE t (id BIGINT, part BIGINT, note VARCHAR); ALTER TABLE t WRITE ORDERED BY note"
    )
    house(f"INSERT INTO t {ROWS.format(0, 3000)}")
    [path] = house.column("SELECT file_path FROM t.files")
    notes = pq.read_table(path.removeprefix("file://"))["note"].to_pylist()
    assert len(notes) == 3000
    assert notes == sorted(notes)


def test_a_large_partition_and_a_large_group_are_shared_out(house, backend):
    small = "TBLPROPERTIES ('write.target-file-size-bytes' = '8000')"
    house(f"CREATE TABLE t PARTITIONED BY (truncate(9, part)) {small} AS {ROWS.format(0, 9000)}")
    assert backend.tasks.count("write parts") == 3
    house("CALL system.rewrite_data_files('t', options => map('rewrite-all', true))")
    assert backend.tasks.count("rewrite group") == 3
    assert house.ids() == list(range(9000))


def test_a_task_writes_what_it_cannot_hold(house, backend, monkeypatch):
    monkeypatch.setattr(tasks, "write_memory", lambda limit: 40_000)
    house(f"CREATE TABLE t PARTITIONED BY (part) AS {ROWS.format(0, 3000)}")
    assert len(house("FROM t.files")) > 5
    assert house.ids() == list(range(3000))


def test_every_type_travels_between_tasks(house, backend):
    query = """SELECT i AS id, (i % 2 - 0.5)::DOUBLE * 0 AS zero, md5(i::VARCHAR)::UUID AS u,
        {'a': [i], 'b': map([i], ['x'])} AS s, {'n': i}::VARIANT AS v, ST_Point(i, 1) AS g,
        to_timestamp(i) AS moment, (i / 4)::DECIMAL(9, 2) AS d FROM range(40) AS r(i)"""
    layout = f"PARTITIONED BY (zero, bucket(2, u)) {properties(3, COPY)}"
    for sql in (f"CREATE TABLE {{}} {layout} AS ", "UPDATE {} SET d = d + 1 WHERE id % 3 = 0"):
        tail = query if sql.endswith("AS ") else ""
        house(sql.format("t") + tail)
        house.rival.sql(sql.format("here") + tail)
    assert house.rival.sql("FROM t ORDER BY id") == house.rival.sql("FROM here ORDER BY id")
    assert len(house("FROM t.files")) == len(house("FROM here.files")) == 4


@pytest.mark.parametrize("mode", [COPY, MERGE])
def test_two_source_rows_are_caught_across_tasks(house, backend, mode):
    house(f"CREATE TABLE t {properties(3, mode)} AS {ROWS.format(0, 300)}")
    source = "SELECT i % 299 AS id, 1 AS part, 'n' AS note FROM range(1, 301) AS r(i)"
    house.refuses(MERGING.format(source), "Several rows of the source match", nunatak.DataError)
    upsert = f"INSERT INTO t {source} ON CONFLICT (id) DO UPDATE SET part = 9"
    house.refuses(upsert, "id = 1 more than once", nunatak.DataError)
    assert house(f"UPDATE t SET part = 9 FROM ({source}) AS s WHERE t.id = s.id") == [(299,)]
    assert house.ids() == list(range(300))


@pytest.mark.parametrize("layout", ["", "PARTITIONED BY (part)"])
@pytest.mark.parametrize("is_interrupt", [False, True])
def test_a_failed_write_leaves_nothing(house, backend, monkeypatch, layout, is_interrupt):
    house(f"CREATE TABLE t {layout} AS {ROWS.format(0, 300)}")
    write, calls = DataWriter.write, []

    def third_fails(*arguments):
        calls.append(written := write(*arguments))
        if len(calls) == 3 and is_interrupt:
            house.con.interrupt()
        elif len(calls) == 3:
            raise nunatak.OperationalError("The disk is full.")
        return written

    monkeypatch.setattr(DataWriter, "write", third_fails)
    for sql in (
        f"INSERT INTO t {ROWS.format(300, 600)}",
        "UPDATE t SET note = '' WHERE id % 2 = 0",
        *["OPTIMIZE t ZORDER BY (id)"] * bool(layout),
    ):
        calls.clear()
        house.refuses(sql, "interrupted" if is_interrupt else "disk is full")
    assert house.ids() == list(range(300))


def test_transactions_and_conflicts_are_as_on_one_machine(house, backend, tmp_path):
    house(f"CREATE TABLE t {properties(3, MERGE)} AS {ROWS.format(0, 300)}")
    before = stored(tmp_path)
    house(f"BEGIN; INSERT INTO t {ROWS.format(300, 600)}; DELETE FROM t WHERE id % 2 = 0")
    assert house.ids() == list(range(1, 600, 2))
    house("ROLLBACK")
    assert stored(tmp_path) == before
    house.race(MERGING.format(ROWS.format(1, 4)), "INSERT INTO t VALUES (300, 0, 'far')")
    with pytest.raises(nunatak.CommitConflictError):
        house.race(MERGING.format(ROWS.format(299, 303)), "INSERT INTO t VALUES (301, 0, 'near')")
    assert house.ids() == list(range(302))


def test_a_folder_that_workers_do_not_see_is_refused(house, backend, monkeypatch):
    house("CREATE TABLE t (id BIGINT)")
    monkeypatch.setattr("nunatak.storage.Storage.make_folder", lambda *arguments: None)
    house.refuses("INSERT INTO t FROM range(9)", "A worker does not see .*data")


@pytest.mark.parametrize("is_repeatable", [True, False])
def test_a_part_that_is_made_again_must_fit(is_repeatable):
    def run(*numbers: int):
        parts = Parts(2, is_repeatable)
        rows = pa.record_batch({"n": numbers})
        parts.deal(rows, rows["n"].to_numpy() % 2)
        return parts.sealed()

    labels, _ = run(1, 2, 3)
    with ExitStack() as stack:
        if not is_repeatable:
            stack.enter_context(pytest.raises(nunatak.OperationalError, match="worker was lost"))
        assert sum(map(len, opened(labels, run(3, 2, 1)[1]))) == 3
    with pytest.raises(nunatak.OperationalError, match="worker was lost"):
        list(opened(labels, run(1, 2, 4)[1]))
