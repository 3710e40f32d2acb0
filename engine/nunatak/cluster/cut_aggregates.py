"""Aggregates and DISTINCT over spread rows: in parts where that gives the same values."""

from dataclasses import replace

from nunatak.cluster.partials import can_skip
from nunatak.cluster.parts import Exchanges, Part, can_hash, hash_keys, renamed
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.constants import fits
from nunatak_sql.functions.ranges import sum_bounds
from nunatak_sql.functions.resolve import call, resolve_aggregate
from nunatak_sql.optimize.facts import Facts
from nunatak_sql.optimize.partial_aggregates import groups_exactly
from nunatak_sql.optimize.predicates import cannot_fail
from nunatak_sql.plan.expressions import (
    AggregateCall,
    Column,
    Expr,
    Literal,
    columns_in,
    is_volatile,
)
from nunatak_sql.plan.nodes import Aggregate, Assignment, Node, Project, passed
from nunatak_sql.types import BIGINT, DOUBLE

_MERGE_THEMSELVES = "sum min max any_value bool_and bool_or bit_and bit_or bit_xor"
_MERGED_BY = {"count": "sum", "count_if": "sum"} | {f: f for f in _MERGE_THEMSELVES.split()}
_EXACT_DOUBLE_DIGITS = 18


def cut_aggregate(node: Aggregate, part: Part, exchanges: Exchanges) -> Part:
    keys = [expr for _, expr in node.keys]
    estimator, options = exchanges.estimator, exchanges.options
    groups = estimator.rows(node)
    if not part.is_spread or part.keys_among(keys):
        return _aggregated(node, part, groups)
    calls = [aggregate for _, aggregate in node.aggregates]
    can_split = all(_can_split(aggregate, node.input, estimator.facts) for aggregate in calls)
    if counted := {aggregate.args for aggregate in calls if aggregate.distinct}:
        part = _without_repeats(node, part)
        # With each value in one task alone, the tasks' counts of distinct values add up.
        value = next(iter(counted))[0]
        has_many_groups = bool(hash_keys(keys)) and groups > options.small_rows
        can_split &= len(counted) == 1 and can_hash(value) and not has_many_groups
        # Hashing evaluates the value for the rows that a FILTER leaves out, too.
        can_split &= cannot_fail(value) or all(a.filter is None for a in calls if a.distinct)
        if can_split and not part.keys_among([*keys, value]):
            part = exchanges.partitioned(part, hash_keys([*keys, value]))
    if not can_split:
        return _aggregated(node, exchanges.grouped(part, keys), groups)
    states = _States()
    results = tuple((c, cast(states.result(aggregate), c.type)) for c, aggregate in node.aggregates)
    columns = [column for column, _ in node.keys]
    partial = Aggregate(node.input, node.keys, tuple(states.partials))
    may_not_pay = groups * options.ways >= part.rows and can_skip(partial)
    part = _aggregated(partial, part, min(part.rows, groups * options.ways))
    if may_not_pay:
        exchanges.optional.add(part.plan)
    merge = Aggregate(partial, passed(columns), tuple(states.merges))
    part = _aggregated(merge, exchanges.grouped(part, columns), groups)
    return part.then(Project(merge, passed(columns) + results)) if results else part


def _aggregated(node: Aggregate, part: Part, rows: float) -> Part:
    return replace(part.then(node), rows=rows, partitioning=renamed(part.partitioning, node.keys))


def _without_repeats(node: Aggregate, part: Part) -> Part:
    """Each task's distinct rows, if repeats cannot matter to the aggregates."""
    read = columns_in(*node.expressions)
    kept: tuple[Assignment, ...] = passed(c for c in node.input.columns if c in read)
    if (
        kept
        and all(c.distinct or c.function in ("min", "max") for _, c in node.aggregates)
        and all(map(groups_exactly, read))
        and not any(map(is_volatile, node.expressions))
    ):
        return _aggregated(Aggregate(node.input, kept), part, part.rows)
    return part


def _can_split(aggregate: AggregateCall, source: Node, facts: Facts) -> bool:
    if aggregate.order_by or not (aggregate.function in _MERGED_BY or aggregate.function == "avg"):
        return False
    if aggregate.function not in ("sum", "avg"):
        return True
    (value,) = aggregate.args
    reads = (value, aggregate.filter or value)
    if not value.type.is_numeric or (aggregate.function == "avg" and any(map(is_volatile, reads))):
        return False  # a mean's sum and its count would each evaluate them
    if value.type.is_floating:
        return True
    # A part of a sum may overflow where the whole does not.
    bounds = sum_bounds(value, facts.of(value, source), facts.max_rows(source))
    return all(fits(end, resolve_aggregate("sum", [value]).type) for end in bounds)


class _States:
    """Gathers the partial aggregates that the results need, and the aggregates that merge them."""

    def __init__(self) -> None:
        self.partials: list[tuple[Column, AggregateCall]] = []
        self.merges: list[tuple[Column, AggregateCall]] = []
        self._merged: dict[AggregateCall, Expr] = {}

    def result(self, aggregate: AggregateCall) -> Expr:
        if aggregate.function != "avg":
            return self._state(aggregate)
        total, count = (
            self._state(resolve_aggregate(f, aggregate.args, aggregate.distinct, aggregate.filter))
            for f in ("sum", "count")
        )
        type, count = aggregate.args[0].type, cast(count, DOUBLE)
        if (
            not type.is_floating
            and type.scale
            and type.precision + type.scale <= _EXACT_DOUBLE_DIGITS
        ):
            # As `avg` itself does: dividing whole numbers rounds only once.
            total = call("*", total, Literal(10**type.scale, BIGINT))
            count = call("*", count, Literal(10.0**type.scale, DOUBLE))
        return call("/", cast(total, DOUBLE), count)

    def _state(self, partial: AggregateCall) -> Expr:
        reads = (*partial.args, *filter(None, [partial.filter]))
        if partial not in self._merged or any(map(is_volatile, reads)):
            state = Column.new(partial.function, partial.type)
            merge = resolve_aggregate(_MERGED_BY[partial.function], [state])
            merged = Column.new(partial.function, merge.type)
            self.partials.append((state, partial))
            self.merges.append((merged, merge))
            self._merged[partial] = cast(merged, partial.type)
        return self._merged[partial]
