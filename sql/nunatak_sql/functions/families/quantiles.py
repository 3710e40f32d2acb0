"""Medians, quantiles and modes."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.signature import Args, aggregate
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind

_FORMS = ("T, DOUBLE -> T", "T, DOUBLE[] -> T[]")
_TEMPORAL = (Kind.DATE, Kind.TIME, Kind.INTERVAL)


def _quantile(name: str, args: Args) -> Expr:
    value, given = args
    several = given.type.is_list
    fractions = cast(given, types.list_of(types.DOUBLE) if several else types.DOUBLE)
    if not isinstance(fractions, Literal) or not all(
        fraction is not None and -1 <= fraction <= 1
        for fraction in ((fractions.value or [None]) if several else [fractions.value])
    ):
        raise BindError(f"The fractions of {name} must be constants from -1 to 1.")
    if name == "quantile_cont":
        if not (value.type.is_numeric or value.type == types.NULL):
            raise NotSupportedError(f"Interpolating values of type {value.type} is not supported.")
        if value.type.kind not in (Kind.DECIMAL, Kind.FLOAT):
            value = cast(value, types.DOUBLE)
    return Call(name, (value, fractions), types.list_of(value.type) if several else value.type)


def _median(args: Args) -> Expr:
    type = args[0].type
    interpolates = type.is_numeric or type.is_timestamp or type.kind in _TEMPORAL
    name = "quantile_cont" if interpolates else "quantile_disc"
    return _quantile(name, (args[0], Literal(0.5, types.DOUBLE)))


FUNCTIONS = (
    aggregate(
        "quantile_cont",
        "The interpolated value at a fraction of the sorted values.",
        *_FORMS,
        bind=partial(_quantile, "quantile_cont"),
    ),
    aggregate(
        "quantile_disc",
        "The value at a fraction of the sorted values.",
        *_FORMS,
        aliases="quantile",
        bind=partial(_quantile, "quantile_disc"),
    ),
    aggregate("median", "The middle value.", "T -> T", bind=_median, shorthand=True),
    aggregate("mode", "The most frequent value.", "T -> T"),
)
