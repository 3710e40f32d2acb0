"""Wide statements work, and those past a limit are refused."""

import sys
from itertools import product

import pyarrow as pa
import pytest

import nunatak
from nunatak_sql.errors import LimitExceededError
from support.duck import Both

_WIDE = {
    "in": (f"FROM range(30) r(i) WHERE i IN ({', '.join(map(str, range(20, 10_020)))})", 10),
    "or": ("FROM range(30) r(i) WHERE " + " OR ".join(f"i = {n + 20}" for n in range(1000)), 10),
    "union": (" UNION ".join(f"SELECT {n % 150}" for n in range(200)), 150),
    "values": ("VALUES " + ", ".join(f"({n}, 'v{n}')" for n in range(10_000)), 10_000),
    "ctes": (
        "WITH c0 AS (SELECT 1 AS x), "
        + ", ".join(f"c{n + 1} AS (SELECT x + 1 AS x FROM c{n} WHERE x > 0)" for n in range(200))
        + " FROM c200",
        1,
    ),
    "joins": ("FROM range(3) t0" + "".join([" JOIN range(3) USING (range)"] * 60), 3),
    "except": ("FROM range(60)" + "".join(f" EXCEPT SELECT {n}" for n in range(50)), 10),
    "sum": ("SELECT " + " + ".join(["i"] * 400) + " FROM range(2) r(i)", 2),
    "subqueries": ("FROM (" * 60 + "SELECT 1" + ")" * 60, 1),
}
_EXCESSIVE = {
    "brackets": "SELECT " + "(" * 10_000 + "1" + ")" * 10_000,
    "signs": "SELECT " + "NOT " * 10_000 + "true",
    "sum": "SELECT " + " + ".join(["1"] * 10_000),
    "sort key": "SELECT 1 AS x UNION SELECT 2 ORDER BY " + " + ".join(["x"] * 10_000),
    "casts": "SELECT 1" + "::INT" * 10_000,
    "subqueries": "SELECT " + "(SELECT " * 1000 + "1" + ")" * 1000,
    "derived tables": "FROM (" * 100 + "SELECT 1" + ")" * 100,
    "joins": "FROM " + ", ".join(["range(1)"] * 2000),
    "except": " EXCEPT ".join(["SELECT 1"] * 2000),
    "many subqueries": " UNION ".join(["SELECT (SELECT 1)"] * 300),
    "subqueries of one select": "SELECT " + ", ".join(["(SELECT 1)"] * 200),
    "slow joins": "FROM range(3)" + " JOIN range(3) USING (range)" * 250,
    "windows": "SELECT " + ", ".join(f"rank() OVER (ORDER BY {n})" for n in range(700)),
    "repeated": "SELECT " + "upper(" * 400 + "range::VARCHAR" + ")" * 400 + " FROM range(2)",
    "types": "SELECT NULL::INT" + "[]" * 1000,
    "cube": "SELECT 1 FROM range(1) r(i) GROUP BY CUBE (" + ", ".join(["i"] * 40) + ")",
    "case": "SELECT " + "CASE " * 60 + "random()" + " WHEN 0 THEN 1 WHEN 1 THEN 0 END" * 60,
    "aliases": "SELECT 1 AS x0, " + ", ".join(f"x{n} + x{n} AS x{n + 1}" for n in range(60)),
}


@pytest.mark.parametrize("shape", _WIDE)
def test_wide(con: nunatak.Connection, shape: str) -> None:
    sql, rows = _WIDE[shape]
    assert con.sql(sql).num_rows == rows


def test_thousand_columns(con: nunatak.Connection) -> None:
    table = pa.table({f"c{n}": [n] for n in range(1000)})
    con.register("wide", table)
    assert con.sql(f"SELECT {', '.join(table.column_names)} FROM wide ORDER BY ALL") == table


def test_late_keys_of_a_long_order(both: Both) -> None:
    values = [None, float("nan"), -0.0, 0.0, 1.5]
    last = zip(*product(values, ["a", None, "b"], [None, 1, 2], [[1], [None], None]), strict=True)
    columns = {f"c{n}": [0] * 135 for n in range(40)} | dict(zip("wxyz", last, strict=True))
    both.register(t=columns)
    first = ", ".join(f"c{n}" for n in range(40))
    both.check("SELECT * FROM t ORDER BY " + first + ", w, x, y, z, w::VARCHAR")
    both.check(f"FROM t ORDER BY {first}, w DESC, x DESC, y NULLS FIRST, z DESC, w::VARCHAR")
    zigzag = ", ".join(f"y + {n} {'DESC' * (n % 2)}" for n in range(200))
    with pytest.raises(LimitExceededError, match="direction"):
        both.con.sql(f"FROM t ORDER BY {zigzag}")


@pytest.mark.parametrize("shape", _EXCESSIVE)
def test_excessive(con: nunatak.Connection, shape: str) -> None:
    before = sys.getrecursionlimit()
    with pytest.raises(LimitExceededError):
        con.sql(_EXCESSIVE[shape])
    assert sys.getrecursionlimit() == before
