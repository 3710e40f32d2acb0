"""Rounding, powers, logarithms and trigonometry."""

from __future__ import annotations

import math
from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions.constants import integer_literal
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, Binder, Function, match_forms, scalar
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind

_REAL = "DOUBLE -> DOUBLE"
_TESTS = ("FLOAT -> BOOLEAN", "DOUBLE -> BOOLEAN")
_FINITE_TESTS = (*_TESTS, *(f"{type} -> BOOLEAN" for type in ("DATE", "TIMESTAMP", "TIMESTAMPTZ")))
_DIVISORS = ("BIGINT, BIGINT -> BIGINT", "HUGEINT, HUGEINT -> HUGEINT")
_TO_WHOLE = ("FLOAT -> FLOAT", _REAL, "DECIMAL -> DECIMAL")
_TO_DIGITS = tuple(f"{t}, INTEGER? -> {t}" for t in ("INTEGRAL", "FLOAT", "DOUBLE", "DECIMAL"))


def _round(name: str, forms: tuple[str, ...], args: Args) -> Expr:
    args, type = match_forms(name, forms, args)
    if type.kind is Kind.DECIMAL:
        digits = args[1] if len(args) > 1 else Literal(0, types.INTEGER)
        if not isinstance(digits, Literal):
            raise NotSupportedError(f"{name} of a DECIMAL needs a constant number of digits.")
        if digits.value is None:
            return Literal(None, types.NULL)
        type = types.decimal(type.precision, min(max(digits.value, 0), type.scale))
    return Call(name, args, type)


def _rounding(name: str, description: str, forms: tuple[str, ...], aliases: str = "") -> Function:
    return scalar(name, description, *forms, aliases=aliases, bind=partial(_round, name, forms))


def _round_even(args: Args) -> Expr:
    value, digits = args
    one, two, five, ten = map(integer_literal, (1, 2, 5, 10))
    shifted = call("*", call("abs", value), call("pow", ten, call("+", digits, one)))
    to_even = call("*", call("round", call("/", value, two), digits), two)
    return call("if", call("=", call("%", shifted, ten), five), to_even, call("round", *args))


def _floor_quotient(args: Args) -> Expr:
    return call("floor", call("/", *args))


def _floor_remainder(args: Args) -> Expr:
    return call("-", args[0], call("*", args[1], _floor_quotient(args)))


def _macro(name: str, description: str, form: str, bind: Binder, aliases: str = "") -> Function:
    return scalar(name, description, form, aliases=aliases, bind=bind, shorthand=True)


FUNCTIONS = (
    _macro(
        "round_even",
        "Rounds to a number of digits, halves to the even neighbour.",
        "DOUBLE, INTEGER -> DOUBLE",
        _round_even,
        "roundbankers",
    ),
    _macro("fdiv", "The quotient, rounded down.", "DOUBLE, DOUBLE -> DOUBLE", _floor_quotient),
    _macro("fmod", "The remainder of `fdiv`.", "DOUBLE, DOUBLE -> DOUBLE", _floor_remainder),
    scalar("even", "Rounds away from zero to an even number.", _REAL),
    scalar("signbit", "Whether the sign is negative, also of zero.", *_TESTS),
    scalar(
        "nextafter",
        "The next number after the first, toward the second.",
        "DOUBLE, DOUBLE -> DOUBLE",
        "FLOAT, FLOAT -> FLOAT",
    ),
    scalar("gcd", "The greatest common divisor.", *_DIVISORS, aliases="greatest_common_divisor"),
    scalar("lcm", "The least common multiple.", *_DIVISORS, aliases="least_common_multiple"),
    scalar(
        "bit_count",
        "How many bits are set.",
        *(f"{type} -> TINYINT" for type in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")),
    ),
    scalar("gamma", "The gamma function.", _REAL),
    scalar("lgamma", "The logarithm of the size of the gamma function.", _REAL),
    _rounding("round", "Rounds to a number of digits, halves away from zero.", _TO_DIGITS),
    _rounding("trunc", "Rounds toward zero, to a number of digits.", _TO_DIGITS),
    _rounding("floor", "Rounds down.", _TO_WHOLE),
    _rounding("ceil", "Rounds up.", _TO_WHOLE, "ceiling"),
    scalar("sign", "-1, 0 or 1.", "INTEGRAL -> TINYINT", "DOUBLE -> TINYINT"),
    scalar("isnan", "Whether the number is NaN.", *_TESTS),
    scalar("isinf", "Whether the number is infinite.", *_FINITE_TESTS),
    scalar("isfinite", "Whether the number is neither infinite nor NaN.", *_FINITE_TESTS),
    scalar(
        "pow",
        "The first to the power of the second.",
        "DOUBLE, DOUBLE -> DOUBLE",
        aliases="power ** ^",
    ),
    scalar("sqrt", "The square root.", _REAL),
    scalar("cbrt", "The cube root.", _REAL),
    scalar("exp", "e to this power.", _REAL),
    scalar("ln", "The natural logarithm.", _REAL),
    scalar("log2", "The logarithm to base 2.", _REAL),
    scalar("log10", "The logarithm to base 10.", _REAL),
    scalar(
        "log", "The logarithm to base 10, or to the base given first.", "DOUBLE, DOUBLE? -> DOUBLE"
    ),
    scalar("sin", "The sine.", _REAL),
    scalar("cos", "The cosine.", _REAL),
    scalar("tan", "The tangent.", _REAL),
    scalar("cot", "The cotangent.", _REAL),
    scalar("sinh", "The hyperbolic sine.", _REAL),
    scalar("cosh", "The hyperbolic cosine.", _REAL),
    scalar("tanh", "The hyperbolic tangent.", _REAL),
    scalar("asinh", "The inverse hyperbolic sine.", _REAL),
    scalar("acosh", "The inverse hyperbolic cosine.", _REAL),
    scalar("atanh", "The inverse hyperbolic tangent.", _REAL),
    scalar("asin", "The inverse sine.", _REAL),
    scalar("acos", "The inverse cosine.", _REAL),
    scalar("atan", "The inverse tangent.", _REAL),
    scalar("atan2", "The angle of the point (y, x).", "DOUBLE, DOUBLE -> DOUBLE"),
    scalar("degrees", "Radians as degrees.", _REAL),
    scalar("radians", "Degrees as radians.", _REAL),
    scalar("pi", "The number pi.", "-> DOUBLE", expand=lambda: Literal(math.pi, types.DOUBLE)),
    scalar("factorial", "The product of 1 to n.", "INTEGER -> HUGEINT"),
    scalar("random", "A random number from 0 up to 1.", "-> DOUBLE", volatile=True),
)
