"""Cut and gather record batches to a size."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")


def split(
    batch: pa.RecordBatch, max_bytes: int, max_rows: int = sys.maxsize
) -> Iterator[pa.RecordBatch]:
    """Slices of equal length, each within the limits if rows are alike in size."""
    if rows := len(batch):
        parts = max(-(-batch.nbytes // max_bytes), -(-rows // max_rows))
        step = -(-rows // parts)
        for start in range(0, rows, step):
            yield batch.slice(start, step)


def gather(
    batches: Iterable[pa.RecordBatch], max_bytes: int, max_rows: int = sys.maxsize
) -> Iterator[list[pa.RecordBatch]]:
    """The same rows in groups that reach one of the limits, but for the last."""
    group: list[pa.RecordBatch] = []
    size, rows = 0.0, 0
    for batch in batches:
        row_bytes = max(1.0, batch.nbytes / max(1, len(batch)))
        while len(batch):
            room = min(max_rows - rows, max(1, int((max_bytes - size) / row_bytes)))
            head, batch = batch.slice(0, room), batch.slice(min(room, len(batch)))
            group.append(head)
            size, rows = size + len(head) * row_bytes, rows + len(head)
            if rows >= max_rows or size + row_bytes > max_bytes:
                yield group
                group, size, rows = [], 0.0, 0
    if group:
        yield group


def in_even_runs(items: Sequence[T], sizes: Sequence[int], count: int) -> list[list[T]]:
    """At most `count` runs of neighbours, which are about alike in size."""
    runs: dict[int, list[T]] = {}
    before, total = 0, sum(sizes) + 1
    for item, size in zip(items, sizes, strict=True):
        runs.setdefault((before + size // 2) * count // total, []).append(item)
        before += size
    return list(runs.values())
