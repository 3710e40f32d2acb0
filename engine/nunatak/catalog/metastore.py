"""What Hive and Glue share: one level of databases, lower-case names, and one change at a time."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from nunatak.catalog.folders import folder_in, namespace_step
from nunatak.catalog.pointers import Attempt, Kind, PointerCatalog
from nunatak.catalog.protocol import (
    DEFAULT_NAMESPACE,
    CatalogTable,
    Change,
    CreateNamespace,
    DropNamespace,
    DropTable,
    DropView,
    Namespace,
    NewTable,
    RegisterTable,
    RenameTable,
    RenameView,
    TableCommit,
    TableName,
    ViewCommit,
    dotted,
)
from nunatak.iceberg.metadata import TableMetadata, read_metadata
from nunatak.iceberg.views import ViewMetadata
from nunatak.storage import Storage
from nunatak_sql.errors import (
    AlreadyExistsError,
    NamespaceNotFoundError,
    NotSupportedError,
    ProgrammingError,
)
from nunatak_sql.records import record

Metadata = TableMetadata | ViewMetadata
Guard = Callable[[], None]  # raises if a lock has been lost

POINTER = "metadata_location"
_PREVIOUS = "previous_metadata_location"
_TYPES = {Kind.TABLE: "ICEBERG", Kind.VIEW: "ICEBERG-VIEW"}
# The narrowest columns that a metastore's schema has for them.
_LONGEST_KEY, _LONGEST_VALUE = 255, 4000


@record(slots=True)
class Entry:
    """A table of any format. `raw` is all that the service said, which an update must keep."""

    name: TableName
    parameters: Mapping[str, str]
    raw: Any

    @property
    def kind(self) -> Kind | None:
        """None for what is not Iceberg's."""
        stated = self.parameters.get("table_type", "").upper()
        found = next((kind for kind, text in _TYPES.items() if text == stated), None)
        return found if self.parameters.get(POINTER) else None

    @property
    def location(self) -> str:
        return self.parameters[POINTER]


class Metastore(PointerCatalog):
    """Subclasses make the requests. One whose outcome is open raises CommitStateUnknownError."""

    _service: str  # as messages name it

    def __init__(self, properties: Mapping[str, str], storage: Storage) -> None:
        super().__init__(storage.configured(properties))
        self._warehouse = properties.get("warehouse")

    @abstractmethod
    def _databases(self) -> list[str]: ...

    @abstractmethod
    def _database_location(self, database: str) -> str | None:
        """Empty if the database has none, and None if there is no such database."""

    @abstractmethod
    def _create_database(self, database: str, properties: Mapping[str, str]) -> None: ...

    @abstractmethod
    def _drop_database(self, database: str) -> None: ...

    @abstractmethod
    def _entries(self, database: str, wanted: Kind | None) -> list[Entry]:
        """Those of the kind, and perhaps others; none if there is no such database."""

    @abstractmethod
    def _entry(self, name: TableName) -> Entry | None: ...

    @abstractmethod
    def _store(
        self, name: TableName, old: Entry | None, parameters: dict[str, str], metadata: Metadata
    ) -> None:
        """Create the entry, or else replace `old` unless it has changed."""

    @abstractmethod
    def _delete(self, entry: Entry) -> None:
        """Its files stay."""

    @abstractmethod
    def _rename(self, entry: Entry, new_name: TableName) -> None: ...

    def _locked(self, name: TableName) -> AbstractContextManager[Guard]:
        return nullcontext(lambda: None)

    def list_namespaces(self, parent: Namespace = ()) -> list[Namespace]:
        if parent:
            return []
        return sorted({DEFAULT_NAMESPACE, *((database,) for database in self._databases())})

    def list_tables(self, namespace: Namespace) -> list[TableName]:
        return self._list(namespace, Kind.TABLE)

    def list_views(self, namespace: Namespace) -> list[TableName]:
        return self._list(namespace, Kind.VIEW)

    def stage_table(self, name: TableName, table: NewTable) -> CatalogTable:
        # Listings hide other formats' tables, so nothing has yet seen that one has the name.
        if (entry := self._entry(self._stored(name))) is not None and entry.kind is None:
            raise _taken(entry)
        return super().stage_table(name, table)

    def check_atomic(self, changes: Sequence[Change]) -> None:
        if len(changes) > 1:
            if isinstance(last := changes[-1], DropNamespace):  # lest it be emptied in vain
                entries = self._entries(self._database(last.namespace), None)
                _require_none(last.namespace, [entry for entry in entries if entry.kind is None])
            raise NotSupportedError(
                f"{self._service} cannot commit several changes atomically, and these are "
                f"{len(changes)}. Create, change or drop one table, view or "
                "schema at a time, outside BEGIN."
            )

    def commit(self, changes: Sequence[Change]) -> None:
        self.check_atomic(changes)
        for change in changes:
            if isinstance(change, CreateNamespace):
                self._create_database(self._database(change.namespace), change.properties)
            elif isinstance(change, DropNamespace):
                self._drop_namespace(change.namespace)
            else:
                name = self._stored(change.name)
                with self._attempting() as attempt, self._locked(name) as guard:
                    self._apply(replace(change, name=name), self._entry(name), attempt, guard)

    def _apply(self, change: Change, entry: Entry | None, attempt: Attempt, guard: Guard) -> None:
        match change:
            case TableCommit() | ViewCommit():
                self._swap(change, entry, attempt, guard)
            case RegisterTable(name, location):
                self._require_free(name, entry)
                metadata = read_metadata(self._storage, location)
                self._store(name, None, _parameters({}, None, metadata, location), metadata)
            case DropTable(name, table_uuid):
                self._delete(self._existing(name, entry, Kind.TABLE, table_uuid))
            case DropView(name):
                self._delete(self._existing(name, entry, Kind.VIEW))
            case RenameTable(name, new_name, table_uuid):
                self._move(self._existing(name, entry, Kind.TABLE, table_uuid), new_name)
            case RenameView(name, new_name):
                self._move(self._existing(name, entry, Kind.VIEW), new_name)

    def _swap(
        self, commit: TableCommit | ViewCommit, entry: Entry | None, attempt: Attempt, guard: Guard
    ) -> None:
        kind = Kind.TABLE if isinstance(commit, TableCommit) else Kind.VIEW
        previous = entry.location if entry and entry.kind is kind else None
        base, metadata = (
            attempt.next_table(commit, previous)
            if isinstance(commit, TableCommit)
            else self._next_view(commit, previous)
        )
        if previous is None:
            self._require_free(commit.name, entry)
        location = attempt.write(commit.name, metadata, previous)
        parameters = _parameters(entry.parameters if entry else {}, base, metadata, location)
        guard()
        attempt.is_sent = True
        self._store(commit.name, entry, parameters, metadata)

    def _move(self, entry: Entry, new_name: TableName) -> None:
        new_name = self._stored(new_name)
        self._require_free(new_name, self._entry(new_name))
        self._rename(entry, new_name)

    def _existing(
        self, name: TableName, entry: Entry | None, kind: Kind, table_uuid: str | None = None
    ) -> Entry:
        if entry is None or entry.kind is not kind:
            raise kind.missing(name)
        self._check_uuid(name, entry.location, table_uuid)
        return entry

    def _require_free(self, name: TableName, entry: Entry | None) -> None:
        if entry is not None:
            raise _taken(entry)
        if self._database_location(name.namespace[0]) is None:
            if name.namespace != DEFAULT_NAMESPACE:
                raise NamespaceNotFoundError(f"Schema {dotted(name.namespace)} does not exist.")
            with suppress(AlreadyExistsError):
                self._create_database(name.namespace[0], {})

    def _drop_namespace(self, namespace: Namespace) -> None:
        database = self._database(namespace)
        _require_none(namespace, self._entries(database, None))
        self._drop_database(database)

    def _list(self, namespace: Namespace, kind: Kind) -> list[TableName]:
        entries = self._entries(namespace[0], kind) if _is_database(namespace) else []
        found = (e.name for e in entries if e.kind is kind and e.name.namespace == namespace)
        return sorted(found, key=lambda name: name.name)

    def _pointer(self, name: TableName, kind: Kind) -> str | None:
        entry = self._entry(name) if _is_database(name.namespace) and name.name else None
        if entry is not None and entry.kind is None and kind is Kind.TABLE:
            raise NotSupportedError(f"{entry.name} is in the catalog, but is not an Iceberg table.")
        # The service answers to any case, but one table must not be known by two names.
        return entry.location if entry and entry.kind is kind and entry.name == name else None

    def _new_location(self, name: TableName, new_uuid: str) -> str:
        name = self._stored(name)
        chosen = self._database_location(name.namespace[0])
        step = f"{namespace_step(name.namespace)}.db"
        return folder_in(self._storage, chosen, self._warehouse, step, name, new_uuid)

    def _database(self, namespace: Namespace) -> str:
        if not _is_database(namespace):
            raise NotSupportedError(
                f"Cannot name a schema {dotted(namespace)}: {self._service} has no nested schemas."
            )
        return self._spelt(namespace[0])

    def _stored(self, name: TableName) -> TableName:
        return TableName((self._database(name.namespace),), self._spelt(name.name))

    def _spelt(self, name: str) -> str:
        """A name as the service would store it."""
        return name.lower()


def _is_database(namespace: Namespace) -> bool:
    return len(namespace) == 1 and bool(namespace[0])


def _require_none(namespace: Namespace, entries: Sequence[Entry]) -> None:
    if entries:
        raise ProgrammingError(
            f"Cannot drop schema {dotted(namespace)}: it holds {entries[0].name}"
            f"{'' if entries[0].kind else ', which is not an Iceberg table'}."
        )


def _taken(entry: Entry) -> AlreadyExistsError:
    if entry.kind is None:
        return AlreadyExistsError(f"{entry.name} already exists, and is not an Iceberg table.")
    return entry.kind.taken(entry.name)


def _parameters(
    old: Mapping[str, str], base: Metadata | None, metadata: Metadata, location: str
) -> dict[str, str]:
    """Others' parameters, a copy of Iceberg's properties, and what no property may override."""
    copied = base.properties if base else {}
    parameters = {key: value for key, value in old.items() if key not in copied}
    for key, value in metadata.properties.items():
        if 0 < len(key) <= _LONGEST_KEY and len(str(value).encode()) <= _LONGEST_VALUE:
            parameters[key] = str(value)
    if POINTER in old:
        parameters[_PREVIOUS] = old[POINTER]
    kind = Kind.TABLE if isinstance(metadata, TableMetadata) else Kind.VIEW
    return parameters | {"table_type": _TYPES[kind], POINTER: location}
