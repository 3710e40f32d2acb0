"""Variants."""

from __future__ import annotations

from nunatak_sql import types
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.signature import Args, scalar
from nunatak_sql.plan.expressions import MIRRORED, Call, Cast, Expr, Literal, columns_in, predicate


def path_of(variant: Expr) -> tuple[Expr, Args]:
    """The variant that a path starts from, and the steps."""
    if isinstance(variant, Call) and variant.function == "variant_extract":
        return variant.args[0], variant.args[1:]
    return variant, ()


def _variant(name: str, arg: Expr) -> Expr:
    if arg.type not in (types.VARIANT, types.NULL):
        raise BindError(f'"{name}" takes a VARIANT, not {arg.type}. Add an explicit cast.')
    return cast(arg, types.VARIANT)


def _step(step: Expr) -> Literal:
    if not isinstance(step, Literal):
        raise BindError("A key or a position in a VARIANT must be a constant.")
    if step.value is None or step.type == types.VARCHAR:
        return Literal(step.value, types.VARCHAR)
    if not step.type.is_integer or not 1 <= step.value < 2**32:
        raise BindError("A step into a VARIANT must be a key, or a position counted from 1.")
    return Literal(step.value, types.BIGINT)


def _extract(args: Args) -> Expr:
    (variant, before), steps = path_of(_variant("variant_extract", args[0])), map(_step, args[1:])
    path = (*before, *steps)
    if Literal(None, types.VARCHAR) in path:
        return Literal(None, types.VARIANT)
    return Call("variant_extract", (variant, *path), types.VARIANT)


def null_as_null(arg: Expr) -> Expr:
    """A stored variant may be the encoding's own null, which counts as NULL."""
    return _extract((arg,)) if arg.type == types.VARIANT and not isinstance(arg, Cast) else arg


def _compare(args: Args) -> Expr:
    variant, other = args
    if other.type.is_nested or other.type in (types.VARIANT, types.JSON) or columns_in(other):
        raise NotSupportedError(
            "A VARIANT can be compared only with a constant of a scalar type. "
            "Cast it first, as in v.a::INTEGER."
        )
    other = cast(other, types.INTEGER if other.type == types.NULL else other.type)
    return Call("variant_compare", (_variant("variant_compare", variant), other), types.TINYINT)


def comparison(operator: str, args: Args) -> Expr:
    """A comparison or an IN that has a variant in it."""
    value, *others = args
    if operator == "in":
        return predicate("or", *(comparison("=", (value, other)) for other in others))
    (other,) = others
    if value.type != types.VARIANT:
        operator, value, other = MIRRORED.get(operator, operator), other, value
    order, zero = _compare((value, other)), Literal(0, types.TINYINT)
    if operator in MIRRORED and "distinct" not in operator:
        return predicate(operator, order, zero)
    are_null = predicate(
        "and", predicate("is_null", null_as_null(value)), predicate("is_null", other)
    )
    is_same = Call("coalesce", (predicate("=", order, zero), are_null), types.BOOLEAN)
    return is_same if operator == "is_not_distinct_from" else predicate("not", is_same)


FUNCTIONS = (
    scalar(
        "variant_extract",
        "`v.key` or `v[i]`: the value at constant keys and positions, counted from 1.",
        "VARIANT, ANY... -> VARIANT",
        bind=_extract,
    ),
    scalar(
        "variant_typeof",
        "The type of the value, such as 'INT32' or 'OBJECT(a, b)'.",
        "VARIANT -> VARCHAR",
        bind=lambda args: Call(
            "variant_typeof", (_variant("variant_typeof", *args),), types.VARCHAR
        ),
    ),
    scalar(
        "variant_compare",
        "-1, 0 or 1, as the value is less than, equal to or greater than a constant.",
        "VARIANT, ANY -> TINYINT",
        bind=_compare,
    ),
)
