"""The options of `read_json`, and of COPY FROM a JSON file."""

import codecs
import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from nunatak_sql.errors import ProgrammingError
from nunatak_sql.types import SqlType

_ALIASES = {"date_format": "dateformat", "timestamp_format": "timestampformat"}
_FORMATS = ("auto", "array", "newline_delimited", "unstructured")
_UNLIMITED = ("sample_size", "maximum_sample_files", "maximum_depth", "map_inference_threshold")


@dataclass(frozen=True, slots=True)
class Options:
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


def read_options(given: Mapping[str, Any]) -> Options:
    values = {}
    for name, value in given.items():
        name = _ALIASES.get(name, name)
        if name == "array":
            name, value = "format", "array" if _flag(name, value) else "auto"
        values[name] = _checked(name, value)
    return Options(**values)


def _checked(name: str, value: Any) -> Any:
    match name:
        case "format":
            format = str(value).lower()
            if format not in (*_FORMATS, "nd"):
                raise _refusal(name, f"one of {', '.join(_FORMATS)}", value)
            return "newline_delimited" if format == "nd" else format
        case "columns":
            return _columns(value)
        case "records" if str(value).lower() == "auto":
            return None
        case "records" | "auto_detect" | "ignore_errors" | "ignore_unknown_keys":
            return _flag(name, value)
        case "dateformat" | "timestampformat":
            if isinstance(value, str) and value.lower() == "iso":
                return "iso"
            if not isinstance(value, str) or "%" not in value:
                raise _refusal(name, "a format such as '%d/%m/%Y', or 'iso'", value)
            return value
        case "encoding":
            try:
                "".encode(value)
            except (LookupError, TypeError, ValueError):
                raise _refusal(name, "an encoding such as 'windows-1252'", value) from None
            return codecs.lookup(value).name
        case "field_appearance_threshold":
            if value is None or isinstance(value, str | list | dict) or not 0 <= value <= 1:
                raise _refusal(name, "a number from 0 to 1", value)
            return float(value)
        case _ if name in (*_UNLIMITED, "maximum_object_size"):
            least = 0 if name in ("maximum_depth", "map_inference_threshold") else 1
            if type(value) is not int or (value < least and value != -1):
                raise _refusal(name, f"a whole number from {least}, or -1 for no limit", value)
            return sys.maxsize if value == -1 else value
    known = ", ".join(sorted(field.name for field in fields(Options)))
    raise ProgrammingError(f'JSON has no option "{name}". Its options are {known}.')


def _flag(name: str, value: Any) -> bool:
    if (word := str(value).lower()) not in ("true", "false", "1", "0"):
        raise _refusal(name, "true or false", value)
    return word in ("true", "1")


def _columns(value: Any) -> dict[str, SqlType]:
    from nunatak_sql.bind.types import bind_type
    from nunatak_sql.parse.statements import parse_type_name

    if not (isinstance(value, dict) and value and all(type(t) is str for t in value.values())):
        raise _refusal("columns", "names and types, such as {id: 'BIGINT'}", value)
    return {str(name): bind_type(parse_type_name(text)) for name, text in value.items()}


def _refusal(name: str, wanted: str, value: Any) -> ProgrammingError:
    return ProgrammingError(f"The option {name} takes {wanted}, not {value!r}.")
