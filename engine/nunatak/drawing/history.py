"""A table's snapshots, branches and tags, as a graph."""

import datetime as dt
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

from nunatak.drawing import markup as m
from nunatak.drawing.lanes import Row, lay_out
from nunatak.drawing.markup import Html
from nunatak.drawing.wording import aligned, count, shown
from nunatak.iceberg.metadata import MAIN, Snapshot, TableMetadata

_ALL_UP_TO = 30  # snapshots; a longer history shows some of each kind below
_NEWEST, _OF_MAIN, _BRANCHES, _TAGS = 10, 5, 8, 12
_REFS_ON_A_ROW = 4
_LANE = 18
_BRANCH_COLOURS = (m.GREEN, m.ORANGE, "#a371e0", "#d6569b", "#1fa6b0")
_TAG_COLOUR = "#c29a12"
_EMPTY = "No snapshots yet: nothing has been written."


class History:
    """A table's snapshots, newest first. It prints as text, and draws itself in a notebook."""

    def __init__(self, name: str, metadata: TableMetadata) -> None:
        self._title = f"History of {name}"
        self._snapshots = snapshots = metadata.snapshots
        refs = {name: ref for name, ref in metadata.refs.items() if ref.snapshot_id in snapshots}
        names = sorted(refs, key=lambda n: (n != MAIN, _age(snapshots[refs[n].snapshot_id]), n))
        self._branches = {n: refs[n].snapshot_id for n in names if refs[n].is_branch}
        self._tags = {n: refs[n].snapshot_id for n in names if not refs[n].is_branch}
        self._refs: dict[int, list[str]] = defaultdict(list)
        for ref_name, id in (self._branches | self._tags).items():
            self._refs[id].append(ref_name)
        newest = [snapshot.id for snapshot in sorted(snapshots.values(), key=_age)]
        wanted = [
            *(
                s.id
                for s in itertools.islice(metadata.ancestors(metadata.current_snapshot), _OF_MAIN)
            ),
            *list(self._branches.values())[:_BRANCHES],
            *list(self._tags.values())[:_TAGS],
            *(newest if len(newest) <= _ALL_UP_TO else newest[:_NEWEST]),
        ]
        self._rows = lay_out(snapshots, wanted, self._branches.get(MAIN))
        self._reached: set[int] = set()
        for head in self._refs:
            next_id: int | None = head
            while next_id is not None and next_id in snapshots and next_id not in self._reached:
                self._reached.add(next_id)
                next_id = snapshots[next_id].parent_id
        self._width = 1 + max((max([r.lane, *r.above]) for r in self._rows), default=0)

    def __str__(self) -> str:
        head = f"{shown(self._title)}: {', '.join(' '.join(pair) for pair in self._counts())}"
        if not self._rows:
            return f"{head}\n{_EMPTY}"
        rows = [("", "Time (UTC)", "Snapshot", "Change"), *map(self._text_row, self._rows)]
        return "\n".join([head, *aligned(rows, "<<<<"), *self._left_out()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        if not self._rows:
            return m.figure(self._title, _EMPTY)
        colours, unused = {}, itertools.cycle(_BRANCH_COLOURS)
        for row in self._rows:
            if row.origin not in colours:
                is_main = row.origin == self._branches.get(MAIN)
                is_reached = row.origin in self._reached
                colours[row.origin] = m.BLUE if is_main else next(unused) if is_reached else m.GREY
        headers = ("", "Branches and tags", "Operation", "Change", "Time (UTC)", "Snapshot")
        rows = (self._html_row(row, colours) for row in self._rows)
        legend = (
            "Newest first. A line leads down from each snapshot to the one that it was made from."
        )
        notes = map(m.note, [*self._left_out(), legend])
        return m.figure(self._title, m.tiles(self._counts()), m.table(headers, rows), *notes)

    def _counts(self) -> Iterator[tuple[str, str]]:
        for text in (
            count(len(self._snapshots), "snapshot"),
            count(len(self._branches), "branch", "branches"),
            count(len(self._tags), "tag"),
        ):
            figure, _, noun = text.partition(" ")
            yield figure, noun

    def _left_out(self) -> list[str]:
        snapshots = len(self._snapshots) - sum(len(row.snapshots) for row in self._rows)
        alone = {row.snapshots[0].id for row in self._rows if len(row.snapshots) == 1}
        refs = sum(len(names) for id, names in self._refs.items() if id not in alone)
        parts = [f"{count(snapshots, 'snapshot')} on other lines"] * bool(snapshots)
        parts += [count(refs, "older branch or tag", "older branches and tags")] * bool(refs)
        where = "The metadata tables snapshots and refs list all."
        return [f"Not drawn: {'; '.join(parts)}. {where}"] if parts else []

    def _labels(self, row: Row) -> Iterator[tuple[str, str | None]]:
        """Each with its colour; None is that of the row's line."""
        snapshot = row.snapshots[0]
        names = self._refs.get(snapshot.id, [])
        for name in names[:_REFS_ON_A_ROW]:
            is_tag = name in self._tags
            yield "tag: " * is_tag + shown(name, 32), _TAG_COLOUR if is_tag else None
        if len(names) > _REFS_ON_A_ROW:
            yield f"{len(names) - _REFS_ON_A_ROW:,} more", m.GREY
        if snapshot.id == row.origin and snapshot.id not in self._reached:
            yield "on no branch", m.GREY

    def _ending(self, snapshot: Snapshot) -> str:
        is_cut = snapshot.parent_id is not None and snapshot.parent_id not in self._snapshots
        return " (its parent has expired)" * is_cut

    def _text_row(self, row: Row) -> tuple[str, str, str, str]:
        first, last = row.snapshots[0], max(row.joining, default=-1)
        graph = ""
        for lane in range(self._width):
            is_crossed = row.lane <= lane < last
            if lane == row.lane:
                graph += "●" if len(row.snapshots) == 1 else "┊"
            elif lane in row.joining:
                graph += "┴" if is_crossed else "╯"
            else:
                graph += "│" if lane in row.above else "─" if is_crossed else " "
            graph += "─" if is_crossed else " "
        if len(row.snapshots) > 1:
            return graph[:-1], "", "", _run(row)
        labels = "".join(f"[{text}] " for text, _ in self._labels(row))
        change = ": ".join(filter(None, (_operation(first), _change(first))))
        return graph[:-1], _time(first), str(first.id), labels + change + self._ending(first)

    def _html_row(self, row: Row, colours: dict[int, str]) -> Html:
        first, colour = row.snapshots[0], colours[row.origin]
        space = m.tag("div", f"width:{self._width * _LANE}px;height:28px")
        style = "position:relative;padding:0"
        graph = m.cell(space, *_shapes(row, colours), style=style)
        if len(row.snapshots) > 1:
            style = "padding:3px 8px;border:none;text-align:left;font-style:italic"
            return m.row(graph, m.cell(), m.tag("td", style, m.faint(_run(row)), colspan="4"))
        return m.row(
            graph,
            m.cell(*(m.pill(text, own or colour) for text, own in self._labels(row))),
            m.cell(m.bold(_operation(first)), style="white-space:nowrap"),
            m.cell(_change(first), m.faint(self._ending(first))),
            m.number(_time(first)),
            m.cell(m.faint(m.fixed(str(first.id))), style="white-space:nowrap"),
        )


def _shapes(row: Row, colours: dict[int, str]) -> Iterator[Html]:
    def left(lane: int) -> int:
        return lane * _LANE + _LANE // 2 - 1

    is_run = len(row.snapshots) > 1
    for lane, origin in sorted(row.above.items(), reverse=True):
        line = f"2px solid {colours[origin]}"
        if lane in row.joining:
            box = f"top:0;height:50%;width:{(lane - row.lane) * _LANE + 2}px"
            bend = f"border-right:{line};border-bottom:{line};border-radius:0 0 10px 0"
            yield m.shape(left(row.lane), f"{box};{bend}")
        elif lane != row.lane:
            yield m.shape(left(lane), f"top:0;bottom:0;border-left:{line}")
    colour = colours[row.origin]
    top, bottom = ("0" if row.lane in lines else "50%" for lines in (row.above, row.below))
    line = f"2px {'dotted' if is_run else 'solid'} {colour}"
    yield m.shape(left(row.lane), f"top:{top};bottom:{bottom};border-left:{line}")
    if not is_run:
        dot = "top:50%;margin-top:-6px;width:12px;height:12px;border-radius:6px"
        yield m.shape(left(row.lane) - 5, f"{dot};background-color:{colour}")


def _age(snapshot: Snapshot) -> tuple[int, int]:
    return -snapshot.timestamp_ms, -snapshot.sequence_number


def _time(snapshot: Snapshot) -> str:
    try:
        return str(dt.datetime(1970, 1, 1) + dt.timedelta(seconds=snapshot.timestamp_ms // 1000))
    except OverflowError:
        return f"{snapshot.timestamp_ms} ms"


def _operation(snapshot: Snapshot) -> str:
    return shown(str(snapshot.summary.get("operation", "unknown")), 20)


def _run(row: Row) -> str:
    kinds = Counter(map(_operation, row.snapshots)).most_common(4)
    listed = ", ".join(f"{number:,} {kind}" for kind, number in kinds)
    return f"{len(row.snapshots):,} more snapshots ({listed})"


def _change(snapshot: Snapshot) -> str:
    """What the writer's summary says. Its rows are those of whole files."""

    def total(key: str) -> int:
        return snapshot.total(key) or 0

    added, removed = total("added-data-files"), total("deleted-data-files")
    if snapshot.summary.get("operation") == "replace":
        return f"{count(removed, 'file')} rewritten as {added:,}" if removed else "same rows"
    parts = []
    for sign, files, key in (("+", added, "added-records"), ("-", removed, "deleted-records")):
        if files:
            rows = snapshot.total(key)
            amount = "" if rows is None else f"{count(rows, 'row')} in "
            parts.append(f"{sign}{amount}{count(files, 'file')}")
    # A new deletion vector repeats the positions of the one that it replaces.
    if (marked := total("added-position-deletes") - total("removed-position-deletes")) > 0:
        parts.append(f"+{count(marked, 'position delete')}")
    if keys := total("added-equality-deletes"):
        parts.append(f"+{count(keys, 'equality delete')}")
    return ", ".join(parts)
