"""Python functions of all the rows at once, as DataFusion's window functions."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from datafusion.user_defined import WindowEvaluator, WindowUDF

from nunatak.execution.expressions.fragments import PythonWindow
from nunatak.execution.memory import check_arrays
from nunatak.execution.stage import Stage
from nunatak_sql import arrow


def register_window(stage: Stage, call: PythonWindow) -> str:
    """The name under which the stage's SQL may call the function."""
    control, result = stage.control, arrow.physical_type(call.type)
    limit = stage.options.memory_limit
    arg_types = [arrow.physical_type(arg.type) for arg in call.args]

    class Evaluator(WindowEvaluator):
        def evaluate_all(self, values: list[pa.Array], num_rows: int) -> pa.Array:
            if num_rows == 0:
                return pa.nulls(0, result)
            with control.callback(), np.errstate(all="ignore"):
                check_arrays(call.name, num_rows, sum(column.nbytes for column in values), limit)
                return arrow.conform(call.function(*map(arrow.conform, values, arg_types)), result)

    name = stage.new_name("window")
    stage.ctx.register_udwf(WindowUDF(name, Evaluator, arg_types, result, "volatile"))
    stage.note(f"{call.name} runs in Python")
    return name
