"""Reduce a run's measurements to one time for each engine, mode and query."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import geometric_mean, median

from nunatak_tpcds.engines import BASELINE
from nunatak_tpcds.results import Measurement, Results

MODES = ("first pass", "warm")


@dataclass(frozen=True, slots=True)
class Series:
    """One engine in one mode. Times are medians, of the queries that it always answered."""

    engine: str
    mode: str
    seconds: Mapping[int, float]
    planning_seconds: float | None  # the total; None if the engine does not say
    peak_bytes: int
    right: int  # how many queries it always answered correctly

    @property
    def total(self) -> float:
        return sum(self.seconds.values())

    @property
    def geometric_mean(self) -> float | None:
        return geometric_mean(self.seconds.values()) if self.seconds else None


@dataclass(frozen=True, slots=True)
class Ratios:
    """Times as multiples of the baseline's, over the queries that both engines answered."""

    total: float
    geometric_mean: float
    worst: float
    worst_query: int


def all_series(results: Results) -> list[Series]:
    groups = defaultdict[tuple[str, str], list[Measurement]](list)
    for measurement in results.measurements:
        groups[MODES[measurement.round > 0], measurement.engine].append(measurement)
    return [
        _series(engine, mode, groups[mode, engine])
        for mode in MODES
        for engine in results.versions
        if (mode, engine) in groups
    ]


def headline(series: list[Series]) -> list[Series]:
    """The warm series, or the first pass if the run had nothing else.

    An engine that failed every query has no warm pass, and must not vanish from the comparison.
    """
    latest = {each.engine: each for each in series}
    return [each for each in latest.values() if each.mode == series[-1].mode or not each.seconds]


def ratios(series: Series, among: list[Series]) -> Ratios | None:
    baseline = next((s for s in among if (s.engine, s.mode) == (BASELINE, series.mode)), None)
    if baseline is None or baseline is series:
        return None
    shared = series.seconds.keys() & baseline.seconds.keys()
    if not shared:
        return None
    by_query = {query: series.seconds[query] / baseline.seconds[query] for query in shared}
    total = sum(series.seconds[q] for q in shared) / sum(baseline.seconds[q] for q in shared)
    worst = max(by_query, key=by_query.__getitem__)
    return Ratios(total, geometric_mean(by_query.values()), by_query[worst], worst)


def _series(engine: str, mode: str, measurements: list[Measurement]) -> Series:
    unanswered = {m.query for m in measurements if m.seconds is None}
    seconds = defaultdict[int, list[float]](list)
    planning = defaultdict[int, list[float]](list)
    for m in measurements:
        if m.seconds is not None and m.query not in unanswered:
            seconds[m.query].append(m.seconds)
            if m.planning_seconds is not None:
                planning[m.query].append(m.planning_seconds)
    return Series(
        engine,
        mode,
        seconds={query: median(times) for query, times in seconds.items()},
        planning_seconds=sum(map(median, planning.values())) if planning else None,
        peak_bytes=max(m.peak_bytes for m in measurements),
        right=len(seconds.keys() - {m.query for m in measurements if m.problem}),
    )
