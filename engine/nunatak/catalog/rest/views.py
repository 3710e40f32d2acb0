"""A REST catalog's views."""

from contextlib import suppress

from nunatak.catalog import changes
from nunatak.catalog.apply_view import apply_view_commit
from nunatak.catalog.changes import LAST_ADDED, Update
from nunatak.catalog.protocol import CatalogView, Namespace, TableName, ViewCommit
from nunatak.catalog.rest import answers, routes, settings
from nunatak.catalog.rest.access import client_with
from nunatak.catalog.rest.answers import RestError
from nunatak.catalog.rest.client import RestClient
from nunatak.catalog.rest.labels import labels_of
from nunatak.catalog.rest.namespaces import Namespaces, is_missing, no_namespace
from nunatak.iceberg.types import Json
from nunatak.iceberg.views import ViewMetadata
from nunatak_sql.errors import AlreadyExistsError, CommitConflictError, TableNotFoundError


class Views:
    def __init__(self, client: RestClient, namespaces: Namespaces) -> None:
        self._client = client
        self._namespaces = namespaces

    def names(self, namespace: Namespace) -> list[TableName]:
        has_views = self._client.routes.has("GET", routes.VIEWS)
        return self._namespaces.names(namespace, "views") if has_views else []

    def load(self, name: TableName) -> CatalogView:
        return self._load(name)[0]

    def commit(self, commit: ViewCommit) -> None:
        self._client.require("POST", routes.VIEWS, "hold views")
        found = None
        with suppress(TableNotFoundError):
            found = self._load(commit.name)
        # Applying it here first gives every catalog the same checks and errors.
        view = apply_view_commit(found[0].metadata if found else None, commit)
        if found is None:
            self._create(commit, view)
        else:
            self._replace(commit, found[0].metadata, view, found[1])

    def _load(self, name: TableName) -> tuple[CatalogView, RestClient]:
        """The view, and the client that has its token."""
        client, missing = self._client, TableNotFoundError(f"View {name} does not exist.")
        if not client.routes.has("GET", routes.VIEW):
            raise missing
        try:
            result = client.get(client.routes.view(name))
        except RestError as error:
            raise (missing if is_missing(error) else error) from None
        with answers.reading(client.name, f"view {name}"):
            document = answers.member(result, "metadata", dict)
            metadata = ViewMetadata(document, f"of {name} in catalog {client.name}")
            answers.member(document, "view-uuid", str)
            own = client_with(client, answers.text_map(result, "config"))
            return CatalogView(name, metadata, labels_of(result)), own

    def _create(self, commit: ViewCommit, view: ViewMetadata) -> None:
        client, name = self._client, commit.name
        client.routes.view(name)  # which refuses a name that no route can hold
        self._namespaces.prepare(name.namespace)
        properties = {
            **settings.under(client.properties, "view-default."),
            **view.properties,
            **settings.under(client.properties, "view-override."),
        }
        body = {
            "name": name.name,
            "schema": view.json["schemas"][-1],
            "view-version": view.json["versions"][-1],
            "properties": properties,
        }
        path = f"{client.routes.namespace(name.namespace)}/views"
        try:
            client.request("POST", path, body=body, changes=True, keyed=False)
        except RestError as error:
            if error.status == 409:
                raise AlreadyExistsError(
                    f"A table or a view named {name} already exists."
                ) from None
            raise (no_namespace(client, name.namespace) if is_missing(error) else error) from None

    def _replace(
        self, commit: ViewCommit, base: ViewMetadata, view: ViewMetadata, client: RestClient
    ) -> None:
        client.require("POST", routes.VIEW, "replace views")
        updates = [changes.set_properties(commit.properties)] if commit.properties else []
        updates += [changes.remove_properties(commit.removals)] if commit.removals else []
        updates += _redefinition(base.json, view.json) if commit.definition else []
        requirement = {"type": "assert-view-uuid", "uuid": base.json["view-uuid"]}
        body = {"requirements": [requirement], "updates": updates}
        try:
            client.request("POST", client.routes.view(commit.name), body=body, changes=True)
        except RestError as error:
            if error.status == 409 or is_missing(error):
                raise CommitConflictError(f"Cannot commit to {commit.name}: {error}") from None
            raise


def _redefinition(base: Json, view: Json) -> list[Update]:
    version, updates = view["versions"][-1], list[Update]()
    if len(view["schemas"]) > len(base["schemas"]):
        updates.append({"action": "add-schema", "schema": view["schemas"][-1]})
        version = {**version, "schema-id": LAST_ADDED}
    return [
        *updates,
        {"action": "add-view-version", "view-version": version},
        {"action": "set-current-view-version", "view-version-id": LAST_ADDED},
    ]
