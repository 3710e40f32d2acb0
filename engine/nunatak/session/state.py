"""What lasts from one statement of a connection to the next."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from nunatak.catalog.protocol import DEFAULT_NAMESPACE, Namespace
from nunatak.execution.control import Control
from nunatak.execution.engine import Engine
from nunatak.execution.options import EngineOptions
from nunatak.session.access import refusal
from nunatak.session.catalogs import Attached, Catalogs
from nunatak.session.faults import hiding_secrets
from nunatak.session.names import Names
from nunatak.session.plans import KeptQueries
from nunatak.session.registry import Registry
from nunatak.session.scope import Scope
from nunatak.session.settings import Settings, setting_name
from nunatak.session.targets import Target, find_target
from nunatak.storage import Storage
from nunatak.write.options import Resources
from nunatak_sql.errors import AlreadyExistsError, BindError, ProgrammingError, suggestion
from nunatak_sql.stopping import checkpoint
from nunatak_sql.tables import CATALOG_NAME

if TYPE_CHECKING:
    from nunatak.cluster.ray_backend import RayBackend

# As a name's first part, these mean something else.
_RESERVED_NAMES = (CATALOG_NAME, "main", "temp", "system", "information_schema")


class SessionState:
    def __init__(self, target: object, options: Mapping[str, object], autocommit: bool) -> None:
        options = dict(options)
        catalog, properties = options.pop("catalog", None), options.pop("properties", None)
        for option in options:
            if (spelling := setting_name(option)) != option:  # SET also has other engines' names
                raise ProgrammingError(f'connect spells the option "{option}" as {spelling}.')
        self.settings = self._initial_settings = Settings().changed(**options)
        found = find_target(target, catalog, properties, self.settings.read_only)
        name = found.name or CATALOG_NAME
        name = CATALOG_NAME if name.lower() in _RESERVED_NAMES else name
        self._plain_storage = Storage()
        self._plain_storage.watch(checkpoint)
        with hiding_secrets(found.properties):
            self._first = Attached(name, found, self._plain_storage, read_only=False)
        self.storage = self._first.storage
        self.catalogs: Catalogs = {name.lower(): self._first}  # replaced, never changed
        self._place = self._first, DEFAULT_NAMESPACE
        self._process = os.getpid()
        self.engine = Engine(_engine_options(self.settings), self._plain_storage)
        self.registry = Registry()
        self.queries = KeptQueries()
        self._autocommit = autocommit
        self._shared: Scope | None = None
        self._lock = threading.Lock()
        # Held by a write in the shared transaction, which must not end under it.
        self._writing = threading.Lock()
        self._backend: RayBackend | None = None
        try:
            self._use_cluster(self.settings)
        except BaseException:
            self.close()
            raise

    def set(self, option: str, value: object) -> None:
        with self._lock:
            is_confined = not self.settings.enable_external_access
            is_elsewhere = value != self._initial_settings.temp_directory
            if is_confined and setting_name(option) == "temp_directory" and is_elsewhere:
                raise refusal("SET temp_directory")
            settings = self.settings.changed(**{option: value})
            if self._initial_settings.read_only and not settings.read_only:
                raise ProgrammingError("The connection was opened read-only; SQL cannot undo that.")
            if is_confined and settings.enable_external_access:
                raise ProgrammingError("enable_external_access is off; SQL cannot undo that.")
            if setting_name(option) == "cluster":
                if is_confined and settings.cluster not in (None, self._initial_settings.cluster):
                    raise refusal("SET cluster")
                self._change_cluster(settings)
            elif self._backend is not None:
                self._backend.cache_size = settings.cache_size
            if _engine_options(settings) != _engine_options(self.settings):
                self.engine.options = _engine_options(settings)
            self.settings = settings

    def _change_cluster(self, settings: Settings) -> None:
        """The old cluster is left first, so after a failure queries run here."""
        self._leave_cluster()
        self.settings = self.settings.changed(cluster=None)
        self._use_cluster(settings)

    def _use_cluster(self, settings: Settings) -> None:
        if settings.cluster is not None:
            from nunatak.cluster.dispatch import Dispatcher
            from nunatak.cluster.ray_backend import RayBackend

            self._backend = RayBackend(settings.cluster)
            self._backend.cache_size = settings.cache_size
            self.engine.cluster = Dispatcher(self._backend)

    def _leave_cluster(self) -> None:
        if self._backend is not None:
            self._backend.close()
        self._backend = self.engine.cluster = None

    def reset(self, option: str) -> None:
        """Go back to what `connect` was given."""
        self.set(option, getattr(self._initial_settings, setting_name(option)))

    def names(self, scope: Scope) -> Names:
        with self._lock:
            return Names(scope, self.catalogs, *self._place)

    def use(self, catalog: Attached, namespace: Namespace) -> None:
        with self._lock:
            if self._attached(catalog.name) is not catalog:
                raise BindError(f'Another thread has detached "{catalog.name}".')
            self._place = catalog, namespace

    def attach(self, name: str, target: Target, read_only: bool, if_not_exists: bool) -> None:
        if name.lower() in _RESERVED_NAMES and name.lower() not in self.catalogs:
            raise ProgrammingError(f'"{name}" is a reserved name. Choose another with AS.')
        if name.lower() not in self.catalogs:
            with hiding_secrets(target.properties):  # outside the lock, as it may take a while
                opened = Attached(name, target, self._plain_storage, read_only)
            with self._lock:
                if name.lower() not in self.catalogs:
                    self.catalogs = {**self.catalogs, name.lower(): opened}
                    return
            opened.close()
        if not if_not_exists:
            raise AlreadyExistsError(f'A catalog named "{name}" is attached already.')

    def detach(self, name: str) -> None:
        with self._writing, self._lock:
            catalog, cannot = self._attached(name), f'Cannot detach "{name}"'
            if catalog is self._first:
                raise ProgrammingError(f"{cannot}: the connection was opened on it.")
            if catalog is self._place[0]:
                raise ProgrammingError(f"{cannot}: it is in use. USE another catalog first.")
            if self._shared is not None:
                if self._shared.has_written(catalog):
                    raise ProgrammingError(f"{cannot}: the open transaction writes to it.")
                self._shared.forget(catalog)
            self.catalogs = {
                key: each for key, each in self.catalogs.items() if each is not catalog
            }
        self.queries.clear()
        catalog.close()

    def _attached(self, name: str) -> Attached:
        if name.lower() not in self.catalogs:
            raise BindError(f'No catalog "{name}" is attached.{suggestion(name, self.catalogs)}')
        return self.catalogs[name.lower()]

    @property
    def in_transaction(self) -> bool:
        return self._shared is not None

    @property
    def autocommit(self) -> bool:
        return self._autocommit

    @autocommit.setter
    def autocommit(self, value: bool) -> None:
        with self._lock:
            if self._shared is not None and value != self._autocommit:
                raise ProgrammingError("Commit or roll back before changing autocommit.")
            self._autocommit = value

    def is_shared(self, scope: Scope) -> bool:
        return scope is self._shared

    def reading(self) -> Scope:
        return self._join() or Scope()

    @contextmanager
    def writing(self, control: Control) -> Iterator[Scope]:
        """The open transaction, or else one that commits when the block ends."""
        with self._writing:
            if shared := self._join():
                control.check()
                shared.resources = self._resources(control)
                yield shared
                return
        own = Scope()
        own.resources = self._resources(control)
        try:
            yield own
        except BaseException:
            own.rollback()
            raise
        own.commit()

    def begin(self) -> None:
        """Without autocommit, a transaction is always open or about to be."""
        with self._lock:
            if self._shared is None:
                self._shared = Scope()
            elif self._autocommit:
                raise ProgrammingError("A transaction is already open.")

    def end_transaction(self, commit: bool, control: Control) -> bool:
        """Whether there was one. A commit that fails rolls back."""
        with self._writing:
            if (shared := self._shared) is None:
                return False
            try:
                if commit:
                    shared.resources = self._resources(control)
                    shared.commit()
                else:
                    shared.rollback()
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
            self.registry = Registry()
            self.queries.clear()
            with ExitStack() as closings:
                for catalog in self.catalogs.values():
                    closings.callback(catalog.close)
                closings.callback(self._leave_cluster)
                self.engine.close()

    def _resources(self, control: Control) -> Resources:
        settings = self.settings
        memory = settings.memory_limit // 2  # the rest is for the query that feeds the write
        return Resources(settings.threads, memory, settings.temp_directory, control.check)

    def _join(self) -> Scope | None:
        with self._lock:
            if self._shared is None and not self._autocommit:
                self._shared = Scope()
            return self._shared


def _engine_options(settings: Settings) -> EngineOptions:
    return EngineOptions(
        settings.threads, settings.memory_limit, settings.cache_bytes, settings.temp_directory
    )
