"""A query's plan as HTML: where the time went, and then each stage's tree of steps."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nunatak.drawing import markup as m
from nunatak.drawing.markup import Html
from nunatak.drawing.wording import count, duration, percent, shown, size

_MOST_STAGES = 30
_MOST_STEPS = 120  # of one stage
_DEEPEST = 24
_INDENT = 12
_COSTLY = 0.1  # of the time of all steps, or of all stages
_FAR_OFF = 10  # times an estimate
_ELASTIC = "width:100%;max-width:0"  # a cell that takes the room that the others leave


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    depth: int
    text: str
    estimate: float
    rows: int | None = None  # None if it did not run, or ran as part of another step
    seconds: float = 0.0  # summed over threads
    spilled_bytes: int = 0
    files_read: int = 0
    files_total: int = 0
    remarks: Sequence[str] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Stage:
    title: str
    steps: Sequence[Step]  # each before its inputs
    rows: int
    seconds: float  # of all its runs; the rest is of the last
    runs: int
    notes: Sequence[str]


@dataclass(frozen=True, slots=True)
class Totals:
    planning_seconds: float
    execution_seconds: float
    files_read: int
    files_total: int


def draw_estimates(stages: Sequence[Stage]) -> str:
    trees = (_tree(stage, None, set()) for stage in stages)
    hint = m.note("Rows flow upwards. Nothing has run: EXPLAIN ANALYZE gives true rows and times.")
    return m.figure("Query plan", *trees, hint)


def draw_run(stages: Sequence[Stage], totals: Totals) -> str:
    places = {step: stage for stage in stages for step in stage.steps}
    work = sum(step.seconds for step in places)
    ranked = sorted(places, key=lambda step: -step.seconds)[:3]
    costly = [s for s in ranked if s.seconds and (s is ranked[0] or s.seconds >= _COSTLY * work)]
    parts = [m.tiles(_headlines(totals, stages[-1].rows if stages else 0))]
    if costly and len(places) > 1:
        rows = (_costly(s, places[s].title if len(stages) > 1 else "", work) for s in costly)
        parts += [m.heading("Costliest steps"), m.table((), rows, wide=True)]
    whole = sum(stage.seconds for stage in stages)
    holders = {places[step] for step in costly} | set(stages[-1:])
    holders.update(sorted(stages, key=lambda stage: stage.seconds)[-1:])
    drawn = set(sorted(stages, key=lambda s: (s not in holders, -s.seconds))[:_MOST_STAGES])
    parts.append(m.heading("Stages", "in the order they ran; click one to open or close it"))
    for is_drawn, alike in itertools.groupby(stages, drawn.__contains__):
        if not is_drawn:
            times = [stage.seconds for stage in alike]
            parts.append(m.note(f"{count(len(times), 'quicker stage')}, {duration(sum(times))}"))
            continue
        for stage in alike:
            opened = {"open": "open"} if stage in holders else {}
            content = _summary(stage, whole), _tree(stage, work, set(costly))
            parts.append(m.tag("details", f"border-top:1px solid {m.RULE}", *content, **opened))
    legend = (
        "Rows flow upwards. A stage's time is by the clock. A step's is its own, summed over "
        "threads, and its bar is its share of all steps' time. ~ marks an estimate."
    )
    return m.figure("Query profile", *parts, m.note(legend))


def _headlines(totals: Totals, rows: int) -> Iterator[tuple[str, str]]:
    yield duration(totals.execution_seconds), "running"
    yield duration(totals.planning_seconds), "planning"
    yield f"{rows:,}", "row returned" if rows == 1 else "rows returned"
    if total := totals.files_total:
        yield f"{total - totals.files_read:,} of {total:,}", "files skipped"


def _costly(step: Step, place: str, work: float) -> Html:
    return m.row(
        m.cell(m.bar(step.seconds, work, m.ORANGE), style="width:140px;padding-left:0"),
        m.number(m.bold(percent(step.seconds, work))),
        m.number(duration(step.seconds)),
        m.cell(_label(step), style=_ELASTIC),
        m.number(m.faint(place.partition(" (")[0])),
    )


def _summary(stage: Stage, whole: float) -> Html:
    runs = f" in the last of {stage.runs:,} runs" if stage.runs > 1 else ""
    time = m.tag("span", "display:inline-block;width:12px")
    figures = duration(stage.seconds), time, m.bar(stage.seconds, whole, m.GREY)
    return m.tag(
        "summary",
        "display:list-item;padding:5px 8px 5px 0;cursor:pointer",
        m.bold(shown(stage.title, 70)),
        m.faint(f" · {count(stage.rows, 'row')}{runs}"),
        m.tag("span", "float:right", *figures),
    )


def _label(step: Step) -> Html:
    """What the step does in bold, with a scan's table, and then its particulars."""
    if step.text.startswith(("Scan ", "Read ")) and " columns=[" in step.text:
        name, _, rest = step.text.partition(" columns=[")
        # Conditions say more than the list of columns, so they must not be the part that is cut.
        columns, _, conditions = rest.partition("] ")
        rest = f"{conditions} columns=[{columns}]" if conditions else f"columns=[{rest}"
    else:
        name, _, rest = step.text.partition(" ")
    return m.one_line(m.bold(shown(name, 100)), " ", m.faint(shown(rest, 200)), title=step.text)


def _tree(stage: Stage, work: float | None, costly: set[Step]) -> Html:
    """`work` is the time of all the query's steps, or None if it has not run."""
    steps = stage.steps
    kept = set(steps)
    if len(steps) > _MOST_STEPS:
        slowest = sorted(steps, key=lambda step: -step.seconds)[: _MOST_STEPS // 2]
        kept = {*steps[: _MOST_STEPS // 2], *slowest}
    # What was not counted may follow from what was.
    counts = {step: step.rows for step in steps}
    if work is not None:
        for source, step in itertools.pairwise(reversed(steps)):
            if step.rows is None and step.text.startswith("Project"):
                counts[step] = counts[source]
        counts[steps[0]] = stage.rows
    rows = []
    guided = zip(steps, _guides(steps), strict=True)
    for is_kept, alike in itertools.groupby(guided, lambda pair: pair[0] in kept):
        if is_kept:
            rows += [_step(s, counts[s], guides, work, s in costly) for s, guides in alike]
        else:
            rows.append(m.row(m.cell(m.faint(f"… {count(len(list(alike)), 'more step')}"))))
    headers = ["Step", ">Rows"] + ([] if work is None else [">Time", "", ""])
    notes = (m.note(f"Note: {text}") for text in stage.notes)
    return m.tag("div", "margin-bottom:10px", m.table(headers, rows, wide=True), *notes)


def _guides(steps: Sequence[Step]) -> list[frozenset[int]]:
    """For each step, the depths whose line goes on down to a later input."""
    found, going = [], frozenset[int]()
    for step in reversed(steps):
        depth = min(step.depth, _DEEPEST)
        found.append(frozenset(level for level in going if level <= depth))
        going = found[-1] | {depth}
    return found[::-1]


def _step(
    step: Step, rows: int | None, guides: frozenset[int], work: float | None, is_costly: bool
) -> Html:
    depth, line = min(step.depth, _DEEPEST), f"1px solid {m.GREY}"
    shapes = [m.shape(d * _INDENT, f"top:0;bottom:0;border-left:{line}") for d in sorted(guides)]
    if depth:
        elbow = f"top:0;height:13px;width:7px;border-left:{line};border-bottom:{line}"
        shapes.append(m.shape(depth * _INDENT, elbow))
    indent = f"position:relative;padding-left:{depth * _INDENT + 9}px;{_ELASTIC}"
    cells = [m.cell(*shapes, _label(step), _remarks(step), style=indent), _rows(step, rows)]
    if work is not None and (step.rows is not None or step.seconds):
        cells += [
            m.number(duration(step.seconds)),
            m.number(percent(step.seconds, work)),
            m.cell(m.bar(step.seconds, work, m.ORANGE if is_costly else m.BLUE)),
        ]
    elif work is not None:
        cells += [m.cell()] * 3
    return m.row(*cells, colour=m.ORANGE if is_costly else "")


def _rows(step: Step, rows: int | None) -> Html:
    estimate = f"~{step.estimate:,.0f}" if step.estimate < 1e15 else f"~{step.estimate:.0e}"
    if rows is None:
        return m.number(m.faint(estimate))
    low, high = sorted((rows, step.estimate))
    # A projection only repeats its input's error, and a sort under a limit keeps few on purpose.
    is_own = not step.text.startswith(("Project", "Sort"))
    is_off = is_own and high >= 1000 and high >= _FAR_OFF * low
    expected = m.tag("div", "font-size:11px;opacity:0.7", f"expected {estimate}") if is_off else ""
    return m.number(m.tag("span", "", f"{rows:,}", title=f"expected {estimate}"), expected)


def _remarks(step: Step) -> Html:
    pills = []
    if skipped := step.files_total - step.files_read:
        pills.append(m.pill(f"{skipped:,} of {count(step.files_total, 'file')} skipped", m.GREEN))
    if step.spilled_bytes:
        pills.append(m.pill(f"spilled {size(step.spilled_bytes)}", m.ORANGE))
    if not pills and not step.remarks:
        return Html()
    text = " · ".join(step.remarks)
    return m.tag("div", "font-size:11px", m.one_line(*pills, m.faint(text), title=text))
