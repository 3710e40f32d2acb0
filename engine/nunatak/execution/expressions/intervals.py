"""Arrow's intervals as three NumPy arrays, and back."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak_sql.errors import DataError
from nunatak_sql.functions.constants import MICROS_PER_DAY

Integers = NDArray[np.int64]

_LAYOUT = np.dtype([("months", "i4"), ("days", "i4"), ("nanos", "i8")])
_LIMITS = (2**31 - 1, 2**31 - 1, 2**63 // 1000)


def integers(array: pa.Array) -> Integers:
    """Integers, or the counts behind dates and times, with zero for NULL."""
    if pa.types.is_temporal(array.type):
        array = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    return np.asarray(array.fill_null(0), np.int64)


def nulls_of(*arrays: pa.Array) -> NDArray[np.bool_]:
    masks = [np.asarray(array.is_null()) for array in arrays]
    return np.asarray(np.logical_or.reduce(masks))


def split(array: pa.Array) -> tuple[Integers, Integers, Integers]:
    """Months, days and microseconds, with zeros for NULL."""
    raw = np.frombuffer(array.buffers()[1], _LAYOUT, len(array), array.offset * _LAYOUT.itemsize)
    valid = (~nulls_of(array)).astype(np.int64)
    return raw["months"] * valid, raw["days"] * valid, raw["nanos"] // 1000 * valid


def join(months: Any, days: Any, micros: Any, nulls: NDArray[np.bool_]) -> pa.Array:
    raw = np.zeros(len(nulls), _LAYOUT)
    for name, part, limit in zip(
        raw.dtype.fields or (), (months, days, micros), _LIMITS, strict=True
    ):
        values = np.where(nulls, 0, part)
        if not np.all((values >= -limit) & (values <= limit)):
            raise DataError("An interval is out of range.")
        raw[name] = values
    raw["nanos"] *= 1000
    buffers = [pa.array(~nulls).buffers()[1], pa.py_buffer(raw.tobytes())]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(raw), buffers)


def truncated_divmod(values: Integers, divisor: Any) -> tuple[Integers, Integers]:
    remainder = np.fmod(values, divisor)
    return (values - remainder) // divisor, remainder


def carried(interval: tuple[Any, ...]) -> tuple[Any, Any, Any]:
    """With 24 hours carried to a day and 30 days to a month. Intervals compare by these fields.

    Nothing is borrowed, so `1 month -1 day` is more than `29 days`, as in DuckDB.
    """
    months, days, micros = interval
    whole_days, micros = truncated_divmod(micros, MICROS_PER_DAY)
    whole_months, days = truncated_divmod(days + whole_days, 30)
    return months + whole_months, days, micros


def normalise(array: pa.Array) -> pa.Array:
    """One spelling for intervals that are equal, which sorts by field."""
    return join(*carried(split(array)), nulls_of(array))
