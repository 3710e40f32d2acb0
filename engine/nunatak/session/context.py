"""The session as one statement sees it: the binder's environment, and the way to run queries."""

import copy
import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from nunatak.catalog.protocol import CatalogTable, Namespace, TableName
from nunatak.execution.engine import Engine
from nunatak.scan.frames import FrameTable
from nunatak.scan.inspection.tables import VERSIONED, MetadataTable
from nunatak.scan.table import IcebergTable
from nunatak.session import access
from nunatak.session.activity import Activity
from nunatak.session.catalogs import Attached
from nunatak.session.finding import Finder, Readable
from nunatak.session.forks import claim_threads
from nunatak.session.names import Names
from nunatak.session.outcome import Outcome
from nunatak.session.parameters import Arguments
from nunatak.session.registry import CATALOG_FUNCTIONS, CLOCK_FUNCTIONS, OwnStream
from nunatak.session.scope import Scope
from nunatak.session.settings import setting_name
from nunatak.session.state import SessionState
from nunatak.write.transaction import Transaction
from nunatak_sql import types
from nunatak_sql.arrow import to_values
from nunatak_sql.bind.environment import AsOf, View
from nunatak_sql.bind.query import bind_query
from nunatak_sql.errors import (
    BindError,
    NotSupportedError,
    ProgrammingError,
)
from nunatak_sql.functions.resolve import resolve_user
from nunatak_sql.optimize.check_files import FILE_READ
from nunatak_sql.parse.script import parse_query, tokenize
from nunatak_sql.plan.expressions import Expr, Literal
from nunatak_sql.plan.nodes import Query
from nunatak_sql.stopping import stoppable
from nunatak_sql.tables import Table

if TYPE_CHECKING:
    from nunatak.execution.distribution import Sink
    from nunatak.session.file_reads import FileReads
    from nunatak.storage import Storage


class StatementContext:
    """Settings and names stay as they were when the statement began, whatever other threads do."""

    def __init__(
        self,
        state: SessionState,
        scope: Scope,
        activity: Activity,
        arguments: Arguments,
        writes: bool,
    ) -> None:
        self.state = state
        self.scope = scope
        self.settings = state.settings
        self.names = state.names(scope)
        self.control = activity.control
        self.meter = activity.meter
        self._activity = activity
        self._arguments = arguments
        self._started = time.perf_counter()
        self._current: dict[tuple[str, ...], Readable] = {}
        self._writes = writes
        self._subject: Attached | None = None
        self._finder = Finder()
        self._past: dict[tuple[IcebergTable, AsOf], IcebergTable] = {}
        self._changes: list[OwnStream] = []
        self._file_tables: dict[str, Table] = {}
        self._file_origins: dict[str, Storage] = {}
        self._file_reads: FileReads | None = None
        self.pipes = activity.pipes

    @property
    def commits_alone(self) -> bool:
        """Whether a statement that writes has its transaction to itself."""
        return not self.state.is_shared(self.scope)

    def with_arguments(self, arguments: Arguments) -> "StatementContext":
        self.control.check()
        other = copy.copy(self)
        other._arguments = arguments
        return other

    @property
    def catalog(self) -> Attached:
        """The catalog that the statement acts on. Its queries may read any."""
        assert self._subject is not None, "act_on or qualify comes first"
        return self._subject

    @property
    def transaction(self) -> Transaction:
        return self.scope.transaction(self.catalog)

    def act_on(self, catalog: Attached) -> None:
        """Every write passes here, since it has no transaction until it has."""
        if self._writes:
            if catalog.read_only:
                raise ProgrammingError(f'The catalog "{catalog.name}" is attached read-only.')
            self.scope.will_write(catalog)
        self._subject = catalog

    def qualify(self, name: Sequence[str]) -> TableName:
        """The table or view that the statement acts on, which settles its catalog."""
        catalog, found = self.names.table(name)
        self.act_on(catalog)
        return found

    def schema(self, name: Sequence[str]) -> Namespace:
        """Like `qualify`, for a schema. No name is the current one."""
        catalog, namespace = self.names.schema(name)
        self.act_on(catalog)
        return namespace

    def beside(self, table: TableName, name: Sequence[str]) -> TableName:
        """A new name for the table, which keeps its schema unless it gives one."""
        catalog, found = self.names.inside(self.catalog).table(name)
        if catalog is not self.catalog:
            raise NotSupportedError("RENAME into another catalog is not supported. Copy the rows.")
        self.check_new(name)
        return found if len(name) > 1 else TableName(table.namespace, name[0])

    def stored_table(self, name: Sequence[str]) -> CatalogTable:
        """A table of a catalog, for a statement that changes it."""
        self.refuse_registered(name)
        qualified = self.qualify(name)
        return self.transaction.load_table(qualified)

    def check_external(self, location: str, what: str) -> None:
        """The gate for every file or URL that SQL names. A write stays in its own catalog."""
        if not self.settings.enable_external_access:
            catalogs = [self.catalog] if self._writes else self.names.catalogs.values()
            access.require_inside(location, what, catalogs)

    def check_new(self, name: Sequence[str], properties: Iterable[tuple[str, str]] = ()) -> None:
        """The same gate, for a new name or new properties, which may amount to a location."""
        if not self.settings.enable_external_access:
            access.require_plain(name, self.catalog)
            for key, value in properties:
                access.require_harmless(key, value, self.catalog)

    def refuse_registered(self, name: Sequence[str]) -> None:
        if self.state.registry.table(name) is not None:
            raise ProgrammingError(
                f'"{name[0]}" is registered on this connection, so it is read-only. '
                "For a catalog table of that name, put its schema in front."
            )

    def default_and_comment(self, table: Table, position: int) -> Sequence[str | None]:
        # Here and below, what few queries need is imported late, so that the rest start sooner.
        from nunatak.session.information_schema import default_and_comment

        return default_and_comment(table, position)

    def table(
        self, name: Sequence[str], as_of: AsOf | None, names: Names | None = None
    ) -> Table | View:
        """With a view's `names`, what the connection has registered is out of sight."""
        key = tuple(name)
        if names is not None:
            table = self._finder.stored(self, key, names)
        elif key in self._current:
            table = self._current[key]
        else:
            table = self._current[key] = self._finder.find(self, key)
        self.note_files(table)
        if as_of is None:
            return table
        if isinstance(table, MetadataTable) and table.kind in VERSIONED:
            return MetadataTable(_travel(table.source, as_of), table.kind)
        if isinstance(table, IcebergTable) and table.is_pinned:
            raise BindError(f"{'.'.join(name)} names a version already, so AS OF cannot follow.")
        if not isinstance(table, IcebergTable):
            raise BindError(f'"{table.name}" is not an Iceberg table, so it has no other versions.')
        if (table, as_of) not in self._past:
            self._past[table, as_of] = _travel(table, as_of)
        self.note_files(self._past[table, as_of])
        return self._past[table, as_of]

    def note_files(self, table: Table | View) -> None:
        """Keep the way to the objects that the table's FILE values name."""
        if isinstance(table, IcebergTable) and table.file_origin:
            self._file_origins[table.file_origin] = table.storage

    def changes(
        self, name: Sequence[str], start: AsOf | None, end: AsOf | None, names: Names | None = None
    ) -> Table:
        from nunatak.session.table_changes import table_changes

        table = self.table(name, None, names)
        if not isinstance(table, IcebergTable):
            raise BindError(f"{'.'.join(name)} is not an Iceberg table, so it has no changes.")
        first = _travel(table, start).snapshot if start else None
        last = (_travel(table, end) if end else table).snapshot
        self._changes.append(table_changes(table, first, last, self._run_over))
        return self._changes[-1]

    def files(self, function: str, locations: Sequence[str], options: Mapping[str, Any]) -> Table:
        from nunatak.session.file_tables import file_table

        key = repr((function, locations, options))
        if key not in self._file_tables:
            self._file_tables[key] = file_table(self, function, locations, options)
            self.note_files(self._file_tables[key])
        return self._file_tables[key]

    @property
    def may_widen(self) -> bool:
        """Whether late rows of a file may need other types, and the statement can start over."""
        if not any(getattr(table, "is_guessed", False) for table in self._file_tables.values()):
            return False
        return not any(isinstance(t, FrameTable) and t.is_stream for t in self._current.values())

    def _run_over(self, sql: str, tables: Mapping[str, IcebergTable]) -> Outcome:
        inner = copy.copy(self)
        inner._current, inner._changes = {(name,): table for name, table in tables.items()}, []
        return inner.stream(bind_query(parse_query(tokenize(sql), sql), inner))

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
        if name == FILE_READ:
            return self._file_read(args)
        if name in CLOCK_FUNCTIONS:
            value = Literal(self.scope.now, types.TIMESTAMPTZ)
        elif name in CATALOG_FUNCTIONS:
            value = Literal(self.names.current.name, types.VARCHAR)
        elif name == "current_schema":
            value = Literal(".".join(self.names.namespace), types.VARCHAR)
        else:
            return None
        if args:
            raise BindError(f'"{name}" takes no arguments.')
        return value

    def _file_read(self, args: Sequence[Expr]) -> Expr:
        from nunatak.session.file_reads import FileReads

        if self._file_reads is None:
            self._file_reads = FileReads(self.state.storage, self.settings.enable_external_access)
        return self._file_reads.bind(args, self._file_origins)

    def _setting(self, args: Sequence[Expr]) -> Literal:
        match args:
            case [Literal(value=str(option))]:
                name = setting_name(option)
                value = getattr(self.settings, "cache_bytes" if name == "cache_size" else name)
                kinds = {bool: types.BOOLEAN, int: types.BIGINT}
                return Literal(value, kinds.get(type(value), types.VARCHAR))
        raise BindError('"current_setting" takes the name of a setting, as a constant string.')

    def evaluate(self, expr: Expr) -> Literal:
        if isinstance(expr, Literal):
            return expr
        return self.engine().evaluate(expr, self.settings.time_zone)

    def engine(self) -> Engine:
        claim_threads()
        return self.state.engine

    def read_own_streams(self) -> None:
        """Finish the queries that feed this statement, before its own query starts."""
        for table in [*self._current.values(), *self._changes]:
            if isinstance(table, OwnStream):
                table.read_ahead(self.settings.temp_directory, self.control.check)

    def run(self, query: Query) -> Sequence[Sequence[Literal]]:
        outcome = self.stream(query)
        columns = [
            [Literal(value, type) for value in to_values(column, type)]
            for column, type in zip(outcome.table().columns, outcome.types, strict=True)
        ]
        return list(zip(*columns, strict=True))

    def stream(self, query: Query, sink: "Sink | None" = None) -> Outcome:
        """Plan a query. It runs as the outcome is read, and a cluster gives its rows to `sink`."""
        self.control.check()
        binding_seconds = self.elapsed()
        result = self.engine().stream(query, self.settings.time_zone, sink)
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
            self._check_running()
            self.read_own_streams()
            while True:
                with stoppable(self.control.check):
                    batch = next(batches, None)
                if batch is None:
                    return
                self._activity.rows += batch.num_rows
                yield batch
                self._check_running()
        finally:
            batches.close()

    def _check_running(self) -> None:
        claim_threads()  # a fork may have inherited the stream
        self.control.check()


def _travel(table: IcebergTable, as_of: AsOf) -> IcebergTable:
    if as_of.version is not None:
        return table.at_version(as_of.version)
    assert as_of.timestamp is not None
    return table.at_time(as_of.timestamp)
