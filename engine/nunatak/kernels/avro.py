"""Avro records, decoded by a program that is made from their schema.

Every read checks its bounds. One that fails gives a position past `end`, and so does each read
that starts there, so a failure need only be looked for once a record or an item is done.
"""

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import kernel

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

# A step is an operation, its argument, and the slot that takes the result.
LONG = 0
BYTES = 1
FIXED = 2  # so many bytes
ARRAY = 3  # of items of some shape
UNION = 4  # of so many branches; a JUMP to each comes next
JUMP = 5  # forward, to a step

# The shapes of an array's items.
LONGS, KEYED_LONGS, KEYED_BYTES = 0, 1, 2

NULL = -1  # in place of a size


@kernel
def _long(data: Bytes, at: int, end: int) -> tuple[int, int]:
    bits, shift = 0, 0
    while at < end and shift < 64:
        byte = int(data[np.uint64(at)])
        at += 1
        bits |= (byte & 0x7F) << shift
        if byte < 0x80:
            if shift == 63 and byte > 1:
                break
            return (bits >> 1 & 0x7FFF_FFFF_FFFF_FFFF) ^ -(bits & 1), at
        shift += 7
    return 0, end + 1


@kernel
def _after(at: int, size: int, end: int) -> int:
    return at + size if 0 <= size <= end - at else end + 1


@kernel
def _run_of_items(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """How many items of an array follow. A negative count has their size in bytes after it."""
    count, at = _long(data, at, end)
    if count < 0:
        count, at = -count, _long(data, at, end)[1]
    return (count, at) if 0 <= count <= end - at else (0, end + 1)


@kernel
def _item(data: Bytes, at: int, end: int, shape: int) -> tuple[int, int, int, int]:
    """An item's key, value and size, and the position after it."""
    key = 0
    if shape != LONGS:
        key, at = _long(data, at, end)
    value, at = _long(data, at, end)
    if shape == KEYED_BYTES:
        return key, at, value, _after(at, value, end)
    return key, value, 0, at


@kernel
def read_records(
    data: Bytes, blocks: Integers, steps: Integers, values: Integers, sizes: Integers
) -> bool:
    """Fill `values[slot, row]` and `sizes[slot, row]`. False if the data is damaged.

    A block is its count of records and its end. The value of bytes or of an array is where it
    starts. A slot that no step fills, as for a null, is left as it was.
    """
    row = at = 0
    for block in range(len(blocks)):
        records, end = blocks[block, 0], blocks[block, 1]
        if end > len(data) or records > values.shape[1] - row:
            return False
        for _ in range(records):
            step = 0
            while step < len(steps):
                operation, argument, slot = steps[step, 0], steps[step, 1], steps[step, 2]
                step += 1
                if operation == JUMP:
                    step = argument
                    continue
                value, size = at, 0
                if operation == ARRAY:
                    count, at = _run_of_items(data, at, end)
                    while count:
                        for _ in range(count):
                            at = _item(data, at, end, argument)[3]
                        count, at = _run_of_items(data, at, end)
                elif operation == FIXED:
                    size, at = argument, _after(at, argument, end)
                else:
                    value, at = _long(data, at, end)
                    if operation == UNION:
                        if not 0 <= value < argument:
                            return False
                        step += value
                        continue
                    if operation == BYTES:
                        value, size, at = at, value, _after(at, value, end)
                values[slot, row], sizes[slot, row] = value, size
            if at > end:
                return False
            row += 1
        if at != end:
            return False
    return True


@kernel
def find_items(data: Bytes, starts: Integers, shape: int, wanted: int, found: Integers) -> bool:
    """Put in `found[:, row]` the value and size of the array's first item with the wanted key.

    A negative start stands for no array. False if the data is damaged.
    """
    end = len(data)
    for row in range(len(starts)):
        found[0, row], found[1, row] = 0, NULL
        if starts[row] < 0:
            continue
        count, at = _run_of_items(data, starts[row], end)
        while count:
            key, value, size, at = _item(data, at, end, shape)
            if key == wanted:
                found[0, row], found[1, row] = value, size
                break
            count -= 1
            if not count:
                count, at = _run_of_items(data, at, end)
        if at > end:
            return False
    return True


@kernel
def read_items(data: Bytes, starts: Integers, shape: int, ends: Integers, items: Integers) -> int:
    """Put each item's key, value and size in a column of `items`, for as many as it has room.

    `ends[row]` counts the items up to the end of an array. Gives their total, or -1 for damage.
    """
    total, end = 0, len(data)
    for row in range(len(starts)):
        count, at = _run_of_items(data, starts[row], end) if starts[row] >= 0 else (0, 0)
        while count:
            for _ in range(count):
                key, value, size, at = _item(data, at, end, shape)
                if total < items.shape[1]:
                    items[0, total], items[1, total], items[2, total] = key, value, size
                total += 1
            count, at = _run_of_items(data, at, end)
        if at > end:
            return -1
        ends[row] = total
    return total


@kernel
def gather(data: Bytes, starts: Integers, sizes: Integers, gathered: Bytes) -> bool:
    """Lay stretches of the data end to end. False if one is out of bounds."""
    filled = 0
    for row in range(len(starts)):
        start, size = starts[row], max(sizes[row], 0)
        if size and (start < 0 or size > len(data) - start or size > len(gathered) - filled):
            return False
        for byte in range(size):
            gathered[np.uint64(filled + byte)] = data[np.uint64(start + byte)]
        filled += size
    return True
