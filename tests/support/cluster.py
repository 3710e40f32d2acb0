"""A cluster inside this process. Tasks, values and results are pickled as a real one's are."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from typing import Any
from unittest import mock

import pyarrow as pa

from nunatak import Connection
from nunatak.cluster.backend import Ref, Worker
from nunatak.cluster.dispatch import Dispatcher
from nunatak.cluster.fragments import CutOptions
from nunatak.cluster.parcels import Lender, Parcel, pack, size_of, unpack
from nunatak.cluster.process import WorkerProcess
from nunatak.execution.options import EngineOptions


class InProcessBackend:
    """Runs each task as it is submitted. With `runs=2`, twice, and the first result is lost."""

    def __init__(self, options: EngineOptions, workers: int = 2, runs: int = 1) -> None:
        self._workers = [
            Worker(f"worker {i}", options.threads, options.memory_limit) for i in range(workers)
        ]
        self.processes = {worker: WorkerProcess(options) for worker in self._workers}
        self.runs = runs
        self.tasks: list[str] = []  # their names
        self.bytes_put = self.bytes_fetched = 0  # by the driver
        self._lender = Lender()
        self._turns = count()

    def workers(self) -> Sequence[Worker]:
        return self._workers

    def put(self, value: object) -> Ref:
        parcel = pack(value, self._lender)
        self.bytes_put += size_of(parcel)
        return Ref(parcel)

    def submit(
        self,
        function: Callable[..., Any],
        arguments: Sequence[object],
        *,
        name: str,
        returns: int = 1,
        worker: Worker | None = None,
    ) -> list[Ref]:
        self.tasks.append(name)
        worker = worker or self._workers[next(self._turns) % len(self._workers)]
        process = self.processes[worker]
        parcels = [
            (a if isinstance(a, Ref) else self.put(a)).handle for a in (function, *arguments)
        ]
        outcome = [parcel for parcel in parcels if isinstance(parcel, BaseException)][:1] * returns

        def run() -> None:
            try:
                for _ in range(self.runs):
                    own_function, *values = (unpack(parcel, process) for parcel in parcels)
                    result = own_function(process, *values)
                outcome[:] = [self._copied(part) for part in (result if returns > 1 else [result])]
            except BaseException as error:
                outcome[:] = [error] * returns

        if not outcome:
            # In a thread of its own, a task sees nothing of the statement that sent it.
            thread = threading.Thread(target=run)
            thread.start()
            thread.join()
        assert len(outcome) == returns
        return list(map(Ref, outcome))

    def wait(self, refs: Sequence[Ref], seconds: float) -> list[Ref]:
        return list(refs)

    def get(self, ref: Ref) -> Any:
        if isinstance(ref.handle, BaseException):
            raise ref.handle
        self.bytes_fetched += size_of(ref.handle)
        return unpack(ref.handle)

    def cancel(self, refs: Sequence[Ref]) -> None:
        """Every task has ended already."""

    def close(self) -> None:
        for process in self.processes.values():
            process.engine.close()

    def _copied(self, value: object) -> Parcel:
        text, buffers = pack(value, self._lender)
        return text, [pa.py_buffer(buffer.to_pybytes()) for buffer in buffers]


@contextmanager
def on_cluster(
    con: Connection, options: CutOptions, runs: int = 1, holds_on_workers: bool = False
) -> Iterator[InProcessBackend]:
    """The connection's stages are cut as `options` say, and no file is too small to share out."""
    engine = con._session._state.engine
    backend = InProcessBackend(engine.options, runs=runs)
    dispatcher = Dispatcher(backend, forced=True, options=options)
    if holds_on_workers:
        dispatcher.most_held_bytes = 0
    with closing(backend), mock.patch.object(engine, "cluster", dispatcher):
        yield backend
