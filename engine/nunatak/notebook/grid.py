"""The first rows of a result as a table, in HTML and in plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.files.text import as_text, is_number
from nunatak.terminal import printable
from nunatak_sql.errors import Error
from nunatak_sql.types import VARCHAR, SqlType

SHOWN_ROWS = 25
_SHOWN_COLUMNS = 100
_CELL_CHARACTERS = 100
_LONE_CHARACTERS = 10_000  # for a result that is one string, such as SHOW CREATE TABLE's
_TYPE_CHARACTERS = 40

# Styles are inline, and greys translucent, so that the table suits any theme and restyles nothing.
FAINT = "opacity:.7;font-weight:normal;font-size:.85em"
_CELL = "padding:.25em .7em;white-space:pre;border:0;border-bottom:1px solid rgba(128,128,128,.25)"
_HEAD = f"{_CELL};border-bottom-color:rgb(128,128,128);vertical-align:bottom"
_TABLE = (
    "border-collapse:collapse;margin:0;width:auto;table-layout:auto;color:inherit;"
    "font-variant-numeric:tabular-nums"
)


@dataclass(frozen=True, slots=True)
class _Column:
    name: str
    type: str
    is_number: bool
    cells: list[str | None]


class Grid:
    """All its text is printable, and is cut to a length that fits a screen."""

    def __init__(self, rows: pa.Table, types: Sequence[SqlType], notes: Sequence[str]) -> None:
        head = rows.slice(0, SHOWN_ROWS)
        parts = zip(head.column_names[:_SHOWN_COLUMNS], types, head.columns, strict=False)
        self._columns = [_column(*each, is_lone=rows.shape == (1, 1)) for each in parts]
        if rows.num_columns > _SHOWN_COLUMNS:
            notes = [*notes, f"first {_SHOWN_COLUMNS} of {rows.num_columns:,} columns"]
        self._footer = " · ".join(notes)

    def html(self) -> str:
        head = "".join(
            f'<th style="{_HEAD};{_alignment(column)}">{escape(column.name)}<br>'
            f'<span style="{FAINT}">{escape(column.type)}</span></th>'
            for column in self._columns
        )
        cells = ([_html_cell(column, cell) for cell in column.cells] for column in self._columns)
        body = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True))
        # The classes keep MathJax from reading text between dollar signs as a formula.
        return (
            '<div class="nunatak-result tex2jax_ignore mathjax_ignore">'
            f'<div style="overflow-x:auto"><table style="{_TABLE}">'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
            f'<div style="{FAINT};padding:.4em .7em">{escape(self._footer)}</div></div>'
        )

    def text(self) -> str:
        from rich.cells import cell_len

        padded = []
        for column in self._columns:
            cells = [column.name, column.type, *("NULL" if c is None else c for c in column.cells)]
            width = max(cell_len(line) for cell in cells for line in cell.split("\n"))
            gaps = ((cell, " " * (width - cell_len(cell))) for cell in cells)
            padded.append([gap + cell if column.is_number else cell + gap for cell, gap in gaps])
            padded[-1].insert(2, "─" * width)
        lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        return "\n".join([*lines, self._footer])


def _column(name: str, type: SqlType, values: pa.ChunkedArray, is_lone: bool) -> _Column:
    texts = [text for chunk in values.chunks for text in _texts(chunk)]
    is_document = is_lone and type == VARCHAR
    most = _LONE_CHARACTERS if is_document else _CELL_CHARACTERS
    cells = [None if text is None else _cut(text, most, lines=is_document) for text in texts]
    shown_type = _cut(str(type), _TYPE_CHARACTERS)
    return _Column(_cut(name, _CELL_CHARACTERS), shown_type, is_number(values.type), cells)


def _texts(values: pa.Array) -> list[str | None]:
    try:
        return list(as_text(_shortened(values)).to_pylist())
    except (
        Error,
        ValueError,
        pa.ArrowException,
    ):  # one such value should not hide the whole result
        if len(values) == 1:
            return ["(cannot be shown; cast it to VARCHAR)"]
        return [text for at in range(len(values)) for text in _texts(values.slice(at, 1))]


def _shortened(values: pa.Array) -> pa.Array:
    """Spelling a long blob or list takes time, and its end would be cut anyway."""
    if pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
        return pc.binary_slice(values, 0, _CELL_CHARACTERS + 1)
    if pa.types.is_list(values.type) and is_number(values.type.value_type):
        return pc.list_slice(values, 0, _CELL_CHARACTERS)
    return values


def _cut(text: str, most: int, lines: bool = False) -> str:
    return printable(text if len(text) <= most else f"{text[: most - 1]}…", lines)


def _alignment(column: _Column) -> str:
    return f"text-align:{'right' if column.is_number else 'left'}"


def _html_cell(column: _Column, cell: str | None) -> str:
    content = '<i style="opacity:.55">NULL</i>' if cell is None else escape(cell)
    return f'<td style="{_CELL};{_alignment(column)}">{content}</td>'
