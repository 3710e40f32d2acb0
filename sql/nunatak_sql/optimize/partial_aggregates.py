"""Aggregates in parts: states for groups of rows, which merge, and then give the result."""

from collections.abc import Sequence
from dataclasses import replace

from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call, resolve_aggregate
from nunatak_sql.optimize.predicates import cannot_fail
from nunatak_sql.plan.expressions import AggregateCall, Call, Column, Expr, Literal, substitute
from nunatak_sql.plan.nodes import Assignment
from nunatak_sql.records import record
from nunatak_sql.types import BIGINT, DOUBLE, INTERVAL

Calls = tuple[tuple[Column, AggregateCall], ...]

_MERGED_BY = {
    "sum": "sum",
    "count": "sum",
    "min": "min",
    "max": "max",
    "bool_and": "bool_and",
    "bool_or": "bool_or",
}


@record(slots=True)
class Split:
    partials: Calls
    results: tuple[Assignment, ...]  # over the columns of `partials`

    def merge(self, states: Sequence[Column]) -> Calls:
        """Aggregates that make the states of larger groups out of `states`."""
        calls = [
            resolve_aggregate(_MERGED_BY[partial.function], [state])
            for (_, partial), state in zip(self.partials, states, strict=True)
        ]
        return tuple((Column.new(s.name, c.type), c) for s, c in zip(states, calls, strict=True))

    def with_filters_last(self) -> tuple[Calls, Calls]:
        """States of all rows, and merges that filter whole groups. Filters must read keys only."""
        states: dict[AggregateCall, Column] = {}
        for column, partial in self.partials:
            states.setdefault(replace(partial, filter=None), column)
        merges = self.merge([states[replace(p, filter=None)] for _, p in self.partials])
        filtered = zip(merges, self.partials, strict=True)
        return (
            tuple((column, partial) for partial, column in states.items()),
            tuple(
                (c, replace(merge, filter=partial.filter)) for (c, merge), (_, partial) in filtered
            ),
        )

    def finish(self, states: Sequence[Column]) -> tuple[Assignment, ...]:
        """Each aggregate's value, from partial or merged states."""
        values = {
            c: cast(state, c.type) for (c, _), state in zip(self.partials, states, strict=True)
        }
        return tuple((column, substitute(expr, values)) for column, expr in self.results)


def groups_exactly(column: Column) -> bool:
    """False where grouping makes one value of two, such as 0.0 and -0.0, or 30 days and a month."""
    return not (column.type.is_floating or column.type.is_nested or column.type == INTERVAL)


def split_aggregates(aggregates: Calls) -> Split | None:
    """None unless every one of them can be computed in parts."""
    partials: dict[AggregateCall, Column] = {}

    def state(function: str, of: AggregateCall) -> Column:
        args, condition = of.args, of.filter
        match args:
            case (Call("case", (test, value, Literal(None))),) if (
                cannot_fail(value) and not condition
            ):
                args, condition = (value,), test
        partial = resolve_aggregate(function, args, filter=condition)
        return partials.setdefault(partial, Column.new(function, partial.type))

    results: list[Assignment] = []
    for column, aggregate in aggregates:
        value: Expr
        if aggregate.distinct:
            return None
        if aggregate.function == "count":
            value = call("coalesce", state("count", aggregate), Literal(0, BIGINT))
        elif aggregate.function in _MERGED_BY:
            value = state(aggregate.function, aggregate)
        elif aggregate.function == "avg" and aggregate.args[0].type.is_numeric:
            total, count = state("sum", aggregate), state("count", aggregate)
            value = call("/", cast(total, DOUBLE), cast(count, DOUBLE))
        else:
            return None
        results.append((column, cast(value, column.type)))
    return Split(tuple((column, partial) for partial, column in partials.items()), tuple(results))
