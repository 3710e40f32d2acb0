"""Query forms mean what they mean in DuckDB, and what DuckDB rejects is rejected."""

from pathlib import Path

import pytest

import nunatak
from nunatak_sql.bind.scope import Field, Scope
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.plan.expressions import Column
from nunatak_sql.types import INTEGER
from support.duck import Both

_LINES = Path(__file__).with_name("queries.sql").read_text().splitlines()


@pytest.mark.parametrize("sql", [line for line in _LINES if line and not line.startswith("--")])
def test_same_answer(pair: Both, sql: str) -> None:
    pair.check(sql)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT valeu FROM w", 'Did you mean "value"'),
        ("SELECT w.valeu FROM w", 'Did you mean "value"'),
        ("SELECT t.a FROM t AS x", "no table"),
        ("WITH sales AS (SELECT 1) FROM slaes", 'Did you mean "sales"'),
        ("SELECT a FROM t, u", "ambiguous"),
        ("SELECT y + 1, 1 AS y", "before it is defined"),
        ("SELECT random() AS r, r + 1", "cannot be reused"),
        ("SELECT a, sum(b) FROM t", "must be in GROUP BY"),
        ("SELECT (SELECT a) FROM t GROUP BY b", "must be in GROUP BY"),
        ("SELECT b FROM t GROUP BY b ORDER BY a", "must be in GROUP BY"),
        ("SELECT sum(a) FROM t GROUP BY 1", "cannot hold an aggregate"),
        ("SELECT sum(max(a)) FROM t", "arguments of an aggregate"),
        ("SELECT a FROM t WHERE sum(a) > 1", "WHERE"),
        ("SELECT rank() OVER () AS r FROM t WHERE r = 1", "WHERE"),
        ("SELECT grouping(a) FROM t GROUP BY b", "GROUPING"),
        ("SELECT rank() FROM t", "OVER"),
        ("SELECT abs(DISTINCT a) FROM t", "DISTINCT"),
        ("SELECT sum(a) OVER v FROM t", "no window"),
        ("SELECT sum(a) OVER (ROWS BETWEEN 1 FOLLOWING AND CURRENT ROW) FROM t", "frame"),
        ("SELECT a FROM t QUALIFY a > 1", "QUALIFY"),
        ("SELECT a FROM t ORDER BY 2", "between 1 and 1"),
        ("SELECT a FROM t ORDER BY 'a'", "no effect"),
        ("SELECT a FROM t LIMIT -1", "LIMIT"),
        ("SELECT (SELECT 1, 2)", "2 columns"),
        ("SELECT 1 UNION SELECT 1, 2", "same number"),
        ("VALUES (1), (1, 2)", "same number"),
        ("FROM u x(p, q, r)", "2 columns"),
        ("FROM u JOIN w USING (c)", "right side"),
        ("SELECT value FROM u SEMI JOIN w USING (a)", "no column"),
        ("FROM t RIGHT JOIN (SELECT t.a) ON true", "left side"),
        ("SELECT * EXCLUDE (nope) FROM t", "EXCLUDE"),
        ("WITH x AS (FROM y), y AS (SELECT 1) FROM x", "y"),
        ("SELECT 1::DECIMAL(39, 0)", "38 digits"),
        ("SELECT 1::INTEGR", 'Did you mean "INTEGER"'),
        ("FROM range(1, 5, 0)", "step"),
    ],
)
def test_mistake(pair: Both, sql: str, message: str) -> None:
    pair.check_refused(sql, BindError, message)


@pytest.mark.parametrize(
    ("sql", "construct"),
    [
        ("FROM t POSITIONAL JOIN u", "POSITIONAL"),
        ("SELECT s COLLATE nocase FROM t", "COLLATE"),
        ("FROM t USING SAMPLE 2 (reservoir, 7)", "REPEATABLE"),
        ("WITH RECURSIVE x(k) USING KEY (k) AS (SELECT 1) FROM x", "USING KEY"),
        ("SELECT sum(a) EXPORT_STATE FROM t", "EXPORT STATE"),
        ("SELECT a FROM t ORDER BY a FETCH FIRST 1 ROW WITH TIES", "WITH TIES"),
        ("FROM read_xlsx('x.xlsx')", "read_xlsx"),
        ("SELECT e'\\u00e9'", "Unicode escape"),
        ("SELECT (SELECT 1 FROM (PIVOT (SELECT a AS k) ON k)) FROM t", "outer"),
        ("SELECT (WITH x AS (SELECT a) SELECT 1 LIMIT (FROM x)) FROM t", "outer"),
        ("SELECT '1'::BIT", "BIT"),
    ],
)
def test_refused_by_name(pair: Both, sql: str, construct: str) -> None:
    with pytest.raises(NotSupportedError, match=construct):
        pair.con.sql(sql)


def test_columns_that_differ_only_by_case() -> None:
    lower, upper = (Field(name, Column.new(name, INTEGER)) for name in ("id", "ID"))
    scope = Scope.of(["t"], [lower, upper])
    assert (scope.find("id"), scope.find("ID", ["T"])) == (lower, upper)
    with pytest.raises(BindError, match="ambiguous"):
        scope.find("Id")


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("SELECT ? - ?, '?' AS q /* ? */", [5, 3]),
        ("SELECT $2 - $1, $1", [5, 3]),
        ("SELECT a FROM t WHERE s = $text ORDER BY a LIMIT $rows", {"text": "x", "rows": 1}),
        ("SELECT ? AS x", ["'; DROP TABLE t; --"]),
        ("SELECT a FROM t WHERE a = ANY (?)", [[1, 3]]),
    ],
)
def test_parameters(pair: Both, sql: str, values: list[object] | dict[str, object]) -> None:
    pair.check(sql, values)


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("spark", 'SELECT nvl(NULL, "a") AS `x y`', "a"),
        ("spark", "SELECT array(4, 5)[0]", 4),
        ("spark", "SELECT CAST(2.7 AS INT) + CAST('1' AS INT)", 3),
        ("postgres", "SELECT 7.0 / 2", 3.5),
        ("trino", "SELECT strpos('abc', 'c')", 3),
        ("snowflake", "SELECT iff(1 > 2, 'a', 'b')", "b"),
        ("postgres", "SELECT 7 / 2", 3),
        ("trino", "SELECT 7 / 2", 3),
    ],
)
def test_other_dialects(dialect: str, sql: str, expected: object) -> None:
    with nunatak.connect(dialect=dialect) as con:
        assert con.sql(sql).column(0).to_pylist() == [expected]
