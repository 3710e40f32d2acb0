"""The fixed costs: starting a process, and running a query that reads next to nothing."""

import itertools
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.engines import Lookup, open_duckdb, open_nunatak
from benchmarks.figures import Figure, Time, check, in_turns, timed
from benchmarks.tables import create

_ROWS = 10_000
_SMALL_TABLE = (
    "CREATE TABLE t AS SELECT i AS id, 'name ' || i AS name, i / 7 AS price "
    f"FROM range({_ROWS}) AS r(i)"
)
_IMPORTS = "import datafusion, pyarrow, sqlglot"
_FIRST_ANSWER = """
import sys, nunatak
answer = nunatak.connect(sys.argv[1]).sql("SELECT * FROM t WHERE id = 42")
assert answer["name"].to_pylist() == ["name 42"]
"""


def point_query(folder: Path) -> Iterator[Figure]:
    """A warm point query on a small table, beside DuckDB."""
    table = create(folder, _SMALL_TABLE).metadata.file

    def lookups(find: Lookup) -> Callable[[], Time]:
        ids = itertools.count(0, 31)  # a new one each time

        def look_up(id: int) -> None:
            check(find(id)["name"].to_pylist(), [f"name {id}"])

        return lambda: timed(lambda: look_up(next(ids) % _ROWS))

    ours, theirs = in_turns(300, lookups(open_nunatak(table)), lookups(open_duckdb(table)))
    yield Figure("point query", ours, "DuckDB", theirs, 1)


def start_up(folder: Path) -> Iterator[Figure]:
    """A new process's first small answer, beside importing the three main dependencies."""
    create(folder, _SMALL_TABLE)
    ours, theirs = in_turns(
        9, lambda: _process(_FIRST_ANSWER, str(folder)), lambda: _process(_IMPORTS)
    )
    yield Figure("first answer", ours, _IMPORTS, theirs, 1.5)


def _process(script: str, *arguments: str) -> Time:
    def now() -> Time:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Time(time.perf_counter(), children.ru_utime + children.ru_stime)

    # An installed package comes with its bytecode.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    start = now()
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, env=environment)
    end = now()
    return Time(end.wall - start.wall, end.cpu - start.cpu)


BENCHMARKS = {"point-query": point_query, "start-up": start_up}
