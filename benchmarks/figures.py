"""Taking times, and comparing them with targets."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

THREADS = 2
SCALE = "NUNATAK_BENCHMARK_SCALE"


class Time(NamedTuple):
    """Seconds. On a busy machine, the processor's are the steadier."""

    wall: float
    cpu: float

    def __float__(self) -> float:
        return self.wall

    def __str__(self) -> str:
        return f"{self.wall * 1000:,.1f} ms (CPU {self.cpu * 1000:,.1f})"


class Size(int):
    def __str__(self) -> str:
        return f"{self / 2**20:,.0f} MB"


class Count(int):
    def __str__(self) -> str:
        return f"{self:,}"


@dataclass(frozen=True)
class Figure:
    """`ours` should be at most `target` times `theirs`, which is that of `peer`."""

    what: str
    ours: Time | Size | Count
    peer: str
    theirs: Time | Size | Count
    target: float

    @property
    def ratio(self) -> float:
        return float(self.ours) / float(self.theirs)

    @property
    def is_met(self) -> bool:
        return self.ratio <= self.target

    def __str__(self) -> str:
        return (
            f"{self.what}: {self.ours}; {self.peer}: {self.theirs}; "
            f"ratio {self.ratio:.3f}, target {self.target:g}: {'met' if self.is_met else 'MISSED'}"
        )


Benchmark = Callable[[Path], Iterator[Figure]]


def scaled(size: int) -> int:
    """A size as `--scale` asks. It is in the environment, so that new processes see it too."""
    return max(1, round(size * float(os.environ.get(SCALE, 1))))


def timed(work: Callable[[], object]) -> Time:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return Time(time.perf_counter() - wall, time.process_time() - cpu)


def median(times: Iterable[Time]) -> Time:
    return Time(*map(statistics.median, zip(*times, strict=True)))


def mean(times: Iterable[Time]) -> Time:
    return Time(*map(statistics.fmean, zip(*times, strict=True)))


def in_turns(rounds: int, *rivals: Callable[[], Time]) -> list[Time]:
    """Each rival's median time. They take turns, after a round that does not count."""
    times = [[rival() for rival in rivals] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*times[1:], strict=True)]


def peak_memory() -> int:
    """This process's, in bytes. getrusage would count the parent's peak too."""
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def check(answer: object, expected: object) -> None:
    if answer != expected:
        raise AssertionError(f"The answer is {answer}, but should be {expected}.")


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a module's function in a Python of its own. Arguments and result travel as JSON."""
    script = (
        f"import json, sys; from {function.__module__} import {function.__name__} as function; "
        "print(json.dumps(function(*json.loads(sys.argv[1]))))"
    )
    command = [sys.executable, "-c", script, json.dumps(arguments)]
    root = Path(__file__).parent.parent
    return json.loads(subprocess.check_output(command, cwd=root))
