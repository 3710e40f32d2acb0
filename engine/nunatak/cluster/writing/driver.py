"""The driver's side of a write: it starts tasks, and gathers the descriptions of their files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.catalog.protocol import CatalogTable
from nunatak.cluster.backend import Ref
from nunatak.cluster.dispatch import Dispatcher
from nunatak.cluster.waiting import arrivals
from nunatak.cluster.writing import tasks
from nunatak.cluster.writing.folder import WriteFolder
from nunatak.cluster.writing.parts import Label
from nunatak.cluster.writing.repeats import every_node, is_repeatable
from nunatak.cluster.writing.tasks import ChangeSink, NewRowSink, Output, Sunk, write_memory
from nunatak.execution.control import Control
from nunatak.scan.addresses import AddressedTable
from nunatak.scan.table import IcebergTable
from nunatak.write.batching import gather, in_even_runs
from nunatak.write.changed_rows import ChangeRules, Changes
from nunatak.write.deletes import own_deletes
from nunatak.write.edit import Edit
from nunatak.write.file_change import Entry, RowDeletes
from nunatak.write.options import FileOptions
from nunatak.write.upkeep.compaction import GroupRewrite
from nunatak.write.upkeep.file_groups import Group
from nunatak.write.upkeep.meter import Meter
from nunatak.write.write_order import write_order
from nunatak_sql.limits import deep_recursion
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.plan.nodes import Node, Query, Scan

_Piece = tuple[Label, Ref]

_PUT_BYTES = 64 * 2**20
_ROW_BYTES_PER_FILE_BYTE = 4  # about what Parquet saves


def is_left_to_workers(cluster: Dispatcher, plan: Node) -> bool:
    """Whether a change's source is too large for the driver to hold, and can be read again."""
    with deep_recursion():
        tables = [node.table for node in every_node(plan) if isinstance(node, Scan)]
        if not all(isinstance(table, IcebergTable) for table in tables):
            return False
        least = cluster.cut_options(len(cluster.backend.workers())).least_rows
        return Estimator().rows(plan) >= least


class ClusterWrite:
    """A context manager for the tasks of one write, whose files then belong to the edit."""

    def __init__(self, cluster: Dispatcher, edit: Edit, control: Control, lineage: bool) -> None:
        self._backend = cluster.backend
        self._control = control
        self._workers = self._backend.workers()
        self._options = cluster.cut_options(len(self._workers))
        self._folder = WriteFolder(edit)
        self._sinks: list[NewRowSink] = []
        table, metadata = edit.table, edit.table.metadata
        is_arranged = not metadata.spec.is_unpartitioned or bool(write_order(metadata))
        self._output = Output(
            CatalogTable(table.name, metadata, None, table.storage),
            edit.origin.committed if lineage else None,
            self._folder.location,
            self._options.ways if is_arranged else 0,
        )

    def __enter__(self) -> ClusterWrite:
        self._folder.make()
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        self._folder.settle(has_failed=failure is not None)

    def is_worth(self, rows: int) -> bool:
        return rows >= self._options.least_rows

    def new_row_sink(self, query: Query) -> NewRowSink:
        self._sinks.append(NewRowSink(is_repeatable(query.plan), self._output))
        return self._sinks[-1]

    def finish(self) -> list[Entry]:
        """The files of all the rows that the sinks for new rows took."""
        return self._written([output for sink in self._sinks for output in sink.outputs])

    def change_sink(self, rules: ChangeRules, query: Query) -> ChangeSink:
        ends = np.cumsum([file.record_count for file in rules.files], dtype=np.int64)
        return ChangeSink(is_repeatable(query.plan), ends, self._options.ways + 1)

    def change(
        self, rules: ChangeRules, sink: ChangeSink, local: Iterable[pa.RecordBatch]
    ) -> Changes:
        """The query's rows went to the sink, or else they are `local`."""
        sunk, ways = list(sink.outputs), self._options.ways
        for report, tables in map(sink, gather(local, _PUT_BYTES)):
            sunk.append((report, list(map(self._backend.put, tables))))
        inserts = _pieces(sunk, ways)
        loads = ([*_pieces(sunk, number), *inserts[number::ways]] for number in range(ways))
        arguments = [_arguments(load) for load in loads if load]
        # Built anew, it has none of the manifests that planning decoded.
        job = self._output, replace(rules, table=AddressedTable.of(rules.table))
        done = self._run(tasks.change_files, job, arguments, self._output.parts)
        reports = [report for report, _ in done]
        targets = [rules.files[place] for report in reports for place, _ in report.deletes]
        entries = [entry for report in reports for _, entry in report.deletes]
        self._folder.keep(entries)
        return Changes(
            sum(report.changed for report in reports),
            self._written(done),
            [rules.files[place] for report in reports for place in report.removed],
            RowDeletes(entries, targets, [own for file in targets for own in own_deletes(file)]),
        )

    def rewrite(self, rewrite: GroupRewrite, groups: Sequence[Group], meter: Meter) -> list[Entry]:
        groups = [some for group in groups for some in rewrite.divided(group, self._options.ways)]

        def advance(number: int) -> None:
            meter.advance(sum(file.record_count for file in groups[number]))

        table = rewrite.source
        bare = IcebergTable(table.name, table.metadata, table.storage)
        bare.snapshot, bare.schema = table.snapshot, table.schema
        job = self._output, replace(rewrite, source=bare)
        return self._written(self._run(tasks.rewrite_group, job, [[g] for g in groups], 0, advance))

    def _written(self, sunk: Sequence[Sunk]) -> list[Entry]:
        """The tasks' files, and those of what they passed on, with a partition's rows together."""
        if any(label.rows for report, _ in sunk for label in report.labels):
            target = FileOptions.of(self._output.table.metadata.properties).target_bytes
            memory = write_memory(min(worker.memory for worker in self._workers))
            enough = min(target * _ROW_BYTES_PER_FILE_BYTE, memory)
            loads = [
                _arguments(load)
                for number in range(self._output.parts)
                for load in _packed(_pieces(sunk, number), enough)
            ]
            sunk = [*sunk, *self._run(tasks.write_parts, self._output, loads)]
        added = [entry for report, _ in sunk for entry in report.added]
        self._folder.keep(added)
        return added

    def _run(
        self,
        function: Callable[..., Any],
        job: object,
        loads: Sequence[Sequence[object]],
        parts: int = 0,
        on_done: Callable[[int], None] = lambda number: None,
    ) -> list[Sunk]:
        if not loads:
            return []
        backend, name = self._backend, function.__name__.replace("_", " ")
        shared = backend.put(job)
        started: dict[Ref, tuple[int, list[Ref]]] = {}
        done: dict[int, Sunk] = {}
        try:
            for number, load in enumerate(loads):
                self._control.check()
                first, *rest = backend.submit(
                    function, [shared, *load], name=name, returns=1 + parts
                )
                started[first] = number, rest
        except BaseException:
            backend.cancel(list(started))
            raise
        with closing(arrivals(backend, list(started), self._control)) as arriving:
            for ref, report in arriving:
                number, rest = started[ref]
                done[number] = report, rest
                on_done(number)
        return [done[number] for number in range(len(loads))]


def _pieces(sunk: Sequence[Sunk], number: int) -> list[_Piece]:
    pieces = ((report.labels[number], parts[number]) for report, parts in sunk)
    return [(label, ref) for label, ref in pieces if label.rows]


def _packed(pieces: Sequence[_Piece], enough_bytes: int) -> list[list[_Piece]]:
    """Loads of about equal size, so that the last is no small remainder."""
    sizes = [label.nbytes for label, _ in pieces]
    return in_even_runs(pieces, sizes, max(1, sum(sizes) // enough_bytes))


def _arguments(pieces: Sequence[_Piece]) -> list[object]:
    return [[label for label, _ in pieces], *(ref for _, ref in pieces)]
