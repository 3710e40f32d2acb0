"""Writing a result as CSV or JSON, a batch at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.files.text import as_text, is_number, json_objects
from nunatak.terminal import printable
from nunatak_sql.errors import ProgrammingError

_BATCH_BYTES = 16 * 2**20  # text can be many times larger, and one array holds 2 GB of it
# Spreadsheets skip leading space, and some take the full-width signs too.
_FORMULA = r"^(?:[\t\r\n]|[\s\p{Z}]*[=+\-@＝＋－＠])"


@dataclass(frozen=True, slots=True)
class CsvStyle:
    header: bool = True
    delimiter: str = ","
    quote: str = '"'
    escape: str | None = None  # None doubles the quote
    null: str = ""
    newline: str = "\n"
    force_quote: Collection[str] = ()  # names of columns
    escape_formulas: bool = False
    quote_spaces: bool = False  # at the ends of a value, where a reader may trim them

    def __post_init__(self) -> None:
        if not self.delimiter or len(self.quote) != 1 or len(self.escape or self.quote) != 1:
            raise ProgrammingError(
                "CSV needs a delimiter, and one character each for the quote and the escape."
            )
        if self.newline not in ("\n", "\r\n", "\r"):
            raise ProgrammingError(r"A line of CSV ends with '\n', '\r\n' or '\r'.")
        marks = {self.quote, self.escape or self.quote, "\r", "\n"}
        if marks & set(self.delimiter + self.null) or self.delimiter in self.null:
            raise ProgrammingError(
                "The delimiter, the quote, the line break and the text for NULL must not "
                "contain one another, or the file could not be read back."
            )


def write_csv(
    reader: pa.RecordBatchReader,
    output: BinaryIO,
    style: CsvStyle | None = None,
    to_terminal: bool = False,
) -> int:
    """Gives the number of rows. Text that looks like NULL is quoted, and NULL never is."""
    style = style or CsvStyle()
    names = reader.schema.names
    wanted = {name.lower() for name in style.force_quote}
    if unknown := wanted - {name.lower() for name in names}:
        raise ProgrammingError(f'FORCE_QUOTE names "{min(unknown)}", which is not a column.')
    forced = [name.lower() in wanted for name in names]
    is_alone = len(names) == 1

    def write(fields: list[pa.Array]) -> None:
        lines = pc.binary_join_element_wise(*fields, style.delimiter)
        if to_terminal:
            lines = pa.array(map(printable, lines.to_pylist()), pa.string())
        output.write(_joined(lines, "", style.newline))

    if style.header:
        write([_csv_field(pa.array([name]), style, False, is_alone) for name in names])
    count = 0
    for batch in _batches(reader):
        pairs = zip(batch.columns, forced, strict=True)
        write([_csv_field(column, style, is_forced, is_alone) for column, is_forced in pairs])
        count += batch.num_rows
    return count


def _csv_field(column: pa.Array, style: CsvStyle, is_forced: bool, is_alone: bool) -> pa.Array:
    text = as_text(column)
    marks = {*style.delimiter, style.quote, "\r", "\n"}
    if is_alone:  # no delimiter shows, so a reader would take any of these for it
        marks |= {",", ";", "\t", "|"}
    if style.escape_formulas:
        marks |= {",", ";", "\t"}  # a spreadsheet may split the line at any of them
        if not is_number(column.type):
            text = pc.replace_substring_regex(text, _FORMULA, r"'\0", max_replacements=1)
    content = b"" if (buffer := text.buffers()[2]) is None else buffer.to_pybytes()
    needs_quotes = text.is_valid() if is_forced else pc.equal(text, style.null)
    for mark in marks:
        if mark.encode() in content:  # far quicker than a search of each value
            needs_quotes = pc.or_(needs_quotes, pc.match_substring(text, mark))
    if style.quote_spaces and (b" " in content or b"\t" in content):
        needs_quotes = pc.or_(needs_quotes, pc.not_equal(text, pc.ascii_trim(text, " \t")))
    if needs_quotes.true_count:
        escape, inner = style.escape or style.quote, text.filter(needs_quotes)
        for mark in dict.fromkeys((escape, style.quote)):
            inner = pc.replace_substring(inner, mark, escape + mark)
        quoted = pc.binary_join_element_wise(style.quote, inner, style.quote, "")
        text = pc.replace_with_mask(text, needs_quotes, quoted)
    return text.fill_null(style.null)


def write_json(reader: pa.RecordBatchReader, output: BinaryIO, array: bool = False) -> int:
    """An object to a line, with `array` inside one array. Gives the number of rows."""
    names = distinct_names(reader.schema, "JSON")
    count = 0
    for batch in _batches(reader):
        lines = json_objects(names, batch.columns)
        if array:
            text = _joined(lines, ",\n", "")
            output.write(text if count else b"[" + text[1:])
        else:
            output.write(_joined(lines, "", "\n"))
        count += batch.num_rows
    if array:
        output.write(b"\n]\n" if count else b"[]\n")
    return count


def distinct_names(schema: pa.Schema, format_name: str) -> list[str]:
    names: list[str] = schema.names
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ProgrammingError(
            f'{format_name} cannot hold two columns named "{repeated}". Rename one with AS.'
        )
    return names


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    for batch in reader:
        step = max(1, batch.num_rows // (1 + batch.nbytes // _BATCH_BYTES))
        for start in range(0, batch.num_rows, step):
            yield batch.slice(start, step)


def _joined(lines: pa.Array, before: str, after: str) -> bytes:
    whole = pc.binary_join_element_wise(before, lines, after, "")
    size = pc.sum(pc.binary_length(whole)).as_py()
    content: bytes = whole.buffers()[2][:size].to_pybytes()
    return content
