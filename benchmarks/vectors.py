"""Exact top-10 search over embeddings."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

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

_LENGTH, _BATCH_ROWS = 384, 10_000
_LIMIT = 2 * 10**9
_ORDERS = {
    "L2": "array_distance({}, {})",
    "cosine": "array_cosine_distance({}, {})",
    "inner product": "array_inner_product({}, {}) DESC",
}
_TYPE = f"FLOAT[{_LENGTH}]"

Matrix = NDArray[np.float32]


class _Comparison(Figure):
    """A figure without a target."""

    def __str__(self) -> str:
        return f"{self.what}: {self.ours}; {self.peer}: {self.theirs}; ratio {self.ratio:.3f}"


def _matrices(rows: int) -> Iterator[Matrix]:
    random = np.random.default_rng(0)
    for start in range(0, rows, _BATCH_ROWS):
        yield random.standard_normal((min(_BATCH_ROWS, rows - start), _LENGTH), np.float32)


def _queries(count: int) -> Matrix:
    return np.random.default_rng(1).standard_normal((count, _LENGTH), np.float32)


def _load(con: nunatak.Connection, rows: int) -> None:
    schema = pa.schema({"id": pa.int64(), "v": pa.list_(pa.float32(), _LENGTH)})

    def batch(number: int, matrix: Matrix) -> pa.RecordBatch:
        vectors = pa.FixedSizeListArray.from_arrays(matrix.ravel(), _LENGTH)
        return pa.record_batch([np.arange(len(matrix)) + number * _BATCH_ROWS, vectors], schema)

    batches = (batch(*each) for each in enumerate(_matrices(rows)))
    con.register("given", pa.RecordBatchReader.from_batches(schema, batches))
    con.sql(f"CREATE TABLE t (id BIGINT, v {_TYPE}); INSERT INTO t SELECT * FROM given")


def _scores(measure: str, matrix: Matrix, query: Matrix) -> Any:
    if measure == "L2":
        return np.linalg.norm(matrix - query, axis=1)
    return -(matrix @ query) / (np.linalg.norm(matrix, axis=1) if measure == "cosine" else 1)


def _top(measure: str, table: str = "t", vector: str = "v") -> str:
    order = _ORDERS[measure].format(vector, f"?::{_TYPE}")
    return f"SELECT id FROM {table} ORDER BY {order} LIMIT 10"


def vector_search(folder: Path) -> Iterator[Figure]:
    """Top-10 of 200,000 vectors of 384 floats, warm and from files, beside DuckDB and NumPy."""
    from nunatak_tpcds import duck

    rows, [query] = scaled(200_000), _queries(1)
    matrix = np.concatenate([*_matrices(rows)])
    with (
        nunatak.connect(folder, threads=THREADS) as warm,
        nunatak.connect(folder, threads=THREADS, cache_size=0) as cold,
        duck.connect((), threads=THREADS) as peer,
    ):
        _load(warm, rows)
        files = f"read_parquet({duck.quote_text(str(folder / '**' / '*.parquet'))})"
        peer.execute(f"CREATE TABLE t AS SELECT id, v::{_TYPE} AS v FROM {files}")

        def ours(con: nunatak.Connection, sql: str) -> pa.Table:
            return con.sql(sql, [query])

        def theirs(sql: str) -> pa.Table:
            return peer.execute(sql, [query.tolist()]).to_arrow_table()

        for measure in _ORDERS:
            best = np.argsort(_scores(measure, matrix, query))[:10].tolist()

            def timer(run: Callable[[str], pa.Table], sql: str, best: Any = best) -> Time:
                return timed(lambda: check(run(sql)["id"].to_pylist(), best))

            sql = _top(measure)
            cached, in_memory = in_turns(
                15, partial(timer, partial(ours, warm), sql), partial(timer, theirs, sql)
            )
            yield Figure(f"{measure}, warm", cached, "DuckDB in memory", in_memory, 2 / 3)
            read, read_by_peer = in_turns(
                3,
                partial(timer, partial(ours, cold), sql),
                partial(timer, theirs, _top(measure, files, f"v::{_TYPE}")),
            )
            yield Figure(f"{measure}, cache_size=0", read, "DuckDB on the files", read_by_peer, 2)
        # Apart and last, since BLAS's threads go on spinning after a product.
        [product] = in_turns(15, lambda: timed(lambda: matrix @ query))
        yield _Comparison("inner product, warm", cached, "NumPy's product", product, float("inf"))


def load_within_limit(folder: str, rows: int) -> int:
    with nunatak.connect(folder, threads=THREADS, memory_limit=_LIMIT) as con:
        _load(con, rows)
    return peak_memory()


def search_within_limit(folder: str) -> tuple[list[int], int]:
    with nunatak.connect(folder, threads=THREADS, memory_limit=_LIMIT) as con:
        for _ in range(3):  # the second would fill the cache
            found = con.sql(_top("L2"), [_queries(1)[0]])
    return found["id"].to_pylist(), peak_memory()


def vector_memory(folder: Path) -> Iterator[Figure]:
    """Writing and searching five million vectors (7.7 GB) under a memory limit of 2 GB."""
    rows, [query] = scaled(5_000_000), _queries(1)
    peak = in_new_process(load_within_limit, str(folder), rows)
    yield Figure("writing", Size(peak), "the limit", Size(_LIMIT), 1)
    found, peak = in_new_process(search_within_limit, str(folder))
    scores = np.concatenate([_scores("L2", matrix, query) for matrix in _matrices(rows)])
    check(found, np.argsort(scores)[:10].tolist())
    yield Figure("searching", Size(peak), "the limit", Size(_LIMIT), 1)


BENCHMARKS = {"vector-search": vector_search, "vector-memory": vector_memory}
