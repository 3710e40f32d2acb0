"""Number literals, and the casts of constants that are simple enough to do while binding."""

from __future__ import annotations

import datetime as dt
import math
import re
import struct
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from nunatak_sql import types
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions.text_input import parse_interval
from nunatak_sql.plan.expressions import Literal
from nunatak_sql.types import INTEGER_RANGES, MAX_PRECISION, VECTOR_ELEMENTS, Kind, SqlType

EXACT = Context(prec=2 * MAX_PRECISION + 4, rounding=ROUND_HALF_UP)
MICROS_PER_DAY = 86_400_000_000

_EPOCH = dt.datetime(1970, 1, 1)
_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?", re.ASCII)
_PLAIN_NUMBER = re.compile(r"-?\d{1,38}(\.\d{1,38})?", re.ASCII)


def integer_literal(value: int) -> Literal:
    """An integer as the SQL text would give it: of the first type that holds it."""
    for type in (types.INTEGER, types.BIGINT, types.HUGEINT):
        if fits(value, type):
            return Literal(value, type, untyped=True)
    if -(2**127) <= value < 2**128:  # DuckDB keeps these exact
        raise NotSupportedError("An integer of 39 digits is not supported.")
    return Literal(float(Decimal(value)), types.DOUBLE)


def decimal_literal(value: Decimal) -> Literal:
    _, digits, exponent = value.as_tuple()
    if isinstance(exponent, int):
        scale = max(-exponent, 0)
        precision = max(len(digits) + exponent, 0) + scale
        if precision <= MAX_PRECISION:
            return Literal(rescale(value, scale), types.decimal(precision, scale))
    return Literal(math.nan if value.is_nan() else float(value), types.DOUBLE)


def number_literal(text: str) -> Literal:
    """A number of the SQL text.

    >>> [number_literal(text).type for text in ("7", "0.50", "1e3")]
    [INTEGER, DECIMAL(3,2), DOUBLE]
    """
    text = text.replace("_", "")
    whole, point, fraction = text.lstrip("-").partition(".")
    most_digits = MAX_PRECISION if point else MAX_PRECISION + 1
    if "e" in text.lower() or len(whole.lstrip("0") + fraction) > most_digits:
        return Literal(float(text), types.DOUBLE)
    if not point:
        return integer_literal(int(Decimal(text)))
    type = types.decimal(min(len(whole + fraction), MAX_PRECISION), len(fraction))
    return Literal(rescale(Decimal(text), type.scale), type)


def rescale(value: Decimal | int, scale: int) -> Decimal:
    """Rounded half away from zero to `scale` digits, and never a negative zero."""
    return EXACT.plus(EXACT.quantize(Decimal(value), Decimal(1).scaleb(-scale)))


def type_range(type: SqlType) -> tuple[Any, Any]:
    """The least and greatest values of an integer or decimal type."""
    if type.kind is not Kind.DECIMAL:
        return INTEGER_RANGES[type.kind]
    greatest = Decimal((0, (9,) * type.precision, -type.scale))
    return greatest.copy_negate(), greatest


def fits(value: Decimal | int, type: SqlType) -> bool:
    low, high = type_range(type)
    return bool(low <= value <= high)


def is_exact_number(type: SqlType) -> bool:
    return type.is_integer or type.kind is Kind.DECIMAL


def fold_cast(literal: Literal, target: SqlType) -> Literal | None:
    """The cast's result; None where it fails, or is left to the engine."""
    if literal.value is None:
        return Literal(None, target)
    value = _convert(literal.value, literal.type, target)
    return None if value is None else Literal(value, target)


def _convert(value: Any, source: SqlType, target: SqlType) -> Any:
    if source == target:
        return value
    if source.kind is Kind.VARCHAR:
        return _from_text(value, target)
    if source.is_numeric and target.is_floating:
        return _to_floating(value, target)
    if is_exact_number(source) and is_exact_number(target):
        return _to_exact(value, target)
    if source.kind is Kind.DATE and target.kind is Kind.TIMESTAMP and abs(value) < 10**8:
        return value * MICROS_PER_DAY
    if source.is_list and target.is_list and target.length in (0, len(value)):
        if (
            source.element.kind in VECTOR_ELEMENTS
            and target.element.is_floating
            and None not in value
        ):
            return _all_to_floating(value, target.element)
        return _convert_all(value, [source.element] * len(value), [target.element] * len(value))
    if source.kind is Kind.STRUCT and source.names == target.names and source.origin is None:
        return _convert_all(value, list(source.children), list(target.children))
    return None


def _convert_all(values: Any, sources: list[SqlType], targets: list[SqlType]) -> Any:
    converted = tuple(
        None if value is None else _convert(value, source, target)
        for value, source, target in zip(values, sources, targets, strict=True)
    )
    return converted if converted.count(None) == values.count(None) else None


def _to_exact(value: Decimal | int, target: SqlType) -> Decimal | int | None:
    if isinstance(value, Decimal) or not target.is_integer:
        value = rescale(value, target.scale)
    if not fits(value, target):
        return None
    return int(value) if target.is_integer else value


def _to_floating(value: Any, target: SqlType) -> float | None:
    if target.kind is Kind.DOUBLE:
        return float(value)
    try:
        return float(struct.unpack("<f", struct.pack("<f", float(value)))[0])
    except OverflowError:
        return None


def _all_to_floating(values: tuple[Any, ...], target: SqlType) -> tuple[float, ...] | None:
    layout = f"<{len(values)}{'d' if target.kind is Kind.DOUBLE else 'f'}"
    try:
        return struct.unpack(layout, struct.pack(layout, *values))
    except OverflowError:
        return None


def _from_text(text: str, target: SqlType) -> Any:
    if target.is_numeric and _PLAIN_NUMBER.fullmatch(text):
        if target.is_floating:
            return _to_floating(text, target)
        return _to_exact(Decimal(text), target)
    try:
        if target.kind is Kind.INTERVAL:
            return parse_interval(text)
        if target.kind in (Kind.DATE, Kind.TIMESTAMP) and _ISO_TIMESTAMP.fullmatch(text):
            since = dt.datetime.fromisoformat(text) - _EPOCH
            return since.days if target.kind is Kind.DATE else since // dt.timedelta(microseconds=1)
    except ValueError:
        return None
    return None
