"""Finds where the records of a JSON file start and end. A parser then checks what they hold."""

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import kernel

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

# What may come next between records. The first two are for files that are not one array.
VALUE, AFTER_VALUE, OPENING, ELEMENT, AFTER_ELEMENT, NOTHING = range(6)
MAX_DEPTH = 200

_QUOTE, _BACKSLASH, _COMMA, _SPACE, _NEWLINE, _ARRAY, _ARRAY_END = b'"\\, \n[]'
_SAFE_LENGTH = 15  # a double keeps so many digits
_OTHER, _BLANK, _STRING, _OPEN, _CLOSE, _SEPARATOR, _COLON, _NUMBER = range(8)
_CLASSES = np.zeros(256, np.uint8)
for _class, _members in enumerate((b" \t\r\n", b'"', b"[{", b"]}", b",", b":", b"-0123456789"), 1):
    _CLASSES[list(_members)] = _class


@kernel
def split(
    data: Bytes, state: int, is_last: bool, by_line: bool, records: Integers, numbers: Integers
) -> tuple[int, int, int, int, bool]:
    """Gives the bytes used, the next state, the counts of both outputs, and whether it is stuck.

    `records` gets starts and ends until it is full, and `numbers` those of numbers that a double
    may not hold; it needs a row for each four bytes. Commas between records and before a closing
    bracket become spaces. A record that nests too deeply ends there, and so does not parse.
    """
    at, size, count, kept = 0, len(data), 0, 0
    while at < size and count < len(records):
        byte = data[at]
        kind = _CLASSES[byte]
        if kind == _BLANK:
            at += 1
            continue
        if byte == 0xEF and at + 2 < size and data[at + 1] == 0xBB and data[at + 2] == 0xBF:
            data[at : at + 3] = _SPACE  # a byte order mark, also where files were joined
            at += 3
            continue
        if byte == 0xEF and at + 2 >= size and not is_last:
            break
        following = -1
        if byte == _COMMA and (state == AFTER_VALUE or state == AFTER_ELEMENT):  # noqa: SIM109
            following = state - 1
        elif byte == _ARRAY and state == OPENING:
            following = ELEMENT
        elif byte == _ARRAY_END and ELEMENT <= state <= AFTER_ELEMENT:
            following = NOTHING
        if following >= 0:
            data[at], state = _SPACE, following
            at += 1
            continue
        if state > AFTER_VALUE and state != ELEMENT:
            return at, state, count, kept, True

        end, depth, found, comma, previous, is_whole = at, 0, kept, -1, _OPEN, False
        while end < size and not is_whole:
            start, byte = end, data[np.uint64(end)]
            kind = _CLASSES[byte]
            end += 1
            if kind == _BLANK:
                is_whole = by_line and byte == _NEWLINE
                continue
            if kind == _STRING:
                while end < size:
                    byte = data[np.uint64(end)]
                    if byte == _QUOTE or byte == _NEWLINE:  # noqa: SIM109
                        break
                    end += 2 if byte == _BACKSLASH else 1
                if end >= size:
                    break
                end += 1
                if byte == _NEWLINE:
                    depth = 0
            elif kind == _OPEN:
                depth = depth + 1 if depth < MAX_DEPTH else 0
            elif kind == _CLOSE:
                depth -= 1
                if comma >= 0:
                    data[comma] = _SPACE
            elif kind == _NUMBER or kind == _OTHER:  # noqa: SIM109
                exponent = size
                while end < size and _CLASSES[data[np.uint64(end)]] % _NUMBER == _OTHER:
                    if data[np.uint64(end)] | 0x20 == 0x65:
                        exponent = end
                    end += 1
                if end == size and not is_last:
                    break
                if kind == _NUMBER and (end - start > _SAFE_LENGTH or end - exponent > 3):
                    numbers[found, 0], numbers[found, 1] = start, end
                    found += 1
            follows_value = previous != _OPEN and previous != _SEPARATOR and previous != _COLON
            comma = start if kind == _SEPARATOR and follows_value else -1
            previous, is_whole = kind, depth <= 0
        if not (is_whole or is_last):
            break
        records[count, 0], records[count, 1] = at, min(end, size)
        at, count, kept = min(end, size), count + 1, found
        state = AFTER_ELEMENT if state == ELEMENT else AFTER_VALUE
    return at, state, count, kept, False
