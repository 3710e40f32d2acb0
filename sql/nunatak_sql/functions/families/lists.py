"""Lambdas over lists, series and tests of membership."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.signature import Args, scalar
from nunatak_sql.plan.expressions import Call, Expr, Lambda, Literal

_SERIES = ("BIGINT, BIGINT?, BIGINT? -> BIGINT[]", "TIMESTAMP, TIMESTAMP, INTERVAL -> TIMESTAMP[]")
_OVERLAP = "T[], T[] -> BOOLEAN"


def _with_lambda(name: str, args: Args) -> Expr:
    items, function = args
    if items.type == types.NULL:
        return Literal(None, types.NULL)
    if not (items.type.is_list and isinstance(function, Lambda)):
        raise BindError(f'"{name}" takes a list and a lambda.')
    items = cast(items, types.list_of(items.type.element))
    if name == "list_transform":
        return Call(name, (items, function), types.list_of(function.type))
    test = Lambda(function.parameters, cast(function.body, types.BOOLEAN), types.BOOLEAN)
    return Call(name, (items, test), items.type)


FUNCTIONS = (
    scalar(
        "list_transform",
        "The lambda's result for each element and its position.",
        "T[], LAMBDA -> V[]",
        aliases="list_apply array_transform array_apply apply",
        bind=partial(_with_lambda, "list_transform"),
    ),
    scalar(
        "list_filter",
        "The elements for which the lambda is true.",
        "T[], LAMBDA -> T[]",
        aliases="array_filter filter",
        bind=partial(_with_lambda, "list_filter"),
    ),
    scalar("range", "The numbers or timestamps from a start, by a step, up to a stop.", *_SERIES),
    scalar("generate_series", "As `range`, including the stop.", *_SERIES),
    scalar(
        "list_has_any", "Whether the lists share an element.", _OVERLAP, aliases="array_has_any &&"
    ),
    scalar(
        "list_has_all",
        "Whether the first holds every element of the second.",
        _OVERLAP,
        aliases="array_has_all @>",
    ),
)
