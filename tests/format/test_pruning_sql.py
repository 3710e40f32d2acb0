"""Through SQL, with DuckDB as the oracle: pruning and answers from metadata change no result."""

import random

import pyarrow as pa
import pytest

from support.lake import Lake

VALUES = {
    "i": ("INTEGER", ["-11", "-1", "0", "1", "10", "16777217"]),
    "m": ("DECIMAL(9,2)", ["-1.28", "-0.01", "0", "0.5", "10.65"]),
    "f": ("DOUBLE", ["-inf", "-1.5", "0", "2", "inf", "nan"]),
    "s": ("VARCHAR", ["", "a", "ab", "é", "a" * 20 + "x", "a" * 20 + "y"]),
    "d": ("DATE", ["1969-12-31", "1970-01-01", "2024-02-29", "2024-03-01"]),
    "ts": (
        "TIMESTAMP",
        ["1969-12-31 23:59:59.999999", "1970-01-01", "2023-12-31 23:30:00", "2024-03-01 00:00:01"],
    ),
}
CONVERSIONS = [
    "i {} 0.5",
    "i {} 1e0",
    "i::FLOAT {} 16777216::FLOAT",
    "i::BIGINT {} 3000000000",
    "m {} 0.505",
    "m {} 10.65e0",
    "m::INTEGER {} 1",
    "d {} TIMESTAMP '2024-02-29 12:00:00'",
    "ts::DATE {} DATE '1969-12-31'",
    "ts {} TIMESTAMPTZ '2024-01-01 04:30:00+00'",
    "year(ts) {} 2023",
    "date_trunc('month', ts) {} TIMESTAMP '2024-03-01'",
]
OPERATORS = ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"]


def constant(rng, name):
    type, texts = VALUES[name]
    return f"NULL::{type}" if rng.random() < 0.1 else f"'{rng.choice(texts)}'::{type}"


def condition(rng, depth=1):
    name, negation = rng.choice([*VALUES]), rng.choice(["", "NOT"])
    match rng.randrange(6 + 2 * depth):
        case 0 | 1:
            return f"{name} {rng.choice(OPERATORS)} {constant(rng, name)}"
        case 2 | 3:
            return rng.choice(CONVERSIONS).format(rng.choice(OPERATORS))
        case 4:
            return f"{name} {negation} IN ({constant(rng, name)}, {constant(rng, name)})"
        case 5:
            like = f"s {negation} LIKE '{rng.choice(['a%', 'a_', 'a%x', 'ab'])}'"
            return rng.choice([like, f"{name} IS {negation} NULL"])
    left, right = condition(rng, depth - 1), condition(rng, depth - 1)
    return f"{negation} (({left}) {rng.choice(['AND', 'OR'])} ({right}))"


@pytest.mark.parametrize(
    "partitioning",
    ["", "day(ts), bucket(3, s)", "truncate(10, i), month(d)", "f, truncate(1, s)", "year(ts), m"],
)
def test_answers_match_duckdb(both, partitioning):
    rng = random.Random(partitioning)
    table = f"t ({', '.join(f'{name} {type}' for name, (type, _) in VALUES.items())})"
    both.con.sql(f"CREATE TABLE {table} {partitioning and f'PARTITIONED BY ({partitioning})'}")
    both.duck.execute(f"CREATE TABLE {table}")
    both.execute("SET TimeZone = 'America/New_York'")
    for _ in range(8):
        rows = (", ".join(constant(rng, name) for name in VALUES) for _ in range(rng.randint(1, 3)))
        both.execute(f"INSERT INTO t VALUES {', '.join(f'({row})' for row in rows)}")
    for name in VALUES:
        both.check(f"SELECT min({name}), max({name}), count({name}) FROM t")
    skipped = 0
    for _ in range(15):
        where, name = condition(rng), rng.choice([*VALUES])
        both.check(f"SELECT * FROM t WHERE {where}")
        skipped += both.con.last_metrics.files_total - both.con.last_metrics.files_read
        both.check(f"SELECT count(*), {rng.choice(['min', 'max'])}({name}) FROM t WHERE {where}")
    assert skipped > 15


def test_a_table_that_pyiceberg_has_appended_to_and_deleted_from(con, tmp_path):
    lake, rows = Lake(tmp_path), pa.table({"x": range(10), "f": [float("nan"), *range(9)]})
    lake.pyiceberg.create_namespace_if_not_exists("default")
    theirs = lake.pyiceberg.create_table("default.t", rows.schema)
    for start in range(0, 10, 2):
        theirs.append(rows[start : start + 2])
    theirs.delete("x >= 7")
    lake.close()
    con.register_iceberg("t", theirs.location())

    def run(sql):
        return con.sql(sql).to_pylist()[0]["a"], con.last_metrics.files_read

    assert run("SELECT count(*) AS a FROM t") == (7, 0)
    assert run("SELECT min(x) AS a FROM t") == (0, 1)
    assert run("SELECT max(x) AS a FROM t") == (6, 0)
    assert run("SELECT x AS a FROM t WHERE f > 100")[0] == 0
    assert run("SELECT 1 AS a FROM t LIMIT 1") == (1, 1)
