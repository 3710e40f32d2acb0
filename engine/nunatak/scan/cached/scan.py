"""A scan of cached columns. Its filter, and the keys of joins, pick rows before any is decoded."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.iceberg.types import Field
from nunatak.kernels.codes import Rows
from nunatak.scan.cached import columns
from nunatak.scan.cached.columns import NO_ROWS, Column, Numbers
from nunatak.scan.cached.store import ColumnStore
from nunatak.scan.groups import FileGroup
from nunatak.scan.key_sets import KeySet
from nunatak.scan.position_deletes import deleted_rows
from nunatak.scan.projection import Reading
from nunatak.scan.projection import Rows as Batch
from nunatak.scan.pruning.conditions import AllOf, AnyOf, Condition, FieldTest, to_condition
from nunatak.scan.readers import read_row_groups
from nunatak.scan.remote import ahead
from nunatak.scan.remote_parquet import Chunks
from nunatak.scan.row_group_boxes import within_windows
from nunatak.scan.row_groups import wanted_row_groups
from nunatak_sql.plan.expressions import Column as PlanColumn
from nunatak_sql.plan.expressions import Expr, InKeys, all_of, conjuncts
from nunatak_sql.plan.nodes import Scan
from nunatak_sql.records import record

_PART_ROWS = 2**20
_BATCH_ROWS = 2**15
_USEFUL_KEYS = 0.7  # a key set that passes a larger share of rows is left to its join

Load = Callable[[int], Column]


@record(slots=True)
class Part:
    """Consecutive row groups of a file."""

    file: int
    row_groups: range
    first_row: int
    rows: int


class CachedScan:
    """`keys` has the store's key for each file's number and field id. `rest` is left untested."""

    def __init__(
        self,
        scan: Scan,
        group: FileGroup,
        readings: Mapping[int, Reading],
        keys: Mapping[tuple[int, int], Hashable],
        store: ColumnStore,
    ) -> None:
        self._scan = scan
        self._group = group
        self._readings = readings
        self._keys = keys
        self._store = store
        self.fields = {column: group.table.fields[position] for column, position in scan.fields}
        self._tests: list[Condition] = []
        rest: list[Expr] = []
        for term in conjuncts(scan.filter):
            condition = to_condition(term, self.fields)
            if self._is_exact(condition):
                self._tests.append(condition)
            else:
                rest.append(term)
        self.rest = all_of(rest)
        self._key_sets = _key_sets(scan.hint, self.fields)
        hints = (
            to_condition(t, self.fields) for t in conjuncts(scan.hint) if not isinstance(t, InKeys)
        )
        self._tests += filter(self._is_exact, hints)
        self._near = None  # for each file, the row groups that a spatial filter leaves
        if (near := within_windows(scan, group)) is not None:
            self._near = np.split(near, np.cumsum([len(f.row_groups) for f in group.footers]))
        self._deleted = None
        if group.traits.has_position_deletes:
            self._deleted = deleted_rows(group.table.storage, group.files)

    def type_of(self, column: PlanColumn) -> pa.DataType:
        return columns.output_type(self._readings[self.fields[column].id].type)

    def parts(self) -> list[Part]:
        parts = []
        for file, footer in enumerate(self._group.footers):
            start = first_row = rows = 0
            most = 1 if self._group.files[file].stripes else _PART_ROWS
            for end, count in enumerate(footer.row_groups, 1):
                rows += count
                if rows >= most or (rows and end == len(footer.row_groups)):
                    parts.append(Part(file, range(start, end), first_row, rows))
                    start, first_row, rows = end, first_row + rows, 0
        # Any row group before a striped part's last is empty.
        parts = [p for p in parts if self._group.files[p.file].includes(p.row_groups[-1])]
        if self._near is not None:
            parts = [part for part in parts if self._near[part.file][part.row_groups].any()]
        if not (self._group.is_remote_parquet and any(map(self._lacking, parts))):
            return parts
        wanted = set(wanted_row_groups(self._scan, self._group))
        return [p for p in parts if any((p.file, number) in wanted for number in p.row_groups)]

    def batches(
        self, parts: Sequence[Part], wanted: Sequence[PlanColumn], schema: pa.Schema
    ) -> Iterator[pa.RecordBatch]:
        """With no columns wanted, one of NULLs stands in."""
        for part, fetched in self._fetched(parts):
            load = partial(self._column, part, fetched)
            rows = self._select(part, load)
            count = part.rows if rows is None else len(rows)
            held = [load(self.fields[column].id) for column in wanted] if count else []
            for start in range(0, count, _BATCH_ROWS):
                run = slice(start, min(count, start + _BATCH_ROWS))
                arrays = [column.take(run if rows is None else rows[run]) for column in held]
                yield pa.RecordBatch.from_arrays(
                    arrays or [pa.nulls(run.stop - start)], schema=schema
                )

    def _lacking(self, part: Part) -> list[int]:
        """The ids of the fields that the store does not hold for the part."""
        has_part, keys = self._store.has_part, self._keys
        return [id for id in self._readings if not has_part(keys[part.file, id], part.first_row)]

    def _fetched(self, parts: Sequence[Part]) -> Iterator[tuple[Part, Any]]:
        """Each part, and for a remote one the bytes of all the columns that the store lacks."""
        group = self._group
        if not (group.is_remote_parquet and any(map(self._lacking, parts))):
            yield from ((part, None) for part in parts)
            return

        def plan(part: Part) -> tuple[Part, list[int], Chunks]:
            ids = self._lacking(part)
            names = [name for id in ids if (name := self._readings[id].stored) is not None]
            file = group.files[part.file]
            return part, ids, Chunks(group.table.storage, file, part.row_groups, names)

        arrivals = ahead(map(plan, parts), lambda job: job[2].fetch(), lambda job: job[2].nbytes)
        for (part, ids, _), fetched in arrivals:
            for id in ids:  # even if no row passes, so that these bytes are not fetched again
                self._column(part, fetched, id)
            yield part, fetched

    def _is_exact(self, condition: Condition) -> bool:
        if isinstance(condition, FieldTest):
            reading = self._readings.get(condition.field_id)
            is_testable = reading is not None and columns.is_testable(reading.type)
            return is_testable and condition.possible == condition.certain
        return condition is not None and all(map(self._is_exact, condition.parts))

    def _column(self, part: Part, fetched: Any, field_id: int) -> Column:
        def decode() -> Column:
            group, reading = self._group, self._readings[field_id]
            assert reading.stored is not None
            storage, file = group.table.storage, group.files[part.file]
            stored = read_row_groups(storage, file, part.row_groups, reading.stored, fetched)
            numbers = pa.array([part.file], pa.int32())
            chunks = [
                group.convert(reading, chunk, Batch(len(chunk), numbers)) for chunk in stored.chunks
            ]
            return columns.encode(pa.chunked_array(chunks), reading.type)

        return self._store.part(self._keys[part.file, field_id], part.first_row, decode)

    def _near_rows(self, part: Part) -> Rows | None:
        if self._near is None:
            return None
        counts = np.array(self._group.footers[part.file].row_groups)[part.row_groups]
        spans = np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts)])
        near = spans[self._near[part.file][part.row_groups]].tolist()
        return np.concatenate([np.arange(start, end, dtype=np.uint32) for start, end in near])

    def _select(self, part: Part, load: Load) -> Rows | None:
        """The positions of the rows that pass and are not deleted; None for all."""
        steps: list[tuple[float, Callable[[Rows | None], Rows | None]]] = []
        for test in self._tests:
            share = load(test.field_id).share(test.possible) if isinstance(test, FieldTest) else 0.9
            if not share:
                return NO_ROWS
            steps.append((share, partial(_passing, test, load, part.rows)))
        for field_id, keys in self._key_sets:
            column = load(field_id)
            if not (share := column.share(keys)):
                return NO_ROWS
            if share <= _USEFUL_KEYS and isinstance(column, Numbers):
                steps.append((share, partial(column.keep_keys, keys)))
        rows = self._near_rows(part)
        for _, step in sorted(steps, key=lambda step: step[0]):
            rows = step(rows)
            if rows is not None and not len(rows):
                return rows
        return rows if self._deleted is None else _live(rows, part, self._deleted[part.file])


def _key_sets(hint: Expr, fields: Mapping[PlanColumn, Field]) -> list[tuple[int, KeySet]]:
    return [
        (fields[term.arg].id, term.keys)
        for term in conjuncts(hint)
        if isinstance(term, InKeys) and isinstance(term.arg, PlanColumn)
    ]


def _passing(condition: Condition, load: Load, count: int, rows: Rows | None) -> Rows | None:
    if isinstance(condition, FieldTest):
        return load(condition.field_id).keep(condition.possible, rows)
    if isinstance(condition, AllOf):
        for part in condition.parts:
            rows = _passing(part, load, count, rows)
        return rows
    assert isinstance(condition, AnyOf)
    passed = np.zeros(count, np.bool_)
    for part in condition.parts:
        found = _passing(part, load, count, rows)
        if found is None:
            return None
        passed[found] = True
    return np.flatnonzero(passed).astype(np.uint32) if rows is None else rows[passed[rows]]


def _live(rows: Rows | None, part: Part, deleted: np.ndarray) -> Rows:
    skipped = part.first_row % 8
    bits = deleted[part.first_row // 8 : (part.first_row + part.rows) // 8 + 1]
    gone = np.unpackbits(np.pad(bits, (0, 1)), count=skipped + part.rows, bitorder="little")[
        skipped:
    ]
    return np.flatnonzero(gone == 0).astype(np.uint32) if rows is None else rows[gone[rows] == 0]
