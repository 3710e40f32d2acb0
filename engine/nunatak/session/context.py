"""The session as one statement sees it: the binder's environment, and the way to run queries."""

import copy
import time
from collections.abc import Generator, Sequence

import pyarrow as pa

from nunatak.catalog.protocol import TableName
from nunatak.execution.control import Control
from nunatak.scan.frames import FrameTable
from nunatak.scan.table import IcebergTable
from nunatak.session.outcome import Outcome
from nunatak.session.parameters import Arguments
from nunatak.session.registry import CLOCK_FUNCTIONS
from nunatak.session.settings import setting_name
from nunatak.session.state import Scope, SessionState
from nunatak_sql import types
from nunatak_sql.arrow import to_values
from nunatak_sql.bind.environment import AsOf
from nunatak_sql.errors import BindError, ProgrammingError, TableNotFoundError, suggestion
from nunatak_sql.functions.resolve import resolve_user
from nunatak_sql.plan.expressions import Expr, Literal
from nunatak_sql.plan.nodes import Query
from nunatak_sql.tables import Table


class Activity:
    """One call of the interface, as other threads see it."""

    def __init__(self) -> None:
        self.control = Control()
        self.rows = 0  # that its queries have produced so far


class StatementContext:
    """Settings and names stay as they were when the statement began, whatever other threads do."""

    def __init__(
        self, state: SessionState, scope: Scope, activity: Activity, arguments: Arguments
    ) -> None:
        self.state = state
        self.scope = scope
        self.transaction = scope.transaction
        self.settings = state.settings
        self.namespace = state.namespace
        self.control = activity.control
        self._activity = activity
        self._arguments = arguments
        self._started = time.perf_counter()
        self._current: dict[tuple[str, ...], FrameTable | IcebergTable] = {}
        self._past: dict[tuple[IcebergTable, AsOf], IcebergTable] = {}

    def with_arguments(self, arguments: Arguments) -> "StatementContext":
        self.control.check()
        other = copy.copy(self)
        other._arguments = arguments
        return other

    def qualify(self, name: Sequence[str]) -> TableName:
        return TableName(tuple(name[:-1]) or self.namespace, name[-1])

    def table(self, name: Sequence[str], as_of: AsOf | None) -> Table:
        key = tuple(name)
        if key not in self._current:
            self._current[key] = self._find(key)
        table = self._current[key]
        if as_of is None:
            return table
        if isinstance(table, FrameTable):
            raise BindError(f'"{table.name}" is not an Iceberg table, so it has no other versions.')
        if (table, as_of) not in self._past:
            self._past[table, as_of] = _travel(table, as_of)
        return self._past[table, as_of]

    def _find(self, name: tuple[str, ...]) -> FrameTable | IcebergTable:
        registered = self.state.registry.table(name)
        if isinstance(registered, FrameTable):
            return registered
        if registered is not None:
            pinned = self.scope.outside_tables
            return pinned.get(registered) or pinned.setdefault(registered, registered.current())
        try:
            table = self.transaction.load_table(self.qualify(name))
        except TableNotFoundError as error:
            if len(name) > 1 or str(error).endswith("?"):
                raise
            hint = suggestion(name[0], self.state.registry.table_names())
            raise TableNotFoundError(f"{error}{hint}") from None
        # Another spelling must give the same version, though a thread may have written since.
        exact = (*table.name.namespace, table.name.name)
        return self._current.get(exact) or self._current.setdefault(
            exact, self.state.readable(table)
        )

    def parameter(self, key: int | str) -> Expr:
        if key not in self._arguments:
            raise ProgrammingError(f"No value was given for parameter ${key}.")
        return self._arguments[key]

    def function(self, name: str, args: Sequence[Expr]) -> Expr | None:
        name = name.lower()
        if function := self.state.registry.functions.get(name):
            return resolve_user(function, args)
        if name == "current_setting":
            return self._setting(args)
        if name in CLOCK_FUNCTIONS:
            value = Literal(self.scope.now, types.TIMESTAMPTZ)
        elif name == "current_schema":
            value = Literal(".".join(self.namespace), types.VARCHAR)
        else:
            return None
        if args:
            raise BindError(f'"{name}" takes no arguments.')
        return value

    def _setting(self, args: Sequence[Expr]) -> Literal:
        match args:
            case [Literal(value=str(option))]:
                name = setting_name(option)
                value = getattr(self.settings, "cache_bytes" if name == "cache_size" else name)
                kinds = {bool: types.BOOLEAN, int: types.BIGINT}
                return Literal(value, kinds.get(type(value), types.VARCHAR))
        raise BindError('"current_setting" takes the name of a setting, as a constant string.')

    def evaluate(self, expr: Expr) -> Literal:
        return self.state.engine.evaluate(expr, self.settings.time_zone)

    def run(self, query: Query) -> Sequence[Sequence[Literal]]:
        outcome = self.stream(query)
        columns = [
            [Literal(value, type) for value in to_values(column, type)]
            for column, type in zip(outcome.table().columns, outcome.types, strict=True)
        ]
        return list(zip(*columns, strict=True))

    def stream(self, query: Query) -> Outcome:
        """Plan a query. It runs as the outcome is read."""
        self.control.check()
        binding_seconds = self.elapsed()
        result = self.state.engine.stream(query, self.settings.time_zone)
        result.metrics.planning_seconds += binding_seconds
        column_types = [column.type for column in query.plan.columns]
        return Outcome(result.schema, column_types, self._watched(result.batches), result.metrics)

    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def _watched(
        self, batches: Generator[pa.RecordBatch, None, None]
    ) -> Generator[pa.RecordBatch, None, None]:
        # Holding `self` also keeps a temporary catalog alive for a stream that outlives its
        # connection object.
        try:
            self.control.check()
            for batch in batches:
                self._activity.rows += batch.num_rows
                yield batch
                self.control.check()
        finally:
            batches.close()


def _travel(table: IcebergTable, as_of: AsOf) -> IcebergTable:
    if as_of.version is not None:
        return table.at_version(as_of.version)
    assert as_of.timestamp is not None
    return table.at_time(as_of.timestamp)
