"""Pass the bounds of a join's keys sideways, to the scans on its other side."""

from dataclasses import replace

from nunatak_sql.optimize.facts import Facts, equi_keys
from nunatak_sql.plan.expressions import Column, Expr, Literal, all_of, conjuncts, predicate
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Node,
    Project,
    Scan,
    SetOp,
    Sort,
    Window,
    map_inputs,
)
from nunatak_sql.types import Kind

Bounds = dict[Column, tuple[int, int]]  # rows whose value is NULL or outside do not matter


def push_hints(plan: Node) -> Node:
    return _push(plan, {}, Facts())


def _push(node: Node, bounds: Bounds, facts: Facts) -> Node:
    below: Bounds = {}
    match node:
        case Scan():
            hints = [t for c, ends in bounds.items() for t in _tests(c, ends, facts, node)]
            return replace(node, hint=all_of([node.hint, *hints])) if hints else node
        case Join():
            return _join(node, bounds, facts)
        case SetOp():
            branches = []
            for branch in node.branches:
                twins = dict(zip(node.outputs, branch.columns, strict=True))
                branches.append(_push(branch, {twins[c]: b for c, b in bounds.items()}, facts))
            return node.with_inputs(tuple(branches))
        case Project() | Aggregate():
            items = node.items if isinstance(node, Project) else node.keys
            below = {e: bounds[c] for c, e in items if c in bounds and isinstance(e, Column)}
        case Window():
            shared = [c for c in bounds if all(c in w.partition_by for _, w in node.calls)]
            below = {column: bounds[column] for column in shared}
        case Filter() | Sort():
            below = bounds
    return map_inputs(node, lambda source: _push(source, below, facts))


def _join(join: Join, bounds: Bounds, facts: Facts) -> Node:
    if join.kind is JoinKind.FULL:
        return map_inputs(join, lambda source: _push(source, {}, facts))
    left = {c: ends for c, ends in bounds.items() if c in join.left.column_set}
    right = {c: ends for c, ends in bounds.items() if c in join.right.column_set}
    pairs, _ = equi_keys(conjuncts(join.condition), join.left, join.right)
    for a, b in pairs:
        if isinstance(a, Column) and isinstance(b, Column) and _is_countable(a):
            _narrow(right, b, left.get(a), _known(a, facts, join.left))
            if join.kind in (JoinKind.INNER, JoinKind.SEMI):
                _narrow(left, a, right.get(b), _known(b, facts, join.right))
    return join.with_inputs((_push(join.left, left, facts), _push(join.right, right, facts)))


def _is_countable(column: Column) -> bool:
    return column.type.is_integer or column.type.kind is Kind.DATE or column.type.is_timestamp


def _known(column: Column, facts: Facts, node: Node) -> tuple[int, int] | None:
    known = facts.column(column, node)
    return None if known.lower is None or known.upper is None else (known.lower, known.upper)


def _narrow(bounds: Bounds, column: Column, *others: tuple[int, int] | None) -> None:
    if ranges := [ends for ends in (bounds.get(column), *others) if ends is not None]:
        bounds[column] = max(low for low, _ in ranges), min(high for _, high in ranges)


def _tests(column: Column, ends: tuple[int, int], facts: Facts, scan: Scan) -> list[Expr]:
    known = facts.column(column, scan)
    low, high = (Literal(end, column.type) for end in ends)
    tests: list[Expr] = []
    if known.lower is None or known.lower < low.value:
        tests.append(predicate(">=", column, low))
    if known.upper is None or known.upper > high.value:
        tests.append(predicate("<=", column, high))
    return tests
