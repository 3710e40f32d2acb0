"""What a statement gives back, in the forms that the front ends ask for."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from nunatak.execution.control import refuse_reentry
from nunatak.execution.metrics import Metrics
from nunatak.files.sampling import SampleTooSmallError
from nunatak.session.faults import translating
from nunatak.session.python_values import to_python
from nunatak_sql import types
from nunatak_sql.arrow import result_schema
from nunatak_sql.errors import DataError, Error, QueryInterruptedError
from nunatak_sql.types import SqlType

if TYPE_CHECKING:
    from nunatak.execution.explain import Explanation

_HELD_ROWS, _HELD_BYTES = 100_000, 32 * 2**20  # of a result that may have to start over

_own_readers: weakref.WeakSet[pa.RecordBatchReader] = weakref.WeakSet()


def is_own_stream(data: object) -> bool:
    """Whether reading the data runs one of our queries."""
    return isinstance(data, pa.RecordBatchReader) and data in _own_readers


class Outcome:
    """A result that is computed as it is read, once.

    After a failure every further read fails too, so that part of a result never passes for all.
    """

    def __init__(
        self,
        schema: pa.Schema,
        types: Sequence[SqlType],
        batches: Iterable[pa.RecordBatch],
        metrics: Metrics | None = None,
    ) -> None:
        self.schema = schema
        self.types = types
        self.metrics = metrics or Metrics()
        self.has_rows = True  # as opposed to a count or an acknowledgement
        self.written: int | None = None
        self.explanation: Explanation | None = None
        self.again: Callable[[], Outcome] | None = None  # with types from every row of its files
        self.may_widen = False  # those types may differ
        self._batches = iter(batches)
        self._ahead: deque[pa.RecordBatch] = deque()
        self._is_begun = False  # a reader knows the types
        self._failure: Error | None = None
        self._finish: Callable[[], object] = lambda: None

    def afterwards(self, action: Callable[[], None]) -> None:
        """Call `action` once, when the result has been read, has failed or is given up."""
        self._finish = weakref.finalize(self, action)

    @property
    def is_shown(self) -> bool:
        """Whether a person who ran the statement wants to see its result."""
        return self.has_rows or self.written is not None

    def __iter__(self) -> Outcome:
        return self

    def __next__(self) -> pa.RecordBatch:
        if self._failure is not None:
            raise self._failure
        self.start()
        self._is_begun = True
        if not self._ahead:
            raise StopIteration
        return self._ahead.popleft()

    def _compute(self) -> pa.RecordBatch | None:
        try:
            refuse_reentry()  # as when a registered generator reads one of our streams
            with translating():
                return next(self._batches, None)
        except BaseException as error:
            stopped = QueryInterruptedError("The query was interrupted.")
            self._failure = error if isinstance(error, Error) else stopped
            self._finish()
            raise

    def start(self) -> None:
        """Compute the first batch, so that most errors are raised now."""
        if self._failure is not None:
            raise self._failure
        if not self._ahead:
            self._advance()

    def _advance(self) -> bool:
        try:
            batch = self._compute()
        except SampleTooSmallError:
            if self._is_begun or not self._start_over():
                raise
            batch = self._compute()
        if batch is None:
            self._finish()
            return False
        self._ahead.append(batch)
        return True

    def _start_over(self) -> bool:
        """Only this statement is run again, and it is one that writes nothing."""
        again, self.again, self.may_widen = self.again, None, False
        if again is None:
            return False
        self.close()
        self._ahead.clear()
        self._failure = QueryInterruptedError("The query failed when it started over.")
        other = again()
        self.schema, self.types, self.metrics = other.schema, other.types, other.metrics
        self._batches, self._finish, self._failure = other, other.close, None
        return True

    def settle(self) -> None:
        """Make the types final, for a reader that cannot take rows back.

        A small result proves them by ending. A large one costs a look at every row of its files.
        """
        rows = size = 0
        while self.may_widen and not self._is_begun and self._failure is None and self._advance():
            rows, size = rows + self._ahead[-1].num_rows, size + self._ahead[-1].nbytes
            if rows > _HELD_ROWS or size > _HELD_BYTES:
                self._start_over()
        self._is_begun, self.again = True, None

    def drain(self) -> None:
        try:
            deque(self, 0)
        except SampleTooSmallError:
            if not self._start_over():
                raise
            deque(self, 0)

    def table(self) -> pa.Table:
        try:
            batches = list(self)
        except SampleTooSmallError:
            if not self._start_over():
                raise
            batches = list(self)
        with translating():
            return pa.Table.from_batches(batches, self.schema)

    def reader(self) -> pa.RecordBatchReader:
        self.settle()
        reader = pa.RecordBatchReader.from_batches(self.schema, self)
        _own_readers.add(reader)
        return reader

    def rows(self) -> Iterator[tuple[Any, ...]]:
        self.start()
        self.settle()
        return _Rows(self)

    def close(self) -> None:
        if isinstance(self._batches, Generator):
            with translating():
                self._batches.close()
        self._finish()

    def _python_rows(self, batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
        try:
            return zip(*map(to_python, batch.columns, self.types, self.schema.names), strict=True)
        except DataError as error:
            self._failure = error
            raise


class _Rows:
    """Not a generator, which would report a clean end after it has raised."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._rows: Iterator[tuple[Any, ...]] = iter(())

    def __iter__(self) -> _Rows:
        return self

    def __next__(self) -> tuple[Any, ...]:
        while (row := next(self._rows, None)) is None:
            self._rows = self._outcome._python_rows(next(self._outcome))
        return row


def listing(columns: Mapping[str, SqlType], rows: Iterable[Sequence[object]]) -> Outcome:
    """A small result that needs no query."""
    column_types = list(columns.values())
    schema = result_schema(list(columns), column_types)
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    batch = pa.RecordBatch.from_pylist(records, schema)
    return Outcome(schema, column_types, [batch], Metrics(rows=len(records)))


def count(written: int | None = None, metrics: Metrics | None = None) -> Outcome:
    """A write's one row. `written` is None for a statement that has no rows to write."""
    outcome = listing({"Count": types.BIGINT}, [(written or 0,)])
    outcome.has_rows, outcome.written, outcome.metrics = False, written, metrics or Metrics()
    return outcome


def success() -> Outcome:
    outcome = listing({"Success": types.BOOLEAN}, [])
    outcome.has_rows = False
    return outcome
