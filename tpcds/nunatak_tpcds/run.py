"""Run the queries on each engine in turn, checking every answer."""

import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import product

from rich.progress import Progress

from nunatak_tpcds import duck
from nunatak_tpcds.engines import ENGINES, WARMS_SLOWLY, Resources
from nunatak_tpcds.errors import require
from nunatak_tpcds.reference import Reference
from nunatak_tpcds.results import Measurement, Results
from nunatak_tpcds.warehouse import Warehouse
from nunatak_tpcds.worker import Worker, WorkerError

# An engine's own limit covers only the memory that it accounts for.
_MEMORY_ALLOWANCE = 1.5
_INTERPRETER_BYTES = 500_000_000


def run(
    warehouse: Warehouse,
    queries: Mapping[int, str],
    engines: Sequence[str],
    resources: Resources,
    *,
    repeat: int,
    timeout: float,
    progress: Progress,
) -> Results:
    """A first pass over the queries in new processes, then `repeat` warm passes."""
    max_bytes = int(resources.memory_limit * _MEMORY_ALLOWANCE) + _INTERPRETER_BYTES
    with ExitStack() as stack:
        workers = {}
        for engine in engines:
            scratch = resources.temp_directory / engine
            scratch.mkdir()
            launch = ENGINES[engine](warehouse, replace(resources, temp_directory=scratch))
            worker = Worker(launch, scratch, timeout=timeout, max_bytes=max_bytes)
            workers[engine] = stack.enter_context(closing(worker))
        versions = {engine: worker.start() for engine, worker in workers.items()}
        references = _references(warehouse, queries, resources, progress)

        measurements = []
        gave_up: set[tuple[str, int]] = set()
        turns = list(product(range(repeat + 1), queries))
        for turn, (round_, number) in enumerate(progress.track(turns, description="Queries")):
            if turn == len(queries) and WARMS_SLOWLY in workers:
                _untimed_pass(workers[WARMS_SLOWLY], queries.values())
            # Rotate who goes first, so that none always runs on what another left in the CPU.
            first = turn % len(engines)
            for engine in (*engines[first:], *engines[:first]):
                if (engine, number) in gave_up:
                    continue
                blank = Measurement(engine, number, round_)
                measured = _measure(blank, workers[engine], queries[number], references[number])
                measurements.append(measured)
                if measured.seconds is None:
                    gave_up.add((engine, number))

    return Results(
        tables=warehouse.describe(),
        machine=_describe_machine(),
        threads=resources.threads,
        memory_limit=resources.memory_limit,
        versions=versions,
        queries=list(queries),
        empty_answers=[number for number in queries if references[number].is_empty],
        measurements=measurements,
    )


def _references(
    warehouse: Warehouse, queries: Mapping[int, str], resources: Resources, progress: Progress
) -> dict[int, Reference]:
    """Reading the tables here also gives every engine the same warm file system cache."""
    with duck.connect(duck.ICEBERG_EXTENSIONS, **resources.limits()) as oracle:
        for view in warehouse.iceberg_views():
            oracle.execute(view)
        numbers = progress.track(queries, description="Reference answers")
        return {number: Reference.compute(oracle, queries[number]) for number in numbers}


def _untimed_pass(worker: Worker, queries: Iterable[str]) -> None:
    for sql in queries:
        with suppress(WorkerError):  # the timed passes report it
            worker.run(sql)


def _measure(blank: Measurement, worker: Worker, sql: str, reference: Reference) -> Measurement:
    try:
        execution = worker.run(sql)
    except WorkerError as error:
        return replace(blank, problem=str(error))
    return replace(
        blank,
        seconds=execution.seconds,
        planning_seconds=execution.planning_seconds,
        peak_bytes=execution.peak_bytes,
        problem=reference.mismatch(execution.answer),
    )


def _describe_machine() -> str:
    memory = require("psutil").virtual_memory().total
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {memory / 1e9:.0f} GB, "
        f"Python {platform.python_version()}"
    )
