"""Roots and leaves of version 4 as DuckDB's Parquet reader sees them."""

from pathlib import Path

import duckdb

LIVE = (0, 1, 4)


def local(location: str, path: str = "") -> Path:
    whole = path if path.startswith("file:") else f"{location}/{path}"
    return Path(whole.removeprefix("file://"))


def entries(file: Path) -> list[dict]:
    with duckdb.connect() as duck:
        return duck.execute("FROM read_parquet(?)", [str(file)]).to_arrow_table().to_pylist()


def field_ids(file: Path) -> dict[int, str]:
    with duckdb.connect() as duck:
        query = "SELECT field_id, name FROM parquet_schema(?) WHERE field_id IS NOT NULL"
        return dict(duck.execute(query, [str(file)]).fetchall())


def contents(location: str, manifest: str) -> list[tuple[int, int]]:
    """The content and the rows of each live file under a root. A vector's content is 1."""
    found = []
    for entry in entries(local(location, manifest)):
        if entry["tracking"]["status"] not in LIVE:
            continue
        if entry.get("manifest_info"):
            found += contents(location, entry["location"])
            continue
        found.append((entry["content_type"], entry["record_count"]))
        if vector := entry.get("deletion_vector"):
            found.append((1, vector["cardinality"]))
    return found
