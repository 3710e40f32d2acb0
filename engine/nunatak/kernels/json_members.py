"""Cuts one member's value out of JSON objects, for the types that Arrow's parser lacks."""

from typing import Any

import numpy as np

from nunatak.kernels.compiler import borrowing_kernel
from nunatak.kernels.documents import (
    Bytes,
    Integers,
    _copy_string,
    _member,
    _skip_string,
    _skip_value,
)

_bool: Any = np.bool_
_int64: Any = np.int64
_QUOTE, _SPACE, _ZERO, _N = b'" 0n'


@borrowing_kernel
def cut(
    data: Bytes, records: Integers, key: Bytes, rest: Bytes, out: Bytes, offsets: Integers
) -> bool:
    """Copies the values, without white space, to `out`, and makes each 0 in `rest`.

    Both have the size of `data`. A missing or null value is empty. False if a record is not plain.
    """
    size = _int64(0)
    for row in range(len(records)):
        start, end = records[row, 0], records[row, 1]
        if _skip_value(data, start, end) != end:
            return False
        at = first = _member(data, start, end, key)
        if at == -2:
            return False
        if at >= 0 and data[at] != _N:
            stop = _skip_value(data, at, end)
            while at < stop:
                after = at + 1
                if data[at] == _QUOTE:
                    after = _skip_string(data, at, stop)
                    size = _copy_string(data, at, after, out, size, _bool(True))
                    if size < 0:
                        return False
                elif data[at] > _SPACE:
                    out[size] = data[at]
                    size += 1
                at = after
            for i in range(first, stop):
                rest[i] = _SPACE if i > first else _ZERO
        offsets[row + 1] = size
    return True
