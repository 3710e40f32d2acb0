"""One aggregate or window call being lowered, and the clauses that its parts share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nunatak.execution.expressions.fragments import Context, Sql, sql
from nunatak.execution.expressions.ordering import deciding_keys, grouping_key, order_term
from nunatak_sql import types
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
from nunatak_sql.records import record
from nunatak_sql.types import SqlType

_MAX_ROW_OFFSET = 2**31
_RANGED = (types.DATE, types.VARCHAR)


@record(slots=True)
class Aggregation:
    context: Context
    call: AggregateCall
    max_rows: int | None
    window: WindowCall | None = None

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
    def fits_datafusion(self) -> bool:
        """Whether DataFusion has the call's window, if any, and finds its frames without fault."""
        if self.window is None:
            return True
        frame = self.window.frame
        if self.call.distinct or self.call.order_by or frame.exclusion is not Exclusion.NO_OTHERS:
            return False
        offsets = [offset for offset in (frame.start_offset, frame.end_offset) if offset]
        holds_its_row = frame.start.value <= Edge.CURRENT_ROW.value <= frame.end.value
        return holds_its_row and all(
            frame.unit is FrameUnit.ROWS
            and isinstance(offset, Literal)
            and offset.value is not None
            and 0 <= offset.value < _MAX_ROW_OFFSET
            for offset in offsets
        )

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
        parts: list[Expr] = []

        def clause(pattern: str, exprs: Sequence[Expr]) -> str:
            parts.extend(exprs)
            slots = (f"{{{i}}}" for i in range(len(parts) - len(exprs), len(parts)))
            return pattern % ", ".join(slots) if exprs else ""

        inside = clause("DISTINCT %s" if self.call.distinct and distinct else "%s", args)
        inside += clause(" ORDER BY %s", [order_term(self.context, key) for key in order_by])
        filters = [term for term in (self.call.filter, where) if term]
        after = clause(" FILTER (WHERE %s)", [all_of(filters)] if filters else [])
        after += clause(" OVER (%s)", [_over(self.context, self.window)] if self.window else [])
        return Sql(tuple(parts), type, f"{function}({inside}){after}", is_aggregate=True)


AggregateImplementation = Callable[[Aggregation], Expr]


def all_present(args: Sequence[Expr]) -> Expr | None:
    return all_of(predicate("is_not_null", arg) for arg in args) if args else None


def _over(context: Context, window: WindowCall) -> Expr:
    partition = [grouping_key(context, key) for key in window.partition_by]
    order = [order_term(context, key) for key in deciding_keys(window.order_by)]
    pattern = ("PARTITION BY {0} " if partition else "") + ("ORDER BY {1} " if order else "")
    lists = (sql("{all}", types.NULL, *terms) for terms in (partition, order))
    return sql(pattern + _frame(window), types.NULL, *lists)


def _frame(window: WindowCall) -> str:
    frame = window.frame
    if frame.unit is not FrameUnit.ROWS and not window.order_by:
        return "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
    start, end = _edge(frame.start, frame.start_offset), _edge(frame.end, frame.end_offset)
    # Without offsets the two mean the same, and DataFusion refuses RANGE for many types.
    key_types = (key.expr.type for key in window.order_by)
    has_range = all(type.is_numeric or type.is_timestamp or type in _RANGED for type in key_types)
    unit = FrameUnit.GROUPS if frame.unit is FrameUnit.RANGE and not has_range else frame.unit
    return f"{unit.name} BETWEEN {start} AND {end}"


def _edge(edge: Edge, offset: Expr | None) -> str:
    words = edge.name.replace("_", " ")
    return f"{offset.value} {words}" if isinstance(offset, Literal) else words
