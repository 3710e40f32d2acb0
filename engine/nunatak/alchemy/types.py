"""SQLAlchemy's types as ours, and ours as SQLAlchemy's."""

import re
from collections.abc import Callable
from typing import Any

from sqlalchemy import exc, types
from sqlalchemy.engine import Dialect
from sqlalchemy.sql import compiler, sqltypes, type_api

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.types import quote_text

_SINGLE_PRECISION_BITS = 24
_PLAIN: dict[str, types.TypeEngine[Any]] = {
    "BOOLEAN": types.BOOLEAN(),
    "TINYINT": types.SMALLINT(),
    "UTINYINT": types.SMALLINT(),
    "SMALLINT": types.SMALLINT(),
    "USMALLINT": types.INTEGER(),
    "INTEGER": types.INTEGER(),
    "UINTEGER": types.BIGINT(),
    "BIGINT": types.BIGINT(),
    "UBIGINT": types.DECIMAL(20, 0),
    "HUGEINT": types.DECIMAL(38, 0),
    "FLOAT": types.REAL(),
    "DOUBLE": types.DOUBLE(),
    "VARCHAR": types.VARCHAR(),
    "BLOB": types.BLOB(),
    "UUID": types.UUID(),
    "DATE": types.DATE(),
    "TIME": types.TIME(),
    "TIMESTAMP": types.TIMESTAMP(),
    "TIMESTAMP WITH TIME ZONE": types.TIMESTAMP(timezone=True),
    "JSON": types.JSON(),
}


class Spelt(types.UserDefinedType[Any]):
    """A type that SQLAlchemy lacks, such as a struct. Its values pass through unchanged."""

    cache_ok = True

    def __init__(self, sql: str) -> None:
        self.sql = sql

    def get_col_spec(self, **options: Any) -> str:
        return self.sql


class NanosecondTimestamp(types.TIMESTAMP):
    __visit_name__ = "nanosecond_timestamp"


class NativeInterval(type_api.NativeForEmulated, sqltypes._AbstractInterval):
    """Without it, SQLAlchemy would send a duration as a date in 1970."""

    __visit_name__ = "interval"

    @classmethod
    def adapt_emulated_to_native(cls, impl: Any, **options: Any) -> "NativeInterval":
        return cls()


class JsonPath(types.JSON.JSONPathType):
    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str]:
        return _json_path

    def literal_processor(self, dialect: Dialect) -> Callable[[Any], str]:
        return lambda steps: quote_text(_json_path(steps))


class JsonIndex(JsonPath, types.JSON.JSONIndexType):
    pass


def _json_path(steps: Any) -> str:
    return "$" + "".join(
        f"[{step}]" if isinstance(step, int) else _json_key(step)
        for step in ([steps] if isinstance(steps, int | str) else steps)
    )


def _json_key(key: str) -> str:
    """A path is no JSON text: only quotes and backslashes have an escape."""
    if key == "*":
        raise NotSupportedError('The JSON key "*" is not supported: in a path it means every key.')
    return '."' + re.sub(r'["\\]', r"\\\g<0>", key) + '"'


def reflected_type(sql: str) -> types.TypeEngine[Any]:
    """The type that DESCRIBE spells so.

    >>> reflected_type("DECIMAL(9,2)[]")
    ARRAY(DECIMAL(precision=9, scale=2))
    """
    if sql in _PLAIN:
        return _PLAIN[sql].copy()
    if sql in ("TIMESTAMP_NS", "TIMESTAMPTZ_NS"):
        return NanosecondTimestamp(timezone=sql == "TIMESTAMPTZ_NS")
    if digits := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", sql):
        return types.DECIMAL(int(digits[1]), int(digits[2]))
    element, depth = sql, 0
    while element.endswith("[]"):
        element, depth = element.removesuffix("[]"), depth + 1
    if depth:
        return types.ARRAY(reflected_type(element), dimensions=depth if depth > 1 else None)
    return Spelt(sql)


def _always(sql: str) -> Callable[..., str]:
    return lambda *arguments, **options: sql


class TypeCompiler(compiler.GenericTypeCompiler):
    def visit_VARCHAR(self, type_: Any, **options: Any) -> str:
        """Iceberg keeps no lengths."""
        if type_.collation:
            raise exc.CompileError(f"The collation {type_.collation!r} is not supported.")
        return "VARCHAR"

    def visit_TIME(self, type_: Any, **options: Any) -> str:
        if type_.timezone:
            raise exc.CompileError("A time of day with a time zone is not supported.")
        return "TIME"

    visit_CHAR = visit_NCHAR = visit_NVARCHAR = visit_VARCHAR
    visit_TEXT = visit_CLOB = visit_NCLOB = visit_VARCHAR
    visit_BINARY = visit_VARBINARY = _always("BLOB")
    visit_DOUBLE_PRECISION = _always("DOUBLE")
    visit_REAL = _always("FLOAT")
    visit_JSON = _always("JSON")
    visit_interval = _always("INTERVAL")

    def visit_FLOAT(self, type_: Any, **options: Any) -> str:
        """Python's floats are doubles, so single precision must be asked for."""
        return "FLOAT" if 0 < (type_.precision or 0) <= _SINGLE_PRECISION_BITS else "DOUBLE"

    def visit_DECIMAL(self, type_: Any, **options: Any) -> str:
        if type_.precision is None:  # SQL's bare DECIMAL would keep three places
            return f"DECIMAL(38, {18 if type_.scale is None else type_.scale})"
        return f"DECIMAL({type_.precision}, {type_.scale or 0})"

    def visit_TIMESTAMP(self, type_: Any, **options: Any) -> str:
        return "TIMESTAMP WITH TIME ZONE" if type_.timezone else "TIMESTAMP"

    visit_NUMERIC = visit_DECIMAL
    visit_DATETIME = visit_TIMESTAMP

    def visit_nanosecond_timestamp(self, type_: Any, **options: Any) -> str:
        return "TIMESTAMPTZ_NS" if type_.timezone else "TIMESTAMP_NS"

    def visit_ARRAY(self, type_: Any, **options: Any) -> str:
        return self.process(type_.item_type, **options) + "[]" * (type_.dimensions or 1)
