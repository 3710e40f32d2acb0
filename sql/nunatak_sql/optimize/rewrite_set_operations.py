"""Reduce every set operation to UNION ALL, grouping and joins."""

from nunatak_sql.functions.resolve import resolve_window
from nunatak_sql.optimize.push_domain import same_values
from nunatak_sql.plan.copying import fresh
from nunatak_sql.plan.expressions import Column, WindowCall, all_of
from nunatak_sql.plan.nodes import (
    Aggregate,
    Join,
    JoinKind,
    Node,
    Project,
    SetKind,
    SetOp,
    Window,
    passed,
    transform_plan,
)
from nunatak_sql.types import BIGINT


def rewrite_set_operations(plan: Node) -> Node:
    return transform_plan(plan, _rewrite)


def _rewrite(node: Node) -> Node:
    if not isinstance(node, SetOp):
        return node
    if node.kind is SetKind.UNION:
        if not node.distinct:
            return node
        rows = SetOp(SetKind.UNION, node.branches, fresh(node.outputs))
        return Aggregate(rows, tuple(zip(node.outputs, rows.outputs, strict=True)))
    left, right = node.branches
    if node.distinct:
        left = Aggregate(left, passed(left.columns))
    else:
        # The nth copy of a row on the left pairs with the nth copy on the right.
        left, right = _numbered(left), _numbered(right)
    kind = JoinKind.SEMI if node.kind is SetKind.INTERSECT else JoinKind.ANTI
    joined = Join(kind, left, right, all_of(same_values(left.columns, right.columns)))
    return Project(joined, tuple(zip(node.outputs, left.columns, strict=False)))


def _numbered(node: Node) -> Node:
    number = WindowCall(resolve_window("row_number", []), node.columns)
    return Window(node, ((Column.new("copy", BIGINT), number),))
