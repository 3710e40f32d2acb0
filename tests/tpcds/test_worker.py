"""A query that fails or overruns costs that query alone."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from nunatak_tpcds import duck
from nunatak_tpcds.engines import Launch
from nunatak_tpcds.errors import BenchmarkError
from nunatak_tpcds.worker import Worker, WorkerError

LAUNCH = Launch("duckdb", duck.OFFLINE | {"threads": 1}, ["CREATE TABLE t AS SELECT 7 AS x"])


@pytest.fixture
def worker(tmp_path: Path) -> Iterator[Worker]:
    with closing(Worker(LAUNCH, tmp_path, timeout=60, max_bytes=400_000_000)) as worker:
        yield worker


@pytest.mark.parametrize(
    ("sql", "complaint"),
    [
        ("SELECT y FROM t", "BinderException"),
        ("SELECT list(range::VARCHAR) FROM range(50_000_000)", "GB of memory"),
    ],
)
def test_the_next_query_runs(worker: Worker, sql: str, complaint: str) -> None:
    with pytest.raises(WorkerError, match=complaint):
        worker.run(sql)
    assert worker.run("FROM t").answer.to_pylist() == [{"x": 7}]


def test_an_endless_query_is_stopped(tmp_path: Path) -> None:
    with (
        closing(Worker(LAUNCH, tmp_path, timeout=0.2, max_bytes=10**9)) as worker,
        pytest.raises(WorkerError, match=r"stopped after 0\.2 seconds"),
    ):
        worker.run("SELECT max(hash(range)) FROM range(1_000_000_000_000)")


def test_a_python_that_cannot_run_the_engine_is_an_error(tmp_path: Path) -> None:
    launch = Launch("duckdb", {}, [], python="false")
    with (
        closing(Worker(launch, tmp_path, timeout=60, max_bytes=10**9)) as worker,
        pytest.raises(BenchmarkError, match=r"Cannot start duckdb in false: .* status 1"),
    ):
        worker.start()
