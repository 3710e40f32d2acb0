"""Measures each task from inside its worker, which runs on this machine."""

import json
import os
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nunatak.cluster.pieces import Piece

_SAMPLE_SECONDS = 0.01
_idle: list[int] = []  # the process's memory before its first task


def _figure(file: str, name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", Path(f"/proc/self/{file}").read_text())[0])


def bytes_read() -> int:
    return _figure("io", "rchar")


def _private_memory() -> int:
    """Pages of the object store stay resident once touched, so inputs are counted apart."""
    return _figure("status", "RssAnon") * 1024


def measured(process: object, log: str, function: Callable[..., Any], *arguments: Any) -> Any:
    assert len(os.sched_getaffinity(0)) == 1, "The worker is not pinned."
    samples, is_over = [_private_memory()], threading.Event()
    _idle[:] = _idle or samples

    def sample() -> None:
        while not is_over.wait(_SAMPLE_SECONDS):
            samples.append(_private_memory())

    threading.Thread(target=sample).start()
    cpu, read = time.process_time(), bytes_read()
    try:
        return function(process, *arguments)
    finally:
        is_over.set()
        pieces = (each for each in arguments if isinstance(each, Piece))
        given = sum(batch.get_total_buffer_size() for piece in pieces for batch in piece.batches)
        peak = max(*samples, _private_memory()) - _idle[0] + given
        read = bytes_read() - read - len(samples) * len(Path("/proc/self/status").read_bytes())
        record = {"cpu": time.process_time() - cpu, "read": max(read, 0), "peak": peak}
        with open(log, "a") as file:
            print(json.dumps(record), file=file)
