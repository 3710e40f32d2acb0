"""The options of `read_csv` and `COPY FROM`, under DuckDB's names."""

import codecs
from collections.abc import Callable, Mapping
from typing import Any

from nunatak_sql.bind.types import bind_type
from nunatak_sql.errors import BindError, NotSupportedError, suggestion
from nunatak_sql.parse.statements import parse_type_name
from nunatak_sql.records import record
from nunatak_sql.types import SqlType


@record(slots=True)
class Options:
    """None means that the file decides."""

    delim: str | None = None
    quote: str = '"'
    escape: str | None = None
    comment: str = ""
    encoding: str | None = None
    skip: int | None = None
    header: bool | None = None
    columns: Mapping[str, SqlType] | None = None
    names: tuple[str, ...] = ()
    types: Mapping[str, SqlType] | tuple[SqlType, ...] = ()
    all_varchar: bool = False
    auto_detect: bool = True
    sample_size: int = 20_480
    nullstr: tuple[str, ...] = ("",)
    allow_quoted_nulls: bool = True
    null_padding: bool = False
    trim: bool = True
    skip_empty_rows: bool = True
    dateformat: str | None = None
    timestampformat: str | None = None
    decimal_separator: str | None = None
    thousands: str | None = None


def read_options(given: Mapping[str, Any]) -> Options:
    """Check what the user wrote.

    >>> read_options({"sep": ";", "header": 1}).delim
    ';'
    """
    values: dict[str, Any] = {}
    for spelt, value in given.items():
        name = _ALIASES.get(spelt, spelt)
        if name in _REFUSED:
            raise NotSupportedError(f"The CSV option {name} is not supported: {_REFUSED[name]}.")
        if name not in _READERS:
            raise BindError(f'There is no CSV option "{name}".{suggestion(name, _READERS)}')
        if name in values:
            raise BindError(f"The CSV option {name} is given twice.")
        try:
            values[name] = _READERS[name](value)
        except ValueError as error:
            raise BindError(f"The CSV option {spelt} must be {error}, not {value!r}.") from None
    options = Options(**{name: value for name, value in values.items() if name not in _NEEDLESS})
    for first, second in _DISTINCT:
        if getattr(options, first) and getattr(options, first) == getattr(options, second):
            raise BindError(f"The CSV options {first} and {second} must differ.")
    if options.columns and (options.names or options.types):
        raise BindError("The CSV option columns cannot be combined with names or types.")
    return options


def _flag(value: Any) -> bool:
    word = str(value).lower()
    if word not in ("true", "false", "1", "0"):
        raise ValueError("true or false")
    return word in ("true", "1")


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a string")
    return value


def _texts(value: Any) -> tuple[str, ...]:
    values = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(item, str) for item in values):
        raise ValueError("a string or a list of strings")
    return values


def _character(value: Any) -> str:
    text = "\t" if value == "\\t" else _text(value)
    if len(text) != 1 or not text.isascii() or text in "\0\r\n":
        raise ValueError("one ASCII character other than a line break")
    return text


def _character_or_none(value: Any) -> str:
    return "" if value == "" else _character(value)


def _one_of(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if value not in choices:
            raise ValueError(" or ".join(map(repr, choices)))
        return str(value)

    return read


def _count(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError("a whole number that is not negative")
    return value


def _sample_size(value: Any) -> int:
    if type(value) is not int or (value < 1 and value != -1):
        raise ValueError("a number of rows, or -1 for all")
    return value


def _encoding(value: Any) -> str:
    try:
        "a".encode(_text(value))
    except (LookupError, UnicodeError):
        raise ValueError("the name of an encoding, such as 'utf-16' or 'windows-1252'") from None
    return codecs.lookup(value).name


def _columns(value: Any) -> dict[str, SqlType]:
    if not isinstance(value, Mapping) or not value:
        raise ValueError("a struct such as {'id': 'INTEGER'}")
    return dict(zip(_texts(list(value)), _type_list(list(value.values())), strict=True))


def _type_list(value: Any) -> tuple[SqlType, ...]:
    return tuple(bind_type(parse_type_name(name)) for name in _texts(value))


_READERS: dict[str, Callable[[Any], Any]] = {
    "delim": _character,
    "quote": _character_or_none,
    "escape": _character_or_none,
    "comment": _character_or_none,
    "encoding": _encoding,
    "skip": _count,
    "header": _flag,
    "columns": _columns,
    "names": _texts,
    "types": lambda value: _columns(value) if isinstance(value, Mapping) else _type_list(value),
    "all_varchar": _flag,
    "auto_detect": _flag,
    "sample_size": _sample_size,
    "nullstr": _texts,
    "allow_quoted_nulls": _flag,
    "null_padding": _flag,
    "trim": _flag,
    "skip_empty_rows": _flag,
    "dateformat": _text,
    "timestampformat": _text,
    "decimal_separator": _one_of(".", ","),
    "thousands": _one_of(",", ".", " ", "'", "_", ""),
    "new_line": _one_of("\\n", "\\r\\n", "\\r", "\n", "\r\n", "\r"),
    "parallel": _flag,
}
_NEEDLESS = ("new_line", "parallel")  # they cannot change the rows
_ALIASES = {
    "sep": "delim",
    "delimiter": "delim",
    "null": "nullstr",
    "column_names": "names",
    "column_types": "types",
    "dtypes": "types",
    "date_format": "dateformat",
    "timestamp_format": "timestampformat",
}
_REFUSED = dict.fromkeys(
    ("ignore_errors", "store_rejects"),
    "no row is ever dropped. Read with all_varchar=true, and use TRY_CAST",
)
_DISTINCT = (
    ("delim", "quote"),
    ("delim", "escape"),
    ("delim", "comment"),
    ("quote", "comment"),
    ("decimal_separator", "thousands"),
)
