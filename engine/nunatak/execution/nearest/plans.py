"""Edits to the plan around a search."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from nunatak_sql.plan.expressions import TRUE, Column
from nunatak_sql.plan.nodes import (
    Filter,
    Join,
    Node,
    Project,
    Sort,
    map_inputs,
    passed,
    transform_plan,
)


def has_tests(plan: Node, but: Sequence[Node]) -> bool:
    """Whether the plan may drop rows of some parts, or pairs of them."""
    if plan in but:
        return False
    if isinstance(plan, Join):
        return plan.condition != TRUE or plan.inputs != tuple(but)
    return isinstance(plan, Filter) or any(has_tests(source, but) for source in plan.inputs)


def unsorted(plan: Node) -> Node:
    """A repeatable plan without its sorts, none of which a limit depends on."""
    return transform_plan(plan, lambda node: node.input if isinstance(node, Sort) else node)


def rebuilt(node: Node, swaps: Mapping[Node, Node], extra: Sequence[Column] = ()) -> Node:
    """The plan with some parts swapped, and with their `extra` columns passed up."""
    if node in swaps:
        return swaps[node]
    node = map_inputs(node, lambda source: rebuilt(source, swaps, extra))
    if isinstance(node, Project) and (more := [c for c in extra if c in node.input.column_set]):
        return Project(node.input, node.items + passed(more))
    return node
