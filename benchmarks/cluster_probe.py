"""Measures each task from inside its worker, which runs on this machine."""

import gc
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from nunatak.cluster.pieces import Piece
from nunatak.execution.memory import _return_freed_memory

_SAMPLE_SECONDS = 0.01
_INLINED_BYTES = 100 * 2**10  # Ray sends a smaller result to the driver, and on from there


def _figure(file: str, name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", Path(f"/proc/self/{file}").read_text())[0])


def bytes_read() -> int:
    return _figure("io", "rchar")


def _private_memory() -> int:
    """Pages of the object store stay resident once touched, so inputs are counted apart."""
    return _figure("status", "RssAnon") * 1024


def _sizes(values: Iterable[object]) -> list[int]:
    pieces = (each for each in values if isinstance(each, Piece))
    return [sum(batch.get_total_buffer_size() for batch in piece.batches) for piece in pieces]


def _record(log: str, **figures: float) -> None:
    with open(log, "a") as file:
        print(json.dumps(figures), file=file)


def with_costs(process: object, log: str, function: Callable[..., Any], *arguments: Any) -> Any:
    assert len(os.sched_getaffinity(0)) == 1, "The worker is not pinned."
    cpu, read = time.process_time(), bytes_read()
    result = function(process, *arguments)
    cpu, read = time.process_time() - cpu, bytes_read() - read
    sizes = _sizes([*arguments, *(result if isinstance(result, list) else ())])
    _record(log, cpu=cpu, read=read, relayed=sum(size for size in sizes if size < _INLINED_BYTES))
    return result


def with_peak(process: object, log: str, function: Callable[..., Any], *arguments: Any) -> Any:
    gc.collect(1)
    _return_freed_memory()
    samples, is_over = [_private_memory()], threading.Event()

    def sample() -> None:
        while not is_over.wait(_SAMPLE_SECONDS):
            samples.append(_private_memory())

    threading.Thread(target=sample).start()
    try:
        return function(process, *arguments)
    finally:
        is_over.set()
        grown = max(*samples, _private_memory()) - samples[0]
        _record(log, peak=grown + sum(_sizes(arguments)), start=samples[0])
