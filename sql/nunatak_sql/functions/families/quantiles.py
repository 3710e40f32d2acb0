"""Medians and other quantiles."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.signature import Args, aggregate, match_forms
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind

_FORMS = ("T, DOUBLE -> T", "T, DOUBLE[] -> T[]")
_HALF = Literal(0.5, types.DOUBLE)
_MOMENTS = ("TIMESTAMP", "TIMESTAMPTZ", "TIME")
_CONTINUOUS = ("DOUBLE", "FLOAT", "DECIMAL", *_MOMENTS)
_TAKEN = {
    "quantile_disc": ("T",),
    "quantile_cont": _CONTINUOUS,
    "approx_quantile": (
        "INTEGER",
        "BIGINT",
        "HUGEINT",
        "SMALLINT",
        "DOUBLE",
        "DECIMAL",
        "DATE",
        *_MOMENTS,
    ),
    "reservoir_quantile": ("INTEGRAL", "DOUBLE", "FLOAT", "DECIMAL"),
}


def _value(name: str, taken: Sequence[str], value: Expr) -> Expr:
    return match_forms(name, [f"{type} -> {type}" for type in taken], (value,))[0][0]


def _fractions(name: str, given: Expr) -> Literal:
    """Decimals stay, as the position that they give is exact."""
    several, lowest = given.type.is_list, -1 if name.startswith("quantile") else 0
    type = given.type.element if several else given.type
    if name == "approx_quantile":
        type = types.FLOAT
    elif type.kind is not Kind.DECIMAL:
        type = types.DOUBLE
    fractions = cast(given, types.list_of(type) if several else type)
    if isinstance(fractions, Literal):
        values = fractions.value if several else [fractions.value]
        if values and all(value is not None and lowest <= value <= 1 for value in values):
            if min(values) < 0 < max(values):
                raise BindError(f"The fractions of {name} must all have the same sign.")
            return fractions
    raise BindError(f"The fractions of {name} must be constants from {lowest} to 1.")


def _quantile(name: str, args: Args) -> Expr:
    value, fractions = _value(name, _TAKEN[name], args[0]), _fractions(name, args[1])
    type = types.list_of(value.type) if fractions.type.is_list else value.type
    return Call(name, (value, fractions), type)


def _reservoir_quantile(args: Args) -> Expr:
    # The sample is all the values, so it is as large as any size asked for.
    for size in (cast(arg, types.INTEGER) for arg in args[2:]):
        if not isinstance(size, Literal) or (size.value or 0) < 1:
            raise BindError("The sample size of reservoir_quantile must be a positive constant.")
    return _quantile("reservoir_quantile", args)


def _median(args: Args) -> Expr:
    type = args[0].type
    if type.is_timestamp or type.kind is Kind.TIME:
        return Call("quantile_cont", (args[0], _HALF), type)
    interpolates = type.is_numeric or type.kind in (Kind.DATE, Kind.NULL)
    return _quantile("quantile_cont" if interpolates else "quantile_disc", (args[0], _HALF))


def _mad(args: Args) -> Expr:
    value = _value("mad", _CONTINUOUS, args[0])
    return Call("mad", (value,), value.type if value.type.is_numeric else types.INTERVAL)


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
    aggregate("mad", "The median distance from the median.", "T -> T", bind=_mad),
    aggregate(
        "approx_quantile",
        "The value at a fraction, as a t-digest that keeps every value gives it.",
        *_FORMS,
        bind=partial(_quantile, "approx_quantile"),
    ),
    aggregate(
        "reservoir_quantile",
        "The value at a fraction, from a sample that holds every value.",
        "T, DOUBLE, INTEGER? -> T",
        "T, DOUBLE[], INTEGER? -> T[]",
        bind=_reservoir_quantile,
    ),
)
