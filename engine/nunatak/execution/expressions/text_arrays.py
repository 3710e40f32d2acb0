"""What the functions of text share when they work on Arrow arrays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.execution.expressions.fragments import Context, null, pc, python
from nunatak.execution.expressions.implementations import Implementation
from nunatak_sql import arrow
from nunatak_sql.plan.expressions import Call, Expr, Literal

# Fewer rows take less time in Python than Numba takes to import.
KERNEL_ROWS = 1000


def plain(texts: pa.Array) -> pa.Array:
    """Text or bytes, with 32-bit offsets."""
    is_text = texts.type in (pa.string(), pa.string_view(), pa.large_string())
    return texts.cast(pa.string() if is_text else pa.binary())


def buffers(texts: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """The bytes, and where each value starts in them. A NULL may have any bytes."""
    _, offsets, data = plain(texts).buffers()
    start = plain(texts).offset
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * start)
    content = np.frombuffer(data or b"", np.uint8)
    content.flags.writeable = edges.flags.writeable = False  # so that kernels see one type
    return content, edges


def patched(
    quick: pa.Array, is_odd: pa.Array, texts: pa.Array, slow: Callable[[str], Any]
) -> pa.Array:
    """`quick`, but with the result of a function of one text for the rows that are odd."""
    is_odd = pc.and_(is_odd, texts.is_valid()).fill_null(False)
    if not is_odd.true_count:
        return quick
    rest = pa.array(list(map(slow, texts.filter(is_odd).to_pylist())), quick.type)
    return pc.replace_with_mask(quick, is_odd, rest)


def with_settings(kernel: Callable[..., pa.Array]) -> Implementation:
    """From a kernel that takes an array of texts, and single values for the other arguments.

    Where those are not constant, it runs once for each combination. NULL in gives NULL out.
    """

    def lower(_: Context, call: Call) -> Expr:
        value, *settings = call.args
        constants = tuple(arg.value for arg in settings if isinstance(arg, Literal))
        if None in constants:
            return null(call.type)
        result = arrow.physical_type(call.type)

        def run(texts: pa.Array) -> pa.Array:
            return kernel(texts, *constants)

        def run_groups(texts: pa.Array, *arrays: pa.Array) -> pa.Array:
            groups = defaultdict(list)
            rows = zip(*(array.to_pylist() for array in (texts, *arrays)), strict=True)
            for number, row in enumerate(rows):
                groups[None if None in row else row[1:]].append(number)
            parts = [
                pa.nulls(len(numbers), result)
                if key is None
                else arrow.conform(kernel(texts.take(numbers), *key), result)
                for key, numbers in groups.items()
            ]
            order = np.concatenate(list(groups.values()))
            return pa.concat_arrays(parts).take(np.argsort(order))

        if len(constants) < len(settings):
            return python(call.function, run_groups, call.type, *call.args)
        return python(call.function, run, call.type, value, key=constants)

    return lower
