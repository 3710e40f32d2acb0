"""Carrying out a change: its query's rows become new files, deletes and rewritten files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice

import pyarrow as pa

from nunatak.execution.metrics import Metrics
from nunatak.scan.description import DataFile
from nunatak.scan.pruning.verdicts import might_match
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count
from nunatak.session.rows.narrowing import Narrowed
from nunatak.session.rows.spreading import cluster_write
from nunatak.session.rows.target import Destination
from nunatak.write.changed_rows import ChangedRows, ChangeRules, Changes
from nunatak.write.edit import Edit, NewRows
from nunatak.write.file_change import FileChange, Guard, RowDeletes
from nunatak.write.options import RowPolicy
from nunatak_sql.bind.row_changes import Action, RowChange
from nunatak_sql.functions.resolve import resolve_aggregate
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Aggregate, Query, Scan


class Changer:
    """The change's query runs once. Copy-on-write then reads the touched files again."""

    def __init__(
        self,
        context: StatementContext,
        destination: Destination,
        change: RowChange,
        narrowed: Narrowed,
        command: str,
    ) -> None:
        self._context = context
        self._destination = destination
        self._change = change
        self._narrowed = narrowed
        self._command = command
        metadata = destination.table.metadata
        self._policy = RowPolicy.of(metadata.properties, command)
        self._copies = not self._policy.merge_on_read or metadata.format_version == 1
        self._rules = ChangeRules(
            destination.rows,
            narrowed.files,
            change.source is not None,
            change.allows_repeats,
            Action.UPDATE in change.actions,
            change.carried,
            self._copies,
        )
        self._query = Query(narrowed.plan, change.query.names)
        self._metrics = Metrics()

    def run(self, replacement: NewRows | None = None) -> Outcome:
        """Rows given as a `replacement` join the same snapshot, and are what is counted."""
        destination, whole = self._destination, self._narrowed.whole_files
        dropped = self._count_rows(whole) if replacement is None else 0
        with self._context.transaction.editing(destination.table.name) as edit:
            done = self._carry_out(edit)
            new = [] if replacement is None else edit.write_data(replacement)
            added, removed = [*done.added, *new], [*whole, *done.removed]
            guard = self._guard(is_overwrite=replacement is not None)
            branch = destination.branch
            edit.change_files(FileChange(added, removed, done.deletes, (), branch, guard=guard))
        if replacement is not None:
            return count(sum(entry["record_count"] for entry in new), self._metrics)
        return count(dropped + done.count, self._metrics)

    def _carry_out(self, edit: Edit) -> Changes:
        rules = self._rules
        if not rules.files and not rules.has_source:
            return Changes(0, (), (), RowDeletes())
        spread = cluster_write(self._context, edit, rules.lineage)
        sink = spread.change_sink(rules, self._query) if spread else None
        with closing(self._context.stream(self._query, sink)) as outcome:
            self._metrics = outcome.metrics
            outcome.start()
            # A query that ran here may still leave large files to copy.
            copied = sum(file.record_count for file in rules.files if rules.copies)
            if spread and sink and (sink.outputs or (copied and spread.is_worth(copied))):
                with spread:
                    return spread.change(rules, sink, outcome)
            return self._write_here(edit, outcome)

    def _write_here(self, edit: Edit, listed: Iterable[pa.RecordBatch]) -> Changes:
        changed = ChangedRows(self._rules, self._context.stream)
        with closing(changed.to_write(listed)) as rows:
            # With nothing to write, it is no obstacle that the table's files cannot be.
            first = list(islice(rows, 1))
            added = edit.write_data(chain(first, rows), self._rules.lineage) if first else []
        removed, positions = changed.losses()
        deletes = edit.write_deletes(positions) if positions else RowDeletes()
        return Changes(changed.count, added, removed, deletes)

    def _guard(self, is_overwrite: bool) -> Guard:
        matches = partial(might_match, self._narrowed.condition)
        if is_overwrite:
            return Guard(matches, new_rows=True, lost_rows=True)
        serializable = self._policy.serializable
        # What a MERGE inserts depends on the rows that it matched, whether it changed them or not.
        depends = serializable and Action.INSERT in self._change.actions
        return Guard(
            matches, serializable, depends or (not self._copies and self._command != "delete")
        )

    def _count_rows(self, files: Sequence[DataFile]) -> int:
        known = sum(file.live_rows or 0 for file in files)
        unknown = [file for file in files if file.live_rows is None]
        if not unknown:
            return known
        call = resolve_aggregate("count", [])
        total = ((Column.new("rows", call.type), call),)
        plan = Aggregate(Scan(self._destination.rows.over(unknown), ()), (), total)
        return known + int(self._context.stream(Query(plan, ("rows",))).table()[0][0].as_py())
