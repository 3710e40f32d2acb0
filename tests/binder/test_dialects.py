"""Other dialects keep their own meaning. The expected values follow each one's documentation."""

import logging
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

import nunatak
from nunatak_sql.parse.transpile import DIALECTS

# Over t(n, s): (1, 'a'), (2, 'b'), (NULL, NULL). A query gives a column, and an expression a value.
_MEANINGS: dict[str, dict[str, object]] = {
    "spark": {
        "SELECT n FROM t ORDER BY n": [None, 1, 2],
        "SELECT n FROM t ORDER BY n DESC": [2, 1, None],
        "SELECT count(*) FROM t GROUP BY ALL": [3],
        "SELECT n FROM t LEFT SEMI JOIN (SELECT 2 AS m) u ON n = m": [2],
        "SELECT e FROM t LATERAL VIEW explode(array(n, 5)) x AS e WHERE n = 1 ORDER BY e": [1, 5],
        "SELECT sort_array(collect_list(n)) FROM t": [[1, 2]],
        "SELECT sum(n) OVER (ORDER BY n) AS r FROM t ORDER BY r": [None, 1, 3],
        "SELECT count(DISTINCT n) FILTER (WHERE n > 1) FROM t": [1],
        "SELECT n FROM t WHERE (n, 1) NOT IN (SELECT 1, 2) ORDER BY n": [None, 1, 2],
        "7 / 2": 3.5,
        "7 div 2": 3,
        "named_struct('a', 1, 'it\\'s', 7 / 2)": {"a": 1, "it's": 3.5},
        "SELECT struct(n, s AS x, n + 1) FROM t WHERE n = 1": [{"n": 1, "x": "a", "col3": 2}],
        "trunc(DATE '2024-02-29', 'MM')": date(2024, 2, 1),
        "pmod(-7, 3)": 2,
        "1 - (2 - 3) * 2": 3,
        "array(4, 5)[0]": 4,
        "element_at(array(4, 5), -1)": 5,
        "array_contains(array(1, NULL), 2)": None,
        "transform(array(1), x -> x + 1)": [2],
        'nvl(NULL, "a")': "a",
        r"'a\d\u00e9\n\''": "adé\n'",
        r"r'a\d'": r"a\d",
        r"'a_' LIKE 'a\_' AND 'ab' NOT LIKE 'a\_'": True,
        "CAST(2.7 AS INT) + CAST('1' AS INT)": 3,
        "try_cast('2.7' AS INT)": None,
        "CAST(2.5 AS DECIMAL)": Decimal(3),
        "concat('a', NULL)": None,
        "substring('abc', 0, 2)": "ab",
        "trim(LEADING 'x' FROM 'xax') || trim(' a ') || trim('x', 'xbx')": "axab",
        "regexp_replace('abab', '(a)', '$1$1')": "aabaab",
        "regexp_extract('a1', 'a([0-9])')": "1",
        "'abc' RLIKE 'b'": True,
        "split('a1b', '[0-9]')": ["a", "b"],
        "log(1)": 0.0,
        "if(1 <=> NULL, 1, 2)": 2,
        "dayofweek('2024-01-07')": 1,
        "datediff('2024-01-07', '2024-01-01')": 6,
        "DATE '2024-01-31' + INTERVAL 1 MONTH": date(2024, 2, 29),
        "date_format(DATE '2024-03-01', 'dd/MM/yyyy')": "01/03/2024",
    },
    "trino": {
        "SELECT n FROM t ORDER BY n DESC": [2, 1, None],
        "SELECT e FROM t CROSS JOIN UNNEST(ARRAY[n]) AS x(e) WHERE n = 2": [2],
        "SELECT n FROM t ORDER BY n OFFSET 1 LIMIT 1": [2],
        "SELECT try(4 / m) FROM (SELECT n - 1 AS m FROM t) ORDER BY m": [None, 4, None],
        "SELECT array_agg(n ORDER BY n DESC) FROM t": [[2, 1, None]],
        "SELECT lag(n) IGNORE NULLS OVER (ORDER BY n) FROM t ORDER BY n": [None, 1, 2],
        "SELECT b FROM (VALUES ROW (1, 'a'), ROW (2, 'b')) x (a, b) WHERE a = 2": ["b"],
        "CAST(ROW(2.5e0, 1) AS ROW(a integer, b varchar))": {"a": 3, "b": "1"},
        "DECIMAL '-01.50' * DECIMAL '.5' + DECIMAL '10'": Decimal("9.250"),
        "CAST('1.5' AS DECIMAL)": Decimal(2),
        "-7 / 2": -3,
        "1.0 / 3": Decimal("0.3"),
        "ARRAY[4, 5][1]": 4,
        "element_at(ARRAY[4, 5], 3)": None,
        r"'a\n'": r"a\n",
        "greatest(1, NULL)": None,
        "CAST(2.5e0 AS INTEGER)": 3,
        "CAST('abc' AS VARCHAR(2))": "ab",
        "substr('abc', 0)": "",
        "split_part('a,b', ',', 3)": None,
        "regexp_extract('a', 'b')": None,
        "extract(dow FROM DATE '2024-01-07')": 7,
        "date_diff('month', DATE '2024-01-31', DATE '2024-02-01')": 0,
        "date_add('day', 1, DATE '2024-01-31')": date(2024, 2, 1),
        "date_trunc('month', DATE '2024-01-31')": date(2024, 1, 1),
        "date_format(TIMESTAMP '2024-01-31 01:02:03', '%Y %i')": "2024 02",
    },
    "snowflake": {
        "SELECT n FROM t ORDER BY n DESC": [None, 2, 1],
        "SELECT last_value(n) OVER (ORDER BY n) FROM t WHERE n > 0": [2, 2],
        "SELECT n FROM t QUALIFY row_number() OVER (ORDER BY n) = 1": [1],
        "SELECT listagg(s, '-') WITHIN GROUP (ORDER BY s DESC) FROM t": ["b-a"],
        "SELECT * EXCLUDE s FROM t WHERE n = 1": [1],
        "1 / 3": Decimal("0.333333"),
        "div0(1, 0)": 0,
        "[4, 5][0]": 4,
        "iff(1 > 2, 'a', 'b')": "b",
        r"'it''s \d' || $$\d$$": r"it's d\d",
        "'abc' RLIKE 'b'": False,
        "concat_ws('-', 'a', NULL)": None,
        "3000000000::INT": 3_000_000_000,
        "2.5::NUMBER": 3,
        "0.1::FLOAT": 0.1,
        "dateadd(day, 1, '2024-01-31'::DATE)": date(2024, 2, 1),
        "dateadd(hour, 1, '2024-01-31'::DATE)": datetime(2024, 1, 31, 1),
        "datediff(month, '2024-01-31'::DATE, '2024-02-01'::DATE)": 1,
        "datediff(week, '2024-01-07'::DATE, '2024-01-08'::DATE)": 1,
        "to_char('2024-01-31'::DATE, 'MON YYYY')": "Jan 2024",
    },
    "postgres": {
        "SELECT n FROM t ORDER BY n DESC": [None, 2, 1],
        "SELECT g FROM generate_series(1, 2) g ORDER BY 1": [1, 2],
        "SELECT DISTINCT ON (n > 0) n FROM t WHERE n > 0 ORDER BY n > 0, n DESC": [2],
        "SELECT string_agg(s, ',' ORDER BY s DESC) FROM t": ["b,a"],
        "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY n) FROM t": [1.5],
        "SELECT n FROM t WHERE n = ANY (ARRAY[2])": [2],
        "WITH RECURSIVE r(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM r WHERE k < 3) "
        "SELECT max(k) FROM r": [3],
        "SELECT n FROM t GROUP BY ROLLUP (n) HAVING grouping(n) = 1": [None],
        "7 / 2": 3,
        "7.0 / 2": 3.5,
        "2 ^ 3": 8.0,
        "(ARRAY[4, 5])[1]": 4,
        "(ARRAY[4, 5])[-1]": None,
        r"E'a\n' || '\n'": "a\n\\n",
        "concat('a', NULL)": "a",
        "substring('abc' FROM -1 FOR 3)": "a",
        "position('b' IN 'abc')": 2,
        "overlay('abcd' PLACING 'X' FROM 2 FOR 2)": "aXd",
        "'abc' ~ 'b' AND 'abc' ~* 'B' AND 'abc' !~ 'x'": True,
        "regexp_replace('aa', 'a', 'b')": "ba",
        "round(1.23456::float::numeric, 4)": Decimal("1.2346"),
        "extract(second FROM TIMESTAMP '2024-01-01 00:00:01.5')": Decimal("1.5"),
        "DATE '2024-01-03' - DATE '2024-01-01'": 2,
        "DATE '2024-01-01' + INTERVAL '1.5 days'": datetime(2024, 1, 1) + timedelta(days=1.5),
        "to_char(DATE '2024-01-31', 'YYYY-MM')": "2024-01",
        "CASE WHEN 1 BETWEEN 0 AND 2 THEN 1 IS NOT NULL END": True,
    },
}


@pytest.fixture(scope="module")
def connections() -> Iterator[dict[str, nunatak.Connection]]:
    opened = {dialect: nunatak.connect(dialect=dialect) for dialect in DIALECTS}
    for con in opened.values():
        con.register("t", pa.table({"n": [1, 2, None], "s": ["a", "b", None]}))
    yield opened
    for con in opened.values():
        con.close()


@pytest.mark.parametrize(("dialect", "sql"), [(d, q) for d in DIALECTS for q in _MEANINGS[d]])
def test_meaning(connections: dict[str, nunatak.Connection], dialect: str, sql: str) -> None:
    is_query = sql.startswith(("SELECT", "WITH"))
    values = connections[dialect].sql(sql if is_query else f"SELECT {sql}").column(0).to_pylist()
    assert (values if is_query else values[0]) == _MEANINGS[dialect][sql]


@pytest.mark.parametrize(
    ("dialect", "names"),
    [
        ("spark", ["Ab", "sum(n)"]),
        ("trino", ["Ab", "_col1"]),
        ("snowflake", ["AB", "SUM(N)"]),
        ("postgres", ["ab", "sum"]),
    ],
)
def test_names(connections: dict[str, nunatak.Connection], dialect: str, names: list[str]) -> None:
    assert connections[dialect].sql("SELECT ? AS Ab, sum(n) FROM t", [1]).column_names == names


@pytest.mark.parametrize(
    ("dialect", "sql", "message"),
    [
        *((dialect, "SELECT 1 / (n - 1) FROM t", "Division by zero") for dialect in DIALECTS),
        *((dialect, "SELECT hash(n) FROM t", '"hash"') for dialect in DIALECTS),
        *((dialect, "SELECT CAST(1e20 AS VARCHAR(9))", "into text") for dialect in DIALECTS),
        ("spark", "SELECT array(1)[1]", "outside the array"),
        ("spark", "SELECT n FROM t SORT BY n", "SORT"),
        ("spark", "SELECT date_format(now(), 'yyyy-ww')", "format"),
        ("spark", "SELECT count(DISTINCT n, s) FROM t", "DISTINCT"),
        ("spark", "SET threads = SHOW spark", ""),
        ("trino", "SELECT ARRAY[1][0]", "outside the array"),
        ("snowflake", "SELECT s:a FROM t", "JSON"),
        ("snowflake", "SELECT regexp_substr(s, 'a', 1, 2) FROM t", "4 arguments"),
        ("postgres", 'SELECT a FROM (SELECT 1 AS "A", 2 AS a) x', "only by case"),
        ("postgres", "SELECT substring(s FROM 'a') FROM t", "position"),
        ("postgres", "SELECT s::char(3) FROM t", "CHAR"),
        ("postgres", "SELECT " + "(" * 1000 + "1" + ")" * 1000, "limit"),
    ],
)
def test_refused_quietly(
    connections: dict[str, nunatak.Connection],
    caplog: pytest.LogCaptureFixture,
    dialect: str,
    sql: str,
    message: str,
) -> None:
    with (
        caplog.at_level(logging.INFO),
        pytest.raises(nunatak.Error, match=message or None) as caught,
    ):
        connections[dialect].sql(sql)
    assert not isinstance(caught.value, nunatak.InternalError)
    assert not caplog.records
