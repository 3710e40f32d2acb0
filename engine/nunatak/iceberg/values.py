"""Single values in Iceberg's binary and JSON forms.

In Python a value is spelt as a Literal's: dates are days, times and timestamps are ticks, uuids
are bytes, and structs, lists and maps are tuples.
"""

import re
import struct
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from nunatak.iceberg.types import (
    FLOATING,
    TICKS_PER_DAY,
    Field,
    IcebergType,
    ListType,
    MapType,
    Primitive,
    StructType,
)

_EPOCH = datetime(1970, 1, 1)
_PACKING = {"boolean": "<?", "int": "<i", "date": "<i", "float": "<f", "double": "<d"}
_BYTES = ("binary", "fixed", "uuid", "geometry", "geography", "variant")


def unscaled(value: Decimal | int, scale: int) -> int:
    """A decimal's digits as an integer. (Decimal arithmetic would round to 28 digits.)"""
    digits = Fraction(value) * 10**scale
    if digits.denominator != 1:
        raise ValueError(f"{value} has more than {scale} decimal places")
    return int(digits.numerator)


def scaled(digits: int, scale: int) -> Decimal:
    return Decimal(f"{digits}E-{scale}")


def to_bytes(type: IcebergType, value: Any) -> bytes:
    """The form of bounds and partition summaries."""
    assert isinstance(type, Primitive)
    if type.name == "string":
        return str(value).encode()
    if type.name in _BYTES:
        return bytes(value)
    if type.name == "decimal":
        digits = unscaled(value, type.scale)
        length = (digits if digits >= 0 else ~digits).bit_length() // 8 + 1
        return digits.to_bytes(length, "big", signed=True)
    return struct.pack(_PACKING.get(type.name, "<q"), value)


def from_bytes(type: IcebergType, data: bytes) -> Any:
    """Undo `to_bytes`. Four bytes under a wider type were written before a promotion."""
    assert isinstance(type, Primitive)
    if type.name == "string":
        return data.decode()
    if type.name in _BYTES:
        return data
    if type.name == "decimal":
        return scaled(int.from_bytes(data, "big", signed=True), type.scale)
    if len(data) != 4:
        return struct.unpack(_PACKING.get(type.name, "<q"), data)[0]
    if type.name in FLOATING:
        return struct.unpack("<f", data)[0]
    return struct.unpack("<i", data)[0] * TICKS_PER_DAY.get(type.name, 1)


def initial_default(field: Field) -> Any:
    """What the field reads as in a file written before it was added."""
    return from_json(field.type, field.initial_default)


def write_default(field: Field) -> Any:
    """What the field holds in a new row that leaves it out."""
    return from_json(field.type, field.write_default, writing=True)


def from_json(type: IcebergType, json: Any, *, writing: bool = False) -> Any:
    """A default's value. A field that a struct's default leaves out takes its own default."""
    if json is None:
        return None
    match type:
        case StructType(fields):
            own = write_default if writing else initial_default
            return tuple(
                from_json(f.type, json[str(f.id)], writing=writing) if str(f.id) in json else own(f)
                for f in fields
            )
        case ListType(element):
            return tuple(from_json(element.type, item, writing=writing) for item in json)
        case MapType(key, value):
            return tuple(
                (from_json(key.type, k), from_json(value.type, v, writing=writing))
                for k, v in zip(json["keys"], json["values"], strict=True)
            )
    return _primitive_from_json(type, json)


def to_json(type: IcebergType, value: Any) -> Any:
    if value is None:
        return None
    match type:
        case StructType(fields):
            return {str(f.id): to_json(f.type, v) for f, v in zip(fields, value, strict=True)}
        case ListType(element):
            return [to_json(element.type, item) for item in value]
        case MapType(key, item):
            return {
                "keys": [to_json(key.type, k) for k, _ in value],
                "values": [to_json(item.type, v) for _, v in value],
            }
    return _primitive_to_json(type, value)


def _primitive_from_json(type: Primitive, json: Any) -> Any:
    match type.name, json:
        case ("boolean", bool()) | ("int" | "long", int()) | ("string", str()):
            return json
        case "float" | "double", _:
            return from_bytes(type, to_bytes(type, float(json)))
        case "decimal", _:
            return scaled(unscaled(Decimal(str(json)), type.scale), type.scale)
        case "uuid", str():
            return uuid.UUID(json).bytes
        case "binary" | "fixed", str():
            return bytes.fromhex(json)
        case "date", str():
            return (date.fromisoformat(json) - _EPOCH.date()).days
        case "time", str():
            return _nanoseconds(f"1970-01-01T{json}") // 1000
        case "timestamp" | "timestamptz", str():
            return _nanoseconds(json) // 1000
        case "timestamp_ns" | "timestamptz_ns", str():
            return _nanoseconds(json)
    raise ValueError(f"{json!r:.60} is not a value of type {type}")


def _nanoseconds(text: str) -> int:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    fraction = re.search(r"\.(\d{1,9})", text)
    seconds = (moment - _EPOCH.replace(tzinfo=UTC)) // timedelta(seconds=1)
    return seconds * 10**9 + (int(fraction[1].ljust(9, "0")) if fraction else 0)


def _primitive_to_json(type: Primitive, value: Any) -> Any:
    if type.name == "decimal":
        return f"{scaled(unscaled(value, type.scale), type.scale):f}"
    if type.name == "uuid":
        return str(uuid.UUID(bytes=value))
    if type.name in _BYTES:
        return value.hex().upper()
    if type.name == "date":
        return (_EPOCH.date() + timedelta(days=value)).isoformat()
    if type.name.startswith("time"):
        digits = 9 if type.name.endswith("_ns") else 6
        seconds, fraction = divmod(value, 10**digits)
        text = f"{(_EPOCH + timedelta(seconds=seconds)).isoformat()}.{fraction:0{digits}}"
        if type.name == "time":
            return text.partition("T")[2]
        return text + ("+00:00" if "tz" in type.name else "")
    return value
