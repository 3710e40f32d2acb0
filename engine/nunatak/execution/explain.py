"""What EXPLAIN shows."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nunatak.execution.measurements import Measurement, measure
from nunatak.execution.metrics import Metrics
from nunatak.execution.runner import StageReport
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.plan.display import describe
from nunatak_sql.plan.nodes import Node, Recursion, With


@dataclass(frozen=True, slots=True)
class _Line:
    depth: int
    text: str
    figures: str = ""
    seconds: float = 0.0


class Explanation:
    """A query's plan. It prints as text, and draws itself in a notebook."""

    def __init__(self, lines: Sequence[_Line], metrics: Metrics) -> None:
        self._lines = lines
        self.metrics = metrics

    def __str__(self) -> str:
        return "\n".join(
            "  " * line.depth + line.text + (f"  [{line.figures}]" if line.figures else "")
            for line in self._lines
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        longest = max(line.seconds for line in self._lines) or 1.0
        rows = "".join(
            f'<tr><td style="text-align:left;padding-left:{line.depth * 1.2:.1f}em">'
            f"{html.escape(line.text)}</td>"
            f'<td style="text-align:left;white-space:nowrap">{html.escape(line.figures)}</td>'
            f'<td><div style="background:#d9822b;height:.8em;'
            f'width:{8 * line.seconds / longest:.2f}em"></div></td></tr>'
            for line in self._lines
        )
        return f'<table style="font-family:monospace">{rows}</table>'


def explain_stages(reports: Sequence[StageReport], metrics: Metrics, analyze: bool) -> Explanation:
    lines: list[_Line] = []
    # The rounds of a recursion share a title, and the last one stands for them.
    for report in {report.title: report for report in reports if report.title}.values():
        if analyze:
            figures = f"{report.rows:,} rows, {_milliseconds(report.seconds)}"
            lines.append(_Line(0, report.title[0].upper() + report.title[1:], figures))
        measured = measure(report.plan, report.physical) if report.physical else {}
        lines += _plan_lines(report.plan, int(analyze), report, Estimator(), measured)
        lines += [_Line(int(analyze), f"Note: {note}") for note in report.notes]
    if analyze:
        planning, execution = map(
            _milliseconds, (metrics.planning_seconds, metrics.execution_seconds)
        )
        lines.append(_Line(0, f"Planning took {planning}, and execution {execution}."))
    return Explanation(lines, metrics)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.1f} ms"


def _plan_lines(
    node: Node,
    depth: int,
    report: StageReport,
    estimator: Estimator,
    measured: dict[Node, Measurement],
) -> Iterator[_Line]:
    if isinstance(node, With | Recursion):
        estimator.define(node.id, node.inputs[0])
    figures = [f"~{estimator.rows(node):,.0f} rows"]
    actual = measured.get(node, Measurement())
    if actual.rows is not None:
        figures += [f"actual {actual.rows:,}", _milliseconds(actual.seconds)]
    if actual.spilled_bytes:
        figures.append(f"spilled {actual.spilled_bytes / 2**20:,.0f} MiB")
    yield _Line(depth, describe(node), ", ".join(figures), actual.seconds)
    for text in report.scans[node].lines if node in report.scans else ():
        yield _Line(depth + 2, text)
    for source in node.inputs:
        yield from _plan_lines(source, depth + 1, report, estimator, measured)
