"""TRY, and functions about types."""

from __future__ import annotations

from nunatak_sql import types
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast, implicit_cost
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, scalar
from nunatak_sql.plan.expressions import Call, Cast, Column, Expr, Literal, walk

# These never fail, and are NULL where an argument is. So a failure inside can become NULL at once.
_SAFE = (
    "= <> < <= > >= not & | xor ~ >> pow exp cbrt atan atan2 sinh cosh tanh asinh acosh even sign "
    "floor ceil degrees radians isnan isinf isfinite signbit lower upper length trim ltrim rtrim "
    "replace reverse contains starts_with || struct_extract list_extract quarter month day hour "
    "minute second week dayofweek dayofyear dayname monthname epoch strftime try_strptime "
    "year variant_extract"
)
# These never fail, but would hide a NULL that stands for a failure.
_HIDE_NULL = (
    "and or in between case coalesce nullif greatest least is_null is_not_null is_distinct_from "
    "is_not_distinct_from concat list_value row struct_pack"
)
# These may fail, and are NULL where an argument is. The engine can catch their errors.
_CATCHABLE = (
    "+ - * / // % negate abs << sqrt ln log2 log10 sin cos tan cot asin acos atanh gamma lgamma "
    "factorial gcd lcm make_date make_time make_timestamp age time_bucket chr round trunc"
)


def _try(args: Args) -> Expr:
    calls = (part for part in walk(args[0]) if isinstance(part, Call))
    if any(part.volatile and part.function != "error" for part in calls):
        raise BindError("TRY cannot hold a volatile function.")
    return _lenient(cast(args[0], args[0].type))


def _lenient(expr: Expr) -> Expr:
    """The expression, but NULL where it would fail."""
    match expr:
        case Column() | Literal():
            return expr
        case Cast(arg, type) if not type.is_nested:
            return Cast(_lenient(arg), type, lenient=True)
        case Call("error"):
            return Literal(None, expr.type)
        case Call("case", (fault, Call("error") as failure, value)) if _lenient(fault) == fault:
            return expr.with_children((fault, _lenient(failure), _lenient(value)))
        case Call("strptime", args):
            return _lenient(Call("try_strptime", args, expr.type))
        case Call("log", (value,)):
            return _lenient(call("log10", value))
        case Call(name, args) if name in _CATCHABLE.split():
            return Call("try", (Literal(name, types.VARCHAR), *map(_lenient, args)), expr.type)
        case Call(name, args) if name in _SAFE.split() and not (name == "||" and expr.type.is_list):
            return expr.with_children(tuple(map(_lenient, args)))
        case Call(name, args) if name in _HIDE_NULL.split() and tuple(map(_lenient, args)) == args:
            return expr
    what = f'"{expr.function}"' if isinstance(expr, Call) else f"this {expr.type} expression"
    raise NotSupportedError(f"TRY of {what} is not supported. Move TRY to the part that may fail.")


def _constant_or_null(args: Args) -> Expr:
    if not isinstance(args[0], Literal):
        raise BindError('The first argument of "constant_or_null" must be a constant.')
    known = (call("is_not_null", arg) for arg in args[1:])
    return call("case", call("and", Literal(True, types.BOOLEAN), *known), args[0])


def _cast_to_type(args: Args) -> Expr:
    if args[1].type == types.NULL:
        raise BindError('"cast_to_type" cannot cast to the type of NULL.')
    return cast(args[0], args[1].type)


def _can_cast(source: Expr, target: Expr) -> Expr:
    return Literal(implicit_cost(source.type, target.type) is not None, types.BOOLEAN)


FUNCTIONS = (
    scalar("try", "The value, or NULL where computing it fails.", "T -> T", bind=_try),
    scalar(
        "constant_or_null",
        "The constant, or NULL if any other argument is NULL.",
        "T, ANY, ANY... -> T",
        bind=_constant_or_null,
        shorthand=True,
    ),
    scalar(
        "cast_to_type",
        "The first, cast to the type of the second.",
        "ANY, T -> T",
        bind=_cast_to_type,
        shorthand=True,
    ),
    scalar(
        "can_cast_implicitly",
        "Whether the first's type converts to the second's without a cast.",
        "ANY, ANY -> BOOLEAN",
        expand=_can_cast,
    ),
    scalar("version", "Nunatak's version, such as `v0.1.0`.", "-> VARCHAR"),
    scalar(
        "pg_typeof",
        "As `typeof`, in lower case.",
        "ANY -> VARCHAR",
        expand=lambda value: call("lower", call("typeof", value)),
    ),
)
