"""Tables and functions that belong to one connection rather than to its catalog."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from nunatak.scan.frames import FrameTable
from nunatak.scan.table import IcebergTable
from nunatak.session.outcome import is_own_stream
from nunatak.session.targets import as_location
from nunatak.storage import Storage
from nunatak_sql.bind.environment import View
from nunatak_sql.bind.types import bind_type
from nunatak_sql.errors import DataError, Error, ProgrammingError
from nunatak_sql.functions.resolve import UserFunction, is_aggregate, is_scalar, is_window
from nunatak_sql.parse.statements import parse_type_name
from nunatak_sql.records import record
from nunatak_sql.tables import TableColumn
from nunatak_sql.types import SqlType

# Built-in functions that the session answers, since they read its state.
CLOCK_FUNCTIONS = ("now", "get_current_timestamp", "transaction_timestamp")
CATALOG_FUNCTIONS = ("current_catalog", "current_database")
_SESSION_FUNCTIONS = (*CLOCK_FUNCTIONS, *CATALOG_FUNCTIONS, "current_schema", "current_setting")


class OutsideTable:
    """An Iceberg table that is known by its location."""

    def __init__(self, name: str, location: object, moved_to: object, storage: Storage) -> None:
        self.name = name
        self._location = as_location(location, "location")
        self._moved_to = None if moved_to is None else as_location(moved_to, "moved_to")
        self._storage = storage
        self._latest = self._open()

    def current(self) -> IcebergTable:
        table = self._open()
        if table.metadata is self._latest.metadata:
            return self._latest  # with the statistics that it has gathered
        self._latest = table
        return table

    def _open(self) -> IcebergTable:
        return IcebergTable.open(self.name, self._location, self._storage, self._moved_to)


class OwnStream(FrameTable):
    """A result of `Connection.stream`. No query may run inside another, so it is read ahead."""


@record(slots=True, kw_only=True)
class TemporaryView(View):
    name: str
    columns: tuple[TableColumn, ...]  # as they were when it was created
    text: str


Registered = FrameTable | OutsideTable | TemporaryView


class Registry:
    """Names are matched ignoring case, and registering one again replaces what it meant."""

    def __init__(self) -> None:
        self.tables: dict[str, Registered] = {}
        self.functions: dict[str, UserFunction] = {}

    @contextmanager
    def borrowing(self, find: Callable[[str], object | None]) -> Iterator[None]:
        """In the block, and on this thread, `find` gives data for a name that no table has."""
        token = _lender.set((self, find))
        try:
            yield
        finally:
            _lender.reset(token)

    def borrow(self, name: Sequence[str]) -> FrameTable | None:
        borrower, find = _lender.get() or (None, None)
        data = find(name[0]) if find and borrower is self and len(name) == 1 else None
        return None if data is None else _frame(name[0], data)

    def table(self, name: Sequence[str]) -> Registered | None:
        return self.tables.get(name[0].lower()) if len(name) == 1 else None

    def table_names(self) -> list[str]:
        return [table.name for table in list(self.tables.values())]

    def add_frame(self, name: str, data: object) -> None:
        self.tables[_key(name)] = _frame(name, data)

    def add_iceberg(self, name: str, location: object, moved_to: object, storage: Storage) -> None:
        self.tables[_key(name)] = OutsideTable(name, location, moved_to, storage)

    def add_function(
        self, name: str, function: Callable[..., Any], parameters: Sequence[str], result: str
    ) -> None:
        key = _key(name)
        if key in _SESSION_FUNCTIONS or is_scalar(key) or is_aggregate(key) or is_window(key):
            raise ProgrammingError(f'"{name}" is a built-in function. Choose another name.')
        if not callable(function):
            raise ProgrammingError(f'The function "{name}" must be callable, not {function!r}.')
        if isinstance(parameters, str) or not isinstance(parameters, Sequence):
            raise ProgrammingError('The parameter types must be a list, such as ["DOUBLE"].')
        self.functions[key] = UserFunction(
            key, _guarded(name, function), tuple(map(_type, parameters)), _type(result)
        )


_lender: ContextVar[tuple[Registry, Callable[[str], object | None]] | None] = ContextVar(
    "lender", default=None
)


def _frame(name: str, data: object) -> FrameTable:
    return (OwnStream if is_own_stream(data) else FrameTable)(name, data)


def _key(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise ProgrammingError(f"A name must be a string that is not empty, not {name!r}.")
    return name.lower()


def _type(name: object) -> SqlType:
    if not isinstance(name, str) or not name.strip():
        raise ProgrammingError(f'A type is given by its SQL name, such as "DOUBLE", not {name!r}.')
    return bind_type(parse_type_name(name))


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arrays: object) -> Any:
        try:
            return function(*arrays)
        except (Error, MemoryError):
            raise
        except BaseException as error:  # sys.exit too, which cannot end the process from here
            raise DataError(f'Function "{name}" raised {type(error).__name__}: {error}') from error

    return call
