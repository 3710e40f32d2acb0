"""Grouping sets as a union of plain aggregates over rows that are computed once."""

from nunatak_sql.optimize.partial_aggregates import split_aggregates
from nunatak_sql.plan.copying import fresh, reference, replace_columns
from nunatak_sql.plan.expressions import Column, Expr, Literal, new_id
from nunatak_sql.plan.nodes import (
    Aggregate,
    Node,
    Project,
    SetKind,
    SetOp,
    With,
    extend,
    passed,
    transform_plan,
)
from nunatak_sql.types import INTEGER


def expand_grouping_sets(plan: Node) -> Node:
    def expand(node: Node) -> Node:
        if isinstance(node, Aggregate) and node.grouping_sets is not None:
            return _level_by_level(node) or _from_all_rows(node)
        return node

    return transform_plan(plan, expand)


def _branch(node: Aggregate, index: int, rows: Node, values: dict[Column, Expr]) -> Node:
    """One set's rows as the node's columns. Those without a value are keys that the set lacks."""
    if node.set_index is not None:
        values = {**values, node.set_index: Literal(index, INTEGER)}
    return Project(
        rows, tuple((c.fresh(), values.get(c) or Literal(None, c.type)) for c in node.columns)
    )


def _from_all_rows(node: Aggregate) -> Node:
    rows = extend(node.input, [(column.fresh(), expr) for column, expr in node.keys])
    id = new_id()
    branches = []
    for index, positions in enumerate(node.grouping_sets or ()):
        read = reference(id, "rows to group", fresh(rows.columns))
        keys = {node.keys[i][0]: read.columns[len(node.input.columns) + i] for i in positions}
        calls = tuple((column.fresh(), call) for column, call in node.aggregates)
        twins = dict(zip(rows.columns, read.columns, strict=True))
        grouped = replace_columns(Aggregate(read, passed(keys.values()), calls), twins)
        results = {old: new for (old, _), (new, _) in zip(node.aggregates, calls, strict=True)}
        branches.append(_branch(node, index, grouped, {**keys, **results}))
    return With(id, "rows to group", rows, SetOp(SetKind.UNION, tuple(branches), node.columns))


def _level_by_level(node: Aggregate) -> Node | None:
    """Compute each set from the smallest one before it that has all of its keys."""
    split = split_aggregates(node.aggregates)
    if split is None:
        return None
    sets = [frozenset(positions) for positions in node.grouping_sets or ()]
    every = frozenset(range(len(node.keys)))
    finest = Aggregate(node.input, tuple((c.fresh(), e) for c, e in node.keys), split.partials)
    levels: dict[frozenset[int], tuple[int, Node]] = {every: (new_id(), finest)}

    def read(level: frozenset[int]) -> tuple[Node, dict[int, Column], tuple[Column, ...]]:
        id, definition = levels[level]
        rows = reference(id, "groups", fresh(definition.columns))
        keys = dict(zip(sorted(level), rows.columns, strict=False))
        return rows, keys, rows.columns[len(level) :]

    for level in sorted(set(sets) - {every}, key=lambda s: (-len(s), sorted(s))):
        rows, keys, states = read(min((s for s in levels if s > level), key=len))
        merged = Aggregate(rows, passed(keys[i] for i in sorted(level)), split.merge(states))
        levels[level] = new_id(), merged
    branches = []
    for index, level in enumerate(sets):
        rows, keys, states = read(level)
        values: dict[Column, Expr] = {node.keys[i][0]: column for i, column in keys.items()}
        branches.append(_branch(node, index, rows, values | dict(split.finish(states))))
    plan: Node = SetOp(SetKind.UNION, tuple(branches), node.columns)
    for id, definition in reversed(levels.values()):
        plan = With(id, "groups", definition, plan)
    return plan
