"""Reading a result for display, and what IPython shows for it."""

import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from nunatak.drawing.wording import count
from nunatak.notebook.grid import SHOWN_ROWS, Grid
from nunatak.session.outcome import Outcome
from nunatak_sql.arrow import sql_type
from nunatak_sql.errors import Error, ProgrammingError
from nunatak_sql.types import SqlType

# A result that is only displayed is read until it passes either.
MOST_ROWS = 100_000
MOST_BYTES = 32 * 2**20

# An Arrow table takes no attributes and has no hash, so its description is kept by its id.
_described: dict[int, tuple[Sequence[SqlType], list[str]]] = {}


class LargeResult:
    """A displayed result whose other rows are unread. Using it as an Arrow table reads them."""

    def __init__(self, outcome: Outcome, batches: list[pa.RecordBatch], seconds: float) -> None:
        self._outcome: Outcome | None = outcome
        self._batches = batches
        self._table: pa.Table | None = None
        self.schema = outcome.schema
        read = pa.Table.from_batches(batches, outcome.schema)
        size = f"first {min(read.num_rows, SHOWN_ROWS)} of at least {read.num_rows:,} rows"
        notes = [size, *_costs(outcome, seconds), "the rest is unread"]
        self._grid = Grid(read, outcome.types, notes)

    def _release(self) -> None:
        """End the query, which may hold as much memory as any other."""
        outcome, self._outcome, self._batches = self._outcome, None, []
        if outcome is not None:
            outcome.close()

    def _whole(self) -> pa.Table:
        if self._table is None:
            if self._outcome is None:
                raise ProgrammingError(
                    "Only the first rows of this result were read, and its query has ended. "
                    "To keep all its rows, run it as `%%nunatak name <<`."
                )
            try:
                self._table = pa.Table.from_batches([*self._batches, *self._outcome], self.schema)
            finally:
                self._release()  # or a second try, after an interrupt, would lack rows
        return self._table

    def __getattr__(self, name: str) -> Any:
        # IPython probes for many attributes, and that must not read the rows.
        if name.startswith("_") or not hasattr(pa.Table, name):
            raise AttributeError(name)
        return getattr(self._whole(), name)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._whole().__arrow_c_stream__(requested_schema)

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        return self._whole().__array__(*arguments, **options)

    def __eq__(self, other: object) -> bool:
        return bool(self._whole() == (other._whole() if isinstance(other, LargeResult) else other))

    def __reduce__(self) -> Any:
        return self._whole().__reduce__()

    def __getitem__(self, key: Any) -> Any:
        return self._whole()[key]

    def __iter__(self) -> Iterator[Any]:
        yield from self._whole()

    def __len__(self) -> int:
        return len(self._whole())

    def __repr__(self) -> str:
        return self._grid.text()

    def _repr_html_(self) -> str:
        return self._grid.html()


def read_result(
    outcome: Outcome, whole: bool, started: float, on_first: Callable[[Grid], None]
) -> pa.Table | LargeResult:
    """`on_first` gets the first rows while the others are still to come."""
    batches: list[pa.RecordBatch] = []
    rows = size = 0
    try:
        if whole:
            outcome.settle()
        for batch in outcome:
            batches.append(batch)
            if whole:
                continue
            if rows < SHOWN_ROWS:
                on_first(Grid(pa.Table.from_batches(batches), outcome.types, ["the first rows"]))
            rows += batch.num_rows
            size += batch.nbytes
            if rows > MOST_ROWS or size > MOST_BYTES:
                return LargeResult(outcome, batches, time.perf_counter() - started)
    except BaseException:
        outcome.close()
        raise
    table = pa.Table.from_batches(batches, outcome.schema)
    written = outcome.written
    tally = _tally(table) if written is None else f"{count(written, 'row')} affected"
    _described[id(table)] = outcome.types, [tally, *_costs(outcome, time.perf_counter() - started)]
    weakref.finalize(table, _described.pop, id(table))
    return table


def table_bundle(table: pa.Table) -> dict[str, str]:
    """What a magic gave has its cost beneath it. Other tables keep Arrow's own plain text."""
    if description := _described.get(id(table)):
        grid = Grid(table, *description)
        return {"text/html": grid.html(), "text/plain": grid.text()}
    try:
        types = [sql_type(field) for field in table.schema]
    except Error:
        return {}
    return {"text/html": Grid(table, types, [_tally(table)]).html()}


def _tally(table: pa.Table) -> str:
    rows = count(table.num_rows, "row")
    return f"first {SHOWN_ROWS} of {rows}" if table.num_rows > SHOWN_ROWS else rows


def _costs(outcome: Outcome, seconds: float) -> list[str]:
    costs = [f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"]
    if total := outcome.metrics.files_total:
        costs.append(f"{total - outcome.metrics.files_read:,} of {count(total, 'file')} skipped")
    return costs
