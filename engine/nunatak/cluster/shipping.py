"""A fragment as the tasks that run it. The driver prunes, and a task gets only its own files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from nunatak.cluster.backend import Backend, Ref
from nunatak.cluster.fragments import Exchange, Fragment
from nunatak.cluster.pieces import Piece, Runs, merge_runs, packed
from nunatak.cluster.shares import share_files
from nunatak.cluster.spread import SpreadTable
from nunatak.cluster.tasks import Files, Rows, Slot
from nunatak.execution.held import HeldTable
from nunatak.scan.addresses import AddressedTable
from nunatak.scan.description import ScanPlan
from nunatak.scan.frames import FrameTable
from nunatak.scan.parts import TablePart
from nunatak.scan.planning import plan_scan
from nunatak.scan.table import IcebergTable
from nunatak_sql.plan.expressions import TRUE, Expr, InKeys, transform
from nunatak_sql.plan.nodes import Node, Range, Scan, transform_plan
from nunatak_sql.tables import Table, TableColumn

_INLINE_BYTES = 32 * 2**10  # fewer are not worth an object of their own
_SLICE_ROWS = 2**16

# By fragment, task and partition.
Outputs = Mapping[int, Sequence[Sequence[Ref]]]


def can_travel(table: Table) -> bool:
    if isinstance(table, FrameTable):
        return not table.is_stream
    return isinstance(table, IcebergTable | HeldTable)


class Shipment:
    """`plan` has a slot for each table. `parts` and `arguments` fill them, for each task."""

    def __init__(
        self, backend: Backend, fragment: Fragment, outputs: Outputs, least_stripe: int, runs: Runs
    ) -> None:
        self._backend = backend
        self._fragment = fragment
        self._outputs = outputs
        self._least_stripe = least_stripe
        self._runs = runs
        self._tasks = range(fragment.tasks)
        self._whole: dict[HeldTable, Slot] = {}
        self._given: set[int] = set()  # the tasks that have a share of some table
        self.parts: list[list[Files | Rows]] = [[] for _ in self._tasks]
        self.arguments: list[list[Ref | Piece]] = [[] for _ in self._tasks]
        self.scans: dict[Node, ScanPlan] = {}
        self.plan = transform_plan(fragment.plan, self._with_slots)

    def tasks_with_rows(self) -> Sequence[int]:
        """Any task may have a shared row, so one that got none can be left out, if another runs."""
        fragment = self._fragment
        if any(isinstance(leaf, Range) for leaf in fragment.shared) or any(
            exchange.is_partitioned for exchange in fragment.inputs
        ):
            return self._tasks
        return sorted(self._given) or [0]

    def _with_slots(self, node: Node) -> Node:
        if not isinstance(node, Scan):
            return node
        table: Any = node.table
        is_shared = node in self._fragment.shared and len(self._tasks) > 1
        if isinstance(table, IcebergTable):
            slot: Any = self._files(node, table, is_shared)
            return replace(node, table=slot, hint=transform(node.hint, self._with_keys))
        fields = node.fields
        if isinstance(table, Exchange):
            sources = self._outputs[table.source]
            shares = [[refs[n * table.is_partitioned] for refs in sources] for n in self._tasks]
            slot = self._rows(table.name, table.columns, shares)
        elif isinstance(table, SpreadTable):
            merge_runs(self._runs, table.runs)
            step = len(self._tasks)
            shares = [table.pieces[n::step] if is_shared else table.pieces for n in self._tasks]
            self._given.update(n for n in self._tasks if is_shared and shares[n])
            slot = self._rows(table.name, table.columns, shares)
        elif isinstance(table, HeldTable) and not is_shared:
            slot = self._held(table)
        else:
            slot = self._columns(node, table, is_shared)
            fields = tuple((column, at) for at, column in enumerate(node.columns))
        return replace(node, table=slot, fields=fields, hint=TRUE)

    def _with_keys(self, expr: Expr) -> Expr:
        if not isinstance(expr, InKeys):
            return expr
        assert isinstance(expr.table, HeldTable)
        slot: Any = self._held(expr.table)
        return replace(expr, table=slot)

    def _files(self, scan: Scan, table: IcebergTable, is_shared: bool) -> Slot:
        plan = self.scans[scan] = plan_scan(scan)
        count = len(self._tasks)
        shares = share_files(plan.files, count, self._least_stripe) if is_shared else None
        self._given.update(task for task, share in enumerate(shares or ()) if share)
        starts = getattr(table, "starts", None) if isinstance(table, AddressedTable) else None
        for task, parts in enumerate(self.parts):
            files = shares[task] if shares else plan.files
            parts.append(Files(files, {f.path: starts[f.path] for f in files} if starts else {}))
        part = TablePart(table, plan.storage or table.storage, (at for _, at in scan.fields))
        return Slot(table.name, (), len(self.parts[0]) - 1, part)

    def _held(self, table: HeldTable) -> Slot:
        """All of its rows, which are sent once however many stages read them."""
        if table not in self._whole:
            if not table.copies:
                table.copies.append(self._sent(_piece(table.rows, table.columns)))
            self._whole[table] = self._everywhere(table.name, table.columns, table.copies[0])
        return self._whole[table]

    def _columns(self, scan: Scan, table: HeldTable | FrameTable, is_shared: bool) -> Slot:
        """Just the columns that the scan reads, and if it is shared, a slice for each task."""
        read = table.column if isinstance(table, FrameTable) else table.rows.column
        columns, count = [table.columns[at] for _, at in scan.fields], table.max_rows() or 0
        arrays = [read(at) for _, at in scan.fields] or [pa.nulls(count)]
        rows = pa.Table.from_arrays(arrays, [f"c{at}" for at in range(len(arrays))])
        if not is_shared:
            return self._everywhere(table.name, columns, self._sent(_piece(rows, columns)))
        each = -(-count // len(self._tasks))
        self._given.update(n for n in self._tasks if n * each < count)
        shares = [[self._sent(_piece(rows.slice(n * each, each), columns))] for n in self._tasks]
        return self._rows(table.name, columns, shares)

    def _sent(self, piece: Piece) -> Ref | Piece:
        is_small = sum(batch.get_total_buffer_size() for batch in piece.batches) <= _INLINE_BYTES
        return piece if is_small else self._backend.put(piece)

    def _everywhere(self, name: str, columns: Sequence[TableColumn], rows: Ref | Piece) -> Slot:
        if isinstance(rows, Piece):
            return Slot(name, columns, piece=rows)
        return self._rows(name, columns, [[rows] for _ in self._tasks])

    def _rows(
        self, name: str, columns: Sequence[TableColumn], shares: Sequence[Sequence[Ref | Piece]]
    ) -> Slot:
        for parts, arguments, share in zip(self.parts, self.arguments, shares, strict=True):
            parts.append(Rows(range(len(arguments), len(arguments) + len(share))))
            arguments += share
        return Slot(name, columns, len(self.parts[0]) - 1)


def _piece(rows: pa.Table, columns: Sequence[TableColumn]) -> Piece:
    return Piece(list(packed(rows.to_batches(_SLICE_ROWS), [c.type for c in columns])), {})
