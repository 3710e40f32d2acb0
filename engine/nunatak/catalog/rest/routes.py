"""Which routes a server has, and how names are spelt in them."""

import re
from collections.abc import Sequence
from urllib.parse import quote, unquote

from nunatak.catalog.protocol import Namespace, TableName
from nunatak.catalog.rest.answers import Malformed
from nunatak.catalog.rest.settings import Properties
from nunatak.catalog.settings import flag
from nunatak_sql.errors import NotSupportedError

NAMESPACES = "namespaces"
NAMESPACE = "namespaces/{namespace}"
TABLES = f"{NAMESPACE}/tables"
TABLE = f"{TABLES}/{{table}}"
VIEWS = f"{NAMESPACE}/views"
VIEW = f"{VIEWS}/{{view}}"
REGISTER = f"{NAMESPACE}/register"
TRANSACTION = "transactions/commit"

_USUAL = {
    "GET": (NAMESPACES, NAMESPACE, TABLES, TABLE),
    "POST": (NAMESPACES, TABLES, TABLE, REGISTER, "tables/rename", TRANSACTION),
    "DELETE": (NAMESPACE, TABLE),
}
_OF_VIEWS = {"GET": (VIEWS, VIEW), "POST": (VIEWS, VIEW, "views/rename"), "DELETE": (VIEW,)}
_UNIT_SEPARATOR = "%1F"


class Routes:
    """Routes and paths are what follows `/v1/{prefix}/`."""

    def __init__(self, properties: Properties, endpoints: Sequence[str] = ()) -> None:
        self._separator = properties.get("namespace-separator") or _UNIT_SEPARATOR
        if not re.fullmatch(r"(%[0-9A-Fa-f]{2}|[-.~_:])+", self._separator):
            self._separator = quote(self._separator, safe="")
        prefix = properties.get("prefix", "").strip("/")
        if re.search(r"[?#\x00-\x1f\x7f]", prefix) or {".", ".."} & set(prefix.split("/")):
            raise Malformed("the prefix cannot be part of a path")
        # Escapes and slashes stay. The rest is encoded here, so that what is signed is sent.
        self.base = f"v1/{quote(prefix, safe='%/:@!$&()*+,;=|')}/" if prefix else "v1/"
        self._known = {_shape(endpoint) for endpoint in endpoints}
        if not endpoints:
            has_views = flag(properties, "view-endpoints-supported", default=False)
            assumed = [_USUAL, _OF_VIEWS] if has_views else [_USUAL]
            self._known = {
                _shape(f"{method} {route}")
                for group in assumed
                for method, routes in group.items()
                for route in routes
            }

    def has(self, method: str, route: str) -> bool:
        return _shape(f"{method} {route}") in self._known

    def levels(self, namespace: Namespace) -> str:
        for level in namespace:
            if "\x1f" in level or unquote(self._separator) in level:
                raise NotSupportedError(
                    f"This catalog cannot have a schema named {level!r}: "
                    "the name holds what it separates levels with."
                )
        return self._separator.join(map(_segment, namespace))

    def namespace(self, namespace: Namespace) -> str:
        return f"{NAMESPACES}/{self.levels(namespace)}"

    def table(self, name: TableName) -> str:
        return f"{self.namespace(name.namespace)}/tables/{_segment(name.name)}"

    def view(self, name: TableName) -> str:
        return f"{self.namespace(name.namespace)}/views/{_segment(name.name)}"


def _segment(name: str) -> str:
    if name in ("", ".", ".."):  # however it is encoded, a proxy may make another route of it
        raise NotSupportedError(f"A REST catalog cannot have anything named {name!r}.")
    return quote(name, safe="")


def _shape(endpoint: str) -> str:
    """Servers differ in what they call the variables."""
    return re.sub(r"\{[^{}]*\}", "{}", re.sub(r" /?v1/(\{prefix\}/)?", " ", endpoint))
