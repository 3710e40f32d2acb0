"""How plans are cut into fragments, and that no way of cutting changes an answer."""

import math
import re
from decimal import Decimal

import pyarrow as pa
import pytest

import nunatak
from nunatak.cluster import cutting
from nunatak.cluster.fragments import CutOptions
from nunatak.cluster.partials import WorthGroupingError, while_distinct
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Range
from nunatak_sql.types import BIGINT
from support import duck as oracle
from support.cluster import on_cluster

ROWS = 600
HASHING = CutOptions(3, 0, 0, 0)
COPYING = CutOptions(3, 0, 0, 2**20)
USUAL = CutOptions(4, 100, 30, 400)  # which the dimension is small for, and the facts are not
FLOATS = [0.0, -0.0, math.nan, -math.nan, None, 1.5, math.inf]

each_way = pytest.mark.parametrize("options", [HASHING, COPYING], ids=["hashing", "copying"])


@pytest.fixture(scope="module")
def both():
    def facts(step):
        numbers = range(0, ROWS * step, step)
        return {
            "id": list(numbers),
            "k": [None if i % 11 == 0 else 7 if i % 2 else i % 200 for i in numbers],  # skewed
            "g": [i % 5 for i in numbers],
            "s": [None if i % 13 == 0 else f"text {i % 17}" for i in numbers],
            "f": [FLOATS[i % len(FLOATS)] for i in numbers],
            "d": pa.array([Decimal(i * 37 % 1000) / 100 for i in numbers], pa.decimal128(7, 2)),
        }

    with nunatak.connect(threads=1) as con, oracle.connect() as duck:
        pair = oracle.Both(con, duck)
        pair.register(a=facts(1), b=facts(3), dim={"k": [None, 7, 7, 2, 999], "n": list("vwxyz")})
        yield pair


def plan_of(both, sql, options=USUAL):
    """What EXPLAIN says of the cluster."""
    with on_cluster(both.con, options):
        text = str(both.con.explain(sql))
    return [line.removeprefix("Note: ") for line in text.splitlines() if line.startswith("Note: ")]


def outline(both, sql, options=USUAL):
    """Each fragment's tasks and output."""
    headings = [line for line in plan_of(both, sql, options) if line.startswith("Fragment")]
    return [re.sub(r"^Fragment \d+, in | (for |to |into )fragment \d+$", "", h) for h in headings]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT id, n FROM a JOIN dim USING (k)", ["4 tasks, giving the rows"]),
        (
            "SELECT a.id FROM a JOIN b USING (k) WHERE a.s < b.s",
            ["4 tasks, hash-partitioned by k"] * 2 + ["4 tasks, giving the rows"],
        ),
        (  # the join's partitioning serves the aggregate and the window too
            "SELECT rank() OVER (PARTITION BY k ORDER BY m) FROM"
            " (SELECT b.k, a.g, median(b.d) AS m FROM a JOIN b USING (k) GROUP BY ALL)",
            ["4 tasks, hash-partitioned by k"] * 2 + ["4 tasks, giving the rows"],
        ),
        (  # a side whose unmatched rows come out is never copied
            "SELECT n, id FROM dim LEFT JOIN a ON dim.k = a.g",
            [
                "one task, hash-partitioned by k",
                "4 tasks, hash-partitioned by g",
                "4 tasks, giving the rows",
            ],
        ),
        (  # but its keys pick the rows of the other side that travel
            "SELECT n, a.g FROM dim LEFT JOIN a ON dim.k = a.id",
            [
                "one task, broadcast to fragment 2 and gathered",
                "4 tasks, gathered",
                "one task, giving the rows",
            ],
        ),
        ("SELECT g, avg(d) FROM a GROUP BY g", ["4 tasks, gathered", "one task, giving the rows"]),
        (
            "SELECT DISTINCT k FROM a",
            ["4 tasks, hash-partitioned by k", "4 tasks, giving the rows"],
        ),
        (
            "SELECT count(DISTINCT k), sum(d) FROM a",
            ["4 tasks, hash-partitioned by k", "4 tasks, gathered", "one task, giving the rows"],
        ),
        (
            "SELECT row_number() OVER (ORDER BY id) FROM a",
            ["4 tasks, gathered", "one task, giving the rows"],
        ),
        (
            "SELECT id FROM a JOIN (FROM dim WHERE random() < 0.5) USING (k)",
            ["one task, broadcast", "4 tasks, giving the rows"],
        ),
    ],
)
def test_fragments(both, sql, expected):
    assert outline(both, sql) == expected


@pytest.mark.parametrize(
    ("sql", "step"),
    [
        ("SELECT g, sum(d) FROM a GROUP BY g", "Aggregate sum(d) by g"),
        ("SELECT id FROM a ORDER BY d LIMIT 3 OFFSET 2", "Limit 5"),
        ("SELECT id FROM a WHERE d > 1 LIMIT 3", "Limit 3"),
    ],
)
def test_the_first_fragment_is_partial(both, sql, step):
    assert plan_of(both, sql)[1].strip() == step


@pytest.mark.parametrize("sql", ["FROM dim", "FROM a LIMIT 3", "SELECT 1"])
def test_a_small_query_stays_local(both, sql):
    [line] = plan_of(both, sql)
    assert re.fullmatch(r"Runs locally: it reads about \d rows, which is too few to gain", line)


def test_one_worker_needs_no_exchange(both):
    sql, options = "SELECT k, count(*) FROM a JOIN b USING (k) GROUP BY k", CutOptions(1, 0, 0, 0)
    assert outline(both, sql, options) == ["one task, giving the rows"]
    with on_cluster(both.con, options):
        both.check(sql)


def test_each_cte_is_described(both):
    sql = """WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 3),
        t AS MATERIALIZED (SELECT k, sum(d) AS d FROM a GROUP BY k)
        SELECT count(*) FROM t, t AS u, r WHERE t.d = u.d + i"""
    text = "\n".join(plan_of(both, sql))
    assert "Stage t:\n  Fragment 1, in 4 tasks, hash-partitioned by k" in text
    assert "Each round of the recursion" in text


@pytest.mark.parametrize("bounds", [(0, 10, 1), (5, 5, 1), (9, -4, -3), (0, 2**63 - 1, 2**62)])
@pytest.mark.parametrize("tasks", [1, 3, 16])
def test_the_shares_of_a_range_make_it_up(bounds, tasks):
    whole = Range(Column.new("i", BIGINT), *bounds)
    shares = [cutting.share_of_range(whole, task, tasks) for task in range(tasks)]
    assert [i for s in shares for i in range(s.start, s.stop, s.step)] == list(range(*bounds))
    assert all(max(s.start, s.stop) < 2**63 for s in shares)


JOINS = [
    f"SELECT x.k, count(*) FROM {left} x {kind} JOIN {right} y ON {condition} GROUP BY x.k"
    for kind in ("", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI")
    for left, right, condition in [
        ("a", "dim", "x.k = y.k"),
        ("dim", "b", "x.k IS NOT DISTINCT FROM y.k"),
        ("dim", "a", "x.k = y.id AND x.n < 'y'"),
        ("a", "dim", "x.k < y.k"),
    ]
]
OTHERS = [
    "SELECT y.k, count(*) FROM a x LEFT JOIN b y ON x.k = y.k AND y.id < 99 GROUP BY y.k",
    "SELECT id FROM a WHERE k NOT IN (SELECT k FROM dim)",
    "SELECT id FROM a WHERE k NOT IN (SELECT k FROM b WHERE b.g = a.g AND b.id % 11 > 0)",
    "SELECT id, k IN (SELECT k FROM b WHERE id > 1500) AS found FROM a",
    "SELECT count(*) FROM a JOIN b USING (f)",
    "SELECT count(*) FROM (SELECT DISTINCT [f, NULL], {'x': f::FLOAT, 's': s} FROM a)",
    "SELECT count(*) FROM a GROUP BY CASE WHEN g = 1 THEN INTERVAL 1 DAY ELSE INTERVAL 24 HOUR END",
    "SELECT f + 0 AS f, count(*), min(f), max(s) FROM a GROUP BY f",
    "SELECT count(DISTINCT f), count(DISTINCT s), sum(DISTINCT d) FROM a",
    "SELECT g, count(DISTINCT k), avg(DISTINCT k), avg(d), count_if(k > 9) FROM a GROUP BY g",
    "SELECT count(*), sum(d), avg(id), bool_or(k > 3), bit_xor(id) FROM a WHERE s = 'none'",
    "SELECT g, min(NULL), sum(NULL), count(NULL) FROM a GROUP BY g",
    "SELECT s, median(d), stddev(id), list(id ORDER BY id) FROM a GROUP BY s",
    "SELECT list(id) FROM (FROM a ORDER BY d, id)",
    "SELECT g, s, sum(d) FROM a GROUP BY ROLLUP (g, s)",
    "SELECT id, sum(d) OVER (PARTITION BY k), rank() OVER (PARTITION BY s, g % 2 ORDER BY d),"
    " count(*) OVER (PARTITION BY f), row_number() OVER (ORDER BY id) FROM a",
    "SELECT k FROM a UNION SELECT k FROM dim UNION ALL SELECT 5",
    "SELECT k, s FROM a EXCEPT ALL SELECT k, s FROM b",
    "SELECT f + 0 AS f FROM a INTERSECT SELECT f FROM b",
    "SELECT id FROM a ORDER BY f DESC NULLS FIRST, id LIMIT 150 OFFSET 40",
    "SELECT count(*) FROM (FROM a WHERE d > 1 LIMIT 250 OFFSET 100)",
    "SELECT i % 3 AS r, sum(i) FROM range(1000) t(i) GROUP BY r",
]


@each_way
@pytest.mark.parametrize("sql", JOINS + OTHERS)
def test_answers(both, sql, options):
    with on_cluster(both.con, options) as backend:
        both.check(sql)
    assert backend.tasks


def test_an_exchange_leaves_out_what_nothing_reads(both):
    plan = plan_of(both, "SELECT stddev(id) FROM a JOIN dim USING (k) WHERE n > s")
    assert plan[:2] == ["Fragment 1, in 4 tasks, gathered into fragment 2", "  Project id"]


@pytest.mark.parametrize(("key", "is_left_out"), [("id", True), ("s", False)])
def test_a_partial_aggregate_is_left_out_only_if_keys_hardly_repeat(both, key, is_left_out):
    sql = f"SELECT {key}, count(*), count(k), avg(d), sum(g), min(f), max(s) FROM a GROUP BY 1"
    with on_cluster(both.con, HASHING):
        both.check(sql)
        assert (
            "left its rows ungrouped" in str(both.con.explain(sql, analyze=True))
        ) == is_left_out


def test_keys_that_begin_to_repeat_late_are_grouped_after_all():
    def batches(count):
        rows = [pa.record_batch({"k": range(100)})] * count
        return list(while_distinct(rows, [BIGINT], [0], 100, 10**9))

    assert len(batches(2)) == 2
    with pytest.raises(WorthGroupingError):
        batches(1000)


@each_way
def test_a_subquery_of_many_rows_fails_only_if_a_row_needs_it(both, options):
    sql = "SELECT (SELECT g FROM b) AS g FROM a WHERE "
    with on_cluster(both.con, options):
        both.check(sql + "isnan(NULL::DOUBLE)")
        with pytest.raises(nunatak.DataError, match="more than one row"):
            both.con.sql(sql + "id > 5")


@each_way
def test_chance_is_drawn_once(both, options):
    drawn = "(SELECT i AS g, random() AS r FROM range(5) t(i))"
    with on_cluster(both.con, options):
        for sql, expected in [
            (f"SELECT count(DISTINCT r) FROM a JOIN {drawn} USING (g)", 5),
            ("SELECT count(DISTINCT id) FROM (FROM a USING SAMPLE 50 ROWS)", 50),
            ("SELECT count(*) FROM (FROM a ORDER BY random() LIMIT 7)", 7),
            ("SELECT count(*) FROM (SELECT median(d) FROM a GROUP BY (random() < 0.5)::INT)", 2),
            ("SELECT avg(CASE WHEN random() < 0.5 THEN 3 END) FROM a", 3),
        ]:
            assert both.con.sql(sql)[0].to_pylist() == [expected], sql


def test_a_stage_that_is_held_on_the_workers_stays_there(both):
    sql = """WITH t AS MATERIALIZED (FROM a WHERE d > 9.9 ORDER BY d, id)
        SELECT list(id) AS ids FROM (FROM t LIMIT 2)"""
    with on_cluster(both.con, USUAL, holds_on_workers=True):
        assert "Runs locally" not in str(both.con.explain(sql, analyze=True))
        both.check(sql)


def test_means_of_decimals_are_the_same_doubles(both):
    sql = "SELECT k, avg(d), avg(id) FROM a GROUP BY k ORDER BY k"
    local = both.con.sql(sql)
    with on_cluster(both.con, HASHING):
        assert both.con.sql(sql).equals(local)


def test_only_a_whole_sum_overflows(con):
    most = Decimal(10**38 - 1)
    values = pa.array([most] * 4 + [most.copy_negate()] * 4, pa.decimal128(38, 0))
    con.register("t", pa.table({"v": values}))
    with on_cluster(con, CutOptions(2, 0, 0, 0)):
        assert con.sql("SELECT sum(v) FROM t")[0].to_pylist() == [0]
        with pytest.raises(nunatak.DataError):
            con.sql("SELECT sum(v) FROM t WHERE v > 0")
