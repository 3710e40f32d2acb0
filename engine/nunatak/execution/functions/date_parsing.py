"""strptime, by a regular expression for each format and arithmetic on what it captures."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions import calendar, zones
from nunatak.execution.expressions.calendar import DAY, SECOND, month_start, weekday
from nunatak.execution.expressions.fragments import Context, pc
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.intervals import Integers, integers
from nunatak.execution.expressions.numeric import by_text, over_numbers
from nunatak.execution.expressions.text_casts import OFFSET, SPACE, offset_seconds
from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.functions.signature import constant_text
from nunatak_sql.functions.time_formats import MONTHS, WEEKDAYS, format_pieces
from nunatak_sql.functions.time_zones import find_zone
from nunatak_sql.plan.expressions import Call, Expr

_Fields = dict[str, Any]

# The most digits of each number, and its least and greatest values.
_NUMBERS = {
    **dict.fromkeys("YG", (4, 0, 9999)),
    **dict.fromkeys("mI", (2, 1, 12)),
    **dict.fromkeys("MS", (2, 0, 59)),
    **dict.fromkeys("UW", (2, 0, 53)),
    "y": (2, 0, 99),
    "d": (2, 1, 31),
    "j": (3, 1, 366),
    "H": (2, 0, 23),
    "V": (2, 1, 53),
    "u": (1, 1, 7),
    "w": (1, 0, 6),
}
_FRACTIONS = {"g": 3, "f": 6, "n": 9}
_WORDS = {
    "A": [name.lower() for name in WEEKDAYS],
    "a": [name[:3].lower() for name in WEEKDAYS],
    "B": [name.lower() for name in MONTHS],
    "b": [name[:3].lower() for name in MONTHS],
    "p": ["am", "pm"],
}
_DIGITS = {letter: limits[0] for letter, limits in _NUMBERS.items()} | _FRACTIONS
_FIELD_OF = {"y": "Y", "B": "m", "b": "m", "I": "H", "g": "f", "n": "f"}
# The sets of fields that say which day it is without contradicting one another.
_WAYS_TO_A_DAY = tuple(map(set, ("Ymdw", "Yjw", "YUw", "YWw", "GVu")))


@lru_cache(maxsize=256)
def _pattern(format: str) -> str:
    pieces = format_pieces(format)
    letters = {_FIELD_OF.get(piece[-1], piece[-1]) for piece in pieces if piece[0] == "%"}
    named = letters & set().union(*_WAYS_TO_A_DAY)
    if not any(named <= way for way in _WAYS_TO_A_DAY) or (named & set("Vu") and "G" not in named):
        raise NotSupportedError(f'The format "{format}" mixes ways to name a day.')
    terms = (_term(i, *pair) for i, pair in enumerate(pairwise((*pieces, " "))))
    return f"^(?P<_>){SPACE}*{''.join(terms)}{SPACE}*$"


def _term(position: int, piece: str, following: str) -> str:
    if piece[0] != "%" or piece == "%%":
        if position == 0 and piece[0] in " \t\n\v\f\r":
            return "[^\\x00-\\x{10FFFF}]"  # DuckDB skips leading space, and then finds none.
        characters = piece.replace("%%", "%")
        return "".join(
            f"{SPACE}+" if c in " \t\n\v\f\r" else f"\\x{{{ord(c):X}}}" for c in characters
        )
    letter = piece[-1]
    if letter in _DIGITS:
        # A number takes all the digits that it can, and never gives one back.
        is_crowded = following[0].isdigit() or (following[0] == "%" and following[-1] in _DIGITS)
        body = rf"\d{{{_DIGITS[letter] if is_crowded else 1},{_DIGITS[letter]}}}"
    elif letter in _WORDS:
        body = "|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in _WORDS[letter])
    else:
        body = OFFSET if letter == "z" else r"[\w/+:-]+"
    return f"{SPACE + '*' if letter == 'Z' else ''}(?P<{letter}{position}>{body})"


def _fields(captured: pa.StructArray) -> tuple[_Fields, Any]:
    """The value of each field, and the rows in which all are in range."""
    fields: _Fields = {}
    valid = np.ones(len(captured), np.bool_)
    for group, texts in zip(captured.type, captured.flatten(), strict=True):
        letter, value = group.name[0], texts
        if letter in _NUMBERS:
            value = integers(texts.cast(pa.int64()))
            valid &= (value >= _NUMBERS[letter][1]) & (value <= _NUMBERS[letter][2])
            if letter == "y":
                value = value + np.where(value < 69, 2000, 1900)
        elif letter in _FRACTIONS:
            value = integers(pc.ascii_rpad(texts, 9, "0").cast(pa.int64()))
        elif letter in _WORDS:
            value = integers(pc.index_in(pc.ascii_lower(texts), pa.array(_WORDS[letter]))) + 1
        elif letter == "z":
            value = offset_seconds(texts)
        fields[_FIELD_OF.get(letter, letter)] = value
    return fields, valid


def _days(fields: _Fields) -> tuple[Integers, Any]:
    if "G" in fields:
        weeks, day = fields.get("V", 1) - 1, fields.get("u", 1) - 1
        return calendar.iso_year_start(fields["G"]) + weeks * 7 + day, True
    month = fields.get("Y", 1900) * 12 + fields.get("m", 1) - 1
    first = month_start(month)
    for letter, from_sunday in (("U", 1), ("W", 0)):
        if letter in fields:
            start = first - weekday(first) - from_sunday
            day = (fields["w"] + 6 + from_sunday) % 7 if "w" in fields else 0
            return start + 7 * (fields[letter] - (start >= first)) + day, True
    day = fields.get("d", 1)
    return first + fields.get("j", day) - 1, day <= calendar.month_length(month)


def _read(texts: pa.Array, format: str, call: Call, zone: str) -> pa.Array:
    """NULL where the text does not fit."""
    captured = pc.extract_regex(texts, _pattern(format))
    matched = np.asarray(captured.is_valid())
    fields, valid = _fields(captured.drop_null())
    days, exists = _days(fields)
    hour = fields.get("H", 0)
    if "p" in fields:
        valid &= hour <= 12
        hour = hour % 12 + 12 * (fields["p"] - 1)
    seconds = (hour * 60 + fields.get("M", 0)) * 60 + fields.get("S", 0) - fields.get("z", 0)
    counts = days * DAY + seconds * SECOND + np.zeros(len(valid), np.int64)
    nanos = fields.get("f", 0)
    if call.type == types.TIMESTAMP_NS:
        valid &= np.abs(counts // SECOND) < 2**63 // 10**9
        counts = counts * 1000 + nanos
    else:
        counts += (nanos + 500) // 1000
    if "Z" in fields:
        exists = True  # With a zone's name, DuckDB reads June 31 as July 1.
        if call.function == "try_strptime":
            valid &= by_text(fields["Z"], _is_zone) > 0
        counts[valid] = by_text(fields["Z"].filter(valid), zones.instants_at, counts[valid])
    elif "z" not in fields and call.type == types.TIMESTAMPTZ:
        counts = zones.instants_at(zone, counts)
    found = pa.array(counts, mask=~(valid & exists))
    return found.take(pa.array(np.cumsum(matched) - 1, mask=~matched))


def _is_zone(name: str) -> Any:
    try:
        return bool(find_zone(name))
    except DataError:
        return False


def _special(texts: pa.Array, call: Call) -> pa.Array:
    words = pc.ascii_lower(pc.ascii_trim_whitespace(texts))
    if pc.is_in(words, pa.array(["infinity", "-infinity"])).true_count:
        raise NotSupportedError("Infinite dates and timestamps are not supported.")
    is_epoch = pc.equal(words, "epoch")
    if is_epoch.true_count and call.function == "try_strptime":  # DuckDB makes it 1900
        raise NotSupportedError("try_strptime of the text 'epoch' is not supported.")
    return pc.if_else(is_epoch, 0, None)


def _parse(texts: pa.Array, formats: Sequence[str], call: Call, zone: str) -> pa.Array:
    results = _read(texts, formats[0], call, zone)
    for format in (*formats[1:], None):
        if results.null_count:
            rest = texts.filter(missing := results.is_null())
            more = _read(rest, format, call, zone) if format else _special(rest, call)
            results = pc.replace_with_mask(results, missing, more)
    if results.null_count and call.function == "strptime":
        shown = texts.filter(results.is_null())[0].as_py()[:80]
        raise DataError(f"""The text '{shown}' does not fit the format "{formats[0]}".""")
    return results


def _strptime(context: Context, call: Call) -> Expr:
    formats, zone = tuple(constant_text(arg, "format") for arg in call.args[1:]), context.time_zone
    key = tuple(map(_pattern, formats)), formats

    def parse(texts: pa.Array) -> pa.Array:
        return _parse(texts, formats, call, zone)

    return over_numbers(call.function, parse, call.type, call.args[0], key=key)


SCALARS: dict[str, Implementation] = dict.fromkeys(("strptime", "try_strptime"), _strptime)
