"""Which catalog and namespace a dotted name means."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from nunatak.catalog.lookup import find_namespace
from nunatak.catalog.protocol import DEFAULT_NAMESPACE, Namespace, TableName
from nunatak.session.catalogs import Attached, Catalogs
from nunatak.session.scope import Scope
from nunatak_sql.errors import NamespaceNotFoundError
from nunatak_sql.records import record
from nunatak_sql.tables import CATALOG_NAME

_INFORMATION_SCHEMA = "information_schema"


@record(slots=True, eq=False)
class Names:
    """A first part that names a catalog means that catalog, which takes no request to find out.

    A namespace of the current catalog comes first only where it may well share the catalog's own
    name, and in a stored view, whose meaning no later ATTACH may change.
    """

    scope: Scope
    catalogs: Catalogs
    current: Attached
    namespace: Namespace
    in_view: bool = False

    def inside(self, catalog: Attached) -> "Names":
        """The names as they are after USE of the catalog, unless it is in use already."""
        if catalog is self.current:
            return self
        return replace(self, current=catalog, namespace=DEFAULT_NAMESPACE)

    def catalog(self, name: str) -> Attached | None:
        return self.catalogs.get(name.lower())

    def table(self, name: Sequence[str]) -> tuple[Attached, TableName]:
        catalog, namespace = self.schema(name[:-1])
        return catalog, TableName(namespace, name[-1])

    def schema(self, name: Sequence[str]) -> tuple[Attached, Namespace]:
        if not (written := tuple(name)):
            return self.current, self.namespace
        named, rest = self.catalog(written[0]), written[1:]
        if named is None or (not rest and written[0].lower() == CATALOG_NAME):
            return self.current, self._without_alias(self.current, written)
        may_be_schema = (named.is_folder or not rest) if named is self.current else self.in_view
        if may_be_schema and (found := self._existing(self.current, written)):
            return self.current, found
        return named, self._without_alias(named, rest) or self.inside(named).namespace

    def own_schema(self, name: Sequence[str]) -> tuple[Attached, Namespace]:
        """A schema to create or drop. One part is never a catalog, and `default.x` is nested."""
        named = self.catalog(name[0]) if len(name) > 1 else None
        if named is None or (named is self.current and named.name == CATALOG_NAME):
            return self.current, tuple(name)
        return named, tuple(name[1:])

    def has_schema(self, name: Sequence[str]) -> bool:
        return bool(self.informed_of(name) or self._existing(*self.schema(name)))

    def informed_of(self, name: Sequence[str]) -> list[Attached]:
        """The catalogs that an information schema of this name tells of; none for other names."""
        match [part.lower() for part in name]:
            case [last] | ["system", last] if last == _INFORMATION_SCHEMA:
                return list(dict.fromkeys(self.catalogs.values()))
            case [first, last] if last == _INFORMATION_SCHEMA and first in self.catalogs:
                return [self.catalogs[first]]
        return []

    def _without_alias(self, catalog: Attached, namespace: Namespace) -> Namespace:
        """`main` is DuckDB's word for the default, unless a namespace really has that name."""
        if len(namespace) != 1 or namespace[0].lower() != "main":
            return namespace
        return self._existing(catalog, namespace) or DEFAULT_NAMESPACE

    def _existing(self, catalog: Attached, namespace: Namespace) -> Namespace | None:
        with suppress(NamespaceNotFoundError):
            return find_namespace(self.scope.transaction(catalog), namespace)
        return None
