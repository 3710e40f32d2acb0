"""An expression over every combination of some values, in both engines."""

import itertools
from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa
import pytest

from nunatak_sql.errors import BindError, DataError
from support.duck import Both

_FAILURES_TRIED = 3


def compare(both: Both, expression: str, *columns: Sequence[Any]) -> None:
    """Columns a, b, c hold the values and a NULL. The same rows must fail, and the rest agree."""
    __tracebackhide__ = True
    rows = list(itertools.product(*([*values, None] for values in columns)))
    table = pa.table(dict(zip("abcd", zip(*rows, strict=True), strict=False)))
    table = table.append_column("n", pa.array(range(len(rows))))
    both.copy_to_duck("t", table)
    failed = _failing_rows(both, expression, len(rows))
    query = f"SELECT {', '.join(table.column_names)}, {expression} AS v FROM t ORDER BY n"
    if len(failed) < len(rows) - 1:
        both.register(t=table.take(sorted(set(range(len(rows))) - set(failed))))
        both.check(query)
    failed = [n for n in failed if None not in rows[n]]
    for n in failed[:: len(failed) // _FAILURES_TRIED + 1]:
        both.con.register("t", table.slice(n, 1))
        with pytest.raises((DataError, BindError)):
            print("This should fail:", both.con.sql(query).to_pylist())


def _failing_rows(both: Both, expression: str, count: int) -> list[int]:
    query = f"SELECT n FROM t WHERE try([{expression}]) IS NULL"
    try:
        return [n for (n,) in both.duck.execute(query).fetchall()]
    except (duckdb.BinderException, duckdb.InvalidInputException):
        return list(range(count))


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
