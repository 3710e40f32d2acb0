"""Sharing a scan's files out by size, so that a file tends to go to the same task each time."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

from nunatak.scan.description import DataFile, Stripes

LEAST_STRIPE_BYTES = 8 * 2**20
_FILES_PER_TASK = 4  # with fewer, whole files would load the tasks unevenly
_TOLERANCE = 1.05
_OPENING_BYTES = 2**16  # what a file costs besides its size


def share_files(
    files: Sequence[DataFile], tasks: int, least_stripe: int = LEAST_STRIPE_BYTES
) -> list[list[DataFile]]:
    """Each task's files. Every row group is in exactly one share.

    A file's path chooses its task, whichever other files were pruned. Only if that task has its
    fill does the file go to the next.
    """
    weights = {file: max(0, file.size) + _OPENING_BYTES for file in files}
    mean = sum(weights.values()) / tasks
    largest = max(mean / _FILES_PER_TASK, least_stripe)
    loads = [0.0] * tasks
    shares: list[list[DataFile]] = [[] for _ in range(tasks)]
    for file in sorted(files, key=lambda file: (-file.size, file.path)):
        period = 1
        while file.format == "parquet" and period < tasks and weights[file] / period > largest:
            period = min(2 * period, tasks)
        weight, home = weights[file] / period, zlib.crc32(file.path.encode(errors="replace"))
        stripes: dict[int, set[int]] = {}
        for stripe in range(period):
            first = home + stripe * tasks // period
            order = (at % tasks for at in range(first, first + tasks))
            task = next((at for at in order if loads[at] + weight <= mean * _TOLERANCE), None)
            task = loads.index(min(loads)) if task is None else task
            loads[task] += weight
            stripes.setdefault(task, set()).add(stripe)
        for task, kept in stripes.items():
            is_whole = len(kept) == period
            shares[task].append(
                file if is_whole else replace(file, stripes=Stripes(period, frozenset(kept)))
            )
    return shares
