"""A Parquet file that belongs to no table, so that its columns are known by name."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nunatak.files.locations import Found
from nunatak.files.parquet_types import annotated, intervals
from nunatak.iceberg.faults import decoding
from nunatak.scan.frames import FrameTable
from nunatak.scan.grouping import is_native_path
from nunatak.scan.layouts import Layout, shared_layout
from nunatak.scan.remote import REQUESTS_AT_ONCE, PartialFile
from nunatak.scan.threads import in_threads
from nunatak.storage import Storage
from nunatak_sql.arrow import conform, physical_type
from nunatak_sql.errors import BindError
from nunatak_sql.plan.expressions import Literal
from nunatak_sql.tables import TableColumn
from nunatak_sql.types import BIGINT, Kind

ROW_NUMBER = "file_row_number"
_BATCH_ROWS = 32_768
_BUFFER_BYTES = 2**20
_FLOATS = ("FLOAT", "DOUBLE")
_SIGNED = (Kind.TINYINT, Kind.SMALLINT, Kind.INTEGER, Kind.BIGINT, Kind.DATE)
_MAY_HOLD: dict[str, Callable[[Any, Any, Any], bool]] = {
    "=": lambda low, high, value: low <= value <= high,
    "<": lambda low, _, value: low < value,
    "<=": lambda low, _, value: low <= value,
    ">": lambda _, high, value: high > value,
    ">=": lambda _, high, value: high >= value,
}
COMPARISONS = frozenset(_MAY_HOLD)
Test = tuple[int, str, Sequence[Literal]]  # a column compares so with one of the constants


class ParquetFile:
    """Its footer is read when it is first needed, so a file that is pruned is never opened."""

    def __init__(self, found: Found, storage: Storage, numbers_rows: bool) -> None:
        self.name = found.name
        local = storage.local_path(found.location)
        self.path = local and os.path.realpath(local)
        self._found = found
        self._storage = storage
        self._numbers_rows = numbers_rows
        self._size = 0
        self._footer: tuple[Any, pa.Schema] | None = None

    def fetch_footer(self) -> tuple[Any, pa.Schema]:
        # Not a cached_property, which in Python 3.11 has one lock for all files.
        if self._footer is None:
            self._size = self._storage.size(self._found.location)
            with self._opened(None) as file:
                metadata = file.metadata
                groups = map(metadata.row_group, range(metadata.num_row_groups))
                if sum(group.num_rows for group in groups) != metadata.num_rows:
                    raise ValueError("its row groups do not add up to its row count")
                self._footer = metadata, file.schema_arrow
        return self._footer

    @property
    def metadata(self) -> Any:
        return self.fetch_footer()[0]

    @cached_property
    def _leaves(self) -> dict[str, tuple[int, Any]]:
        """The columns that are not nested, each with its number among the leaves."""
        leaves = enumerate(self.metadata.schema)
        return {leaf.name: (at, leaf) for at, leaf in leaves if leaf.path == leaf.name}

    @cached_property
    def schema(self) -> pa.Schema:
        metadata, stored = self.fetch_footer()
        with decoding("Parquet file", self.name):
            return annotated(stored, metadata, {n: leaf for n, (_, leaf) in self._leaves.items()})

    @cached_property
    def columns(self) -> Sequence[TableColumn]:
        columns = FrameTable(self.name, self.schema.empty_table()).columns
        if not self._numbers_rows:
            return columns
        if any(column.name.lower() == ROW_NUMBER for column in columns):
            raise BindError(f'{self.name} has a column "{ROW_NUMBER}" of its own.')
        return [*columns, TableColumn(ROW_NUMBER, BIGINT)]

    @cached_property
    def native_layout(self) -> Layout | None:
        """None if the executor's own reader should not be given the file."""
        names, metadata = self.schema.names, self.metadata
        if not (self.path and is_native_path(self.path)) or len(set(names)) < len(names):
            return None
        floats = [at for at, leaf in self._leaves.values() if leaf.physical_type in _FLOATS]
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        if any("UNKNOWN" in group.column(at).encodings for group in groups for at in floats):
            return None  # ALP, for which pyarrow has no name
        return shared_layout(pa.schema([field.remove_metadata() for field in self.schema]))

    def row_groups(self, tests: Sequence[Test]) -> list[int]:
        """Those that may hold a row that passes all the tests."""
        numbers = list(range(self.metadata.num_row_groups))
        for position, comparison, constants in tests:
            if position < len(self.schema) and (at := self._bounded_leaf(position)) is not None:
                chunks = ((n, self.metadata.row_group(n).column(at)) for n in numbers)
                numbers = [n for n, chunk in chunks if _may_hold(chunk, comparison, constants)]
        return numbers

    def _bounded_leaf(self, position: int) -> int | None:
        """The column's leaf, if its stored bounds are spelt and ordered as our constants are."""
        field, kind = self.schema.field(position), self.columns[position].type.kind
        if field.name not in self._leaves or self.schema.names.count(field.name) > 1:
            return None
        at, leaf = self._leaves[field.name]
        logical = json.loads(leaf.logical_type.to_json())
        is_microseconds = logical.get("timeUnit") == "microseconds"
        if kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ) and is_microseconds:
            return at
        return at if kind in _SIGNED or kind is Kind.VARCHAR else None

    def arrays(self, number: int, positions: Sequence[int]) -> Iterator[tuple[int, list[pa.Array]]]:
        """A row group's row counts and columns, in their physical types."""
        group, width = self.metadata.row_group(number), len(self.schema)
        stored = [position for position in positions if position < width]
        start = self._starts[number]
        for rows, read in self._stored(number, stored):
            by_position = dict(zip(stored, read, strict=True))
            if len(stored) < len(positions):
                by_position[width] = pa.array(np.arange(start, start + rows))
            start += rows
            yield rows, [by_position[position] for position in positions]
        with decoding("Parquet file", self.name):
            if (found := start - self._starts[number]) != group.num_rows:
                raise ValueError(f"row group {number} holds {found} of its {group.num_rows} rows")

    @cached_property
    def _starts(self) -> list[int]:
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        return list(accumulate((group.num_rows for group in groups), initial=0))

    @cached_property
    def _leaf_ranges(self) -> list[range]:
        edges = list(
            accumulate((_leaf_count(type) for type in self.fetch_footer()[1].types), initial=0)
        )
        return list(map(range, edges, edges[1:]))

    def _stored(self, number: int, positions: list[int]) -> Iterator[tuple[int, list[pa.Array]]]:
        group = self.metadata.row_group(number)
        if not positions:
            for start in range(0, group.num_rows, _BATCH_ROWS):
                yield min(_BATCH_ROWS, group.num_rows - start), []
            return
        ordered = sorted(set(positions))
        leaves = [leaf for position in ordered for leaf in self._leaf_ranges[position]]
        spans = [] if self.path else [_span(group.column(leaf)) for leaf in leaves]
        with self._opened(self.metadata, spans) as file:
            for batch in file.reader.iter_batches(_BATCH_ROWS, [number], leaves, use_threads=False):
                batch.validate(full=True)  # the reader lets text through that is not UTF-8
                read = dict(zip(ordered, batch.columns, strict=True))
                yield batch.num_rows, [self._physical(read[p], p) for p in positions]

    def _physical(self, values: pa.Array, position: int) -> pa.Array:
        type, field = self.columns[position].type, self.schema.field(position)
        if type.kind is Kind.INTERVAL and pa.types.is_fixed_size_binary(values.type):
            return intervals(values)
        if type.holds_variant or (type.is_spatial and pa.types.is_nested(values.type)):
            table = pa.table([values], pa.schema([field]))
            return FrameTable(self.name, table).column(0).combine_chunks()
        return conform(values, physical_type(type))

    @contextmanager
    def _opened(self, metadata: Any, spans: Sequence[tuple[int, int]] = ()) -> Iterator[Any]:
        with decoding("Parquet file", self.name):
            if self.path:
                self._storage.open(self.path).close()  # which explains a failure
                source = pa.OSFile(os.fsencode(self.path))
            else:
                source = PartialFile(self._storage, self._found.location, self._size, spans)
            with closing(source):
                yield pq.ParquetFile(
                    source,
                    metadata=metadata,
                    pre_buffer=False,
                    buffer_size=_BUFFER_BYTES if self.path else 0,
                    coerce_int96_timestamp_unit="us",
                    page_checksum_verification=True,
                    arrow_extensions_enabled=True,
                )


def _leaf_count(type: pa.DataType) -> int:
    if isinstance(type, pa.BaseExtensionType):
        return _leaf_count(type.storage_type)
    return sum(_leaf_count(type.field(i).type) for i in range(type.num_fields)) or 1


def _span(chunk: Any) -> tuple[int, int]:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size


def _may_hold(chunk: Any, comparison: str, constants: Sequence[Literal]) -> bool:
    known = chunk.statistics
    if known is None or not known.has_min_max:
        return True
    values = (c.value.encode() if isinstance(c.value, str) else c.value for c in constants)
    test = _MAY_HOLD[comparison]
    return any(v is not None and test(known.min_raw, known.max_raw, v) for v in values)


def read_footers(files: Sequence[ParquetFile]) -> None:
    """Those of remote files are fetched side by side."""
    remote = [file for file in files if not file.path]
    in_threads(lambda file: file.fetch_footer(), remote, min(len(remote), REQUESTS_AT_ONCE))
