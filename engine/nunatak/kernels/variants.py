"""Reads Parquet's variant encoding. Each row is its metadata followed by its value.

No byte is trusted: every position is checked against the end of its row before it is read.
A value is described by a node, a row of integers with the columns below.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import borrowing_kernel

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

# AT is the first byte of the value, and START that of its content. A root's PARENT is -1.
TYPE, PARENT, AT, START, END, KEY_START, KEY_END = range(7)
NULL, TRUE, FALSE, INT8, INT64, DOUBLE, DECIMAL4, DECIMAL16 = 0, 1, 2, 3, 6, 7, 8, 10
BLOB, STRING, TIME, UUID, OBJECT, ARRAY = 15, 16, 17, 20, 21, 22
CUT_OFF, VERSION, UNKNOWN_TYPE, NOT_TEXT, NO_KEY, OVERLAP = range(-1, -7, -1)
TOO_DEEP, TOO_LARGE, OUT_OF_RANGE, SAME_KEY, UNSORTED = range(-7, -12, -1)
MAX_DEPTH, MAX_SIZE = 200, 2**27

# What `walk` keeps of each open container.
_NODE, _AT, _START, _END, _NEXT, _LAST_END, _ROOM, _SQUARES = range(FRAME := 8)
_MAX_UNSORTED = 10_000  # keys out of order are compared in pairs
_SIZES = np.array([0, 0, 0, 1, 2, 4, 8, 8, 5, 9, 17, 4, 8, 8, 4, 0, 0, 8, 8, 8, 16], np.int64)
_LIMIT = np.array([10**38 >> 32 * i & 0xFFFFFFFF for i in range(4)], np.int64)
# Numba would compile a function again for each constant that it is given.
_int64: Any = np.int64
_index: Any = np.uint64  # spares the test for a negative index


@borrowing_kernel
def _number(data: Bytes, at: int, width: int) -> int:
    number = _int64(data[_index(at)])
    for i in range(1, width):
        number |= _int64(data[_index(at + i)]) << 8 * i
    return int(number)


@borrowing_kernel
def compare(data: Bytes, start: int, end: int, other: int, other_end: int) -> int:
    for i in range(min(end - start, other_end - other)):
        difference = _int64(data[_index(start + i)]) - _int64(data[_index(other + i)])
        if difference:
            return int(difference)
    return end - start - other_end + other


@borrowing_kernel
def _is_text(data: Bytes, at: int, end: int) -> bool:
    while at < end:
        byte = _int64(data[_index(at)])
        at += 1
        if byte < 0x80:
            continue
        more = 1 if byte < 0xE0 else 2 if byte < 0xF0 else 3
        if not 0xC2 <= byte <= 0xF4 or at + more > end:
            return False
        low = 0xA0 if byte == 0xE0 else 0x90 if byte == 0xF0 else 0x80
        high = 0x9F if byte == 0xED else 0x8F if byte == 0xF4 else 0xBF
        for i in range(at, at + more):
            if not low <= data[i] <= high:
                return False
            low, high = 0x80, 0xBF
        at += more
    return True


@borrowing_kernel
def _value_start(data: Bytes, at: int, end: int) -> int:
    """Where the metadata ends, or an error."""
    if at >= end:
        return CUT_OFF
    if data[at] & 15 != 1:
        return VERSION
    width = (_int64(data[at]) >> 6) + 1
    if at + 1 + width > end:
        return CUT_OFF
    text = at + 1 + width * (_number(data, at + 1, width) + 2)
    if text > end:
        return CUT_OFF
    start = text + _number(data, text - width, width)
    return int(start) if start < end else CUT_OFF


@borrowing_kernel
def _key(data: Bytes, metadata: int, end: int, id: int) -> tuple[int, int]:
    """Where a key is, in metadata that `_value_start` has measured. It starts at -1 if nowhere."""
    width = (_int64(data[_index(metadata)]) >> 6) + 1
    count = _number(data, metadata + 1, width)
    if id >= count:
        return -1, -1
    text, entry = metadata + 1 + width * (count + 2), metadata + 1 + width * (id + 1)
    start, stop = text + _number(data, entry, width), text + _number(data, entry + width, width)
    return (start, stop) if start <= stop <= end else (-1, -1)


@borrowing_kernel
def _layout(data: Bytes, at: int) -> tuple[int, int, int]:
    """The widths of a container's count, key ids and offsets."""
    first = _int64(data[_index(at)])
    if first & 1:
        return 4 if first & 16 else 1, 0, (first >> 2 & 3) + 1
    return 4 if first & 64 else 1, (first >> 4 & 3) + 1, (first >> 2 & 3) + 1


@borrowing_kernel
def _measure(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """A value's type or an error, and where its content starts and ends."""
    if at >= end:
        return CUT_OFF, at, at
    first = _int64(data[_index(at)])
    type, start, size = first >> 2, at + 1, first >> 2
    if first & 2:
        count_width, id_width, width = _layout(data, at)
        if start + count_width > end:
            return CUT_OFF, at, at
        start += count_width + _number(data, start, count_width) * (id_width + width) + width
        if start > end:
            return CUT_OFF, at, at
        type, size = OBJECT + (first & 1), _number(data, start - width, width)
    elif first & 1:
        type = STRING
    elif type > UUID:
        return UNKNOWN_TYPE, at, at
    elif BLOB <= type <= STRING:
        start += 4
        size = _number(data, at + 1, start - at - 1) if start <= end else 0
    else:
        size = _SIZES[type]
    return type if start + size <= end else CUT_OFF, start, start + size


@borrowing_kernel
def _is_in_range(data: Bytes, type: int, start: int, end: int) -> bool:
    if type == TIME:
        return 0 <= _number(data, start, end - start) <= 86_400_000_000
    if data[start] > 38 or type != DECIMAL16:
        return bool(data[start] <= 38)
    is_negative, borrow = data[end - 1] >> 7, _int64(data[end - 1] >> 7)
    for i in range(4):  # subtracts the limit from the magnitude
        word = _number(data, start + 1 + 4 * i, _int64(4))
        borrow = ((word ^ 0xFFFFFFFF if is_negative else word) + borrow - _LIMIT[i]) >> 32
    return bool(borrow < 0)


@borrowing_kernel
def _check_keys(data: Bytes, metadata: int, value: int, at: int) -> int:
    count_width, id_width, _ = _layout(data, at)
    count, ids = _number(data, at + 1, count_width), at + 1 + count_width
    last, last_end, is_sorted = at, at, True
    for i in range(count):
        start, end = _key(data, metadata, value, _number(data, ids + i * id_width, id_width))
        if start < 0:
            return NO_KEY
        is_sorted = is_sorted and (i == 0 or compare(data, last, last_end, start, end) < 0)
        if not is_sorted and count > _MAX_UNSORTED:
            return UNSORTED
        for j in range(0 if is_sorted else i):
            last, last_end = _key(
                data, metadata, value, _number(data, ids + j * id_width, id_width)
            )
            if compare(data, last, last_end, start, end) == 0:
                return SAME_KEY
        last, last_end = start, end
    return 0


@borrowing_kernel
def walk(data: Bytes, offsets: Integers, stack: Integers, nodes: Integers, edges: Integers) -> int:
    """Checks every row that is not empty, and gives the number of nodes or an error.

    `nodes` is filled, parents first, as far as it has room. `stack` is MAX_DEPTH by FRAME.
    """
    total = _int64(0)
    for row in range(len(offsets) - 1):
        metadata, limit = offsets[row], offsets[row + 1]
        edges[row + 1] = total
        if metadata == limit:
            continue
        at = value = _value_start(data, metadata, limit)
        if at < 0 or limit - metadata > MAX_SIZE:
            return at if at < 0 else TOO_LARGE
        for id in range(_number(data, metadata + 1, (_int64(data[metadata]) >> 6) + 1)):
            key, key_end = _key(data, metadata, value, id)
            if key < 0 or not _is_text(data, key, key_end):
                return CUT_OFF if key < 0 else NOT_TEXT
        depth, parent, key, key_end = 0, -1, 0, 0
        while True:
            type, start, end = _measure(data, at, limit)
            if type < 0:
                return type
            if depth:  # The children must fit side by side, so the work is bounded by the bytes.
                frame = stack[depth - 1]
                frame[_ROOM] -= end - at
                frame[_SQUARES] -= (end - at) * (end + at - 2 * frame[_START])
                frame[_LAST_END] = end if frame[_LAST_END] <= at else limit + 1
                if frame[_ROOM] < 0:
                    return OVERLAP
            if total < len(nodes):
                nodes[total, TYPE], nodes[total, PARENT], nodes[total, AT] = type, parent, at
                nodes[total, START], nodes[total, END] = start, end
                nodes[total, KEY_START], nodes[total, KEY_END] = key, key_end
            has_range = type == TIME or DECIMAL4 <= type <= DECIMAL16
            if type >= OBJECT:
                problem = _check_keys(data, metadata, value, at) if type == OBJECT else 0
                if problem or depth == MAX_DEPTH:
                    return problem if problem else TOO_DEEP
                frame = stack[depth]
                frame[_NODE], frame[_AT], frame[_START], frame[_END] = total, at, start, end
                frame[_NEXT], frame[_LAST_END] = 0, start
                frame[_ROOM], frame[_SQUARES] = end - start, (end - start) * (end - start)
                depth += 1
            elif type == STRING and not _is_text(data, start, end):
                return NOT_TEXT
            elif has_range and not _is_in_range(data, type, start, end):
                return OUT_OF_RANGE
            total += 1
            while depth:
                frame = stack[depth - 1]
                parent, at, start = frame[_NODE], frame[_AT], frame[_START]
                limit, i = frame[_END], frame[_NEXT]
                count_width, id_width, width = _layout(data, at)
                left = _number(data, at + 1, count_width) - i
                if left:
                    key, key_end = 0, 0
                    if id_width:
                        id = _number(data, at + 1 + count_width + i * id_width, id_width)
                        key, key_end = _key(data, metadata, value, id)
                    at = start + _number(data, start - (left + 1) * width, width)
                    frame[_NEXT] += 1
                    break
                # Children that are out of order must tile their room, so both sums cancel.
                if frame[_LAST_END] > limit and (frame[_ROOM] or frame[_SQUARES]):
                    return OVERLAP
                depth -= 1
            if not depth:
                break
        edges[row + 1] = total
    return int(total)


@borrowing_kernel
def locate(data: Bytes, offsets: Integers, keys: Bytes, steps: Integers, found: Integers) -> int:
    """Fills a node for the value at a path in each row, and gives 0 or an error.

    A step is the start and end of a key in `keys`, or a position and -1. What is missing is a NULL
    without bytes. The node's key is the row's metadata.
    """
    for row in range(len(offsets) - 1):
        metadata, end = offsets[row], offsets[row + 1]
        type, at, start, value = NULL, end, end, end
        if metadata < end:
            at = value = _value_start(data, metadata, end)
            if at < 0:
                return at
            type, start, end = _measure(data, at, end)
        for step in range(len(steps)):
            position, stop, count = steps[step, 0], steps[step, 1], 0
            count_width, id_width, width = 0, 0, 0
            if type < 0:
                break
            if type == (ARRAY if stop < 0 else OBJECT):
                count_width, id_width, width = _layout(data, at)
                count = _number(data, at + 1, count_width)
            if stop >= 0:
                wanted, position = position, count
                for i in range(count):
                    id = _number(data, at + 1 + count_width + i * id_width, id_width)
                    key, key_end = _key(data, metadata, value, id)
                    if key < 0:
                        return NO_KEY
                    if key_end - key == stop - wanted:
                        while key < key_end and data[key] == keys[stop - key_end + key]:
                            key += 1
                        if key == key_end:
                            position = i
                            break
            if not 0 <= position < count:
                type, at, start = NULL, end, end
                break
            at = start + _number(data, start - (count - position + 1) * width, width)
            type, start, end = _measure(data, at, end)
        if type < 0:
            return type
        found[row, TYPE], found[row, PARENT], found[row, AT] = type, -1, at
        found[row, START], found[row, END] = start, end
        found[row, KEY_START], found[row, KEY_END] = metadata, value
    return 0


@borrowing_kernel
def copy_ranges(data: Bytes, starts: Integers, ends: Integers, out: Bytes, to: Integers) -> None:
    """The ranges come from the kernels above, so they are within `data`."""
    for row in range(len(starts)):
        start, target = starts[row], to[row]
        for i in range(ends[row] - start):
            out[_index(target + i)] = data[_index(start + i)]
