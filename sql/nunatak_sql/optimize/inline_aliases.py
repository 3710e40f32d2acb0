"""Remove projections that only rename or drop columns, so that the joins around them meet."""

from dataclasses import replace

from nunatak_sql.plan.copying import replace_columns
from nunatak_sql.plan.expressions import Column, Expr
from nunatak_sql.plan.nodes import (
    Aggregate,
    Assignment,
    Node,
    Project,
    Recursion,
    SetOp,
    With,
    map_inputs,
)


def inline_aliases(plan: Node) -> Node:
    """The columns that operators pass on may grow in number; pruning cuts them back."""
    return _exactly(plan)


def _exactly(plan: Node) -> Node:
    """Inline within a plan whose reader takes its columns by position."""
    aliases: dict[Column, Expr] = {}
    inlined = _inline(plan, aliases)
    if inlined.columns == plan.columns:
        return inlined
    return Project(inlined, tuple((c, aliases.get(c, c)) for c in plan.columns))


def _inline(node: Node, aliases: dict[Column, Expr]) -> Node:
    if isinstance(node, SetOp | Recursion):
        return map_inputs(node, _exactly)
    if isinstance(node, With):
        return node.with_inputs((_exactly(node.definition), _inline(node.body, aliases)))
    node = replace_columns(map_inputs(node, lambda source: _inline(source, aliases)), aliases)
    if isinstance(node, Project):
        items = _without_aliases(node.items, aliases)
        return node.input if all(c is e for c, e in items) else Project(node.input, items)
    if isinstance(node, Aggregate) and node.grouping_sets is None:
        return replace(node, keys=_without_aliases(node.keys, aliases))
    return node


def _without_aliases(
    items: tuple[Assignment, ...], aliases: dict[Column, Expr]
) -> tuple[Assignment, ...]:
    kept: dict[Column, Expr] = {}
    for column, expr in items:
        if isinstance(expr, Column):
            kept[expr] = expr
            if expr != column:
                aliases[column] = expr
        else:
            kept[column] = expr
    return tuple(kept.items())
