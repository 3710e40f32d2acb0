"""Whether a plan gives the same rows each time that it runs."""

from collections.abc import Iterator

from nunatak_sql.limits import deep_recursion
from nunatak_sql.plan.expressions import Subquery, is_volatile, walk
from nunatak_sql.plan.nodes import Aggregate, Limit, Node, Window, walk_plan

_ORDER_FREE = ("count", "sum", "min", "max")


def is_repeatable(plan: Node) -> bool:
    """False where that is not certain."""
    with deep_recursion():
        return not any(map(_may_vary, every_node(plan)))


def every_node(plan: Node) -> Iterator[Node]:
    """Those of subqueries too."""
    for node in walk_plan(plan):
        yield node
        for part in (part for expr in node.expressions for part in walk(expr)):
            if isinstance(part, Subquery):
                yield from every_node(part.plan)


def _may_vary(node: Node) -> bool:
    if isinstance(node, Limit | Window) or any(map(is_volatile, node.expressions)):
        return True
    calls = [call for _, call in node.aggregates] if isinstance(node, Aggregate) else []
    return any(call.function not in _ORDER_FREE or call.type.is_floating for call in calls)
