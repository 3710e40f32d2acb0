"""From a catalog's properties to its class, which is imported only then."""

import importlib
from collections.abc import Mapping

from nunatak.catalog.protocol import Catalog
from nunatak.storage import Storage
from nunatak_sql.errors import NotSupportedError, ProgrammingError

_CLASSES = {
    "rest": ("nunatak.catalog.rest.catalog", "RestCatalog"),
    "hive": ("nunatak.catalog.hive", "HiveCatalog"),
    "glue": ("nunatak.catalog.glue", "GlueCatalog"),
    "sql": ("nunatak.catalog.sql", "SqlCatalog"),
}
TYPES = tuple(_CLASSES)
_BY_SCHEME = {
    "http": "rest",
    "https": "rest",
    "thrift": "hive",
    "postgresql": "sql",
    "postgres": "sql",
    "sqlite": "sql",
}


def catalog_type(properties: Mapping[str, str]) -> str:
    """The `type` property, or else what the `uri` implies.

    >>> catalog_type({"uri": "postgresql+psycopg2://host/db"}), catalog_type({"type": "GLUE"})
    ('sql', 'glue')
    """
    for key in ("py-catalog-impl", "catalog-impl"):
        if properties.get(key):
            raise NotSupportedError(f"The property '{key}' is not supported. Set 'type' instead.")
    kind, uri = properties.get("type", "").lower(), properties.get("uri")
    if kind and kind not in _CLASSES:
        known = ", ".join(TYPES)
        raise NotSupportedError(f"The catalog type '{kind}' is not supported. There are {known}.")
    if not uri and kind != "glue":
        raise ProgrammingError("The catalog has no address. Set the property 'uri'.")
    if kind:
        return kind
    # Only the scheme is repeated, since the rest may hold a password.
    scheme, has_scheme, _ = properties["uri"].lower().partition("://")
    if not has_scheme or scheme.partition("+")[0] not in _BY_SCHEME:
        place = f"at {scheme}://" if has_scheme and scheme.isalnum() else "at such a URI"
        raise NotSupportedError(
            f"A catalog {place} is not supported. Pass a local folder, or a URI that starts with "
            "http://, https://, thrift://, postgresql:// or sqlite:///."
        )
    return _BY_SCHEME[scheme.partition("+")[0]]


def open_catalog(name: str, properties: Mapping[str, str], storage: Storage) -> Catalog:
    """`name` is the catalog's own, under which a SQL catalog keeps its rows."""
    module, class_name = _CLASSES[catalog_type(properties)]
    catalog: Catalog = getattr(importlib.import_module(module), class_name)(
        name, properties, storage
    )
    return catalog
