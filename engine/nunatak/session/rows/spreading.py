"""Writing a statement's rows: on the connection's cluster, if it has one and they are many."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext
from enum import Enum, auto
from typing import TYPE_CHECKING

import pyarrow as pa

from nunatak.execution.metrics import Metrics
from nunatak.session.context import StatementContext
from nunatak.write.edit import Edit
from nunatak.write.file_change import Entry
from nunatak_sql.plan.nodes import Node, Query

if TYPE_CHECKING:
    from nunatak.cluster.writing.driver import ClusterWrite


def cluster_write(
    context: StatementContext, edit: Edit, lineage: bool = False
) -> ClusterWrite | None:
    if (cluster := context.engine().cluster) is None:
        return None
    from nunatak.cluster.dispatch import Dispatcher  # which other connections need not load
    from nunatak.cluster.writing.driver import ClusterWrite

    assert isinstance(cluster, Dispatcher)
    return ClusterWrite(cluster, edit, context.control, lineage)


class Source(Enum):
    """Where the source of a change is read."""

    HELD = auto()  # once, into the driver's memory
    AGAIN = auto()  # on the workers, with the same rows each time
    ONCE = auto()  # on the workers, as a part of the change's query


def place_source(context: StatementContext, plan: Node) -> Source:
    if (cluster := context.engine().cluster) is None:
        return Source.HELD
    from nunatak.cluster.dispatch import Dispatcher
    from nunatak.cluster.writing.driver import is_left_to_workers
    from nunatak.cluster.writing.repeats import is_repeatable

    assert isinstance(cluster, Dispatcher)
    if not is_left_to_workers(cluster, plan):
        return Source.HELD
    return Source.AGAIN if is_repeatable(plan) else Source.ONCE


class QueryRows:
    """The rows of some queries, for `Edit.write_data`. Each is written where it is computed."""

    def __init__(self, context: StatementContext, queries: Sequence[Query]) -> None:
        self._context = context
        self._queries = queries
        self.metrics = Metrics()  # of the first query

    def __call__(self, edit: Edit) -> list[Entry]:
        spread = cluster_write(self._context, edit)
        # A write that fails stops its query.
        with spread or nullcontext(), closing(self._batches(spread)) as batches:
            added = edit.write_data(batches)
            return added if spread is None else added + spread.finish()

    def _batches(self, spread: ClusterWrite | None) -> Generator[pa.RecordBatch, None, None]:
        for number, query in enumerate(self._queries):
            outcome = self._context.stream(query, spread.new_row_sink(query) if spread else None)
            self.metrics = self.metrics if number else outcome.metrics
            yield from outcome
