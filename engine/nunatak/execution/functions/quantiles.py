"""Medians, quantiles and modes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from nunatak.execution.expressions.aggregation import (
    AggregateImplementation,
    Aggregation,
    collected,
)
from nunatak.execution.expressions.fragments import by_row
from nunatak.execution.expressions.ordering import rank
from nunatak_sql.functions.constants import EXACT
from nunatak_sql.plan.expressions import Expr, Literal


def _quantile(pick: Callable[[Sequence[Any], float], Any], a: Aggregation) -> Expr:
    value, fractions = a.args[0], a.call.args[1]
    assert isinstance(fractions, Literal)
    values = a.values(value)

    def finish(items: tuple[Any, ...]) -> Any:
        if not items:
            return None
        ordered = sorted(items, key=rank)

        def at(fraction: float) -> Any:
            return pick(ordered[::-1] if fraction < 0 else ordered, abs(fraction))

        return tuple(map(at, fractions.value)) if fractions.type.is_list else at(fractions.value)

    return by_row(a.call.function, finish, a.type, values, key=fractions)


def _discrete(values: Sequence[Any], fraction: float) -> Any:
    return values[max(math.ceil(len(values) * Fraction(repr(fraction))), 1) - 1]


def _interpolated(values: Sequence[Any], fraction: float) -> Any:
    position = (len(values) - 1) * fraction
    low, high = values[math.floor(position)], values[math.ceil(position)]
    if not (share := position % 1):
        return low
    if isinstance(low, Decimal):
        scale = -int(low.as_tuple().exponent)
        first, last = (int(EXACT.scaleb(end, scale)) for end in (low, high))
        return EXACT.scaleb(Decimal(first + int((last - first) * share)), -scale)
    return low * (1 - share) + high * share


def _mode(values: Sequence[Any]) -> Any:
    counts = Counter(map(rank, values))
    return max(values, key=lambda value: counts[rank(value)])


AGGREGATES: dict[str, AggregateImplementation] = {
    "quantile_cont": partial(_quantile, _interpolated),
    "quantile_disc": partial(_quantile, _discrete),
    "mode": collected(_mode),
}
