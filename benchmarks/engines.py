"""Each engine as a way to look rows up in an Iceberg table. It is imported only when opened."""

from collections.abc import Callable
from typing import Any

from benchmarks.figures import THREADS

Lookup = Callable[[int], Any]  # from an id to an Arrow table of its rows


def open_nunatak(metadata_file: str) -> Lookup:
    import nunatak

    con = nunatak.connect(threads=THREADS)
    con.register_iceberg("t", metadata_file)
    return lambda id: con.sql(f"SELECT * FROM t WHERE id = {id}")


def open_duckdb(metadata_file: str) -> Lookup:
    from nunatak_tpcds import duck

    con = duck.connect(duck.ICEBERG_EXTENSIONS, threads=THREADS)
    table = f"iceberg_scan({duck.quote_text(metadata_file)})"
    return lambda id: con.execute(f"SELECT * FROM {table} WHERE id = {id}").to_arrow_table()


def open_pyiceberg(metadata_file: str) -> Lookup:
    import pyiceberg.io.pyarrow  # noqa: F401
    from pyiceberg.table import StaticTable

    table = StaticTable.from_metadata(metadata_file)
    return lambda id: table.scan(f"id = {id}").to_arrow()


ENGINES = {"Nunatak": open_nunatak, "DuckDB": open_duckdb, "PyIceberg": open_pyiceberg}
