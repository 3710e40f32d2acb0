"""Corners where an answer could differ from DuckDB's without a word."""

import re

import pytest

import nunatak
from nunatak_sql.bind.scope import Field, Source
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.plan.expressions import TRUE
from support.duck import Both

_MOMENTS = (
    "2020-01-01 foo|2020-01-01T|2020-01-011|2020-01-01 25:00|2020-01-01 (bc)|2020-01-01 12:|1-1-1|"
    "2020-01-01 12:01:|2020-01-01 01:02+01|2020-01-01T01:02Z|2020-01-01 01:02 |2020-01-01  |"
    "2020-01-01 | 2020-01-01|2020-01-01 01:02:03 |epoch |epoch x"
)
_TEXTS = {
    "DATE": _MOMENTS,
    "TIMESTAMP": _MOMENTS,
    "TIME": "01:00:00 PM|12:|12:01:|12:00 PM|12:00:001|12:00:00.5x|12:00+01|12:00 |12:00:00+01",
    "DECIMAL(4,2)": "25E-2|125E-2|0025E-2|25.5E-1|0.001E2|100",
}


@pytest.mark.parametrize("type", _TEXTS)
def test_unusual_text(both: Both, type: str) -> None:
    both.register(t={"s": _TEXTS[type].split("|")})
    both.check(f"SELECT s, TRY_CAST(s AS {type})::VARCHAR AS value FROM t")


@pytest.mark.parametrize(
    "items",
    [
        "round(1.25, NULL), trunc(1.25, NULL::INT)",
        "typeof([]), typeof(map()), typeof([(1, NULL)]), typeof({'a b': array_value(1)})",
        "999999999999999999999999999999999999999 AS a, -2" + "0" * 38 + " AS b",
        "1::JSON, 1::json, 5., 1::FLOAT(30), list(1 ORDER BY 1 + 0) OVER ()",
        "list(range ORDER BY range) OVER () FROM range(1)",
        "grouping_id(range) FROM range(1) GROUP BY range",
    ],
)
def test_values_and_names(both: Both, items: str) -> None:
    both.check(f"SELECT {items}")


@pytest.mark.parametrize(
    "pattern", ["replace({}, 'a', 'ab')", "replace({}, old, new)", "coalesce({}, upper(old))"]
)
def test_long_chains(both: Both, pattern: str) -> None:
    both.register(t={"s": ["axb", "axb", "x", None], "old": ["", "x", "", "a"]})
    chain = "s"
    for _ in range(100):
        chain = pattern.format(chain)
    both.check(f"SELECT {chain} AS c FROM (SELECT *, nullif(s, 'x') AS new FROM t)")


@pytest.mark.parametrize(
    ("item", "named"),
    [
        (str(2**127 - 1), "39 digits"),
        (f"TRY_CAST('{2**127 - 1}' AS HUGEINT)", "39 digits"),
        ("TRY_CAST('9000000 hours' AS INTERVAL)", "292 years"),
        ("try_strptime('epoch', '%Y')", "epoch"),
        ("setseed(0.5)", "setseed"),
        ("md5_number('a')", "UHUGEINT"),
        ("bitstring_agg(1)", "bitstring_agg"),
    ],
)
def test_refused(con: nunatak.Connection, item: str, named: str) -> None:
    with pytest.raises(NotSupportedError, match=named):
        con.sql(f"SELECT {item}")


def test_columns_that_differ_only_by_case() -> None:
    fields = [Field("Ab", TRUE), Field("aB", TRUE)]
    source = Source(("t",), fields)
    assert [source.find("Ab"), source.find("aB")] == fields
    with pytest.raises(BindError, match="ambiguous"):
        source.find("ab")


def test_version(con: nunatak.Connection) -> None:
    assert re.fullmatch(r"v\d+\.\d+.*", con.sql("SELECT version()")[0][0].as_py())


def test_joining_a_constant_null_gives_no_type(both):
    both.check("SELECT typeof('a' || NULL::VARCHAR) AS t, typeof([1] || NULL::INT[]) AS l")


def test_nullif_of_integers_and_a_constant(both):
    both.register(t={"a": [0, 1, None, -(2**63)]})
    both.check(
        "SELECT nullif(a, 0) p, nullif(a, NULL::BIGINT) q, nullif(1, 1) r, nullif(NULL::INT, 1) s,"
        " nullif((a % 2)::TINYINT, 1) u, nullif(a::HUGEINT, 1) v, nullif(2, NULL::INT) w FROM t"
    )
