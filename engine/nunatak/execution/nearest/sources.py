"""The rows that a search runs over, each with an address: a table's files, or held rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.held import HeldTable
from nunatak.execution.scans.description import LoweredScan, describe_files
from nunatak.execution.scans.native import opens_natively
from nunatak.execution.stage import Stage
from nunatak.kernels.nearest import Bits, Integers
from nunatak.scan.addresses import AddressedTable
from nunatak.scan.blocks import Block, FileBlocks, Run, block_rows
from nunatak.scan.grouping import group_files
from nunatak.scan.planning import plan_scan
from nunatak.scan.position_deletes import deleted_rows
from nunatak.scan.table import IcebergTable
from nunatak_sql.arrow import conform, physical_type
from nunatak_sql.plan.expressions import TRUE, Column
from nunatak_sql.plan.nodes import Node, Scan, scan_of
from nunatak_sql.types import BIGINT

NO_BITS: Bits = np.zeros((0, 0), np.uint8)
_OTHER_ROW_BYTES = 16  # a guess; the store counts true sizes as blocks arrive


class Source(ABC):
    """`addressed` is the scan with one more column, `address`, which runs from 0 to `rows`.

    `runs` are in order, and each has an `address` and a number of `rows`.
    """

    addressed: Scan
    rows: int
    runs: Sequence[Any]
    described: LoweredScan

    def __init__(self, scan: Scan, vector: Column) -> None:
        self.scan = scan
        self.vector = vector
        self.address = Column.new("address", BIGINT)
        self._positions = dict(scan.fields)

    @abstractmethod
    def blocks(self, run: Any, column: Column) -> Iterator[Block]: ...

    @abstractmethod
    def is_at_hand(self, run: Any, column: Column) -> bool:
        """Whether the run's values are in memory."""

    def live_rows(self) -> Bits | None:
        """The rows that the scan gives, as a kernel takes them; None if it must be run to tell."""
        return NO_BITS if self.scan.filter == TRUE else None

    def take(self, run: Any, column: Column, addresses: Integers) -> pa.Array:
        """The values at some sorted addresses within a run."""
        taken = []
        for start, values in self.blocks(run, column):
            first, end = np.searchsorted(addresses, (start, start + len(values)))
            if first < end:
                taken.append(values.take(addresses[first:end] - start))
        return pa.concat_arrays(taken)


def can_address(scan: Scan) -> bool:
    table = scan.table
    if type(table) is not IcebergTable or table.planner or table.only_files is not None:
        return False
    files = plan_scan(scan).files
    return len({file.path for file in files}) == len(files)


class TableSource(Source):
    def __init__(
        self, scan: Scan, vector: Column, columns: Sequence[Column], row_bytes: int, stage: Stage
    ) -> None:
        super().__init__(scan, vector)
        assert isinstance(scan.table, IcebergTable)
        self._plan = plan = plan_scan(scan)
        self._table = table = AddressedTable.of(scan.table).over(plan.files)
        fields = (*scan.fields, (self.address, table.address_position))
        self.addressed = replace(scan, table=table, fields=fields)
        self.rows = plan.max_rows
        keeps_data = stage.options.cache_size > 0
        groups = group_files(table, plan.files, partial(opens_natively, stage), keeps_data)
        self._files = FileBlocks(table, groups, stage.store)
        # The vectors come last, so that the store drops them last.
        for column in sorted(columns, key=lambda column: column == vector):
            width = row_bytes if column == vector else _OTHER_ROW_BYTES
            self._files.ask_for(self._positions[column], width, stage.query)
        self.runs = self._files.runs
        kept = sum(self.is_at_hand(run, vector) for run in self.runs)
        line = f"vectors, {kept} of {len(self.runs)} row groups cached"
        self.described = describe_files(plan, line)

    def blocks(self, run: Run, column: Column) -> Iterator[Block]:
        return self._files.blocks(run, self._positions[column])

    def is_at_hand(self, run: Run, column: Column) -> bool:
        return self._files.is_kept(run, self._positions[column])

    def live_rows(self) -> Bits | None:
        files, is_filtered = self._plan.files, self.scan.filter != TRUE
        if any(file.equality_deletes or (is_filtered and not file.all_match) for file in files):
            return None
        if not (touched := [file for file in files if file.position_deletes]):
            return NO_BITS
        live = np.full((1, (self.rows + 7) // 8), 255, np.uint8)
        for file, deleted in zip(touched, deleted_rows(self._table.storage, touched), strict=True):
            byte, shift = divmod(self._table.starts[file.path], 8)
            flags = np.pad(np.unpackbits(deleted, bitorder="little"), (shift, 0))
            bits = np.packbits(flags, bitorder="little")[: live.shape[1] - byte]
            live[0, byte : byte + len(bits)] &= ~bits
        return live


class _Slice:
    def __init__(self, address: int, batch: pa.RecordBatch) -> None:
        self.address, self.rows, self.batch = address, batch.num_rows, batch


class HeldSource(Source):
    def __init__(self, plan: Node, table: HeldTable, vector: Column, row_bytes: int) -> None:
        super().__init__(scan_of(table, plan.columns), vector)
        self.rows = len(table.rows)
        self.addressed = numbered(table, plan.columns, self.address, np.arange(self.rows))
        batches = [b for b in table.rows.to_batches(block_rows(row_bytes, True)) if b.num_rows]
        starts = np.cumsum([0, *map(len, batches)]).tolist()
        self.runs = list(map(_Slice, starts, batches))
        self.described = LoweredScan("", self.rows)

    def blocks(self, run: _Slice, column: Column) -> Iterator[Block]:
        values = run.batch[self._positions[column]]
        yield Block(run.address, conform(values, physical_type(column.type)))

    def is_at_hand(self, run: _Slice, column: Column) -> bool:
        return True


def numbered(
    table: HeldTable, columns: Sequence[Column], number: Column, numbers: Integers
) -> Scan:
    """A scan of the table's first columns, and of one more."""
    rows = table.rows.select(range(len(columns))).append_column("number", pa.array(numbers))
    return scan_of(HeldTable(table.name, (*columns, number), rows), (*columns, number))
