"""Arrow values as text, a column at a time."""

import json
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.terminal import UNPRINTABLE
from nunatak_sql.arrow import WkbType
from nunatak_sql.errors import DataError, NotSupportedError

_MAX_DAYS = 30_000 * 365  # a little further on, Arrow prints a wrong year
_SHORT_ESCAPES = str.maketrans({"\b": "\\b", "\f": "\\f"})
_FLOAT_EDITS = ((r"^(-?\d+)$", r"\1.0"),)
_TIME_EDITS = (
    (r"Z$", "+0000"),
    (r"(\.\d*[1-9])0*|\.0+", r"\1"),
    (r"([+-]\d\d)(\d\d)$", r"\1:\2"),
)


def as_text(array: pa.Array) -> pa.Array:
    """Each value as SQL would read it back, with nested ones as JSON. NULL stays NULL."""
    type = array.type
    if isinstance(type, pa.UuidType):
        return _each(array, str)
    if isinstance(type, WkbType):
        return _shape_text(array.storage)
    if isinstance(type, pa.BaseExtensionType):
        return as_text(array.storage)
    if pa.types.is_nested(type):
        return pc.if_else(array.is_valid(), as_json(array), None)
    if pa.types.is_binary(type) or pa.types.is_large_binary(type):
        return _each(array, _blob_text)
    if pa.types.is_interval(type):
        return _each(array, _interval_text)
    if pa.types.is_decimal(type) and type.scale > 6:  # where Arrow would write 1E-7
        return _each(array, "{:f}".format)
    if pa.types.is_date(type) or (pa.types.is_timestamp(type) and type.unit == "us"):
        _check_calendar(array)
    text = array.cast(pa.string())
    edits = _FLOAT_EDITS if pa.types.is_floating(array.type) else ()
    for pattern, replacement in _TIME_EDITS if pa.types.is_temporal(array.type) else edits:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def is_number(type: pa.DataType) -> bool:
    return any(
        test(type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    )


def _shape_text(wkb: pa.Array) -> pa.Array:
    from nunatak.shapes import Shapes, as_wkt

    try:
        return as_wkt(Shapes(wkb))
    except (NotSupportedError, DataError):  # without the extra, or broken: the bytes still show
        return as_text(wkb)


def _check_calendar(array: pa.Array) -> None:
    is_date = pa.types.is_date(array.type)
    limit = _MAX_DAYS if is_date else _MAX_DAYS * 86_400 * 10**6
    extremes = pc.min_max(array.view(pa.int32() if is_date else pa.int64())).as_py()
    if any(abs(ticks or 0) > limit for ticks in extremes.values()):
        raise DataError("A date is too far away to be written as text. Cast it to VARCHAR.")


def as_json(array: pa.Array) -> pa.Array:
    """Each value as JSON text. Numbers keep every digit; NaN and infinities become strings."""
    type = array.type
    if isinstance(type, pa.JsonType):
        text = array.storage.cast(pa.string())
        if pc.match_substring_regex(text, UNPRINTABLE).true_count:
            text = _each(text, _one_line)
    elif pa.types.is_struct(type):
        members = json_objects([field.name for field in type], array.flatten())
        text = pc.if_else(array.is_valid(), members, None)
    elif pa.types.is_map(type):
        entries = array.cast(pa.list_(pa.struct([type.key_field, type.item_field])))
        keys, values = entries.flatten().flatten()
        pairs = _concat(_each(as_text(keys), json_string), ": ", as_json(values))
        text = _enclose("{", entries, pairs, "}")
    elif pa.types.is_nested(type):
        text = _enclose("[", array, as_json(array.flatten()), "]")
    elif pa.types.is_floating(type):
        text = as_text(array)
        text = pc.if_else(pc.is_finite(array), text, _concat('"', text, '"'))
    elif pa.types.is_integer(type) or pa.types.is_decimal(type) or pa.types.is_boolean(type):
        text = as_text(array)
    else:
        text = _quote(as_text(array))
    return text.fill_null("null")


def json_objects(names: list[str], columns: list[pa.Array]) -> pa.Array:
    parts: list[Any] = []
    for name, column in zip(names, columns, strict=True):
        parts += [f"{', ' if parts else '{'}{json_string(name)}: ", as_json(column)]
    return _concat(*parts, "}")


def json_string(text: str) -> str:
    return _escape(json.dumps(text, ensure_ascii=False))


def _escape(document: str) -> str:
    return re.sub(UNPRINTABLE, lambda match: f"\\u{ord(match[0]):04x}", document)


def _one_line(document: str) -> str:
    # Valid JSON has raw tabs and line breaks only between its tokens.
    return _escape(re.sub("[\t\r\n]", " ", document))


def _quote(text: pa.Array) -> pa.Array:
    if (is_special := pc.match_substring_regex(text, f'["\\\\]|{UNPRINTABLE}')).true_count:
        special = text.filter(is_special)
        for character in '\\"\n\r\t':
            special = pc.replace_substring(special, character, json.dumps(character)[1:-1])
        if pc.match_substring_regex(special, UNPRINTABLE).true_count:
            special = _each(special, lambda value: _escape(value.translate(_SHORT_ESCAPES)))
        text = pc.replace_with_mask(text, is_special, special)
    return _concat('"', text, '"')


def _enclose(opening: str, lists: pa.Array, items: pa.Array, closing: str) -> pa.Array:
    ends = pc.cumulative_sum(pc.list_value_length(lists).fill_null(0)).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    grouped = pa.ListArray.from_arrays(offsets, items, mask=lists.is_null())
    return _concat(opening, pc.binary_join(grouped, ", "), closing)


def _concat(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _each(array: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if v is None else spell(v) for v in array.to_pylist()], pa.string())


_BYTES = [chr(b) if 32 <= b < 127 and chr(b) not in "\\'\"" else f"\\x{b:02X}" for b in range(256)]


def _blob_text(value: bytes) -> str:
    return "".join([_BYTES[byte] for byte in value])


def _interval_text(value: pa.MonthDayNano) -> str:
    years = int(value.months / 12)
    counts = (("year", years), ("month", value.months - 12 * years), ("day", value.days))
    parts = [f"{count} {unit}{'s' * (abs(count) != 1)}" for unit, count in counts if count]
    if value.nanoseconds or not parts:
        seconds, fraction = divmod(abs(value.nanoseconds), 10**9)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        decimals = f".{fraction:09}".rstrip("0") if fraction else ""
        parts.append(f"{'-' * (value.nanoseconds < 0)}{clock}{decimals}")
    return " ".join(parts)
