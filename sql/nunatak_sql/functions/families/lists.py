"""Joining, reshaping and sorting lists, and series."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast, coerce, common_type, is_bare_text
from nunatak_sql.functions.families.nested import BARE_NULL, as_list, macro, row_type
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import (
    Args,
    Function,
    constant_text,
    match_forms,
    no_such_form,
    scalar,
)
from nunatak_sql.plan.expressions import FALSE, Call, Expr, Literal
from nunatak_sql.types import Kind

_SERIES = (
    "BIGINT, BIGINT?, BIGINT? -> BIGINT[]",
    "TIMESTAMP, TIMESTAMP, INTERVAL -> TIMESTAMP[]",
    "TIMESTAMPTZ, TIMESTAMPTZ, INTERVAL -> TIMESTAMPTZ[]",
)
_CROSS = ("DOUBLE[], DOUBLE[] -> DOUBLE", "FLOAT[], FLOAT[] -> FLOAT")
_DESCENDING = {"ASC": False, "ASCENDING": False, "DEFAULT": False, "DESC": True, "DESCENDING": True}
_NULLS_FIRST = {"NULLS FIRST": True, "NULLS LAST": False, "DEFAULT": False}


def _integer(value: int) -> Expr:
    return Literal(value, types.BIGINT)


def _list_concat(args: Args) -> Expr:
    type = common_type(args, "list_concat")
    if type == types.NULL:
        return BARE_NULL
    if not type.is_list or any(map(is_bare_text, args)):
        raise no_such_form("list_concat", ["T[]..."], args)
    type = types.list_of(type.element)
    return Call("list_concat", tuple(cast(arg, type) for arg in args), type)


def _append(items: Expr, value: Expr) -> Expr:
    return call("list_concat", items, call("list_value", value))


def _prepend(value: Expr, items: Expr) -> Expr:
    return call("list_concat", call("list_value", value), items)


def _pop_back(items: Expr) -> Expr:
    return call("list_slice", items, _integer(1), _integer(-2))


def _pop_front(items: Expr) -> Expr:
    return call("list_slice", items, _integer(2), _integer(-1))


def _reverse(items: Expr) -> Expr:
    return call("list_slice", items, _integer(-1), _integer(1), _integer(-1))


def _flatten(args: Args) -> Expr:
    if args[0].type == types.NULL:
        return BARE_NULL
    outer = as_list("flatten", args[0])
    type = as_list("flatten", Literal(None, outer.type.element)).type
    return Call("flatten", (cast(outer, types.list_of(type)),), type)


def _array_length(args: Args) -> Expr:
    items, *dimension = args
    length = call("length", as_list("array_length", items))
    if not dimension:
        return length
    sizes, type = [], items.type
    while type.kind is Kind.ARRAY:
        sizes.append(type.length)
        type = type.element
    wanted = coerce(dimension[0], types.BIGINT, "a call of array_length")
    choices = list(map(_integer, sizes)) or [length]
    branches = [call("or", call("is_null", items), call("is_null", wanted)), BARE_NULL]
    for number, size in enumerate(choices, 1):
        branches += [call("=", wanted, _integer(number)), size]
    message = f"array_length can measure only dimensions 1 to {len(choices)} of {items.type}."
    return call("case", *branches, call("error", Literal(message, types.VARCHAR)))


def _resize(args: Args) -> Expr:
    if args[0].type == types.NULL:
        return BARE_NULL
    items = as_list("list_resize", args[0])
    padding = cast(args[2] if len(args) > 2 else BARE_NULL, items.type.element)
    return Call("list_resize", (items, cast(args[1], types.UBIGINT), padding), items.type)


def _pick(name: str, form: str, args: Args) -> Expr:
    if any(arg.type == types.NULL for arg in args):
        return BARE_NULL
    return Call(name, *match_forms(name, [form], args))


def _picking(name: str, description: str, form: str) -> Function:
    alias = name.replace("list", "array")
    return scalar(name, description, form, aliases=alias, bind=partial(_pick, name, form))


def _zip(args: Args) -> Expr:
    *given, truncate = args if args[-1].type == types.BOOLEAN else (*args, FALSE)
    if not given:
        raise BindError('"list_zip" takes at least one list.')
    lists = [as_list("list_zip", arg) for arg in given]
    type = types.list_of(row_type([items.type.element for items in lists]))
    return Call("list_zip", (truncate, *lists), type)


def _option(arg: Expr, what: str, known: dict[str, bool]) -> Expr:
    word = constant_text(arg, what).upper().removeprefix("ORDER_").replace("_", " ")
    if word not in known:
        raise BindError(f"The {what} must be one of {', '.join(known)}, not '{word}'.")
    return Literal(known[word], types.BOOLEAN)


def _sort(name: str, args: Args) -> Expr:
    if any(arg.type == types.NULL for arg in args):
        return BARE_NULL
    items = as_list(name, args[0])
    descending = _option(args[1], "sort order", _DESCENDING) if len(args) > 1 else FALSE
    nulls_first = _option(args[2], "order of NULLs", _NULLS_FIRST) if len(args) > 2 else FALSE
    type = items.type if name == "list_sort" else types.list_of(types.BIGINT)
    return Call(name, (items, descending, nulls_first), type)


def _reverse_sort(args: Args) -> Expr:
    return _sort("list_sort", (args[0], Literal("DESC", types.VARCHAR), *args[1:]))


def _cross_product(args: Args) -> Expr:
    vectors, element = match_forms("array_cross_product", _CROSS, args)
    if any(arg.type.length not in (0, 3) for arg in args):
        raise BindError("array_cross_product takes vectors of three values.")
    return cast(Call("array_cross_product", vectors, vectors[0].type), types.array_of(element, 3))


FUNCTIONS = (
    scalar(
        "list_concat",
        "Joins lists, skipping NULLs.",
        "T[], T[]... -> T[]",
        aliases="list_cat array_concat array_cat",
        bind=_list_concat,
    ),
    macro(
        "list_append",
        "The list with one more element at its end.",
        "T[], T -> T[]",
        _append,
        aliases="array_append array_push_back",
    ),
    macro(
        "list_prepend",
        "The list with one more element at its start.",
        "T, T[] -> T[]",
        _prepend,
        aliases="array_prepend",
    ),
    macro(
        "array_push_front",
        "As `list_prepend`, with the list first.",
        "T[], T -> T[]",
        lambda items, value: _prepend(value, items),
    ),
    macro("array_pop_back", "The list without its last element.", "T[] -> T[]", _pop_back),
    macro("array_pop_front", "The list without its first element.", "T[] -> T[]", _pop_front),
    macro("list_reverse", "The list backwards.", "T[] -> T[]", _reverse, aliases="array_reverse"),
    scalar("flatten", "Joins the lists in a list.", "T[][] -> T[]", bind=_flatten),
    scalar(
        "array_length",
        "The number of elements, in the first dimension unless another is given.",
        "T[], BIGINT? -> BIGINT",
        bind=_array_length,
        shorthand=True,
    ),
    scalar(
        "list_resize",
        "The list cut or padded to a length, by default with NULLs.",
        "T[], UBIGINT, T? -> T[]",
        aliases="array_resize",
        bind=_resize,
    ),
    _picking("list_select", "The elements at the given positions.", "T[], BIGINT[] -> T[]"),
    _picking("list_where", "The elements where the mask is true.", "T[], BOOLEAN[] -> T[]"),
    scalar(
        "list_zip",
        "Structs of the lists' elements, side by side. A final `true` stops at the shortest list.",
        "ANY[], ANY... -> STRUCT[]",
        aliases="array_zip",
        bind=_zip,
    ),
    scalar(
        "list_sort",
        "The list in order: `'ASC'` or `'DESC'`, then `'NULLS LAST'` or `'NULLS FIRST'`.",
        "T[], VARCHAR?, VARCHAR? -> T[]",
        aliases="array_sort",
        bind=partial(_sort, "list_sort"),
    ),
    scalar(
        "list_reverse_sort",
        "The list in descending order, with `'NULLS LAST'` or `'NULLS FIRST'`.",
        "T[], VARCHAR? -> T[]",
        aliases="array_reverse_sort",
        bind=_reverse_sort,
        shorthand=True,
    ),
    scalar(
        "list_grade_up",
        "The positions of the elements, in the order that `list_sort` gives them.",
        "T[], VARCHAR?, VARCHAR? -> BIGINT[]",
        aliases="array_grade_up grade_up",
        bind=partial(_sort, "list_grade_up"),
    ),
    scalar(
        "array_cross_product",
        "The cross product of two vectors of three values.",
        *(f"{form}[3]" for form in _CROSS),
        bind=_cross_product,
    ),
    scalar("range", "The numbers or timestamps from a start, by a step, up to a stop.", *_SERIES),
    scalar("generate_series", "As `range`, including the stop.", *_SERIES),
)
