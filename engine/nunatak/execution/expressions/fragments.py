"""The pieces that a call or a cast is lowered to. Each is an expression, so they nest freely."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, Protocol

import pyarrow as pa

from nunatak.execution.stage import Stage
from nunatak_sql import arrow, types
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.records import record
from nunatak_sql.tables import ColumnStatistics
from nunatak_sql.types import Kind, SqlType


class _LazyCompute:
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("pyarrow.compute"), name)


pc: Any = _LazyCompute()  # pyarrow.compute, which is slow to import


class Context(Protocol):
    """What lowering may ask."""

    @property
    def time_zone(self) -> str: ...

    @property
    def stage(self) -> Stage: ...

    def facts(self, expr: Expr) -> ColumnStatistics: ...


@record(slots=True, eq=False)
class Fragment(Expr):
    args: tuple[Expr, ...]
    type: SqlType

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args


@record(slots=True, eq=False)
class Sql(Fragment):
    pattern: str
    is_aggregate: bool = False  # DataFusion computes it once, however often it is written


@record(slots=True, eq=False)
class Python(Fragment):
    name: str | None  # for EXPLAIN; None if it runs only to raise an error
    function: Callable[..., pa.Array]
    key: Hashable
    volatile: bool = False


@record(slots=True, eq=False)
class PythonWindow(Fragment):
    """A function that is given every row of the input at once."""

    name: str
    function: Callable[..., pa.Array]


@record(slots=True, eq=False)
class Shared(Fragment):
    build: Callable[..., Expr]


def sql(pattern: str, type: SqlType, *args: Expr) -> Expr:
    """DataFusion SQL that gives `type`, with `{0}`, `{1}`... or `{all}` for the arguments.

    It must read as one operand, so operators need parentheses. An argument that it names twice
    is evaluated once if it is large or volatile. No user's text belongs in a pattern.
    """
    return Sql(args, type, pattern)


def python(
    name: str, function: Callable[..., pa.Array], type: SqlType, *args: Expr, key: Hashable = None
) -> Expr:
    """A function over Arrow arrays of the arguments' physical types.

    Calls that have the same name, types and key share one registered function, so whatever else
    the function closes over belongs in the key.
    """
    return Python(args, type, name, function, key)


def by_row(
    name: str, function: Callable[..., Any], type: SqlType, *args: Expr, key: Hashable = None
) -> Expr:
    """The slowest path: a function of values spelt as in a Literal. NULL in gives NULL out."""
    arg_types = [arg.type for arg in args]
    return python(
        name, lambda *arrays: map_rows(function, arrays, arg_types, type), type, *args, key=key
    )


def map_rows(
    function: Callable[..., Any],
    arrays: Sequence[pa.Array],
    arg_types: Sequence[SqlType],
    type: SqlType,
) -> pa.Array:
    rows = zip(*map(arrow.to_values, arrays, arg_types), strict=True)
    return arrow.to_array([None if None in row else function(*row) for row in rows], type)


def shared(build: Callable[..., Expr], type: SqlType, *args: Expr) -> Expr:
    """What `build` makes of the arguments, each of which it may use any number of times."""
    return Shared(args, type, build)


def case(*args: Expr) -> Expr:
    """Condition, result, ..., else. A branch sees only the rows that take it."""
    return Call("case", args, args[-1].type)


def fail_if(condition: Expr, message: str, otherwise: Expr) -> Expr:
    return case(condition, Call("error", (text(message),), otherwise.type), otherwise)


def condition(pattern: str, *args: Expr) -> Expr:
    return sql(f"({pattern})", types.BOOLEAN, *args)


def text(value: str) -> Literal:
    return Literal(value, types.VARCHAR)


def bigint(value: int) -> Literal:
    return Literal(value, types.BIGINT)


def null(type: SqlType) -> Literal:
    return Literal(None, type)


def arrow_cast(expr: Expr, type: SqlType, lenient: bool = False) -> Expr:
    """Arrow's own cast, which truncates where DuckDB rounds.

    It is never spelt CAST: DataFusion leaves that out of an expression's name, and refuses two
    aggregates of the same name.
    """
    name = type_name(type)
    prefix = "try_" if lenient else ""
    if name is None:
        return sql(f"{prefix}cast_to_type({{0}}, {{1}})", type, expr, null(type))
    return sql(f"arrow_{prefix}cast({{0}}, {{1}})", type, expr, text(name))


def typed(pattern: str, type: SqlType, *args: Expr) -> Expr:
    """As `sql`, for a pattern whose own type is only near `type`."""
    fragment = sql(pattern, type, *args)
    is_text = arrow.physical_type(type) in (pa.string(), pa.binary())
    return fragment if is_text else arrow_cast(fragment, type)


_TYPE_NAMES = {
    pa.null(): "Null",
    pa.bool_(): "Boolean",
    pa.int8(): "Int8",
    pa.int16(): "Int16",
    pa.int32(): "Int32",
    pa.int64(): "Int64",
    pa.uint8(): "UInt8",
    pa.uint16(): "UInt16",
    pa.uint32(): "UInt32",
    pa.uint64(): "UInt64",
    pa.float32(): "Float32",
    pa.float64(): "Float64",
    pa.string(): "Utf8",
    pa.binary(): "Binary",
    pa.binary(16): "FixedSizeBinary(16)",
    pa.decimal128(38, 0): "Decimal128(38, 0)",
    pa.date32(): "Date32",
    pa.time64("us"): "Time64(Microsecond)",
    pa.timestamp("us"): "Timestamp(Microsecond, None)",
    pa.timestamp("ns"): "Timestamp(Nanosecond, None)",
    pa.timestamp("us", "UTC"): 'Timestamp(Microsecond, Some("UTC"))',
    pa.timestamp("ns", "UTC"): 'Timestamp(Nanosecond, Some("UTC"))',
    pa.month_day_nano_interval(): "Interval(MonthDayNano)",
}


@lru_cache(maxsize=1024)
def type_name(type: SqlType) -> str | None:
    """The physical type as `arrow_cast` reads it; None if a field's name cannot be spelt."""
    children = [type_name(child) for child in type.children]
    if None in children or any(not name or set(name) & set('"\\') for name in type.names):
        return None
    match type.kind:
        case Kind.DECIMAL:
            return f"Decimal128({type.precision}, {type.scale})"
        case Kind.LIST:
            return f"List({children[0]})"
        case Kind.ARRAY:
            return f"FixedSizeList({type.length} x {children[0]})"
        case Kind.MAP:
            key = _TYPE_NAMES[arrow.NULL_KEY] if type.children[0] == types.NULL else children[0]
            entry = f'Struct("key": non-null {key}, "value": {children[1]})'
            return f'Map("entries": non-null {entry}, unsorted)'
        case Kind.STRUCT:
            pairs = zip(type.names, children, strict=True)
            return "Struct(" + ", ".join(f'"{name}": {child}' for name, child in pairs) + ")"
    return _TYPE_NAMES[arrow.physical_type(type)]
