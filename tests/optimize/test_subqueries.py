"""Subqueries and set operations against DuckDB, on rows with NULLs and duplicates."""

import pytest

import nunatak

QUERIES = """
SELECT a, (SELECT count(*) FROM u WHERE x = a) FROM t
SELECT a, (SELECT sum(y) + b FROM u WHERE x = a) FROM t
SELECT a, (SELECT max(y) FROM u WHERE x < a) FROM t
SELECT a, (SELECT count(*) FROM u WHERE x = a OR a IS NULL) FROM t
SELECT a, (SELECT y FROM u WHERE x >= a ORDER BY y, x LIMIT 1 OFFSET 1) FROM t
SELECT a, (SELECT count(*) FROM u WHERE x = a HAVING count(*) = 0) FROM t
SELECT a, (SELECT list(y ORDER BY y) FROM u WHERE x = a) FROM t
SELECT a, EXISTS (SELECT 1 FROM u WHERE x = a AND y <> b) FROM t
SELECT a, a IN (SELECT x FROM u), a NOT IN (SELECT x FROM u WHERE y > b) FROM t
SELECT (4 IN (SELECT x FROM u)) IS NULL
SELECT a FROM t WHERE a NOT IN (SELECT x FROM u)
SELECT a FROM t WHERE a NOT IN (SELECT x FROM u WHERE y = b)
SELECT a FROM t WHERE a NOT IN (SELECT x FROM u WHERE false)
SELECT a, a > ANY (SELECT x FROM u), a = ALL (SELECT x FROM u WHERE x = 1) FROM t
SELECT a, a <> ANY (SELECT x FROM u WHERE y < b), a <= ALL (SELECT x FROM u WHERE y > b) FROM t
SELECT a FROM t WHERE b = 30 OR a IN (SELECT x FROM u)
SELECT a FROM t WHERE EXISTS (SELECT 1 FROM u WHERE x = a AND EXISTS (FROM t s WHERE s.b = t.b + y))
SELECT a, x, y FROM t, LATERAL (SELECT * FROM u WHERE x <= a ORDER BY y, x LIMIT 2)
SELECT a, n FROM t LEFT JOIN LATERAL (SELECT x AS n FROM u WHERE x = a UNION SELECT b) ON true
SELECT a, x, n FROM t, LATERAL (SELECT x, count(*) n FROM u WHERE y > b GROUP BY ROLLUP (x))
SELECT a, r FROM t, LATERAL (SELECT rank() OVER (ORDER BY y) r FROM u WHERE x <> a)
SELECT a, (WITH w AS (FROM u WHERE x = a) SELECT count(*) FROM w p, w q) FROM t
SELECT a, (WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < a) SELECT sum(n) FROM r) s FROM t
SELECT a, x FROM t LEFT JOIN u ON x = a AND y IN (SELECT b FROM t)
SELECT sum((SELECT min(y) FROM u WHERE x = a)) FROM t
SELECT a FROM t WHERE (SELECT max(x) FROM u) BETWEEN a AND b
SELECT a FROM t EXCEPT ALL SELECT x FROM u
SELECT a FROM t INTERSECT ALL SELECT x FROM u
SELECT a FROM t INTERSECT SELECT x FROM u
SELECT * FROM t JOIN u ON a IS NOT DISTINCT FROM x JOIN t s ON s.b = t.b WHERE y = s.b
SELECT a, b, grouping(a, b), avg(b), count(*) FROM t GROUP BY CUBE (a, b)
SELECT a, count(DISTINCT b) FROM t WHERE false GROUP BY GROUPING SETS ((a), (), ())
WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n % 5 + 1 FROM r) FROM r
SELECT a, sum(b) OVER (w ORDER BY b) FROM t WINDOW w AS (PARTITION BY a)
""".strip().splitlines()  # noqa: E501


@pytest.fixture
def tables(both):
    both.register(
        t={"a": [1, 1, 1, 2, 3, None, None], "b": [10, 10, 20, None, 30, 10, None]},
        u={"x": [1, 1, 2, None, 5], "y": [10, 20, None, 10, 40]},
    )
    return both


@pytest.mark.parametrize("sql", QUERIES)
def test_the_answer_is_duckdbs(tables, sql):
    tables.check(sql)


@pytest.mark.parametrize("where", ["", "WHERE x = a", "WHERE x <= a"])
def test_a_scalar_subquery_of_several_rows_is_an_error(tables, con, where):
    with pytest.raises(nunatak.DataError, match="more than one row"):
        con.sql(f"SELECT (SELECT y FROM u {where}) FROM t")


def test_several_rows_that_no_outer_row_asks_for_are_no_error(tables):
    tables.check("SELECT a FROM t WHERE a > 1 AND (SELECT y FROM u WHERE x = a) IS NULL")


def test_a_sorted_subquery_keeps_its_order(con):
    sql = "SELECT -i FROM (SELECT range AS i FROM range(200000) ORDER BY i DESC) WHERE i % 2 = 0"
    assert con.sql(sql)[0].to_pylist() == list(range(-199998, 1, 2))


def test_a_cte_used_twice_is_computed_once(con):
    sql = "WITH r AS (SELECT random() AS x) SELECT a.x = b.x FROM r a, r b"
    assert con.sql(sql)[0].to_pylist() == [True]


@pytest.mark.parametrize("join", ["t LEFT JOIN {}", "{} RIGHT JOIN t", "t FULL JOIN {}"])
@pytest.mark.parametrize(
    "side",
    [
        "(SELECT x, 7 AS k, 'a' AS s, [{'f': 1}] AS l FROM u) v",
        "(SELECT x, y AS k, 'a' AS s, map([1], ['b']) AS l FROM u WHERE y = 10) v",
        "(SELECT min(x) AS x, max(y) AS k, max('a') AS s, list(1) AS l FROM u) v",
    ],
)
def test_a_constant_is_null_where_an_outer_join_finds_no_match(tables, join, side):
    rows = f"FROM {join.format(side)} ON a = x"
    tables.check(f"SELECT k, s, l {rows} ORDER BY k NULLS FIRST LIMIT 5")
    tables.check(f"SELECT k {rows} ORDER BY k")
    tables.check(
        f"SELECT k, count(*), max(n) FROM (SELECT k, rank() OVER (ORDER BY k) n {rows}) GROUP BY k"
    )


@pytest.mark.parametrize("order", ["DESC NULLS FIRST", "DESC NULLS LAST", "ASC"])
def test_the_first_lists_are_found_across_batches(both, order):
    rows = "SELECT [CASE WHEN range <> 99000 THEN range END] AS l FROM range(100000)"
    both.check(f"{rows} ORDER BY l {order} LIMIT 3 OFFSET 0")
    both.check(f"{rows} ORDER BY l {order} LIMIT 2 OFFSET 1")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(n) FROM (SELECT x, y, k, count(*) n FROM (SELECT DISTINCT a k FROM t), u"
        " WHERE x >= k GROUP BY x, y, k) GROUP BY y, k",
        "SELECT first(2 ORDER BY k) f, grouping(k) g FROM (SELECT 1 k FROM t)"
        " GROUP BY GROUPING SETS ((), (k)) ORDER BY f, g LIMIT 1",
        "SELECT sum(b) FROM (SELECT 1 k, b FROM t ORDER BY b DESC, k OFFSET 2), unnest([1, 2])"
        " GROUP BY k",
        "SELECT list(2 ORDER BY p, q, r) FROM (SELECT DISTINCT 'a' p, 'a' q, 'a' r FROM t)"
        " GROUP BY q",
        "SELECT EXISTS (FROM (SELECT DISTINCT ON (k) 4 k, 2 j FROM t ORDER BY k, j)"
        " UNION FROM (SELECT DISTINCT ON (k) 1 k, 1 j FROM u ORDER BY k, j)) AS e",
    ],
)
def test_datafusion_draws_no_false_conclusion_from_keys_or_constants(tables, sql):
    tables.check(sql)


def test_a_checked_subquery_of_stored_text_can_be_matched(tables, con):
    con.sql("CREATE TABLE words AS SELECT 1 AS x, 'Abc' AS word")
    sql = "SELECT count(*) FROM t WHERE (SELECT word FROM words WHERE x = a) ILIKE '%b%'"
    assert con.sql(sql)[0].to_pylist() == [3]
