"""Refuse a plan that would sort, group or compare values of the type FILE."""

from collections.abc import Iterable, Iterator

from nunatak_sql.errors import BindError
from nunatak_sql.plan.expressions import AggregateCall, Call, Expr, Literal, Subquery, walk
from nunatak_sql.plan.nodes import (
    Aggregate,
    Node,
    Recursion,
    SetKind,
    SetOp,
    Sort,
    Window,
    walk_plan,
)

FILE_READ = "file_read"

# fmt: off
_COMPARE_ALL = frozenset({
    "=", "<>", "<", "<=", ">", ">=", "is_distinct_from", "is_not_distinct_from", "in", "between",
    "nullif", "greatest", "least", "hash", "min", "max", "mode", "median", "quantile_disc",
    "entropy", "histogram", "histogram_exact", "approx_count_distinct", "approx_top_k",
    "list_contains", "list_position", "list_has_any", "list_has_all", "list_distinct",
    "list_unique", "list_intersect", "list_sort", "list_reverse_sort", "list_grade_up",
})
_COMPARE_SECOND = frozenset({
    "arg_min", "arg_min_null", "arg_min_nulls_last", "arg_max", "arg_max_null",
    "arg_max_nulls_last", "struct_contains", "struct_position", "map_contains",
    "map_contains_value", "map_extract", "map_extract_value",
})
# fmt: on


def check_files(plan: Node) -> bool:
    """Whether the plan, as it was bound, fetches any file's bytes."""
    fetches = False
    for node in walk_plan(plan):
        for use, operands in _uses(node):
            _refuse_files(use, operands)
        for whole in node.expressions:
            for expr in walk(whole) if whole.children or isinstance(whole, Subquery) else ():
                if isinstance(expr, Subquery):
                    fetches |= check_files(expr.plan)
                elif isinstance(expr, Call):
                    fetches |= expr.function == FILE_READ
                    _refuse_files(f'"{expr.function}"', _compared(expr))
    return fetches


def _compared(call: Call | AggregateCall) -> Iterable[Expr]:
    match call:
        case Call("list_aggregate", (items, Literal(str(name)), *_)):
            return [items] if name.lower() in _COMPARE_ALL else ()
        case Call("map" | "map_from_entries"):
            return [Literal(None, call.type.children[0])]
    if call.function in _COMPARE_ALL:
        return call.args
    return call.args[1:2] if call.function in _COMPARE_SECOND else ()


def _uses(node: Node) -> Iterator[tuple[str, Iterable[Expr]]]:
    calls: list[AggregateCall] = []
    if isinstance(node, Sort):
        yield "ORDER BY", (key.expr for key in node.keys)
    elif isinstance(node, Aggregate):
        yield "GROUP BY or DISTINCT", (key for _, key in node.keys)
        calls = [call for _, call in node.aggregates]
    elif isinstance(node, Window):
        for _, window in node.calls:
            yield "PARTITION BY", window.partition_by
            yield "ORDER BY", (key.expr for key in window.order_by)
            calls.append(window.call)
    elif isinstance(node, SetOp) and (node.distinct or node.kind is not SetKind.UNION):
        yield node.kind.name, node.outputs
    elif isinstance(node, Recursion) and node.distinct:
        yield "UNION", node.outputs
    for call in calls:
        yield f'"{call.function}"', call.args if call.distinct else _compared(call)
        yield "ORDER BY", (key.expr for key in call.order_by)


def _refuse_files(use: str, operands: Iterable[Expr]) -> None:
    for operand in operands:
        if operand.type.holds_file:
            raise BindError(
                f"{use} cannot take {operand.type}: a FILE has no equality or order. "
                "Use one of its fields, such as uri."
            )
