"""`range` and `generate_series` of timestamps."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.calendar import DAY, require, subtract
from nunatak.execution.expressions.fragments import Context
from nunatak.execution.expressions.intervals import Integers
from nunatak.execution.expressions.numeric import Intervals, over_numbers
from nunatak.execution.functions.date_arithmetic import shift, zone_of
from nunatak_sql.plan.expressions import Call, Expr

MAX_VALUES = 20_000_000  # in the lists of one batch of rows
MAX_CALENDAR_STEPS = 100_000


def timestamp_series(context: Context, call: Call) -> Expr:
    build = partial(_series, zone_of(context, call.args[0]), call.function == "generate_series")
    return over_numbers(call.function, build, call.type, *call.args)


def _series(
    zone: str, inclusive: bool, starts: Integers, stops: Integers, steps: Intervals
) -> pa.Array:
    forward, backward = np.max(steps, axis=0) > 0, np.min(steps, axis=0) < 0
    require(~(forward & backward), "The step of a series cannot mix forward and backward parts.")
    direction = forward.astype(np.int64) - backward
    lengths = (steps.months * 30.0 + steps.days) * DAY + steps.micros
    spans = subtract(stops, starts) * direction + inclusive * np.abs(direction)
    rough = np.maximum(spans, 0) / np.maximum(np.abs(lengths), 1)
    require(rough.sum() <= MAX_VALUES, f"Series cannot hold more than {MAX_VALUES:,} timestamps.")
    if steps.months.any() or (zone != "UTC" and steps.days.any()):
        limit = f"A series cannot take more than {MAX_CALENDAR_STEPS:,} steps of months or days."
        require(rough <= MAX_CALENDAR_STEPS, limit)
        rows, values = _walk(zone, starts, stops + inclusive * direction, steps, direction)
        counts = np.bincount(rows, minlength=len(starts))
    else:
        require(np.abs(lengths) < 2**63, "The step of a series is out of range.")
        strides = steps.days * DAY + steps.micros
        counts = np.maximum(-(-spans // np.maximum(np.abs(strides), 1)), 0)
        positions = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
        values = starts.repeat(counts) + positions * strides.repeat(counts)
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(counts)).astype(np.int32), values)


def _walk(
    zone: str, values: Integers, stops: Integers, steps: Intervals, direction: Integers
) -> tuple[Integers, Integers]:
    """Each value's row, and the values. A short month or a skipped hour affects all later steps."""
    rows, found = np.arange(len(values)), []
    while len(rows):
        going = np.sign(stops[rows] - values) * direction[rows] > 0
        rows, values = rows[going], values[going]
        found.append((rows, values))
        values = shift(zone, values, Intervals(*(part[rows] for part in steps)))
    rows, values = map(np.concatenate, zip(*found, strict=True))
    return rows, values[np.argsort(rows, kind="stable")]
