"""Distances between vectors.

Each kernel sets `out[i]` from the `lengths[i]` values that start at `left_starts[i]` and at
`right_starts[i]`. A constant vector has the same start in every row. The caller checks the bounds.
Values are converted to the type of `out` as they are read, so a narrower side needs no copy.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import summing_kernel

Numbers = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]


@summing_kernel
def distance(
    left: Numbers,
    left_starts: Integers,
    right: Numbers,
    right_starts: Integers,
    lengths: Integers,
    out: Floats,
) -> None:
    real = out.dtype.type
    for row in range(len(out)):
        a = left[left_starts[row] : left_starts[row] + lengths[row]]
        b = right[right_starts[row] : right_starts[row] + lengths[row]]
        total = real(0)
        for i in range(len(a)):
            difference = real(a[i]) - real(b[i])
            total += difference * difference
        out[row] = np.sqrt(total)


@summing_kernel
def l1_distance(
    left: Numbers,
    left_starts: Integers,
    right: Numbers,
    right_starts: Integers,
    lengths: Integers,
    out: Floats,
) -> None:
    real = out.dtype.type
    for row in range(len(out)):
        a = left[left_starts[row] : left_starts[row] + lengths[row]]
        b = right[right_starts[row] : right_starts[row] + lengths[row]]
        total = real(0)
        for i in range(len(a)):
            total += abs(real(a[i]) - real(b[i]))
        out[row] = total


@summing_kernel
def inner_product(
    left: Numbers,
    left_starts: Integers,
    right: Numbers,
    right_starts: Integers,
    lengths: Integers,
    out: Floats,
) -> None:
    real = out.dtype.type
    for row in range(len(out)):
        a = left[left_starts[row] : left_starts[row] + lengths[row]]
        b = right[right_starts[row] : right_starts[row] + lengths[row]]
        total = real(0)
        for i in range(len(a)):
            total += real(a[i]) * real(b[i])
        out[row] = total


@summing_kernel
def cosine_similarity(
    left: Numbers,
    left_starts: Integers,
    right: Numbers,
    right_starts: Integers,
    lengths: Integers,
    out: Floats,
) -> None:
    real = out.dtype.type
    for row in range(len(out)):
        a = left[left_starts[row] : left_starts[row] + lengths[row]]
        b = right[right_starts[row] : right_starts[row] + lengths[row]]
        product = a_squares = b_squares = real(0)
        for i in range(len(a)):
            x, y = real(a[i]), real(b[i])
            product += x * y
            a_squares += x * x
            b_squares += y * y
        similarity = product / np.sqrt(a_squares * b_squares)
        # As in DuckDB, an undefined angle (a zero vector, NaN) counts as the widest.
        out[row] = min(similarity, 1) if similarity > -1 else -1
