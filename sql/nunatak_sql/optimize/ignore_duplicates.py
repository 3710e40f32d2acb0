"""Where it does not matter how often a row occurs, a join that only filters is a semi join.

That is so under DISTINCT, MIN and MAX, and inside IN and EXISTS.
"""

from collections.abc import Set
from dataclasses import replace

from nunatak_sql.optimize.join_graph import is_reorderable
from nunatak_sql.plan.expressions import Column, columns_in, is_volatile
from nunatak_sql.plan.nodes import (
    Aggregate,
    CteRef,
    Filter,
    Join,
    JoinKind,
    Node,
    Project,
    SetOp,
    With,
    map_inputs,
    walk_plan,
)

_IDEMPOTENT = frozenset({"min", "max", "bool_and", "bool_or"})


def ignore_duplicates(plan: Node, is_ordered: bool) -> Node:
    """Before joins are ordered, only a lone one changes: a semi join limits the orders."""
    counted_ctes: set[int] = set()
    joins = set(filter(is_reorderable, walk_plan(plan)))
    tops = joins - {source for join in joins for source in join.inputs}

    def visit(node: Node, read: Set[Column] | None) -> Node:
        """`read` is None where duplicates matter, and otherwise the columns that are used."""
        if read is not None and any(map(is_volatile, node.expressions)):
            read = None
        match node:
            case CteRef() if read is None:
                counted_ctes.add(node.id)
            case With():
                body = visit(node.body, read)
                used = None if node.id in counted_ctes else node.definition.column_set
                return node.with_inputs((visit(node.definition, used), body))
            case Aggregate() if _ignores_duplicates(node):
                return map_inputs(node, lambda source: visit(source, columns_in(*node.expressions)))
            case Project() if read is not None:
                return map_inputs(node, lambda source: visit(source, columns_in(*node.expressions)))
            case Filter() if read is not None:
                return map_inputs(
                    node, lambda source: visit(source, read | columns_in(node.condition))
                )
            case SetOp() if read is not None:
                return map_inputs(node, lambda branch: visit(branch, branch.column_set))
            case Join():
                return visit_join(node, read)
        return map_inputs(node, lambda source: visit(source, None))

    def visit_join(join: Join, read: Set[Column] | None) -> Node:
        may_change = is_ordered or (join in tops and not any(map(is_reorderable, join.inputs)))
        if read is not None and join.kind is JoinKind.INNER and may_change:
            if read.isdisjoint(join.right.column_set):
                join = replace(join, kind=JoinKind.SEMI)
            elif read.isdisjoint(join.left.column_set):
                flipped = not join.build_left
                join = Join(
                    JoinKind.SEMI, join.right, join.left, join.condition, build_left=flipped
                )
        tested = columns_in(join.condition)
        both = None if read is None else read | tested
        only_tested = join.kind in (JoinKind.SEMI, JoinKind.ANTI) and not is_volatile(
            join.condition
        )
        return join.with_inputs(
            (visit(join.left, both), visit(join.right, tested if only_tested else both))
        )

    return visit(plan, None)


def _ignores_duplicates(aggregate: Aggregate) -> bool:
    calls = (call for _, call in aggregate.aggregates)
    if any(map(is_volatile, aggregate.expressions)):
        return False
    return all(call.distinct or call.function in _IDEMPOTENT for call in calls)
