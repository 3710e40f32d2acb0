"""Spread, shape, correlation and regression. Each is a formula over a few moments."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.aggregation import (
    AggregateImplementation,
    Aggregation,
    all_present,
)
from nunatak.execution.expressions.fragments import (
    arrow_cast,
    case,
    condition,
    fail_if,
    python,
    sql,
)
from nunatak.execution.expressions.ordering import is_finite
from nunatak.execution.reductions.arrays import Mask, Numbers, numbers
from nunatak.execution.reductions.frames import Frames, States
from nunatak.execution.reductions.reduction import Reduction
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.plan.expressions import AggregateCall, Expr, Literal

Outcome = tuple[Numbers, Mask]  # the values, and which of them are NULL
_SPREADS = ("var_pop", "var_samp", "stddev_pop", "stddev_samp")


class _OutOfRange(ArithmeticError):
    pass


def _finite(values: Numbers, excused: Mask) -> Numbers:
    if not (np.isfinite(values) | excused).all():
        raise _OutOfRange
    return values


@dataclass(frozen=True)
class _Moments:
    """The count, the means, and the sums of products of deviations. One argument is both axes."""

    n: Numbers
    y: Numbers
    x: Numbers
    yy: Numbers
    xx: Numbers
    xy: Numbers

    def variance(self, squares: Numbers, lost_degrees: int = 0) -> Numbers:
        return _finite(np.where(self.n > 1, squares / (self.n - lost_degrees), 0), self.n <= 1)

    @property
    def correlation(self) -> Numbers:
        deviations = np.sqrt(self.variance(self.xx)) * np.sqrt(self.variance(self.yy))
        return np.asarray(self.xy / self.n / deviations)

    @property
    def slope(self) -> Numbers:
        return np.asarray(self.xy / self.n / self.variance(self.xx))


def _merge(a: States, b: States) -> States:
    n = a[0] + b[0]
    share, dy, dx = b[0] / n, b[1] - a[1], b[2] - a[2]
    weight = a[0] * share
    products = (dy * dy, dx * dx, dx * dy)
    sums = [a[i] + b[i] + np.where(weight > 0, p * weight, 0) for i, p in enumerate(products, 3)]
    return n, a[1] + dy * share, a[2] + dx * share, *sums


def _moments(frames: Frames, *columns: pa.Array) -> States:
    y, x = numbers(columns[0]), numbers(columns[-1])
    # A value less itself is zero, or else the NaN that an infinity must leave behind.
    return frames.fold(_merge, [np.ones(len(x)), y, x, y - y, x - x, (x - x) * (y - y)])


def _native_moments(a: Aggregation) -> list[Expr]:
    y, x = a.args[0], a.args[-1]
    apply = partial(a.apply, where=all_present(a.args))
    n = arrow_cast(apply("count", types.BIGINT, x), types.DOUBLE)

    def squares(function: str, *args: Expr) -> Expr:
        # Merging DataFusion's partial states can leave a constant with a tiny variance.
        total = sql("({0} * {1})", n.type, apply(function, n.type, *args), n)
        spans = [
            condition("{0} - {1} = 0", apply("max", n.type, arg), apply("min", n.type, arg))
            for arg in args
        ]
        zero = sql("({0} * 0)", n.type, total)
        return case(*(part for span in spans for part in (span, zero)), total)

    means = [apply("avg", n.type, arg) for arg in (y, x)]
    return [n, *means, squares("var_pop", y), squares("var_pop", x), squares("covar_pop", y, x)]


def _power_sums(frames: Frames, column: pa.Array) -> States:
    x = numbers(column)
    return [frames.reduce(np.add, x**power) for power in range(5)]


def _native_power_sums(a: Aggregation) -> list[Expr]:
    (x,) = a.args
    powers = (sql(f"({' * '.join(['{0}'] * power)})", x.type, x) for power in range(1, 5))
    count = arrow_cast(a.apply("count", types.BIGINT, x), x.type)
    return [count, *(a.apply("sum", x.type, power) for power in powers)]


def _skewness(n: Numbers, s1: Numbers, s2: Numbers, s3: Numbers, _: Numbers) -> Outcome:
    share = 1 / n
    scale = np.sqrt(np.maximum((share * (s2 - s1 * s1 * share)) ** 3, 0))
    third = s3 - 3 * s2 * s1 * share + 2 * s1**3 * share * share
    values = np.sqrt(n * (n - 1)) / (n - 2) * share * third / scale
    return np.where(scale == 0, np.nan, _finite(values, (n <= 2) | (scale == 0))), n <= 2


def _kurtosis(
    is_sample: bool, n: Numbers, s1: Numbers, s2: Numbers, s3: Numbers, s4: Numbers
) -> Outcome:
    share = 1 / n
    second = share * (s2 - s1 * s1 * share)
    fourth = s4 - 4 * s3 * s1 * share + 6 * s2 * s1 * s1 * share * share - 3 * s1**4 * share**3
    ratio = share * fourth / (second * second)
    values = (
        (n - 1) * ((n + 1) * ratio - 3 * (n - 1)) / ((n - 2) * (n - 3)) if is_sample else ratio - 3
    )
    nulls = (n <= (3 if is_sample else 1)) | (second <= 0)
    return _finite(values, nulls), nulls


def _r2(m: _Moments) -> Outcome:
    values = np.where(m.variance(m.yy) == 0, 1, m.correlation**2)
    return values, m.variance(m.xx) == 0


_OF_ONE: dict[str, Callable[[_Moments], Outcome]] = {
    "var_pop": lambda m: (m.variance(m.xx), m.n == 0),
    "var_samp": lambda m: (m.variance(m.xx, 1), m.n <= 1),
    "stddev_pop": lambda m: (np.sqrt(m.variance(m.xx)), m.n == 0),
    "stddev_samp": lambda m: (np.sqrt(m.variance(m.xx, 1)), m.n <= 1),
    "sem": lambda m: (_finite(np.sqrt(m.xx / m.n) / np.sqrt(m.n), m.n == 0), m.n == 0),
}
_OF_TWO: dict[str, Callable[[_Moments], Outcome]] = {
    "covar_pop": lambda m: (m.xy / m.n, m.n == 0),
    "covar_samp": lambda m: (m.xy / (m.n - 1), m.n <= 1),
    "corr": lambda m: (m.correlation, m.n == 0),
    "regr_count": lambda m: (m.n.astype(np.uint32), m.n < 0),
    "regr_sxx": lambda m: (m.variance(m.xx) * m.n, m.n == 0),
    "regr_syy": lambda m: (m.variance(m.yy) * m.n, m.n == 0),
    "regr_sxy": lambda m: (m.xy, m.n == 0),
    "regr_slope": lambda m: (m.slope, m.n == 0),
    "regr_intercept": lambda m: (m.y - m.slope * m.x, m.variance(m.xx) == 0),
    "regr_r2": _r2,
}


def _statistic(
    formula: Callable[..., Outcome],
    states: Callable[..., States],
    native_states: Callable[[Aggregation], list[Expr]],
) -> Reduction:
    def finish(name: str, parts: States) -> pa.Array:
        try:
            values, nulls = formula(*parts)
        except _OutOfRange:
            raise DataError(_out_of_range(name)) from None
        return pa.array(values, mask=nulls)

    def reduce(frames: Frames, call: AggregateCall, *columns: pa.Array) -> pa.Array:
        return finish(call.function, states(frames, *columns))

    def native(a: Aggregation) -> Expr | None:
        name = a.call.function
        if a.window or a.call.distinct or a.is_volatile:
            return None
        if name in _SPREADS:
            return _spread(a)

        def run(*parts: pa.Array) -> pa.Array:
            with np.errstate(all="ignore"):
                return finish(name, list(map(numbers, parts)))

        return python(f"the last step of {name}", run, a.type, *native_states(a))

    return Reduction(reduce, native, columns=2)


def _of_moments(formula: Callable[[_Moments], Outcome]) -> Reduction:
    return _statistic(lambda *parts: formula(_Moments(*parts)), _moments, _native_moments)


def _spread(a: Aggregation) -> Expr:
    spread = a.apply(a.call.function, a.type, *a.args)
    if is_finite(a.context, a.call.args[0]):
        return spread
    is_broken = condition("abs({0}) >= {1}", spread, Literal(math.inf, a.type))
    return fail_if(is_broken, _out_of_range(a.call.function), spread)


def _out_of_range(name: str) -> str:
    return f"The result of {name} is out of range."


def _axis_mean(axis: int) -> Reduction:
    def reduce(frames: Frames, _: AggregateCall, *columns: pa.Array) -> pa.Array:
        sums = frames.reduce(np.add, numbers(columns[axis]))
        return pa.array(sums / frames.sizes, mask=frames.empty)

    def native(a: Aggregation) -> Expr | None:
        if a.window or a.call.distinct or a.is_volatile:
            return None
        return a.apply("avg", a.type, a.args[axis], where=all_present(a.args))

    return Reduction(reduce, native, columns=2)


AGGREGATES: dict[str, AggregateImplementation] = {
    **{name: _of_moments(formula) for name, formula in (_OF_ONE | _OF_TWO).items()},
    "regr_avgy": _axis_mean(0),
    "regr_avgx": _axis_mean(1),
    "skewness": _statistic(_skewness, _power_sums, _native_power_sums),
    "kurtosis": _statistic(partial(_kurtosis, True), _power_sums, _native_power_sums),
    "kurtosis_pop": _statistic(partial(_kurtosis, False), _power_sums, _native_power_sums),
}
