"""The answer check accepts every answer that a query allows, and no other."""

import random

import pyarrow as pa
import pytest

from nunatak_tpcds.errors import BenchmarkError
from nunatak_tpcds.reference import Reference
from nunatak_tpcds.rows import Row
from support.duck import Duck

TABLE = """
    CREATE TABLE t AS FROM (VALUES
        ('a', 1, 0.3e0), ('b', 2, 0.1e0 + 0.2e0), ('c', 2, 0.5e0), ('d', 2, 0.5e0), ('e', NULL, 9e0)
    ) AS given (name, rank, score)
"""


def mismatch(duck: Duck, sql: str, rows: list[Row]) -> str | None:
    duck.execute(TABLE)
    columns = [list(column) for column in zip(*rows, strict=True)]
    return Reference.compute(duck, sql).mismatch(pa.table(columns, names=["c"] * len(columns)))


@pytest.mark.parametrize(
    ("sql", "names", "is_right"),
    [
        ("SELECT name FROM t ORDER BY rank LIMIT 3", "abc", True),
        ("SELECT name FROM t ORDER BY rank LIMIT 3", "adb", True),
        ("SELECT name FROM t ORDER BY rank LIMIT 3", "abb", False),
        ("SELECT name FROM t ORDER BY rank LIMIT 3", "bac", False),
        ("SELECT name FROM t ORDER BY rank LIMIT 3", "abe", False),
        ("SELECT name FROM t ORDER BY rank LIMIT 3", "bcd", False),
        ("SELECT name FROM t ORDER BY rank LIMIT 3", "ab", False),
        ("SELECT name FROM t ORDER BY rank, 1 DESC LIMIT 2", "ad", True),
        ("SELECT name FROM t ORDER BY rank, 1 DESC LIMIT 2", "ac", False),
        ("SELECT name FROM t ORDER BY rank NULLS FIRST LIMIT 1", "e", True),
        ("SELECT name AS rank FROM t ORDER BY rank DESC LIMIT 2", "ed", True),
        ("SELECT name FROM t ORDER BY score LIMIT 1", "b", True),
        ("SELECT name FROM t ORDER BY score LIMIT 1", "c", False),
        ("SELECT name FROM t UNION ALL SELECT 'a' ORDER BY name LIMIT 3", "aab", True),
        ("SELECT name FROM t LIMIT 2", "ec", True),
        ("SELECT name FROM t LIMIT 2", "ez", False),
        ("SELECT name FROM t", "edcba", True),
        ("SELECT name FROM t", "edcbb", False),
    ],
)
def test_ties_and_limits(duck: Duck, sql: str, names: str, is_right: bool) -> None:
    assert (mismatch(duck, sql, [(name,) for name in names]) is None) == is_right


@pytest.mark.parametrize(
    ("rows", "is_right"),
    [
        ([(0.3, "a"), (0.3, "b"), (0.5, "c"), (0.5, "d")], True),
        ([(0.3, "b"), (0.1 + 0.2, "a"), (0.5, "c"), (0.5, "d")], True),
        ([(0.3, "b"), (0.3, "a"), (0.5, "c"), (0.5, "d")], False),
        ([(0.3, "a"), (0.3, "b"), (0.5, "d"), (0.5, "c")], False),
        ([(0.3, "a"), (0.3000001, "b"), (0.5, "c"), (0.5, "d")], False),
    ],
)
def test_floats_may_round_otherwise_but_must_be_sorted(
    duck: Duck, rows: list[Row], is_right: bool
) -> None:
    sql = "SELECT t.score, name FROM t ORDER BY t.score, name LIMIT 4"
    assert (mismatch(duck, sql, rows) is None) == is_right


def test_any_way_of_breaking_ties_is_right_and_any_changed_row_is_wrong(duck: Duck) -> None:
    duck.execute("CREATE TABLE r AS SELECT i, nullif(i % 4, 0) a, i % 3 b FROM range(40) r(i)")
    generator = random.Random(0)
    for seed in range(40):
        keys = generator.sample(["a", "b DESC", "a + b", "a DESC NULLS FIRST"], k=2)
        query = f"SELECT i, a FROM r ORDER BY {', '.join(keys)}"
        limit = f"LIMIT {generator.randint(1, 50)}"
        reference = Reference.compute(duck, f"{query} {limit}")
        answer = duck.execute(f"{query}, hash(i + {seed}) {limit}").to_arrow_table()
        assert reference.mismatch(answer) is None
        changed = answer["a"].to_pylist()
        changed[generator.randrange(len(changed))] = 7
        assert reference.mismatch(answer.set_column(1, "a", [changed])) is not None


@pytest.mark.parametrize(
    ("sql", "is_empty"),
    [
        ("SELECT 1 WHERE false", True),
        ("SELECT count(*), sum(1) WHERE false", True),
        ("SELECT NULL, 1", False),
    ],
)
def test_empty_answers_are_noticed(duck: Duck, sql: str, is_empty: bool) -> None:
    assert Reference.compute(duck, sql).is_empty == is_empty


def test_what_cannot_be_checked_is_refused(duck: Duck) -> None:
    with pytest.raises(BenchmarkError, match="OFFSET"):
        Reference.compute(duck, "FROM range(9) LIMIT 2 OFFSET 1")
