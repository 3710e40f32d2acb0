"""The options of `read_json`, and of COPY FROM a JSON file."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from nunatak.files.options import Options
from nunatak_sql.types import SqlType

_FORMATS = ("auto", "array", "newline_delimited", "nd", "unstructured")
_SWITCHES = ("records", "auto_detect", "ignore_errors", "ignore_unknown_keys")
_LEAST_LIMITS = {
    "sample_size": 1,
    "maximum_sample_files": 1,
    "maximum_depth": 0,
    "maximum_object_size": 1,
    "map_inference_threshold": 0,
}


@dataclass(frozen=True, slots=True)
class JsonOptions:
    """None leaves the choice to the reader."""

    format: str = "auto"
    columns: Mapping[str, SqlType] | None = None
    records: bool | None = None
    auto_detect: bool = True
    sample_size: int | None = None
    maximum_sample_files: int = 32
    maximum_depth: int = sys.maxsize
    maximum_object_size: int = 128 * 2**20
    map_inference_threshold: int = 200
    field_appearance_threshold: float = 0.1
    dateformat: str | None = None
    timestampformat: str | None = None
    encoding: str | None = None
    ignore_errors: bool = False
    ignore_unknown_keys: bool = False


def read_options(given: Mapping[str, Any]) -> JsonOptions:
    options = Options(given, "JSON")
    options.alias("dateformat", "date_format")
    options.alias("timestampformat", "timestamp_format")
    if str(given.get("records")).lower() == "auto":
        options.take("records")
    limits = {name: options.limit(name, least) for name, least in _LEAST_LIMITS.items()}
    values: dict[str, Any] = {
        **{name: sys.maxsize if limit == -1 else limit for name, limit in limits.items()},
        **{name: options.switch(name) for name in _SWITCHES},
        **{name: _time_format(options, name) for name in ("dateformat", "timestampformat")},
        "format": _format(options),
        "columns": options.columns("columns"),
        "encoding": options.encoding("encoding"),
        "field_appearance_threshold": _share(options, "field_appearance_threshold"),
    }
    options.finish()
    return JsonOptions(**{name: value for name, value in values.items() if value is not None})


def _format(options: Options) -> str | None:
    """Of `format` and `array`, the later one counts."""
    order = [name for name in options.rest if name in ("format", "array")]
    format, is_array = options.choice("format", _FORMATS), options.switch("array")
    if order[-1:] == ["array"]:
        return "array" if is_array else "auto"
    return "newline_delimited" if format == "nd" else format


def _time_format(options: Options, name: str) -> str | None:
    text = options.text(name)
    if text is None or "%" in text:
        return text
    if text.lower() != "iso":
        raise options.misfit(name, "a format such as '%d/%m/%Y', or 'iso'", text)
    return "iso"


def _share(options: Options, name: str) -> float | None:
    if (value := options.take(name)) is None:
        return None
    if not isinstance(value, int | float | Decimal) or not 0 <= value <= 1:
        raise options.misfit(name, "a number from 0 to 1", value)
    return float(value)
