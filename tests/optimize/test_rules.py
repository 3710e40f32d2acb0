"""Each rule that saves work shows in the plan where it should, and leaves the answer DuckDB's."""
# ruff: noqa: E501

import re

import numpy as np
import pyarrow as pa
import pytest

CASES = {
    "SELECT name, sum(amount), avg(amount), count(*) FROM sales JOIN shops USING (shop) GROUP BY 1":
        "count(*) by shop",
    "SELECT (SELECT sum(amount) FROM sales WHERE day < 5), (SELECT max(shop) FROM sales WHERE day = 9)":
        "fused aggregates",
    "FROM (SELECT *, rank() OVER (PARTITION BY day % 1 ORDER BY id DESC) r FROM sales) WHERE r < 4":
        "Window",
    "FROM (SELECT *, rank() OVER (PARTITION BY day ORDER BY amount DESC) r FROM sales) WHERE r < 4":
        "cut_off",
    "SELECT day, shop, avg(amount), count(amount) FROM sales GROUP BY ROLLUP (day, shop)":
        "Read groups",
    "SELECT count(*) FROM sales s JOIN shops p ON s.shop = p.shop WHERE p.shop = 3":
        "Scan sales columns=[shop] filter=(shop = 3)",
    "SELECT count(*) FROM sales s, shops p"
    " WHERE (s.shop = p.shop AND day = 1 AND name = 's1') OR (s.shop = p.shop AND day = 2 AND name = 's2')":
        "filter=((day = 1) OR (day = 2))",
    "WITH d AS (SELECT day, sum(amount) s FROM sales GROUP BY day)"
    " SELECT a.s, b.s FROM d a, d b WHERE a.day = 1 AND b.day = 2":
        "Scan sales columns=[day, amount] filter=(day IN (1, 2))",
    "SELECT shop, name, amount FROM sales FULL JOIN shops USING (shop) WHERE shop > 48":
        "Scan sales columns=[shop, amount] filter=(shop > 48)",
}  # fmt: skip


@pytest.fixture
def tables(both):
    random = np.random.default_rng(7)
    rows = 300_000
    amounts = pa.array(random.integers(0, 10**5, rows), mask=random.random(rows) < 0.1)
    sales = {"id": np.arange(rows), "shop": random.integers(0, 60, rows), "amount": amounts}
    sales = {"day": random.integers(0, 10, rows), **sales}
    # One shop is listed twice, so that its sales count twice.
    shops = {"shop": [*range(50), 7], "name": [f"s{i % 20}" for i in range(51)]}
    both.register(sales=pa.table(sales), shops=pa.table(shops))
    return both


@pytest.mark.parametrize(("sql", "sign"), CASES.items())
def test_the_rule_applies_and_keeps_the_answer(tables, con, sql, sign):
    assert sign in str(con.explain(sql))
    tables.check(sql)


def test_groups_that_pass_a_having_are_counted_before_their_join(tables, con):
    sql = (
        "SELECT a.id, a.day FROM sales a"
        " WHERE id IN (SELECT id FROM sales GROUP BY id HAVING sum(amount) > 99990)"
    )
    assert "Scan stage 1" in str(con.explain(sql, analyze=True))
    tables.check(sql)


def test_a_join_that_is_guessed_to_give_one_row_is_not_joined_without_keys(both, con):
    numbers = np.arange(2000)
    # The sales fall on a few of the days, so far more are kept than the guess of one.
    both.register(
        sales=pa.table({"id": numbers, "day": numbers % 2, "price": numbers % 100}),
        days=pa.table({"day": np.arange(50_000), "year": np.arange(50_000) // 10}),
        returns=pa.table({"id": numbers, "buyer": numbers % 40}),
        buyers=pa.table({"buyer": np.arange(40), "budget": np.arange(40)}),
    )
    sql = (
        "SELECT count(*) FROM sales JOIN days USING (day) JOIN returns USING (id)"
        " JOIN buyers USING (buyer)"
        " WHERE year = 0 AND (price = 1 AND budget = 1 OR price = 2 AND budget > 1)"
    )
    joins = [line for line in str(con.explain(sql)).splitlines() if "Join" in line]
    assert [bool(re.search(r"on (\w+) = \1\b", line)) for line in joins] == [True] * 3
    both.check(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a, min(NULL), sum(NULL), count(NULL) FROM t GROUP BY ROLLUP (a)",
        "WITH c AS MATERIALIZED (SELECT a, max(NULL) m FROM t GROUP BY a) SELECT x.m, y.a FROM c x, c y",
        "SELECT sum(NULL) OVER (), avg(NULL) OVER (ORDER BY a), min(NULL) OVER () FROM t",
        f"SELECT sum({2**62 + 2**30}) OVER () FROM t",  # its halves are equal
    ],
)
def test_aggregates_of_constants(both, sql):
    both.register(t=pa.table({"a": [1, 2, 3]}))
    both.check(sql)
