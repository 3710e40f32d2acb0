"""The rows that one stage of a query made, held as a table for the later ones."""

import tempfile
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.scans.description import LoweredScan
from nunatak.execution.stage import Stage
from nunatak.scan.key_sets import WIDEST_SPAN, KeySet
from nunatak_sql.arrow import physical_type, to_literal
from nunatak_sql.errors import StorageError
from nunatak_sql.plan.expressions import TRUE, Column, Literal
from nunatak_sql.plan.nodes import Scan
from nunatak_sql.tables import ColumnStatistics, KeyedTable, TableColumn
from nunatak_sql.types import Kind

_MOST_KEYS = 2_000_000
_WITHOUT_VIEWS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


class Findings:
    """All that has been asked about a held table, and so all that a plan can rest on."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.statistics: dict[int, ColumnStatistics] = {}
        self.key_counts: dict[int, int | None] = {}
        self.first_row: list[Literal] | None = None


class HeldTable(KeyedTable):
    """`domains` estimates, where known, how many values each column had before it was filtered."""

    def __init__(
        self,
        name: str,
        columns: Sequence[Column],
        rows: pa.Table,
        domains: Sequence[float | None] = (),
    ) -> None:
        self.name = name
        self.columns = [TableColumn(column.name, column.type) for column in columns]
        self.rows = rows
        self._domains = domains
        self.findings = Findings(rows.num_rows)
        self._keys: dict[int, KeySet | None] = {}
        self.copies: list[Any] = []  # in a cluster, which last as long as these references

    def max_rows(self) -> int:
        return int(self.rows.num_rows)

    def column_statistics(self, position: int) -> ColumnStatistics:
        known = self.findings.statistics
        if position not in known:
            known[position] = self._measure(position)
        return known[position]

    def is_key(self, position: int) -> bool:
        keys = self.key_set(position)
        return keys is not None and len(keys.keys) + min(1, self.rows[position].null_count) == len(
            self.rows
        )

    def key_set(self, position: int) -> KeySet | None:
        if position not in self._keys:
            keys = self._keys[position] = self._gather_keys(position)
            self.findings.key_counts[position] = None if keys is None else len(keys.keys)
        return self._keys[position]

    def release(self) -> None:
        """Free the rows, after which the table cannot be used."""
        del self.rows, self._keys, self.copies

    def first_row(self) -> list[Literal]:
        values = [to_literal(self.rows[i][0], c.type) for i, c in enumerate(self.columns)]
        self.findings.first_row = values
        return values

    def confirms(self, earlier: Findings) -> bool:
        """Whether these rows give the same answers. Another thread may be adding to `earlier`."""
        if self.max_rows() != earlier.rows:
            return False
        key_counts, statistics = earlier.key_counts.copy(), earlier.statistics.copy()
        for position in key_counts:
            self.key_set(position)
        return (
            key_counts == self.findings.key_counts
            and all(self.column_statistics(at) == known for at, known in statistics.items())
            and (earlier.first_row is None or earlier.first_row == self.first_row())
        )

    def _gather_keys(self, position: int) -> KeySet | None:
        kind = self.columns[position].type.kind
        if kind not in (Kind.INTEGER, Kind.BIGINT, Kind.DATE) or len(self.rows) > _MOST_KEYS:
            return None
        known = self.column_statistics(position)
        if known.lower is None or max(-known.lower, known.upper) >= 2**62:
            return None
        if known.upper - known.lower > min(WIDEST_SPAN, max(2**22, 256 * len(self.rows))):
            return None
        values = self.rows[position].drop_null()
        numbers = values.cast(pa.int32()) if kind is Kind.DATE else values
        return KeySet.of(numbers.to_numpy(), known.lower, known.upper)

    def _measure(self, position: int) -> ColumnStatistics:
        values, type = self.rows[position], self.columns[position].type
        lower = upper = None
        if type.is_integer or type.kind in (Kind.DATE, Kind.DECIMAL) or type.is_timestamp:
            lower, upper = (to_literal(end, type).value for end in pc.min_max(values).values())
        return self._statistics(position, lower, upper, values.null_count)

    def _statistics(self, position: int, lower: Any, upper: Any, nulls: int) -> ColumnStatistics:
        domain = self._domains[position] if self._domains else None
        if isinstance(lower, int) and isinstance(upper, int) and domain is not None:
            domain = min(domain, upper - lower + 1)
        return ColumnStatistics(lower, upper, nulls > 0, nulls / max(1, self.max_rows()), domain)


class Holder:
    """Keeps a query's batches in memory up to a number of bytes, and past that in mapped files."""

    def __init__(self, budget: int, folder: str | None) -> None:
        self._budget = budget
        self._folder = folder
        # By address, as batches are often slices or copies that share their buffers.
        self._tables: weakref.WeakKeyDictionary[HeldTable, dict[int, int]] = (
            weakref.WeakKeyDictionary()
        )

    def hold(
        self,
        name: str,
        columns: Sequence[Column],
        batches: Iterable[pa.RecordBatch],
        domains: Sequence[float | None] = (),
    ) -> HeldTable:
        known = {at: size for sizes in list(self._tables.values()) for at, size in sizes.items()}
        room = self._budget - sum(known.values())
        kept: list[pa.RecordBatch] = []
        own: dict[int, int] = {}
        remaining = iter(batches)
        for batch in remaining:
            kept.append(batch)
            for buffer in (b for column in batch.columns for b in column.buffers() if b):
                if buffer.address not in own:
                    own[buffer.address] = buffer.size
                    room -= 0 if buffer.address in known else buffer.size
            if room < 0:
                table = HeldTable(name, columns, self._spilled(kept, remaining), domains)
                self._tables[table] = {}
                return table
        fields = [(f"c{column.id}", physical_type(column.type)) for column in columns]
        schema = kept[0].schema if kept else pa.schema(fields or [("nothing", pa.bool_())])
        table = HeldTable(name, columns, pa.Table.from_batches(kept, schema), domains)
        self._tables[table] = own
        return table

    def adopt(self, table: HeldTable) -> None:
        """Have a table whose rows are elsewhere released with the others."""
        self._tables[table] = {}

    def release(self) -> None:
        """Free every table now. Plans are in reference cycles, so they would linger with them."""
        for table in list(self._tables):
            table.release()
        self._tables.clear()

    def _spilled(self, first: list[pa.RecordBatch], rest: Iterable[pa.RecordBatch]) -> pa.Table:
        # A batch of views would be written with all the text that it shares with the others.
        schema = pa.schema(f.with_type(_WITHOUT_VIEWS.get(f.type, f.type)) for f in first[0].schema)
        try:
            with tempfile.NamedTemporaryFile(prefix="nunatak-", dir=self._folder) as file:
                with pa.ipc.new_file(file.name, schema) as writer:
                    while first:
                        writer.write(first.pop(0).cast(schema))
                    for batch in rest:
                        writer.write(batch.cast(schema))
                # The mapping outlives the file's name.
                return pa.ipc.open_file(pa.memory_map(file.name)).read_all()
        except OSError as error:
            raise StorageError(f"Rows could not be spilled to a temporary file: {error}") from None


def lower_held(scan: Scan, stage: Stage) -> LoweredScan:
    table = scan.table
    assert isinstance(table, HeldTable)
    names = [f"c{column.id}" for column in scan.columns] or ["nothing"]
    arrays = [table.rows[position] for _, position in scan.fields] or [pa.nulls(len(table.rows))]
    source = stage.add_table(pa.Table.from_arrays(arrays, names))
    test = "" if scan.filter == TRUE else f" WHERE {ExpressionWriter(stage).scalar(scan.filter)}"
    return LoweredScan(f"SELECT {', '.join(names)} FROM {source}{test}", len(table.rows))
