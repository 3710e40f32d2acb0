"""A repeated query reuses its plan, and still sees every change."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pyarrow as pa
import pytest

import nunatak
from nunatak.execution.held import HeldTable
from nunatak.session import plans
from nunatak_sql.errors import BindError, TableNotFoundError
from nunatak_sql.optimize.driver import Optimizer
from nunatak_sql.plan.expressions import Column
from nunatak_sql.types import BIGINT
from support.duck import assert_same


def rows(con, sql, parameters=None):
    return [tuple(row.values()) for row in con.sql(sql, parameters).to_pylist()]


@pytest.fixture
def con(tmp_path):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE t AS SELECT range::INT AS a FROM range(3)")
        yield con


@pytest.fixture
def bindings():
    with mock.patch.object(plans, "bind_query", wraps=plans.bind_query) as bind:
        yield bind


@pytest.mark.parametrize("kind", ["VIEW", "TEMP VIEW"])
def test_a_repeated_query_is_bound_once(con, bindings, kind):
    con.sql(f"CREATE {kind} v AS SELECT abs(a) AS a FROM t")
    for _ in range(3):
        assert rows(con, "SELECT sum(a) FROM v WHERE a > ? LIMIT 1 + 1", [1]) == [(2,)]
    assert bindings.call_count == 1


@pytest.mark.parametrize("elsewhere", ["here", "connection", "process"])
def test_changes_are_seen(con, tmp_path, elsewhere):
    def change(script):
        if elsewhere == "here":
            con.sql(script)
        elif elsewhere == "connection":
            with nunatak.connect(tmp_path) as other:
                other.sql(script)
        else:
            code = "import sys, nunatak; nunatak.connect(sys.argv[1]).sql(sys.argv[2])"
            subprocess.run([sys.executable, "-c", code, tmp_path, script], check=True)

    # The old bounds prove that no row passes.
    query = "SELECT * FROM t WHERE a > 5"
    assert rows(con, query) == rows(con, query) == []
    change("INSERT INTO t VALUES (7)")
    assert rows(con, query) == rows(con, query) == [(7,)]
    change("ALTER TABLE t ADD COLUMN b VARCHAR")  # which makes no snapshot
    assert rows(con, query) == rows(con, query) == [(7, None)]
    change("DROP TABLE t; CREATE TABLE t AS SELECT 8.5::DOUBLE AS a")
    assert rows(con, query) == rows(con, query) == [(8.5,)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("DELETE FROM t WHERE a = 2", 1),
        ("BEGIN; INSERT INTO t VALUES (4)", 7),
        ("CREATE TEMP VIEW t AS SELECT 9 AS a", 9),
        ("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 5 AS a; USE s", 5),
        ("DROP TABLE t; CREATE VIEW t AS SELECT 6 AS a", 6),
    ],
)
def test_a_name_that_means_something_else(con, change, expected):
    assert rows(con, "SELECT sum(a) FROM t") == [(3,)]
    con.sql(change)
    assert rows(con, "SELECT sum(a) FROM t") == [(expected,)]


def test_each_step_of_a_transaction_is_seen(con):
    con.sql("BEGIN")
    for change, expected in [("INSERT INTO t VALUES (4)", 7), ("DELETE FROM t", None)]:
        con.sql(change)
        assert rows(con, "SELECT sum(a) FROM t") == [(expected,)]
    con.sql("ROLLBACK")
    assert rows(con, "SELECT sum(a) FROM t") == [(3,)]


def test_what_is_gone_is_an_error(con):
    rows(con, "SELECT a FROM t")
    con.sql("ALTER TABLE t RENAME COLUMN a TO b")
    with pytest.raises(BindError):
        con.sql("SELECT a FROM t")
    rows(con, "SELECT b FROM t")
    con.sql("DROP TABLE t")
    with pytest.raises(TableNotFoundError):
        con.sql("SELECT b FROM t")


@pytest.mark.parametrize("kind", ["VIEW", "TEMP VIEW"])
def test_views_and_their_tables(con, kind):
    con.sql(f"CREATE {kind} v AS SELECT max(a) FROM t")
    assert rows(con, "FROM v") == [(2,)]
    con.sql("INSERT INTO t VALUES (4)")
    assert rows(con, "FROM v") == [(4,)]
    con.sql(f"CREATE OR REPLACE {kind} v AS SELECT min(a) FROM t")
    assert rows(con, "FROM v") == [(0,)]


def test_views_inside_views(con, tmp_path):
    con.sql("CREATE VIEW low AS SELECT a FROM t; CREATE VIEW high AS SELECT sum(a) FROM low")
    with nunatak.connect(tmp_path) as other:
        for change, expected in [
            ("SELECT 1", 3),
            ("INSERT INTO t VALUES (4)", 7),
            ("CREATE OR REPLACE VIEW low AS SELECT -a AS a FROM t", -7),
            ("DROP VIEW low; CREATE TABLE low AS SELECT 5 AS a", 5),
        ]:
            other.sql(change)
            assert [rows(con, "FROM high") for _ in range(3)] == [[(expected,)]] * 3


def test_the_clock_inside_a_view(con):
    con.sql("CREATE VIEW low AS SELECT epoch_us(now()) AS a; CREATE VIEW high AS FROM low")
    assert rows(con, "FROM high") != rows(con, "FROM high")


def test_a_branch_that_moves(con):
    query = "SELECT count(*) FROM t VERSION AS OF 'main'"
    assert rows(con, query) == [(3,)]
    con.sql("INSERT INTO t VALUES (4)")
    assert rows(con, query) == [(4,)]


def test_frames_and_functions(con):
    assert rows(con, "SELECT sum(a) FROM t") == [(3,)]
    for value in (10, 20):
        con.register("t", pa.table({"a": [value]}))
        con.create_function("f", lambda a, v=value: pa.array([v] * len(a)), ["BIGINT"], "BIGINT")
        assert rows(con, "SELECT sum(a) FROM t") == [(value,)]
        assert rows(con, "SELECT 1 WHERE f(0) = ?", [value]) == [(1,)]
        assert rows(con, "SELECT f(0)") == [(value,)]


def test_parameters_that_python_takes_for_equal(con):
    for value in (1, True, 1.0, 0.0, -0.0, "1", None, [1], [2], "x" * 2000, "y" * 2000):
        assert repr(rows(con, "SELECT ?", [value])) == repr([(value,)])


def test_settings(con):
    query = "SELECT count(*) FROM t WHERE a = hour(TIMESTAMPTZ '2020-01-01 00:00:00Z')"
    assert rows(con, query) == [(1,)]
    con.sql("SET time_zone = 'Asia/Tokyo'")
    assert rows(con, query) == [(0,)]
    assert rows(con, 'SELECT "a" FROM t WHERE a = 1') == [(1,)]
    con.sql("SET dialect = 'spark'")
    assert rows(con, 'SELECT "a" FROM t WHERE a = 1') == [("a",)]


@pytest.mark.parametrize("value", ["epoch_us(now())", "random()", "uuid()", "(SELECT random())"])
def test_the_clock_and_chance(con, value):
    assert rows(con, f"SELECT {value}") != rows(con, f"SELECT {value}")


def test_old_versions_are_let_go(con):
    state = con._session._state
    rows(con, "SELECT a FROM t")
    (old,) = (weakref.ref(table) for _, table in state.catalogs["default"]._readable.values())
    con.sql("INSERT INTO t VALUES (4)")
    rows(con, "SELECT a + 1 FROM t")
    gc.collect()
    assert old() is None


def test_the_oldest_query_is_forgotten(con, bindings):
    with mock.patch.object(plans, "MOST_QUERIES", 2):
        for number in (1, 2, 1, 3, 1, 2):
            assert rows(con, f"SELECT {number}") == [(number,)]
    assert bindings.call_count == 4


def test_threads_share_a_query(con):
    def count(least):
        return rows(con, "SELECT count(*) FROM t WHERE a >= ?", [least])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, [0, 1, 1, 2] * 10)) == [[(3,)], [(2,)], [(2,)], [(1,)]] * 10


STAGED = [
    "SELECT g, sum(v) FROM f JOIN d USING (k) WHERE g < 2 GROUP BY g",
    "SELECT count(*) FROM f WHERE v > (SELECT avg(v) FROM f WHERE k < 9)",
    "WITH s AS (SELECT k, sum(v) n FROM f GROUP BY k) FROM s a, s b WHERE a.k = b.k + 1",
    "SELECT k, g, count(*) FROM f JOIN d USING (k) WHERE g <> 1 GROUP BY ROLLUP (g, k)",
    "SELECT v, count(*) FROM f GROUP BY v ORDER BY v LIMIT 5",
    "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT k FROM r, d WHERE k = n * 2) FROM r",
]
STAR = """
CREATE TABLE f AS SELECT range % 20 AS k, range AS v FROM range(1000);
CREATE TABLE d AS SELECT range AS k, range % 5 AS g FROM range(20)
"""


@pytest.fixture
def star(con):
    con.sql(STAR)
    con._session._state.engine.staging_rows = 0
    return con


@pytest.mark.parametrize("query", STAGED)
def test_stages_run_again_but_are_not_planned_again(star, duck, query):
    duck.execute(STAR)
    for change in ("SELECT 1", "INSERT INTO d VALUES (3, 0); DELETE FROM f WHERE v % 7 = 0"):
        star.sql(change)
        duck.execute(change)
        for _ in range(2):
            assert_same(star, duck, query)
        files = star.last_metrics.files_read
        watch = mock.patch.object(Optimizer, "choose", autospec=True, side_effect=Optimizer.choose)
        with watch as choose:
            assert_same(star, duck, query)
        assert choose.called == ("RECURSIVE" in query)
        assert star.last_metrics.files_read == files


def test_no_rows_are_kept(star):
    for _ in range(3):
        star.sql(STAGED[0])
        gc.collect()
        names = [each.name for each in gc.get_objects() if type(each) is HeldTable]
        assert not [name for name in names if name.endswith(".d)")]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT max(r) FROM f, (SELECT max(random()) AS r FROM d)",
        "WITH s AS MATERIALIZED (SELECT (random() * 1e15)::BIGINT AS r) SELECT max(a.r) "
        "FROM s a JOIN s b USING (r)",
    ],
)
def test_stages_that_differ_from_run_to_run(star, query):
    answers = {rows(star, query)[0][0] for _ in range(5)}
    assert len(answers - {None}) == 5


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ([1, 5, 2, 9], True),
        ([1, 2, 5, 9, 9], False),
        ([1, 2, 5, 8], False),
        ([1, 2, 2, 9], False),
        ([1, 2, None, 9], False),
        ([2, 1, 5, 9], False),
    ],
)
def test_rows_confirm_only_what_is_true_of_them(other, is_same):
    def held(values):
        return HeldTable("t", [Column.new("a", BIGINT)], pa.table({"a": values}))

    first = held([1, 2, 5, 9])
    assert first.is_key(0)
    assert first.first_row()[0].value == 1
    assert held(other).confirms(first.findings) == is_same
