"""The routes for namespaces, and all listings."""

from typing import TYPE_CHECKING, Any

from support.rest_server.wire import PROPERTIES, Answer, Name, Refusal, Request, demand, shaped

if TYPE_CHECKING:
    from support.rest_server.server import RestServer


def listing(server: "RestServer", request: Request) -> Answer:
    if parent := server.levels(request.query.get("parent", "")):
        server.store.namespace(parent)
    found = sorted(list(name) for name in server.store.namespaces if name[:-1] == parent)
    return _page(server, request, "namespaces", found)


def identifiers(server: "RestServer", request: Request, names: dict[Name, Any]) -> Answer:
    server.store.namespace(request.namespace)
    found = sorted(name for namespace, name in names if namespace == request.namespace)
    entries = [{"namespace": request.namespace, "name": name} for name in found]
    return _page(server, request, "identifiers", entries)


def _page(server: "RestServer", request: Request, key: str, entries: list[Any]) -> Answer:
    """A token is the page's number, among characters that need encoding."""
    size, token = server.features.page_size, request.query.get("pageToken")
    if size is None or token is None:
        return Answer(200, {key: entries})
    pages = [entries[at : at + size] for at in range(0, len(entries), size)] or [[]]
    if server.features.empty_pages:
        pages = [each for page in pages for each in ([], page)]
    tokens = ["", *(f"page+/{number}&=" for number in range(1, len(pages))), None]
    demand(token in tokens, f"Unknown page token: {token}")
    at = tokens.index(token)
    return Answer(200, {key: pages[at], "next-page-token": tokens[at + 1]})


def create(server: "RestServer", request: Request) -> Answer:
    body = shaped(request.json, {"namespace": [str], "properties?": PROPERTIES})
    name, namespaces = tuple(body["namespace"]), server.store.namespaces
    demand(name and all(name), "A namespace needs a name")
    if len(name) > 1:
        if not server.features.nested:
            raise Refusal(400, "BadRequestException", "Namespaces cannot be nested")
        server.store.namespace(name[:-1])
    if name in namespaces:
        raise Refusal(409, "AlreadyExistsException", f"Namespace already exists: {'.'.join(name)}")
    namespaces[name] = body.get("properties") or {}
    return Answer(200, {"namespace": name, "properties": namespaces[name]})


def load(server: "RestServer", request: Request) -> Answer:
    properties = server.store.namespace(request.namespace)
    return Answer(200, {"namespace": request.namespace, "properties": properties})


def exists(server: "RestServer", request: Request) -> Answer:
    server.store.namespace(request.namespace)
    return Answer(204)


def drop(server: "RestServer", request: Request) -> Answer:
    store, name = server.store, request.namespace
    store.namespace(name)
    parents = [each[:-1] for each in store.namespaces]
    if name in parents + [namespace for namespace, _ in (*store.tables, *store.views)]:
        raise Refusal(409, "NamespaceNotEmptyException", f"Namespace {'.'.join(name)} is not empty")
    del store.namespaces[name]
    return Answer(204)


def set_properties(server: "RestServer", request: Request) -> Answer:
    body = shaped(request.json, {"removals?": [str], "updates?": PROPERTIES})
    removals, updates = body.get("removals") or [], body.get("updates") or {}
    if both := updates.keys() & removals:
        raise Refusal(422, "UnprocessableEntityException", f"Set and removed: {sorted(both)}")
    properties = server.store.namespace(request.namespace)
    removed = [key for key in removals if properties.pop(key, None) is not None]
    properties.update(updates)
    missing = [key for key in removals if key not in removed]
    return Answer(200, {"updated": list(updates), "removed": removed, "missing": missing})
