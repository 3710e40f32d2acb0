"""The routes for views."""

import copy
import uuid
from typing import TYPE_CHECKING

from support.rest_server import namespaces, shapes
from support.rest_server.metadata import conflict, now_ms, same_schema
from support.rest_server.wire import IDENTIFIER, PROPERTIES, Answer, Json, Request, demand, shaped

if TYPE_CHECKING:
    from support.rest_server.server import RestServer

_CREATE = {
    "name": str,
    "schema": shapes.SCHEMA,
    "view-version": shapes.VIEW_VERSION,
    "properties": PROPERTIES,
    "location?": str,
}


def listing(server: "RestServer", request: Request) -> Answer:
    return namespaces.identifiers(server, request, server.store.views)


def create(server: "RestServer", request: Request) -> Answer:
    body, store = shaped(request.json, _CREATE), server.store
    store.check_free(name := (request.namespace, body["name"]))
    empty = {
        "view-uuid": str(uuid.uuid4()),
        "format-version": 1,
        "location": body.get("location") or store.new_location(name),
        "properties": body["properties"],
        **{key: [] for key in ("schemas", "versions", "version-log")},
    }
    updates = [
        {"action": "add-schema", "schema": body["schema"]},
        {"action": "add-view-version", "view-version": {**body["view-version"], "schema-id": -1}},
        {"action": "set-current-view-version", "view-version-id": -1},
    ]
    entry = store.views[name] = store.written(_updated(empty, updates))
    return Answer(200, {**entry.result, **server.labels(name)})


def register(server: "RestServer", request: Request) -> Answer:
    body = shaped(request.json, {"name": str, "metadata-location": str})
    server.store.check_free(name := (request.namespace, body["name"]))
    entry = server.store.views[name] = server.store.read(body["metadata-location"])
    return Answer(200, entry.result)


def load(server: "RestServer", request: Request) -> Answer:
    return Answer(200, {**server.store.view(request.name).result, **server.labels(request.name)})


def exists(server: "RestServer", request: Request) -> Answer:
    server.store.view(request.name)
    return Answer(204)


def drop(server: "RestServer", request: Request) -> Answer:
    server.store.view(request.name)
    del server.store.views[request.name]
    return Answer(204)


def replace(server: "RestServer", request: Request) -> Answer:
    shape = {"identifier?": IDENTIFIER, "requirements?": [dict], "updates": [dict]}
    body, view = shaped(request.json, shape), server.store.view(request.name).metadata
    requirements = body.get("requirements") or []
    shapes.check_each(requirements, "type", shapes.VIEW_REQUIREMENTS)
    shapes.check_each(body["updates"], "action", shapes.VIEW_UPDATES)
    if any(requirement["uuid"] != view["view-uuid"] for requirement in requirements):
        raise conflict("Requirement failed: view UUID does not match")
    server.store.views[request.name] = server.store.written(_updated(view, body["updates"]))
    return load(server, request)


def _updated(view: Json, updates: list[Json]) -> Json:
    view, last = copy.deepcopy(view), {}

    def add(listed: str, key: str, entry: Json, first: int) -> None:
        last[key] = max((each[key] + 1 for each in view[listed]), default=first)
        view[listed].append({**entry, key: last[key]})

    def known(listed: str, key: str, id: int) -> int:
        id = last.get(key, -1) if id == -1 else id
        demand(any(each[key] == id for each in view[listed]), f"Unknown {key}: {id}")
        return id

    for update in updates:
        match update:
            case {"action": "add-schema", "schema": schema}:
                if same := [each for each in view["schemas"] if same_schema(each, schema)]:
                    last["schema-id"] = same[0]["schema-id"]
                else:
                    add("schemas", "schema-id", schema, first=0)
            case {"action": "add-view-version", "view-version": version}:
                dialects = [each["dialect"].lower() for each in version["representations"]]
                demand(len(set(dialects)) == len(dialects), "Two queries are in one dialect")
                schema_id = known("schemas", "schema-id", version["schema-id"])
                add("versions", "version-id", {**version, "schema-id": schema_id}, first=1)
            case {"action": "set-current-view-version", "view-version-id": id}:
                id = view["current-version-id"] = known("versions", "version-id", id)
                view["version-log"].append({"timestamp-ms": now_ms(), "version-id": id})
            case {"action": "set-properties", "updates": properties}:
                view["properties"] = {**view.get("properties", {}), **properties}
            case {"action": "remove-properties", "removals": keys}:
                for key in keys:
                    view.get("properties", {}).pop(key, None)
            case {"action": "set-location", "location": location}:
                view["location"] = location
            case {"action": "assign-uuid", "uuid": id}:
                demand(id == view["view-uuid"], "Cannot reassign uuid")
            case _:
                demand(update["format-version"] == 1, "Views have one format version")
    return view
