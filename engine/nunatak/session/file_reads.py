"""`file_read`, bound to the storage of the tables that a statement reads."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial

from nunatak.files.fetching import ROWS_AT_ONCE, Fetcher
from nunatak.session import access
from nunatak.storage import Storage
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import UserCall, UserFunction
from nunatak_sql.optimize.check_files import FILE_READ
from nunatak_sql.plan.expressions import Expr
from nunatak_sql.types import BLOB, FILE, Kind


class FileReads:
    """One function for each table, so that equal calls compare equal."""

    def __init__(self, storage: Storage, may_leave_tables: bool) -> None:
        self._storage = storage
        self._may_leave_tables = may_leave_tables
        self._functions: dict[tuple[str | None, ...], UserFunction] = {}

    def bind(self, args: Sequence[Expr], tables: Mapping[str, Storage]) -> Expr:
        if len(args) != 1 or args[0].type.kind not in (Kind.STRUCT, Kind.NULL):
            given = ", ".join(str(arg.type) for arg in args)
            raise BindError(f'"{FILE_READ}" does not take ({given}). It takes (FILE).')
        value = args[0] if args[0].type.is_file else cast(args[0], FILE)
        origin = value.type.origin
        if origin is not None:
            tables = {origin: tables[origin]}
        key = (origin, *tables)
        if key not in self._functions:
            check = None if self._may_leave_tables else partial(access.require_within, [*tables])
            reached = {home: _unmoved(storage) for home, storage in tables.items()}
            fetch = Fetcher(origin, reached, self._storage, check)
            self._functions[key] = UserFunction(
                FILE_READ, fetch, (value.type,), BLOB, batch_rows=ROWS_AT_ONCE
            )
        # Volatile, so that it is neither copied nor moved below what thins out its rows.
        return UserCall(FILE_READ, (value,), BLOB, True, self._functions[key])


def _unmoved(storage: Storage) -> Storage:
    """The location of a moved table is already the new one, and an absolute URI did not move."""
    if storage.move is not None:
        storage = copy.copy(storage)
        storage.move = None
    return storage
