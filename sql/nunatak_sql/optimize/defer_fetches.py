"""Fetch the bytes of files as late as possible: after filters, joins, sorts and LIMIT.

`SELECT file_read(f) FROM t ORDER BY id LIMIT 2` sorts and cuts the values, then fetches two.
"""

from collections import Counter

from nunatak_sql.optimize.check_files import FILE_READ
from nunatak_sql.plan.expressions import Call, Column, Expr, columns_in, substitute, walk
from nunatak_sql.plan.nodes import (
    Filter,
    Join,
    JoinKind,
    Limit,
    Node,
    Project,
    Sort,
    transform_plan,
)


def defer_fetches(plan: Node) -> Node:
    return transform_plan(plan, _lift)


def _lift(node: Node) -> Node:
    if not isinstance(node, Limit | Sort | Filter | Project | Join):
        return node
    parts = (part for whole in node.expressions for part in walk(whole))
    reads = Counter(part for part in parts if isinstance(part, Column))
    allowed = 1 if isinstance(node, Project) else 0  # a second copy would fetch again
    late: dict[Column, Expr] = {}
    inputs = list(node.inputs)
    for side, source in enumerate(inputs):
        if isinstance(source, Project) and not _is_padded(node, side):
            moved = {c: e for c, e in source.items if reads[c] <= allowed and _fetches(e)}
            late |= moved
            inputs[side] = _without(source, moved) if moved else source
    if not late:
        return node
    below = node.with_inputs(tuple(inputs))
    if isinstance(node, Project):
        return below.map_expressions(lambda expr: substitute(expr, late))
    return Project(below, tuple((column, late.get(column, column)) for column in node.columns))


def _is_padded(node: Node, side: int) -> bool:
    """Over the NULLs that an outer join adds, an expression need not give NULL."""
    if not isinstance(node, Join):
        return False
    return node.kind is JoinKind.FULL or (side == 1 and node.kind is not JoinKind.INNER)


def _fetches(expr: Expr) -> bool:
    """Beside another volatile call it stays, since that one must run once for each row there."""
    volatile = {part.function for part in walk(expr) if isinstance(part, Call) and part.volatile}
    return volatile == {FILE_READ}


def _without(project: Project, moved: dict[Column, Expr]) -> Project:
    """What the moved expressions read is passed on in their place."""
    items = {column: expr for column, expr in project.items if column not in moved}
    needed = sorted(columns_in(*moved.values()), key=lambda column: column.id)
    return Project(project.input, tuple((items | {c: c for c in needed}).items()))
