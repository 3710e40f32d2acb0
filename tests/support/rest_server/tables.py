"""The routes for tables."""

import hashlib
from typing import TYPE_CHECKING

from support.rest_server import metadata, namespaces, shapes
from support.rest_server.store import Entry
from support.rest_server.wire import (
    IDENTIFIER,
    PROPERTIES,
    Answer,
    Json,
    Name,
    Refusal,
    Request,
    demand,
    dotted,
    name_of,
    shaped,
)

if TYPE_CHECKING:
    from support.rest_server.server import RestServer

_CREATE = {
    "name": str,
    "schema": shapes.SCHEMA,
    "location?": str,
    "partition-spec?": shapes.SPEC,
    "write-order?": shapes.ORDER,
    "stage-create?": bool,
    "properties?": PROPERTIES,
}
_CHANGE = {"requirements": [dict], "updates": [dict]}


def listing(server: "RestServer", request: Request) -> Answer:
    return namespaces.identifiers(server, request, server.store.tables)


def create(server: "RestServer", request: Request) -> Answer:
    body, store = shaped(request.json, _CREATE), server.store
    store.check_free(name := (request.namespace, body["name"]))
    table = metadata.created(body, (body.get("location") or store.new_location(name)).rstrip("/"))
    if not body.get("stage-create"):
        entry = store.tables[name] = store.written(table)
    elif server.features.staged_create:
        store.staged.setdefault(name, []).append(entry := Entry(table, None))
    else:
        raise Refusal(406, "UnsupportedOperationException", "Staged creation is not supported")
    return _loaded(server, request, name, entry)


def register(server: "RestServer", request: Request) -> Answer:
    body = shaped(request.json, {"name": str, "metadata-location": str, "overwrite?": bool})
    name = request.namespace, body["name"]
    if not (body.get("overwrite") and name in server.store.tables):
        server.store.check_free(name)
    entry = server.store.tables[name] = server.store.read(body["metadata-location"])
    return _loaded(server, request, name, entry)


def load(server: "RestServer", request: Request) -> Answer:
    entry = server.store.table(request.name)
    which = shaped(request.query.get("snapshots", "all"), {"all", "refs"}, "snapshots")
    if which == "refs":
        heads = {ref["snapshot-id"] for ref in entry.metadata.get("refs", {}).values()}
        kept = [each for each in entry.metadata["snapshots"] if each["snapshot-id"] in heads]
        entry = Entry({**entry.metadata, "snapshots": kept}, entry.metadata_location)
    tag = _etag(server, request.name, entry, which)
    if tag and request.headers.get("if-none-match") == tag["ETag"]:
        return Answer(304)
    return _loaded(server, request, request.name, entry, which)


def _etag(server: "RestServer", name: Name, entry: Entry, which: str = "all") -> dict[str, str]:
    if not (server.features.etags and entry.metadata_location):
        return {}
    state = f"{entry.metadata_location} {which} {server.features.labels.get(dotted(name))}"
    return {"ETag": f'W/"{hashlib.sha256(state.encode()).hexdigest()[:16]}"'}


def _loaded(
    server: "RestServer", request: Request, name: Name, entry: Entry, which: str = "all"
) -> Answer:
    offer = server.delegation.offer(request, entry.metadata["location"], server.table_path(name))
    config = {**offer.get("config", {}), **server.features.table_config}
    if server.features.table_tokens:
        config["token"] = server.tokens.of_table(name)
    result = {**entry.result, **offer, "config": config, **server.labels(name)}
    return Answer(200, result, _etag(server, name, entry, which))


def exists(server: "RestServer", request: Request) -> Answer:
    server.store.table(request.name)
    return Answer(204)


def drop(server: "RestServer", request: Request) -> Answer:
    purge = request.query.get("purgeRequested", "false").lower()
    entry = server.store.table(request.name)
    if shaped(purge, {"true", "false"}, "purgeRequested") == "true":
        server.store.purge(entry)
    del server.store.tables[request.name]
    return Answer(204)


def unregister(server: "RestServer", request: Request) -> Answer:
    server.store.table(request.name)
    return Answer(200, server.store.tables.pop(request.name).result)


def rename(server: "RestServer", request: Request) -> Answer:
    body = shaped(request.json, {"source": IDENTIFIER, "destination": IDENTIFIER})
    store, old, new = server.store, name_of(body["source"]), name_of(body["destination"])
    is_view = request.endpoint.endswith("/views/rename")
    find, entries = (store.view, store.views) if is_view else (store.table, store.tables)
    find(old)
    store.check_free(new)
    entries[new] = entries.pop(old)
    return Answer(204)


def commit(server: "RestServer", request: Request) -> Answer:
    change = shaped(request.json, {"identifier?": IDENTIFIER, **_CHANGE})
    named = change.get("identifier")
    demand(not named or name_of(named) == request.name, "The identifier is not the path's")
    _apply(server, {request.name: change})
    entry = server.store.tables[request.name]
    return Answer(200, entry.result, _etag(server, request.name, entry))


def commit_many(server: "RestServer", request: Request) -> Answer:
    body = shaped(request.json, {"table-changes": [{"identifier": IDENTIFIER, **_CHANGE}]})
    changes = {name_of(change["identifier"]): change for change in body["table-changes"]}
    demand(len(changes) == len(body["table-changes"]), "A table is named twice")
    _apply(server, changes)
    return Answer(204)


def _apply(server: "RestServer", changes: dict[Name, Json]) -> None:
    store = server.store
    results = {name: _changed(server, name, change) for name, change in changes.items()}
    written = {name: store.written(table) for name, table in results.items() if table}
    store.tables.update(written)


def _changed(server: "RestServer", name: Name, change: Json) -> Json | None:
    requirements, updates, store = change["requirements"], change["updates"], server.store
    shapes.check_each(requirements, "type", shapes.TABLE_REQUIREMENTS)
    shapes.check_each(updates, "action", shapes.TABLE_UPDATES)
    if {"type": "assert-create"} in requirements:
        demand(len(requirements) == 1, f"Invalid create requirements: {requirements}")
        if name in store.tables:
            raise metadata.conflict("Requirement failed: table already exists")
        store.check_free(name)
        return metadata.committed(None, None, requirements, updates)
    entry = store.table(name)
    table = metadata.committed(entry.metadata, entry.metadata_location, requirements, updates)
    return None if table is entry.metadata else table


def _locations(server: "RestServer", name: Name) -> list[str]:
    """Of the table that has the name, then of those that are staged to have it, newest first."""
    staged = server.store.staged.get(name, [])[::-1]
    current = [] if staged and name not in server.store.tables else [server.store.table(name)]
    return [entry.metadata["location"] for entry in current + staged]


def credentials(server: "RestServer", request: Request) -> Answer:
    location = _locations(server, request.name)[0]
    return Answer(200, {"storage-credentials": server.delegation.vend(location)})


def sign(server: "RestServer", request: Request) -> Answer:
    return server.delegation.sign(request, _locations(server, request.name))


def metrics(server: "RestServer", request: Request) -> Answer:
    demand("report-type" in shaped(request.json, dict), "A report needs its report-type")
    return exists(server, request)
