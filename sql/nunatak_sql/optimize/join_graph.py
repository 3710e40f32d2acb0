"""A tree of joins taken apart into relations and conditions that can be put together anew.

A set of relations is a bit mask over their positions.
"""

from dataclasses import dataclass, field

from nunatak_sql.plan.expressions import TRUE, Column, Expr, columns_in, conjuncts, is_volatile
from nunatak_sql.plan.nodes import Filter, Join, JoinKind, Node


@dataclass(slots=True)
class Relation:
    """With `join`, the relation is that left, semi or anti join's right side, and must stay so."""

    node: Node
    join: Join | None = None


@dataclass(slots=True)
class JoinGraph:
    relations: list[Relation] = field(default_factory=list)
    terms: list[Expr] = field(default_factory=list)

    def masks(self) -> dict[Column, int]:
        return {c: 1 << i for i, r in enumerate(self.relations) for c in r.node.columns}


def mask_of(expr: Expr, masks: dict[Column, int]) -> int:
    mask = 0
    for column in columns_in(expr):
        mask |= masks[column]
    return mask


def is_reorderable(node: Node) -> bool:
    if isinstance(node, Filter):
        return not is_volatile(node.condition) and is_reorderable(node.input)
    return (
        isinstance(node, Join)
        and node.kind is not JoinKind.FULL
        and (node.condition is TRUE or not is_volatile(node.condition))
    )


def join_graph(node: Node) -> JoinGraph:
    graph = JoinGraph()

    def add(node: Node) -> None:
        if not is_reorderable(node):
            graph.relations.append(Relation(node))
        elif isinstance(node, Filter):
            add(node.input)
            graph.terms += conjuncts(node.condition)
        elif isinstance(node, Join):
            add(node.left)
            if node.kind is JoinKind.INNER:
                add(node.right)
                graph.terms += conjuncts(node.condition)
            else:
                graph.relations.append(Relation(node.right, node))

    add(node)
    return graph
