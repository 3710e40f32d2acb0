"""What Nunatak asks of a cluster. Scheduling, transport, spilling and retries are the cluster's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True, slots=True)
class Worker:
    """A machine that runs one task at a time, on all its threads."""

    name: str
    threads: int
    memory: int  # bytes


@dataclass(frozen=True, slots=True, eq=False)
class Ref:
    """A value in the cluster, which may not be computed yet. It lasts while this object does."""

    handle: Any


class Backend(Protocol):
    """Any thread may call any method. Each failure is one of Nunatak's errors."""

    def workers(self) -> Sequence[Worker]:
        """Those alive now, in an order that lasts. There is at least one."""

    def put(self, value: object) -> Ref:
        """Send once what several tasks need."""

    def submit(
        self,
        function: Callable[..., Any],
        arguments: Sequence[object],
        *,
        name: str,
        returns: int = 1,
        worker: Worker | None = None,
    ) -> list[Ref]:
        """Have `function(process, *arguments)` called, where `process` is a `WorkerProcess`.

        An argument that is a `Ref` arrives as its value, and a `Ref` inside another value is not
        allowed. If the task behind one failed, this task fails with the same error. With
        `returns` above 1, the function returns a sequence of that length.

        A task may run more than once, even after it has finished, and on another worker than the
        one preferred. `name` appears in the cluster's logs, so it holds nothing of the user's.
        """

    def wait(self, refs: Sequence[Ref], seconds: float) -> list[Ref]:
        """Those that are computed or have failed, once all are or the time is up, if not sooner.

        It fetches no value.
        """

    def get(self, ref: Ref) -> Any:
        """Fetch the value, or raise its task's error. Call `wait` first, to stay stoppable."""

    def cancel(self, refs: Sequence[Ref]) -> None:
        """Stop the tasks behind these, without waiting. A running one sees KeyboardInterrupt."""

    def close(self) -> None: ...
