"""The parser accepts no more than SQL, says where an error is, and never fails in another way."""

import random
from pathlib import Path

import pytest

from nunatak_sql.errors import Error, InternalError, ParseError
from nunatak_sql.parse.script import parse_query, tokenize
from nunatak_sql.parse.syntax import Syntax
from support.duck import Both


def parse(text: str) -> Syntax:
    return parse_query(tokenize(text), text)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT",
        "SELECT 1,, 2",
        "SELECT 1 +",
        "SELECT 1 = 1 = true",
        "SELECT 1 AS",
        "SELECT a FROM",
        "SELECT a FROM t WHERE",
        "SELECT a FROM t JOIN u",
        "SELECT a FROM t ORDER BY a WHERE a = 1",
        "SELECT a FROM t GROUP BY",
        "SELECT a FROM t LIMIT 1 LIMIT 2",
        "SELECT a FROM t LIMIT 1, 2",
        "SELECT TOP 1 a FROM t",
        "SELECT a IN () FROM t",
        "SELECT CASE END",
        "SELECT CAST(1 AS)",
        "SELECT 1 UNION",
        "SELECT 'open",
        "SELECT 1 /* open",
        'SELECT ""',
    ],
)
def test_not_sql(pair: Both, sql: str) -> None:
    pair.check_refused(sql, ParseError)


@pytest.mark.parametrize(
    ("sql", "line", "column"),
    [
        ("SELECT a\n  FROM t\n  WHERE ) = 1", 3, 9),
        ("SELECT 1,\n 'open", 2, 2),
        ("SELECT (1", 1, 10),
    ],
)
def test_place_of_an_error(sql: str, line: int, column: int) -> None:
    with pytest.raises(ParseError, match=f"line {line}, column {column}") as caught:
        parse(sql)
    assert (caught.value.line, caught.value.column) == (line, column)


@pytest.mark.parametrize(
    ("clause", "kind"),
    [
        ("FOR VERSION AS OF 7 AS x", "VERSION"),
        ("VERSION AS OF 'main' x", "VERSION"),
        ("FOR SYSTEM_TIME AS OF TIMESTAMP '2024-01-01' x", "TIMESTAMP"),
        ("TIMESTAMP AS OF '2024-01-01' x", "TIMESTAMP"),
        ("x AT (VERSION => 7)", "VERSION"),
    ],
)
def test_time_travel(clause: str, kind: str) -> None:
    table = parse(f"FROM default.t {clause}").args["from_"].this
    assert table.args["parts"] == ["default", "t"]
    assert table.args["version"].this == kind


def mutations(seed: int, count: int) -> list[str]:
    """Valid queries with a token dropped, replaced or added."""
    lines = Path(__file__).with_name("queries.sql").read_text().splitlines()
    queries = [[q[t.start : t.end + 1] for t in tokenize(q)] for q in lines if tokenize(q)]
    chance = random.Random(seed)
    mutated = []
    for _ in range(count):
        words = list(chance.choice(queries))
        at = chance.randrange(1, len(words))
        new = [chance.choice(chance.choice([words, chance.choice(queries)]))]
        words[at : at + chance.randrange(2)] = new[: chance.randrange(2)]
        mutated.append(" ".join(words))
    return mutated


def test_damaged_queries_give_only_our_errors(pair: Both) -> None:
    for sql in mutations(seed=1, count=1000):
        try:
            pair.con.explain(sql)
        except Error as error:
            assert not isinstance(error, InternalError), sql
