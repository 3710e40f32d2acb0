"""Waiting for tasks in a way that can be stopped."""

from collections.abc import Generator, Sequence
from typing import Any

from nunatak.cluster.backend import Backend, Ref
from nunatak.execution.control import Control

_WAIT_SECONDS = 0.05


def arrivals(
    backend: Backend, refs: Sequence[Ref], control: Control
) -> Generator[tuple[Ref, Any], None, None]:
    """Each with its value, as it is computed. If the caller or a task fails, the rest stop."""
    pending = dict.fromkeys(refs)
    try:
        while pending:
            control.check()
            for ref in backend.wait(list(pending), _WAIT_SECONDS):
                del pending[ref]
                yield ref, backend.get(ref)
    finally:
        if pending:
            backend.cancel(list(pending))


def results(backend: Backend, refs: Sequence[Ref], control: Control) -> list[Any]:
    values = dict(arrivals(backend, refs, control))
    return [values[ref] for ref in refs]
