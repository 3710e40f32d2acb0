"""What every catalog offers. Names here are exact; `lookup` matches them as SQL does."""

from collections.abc import Generator, Mapping, Sequence
from typing import Protocol, runtime_checkable

from nunatak.catalog.changes import Requirement, Update
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.types import Json
from nunatak.iceberg.views import ViewMetadata
from nunatak.storage import Storage
from nunatak_sql.records import record
from nunatak_sql.types import quote_name

Namespace = tuple[str, ...]

DEFAULT_NAMESPACE: Namespace = ("default",)


def dotted(parts: Sequence[str]) -> str:
    """A name as messages show it."""
    return ".".join(map(quote_name, parts))


@record(slots=True)
class TableName:
    namespace: Namespace
    name: str

    def __str__(self) -> str:
        return dotted((*self.namespace, self.name))


@record(slots=True)
class Labels:
    """What a catalog says about a table or a view, and by field id about its columns."""

    of_object: Mapping[str, str]
    of_fields: Mapping[int, Mapping[str, str]]


@record(slots=True)
class PlannedFiles:
    """One answer of a planner, in the REST protocol's JSON. `tasks` refer to these `deletes`."""

    tasks: Sequence[Json]
    deletes: Sequence[Json]
    storage: Storage  # which reaches the files


class ScanPlanner(Protocol):
    def plan(self, request: Json) -> Generator[PlannedFiles, None, None]:
        """The files of a scan. Closing the generator early cancels the rest."""


@record(slots=True)
class CatalogTable:
    """One version of a table's metadata, and the storage that reaches its files."""

    name: TableName
    metadata: TableMetadata
    metadata_location: str | None  # None for a version that is not committed
    storage: Storage
    labels: Labels | None = None
    planner: ScanPlanner | None = None  # if the catalog insists on planning the table's scans


@record(slots=True)
class CatalogView:
    name: TableName
    metadata: ViewMetadata
    labels: Labels | None = None


@record(slots=True)
class NewTable:
    """A table to create, in the specification's JSON. No `location` lets the catalog choose."""

    format_version: int
    schema: Json
    spec: Json
    sort_order: Json
    properties: Mapping[str, str]
    location: str | None = None
    implied: frozenset[str] = frozenset()  # properties, or format-version, that are our defaults


@record(slots=True)
class TableCommit:
    name: TableName
    requirements: Sequence[Requirement]
    updates: Sequence[Update]


@record(slots=True)
class RegisterTable:
    """Enter a table whose metadata file exists already."""

    name: TableName
    metadata_location: str


@record(slots=True)
class DropTable:
    """Forget a table, and leave its files. With a `uuid`, any other table is a conflict."""

    name: TableName
    uuid: str | None = None
    purge: bool = False  # whether the caller goes on to delete the files


@record(slots=True)
class RenameTable:
    """With a `uuid`, any other table is a conflict."""

    name: TableName
    new_name: TableName
    uuid: str | None = None


@record(slots=True)
class ViewCommit:
    """Applied to the view as it then is. `create` and `replace` say if it may be absent, or not."""

    name: TableName
    create: bool
    replace: bool
    definition: tuple[Json, Json] | None  # a schema and a version, both without ids
    properties: Mapping[str, str]
    removals: Sequence[str] = ()


@record(slots=True)
class RenameView:
    name: TableName
    new_name: TableName


@record(slots=True)
class DropView:
    name: TableName


@record(slots=True)
class CreateNamespace:
    namespace: Namespace
    properties: Mapping[str, str]


@record(slots=True)
class DropNamespace:
    """The namespace must be empty."""

    namespace: Namespace


Change = (
    TableCommit
    | RegisterTable
    | DropTable
    | RenameTable
    | ViewCommit
    | RenameView
    | DropView
    | CreateNamespace
    | DropNamespace
)


class Listing(Protocol):
    def list_namespaces(self, parent: Namespace = ()) -> list[Namespace]:
        """The full names of the namespaces one level below `parent`, sorted."""

    def list_tables(self, namespace: Namespace) -> list[TableName]:
        """The tables directly in the namespace, sorted; none if there is no such namespace."""


class Catalog(Listing, Protocol):
    """Threads may share a catalog."""

    def load_table(self, name: TableName) -> CatalogTable:
        """The current version. Raises TableNotFoundError."""

    def list_views(self, namespace: Namespace) -> list[TableName]:
        """Like `list_tables`. A table and a view never share a name."""

    def load_view(self, name: TableName) -> CatalogView:
        """The current version. Raises TableNotFoundError."""

    def stage_table(self, name: TableName, table: NewTable) -> CatalogTable:
        """Metadata to write files with. The table exists only after a commit that creates it."""

    def commit(self, changes: Sequence[Change]) -> None:
        """Apply the changes in order, all or none. A catalog that cannot do that refuses.

        CommitConflictError means that a requirement failed. That and every other Nunatak error
        but CommitStateUnknownError promise that nothing was applied.
        """

    def close(self) -> None: ...


@runtime_checkable
class LimitedCatalog(Protocol):
    """A catalog that cannot commit every list of changes at once."""

    def check_atomic(self, changes: Sequence[Change]) -> None:
        """Raise what `commit` would for such changes. Their updates are not yet filled in."""
