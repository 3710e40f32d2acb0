"""Functions that the user registered, held to what they declared."""

from __future__ import annotations

from functools import partial

import pyarrow as pa

from nunatak.execution.expressions.fragments import Python, null
from nunatak.execution.stage import Stage
from nunatak.variants.nesting import as_result, from_outside, map_variants
from nunatak_sql import arrow, types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.resolve import UserCall, UserFunction
from nunatak_sql.plan.expressions import Expr


def lower_user_call(call: UserCall, stage: Stage) -> Expr:
    function = call.target
    assert function is not None
    if function.batch_rows:
        stage.set_option("execution.batch_size", str(function.batch_rows))
    # Without arguments, it still has to learn how many rows there are.
    args = call.args or (null(types.BOOLEAN),)
    return Python(args, call.type, function.name, partial(_run, function), function, call.volatile)


def _run(function: UserFunction, *arrays: pa.Array) -> pa.Array:
    rows = len(arrays[0])
    declared = map(arrow.result_type, function.parameters)
    result = function.fn(*map(as_result, arrays, function.parameters, declared))
    expected = arrow.physical_type(function.result)
    try:
        if isinstance(result, pa.ChunkedArray):
            result = result.combine_chunks()
        elif isinstance(result, pa.Scalar):
            result = pa.repeat(result, rows)
        elif not isinstance(result, pa.Array):
            result = pa.array(result)
        result = arrow.conform(map_variants(from_outside, result, function.result), expected)
    except (pa.ArrowException, TypeError, AttributeError) as error:
        message = f'"{function.name}" must return an Arrow array of {function.result}: {error}'
        raise DataError(message) from error
    if len(result) != rows:
        raise DataError(f'"{function.name}" returned {len(result)} values for {rows} rows.')
    return result
