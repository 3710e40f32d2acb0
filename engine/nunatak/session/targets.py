"""From the target of `connect` to a catalog."""

import os
from collections.abc import Mapping

from nunatak.storage import paths
from nunatak_sql.errors import NotSupportedError, ProgrammingError, StorageError

_REMOTE_CATALOGS = {
    "http": "REST catalogs",
    "https": "REST catalogs",
    "thrift": "Hive Metastore catalogs",
    "postgresql": "PostgreSQL catalogs",
    "postgres": "PostgreSQL catalogs",
}
# These choose a catalog or its place, which for a folder is settled.
_CATALOG_PROPERTIES = ("type", "uri", "warehouse", "catalog-impl", "py-catalog-impl")


def as_location(value: object, what: str) -> str:
    """A path or a URI. A relative path is made absolute, so that `os.chdir` cannot move it."""
    location = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(location, str) or not location or "\0" in location:
        raise ProgrammingError(f"{what} must be a path or a URI, not {value!r}.")
    local = paths.local_path(location)
    return location if local is None else os.path.abspath(os.path.expanduser(local))


def catalog_folder(target: object, catalog: object, read_only: bool) -> str | None:
    """The folder of the embedded catalog; None for a temporary one."""
    if catalog is not None:
        raise NotSupportedError("Named catalogs (catalog=...) are not supported. Pass a folder.")
    if target is None or target == ":memory:":
        return None
    if isinstance(target, str) and "://" in target and not target.lower().startswith("file:"):
        # Only the scheme is repeated, since the rest may hold a password.
        scheme = target.partition("://")[0].lower()
        kind = _REMOTE_CATALOGS.get(scheme.partition("+")[0], "Catalogs outside a local folder")
        raise NotSupportedError(f"{kind} ({scheme}://) are not supported. Pass a local folder.")
    folder = as_location(target, "The target")
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise StorageError(f"{folder} is a file. Pass the folder that holds catalog.db.")
    if read_only and not os.path.isdir(folder):
        raise StorageError(f"Cannot open {folder} read-only: there is no such folder.")
    return folder


def storage_properties(properties: object) -> dict[str, str]:
    if properties is None:
        return {}
    if not isinstance(properties, Mapping):
        raise ProgrammingError(f"properties must be a dict, not {type(properties).__name__}.")
    for key, value in properties.items():
        if not isinstance(key, str) or not isinstance(value, str | int | float):
            raise ProgrammingError(f"The property {key!r} and its value must be strings.")
        if key in _CATALOG_PROPERTIES:
            raise NotSupportedError(f"The property '{key}' is not supported on a folder's catalog.")
    return {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in properties.items()
    }
