"""The backend on Ray.

Tasks are plain Ray tasks, which Ray retries, and runs again if their results are lost. Each takes
all of a node's cores, so a node has one worker process, which Ray reuses. Preferring a node then
finds that process's caches, with no actor to look after.
"""

import os
import re
import time
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from nunatak.cluster import ray_session, ray_tasks
from nunatak.cluster.backend import Ref, Worker
from nunatak.cluster.parcels import Lender, pack, size_of, unpack
from nunatak.execution.options import EngineOptions
from nunatak.storage import Storage
from nunatak_sql.errors import Error, OperationalError, StorageError
from nunatak_sql.stopping import checkpoint

_RETRIES = 5
_MEMORY_SHARE = 0.75  # of what Ray leaves to tasks; the rest is for Python and for results
_POLL_SECONDS = 0.1
_CANCEL_ROUNDS = 5
_MOST_PLACINGS = 1024
_MISSING_LOCAL_FILE = re.compile(r"Cannot read (/.*): the file is missing")


@dataclass(frozen=True, slots=True)
class _Handle:
    object: Any
    task: Any  # the first result of the task, or None for a value that was put
    lent: set[Storage]  # which Ray may need again, to rebuild the object
    after: frozenset[str] = frozenset()  # the tasks that it waits for; ids keep no rows alive


class RayBackend:
    def __init__(self, address: str) -> None:
        self.cache_size: int | None = None  # the most that a worker keeps
        self.bytes_moved = 0  # to and from the driver
        self._session = ray_session.join(address, self)
        self._ray = self._session.ray
        self._name = uuid.uuid4().hex
        self._task = self._ray.remote(max_retries=_RETRIES)(ray_tasks.entry())
        self._workers: Sequence[Worker] = ()
        self._placings: dict[Hashable, Any] = {}

    def workers(self) -> Sequence[Worker]:
        with self._calling():
            alive = {n["NodeID"]: n["Resources"] for n in self._ray.nodes() if n["Alive"]}
        self._workers = workers = workers_of(alive)
        return workers

    def put(self, value: object) -> Ref:
        lender = Lender(self._session.desk.ask)
        parcel = pack(value, lender)
        self.bytes_moved += size_of(parcel)
        with self._calling():
            return Ref(_Handle(self._ray.put(parcel), None, lender.lent))

    def submit(
        self,
        function: Callable[..., Any],
        arguments: Sequence[object],
        *,
        name: str,
        returns: int = 1,
        worker: Worker | None = None,
    ) -> list[Ref]:
        inputs = {i: each.handle for i, each in enumerate(arguments) if isinstance(each, Ref)}
        plain = [None if i in inputs else each for i, each in enumerate(arguments)]
        lender = Lender(self._session.desk.ask)
        lender.lent.update(*(each.lent for each in inputs.values()))
        options = self._options()
        call = pack((self._name, options, pack((function, plain, list(inputs)), lender)))
        self.bytes_moved += size_of(call)
        with self._calling():
            made = self._placed(name, returns, options.threads, worker).remote(
                ray_tasks.versions(), returns, call, *(each.object for each in inputs.values())
            )
        objects = made if returns > 1 else [made]
        after = frozenset(each.task.hex() for each in inputs.values() if each.task is not None)
        return [Ref(_Handle(each, objects[0], lender.lent, after)) for each in objects]

    def wait(self, refs: Sequence[Ref], seconds: float) -> list[Ref]:
        objects = list({ref.handle.object for ref in refs})
        desk, deadline = self._session.desk, time.monotonic() + seconds
        with self._calling():
            while objects:
                watched = [pending := desk.pending, *objects]
                left = max(deadline - time.monotonic(), 0)
                # Waking for each task is dear, but workers that ask for much must not be kept.
                enough = 1 if desk.is_busy else len(objects)
                if not (ready := self._ready(watched, enough, left)):
                    break
                if len(ready) == enough:  # Ray names no more than that
                    ready = self._ready(watched, len(watched), 0)
                if pending in ready:
                    desk.attend(pending)
                done = [ref for ref in refs if ref.handle.object in ready]
                if done or not left:
                    return done
        return []

    def get(self, ref: Ref) -> Any:
        outcome = None
        while outcome is None:  # Ray may have to rebuild it, by tasks that need credentials
            with self._calling(), suppress(self._ray.exceptions.GetTimeoutError):
                outcome = self._ray.get(ref.handle.object, timeout=_POLL_SECONDS)
            if outcome is None:
                checkpoint()
                self.wait([ref], 0)
        if isinstance(outcome, str):
            raise OperationalError(outcome)
        if isinstance(outcome, Error):
            raise _explained(outcome)
        self.bytes_moved += size_of(outcome)
        return unpack(outcome)

    def cancel(self, refs: Sequence[Ref]) -> None:
        """Ray aborts the driver if a task is cancelled just as its inputs arrive.

        So only tasks that have had theirs for a while are. The rest fail with their inputs.
        """
        left = {ref.handle.task: ref.handle.after for ref in refs if ref.handle.task is not None}
        tasks = [*left]
        with suppress(Error), self._calling():  # a cluster that is gone runs nothing
            for _ in range(_CANCEL_ROUNDS if tasks else 0):
                unfinished = {task.hex() for task in {*tasks} - self._ready(tasks, len(tasks), 0)}
                left = {task: after for task, after in left.items() if task.hex() in unfinished}
                if not left:
                    return
                time.sleep(_POLL_SECONDS)
                for task in [task for task, after in left.items() if not after & unfinished]:
                    self._ray.cancel(task, recursive=False)
                    del left[task]

    def close(self) -> None:
        """Ray stays up for the next connection, until the process ends."""
        self._session.users.discard(self)

    def _placed(self, name: str, returns: int, threads: int, worker: Worker | None) -> Any:
        key = name, returns, threads, worker
        if (placed := self._placings.get(key)) is None:  # Ray is slow to check its options
            placing = {"name": name, "num_returns": returns, "num_cpus": threads}
            if worker is not None:
                prefer = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
                placing["scheduling_strategy"] = prefer(worker.name.partition("/")[0], soft=True)
            if len(self._placings) >= _MOST_PLACINGS:
                self._placings.clear()
            placed = self._placings[key] = self._task.options(**placing)
        return placed

    def _ready(self, objects: list[Any], enough: int, seconds: float) -> set[Any]:
        found, _ = self._ray.wait(objects, num_returns=enough, timeout=seconds, fetch_local=False)
        return set(found)

    def _options(self) -> EngineOptions:
        workers = self._workers or self.workers()
        memory = min(worker.memory for worker in workers)
        cache = memory // 2 if self.cache_size is None else min(memory // 2, self.cache_size)
        return EngineOptions(workers[0].threads, memory, cache)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        # Any call would have Ray start a new cluster, with its own defaults.
        if not self._session.is_alive:
            raise OperationalError("Ray has been shut down. SET cluster again to go on.")
        with ray_session.translating("The Ray cluster failed"):
            yield


def workers_of(nodes: dict[str, dict[str, float]]) -> list[Worker]:
    """Any task must fit on any node to be retried, so a larger node counts as several workers.

    >>> nodes = {"b": {"CPU": 4, "memory": 80}, "a": {"CPU": 2, "memory": 40}, "head": {}}
    >>> [(worker.name, worker.threads, worker.memory) for worker in workers_of(nodes)]
    [('a/0', 2, 30), ('b/0', 2, 30), ('b/1', 2, 30)]
    """
    cores = {name: int(has["CPU"]) for name, has in sorted(nodes.items()) if has.get("CPU", 0) >= 1}
    if not cores:
        raise OperationalError("The Ray cluster has no node with a CPU to run tasks on.")
    threads = min(cores.values())
    return [
        Worker(f"{name}/{i}", threads, int(nodes[name]["memory"] * _MEMORY_SHARE / (n // threads)))
        for name, n in cores.items()
        for i in range(n // threads)
    ]


def _explained(error: Error) -> Error:
    if (found := _MISSING_LOCAL_FILE.match(str(error))) and os.path.exists(found[1]):
        return StorageError(
            f"A worker cannot see {found[1]}, though the driver can. Keep the table in an object "
            "store, or in a folder that every node mounts at the same path."
        )
    return error
