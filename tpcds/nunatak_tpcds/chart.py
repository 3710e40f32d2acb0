"""Draw each query's time as SVG: a column for each query, a mark for each engine."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from nunatak_tpcds.results import Results
from nunatak_tpcds.series import Series, all_series, headline

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#56b4e9", "#d55e00", "#e69f00", "#009e73")
_LEFT, _TOP, _RIGHT, _BOTTOM = 64, 64, 16, 44
_PLOT_WIDTH, _PLOT_HEIGHT = 1200, 320
_LEGEND_STEP = 230


@dataclass(frozen=True, slots=True)
class _Axes:
    """Queries across, and seconds upward on a logarithmic scale between two powers of ten."""

    queries: list[int]
    lowest_power: int
    highest_power: int

    def x(self, query: int) -> float:
        return round(_LEFT + (self.queries.index(query) + 0.5) * _PLOT_WIDTH / len(self.queries), 1)

    def y(self, seconds: float) -> float:
        span = self.highest_power - self.lowest_power
        return round(_TOP + _PLOT_HEIGHT * (self.highest_power - math.log10(seconds)) / span, 1)


def chart(results: Results) -> str:
    series = headline(all_series(results))
    powers = [math.log10(time) for each in series for time in each.seconds.values()] or [0]
    axes = _Axes(results.queries, math.floor(min(powers)), math.floor(max(powers)) + 1)
    width, height = _LEFT + _PLOT_WIDTH + _RIGHT, _TOP + _PLOT_HEIGHT + _BOTTOM
    title = escape(f"{results.tables}: time by query, {series[0].mode} (lower is better)")
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
        ' font-family="sans-serif" font-size="12" fill="#333">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{_LEFT}" y="22" font-size="15">{title}</text>',
        *_grid(axes),
        *(part for index, each in enumerate(series) for part in _marks(each, index, axes)),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _grid(axes: _Axes) -> Iterator[str]:
    bottom = _TOP + _PLOT_HEIGHT
    for query in axes.queries:
        x = axes.x(query)
        yield f'<path d="M{x} {_TOP}V{bottom}" stroke="#eee"/>'
        yield f'<text x="{x}" y="{bottom + 14}" font-size="8" text-anchor="middle">{query}</text>'
    for power in range(axes.lowest_power, axes.highest_power + 1):
        y = axes.y(10.0**power)
        label = f"{10**power} s" if power >= 0 else f"{10.0 ** (power + 3):g} ms"
        yield f'<path d="M{_LEFT} {y}h{_PLOT_WIDTH}" stroke="#ccc"/>'
        yield f'<text x="{_LEFT - 8}" y="{y}" dy="4" text-anchor="end">{label}</text>'
    middle = _LEFT + _PLOT_WIDTH // 2
    yield f'<text x="{middle}" y="{bottom + 34}" text-anchor="middle">Query</text>'


def _marks(series: Series, index: int, axes: _Axes) -> Iterator[str]:
    name = escape(series.engine)
    legend_x = _LEFT + index * _LEGEND_STEP
    yield f'<text x="{legend_x + 14}" y="46">{name}: {series.total:.1f} s</text>'
    yield f'<g fill="{_COLOURS[index % len(_COLOURS)]}" fill-opacity="0.85">'
    yield f'<circle cx="{legend_x + 4}" cy="42" r="4"/>'
    for query, seconds in series.seconds.items():
        tooltip = f"<title>{name}, query {query}: {seconds * 1000:.0f} ms</title>"
        yield f'<circle cx="{axes.x(query)}" cy="{axes.y(seconds)}" r="3.5">{tooltip}</circle>'
    yield "</g>"
