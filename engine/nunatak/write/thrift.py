"""Thrift's compact protocol, as far as editing the Parquet footers that pyarrow writes needs it.

A struct is a dict from field id to a (type, value) pair, so that unknown fields survive.
"""

from typing import Any

Struct = dict[int, tuple[int, Any]]

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
_LONG_LIST = 15


def decode(data: bytes) -> Struct:
    """Read one struct. A list's value is its element type and its items.

    >>> decode(bytes.fromhex("1505 1918 0161 00"))
    {1: (5, -3), 2: (9, (8, [b'a']))}
    """
    try:
        return _Decoder(data).struct()
    except (IndexError, RecursionError) as error:
        raise ValueError("The Thrift struct is cut off or malformed.") from error


def encode(struct: Struct) -> bytes:
    out = bytearray()
    _put_struct(out, struct)
    return bytes(out)


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def struct(self) -> Struct:
        fields: Struct = {}
        field_id = 0
        while header := self._byte():
            kind, step = header & 15, header >> 4
            field_id = field_id + step if step else self._value(I16)
            fields[field_id] = (kind, None if kind in (TRUE, FALSE) else self._value(kind))
        return fields

    def _value(self, kind: int) -> Any:
        if I16 <= kind <= I64:
            number = self._varint()
            return (number >> 1) ^ -(number & 1)
        if kind == STRUCT:
            return self.struct()
        if kind == BINARY:
            return self._bytes(self._varint())
        if kind in (LIST, SET):
            header = self._byte()
            count = self._varint() if header >> 4 == _LONG_LIST else header >> 4
            return header & 15, [self._value(header & 15) for _ in range(count)]
        if kind in (TRUE, FALSE, BYTE, DOUBLE):
            return self._bytes(8 if kind == DOUBLE else 1)
        raise ValueError(f"Thrift type {kind} has no place in a Parquet footer.")

    def _byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]

    def _bytes(self, count: int) -> bytes:
        self._at += count
        if self._at > len(self._data):
            raise IndexError(self._at)
        return self._data[self._at - count : self._at]

    def _varint(self) -> int:
        number = shift = 0
        while (byte := self._byte()) & 128:
            number |= (byte & 127) << shift
            shift += 7
        return number | byte << shift


def _put_struct(out: bytearray, struct: Struct) -> None:
    previous = 0
    for field_id, (kind, value) in struct.items():
        if 0 < field_id - previous < 16:
            out.append((field_id - previous) << 4 | kind)
        else:
            out.append(kind)
            _put(out, I16, field_id)
        if kind not in (TRUE, FALSE):
            _put(out, kind, value)
        previous = field_id
    out.append(0)


def _put(out: bytearray, kind: int, value: Any) -> None:
    if I16 <= kind <= I64:
        _put_varint(out, value << 1 if value >= 0 else (~value << 1) | 1)
    elif kind == STRUCT:
        _put_struct(out, value)
    elif kind in (LIST, SET):
        element_kind, items = value
        out.append(min(len(items), _LONG_LIST) << 4 | element_kind)
        if len(items) >= _LONG_LIST:
            _put_varint(out, len(items))
        for item in items:
            _put(out, element_kind, item)
    else:
        if kind == BINARY:
            _put_varint(out, len(value))
        out += value


def _put_varint(out: bytearray, number: int) -> None:
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
