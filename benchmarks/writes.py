"""What writes cost: MERGE, upsert, bulk load, many partitions and a long history."""

import itertools
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import nunatak
from benchmarks.figures import (
    THREADS,
    Figure,
    Size,
    Time,
    check,
    in_new_process,
    in_turns,
    median,
    peak_memory,
    scaled,
    timed,
)

_MERGE_ON_READ = "TBLPROPERTIES ('format-version' = '3', 'write.merge.mode' = 'merge-on-read')"
_MERGE = """
    MERGE INTO t USING changes AS s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
"""
_STORES = pa.array([f"store {number}" for number in range(500)])
_PARTITIONS, _BATCH_ROWS = 2_000, 100_000


def orders(ids: Any, seed: int = 0) -> pa.Table:
    random, rows = np.random.default_rng(seed), len(ids)
    return pa.table(
        {
            "id": ids,
            "customer": random.integers(0, 1_000_000, rows),
            "placed": pa.array(1_700_000_000_000_000 + ids * 1_000_000, pa.timestamp("us")),
            "quantity": random.integers(1, 100, rows, np.int32),
            "price": random.integers(100, 100_000, rows) / 100,
            "store": _STORES.take(random.integers(0, len(_STORES), rows)),
            "note": pa.array(random.integers(10**11, 10**12, rows)).cast(pa.string()),
        }
    )


def changes(rows: int, count: int) -> pa.Table:
    """Half update rows from all over a table of `rows`, and half are new, in random order."""
    random = np.random.default_rng(1)
    old = random.choice(rows, count // 2, replace=False)
    return orders(random.permutation(np.concatenate([old, rows + np.arange(count // 2)])), 1)


def count_rows(con: nunatak.Connection, table: str = "t") -> int:
    return int(con.sql(f"SELECT count(*) FROM {table}")[0][0].as_py())


def pyiceberg_table(folder: Path, schema: pa.Schema) -> Any:
    from pyiceberg.catalog.sql import SqlCatalog

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    catalog = SqlCatalog("peer", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    catalog.create_namespace("default")
    return catalog.create_table("default.t", schema)


def merge(folder: Path) -> Iterator[Figure]:
    """MERGE of 1 million rows into 10 million, beside pyarrow copying the table."""
    rows, branches = scaled(10_000_000), itertools.count()
    source = changes(rows, rows // 10)
    with nunatak.connect(folder / "lake", threads=THREADS, cache_size=0) as con:
        con.register("changes", source)
        con.sql(f"CREATE TABLE t {_MERGE_ON_READ} AS FROM changes WHERE false")
        for ids in np.array_split(np.arange(rows), 10):
            con.write("t", orders(ids))
        files = sorted((folder / "lake").rglob("*.parquet"))

        def ours() -> Time:
            branch = f"round{next(branches)}"
            con.sql(f"ALTER TABLE t CREATE BRANCH {branch}")
            took = timed(lambda: con.sql(_MERGE.replace("INTO t", f"INTO t.branch_{branch}")))
            check(count_rows(con, f"t VERSION AS OF '{branch}'"), rows + len(source) // 2)
            return took

        def copy() -> None:
            for file in files:
                pq.write_table(pq.read_table(file), folder / "copy.parquet", compression="zstd")

        merged, copied = in_turns(3, ours, lambda: timed(copy))
    yield Figure("MERGE", merged, "pyarrow's copy", copied, 0.6)


def upsert(folder: Path) -> Iterator[Figure]:
    """An upsert of 100,000 rows into a million, in both modes, beside PyIceberg's."""
    rows = scaled(1_000_000)
    data, source = orders(np.arange(rows)), changes(rows, rows // 10)

    def ours(mode: str) -> Time:
        with nunatak.connect(threads=THREADS) as con:
            con.register("data", data)
            con.sql(f"CREATE TABLE t TBLPROPERTIES ('write.merge.mode' = '{mode}') AS FROM data")
            took = timed(lambda: con.write("t", source, "upsert", on="id"))
            check(count_rows(con), rows + len(source) // 2)
        return took

    modes = ("copy-on-write", "merge-on-read")
    times = in_turns(3, *(partial(ours, mode) for mode in modes))
    table = pyiceberg_table(folder / "peer", data.schema)
    table.append(data)
    theirs = timed(lambda: table.upsert(source, join_cols=["id"]))
    for mode, took in zip(modes, times, strict=True):
        yield Figure(mode, took, "PyIceberg", theirs, 1 / 20)


def bulk_load(folder: Path) -> Iterator[Figure]:
    """Appending 10 million rows from memory, beside PyIceberg."""
    data = orders(np.arange(scaled(10_000_000)))

    def ours() -> Time:
        with nunatak.connect(threads=THREADS) as con:
            con.write("t", data.slice(0, 0))
            return timed(lambda: check(con.write("t", data), len(data)))

    def theirs() -> Time:
        table = pyiceberg_table(folder / "peer", data.schema)
        return timed(lambda: table.append(data))

    loaded, peer = in_turns(3, ours, theirs)
    yield Figure("load", loaded, "PyIceberg", peer, 1)


def many_partitions(folder: Path) -> Iterator[Figure]:
    """The peak memory of streaming 5 GB into 2,000 partitions, with a limit of 2 GB."""
    limit = max(scaled(2 * 10**9), 500 * 10**6)  # Python and its libraries do not shrink
    peak = in_new_process(load_partitions, str(folder), scaled(5 * 10**9), limit)
    yield Figure("peak memory", Size(peak), "the limit", Size(limit), 1)


def load_partitions(folder: str, size: int, limit: int) -> int:
    first = orders(np.arange(_BATCH_ROWS))
    rounds = max(1, size // first.nbytes)
    tables = (orders(np.arange(_BATCH_ROWS) + n * _BATCH_ROWS, n) for n in range(rounds))
    batches = (batch for table in tables for batch in table.to_batches())
    with nunatak.connect(folder, threads=THREADS, memory_limit=limit) as con:
        con.register("first", first.slice(0, 0))
        con.sql(f"CREATE TABLE t PARTITIONED BY (bucket({_PARTITIONS}, customer)) AS FROM first")
        con.write("t", pa.RecordBatchReader.from_batches(first.schema, batches))
        check(count_rows(con), rounds * _BATCH_ROWS)
    check(len(list(Path(folder).rglob("*.parquet"))), _PARTITIONS)
    return peak_memory()


def small_commits(folder: Path) -> Iterator[Figure]:
    """The 1,000th commit of one row, beside the 10th. Each is the median of 9 around it."""
    last = max(20, scaled(1_000))
    with nunatak.connect(folder, threads=THREADS) as con:
        con.sql("CREATE TABLE t (id BIGINT, name VARCHAR)")
        insert = "INSERT INTO t VALUES (1, 'one')"
        times = [timed(lambda: con.sql(insert)) for _ in range(last + 4)]
        check(count_rows(con), len(times))
    yield Figure(f"commit {last:,}", median(times[-9:]), "commit 10", median(times[5:14]), 3)


BENCHMARKS = {
    "merge": merge,
    "upsert": upsert,
    "bulk-load": bulk_load,
    "many-partitions": many_partitions,
    "small-commits": small_commits,
}
