"""Carrying out a change: its query's rows become new files, deletes and rewritten files."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from nunatak.execution.metrics import Metrics
from nunatak.iceberg import arrays
from nunatak.scan.description import DataFile
from nunatak.scan.position_deletes import deleted_rows
from nunatak.scan.pruning.verdicts import might_match
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count
from nunatak.session.rows.narrowing import Narrowed
from nunatak.session.rows.target import Destination
from nunatak.write.batching import gather
from nunatak.write.deletes import as_bitmap
from nunatak.write.file_change import FileChange, Guard, RowDeletes
from nunatak.write.options import RowPolicy
from nunatak.write.touched import TouchedRows
from nunatak.write.upkeep.rows import stored_rows, without
from nunatak_sql.bind.row_changes import Action, RowChange
from nunatak_sql.errors import DataError
from nunatak_sql.functions.resolve import resolve_aggregate
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Aggregate, Node, Query, Scan

Batches = Generator[pa.RecordBatch, None, None]

_NOTED_AT_ONCE = 2**17
_NOTED_BYTES = 2**24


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
        self._lineage = metadata.format_version >= 3 and (change.carried or self._copies)
        self._touched = TouchedRows(narrowed.files)
        self._inserted = 0
        self._metrics = Metrics()

    def run(self, replacement: Iterable[pa.RecordBatch] | None = None) -> Outcome:
        """Rows given as a `replacement` join the same snapshot, and are what is counted."""
        destination, whole = self._destination, self._narrowed.whole_files
        dropped = self._count_rows(whole) if replacement is None else 0
        with self._context.transaction.editing(destination.table.name) as edit:
            with closing(self._changed_rows()) as changed, closing(self._survivors()) as survivors:
                rows = chain(changed, survivors)
                # With nothing to write, it is no obstacle that the table's files cannot be.
                first = list(islice(rows, 1))
                added = edit.write_data(chain(first, rows), self._lineage) if first else []
            new = [] if replacement is None else edit.write_data(replacement)
            removed, positions = list(whole), {}
            for file, lost in self._touched.files:
                if self._copies or len(lost) == file.live_rows:
                    removed.append(file)
                else:
                    positions[file] = as_bitmap(lost)
            deletes = edit.write_deletes(positions) if positions else RowDeletes()
            guard = self._guard(is_overwrite=replacement is not None)
            branch = destination.branch
            edit.change_files(FileChange(added + new, removed, deletes, (), branch, guard=guard))
        if replacement is not None:
            return count(sum(entry["record_count"] for entry in new), self._metrics)
        return count(dropped + len(self._touched) + self._inserted, self._metrics)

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

    def _changed_rows(self) -> Batches:
        change = self._change
        if not self._narrowed.files and change.source is None:
            return
        outcome = self._context.stream(Query(self._narrowed.plan, change.query.names))
        self._metrics = outcome.metrics
        for batches in gather(outcome, _NOTED_BYTES, _NOTED_AT_ONCE):
            yield from self._note(pa.Table.from_batches(batches))

    def _note(self, rows: pa.Table) -> Iterator[pa.RecordBatch]:
        """Record the rows that leave their files, and pass on those to write."""
        actions, addresses = arrays.integers(rows[0]), arrays.integers(rows[1])
        is_old, is_written = actions != Action.INSERT, actions >= Action.UPDATE
        if self._change.source is not None:
            repeats = np.flatnonzero(is_old)[self._touched.match(addresses[is_old])]
            if len(repeats) and not self._change.allows_repeats:
                raise DataError(
                    f"Several rows of the source match one row of {self._destination.table.name}, "
                    "so nothing was changed. Make the source unique on the keys of the match."
                )
            is_written[repeats] = False
        self._touched.remove(addresses[is_old & (actions != Action.KEEP)])
        self._inserted += len(rows) - int(np.count_nonzero(is_old))
        if is_written.any():
            values = rows.drop_columns(rows.column_names[:2])
            values = values if is_written.all() else values.filter(pa.array(is_written))
            # A new row has no id yet, and a changed one takes the number of this commit.
            for _ in range(2 - self._change.carried if self._lineage else 0):
                values = values.append_column("inherited", pa.nulls(len(values), pa.int64()))
            yield from values.to_batches()

    def _survivors(self) -> Batches:
        """The other rows of the files that are rewritten, in the order in which they are stored."""
        table = self._destination.rows
        fields = [*table.fields[: len(self._destination.columns)]]
        fields += table.fields[table.address_position + 1 :] if self._lineage else ()
        for file, lost in self._touched.files if self._copies else ():
            if len(lost) != file.live_rows:
                is_gone = self._deleted(file)
                is_gone[lost] = True
                bits = np.packbits(is_gone, bitorder="little")
                yield from without(stored_rows(table, file, fields), bits)

    def _deleted(self, file: DataFile) -> arrays.Mask:
        table = self._destination.rows
        if not file.equality_deletes:
            [bits] = deleted_rows(table.storage, [file])
            is_deleted = np.zeros(file.record_count, np.bool_)
            is_deleted[np.flatnonzero(np.unpackbits(bits, bitorder="little"))] = True
            return is_deleted
        is_deleted = np.ones(file.record_count, np.bool_)
        for live in self._read(self._scan([file], [table.address_position])):
            is_deleted[arrays.integers(live.column(0))] = False
        return is_deleted

    def _count_rows(self, files: Sequence[DataFile]) -> int:
        known = sum(file.live_rows or 0 for file in files)
        unknown = [file for file in files if file.live_rows is None]
        if not unknown:
            return known
        call = resolve_aggregate("count", [])
        plan = Aggregate(self._scan(unknown, []), (), ((Column.new("rows", call.type), call),))
        return known + int(self._read(plan).table()[0][0].as_py())

    def _scan(self, files: Sequence[DataFile], positions: Sequence[int]) -> Scan:
        table = self._destination.rows.over(files)
        columns = [Column.new(table.columns[at].name, table.columns[at].type) for at in positions]
        return Scan(table, tuple(zip(columns, positions, strict=True)))

    def _read(self, plan: Node) -> Outcome:
        return self._context.stream(Query(plan, tuple(column.name for column in plan.columns)))
