"""`memory_limit` holds for caches, joins and windows, or the query fails clearly."""

import gc
import subprocess
import sys

import pyarrow as pa
import pytest

import nunatak
from nunatak.execution import join_passes, memory
from nunatak.execution.held import HeldTable
from nunatak.execution.reductions import reduction
from nunatak.execution.runner import Runner
from nunatak.execution.stage import Stage
from nunatak_sql.plan.nodes import Join, walk_plan


@pytest.mark.parametrize("limit", ["1GB", "20MB"])  # the second spills
def test_held_rows_are_freed_when_their_query_ends(limit):
    def held_rows():
        """Those in our tables, and how many contexts there are to hold some."""
        alive = gc.get_objects()
        tables = (each for each in alive if type(each) is HeldTable and hasattr(each, "rows"))
        contexts = (each for each in alive if type(each) is Stage and "ctx" in vars(each))
        return sum(len(table.rows) for table in tables), len(list(contexts))

    sql = """WITH c AS MATERIALIZED (SELECT range * 3 AS x FROM range(1000000))
        SELECT max(x) FROM (FROM c UNION ALL FROM c)"""
    with nunatak.connect(memory_limit=limit) as con:
        gc.collect()
        gc.disable()
        try:
            before = held_rows()
            assert con.sql(sql)[0][0].as_py() == 2_999_997
            assert held_rows() == before
        finally:
            gc.enable()


def test_metadata_and_columns_share_the_limit(tmp_path):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE t (k BIGINT, v BIGINT) PARTITIONED BY (k)")
        con.sql("INSERT INTO t SELECT range % 100, range FROM range(1000)")
        state, sql = con._session._state, "SELECT sum(v) FROM t"
        con.sql(sql)
        assert state.storage.cached_bytes > 200_000
        con.sql("SET memory_limit = '2MB'")
        assert state.storage.cached_bytes <= 200_000
        for _ in range(3):
            assert con.sql(sql)[0][0].as_py() == 499500
        assert 0 < state.storage.cached_bytes <= 200_000
        assert state.engine.store.capacity < 1_000_000


def test_a_cache_as_large_as_the_limit_leaves_room_for_queries():
    with nunatak.connect(memory_limit="100MB", cache_size="100MB") as con:
        assert con._session._state.engine.store.capacity <= 75_000_000
        assert con.sql("SELECT count(DISTINCT range) FROM range(50000)")[0][0].as_py() == 50000


@pytest.fixture
def in_passes(both, monkeypatch):
    """Each stage with a join first runs out of memory, and then a pass takes only a few rows."""
    run, rewrite, split = Runner.run, join_passes._Splitter.rewrite, []

    def failing(self, plan, title, *rest):
        if not title.startswith("part of") and any(isinstance(n, Join) for n in walk_plan(plan)):
            raise nunatak.OutOfMemoryError("No room.")
        yield from run(self, plan, title, *rest)

    def noting(self, node):
        split.append(node)
        return rewrite(self, node)

    monkeypatch.setattr(Runner, "run", failing)
    monkeypatch.setattr(join_passes._Splitter, "rewrite", noting)
    monkeypatch.setattr(join_passes, "_BUILD_SHARE", 1e-15)
    monkeypatch.setattr(join_passes, "_MOST_PASSES", 3)
    for name, keys in (("a", [None, *range(20), 3, None]), ("b", [*range(10, 40), None, 12])):
        texts = [None if k is None else "x" * (k % 15) for k in keys]
        both.register(**{name: pa.table({"k": keys, "s": texts, "n": range(len(keys))})})
    yield both
    assert split


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a.n, b.n AS m FROM a JOIN b ON a.k = b.k",
        "SELECT count(*) FROM a JOIN b ON a.s = b.s",
        "SELECT a.n, b.s FROM a LEFT JOIN b ON a.s = b.s AND a.n < b.n",
        "SELECT a.n, b.s FROM a RIGHT JOIN b ON a.k = b.k AND a.s = b.s",
        "SELECT a.n, b.s FROM a FULL JOIN b ON a.k = b.k + 1",
        "SELECT a.n, b.s FROM a FULL JOIN b ON a.k = b.k + 1000",
        "SELECT a.n, b.s FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k",
        "SELECT a.n, b.s FROM a JOIN b ON a.k::DECIMAL(9, 2) = b.k::DECIMAL(20, 1)",
        "SELECT a.n, b.s FROM a JOIN b ON make_date(a.k + 3, 1, 1) = make_date(b.k, 1, 1)",
        "SELECT a.n, b.s FROM a JOIN b ON a.k::HUGEINT = b.k AND a.k::DOUBLE = b.k::DOUBLE",
        "SELECT n FROM a WHERE k IN (SELECT k FROM b)",
        "SELECT n FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE a.s = b.s AND b.n > 20)",
        "SELECT s FROM a INTERSECT SELECT s FROM b",
        "SELECT a.n, c.s FROM a JOIN b ON a.k = b.k JOIN a c ON b.n = c.n ORDER BY 1, 2 LIMIT 7",
    ],
)
def test_a_join_in_passes_gives_duckdbs_rows(in_passes, sql):
    in_passes.check(sql)


def test_a_held_stage_starts_over_after_its_first_rows(both, monkeypatch):
    run, tries = Runner.run, []

    def failing_late(self, plan, title, frugally=False):
        yield from run(self, plan, title, frugally)
        if title.startswith("stage"):
            tries.append(frugally)
            if not frugally:
                raise nunatak.OutOfMemoryError("No room.")

    monkeypatch.setattr(Runner, "run", failing_late)
    both.check(
        """
        WITH c AS (SELECT range % 5 AS g, count(*) AS n FROM range(99) GROUP BY g)
        SELECT * FROM c UNION ALL SELECT * FROM c
        """
    )
    assert tries == [False, True]


def test_the_last_attempt_has_one_thread(both, monkeypatch):
    attempt = Runner._attempt

    def failing_in_company(self, stage, *rest):
        if stage._settings.get("execution.target_partitions") != "1":
            raise nunatak.OutOfMemoryError("No room.")
        yield from attempt(self, stage, *rest)

    both.execute("CREATE TABLE t AS SELECT range % 7 AS g, range AS n FROM range(70000)")
    monkeypatch.setattr(Runner, "_attempt", failing_in_company)
    both.check("SELECT a.g, sum(b.n) AS s FROM t a JOIN t b USING (n) GROUP BY 1 ORDER BY 1")


def test_a_join_of_long_keys_finishes_and_leaves_no_files(tmp_path):
    side = "(SELECT range AS n, repeat('x', 60) || range AS s FROM range(500000))"
    sql = f"SELECT count(*), sum(a.n - b.n) FROM {side} a JOIN {side} b USING (s)"
    with nunatak.connect(memory_limit="40MB", threads=2, temp_directory=tmp_path) as con:
        assert list(con.sql(sql).to_pylist()[0].values()) == [500000, 0]
    assert not list(tmp_path.glob("nunatak-*"))


@pytest.mark.parametrize(
    "value", ["median(range) OVER (ORDER BY range ROWS 5 PRECEDING)", "mode(range)"]
)
def test_numpy_work_that_cannot_fit_is_refused(monkeypatch, value):
    monkeypatch.setattr(memory, "_ARRAY_BYTES_PER_ROW", 2**30)
    with nunatak.connect(memory_limit="1GB") as con:
        with pytest.raises(nunatak.OutOfMemoryError, match="1,000 rows at once"):
            con.sql(f"SELECT {value} FROM range(1000)")
        assert con.sql("SELECT 1")[0][0].as_py() == 1


def test_groups_are_reduced_a_slice_at_a_time(both, monkeypatch):
    monkeypatch.setattr(reduction, "_COPIES_AT_ONCE", 16)
    both.check(
        """
        SELECT range % 23 AS g, quantile_disc(range, [0.2, 0.7]) FILTER (range % 23 <> 4) AS q,
            mode(range % 23 || 'x') AS m, mad(range) AS d
        FROM range(200) GROUP BY g
        """
    )


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells of resident memory.")
def test_a_window_that_gathers_too_many_rows_is_stopped():
    program = """
import nunatak
from nunatak.execution import memory
memory._TOLERATED_BYTES = 0
con = nunatak.connect(memory_limit="100MB")
try:
    con.sql("SELECT max(n) FROM (SELECT sum(range) OVER () + range AS n FROM range(200000000))")
except nunatak.OutOfMemoryError:
    print(con.sql("SELECT 'usable'")[0][0])
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (ended.stdout, ended.stderr) == (b"usable\n", b"")


def test_freed_memory_is_returned_once_for_each_rise_past_the_limit(monkeypatch):
    process = {"size": 10**9, "trims": 0}
    monkeypatch.setattr(memory, "resident_bytes", lambda: process["size"])
    monkeypatch.setattr(
        memory, "_return_freed_memory", lambda: process.update(trims=process["trims"] + 1)
    )
    with nunatak.connect(memory_limit=10**9) as con:
        for size, trims in [(1.0, 0), (1.9, 0), (2.1, 1), (2.11, 1), (2.2, 2), (1.5, 2), (2.1, 3)]:
            process["size"] = int(size * 10**9)
            con.sql("SELECT sum(range) FROM range(10)")
            assert process["trims"] == trims
