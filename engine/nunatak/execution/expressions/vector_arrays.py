"""The vector functions, over Arrow lists of numbers, with DuckDB's rules for NULL and length."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak_sql.errors import DataError, InternalError

Measure = Literal[
    "distance",
    "l1_distance",
    "inner_product",
    "negative_inner_product",
    "cosine_similarity",
    "cosine_distance",
]
_DTYPES = {pa.float32(): "f4", pa.float64(): "f8", pa.int32(): "i4", pa.int64(): "i8"}


class _Vectors(NamedTuple):
    values: pa.Array
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    valid: NDArray[np.bool_]


def measure_vectors(
    name: str, measure: Measure, left: pa.Array, right: pa.Array, type: pa.DataType = None
) -> pa.Array:
    """The measure between each pair of lists, in `type`: by default that of the left's elements.

    A side of one row is a constant, and is paired with every row of the other without copying.
    `name` is the SQL function, for errors.
    """
    from nunatak.kernels import vectors as kernels

    rows = len(right) if len(left) == 1 else len(left)
    a, b = _unpack(left, rows), _unpack(right, rows)
    type = type or a.values.type
    if not pa.types.is_floating(type):
        raise InternalError(f"{name} was given {left.type} and {right.type}.")
    valid = a.valid & b.valid
    _check(name, a, b, valid)
    lengths = np.where(valid, a.lengths, 0)
    out = np.empty(rows, _DTYPES[type])
    if measure.startswith("cosine"):
        kernel = kernels.cosine_similarity
        valid &= lengths > 0
    elif measure.endswith("inner_product"):
        kernel = kernels.inner_product
    else:
        kernel = kernels.distance if measure == "distance" else kernels.l1_distance
    kernel(numbers_of(a.values), a.starts, numbers_of(b.values), b.starts, lengths, out)
    if measure == "cosine_distance":
        out = 1 - out
    elif measure == "negative_inner_product":
        out = -out
    return pa.array(out, mask=None if valid.all() else ~valid)


def offsets_of(lists: pa.Array) -> NDArray[np.int64]:
    """Where each list starts in `lists.values`, and where the last one ends."""
    if pa.types.is_fixed_size_list(lists.type):
        size: int = lists.type.list_size
        return np.arange(lists.offset, lists.offset + len(lists) + 1, dtype=np.int64) * size
    return np.array(lists.offsets.to_numpy(), np.int64)


def _unpack(lists: pa.Array, rows: int) -> _Vectors:
    offsets = offsets_of(lists)
    valid = np.ones(len(lists), np.bool_)
    if lists.null_count:
        valid = lists.is_valid().to_numpy(zero_copy_only=False)
    starts, lengths = offsets[:-1], np.diff(offsets)
    if len(lists) == 1:
        starts, lengths, valid = starts.repeat(rows), lengths.repeat(rows), valid.repeat(rows)
    elif len(lists) != rows:
        raise InternalError(f"{len(lists)} vectors cannot be paired with {rows}.")
    return _Vectors(lists.values, starts, lengths, valid)


def _check(name: str, left: _Vectors, right: _Vectors, valid: NDArray[np.bool_]) -> None:
    for row in np.flatnonzero(valid & (left.lengths != right.lengths))[:1]:
        raise DataError(
            f"{name}: the vectors must be equally long, but the left has {left.lengths[row]} "
            f"values and the right {right.lengths[row]}."
        )
    for side, vectors in (("left", left), ("right", right)):
        if vectors.values.null_count:
            nulls = np.flatnonzero(vectors.values.is_null().to_numpy(zero_copy_only=False))
            first = np.searchsorted(nulls, vectors.starts)
            last = np.searchsorted(nulls, vectors.starts + vectors.lengths)
            if (valid & (first != last)).any():
                raise DataError(f"{name}: the {side} vector cannot contain NULL values.")


def numbers_of(values: pa.Array) -> NDArray[Any]:
    """The buffer as it is: `to_numpy` would copy it to fill in the slots under NULL vectors."""
    dtype = _DTYPES[values.type]
    numbers = np.frombuffer(values.buffers()[1] or b"", dtype, values.offset + len(values))
    numbers.flags.writeable = False  # so that Numba compiles one variant
    return numbers[values.offset :]
