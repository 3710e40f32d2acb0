"""Building lists and structs, and taking them apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nunatak_sql import types
from nunatak_sql.errors import BindError, ColumnNotFoundError, NotSupportedError, suggestion
from nunatak_sql.functions.coercion import cast, common_type, is_unnamed, unnamed_fields
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import (
    Args,
    Function,
    constant_text,
    match_forms,
    no_such_form,
    scalar,
)
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind, SqlType

BARE_NULL = Literal(None, types.NULL)

_EXTRACT = ("T[], BIGINT -> T", "VARCHAR, BIGINT -> VARCHAR")
_SLICE = ("T[], BIGINT, BIGINT, BIGINT? -> T[]", "VARCHAR, BIGINT, BIGINT -> VARCHAR")


def macro(
    name: str, description: str, form: str, build: Callable[..., Expr], aliases: str = ""
) -> Function:
    """Shorthand for other calls, which check the types of its arguments."""
    return scalar(
        name, description, form, aliases=aliases, bind=lambda args: build(*args), shorthand=True
    )


def as_list(name: str, value: Expr) -> Expr:
    """An argument that must be a list, of varying length."""
    if value.type == types.NULL:
        return Literal(None, types.list_of(types.NULL))
    if not value.type.is_list:
        raise BindError(f'"{name}" takes a list, not {value.type}.')
    return cast(value, types.list_of(value.type.element))


def _construct(name: str, items: Sequence[Expr], type: SqlType) -> Expr:
    values = tuple(item.value for item in items if isinstance(item, Literal))
    return Literal(values, type) if len(values) == len(items) else Call(name, tuple(items), type)


def struct_type(fields: Sequence[tuple[str, SqlType]]) -> SqlType:
    if not fields or len({name.lower() for name, _ in fields}) < len(fields):
        raise BindError("A struct needs at least one field, and a different name for each.")
    if any("\0" in name for name, _ in fields):
        raise BindError("The name of a field cannot hold a NUL character.")
    return types.struct_of(*fields)


def row_type(children: Sequence[SqlType]) -> SqlType:
    return types.struct_of(*zip(unnamed_fields(len(children)), children, strict=True))


def struct_pack(fields: Sequence[tuple[str, Expr]]) -> Expr:
    """`{'a': 1}`. The call is `row`, and the names are in its type."""
    type = struct_type([(name, value.type) for name, value in fields])
    return _construct("row", [value for _, value in fields], type)


def field_at(struct: Expr, position: int) -> Expr:
    name = Literal(struct.type.names[position], types.VARCHAR)
    return Call("struct_extract", (struct, name), struct.type.children[position])


def _row(args: Args) -> Expr:
    return _construct("row", args, row_type([arg.type for arg in args]))


def _list_value(args: Args) -> Expr:
    element = common_type(args, "a list")
    return _construct("list_value", [cast(arg, element) for arg in args], types.list_of(element))


def _array_value(args: Args) -> Expr:
    items = _list_value(args)
    return cast(items, types.array_of(items.type.element, len(args)))


def _struct_extract(args: Args) -> Expr:
    struct, key = args
    by_position = key.type.is_integer and is_unnamed(struct.type)
    if by_position or key.type == types.NULL or struct.type.kind is not Kind.STRUCT:
        return _struct_extract_at(args)
    name = constant_text(key, "name of a struct's field")
    return field_at(struct, _field_position(struct.type.names, name))


def _struct_extract_at(args: Args) -> Expr:
    struct, key = args
    if types.NULL in (struct.type, key.type):
        return BARE_NULL
    if struct.type.kind is not Kind.STRUCT:
        raise BindError(f"Only a struct has fields, and this is {struct.type}.")
    count = len(struct.type.names)
    if not (isinstance(key, Literal) and key.type.is_integer and key.value in range(1, count + 1)):
        raise BindError(f"The position of a field must be a constant from 1 to {count}.")
    return field_at(struct, key.value - 1)


def _field_position(names: Sequence[str], name: str) -> int:
    if name in names:
        return names.index(name)
    found = [i for i, candidate in enumerate(names) if candidate.lower() == name.lower()]
    if not found:
        raise ColumnNotFoundError(f'The struct has no field "{name}".{suggestion(name, names)}')
    if len(found) > 1:
        raise BindError(f'Several fields of the struct differ from "{name}" only by case.')
    return found[0]


def _subscript(args: Args) -> Expr:
    match args[0].type.kind:
        case Kind.STRUCT:
            return _struct_extract(args)
        case Kind.NULL if args[1].type == types.VARCHAR:
            return BARE_NULL
        case Kind.MAP:
            return call("map_extract_value", *args)
        case Kind.VARIANT:
            return call("variant_extract", *args)
        case Kind.JSON:
            return call("json_extract", *args)
    return _list_extract(args)


def _list_extract(args: Args) -> Expr:
    (items, position), type = match_forms("list_extract", _EXTRACT, args)
    if items.type == types.VARCHAR:
        return call("substring", items, position, Literal(1, types.BIGINT))
    return Call("list_extract", (items, position), type)


def _list_slice(args: Args) -> Expr:
    items, *bounds = args
    if items.type == types.NULL:
        return BARE_NULL
    if items.type == types.VARCHAR and len(bounds) == 3:
        raise NotSupportedError("A slice of text cannot have a step.")
    if not items.type.is_list and items.type not in (types.VARCHAR, types.BLOB):
        raise no_such_form("list_slice", _SLICE, args)
    items = as_list("list_slice", items) if items.type.is_list else cast(items, items.type)
    return Call("list_slice", (items, *(cast(b, types.BIGINT) for b in bounds)), items.type)


FUNCTIONS = (
    scalar(
        "list_value",
        "A list of the values: `[a, b]`.",
        "T... -> T[]",
        aliases="list_pack unpivot_list",
        bind=_list_value,
    ),
    scalar(
        "array_value",
        "A list of fixed length.",
        "T, T... -> T[]",
        bind=_array_value,
        shorthand=True,
    ),
    scalar("row", "A struct of the values: `(a, b)`.", "ANY, ANY... -> STRUCT", bind=_row),
    scalar(
        "subscript",
        "`x[i]`: an element, a character, a field or a map's value.",
        "ANY, ANY -> ANY",
        aliases="array_extract",
        bind=_subscript,
        shorthand=True,
    ),
    scalar("struct_extract", "The named field.", "STRUCT, VARCHAR -> ANY", bind=_struct_extract),
    scalar(
        "struct_extract_at",
        "The field at a position, counted from 1.",
        "STRUCT, BIGINT -> ANY",
        bind=_struct_extract_at,
        shorthand=True,
    ),
    scalar(
        "list_extract",
        "The element at a position, counted from 1, or from the end if negative.",
        *_EXTRACT,
        aliases="list_element",
        bind=_list_extract,
    ),
    scalar(
        "list_slice",
        "`x[a:b:step]`: the elements or characters between two positions, inclusive.",
        *_SLICE,
        aliases="array_slice",
        bind=_list_slice,
    ),
)
