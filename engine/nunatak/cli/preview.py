"""The first rows of a result, cut to fit a screen."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from rich import box
from rich.cells import cell_len
from rich.console import Group
from rich.table import Table
from rich.text import Text

from nunatak.drawing.wording import count
from nunatak.files.text import as_text, is_number
from nunatak.session.outcome import Outcome
from nunatak.terminal import printable

_NARROWEST = 16  # rather than cut values shorter than this, columns are left out
_FRAME = 3  # a column's padding and its rule


class _Column(NamedTuple):
    name: str
    type: str
    cells: list[str | None]
    is_number: bool

    def width(self, limit: int) -> int:
        values = max((cell_len("NULL" if c is None else c) for c in self.cells), default=1)
        heading = max(cell_len(self.name), min(cell_len(self.type), _NARROWEST))
        whole = values if self.is_number else 1  # part of a number would read as another number
        return max(min(max(values, heading), limit), whole)


def preview(outcome: Outcome, max_rows: int, width: int) -> Group:
    """Stops the query once it is known that there are more than `max_rows` rows."""
    batches, rows = [], 0
    with closing(outcome):
        for batch in outcome:
            batches.append(batch.slice(0, max_rows - rows))
            rows += batch.num_rows
            if rows > max_rows:
                break
    columns = [
        _Column(
            printable(field.name),
            printable(str(type).lower()),
            [cell for batch in batches for cell in _cells(batch.column(position), width)],
            is_number(field.type),
        )
        for position, (field, type) in enumerate(zip(outcome.schema, outcome.types, strict=True))
    ]
    widths = _fit(columns, width)
    notes = [count(rows, "row")]
    if rows > max_rows:
        notes = [f"First {count(max_rows, 'row')} (.maxrows shows more)"]
    if len(widths) < len(columns):
        notes.append(f"{len(widths)} of {len(columns):,} columns (.mode line shows all)")
    return Group(_table(columns, widths), Text(", ".join(notes), "dim"))


def _cells(column: pa.Array, width: int) -> list[str | None]:
    texts = pc.utf8_slice_codeunits(as_text(column), 0, 4 * width).to_pylist()
    return [text and printable(text) for text in texts]


def _fit(columns: Sequence[_Column], screen: int) -> list[int]:
    """The widths of as many of the first columns as fit, with the widest cut alike."""

    def fits(widths: Sequence[int]) -> bool:
        return sum(widths) + _FRAME * len(widths) < screen

    least = [column.width(_NARROWEST) for column in columns[:screen]]
    while len(least) > 1 and not fits(least):
        least.pop()
    most = [column.width(screen) for column in columns[: len(least)]]
    for limit in range(screen, _NARROWEST, -1):
        if fits(widths := [max(a, min(b, limit)) for a, b in zip(least, most, strict=True)]):
            return widths
    return least


def _table(columns: Sequence[_Column], widths: Sequence[int]) -> Table:
    table = Table(box=box.SQUARE, header_style="", border_style="dim")
    shown = columns[: len(widths)]
    for column, width in zip(shown, widths, strict=True):
        table.add_column(
            Text.assemble((column.name, "bold"), "\n", (column.type, "dim")),
            justify="right" if column.is_number else "left",
            width=width,
            no_wrap=True,
        )
    for row in zip(*(column.cells for column in shown), strict=True):
        table.add_row(*(Text("NULL", "dim italic") if c is None else Text(c) for c in row))
    return table
