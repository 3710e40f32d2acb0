"""What a Ray worker does with a task.

A failure is returned and not raised, so that Ray neither logs it nor adds to its message.
"""

import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

from nunatak.cluster.parcels import Parcel, pack, unpack
from nunatak.cluster.process import WorkerProcess
from nunatak.execution.options import EngineOptions
from nunatak.storage.secrets import without_secrets
from nunatak_sql.errors import Error, InternalError, OperationalError, OutOfMemoryError

# A str says that a worker's installation differs, where none of our classes can be relied on.
Outcome = Parcel | Error | str

_kept: dict[str, WorkerProcess] = {}  # for one connection at a time, as each takes all the memory


@cache
def versions() -> dict[str, str]:
    """The libraries that must agree, since plans and partitions pass between machines."""
    return {name: metadata.version(name) for name in ("nunatak", "datafusion")}


def entry() -> Callable[..., Any]:
    """A local function travels as code, so it runs whatever the worker has installed."""

    def nunatak_task(expected: Mapping[str, str], returns: int, *parcels: Any) -> Any:
        import importlib
        import socket

        try:
            tasks = importlib.import_module("nunatak.cluster.ray_tasks")
            found = tasks.versions()
        except ImportError as error:
            found = {"nunatak": f"missing or incomplete ({error})"}
        if found == expected:
            outcomes = tasks.run(returns, *parcels)
        else:
            name = next(name for name in expected if found.get(name) != expected[name])
            cause = (
                f"On the worker {socket.gethostname()}, {name} is {found.get(name)}, but the "
                f"driver has {expected[name]}. Install the same version on every node."
            )
            outcomes = [cause] * returns
        return outcomes if returns > 1 else outcomes[0]

    return nunatak_task


def run(returns: int, call: Parcel, *inputs: Outcome) -> list[Outcome]:
    """`call` has the function and its plain arguments, with gaps that `inputs` fill."""
    parcels = [each for each in inputs if isinstance(each, tuple)]
    if len(parcels) < len(inputs):
        return [next(each for each in inputs if not isinstance(each, tuple))] * returns
    try:
        connection, options, inner = unpack(call)
        process = _process(connection, options)
        function, arguments, gaps = unpack(inner, process)
        for gap, parcel in zip(gaps, parcels, strict=True):
            arguments[gap] = unpack(parcel, process)
        result = function(process, *arguments)
        return [pack(value) for value in (result if returns > 1 else [result])]
    except (KeyboardInterrupt, SystemExit):
        for process in _kept.values():
            process.engine.interrupt()
        raise
    except BaseException as error:  # a Rust panic is no Exception
        return [portable(error)] * returns


def _process(connection: str, options: EngineOptions) -> WorkerProcess:
    if connection not in _kept:
        while _kept:
            _kept.popitem()[1].engine.close()
        _kept[connection] = WorkerProcess(options)
    process = _kept[connection]
    if process.engine.options != options:
        process.engine.options = options
    return process


def portable(error: BaseException) -> Error:
    """One of our errors, without its causes, that is sure to arrive as it was sent."""
    if isinstance(error, Error):
        with suppress(Exception):
            copy: Error = pickle.loads(pickle.dumps(error))
            if str(copy) == str(error):
                return copy
        kinds = (kind for kind in type(error).__mro__ if kind.__module__ == Error.__module__)
        same: Error = next(kinds)(str(error))
        return same
    text = without_secrets(str(error), {})
    if isinstance(error, MemoryError):
        return OutOfMemoryError(f"A worker is out of memory. {text}".strip())
    if isinstance(error, ImportError):
        return OperationalError(f"A worker lacks a module that the statement needs: {text}.")
    if isinstance(error, OSError) or type(error).__module__.startswith("ray."):
        return OperationalError(f"A worker failed: {text}")
    return InternalError(f"Unexpected {type(error).__name__}: {text}\nThis is a bug in Nunatak.")
