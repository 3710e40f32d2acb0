"""Combining and searching structs."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast, is_unnamed, try_common_type
from nunatak_sql.functions.families.nested import BARE_NULL, macro, row_type, struct_type
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, scalar
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind, SqlType

_NAMES = types.list_of(types.VARCHAR)


def _fields(name: str, struct: Expr) -> list[tuple[str, SqlType]]:
    if struct.type.kind is not Kind.STRUCT:
        raise BindError(f'"{name}" takes a struct, not {struct.type}.')
    return list(zip(struct.type.names, struct.type.children, strict=True))


def _concat(args: Args) -> Expr:
    fields = [field for arg in args for field in _fields("struct_concat", arg)]
    unnamed = [is_unnamed(arg.type) for arg in args]
    if any(unnamed) != all(unnamed):
        raise BindError("Structs with and without names for their fields cannot be joined.")
    type = row_type([type for _, type in fields]) if all(unnamed) else struct_type(fields)
    return Call("struct_concat", args, type)


def _update(args: Args) -> Expr:
    latest = {field[0].lower(): field for arg in args for field in _fields("struct_update", arg)}
    return Call("struct_update", args, struct_type(list(latest.values())))


def _keys(struct: Expr) -> Expr:
    if struct.type == types.NULL:
        return Literal(None, _NAMES)
    names = tuple(name for name, _ in _fields("struct_keys", struct))
    if is_unnamed(struct.type):
        raise BindError('"struct_keys" takes a struct whose fields have names.')
    return call("case", call("is_not_null", struct), Literal(names, _NAMES))


def _values(struct: Expr) -> Expr:
    if struct.type == types.NULL:
        return BARE_NULL
    return cast(struct, row_type([type for _, type in _fields("struct_values", struct)]))


def _search(name: str, result: SqlType, args: Args) -> Expr:
    struct, value = args
    if struct.type == types.NULL:
        return Literal(None, result if name == "struct_contains" else types.NULL)
    fields = _fields(name, struct)
    if not is_unnamed(struct.type):
        raise BindError(f'"{name}" takes a struct whose fields have no names, such as (1, 2).')
    # As in DuckDB, the value's type widens field by field, and only fields that reach it count.
    sought, widened = value.type, []
    for _, type in fields:
        shared = try_common_type([type, sought])
        sought = shared or sought
        widened.append(shared or type)
    return Call(name, (cast(struct, row_type(widened)), cast(value, sought)), result)


FUNCTIONS = (
    scalar(
        "struct_concat",
        "One struct with the fields of all.",
        "STRUCT, STRUCT... -> STRUCT",
        bind=_concat,
    ),
    scalar(
        "struct_insert",
        "The struct with more fields, each given as `name := value`.",
        "STRUCT, ANY... -> STRUCT",
        bind=_concat,
        shorthand=True,
    ),
    scalar(
        "struct_update",
        "The struct with fields replaced or added, each given as `name := value`.",
        "STRUCT, ANY... -> STRUCT",
        bind=_update,
    ),
    macro("struct_keys", "The names of the fields.", "STRUCT -> VARCHAR[]", _keys),
    macro("struct_values", "The struct without its names.", "STRUCT -> STRUCT", _values),
    scalar(
        "struct_contains",
        "Whether a struct without names holds the value.",
        "STRUCT, ANY -> BOOLEAN",
        aliases="struct_has",
        bind=partial(_search, "struct_contains", types.BOOLEAN),
    ),
    scalar(
        "struct_position",
        "The last position of the value in a struct without names.",
        "STRUCT, ANY -> INTEGER",
        aliases="struct_indexof",
        bind=partial(_search, "struct_position", types.INTEGER),
    ),
)
