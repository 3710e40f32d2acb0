"""Plans and expressions as text for people."""

import datetime as dt
from collections.abc import Iterable

from nunatak_sql.plan.expressions import (
    COMPARISONS,
    TRUE,
    AggregateCall,
    Call,
    Cast,
    Column,
    Expr,
    InKeys,
    Lambda,
    Literal,
    SortKey,
    WindowCall,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    Assignment,
    CteRef,
    Filter,
    Join,
    Limit,
    Node,
    Project,
    Range,
    Scan,
    SetOp,
    Sort,
    Unnest,
    Values,
    Window,
    With,
)
from nunatak_sql.types import Kind

_LONGEST_LIST = 12
_LONGEST_VALUE = 80
_EPOCH = dt.datetime(1970, 1, 1)
_INFIX = {name: name for name in (*COMPARISONS, "+", "-", "*", "/", "//", "%", "||")} | {
    name: name.upper().replace("_", " ")
    for name in ("and", "or", "like", "ilike", "is_distinct_from", "is_not_distinct_from")
}


def _list(items: Iterable[str], separator: str = ", ") -> str:
    texts = list(items)
    if len(texts) > _LONGEST_LIST:
        texts[_LONGEST_LIST:] = [f"... {len(texts) - _LONGEST_LIST:,} more"]
    return separator.join(texts)


def _literal(literal: Literal) -> str:
    value, kind = literal.value, literal.type.kind
    if value is None or isinstance(value, bool):
        return "NULL" if value is None else str(value).upper()
    try:
        if kind is Kind.DATE:
            return str(_EPOCH.date() + dt.timedelta(days=value))
        if kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
            return str(_EPOCH + dt.timedelta(microseconds=value))
    except OverflowError:
        return f"{literal.type}({value})"
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _operand(expr: Expr) -> str:
    return f"({show(expr)})" if isinstance(expr, Call) and expr.function in _INFIX else show(expr)


def show(expr: Expr) -> str:
    match expr:
        case Column():
            return expr.name
        case Literal():
            return _literal(expr)
        case Cast():
            return f"{'TRY_' * expr.lenient}CAST({show(expr.arg)} AS {expr.type})"
        case InKeys():
            return f"{show(expr.arg)} IN {expr.table.name}"
        case Lambda():
            return f"lambda {_list(map(show, expr.parameters))}: {show(expr.body)}"
        case Call("and", args):
            nested = (
                _operand(a) if isinstance(a, Call) and a.function == "or" else show(a) for a in args
            )
            return _list(nested, " AND ")
        case Call(function, args) if function in _INFIX and len(args) > 1:
            return _list(map(_operand, args), f" {_INFIX[function]} ")
        case Call("in", (value, *items)):
            return f"{_operand(value)} IN ({_list(map(show, items))})"
        case Call("is_null" | "is_not_null" as test, (value,)):
            return f"{_operand(value)} {test.upper().replace('_', ' ')}"
        case Call(function, args):
            return f"{function}({_list(map(show, args))})"
    return "(subquery)"


def _order(keys: Iterable[SortKey]) -> str:
    return _list(
        show(k.expr) + " DESC" * k.descending + " NULLS FIRST" * k.nulls_first for k in keys
    )


def _aggregate(call: AggregateCall) -> str:
    arguments = _list(map(show, call.args)) or "*" * (call.function == "count")
    order = f" ORDER BY {_order(call.order_by)}" if call.order_by else ""
    test = f" FILTER ({show(call.filter)})" if call.filter else ""
    return f"{call.function}({'DISTINCT ' * call.distinct}{arguments}{order}){test}"


def _window(window: WindowCall) -> str:
    parts = [f"PARTITION BY {_list(map(show, window.partition_by))}"] * bool(window.partition_by)
    parts += [f"ORDER BY {_order(window.order_by)}"] * bool(window.order_by)
    return f"{_aggregate(window.call)} OVER ({' '.join(parts)})"


def _assignments(items: Iterable[Assignment]) -> str:
    return _list(text if (text := show(e)) == c.name else f"{c.name}={text}" for c, e in items)


def describe(node: Node) -> str:
    """One line that says what the node does."""
    match node:
        case Scan():
            text = f"Scan {node.table.name} columns=[{_list(map(show, node.columns))}]"
            for name, condition in (("filter", node.filter), ("hint", node.hint)):
                text += f" {name}=({show(condition)})" if condition != TRUE else ""
            return text if node.limit is None else f"{text} limit={node.limit}"
        case Values():
            return f"Values [{_list(map(show, node.outputs))}]"
        case Range():
            return f"Range {node.start} to {node.stop} by {node.step}"
        case Filter():
            return f"Filter {show(node.condition)}"
        case Project():
            return f"Project {_assignments(node.items)}".rstrip()
        case Join():
            test = "" if node.condition == TRUE else f" on {show(node.condition)}"
            side = "first" if node.build_left else "second"
            return f"Join {node.kind.name.lower()}{test}, building on the {side}"
        case Aggregate():
            parts = [_list(_aggregate(call) for _, call in node.aggregates)]
            parts += [f"by {_assignments(node.keys)}"] * bool(node.keys)
            parts += [f"in {len(node.grouping_sets)} sets"] if node.grouping_sets else []
            return " ".join(filter(None, ["Aggregate", *parts]))
        case Window():
            return f"Window {_list(_window(call) for _, call in node.calls)}"
        case Unnest():
            return f"Unnest {_assignments(node.lists)}"
        case Sort():
            return f"Sort {_order(node.keys)}"
        case Limit():
            count = "all" if node.count is None else node.count
            return f"Limit {count}" + (f" offset {node.offset}" if node.offset else "")
        case SetOp():
            return node.kind.name.title() + " all" * (not node.distinct)
        case With():
            return f"With {node.name}, computed once"
        case CteRef():
            return f"Read {node.name} columns=[{_list(map(show, node.columns))}]"
    return type(node).__name__


def plan_text(node: Node, indent: str = "") -> str:
    below = (plan_text(source, indent + "  ") for source in node.inputs)
    return "\n".join([indent + describe(node), *below])
