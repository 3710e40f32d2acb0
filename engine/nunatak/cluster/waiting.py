"""Waiting for tasks in a way that can be stopped."""

from collections.abc import Generator, Sequence
from typing import Any

from nunatak.cluster.backend import Backend, Ref
from nunatak.execution.control import Control

# Each look costs the driver in proportion to the tasks, so it looks less often at a long stage.
_FIRST_WAIT_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 0.25
_WAIT_GROWTH = 1.25


def arrivals(
    backend: Backend, refs: Sequence[Ref], control: Control
) -> Generator[tuple[Ref, Any], None, None]:
    """Each with its value, as it is computed. If the caller or a task fails, the rest stop."""
    pending, seconds = dict.fromkeys(refs), _FIRST_WAIT_SECONDS
    try:
        while pending:
            control.check()
            for ref in backend.wait(list(pending), seconds):
                del pending[ref]
                yield ref, backend.get(ref)
            seconds = min(seconds * _WAIT_GROWTH, _LONGEST_WAIT_SECONDS)
    finally:
        if pending:
            backend.cancel(list(pending))


def results(backend: Backend, refs: Sequence[Ref], control: Control) -> list[Any]:
    values = dict(arrivals(backend, refs, control))
    return [values[ref] for ref in refs]
