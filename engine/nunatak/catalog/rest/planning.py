"""Asking the catalog which files a scan must read."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from nunatak.catalog.protocol import PlannedFiles, ScanPlanner
from nunatak.catalog.rest import answers, routes
from nunatak.catalog.rest.access import grants_in
from nunatak.catalog.rest.answers import RestError
from nunatak.catalog.rest.client import RestClient
from nunatak.iceberg.types import Json
from nunatak.storage import Storage
from nunatak.storage.credentials import Credentials, Grant
from nunatak_sql.errors import Error, NotSupportedError, OperationalError
from nunatak_sql.stopping import checkpoint, pause, stoppable

MOST_SECONDS = 300  # for one plan, from its submission to its last task
_TASKS_AT_ONCE = 16
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0  # seconds
_CANCEL_SECONDS = 5


def planner_for(
    client: RestClient, table_path: str, config: Mapping[str, str], storage: Storage
) -> ScanPlanner | None:
    """None if the client is to plan. `config` includes that of the table's load result."""
    mode = config.get("scan-planning-mode", "client").lower()
    if mode not in ("client", "server"):
        raise NotSupportedError(f"The scan-planning-mode {mode!r:.40} is not supported.")
    return _Planner(client, table_path, storage) if mode == "server" else None


@dataclass(frozen=True, repr=False)
class _Planner:
    client: RestClient
    path: str
    storage: Storage

    def plan(self, request: Json) -> Generator[PlannedFiles, None, None]:
        self.client.require("POST", f"{routes.TABLE}/plan", "plan scans, though it insists on that")
        plan, storage = _Plan(self.client, self.path, request), self.storage
        try:
            first = plan.submit()
            if grants := plan.grants_in(first):
                storage = storage.configured({}, credentials=Credentials(grants, plan.new_grants))
            for answer in plan.answers_from(first):
                tasks = plan.listed(answer, "file-scan-tasks", dict)
                yield PlannedFiles(tasks, plan.listed(answer, "delete-files", dict), storage)
        finally:
            plan.cancel()


class _Plan:
    def __init__(self, client: RestClient, table_path: str, request: Json) -> None:
        self._client = client
        self._path = table_path
        self._request = request
        self._deadline = time.monotonic() + MOST_SECONDS
        self._id: str | None = None  # until it is cancelled
        self._is_held = True  # whether the server still keeps part of the plan for us
        self._ended = threading.Event()

    def submit(self) -> Json:
        """The first answer with files."""
        answer = self._client.post(f"{self._path}/plan", self._request, delegated=True)
        if isinstance(id := answer.get("plan-id"), str):
            self._id = id
        seconds = _SHORTEST_PAUSE
        while (status := answer.get("status")) == "submitted" and self._id is not None:
            self._check()
            pause(seconds)
            answer = self._client.get(self._plan_path(self._id), delegated=True)
            seconds = min(seconds * 2, _LONGEST_PAUSE)
        if status == "completed":
            self._is_held = bool(answer.get("plan-tasks"))
            return answer
        if status not in ("failed", "cancelled"):
            raise self._failure(f"its answer is malformed, with the status {status!r:.40}")
        self._is_held = False
        error = answer.get("error")
        cause = error.get("message") if isinstance(error, dict) else None
        raise self._failure(str(cause or f"it says that the plan is {status}"))

    def answers_from(self, first: Json) -> Iterator[Json]:
        tasks = self.listed(first, "plan-tasks", str)
        yield first
        if tasks:
            yield from self._fetched(tasks)
        self._is_held = False

    def grants_in(self, answer: Json) -> list[Grant]:
        with answers.reading(self._client.name, "a scan plan"):
            grants = grants_in(answer)
        for grant in grants:
            self._client.secrets.learn(grant.config)
        return grants

    def new_grants(self) -> list[Grant]:
        """From the route for that if it knows the plan, and otherwise from planning again."""
        if self._id is not None and self._client.routes.has("GET", f"{routes.TABLE}/credentials"):
            with suppress(RestError):
                answer = self._client.get(f"{self._path}/credentials", {"planId": self._id})
                if grants := self.grants_in(answer):
                    return grants
        again = _Plan(self._client, self._path, self._request)
        try:
            return self.grants_in(again.submit())
        finally:
            again.cancel()

    def cancel(self) -> None:
        """Also after an interrupt. A failure is no loss, as the server forgets plans in time."""
        self._ended.set()
        can_cancel = self._client.routes.has("DELETE", f"{routes.TABLE}/plan/{{plan-id}}")
        if self._is_held and self._id is not None and can_cancel:
            path, self._id = self._plan_path(self._id), None
            self._deadline = time.monotonic() + _CANCEL_SECONDS
            with suppress(Error), stoppable(self._check_time):
                self._client.delete(path, patient=False)

    def listed(self, answer: Json, key: str, kind: type) -> list[Any]:
        if (items := answer.get(key)) is None:
            return []
        if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
            raise self._failure(f"its answer is malformed, in {key}")
        return items

    def _fetched(self, tasks: Sequence[str]) -> Iterator[Json]:
        """The answers to the tasks, and to those that they hold, in an order that never varies."""
        waiting, seen = deque(tasks), set[str]()
        running: deque[Future[Json]] = deque()
        pool = ThreadPoolExecutor(_TASKS_AT_ONCE)
        try:
            while waiting or running:
                while waiting and len(running) < _TASKS_AT_ONCE:
                    if (task := waiting.popleft()) in seen:
                        raise self._failure("its answer is malformed, with one plan task twice")
                    seen.add(task)
                    running.append(pool.submit(self._fetch, task))
                self._check()
                if wait([running[0]], _SHORTEST_PAUSE).done:
                    answer = running.popleft().result()
                    waiting += self.listed(answer, "plan-tasks", str)
                    yield answer
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _fetch(self, task: str) -> Json:
        def check() -> None:
            if self._ended.is_set():
                raise CancelledError

        with stoppable(check):
            return self._client.post(f"{self._path}/tasks", {"plan-task": task})

    def _plan_path(self, id: str) -> str:
        return f"{self._path}/plan/{quote(id, safe='')}"

    def _check(self) -> None:
        checkpoint()
        self._check_time()

    def _check_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise self._failure(f"it did not finish within {MOST_SECONDS} seconds")

    def _failure(self, cause: str) -> OperationalError:
        client, table = self._client, unquote(self._path.rpartition("/")[2])
        return OperationalError(
            f"Catalog {client.name} could not plan a scan of {table}: "
            f"{client.secrets.quotable(cause)}."
        )
