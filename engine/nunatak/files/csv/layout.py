"""Finds a file's delimiter, the lines above its table, and its header."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import islice, pairwise
from typing import NamedTuple

from nunatak.files.csv.decoding import MAX_ROW_BYTES, count_lines, lines_of
from nunatak.files.csv.dialect import Dialect
from nunatak.files.csv.options import CsvOptions
from nunatak.files.format import InputFile
from nunatak_sql.errors import DataError
from nunatak_sql.records import record

_DELIMITERS = "\t;,|"  # on a tie, the one that values are least likely to hold
_HEAD_BYTES, _HEAD_ROWS, _MAX_TITLE_ROWS = 2**16, 200, 50
_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[,;\t]*(?:\r\n|\n|\r)', re.IGNORECASE)
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\n|\r)")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_VALUE = re.compile(
    rf"true|false|[-+−(]?[.,]?\d[-+\d\s.,:/'’)]*(?:e[-+]?\d+|t\d[-+\d:.]*z?|z|utc|[ap]m)?"
    rf"|(?:\d\d?[- ]{_MONTH}|{_MONTH} \d\d?),?[- ]\d[\d :]*",
    re.IGNORECASE,
)


@record(slots=True, eq=False)
class Layout:
    dialect: Dialect
    skipped: int  # lines above the first row of data
    header: tuple[str, ...] | None
    width: int  # the number of columns; 0 in an empty file
    fields: int  # of a usual row, which may end with delimiters
    is_exported: bool = False  # it starts as a database writes it, and as a spreadsheet does not


class _Row(NamedTuple):
    line: int  # from 0
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def used(self) -> int:
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)

    @property
    def values(self) -> list[int]:
        """The places of the cells that look like data rather than names."""
        return [index for index, cell in enumerate(self.cells) if _VALUE.fullmatch(cell)]


def find_layout(file: InputFile, options: CsvOptions, expected: Sequence[str] | None) -> Layout:
    """`expected` are the names of the columns, if the statement gives them all."""
    with closing(lines_of(file, options.encoding)) as pieces:
        skipped, delim, text = 0, options.delim, next(pieces, b"")
        if declared := _SEP_LINE.match(text):
            skipped, delim, text = 1, delim or declared[1].decode(), text[declared.end() :]
        while text and skipped < (options.skip or 0):
            lines = _LINE.findall(text)
            count = min(len(lines), (options.skip or 0) - skipped)
            skipped, text = skipped + count, b"".join(lines[count:]) or next(pieces, b"")
        while True:
            dialect, rows, rest = _best_reading(text, delim, options, expected)
            has_rows = any(row.filled for row in rows[:-1])
            if has_rows or len(text) > MAX_ROW_BYTES or not (more := b"".join(islice(pieces, 8))):
                break
            text += more
    end = rows.pop().line
    filled = [row for row in rows if row.filled]
    if not filled:
        if rest:
            raise quoting_error(file.name, skipped + end + 1, dialect, rest)
        return Layout(dialect, skipped, None, len(expected or ()), len(expected or ()))
    if options.skip is None and options.auto_detect:
        filled = filled[_title_rows(file.name, skipped, filled, options, expected) :]
    top, body = filled[0], filled[1:]
    has_header = options.header
    if has_header is None:
        has_header = options.auto_detect and _is_header(file.name, top, body, expected)
    width = max(top.used, min(len(top.cells), max((row.used for row in body), default=0)))
    if not has_header:
        width = len(expected) if expected else len(top.cells)
        if options.null_padding and not expected:
            width = max(row.used for row in filled)
    elif expected and width < len(expected) <= len(top.cells):
        width = len(expected)
    fields = max(width, _usual_width(body or filled))
    if not has_header:
        is_first = options.skip_empty_rows or any(row.filled for row in rows if row.line < top.line)
        return Layout(dialect, skipped + (top.line if is_first else 0), None, width, fields)
    below = next((row.line for row in rows if row.line > top.line), end)
    is_exported = skipped + top.line == 0 and _starts_plainly(text, dialect, top, options)
    return Layout(dialect, skipped + below, tuple(top.cells[:width]), width, fields, is_exported)


def _starts_plainly(text: bytes, dialect: Dialect, header: _Row, options: CsvOptions) -> bool:
    """Whether the header has a usual delimiter, no needless quotes or spaces, and a bare LF."""
    if not all(header.cells) or not (options.delim or dialect.delim in b",\t"):
        return False
    _, fields = next(dialect.rows(text))
    marks = set(dialect.delim + dialect.quote + b"\r\n")
    for field in fields:
        name = dialect.unquoted(field)
        if name != field and name == name.strip() and marks.isdisjoint(name):
            return False
    return text.startswith(dialect.delim.join(fields) + b"\n")


def quoting_error(name: str, line: int, dialect: Dialect, text: bytes) -> DataError:
    fault = "is never closed" if dialect.is_unfinished(text) else "does not end at a delimiter"
    return DataError(
        f"Line {line:,} of {name} has a quoted value that {fault}. If quotes are ordinary "
        "characters in this file, pass quote=''; if a backslash escapes them, pass escape='\\'."
    )


def _best_reading(
    text: bytes, delim: str | None, options: CsvOptions, expected: Sequence[str] | None
) -> tuple[Dialect, list[_Row], bytes]:
    """The dialect; its first rows and an empty one after them; and the text it cannot read."""
    marks = (options.quote, options.escape, options.comment)
    delimiters = delim or [mark for mark in _DELIMITERS if mark not in marks]
    if not delim and not options.auto_detect:
        delimiters = ","
    escapes = [options.escape or ""]
    if options.escape is None and options.quote and b"\\" + options.quote.encode() in text:
        escapes.append("\\")
    readings = []
    for mark in delimiters:
        dialects = [Dialect(mark, options.quote, e, options.comment, options.trim) for e in escapes]
        dialect = max(dialects, key=lambda d: d.whole_rows(text)[0]) if escapes[1:] else dialects[0]
        readings.append((dialect, *_first_rows(text, dialect)))

    def merit(reading: tuple[Dialect, list[_Row], bytes]) -> tuple[bool, float, float, bool]:
        dialect, rows, _ = reading
        filled = [row for row in rows if row.filled]
        width = _usual_width(filled)
        share = sum(len(row.cells) == width for row in filled) / max(1, len(filled))
        is_wanted = expected is not None and width == len(expected) and share > 0.5
        if width > 1 and (share >= 0.5 or len(filled[0].cells) > 1):
            values = sum(len(row.values) / len(row.cells) for row in filled[:10])
            return is_wanted, share, values, False
        # One column, unless some delimiter does better.
        has_table = width > 2 and share * len(filled) > 1
        return is_wanted, share * has_table, (width == 1) * len(filled), dialect.delim == b","

    return max(readings, key=merit)


def _first_rows(text: bytes, dialect: Dialect) -> tuple[list[_Row], bytes]:
    cut = text.find(b"\n", _HEAD_BYTES) + 1 or len(text)
    end, _ = dialect.whole_rows(text[:cut])
    if end < cut and dialect.is_unfinished(text[end:cut]):
        end, _ = dialect.whole_rows(text)
    rows, line, previous = [], 0, 0
    for start, fields in islice(dialect.rows(text[:end]), _HEAD_ROWS + 1):
        line, previous = line + len(_LINE.findall(text, previous, start)), start
        rows.append(_Row(line, [dialect.unquoted(field).decode().strip() for field in fields]))
    last = rows.pop().line if len(rows) > _HEAD_ROWS else count_lines(text[:end])
    return [*rows, _Row(last, [])], text[end:]


def _usual_width(rows: Sequence[_Row]) -> int:
    """The most common number of fields above 1. Wide rows weigh more, since titles are narrow."""
    counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(counts, key=lambda width: counts[width] * width, default=1)


def _title_rows(
    name: str, skipped: int, rows: list[_Row], options: CsvOptions, expected: Sequence[str] | None
) -> int:
    """How many of the rows stand above the table. Dropping one takes evidence."""
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS] if expected else ()):
        if _folded(row.cells[: row.used]) == _folded(expected or ()):
            return index
        if row.used == len(expected or ()) and row.values:
            break
    if options.header is False or options.null_padding:
        return 0
    width = max(row.used for row in rows if len(row.cells) <= _usual_width(rows))
    first, index = rows[0], _first_full_row(rows[:_MAX_TITLE_ROWS], width)
    if index == 0 or (first.values and len(first.cells) >= width):
        return 0
    above, top, body = rows[:index], rows[index], rows[index + 1 :]
    is_narrow = len(first.cells) < width
    is_title = first.used == 1 and " " in first.cells[0]
    is_apart = top.line > above[-1].line + 1 or all(row.cells[0][:1] == "#" for row in above)
    has_names = not top.values or _are_years(top)
    heads_values = has_names and any(row.values for row in body)
    if width == 1:
        return index if is_title and is_apart and heads_values else 0
    if is_apart and (is_narrow or is_title):
        return index
    # Rows that start with a value, or fill the cells of a header, may belong to the table.
    may_be_table = 1 < first.used == first.filled and not is_apart and ":" not in first.cells[0]
    may_be_table |= width <= 3 and first.used == 1 and not (is_narrow or is_title or is_apart)
    may_be_table |= any(row.values and (0 in row.values or row.used > 2) for row in above)
    if not may_be_table and (heads_values or (has_names and is_narrow and width > 2)):
        return index
    if not has_names and (is_narrow or not is_title):
        return 0
    raise DataError(
        f"It is ambiguous whether the table in {name} starts on line {skipped + first.line + 1} "
        f"or, below a title, on line {skipped + top.line + 1}. Pass skip={skipped + first.line} "
        f"or skip={skipped + top.line}; for a file of one column, pass a delim that it lacks."
    )


def _first_full_row(rows: list[_Row], width: int) -> int:
    def is_full(row: _Row) -> bool:
        return row.filled > (width + 1) // 2 and (len(row.cells) >= width or row.filled > 2)

    if width <= 2 and rows[0].used == 1 and " " in rows[0].cells[0]:
        # In so narrow a table, a detail such as "Exported,2024-01-31" fills its row.
        for index, (above, row) in enumerate(pairwise(rows[:10]), 1):
            is_apart = row.line > above.line + 1 or above.cells[0][:1] == "#" != row.cells[0][:1]
            if is_apart and row.filled == width and not row.values:
                return index
    return next((index for index, row in enumerate(rows) if is_full(row)), 0)


def _is_header(name: str, top: _Row, body: list[_Row], expected: Sequence[str] | None) -> bool:
    if expected and len(set(_folded(top.cells)) & set(_folded(expected))) * 2 >= len(expected):
        return True
    values = top.values
    if not values and not expected:
        return True
    below = Counter(index for row in body for index in row.values)
    labels = [
        index
        for index, count in below.items()
        if index < len(top.cells) and top.cells[index] and index not in values
        if count == sum(index < len(row.cells) and bool(row.cells[index]) for row in body)
    ]
    if not expected:
        if _are_years(top) or len(labels) > len(values):
            return True
        if not labels:
            return False
    elif values:
        return _are_years(top)
    elif labels:
        return True
    raise DataError(
        f"It is ambiguous whether the first row of {name} holds names or data. "
        "Pass header=true or header=false."
    )


def _are_years(row: _Row) -> bool:
    """Whether it is like `country,2022,2023`."""
    cells = [row.cells[index] for index in row.values]
    if len(cells) < 2 or not all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells):
        return False
    return 0 not in row.values and all(int(b) - int(a) == 1 for a, b in pairwise(cells))


def _folded(names: Sequence[str]) -> list[str]:
    return [name.lower() for name in names]
