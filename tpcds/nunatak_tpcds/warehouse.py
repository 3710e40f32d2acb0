"""Find a loaded suite's tables without Nunatak, as its peers must."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from nunatak_tpcds import duck
from nunatak_tpcds.errors import BenchmarkError
from nunatak_tpcds.suites import Suite

CATALOG_FILE = "catalog.db"


@dataclass(frozen=True, slots=True)
class Warehouse:
    folder: Path
    suite: Suite
    metadata: Mapping[str, str]  # each table's current metadata file

    @classmethod
    def open(cls, folder: Path, suite: Suite) -> "Warehouse":
        found = metadata_locations(folder, suite.name)
        tables = suite.columns()
        if missing := [name for name in tables if name not in found]:
            raise BenchmarkError(
                f"{folder} has no table {suite.name}.{missing[0]}. "
                f"Create the tables with `nunatak-tpcds load --suite {suite.name}`."
            )
        return cls(folder, suite, {name: found[name] for name in tables})

    def describe(self) -> str:
        """The scale, layout and writer, which `load` leaves as each table's comment."""
        location = next(iter(self.metadata.values()))
        metadata = json.loads(_local_path(location).read_bytes())
        return str(metadata.get("properties", {}).get("comment", self.suite.title))

    def iceberg_views(self) -> list[str]:
        """Statements that give DuckDB the tables through its Iceberg extension."""
        return [
            f"CREATE VIEW {name} AS FROM iceberg_scan({duck.quote_text(location)})"
            for name, location in self.metadata.items()
        ]

    def data_files(self) -> dict[str, list[Path]]:
        """Each table's Parquet files, for engines that read them bare."""
        files = {}
        listing = "SELECT file_path, manifest_content FROM iceberg_metadata(?) WHERE status <> ?"
        with duck.connect(duck.ICEBERG_EXTENSIONS) as reader:
            for name, location in self.metadata.items():
                entries = reader.execute(listing, [location, "DELETED"]).fetchall()
                if any(content != "DATA" for _, content in entries):
                    raise BenchmarkError(f"{name} has delete files, so it is not bare Parquet.")
                files[name] = [_local_path(path) for path, _ in entries]
        return files


def metadata_locations(folder: Path, namespace: str) -> dict[str, str]:
    """The namespace's tables, from the table that Iceberg's JDBC catalog defines."""
    path = folder.resolve() / CATALOG_FILE
    if not path.exists():
        return {}
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as catalog:
            tables = catalog.execute(
                "SELECT table_name, metadata_location FROM iceberg_tables"
                " WHERE catalog_name = 'default' AND table_namespace = ?",
                [namespace],
            )
            return dict(tables.fetchall())
    except sqlite3.Error as error:
        raise BenchmarkError(f"Cannot read the catalog {path}: {error}") from error


def _local_path(location: str) -> Path:
    return Path(location.removeprefix("file://"))
