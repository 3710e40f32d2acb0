"""Loading a clean CSV file into a table: the time beside DuckDB's, and the memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import nunatak
from benchmarks.figures import (
    THREADS,
    Figure,
    Size,
    Time,
    check,
    in_new_process,
    in_turns,
    peak_memory,
    scaled,
    timed,
)
from benchmarks.writes import count_rows, orders

_BATCH_ROWS = 50_000
_CITIES = pa.array(["Lyon", '"Portland, OR"', "Zürich", "Osaka", "São Paulo", "Leeds", "Perth"])


def write_orders(path: Path, size: int) -> int:
    """Write about `size` bytes, quoted only where that is needed, and count the rows."""
    rows = 0
    with path.open("wb") as file:
        while file.tell() < size:
            table = orders(np.arange(rows, rows + _BATCH_ROWS), rows)
            placed = table["placed"].cast(pa.timestamp("s"))
            table = table.drop_columns("placed").append_column("placed", placed)
            table = table.append_column("due", placed.cast(pa.date32()))
            cities = np.random.default_rng(rows).integers(0, len(_CITIES), _BATCH_ROWS)
            table = table.append_column("city", _CITIES.take(cities))
            if not rows:
                file.write(",".join(table.column_names).encode() + b"\n")
            lines = pc.binary_join_element_wise(*(c.cast(pa.string()) for c in table.columns), ",")
            file.write("\n".join(lines.to_pylist()).encode() + b"\n")
            rows += _BATCH_ROWS
    return rows


def load(path: str, rows: int) -> Time:
    with nunatak.connect(threads=THREADS) as con:
        took = timed(lambda: con.sql("CREATE TABLE t AS FROM read_csv(?)", [path]))
        check(count_rows(con), rows)
    return took


def memory_of_load(path: str, rows: int) -> int:
    load(path, rows)
    return peak_memory()


def csv_load(folder: Path) -> Iterator[Figure]:
    """Loading 1 GB of CSV, beside DuckDB turning it into Parquet, and beside half the file."""
    import duckdb

    path, half = folder / "orders.csv", folder / "half.csv"
    rows, half_rows = write_orders(path, scaled(10**9)), write_orders(half, scaled(10**9) // 2)

    def theirs() -> Time:
        with duckdb.connect(config={"threads": THREADS}) as con:
            copy = "COPY (FROM read_csv($source)) TO $target (FORMAT parquet)"
            paths = {"source": str(path), "target": str(folder / "orders.parquet")}
            return timed(lambda: check(con.execute(copy, paths).fetchone(), (rows,)))

    loaded, peer = in_turns(3, lambda: load(str(path), rows), theirs)
    yield Figure("load", loaded, "DuckDB", peer, 1.5)
    peak = in_new_process(memory_of_load, str(path), rows)
    smaller = in_new_process(memory_of_load, str(half), half_rows)
    yield Figure("peak memory", Size(peak), "for half the file", Size(smaller), 1.2)


BENCHMARKS = {"csv-load": csv_load}
