"""Where the embedded catalog puts a new table."""

import os
import re
from pathlib import Path

from nunatak.catalog.protocol import TableName

CATALOG_FILE = "catalog.db"
_MAX_STEP = 100


def table_location(warehouse: Path, name: TableName, table_uuid: str) -> str:
    """`<warehouse>/<namespace>/<table>`, kept plain and apart from every other table.

    A name that had to be changed, or whose folder holds a dropped table's files, gets a part of
    the table's uuid. Nested namespaces are joined by dots, so no table lies inside another.
    """
    parent = ".".join(map(_plain, name.namespace))[:_MAX_STEP]
    if parent.lower().startswith(CATALOG_FILE):
        parent = "_" + parent
    folder = warehouse / parent / _plain(name.name)
    is_as_named = parent.split(".") == list(name.namespace) and folder.name == name.name
    if not is_as_named or _is_taken(folder):
        folder = folder.with_name(f"{folder.name}-{table_uuid[:8]}")
    # Readers that parse a file: location as a URL would cut it at these characters.
    return str(folder) if re.search(r"[#?%]", str(folder)) else f"file://{folder}"


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:_MAX_STEP] or "_"


def _is_taken(folder: Path) -> bool:
    return os.path.isfile(folder) or any(files for _, _, files in os.walk(folder))
