"""Taking variant objects and arrays apart and putting them together, one level at a time.

A value is a start and a size in `data`; size 0 means that it is absent. Every read is checked.
"""

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import borrowing_kernel, kernel
from nunatak.kernels.packing import copy, put, width_of

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

MALFORMED, LACKS_KEY = -1, -2
OBJECT, ARRAY = 2, 3
_BINARY, _STRING = 15, 16
# By primitive type id, the bytes after the first; -1 where a length comes first.
_PAYLOAD = np.array([0, 0, 0, 1, 2, 4, 8, 8, 5, 9, 17, 4, 8, 8, 4, -1, -1, 8, 8, 8, 16])


@borrowing_kernel
def _read(data: Bytes, at: int, width: int) -> int:
    number = 0
    for i in range(width):
        number |= np.int64(data[at + i]) << 8 * i  # type: ignore[assignment]
    return number


@borrowing_kernel
def _container(data: Bytes, at: int, end: int) -> tuple[int, int, int, int, int]:
    """Its count (or MALFORMED), the widths of ids and offsets, and where ids and values start."""
    header = _read(data, at, 1) >> 2
    is_object = data[at] & 3 == OBJECT
    count_width = 4 if header & (16 if is_object else 4) else 1
    id_width, width = (header >> 2 & 3) + 1 if is_object else 0, (header & 3) + 1
    ids = at + 1 + count_width
    count = _read(data, at + 1, count_width) if ids <= end else 0
    values = ids + count * id_width + (count + 1) * width
    return count if values <= end else MALFORMED, id_width, width, ids, values


@borrowing_kernel
def _size(data: Bytes, at: int, end: int) -> int:
    if at >= end:
        return MALFORMED
    kind, header = data[at] & 3, _read(data, at, 1) >> 2
    if kind >= OBJECT:
        count, _, width, _, values = _container(data, at, end)
        if count < 0:
            return MALFORMED
        size = values - at + _read(data, values - width, width)
    elif kind == 1:
        size = 1 + header
    elif header >= len(_PAYLOAD):
        return MALFORMED
    elif _PAYLOAD[header] >= 0:
        size = 1 + _PAYLOAD[header]
    else:
        size = 5 + (_read(data, at + 1, 4) if at + 5 <= end else 0)
    return size if at + size <= end else MALFORMED


@borrowing_kernel
def _list_members(data: Bytes, at: int, end: int, members: Integers, first: int) -> int:
    """Put each member's key id, start and size in a row of `members`, and give their count."""
    count, id_width, width, ids, values = _container(data, at, end)
    room = end - values
    if count < 0 or first + count > len(members):
        return MALFORMED
    for i in range(count):
        start = values + _read(data, ids + count * id_width + i * width, width)
        size = _size(data, start, end)
        room -= size
        if size < 0 or room < 0:  # members that overlap could outgrow any buffer
            return MALFORMED
        members[first + i, 0] = _read(data, ids + i * id_width, id_width)
        members[first + i, 1] = start
        members[first + i, 2] = size
    return count


@borrowing_kernel
def _put_container(
    out: Bytes, at: int, kind: int, data: Bytes, members: Integers, first: int, last: int
) -> int:
    total = greatest = 0
    for i in range(first, last):
        greatest = max(greatest, members[i, 0])
        total += members[i, 2]
    width, id_width, is_large = width_of(total), width_of(greatest), last - first > 255
    flags = (id_width - 1) << 2 | is_large << 4 if kind == OBJECT else is_large << 2
    out[at] = (flags | width - 1) << 2 | kind
    at = put(out, at + 1, 4 if is_large else 1, last - first)
    if kind == OBJECT:
        for i in range(first, last):
            at = put(out, at, id_width, members[i, 0])
    offset = 0
    for i in range(first, last):
        at = put(out, at, width, offset)
        offset += members[i, 2]
    at = put(out, at, width, offset)
    for i in range(first, last):
        at = copy(out, at, data, members[i, 1], members[i, 2])
    return at


@borrowing_kernel
def _key_count(metadata: Bytes, at: int, size: int) -> int:
    width = (_read(metadata, at, 1) >> 6) + 1 if size else 1
    count = _read(metadata, at + 1, width) if size > width else 0
    return count if 1 + width * (count + 2) <= size else MALFORMED


@borrowing_kernel
def _key(metadata: Bytes, at: int, size: int, id: int) -> tuple[int, int]:
    """The start and the size (or MALFORMED) of a key's text."""
    count = _key_count(metadata, at, size)
    if id >= count:
        return 0, MALFORMED
    width = (_read(metadata, at, 1) >> 6) + 1
    text = at + 1 + width * (count + 2)
    start = _read(metadata, at + 1 + width * (id + 1), width)
    end = _read(metadata, at + 1 + width * (id + 2), width)
    return text + start, end - start if start <= end and text + end <= at + size else MALFORMED


@borrowing_kernel
def _rank(names: Bytes, edges: Integers, text: Bytes, start: int, size: int) -> tuple[int, bool]:
    """How many of the sorted names are below the text, and whether the next one equals it."""
    low, high = 0, len(edges) - 1
    while low < high:
        middle = (low + high) // 2
        length = edges[middle + 1] - edges[middle]
        order = length - size
        for i in range(min(length, size)):
            if names[edges[middle] + i] != text[start + i]:
                order = 1 if names[edges[middle] + i] > text[start + i] else -1
                break
        if order == 0:
            return middle, True
        low, high = (middle + 1, high) if order < 0 else (low, middle)
    return low, False


@kernel
def gather(data: Bytes, starts: Integers, sizes: Integers, edges: Integers, out: Bytes) -> None:
    for row in range(len(starts)):
        copy(out, edges[row], data, starts[row], sizes[row])


@kernel
def are_whole(data: Bytes, starts: Integers, sizes: Integers) -> bool:
    """Whether no value runs past its end, where it would take in its next neighbour."""
    for row in range(len(starts)):
        if sizes[row] and _size(data, starts[row], starts[row] + sizes[row]) < 0:
            return False
    return True


@kernel
def count_members(data: Bytes, starts: Integers, sizes: Integers) -> Integers:
    counts = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        if sizes[row]:
            counts[row] = _container(data, starts[row], starts[row] + sizes[row])[0]
    return counts


@kernel
def list_members(
    data: Bytes, starts: Integers, sizes: Integers, edges: Integers, members: Integers
) -> int:
    for row in range(len(starts)):
        end = starts[row] + sizes[row]
        if sizes[row] and _list_members(data, starts[row], end, members, edges[row]) < 0:
            return MALFORMED
    return 0


@kernel
def find_keys(
    metadata: Bytes, starts: Integers, sizes: Integers, ids: Integers
) -> tuple[Integers, Integers]:
    key_starts, key_sizes = np.empty(len(ids), np.int64), np.empty(len(ids), np.int64)
    for i in range(len(ids)):
        key_starts[i], key_sizes[i] = _key(metadata, starts[i], sizes[i], ids[i])
    return key_starts, key_sizes


@kernel
def pack(
    kind: int, data: Bytes, members: Integers, edges: Integers, wanted: Mask
) -> tuple[Bytes, Integers]:
    """An object or an array for each wanted row, and the edges between them."""
    out = np.empty(9 * len(wanted) + 8 * len(members) + members[:, 2].sum(), np.uint8)
    ends, at = np.zeros(len(wanted) + 1, np.int64), 0
    for row in range(len(wanted)):
        if wanted[row]:
            at = _put_container(out, at, kind, data, members, edges[row], edges[row + 1])
        ends[row + 1] = at
    return out, ends


@borrowing_kernel
def _find_ids(
    metadata: Bytes, at: int, size: int, names: Bytes, edges: Integers, ids: Integers
) -> int:
    for i in range(len(ids)):
        ids[i] = LACKS_KEY
    count = _key_count(metadata, at, size)
    for id in range(count):
        start, length = _key(metadata, at, size, id)
        if length < 0:
            return MALFORMED
        rank, is_name = _rank(names, edges, metadata, start, length)
        if is_name:
            ids[rank] = id
    return count


@borrowing_kernel
def _same(data: Bytes, starts: Integers, sizes: Integers, one: int, other: int) -> bool:
    if other < 0 or sizes[one] != sizes[other]:
        return False
    differ = 0
    for i in range(sizes[one]):
        differ |= data[np.uint64(starts[one] + i)] ^ data[np.uint64(starts[other] + i)]
    return differ == 0


@kernel
def merge_objects(
    is_object: Mask,
    data: Bytes,
    starts: Integers,
    sizes: Integers,
    names: Bytes,
    name_edges: Integers,
    metadata: Bytes,
    key_starts: Integers,
    key_sizes: Integers,
) -> tuple[int, Bytes, Integers]:
    """Objects of shredded fields and the rest, whose spans are the last of `starts` and `sizes`.

    It gives a status, the bytes and the edges between rows. Other rows keep their rest as it is.
    """
    fields, rows = len(name_edges) - 1, len(is_object)
    out = np.empty(rows * (9 + 8 * fields) + sizes.sum() + 3 * sizes[fields].sum(), np.uint8)
    ends, ids = np.zeros(rows + 1, np.int64), np.empty(fields, np.int64)
    rest = np.empty((sizes[fields].max() // 3 if rows else 0, 3), np.int64)
    members = np.empty((len(rest) + fields, 3), np.int64)
    at, looked_up = 0, -1
    for row in range(rows):
        start, size = starts[fields, row], sizes[fields, row]
        if not is_object[row]:
            at = ends[row + 1] = copy(out, at, data, start, size)
            continue
        if not _same(metadata, key_starts, key_sizes, row, looked_up):
            if _find_ids(metadata, key_starts[row], key_sizes[row], names, name_edges, ids) < 0:
                return MALFORMED, out, ends
            looked_up = row
        others = _list_members(data, start, start + size, rest, 0) if size else 0
        if others < 0:
            return MALFORMED, out, ends
        count = field = 0
        for other in range(others + 1):
            rank, is_shredded = fields, True
            if other < others:
                key, length = _key(metadata, key_starts[row], key_sizes[row], rest[other, 0])
                if length < 0:
                    return MALFORMED, out, ends
                rank, is_shredded = _rank(names, name_edges, metadata, key, length)
            while field < rank:
                if sizes[field, row]:
                    if ids[field] < 0:
                        return LACKS_KEY, out, ends
                    members[count, 0] = ids[field]
                    members[count, 1], members[count, 2] = starts[field, row], sizes[field, row]
                    count += 1
                field += 1
            if not is_shredded:  # a shredded field has the last word, even if it is absent
                for part in range(3):
                    members[count, part] = rest[other, part]
                count += 1
        at = ends[row + 1] = _put_container(out, at, OBJECT, data, members, 0, count)
    return 0, out, ends


@kernel
def add_keys(
    metadata: Bytes, starts: Integers, sizes: Integers, names: Bytes, edges: Integers
) -> tuple[Bytes, Integers]:
    """Each row's metadata with the names that it lacks at its end. What is malformed stays so."""
    ids = np.empty(len(edges) - 1, np.int64)
    out = np.empty(4 * sizes.sum() + len(sizes) * (9 + 4 * len(ids) + edges[-1]), np.uint8)
    ends, at = np.zeros(len(sizes) + 1, np.int64), 0
    for row in range(len(sizes)):
        start, size = starts[row], sizes[row]
        count = _find_ids(metadata, start, size, names, edges, ids)
        if count < 0:
            at = ends[row + 1] = copy(out, at, metadata, start, size)
            continue
        total = count + int(np.count_nonzero(ids < 0))
        out[at] = metadata[start] & 15 | 3 << 6
        offset = put(out, put(out, at + 1, 4, total), 4, 0)
        at = text = offset + 4 * total
        for id in range(count):
            key, length = _key(metadata, start, size, id)
            at = copy(out, at, metadata, key, length)
            offset = put(out, offset, 4, at - text)
        for name in range(len(ids)):
            if ids[name] < 0:
                at = copy(out, at, names, edges[name], edges[name + 1] - edges[name])
                offset = put(out, offset, 4, at - text)
        ends[row + 1] = at
    return out, ends


@kernel
def encode_scalars(
    type_id: int, prefix: Bytes, data: Bytes, starts: Integers, sizes: Integers, valid: Mask
) -> tuple[Bytes, Integers]:
    """Each valid row's bytes after the prefix. Text and binary get their type and length here."""
    out = np.empty(len(valid) * (len(prefix) + 5) + sizes.sum(), np.uint8)
    ends, at = np.zeros(len(valid) + 1, np.int64), 0
    for row in range(len(valid)):
        if valid[row]:
            at, size = copy(out, at, prefix, 0, len(prefix)), sizes[row]
            if type_id == _STRING and size < 64:
                at = put(out, at, 1, size << 2 | 1)
            elif type_id in (_BINARY, _STRING):
                at = put(out, at, 5, size << 8 | type_id << 2)
            at = copy(out, at, data, starts[row], size)
        ends[row + 1] = at
    return out, ends
