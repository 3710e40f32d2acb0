"""Rows on their way from one writing task to the next, through the cluster's store."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from nunatak.iceberg.arrays import Integers
from nunatak_sql.errors import OperationalError

_RUN = b"nunatak.run"


@dataclass(frozen=True, slots=True)
class Label:
    """What the driver is told of a part."""

    rows: int
    nbytes: int
    run: bytes | None  # that made it; None if any run of its task gives the same rows


@dataclass(slots=True)
class Parts:
    """One run of a task deals its rows out among these."""

    count: int
    is_repeatable: bool
    held: list[list[pa.RecordBatch]] = field(init=False)
    sizes: list[int] = field(init=False)

    def __post_init__(self) -> None:
        self.held, self.sizes = [[] for _ in range(self.count)], [0] * self.count

    def deal(self, rows: pa.RecordBatch, numbers: Integers) -> None:
        counts = np.bincount(numbers, minlength=self.count)
        order, ends = np.argsort(numbers, kind="stable"), np.cumsum(counts)
        for number in np.flatnonzero(counts).tolist():
            # A copy, since a slice would take its whole batch along.
            some = rows.take(order[ends[number] - counts[number] : ends[number]])
            self.held[number].append(some)
            self.sizes[number] += some.nbytes

    def take_largest(self) -> list[pa.RecordBatch]:
        self.is_repeatable = False  # which rows it has by now depends on the order of their coming
        number = self.sizes.index(max(self.sizes))
        taken, self.held[number], self.sizes[number] = self.held[number], [], 0
        return taken

    def sealed(self) -> tuple[list[Label], list[pa.Table]]:
        run = uuid.uuid4().bytes
        tables = [pa.Table.from_batches(some) if some else pa.table({}) for some in self.held]
        labels = [
            Label(len(table), size, None if self.is_repeatable else run)
            for table, size in zip(tables, self.sizes, strict=True)
        ]
        return labels, [table.replace_schema_metadata({_RUN: run}) for table in tables]


def opened(labels: Sequence[Label], tables: Sequence[pa.Table]) -> Iterator[pa.RecordBatch]:
    """The cluster makes a lost part again, and it must fit with the first run's other parts."""
    for label, table in zip(labels, tables, strict=True):
        if len(table) != label.rows or label.run not in (None, table.schema.metadata[_RUN]):
            raise OperationalError(
                "A worker was lost with some of the statement's rows, which may not come out the "
                "same a second time. Nothing was written; run the statement again."
            )
    for table in tables:
        yield from table.replace_schema_metadata().to_batches()
