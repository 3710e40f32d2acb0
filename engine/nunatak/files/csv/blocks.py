"""Cuts a file into blocks of whole rows, and those into columns of text."""

import codecs
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from nunatak.files.csv.decoding import MAX_ROW_BYTES, count_lines, lines_of
from nunatak.files.csv.layout import Layout, quoting_error
from nunatak.files.csv.options import CsvOptions
from nunatak.files.csv.strings import parts
from nunatak.files.format import InputFile
from nunatak_sql.errors import DataError
from nunatak_sql.records import record


@record(slots=True, eq=False)
class Block:
    name: str
    layout: Layout
    options: CsvOptions
    text: bytes
    line: int  # the number of its first line
    is_plain: bool  # pyarrow reads its quotes rightly

    @property
    def has_quotes(self) -> bool:
        quote = self.layout.dialect.quote
        return bool(quote) and quote in self.text

    def columns(self, places: Sequence[int]) -> list[pa.Array]:
        """Some columns as trimmed text, with NULLs and without the empty rows."""
        columns = self._plain_columns(places) if self.is_plain else None
        if columns is None:
            dialect, width = self.layout.dialect, self.layout.width
            rows = (fields for _, fields in self._rows())
            if dialect.escape != dialect.quote:
                rows = (list(map(dialect.requoted, fields)) for fields in rows)
            text = b"".join(dialect.delim.join(fields) + b"\n" for fields in rows)
            columns = self._parse(text, width, places, ignore_empty_lines=False)
        return columns

    def line_of(self, row: int, place: int) -> int:
        """The line of the file on which a value starts."""
        start, fields = next(islice(self._rows(), row, None))
        return self._line_at(start) + count_lines(b",".join(fields[:place]))

    def _plain_columns(self, places: Sequence[int]) -> list[pa.Array] | None:
        """None if the rows need tidying one by one."""
        layout, dialect = self.layout, self.layout.dialect
        wanted = [*places, *range(layout.width, layout.fields)]
        skips_blanks = self.options.skip_empty_rows or layout.width > 1
        try:
            columns = self._parse(self.text, layout.fields, wanted, skips_blanks)
        except pa.ArrowInvalid:
            return None
        is_empty = np.ones(len(columns[0]), bool)
        for index, column in enumerate(columns):
            if _is_padded(column, dialect.padding):
                if self.options.nullstr != ("",) or self._may_quote_padding():
                    return None
                trimmed = pc.ascii_trim(column, dialect.padding.decode())
                is_blank = pc.and_(pc.equal(trimmed, ""), pc.not_equal(column, ""))
                column = columns[index] = pc.if_else(is_blank, None, trimmed)
            if index >= len(places) and column.null_count < len(column):
                return None
            if is_empty.any():
                offsets, _ = parts(column)
                is_empty &= offsets[1:] == offsets[:-1]
        if self.options.skip_empty_rows and is_empty.any() and self._may_have_empty_rows():
            return None
        return columns[: len(places)]

    def _may_quote_padding(self) -> bool:
        quote, spaces = self.layout.dialect.quote, self.layout.dialect.padding
        if not self.has_quotes:
            return False
        return any(
            b"%c%s" % (s, quote) in self.text or b"%s%c" % (quote, s) in self.text for s in spaces
        )

    def _may_have_empty_rows(self) -> bool:
        dialect = self.layout.dialect
        marks = re.escape(dialect.delim + dialect.quote + dialect.padding)
        feeds = b"\n" + self.text.replace(b"\r", b"\n")
        return bool(re.search(b"\n[%s]++\n" % marks, feeds))

    def _parse(
        self, text: bytes, fields: int, places: Sequence[int], ignore_empty_lines: bool
    ) -> list[pa.Array]:
        dialect, names = self.layout.dialect, [str(place) for place in range(fields)]
        if not text:
            return [pa.array([], pa.string()) for _ in places]
        if text.startswith(codecs.BOM_UTF8):  # part of a value here, but pyarrow would drop it
            text = codecs.BOM_UTF8 + text
        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=dialect.delim.decode(),
                quote_char=dialect.quote.decode() or False,
                newlines_in_values=True,
                ignore_empty_lines=ignore_empty_lines,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in places],
                null_values=list(self.options.nullstr),
                strings_can_be_null=True,
                quoted_strings_can_be_null=self.options.allow_quoted_nulls,
            ),
        )
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _rows(self) -> Iterator[tuple[int, list[bytes]]]:
        """The rows that count, each with a field for every column."""
        width, options = self.layout.width, self.options
        empty = {b""}
        if width > 1 and options.allow_quoted_nulls:
            empty.add(2 * self.layout.dialect.quote)
        for start, fields in self.layout.dialect.rows(self.text):
            is_empty = empty.issuperset(fields)
            if is_empty and (options.skip_empty_rows or (width > 1 and fields == [b""])):
                continue
            if len(fields) != width:
                is_short = len(fields) < width and not (options.null_padding or is_empty)
                if is_short or not empty.issuperset(fields[width:]):
                    raise self._ragged(start, len(fields))
                null = next(iter(options.nullstr), "").encode()
                fields = fields[:width] + [null] * (width - len(fields))
            yield start, fields

    def _ragged(self, start: int, count: int) -> DataError:
        width, delim = self.layout.width, self.layout.dialect.delim.decode()
        remedy = "To fill short rows with NULL, pass null_padding=true"
        if count > width:
            remedy = f"A value that holds {delim!r} needs quotes"
        return DataError(
            f"Line {self._line_at(start):,} of {self.name} has {count} field{'s' * (count != 1)}, "
            f"but should have {width}. {remedy}; delim and skip say where the table is."
        )

    def _line_at(self, offset: int) -> int:
        return self.line + count_lines(self.text[:offset])


def blocks_of(file: InputFile, layout: Layout, options: CsvOptions) -> Generator[Block, None, None]:
    rest, line, dialect = b"", 1, layout.dialect
    with closing(lines_of(file, options.encoding)) as pieces:
        for piece in pieces:
            if line <= layout.skipped:
                lines = piece.splitlines(keepends=True)
                above = min(len(lines), layout.skipped + 1 - line)
                line, piece = line + above, b"".join(lines[above:])
            text = rest + piece
            end, is_plain = dialect.whole_rows(text)
            text, rest = text[:end], text[end:]
            if text:
                yield Block(file.name, layout, options, text, line, is_plain)
                line += count_lines(text)
            if len(rest) > MAX_ROW_BYTES or (rest and not text and not dialect.is_unfinished(rest)):
                break
    if rest:
        raise quoting_error(file.name, line, dialect, rest)


def _is_padded(column: pa.Array, padding: bytes) -> bool:
    offsets, codes = parts(column)
    if not padding or not len(codes) or codes.min() > ord(" "):
        return False
    edges = np.concatenate([codes.take(offsets[:-1], mode="clip"), codes.take(offsets[1:] - 1)])
    return any((edges == space).any() for space in padding)
