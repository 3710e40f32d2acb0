"""Writing a result to standard output, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import BinaryIO

import pyarrow as pa

from nunatak.drawing.wording import count
from nunatak.files import text_writers
from nunatak.files.text import as_text, is_number
from nunatak.terminal import printable
from nunatak_sql.errors import NotSupportedError

_MEASURED_ROWS = 1000  # a table's widths come from its first rows, so that the rest can stream
_MAX_PADDED_WIDTH = 80  # a longer value is shown whole, but does not widen its column
_ROW_GROUP_BYTES = 64 * 2**20


def write_table(reader: pa.RecordBatchReader, output: BinaryIO) -> None:
    from rich.cells import cell_len

    rows = _display_rows(reader)
    header = [printable(name) for name in reader.schema.names]
    first = [row for _, row in zip(range(_MEASURED_ROWS), rows, strict=False)]
    widths = [
        min(max(map(cell_len, cells)), _MAX_PADDED_WIDTH)
        for cells in zip(header, *first, strict=True)
    ]
    numeric = [is_number(type) for type in reader.schema.types]

    def write_line(cells: Sequence[str]) -> None:
        padded = []
        for cell, width, to_right in zip(cells, widths, numeric, strict=True):
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if to_right else cell + padding)
        output.write(f"{' │ '.join(padded).rstrip()}\n".encode())

    write_line(header)
    output.write(f"{'─┼─'.join('─' * width for width in widths)}\n".encode())
    written = 0
    for row in chain(first, rows):
        write_line(row)
        written += 1
    output.write(f"({count(written, 'row')})\n".encode())


def _display_rows(reader: pa.RecordBatchReader) -> Iterator[list[str]]:
    for batch in reader:
        columns = [as_text(column).fill_null("NULL").to_pylist() for column in batch.columns]
        for row in zip(*columns, strict=True):
            yield [printable(cell) for cell in row]


def write_lines(reader: pa.RecordBatchReader, output: BinaryIO) -> None:
    """Each value on a line of its own, for rows that are wider than a screen."""
    from rich.cells import cell_len

    names = [printable(name) for name in reader.schema.names]
    width = max(map(cell_len, names))
    labels = [f"{' ' * (width - cell_len(name))}{name} = " for name in names]
    for number, row in enumerate(_display_rows(reader)):
        lines = "".join(f"{label}{cell}\n" for label, cell in zip(labels, row, strict=True))
        output.write(("\n" * (number > 0) + lines).encode())


def write_csv(
    reader: pa.RecordBatchReader, output: BinaryIO, escape_formulas: bool = False
) -> None:
    """NULL is an empty field, and the empty string is `""`."""
    style = text_writers.CsvStyle(escape_formulas=escape_formulas)
    text_writers.write_csv(reader, output, style, to_terminal=output.isatty())


def write_json(reader: pa.RecordBatchReader, output: BinaryIO) -> None:
    """An array of objects, one to a line."""
    text_writers.write_json(reader, output, array=True)


def write_parquet(reader: pa.RecordBatchReader, output: BinaryIO) -> None:
    import pyarrow.parquet as pq

    text_writers.distinct_names(reader.schema, "Parquet")
    sink = _Sink(output)
    try:
        writer = pq.ParquetWriter(sink, reader.schema, compression="zstd")
    except pa.ArrowNotImplementedError as error:
        raise NotSupportedError(f"Parquet cannot hold this result: {error}") from None
    with writer:
        try:
            for row_group in _row_groups(reader):
                writer.write_table(row_group)
        except BaseException:
            sink.failed = True
            raise


class _Sink:
    """Drops the footer after a failure, lest part of a result look like a whole file."""

    closed = False

    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self.failed = False

    def write(self, data: bytes) -> int:
        return len(data) if self.failed else self._output.write(data)


def _row_groups(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    batches, size = [], 0
    for batch in reader:
        batches.append(batch)
        size += batch.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(batches)
            batches, size = [], 0
    if batches:
        yield pa.Table.from_batches(batches)


WRITERS: dict[str, Callable[[pa.RecordBatchReader, BinaryIO], None]] = {
    "table": write_table,
    "csv": write_csv,
    "json": write_json,
    "parquet": write_parquet,
}
