"""Maps."""

from __future__ import annotations

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast, common_type
from nunatak_sql.functions.families.nested import BARE_NULL, as_list, macro, row_type, struct_pack
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, match_forms, scalar
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind, SqlType

_MAP = ("K[], V[] -> MAP(K, V)", "-> MAP(K, V)")
_ENTRIES = "MAP(K, V) -> STRUCT(key K, value V)[]"


def entries_type(map: SqlType) -> SqlType:
    return types.list_of(types.struct_of(*zip(("key", "value"), map.children, strict=True)))


def _map(args: Args) -> Expr:
    args, type = match_forms("map", _MAP, args)
    if not args:
        return Literal((), type)
    keys, values = (arg.value if isinstance(arg, Literal) else None for arg in args)
    is_plain = type.children[0].is_integer or type.children[0] == types.VARCHAR
    if is_plain and keys and values and len(set(keys) - {None}) == len(keys) == len(values):
        return Literal(tuple(zip(keys, values, strict=True)), type)
    return Call("map", args, type)


def _entries(args: Args) -> Expr:
    args, type = match_forms("map_entries", ["MAP(K, V) -> MAP(K, V)"], args)
    return Call("map_entries", args, entries_type(type))


def _from_entries(args: Args) -> Expr:
    if args[0].type == types.NULL:
        return BARE_NULL
    entries = as_list("map_from_entries", args[0])
    entry = entries.type.element
    if entry == types.NULL:
        entry = row_type([types.NULL, types.NULL])
    if entry.kind is not Kind.STRUCT or len(entry.children) != 2:
        raise BindError(f"The entries of a map are structs of two fields, not {entry}.")
    entries = cast(entries, types.list_of(entry))
    return Call("map_from_entries", (entries,), types.map_of(*entry.children))


def _concat(args: Args) -> Expr:
    type = common_type(args, "map_concat")
    if type == types.NULL:
        return BARE_NULL
    if type.kind is not Kind.MAP:
        raise BindError(f'"map_concat" takes maps, not {type}.')
    return Call("map_concat", tuple(cast(arg, type) for arg in args), type)


def _contains_entry(entries: Expr, key: Expr, value: Expr) -> Expr:
    entry = struct_pack([("key", key), ("value", value)])
    return call("list_contains", call("map_entries", entries), entry)


FUNCTIONS = (
    scalar("map", "A map of a list of keys and one of values: `MAP {k: v}`.", *_MAP, bind=_map),
    scalar(
        "map_from_entries",
        "A map of a list of pairs.",
        "STRUCT(K, V)[] -> MAP(K, V)",
        bind=_from_entries,
    ),
    scalar(
        "map_concat",
        "Merges maps, skipping NULLs. The last value of a key wins.",
        "MAP(K, V), MAP(K, V), MAP(K, V)... -> MAP(K, V)",
        bind=_concat,
    ),
    scalar("map_extract_value", "`m[k]`: the value of a key, or NULL.", "MAP(K, V), K -> V"),
    scalar(
        "map_extract",
        "A list of the key's value, which is empty if the key is absent.",
        "MAP(K, V), K -> V[]",
        aliases="element_at",
    ),
    scalar("map_keys", "The keys.", "MAP(K, V) -> K[]"),
    scalar("map_values", "The values.", "MAP(K, V) -> V[]"),
    scalar("map_entries", "The keys and values, as structs.", _ENTRIES, bind=_entries),
    scalar(
        "map_contains",
        "Whether the map has the key.",
        "MAP(K, V), K -> BOOLEAN",
        expand=lambda entries, key: call("list_contains", call("map_keys", entries), key),
    ),
    scalar(
        "map_contains_value",
        "Whether the map has the value.",
        "MAP(K, V), V -> BOOLEAN",
        expand=lambda entries, value: call("list_contains", call("map_values", entries), value),
    ),
    macro(
        "map_contains_entry",
        "Whether the map has the key, with that value.",
        "MAP(K, V), K, V -> BOOLEAN",
        _contains_entry,
    ),
    scalar(
        "cardinality",
        "The number of entries.",
        "MAP(K, V) -> UBIGINT",
        expand=lambda entries: call("length", call("map_keys", entries)),
    ),
)
