"""Lambdas over lists, such as `lambda x: x + 1`. One more parameter is the element's position."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.families.nested import BARE_NULL, as_list
from nunatak_sql.functions.signature import Args, scalar
from nunatak_sql.plan.expressions import Call, Expr, Lambda
from nunatak_sql.types import SqlType


def _with_lambda(name: str, args: Args) -> Expr:
    items, function, *initial = args
    if items.type == types.NULL:
        return BARE_NULL
    if not isinstance(function, Lambda):
        raise BindError(f'"{name}" takes a list and a lambda.')
    items = as_list(name, items)
    if name == "list_transform":
        return Call(name, (items, function), types.list_of(function.type))
    if name == "list_filter":
        return Call(name, (items, _returning(function, types.BOOLEAN)), items.type)
    type = function.parameters[0].type
    start = (cast(value, type) for value in initial)
    return Call(name, (cast(items, types.list_of(type)), _returning(function, type), *start), type)


def _returning(function: Lambda, type: SqlType) -> Lambda:
    return Lambda(function.parameters, cast(function.body, type), type)


FUNCTIONS = (
    scalar(
        "list_transform",
        "The lambda's result for each element: `[f(x) FOR x IN list]`.",
        "T[], LAMBDA -> V[]",
        aliases="list_apply array_transform array_apply apply",
        bind=partial(_with_lambda, "list_transform"),
    ),
    scalar(
        "list_filter",
        "The elements for which the lambda is true: `[x FOR x IN list IF f(x)]`.",
        "T[], LAMBDA -> T[]",
        aliases="array_filter filter",
        bind=partial(_with_lambda, "list_filter"),
    ),
    scalar(
        "list_reduce",
        "Folds the list from the left with `lambda total, x: ...`, from an initial value if given.",
        "T[], LAMBDA, T? -> T",
        aliases="array_reduce reduce",
        bind=partial(_with_lambda, "list_reduce"),
    ),
)
