"""The program that runs one engine: it reads requests as lines of JSON, and answers each.

It imports nothing of this package, so that it also runs in an environment with another DuckDB.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module, metadata
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class Session:
    query: Callable[[str], pa.Table]
    execute: Callable[[str], object]
    planning_seconds: Callable[[], float | None] = lambda: None


def _open_nunatak(nunatak: Any, options: dict[str, Any]) -> Session:
    target = options.pop("target")
    con = nunatak.connect(target, **options)
    return Session(con.sql, con.sql, lambda: con.last_metrics.planning_seconds)


def _open_duckdb(duckdb: Any, options: dict[str, Any]) -> Session:
    con = duckdb.connect(config=options)
    # Each version's quicker way: `sql` binds a query twice in 1.x, `execute` copies rows in 2.x.
    start = con.execute if duckdb.__version__.startswith("1.") else con.sql
    return Session(lambda sql: start(sql).to_arrow_table(), con.execute)


def _open_datafusion(datafusion: Any, options: dict[str, Any]) -> Session:
    config = datafusion.SessionConfig().with_target_partitions(options["threads"])
    runtime = datafusion.RuntimeEnvBuilder().with_fair_spill_pool(options["memory_limit"])
    runtime = runtime.with_disk_manager_specified(options["temp_directory"])
    context = datafusion.SessionContext(config, runtime)
    return Session(lambda sql: context.sql(sql).to_arrow_table(), context.sql)


_OPENERS = {"nunatak": _open_nunatak, "duckdb": _open_duckdb, "datafusion": _open_datafusion}


class _Server:
    session: Session

    def start(self, library: str, options: dict[str, Any], setup: list[str]) -> dict[str, Any]:
        module = import_module(library)
        self.session = _OPENERS[library](module, options)
        for statement in setup:
            self.session.execute(statement)
        return {"version": metadata.version(library)}

    def query(self, sql: str, answer_path: str) -> dict[str, Any]:
        started = time.perf_counter()
        answer = self.session.query(sql)
        seconds = time.perf_counter() - started
        with pa.ipc.new_stream(answer_path, answer.schema) as writer:
            writer.write_table(answer)
        return {"seconds": seconds, "planning_seconds": self.session.planning_seconds()}


def main() -> None:
    # Whatever an engine prints must stay out of the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    server = _Server()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = getattr(server, request.pop("action"))(**request)
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    main()
