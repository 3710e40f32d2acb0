"""Small helpers for building and inspecting plans."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nunatak_sql.functions.coercion import cast, raises
from nunatak_sql.limits import MAX_PLAN_DEPTH, check_limit
from nunatak_sql.plan.expressions import Column, Expr, Literal, Subquery, walk
from nunatak_sql.plan.nodes import Assignment, Node, Project, With, walk_plan
from nunatak_sql.types import INTEGER, NULL, SqlType


def settled(expr: Expr) -> Expr:
    """The expression with its type fixed, so that a bare constant no longer adapts."""
    return Literal(expr.value, expr.type) if isinstance(expr, Literal) and expr.untyped else expr


def project(plan: Node, outputs: Sequence[tuple[str, Expr]]) -> Node:
    """A plan with one column for each named expression."""
    if tuple(expr for _, expr in outputs) == plan.columns:
        return plan
    unused = set(plan.columns)
    items: list[Assignment] = []
    for name, expr in outputs:
        if isinstance(expr, Column) and expr in unused:
            unused.remove(expr)
            items.append((expr, expr))
        else:
            # Nothing would ever read a column of the type NULL.
            value = cast(expr, INTEGER) if expr.type == NULL and raises(expr) else settled(expr)
            items.append((Column.new(name, value.type), value))
    return Project(plan, tuple(items))


def keep(plan: Node, columns: Sequence[Column]) -> Node:
    return project(plan, [(column.name, column) for column in columns])


def cast_columns(plan: Node, targets: Sequence[SqlType]) -> Node:
    pairs = zip(plan.columns, targets, strict=True)
    return project(plan, [(column.name, cast(column, target)) for column, target in pairs])


def nodes_within(plan: Node) -> Iterator[Node]:
    """Every node of the plan and of its subqueries."""
    for node in walk_plan(plan):
        yield node
        for expr in node.expressions:
            for part in walk(expr):
                if isinstance(part, Subquery):
                    yield from nodes_within(part.plan)


def columns_within(*exprs: Expr) -> set[Column]:
    """Every column that the expressions name, in their subqueries too."""
    found = set()
    for part in (part for expr in exprs for part in walk(expr)):
        if isinstance(part, Column):
            found.add(part)
        elif isinstance(part, Subquery):
            found |= columns_within(*(e for node in walk_plan(part.plan) for e in node.expressions))
    return found


def check_depth(plan: Node) -> None:
    check_limit(_depth(plan), MAX_PLAN_DEPTH, "operators on top of each other")


def _depth(plan: Node) -> int:
    """How deep the plan can get, which is when each CTE is written out where it is read."""
    depths = [_depth(child) for child in plan.inputs]
    return sum(depths) if isinstance(plan, With) else 1 + max(depths, default=0)


def without_null_type(type: SqlType) -> SqlType:
    """The type with INTEGER wherever only NULLs gave it no type, as a result shows it."""
    if type == NULL:
        return INTEGER
    if not type.children:
        return type
    return replace(type, children=tuple(map(without_null_type, type.children)))
