"""Print a run's results, as tables that are also Markdown."""

from collections.abc import Iterator, Sequence

from nunatak_tpcds.engines import BASELINE
from nunatak_tpcds.results import Results
from nunatak_tpcds.series import Series, all_series, headline, ratios

_SUMMARY_HEADINGS = (
    "Engine",
    "Mode",
    "Right",
    "Total s",
    "Ratio",
    "Geomean ms",
    "Ratio",
    "Worst ratio",
    "Planning s",
    "Peak GB",
)
_MAX_PROBLEM_LENGTH = 600


def report(results: Results, *, by_query: bool) -> str:
    series = all_series(results)
    summary = [_summary_row(each, series, len(results.queries)) for each in series]
    sections = [
        _by_query(results, headline(series)) if by_query else "",
        "\n".join(_problems(results)),
        "\n".join(_setting(results)),
        _table(_SUMMARY_HEADINGS, summary, text_columns=2),
    ]
    return "\n\n".join(filter(None, sections))


def _setting(results: Results) -> Iterator[str]:
    yield f"{results.tables}. These are not official TPC results."
    limit = results.memory_limit / 1e9
    yield f"{results.machine}. Each engine has {results.threads} threads and {limit:.3g} GB."
    versions = ", ".join(dict.fromkeys(results.versions.values()))
    yield f"{versions}." + (f" Ratios are to {BASELINE}." if BASELINE in results.versions else "")
    numbers = ", ".join(map(str, results.empty_answers))
    empty = f"{len(results.empty_answers)} of {len(results.queries)} answers are empty"
    yield f"{empty}: {numbers}." if numbers else f"{empty}."


def _summary_row(series: Series, among: list[Series], query_count: int) -> list[str]:
    relative = ratios(series, among)
    answered = len(series.seconds)
    mean = series.geometric_mean
    return [
        series.engine,
        series.mode,
        f"{series.right}/{query_count}",
        f"{series.total:.2f}" + (f" ({answered} answered)" if answered < query_count else ""),
        f"{relative.total:.2f}" if relative else "",
        "" if mean is None else f"{mean * 1000:.0f}",
        f"{relative.geometric_mean:.2f}" if relative else "",
        f"{relative.worst:.2f} (q{relative.worst_query})" if relative else "",
        "" if series.planning_seconds is None else f"{series.planning_seconds:.2f}",
        f"{series.peak_bytes / 1e9:.2f}",
    ]


def _by_query(results: Results, series: list[Series]) -> str:
    headings = ["Query", *(f"{each.engine} ms" for each in series)]
    rows = [
        [str(q), *(f"{s.seconds[q] * 1000:.0f}" if q in s.seconds else "failed" for s in series)]
        for q in results.queries
    ]
    return _table(headings, rows, text_columns=0)


def _problems(results: Results) -> Iterator[str]:
    problems = {(m.engine, m.query): m for m in results.measurements if m.problem}
    for (engine, query), measurement in sorted(problems.items()):
        verdict = "WRONG" if measurement.is_fault else "differs"
        verdict = "failed" if measurement.seconds is None else verdict
        yield f"{engine}, query {query}, {verdict}: {measurement.problem:.{_MAX_PROBLEM_LENGTH}}"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    rule = ["-" * w if i < text_columns else "-" * (w - 1) + ":" for i, w in enumerate(widths)]

    def line(cells: Sequence[str]) -> str:
        padded = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [headings, rule, *rows]))
