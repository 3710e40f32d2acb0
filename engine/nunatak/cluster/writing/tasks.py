"""What the workers do for a write. Each run of a task has file names of its own."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from nunatak.catalog.protocol import CatalogTable
from nunatak.cluster.backend import Ref
from nunatak.cluster.process import WorkerProcess
from nunatak.cluster.writing.parts import Label, Parts, opened
from nunatak.iceberg import arrays
from nunatak.iceberg.metadata import TableMetadata
from nunatak.write.changed_rows import ChangedRows, ChangeRules
from nunatak.write.data import DataWriter
from nunatak.write.deletes import write_deletes
from nunatak.write.distribution import partition_hashes
from nunatak.write.file_change import Entry
from nunatak.write.locations import NewFiles
from nunatak.write.options import Resources
from nunatak.write.upkeep.compaction import GroupRewrite
from nunatak.write.upkeep.file_groups import Group
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.rows import RunQuery
from nunatak_sql.bind.row_changes import Action
from nunatak_sql.errors import StorageError
from nunatak_sql.stopping import checkpoint

_HELD_SHARE = 2  # of a write's memory, for the rows that a task passes on


@dataclass(slots=True)
class Report:
    """The first result of every task. The parts that it labels follow."""

    added: list[Entry] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    changed: int = 0
    removed: list[int] = field(default_factory=list)  # files, by their place in the change's list
    deletes: list[tuple[int, Entry]] = field(default_factory=list)  # each with its data file


Dealt = tuple[Report, list[pa.Table]]
Sunk = tuple[Report, list[Ref]]  # the same, as the driver has it


@dataclass(frozen=True, slots=True)
class Output:
    """Where a statement's new rows go."""

    table: CatalogTable
    settled: TableMetadata | None  # as for `write_data_files`
    folder: str
    parts: int  # that rows are dealt into by partition; 0 if any rows may share a file

    @contextmanager
    def opened(self, process: WorkerProcess) -> Iterator[Run]:
        folder = self.table.storage.local_path(self.folder)
        if folder is not None and not os.path.isdir(folder):
            raise StorageError(
                f"A worker does not see {os.path.dirname(folder)}, where {self.table.name} lies. "
                "On a cluster, a table must lie in an object store or on a shared file system."
            )
        options, names = process.engine.options, NewFiles(self.table, self.folder)
        memory = write_memory(options.memory_limit)
        resources = Resources(options.threads, memory, options.temp_directory, checkpoint)
        try:
            yield Run(self, names, resources)
        except BaseException:
            names.discard()
            raise


def write_memory(limit: int) -> int:
    return limit // 2  # the rest is for the query that feeds the write


@dataclass(frozen=True, slots=True)
class Run:
    """One run of a task that writes."""

    output: Output
    names: NewFiles
    resources: Resources

    def writer(self) -> DataWriter:
        return DataWriter(self.output.table, self.resources, self.output.settled)

    def write_or_deal(self, batches: Iterable[pa.RecordBatch], is_repeatable: bool) -> Dealt:
        parts, rest, added = Parts(self.output.parts, is_repeatable), iter(batches), []
        # With nothing to write, it is no obstacle that the table's files cannot be.
        if first := list(islice(rest, 1)):
            writer = self.writer()
            rows = writer.conformed(chain(first, rest))
            added = (
                self._deal(writer, rows, parts) if parts.count else writer.write(rows, self.names)
            )
        labels, tables = parts.sealed()
        return Report(added, labels), tables

    def _deal(
        self, writer: DataWriter, rows: Iterable[pa.RecordBatch], parts: Parts
    ) -> list[Entry]:
        added = []
        for batch in rows:
            hashes = partition_hashes(writer.partition_values(batch), len(batch))
            parts.deal(batch, hashes % parts.count)
            while sum(parts.sizes) > self.resources.memory_bytes // _HELD_SHARE:
                added += writer.write(parts.take_largest(), self.names)
        return added


@dataclass(slots=True)
class _Sink:
    is_repeatable: bool
    outputs: list[Sunk] = field(default_factory=list, init=False)  # empty if the query ran locally

    def collect(self, outputs: list[Sunk]) -> None:
        self.outputs = outputs


@dataclass(slots=True)
class NewRowSink(_Sink):
    """Ends a query whose rows are to be added."""

    output: Output

    @property
    def parts(self) -> int:
        return self.output.parts

    def __call__(self, batches: Iterable[pa.RecordBatch], process: WorkerProcess) -> Dealt:
        with self.output.opened(process) as run:
            return run.write_or_deal(batches, self.is_repeatable)


@dataclass(slots=True)
class ChangeSink(_Sink):
    """Ends a change's query. Rows that address one file share a part, and inserts get the last."""

    ends: arrays.Integers  # of each file's addresses
    parts: int

    def __call__(self, batches: Iterable[pa.RecordBatch], process: object = None) -> Dealt:
        parts, last = Parts(self.parts, self.is_repeatable), self.parts - 1
        for rows in batches:
            files = np.searchsorted(self.ends, arrays.integers(rows[1]), side="right")
            is_new = arrays.integers(rows[0]) == Action.INSERT
            parts.deal(rows, np.where(is_new, last, files % last))
        labels, tables = parts.sealed()
        return Report(labels=labels), tables


def change_files(
    process: WorkerProcess,
    job: tuple[Output, ChangeRules],
    labels: Sequence[Label],
    *tables: pa.Table,
) -> object:
    """All that a change does to some files, so that each gets one delete and is copied once."""
    output, rules = job
    changed = ChangedRows(rules, _queries(process))
    # Of several matches, the one that comes first counts.
    is_repeatable = not (rules.has_source and rules.allows_repeats and rules.updates)
    with output.opened(process) as run, closing(changed.to_write(opened(labels, tables))) as rows:
        report, parts = run.write_or_deal(rows, is_repeatable)
        removed, positions = changed.losses()
        deletes = write_deletes(output.table, positions, run.names, checkpoint)
    places = {file: place for place, file in enumerate(rules.files)}
    report.changed, report.removed = changed.count, [places[file] for file in removed]
    pairs = zip(deletes.targets, deletes.entries, strict=True)
    report.deletes = [(places[file], entry) for file, entry in pairs]
    return [report, *parts] if parts else report


def write_parts(
    process: WorkerProcess, output: Output, labels: Sequence[Label], *tables: pa.Table
) -> Report:
    with output.opened(process) as run:
        return Report(run.writer().write(opened(labels, tables), run.names))


def rewrite_group(process: WorkerProcess, job: tuple[Output, GroupRewrite], group: Group) -> Report:
    output, rewrite = job
    queries, meter = _queries(process), Meter(checkpoint)
    with output.opened(process) as run:
        return Report(rewrite.write(group, run.names, run.resources, queries, meter))


def _queries(process: WorkerProcess) -> RunQuery:
    return lambda query: process.engine.stream(query, "UTC").batches
