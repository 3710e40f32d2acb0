"""TPC-DS on a Ray cluster whose nodes are on this machine, each pinned to a core."""

import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.figures import THREADS, Figure, Size, Time, check
from benchmarks.remote import QUERIES, TABLES

_SAMPLE = range(1, 100, 3)  # all 99 would take over half an hour at scale 10
_WAYS = 16
_NODE_MEMORY = 7 * 10**9
_STORE_BYTES = 2 * 10**9  # about the 30% of a node that Ray takes by default
# Otherwise a task would be charged for what allocators keep from earlier tasks, or reuse it unseen.
_FREEING_AT_ONCE = {"MIMALLOC_PURGE_DELAY": "0", "ARROW_DEFAULT_MEMORY_POOL": "system"}


def cluster(folder: Path) -> Iterator[Figure]:
    """TPC-DS from --tables (by default every third query): local, on one worker, and on two."""
    if not (source := os.environ.get(TABLES)):
        sys.exit("Pass --tables, with a folder that `nunatak-tpcds load` has filled.")
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from support.servers import ray_nodes

    first, second = sorted(os.sched_getaffinity(0))[:THREADS]
    os.sched_setaffinity(0, {first, second})
    chosen = os.environ.get(QUERIES)
    work = _Work(Path(source), [*map(int, chosen.split(","))] if chosen else [*_SAMPLE])
    local = work.passes("local")
    with ray_nodes.running([first, second], _STORE_BYTES, _NODE_MEMORY) as nodes:
        split = work.costs(_WAYS, folder)
        two = work.passes("two workers", workers=2)
        nodes.kill("worker2")
        one = work.passes("one worker", workers=1)
    for at, name in enumerate(("first pass", "second pass")):
        yield Figure(f"two workers, {name}", two[at], "one worker", one[at], round(1 / 1.5, 3))
        yield Figure(f"two workers, {name}", two[at], "local on two cores", local[at], 2)
    own, every = split.driver_cpu, split.driver_cpu + split.task_cpu
    what = f"split {_WAYS} ways ({split.tasks:,} tasks, {Size(split.exchanged)} exchanged)"
    yield Figure(f"{what}, the driver", Time(own, own), "with the tasks", Time(every, every), 0.1)
    moved = split.driver_bytes + split.task_bytes + split.exchanged
    yield Figure("the driver's bytes", Size(split.driver_bytes), "all", Size(moved), 0.1)
    with (
        patch.dict(os.environ, _FREEING_AT_ONCE),
        ray_nodes.running([first, second], _STORE_BYTES, _NODE_MEMORY),
    ):
        peaks, halved = (work.peaks(ways, folder) for ways in (_WAYS, 2))
    query = max(peaks, key=peaks.__getitem__)
    share = Size(max(halved.values()) * 2 // _WAYS)
    peer = f"its share, an eighth of the largest when split 2 ways ({Size(share * 8)})"
    yield Figure(f"the largest task (query {query})", Size(peaks[query]), peer, share, 2)


@dataclass
class _Costs:
    """Bytes are those read from files, and for the driver also those sent, fetched and relayed."""

    tasks: int = 0
    exchanged: int = 0
    driver_cpu: float = 0
    driver_bytes: int = 0
    task_cpu: float = 0
    task_bytes: int = 0


class _Work:
    def __init__(self, folder: Path, numbers: list[int]) -> None:
        from nunatak_tpcds.suites import TPCDS
        from nunatak_tpcds.warehouse import Warehouse

        self._folder, self._warehouse = folder, Warehouse.open(folder, TPCDS)
        every = TPCDS.queries()
        self._queries: Mapping[int, str] = {number: every[number] for number in numbers}
        self._answers: dict[int, Any] = {}

    def passes(self, name: str, workers: int = 0) -> list[Time]:
        """The processor time is the driver's alone."""
        times = []
        with self._connected(workers) as con:
            for _ in range(2):
                walls, cpu, spread = {}, 0.0, 0
                for number in self._queries:
                    answer, taken = self._run(con, number)
                    self._check(number, answer)
                    walls[number], cpu = taken.wall, cpu + taken.cpu
                    spread += con.last_metrics.tasks > 0
                times.append(Time(sum(walls.values()), cpu))
                each = " ".join(f"{number}:{wall:.1f}" for number, wall in walls.items())
                print(f"  {name}: {times[-1]}, {spread} distributed; {each}", flush=True)
        return times

    def costs(self, ways: int, folder: Path) -> _Costs:
        from benchmarks.cluster_probe import with_costs

        found = _Costs()
        for _, driver, tasks in self._probed(ways, folder, with_costs):
            found.driver_cpu += driver["cpu"]
            found.driver_bytes += driver["bytes"] + sum(task["relayed"] for task in tasks)
            found.exchanged += driver["exchanged"]
            found.tasks += len(tasks)
            found.task_cpu += sum(task["cpu"] for task in tasks)
            found.task_bytes += sum(task["read"] for task in tasks)
        if not found.tasks:
            sys.exit("No query was large enough to be distributed. Load a larger scale.")
        print(f"  {ways} ways: {found}", flush=True)
        return found

    def peaks(self, ways: int, folder: Path) -> dict[int, int]:
        """The memory of each query's largest task."""
        from benchmarks.cluster_probe import with_peak

        peaks, fullest = {}, 0
        for number, _, tasks in self._probed(ways, folder, with_peak):
            peaks[number] = max((task["peak"] for task in tasks), default=0)
            fullest = max([fullest, *(task["start"] + task["peak"] for task in tasks)])
        each = " ".join(f"{number}:{peak >> 20}" for number, peak in peaks.items())
        print(f"  {ways} ways: fullest process {Size(fullest)}; peak MB {each}", flush=True)
        return peaks

    def _probed(self, ways: int, folder: Path, probe: Any) -> Iterator[tuple[int, Any, list[Any]]]:
        """Each query's number, the driver's figures, and those that `probe` took of each task."""
        from benchmarks.cluster_probe import bytes_read

        log = folder / "tasks.jsonl"
        with self._connected(2, cache_size=0) as con:
            dispatcher = con._session._state.engine.cluster
            dispatcher.ways, backend, submit = ways, dispatcher.backend, dispatcher.backend.submit
            backend.submit = lambda function, arguments, **options: submit(
                probe, [str(log), function, *arguments], **options
            )
            for number in self._queries:
                log.write_text("")
                before = bytes_read() + backend.bytes_moved
                answer, taken = self._run(con, number)
                driver = {
                    "cpu": taken.cpu,
                    "bytes": bytes_read() + backend.bytes_moved - before,
                    "exchanged": con.last_metrics.exchanged_bytes,
                }
                self._check(number, answer)
                yield number, driver, [*map(json.loads, log.read_text().splitlines())]

    @contextmanager
    def _connected(self, workers: int, **options: Any) -> Iterator[Any]:
        import nunatak

        options |= {"threads": THREADS, "memory_limit": 8 * 10**9}
        where = "ray" if workers else None
        with nunatak.connect(self._folder, read_only=True, cluster=where, **options) as con:
            con.sql("USE tpcds")
            if workers:
                backend = con._session._state.engine.cluster.backend
                while len(backend.workers()) != workers:  # until Ray has noticed a dead node
                    time.sleep(0.2)
            # Starts the processes, and has them import what a query needs.
            con.sql("SELECT count(DISTINCT range % 10) FROM range(5000000)")
            yield con

    def _run(self, con: Any, number: int) -> tuple[Any, Time]:
        wall, cpu = time.perf_counter(), time.process_time()
        answer = con.sql(self._queries[number])
        return answer, Time(time.perf_counter() - wall, time.process_time() - cpu)

    def _check(self, number: int, answer: Any) -> None:
        """Rows that tie under ORDER BY may differ from the local run's, and then DuckDB judges."""
        from nunatak_tpcds import duck
        from nunatak_tpcds.reference import Reference
        from nunatak_tpcds.rows import rows_of, same_value

        if same_value(rows_of(answer), rows_of(self._answers.setdefault(number, answer))):
            return
        with duck.connect(duck.ICEBERG_EXTENSIONS, threads=THREADS, memory_limit="3GB") as oracle:
            for view in self._warehouse.iceberg_views():
                oracle.execute(view)
            wrong = Reference.compute(oracle, self._queries[number]).mismatch(answer)
        check(wrong and f"wrong in query {number} ({wrong})", None)


BENCHMARKS = {"cluster": cluster}
