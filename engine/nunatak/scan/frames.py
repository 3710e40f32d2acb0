"""Registered Arrow, pandas and Polars data as tables."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

import pyarrow as pa

from nunatak.scan import geoarrow
from nunatak.scan.data_frames import as_arrow
from nunatak.scan.projection import is_physical
from nunatak.scan.replay import Replay
from nunatak_sql.arrow import conform, physical_type, sql_type, to_literal
from nunatak_sql.errors import (
    DataError,
    NotSupportedError,
    ProgrammingError,
)
from nunatak_sql.tables import ColumnStatistics, TableColumn
from nunatak_sql.types import Kind, SqlType

_taking = threading.Lock()


class FrameTable:
    """Anything with `__arrow_c_stream__`.

    Data that has a length is in memory, and is held. The rest is a stream for one query.
    """

    def __init__(self, name: str, data: Any) -> None:
        self.name = name
        source = as_arrow(name, data)
        if any(map(geoarrow.encoding_of, source.schema)):
            source = geoarrow.with_wkb(source)
        self._rows: pa.Table | None = source if isinstance(source, pa.Table) else None
        self._unread = Replay(name, source) if self._rows is None else None
        self.columns: Sequence[TableColumn] = _columns(name, source.schema)
        self._converted: dict[int, pa.ChunkedArray] = {}
        self._statistics: dict[int, ColumnStatistics] = {}
        self._replays: weakref.WeakKeyDictionary[object, Replay] = weakref.WeakKeyDictionary()

    @property
    def is_stream(self) -> bool:
        return self._rows is None

    def max_rows(self) -> int | None:
        return None if self._rows is None else int(self._rows.num_rows)

    def column_statistics(self, position: int) -> ColumnStatistics:
        if self._rows is None:
            return ColumnStatistics()
        if position not in self._statistics:
            type = self.columns[position].type
            self._statistics[position] = _statistics(self.column(position), type)
        return self._statistics[position]

    def column(self, position: int) -> pa.ChunkedArray:
        """A column of data in memory, in its physical type. It is converted once."""
        assert self._rows is not None
        if position not in self._converted:
            values = self._rows.column(position)
            target = physical_type(self.columns[position].type)
            if not is_physical(values.type, target):
                values = self._convert(values, position)
            self._converted[position] = values
        return self._converted[position]

    def check_unread(self, query: object) -> None:
        if query not in self._replays and (self._unread is None or self._unread.is_stale):
            raise ProgrammingError(
                f'"{self.name}" is a stream that an earlier query has read, and it can be read '
                "only once. Register a new stream, or a table to query it many times."
            )

    def read_ahead(self, temp_directory: str | None, check_interrupt: Callable[[], None]) -> None:
        """Read a stream to its end on this thread, and keep its rows for the query to come."""
        with _taking:
            if (replay := self._unread) is None or replay.is_stale:
                return
            replay.take(temp_directory)
        for index in count():
            check_interrupt()
            if replay.batch(index) is None:
                return

    def batches(
        self, positions: Sequence[int], query: object, temp_directory: str | None = None
    ) -> Iterator[tuple[int, list[pa.Array]]]:
        """A stream's row counts and columns. Every scan of one `query` gets all the rows."""
        with _taking:
            self.check_unread(query)
            if self._unread is not None:
                self._unread.take(temp_directory)
                self._replays[query], self._unread = self._unread, None
            replay = self._replays[query]
        for index in count():
            if (batch := replay.batch(index)) is None:
                return
            yield batch.num_rows, [self._convert(batch.column(p), p) for p in positions]

    def read_once(self, positions: Sequence[int], query: object) -> Iterator[pa.RecordBatch]:
        """Some columns as they came, for a reader that needs none of a stream's batches again."""
        if self._rows is not None:
            yield from self._rows.select(positions).to_batches()
            return
        with _taking:
            self.check_unread(query)
            replay, self._unread = self._unread, None
            assert replay is not None
            replay.take(None, keep=False)
        for index in count():
            if (batch := replay.batch(index)) is None:
                return
            yield batch.select(positions)

    def _convert(self, values: Any, position: int) -> Any:
        column = self.columns[position]
        try:
            if column.type.holds_variant:
                return _with_encoded_variants(values, column)
            return conform(values, physical_type(column.type))
        except pa.ArrowException as error:
            raise DataError(
                f'Column "{column.name}" of "{self.name}" does not fit {column.type}: {error}'
            ) from error


def _with_encoded_variants(values: Any, column: TableColumn) -> Any:
    from nunatak.scan.variants.assembly import naming, read_variants  # it imports Numba
    from nunatak.variants.arrays import validate
    from nunatak.variants.nesting import map_variants

    def encoded(variants: pa.Array) -> pa.Array:
        try:
            if variants.type != pa.binary():
                return read_variants(variants, column.name)
            with naming(column.name):  # in our own form, as from `table_changes`
                validate(variants)
        except ValueError as error:
            raise DataError(f"The registered data is malformed: {error}") from error
        return variants

    if isinstance(values, pa.ChunkedArray):
        chunks = [_with_encoded_variants(chunk, column) for chunk in values.chunks]
        return pa.chunked_array(chunks, physical_type(column.type))
    return conform(map_variants(encoded, values, column.type), physical_type(column.type))


def _columns(table: str, schema: pa.Schema) -> list[TableColumn]:
    if not schema.names:
        raise ProgrammingError(f'Cannot register "{table}": it has no columns.')
    columns: dict[str, TableColumn] = {}
    for position, field in enumerate(schema):
        name = stem = field.name or f"v{position}"
        suffixes = count(1)
        while name.lower() in columns:  # told apart as DuckDB does
            name = f"{stem}_{next(suffixes)}"
        try:
            columns[name.lower()] = TableColumn(name, sql_type(field))
        except NotSupportedError as error:
            raise NotSupportedError(f'Column "{name}" of "{table}": {error}') from None
    return list(columns.values())


def _statistics(values: pa.ChunkedArray, type: SqlType) -> ColumnStatistics:
    lower = upper = None
    if type.is_integer or type.is_timestamp or type.kind in (Kind.DATE, Kind.DECIMAL):
        import pyarrow.compute as pc

        lower, upper = (to_literal(bound, type).value for bound in pc.min_max(values).values())
    nulls = values.null_count
    return ColumnStatistics(lower, upper, nulls > 0, nulls / max(len(values), 1))
