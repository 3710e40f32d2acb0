"""Writes nodes (see `variants`) in Parquet's variant encoding."""

from typing import Any

import numpy as np

from nunatak.kernels.compiler import borrowing_kernel
from nunatak.kernels.packing import copy, put, width_of
from nunatak.kernels.variants import (
    ARRAY,
    BLOB,
    END,
    KEY_END,
    KEY_START,
    MAX_DEPTH,
    MAX_SIZE,
    OBJECT,
    PARENT,
    SAME_KEY,
    START,
    STRING,
    TOO_DEEP,
    TOO_LARGE,
    TYPE,
    Bytes,
    Integers,
    compare,
)

# The columns of the scratch space, which has a row for each node of one variant.
_ORDER, _DEPTH, _ID, _COUNT, _CONTENT, _SLOT, _OFFSET, _LAST_ID, _PLACE = range(SCRATCH := 9)
# With its id, its offset, and its key's offset, a node needs at most this beyond key and content.
OVERHEAD = 24
_int64: Any = np.int64


@borrowing_kernel
def _compare_keys(data: Bytes, nodes: Integers, a: int, b: int) -> int:
    return compare(
        data, nodes[a, KEY_START], nodes[a, KEY_END], nodes[b, KEY_START], nodes[b, KEY_END]
    )


@borrowing_kernel
def _sort_by_key(data: Bytes, nodes: Integers, first: int, work: Integers, count: int) -> None:
    gap = 1
    while gap < count // 3:
        gap = 3 * gap + 1
    while gap:  # Shell's sort, which needs no memory and compiles quickly
        for i in range(gap, count):
            moved, j = work[i, _ORDER], i
            while j >= gap:
                if _compare_keys(data, nodes, first + work[j - gap, _ORDER], first + moved) <= 0:
                    break
                work[j, _ORDER] = work[j - gap, _ORDER]
                j -= gap
            work[j, _ORDER] = moved
        gap //= 3


@borrowing_kernel
def _header_size(type: int, count: int, content: int, id_width: int) -> int:
    if type >= OBJECT:
        ids = count * id_width if type == OBJECT else 0
        return (5 if count > 255 else 2) + ids + (count + 1) * width_of(content)
    return 5 if type == BLOB or (type == STRING and content >= 64) else 1


@borrowing_kernel
def encode(
    data: Bytes, nodes: Integers, edges: Integers, work: Integers, out: Bytes, offsets: Integers
) -> int:
    """Gives the size written, or an error. Equal values get equal bytes.

    A row's nodes lie together, each after its parent, and an array's elements in their order.
    """
    at = _int64(0)
    for row in range(len(edges) - 1):
        first, count = edges[row], edges[row + 1] - edges[row]
        offsets[row + 1], keyed = at, _int64(0)
        if not count:
            continue
        for i in range(count):
            type, parent = nodes[first + i, TYPE], nodes[first + i, PARENT] - first
            size = nodes[first + i, END] - nodes[first + i, START]
            work[i, _COUNT], work[i, _CONTENT] = 0, size if type < OBJECT else 0
            work[i, _SLOT], work[i, _OFFSET], work[i, _LAST_ID] = 0, 0, -1
            work[i, _DEPTH] = work[parent, _DEPTH] + 1 if i else 0
            if type >= OBJECT and work[i, _DEPTH] >= MAX_DEPTH:
                return TOO_DEEP
            if i and nodes[first + parent, TYPE] == OBJECT:
                work[keyed, _ORDER] = i
                keyed += 1
        _sort_by_key(data, nodes, first, work, keyed)
        keys, text = _int64(0), _int64(0)
        for k in range(keyed):
            node = first + work[k, _ORDER]
            if k == 0 or _compare_keys(data, nodes, first + work[k - 1, _ORDER], node):
                keys, text = keys + 1, text + nodes[node, KEY_END] - nodes[node, KEY_START]
            work[node - first, _ID] = keys - 1
        width, id_width, size = width_of(max(keys, text)), width_of(keys), 0
        for i in range(count - 1, -1, -1):
            type, parent = nodes[first + i, TYPE], nodes[first + i, PARENT] - first
            size = _header_size(type, work[i, _COUNT], work[i, _CONTENT], id_width)
            size += work[i, _CONTENT]
            work[i, _PLACE] = size  # for now
            if i:
                work[parent, _COUNT] += 1
                work[parent, _CONTENT] += size
        if 1 + width * (keys + 2) + text + size > MAX_SIZE:
            return TOO_LARGE

        out[at] = 1 | (16 if keys else 0) | (width - 1) << 6
        entry = put(out, at + 1, width, keys)
        at = text = entry + (keys + 1) * width
        # An object's members get their places in the order of their keys.
        for k in range(keyed):
            i = work[k, _ORDER]
            parent = nodes[first + i, PARENT] - first
            if k == 0 or work[i, _ID] != work[work[k - 1, _ORDER], _ID]:
                entry = put(out, entry, width, at - text)
                key = nodes[first + i, KEY_START]
                at = copy(out, at, data, key, nodes[first + i, KEY_END] - key)
            if work[parent, _LAST_ID] == work[i, _ID]:
                return SAME_KEY
            work[parent, _LAST_ID] = work[i, _ID]
            # The depth has served, and its column now holds the member's position.
            work[i, _DEPTH], member = work[parent, _SLOT], work[i, _PLACE]
            work[i, _PLACE] = work[parent, _OFFSET]
            work[parent, _SLOT] += 1
            work[parent, _OFFSET] += member
        put(out, entry, width, at - text)

        for i in range(count):
            type, parent = nodes[first + i, TYPE], nodes[first + i, PARENT] - first
            place = at
            if i:
                siblings, content = work[parent, _COUNT], work[parent, _CONTENT]
                values, width = work[parent, _PLACE], width_of(content)
                table = values - (siblings + 1) * width
                slot, offset = work[i, _DEPTH], work[i, _PLACE]
                if nodes[first + parent, TYPE] == ARRAY:
                    slot, offset = work[parent, _SLOT], work[parent, _OFFSET]
                    work[parent, _SLOT] += 1
                    work[parent, _OFFSET] += work[i, _PLACE]
                else:
                    put(out, table - (siblings - slot) * id_width, id_width, work[i, _ID])
                put(out, table + slot * width, width, offset)
                place = values + offset
            members, content = work[i, _COUNT], work[i, _CONTENT]
            start = place + _header_size(type, members, content, id_width)
            work[i, _PLACE] = start
            if type >= OBJECT:
                width, large = width_of(content), 1 if members > 255 else 0
                rest = 3 | large << 4 if type == ARRAY else 2 | (id_width - 1) << 4 | large << 6
                out[place] = rest | (width - 1) << 2
                put(out, place + 1, 1 + 3 * large, members)
                put(out, start - width, width, content)
            else:
                out[place] = content << 2 | 1 if type == STRING and content < 64 else type << 2
                put(out, place + 1, start - place - 1, content)
                source = nodes[first + i, START]
                copy(out, start, data, source, nodes[first + i, END] - source)
        at += size
        offsets[row + 1] = at
    return int(at)
