"""The engines that can be timed, and how each is started on a warehouse."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nunatak_tpcds import duck
from nunatak_tpcds.warehouse import Warehouse


@dataclass(frozen=True, slots=True)
class Resources:
    """What every engine is given."""

    threads: int
    memory_limit: int
    temp_directory: Path
    peer_python: str = sys.executable  # has the DuckDB that reads bare Parquet

    def limits(self) -> dict[str, Any]:
        """As options, which Nunatak and DuckDB name alike."""
        return {
            "threads": self.threads,
            "memory_limit": f"{self.memory_limit}B",
            "temp_directory": str(self.temp_directory),
        }


@dataclass(frozen=True, slots=True)
class Launch:
    """What a worker process needs to open an engine."""

    library: str
    options: dict[str, Any]
    setup: list[str]
    python: str = sys.executable


def _nunatak(warehouse: Warehouse, resources: Resources) -> Launch:
    options = {"target": str(warehouse.folder), **resources.limits()}
    return Launch("nunatak", options, [f"USE {warehouse.suite.name}"])


def _nunatak_uncached(warehouse: Warehouse, resources: Resources) -> Launch:
    launch = _nunatak(warehouse, resources)
    return replace(launch, options=launch.options | {"cache_size": 0})


def _duckdb_iceberg(warehouse: Warehouse, resources: Resources) -> Launch:
    setup = duck.setup(duck.ICEBERG_EXTENSIONS) + warehouse.iceberg_views()
    return Launch("duckdb", duck.OFFLINE | resources.limits(), setup)


def _duckdb_parquet(warehouse: Warehouse, resources: Resources) -> Launch:
    views = []
    for name, files in warehouse.data_files().items():
        paths = ", ".join(duck.quote_text(str(file)) for file in files)
        scan = f"read_parquet([{paths}], hive_partitioning = false)"
        views.append(f"CREATE VIEW {name} AS FROM {scan}")
    options = duck.OFFLINE | resources.limits()
    return Launch("duckdb", options, duck.setup() + views, resources.peer_python)


def _datafusion(warehouse: Warehouse, resources: Resources) -> Launch:
    # DuckDB's order of NULLs, which decides what a LIMIT keeps.
    setup = ["SET datafusion.sql_parser.default_null_ordering = 'nulls_last'"]
    for name, files in warehouse.data_files().items():
        urls = ", ".join(duck.quote_text(file.as_uri()) for file in files)
        setup.append(f"CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION ({urls})")
    return Launch(
        "datafusion", resources.limits() | {"memory_limit": resources.memory_limit}, setup
    )


ENGINES: dict[str, Callable[[Warehouse, Resources], Launch]] = {
    "nunatak": _nunatak,
    "nunatak-uncached": _nunatak_uncached,
    "duckdb-iceberg": _duckdb_iceberg,
    "duckdb-parquet": _duckdb_parquet,
    "datafusion": _datafusion,
}
BASELINE = "duckdb-iceberg"
# It caches a column when a second query asks for it, so it is warm only after two passes.
WARMS_SLOWLY = "nunatak"
# Its SQL means something else in places (7 / 2 is 3), so a different answer is no fault.
OTHER_DIALECT = "datafusion"
