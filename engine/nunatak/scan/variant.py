"""Parquet's variant encoding, shredded or not, as JSON text spelt as DuckDB spells it."""

import math
import struct
import uuid
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from json.encoder import encode_basestring as _quote
from typing import Any

import pyarrow as pa

MAX_DEPTH = 200
_DAYS_TO_1970 = date(1970, 1, 1).toordinal()
_DAYS_IN_400_YEARS = 146_097
_UNIT_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}

Keys = Sequence[str]
# Gives the JSON of a row, or None where the value is absent.
RowReader = Callable[[int, Keys], str | None]


class VariantError(ValueError):
    """The bytes or their shredding break the encoding's rules."""


def variants_to_json(variants: pa.StructArray) -> pa.Array:
    """Decode a struct of `metadata`, `value` and perhaps `typed_value`."""
    if variants.type.get_field_index("metadata") < 0:
        raise VariantError("a variant has no metadata")
    read = _pair_reader(variants)
    metadata = _children(variants)["metadata"].to_pylist()
    texts = [
        None if keys is None else read(row, _keys(keys)) or "null"
        for row, keys in enumerate(metadata)
    ]
    return pa.array(texts, pa.string())


def variant_to_json(metadata: bytes, value: bytes) -> str:
    return _value(memoryview(value), _keys(metadata), 0)


@lru_cache(maxsize=64)
def _keys(metadata: bytes) -> Keys:
    data = memoryview(metadata)
    header = _take(data, 0, 1)[0]
    if header & 15 != 1:
        raise VariantError(f"a variant has the unknown version {header & 15}")
    width = (header >> 6) + 1
    (count,) = _integers(data, 1, width, 1)
    offsets = _integers(data, 1 + width, width, count + 1)
    text = data[1 + width * (count + 2) :]
    return [_text(_take(text, offsets[i], offsets[i + 1] - offsets[i])) for i in range(count)]


def _value(data: memoryview, keys: Keys, depth: int) -> str:
    first = _take(data, 0, 1)[0]
    kind, header = first & 3, first >> 2
    if kind == 0:
        return _primitive(header, data[1:])
    if kind == 1:
        return _quote(_text(_take(data, 1, header)))
    if depth >= MAX_DEPTH:
        raise VariantError(f"a variant is nested more than {MAX_DEPTH} deep")
    if kind == 2:
        return _object(_fields(data, keys, depth))
    count_width = 4 if header & 4 else 1
    (count,) = _integers(data, 1, count_width, 1)
    items = _items(data[1 + count_width :], (header & 3) + 1, count)
    return f"[{','.join([_value(item, keys, depth + 1) for item in items])}]"


def _fields(data: memoryview, keys: Keys, depth: int) -> dict[str, str]:
    header = data[0] >> 2
    count_width, id_width = 4 if header & 16 else 1, (header >> 2 & 3) + 1
    (count,) = _integers(data, 1, count_width, 1)
    ids = _integers(data, 1 + count_width, id_width, count)
    if ids and max(ids) >= len(keys):
        raise VariantError("a variant uses a key that its metadata lacks")
    items = _items(data[1 + count_width + id_width * count :], (header & 3) + 1, count)
    return {keys[id]: _value(item, keys, depth + 1) for id, item in zip(ids, items, strict=True)}


def _items(data: memoryview, width: int, count: int) -> list[memoryview]:
    """The values after a list of offsets. None may overlap, so the work is bounded by the bytes."""
    *starts, size = _integers(data, 0, width, count + 1)
    values = _take(data, width * (count + 1), size)
    ordered = sorted(starts)
    ends = dict(zip(ordered, [*ordered[1:], size], strict=False))
    if len(ends) < count:
        raise VariantError("a variant's values overlap")
    return [values[start : ends[start]] for start in starts]


def _primitive(type_id: int, data: memoryview) -> str:
    def signed(size: int, start: int = 0) -> int:
        return int.from_bytes(_take(data, start, size), "little", signed=True)

    match type_id:
        case 0 | 1 | 2:
            return ("null", "true", "false")[type_id]
        case 3 | 4 | 5 | 6:
            return str(signed(1 << type_id - 3))
        case 7:
            return _float(struct.unpack("<d", _take(data, 0, 8))[0])
        case 14:
            return _float(struct.unpack("<f", _take(data, 0, 4))[0])
        case 8 | 9 | 10:
            return _decimal(Decimal(f"{signed(4 << type_id - 8, 1)}e-{data[0]}"))
        case 11:
            return f'"{_date(signed(4))}"'
        case 12 | 13 | 18 | 19:
            return _timestamp(signed(8), 6 if type_id < 18 else 9, zoned=type_id in (12, 18))
        case 15:
            return _binary(_take(data, 4, signed(4)))
        case 16:
            return _quote(_text(_take(data, 4, signed(4))))
        case 17:
            return f'"{_time(signed(8), 6)}"'
        case 20:
            return _uuid(bytes(_take(data, 0, 16)))
    raise VariantError(f"a variant holds the unknown type {type_id}")


def _take(data: memoryview, start: int, size: int) -> memoryview:
    if size < 0 or start + size > len(data):
        raise VariantError("a variant is cut off")
    return data[start : start + size]


def _integers(data: memoryview, start: int, width: int, count: int) -> list[int]:
    packed = _take(data, start, width * count)
    if width == 1:
        return list(packed)
    return [int.from_bytes(packed[i : i + width], "little") for i in range(0, len(packed), width)]


def _text(data: memoryview) -> str:
    try:
        return str(data, "utf-8")
    except UnicodeDecodeError:
        raise VariantError("a variant holds text that is not UTF-8") from None


def _pair_reader(pairs: pa.Array) -> RowReader:
    """Reads a struct of `value` and `typed_value`, either of which may be left out."""
    if not pa.types.is_struct(pairs.type):
        raise VariantError(f"a shredded variant holds a bare {pairs.type}")
    children = _children(pairs)
    values = children["value"].to_pylist() if "value" in children else [None] * len(pairs)
    typed = children.get("typed_value", pa.nulls(len(pairs)))
    if pa.types.is_struct(typed.type):
        return _object_reader(typed, values)
    read_typed = _typed_reader(typed)

    def read(row: int, keys: Keys) -> str | None:
        text, value = read_typed(row, keys), values[row]
        if value is None:
            return text
        if text is not None:
            raise VariantError("a shredded variant has two values")
        return _value(memoryview(value), keys, 0)

    return read


def _object_reader(typed: pa.StructArray, values: list[bytes | None]) -> RowReader:
    readers = {name: _pair_reader(child) for name, child in _children(typed).items()}
    is_object = typed.is_valid().to_pylist()

    def read(row: int, keys: Keys) -> str | None:
        rest = values[row]
        if not is_object[row]:
            return None if rest is None else _value(memoryview(rest), keys, 0)
        fields: dict[str, str] = {}
        if rest is not None:
            if not rest or rest[0] & 3 != 2:
                raise VariantError("a shredded variant is both an object and not one")
            fields = _fields(memoryview(rest), keys, 0)
        for name, read_field in readers.items():
            fields.pop(name, None)  # the shredded field has the last word, even if absent
            if (text := read_field(row, keys)) is not None:
                fields[name] = text
        return _object(dict(sorted(fields.items())))

    return read


def _typed_reader(typed: pa.Array) -> RowReader:
    if not (pa.types.is_list(typed.type) or pa.types.is_large_list(typed.type)):
        texts = _typed_texts(typed)
        return lambda row, _: texts[row]
    read_item = _pair_reader(typed.values)
    offsets, valid = typed.offsets.to_pylist(), typed.is_valid().to_pylist()

    def read(row: int, keys: Keys) -> str | None:
        if not valid[row]:
            return None
        items = [read_item(i, keys) or "null" for i in range(offsets[row], offsets[row + 1])]
        return f"[{','.join(items)}]"

    return read


def _typed_texts(typed: pa.Array) -> list[str | None]:
    if isinstance(typed, pa.ExtensionArray):
        typed = typed.storage
    spell = _speller(typed.type)
    if pa.types.is_temporal(typed.type):
        typed = typed.view(pa.int32() if typed.type.bit_width == 32 else pa.int64())
    return [None if value is None else spell(value) for value in typed.to_pylist()]


def _speller(type: pa.DataType) -> Callable[[Any], str]:
    if pa.types.is_boolean(type):
        return lambda value: "true" if value else "false"
    if pa.types.is_signed_integer(type) or pa.types.is_null(type):
        return str
    if pa.types.is_floating(type):
        return _float
    if pa.types.is_decimal(type):
        return _decimal
    if type in (pa.string(), pa.large_string(), pa.string_view()):
        return _quote
    if type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return _binary
    if type == pa.binary(16):
        return _uuid
    if pa.types.is_date32(type):
        return lambda days: f'"{_date(days)}"'
    if pa.types.is_time(type):
        return lambda ticks: f'"{_time(ticks, _UNIT_DIGITS[type.unit])}"'
    if pa.types.is_timestamp(type):
        return lambda ticks: _timestamp(ticks, _UNIT_DIGITS[type.unit], type.tz is not None)
    raise VariantError(f"a variant cannot be shredded as {type}")


def _children(struct: pa.StructArray) -> dict[str, pa.Array]:
    return dict(zip(struct.type.names, struct.flatten(), strict=True))


def _object(fields: dict[str, str]) -> str:
    return "{" + ",".join([f"{_quote(key)}:{text}" for key, text in fields.items()]) + "}"


def _float(value: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    digits, _, exponent = repr(value).partition("e")
    if not exponent:
        return digits
    if -7 < int(exponent) < 21:
        return format(Decimal(repr(value)), ".1f" if int(exponent) > 0 else "f")
    return f"{digits}e{int(exponent)}"


def _decimal(value: Decimal) -> str:
    return format(value, "f")


def _binary(data: Iterable[int]) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b"\\'\"" else f"\\x{b:02X}" for b in data)
    return _quote("".join(plain))


def _uuid(data: bytes) -> str:
    return f'"{uuid.UUID(bytes=data)}"'


def _date(days: int) -> str:
    # The calendar repeats every 400 years, which takes us beyond the years that Python has.
    cycles, ordinal = divmod(days + _DAYS_TO_1970 - 1, _DAYS_IN_400_YEARS)
    day = date.fromordinal(ordinal + 1)
    year = day.year + 400 * cycles
    return f"{year:04}-{day:%m-%d}" if year > 0 else f"{1 - year:04}-{day:%m-%d} (BC)"


def _time(ticks: int, digits: int) -> str:
    seconds, fraction = divmod(ticks, 10**digits)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:0{digits}}".rstrip("0") if fraction else clock


def _timestamp(ticks: int, digits: int, zoned: bool) -> str:
    days, rest = divmod(ticks, 86_400 * 10**digits)
    return f'"{_date(days)} {_time(rest, digits)}{"+00" if zoned else ""}"'
