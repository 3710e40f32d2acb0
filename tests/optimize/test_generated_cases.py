"""Queries that the generator once found a fault with, made small."""

import math

import pyarrow as pa
import pytest

from fuzz.judge import Setting, assert_agrees
from fuzz.tables import Table
from nunatak_tpcds.rows import rows_of

ROWS = {
    "id": pa.array([0, 1, 2, 3], pa.int32()),
    "a": pa.array([1, 1, None, 2], pa.int32()),
    "f": [1.0, math.nan, None, -0.0],
    "s": ["a", "b", None, "a"],
}

QUERIES = [
    # Repeated, constant and checked sort keys.
    "SELECT first(a ORDER BY x, y) FROM (SELECT id AS x, id AS y, a FROM t) GROUP BY a",
    "SELECT first(id ORDER BY 1 + 1, 2 + 0, id), list(id ORDER BY id, id DESC) FROM t GROUP BY a",
    "SELECT percent_rank() OVER (ORDER BY 1e0, avg(a)::FLOAT::DOUBLE) AS r FROM t",
    "SELECT rank() OVER (PARTITION BY f::FLOAT ORDER BY (f * id)::FLOAT) FROM t",
    # Several inputs that give no column.
    "SELECT (SELECT count(*) FROM t u, (SELECT t.id FROM t v)) FROM t",
    "SELECT count(*) FROM t, (VALUES (1), (2)), (SELECT 1), (SELECT 1 FROM t WHERE a = 1)",
    # An order inside a correlated subquery.
    "SELECT (SELECT list(id) FROM (FROM t u WHERE u.s = t.s ORDER BY id DESC)) AS l FROM t",
    "SELECT (SELECT list(id) FROM (FROM t u WHERE u.id >= t.id ORDER BY id DESC)) AS l FROM t",
    "SELECT (SELECT list(id) FROM (FROM t u ORDER BY abs(u.id - t.id), id DESC)) AS l FROM t",
    "SELECT (SELECT list(id) FROM (FROM t u WHERE u.id <> t.id ORDER BY -id LIMIT 2)) AS l FROM t",
    "SELECT (SELECT list(u.id + t.id) FROM (FROM t ORDER BY id DESC LIMIT 3) u) AS l FROM t",
    "SELECT ARRAY(SELECT id FROM t u WHERE u.id <> t.id ORDER BY id DESC) AS l FROM t",
    # A CASE that DataFusion proves not to be NULL, and then forgets it.
    """SELECT DISTINCT CASE WHEN x = 1 THEN x ELSE 2 END AS c
    FROM (SELECT DISTINCT ON (k) 1 AS k, a AS x, a AS y FROM t GROUP BY a ORDER BY k, x, y)""",
    # A sort that DataFusion pushes into a union whose branches have equal or constant columns.
    """(SELECT unnest([a]) AS x, unnest([a]) AS y FROM t GROUP BY a)
    UNION ALL (SELECT 1, 4 FROM t) ORDER BY y, x""",
    "(SELECT a AS x, a AS y FROM t) UNION ALL (SELECT 1, 4 FROM t) ORDER BY y, x",
    # A filtered total over a total that DataFusion can answer from statistics.
    "SELECT sum(n) FILTER (WHERE n > 1) AS v FROM (SELECT count(*) AS n FROM t) WHERE n < 9",
    "SELECT 1 <> (SELECT count(*) AS n FROM t ORDER BY n LIMIT 1) AS v FROM t",
    # A bare integer that has met a NULL.
    "SELECT CASE WHEN a = 1 THEN 2 WHEN a = 2 THEN sign(a) END, coalesce(NULL, 2, sign(a)) FROM t",
]


@pytest.mark.parametrize("sql", QUERIES)
def test_agrees_with_duckdb(both, sql):
    both.register(t=ROWS)
    both.check(sql)


def test_true_in_a_condition_that_was_not_simplified():
    tables = [Table("t", {"id": "INTEGER"}, [(1,)])]
    assert_agrees(tables, "FROM t SEMI JOIN t u ON true AND true", Setting(off="simplify"))


def test_input_smaller_than_the_keys_that_filter_it_is_held_once():
    columns = {"id": "INTEGER", "k": "INTEGER"}
    tables = [
        Table(name, columns, [(id, id % 2) for id in range(size)], "written", seed=0)
        for name, size in (("facts", 400), ("repeats", 40), ("small", 20))
    ]
    sql = """
        SELECT count(*) FROM facts f, repeats r, small s
        WHERE f.id = r.id AND r.k = s.id AND r.id <> 7
    """
    assert_agrees(tables, sql, Setting(staged=True))


def test_correlated_total_keeps_its_row_under_distinct_on(both):
    """DuckDB loses that row, but only while the subquery is correlated."""
    both.register(t=ROWS)
    total = "SELECT DISTINCT ON (m) max(a) AS m, 1 AS c FROM t WHERE a = {} ORDER BY m, c"
    ours = both.con.sql(f"SELECT l.* FROM t o, LATERAL ({total.format('o.id')}) l ORDER BY o.id")
    assert rows_of(ours) == [both.duck.sql(total.format(id)).fetchone() for id in range(4)]


def test_correlated_empty_grouping_set_makes_a_row_out_of_none(both):
    """DuckDB loses that row, but only while the subquery is correlated."""
    both.register(t=ROWS)
    groups = "SELECT count(*) FROM (SELECT s FROM t WHERE a = {} GROUP BY ROLLUP (s))"
    ours = both.con.sql(f"SELECT id, ({groups.format('o.id')}) FROM t o ORDER BY id")
    assert rows_of(ours) == [(id, *both.duck.sql(groups.format(id)).fetchone()) for id in range(4)]
