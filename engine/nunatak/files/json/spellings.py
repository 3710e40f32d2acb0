"""Dates, times and the other values that JSON holds in strings."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.files.json.options import JsonOptions
from nunatak.variants import tape
from nunatak_sql import arrow, types
from nunatak_sql.errors import DataError, ProgrammingError
from nunatak_sql.functions.conversion import convert
from nunatak_sql.types import SqlType

_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?"
_FINE_CLOCK = _CLOCK.replace("{1,6}", "{1,9}")
_OFFSET = r"(?:Z|[-+]\d\d(?::?\d\d)?)"
_YEAR_LAST = r"\d\d?-\d\d?-\d{4}"


@dataclass(frozen=True, slots=True)
class Spelling:
    """A way to read strings. With neither a pattern nor a format, it is SQL's cast."""

    type: SqlType
    pattern: str | None = None  # that each must match
    format: str | None = None  # of strptime

    def read(self, texts: pa.Array, zone: str, lenient: bool = False) -> pa.Array:
        if self.pattern is not None:
            fitting = arrow.matching(texts, self.pattern)
            if fitting.null_count > texts.null_count and not lenient:
                odd = texts.filter(fitting.is_null()).drop_null()[0].as_py()
                raise DataError(f"'{odd[:80]}' is not a {self.type} like the others.")
            texts = fitting
        if self.format:
            texts = _as_iso(texts, self.format, lenient)
        quick = pa.nulls(len(texts), arrow.physical_type(self.type))
        with suppress(pa.ArrowInvalid):  # such as February 30
            quick = _read_plain(texts, self.type, zone, quick)
        if quick.null_count == texts.null_count:
            return quick
        slow = partial(_read_one, self.type, zone, lenient)
        rest = pc.if_else(quick.is_null(), texts, None)
        return pc.coalesce(quick, arrow.by_distinct(slow, types.VARCHAR, self.type, rest))

    def fits(self, texts: pa.Array) -> bool:
        try:
            self.read(texts[:1], "UTC")
            self.read(texts, "UTC")
        except DataError:
            return False
        return True


def candidates(options: JsonOptions) -> list[Spelling]:
    """What a string may turn out to be, the preferred first."""
    dates = [Spelling(types.DATE, r"\d{4}-\d\d?-\d\d?")]
    if options.dateformat is None:
        dates += [Spelling(types.DATE, _YEAR_LAST, f) for f in ("%d-%m-%Y", "%m-%d-%Y")]
    elif options.dateformat != "iso":
        dates.insert(0, declared(types.DATE, options))
    moments = [
        Spelling(types.TIMESTAMP, f"{_DAY}(?:[ T]{_CLOCK}{_OFFSET}?)?"),
        Spelling(types.TIMESTAMP_NS, f"{_DAY}(?:[ T]{_FINE_CLOCK}{_OFFSET}?)?"),
    ]
    if options.timestampformat is None:
        formats = ("%d-%m-%Y %H:%M:%S", "%m-%d-%Y %H:%M:%S", "%m-%d-%Y %I:%M:%S %p")
        moments += [Spelling(types.TIMESTAMP, f"{_YEAR_LAST} .*", format) for format in formats]
    elif options.timestampformat != "iso":
        type = types.TIMESTAMPTZ if "%z" in options.timestampformat else types.TIMESTAMP
        moments.insert(0, declared(type, options))
    uuid = "-".join(f"[0-9a-fA-F]{{{count}}}" for count in (8, 4, 4, 4, 12))
    return [*dates, *moments, Spelling(types.TIME, _CLOCK), Spelling(types.UUID, uuid)]


def declared(type: SqlType, options: JsonOptions) -> Spelling:
    format = options.timestampformat if type.is_timestamp else None
    format = options.dateformat if type == types.DATE else format
    return Spelling(type, format=None if format == "iso" else format)


def _read_plain(texts: pa.Array, type: SqlType, zone: str, nulls: pa.Array) -> pa.Array:
    """The values that Arrow reads as SQL does, and NULL for the others."""
    if type == types.DATE:
        return arrow.matching(texts, _DAY).cast(nulls.type)
    if type == types.TIME:
        dated = pc.binary_join_element_wise("1970-01-01", arrow.matching(texts, _CLOCK), " ")
        return dated.cast(pa.timestamp("us")).cast(pa.int64()).cast(nulls.type)
    if type == types.UUID:
        digits = arrow.matching(pc.replace_substring(texts, "-", ""), "[0-9a-fA-F]{32}")
        data, offsets = tape.buffers(digits.fill_null("0" * 32))
        content = bytes.fromhex(data[offsets[0] : offsets[-1]].tobytes().decode())
        uuids = pa.Array.from_buffers(pa.binary(16), len(texts), [None, pa.py_buffer(content)])
        return arrow.conform(pc.if_else(digits.is_valid(), uuids, None), nulls.type)
    if not type.is_timestamp:
        return nulls
    unit = nulls.type.unit
    clock = _FINE_CLOCK if unit == "ns" else _CLOCK
    # Unlike a cast, DuckDB's reader gives a TIMESTAMP with an offset in UTC.
    stated = arrow.matching(texts, f"{_DAY}[ T]{clock}{_OFFSET}").cast(pa.timestamp(unit, "UTC"))
    if stated.null_count > texts.null_count and (zone == "UTC" or not type.is_zoned):
        local = arrow.matching(texts, f"{_DAY}(?:[ T]{clock})?").cast(pa.timestamp(unit))
        stated = pc.coalesce(stated, local.cast(stated.type))
    return stated.cast(nulls.type)


def _read_one(type: SqlType, zone: str, lenient: bool, text: str | None) -> Any:
    if type.is_timestamp and not type.is_zoned:
        zoned = types.TIMESTAMPTZ if type == types.TIMESTAMP else types.TIMESTAMPTZ_NS
        with suppress(DataError):
            return convert(text, types.VARCHAR, zoned, "UTC")
    return convert(text, types.VARCHAR, type, zone, lenient)


def _as_iso(texts: pa.Array, format: str, lenient: bool) -> pa.Array:
    def respell(text: str | None) -> str | None:
        try:
            return None if text is None else datetime.strptime(text, format).isoformat()
        except (ValueError, re.error) as error:
            if isinstance(error, re.error) or "in format" in str(error):
                raise ProgrammingError(f"JSON cannot be read with the format '{format}'.") from None
            if lenient:
                return None
            raise DataError(f"'{str(text)[:80]}' does not fit the format '{format}'.") from None

    format = format.replace("%-", "%").replace("%g", "%f")
    return arrow.by_distinct(respell, types.VARCHAR, types.VARCHAR, texts)
