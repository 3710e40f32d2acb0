"""Adding up the reports of a fragment's tasks, for metrics and EXPLAIN ANALYZE."""

from collections import Counter
from collections.abc import Mapping, Sequence

from nunatak.cluster.describing import heading
from nunatak.cluster.fragments import Fragment, Graph
from nunatak.cluster.tasks import Report
from nunatak.execution.measurements import Measurement
from nunatak.execution.runner import Runner, StageReport
from nunatak.execution.scans.description import describe_files
from nunatak.scan.description import ScanPlan
from nunatak_sql.plan.nodes import Node, walk_plan


def record_fragment(
    runner: Runner,
    title: str,
    graph: Graph,
    fragment: Fragment,
    scans: Mapping[Node, ScanPlan],
    reports: Sequence[Report],
) -> None:
    metrics, nbytes = runner.metrics, sum(report.nbytes for report in reports)
    seconds = sum(report.seconds for report in reports)
    metrics.tasks += len(reports)
    metrics.task_seconds += seconds
    peak = max(report.peak_bytes for report in reports)
    metrics.task_peak_bytes = max(metrics.task_peak_bytes, peak)
    metrics.exchanged_bytes += nbytes
    metrics.row_groups_pruned += sum(report.row_groups_pruned for report in reports)
    places = {node: at for at, node in enumerate(walk_plan(fragment.plan))}
    described = {
        node: describe_files(plan, _reading(places[node], reports)) for node, plan in scans.items()
    }
    stage = StageReport(f"{title}, fragment {fragment.number}", fragment.plan, described)
    if runner.reports is not None:
        stage.rows, stage.seconds = sum(report.rows for report in reports), seconds
        slowest = max(report.seconds for report in reports)
        stage.notes = [
            heading(fragment, graph),
            f"The tasks gave {nbytes:,} bytes. The slowest took {slowest * 1000:,.1f} ms, and the "
            f"fullest worker held {peak / 2**20:,.0f} MiB.",
            *dict.fromkeys(note for report in reports for note in report.notes),
        ]
        for node, at in places.items():
            if each := [report.measured[at] for report in reports if at in report.measured]:
                stage.measured[node] = _total(each)
    runner.record(stage)


def _reading(place: int, reports: Sequence[Report]) -> str:
    paths = Counter(path for report in reports for path in report.readings.get(place, ()))
    phrases = (
        f"{path.removeprefix('read: ')}, in {count} of {len(reports)} tasks"
        for path, count in paths.items()
    )
    return "; ".join(phrases) or "nothing"


def _total(each: Sequence[Measurement]) -> Measurement:
    counts = [one.rows for one in each if one.rows is not None]
    seconds, spilled = sum(one.seconds for one in each), sum(one.spilled_bytes for one in each)
    return Measurement(sum(counts) if counts else None, seconds, spilled)
