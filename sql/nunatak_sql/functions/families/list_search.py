"""Searching lists, and lists as sets."""

from __future__ import annotations

from nunatak_sql import types
from nunatak_sql.functions.families.nested import BARE_NULL, as_list
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, scalar
from nunatak_sql.plan.expressions import Call, Expr

_OVERLAP = "T[], T[] -> BOOLEAN"


def _distinct(args: Args) -> Expr:
    if args[0].type == types.NULL:
        return BARE_NULL
    items = as_list("list_distinct", args[0])
    return Call("list_distinct", (items,), items.type)


FUNCTIONS = (
    scalar(
        "list_contains",
        "Whether the list holds the value.",
        "T[], T -> BOOLEAN",
        aliases="list_has array_contains array_has",
    ),
    scalar(
        "list_position",
        "The first position of the value, which may be NULL; NULL if it is absent.",
        "T[], T -> INTEGER",
        aliases="list_indexof array_position array_indexof",
    ),
    scalar(
        "list_has_any", "Whether the lists share an element.", _OVERLAP, aliases="array_has_any &&"
    ),
    scalar(
        "list_has_all",
        "Whether the first holds every element of the second.",
        _OVERLAP,
        aliases="array_has_all @>",
    ),
    scalar(
        "list_distinct",
        "The first of each different element, without NULLs.",
        "T[] -> T[]",
        aliases="array_distinct",
        bind=_distinct,
    ),
    scalar(
        "list_unique",
        "The number of different elements, not counting NULL.",
        "T[] -> UBIGINT",
        aliases="array_unique",
        expand=lambda items: call("length", call("list_distinct", items)),
    ),
    scalar(
        "list_intersect",
        "The different elements that both lists hold, without NULLs.",
        "T[], T[] -> T[]",
        aliases="array_intersect",
    ),
)
