"""strftime."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions import calendar, zones
from nunatak.execution.expressions.calendar import DAY
from nunatak.execution.expressions.fragments import Context, pc
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.intervals import Integers
from nunatak.execution.expressions.numeric import over_numbers
from nunatak.execution.expressions.text_casts import offset_texts
from nunatak_sql import types
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions.time_formats import MONTHS, WEEKDAYS, format_pieces
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import SqlType


class _Moments:
    """The fields that a format may ask for."""

    def __init__(self, counts: Integers, type: SqlType, zone: str) -> None:
        self.zone = zone if type.is_zoned else ""
        if type == types.DATE:
            self.days, self.nanos, self.offsets = counts, 0 * counts, 0 * counts
            return
        scale = 1 if zones.local_type(type) == types.TIMESTAMP_NS else 1000
        clocks = zones.clocks_at(self.zone or "UTC", counts, 10**9 // scale)
        self.offsets = (clocks - counts) * scale // 10**9
        self.days, ticks = np.divmod(clocks, DAY * 1000 // scale)
        self.nanos = ticks * scale

    @cached_property
    def date(self) -> calendar.Civil:
        return calendar.civil(self.days)

    @property
    def hour(self) -> Integers:
        return self.nanos // (3600 * 10**9)

    @property
    def weekday(self) -> Integers:
        return calendar.weekday(self.days)

    @property
    def days_into_year(self) -> Integers:
        return self.days - calendar.month_start(self.date.year * 12)


def _iso_year(moments: _Moments) -> Integers:
    years = calendar.iso_year(moments.days)
    if years.min() < 0 or years.max() > 9999:
        raise NotSupportedError("%G is supported only for the years 0 to 9999.")
    return years


def _iso_week(moments: _Moments) -> Integers:
    return (moments.days - calendar.iso_year_start(calendar.iso_year(moments.days))) // 7 + 1


# The width that each number is padded to, and its value.
_NUMBERS: dict[str, tuple[int, Callable[[_Moments], Integers]]] = {
    "Y": (4, lambda m: m.date.year),
    "y": (2, lambda m: np.abs(m.date.year) % 100),
    "m": (2, lambda m: m.date.month),
    "d": (2, lambda m: m.date.day),
    "j": (3, lambda m: m.days_into_year + 1),
    "H": (2, lambda m: m.hour),
    "I": (2, lambda m: (m.hour + 11) % 12 + 1),
    "M": (2, lambda m: m.nanos // (60 * 10**9) % 60),
    "S": (2, lambda m: m.nanos // 10**9 % 60),
    "g": (3, lambda m: m.nanos // 10**6 % 1000),
    "f": (6, lambda m: m.nanos // 1000 % 10**6),
    "n": (9, lambda m: m.nanos % 10**9),
    "u": (1, lambda m: m.weekday + 1),
    "w": (1, lambda m: (m.weekday + 1) % 7),
    "U": (2, lambda m: (m.days_into_year + 7 - (m.weekday + 1) % 7) // 7),
    "W": (2, lambda m: (m.days_into_year + 7 - m.weekday) // 7),
    "G": (4, _iso_year),
    "V": (2, _iso_week),
}
_WORDS: dict[str, tuple[Sequence[str], Callable[[_Moments], Integers]]] = {
    "A": (WEEKDAYS, lambda m: m.weekday),
    "a": ([name[:3] for name in WEEKDAYS], lambda m: m.weekday),
    "B": (MONTHS, lambda m: m.date.month - 1),
    "b": ([name[:3] for name in MONTHS], lambda m: m.date.month - 1),
    "p": (("AM", "PM"), lambda m: m.hour // 12),
}


@cache
def _numerals(width: int) -> pa.Array:
    return pa.array([str(number).zfill(width) for number in range(10**width)])


def _padded(numbers: Integers, width: int) -> pa.Array:
    if width <= 4 and numbers.min() >= 0 and numbers.max() < 10**width:
        return _numerals(width).take(numbers)
    digits = pa.array(numbers).cast(pa.string())
    return pc.if_else(numbers < 0, digits, pc.ascii_lpad(digits, width, "0"))


def _piece(piece: str, moments: _Moments) -> pa.Array | str:
    if piece[0] != "%":
        return piece
    if (letter := piece[-1]) in _NUMBERS:
        width, number = _NUMBERS[letter]
        return _padded(number(moments), 1 if "-" in piece else width)
    if letter in _WORDS:
        words, position = _WORDS[letter]
        return pa.array(words).take(position(moments))
    if letter == "z":
        return offset_texts(moments.offsets)
    return moments.zone if letter == "Z" else "%"


def _write(type: SqlType, zone: str, format: str, counts: Integers) -> pa.Array:
    moments = _Moments(counts, type, zone)
    parts = (_piece(piece, moments) for piece in format_pieces(format))
    return pc.binary_join_element_wise(*parts, pa.repeat("", len(counts)))


def _strftime(context: Context, call: Call) -> Expr:
    value, format = call.args
    write = partial(_write, value.type, context.time_zone)
    if isinstance(format, Literal) and format.value is not None:
        key = format_pieces(format.value)
        return over_numbers("strftime", partial(write, format.value), call.type, value, key=key)

    def write_each(counts: Integers, formats: pa.Array) -> pa.Array:
        texts = pa.nulls(len(counts), pa.string())
        for each in formats.unique():
            rows = pc.equal(formats, each)
            texts = pc.replace_with_mask(texts, rows, write(each.as_py(), counts[np.asarray(rows)]))
        return texts

    return over_numbers("strftime", write_each, call.type, value, format)


SCALARS: dict[str, Implementation] = {"strftime": _strftime}
