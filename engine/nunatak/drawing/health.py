"""A table's file sizes, deletes and partition skew, with the upkeep that would help."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nunatak.drawing import markup as m
from nunatak.drawing.markup import Html
from nunatak.drawing.wording import aligned, count, percent, shown, size, text_bar

_WELL = "No upkeep is needed."
_EMPTY = "The table has no data files."


@dataclass(frozen=True, slots=True)
class Group:
    """Some data files, such as a partition's."""

    label: str
    files: int
    bytes: int
    flagged: int = 0  # the part of its bar that a finding is about


@dataclass(frozen=True, slots=True)
class Deletes:
    label: str
    holder: str  # "file" or "vector"
    holders: int
    records: int


@dataclass(frozen=True, slots=True)
class Finding:
    problem: str
    detail: str
    remedy: str


@dataclass(frozen=True, slots=True)
class Checkup:
    rows: int  # in data files, so before deletes
    files: int
    bytes: int
    target_bytes: int
    snapshots: int
    sizes: Sequence[Group]
    deletes: Sequence[Deletes]
    partition_count: int  # 0 if the table is not partitioned
    median_partition_bytes: float
    partitions: Sequence[Group]  # the largest, and then the smallest if any lie between
    findings: Sequence[Finding]
    statement: str | None  # which does the upkeep, if any is due and the table can be written


class Health:
    """A table's state of repair. It prints as text, and draws itself in a notebook."""

    def __init__(self, name: str, checkup: Checkup) -> None:
        self._title = f"Health of {name}"
        self._checkup = checkup

    def __str__(self) -> str:
        c = self._checkup
        lines = [f"{shown(self._title)}: {', '.join(map(' '.join, self._headlines()))}", ""]
        for finding in c.findings:
            lines += [f"! {finding.problem}: {shown(finding.detail)}", f"  {finding.remedy}"]
        lines += [] if c.findings else [self._verdict()]
        lines += [f"Run: {shown(c.statement)}"] if c.statement else []
        if c.files:
            most = max(group.files for group in c.sizes)
            rows = [(*_figures(g), text_bar(g.files, most)) for g in c.sizes]
            lines += ["", f"File sizes ({self._target()})", *_indented(rows, "<>><")]
        if c.deletes:
            lines += ["", "Deletes", *_indented(list(map(self._deleted, c.deletes)), "<>><")]
        if c.partitions:
            most = c.partitions[0].bytes
            rows = [(*_figures(g), text_bar(g.bytes, most)) for g in c.partitions]
            if gap := self._gap():
                rows.insert(-1, (gap, "", "", ""))
            lines += ["", f"Partitions ({self._spread()})", *_indented(rows, "<>><")]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        c = self._checkup
        parts = [m.tiles(self._headlines())]
        for finding in c.findings:
            problem = m.bold(f"{finding.problem}: ")
            parts.append(m.callout(m.ORANGE, problem, finding.detail, " ", m.faint(finding.remedy)))
        parts += [] if c.findings else [m.callout(m.GREEN, m.bold(self._verdict()))]
        if c.statement:
            preview = m.faint(" (with DRY RUN after it, it only says what it would do)")
            parts.append(m.callout(m.BLUE, "Run ", m.bold(m.fixed(c.statement)), preview))
        if c.files:
            most = max(group.files for group in c.sizes)
            key = "; orange files are due for compaction" * any(g.flagged for g in c.sizes)
            bars = (_bar_row(group, group.files, most) for group in c.sizes)
            parts += [
                m.heading("File sizes", self._target() + key),
                m.table(("Size of a file", "How many", "", ""), bars),
            ]
        if c.deletes:
            parts += [m.heading("Deletes"), m.table((), map(self._deletes_row, c.deletes))]
        elif c.files:
            parts.append(m.heading("Deletes", "none that queries must apply"))
        if c.partitions:
            rows = [_bar_row(group, group.bytes, c.partitions[0].bytes) for group in c.partitions]
            if gap := self._gap():
                rows.insert(-1, m.row(m.cell(m.faint(gap))))
            parts += [
                m.heading("Partitions", self._spread()),
                m.table(("Largest first", "Size", "", ""), rows),
            ]
        return m.figure(self._title, *parts)

    def _headlines(self) -> Iterator[tuple[str, str]]:
        c = self._checkup
        texts = [count(c.rows, "row") + " before deletes" * bool(c.deletes)]
        texts += [count(c.files, "data file")]
        texts += [count(c.partition_count, "partition")] * bool(c.partition_count)
        yield size(c.bytes), "of data"
        for text in (*texts, count(c.snapshots, "snapshot")):
            figure, _, noun = text.partition(" ")
            yield figure, noun

    def _verdict(self) -> str:
        return _WELL if self._checkup.files else _EMPTY

    def _target(self) -> str:
        return f"the target is {size(self._checkup.target_bytes)}"

    def _spread(self) -> str:
        c = self._checkup
        largest = percent(c.partitions[0].bytes, c.bytes)
        median = size(c.median_partition_bytes)
        return f"the largest holds {largest} of the data; the median is {median}"

    def _gap(self) -> str:
        hidden = self._checkup.partition_count - len(self._checkup.partitions)
        return f"… {hidden:,} more" if hidden else ""

    def _deleted(self, deletes: Deletes) -> tuple[str, str, str, str]:
        share = f"{percent(deletes.records, self._checkup.rows)} of the row count"
        holders = count(deletes.holders, deletes.holder)
        return deletes.label, holders, count(deletes.records, "delete"), share

    def _deletes_row(self, deletes: Deletes) -> Html:
        label, files, records, share = self._deleted(deletes)
        bar = m.bar(deletes.records, self._checkup.rows, m.BLUE, 280)
        cells = m.number(files), m.number(records), m.cell(m.faint(share))
        return m.row(m.cell(label, style="width:190px"), m.cell(bar), *cells)


def _figures(group: Group) -> tuple[str, str, str]:
    return shown(group.label, 60), count(group.files, "file"), size(group.bytes)


def _indented(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    return [f"  {line}" for line in aligned(rows, sides)]


def _bar_row(group: Group, amount: int, most: int) -> Html:
    label, files, bytes = _figures(group)
    bar = m.bar(amount, most, m.BLUE, 280, group.flagged)
    named = m.cell(m.tag("span", "", label, title=group.label), style="width:190px")
    return m.row(
        named, m.cell(bar), *(m.number(text * bool(group.files)) for text in (files, bytes))
    )
