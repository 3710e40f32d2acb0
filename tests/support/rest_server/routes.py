"""Which endpoints there are, what each needs, and which query parameters it takes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from support.rest_server import namespaces, tables, views
from support.rest_server.wire import NAMESPACE, NAMESPACES, TABLE, VIEW, Answer, Request

_PAGING = ("pageToken", "pageSize")


@dataclass(frozen=True)
class Route:
    handler: Callable[[Any, Request], Answer]  # given the server
    needs: Collection[str] = ()  # features
    query: Collection[str] = ()


ROUTES = {
    f"GET {NAMESPACES}": Route(namespaces.listing, query=("parent", *_PAGING)),
    f"POST {NAMESPACES}": Route(namespaces.create),
    f"GET {NAMESPACE}": Route(namespaces.load),
    f"HEAD {NAMESPACE}": Route(namespaces.exists, ["endpoints"]),
    f"DELETE {NAMESPACE}": Route(namespaces.drop),
    f"POST {NAMESPACE}/properties": Route(namespaces.set_properties),
    f"GET {NAMESPACE}/tables": Route(tables.listing, query=_PAGING),
    f"POST {NAMESPACE}/tables": Route(tables.create),
    f"POST {NAMESPACE}/register": Route(tables.register, ["register"]),
    f"GET {TABLE}": Route(tables.load, query=("snapshots", "referenced-by")),
    f"POST {TABLE}": Route(tables.commit),
    f"HEAD {TABLE}": Route(tables.exists, ["endpoints"]),
    f"DELETE {TABLE}": Route(tables.drop, query=["purgeRequested"]),
    f"POST {TABLE}/unregister": Route(tables.unregister, ["endpoints", "register"]),
    f"POST {TABLE}/metrics": Route(tables.metrics),
    f"POST {TABLE}/sign": Route(tables.sign, ["signing"]),
    f"GET {TABLE}/credentials": Route(
        tables.credentials, ["vending", "credentials_route"], ("planId", "referenced-by")
    ),
    "POST /v1/{prefix}/tables/rename": Route(tables.rename, ["rename"]),
    "POST /v1/{prefix}/transactions/commit": Route(tables.commit_many, ["transactions"]),
    f"GET {NAMESPACE}/views": Route(views.listing, ["views"], _PAGING),
    f"POST {NAMESPACE}/views": Route(views.create, ["views"]),
    f"POST {NAMESPACE}/register-view": Route(views.register, ["endpoints", "views", "register"]),
    f"GET {VIEW}": Route(views.load, ["views"], ["referenced-by"]),
    f"HEAD {VIEW}": Route(views.exists, ["endpoints", "views"]),
    f"POST {VIEW}": Route(views.replace, ["views"]),
    f"DELETE {VIEW}": Route(views.drop, ["views"]),
    "POST /v1/{prefix}/views/rename": Route(tables.rename, ["views", "rename"]),
}
