"""Find namespaces and tables as SQL does: by exact spelling, or else ignoring case."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeVar

from nunatak.catalog.protocol import DEFAULT_NAMESPACE, Listing, Namespace, TableName, dotted
from nunatak_sql.errors import (
    AccessDeniedError,
    BindError,
    NamespaceNotFoundError,
    TableNotFoundError,
    suggestion,
)

T = TypeVar("T")

_MAX_SEARCHED_NAMESPACES = 20


def visible(listing: Callable[[Namespace], list[T]], namespace: Namespace) -> list[T]:
    """A listing that only helps to match names, so that a forbidden one counts as empty."""
    try:
        return listing(namespace)
    except AccessDeniedError:
        return []


def find_namespace(catalog: Listing, namespace: Namespace) -> Namespace:
    """The namespace as the catalog spells it. Raises NamespaceNotFoundError.

    The default one counts as there, and so does one that the catalog will not list.
    """
    if namespace == DEFAULT_NAMESPACE:
        return namespace
    found: Namespace = ()
    for level in namespace:
        try:
            known = [child[-1] for child in catalog.list_namespaces(found)]
        except AccessDeniedError:
            return found + namespace[len(found) :]
        if (match := match_name(level, known)) is None:
            raise NamespaceNotFoundError(
                f"Schema {dotted(namespace)} does not exist.{suggestion(level, known)}"
            )
        found = (*found, match)
    return found


def spell_new_namespace(catalog: Listing, namespace: Namespace) -> Namespace:
    """The namespace with the catalog's spelling for those of its levels that exist."""
    for depth in range(len(namespace), 0, -1):
        try:
            return find_namespace(catalog, namespace[:depth]) + namespace[depth:]
        except NamespaceNotFoundError:
            continue
    return namespace


def find_table(catalog: Listing, name: TableName) -> TableName:
    """The name as the catalog spells it. Raises TableNotFoundError."""
    try:
        namespace = find_namespace(catalog, name.namespace)
    except NamespaceNotFoundError as error:
        hint = "" if str(error).endswith("?") else _elsewhere(catalog, name)
        raise TableNotFoundError(f"Table {name} does not exist. {error}{hint}") from None
    known = [table.name for table in visible(catalog.list_tables, namespace)]
    if (match := match_name(name.name, known)) is None:
        hint = _elsewhere(catalog, name) or suggestion(name.name, known)
        raise TableNotFoundError(f"Table {name} does not exist.{hint}")
    return TableName(namespace, match)


def _elsewhere(catalog: Listing, name: TableName) -> str:
    """A sentence that suggests a table of the same name in another namespace, if one is near."""
    namespaces = list(visible(catalog.list_namespaces, ()))
    for namespace in islice(namespaces, _MAX_SEARCHED_NAMESPACES):
        for table in visible(catalog.list_tables, namespace):
            if table.name.lower() == name.name.lower():
                return f' Did you mean "{table}"?'
        namespaces += visible(catalog.list_namespaces, namespace)
    return ""


def match_name(name: str, known: Sequence[str]) -> str | None:
    if name in known:
        return name
    matches = [candidate for candidate in known if candidate.lower() == name.lower()]
    if len(matches) > 1:
        spellings = " and ".join(f'"{match}"' for match in matches)
        raise BindError(f'The name "{name}" is ambiguous between {spellings}. Spell it exactly.')
    return matches[0] if matches else None
