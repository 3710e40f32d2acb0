"""Changes to a REST catalog's tables. Each is one request, and so all or nothing."""

from collections.abc import Sequence

from nunatak.catalog import changes
from nunatak.catalog.protocol import Change, DropTable, RegisterTable, TableCommit, TableName
from nunatak.catalog.requirements import check_requirements
from nunatak.catalog.rest import routes
from nunatak.catalog.rest.access import TableAccess
from nunatak.catalog.rest.answers import RestError
from nunatak.catalog.rest.client import DoubtfulConflict, RestClient
from nunatak.catalog.rest.namespaces import Namespaces, is_missing, no_namespace
from nunatak.catalog.rest.tables import Tables, Unstaged, cannot_stage
from nunatak.catalog.rest.versions import check_version
from nunatak.iceberg.types import Json
from nunatak_sql.errors import (
    AlreadyExistsError,
    CommitConflictError,
    CommitStateUnknownError,
    Error,
    TableNotFoundError,
)

_SEVERAL = "commit to several tables at once. Commit each on its own"


class Commits:
    def __init__(self, client: RestClient, namespaces: Namespaces, tables: Tables) -> None:
        self._client = client
        self._namespaces = namespaces
        self._tables = tables

    def check_atomic(self, all_changes: Sequence[Change]) -> None:
        if len(all_changes) < 2:
            return
        if not all(isinstance(change, TableCommit) for change in all_changes):
            raise self._client.lacks(
                f"make these {len(all_changes)} changes all or none. Create, drop, rename or "
                "register one thing at a time, outside BEGIN"
            )
        self._client.require("POST", routes.TRANSACTION, _SEVERAL)

    def commit(self, commits: Sequence[TableCommit]) -> None:
        for commit in commits:
            for update in commit.updates:
                check_version(self._client.name, commit.name, update.get("format-version"))
        try:
            if len(commits) == 1:
                self._commit_one(commits[0])
            else:
                self._commit_several(commits)
        except DoubtfulConflict as error:
            landed = next((o for o in map(self._has_landed, commits) if o is not None), None)
            if landed is None:
                raise
            if not landed:
                raise CommitConflictError(str(error)) from None

    def register(self, change: RegisterTable) -> None:
        client, name = self._client, change.name
        client.require("POST", routes.REGISTER, "register tables")
        client.routes.table(name)  # which refuses a name that no route can hold
        self._namespaces.prepare(name.namespace)
        body = {"name": name.name, "metadata-location": change.metadata_location}
        path = f"{client.routes.namespace(name.namespace)}/register"
        try:
            client.request("POST", path, body=body, changes=True)
        except RestError as error:
            raise self._refusal(error, "register tables", name) from None

    def rename(self, kind: str, name: TableName, new_name: TableName, uuid: str | None) -> None:
        """`kind` is "table" or "view"."""
        client = self._client
        client.require("POST", f"{kind}s/rename", f"rename {kind}s")
        client.routes.table(new_name)  # which refuses a name that no route can hold
        self._check_identity(name, uuid)
        self._namespaces.prepare(new_name.namespace)
        body = {"source": _identifier(name), "destination": _identifier(new_name)}
        try:
            client.request("POST", f"{kind}s/rename", body=body, changes=True)
        except RestError as error:
            if error.status == 404 and kind in error.kind.lower():
                raise TableNotFoundError(f"{kind.title()} {name} does not exist.") from None
            raise self._refusal(error, f"rename {kind}s", new_name) from None
        self._tables.forget(name)

    def drop_table(self, change: DropTable) -> None:
        """The engine purges, sparing files that other tables share, unless only the server can."""
        client, name, purge = self._client, change.name, change.purge
        client.require("DELETE", routes.TABLE, "drop tables")
        self._check_identity(name, change.uuid)
        access, path = self._tables.access(name), client.routes.table(name)
        is_servers = purge and access is not None and access.is_signed
        try:
            self._drop("Table", name, f"{path}?purgeRequested={str(is_servers).lower()}")
        except RestError as error:
            if is_servers or error.status not in (400, 403) or "purge" not in error.detail.lower():
                raise
            if not purge:
                raise client.lacks(
                    f"drop {name} and keep its files ({error.detail}). Add PURGE"
                ) from None
            self._drop("Table", name, f"{path}?purgeRequested=true")
        self._tables.forget(name)

    def drop_view(self, name: TableName) -> None:
        self._client.require("DELETE", routes.VIEW, "drop views")
        self._drop("View", name, self._client.routes.view(name))

    def _drop(self, noun: str, name: TableName, path: str) -> None:
        try:
            self._client.delete(path, changes=True)
        except RestError as error:
            if is_missing(error):
                raise TableNotFoundError(f"{noun} {name} does not exist.") from None
            raise

    def _has_landed(self, commit: TableCommit) -> bool | None:
        """None without proof: only a snapshot gives any, and it may have expired since."""
        ours = next((u["snapshot"] for u in commit.updates if u["action"] == "add-snapshot"), None)
        if ours is None:
            return None
        try:
            now = self._tables.load(commit.name).metadata
        except Error:
            return None
        if ours["snapshot-id"] in now.snapshots:
            return True
        # Ours would have taken its sequence number. Version 1 has only parents to go by.
        if number := ours.get("sequence-number"):
            is_taken = any(other.sequence_number == number for other in now.snapshots.values())
            return False if is_taken or now.last_sequence_number < number else None
        parents = {other.parent_id for other in now.ancestors(now.current_snapshot)}
        return False if ours.get("parent-snapshot-id") in parents - {None} else None

    def _commit_one(self, commit: TableCommit) -> None:
        name, staged = commit.name, self._staged(commit)
        if isinstance(staged, Unstaged):
            self._create_at_once(commit, staged)
            return
        self._client.require("POST", routes.TABLE, "change tables")
        access = staged or self._tables.access(name)
        client = access.client if access else self._client
        try:
            path = client.routes.table(name)
            reply = client.request("POST", path, body=_change(commit), changes=True)
        except RestError as error:
            raise self._rejection(error, [commit]) from None
        if reply.status != 204 and b'"metadata' not in reply.body:
            raise CommitStateUnknownError(
                f"Catalog {client.name} answered the commit to {name} without its metadata."
            )

    def _commit_several(self, commits: Sequence[TableCommit]) -> None:
        client = self._client
        if any(isinstance(self._staged(each), Unstaged) for each in commits):
            raise cannot_stage(client)
        body = {"table-changes": [_change(commit) for commit in commits]}
        try:
            client.request("POST", routes.TRANSACTION, body=body, changes=True)
        except RestError as error:
            if _lacks_route(error):
                raise client.lacks(_SEVERAL) from None
            raise self._rejection(error, commits) from None

    def _staged(self, commit: TableCommit) -> TableAccess | Unstaged | None:
        uuids = (update["uuid"] for update in commit.updates if update["action"] == "assign-uuid")
        return self._tables.staged(next(uuids, ""))

    def _create_at_once(self, commit: TableCommit, table: Unstaged) -> None:
        client, name = self._client, commit.name
        if len(commit.updates) > table.updates:
            raise cannot_stage(client)
        path = f"{client.routes.namespace(name.namespace)}/tables"
        try:
            client.request("POST", path, body={**table.request, "name": name.name}, changes=True)
        except RestError as error:
            raise self._refusal(error, "create tables", name) from None

    def _check_identity(self, name: TableName, uuid: str | None) -> None:
        """The protocol has no condition for a drop or a rename, so this is the closest."""
        if uuid is not None:
            document = self._tables.load(name).metadata.json
            check_requirements(str(name), document, [changes.assert_table_uuid(uuid)])

    def _rejection(self, error: RestError, commits: Sequence[TableCommit]) -> Error:
        names = " and ".join(str(commit.name) for commit in commits)
        if error.status == 409:
            return CommitConflictError(f"Cannot commit to {names}: {error.detail or 'conflict'}.")
        if not is_missing(error):
            return error
        if all(changes.assert_create() in commit.requirements for commit in commits):
            is_namespace = "namespace" in error.kind.lower()
            return no_namespace(self._client, commits[0].name.namespace) if is_namespace else error
        return CommitConflictError(f"Cannot commit to {names}: another writer has dropped it.")

    def _refusal(self, error: RestError, ability: str, new_name: TableName) -> Error:
        if error.status == 409:
            return AlreadyExistsError(f"A table or a view named {new_name} already exists.")
        if error.status == 404 and "namespace" in error.kind.lower():
            return no_namespace(self._client, new_name.namespace)
        return self._client.lacks(f"{ability} ({error})") if _lacks_route(error) else error


def _lacks_route(error: RestError) -> bool:
    """A server that lists no endpoints may still lack some."""
    is_unrouted = error.status == 404 and not error.kind.startswith("NoSuch")
    return is_unrouted or error.status in (405, 406, 501)


def _identifier(name: TableName) -> Json:
    return {"namespace": name.namespace, "name": name.name}


def _change(commit: TableCommit) -> Json:
    return {
        "identifier": _identifier(commit.name),
        "requirements": list(commit.requirements),
        "updates": list(commit.updates),
    }
