"""What lasts from one statement of a connection to the next."""

import os
import shutil
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from nunatak.catalog.embedded import EmbeddedCatalog
from nunatak.catalog.opening import open_catalog
from nunatak.catalog.protocol import DEFAULT_NAMESPACE, Catalog, CatalogTable, TableName
from nunatak.execution.control import Control
from nunatak.execution.engine import Engine
from nunatak.execution.options import EngineOptions
from nunatak.scan.table import IcebergTable
from nunatak.session.plans import KeptQueries
from nunatak.session.registry import OutsideTable, Registry
from nunatak.session.settings import Settings, setting_name
from nunatak.session.targets import FOLDER, find_target, own_name
from nunatak.storage import Storage
from nunatak.write.options import Resources
from nunatak.write.transaction import Transaction
from nunatak_sql.errors import ProgrammingError

_MAX_KEPT_TABLES = 1000


class Scope:
    """A transaction as SQL sees it: its changes, its clock, and the versions that it has read."""

    def __init__(self, catalog: Catalog) -> None:
        self.transaction = Transaction(catalog)
        self.now = time.time_ns() // 1000
        self.outside_tables: dict[OutsideTable, IcebergTable] = {}


class SessionState:
    def __init__(self, target: object, options: Mapping[str, object], autocommit: bool) -> None:
        options = dict(options)
        catalog, properties = options.pop("catalog", None), options.pop("properties", None)
        if options.get("cluster") is None:
            options.pop("cluster", None)
        self.settings = self._initial_settings = Settings().changed(**options)
        found = find_target(target, catalog, properties, self.settings.read_only)
        self.storage = Storage(found.properties)
        self._process = os.getpid()
        self._remove_folder: Callable[[], object] = lambda: None
        self.catalog: Catalog
        if found.type != FOLDER:
            self.catalog = open_catalog(own_name(found), found.properties, self.storage)
        else:
            if (folder := found.folder) is None:
                folder = tempfile.mkdtemp(prefix="nunatak-")
                self._remove_folder = weakref.finalize(self, _remove_folder, folder, self._process)
            self.catalog = EmbeddedCatalog(folder, self.storage)
        self.engine = Engine(_engine_options(self.settings), self.storage)
        self.registry = Registry()
        self.queries = KeptQueries()
        self.namespace = DEFAULT_NAMESPACE
        self._autocommit = autocommit
        self._shared: Scope | None = None
        self._readable: dict[TableName, tuple[CatalogTable, IcebergTable]] = {}
        self._lock = threading.Lock()
        # Held by a write in the shared transaction, which must not end under it.
        self._writing = threading.Lock()

    def set(self, option: str, value: object) -> None:
        with self._lock:
            settings = self.settings.changed(**{option: value})
            if self._initial_settings.read_only and not settings.read_only:
                raise ProgrammingError("The connection was opened read-only; SQL cannot undo that.")
            if _engine_options(settings) != _engine_options(self.settings):
                self.engine.options = _engine_options(settings)
            self.settings = settings

    def reset(self, option: str) -> None:
        """Go back to what `connect` was given."""
        self.set(option, getattr(self._initial_settings, setting_name(option)))

    def readable(self, table: CatalogTable) -> IcebergTable:
        """The table for queries. It is kept while unchanged, and so are its statistics."""
        kept = self._readable.get(table.name)
        if kept is None or kept[0] is not table:
            kept = table, IcebergTable.from_catalog(table)
            if len(self._readable) >= _MAX_KEPT_TABLES:
                self._readable.clear()
            self._readable[table.name] = kept
        return kept[1]

    @property
    def in_transaction(self) -> bool:
        return self._shared is not None

    def is_shared(self, scope: Scope) -> bool:
        return scope is self._shared

    def reading(self) -> Scope:
        return self._join() or Scope(self.catalog)

    @contextmanager
    def writing(self, control: Control) -> Iterator[Scope]:
        """The open transaction, or else one that commits when the block ends."""
        with self._writing:
            if shared := self._join():
                control.check()
                shared.transaction.resources = self._resources(control)
                yield shared
                return
        own = Scope(self.catalog)
        own.transaction.resources = self._resources(control)
        with own.transaction:
            yield own

    def begin(self) -> None:
        """Without autocommit, a transaction is always open or about to be."""
        with self._lock:
            if self._shared is None:
                self._shared = Scope(self.catalog)
            elif self._autocommit:
                raise ProgrammingError("A transaction is already open.")

    def end_transaction(self, commit: bool, control: Control) -> bool:
        """Whether there was one. A commit that fails rolls back."""
        with self._writing:
            if (shared := self._shared) is None:
                return False
            try:
                if commit:
                    shared.transaction.resources = self._resources(control)
                    shared.transaction.commit()
                else:
                    shared.transaction.rollback()
            finally:
                # Only now: a query that began outside it during the commit would miss its writes.
                with self._lock:
                    self._shared = None
            return True

    def close(self) -> None:
        try:
            if self._process == os.getpid():  # a fork leaves its parent's files alone
                self.end_transaction(False, Control())
        finally:
            self.engine.close()
            self.catalog.close()
            self.registry = Registry()
            self._readable.clear()
            self.queries.clear()
            self._remove_folder()

    def _resources(self, control: Control) -> Resources:
        settings = self.settings
        memory = settings.memory_limit // 2  # the rest is for the query that feeds the write
        return Resources(settings.threads, memory, settings.temp_directory, control.check)

    def _join(self) -> Scope | None:
        with self._lock:
            if self._shared is None and not self._autocommit:
                self._shared = Scope(self.catalog)
            return self._shared


def _remove_folder(folder: str, creator: int) -> None:
    if creator == os.getpid():
        shutil.rmtree(folder, ignore_errors=True)


def _engine_options(settings: Settings) -> EngineOptions:
    return EngineOptions(
        settings.threads, settings.memory_limit, settings.cache_bytes, settings.temp_directory
    )
