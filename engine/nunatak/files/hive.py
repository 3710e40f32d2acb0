"""Columns that are spelt in the names of folders, as in `year=2024/city=Oslo/`."""

import re
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import quote, unquote

import pyarrow as pa

from nunatak.files.options import Options
from nunatak_sql import types
from nunatak_sql.arrow import physical_type
from nunatak_sql.errors import BindError
from nunatak_sql.tables import TableColumn
from nunatak_sql.types import SqlType

CastTexts = Callable[[Sequence[str | None], SqlType], pa.Array]

_NULL = "__HIVE_DEFAULT_PARTITION__"
_FOLDER = re.compile(r"(?:^|(?<=/))([^/=?\n]+)=([^/=?\n]*)(?=/)")
_GUESSES = {
    types.DATE: r"\d{4}-\d\d-\d\d",
    types.TIMESTAMP: r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?",
    types.BIGINT: r"0|-?[1-9]\d*",
}


def folder_name(key: str, value: str | None) -> str:
    """
    >>> folder_name("a b", "../x"), folder_name("k", "NULL")
    ('a%20b=..%2Fx', 'k=%4EULL')
    """
    text = _NULL if value is None else quote(value, safe="")
    if value is not None and _is_null(text):  # so that it is read back as the text that it is
        text = f"%{ord(text[0]):02X}{text[1:]}"
    return f"{quote(key, safe='')}={text}"


def partition_columns(
    names: Sequence[str], options: Options, cast_texts: CastTexts
) -> list[tuple[TableColumn, pa.Array]]:
    """Each column, with its value for each of the files."""
    is_wanted, declared = options.switch("hive_partitioning"), _declared(options)
    guesses = options.switch("hive_types_autocast") is not False
    if is_wanted is False:
        if declared:
            raise BindError("hive_types needs hive_partitioning.")
        return []
    found = [{unquote(k): v for k, v in _FOLDER.findall(name)} for name in names]
    for name, keys in zip(names, found, strict=True):
        if keys.keys() != found[0].keys():
            if is_wanted or declared:
                raise BindError(f"{names[0]} and {name} have different Hive partitions.")
            return []
    for key in declared.keys() - {key.lower() for key in found[0]}:
        raise BindError(f'hive_types names "{key}", which is no partition of {names[0]}.')
    columns = []
    for key in sorted(found[0]):
        spelt = [None if _is_null(keys[key]) else keys[key] for keys in found]
        texts = [text and unquote(text) for text in spelt]
        if type := declared.get(key.lower()):
            values = cast_texts(
                texts if type == types.VARCHAR else [t or None for t in texts], type
            )
        else:
            type, values = _guessed(spelt) if guesses else (types.VARCHAR, None)
        values = pa.array(texts, pa.string()) if values is None else values
        columns.append((TableColumn(key, type), values))
    return columns


def _is_null(text: str) -> bool:
    return text == _NULL or text.upper() == "NULL"


def _declared(options: Options) -> Mapping[str, SqlType]:
    given = options.columns("hive_types") or {}
    return {key.lower(): type for key, type in given.items()}


def _guessed(texts: Sequence[str | None]) -> tuple[SqlType, pa.Array | None]:
    present = {text for text in texts if text is not None}
    for type, pattern in _GUESSES.items():
        if present and all(re.fullmatch(pattern, text) for text in present):
            try:
                return type, pa.array(texts, pa.string()).cast(physical_type(type))
            except pa.ArrowInvalid:
                continue
    return types.VARCHAR, None
