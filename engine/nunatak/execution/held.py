"""The rows that one stage of a query made, held as a table for the later ones."""

import tempfile
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.scans import LoweredScan
from nunatak.execution.stage import Stage
from nunatak.scan.key_sets import WIDEST_SPAN, KeySet
from nunatak_sql.arrow import physical_type, to_literal
from nunatak_sql.errors import StorageError
from nunatak_sql.plan.expressions import TRUE, Column
from nunatak_sql.plan.nodes import Scan
from nunatak_sql.tables import ColumnStatistics, KeyedTable, TableColumn
from nunatak_sql.types import Kind

_MOST_KEYS = 2_000_000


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
        self._statistics: dict[int, ColumnStatistics] = {}
        self._keys: dict[int, KeySet | None] = {}

    def max_rows(self) -> int:
        return int(self.rows.num_rows)

    def column_statistics(self, position: int) -> ColumnStatistics:
        if position not in self._statistics:
            self._statistics[position] = self._measure(position)
        return self._statistics[position]

    def is_key(self, position: int) -> bool:
        keys = self.key_set(position)
        return keys is not None and len(keys.keys) + min(1, self.rows[position].null_count) == len(
            self.rows
        )

    def key_set(self, position: int) -> KeySet | None:
        if position not in self._keys:
            self._keys[position] = self._gather_keys(position)
        return self._keys[position]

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
        domain = self._domains[position] if self._domains else None
        if isinstance(lower, int) and isinstance(upper, int) and domain is not None:
            domain = min(domain, upper - lower + 1)
        nulls = values.null_count
        return ColumnStatistics(lower, upper, nulls > 0, nulls / max(1, len(values)), domain)


def gather(
    batches: Iterable[pa.RecordBatch], columns: Sequence[Column], budget: int, folder: str | None
) -> pa.Table:
    """All the batches: in memory up to `budget` bytes, and past that in a mapped file."""
    kept: list[pa.RecordBatch] = []
    remaining = iter(batches)
    for batch in remaining:
        kept.append(batch)
        budget -= batch.get_total_buffer_size()
        if budget < 0:
            return _spilled(kept, remaining, folder)
    if kept:
        return pa.Table.from_batches(kept)
    fields = [(f"c{column.id}", physical_type(column.type)) for column in columns]
    return pa.schema(fields or [("nothing", pa.bool_())]).empty_table()


def _spilled(
    first: list[pa.RecordBatch], rest: Iterable[pa.RecordBatch], folder: str | None
) -> pa.Table:
    try:
        with tempfile.NamedTemporaryFile(prefix="nunatak-", dir=folder) as file:
            with pa.ipc.new_file(file.name, first[0].schema) as writer:
                first.reverse()
                while first:
                    writer.write(first.pop())
                for batch in rest:
                    writer.write(batch)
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
