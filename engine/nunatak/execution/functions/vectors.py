"""Distances between vectors, on Numba kernels."""

from __future__ import annotations

from functools import partial
from typing import get_args

import pyarrow as pa

from nunatak.execution.expressions.fragments import Context, python
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.vector_arrays import Measure, measure_vectors
from nunatak_sql import arrow
from nunatak_sql.functions.families.vectors import before_widening
from nunatak_sql.plan.expressions import Call, Expr, Literal


def _measure(measure: Measure, _: Context, call: Call) -> Expr:
    kernel = partial(measure_vectors, call.function, measure, type=arrow.physical_type(call.type))
    left, right = map(before_widening, call.args)
    if isinstance(left, Literal):
        left, right = right, left
    if not isinstance(right, Literal):
        return python(call.function, kernel, call.type, left, right)
    # The kernel takes one row for a constant, so that is never copied for each row.
    constant: pa.Array = arrow.to_array([right.value], right.type)
    return python(call.function, lambda rows: kernel(rows, constant), call.type, left, key=right)


SCALARS: dict[str, Implementation] = {
    f"{prefix}_{measure}": partial(_measure, measure)
    for prefix in ("array", "list")
    for measure in get_args(Measure)
}
