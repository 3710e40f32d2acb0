"""Aggregate below joins, where that leaves them far fewer rows to work on.

    SELECT name, sum(amount) FROM sales JOIN shops USING (shop) GROUP BY name

first sums the sales by `shop`, a narrow key, and then joins and sums the sums. A group that meets
several rows is counted once for each, exactly as its rows would have been.
"""

from collections.abc import Callable, Iterator, Set
from dataclasses import replace

from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.optimize.order_joins import width
from nunatak_sql.optimize.partial_aggregates import Split, split_aggregates
from nunatak_sql.optimize.predicates import cannot_fail
from nunatak_sql.plan.expressions import Column, Expr, columns_in, is_volatile, substitute
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Node,
    Project,
    Recursion,
    With,
    map_inputs,
    passed,
)

# Costs of a row, in the units of join ordering.
_GROUP = 1.5
_PER_KEY_WORD = 0.8
_NEW_GROUP = 4.0
_JOIN = 1.5
_WORTHWHILE = 0.8  # of the cost without the rewrite


def aggregate_early(plan: Node, least_rows: int) -> Node:
    estimator = Estimator()

    def rewrite(node: Node) -> Node:
        if isinstance(node, With | Recursion):
            estimator.define(node.id, node.inputs[0])
        node = map_inputs(node, rewrite)
        if isinstance(node, Aggregate) and node.keys and node.grouping_sets is None:
            return _cheapest(node, estimator, least_rows)
        return node

    return rewrite(plan)


def _cheapest(aggregate: Aggregate, estimator: Estimator, least_rows: int) -> Node:
    flat = _over_projections(aggregate)
    split = isinstance(flat.input, Join | Filter) and split_aggregates(flat.aggregates)
    if not split or any(map(is_volatile, flat.expressions)):
        return aggregate
    arguments = Aggregate(flat.input, (), split.partials).expressions
    keys = columns_in(*(expr for _, expr in flat.keys))
    finally_grouping = _grouping_cost(tuple(column for column, _ in flat.keys))
    total = estimator.rows(flat.input) * finally_grouping
    best, best_saving = None, 0.0
    for node, needed, joining in _places(flat.input, columns_in(*arguments), keys, estimator):
        rows = estimator.rows(node)
        # Rows that a join would have dropped must not make an argument fail.
        is_safe = all(cannot_fail(argument, estimator.facts, node) for argument in arguments)
        if rows < least_rows or not needed or not is_safe:
            continue
        groups = estimator.groups(needed, node)
        before = joining + total
        after = before * groups / rows + rows * _grouping_cost(needed) + groups * _NEW_GROUP
        if (after < _WORTHWHILE * before and before - after > best_saving) or not least_rows:
            best, best_saving = (node, needed), before - after
    return _pushed(flat, split, *best, estimator) if best else aggregate


def _grouping_cost(keys: tuple[Column, ...]) -> float:
    return _GROUP + _PER_KEY_WORD * width(keys)


def _over_projections(aggregate: Aggregate) -> Aggregate:
    """The aggregate with the projections below it written into its expressions."""
    while isinstance(source := aggregate.input, Project):
        if any(map(is_volatile, source.expressions)):
            break
        merged = aggregate.map_expressions(_reader(source))
        assert isinstance(merged, Aggregate)
        aggregate = merged.with_inputs((source.input,))
    return aggregate


def _reader(projection: Project) -> Callable[[Expr], Expr]:
    return lambda expr: substitute(expr, projection.definitions)


def _places(
    node: Node, arguments: Set[Column], needed: Set[Column], estimator: Estimator, cost: float = 0.0
) -> Iterator[tuple[Node, tuple[Column, ...], float]]:
    """Each input of a join that could be grouped, by which columns, and the joins' cost above."""
    if not isinstance(node, Join | Filter) or is_volatile(node.condition):
        return
    needed = needed | columns_in(node.condition)
    if isinstance(node, Filter):
        yield from _places(node.input, arguments, needed, estimator, cost)
        return
    sides = node.inputs if node.kind is JoinKind.INNER else (node.left,)
    for side in sides if node.kind is not JoinKind.FULL else ():
        if arguments <= side.column_set:
            above = cost + _JOIN * estimator.rows(side)
            yield side, tuple(column for column in side.columns if column in needed), above
            yield from _places(side, arguments, needed, estimator, above)


def _pushed(
    aggregate: Aggregate, split: Split, place: Node, keys: tuple[Column, ...], estimator: Estimator
) -> Node:
    def rebuild(node: Node) -> Node:
        if node is place:
            return Aggregate(place, passed(keys), split.partials)
        rebuilt = map_inputs(node, rebuild) if isinstance(node, Join | Filter) else node
        if isinstance(rebuilt, Join) and rebuilt is not node:
            left, right = map(estimator.rows, rebuilt.inputs)
            return replace(rebuilt, build_left=left < right)
        return rebuilt

    merges = split.merge([column for column, _ in split.partials])
    merged = Aggregate(rebuild(aggregate.input), aggregate.keys, merges)
    results = split.finish([column for column, _ in merges])
    return Project(merged, passed(column for column, _ in aggregate.keys) + results)
