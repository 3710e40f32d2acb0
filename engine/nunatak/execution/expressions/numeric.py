"""Functions written over NumPy arrays, which never see a NULL."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.calendar import require
from nunatak.execution.expressions.fragments import python
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.intervals import Integers, integers, join, nulls_of, split
from nunatak_sql import types
from nunatak_sql.plan.expressions import Expr
from nunatak_sql.types import SqlType


class Intervals(NamedTuple):
    months: Integers
    days: Integers
    micros: Integers


def over_numbers(
    name: str, function: Callable[..., Any], type: SqlType, *args: Expr, key: Hashable = None
) -> Expr:
    """As `fragments.python`, and NULL where any argument is.

    Integers, dates and times come and go as 64-bit counts, and intervals as `Intervals`.
    Text stays an Arrow array, and the result may be one.
    """
    return python(name, partial(_apply, function, type), type, *args, key=key)


def numeric(function: Callable[..., Any]) -> Implementation:
    return lambda _, call: over_numbers(call.function, function, call.type, *call.args)


def _apply(function: Callable[..., Any], type: SqlType, *arrays: pa.Array) -> pa.Array:
    if not any(array.null_count for array in arrays):
        with np.errstate(all="ignore"):
            return _pack(function(*map(_unpack, arrays)), type)
    nulls = nulls_of(*arrays)
    if nulls.all():
        return pa.nulls(len(nulls))
    known = pa.array(~nulls)
    results = _apply(function, type, *(array.filter(known) for array in arrays))
    return results.take(pa.array(np.cumsum(~nulls) - 1, mask=nulls))


def _unpack(array: pa.Array) -> Any:
    if pa.types.is_interval(array.type):
        return Intervals(*split(array))
    if pa.types.is_floating(array.type):
        return array.to_numpy()
    is_count = pa.types.is_integer(array.type) or pa.types.is_temporal(array.type)
    return integers(array) if is_count else array


def _pack(values: Any, type: SqlType) -> pa.Array:
    if isinstance(values, pa.Array):
        return values
    if type == types.INTERVAL:
        months, days, micros = np.broadcast_arrays(*values)
        return join(months, days, micros, np.zeros(len(micros), np.bool_))
    if type == types.DATE:
        require(np.abs(values) < 2**31 - 1, "A date is out of range.")
        values = values.astype(np.int32)
    return pa.array(values)


def by_text(texts: pa.Array, function: Callable[..., Integers], *values: Integers) -> Integers:
    """`function(text, *values)`, called once for the rows of each distinct text."""
    encoded = texts.dictionary_encode()
    codes, results = encoded.indices.to_numpy(), np.empty(len(texts), np.int64)
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        rows = codes == code
        results[rows] = function(text, *(value[rows] for value in values))
    return results
