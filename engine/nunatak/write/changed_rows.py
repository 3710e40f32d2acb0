"""What the rows of a change's query mean for the table's files."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64

from nunatak.iceberg import arrays
from nunatak.scan.addresses import AddressedTable
from nunatak.scan.description import DataFile
from nunatak.scan.position_deletes import deleted_rows
from nunatak.write.batching import gather
from nunatak.write.deletes import as_bitmap
from nunatak.write.file_change import Entry, RowDeletes
from nunatak.write.touched import TouchedRows
from nunatak.write.upkeep.rows import RunQuery, stored_rows, without
from nunatak_sql.bind.row_changes import Action
from nunatak_sql.errors import DataError
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Query, Scan

_NOTED_AT_ONCE = 2**17
_NOTED_BYTES = 2**24


@dataclass(frozen=True, slots=True)
class ChangeRules:
    table: AddressedTable
    files: Sequence[DataFile]  # whose rows the addresses number
    has_source: bool
    allows_repeats: bool
    updates: bool
    carried: bool  # whether the query's rows end in their row ids
    copies: bool  # whether a file that loses rows is written anew

    @property
    def lineage(self) -> bool:
        """Whether the rows to write end in the two lineage columns."""
        return self.table.metadata.format_version >= 3 and (self.carried or self.copies)


@dataclass(frozen=True, slots=True)
class Changes:
    """What a change has done."""

    count: int
    added: Sequence[Entry]
    removed: Sequence[DataFile]
    deletes: RowDeletes


class ChangedRows:
    """Must be given all the query's rows that address a file, or none of them."""

    def __init__(self, rules: ChangeRules, run: RunQuery) -> None:
        self._rules = rules
        self._run = run
        self._touched = TouchedRows(rules.files)
        self._inserted = 0

    @property
    def count(self) -> int:
        return len(self._touched) + self._inserted

    def to_write(self, listed: Iterable[pa.RecordBatch]) -> Generator[pa.RecordBatch, None, None]:
        """The new and the changed rows, and then those that are copied."""
        for batches in gather(listed, _NOTED_BYTES, _NOTED_AT_ONCE):
            yield from self._note(pa.Table.from_batches(batches))
        yield from self._survivors()

    def losses(self) -> tuple[list[DataFile], dict[DataFile, BitMap64]]:
        """Once `to_write` has ended: the files that leave, and the positions that others lose."""
        removed, positions = [], {}
        for file, lost in self._touched.files:
            if self._rules.copies or len(lost) == file.live_rows:
                removed.append(file)
            else:
                positions[file] = as_bitmap(lost)
        return removed, positions

    def _note(self, rows: pa.Table) -> Iterator[pa.RecordBatch]:
        """Record the rows that leave their files, and pass on those to write."""
        rules = self._rules
        actions, addresses = arrays.integers(rows[0]), arrays.integers(rows[1])
        is_old, is_written = actions != Action.INSERT, actions >= Action.UPDATE
        if rules.has_source:
            repeats = np.flatnonzero(is_old)[self._touched.match(addresses[is_old])]
            if len(repeats) and not rules.allows_repeats:
                raise DataError(
                    f"Several rows of the source match one row of {rules.table.name}, "
                    "so nothing was changed. Make the source unique on the keys of the match."
                )
            is_written[repeats] = False
        self._touched.remove(addresses[is_old & (actions != Action.KEEP)])
        self._inserted += len(rows) - int(np.count_nonzero(is_old))
        if is_written.any():
            values = rows.drop_columns(rows.column_names[:2])
            values = values if is_written.all() else values.filter(pa.array(is_written))
            # A new row has no id yet, and a changed one takes the number of this commit.
            for _ in range(2 - rules.carried if rules.lineage else 0):
                values = values.append_column("inherited", pa.nulls(len(values), pa.int64()))
            yield from values.to_batches()

    def _survivors(self) -> Iterator[pa.RecordBatch]:
        """The other rows of the files that are rewritten, in the order in which they are stored."""
        table = self._rules.table
        fields = [*table.fields[: len(table.schema.fields)]]
        fields += table.fields[table.address_position + 1 :] if self._rules.lineage else ()
        for file, lost in self._touched.files if self._rules.copies else ():
            if len(lost) != file.live_rows:
                is_gone = self._deleted(file)
                is_gone[lost] = True
                bits = np.packbits(is_gone, bitorder="little")
                yield from without(stored_rows(table, file, fields), bits)

    def _deleted(self, file: DataFile) -> arrays.Mask:
        table = self._rules.table
        if not file.equality_deletes:
            [bits] = deleted_rows(table.storage, [file])
            is_deleted = np.zeros(file.record_count, np.bool_)
            is_deleted[np.flatnonzero(np.unpackbits(bits, bitorder="little"))] = True
            return is_deleted
        is_deleted = np.ones(file.record_count, np.bool_)
        described = table.columns[table.address_position]
        address = Column.new(described.name, described.type)
        scan = Scan(table.over([file]), ((address, table.address_position),))
        for live in self._run(Query(scan, (address.name,))):
            is_deleted[arrays.integers(live.column(0))] = False
        return is_deleted
