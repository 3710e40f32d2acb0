"""The options of `read_csv` and `COPY FROM`, under DuckDB's names."""

from collections.abc import Mapping
from typing import Any

from nunatak.files.options import Options
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.records import record
from nunatak_sql.types import SqlType

_ALIASES = (
    ("delim", "sep", "delimiter"),
    ("nullstr", "null"),
    ("names", "column_names"),
    ("types", "column_types", "dtypes"),
    ("dateformat", "date_format"),
    ("timestampformat", "timestamp_format"),
)
_SWITCHES = (
    "header",
    "all_varchar",
    "auto_detect",
    "allow_quoted_nulls",
    "null_padding",
    "trim",
    "skip_empty_rows",
)
_DISTINCT = (
    ("delim", "quote"),
    ("delim", "escape"),
    ("delim", "comment"),
    ("quote", "comment"),
    ("decimal_separator", "thousands"),
)


@record(slots=True)
class CsvOptions:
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


def read_options(given: Mapping[str, Any]) -> CsvOptions:
    """Check what the user wrote.

    >>> read_options({"sep": ";", "header": 1}).delim
    ';'
    """
    for name in ("ignore_errors", "store_rejects"):
        if name in given:
            raise NotSupportedError(
                f"The CSV option {name} is not supported: no row is ever dropped. "
                "Read with all_varchar=true, and use TRY_CAST."
            )
    values = _values(Options(given, "CSV"))
    options = CsvOptions(**{name: value for name, value in values.items() if value is not None})
    for first, second in _DISTINCT:
        if getattr(options, first) and getattr(options, first) == getattr(options, second):
            raise BindError(f"The CSV options {first} and {second} must differ.")
    if options.columns and (options.names or options.types):
        raise BindError("The CSV option columns cannot be combined with names or types.")
    return options


def _values(options: Options) -> dict[str, Any]:
    for spellings in _ALIASES:
        options.alias(*spellings)
    types = options.columns if isinstance(options.rest.get("types"), Mapping) else options.types
    nulls = options.texts("nullstr")
    values = {
        **{name: options.switch(name) for name in _SWITCHES},
        **{name: _character(options, name) for name in ("delim", "quote", "escape", "comment")},
        "encoding": options.encoding("encoding"),
        "skip": options.number("skip", 0),
        "columns": options.columns("columns"),
        "names": tuple(options.names("names")),
        "types": types("types"),
        "sample_size": options.limit("sample_size", 1),
        "nullstr": None if nulls is None else tuple(nulls),
        "dateformat": options.text("dateformat"),
        "timestampformat": options.text("timestampformat"),
        "decimal_separator": _mark(options, "decimal_separator", ".", ","),
        "thousands": _mark(options, "thousands", ",", ".", " ", "'", "_", ""),
    }
    # These two cannot change the rows.
    _mark(options, "new_line", "\\n", "\\r\\n", "\\r", "\n", "\r\n", "\r")
    options.switch("parallel")
    options.finish()
    return values


def _character(options: Options, name: str) -> str | None:
    """All but the delimiter may be empty, for none."""
    given = options.text(name)
    text = "\t" if given == "\\t" else given
    if text is None or (not text and name != "delim"):
        return text
    if len(text) != 1 or not text.isascii() or text in "\0\r\n":
        raise options.misfit(name, "one ASCII character other than a line break", given)
    return text


def _mark(options: Options, name: str, *choices: str) -> str | None:
    if (text := options.text(name)) not in (None, *choices):
        raise options.misfit(name, " or ".join(map(repr, choices)), text)
    return text
