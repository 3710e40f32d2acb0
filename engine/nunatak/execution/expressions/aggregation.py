"""One aggregate or window call being lowered, and the clauses that its parts share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nunatak.execution.expressions.fragments import Context, Sql, by_row, quote, sql
from nunatak.execution.expressions.ordering import deciding_keys, grouping_key, order_term
from nunatak_sql import types
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.constants import rescale
from nunatak_sql.plan.expressions import (
    AggregateCall,
    Edge,
    Exclusion,
    Expr,
    FrameUnit,
    Literal,
    SortKey,
    WindowCall,
    all_of,
    is_volatile,
    predicate,
)
from nunatak_sql.types import Kind, SqlType

_MAX_ROW_OFFSET = 2**62


@dataclass(frozen=True, slots=True)
class Aggregation:
    context: Context
    call: AggregateCall
    max_rows: int | None
    window: WindowCall | None = None
    over: Expr | None = None

    @property
    def args(self) -> tuple[Expr, ...]:
        if self.call.distinct:
            return tuple(grouping_key(self.context, arg) for arg in self.call.args)
        return self.call.args

    @property
    def type(self) -> SqlType:
        return self.call.type

    @property
    def slides(self) -> bool:
        """Whether rows leave the frame, which most built-in aggregates get wrong or refuse."""
        return self.window is not None and self.window.frame.start is not Edge.UNBOUNDED_PRECEDING

    @property
    def is_volatile(self) -> bool:
        """If so, two aggregates over the same arguments would see different values."""
        return any(is_volatile(part) for part in (*self.call.args, self.call.filter) if part)

    def apply(
        self,
        function: str,
        type: SqlType,
        *args: Expr,
        where: Expr | None = None,
        order_by: Sequence[SortKey] = (),
        distinct: bool = True,
    ) -> Expr:
        """One of DataFusion's aggregates, with the call's DISTINCT, ORDER BY, FILTER and OVER."""
        order_by = deciding_keys((*order_by, *self.call.order_by))
        if order_by and self.window:
            raise NotSupportedError(f"{self.call.function} with its own order, over a window.")
        parts: list[Expr] = []

        def clause(pattern: str, exprs: Sequence[Expr]) -> str:
            parts.extend(exprs)
            slots = (f"{{{i}}}" for i in range(len(parts) - len(exprs), len(parts)))
            return pattern % ", ".join(slots) if exprs else ""

        inside = clause("DISTINCT %s" if self.call.distinct and distinct else "%s", args)
        inside += clause(" ORDER BY %s", [order_term(self.context, key) for key in order_by])
        filters = [term for term in (self.call.filter, where) if term]
        after = clause(" FILTER (WHERE %s)", [all_of(filters)] if filters else [])
        after += " IGNORE NULLS" if self.window and self.window.ignore_nulls else ""
        after += clause(" OVER (%s)", [self.over] if self.over else [])
        return Sql(tuple(parts), type, f"{function}({inside}){after}", is_aggregate=True)

    def values(self, arg: Expr) -> Expr:
        """The list of the argument's values that are not NULL; NULL if there are none."""
        present = predicate("is_not_null", arg)
        return self.apply("array_agg", types.list_of(arg.type), arg, where=present)


AggregateImplementation = Callable[[Aggregation], Expr]


def collected(function: Callable[[tuple[Any, ...]], Any]) -> AggregateImplementation:
    """The slowest path: a Python function of a group's values, of which there is at least one."""

    def finish(values: tuple[Any, ...]) -> Any:
        return function(values) if values else None

    return lambda a: by_row(a.call.function, finish, a.type, a.values(a.args[0]))


def over_clause(context: Context, window: WindowCall) -> Expr:
    if window.frame.exclusion is not Exclusion.NO_OTHERS:
        raise NotSupportedError("EXCLUDE in a window frame is not supported.")
    partition = [grouping_key(context, key) for key in window.partition_by]
    order = [order_term(context, key) for key in deciding_keys(window.order_by)]
    pattern = ("PARTITION BY {0} " if partition else "") + ("ORDER BY {1} " if order else "")
    lists = (sql("{all}", types.NULL, *terms) for terms in (partition, order))
    return sql(pattern + _frame(window), types.NULL, *lists)


def _frame(window: WindowCall) -> str:
    frame = window.frame
    has_offset = frame.start_offset or frame.end_offset
    if frame.unit is FrameUnit.RANGE and has_offset and len(window.order_by) != 1:
        raise BindError("A RANGE frame with an offset needs exactly one ORDER BY key.")
    if frame.unit is not FrameUnit.ROWS and not window.order_by:
        if has_offset:
            raise NotSupportedError("A GROUPS frame with an offset needs ORDER BY.")
        return "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
    start = _edge(window, frame.start, frame.start_offset)
    return f"{frame.unit.name} BETWEEN {start} AND {_edge(window, frame.end, frame.end_offset)}"


def _edge(window: WindowCall, edge: Edge, offset: Expr | None) -> str:
    words = edge.name.replace("_", " ")
    if offset is None:
        return words
    by_value = window.frame.unit is FrameUnit.RANGE
    offset = offset if by_value else cast(offset, types.BIGINT)
    if not isinstance(offset, Literal) or offset.value is None:
        raise NotSupportedError("The offset of a window frame must be a constant, and not NULL.")
    if (min(offset.value) if offset.type == types.INTERVAL else offset.value) < 0:
        raise NotSupportedError("The offset of a window frame cannot be negative.")
    if by_value:
        return f"{quote(_range_offset(offset, window.order_by[0].expr.type))} {words}"
    return f"{min(offset.value, _MAX_ROW_OFFSET)} {words}"


def _range_offset(offset: Literal, key: SqlType) -> str:
    value = offset.value
    if offset.type == types.INTERVAL:
        if key.is_timestamp or (key.kind is Kind.DATE and not value.microseconds):
            return "{} months {} days {} microseconds".format(*value)
    elif key.kind is Kind.DATE and offset.type.is_integer:
        return f"{value} days"
    elif key.is_floating and offset.type.is_numeric:
        return repr(float(value))
    elif key.is_numeric and offset.type.is_numeric and rescale(value, key.scale) == value:
        return f"{rescale(value, key.scale):f}"
    raise NotSupportedError(f"A RANGE frame over {key} with an offset of type {offset.type}.")
