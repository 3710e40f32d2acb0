"""From the name of a type to the type."""

import re

from nunatak_sql import types
from nunatak_sql.crs import spelt
from nunatak_sql.errors import BindError, NotSupportedError, suggestion
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.types import MAX_PRECISION, Kind, SqlType

_MAX_ARRAY_LENGTH = 100_000
_ALIASES = {
    Kind.BOOLEAN: "BOOL, LOGICAL",
    Kind.TINYINT: "INT1",
    Kind.SMALLINT: "INT2, INT16, SHORT",
    Kind.INTEGER: "INT, INT4, INT32, SIGNED, INTEGRAL",
    Kind.BIGINT: "INT8, INT64, LONG, OID",
    Kind.HUGEINT: "INT128",
    Kind.UTINYINT: "UINT8",
    Kind.USMALLINT: "UINT16",
    Kind.UINTEGER: "UINT32",
    Kind.UBIGINT: "UINT64",
    Kind.FLOAT: "FLOAT4, REAL",
    Kind.DOUBLE: "FLOAT8, DOUBLE PRECISION",
    Kind.DECIMAL: "DEC, NUMERIC",
    Kind.VARCHAR: "TEXT, STRING, CHAR, CHARACTER, BPCHAR, NCHAR, NVARCHAR, CHAR VARYING, "
    "CHARACTER VARYING",
    Kind.BLOB: "BYTEA, BINARY, VARBINARY",
    Kind.UUID: "GUID",
    Kind.TIMESTAMP: "DATETIME, TIMESTAMP_US",
}
KINDS = {kind.name: kind for kind in Kind} | {
    alias: kind for kind, aliases in _ALIASES.items() for alias in aliases.split(", ")
}
_UNSUPPORTED = frozenset(
    {"UHUGEINT", "UINT128", "BIT", "BITSTRING", "VARINT", "BIGNUM", "TIMETZ", "TIME_NS"}
    | {"TIMESTAMP_S", "TIMESTAMP_MS", "ENUM", "UNION"}
)


def bind_type(node: Syntax) -> SqlType:
    name, sizes, children, names = parts(node, "this", "sizes", "children", "names")
    if name in _UNSUPPORTED:
        raise NotSupportedError(f"The type {name} is not supported.")
    if name == "FILE":
        if sizes:
            raise BindError("The type FILE takes no arguments.")
        return types.FILE
    if name not in KINDS:
        raise BindError(f'There is no type "{name}".{suggestion(name, KINDS)}')
    kind = KINDS[name]
    if SqlType(kind).is_nested:
        return _nested(kind, [bind_type(child) for child in children or ()], names, sizes)
    if kind in (Kind.GEOMETRY, Kind.GEOGRAPHY):
        return _spatial(kind, sizes or [])
    if any(isinstance(size, str) for size in sizes or ()):
        raise BindError(f"The type {name} takes only numbers in brackets.")
    return _scalar(name, kind, sizes or [])


def _scalar(name: str, kind: Kind, sizes: list[int]) -> SqlType:
    match kind, sizes:
        case Kind.DECIMAL, []:
            return types.decimal(18, 3)
        case Kind.DECIMAL, [precision] | [precision, _]:
            scale = sizes[1] if len(sizes) > 1 else 0
            if not 1 <= precision <= MAX_PRECISION or scale > precision:
                raise BindError(
                    f"A DECIMAL has 1 to {MAX_PRECISION} digits, and no more than that "
                    "after the point."
                )
            return types.decimal(precision, scale)
        case (_, []) | (Kind.VARCHAR, [_]):  # As in DuckDB, text has no greatest length.
            return SqlType(kind)
        case Kind.FLOAT, [bits] if 1 <= bits <= 53:
            return types.FLOAT if bits <= 24 else types.DOUBLE
        case Kind.TIMESTAMP, [digits] if digits <= 9:
            if digits <= 3:
                raise NotSupportedError(f"The type TIMESTAMP({digits}) is not supported.")
            return types.TIMESTAMP if digits <= 6 else types.TIMESTAMP_NS
    raise BindError(f"The type {name} does not take ({', '.join(map(str, sizes))}).")


def _nested(kind: Kind, children: list[SqlType], names: list[str], sizes: list[int]) -> SqlType:
    match kind, children:
        case Kind.LIST, [element]:
            return types.list_of(element)
        case Kind.ARRAY, [element]:
            if not 1 <= sizes[0] <= _MAX_ARRAY_LENGTH:
                raise BindError(f"An array has 1 to {_MAX_ARRAY_LENGTH:,} elements.")
            return types.array_of(element, sizes[0])
        case Kind.MAP, [key, value]:
            return types.map_of(key, value)
        case Kind.STRUCT, [_, *_]:
            if len({name.lower() for name in names}) < len(names):
                raise BindError("The fields of a STRUCT must have different names.")
            return types.struct_of(*zip(names, children, strict=True))
    raise BindError(f"The type {kind.name} is incomplete. Examples: INT[], MAP(TEXT, INT).")


def _spatial(kind: Kind, modifiers: list[int | str]) -> SqlType:
    if len(modifiers) > (1 if kind is Kind.GEOMETRY else 2):
        raise BindError(f"The type {kind.name} does not take {len(modifiers)} arguments.")
    crs, edges = [*map(str, modifiers), "", ""][:2]
    system = spelt(int(crs) if re.fullmatch("[0-9]{1,9}", crs) else crs)
    return SqlType(
        kind,
        crs=system if kind is Kind.GEOMETRY else system or None,
        edges=None if edges.lower() in ("", "spherical") else edges.lower(),
    )
