"""Medians and other quantiles."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions import intervals
from nunatak.execution.expressions.aggregation import AggregateImplementation
from nunatak.execution.expressions.intervals import Integers, truncated_divmod
from nunatak.execution.reductions.arrays import (
    Numbers,
    from_numbers,
    half_away,
    lists,
    numbers,
    take,
)
from nunatak.execution.reductions.frames import Frames, Groups
from nunatak.execution.reductions.reduction import Reduction
from nunatak_sql import types
from nunatak_sql.functions.constants import MICROS_PER_DAY
from nunatak_sql.plan.expressions import AggregateCall, Literal
from nunatak_sql.types import SqlType

Nth = Callable[[Integers], pa.Array]  # each frame's n-th value in sorted order
Method = Callable[[Nth, Integers, float | Decimal, SqlType], pa.Array]

_whole = np.frompyfunc(int, 1, 1)


def _quantiles(method: Method, frames: Frames, call: AggregateCall, values: pa.Array) -> pa.Array:
    given, sizes, pick = call.args[1], frames.sizes, frames.sorted_by(values)
    assert isinstance(given, Literal)
    fractions = given.value if given.type.is_list else [given.value]
    from_top = any(fraction < 0 for fraction in fractions)

    def nth(n: Integers) -> pa.Array:
        return take(values, pick(sizes - 1 - n if from_top else n))

    type = call.type.element if given.type.is_list else call.type
    answers = [method(nth, sizes, abs(fraction), type) for fraction in fractions]
    if not given.type.is_list:
        return answers[0]
    positions = np.flatnonzero(sizes)[:, None] + np.arange(len(answers)) * len(sizes)
    return lists((sizes > 0) * len(answers), pa.concat_arrays(answers).take(positions.ravel()))


def _discrete(nth: Nth, sizes: Integers, fraction: float | Decimal, _: SqlType) -> pa.Array:
    if isinstance(fraction, Decimal):
        top, bottom = fraction.as_integer_ratio()
        above = sizes.astype(np.int64 if bottom < 2**31 else object) * (bottom - top) // bottom
    else:
        above = np.floor(sizes - sizes * fraction)
    return nth(np.maximum(sizes - above.astype(np.int64), 1) - 1)


def _lower(nth: Nth, sizes: Integers, fraction: float | Decimal, _: SqlType) -> pa.Array:
    return nth(((sizes - 1) * float(fraction)).astype(np.int64))


def _continuous(nth: Nth, sizes: Integers, fraction: float | Decimal, type: SqlType) -> pa.Array:
    blend = _truncated if type.is_numeric and type != types.DOUBLE else _weighted
    return _between(nth, sizes, (sizes - 1) * float(fraction), type, blend)


def _centred(nth: Nth, sizes: Integers, fraction: float | Decimal, type: SqlType) -> pa.Array:
    """Each value stands in the middle of its share, as in a t-digest that has merged nothing."""
    position = np.clip(sizes * float(fraction) - 0.5, 0, sizes - 1)
    return _between(nth, sizes, position, type, partial(_weighted, rounding=np.rint))


def _between(
    nth: Nth, sizes: Integers, position: Numbers, type: SqlType, blend: Callable[..., Numbers]
) -> pa.Array:
    low, high = (numbers(nth(end(position).astype(np.int64))) for end in (np.floor, np.ceil))
    share = position % 1
    return from_numbers(np.where(share == 0, low, blend(low, high, share)), type, sizes == 0)


def _weighted(
    low: Numbers, high: Numbers, share: Numbers, rounding: Callable[..., Numbers] = half_away
) -> Numbers:
    blend = low.astype(np.float64) * (1 - share) + high.astype(np.float64) * share
    return blend if low.dtype.kind == "f" else _within(rounding(blend), low, high)


def _truncated(low: Numbers, high: Numbers, share: Numbers) -> Numbers:
    if low.dtype == object:
        return _weighted(low, high, share, np.trunc)
    return np.asarray(low + ((high - low) * share).astype(low.dtype))


def _within(blend: Numbers, low: Numbers, high: Numbers) -> Numbers:
    """Doubles as whole numbers, which their rounding must not carry past either neighbour."""
    if low.dtype == object:
        whole = _whole(blend)
    else:
        whole = np.where(blend >= 2.0**63, np.maximum(low, high), blend.astype(np.int64))
    return np.asarray(np.clip(whole, np.minimum(low, high), np.maximum(low, high)))


def _median(groups: Groups, values: pa.Array, type: SqlType) -> pa.Array:
    pick = groups.sorted_by(values)
    return _continuous(lambda n: take(values, pick(n)), groups.sizes, 0.5, type)


def _mad(groups: Groups, call: AggregateCall, values: pa.Array) -> pa.Array:
    medians = numbers(_median(groups, values, call.args[0].type))
    deviations = abs(numbers(values) - medians[groups.labels])
    type = call.type if call.type.is_numeric else types.TIMESTAMP  # which counts microseconds
    column = from_numbers(deviations, type, np.zeros(len(values), np.bool_))
    middle = _median(Groups(groups.starts, groups.ends), column, type)
    if call.type.is_numeric:
        return middle
    return intervals.join(0, *truncated_divmod(numbers(middle), MICROS_PER_DAY), groups.empty)


AGGREGATES: dict[str, AggregateImplementation] = {
    "quantile_cont": Reduction(partial(_quantiles, _continuous), sorts=True),
    "quantile_disc": Reduction(partial(_quantiles, _discrete), sorts=True),
    "approx_quantile": Reduction(partial(_quantiles, _centred), sorts=True),
    "reservoir_quantile": Reduction(partial(_quantiles, _lower), sorts=True),
    "mad": Reduction(_mad, grouped=True, sorts=True),
}
