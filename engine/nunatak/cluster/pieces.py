"""Rows on their way from one process to another."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from nunatak.cluster.hashing import partitions_of
from nunatak_sql.arrow import conform, physical_type
from nunatak_sql.errors import OperationalError
from nunatak_sql.records import record
from nunatak_sql.types import SqlType

_BATCH_BYTES = 16 * 2**20

# For each task that could give other rows if it ran again, a name for the run that was seen.
Runs = dict[str, str]


class MixedRunsError(OperationalError):
    """Two readers of a task saw different runs of it."""


@record(slots=True)
class Piece:
    """No batch shares its buffers, which would travel whole. `runs` made these rows."""

    batches: list[pa.RecordBatch]
    runs: Runs
    run: str = ""  # of its own task, since another may give the same rows in other batches


def merge_runs(seen: Runs, more: Runs) -> None:
    for task, run in more.items():
        if seen.setdefault(task, run) != run:
            raise MixedRunsError(
                "A worker was lost with rows that were partly read, and may differ if made again. "
                "Run the statement again."
            )


def schema_of(types: Sequence[SqlType]) -> pa.Schema:
    """With no types, a column of NULLs stands in."""
    fields = [(f"c{at}", physical_type(type)) for at, type in enumerate(types)]
    return pa.schema(fields or [("nothing", pa.null())])


def table_of(pieces: Iterable[Piece], types: Sequence[SqlType]) -> pa.Table:
    return pa.Table.from_batches([b for piece in pieces for b in piece.batches], schema_of(types))


def packed(batches: Iterable[pa.RecordBatch], types: Sequence[SqlType]) -> Iterator[pa.RecordBatch]:
    """The rows in few batches, in physical types, and with buffers of their own."""
    schema, size = schema_of(types), 0
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        arrays = map(conform, batch.columns, schema.types) if types else [pa.nulls(len(batch))]
        waiting.append(pa.RecordBatch.from_arrays(list(arrays), schema=schema))
        size += waiting[-1].nbytes
        if size >= _BATCH_BYTES:
            yield pa.concat_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_batches(waiting)


def partitioned(
    batches: Iterable[pa.RecordBatch], types: Sequence[SqlType], keys: Sequence[int], count: int
) -> list[list[pa.RecordBatch]]:
    """Each partition's batches, by the columns at `keys`. Those given must be `packed`."""
    if count == 1:
        return [list(batches)]
    parts: list[list[pa.RecordBatch]] = [[] for _ in range(count)]
    for batch in batches:
        numbers = partitions_of([batch[at] for at in keys], [types[at] for at in keys], count)
        ends = np.cumsum(np.bincount(numbers, minlength=count))
        for part, rows in zip(parts, np.split(numbers.argsort(kind="stable"), ends), strict=False):
            if len(rows):
                part.append(batch.take(rows))
    return parts
