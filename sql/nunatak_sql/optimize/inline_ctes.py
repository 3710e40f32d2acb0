"""Write a CTE out where it is used, unless computing it once for several uses saves work."""

from collections import Counter

from nunatak_sql.plan.copying import copy_plan
from nunatak_sql.plan.expressions import is_volatile
from nunatak_sql.plan.nodes import (
    CteRef,
    Filter,
    Node,
    Project,
    Range,
    Recursion,
    Scan,
    SetOp,
    Values,
    With,
    map_inputs,
    walk_plan,
)

_CHEAP_NODES = 24  # copies of copies must not grow without bound


def inline_ctes(plan: Node) -> Node:
    uses: Counter[int] = Counter()
    if not _count_uses(plan, uses):
        return plan
    inlined: dict[int, Node] = {}

    def rewrite(node: Node) -> Node:
        if isinstance(node, CteRef) and node.id in inlined:
            rows = inlined[node.id] if uses[node.id] == 1 else copy_plan(inlined[node.id])[0]
            return Project(rows, tuple((c, rows.columns[i]) for c, i in node.fields))
        if not isinstance(node, With):
            return map_inputs(node, rewrite)
        if not uses[node.id]:
            return rewrite(node.body)
        definition = rewrite(node.definition)
        if _should_inline(node, definition, uses[node.id]):
            inlined[node.id] = definition
            return rewrite(node.body)
        return node.with_inputs((definition, rewrite(node.body)))

    return rewrite(plan)


def _count_uses(node: Node, uses: Counter[int], weight: int = 1) -> bool:
    """Count reads of each CTE, leaving out those in unused ones. Returns whether there is a CTE."""
    if isinstance(node, CteRef):
        uses[node.id] += weight
    if isinstance(node, With):
        inner: Counter[int] = Counter()
        _count_uses(node.body, inner)
        uses.update({id: n if id == node.id else n * weight for id, n in inner.items()})
        if inner[node.id]:
            _count_uses(node.definition, uses, weight)
        return True
    if isinstance(node, Recursion):
        # The step runs many times.
        return _count_uses(node.anchor, uses, weight) | _count_uses(node.step, uses, 2)
    return any([_count_uses(source, uses, weight) for source in node.inputs])  # noqa: C419


def _should_inline(cte: With, definition: Node, uses: int) -> bool:
    nodes = list(walk_plan(definition))
    if any(is_volatile(expr) for node in nodes for expr in node.expressions):
        return uses == 1
    if cte.materialized is not None:
        return not cte.materialized and (uses == 1 or len(nodes) <= _CHEAP_NODES)
    # Scanning again costs less than holding all the rows, and lets each use prune for itself.
    only_scans = all(isinstance(n, Scan | Range | Values | Project | Filter | SetOp) for n in nodes)
    return uses == 1 or (only_scans and len(nodes) <= _CHEAP_NODES)
