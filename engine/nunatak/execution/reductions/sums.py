"""Sums and means: exact for whole numbers and decimals, and free of drift for floats."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions import intervals
from nunatak.execution.expressions.intervals import Integers, truncated_divmod
from nunatak.execution.reductions.arrays import Numbers, from_numbers, numbers, words
from nunatak.execution.reductions.frames import Frames, States
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.constants import MICROS_PER_DAY
from nunatak_sql.plan.expressions import AggregateCall
from nunatak_sql.types import MAX_PRECISION


def total(frames: Frames, call: AggregateCall, values: pa.Array) -> pa.Array:
    sums = _sums(frames, values)
    if sums.dtype == object and (abs(sums) >= 10**MAX_PRECISION).any():
        raise DataError(f"The sum is out of range for {call.type}.")
    return from_numbers(sums, call.type, frames.empty)


def mean(frames: Frames, call: AggregateCall, values: pa.Array) -> pa.Array:
    counts = np.maximum(frames.sizes, 1)
    if call.type == types.INTERVAL:
        return _mean_interval(frames, counts, values)
    sums = _sums(frames, values)
    if call.type == types.DOUBLE:
        unit = 10.0 ** call.args[0].type.scale
        return pa.array(sums.astype(np.float64) / (counts * unit), mask=frames.empty)
    whole, rest = abs(sums) // counts, abs(sums) % counts
    rounded = np.where(sums < 0, -whole, whole + (rest > counts // 2))
    return from_numbers(rounded, call.type, frames.empty)


def compensated(is_mean: bool, frames: Frames, _: AggregateCall, values: pa.Array) -> pa.Array:
    sums, errors = frames.fold(_two_sum, [numbers(values), np.zeros(len(values))])
    return pa.array((sums + errors) / (frames.sizes if is_mean else 1), mask=frames.empty)


def _two_sum(a: States, b: States) -> States:
    rounded = a[0] + b[0]
    part = rounded - a[0]
    return rounded, a[1] + b[1] + ((a[0] - (rounded - part)) + (b[0] - part))


def _sums(frames: Frames, values: pa.Array) -> Numbers:
    if pa.types.is_floating(values.type):
        return frames.reduce(np.add, numbers(values))
    if pa.types.is_decimal(values.type):
        low, high = words(values).T
    elif values.type == pa.uint64():
        low, high = np.asarray(values).view(np.int64), np.zeros(len(values), np.int64)
    else:
        low = numbers(values)
        high = low >> 63
    if (high == low >> 63).all() and np.abs(low.astype(np.float64)).sum() < 2**62:
        return frames.total(low)
    limbs = (low & 0xFFFFFFFF, low >> 32 & 0xFFFFFFFF, high & 0xFFFFFFFF, high >> 32)
    return np.asarray(sum(frames.total(x).astype(object) << 32 * i for i, x in enumerate(limbs)))


def _mean_interval(frames: Frames, counts: Integers, values: pa.Array) -> pa.Array:
    (months, odd_months), (days, odd_days), (micros, odd_micros) = (
        truncated_divmod(frames.total(part), counts) for part in intervals.split(values)
    )
    more_days, rest = truncated_divmod(odd_months * 30, counts)
    more_micros = truncated_divmod((odd_days + rest) * MICROS_PER_DAY, counts)[0] + odd_micros
    return intervals.join(months, days + more_days, micros + more_micros, frames.empty)
