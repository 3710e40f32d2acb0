"""What EXPLAIN shows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nunatak.drawing.plan import Stage, Step, Totals, draw_estimates, draw_run
from nunatak.drawing.wording import count
from nunatak.execution.measurements import Measurement, measure
from nunatak.execution.metrics import Metrics
from nunatak.execution.runner import StageReport
from nunatak.terminal import printable
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.plan.display import describe
from nunatak_sql.plan.nodes import Node, Recursion, With


class Explanation:
    """A query's plan. It prints as text, and draws itself in a notebook."""

    def __init__(self, stages: Sequence[Stage], metrics: Metrics, analyzed: bool) -> None:
        self._metrics = metrics  # users have `last_metrics`
        self._stages = stages
        # Taken now, so that the text is the same whenever it is asked for.
        self._totals = _totals(metrics) if analyzed else None

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        if self._totals is None:
            return draw_estimates(self._stages)
        return draw_run(self._stages, self._totals)

    def _lines(self) -> Iterator[str]:
        margin = "  " if self._totals else ""
        for stage in self._stages:
            if self._totals:
                rows = count(stage.rows, "row")
                yield f"{stage.title}  [{rows}, {_milliseconds(stage.seconds)}]"
            for step in stage.steps:
                indent = margin + "  " * step.depth
                yield f"{indent}{step.text}  [{', '.join(_figures(step))}]"
                yield from (f"{indent}    {remark}" for remark in step.remarks)
            yield from (f"{margin}Note: {note}" for note in stage.notes)
        if self._totals:
            planning = _milliseconds(self._totals.planning_seconds)
            execution = _milliseconds(self._totals.execution_seconds)
            yield f"Planning took {planning}, and execution {execution}."


def explain_stages(reports: Sequence[StageReport], metrics: Metrics, analyze: bool) -> Explanation:
    # The rounds of a recursion share a title, and the last one's steps stand for them.
    runs: dict[str, list[StageReport]] = defaultdict(list)
    for report in reports:
        if report.title:
            runs[report.title].append(report)
    return Explanation(list(map(_stage, runs.values())), metrics, analyze)


def _totals(metrics: Metrics) -> Totals:
    seconds = metrics.planning_seconds, metrics.execution_seconds
    return Totals(*seconds, metrics.files_read, metrics.files_total)


def _stage(runs: Sequence[StageReport]) -> Stage:
    last = runs[-1]
    measured = measure(last.plan, last.physical) if last.physical else last.measured
    steps = list(_steps(last.plan, 0, last, Estimator(), measured))
    title, seconds = last.title[0].upper() + last.title[1:], sum(run.seconds for run in runs)
    return Stage(title, steps, last.rows, seconds, len(runs), tuple(last.notes))


def _steps(
    node: Node,
    depth: int,
    report: StageReport,
    estimator: Estimator,
    measured: dict[Node, Measurement],
) -> Iterator[Step]:
    if isinstance(node, With | Recursion):
        estimator.define(node.id, node.inputs[0])
    actual, scan = measured.get(node, Measurement()), report.scans.get(node)
    yield Step(
        depth,
        describe(node),
        estimator.rows(node),
        actual.rows,
        actual.seconds,
        actual.spilled_bytes,
        files_read=scan.files_read if scan else 0,
        files_total=scan.files_total if scan else 0,
        remarks=scan.lines if scan else (),
    )
    for source in node.inputs:
        yield from _steps(source, depth + 1, report, estimator, measured)


def _figures(step: Step) -> Iterator[str]:
    yield f"~{step.estimate:,.0f} row{'s' * (not 0.5 < step.estimate < 1.5)}"
    if step.rows is not None:
        yield from (f"actual {step.rows:,}", _milliseconds(step.seconds))
    if step.spilled_bytes:
        yield f"spilled {step.spilled_bytes / 2**20:,.0f} MiB"


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.1f} ms"
