"""Between JSON text and the nodes of variants (see `variants`)."""

from typing import Any

import numpy as np

from nunatak.kernels.compiler import borrowing_kernel
from nunatak.kernels.documents import (
    _copy_string,
    _skip_number,
    _skip_space,
    _skip_string,
    _skip_value,
)
from nunatak.kernels.variants import (
    ARRAY,
    DOUBLE,
    END,
    FALSE,
    INT64,
    KEY_END,
    KEY_START,
    NULL,
    OBJECT,
    PARENT,
    START,
    STRING,
    TRUE,
    TYPE,
    Bytes,
    Integers,
)

_int64: Any = np.int64
_bool: Any = np.bool_
_index: Any = np.uint64
_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _ZERO, _NINE, _N, _T, _F, _U = b'"\\,:-09ntfu'
_ARRAY, _ARRAY_END, _OBJECT, _OBJECT_END, _SPACE = b"[]{} "
_HEX = np.frombuffer(b"0123456789ABCDEF", np.uint8)
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[:32] = _U
_ESCAPES[list(b'"\\\b\f\n\r\t')] = list(b'"\\bfnrt')
_MAX_DIGITS = 18  # more may not fit 64 bits


@borrowing_kernel
def _put(out: Bytes, at: int, byte: int) -> int:
    if at < len(out):
        out[_index(at)] = byte
    return at + 1


@borrowing_kernel
def _put_string(data: Bytes, start: int, end: int, out: Bytes, at: int) -> int:
    at = _put(out, at, _int64(_QUOTE))
    for i in range(start, end):
        byte = _int64(data[_index(i)])
        escape = _int64(_ESCAPES[_index(byte)])
        if escape:
            at = _put(out, at, _int64(_BACKSLASH))
            if escape == _U:
                at = _put(out, _put(out, _put(out, at, escape), _int64(_ZERO)), _int64(_ZERO))
                at = _put(out, at, _int64(_HEX[byte >> 4]))
                escape = _int64(_HEX[byte & 15])
            byte = escape
        at = _put(out, at, byte)
    return _put(out, at, _int64(_QUOTE))


@borrowing_kernel
def write(
    data: Bytes,
    nodes: Integers,
    edges: Integers,
    texts: Bytes,
    out: Bytes,
    offsets: Integers,
    limit: int,
) -> int:
    """Fills `out` as far as it has room, and gives the size that it needs, or more than `limit`.

    The content of a scalar that is not a string is its JSON, in `texts`.
    """
    at = _int64(0)
    for row in range(len(edges) - 1):
        last = edges[row + 1] - 1
        for node in range(edges[row], last + 1):
            type, parent = nodes[node, TYPE], nodes[node, PARENT]
            if at > limit:
                return int(at)
            if parent >= 0:
                if parent != node - 1:
                    at = _put(out, at, _int64(_COMMA))
                if nodes[parent, TYPE] == OBJECT:
                    at = _put_string(data, nodes[node, KEY_START], nodes[node, KEY_END], out, at)
                    at = _put(out, at, _int64(_COLON))
            if type >= OBJECT:
                at, parent = _put(out, at, _int64(_OBJECT if type == OBJECT else _ARRAY)), node
            elif type == STRING:
                at = _put_string(data, nodes[node, START], nodes[node, END], out, at)
            else:
                for i in range(nodes[node, START], nodes[node, END]):
                    at = _put(out, at, _int64(texts[i]))
            while parent != (nodes[node + 1, PARENT] if node < last else -1):
                closing = _OBJECT_END if nodes[parent, TYPE] == OBJECT else _ARRAY_END
                at, parent = _put(out, at, _int64(closing)), nodes[parent, PARENT]
        offsets[row + 1] = at
    return int(at)


@borrowing_kernel
def read(data: Bytes, offsets: Integers, out: Bytes, nodes: Integers, edges: Integers) -> None:
    """Keys, strings and the text of numbers go to `out`. A row that is not plain gets no nodes.

    `out` needs the size of the text, and `nodes` a row for each document, comma and bracket.
    """
    total, size = _int64(0), _int64(0)
    for row in range(len(offsets) - 1):
        at, end = offsets[row], offsets[row + 1]
        edges[row + 1] = total
        stop = _skip_value(data, at, end)
        is_plain = stop >= 0 and _skip_space(data, stop, end) == end
        parent, key, key_end, wants_key = -1, 0, 0, False
        while is_plain and at < end:
            byte, start, type = data[at], size, -1
            stop = at + 1
            if byte == _QUOTE:
                stop = _skip_string(data, at, end)
                size = _copy_string(data, at + 1, stop - 1, out, size, _bool(False))
                is_plain, size = size >= 0, max(size, start)
                if wants_key:
                    key, key_end, wants_key = start, size, False
                else:
                    type = STRING
            elif byte == _COMMA:
                wants_key = nodes[parent, TYPE] == OBJECT
            elif byte | _SPACE == _OBJECT:  # or _ARRAY
                type, wants_key = OBJECT if byte == _OBJECT else ARRAY, byte == _OBJECT
            elif byte | _SPACE == _OBJECT_END:
                parent = nodes[parent, PARENT]
            elif byte == _MINUS or _ZERO <= byte <= _NINE:
                stop, type = _skip_number(data, at, end), INT64
                for i in range(at, stop):
                    if i > at and not _ZERO <= data[i] <= _NINE:
                        type = DOUBLE
                    out[size] = data[i]
                    size += 1
                is_plain = type == DOUBLE or stop - at <= _MAX_DIGITS
            elif byte > _COLON:
                type = NULL if byte == _N else TRUE if byte == _T else FALSE
                stop = at + (5 if byte == _F else 4)
            if type >= 0:
                nodes[total, TYPE], nodes[total, PARENT] = type, parent
                nodes[total, START], nodes[total, END] = start, size
                nodes[total, KEY_START], nodes[total, KEY_END] = key, key_end
                parent, key, key_end = total if type >= OBJECT else parent, 0, 0
                total += 1
            at = stop
        total = total if is_plain else edges[row + 1]
        edges[row + 1] = total
