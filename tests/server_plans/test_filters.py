"""The server keeps only the files with a row that passes the filter, so a narrow one shows."""

import random
from collections.abc import Iterator

import pytest

from support.planned import Planned, planned_in

FLOATS = ["'NaN'", "'inf'", "'-inf'", "'-0.0'", "0", "0.1", "1.5", "-1.5", "1e-40", "3e38"]
TIMES = ["'1969-12-31 23:59:59.999999'", "'2024-02-29 12:00:00'", "'9999-12-31 23:59:59.999999'"]
VALUES = {
    "INTEGER": ["-2147483648", "-1", "0", "1", "2", "2147483647"],
    "BIGINT": ["-9223372036854775808", "0", "5", "9223372036854775807"],
    "FLOAT": FLOATS,
    "DOUBLE": [*FLOATS, "5e-324", "1e300"],
    "DECIMAL(3,1)": ["-99.9", "0", "0.1", "99.9"],
    "VARCHAR": ["''", "'a'", "'a' || chr(0)", "'ab'", "'b'", "'é'", "'😀'", "'a''%'"],
    "BOOLEAN": ["true", "false"],
    "DATE": ["'0001-01-01'", "'1970-01-01'", "'2024-02-29'", "'9999-12-31'"],
    "TIME": ["'00:00:00'", "'12:00:00.5'", "'23:59:59.999999'"],
    "TIMESTAMP": TIMES,
    "TIMESTAMPTZ": TIMES[:2],
    "BLOB": ["''", "'a'"],
}
COLUMNS = {f"c{number}": type for number, type in enumerate(VALUES)}
FILES = 11


def constant(type: str, text: str) -> str:
    return f"CAST({text} AS {type})"


@pytest.fixture(scope="module")
def wide(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Planned]:
    """A file for each row."""
    rows = []
    for id in range(FILES):
        cells = [
            constant(type, "NULL" if id == FILES - 1 else texts[id % len(texts)])
            for type, texts in VALUES.items()
        ]
        rows.append(f"({id}, {', '.join(cells)}, {{'x': {id}}})")
    columns = ", ".join(f"{name} {type}" for name, type in COLUMNS.items())
    with planned_in(tmp_path_factory.mktemp("wide")) as planned:
        planned.make(
            f"CREATE TABLE t (id INT, {columns}, s STRUCT(x INT)) PARTITIONED BY (id)",
            f"INSERT INTO t VALUES {', '.join(rows)}",
        )
        yield planned


def condition(rng: random.Random, depth: int) -> str:
    if depth and rng.random() < 0.7:
        left, right = condition(rng, depth - 1), condition(rng, depth - 1)
        return f"{rng.choice(['', 'NOT '])}({left} {rng.choice(['AND', 'OR'])} {right})"
    name, type = rng.choice(list(COLUMNS.items()))
    a, b = (constant(type, rng.choice(VALUES[type])) for _ in range(2))
    tests = [f"{operator} {a}" for operator in ("=", "<>", "<", "<=", ">", ">=")]
    tests += ["IS NULL", "IS NOT NULL", f"IS DISTINCT FROM {a}", f"IS NOT DISTINCT FROM {a}"]
    tests += [f"IN ({a}, {b})", f"NOT IN ({a}, {b})", f"IN ({a}, NULL)", f"BETWEEN {a} AND {b}"]
    tests += ["LIKE 'a%'", "NOT LIKE 'a%'", "LIKE 'a_'", "LIKE 'é%'"] * (type == "VARCHAR")
    return f"{name} {rng.choice(tests)}"


@pytest.mark.parametrize("seed", range(3))
def test_random_filters_lose_no_row(wide: Planned, seed: int) -> None:
    rng = random.Random(seed)
    for _ in range(40):
        wide.check(f"SELECT id FROM t WHERE {condition(rng, seed)}")


@pytest.mark.parametrize(("name", "type"), [("c2", "FLOAT"), ("c3", "DOUBLE")])
def test_zeros_infinities_and_nan(wide: Planned, name: str, type: str) -> None:
    for text in FLOATS[:6]:
        for operator in ("=", "<>", "<=", ">"):
            wide.check(f"SELECT id FROM t WHERE {name} {operator} {constant(type, text)}")


@pytest.mark.parametrize(
    "test",
    [
        "c0 IN (1, 2)",
        "c1 > 0",
        "c3 > 1.5",
        "isnan(c2)",
        "c4 <= 0",
        "c5 LIKE 'a%'",
        "c5 > 'a'",
        "NOT c6",
        "year(c7) = 2024",
        "c8 > '01:00:00'",
        "c9 < '1970-01-01'",
        "c10 >= '2000-01-01'",
        "c11 IS NULL",
        "s.x = 3 OR c0 IS NULL",
    ],
)
def test_the_server_can_prune(wide: Planned, test: str) -> None:
    rows = wide.check(f"SELECT id FROM t WHERE {test}")
    assert 0 < wide.con.last_metrics.files_read == len(rows) < FILES


def test_a_long_list_becomes_a_range(wide: Planned) -> None:
    wide.check(f"SELECT id FROM t WHERE id IN ({', '.join(map(str, range(2, 3000, 2)))})")
    assert len(str(wide.planning.submitted[-1])) < 500
