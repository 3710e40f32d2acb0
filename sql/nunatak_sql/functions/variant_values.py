"""Single variants: the bytes of Parquet's encoding, metadata first, and the trees they stand for.

A tree is None, a dict, a list or a Scalar. This serves constants and the rows that kernels leave.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any, NamedTuple

from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.constants import EXACT, MICROS_PER_DAY, fits
from nunatak_sql.types import MAX_PRECISION, Kind, SqlType

MAX_DEPTH = 200
MAX_SIZE = 2**27
NO_KEYS = b"\x01\x00\x00"

# The encoding's type ids. The last two are ours.
NULL, TRUE, FALSE, INT8, INT16, INT32, INT64, DOUBLE, DECIMAL4, DECIMAL8, DECIMAL16 = range(11)
DATE, TIMESTAMPTZ, TIMESTAMP, FLOAT, BLOB, STRING, TIME = range(11, 18)
TIMESTAMPTZ_NS, TIMESTAMP_NS, UUID, OBJECT, ARRAY = range(18, 23)

TYPES = {
    TRUE: types.BOOLEAN,
    FALSE: types.BOOLEAN,
    INT8: types.TINYINT,
    INT16: types.SMALLINT,
    INT32: types.INTEGER,
    INT64: types.BIGINT,
    DOUBLE: types.DOUBLE,
    DATE: types.DATE,
    TIMESTAMPTZ: types.TIMESTAMPTZ,
    TIMESTAMP: types.TIMESTAMP,
    FLOAT: types.FLOAT,
    BLOB: types.BLOB,
    STRING: types.VARCHAR,
    TIME: types.TIME,
    TIMESTAMPTZ_NS: types.TIMESTAMPTZ_NS,
    TIMESTAMP_NS: types.TIMESTAMP_NS,
    UUID: types.UUID,
}
IDS = {type: id for id, type in TYPES.items()}
# The encoding has no unsigned or 128-bit integers.
WIDENED = {
    types.UTINYINT: types.SMALLINT,
    types.USMALLINT: types.INTEGER,
    types.UINTEGER: types.BIGINT,
    types.UBIGINT: types.decimal(20, 0),
    types.HUGEINT: types.decimal(MAX_PRECISION, 0),
}
_FORMATS = {INT8: "<b", INT16: "<h", INT32: "<i", DATE: "<i", FLOAT: "<f", DOUBLE: "<d"}


class VariantError(DataError, ValueError):
    """The bytes or their shredding break the encoding's rules."""


class Scalar(NamedTuple):
    type: SqlType
    value: Any  # as in a Literal


def decimal_id(precision: int) -> int:
    return DECIMAL4 if precision <= 9 else DECIMAL8 if precision <= 18 else DECIMAL16


def decimal_type(id: int, scale: int) -> SqlType:
    """The encoding keeps no precision. This is the most that the width is meant for."""
    return types.decimal(max((9, 18, MAX_PRECISION)[id - DECIMAL4], scale), scale)


def decode(variant: bytes) -> Any:
    """
    >>> decode(encode({"a": [Scalar(types.DATE, 1), None]}))
    {'a': [Scalar(type=DATE, value=1), None]}
    """
    data = memoryview(variant)
    header = _take(data, 0, 1)[0]
    if header & 15 != 1:
        raise VariantError("A variant has an unknown version.")
    width = (header >> 6) + 1
    (count,) = _integers(data, 1, width, 1)
    edges = _integers(data, 1 + width, width, count + 1)
    start = 1 + width * (count + 2)
    text = _take(data, start, edges[-1])
    keys = [_text(_take(text, edges[i], edges[i + 1] - edges[i])) for i in range(count)]
    return _decode(data[start + edges[-1] :], keys, 0)


def _decode(data: memoryview, keys: Sequence[str], depth: int) -> Any:
    first = _take(data, 0, 1)[0]
    kind, header = first & 3, first >> 2
    if kind == 0:
        return _primitive(header, data[1:])
    if kind == 1:
        return Scalar(types.VARCHAR, _text(_take(data, 1, header)))
    _check_depth(depth)
    count_width = 4 if header & (16 if kind == 2 else 4) else 1
    (count,) = _integers(data, 1, count_width, 1)
    id_width = (header >> 2 & 3) + 1 if kind == 2 else 0
    parts = _items(data[1 + count_width + id_width * count :], (header & 3) + 1, count)
    items = [_decode(part, keys, depth + 1) for part in parts]
    if kind == 3:
        return items
    ids = _integers(data, 1 + count_width, id_width, count)
    if ids and max(ids) >= len(keys):
        raise VariantError("A variant uses a key that its metadata lacks.")
    return members([(keys[id], item) for id, item in zip(ids, items, strict=True)])


def members(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise VariantError("A variant's object cannot have the same key twice.")
    return found


def _check_depth(depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise VariantError(f"A variant is nested more than {MAX_DEPTH} deep.")


def _items(data: memoryview, width: int, count: int) -> list[memoryview]:
    """The values after a list of offsets. Their sizes must add up, which bounds the work."""
    *starts, size = _integers(data, 0, width, count + 1)
    values = _take(data, width * (count + 1), size)
    ordered = sorted(starts)
    ends = dict(zip(ordered, [*ordered[1:], size], strict=False))
    if len(ends) < count:
        raise VariantError("A variant's values overlap.")
    return [values[start : ends[start]] for start in starts]


def _primitive(id: int, data: memoryview) -> Scalar | None:
    if id <= FALSE:
        return Scalar(types.BOOLEAN, id == TRUE) if id else None
    if DECIMAL4 <= id <= DECIMAL16:
        unscaled = int.from_bytes(_take(data, 1, 4 << id - DECIMAL4), "little", signed=True)
        if data[0] > MAX_PRECISION or abs(unscaled) >= 10**MAX_PRECISION:
            raise VariantError("A variant holds a decimal or a time that is out of range.")
        type, value = decimal_type(id, data[0]), EXACT.scaleb(Decimal(unscaled), -data[0])
        return Scalar(type if fits(value, type) else decimal_type(id + 1, data[0]), value)
    if id in (BLOB, STRING):
        content = _take(data, 4, _integers(data, 0, 4, 1)[0])
        return Scalar(TYPES[id], bytes(content) if id == BLOB else _text(content))
    if id == UUID:
        return Scalar(types.UUID, bytes(_take(data, 0, 16)))
    if id not in TYPES:
        raise VariantError("A variant holds an unknown type.")
    format = _FORMATS.get(id, "<q")
    (number,) = struct.unpack(format, _take(data, 0, struct.calcsize(format)))
    if id == TIME and not 0 <= number <= MICROS_PER_DAY:
        raise VariantError("A variant holds a decimal or a time that is out of range.")
    return Scalar(TYPES[id], number)


def _take(data: memoryview, start: int, size: int) -> memoryview:
    if size < 0 or start + size > len(data):
        raise VariantError("A variant is cut off.")
    return data[start : start + size]


def _integers(data: memoryview, start: int, width: int, count: int) -> list[int]:
    packed = _take(data, start, width * count)
    return [int.from_bytes(packed[i : i + width], "little") for i in range(0, len(packed), width)]


def _text(data: memoryview) -> str:
    try:
        return str(data, "utf-8")
    except UnicodeDecodeError:
        raise VariantError("A variant holds text that is not UTF-8.") from None


def encode(tree: Any) -> bytes:
    """Equal trees give equal bytes, which are also those that the kernel writes."""
    keys = sorted(set(_keys(tree, 0)))
    texts = [key.encode() for key in keys]
    edges = list(accumulate(map(len, texts), initial=0))
    width = _width(max(edges[-1], len(keys)))
    header = 1 | (16 if keys else 0) | (width - 1) << 6
    value = _encode(tree, {key: id for id, key in enumerate(keys)})
    variant = b"".join([bytes([header]), _packed([len(keys), *edges], width), *texts, value])
    if len(variant) > MAX_SIZE:
        raise VariantError(f"A variant is larger than {MAX_SIZE >> 20} MiB.")
    return variant


def _keys(tree: Any, depth: int) -> Iterator[str]:
    if isinstance(tree, dict | list):
        _check_depth(depth)
        if isinstance(tree, dict):
            yield from tree
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _keys(item, depth + 1)


def _encode(tree: Any, ids: dict[str, int]) -> bytes:
    if not isinstance(tree, dict | list):
        return b"\x00" if tree is None else _encode_scalar(*tree)
    keys = sorted(tree) if isinstance(tree, dict) else range(len(tree))
    items = [_encode(tree[key], ids) for key in keys]
    edges = list(accumulate(map(len, items), initial=0))
    width, is_large = _width(edges[-1]), len(items) > 255
    first, packed_ids = 3 | (width - 1) << 2 | is_large << 4, b""
    if isinstance(tree, dict):
        id_width = _width(len(ids))
        first = 2 | (width - 1) << 2 | (id_width - 1) << 4 | is_large << 6
        packed_ids = _packed([ids[key] for key in sorted(tree)], id_width)
    count = _packed([len(items)], 4 if is_large else 1)
    return b"".join([bytes([first]), count, packed_ids, _packed(edges, width), *items])


def _encode_scalar(type: SqlType, value: Any) -> bytes:
    type = WIDENED.get(type, type)
    if type.kind is Kind.BOOLEAN:
        return bytes([(TRUE if value else FALSE) << 2])
    if type.kind is Kind.DECIMAL:
        id, unscaled = decimal_id(type.precision), int(EXACT.scaleb(Decimal(value), type.scale))
        digits = unscaled.to_bytes(4 << id - DECIMAL4, "little", signed=True)
        return bytes([id << 2, type.scale]) + digits
    id = IDS[type]
    content: bytes = value.encode() if id == STRING else value
    if id == STRING and len(content) < 64:
        return bytes([len(content) << 2 | 1]) + content
    if id in (STRING, BLOB):
        content = _packed([len(content)], 4) + content
    elif id != UUID:
        content = struct.pack(_FORMATS.get(id, "<q"), value)
    return bytes([id << 2]) + content


def _width(number: int) -> int:
    return max(1, (number.bit_length() + 7) // 8)


def _packed(numbers: Sequence[int], width: int) -> bytes:
    return b"".join([number.to_bytes(width, "little") for number in numbers])
