"""Files as a table: their own columns, matched by name, and those that their names give."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import pyarrow as pa

from nunatak.files import compression, hive
from nunatak.files.format import InputFile, OpenReader, Reader, Request
from nunatak.files.locations import Found, as_input
from nunatak.files.options import Options
from nunatak.storage import Storage
from nunatak_sql.arrow import conform, physical_type
from nunatak_sql.errors import BindError, DataError
from nunatak_sql.functions.coercion import implicit_cost, try_common_type
from nunatak_sql.stopping import checkpoint
from nunatak_sql.tables import ColumnStatistics, EstimatedTable, TableColumn
from nunatak_sql.types import VARCHAR, SqlType

_ROW_BYTES = 100  # of a text file, at a guess


class Part(Protocol):
    """One file, which is read in numbered pieces."""

    name: str

    @property
    def columns(self) -> Sequence[TableColumn]: ...

    def arrays(self, number: int, positions: Sequence[int]) -> Iterator[tuple[int, list[pa.Array]]]:
        """A piece's row counts and columns, in their physical types."""


class TextFile:
    """A file that is one piece."""

    def __init__(self, reader: Reader, file: InputFile) -> None:
        self.name = file.name
        self.columns = reader.columns
        self.is_guessed = reader.is_guessed
        self._reader = reader
        self._file = file

    def arrays(self, number: int, positions: Sequence[int]) -> Iterator[tuple[int, list[pa.Array]]]:
        wanted = [physical_type(self.columns[position].type) for position in positions]
        for batch in self._reader.batches(self._file, positions):
            try:
                arrays = list(map(conform, batch.columns, wanted))
            except pa.ArrowException as error:
                raise DataError(f"A value in {self.name} does not fit its type: {error}") from error
            yield batch.num_rows, arrays


class FileTable(EstimatedTable):
    """`constants` has, by position, the columns that have one value for each of the `parts`."""

    def __init__(
        self,
        name: str,
        format: str,
        parts: Sequence[Part],
        unites: bool,
        estimate: int | None,
    ) -> None:
        self.name = name
        self.format = format
        self.parts = parts
        self.columns = _united(parts) if unites else [_loose(c) for c in parts[0].columns]
        self.constants: dict[int, pa.Array] = {}
        self._unites = unites
        self._estimate = estimate

    def add_constant(self, column: TableColumn, values: pa.Array) -> None:
        """It takes the place of a stored column of its name."""
        position = self.position_of(column.name)
        position = len(self.columns) if position is None else position
        self.columns[position : position + 1] = [column]
        self.constants[position] = values

    @property
    def is_guessed(self) -> bool:
        return any(isinstance(part, TextFile) and part.is_guessed for part in self.parts)

    def position_of(self, name: str) -> int | None:
        return _position(self.columns, name)

    def max_rows(self) -> int | None:
        return None

    def estimated_rows(self) -> int | None:
        return self._estimate

    def column_statistics(self, position: int) -> ColumnStatistics:
        return ColumnStatistics()

    def source_of(self, part: Part, position: int) -> int | None:
        """Where a file has a column of ours; None if it lacks it, and so gives NULL."""
        column, first = self.columns[position], self.parts[0].name
        at = _position(part.columns, column.name)
        remedy = "With union_by_name = true, files may differ in their columns."
        if at is None and not self._unites:
            raise BindError(f'{part.name} lacks the column "{column.name}" of {first}. {remedy}')
        if at is not None and not self._unites and not _fits(part.columns[at].type, column.type):
            raise BindError(
                f'The column "{column.name}" is {column.type} in {first}, '
                f"but {part.columns[at].type} in {part.name}. {remedy}"
            )
        return at


def open_table(
    name: str,
    format: str,
    found: Sequence[Found],
    request: Request,
    storage: Storage,
    cast_texts: hive.CastTexts,
) -> FileTable:
    """The request has all of the user's options, and no files yet."""
    options, names = Options(request.options, name), [each.name for each in found]
    unites = bool(options.switch("union_by_name"))
    label = options.take("filename")
    if not isinstance(label, bool | int | str | None):
        raise options.misfit("filename", "true, false or a column's name", label)
    partitions = hive.partition_columns(names, options, cast_texts)
    if request.target is not None:
        given = {column.name.lower() for column, _ in partitions}
        own = [column for column in request.target if column.name.lower() not in given]
        request = replace(request, target=own)
    if format == "parquet":
        is_copied = request.target is not None
        parts, estimate = _parquet_parts(found, options, storage, unites, is_copied)
    else:
        parts, estimate = _text_parts(format, found, options, request, storage, unites)
    table = FileTable(
        names[0] + (" and others" if names[1:] else ""), format, parts, unites, estimate
    )
    column = TableColumn(label if label and isinstance(label, str) else "filename", VARCHAR)
    if label and table.position_of(column.name) is not None:
        raise BindError(
            f"{names[0]} has a column \"{column.name}\". Choose another name: filename = 'source'."
        )
    if label:
        table.add_constant(column, pa.array(names, pa.string()))
    for partition, values in partitions:
        table.add_constant(partition, values)
    if table.position_of("filename") is None and not label:
        table.add_constant(replace(column, hidden=True), pa.array(names, pa.string()))
    return table


def _parquet_parts(
    found: Sequence[Found], options: Options, storage: Storage, unites: bool, is_copied: bool
) -> tuple[Sequence[Part], int | None]:
    from nunatak.files.parquet import ROW_NUMBER, ParquetFile, read_footers

    numbers_rows = bool(options.switch(ROW_NUMBER))
    options.finish()
    parts = [ParquetFile(each, storage, numbers_rows) for each in found]
    if unites or is_copied:
        read_footers(parts)
    for part in parts if is_copied and not unites else ():
        for column in part.columns:
            if _position(parts[0].columns, column.name) is None:
                raise BindError(
                    f'COPY would lose the column "{column.name}" of {part.name}, which '
                    f"{parts[0].name} lacks. With union_by_name = true, files may differ."
                )
    return parts, parts[0].metadata.num_rows * len(parts)


def _text_parts(
    format: str,
    found: Sequence[Found],
    options: Options,
    request: Request,
    storage: Storage,
    unites: bool,
) -> tuple[Sequence[Part], int | None]:
    codec = compression.CODECS[options.choice("compression", compression.CODECS) or "auto"]
    files = [as_input(each, codec, storage) for each in found]
    open_reader: OpenReader = importlib.import_module(f"{__package__}.{format}.reader").open_reader
    rest: Mapping[str, Any] = options.rest
    parts: list[Part] = []
    for together in [[file] for file in files] if unites else [files]:
        checkpoint()
        reader = open_reader(replace(request, files=together, options=rest))
        parts += [TextFile(reader, file) for file in together]
    sizes = [file.size for file in files if file.size is not None]
    return parts, sum(sizes) // _ROW_BYTES if len(sizes) == len(files) else None


def _loose(column: TableColumn) -> TableColumn:
    return TableColumn(column.name, column.type)


def _position(columns: Sequence[TableColumn], name: str) -> int | None:
    folded = name.lower()
    return next((at for at, column in enumerate(columns) if column.name.lower() == folded), None)


def _fits(stored: SqlType, wanted: SqlType) -> bool:
    """Whether a cast either keeps each value or fails."""
    if stored == wanted or wanted == VARCHAR or (stored.is_integer and wanted.is_integer):
        return True
    if wanted.is_floating and not stored.is_floating:
        return (
            stored.is_integer and physical_type(stored).bit_width < physical_type(wanted).bit_width
        )
    return implicit_cost(stored, wanted) is not None and try_common_type([stored, wanted]) == wanted


def _united(parts: Sequence[Part]) -> list[TableColumn]:
    columns: dict[str, TableColumn] = {}
    for part in parts:
        for column in part.columns:
            known = columns.setdefault(column.name.lower(), _loose(column))
            if known.type != column.type:
                type = try_common_type([known.type, column.type]) or VARCHAR
                columns[column.name.lower()] = replace(known, type=type)
    return list(columns.values())
