"""Where a catalog puts a new table."""

import os
import re
from pathlib import Path

from nunatak.catalog.protocol import Namespace, TableName
from nunatak.storage import Storage, paths
from nunatak_sql.errors import ProgrammingError

CATALOG_FILE = "catalog.db"
_MAX_STEP = 100


def table_location(warehouse: Path, name: TableName, table_uuid: str) -> str:
    """`<warehouse>/<namespace>/<table>`, kept plain and apart from every other table.

    A name that had to be changed, or whose folder holds a dropped table's files, gets a part of
    the table's uuid. Nested namespaces are joined by dots, so no table lies inside another.
    """
    parent = namespace_step(name.namespace)
    if parent.lower().startswith(CATALOG_FILE):
        parent = "_" + parent
    folder = warehouse / parent / _plain(name.name)
    is_as_named = parent.split(".") == list(name.namespace) and folder.name == name.name
    if not is_as_named or _is_taken(folder):
        folder = folder.with_name(f"{folder.name}-{table_uuid[:8]}")
    return _local_location(str(folder))


def folder_in(
    storage: Storage,
    chosen: str | None,
    warehouse: str | None,
    step: str,
    name: TableName,
    table_uuid: str,
) -> str:
    """Like `table_location`, in the folder `chosen` for the namespace, or `<warehouse>/<step>`."""
    parent = chosen or (warehouse and paths.join(warehouse, step))
    if not parent:
        raise ProgrammingError(
            f"There is no folder for {name}. Give the catalog the property warehouse, "
            "or give the schema or the table a location."
        )
    if paths.local_path(parent) == parent:
        parent = _local_location(os.path.abspath(parent))
    folder = paths.join(parent, _plain(name.name))
    is_as_named = all(_plain(part) == part for part in (*name.namespace, name.name))
    return folder if is_as_named and not storage.list(folder) else f"{folder}-{table_uuid[:8]}"


def namespace_step(namespace: Namespace) -> str:
    return ".".join(map(_plain, namespace))[:_MAX_STEP]


def _local_location(path: str) -> str:
    # Readers that parse a file: location as a URL would cut it at these characters.
    return path if re.search(r"[#?%]", path) else f"file://{path}"


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:_MAX_STEP] or "_"


def _is_taken(folder: Path) -> bool:
    return os.path.isfile(folder) or any(files for _, _, files in os.walk(folder))
