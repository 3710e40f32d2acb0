"""The last steps of a query: its output columns, DISTINCT, ORDER BY and LIMIT."""

from collections.abc import Sequence

from nunatak_sql import types
from nunatak_sql.bind.constants import constant
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.plans import keep, project
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call, resolve_window
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import Column, Expr, Literal, SortKey, WindowCall
from nunatak_sql.plan.nodes import Aggregate, Filter, Limit, Node, Query, Sort, Window
from nunatak_sql.records import record


@record(slots=True)
class Output:
    columns: Sequence[tuple[str, Expr]]
    order: Sequence[SortKey] = ()
    distinct: bool = False
    distinct_on: Sequence[Expr] = ()


def is_whole(number: str) -> bool:
    return number.removeprefix("-").isdecimal()


def ordinal(node: Syntax, count: int, clause: str) -> int:
    """The index of the output column that a constant such as the 2 of `ORDER BY 2` stands for."""
    text = str(node.this)
    if node.is_string or not is_whole(text):
        raise BindError(f"A constant in {clause} has no effect unless it is a column's position.")
    if len(text) > 9 or not 1 <= int(text) <= count:
        raise BindError(f"A position in {clause} must be between 1 and {count}.")
    return int(text) - 1


def finish(plan: Node, output: Output, node: Syntax, context: Context) -> Query:
    """The query, with the LIMIT and OFFSET of `node`."""
    width = len(output.columns)
    computed = list(output.columns)
    positions: dict[Expr, int] = {}
    if output.order or output.distinct_on:
        positions = {expr: i for i, (_, expr) in reversed(list(enumerate(computed)))}
        for expr in (*output.distinct_on, *(key.expr for key in output.order)):
            if positions.setdefault(expr, len(computed)) == len(computed):
                computed.append((expr.name if isinstance(expr, Column) else "key", expr))
    plan = project(plan, computed)
    columns = plan.columns
    order = _without_repeats([key.map(lambda e: columns[positions[e]]) for key in output.order])
    if output.distinct_on:
        plan = _first_of_each(plan, [columns[positions[e]] for e in output.distinct_on], order)
    elif output.distinct and len(columns) > width:
        plan = _first_of_each(plan, columns[:width], order)
    elif output.distinct:
        plan = Aggregate(plan, tuple((column, column) for column in columns))
    plan = _sorted_and_limited(plan, order, node, context)
    return Query(keep(plan, columns[:width]), tuple(name for name, _ in output.columns))


def _without_repeats(order: Sequence[SortKey]) -> tuple[SortKey, ...]:
    first: dict[Expr, SortKey] = {}
    for key in order:
        first.setdefault(key.expr, key)
    return tuple(first.values())


def _first_of_each(plan: Node, keys: Sequence[Column], order: Sequence[SortKey]) -> Node:
    number = Column.new("row_number", types.BIGINT)
    within = tuple(key for key in order if key.expr not in keys)
    numbering = WindowCall(resolve_window("row_number", ()), tuple(dict.fromkeys(keys)), within)
    return Filter(Window(plan, ((number, numbering),)), call("=", number, Literal(1, types.BIGINT)))


def _sorted_and_limited(
    plan: Node, order: tuple[SortKey, ...], node: Syntax, context: Context
) -> Node:
    limit, offset = node.args.get("limit"), node.args.get("offset")
    skipped = (offset and _row_count(offset, "OFFSET", context)) or 0
    count = None
    if limit:
        if limit.args.get("with_ties"):
            raise NotSupportedError("FETCH ... WITH TIES is not supported.")
        amount, is_percent = parts(limit, "expression", "percent")
        if is_percent:
            plan = first_percent(plan, order, percentage(amount, "LIMIT", context), skipped)
        else:
            count = _row_count(amount, "LIMIT", context)
    if order:
        plan = Sort(plan, order)
    return Limit(plan, count, skipped) if count is not None or skipped else plan


def _row_count(node: Syntax, clause: str, context: Context) -> int | None:
    count: int | None = constant(node, context, clause, types.BIGINT).value
    if count is not None and not 0 <= count <= 2**62:
        raise BindError(f"{clause} must be between 0 and 2^62, not {count}.")
    return count


def percentage(node: Syntax, clause: str, context: Context) -> float:
    percent: float | None = constant(node, context, clause, types.DOUBLE).value
    if percent is not None and not 0 <= percent <= 100:
        raise BindError(f"The percentage of {clause} must be between 0 and 100, not {percent}.")
    return 100.0 if percent is None else percent


def first_percent(plan: Node, order: Sequence[SortKey], percent: float, more: int = 0) -> Node:
    """That share of the rows, rounded down, and `more` rows after them."""
    number, total = Column.new("row_number", types.BIGINT), Column.new("count", types.BIGINT)
    calls = (
        (number, WindowCall(resolve_window("row_number", ()), (), tuple(order))),
        (total, WindowCall(resolve_window("count", ()))),
    )
    share = call("*", Literal(percent / 100, types.DOUBLE), total)
    position = cast(call("-", number, Literal(more, types.BIGINT)), types.DOUBLE)
    return Filter(Window(plan, calls), call("<=", position, share))
