"""Open DuckDB with extensions from their pip packages, so that it never downloads one."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from nunatak_tpcds.errors import BenchmarkError, require

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

ICEBERG_EXTENSIONS = ("avro", "httpfs", "iceberg")
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def connect(extensions: Iterable[str] = (), **config: str | int) -> "DuckDBPyConnection":
    """An in-memory DuckDB in UTC, with the extensions loaded in the order given."""
    duck: DuckDBPyConnection = require("duckdb").connect(config=OFFLINE | config)
    for statement in setup(extensions):
        duck.execute(statement)
    return duck


def setup(extensions: Iterable[str] = ()) -> list[str]:
    """The statements that prepare a new connection."""
    loads = [f"LOAD {quote_text(str(_extension_file(name)))}" for name in extensions]
    return ["SET GLOBAL TimeZone = 'UTC'", "SET enable_progress_bar = false", *loads]


def quote_text(text: str) -> str:
    """Text as a SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def quote_name(name: str) -> str:
    """A name as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def _extension_file(name: str) -> Path:
    version = require("duckdb").__version__
    folder = Path(require(f"duckdb_extension_{name}").__path__[0])
    for path in folder.glob(f"**/v{version}/{name}.duckdb_extension"):
        return path
    raise BenchmarkError(f"Install duckdb-extension-{name}=={version}, to match DuckDB {version}.")
