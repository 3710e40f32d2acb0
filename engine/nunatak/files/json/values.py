"""JSON as Python values that forget nothing, for the records that Arrow's parser cannot take."""

import json
from decimal import Decimal, InvalidOperation
from typing import Any

from nunatak_sql.functions.json_values import ESCAPE

_string = json.encoder.encode_basestring


class Number(str):
    """A number with a fraction or an exponent, as it was spelt."""

    __slots__ = ()


class Repeating(dict[str, Any]):
    """An object that has a key twice. As a dict, it holds the first value."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        self.pairs = pairs
        for key, value in pairs:
            if key in self:
                self.repeated = key
            self.setdefault(key, value)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else Repeating(pairs)


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=Number, parse_constant=Number)


def parse(text: str) -> Any:
    """The value, or a ValueError."""
    value = _DECODER.decode(text)
    if "\\ud" in text or "\\uD" in text:
        for escape in ESCAPE.finditer(text):
            if escape[1]:
                raise json.JSONDecodeError("Half of a surrogate pair", text, escape.start())
    return value


def write(value: Any) -> str:
    """
    >>> write(parse('{"a": [1.50, null], "a": "x"}'))
    '{"a":[1.50,null],"a":"x"}'
    """
    if type(value) is str:
        return _string(value)
    if isinstance(value, dict):
        pairs = value.pairs if isinstance(value, Repeating) else value.items()
        return "{" + ",".join([f"{_string(key)}:{write(item)}" for key, item in pairs]) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(write, value))}]"
    if isinstance(value, bool):
        return "true" if value else "false"
    return "null" if value is None else str(value)


def fits_double(text: str) -> bool:
    """Whether the nearest double, written with as many digits, is the same number.

    >>> fits_double("0.10000000000000001"), fits_double("99999999999999.99")
    (True, False)
    """
    if len(text) <= 15 and "e" not in text and "E" not in text:
        return True
    try:
        if repr(nearest := float(text)) == text:
            return True
        exact = Decimal(text)
    except (ValueError, InvalidOperation):
        return False
    digits = len(bytes(exact.as_tuple().digits).rstrip(b"\0"))
    return exact in (Decimal(repr(nearest)), Decimal(f"{nearest:.{max(digits - 1, 0)}e}"))
