"""Leave out a partial aggregate whose groups turn out to be about as many as its rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from nunatak.cluster.hashing import row_hashes
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import UserCall
from nunatak_sql.plan.expressions import AggregateCall, Expr, Literal, predicate, walk
from nunatak_sql.plan.nodes import Aggregate, Project, walk_plan
from nunatak_sql.types import BIGINT, SqlType

_SAMPLE_ROWS = 2**16
_ROWS_PER_GROUP = 2  # with more, grouping first pays
_MOST_MISJUDGED = 4
_OF_ONE_VALUE = frozenset({"sum", "min", "max", "any_value"})  # of which each gives that value


class WorthGroupingError(Exception):
    """The task should start over, with its aggregate."""


def can_skip(node: Aggregate) -> bool:
    """Not if a user's function would see rows twice, should the task start over."""
    exprs = (part for step in walk_plan(node) for expr in step.expressions for part in walk(expr))
    return not any(isinstance(expr, UserCall) for expr in exprs) and all(
        call.function in {"count", *_OF_ONE_VALUE} and not call.distinct and call.filter is None
        for _, call in node.aggregates
    )


def ungrouped(node: Aggregate) -> Project:
    """Each row as a group of its own."""
    states = tuple((column, cast(_state(call), column.type)) for column, call in node.aggregates)
    return Project(node.input, node.keys + states)


def _state(call: AggregateCall) -> Expr:
    if call.function != "count":
        return call.args[0]
    return predicate("is_not_null", call.args[0]) if call.args else Literal(1, BIGINT)


def while_distinct(
    batches: Iterable[pa.RecordBatch],
    types: Sequence[SqlType],
    keys: Sequence[int],
    expected_rows: float,
    most_bytes: float,
) -> Iterator[pa.RecordBatch]:
    """The batches, unless their keys repeat too often or they outgrow what was expected."""
    groups, rows, nbytes = 0.0, 0, 0
    for batch in batches:
        if not rows:
            sample = batch.slice(0, _SAMPLE_ROWS)
            hashes = row_hashes([sample[at] for at in keys], [types[at] for at in keys])
            groups = _groups(len(sample), 1 + int(np.count_nonzero(np.diff(np.sort(hashes)))))
        rows, nbytes = rows + len(batch), nbytes + batch.nbytes
        if groups * _ROWS_PER_GROUP < max(expected_rows, rows / _MOST_MISJUDGED):
            raise WorthGroupingError
        if nbytes > most_bytes:
            raise WorthGroupingError
        yield batch


def _groups(drawn: int, distinct: int) -> float:
    """How many values there are, if so many draws gave so many. Repeats come as birthdays do.

    >>> round(_groups(10_000, 9_950), -4), _groups(10_000, 7)
    (980000.0, 7.0)
    """
    repeats = drawn - distinct
    return float(distinct if repeats > distinct else drawn**2 / (2 * (repeats + 1)))
