"""What travels to the workers and back, and that it gives the local engine's answers."""

import math
import random
import subprocess
import sys
import threading
from collections import Counter
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import nunatak
from nunatak.cluster import jobs, pieces
from nunatak.cluster.dispatch import Dispatcher
from nunatak.cluster.fragments import CutOptions
from nunatak.cluster.hashing import partitions_of
from nunatak.cluster.shares import share_files
from nunatak.cluster.tasks import run_task
from nunatak.cluster.waiting import results
from nunatak.execution.control import Control
from nunatak.scan.description import DataFile
from nunatak.session.progress import describe_progress
from nunatak.write.upkeep.meter import Meter
from nunatak_sql import types
from nunatak_sql.arrow import sql_type
from support.cluster import InProcessBackend, on_cluster
from support.results import rows

HASHING = CutOptions(3, 0, 0, 0)
ROWS = 3000
FILL = f"SELECT i, i % 7 AS k, 'text ' || i % 50 AS s FROM range({ROWS}) r(i)"
SHARED = "WITH c AS MATERIALIZED (SELECT i, k, s FROM t WHERE k < 6) "


@pytest.fixture
def con(con):
    con.sql("CREATE TABLE t TBLPROPERTIES ('write.parquet.row-group-limit' = '200') AS " + FILL)
    return con


def data_file(name, size, format="parquet"):
    return DataFile(name, format, 1, size, None, {}, 0, None)


def partitions(array):
    return partitions_of([array], [sql_type(array.type)], 1000).tolist()


@pytest.mark.parametrize("seed", range(30))
def test_shares_are_even_and_hold_each_row_group_once(seed):
    chance = random.Random(seed)
    tasks, count = chance.choice([2, 3, 16]), chance.choice([1, 3, 40, 300])
    files = [data_file(f"{seed}/{n}", chance.randrange(2**20, 2**29)) for n in range(count)]
    shares = share_files(files, tasks, 0)
    read = Counter((f.path, n) for s in shares for f in s for n in range(48) if f.includes(n))
    assert read == {(file.path, n): 1 for file in files for n in range(48)}
    loads = [sum(f.size * sum(map(f.includes, range(48))) for f in share) for share in shares]
    assert max(loads) < 1.3 * sum(loads) / tasks


def test_most_files_keep_their_task_when_others_are_pruned():
    files = [data_file(f"file {n}", 2**20 + n) for n in range(400)]
    before, after = share_files(files, 4), share_files(files[100:300], 4)
    assert sum(file in old for old, new in zip(before, after, strict=True) for file in new) > 180


def test_only_parquet_is_split():
    file = data_file("large", 2**30, "orc")
    assert [each for share in share_files([file], 4) for each in share] == [file]


@pytest.mark.parametrize(
    ("values", "type"),
    [
        (list(range(-25, 25)), pa.int8()),
        ([n << 40 for n in range(50)], pa.int64()),
        (list(range(50)), pa.date32()),
        ([Decimal(n) / 4 for n in range(-25, 25)], pa.decimal128(30, 2)),
        (["x" * n for n in range(50)], pa.string()),
        ([bytes([n] * 16) for n in range(50)], pa.binary(16)),
        ([n / 3 for n in range(50)], pa.float32()),
        ([[n, None] for n in range(50)], pa.list_(pa.int32())),
        ([[n, 1] for n in range(50)], pa.list_(pa.int32(), 2)),
        ([{"a": n, "b": "x"} for n in range(50)], pa.struct({"a": pa.int32(), "b": pa.string()})),
        ([[("k", n)] for n in range(50)], pa.map_(pa.string(), pa.int32())),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_a_partition_depends_on_the_value_alone(values, type):
    array = pa.array([*values, None], type)
    found = partitions(array)
    assert len(set(found)) > 40
    assert partitions(array.slice(11)) == found[11:]
    assert partitions(pa.array([None, *values[::-1]], type)) == found[::-1]
    assert partitions(pa.nulls(1, type)) == found[-1:]


def test_spellings_of_one_value_share_a_partition():
    assert partitions(pa.array([0.0, math.nan])) == partitions(pa.array([-0.0, -math.nan]))
    assert partitions(pa.array([[0.0, math.nan]])) == partitions(pa.array([[-0.0, -math.nan]]))
    bytes_under_null = pa.Array.from_buffers(
        pa.int8(), 3, [pa.py_buffer(b"\4"), pa.py_buffer(b"\1\2\3")]
    )
    assert len(set(partitions(bytes_under_null)[:2])) == 1


def test_another_process_hashes_alike():
    script = (
        "import pyarrow as pa; from nunatak_sql.types import VARCHAR;"
        "from nunatak.cluster.hashing import partitions_of;"
        "print(partitions_of([pa.array(['a', 'bc'])], [VARCHAR], 1000).tolist())"
    )
    there = subprocess.check_output([sys.executable, "-c", script], text=True)
    here = partitions_of([pa.array(["a", "bc"])], [types.VARCHAR], 1000)
    assert there.strip() == str(here.tolist())


@pytest.mark.parametrize("version", [2, 3])
def test_a_split_file_keeps_its_deletes_and_positions_in_and_out_of_the_cache(con, version):
    con.sql(
        f"CREATE TABLE d TBLPROPERTIES ('format-version' = '{version}', "
        f"'write.parquet.row-group-limit' = '190', 'write.delete.mode' = 'merge-on-read') AS {FILL}"
    )
    con.sql("DELETE FROM d WHERE i % 9 = 0")
    live = [i for i in range(ROWS) if i % 9]
    with on_cluster(con, HASHING) as backend:
        for process in backend.processes.values():
            process.engine.store.least_rows = 0
        assert rows(con, "SELECT i, _pos FROM d ORDER BY i") == [(i, i) for i in live]
        text = str(con.explain("SELECT sum(_pos) FROM d", analyze=True))
        assert "a share of the row groups), in 3 of 3 tasks" in text
        for ways in (3, 3, 1, 1, 2, 5):
            con._session._state.engine.cluster.options = CutOptions(ways, 0, 0)
            assert rows(con, "SELECT i FROM d WHERE i > 500 ORDER BY i") == [
                (i,) for i in live if i > 500
            ]
        assert "read: cached" in str(con.explain("SELECT i FROM d WHERE i > 5", analyze=True))


def test_a_table_travels_without_its_history(con):
    def sent():
        with on_cluster(con, HASHING) as backend:
            assert rows(con, "SELECT sum(k) FROM t WHERE i < 8 AND i % 2 = 0") == [(12,)]
        return backend.bytes_put

    before = sent()
    for n in range(8):
        con.sql(f"INSERT INTO t VALUES ({ROWS + n}, 0, '')")
    assert sent() < before + 100


def test_functions_frames_the_zone_and_the_clock_travel(con):
    factor = 3
    con.create_function("scaled", lambda x: pc.multiply(x, factor), ["BIGINT"], "BIGINT")
    con.register("names", pa.table({"pad": range(7), "k": range(7), "name": list("abcdefg")}))
    con.sql("SET time_zone = 'Asia/Tokyo'")
    sql = """SELECT name, sum(scaled(i)), max(hour(to_timestamp(k))), count(DISTINCT now())
        FROM t JOIN names USING (k) GROUP BY name ORDER BY name"""
    expected = [(n, 3 * sum(range(k, ROWS, 7)), 9, 1) for k, n in enumerate("abcdefg")]
    for options in (HASHING, CutOptions(3, 0, 100)):
        with on_cluster(con, options):
            assert rows(con, sql) == expected
            assert con.last_metrics.tasks > 3


def test_what_cannot_travel_runs_locally(con):
    lock = threading.Lock()
    con.create_function("locked", lambda x: lock and x, ["BIGINT"], "BIGINT")
    con.register("once", pa.table({"k": [1]}).to_reader())
    with on_cluster(con, HASHING) as backend:
        sql = "SELECT max(locked(i)) FROM t"
        assert rows(con, sql) == [(ROWS - 1,)]
        for analyze in (False, True):
            assert 'locally: the function "locked"' in str(con.explain(sql, analyze=analyze))
        text = str(con.explain("SELECT i FROM t JOIN once USING (k)", analyze=True))
        assert "locally: only the driver can read once" in text
        assert not backend.tasks


@pytest.mark.parametrize("value", ["s::INTEGER", "failing(i)", "i * 9223372036854775807"])
def test_errors_are_those_of_a_local_run(con, value):
    con.create_function("failing", lambda x: 1 / 0, ["BIGINT"], "BIGINT")
    sql = f"SELECT k, max({value}) FROM t WHERE i = 2 GROUP BY k"
    with pytest.raises(nunatak.DataError) as local:
        con.sql(sql)
    with on_cluster(con, HASHING) as backend, pytest.raises(nunatak.DataError) as remote:
        con.sql(sql)
    assert backend.tasks
    assert str(remote.value) == str(local.value)


def test_figures_add_up_over_the_tasks(con):
    with on_cluster(con, HASHING) as backend:
        explained = con.explain("SELECT k, sum(i) FROM t GROUP BY k", analyze=True)
    metrics = con.last_metrics
    assert (metrics.rows, metrics.files_read, metrics.tasks) == (7, 1, len(backend.tasks))
    assert 0 < metrics.fetched_bytes < metrics.exchanged_bytes
    assert metrics.task_seconds > 0
    assert "actual 21" in str(explained)  # each of three tasks has every group


def test_a_large_held_stage_stays_on_the_workers(con):
    sql = SHARED + "SELECT count(*), max(b.s) FROM c a JOIN c b ON a.i = b.i + 1"
    expected = rows(con, sql)
    with on_cluster(con, CutOptions(3, ROWS, 100), holds_on_workers=True):
        for _ in range(4):  # the later ones follow an itinerary
            assert rows(con, sql) == expected
            assert con.last_metrics.fetched_bytes < 100


def test_a_local_stage_fetches_rows_that_stayed_on_the_workers(con):
    con.register("once", pa.table({"i": [1, 6, 8]}).to_reader())
    with on_cluster(con, HASHING, holds_on_workers=True):
        assert rows(con, SHARED + "SELECT sum(i) FROM c JOIN once USING (i)") == [(9,)]
        assert con.last_metrics.tasks


def test_a_large_result_comes_a_batch_at_a_time(con, monkeypatch):
    monkeypatch.setattr(jobs, "_MOST_FETCHED_AT_ONCE", 0)
    monkeypatch.setattr(pieces, "_BATCH_BYTES", 1)
    with on_cluster(con, HASHING) as backend:
        reader = con.stream("SELECT i FROM range(400000) r(i) ORDER BY i DESC")
        first = reader.read_next_batch()
        assert backend.bytes_fetched < 400000 * 8 / 4
        assert first[0].to_pylist() + reader.read_all()[0].to_pylist() == [*range(400000)][::-1]


def test_a_stage_that_reads_more_than_fits_gets_more_tasks(con):
    engine = con._session._state.engine
    backend = InProcessBackend(engine.options)
    engine.cluster = Dispatcher(backend, forced=True)
    small = [type(worker)(worker.name, 1, ROWS * 6) for worker in backend.workers()]
    backend.processes = dict(zip(small, backend.processes.values(), strict=True))
    backend.workers = lambda: small
    assert len(con.sql("SELECT i FROM t")) == ROWS
    assert con.last_metrics.tasks == 6


def test_a_stage_starts_over_if_its_tasks_saw_two_runs_of_one(con):
    with on_cluster(con, HASHING) as backend:
        submit, lost = backend.submit, []

        def losing_a_partition(function, arguments, **options):
            refs = submit(function, arguments, **options)
            if function is run_task and options["returns"] > 2 and not lost:
                lost.append(refs.pop())
                refs.append(submit(function, arguments, **options)[-1])
            return refs

        backend.submit = losing_a_partition
        counts = rows(con, "SELECT count(*) FROM t GROUP BY (random() * 1000)::INTEGER")
    assert lost
    assert sum(count for (count,) in counts) == ROWS
    assert backend.tasks.count("fragment 1") == 7


def test_progress_counts_the_rows_that_have_arrived(con):
    with on_cluster(con, HASHING, runs=2), con.stream("FROM t") as reader:
        arrived = 0
        for batch in reader:
            arrived += batch.num_rows
            assert describe_progress(con._session._running(), 2)[0] == f"2 s, {arrived:,} rows"
    assert arrived == ROWS


def test_progress_counts_each_rewritten_row_once(con, monkeypatch):
    con.sql("INSERT INTO t " + FILL)
    seen, advance = [], Meter.advance

    def watched(meter, steps=1):
        advance(meter, steps)
        seen.append(describe_progress(con._session._running(), 2)[0])

    monkeypatch.setattr(Meter, "advance", watched)
    with on_cluster(con, HASHING, runs=2) as backend:
        con.sql("CALL rewrite_data_files('t', options => map('rewrite-all', 'true'))")
    assert "rewrite group" in backend.tasks
    phases = [text for text in seen if "Rewriting rows" in text]
    assert phases[0] == "2 s, Rewriting rows: 0 of 6,000"
    assert phases[-1] == "2 s, Rewriting rows: 6,000 of 6,000"


@pytest.mark.parametrize("size", [2, 7, 8, 9, 16, 21])
def test_every_byte_of_a_text_counts_towards_its_partition(size):
    for at in range(size):
        texts = ["x" * at + chr(48 + n) + "x" * (size - at - 1) for n in range(64)]
        assert len(set(partitions(pa.array(texts)))) > 55


def test_a_task_with_no_share_is_not_started(con):
    con.register("pair", pa.table({"i": [1, 2]}))
    with on_cluster(con, CutOptions(5, 0, 0)) as backend:
        assert rows(con, "SELECT count(*), sum(i) FROM pair") == [(2, 3)]
        assert backend.tasks.count("fragment 1") == 2
        con._session._state.engine.cluster.forced = False  # so the one small file stays whole
        backend.tasks.clear()
        assert rows(con, "SELECT count(*), sum(k) FROM t WHERE i < 8") == [(8, 21)]
        assert backend.tasks.count("fragment 1") == 1
        assert rows(con, "SELECT count(*), sum(k) FROM t WHERE i < 0") == [(0, None)]
        both = "SELECT i FROM pair UNION ALL SELECT DISTINCT i FROM t UNION ALL FROM range(9)"
        assert len(con.sql(both)) == 2 + ROWS + 9


def test_a_long_stage_is_looked_at_less_often_but_stays_stoppable():
    waits = []

    def wait(refs, seconds):
        waits.append(seconds)
        return refs if len(waits) == 50 else []

    backend = SimpleNamespace(wait=wait, get=str)
    assert results(backend, ["only"], Control()) == ["only"]
    assert waits == sorted(waits)
    assert waits[0] < waits[-1] <= 0.25
