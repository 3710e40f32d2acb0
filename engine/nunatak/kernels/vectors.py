"""Distances between vectors.

Each kernel sets `out[i]` from the `lengths[i]` values that start at `left_starts[i]` and at
`right_starts[i]`. A constant vector has the same start in every row. The caller checks the bounds.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import summing_kernel

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]


@summing_kernel
def distance(
    left: Floats,
    left_starts: Integers,
    right: Floats,
    right_starts: Integers,
    lengths: Integers,
    out: Floats,
) -> None:
    for row in range(len(out)):
        a = left[left_starts[row] : left_starts[row] + lengths[row]]
        b = right[right_starts[row] : right_starts[row] + lengths[row]]
        total = out.dtype.type(0)
        for i in range(len(a)):
            difference = a[i] - b[i]
            total += difference * difference
        out[row] = np.sqrt(total)


@summing_kernel
def inner_product(
    left: Floats,
    left_starts: Integers,
    right: Floats,
    right_starts: Integers,
    lengths: Integers,
    out: Floats,
) -> None:
    for row in range(len(out)):
        a = left[left_starts[row] : left_starts[row] + lengths[row]]
        b = right[right_starts[row] : right_starts[row] + lengths[row]]
        total = out.dtype.type(0)
        for i in range(len(a)):
            total += a[i] * b[i]
        out[row] = total


@summing_kernel
def cosine_similarity(
    left: Floats,
    left_starts: Integers,
    right: Floats,
    right_starts: Integers,
    lengths: Integers,
    out: Floats,
) -> None:
    for row in range(len(out)):
        a = left[left_starts[row] : left_starts[row] + lengths[row]]
        b = right[right_starts[row] : right_starts[row] + lengths[row]]
        product = a_squares = b_squares = out.dtype.type(0)
        for i in range(len(a)):
            product += a[i] * b[i]
            a_squares += a[i] * a[i]
            b_squares += b[i] * b[i]
        similarity = product / np.sqrt(a_squares * b_squares)
        # As in DuckDB, an undefined angle (a zero vector, NaN) counts as the widest.
        out[row] = min(similarity, 1) if similarity > -1 else -1
