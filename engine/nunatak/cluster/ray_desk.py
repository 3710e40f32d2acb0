"""Where workers leave requests for credentials, and the driver answers them.

Nothing can call a Ray driver, so an actor stands between. The driver attends to it while it waits
for tasks: a thread of its own would outlive `ray.shutdown`, and have Ray start afresh.
"""

import asyncio
import pickle
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

from nunatak.cluster.ray_tasks import portable
from nunatak.extras import require
from nunatak.storage import lending, waiting
from nunatak_sql.errors import Error

_NAMESPACE = "nunatak"
_ANSWERED_AT_ONCE = 16
_RESTART_SECONDS = 0.1
_BUSY_SECONDS = 5


class Desk:
    """The driver's side. `pending` is ready when there are requests."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._lock = threading.Lock()
        self._busy_until = 0.0
        self.ask = _Asker(f"desk-{uuid.uuid4().hex}")
        node = ray.get_runtime_context().get_node_id()
        beside_driver = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, True)
        actor = ray.remote(num_cpus=0, max_restarts=-1)(_mailbox())
        self._actor = actor.options(
            name=self.ask.desk, namespace=_NAMESPACE, scheduling_strategy=beside_driver
        ).remote()
        self.pending = self._actor.exchange.remote({})

    @property
    def is_busy(self) -> bool:
        """Whether there were requests just now, so that more are likely."""
        return time.monotonic() < self._busy_until

    def attend(self, ready: object) -> None:
        with self._lock:
            if ready is not self.pending:  # another thread was quicker
                return
            try:
                requests = self._ray.get(ready)
            except self._ray.exceptions.RayActorError:
                requests = {}  # Ray restarts the actor, and repeats the workers' calls
                waiting.pause(_RESTART_SECONDS)
            with ThreadPoolExecutor(_ANSWERED_AT_ONCE, "nunatak-desk") as threads:
                answers = dict(zip(requests, threads.map(_answer, requests.values()), strict=True))
            self.pending = self._actor.exchange.remote(answers)
            self._busy_until = time.monotonic() + _BUSY_SECONDS


def _answer(request: bytes) -> bytes:
    try:
        return pickle.dumps(lending.answer(*pickle.loads(request)))
    except Exception as error:  # the worker must hear something
        return pickle.dumps(portable(error))


@dataclass(frozen=True, slots=True)
class _Asker:
    """The worker's side."""

    desk: str

    def __call__(self, loan: str, request: object) -> Any:
        ask = _actor_named(self.desk).ask.options(max_task_retries=-1)
        asked = ask.remote(uuid.uuid4().hex, pickle.dumps((loan, request)))
        # During `ray.get`, Ray would give this worker's cores to a second process.
        answer = pickle.loads(waiting.result_of(asked.future()))
        if isinstance(answer, Error):
            raise answer
        return answer


@cache
def _actor_named(name: str) -> Any:
    return require("ray", extra="ray").get_actor(name, namespace=_NAMESPACE)


def _mailbox() -> type:
    """A local class travels as code, so its node need not have Nunatak."""

    class NunatakDesk:
        def __init__(self) -> None:
            self._requests: dict[str, bytes] = {}
            self._answers: dict[str, asyncio.Future[bytes]] = {}
            self._has_requests = asyncio.Event()

        async def ask(self, key: str, request: bytes) -> bytes:
            self._requests[key] = request
            self._answers[key] = asyncio.get_running_loop().create_future()
            self._has_requests.set()
            return await self._answers[key]

        async def exchange(self, answers: dict[str, bytes]) -> dict[str, bytes]:
            for key in answers.keys() & self._answers.keys():
                self._answers.pop(key).set_result(answers[key])
            await self._has_requests.wait()
            self._has_requests.clear()
            requests, self._requests = self._requests, {}
            return requests

    return NunatakDesk
