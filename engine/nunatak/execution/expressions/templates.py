"""The templates of `format` and `printf`, with the meaning that DuckDB gives them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import Any

from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.limits import check_limit
from nunatak_sql.records import record

MAX_WIDTH = 10_000

_BRACES = re.compile(r"\{\{|\}\}|\{(\d*)(?::((?:[^{}]|\{\d*\})*))?\}|[^{}]+", re.ASCII)
_SPEC = re.compile(
    r"""(?:(?P<fill>[\x00-\x7f])?(?P<align>[<>=^]))?
    (?:(?P<sign>[-+ ])|(?P<thousands>[,_']|t[\x00-\x7f]))?(?P<alternate>\#)?(?P<zero>0)?
    (?P<width>\d+|\{\d*\})?(?:\.(?P<precision>\d+|\{\d*\}))?(?P<type>.)?""",
    re.ASCII | re.VERBOSE | re.DOTALL,
)
_PERCENT = re.compile(
    r"""%%|[^%]+|%(?:(?P<index>\d+)\$)?(?P<flags>[-+ \#0,_']*)(?P<width>\d+|\*)?
    (?:\.(?P<precision>\d+|\*|))?(?P<size>hh|ll|[hljztL])?(?P<type>.)""",
    re.ASCII | re.VERBOSE | re.DOTALL,
)
_SIZES = {"hh": 8, "h": 16}


@record(slots=True)
class Field:
    index: int
    type: str = ""
    fill: str = " "
    align: str = ""
    sign: str = ""
    thousands: str = ""
    alternate: bool = False
    width: int = 0
    precision: int | None = None
    width_from: int | None = None  # the argument that gives it
    precision_from: int | None = None
    bits: int | None = None  # printf's integers wrap to this many; None in `format`


Template = tuple[str | Field, ...]


class _Numbering:
    def __init__(self) -> None:
        self._next = count()
        self._styles: set[bool] = set()

    def take(self, written: str | None, first: int = 0) -> int:
        self._styles.add(not written)
        if len(self._styles) > 1:
            raise DataError("A template numbers all of its arguments, or none.")
        return _number(written) - first if written else next(self._next)


def _number(digits: str) -> int:
    return int(digits.lstrip("0")[:18] or 0)


def _matches(pattern: re.Pattern[str], template: str) -> list[re.Match[str]]:
    matches, at = [], 0
    while at < len(template):
        if not (match := pattern.match(template, at)):
            raise DataError(f"The template is malformed at '{template[at : at + 80]}'.")
        matches.append(match)
        at = match.end()
    return matches


@lru_cache(maxsize=256)
def parse_format(template: str) -> Template:
    numbering = _Numbering()
    return tuple(
        _format_field(numbering.take(match[1]), match[2] or "", numbering)
        if match[1] is not None
        else match[0][0]
        if match[0] in ("{{", "}}")
        else match[0]
        for match in _matches(_BRACES, template)
    )


def _format_field(index: int, text: str, numbering: _Numbering) -> Field:
    if not (spec := _SPEC.fullmatch(text)):
        raise DataError(f"'{text[:80]}' does not say how to format a value.")
    sizes: dict[str, Any] = {}
    for name in ("width", "precision"):
        if spec[name] and spec[name].isdigit():
            sizes[name] = _number(spec[name])
        elif spec[name]:
            sizes[f"{name}_from"] = numbering.take(spec[name][1:-1])
    fill, align = ("0", "=") if spec["zero"] else (spec["fill"] or " ", spec["align"] or "")
    thousands, is_alternate = (spec["thousands"] or "")[-1:], bool(spec["alternate"])
    type, sign = spec["type"] or "", spec["sign"] or ""
    return Field(index, type, fill, align, sign, thousands, is_alternate, **sizes)


@lru_cache(maxsize=256)
def parse_printf(template: str) -> Template:
    numbering = _Numbering()
    return tuple(
        _printf_field(match, numbering) if match["type"] else match[0].replace("%%", "%")
        for match in _matches(_PERCENT, template)
    )


def _printf_field(spec: re.Match[str], numbering: _Numbering) -> Field:
    flags = spec["flags"]
    sizes: dict[str, Any] = {}
    for name in ("width", "precision"):
        if spec[name] == "*":
            sizes[f"{name}_from"] = numbering.take(None)
        elif spec[name] is not None:
            sizes[name] = _number(spec[name])
    thousands = re.sub("[^,_']", "", flags)[-1:]
    if spec["precision"] == "" and spec["type"] in "diu":
        thousands = "."
    return Field(
        numbering.take(spec["index"], first=1),
        spec["type"],
        fill="0" if "0" in flags else " ",
        align="<" if "-" in flags else ">",
        sign=re.sub("[^+ ]", "", flags)[-1:],
        thousands=thousands,
        alternate="#" in flags,
        bits=_SIZES.get(spec["size"], 64 if spec["size"] else 0),
        **sizes,
    )


def fill(template: Template, values: Sequence[Any], bits: Sequence[int]) -> str:
    """`bits` is the size of each value that is an integer."""
    return "".join(
        [part if isinstance(part, str) else _write(part, values, bits) for part in template]
    )


def _argument(values: Sequence[Any], index: int) -> Any:
    if not 0 <= index < len(values):
        raise DataError(f"The template asks for argument {index + 1} of {len(values)}.")
    return values[index]


def _size(values: Sequence[Any], index: int) -> int:
    size = _argument(values, index)
    if type(size) is not int or size < 0:
        raise DataError(f"A width or a precision must be an integer from 0, not '{size}'.")
    return size


def _write(field: Field, values: Sequence[Any], bits: Sequence[int]) -> str:
    if field.width_from is not None:
        width = _argument(values, field.width_from)
        if field.bits is not None and type(width) is int and width < 0:
            return _write(replace(field, width=-width, width_from=None, align="<"), values, bits)
        field = replace(field, width=_size(values, field.width_from))
    if field.precision_from is not None:
        field = replace(field, precision=_size(values, field.precision_from))
    check_limit(max(field.width, field.precision or 0), MAX_WIDTH, "characters in one field")
    value = _argument(values, field.index)
    if field.bits is not None:
        field, value = _as_printf_takes(field, value, bits[field.index])
    elif isinstance(value, bool):
        if field.sign or field.precision is not None:
            raise DataError("A BOOLEAN in a template takes no sign and no precision.")
        if not field.type:
            return _pad(_as_word(field), "", str(value).lower(), "<")
    if isinstance(value, str):
        return _write_text(field, value)
    return _write_float(field, value) if isinstance(value, float) else _write_integer(field, value)


def _as_printf_takes(field: Field, value: Any, bits: int) -> tuple[Field, Any]:
    if isinstance(value, str):
        return replace(field, fill=" ", sign="", alternate=False, thousands=""), value
    if field.type == "c" and not isinstance(value, float):
        if not 0 <= value < 128 or field != Field(field.index, "c", align=">", bits=0):
            raise NotSupportedError("%c takes only the code of an ASCII character, and no flags.")
        return Field(field.index), chr(value)
    if isinstance(value, bool) and field.type == "s":
        align = "<" if field.fill == "0" else field.align
        return replace(field, align=align, sign="", alternate=False), str(value).lower()
    if field.fill == "0":
        field = replace(field, align="=")
    if isinstance(value, float):
        return field, value
    if field.bits or field.type not in "di":
        bits = field.bits or bits
        value %= 2**bits
        if field.type in "di" and value >= 2 ** (bits - 1):
            value -= 2**bits
    value = int(value)
    type = "d" if field.type in "iu" else field.type
    return replace(field, type=type, alternate=field.alternate and value != 0), value


def _pad(field: Field, prefix: str, body: str, default: str = ">") -> str:
    if (missing := field.width - len(prefix) - len(body)) <= 0:
        return prefix + body
    align = field.align or default
    if align == "=":
        return prefix + field.fill * missing + body
    before = {"<": 0, ">": missing, "^": missing // 2}[align]
    return field.fill * before + prefix + body + field.fill * (missing - before)


def _as_word(field: Field) -> Field:
    """A word such as `true` or `nan` is padded after its end, even with zeros."""
    return replace(field, align="<") if field.align == "=" else field


def _wrong_type(field: Field, kind: str) -> DataError:
    return DataError(f"The template's type '{field.type}' does not fit {kind}.")


def _write_text(field: Field, text: str) -> str:
    if field.type not in ("", "s"):
        raise _wrong_type(field, "text")
    if field.sign or field.alternate or field.align == "=":
        raise DataError("A sign, '#' or padding with zeros in a template needs a number.")
    return _pad(field, "", text[: field.precision], "<")


def _sign(field: Field, is_negative: bool) -> str:
    return "-" if is_negative else field.sign.strip("-")


def _grouped(digits: str, separator: str) -> str:
    return f"{int(digits):,}".replace(",", separator) if separator else digits


def _write_integer(field: Field, number: int) -> str:
    if field.precision is not None and field.bits is None:
        raise DataError("An integer in a template takes no precision.")
    prefix = _sign(field, number < 0)
    least = 0 if field.align == "=" else field.precision or 0
    if field.thousands:
        return _pad(field, prefix, _grouped(str(abs(number)), field.thousands).rjust(least, "0"))
    if field.type not in ("", "d", "n", "l", "L", "x", "X", "o", "b", "B"):
        raise _wrong_type(field, "an integer")
    digits = format(abs(number), field.type.replace("B", "b").strip("nlL"))
    if field.alternate and field.type in ("x", "X", "b", "B"):
        prefix += f"0{field.type}"
    elif field.alternate and field.type == "o" and number and (field.precision or 0) <= len(digits):
        prefix += "0"
    return _pad(field, prefix, digits.zfill(least))


def _write_float(field: Field, number: float) -> str:
    type, precision = field.type, field.precision
    if type not in ("", *"eEfFgGaAnlL"):
        raise _wrong_type(field, "a DOUBLE")
    if field.alternate or type in (*"aAnlL",) or (precision == 0 and type in ("", "g", "G")):
        raise NotSupportedError(
            "A template for a DOUBLE with '#', the types a, n or l, or no significant digits."
        )
    size, sign = abs(number), _sign(field, math.copysign(1, number) < 0)
    if not math.isfinite(size):
        return _pad(_as_word(field), sign, format(size, type), "<")
    if type:
        body = format(size, f".{6 if precision is None else precision}{type}")
    else:
        body = repr(size) if precision is None else _significant(size, precision)
    whole, point, fraction = body.partition(".")
    if whole.isdigit():
        whole = _grouped(whole, field.thousands)
    return _pad(
        field, sign, whole + ("," if point and field.thousands == "." else point) + fraction
    )


def _significant(size: float, digits: int) -> str:
    text = format(size, f"#.{digits}g").replace(".e", "e")
    if size > 0 and text.startswith("0."):
        text = text.rstrip("0")
    return f"{text}0" if text.endswith(".") else text
