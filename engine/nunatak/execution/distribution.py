"""How the engine hands a stage to a cluster, of which it knows nothing more."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa

from nunatak_sql.plan.nodes import Node

if TYPE_CHECKING:
    from nunatak.execution.held import HeldTable, Holder
    from nunatak.execution.runner import Runner


class Sink(Protocol):
    """Takes a result's rows on the workers. It goes unused if the result is computed locally."""

    @property
    def parts(self) -> int:
        """How many values each call leaves in the cluster."""

    def __call__(
        self, batches: Iterator[pa.RecordBatch], process: Any, /
    ) -> tuple[Any, Sequence[Any]]:
        """On a worker, for one task's rows: a summary, and the parts. A task may run twice."""

    def collect(self, outputs: list[tuple[Any, list[Any]]], /) -> None:
        """On the driver, once: each task's summary, and references to its parts."""


class Job(Protocol):
    """A stage that the cluster will run, in one of three ways."""

    def batches(self) -> Generator[pa.RecordBatch, None, None]: ...

    def hold(self, holder: Holder, domains: Sequence[float | None]) -> HeldTable: ...

    def drain(self, sink: Sink, schema: pa.Schema) -> None: ...


class Cluster(Protocol):
    def place(self, runner: Runner, plan: Node, title: str) -> Job | None:
        """None if the stage runs locally, and then `runner.notes` says why."""

    def describe(self, plan: Node) -> list[str]:
        """For EXPLAIN, where the plan would run."""
