"""JSON documents."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError, DataError
from nunatak_sql.functions.coercion import cast, implicit_cost
from nunatak_sql.functions.json_values import has_wildcard, parse_path
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, Function, aggregate, match_forms, scalar
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind, SqlType

NODE = types.struct_of(
    ("key", types.VARCHAR),
    ("value", types.JSON),
    ("type", types.VARCHAR),
    ("atom", types.JSON),
    ("id", types.UBIGINT),
    ("parent", types.UBIGINT),
    ("fullkey", types.VARCHAR),
    ("path", types.VARCHAR),
)
_ROOT = Literal("$", types.VARCHAR)
_NULL = Literal("null", types.VARCHAR)


def _document(name: str, arg: Expr) -> Expr:
    """The text of a document. Whatever reads it checks it, so no cast needs to."""
    if arg.type == types.VARIANT or implicit_cost(arg, types.VARCHAR) is None:
        if arg.type.is_numeric:
            raise BindError(f'"{name}" takes JSON, not {arg.type}. Add an explicit cast.')
        arg = cast(arg, types.JSON)
    return cast(arg, types.VARCHAR)


def _is_wild(path: str | int) -> bool:
    try:
        return has_wildcard(parse_path(path))
    except DataError as error:
        raise BindError(str(error)) from None


def _bind_lookup(name: str, forms: Sequence[str], args: Args) -> Expr:
    given = (_document(name, args[0]), args[1] if len(args) > 1 else _ROOT)
    (document, path), result = match_forms(name, forms, given)
    value = path.value if isinstance(path, Literal) else None
    if path.type.is_list:
        if value is None or None in value or any(map(_is_wild, value)):
            raise BindError("A list of JSON paths must be constant, without NULL or wildcards.")
    elif value is not None and _is_wild(value):
        result = types.list_of(result)
    return Call(name, (document, path), result)


def _lookup(name: str, description: str, result: str, *paths: str, aliases: str = "") -> Function:
    """A function of the value at a path. Wildcards, or a list of paths, make it give a list."""
    forms = [f"JSON, {path} -> {result}" for path in paths] + [f"JSON, VARCHAR[] -> {result}[]"]
    bind = partial(_bind_lookup, name, [form.replace("JSON,", "VARCHAR,") for form in forms])
    return scalar(name, description, *forms, aliases=aliases, bind=bind)


def _bind_documents(name: str, result: SqlType, args: Args) -> Expr:
    return Call(name, tuple(_document(name, arg) for arg in args), result)


def _of_documents(name: str, description: str, parameters: str, result: SqlType) -> Function:
    bind = partial(_bind_documents, name, result)
    return scalar(name, description, f"{parameters} -> {result}", bind=bind)


def _bind_nodes(name: str, args: Args) -> Expr:
    given = (_document(name, args[0]), args[1] if len(args) > 1 else _ROOT)
    converted, _ = match_forms(name, ["VARCHAR, VARCHAR -> JSON"], given)
    return Call(name, converted, types.list_of(NODE))


def _bind_transform(name: str, args: Args) -> Expr:
    """The binder has turned the structure into a NULL of the type that it describes."""
    document, shape = args
    if not isinstance(shape, Literal) or shape.value is not None:
        raise BindError(f'The structure of "{name}" must be a constant.')
    return Call(name, (_document(name, document),), shape.type)


def _to_json(args: Args) -> Expr:
    return Call("to_json", args, types.JSON)


def _to_json_of(name: str, kinds: tuple[Kind, ...], args: Args) -> Expr:
    if args[0].type.kind not in (*kinds, Kind.NULL):
        raise BindError(f'"{name}" takes a {kinds[0].name}, not {args[0].type}.')
    return _to_json(args)


def _text(value: str) -> Expr:
    return Literal(value, types.VARCHAR)


def _item(value: Expr) -> Expr:
    return call("coalesce", cast(_to_json((value,)), types.VARCHAR), _NULL)


def _member(key: Expr, value: Expr) -> Expr:
    return call("concat", Call("json_key", (key,), types.VARCHAR), _text(":"), _item(value))


def _enclosed(brackets: str, items: Sequence[Expr]) -> Expr:
    inside = [call("concat_ws", _text(","), *items)] if items else []
    return Call("concat", (_text(brackets[0]), *inside, _text(brackets[1])), types.JSON)


def _json_object(args: Args) -> Expr:
    if len(args) % 2:
        raise BindError('"json_object" takes keys and values in pairs.')
    if any(key.type != types.VARCHAR for key in args[::2]):
        raise BindError('The keys of "json_object" must be VARCHAR. Add an explicit cast.')
    return _enclosed("{}", list(map(_member, args[::2], args[1::2])))


def _group_object(args: Args) -> Expr:
    return Call("json_group_object", (_member(cast(args[0], types.VARCHAR), args[1]),), types.JSON)


def _group(name: str, args: Args) -> Expr:
    return Call(name, (_item(args[0]),), types.JSON)


_KEY_OR_INDEX = ("VARCHAR", "BIGINT")

FUNCTIONS = (
    _lookup(
        "json_extract",
        "`->`: the value at a key, an index, a JSONPath or a JSON pointer.",
        "JSON",
        *_KEY_OR_INDEX,
        aliases="json_extract_path",
    ),
    _lookup(
        "json_extract_string",
        "`->>`: as `json_extract`, but as text, without quotes.",
        "VARCHAR",
        *_KEY_OR_INDEX,
        aliases="json_extract_path_text ->>",
    ),
    _lookup(
        "json_value",
        "The JSON text at a path, unless it is an array or an object.",
        "VARCHAR",
        *_KEY_OR_INDEX,
    ),
    _lookup("json_exists", "Whether there is a value at the path.", "BOOLEAN", "VARCHAR"),
    _lookup("json_type", "The type of the value, such as 'OBJECT'.", "VARCHAR", "VARCHAR?"),
    _lookup("json_keys", "The keys of an object.", "VARCHAR[]", "VARCHAR?"),
    _lookup("json_array_length", "The number of an array's elements.", "UBIGINT", "VARCHAR?"),
    scalar(
        "json",
        "The document without white space.",
        "JSON -> JSON",
        bind=lambda args: call("json_extract", args[0], _ROOT),
        shorthand=True,
    ),
    _of_documents("json_valid", "Whether the text is JSON.", "VARCHAR", types.BOOLEAN),
    _of_documents("json_pretty", "The document, indented.", "JSON", types.VARCHAR),
    _of_documents("json_structure", "The document's types, for `from_json`.", "JSON", types.JSON),
    _of_documents(
        "json_contains", "Whether the first holds the second.", "JSON, JSON", types.BOOLEAN
    ),
    _of_documents(
        "json_merge_patch", "With merge patches applied.", "JSON, JSON, JSON...", types.JSON
    ),
    *(
        scalar(name, description, "JSON, VARCHAR? -> STRUCT[]", bind=partial(_bind_nodes, name))
        for name, description in (
            ("json_each", "In FROM, a row for each member or element."),
            ("json_tree", "In FROM, a row for each value, at any depth."),
        )
    ),
    *(
        scalar(
            f"json_transform{suffix}",
            f"The document as the type that a structure describes; {otherwise} where it differs.",
            "JSON, VARCHAR -> ANY",
            aliases=f"from_json{suffix}",
            bind=partial(_bind_transform, f"json_transform{suffix}"),
        )
        for suffix, otherwise in (("", "NULL"), ("_strict", "an error"))
    ),
    scalar("to_json", "The value as JSON.", "ANY -> JSON", aliases="json_quote", bind=_to_json),
    *(
        scalar(
            name,
            f"`to_json` of a {kinds[0].name.lower()}.",
            "ANY -> JSON",
            bind=partial(_to_json_of, name, kinds),
            shorthand=True,
        )
        for name, kinds in (
            ("array_to_json", (Kind.LIST, Kind.ARRAY)),
            ("row_to_json", (Kind.STRUCT,)),
        )
    ),
    scalar("json_key", "The text quoted as an object's key; NULL fails.", "VARCHAR -> VARCHAR"),
    scalar(
        "json_array",
        "An array of the values.",
        "ANY... -> JSON",
        bind=lambda args: _enclosed("[]", list(map(_item, args))),
        shorthand=True,
    ),
    scalar(
        "json_object",
        "An object of keys and values, given in turn.",
        "ANY... -> JSON",
        bind=_json_object,
        shorthand=True,
    ),
    aggregate(
        "json_group_array",
        "A JSON array of the values.",
        "ANY -> JSON",
        bind=partial(_group, "json_group_array"),
    ),
    aggregate(
        "json_group_object",
        "A JSON object of the keys and values.",
        "ANY, ANY -> JSON",
        bind=_group_object,
    ),
    aggregate(
        "json_group_structure",
        "The `json_structure` that all the values share.",
        "ANY -> JSON",
        bind=partial(_group, "json_group_structure"),
    ),
)
