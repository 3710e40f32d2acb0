"""ASOF joins agree with DuckDB's, and stay quick where one key holds every row."""

import random

import pytest

import nunatak
from support.duck import Both, assert_answer


def _register(both: Both, times: list[float | None]) -> None:
    draw = random.Random(1)
    times = [*times, float("nan"), float("-inf"), *map(float, range(9))]
    for name in "ab":
        columns = {"k": draw.choices([None, 1, 2, 3], k=40), "t": draw.choices(times, k=40)}
        both.register(**{name: columns})


@pytest.mark.parametrize("kind", ["", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"])
def test_each_kind(both: Both, kind: str) -> None:
    _register(both, [])
    for test in ("<", "<=", ">", ">="):
        both.check(f"FROM a ASOF {kind} JOIN b ON a.k = b.k AND a.t {test} b.t")
    both.check(f"FROM a ASOF {kind} JOIN b USING (k, t)")


@pytest.mark.parametrize("equality", ["=", "IS NOT DISTINCT FROM"])
def test_nulls_follow_the_definition(both: Both, equality: str) -> None:
    """DuckDB's own ASOF sometimes matches a NULL time, so it is asked in other words."""
    _register(both, [None, None])
    condition = f"b.t + 1 < a.t AND a.k {equality} b.k"
    nearest = f"(FROM b WHERE {condition} ORDER BY b.t DESC LIMIT 1)"
    ours = both.con.sql(f"FROM a ASOF LEFT JOIN b ON {condition}")
    assert_answer(ours, both.duck, f"FROM a LEFT JOIN {nearest} ON true")


def test_correlated(pair: Both) -> None:
    join = "u ASOF JOIN (FROM w WHERE value >= t.a) w ON u.c >= w.a"
    sums = pair.con.sql(f"SELECT (SELECT sum(value) FROM {join}) FROM t ORDER BY a")
    assert sums.column(0).to_pylist() == [14, 14, 12, None]


def test_one_large_group(con: nunatak.Connection) -> None:
    sql = """
        SELECT sum(a - b) FROM range(300_000) x(a) ASOF JOIN range(0, 300_000, 2) y(b) ON a >= b
    """
    assert con.sql(sql).column(0).to_pylist() == [150_000]
