"""Dates and times. Each notation is a pattern whose parts are put in ISO order for Arrow."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.files.csv.options import CsvOptions
from nunatak.files.csv.strings import any_match
from nunatak_sql import types
from nunatak_sql.arrow import physical_type
from nunatak_sql.errors import BindError
from nunatak_sql.types import Kind, SqlType

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    name[:length]: f"{number:02}" for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)
}
_DAY, _MONTH, _YEAR = r"(?P<d>\d\d?)", r"(?P<m>\d\d?)", r"(?P<y>\d{4}|\d\d)"
_NAME, _ZONE = r"(?P<b>[a-z]{3,9})", r"(?P<z>z|utc|gmt|[-+]\d\d(?::?\d\d)?)"
_CLOCK = (
    r"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d{1,9}))?)?[ \x{202f}]?(?P<p>[ap]m)?"
)
_THEN_CLOCK = rf"(?:(?:t|,? +){_CLOCK} ?{_ZONE}?)?"
_DIRECTIVES = {
    "Y": r"(?P<y>\d{4})",
    "y": r"(?P<y>\d\d)",
    "m": _MONTH,
    "d": _DAY,
    **dict.fromkeys("bB", _NAME),
    **dict.fromkeys("aA", "[a-z]{3,9}"),
    **dict.fromkeys("HI", r"(?P<H>\d\d?)"),
    "M": r"(?P<M>\d\d?)",
    "S": r"(?P<S>\d\d?)",
    **dict.fromkeys("fgn", r"(?P<f>\d{1,9})"),
    "p": "(?P<p>[ap]m)",
    **dict.fromkeys("zZ", _ZONE),
    "%": "%",
}


class Moments:
    """Dates, with or without a time of day."""

    def __init__(self, option: str, pattern: str, time_zone: str, is_iso: bool = False) -> None:
        self.option, self._pattern, self._time_zone = option, pattern, time_zone
        self._is_iso = is_iso

    def narrowest(self, texts: pa.Array) -> SqlType:
        if self._is_iso:
            for type in (types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ):
                if _cast(texts, type) is not None:
                    return type
        found = _Parts(texts, self._pattern)
        is_fine = any_match(found.part("f"), r"^\d{6}0*[1-9]")
        if found.has("z"):
            type = types.TIMESTAMPTZ_NS if is_fine else types.TIMESTAMPTZ
        elif found.has("H"):
            type = types.TIMESTAMP_NS if is_fine else types.TIMESTAMP
        else:
            type = types.DATE
        self._read(found, type, False)
        return type

    def read(self, texts: pa.Array, type: SqlType, is_declared: bool) -> pa.Array:
        if self._is_iso and (values := _cast(texts, type)) is not None:
            return values
        return self._read(_Parts(texts, self._pattern), type, is_declared)

    def _read(self, found: "_Parts", type: SqlType, is_declared: bool) -> pa.Array:
        arrow = physical_type(type)
        if type.kind is Kind.DATE:
            if found.has("H"):
                if not is_declared:
                    raise ValueError
                _join(found.date(), " ", found.clock(6, True)).cast(pa.timestamp("us"))
            return found.date().cast(arrow)
        local = _join(found.date(), " ", found.clock(9 if arrow.unit == "ns" else 6, is_declared))
        zone = pc.replace_substring_regex(found.part("z"), "(?i)^(z|utc|gmt)$", "Z")
        if not type.is_zoned:
            if any_match(zone, "[1-9]" if is_declared else "."):
                raise ValueError
            return local.cast(arrow)
        is_local = pc.equal(zone, "")
        zoned = pc.if_else(is_local, None, _join(local, zone)).cast(arrow)
        if zoned.null_count == local.null_count:
            return zoned
        if not is_declared:
            raise ValueError
        naive = pc.if_else(is_local, local, None).cast(pa.timestamp(arrow.unit))
        placed = pc.assume_timezone(naive, self._time_zone, ambiguous="latest")
        return pc.coalesce(zoned, placed.cast(arrow))


class Clocks:
    """Times of day."""

    option = ""

    def narrowest(self, texts: pa.Array) -> SqlType:
        self.read(texts, types.TIME, False)
        return types.TIME

    def read(self, texts: pa.Array, type: SqlType, is_declared: bool) -> pa.Array:
        clock = _Parts(texts, _CLOCK).clock(6, is_declared)
        return _join("1970-01-01 ", clock).cast(pa.timestamp("us")).cast(physical_type(type))


def moment_notations(options: CsvOptions, time_zone: str) -> list[Moments]:
    """Where a format that the user gave fits, it comes first and wins."""
    iso = rf"(?P<y>\d{{4}})[-/.]{_MONTH}[-/.]{_DAY}"
    notations = []
    if options.timestampformat:
        notations.append(Moments("", _pattern(options.timestampformat), time_zone))
    if options.dateformat:
        pattern = _pattern(options.dateformat)
        notations.append(Moments("", pattern + _THEN_CLOCK * ("<H>" not in pattern), time_zone))
    notations.append(Moments("", iso + _THEN_CLOCK, time_zone, is_iso=True))
    if options.dateformat:
        return notations
    # With points, the day always comes first, and "1.2.10" is a version.
    day_first = rf"(?:{_DAY}[-/]{_MONTH}[-/]{_YEAR})"
    dates = [
        ("%d/%m/%Y", day_first),
        ("%m/%d/%Y", rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}"),
        ("%y/%m/%d", r"(?P<y>\d\d)[-/](?P<m>\d\d)[-/](?P<d>\d\d)"),
        ("%d.%m.%Y", rf"{_DAY}\. ?{_MONTH}\. ?(?P<y>\d{{4}})"),
        ("%d.%m.%y", r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)"),
        ("%d %b %Y", rf"{_DAY}(?:st|nd|rd|th|\.)?[-/ ]?{_NAME}[.,]?[-/ ]?{_YEAR}"),
        ("%b %d, %Y", rf"{_NAME}\.?[- ]{_DAY}(?:st|nd|rd|th)?,?[- ](?P<y>\d{{4}})"),
    ]
    return notations + [Moments(name, date + _THEN_CLOCK, time_zone) for name, date in dates]


def format_like(order: str, text: str) -> str:
    """The option that reads `text` in this order.

    >>> format_like("%d/%m/%Y", "03-04-24 10:00")
    "dateformat='%d-%m-%y'"
    """
    if "-" in text[:3]:
        order = order.replace("/", "-")
    if not re.match(r"\d+\D\d+\D\d{4}", text):
        order = order.replace("%Y", "%y")
    return f"dateformat='{order}'"


def _pattern(format: str) -> str:
    """A format of strptime as a pattern."""

    def translated(piece: re.Match[str]) -> str:
        if piece[1] is None:
            return re.escape(piece[0]).replace("\\ ", " +")
        if piece[1] not in _DIRECTIVES:
            raise BindError(f"The date format {format!r} has {piece[0]}, which is not supported.")
        return _DIRECTIVES[piece[1]]

    pattern = re.sub(r"%-?(.?)|[^%]+", translated, format)
    groups = re.findall(r"\(\?P<(\w)>", pattern.replace("<b>", "<m>"))
    if len(set(groups)) < len(groups) or not set(groups) >= set("ym"):
        raise BindError(f"The date format {format!r} needs a year and a month, and no part twice.")
    return pattern


class _Parts:
    def __init__(self, texts: pa.Array, pattern: str) -> None:
        self._found = pc.extract_regex(texts, f"(?i)^(?:{pattern})$")
        if self._found.null_count > texts.null_count:
            raise ValueError
        self._parts = dict(zip(self._found.type.names, self._found.flatten(), strict=True))

    def part(self, name: str) -> pa.Array:
        if name in self._parts:
            return self._parts[name]
        return pc.if_else(self._found.is_valid(), "", None)

    def has(self, name: str) -> bool:
        return bool(pc.max(pc.binary_length(self.part(name))).as_py())

    def date(self) -> pa.Array:
        year, month = self.part("y"), self._padded("m")
        century = pc.if_else(pc.less(year, "69"), "20", "19")
        year = pc.if_else(pc.equal(pc.binary_length(year), 2), _join(century, year), year)
        if "b" in self._parts:
            places = pc.index_in(pc.ascii_lower(self.part("b")), pa.array(list(_MONTH_NUMBERS)))
            if places.null_count > year.null_count:
                raise ValueError
            month = pa.array(list(_MONTH_NUMBERS.values())).take(places)
        return _join(year, "-", month, "-", self._padded("d") if "d" in self._parts else "01")

    def clock(self, digits: int, may_cut: bool) -> pa.Array:
        hour, fraction = self._padded("H"), self.part("f")
        if self.has("p"):
            half, hours = pc.ascii_lower(self.part("p")), hour.cast(pa.int32())
            is_plain = pc.equal(half, "")
            if pc.any(pc.and_not(pc.greater(hours, 12), is_plain)).as_py():
                raise ValueError
            hours = pc.if_else(pc.equal(hours, 12), 0, hours)
            hours = pc.add(hours, pc.if_else(pc.equal(half, "pm"), 12, 0))
            hour = pc.if_else(is_plain, hour, pc.ascii_lpad(hours.cast(pa.string()), 2, "0"))
        if not may_cut and any_match(fraction, rf"^\d{{{digits}}}0*[1-9]"):
            raise ValueError
        fraction = pc.ascii_rpad(pc.utf8_slice_codeunits(fraction, 0, digits), 1, "0")
        return _join(hour, ":", self._padded("M"), ":", self._padded("S"), ".", fraction)

    def _padded(self, name: str) -> pa.Array:
        return pc.ascii_lpad(self.part(name), 2, "0")


def _join(*pieces: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def _cast(texts: pa.Array, type: SqlType) -> pa.Array | None:
    try:
        texts[:8].cast(physical_type(type))  # Arrow words an error for every value that fails
        return texts.cast(physical_type(type))
    except pa.ArrowInvalid:
        return None
