"""An engine in a process of its own, which is stopped when it overruns its time or memory."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from nunatak_tpcds.engines import Launch
from nunatak_tpcds.errors import BenchmarkError, require

_PROGRAM = Path(__file__).with_name("worker_main.py")
_WATCH_SECONDS = 0.02
_START_SECONDS = 600.0
_EXIT_SECONDS = 10.0


class WorkerError(BenchmarkError):
    """The engine raised an error, crashed or was stopped."""


@dataclass(frozen=True, slots=True)
class Execution:
    answer: pa.Table
    seconds: float
    planning_seconds: float | None  # None if the engine does not say
    peak_bytes: int


class Worker:
    """Runs queries one at a time. The query after a crash or a stop gets a new process."""

    def __init__(self, launch: Launch, scratch: Path, *, timeout: float, max_bytes: int) -> None:
        self._launch = launch
        self._answer_path = scratch / "answer.arrows"
        self._timeout = timeout
        self._max_bytes = max_bytes
        self._process: subprocess.Popen[str] | None = None
        self._listener = ThreadPoolExecutor(1)

    def start(self) -> str:
        """Start the process, and return the engine's version."""
        launch = self._launch
        self._process = subprocess.Popen(
            [launch.python, "-P", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        request = {"library": launch.library, "options": launch.options, "setup": launch.setup}
        try:
            reply, _ = self._ask("start", request, _START_SECONDS)
        except WorkerError as error:
            raise BenchmarkError(
                f"Cannot start {launch.library} in {launch.python}: {error}"
            ) from error
        return f"{launch.library} {reply['version']}"

    def run(self, sql: str) -> Execution:
        if self._process is None:
            self.start()
        request = {"sql": sql, "answer_path": str(self._answer_path)}
        reply, peak_bytes = self._ask("query", request, self._timeout)
        answer = pa.ipc.open_stream(self._answer_path.read_bytes()).read_all()
        return Execution(answer, reply["seconds"], reply["planning_seconds"], peak_bytes)

    def cpu_seconds(self) -> float:
        """What the running process has used so far."""
        assert self._process
        return float(sum(require("psutil").Process(self._process.pid).cpu_times()[:2]))

    def close(self) -> None:
        self._stop(grace=_EXIT_SECONDS)
        self._listener.shutdown()

    def _ask(self, action: str, request: dict[str, Any], timeout: float) -> tuple[Any, int]:
        """The reply, and the most resident memory seen while waiting for it."""
        process = self._process
        assert process and process.stdin and process.stdout
        deadline = time.monotonic() + timeout
        with suppress(BrokenPipeError):  # a dead process is noticed below, by its silence
            print(json.dumps({"action": action, **request}), file=process.stdin, flush=True)
        line = self._listener.submit(process.stdout.readline)
        peak_bytes = 0
        while not line.done():
            wait([line], _WATCH_SECONDS)
            peak_bytes = max(peak_bytes, _resident_bytes(process.pid))
            if peak_bytes > self._max_bytes:
                self._stop()
                raise WorkerError(f"stopped at {peak_bytes / 1e9:.1f} GB of memory")
            if time.monotonic() > deadline:
                self._stop()
                raise WorkerError(f"stopped after {timeout:g} seconds")
        if not line.result():
            self._stop(grace=_EXIT_SECONDS)
            raise WorkerError(f"the process ended with status {process.returncode}")
        reply = json.loads(line.result())
        if "error" in reply:
            raise WorkerError(reply["error"])
        return reply, peak_bytes

    def _stop(self, grace: float = 0) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
        process.kill()
        process.wait()
        process.stdout.close()


def _resident_bytes(pid: int) -> int:
    psutil = require("psutil")
    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.NoSuchProcess:
        return 0
