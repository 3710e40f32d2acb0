"""Building lists, structs and maps, and taking them apart."""

from __future__ import annotations

from collections.abc import Sequence

from nunatak_sql import types
from nunatak_sql.errors import BindError, ColumnNotFoundError, suggestion
from nunatak_sql.functions.coercion import cast, common_type, unnamed_fields
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, constant_text, no_such_form, scalar
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind, SqlType


def _construct(name: str, items: Sequence[Expr], type: SqlType) -> Expr:
    values = tuple(item.value for item in items if isinstance(item, Literal))
    return Literal(values, type) if len(values) == len(items) else Call(name, tuple(items), type)


def struct_pack(fields: Sequence[tuple[str, Expr]]) -> Expr:
    """`{'a': 1}`. The call is `row`, and the names are in its type."""
    if not fields or len({name.lower() for name, _ in fields}) < len(fields):
        raise BindError("A struct needs at least one field, and a different name for each.")
    if any("\0" in name for name, _ in fields):
        raise BindError("The name of a field cannot hold a NUL character.")
    type = types.struct_of(*((name, value.type) for name, value in fields))
    return _construct("row", [value for _, value in fields], type)


def _row(args: Args) -> Expr:
    return struct_pack(list(zip(unnamed_fields(len(args)), args, strict=True)))


def _list_value(args: Args) -> Expr:
    element = common_type(args, "a list")
    return _construct("list_value", [cast(arg, element) for arg in args], types.list_of(element))


def _array_value(args: Args) -> Expr:
    items = _list_value(args)
    return cast(items, types.array_of(items.type.element, len(args)))


def _struct_extract(args: Args) -> Expr:
    struct, key = args
    if struct.type.kind is not Kind.STRUCT:
        raise BindError(f"Only a struct has fields, and this is {struct.type}.")
    names = struct.type.names
    if isinstance(key, Literal) and key.type.is_integer and key.value in range(1, len(names) + 1):
        position = key.value - 1
    else:
        position = _field_position(names, constant_text(key, "name of a struct's field"))
    name = Literal(names[position], types.VARCHAR)
    return Call("struct_extract", (struct, name), struct.type.children[position])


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
        case Kind.MAP:
            return call("map_extract_value", *args)
        case Kind.JSON | Kind.VARIANT:
            return call("json_extract", *args)
    return call("list_extract", *args)


def _list_concat(args: Args) -> Expr:
    type = common_type(args, "list_concat")
    if not type.is_list:
        raise no_such_form("list_concat", ["T[]..."], args)
    type = types.list_of(type.element)
    return Call("list_concat", tuple(cast(arg, type) for arg in args), type)


FUNCTIONS = (
    scalar(
        "list_value",
        "A list of the values: `[a, b]`.",
        "T... -> T[]",
        aliases="list_pack",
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
        "map",
        "A map of a list of keys and a list of values.",
        "K[], V[] -> MAP(K, V)",
        "-> MAP(K, V)",
    ),
    scalar(
        "subscript",
        "`x[i]`: an element, a character, a field or a map's value.",
        "ANY, ANY -> ANY",
        bind=_subscript,
        shorthand=True,
    ),
    scalar("struct_extract", "The named field.", "STRUCT, VARCHAR -> ANY", bind=_struct_extract),
    scalar(
        "list_extract",
        "The element at a position, counted from 1, or from the end if negative.",
        "T[], BIGINT -> T",
        "VARCHAR, BIGINT -> VARCHAR",
        aliases="list_element array_extract",
    ),
    scalar(
        "list_slice",
        "`x[a:b]`: the elements or characters between two positions, inclusive.",
        "T[], BIGINT, BIGINT, BIGINT? -> T[]",
        "VARCHAR, BIGINT, BIGINT -> VARCHAR",
        aliases="array_slice",
    ),
    scalar(
        "list_concat",
        "Joins lists, skipping NULLs.",
        "T[], T[]... -> T[]",
        aliases="list_cat array_concat array_cat",
        bind=_list_concat,
    ),
    scalar(
        "list_contains",
        "Whether the list holds the value.",
        "T[], T -> BOOLEAN",
        aliases="list_has array_contains array_has",
    ),
    scalar(
        "array_length",
        "The number of elements.",
        "T[] -> BIGINT",
        expand=lambda items: call("length", items),
    ),
    scalar("map_extract_value", "The value of a key, or NULL.", "MAP(K, V), K -> V"),
    scalar("map_keys", "The keys.", "MAP(K, V) -> K[]"),
    scalar("map_values", "The values.", "MAP(K, V) -> V[]"),
    scalar(
        "cardinality",
        "The number of entries.",
        "MAP(K, V) -> UBIGINT",
        expand=lambda entries: call("length", call("map_keys", entries)),
    ),
)
