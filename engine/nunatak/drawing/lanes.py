"""Laying snapshots out as a graph: which get a row, in what order, and in which lane."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from nunatak.iceberg.metadata import Snapshot


@dataclass(frozen=True, slots=True)
class Row:
    """One snapshot, or a run of them, newest first. A line is a lane and the id that began it."""

    snapshots: Sequence[Snapshot]
    lane: int
    origin: int  # the id of the newest snapshot on this row's line
    above: Mapping[int, int]  # the lines that enter the row
    below: Mapping[int, int]  # and those that leave it
    joining: Sequence[int]  # the other lanes that end here, since they forked from it


def lay_out(
    snapshots: Mapping[int, Snapshot], wanted: Sequence[int], trunk: int | None
) -> list[Row]:
    """Rows for the wanted snapshots and their ancestors. The trunk's line has the first lane."""
    parents = _parents(snapshots, wanted)
    on_trunk = set(_line(parents, trunk))
    rows: list[Row] = []
    lines: dict[int, int] = {}
    awaited: dict[int, int] = {}  # by lane
    for run in _newest_first(_runs(snapshots, parents, wanted), parents):
        id, above = run[0].id, dict(lines)
        arriving = sorted(lane for lane, next_id in awaited.items() if next_id == id)
        if id in on_trunk:
            lane = 0
        elif arriving:
            lane = arriving[0]
        else:
            lane = min(set(range(bool(on_trunk), len(lines) + 2)) - lines.keys())
        origin = lines.get(lane, id)
        for ended in arriving:
            del lines[ended], awaited[ended]
        if (parent := parents[run[-1].id]) is not None:
            lines[lane], awaited[lane] = origin, parent
        rows.append(Row(run, lane, origin, above, dict(lines), [n for n in arriving if n != lane]))
    return rows


def _parents(snapshots: Mapping[int, Snapshot], heads: Iterable[int]) -> dict[int, int | None]:
    """Of all that the heads lead to. None where the parent has expired, or would close a cycle."""
    parents: dict[int, int | None] = {}
    for head in heads:
        path: set[int] = set()
        id: int | None = head
        while id is not None and id not in parents:
            path.add(id)
            parent = snapshots[id].parent_id
            parents[id] = parent if parent in snapshots and parent not in path else None
            id = parents[id]
    return parents


def _line(parents: Mapping[int, int | None], id: int | None) -> Iterator[int]:
    while id is not None:
        yield id
        id = parents[id]


def _runs(
    snapshots: Mapping[int, Snapshot], parents: Mapping[int, int | None], wanted: Iterable[int]
) -> Iterator[list[Snapshot]]:
    """The wanted, forks and the oldest of a line stand alone. What lies between is one run."""
    children = Counter(parents.values())
    alone = {*wanted, *(id for id, up in parents.items() if up is None or children[id] > 1)}
    for id in alone:
        yield [snapshots[id]]
        between = []
        for ancestor in _line(parents, parents[id]):
            if ancestor in alone:
                break
            between.append(snapshots[ancestor])
        if between:
            yield between


def _newest_first(
    runs: Iterable[list[Snapshot]], parents: Mapping[int, int | None]
) -> Iterator[list[Snapshot]]:
    """Never a parent before its child, whatever the writers' clocks said."""
    by_id = {run[0].id: run for run in runs}
    waiting = Counter(parents[run[-1].id] for run in by_id.values())

    def key(id: int) -> tuple[int, int, int]:
        return -by_id[id][0].timestamp_ms, -by_id[id][0].sequence_number, id

    ready = sorted(key(id) for id in by_id if not waiting[id])
    while ready:
        run = by_id[heapq.heappop(ready)[-1]]
        yield run
        waiting[parent := parents[run[-1].id]] -= 1
        if parent is not None and not waiting[parent]:
            heapq.heappush(ready, key(parent))
