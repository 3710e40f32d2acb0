"""A REST catalog's namespaces, and the names in them."""

from contextlib import suppress

from nunatak.catalog.protocol import DEFAULT_NAMESPACE, Namespace, TableName, dotted
from nunatak.catalog.rest import answers, routes
from nunatak.catalog.rest.answers import RestError
from nunatak.catalog.rest.client import RestClient
from nunatak.catalog.rest.settings import Properties
from nunatak_sql.errors import (
    AlreadyExistsError,
    CommitStateUnknownError,
    Error,
    NamespaceNotFoundError,
    OperationalError,
    ProgrammingError,
)


class Namespaces:
    """`default` is always listed, and is created when something is first put in it."""

    def __init__(self, client: RestClient) -> None:
        self._client = client

    def children(self, parent: Namespace) -> list[Namespace]:
        client, depth = self._client, len(parent)
        query = f"?parent={client.routes.levels(parent)}" if parent else ""
        try:
            with answers.reading(client.name, "a list of schemas"):
                listed = client.pages(routes.NAMESPACES + query, "namespaces")
                found = {answers.texts(levels, "a namespace") for levels in listed}
        except RestError as error:
            if parent and (is_missing(error) or error.status == 400):  # 400: it has no nesting
                return []
            if error.status == 404:
                raise OperationalError(f"{error} Check warehouse and prefix.") from None
            raise
        # Some servers ignore `parent`, or list every level at once.
        found.add(DEFAULT_NAMESPACE)
        return sorted({n[: depth + 1] for n in found if n[:depth] == parent and n[depth:]})

    def names(self, namespace: Namespace, kind: str) -> list[TableName]:
        """`kind` is "tables" or "views"."""
        client = self._client
        if not namespace:
            return []
        try:
            with answers.reading(client.name, f"the {kind} of {dotted(namespace)}"):
                listed = client.pages(f"{client.routes.namespace(namespace)}/{kind}", "identifiers")
                found = {answers.member(identifier, "name", str) for identifier in listed}
        except RestError as error:
            if is_missing(error):
                return []
            raise
        return [TableName(namespace, name) for name in sorted(found)]

    def lists_table(self, name: TableName) -> bool:
        namespace = name.namespace
        return namespace in self.children(namespace[:-1]) and name in self.names(
            namespace, "tables"
        )

    def prepare(self, namespace: Namespace) -> None:
        if namespace == DEFAULT_NAMESPACE and not self._exists(namespace):
            try:
                self._create(namespace, {})
            except AlreadyExistsError:
                return
            except CommitStateUnknownError as error:  # which is not the statement's own change
                raise OperationalError(f"Cannot create the schema default. {error}") from None

    def create(self, namespace: Namespace, properties: Properties) -> None:
        """With those above it, which are dropped again if the server refuses."""
        self._client.require("POST", routes.NAMESPACES, "create schemas")
        self._client.routes.levels(namespace)  # which refuses a name that no route can hold
        made: list[Namespace] = []
        try:
            for above in (namespace[:depth] for depth in range(1, len(namespace))):
                if not self._exists(above):
                    with suppress(AlreadyExistsError):
                        self._create(above, {})
                        made.append(above)
            self._create(namespace, properties)
        except Error as error:
            if not isinstance(error, CommitStateUnknownError):
                for above in reversed(made):
                    with suppress(Error):
                        self.drop(above)
            raise

    def drop(self, namespace: Namespace) -> None:
        self._client.require("DELETE", routes.NAMESPACE, "drop schemas")
        try:
            self._client.delete(self._client.routes.namespace(namespace), changes=True)
        except RestError as error:
            if error.status == 409 or "NotEmpty" in error.kind:
                raise ProgrammingError(
                    f"Cannot drop schema {dotted(namespace)}: it is not empty."
                ) from None
            if is_missing(error):
                raise NamespaceNotFoundError(
                    f"Schema {dotted(namespace)} does not exist."
                ) from None
            raise

    def _exists(self, namespace: Namespace) -> bool:
        try:
            self._client.get(self._client.routes.namespace(namespace))
        except RestError as error:
            if is_missing(error):
                return False
            if error.status != 403:  # one may be allowed to use it, and not to look at it
                raise
        return True

    def _create(self, namespace: Namespace, properties: Properties) -> None:
        body = {"namespace": namespace, "properties": dict(properties)}
        try:
            self._client.request("POST", routes.NAMESPACES, body=body, changes=True)
        except RestError as error:
            if error.status == 409:
                raise AlreadyExistsError(f"Schema {dotted(namespace)} already exists.") from None
            raise


def is_missing(error: RestError) -> bool:
    """Whether what was asked for is not there, as opposed to the whole warehouse."""
    return error.status == 404 and "warehouse" not in error.kind.lower()


def no_namespace(client: RestClient, namespace: Namespace) -> NamespaceNotFoundError:
    return NamespaceNotFoundError(
        f"Schema {dotted(namespace)} does not exist in catalog {client.name}. "
        "A new schema must be committed before anything is put in it."
    )
