"""Single expressions, run without a plan, and compared with DuckDB on the edges of each type."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any
from uuid import UUID

import duckdb
import pyarrow as pa

from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.options import EngineOptions
from nunatak.execution.stage import Stage
from nunatak_sql import arrow, types
from nunatak_sql.errors import BindError, DataError
from nunatak_sql.plan.expressions import Column, Expr, Literal
from nunatak_sql.types import INTEGER_RANGES, Kind, SqlType
from support import duck

_MOMENTS = (
    "1970-01-01 00:00:00|1969-12-31 23:59:59.999999|2024-02-29 12:30:45.5|2021-01-03 01:00:00|"
    "2024-03-31 02:30:00|2024-10-27 00:30:00|2024-10-27 02:30:00|2024-10-26 01:15:00|"
    "2100-07-31 23:00:00|1900-05-05 05:05:05"
)
_FLOATS = "0|-0.0|1|-1|0.5|1.5|2.5|-2.5|0.1|123.456|1e-7|1e16|3e38|nan|-nan|inf|-inf"
EDGES = {
    "BOOLEAN": "true|false",
    "FLOAT": _FLOATS,
    "DOUBLE": f"{_FLOATS}|1e308|2147483648.5",
    "DECIMAL(3,3)": "0|0.5|-0.999|0.005",
    "DECIMAL(7,2)": "0|1|-1|0.05|2.5|-2.5|1.55|99999.99|-99999.99",
    "DECIMAL(18,3)": "0|1|-0.001|12.345|999999999999999.999",
    "DECIMAL(38,2)": f"0|1.5|-7.25|{'9' * 36}.99|6{'0' * 35}",
    "VARCHAR": "|a|Hello World| pad |a,b,,c|,|straße İΣ|100%|a\\b|it's|_|%|l|{0}",
    "BLOB": "|a|\\x00\\xFF'|0123456789abcdef",
    "UUID": "00000000-0000-0000-0000-000000000001|f81d4fae-7dec-11d0-a765-00a0c91e6bf6",
    "DATE": "1970-01-01|1969-12-31|2024-02-29|2021-01-03|2023-01-31|0001-01-01|9999-12-31",
    "TIME": "00:00:00|12:30:45.5|23:59:59.999999",
    "TIMESTAMP": _MOMENTS,
    "TIMESTAMPTZ": _MOMENTS.replace("|", "+00|") + "+00",
    "TIMESTAMP_NS": "1969-12-31 23:59:59.9999991|2024-02-29 12:30:45.123456789|2000-01-01",
    "INTERVAL": "0 days|1 month|30 days|31 days|-1 day|24 hours|1 year 2 months 3 days 04:05:06.7|"
    "-14 months -90 minutes|1 month -1 day",
    "INTEGER[]": "[]|[1]|[1, 2, 3]|[NULL, 1]|[1, NULL]|[3, 1, 1]",
    "DOUBLE[]": "[]|[0.0]|[-0.0]|[nan, 1.5]|[-nan, 1.5]",
    "VARCHAR[]": "[]|[a]|[b, NULL, 'x, y', '']|['1', '2']",
    "STRUCT(a INTEGER, b VARCHAR)": "{a: 1, b: x}|{a: NULL, b: 'y z'}|{a: 1, b: NULL}",
    "MAP(VARCHAR, INTEGER)": "{}|{a=1, l=NULL}",
    "JSON": '1|2.5|"7"|true|null|[1, 2]|{"a": 1, "b": "x"}',
} | {
    kind.name: "|".join(str(n) for n in sorted({low, -7, -1, 0, 1, 2, 15, high}) if n >= low)
    for kind, (low, high) in INTEGER_RANGES.items()
}
EDGES["HUGEINT"] = f"0|1|-7|15|{2**70}"
EDGES["COUNT"] = "-7|-2|-1|0|1|2|3|20"  # an INTEGER that is safe as a length
_FAILURES_TRIED = 3


@cache
def oracle(zone: str = "UTC") -> duck.Duck:
    connection = duck.connect()
    connection.execute(f"SET TimeZone = '{zone}'")
    return connection


@cache
def type_named(name: str) -> SqlType:
    if name in Kind.__members__:
        return SqlType(Kind[name])
    return arrow.sql_type(oracle().sql(f"SELECT NULL::{name}").to_arrow_table().schema.field(0))


@cache
def edges(spec: str) -> tuple[SqlType, list[Any]]:
    """The type and values of `"DATE"` (its edges) or `"DATE:2020-01-01|..."`, with a NULL."""
    name, _, listed = spec.partition(":")
    texts = [*(listed or EDGES[name]).split("|"), None]
    type = type_named(name.replace("COUNT", "INTEGER"))
    as_bytes = "::BLOB" if type == types.UUID else ""
    table = oracle().execute(f"SELECT unnest(?)::{type}{as_bytes}", [texts]).to_arrow_table()
    return type, arrow.to_values(table[0], type)


class Rows:
    """A table in a stage of its own."""

    def __init__(self, columns: Sequence[Column], rows: Sequence[Any], zone: str = "UTC") -> None:
        self.stage = Stage(EngineOptions(2, 2**30), zone)
        self.writer = ExpressionWriter(self.stage)
        arrays = {
            f"c{column.id}": arrow.to_array([row[i] for row in rows], column.type)
            for i, column in enumerate(columns)
        }
        self.table = pa.table({**arrays, "n": pa.array(range(len(rows)), pa.int64())})
        self.name = self.stage.add_table(self.table)

    def select(self, text: str, type: SqlType, rest: str = "ORDER BY n") -> list[Any]:
        try:
            query = f"SELECT {text} AS v FROM {self.name} {rest}"
            array = self.stage.ctx.sql(query).to_arrow_table()[0]
        except Exception as error:
            self.stage.control.check()
            if re.search(
                "(Cast|Compute) error|verflow|too (large|small) to store|Cannot cast", str(error)
            ):
                raise DataError(str(error)) from error
            raise
        spelt = re.sub(r"large_|_view", "", str(array.type))
        assert spelt == str(arrow.physical_type(type)), f"{text} is {array.type}, not {type}"
        return arrow.to_values(array, type)

    def evaluate(self, expr: Expr) -> list[Any]:
        return self.select(self.writer.scalar(expr), expr.type)

    def ask_duckdb(self, columns: Sequence[Column], query: str) -> Any:
        """Runs a query over `t`, which holds these rows under the columns' names."""
        connection = oracle(self.stage.time_zone)
        arrays = [
            arrow.conform(array, arrow.result_type(column.type))
            for array, column in zip(self.table.columns, columns, strict=False)
        ]
        names = [column.name for column in columns]
        connection.register("source", pa.table([*arrays, self.table["n"]], [*names, "n"]))
        listed = "".join(f"{column.name}::{column.type} AS {column.name}, " for column in columns)
        connection.execute(f"CREATE OR REPLACE TABLE t AS SELECT {listed} n FROM source")
        return connection.sql(query)


def same(ours: Any, theirs: Any, tolerance: float = 1e-12) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=tolerance) or (ours != ours and theirs != theirs)
    if isinstance(ours, tuple | list) and isinstance(theirs, tuple | list):
        return len(ours) == len(theirs) and all(map(same, ours, theirs, [tolerance] * len(ours)))
    return bool(ours == theirs)


def check(text: str, build: Callable[..., Expr], *specs: str, zone: str = "UTC") -> None:
    """`build` over columns a, b, c is DuckDB's `text`, in type, in values and in what fails."""
    __tracebackhide__ = True
    pairs = [edges(spec) for spec in specs]
    columns = [Column.new(name, type) for name, (type, _) in zip("abcd", pairs, strict=False)]
    rows = list(itertools.product(*(values for _, values in pairs)))
    label = f"{text} over {specs}"
    try:
        query = f"SELECT v[1], v IS NULL FROM (SELECT try([{text}]) AS v FROM t ORDER BY n)"
        answer = Rows(columns, rows, zone).ask_duckdb(columns, query)
    except duckdb.BinderException:
        assert _raises(BindError, lambda: build(*columns)), f"{label} should be refused"
        return
    expr = build(*columns)
    assert str(expr.type) == str(answer.types[0]), f"{label}: {expr.type}, not {answer.types[0]}"
    table = answer.to_arrow_table()
    if expr.type == types.UUID:
        table = table.set_column(
            0, "v", pa.array([v and UUID(v).bytes for v in table[0].to_pylist()])
        )
    outcomes = list(
        zip(rows, arrow.to_values(table[0], expr.type), table[1].to_pylist(), strict=True)
    )
    good = [(row, value) for row, value, failed in outcomes if not failed]
    tolerance = 1e-6 if expr.type == types.FLOAT else 1e-12
    ours = Rows(columns, [row for row, _ in good], zone).evaluate(expr)
    wrong = [(r, o, v) for (r, v), o in zip(good, ours, strict=True) if not same(o, v, tolerance)]
    assert not wrong, f"{label}: (row, ours, DuckDB's) {wrong[:3]}"
    # Beside a NULL, DuckDB may or may not get as far as the failure.
    bad = [row for row, _, failed in outcomes if failed and None not in row]
    for row in bad[:: len(bad) // _FAILURES_TRIED + 1]:
        assert _raises(DataError, Rows(columns, [row], zone).evaluate, expr), (
            f"{label}: {row} must fail"
        )
    # Constants take other paths: folding while binding, and DataFusion's simplifier.
    for row, value in good[:: len(good) // 4 + 1]:
        constants = [Literal(v, column.type) for v, column in zip(row, columns, strict=True)]
        mixed = build(*columns[:-1], constants[-1])
        (got,) = Rows(columns, [row], zone).evaluate(mixed)
        assert same(got, value, tolerance), (
            f"{label} with a constant: {row} gives {got}, not {value}"
        )


def _raises(error: type[Exception], function: Callable[..., Any], *args: Any) -> bool:
    try:
        function(*args)
    except error:
        return True
    return False
