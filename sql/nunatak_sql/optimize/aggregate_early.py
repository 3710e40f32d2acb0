"""Aggregate below joins, where that leaves them far fewer rows to work on.

    SELECT name, sum(amount) FROM sales JOIN shops USING (shop) GROUP BY name

first sums the sales by `shop`, a narrow key, and then joins and sums the sums. A group that meets
several rows is counted once for each, exactly as its rows would have been. Calls with many
filters likewise group by the filters' columns first, and then filter the groups.
"""

from collections.abc import Callable, Iterator, Set
from dataclasses import replace

from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.optimize.order_joins import width
from nunatak_sql.optimize.partial_aggregates import Calls, Split, groups_exactly, split_aggregates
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
_FILTER = 1.0
_CALL = 0.3
_WORTHWHILE = 0.8  # of the cost without the rewrite


def aggregate_early(plan: Node, least_rows: int) -> Node:
    estimator = Estimator()

    def rewrite(node: Node) -> Node:
        if isinstance(node, With | Recursion):
            estimator.define(node.id, node.inputs[0])
        node = map_inputs(node, rewrite)
        if isinstance(node, Aggregate) and node.grouping_sets is None:
            return _cheapest(node, estimator, least_rows)
        return node

    return rewrite(plan)


def _cheapest(aggregate: Aggregate, estimator: Estimator, least_rows: int) -> Node:
    flat = _over_projections(aggregate)
    split = split_aggregates(flat.aggregates)
    if not split or any(map(is_volatile, flat.expressions)):
        return aggregate
    keys = columns_in(*(expr for _, expr in flat.keys))
    total = estimator.rows(flat.input) * _grouping_cost(
        flat.columns[: len(flat.keys)], split.partials
    )
    ways = [(split.partials, split.merge([column for column, _ in split.partials]))]
    if any(call.filter for _, call in split.partials):
        ways.append(split.with_filters_last())
    best, best_saving = None, 0.0
    for partials, merges in ways:
        arguments = Aggregate(flat.input, (), partials).expressions
        tested = columns_in(*(call.filter for _, call in merges if call.filter))
        places = list(_places(flat.input, columns_in(*arguments), keys | tested, estimator))
        if tested:
            places.append((flat.input, tuple(sorted(keys | tested, key=hash)), 0.0))
        for node, needed, joining in places:
            rows = estimator.rows(node)
            # Rows that a join or a filter would have dropped must not make an argument fail.
            is_safe = all(cannot_fail(argument, estimator.facts, node) for argument in arguments)
            if (
                rows < least_rows
                or not needed
                or not is_safe
                or not all(map(groups_exactly, needed))
            ):
                continue
            groups = estimator.groups(needed, node)
            before = joining + total
            grouping = rows * _grouping_cost(needed, partials) + groups * _NEW_GROUP
            after = before * groups / rows + grouping
            if (after < _WORTHWHILE * before and before - after > best_saving) or not least_rows:
                early = Aggregate(node, passed(needed), partials)
                best, best_saving = (early, merges), before - after
    return _pushed(flat, split, *best, estimator) if best else aggregate


def _grouping_cost(keys: tuple[Column, ...], calls: Calls) -> float:
    hashing = _GROUP + _PER_KEY_WORD * width(keys) if keys else 0.0
    return hashing + sum(_CALL + _FILTER * bool(call.filter) for _, call in calls)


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
    aggregate: Aggregate, split: Split, early: Aggregate, merges: Calls, estimator: Estimator
) -> Node:
    def rebuild(node: Node) -> Node:
        if node is early.input:
            return early
        rebuilt = map_inputs(node, rebuild) if isinstance(node, Join | Filter) else node
        if isinstance(rebuilt, Join) and rebuilt is not node:
            left, right = map(estimator.rows, rebuilt.inputs)
            return replace(rebuilt, build_left=left < right)
        return rebuilt

    merged = Aggregate(rebuild(aggregate.input), aggregate.keys, merges)
    results = split.finish([column for column, _ in merges])
    return Project(merged, passed(column for column, _ in aggregate.keys) + results)
