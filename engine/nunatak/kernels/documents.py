"""Checks JSON documents and copies out the value at a path, without building anything.

It decides only what is plain. A row that is malformed, uses an extension such as NaN, or holds a
number that must be respelt is marked UNDECIDED, for the full parser.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import borrowing_kernel

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

ABSENT, FOUND, UNDECIDED = range(3)
CHECK, AS_JSON, AS_TEXT = range(3)

# Numba would compile a function again for each constant or narrower integer that it is given.
_int64: Any = np.int64
_bool: Any = np.bool_

_MAX_DEPTH = 62  # one bit for each level says whether it is an object
_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _SLASH = b'"\\,:-+./'
_ARRAY, _ARRAY_END, _OBJECT, _OBJECT_END, _ZERO, _NINE, _SPACE, _A, _E, _F, _N, _T, _U = (
    b"[]{}09 aefntu"
)
_LOWER = 0x20
_TRUE, _FALSE, _NULL = (np.frombuffer(word, np.uint8) for word in (b"true", b"false", b"null"))
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


@borrowing_kernel
def _is_space(byte: int) -> bool:
    return byte <= _SPACE and (byte == _SPACE or 9 <= byte <= 10 or byte == 13)


@borrowing_kernel
def _skip_space(data: Bytes, at: int, end: int) -> int:
    while at < end and _is_space(data[at]):
        at += 1
    return at


@borrowing_kernel
def _skip_digits(data: Bytes, at: int, end: int) -> int:
    while at < end and _ZERO <= data[at] <= _NINE:
        at += 1
    return at


@borrowing_kernel
def _code_unit(data: Bytes, at: int, end: int) -> int:
    """The value of the \\uXXXX at a position, or -1."""
    if at + 6 > end or data[at] != _BACKSLASH or data[at + 1] != _U:
        return -1
    unit = 0
    for i in range(at + 2, at + 6):
        byte = int(data[i])
        if _ZERO <= byte <= _NINE:
            unit = unit * 16 + byte - _ZERO
        elif _A <= byte | _LOWER <= _F:
            unit = unit * 16 + (byte | _LOWER) - _A + 10
        else:
            return -1
    return unit


@borrowing_kernel
def _code_point(data: Bytes, at: int, end: int) -> int:
    """As `_code_unit`, joining a surrogate pair."""
    high = _code_unit(data, at, end)
    if not 0xD800 <= high < 0xE000:
        return high
    low = _code_unit(data, at + 6, end)
    if high >= 0xDC00 or not 0xDC00 <= low < 0xE000:
        return -1
    return 0x10000 + (high - 0xD800) * 1024 + low - 0xDC00


@borrowing_kernel
def _skip_escape(data: Bytes, at: int, end: int) -> int:
    """Like each `_skip` below, gives the position after it, or -1 if it is malformed."""
    if at + 1 < end and _UNESCAPED[data[at + 1]]:
        return at + 2
    point = _code_point(data, at, end)
    return -1 if point < 0 else at + (6 if point < 0x10000 else 12)


@borrowing_kernel
def _skip_string(data: Bytes, at: int, end: int) -> int:
    at += 1
    while 0 <= at < end:
        byte = data[np.uint64(at)]
        if byte == _QUOTE:
            return at + 1
        if byte < _SPACE:
            return -1
        at = _skip_escape(data, at, end) if byte == _BACKSLASH else at + 1
    return -1


@borrowing_kernel
def _skip_number(data: Bytes, at: int, end: int) -> int:
    first = at + 1 if data[at] == _MINUS else at
    at = _skip_digits(data, first, end)
    if at == first or (data[first] == _ZERO and at > first + 1):
        return -1
    if at < end and data[at] == _POINT:
        first = at + 1
        at = _skip_digits(data, first, end)
    if first < at < end and data[at] | _LOWER == _E:
        first = at + 1
        if first < end and (data[first] == _PLUS or data[first] == _MINUS):
            first += 1
        at = _skip_digits(data, first, end)
    return at if at > first else -1


@borrowing_kernel
def _skip_word(data: Bytes, at: int, end: int, word: Bytes) -> int:
    if at + len(word) > end:
        return -1
    for i in range(len(word)):
        if data[at + i] != word[i]:
            return -1
    return at + len(word)


@borrowing_kernel
def _skip_value(data: Bytes, at: int, end: int) -> int:
    depth, objects, wants_key = 0, 0, False
    while True:
        at = _skip_space(data, at, end)
        if at >= end:
            return -1
        byte = data[at]
        if byte == _QUOTE:
            at = _skip_string(data, at, end)
            if wants_key and at >= 0:
                at = _skip_space(data, at, end)
                if at >= end or data[at] != _COLON:
                    return -1
                at, wants_key = at + 1, False
                continue
        elif wants_key or depth == _MAX_DEPTH:
            return -1
        elif byte | _LOWER == _OBJECT:  # or _ARRAY
            at = _skip_space(data, at + 1, end)
            if at >= end or data[at] != byte + 2:  # the closing bracket
                wants_key = byte == _OBJECT
                depth, objects = depth + 1, objects * 2 + wants_key
                continue
            at += 1
        elif byte <= _NINE:
            at = _skip_number(data, at, end)
        else:
            at = _skip_word(data, at, end, _TRUE if byte == _T else _FALSE if byte == _F else _NULL)
        while at >= 0 and depth:
            at = _skip_space(data, at, end)
            wants_key = objects & 1 == 1
            if at < end and data[at] == _COMMA:
                break
            if at >= end or data[at] != (_OBJECT_END if wants_key else _ARRAY_END):
                return -1
            at, depth, objects = at + 1, depth - 1, objects >> 1
        if at < 0 or not depth:
            return at
        at += 1


@borrowing_kernel
def _copy_string(data: Bytes, at: int, end: int, out: Bytes, size: int, as_json: bool) -> int:
    """Copies what is between the quotes. Gives the new size of `out`, or -1 if undecided."""
    while at < end:
        byte = data[np.uint64(at)]
        if byte != _BACKSLASH:
            at += 1
        elif data[at + 1] != _U:
            byte = data[at + 1]
            at += 2
            if as_json and byte != _SLASH:
                out[size] = _BACKSLASH
                size += 1
            else:
                byte = _UNESCAPED[byte]
        else:
            point = _code_point(data, at, end)
            if point < 0x80:
                return -1
            at += 6 if point < 0x10000 else 12
            more = 1 if point < 0x800 else 2 if point < 0x10000 else 3
            out[size] = (0xFF80 >> more | point >> 6 * more) & 0xFF
            for i in range(1, more + 1):
                out[size + i] = 0x80 | point >> 6 * (more - i) & 0x3F
            size += more + 1
            continue
        out[np.uint64(size)] = byte
        size += 1
    return size


@borrowing_kernel
def _plain_number_end(data: Bytes, at: int, end: int) -> int:
    """Where the number's shortest spelling ends, or -1 if that may not be a part of this one."""
    first = at + 1 if data[at] == _MINUS else at
    point = _skip_digits(data, first, end)
    if point == end:
        return -1 if first > at and data[first] == _ZERO else end
    if data[point] != _POINT or _skip_digits(data, point + 1, end) < end:
        return -1
    while end > point + 2 and data[end - 1] == _ZERO:
        end -= 1
    zeros = 0
    while data[first] == _ZERO and point + 1 + zeros < end and data[point + 1 + zeros] == _ZERO:
        zeros += 1
    return end if end - first <= 16 and zeros < 6 else -1  # a double keeps 15 digits


@borrowing_kernel
def _copy_value(data: Bytes, at: int, end: int, out: Bytes, size: int) -> int:
    """Copies a valid value without white space."""
    while at < end:
        byte = data[at]
        after = at + 1
        if byte == _QUOTE:
            after = _skip_string(data, at, end)
            size = _copy_string(data, at, after, out, size, _bool(True))
            if size < 0:
                return -1
        elif not _is_space(byte):
            kept = after
            if byte == _MINUS or _ZERO <= byte <= _NINE:
                after = _skip_number(data, at, end)
                kept = _plain_number_end(data, at, after)
                if kept < 0:
                    return -1
            for i in range(at, kept):
                out[size] = data[i]
                size += 1
        at = after
    return size


@borrowing_kernel
def _member(data: Bytes, at: int, end: int, key: Bytes) -> int:
    """In a valid object, where the key's value starts; -1 if nowhere, and -2 if undecided."""
    while data[at] != _OBJECT_END:
        start = _skip_space(data, at + 1, end)
        if data[start] != _QUOTE:
            break
        stop = _skip_string(data, start, end)
        for i in range(start, stop):
            if data[i] == _BACKSLASH:
                return -2
        at = _skip_space(data, _skip_space(data, stop, end) + 1, end)
        if _skip_word(data, start + 1, stop - 1, key) == stop - 1:
            return at
        at = _skip_space(data, _skip_value(data, at, end), end)
    return -1


@borrowing_kernel
def _element(data: Bytes, start: int, end: int, position: int) -> int:
    """In a valid array, where the element at a position starts, or -1."""
    for _ in range(2):  # counting from the end takes a second pass
        at, count = start, 0
        while data[at] != _ARRAY_END:
            at = _skip_space(data, at + 1, end)
            if data[at] == _ARRAY_END:
                break
            if count == position:
                return at
            at, count = _skip_space(data, _skip_value(data, at, end), end), count + 1
        if position >= 0:
            break
        position += count
    return -1


@borrowing_kernel
def extract(
    data: Bytes,
    offsets: NDArray[np.int32],
    keys: Bytes,
    steps: Integers,
    mode: int,
    out: Bytes,
    out_offsets: NDArray[np.int32],
    outcomes: Bytes,
) -> None:
    """Each row of `steps` is: has a key, its start and end in `keys`, has a position, and that.

    No value grows, so `out` needs the size of the documents.
    """
    size = _int64(0)
    for row in range(len(offsets) - 1):
        out_offsets[row + 1], outcomes[row] = size, UNDECIDED
        at, end = _int64(offsets[row]), _int64(offsets[row + 1])
        stop = _skip_value(data, at, end)
        if stop < 0 or _skip_space(data, stop, end) < end:
            continue
        at = _skip_space(data, at, end)
        for i in range(len(steps)):
            if data[at] == _OBJECT and steps[i, 0]:
                at = _member(data, at, end, keys[steps[i, 1] : steps[i, 2]])
            elif data[at] == _ARRAY and steps[i, 3]:
                at = _element(data, at, end, steps[i, 4])
            else:
                at = _int64(-1)
            if at < 0:
                break
        if at == -1 or (at >= 0 and mode == AS_TEXT and data[at] == _N):
            outcomes[row] = ABSENT
        elif at >= 0:
            grown = size
            if mode == AS_TEXT and data[at] == _QUOTE:
                stop = _skip_string(data, at, end)
                grown = _copy_string(data, at + 1, stop - 1, out, size, _bool(False))
            elif mode != CHECK:
                grown = _copy_value(data, at, _skip_value(data, at, end), out, size)
            if grown >= 0:
                size = grown
                out_offsets[row + 1], outcomes[row] = size, FOUND


@borrowing_kernel
def count_elements(data: Bytes, offsets: NDArray[np.int32], counts: Integers) -> None:
    """Of values without white space. Anything but an array has none."""
    for row in range(len(counts)):
        at, end = _int64(offsets[row]), _int64(offsets[row + 1])
        counts[row] = end - at > 2 and data[at] == _ARRAY
        depth = 0
        while counts[row] and 0 <= at < end:
            byte = data[at]
            depth += int(byte | _LOWER == _OBJECT) - int(byte | _LOWER == _OBJECT_END)
            counts[row] += depth == 1 and byte == _COMMA
            at = _skip_string(data, at, end) if byte == _QUOTE else at + 1
