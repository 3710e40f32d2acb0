"""Calls with OVER. Named windows are written out here, so that no plan holds a name."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from nunatak_sql import types
from nunatak_sql.bind.aggregates import aggregate_arguments
from nunatak_sql.bind.arguments import arguments, sort_keys
from nunatak_sql.bind.constants import folded
from nunatak_sql.bind.context import Allow, Context
from nunatak_sql.bind.plans import settled
from nunatak_sql.errors import BindError, suggestion
from nunatak_sql.functions.coercion import cast, common_type, is_bare_text
from nunatak_sql.functions.resolve import call, is_window, resolve_window
from nunatak_sql.limits import MAX_WINDOW_ORDERS, check_limit
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import (
    Column,
    Edge,
    Exclusion,
    Expr,
    Frame,
    FrameUnit,
    Literal,
    SortKey,
    WindowCall,
)

_FRAMED = ("first_value", "last_value", "nth_value")
_VALUE_FUNCTIONS = (*_FRAMED, "lag", "lead")
_RENAMED = {"first": "first_value", "last": "last_value", "count_star": "count"}


def written_out(window: Syntax, named: Mapping[str, Syntax]) -> Syntax:
    """The window with what it inherits from a named one filled in."""
    name, whole, partition, order, spec = parts(
        window, "alias", "whole", "partition_by", "order", "spec"
    )
    if name is None:
        return window
    base = named.get(name.lower())
    if base is None:
        raise BindError(f'There is no window "{name}".{suggestion(name, named)}')
    if whole:
        return base
    base_partition, base_order, base_spec = parts(base, "partition_by", "order", "spec")
    if base_spec:
        raise BindError(f'The window "{name}" has a frame, so it cannot be extended.')
    if (partition and base_partition) or (order and base_order):
        raise BindError(f'A clause of the window "{name}" cannot be overridden.')
    return exp.Window(
        partition_by=partition or base_partition, order=order or base_order, spec=spec
    )


def bind_window(node: Syntax, context: Context) -> Expr:
    name = _RENAMED.get(node.this, node.this)
    context.require(Allow.WINDOWS, f'The window function "{name}"')
    inside = context.within("a window function", context.allows & Allow.AGGREGATES)
    syntax = arguments(node, "distinct", "order", "filter", "nulls", "over")
    condition, nulls = node.args.get("filter"), node.args.get("nulls")
    if nulls and name not in _VALUE_FUNCTIONS:
        raise BindError(f'"{name}" does not take {nulls} NULLS.')
    function = resolve_window(
        name,
        aggregate_arguments(name, syntax, inside),
        bool(node.args.get("distinct")),
        condition and inside.bind(condition),
        sort_keys(node.args.get("order"), inside),
    )
    window = written_out(node.args["over"], context.block.named_windows)
    partition, order, spec = parts(window, "partition_by", "order", "spec")
    keys = sort_keys(order, inside)
    frame = Frame()
    if spec:
        frame, keys = _frame(spec, keys, inside)
    if frame.exclusion is not Exclusion.NO_OTHERS and is_window(name) and name not in _FRAMED:
        raise BindError(f'"{name}" does not take EXCLUDE.')
    if function.function == "dense_rank" and function.order_by:
        raise BindError(f'"{name}" does not take an ORDER BY of its own.')
    partition_by = tuple(settled(inside.bind(key)) for key in partition)
    context.block.window_orders.add((partition_by, keys))
    check_limit(len(context.block.window_orders), MAX_WINDOW_ORDERS, "different windows")
    bound = WindowCall(function, partition_by, keys, frame, nulls == "IGNORE")
    return context.block.windows.setdefault(bound, Column.new(name, function.type))


def _frame(
    spec: Syntax, keys: tuple[SortKey, ...], context: Context
) -> tuple[Frame, tuple[SortKey, ...]]:
    kind, start_side, end_side, exclude, *bounds = parts(
        spec, "kind", "start_side", "end_side", "exclude", "start", "end"
    )
    unit = FrameUnit[kind]
    start, end = (Edge[side.replace(" ", "_")] for side in (start_side, end_side))
    backwards = start.value > end.value
    if backwards or start is Edge.UNBOUNDED_FOLLOWING or end is Edge.UNBOUNDED_PRECEDING:
        raise BindError(f"A frame cannot run from {start_side} to {end_side}.")
    offsets = [bound and context.bind(bound) for bound in bounds]
    target = types.BIGINT
    if unit is FrameUnit.RANGE and any(offsets):
        key, target = _range_key(keys, [offset for offset in offsets if offset])
        keys = (key,)
    start_offset, end_offset = (o and folded(cast(o, target), context) for o in offsets)
    exclusion = Exclusion[(exclude or "NO OTHERS").replace(" ", "_")]
    return Frame(unit, start, end, start_offset, end_offset, exclusion), keys


def _range_key(keys: Sequence[SortKey], offsets: Sequence[Expr]) -> tuple[SortKey, types.SqlType]:
    """The key of a RANGE frame and the type of its offsets: the key's own, or INTERVAL."""
    if len(keys) != 1:
        raise BindError("A RANGE frame with an offset needs exactly one ORDER BY expression.")
    key, type = keys[0], keys[0].expr.type
    if type.is_numeric:
        shared = common_type([type, *offsets], "a RANGE frame")
        return key.map(lambda expr: cast(expr, shared)), shared
    if type == types.DATE and all(offset.type.is_integer for offset in offsets):
        return key.map(_day_number), types.BIGINT
    temporal = type.is_timestamp or type in (types.DATE, types.TIME, types.INTERVAL)
    if not temporal or not all(o.type == types.INTERVAL or is_bare_text(o) for o in offsets):
        raise BindError(f"A RANGE frame over {type} cannot have an offset of {offsets[0].type}.")
    if type == types.DATE:
        key = key.map(lambda expr: cast(expr, types.TIMESTAMP))
    return key, types.INTERVAL


def _day_number(date: Expr) -> Expr:
    return cast(call("-", date, Literal(0, types.DATE)), types.BIGINT)
