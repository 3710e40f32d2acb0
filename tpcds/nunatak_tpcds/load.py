"""Load a suite's tables into the embedded catalog, one table at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from rich.progress import Progress

import nunatak
from nunatak_tpcds import duck
from nunatak_tpcds.errors import BenchmarkError, require
from nunatak_tpcds.generate import generate
from nunatak_tpcds.suites import Suite
from nunatak_tpcds.warehouse import CATALOG_FILE, metadata_locations

LAYOUTS = ("sorted", "partitioned")

# PyIceberg holds a whole append in memory.
_APPEND_ROWS = 4_000_000


@dataclass(frozen=True, slots=True)
class Design:
    """How one table is laid out. A dimension has no date key, and is left as generated."""

    namespace: str
    name: str
    date_key: str | None
    is_partitioned: bool
    comment: str


# Creates a table from the rows, and returns the number that it then holds.
Write = Callable[[Design, pa.RecordBatchReader], int]


def load(
    folder: Path,
    suite: Suite,
    *,
    scale: float,
    layout: str,
    writer: str,
    memory_limit: int,
    progress: Progress,
) -> int:
    """Generate and write every table of the suite, and return the number of rows."""
    tables = suite.columns()
    if taken := sorted(tables.keys() & metadata_locations(folder, suite.name).keys()):
        raise BenchmarkError(
            f"{folder} already has the table {suite.name}.{taken[0]}. Load into another folder."
        )
    comment = f"{suite.title} scale {scale:g}, facts {layout} by date, written by {writer}"
    total = 0
    with WRITERS[writer](folder, suite.name, memory_limit) as write:
        for name in progress.track(tables, description=f"{suite.title} tables"):
            date_key = suite.date_keys.get(name)
            is_partitioned = date_key is not None and layout == "partitioned"
            design = Design(suite.name, name, date_key, is_partitioned, comment)
            task = progress.add_task(name, total=None)
            with generate(suite, name, tables[name], scale) as source:
                progress.update(task, total=source.row_count)
                written = write(design, source.stream(partial(progress.advance, task)))
                if written != source.row_count:
                    raise BenchmarkError(f"{name} has {written} rows, not {source.row_count}.")
            progress.remove_task(task)
            total += written
    return total


@contextmanager
def _nunatak_writer(folder: Path, namespace: str, memory_limit: int) -> Iterator[Write]:
    def write(design: Design, rows: pa.RecordBatchReader) -> int:
        table = f"{namespace}.{design.name}"
        clause = "PARTITIONED BY" if design.is_partitioned else "WRITE ORDERED BY"
        layout = f"{clause} ({design.date_key})" if design.date_key else ""
        con.register("generated", rows)
        con.sql(
            f"CREATE TABLE {table} {layout}"
            f" TBLPROPERTIES ('comment' = {duck.quote_text(design.comment)})"
            " AS SELECT * FROM generated"
        )
        return int(con.sql(f"SELECT count(*) FROM {table}")[0][0].as_py())

    with nunatak.connect(folder, memory_limit=memory_limit) as con:
        con.sql(f"CREATE SCHEMA IF NOT EXISTS {namespace}")
        yield write


@contextmanager
def _pyiceberg_writer(folder: Path, namespace: str, memory_limit: int) -> Iterator[Write]:
    def write(design: Design, rows: pa.RecordBatchReader) -> int:
        name = (namespace, design.name)
        properties = {"comment": design.comment}
        with catalog.create_table_transaction(name, rows.schema, properties=properties) as change:
            if design.is_partitioned:
                with change.update_spec() as spec:
                    spec.add_identity(design.date_key)
            sorter.register("generated", rows)
            order = f"ORDER BY {design.date_key}" if design.date_key else ""
            for batch in sorter.execute(f"FROM generated {order}").to_arrow_reader(_APPEND_ROWS):
                change.append(pa.table(batch))
        return int(catalog.load_table(name).scan().count())

    require("sqlalchemy")
    catalog_class = require("pyiceberg.catalog.sql").SqlCatalog
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    uri = f"sqlite:///{folder / CATALOG_FILE}"
    with (
        catalog_class("default", uri=uri, warehouse=f"file://{folder}") as catalog,
        TemporaryDirectory(prefix="nunatak-tpcds-") as spill,
        duck.connect(memory_limit=f"{memory_limit}B", temp_directory=spill) as sorter,
    ):
        catalog.create_namespace_if_not_exists(namespace)
        yield write


WRITERS = {"nunatak": _nunatak_writer, "pyiceberg": _pyiceberg_writer}
