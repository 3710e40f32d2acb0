"""Rounding, powers, logarithms and trigonometry."""

from __future__ import annotations

import math
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal
from functools import partial
from typing import Any

import numpy as np

from nunatak.execution.expressions.calendar import require
from nunatak.execution.expressions.casts import lossy_cast
from nunatak.execution.expressions.fragments import (
    Context,
    arrow_cast,
    by_row,
    case,
    condition,
    fail_if,
    null,
    pc,
    shared,
    sql,
    typed,
)
from nunatak.execution.expressions.implementations import (
    Implementation,
    by_kind,
    native,
    rewrite,
    rowwise,
    vectorised,
)
from nunatak.execution.expressions.intervals import Integers, truncated_divmod
from nunatak.execution.expressions.numeric import numeric, over_numbers
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.constants import EXACT, fits, rescale
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import INTEGER_RANGES, MAX_PRECISION, Kind

_INFINITY = "arrow_cast('inf', 'Float64')"
# The test for an argument that is an error, and the words for those that are not.
DOMAINS = {
    "sqrt": ("{0} < 0", "numbers that are not negative"),
    **dict.fromkeys(("ln", "log2", "log10"), ("{0} <= 0", "positive numbers")),
    **dict.fromkeys(("sin", "cos", "tan"), (f"abs({{0}}) = {_INFINITY}", "finite numbers")),
    "cot": (f"abs({{0}}) = {_INFINITY} OR abs({{0}}) = 0", "finite numbers other than zero"),
    **dict.fromkeys(("asin", "acos", "atanh"), ("abs({0}) > 1", "numbers from -1 to 1")),
}


def _round(_: Context, call: Call) -> Expr:
    value = call.args[0]
    digits = call.args[1] if len(call.args) > 1 else Literal(0, types.INTEGER)
    places = digits.value if isinstance(digits, Literal) else None
    if call.type.is_floating:
        if places == 0:
            return sql(f"{call.function}({{0}})", call.type, value)
        return _round_floating(call, arrow_cast(value, types.DOUBLE), digits)
    if places is not None and places >= value.type.scale:
        return value
    if places is not None and places >= 0:
        if call.function == "trunc":
            value = sql("({0} - {0} % {1})", value.type, value, _unit(value, places))
        return lossy_cast(value, call.type)
    if places is not None and places >= -18 and call.type in (types.INTEGER, types.BIGINT):
        to_tens = partial(_round_to_tens, 10**-places, call.function == "round")
        rounded = over_numbers(call.function, to_tens, types.BIGINT, value, key=places)
        return cast(rounded, call.type)
    return _round_by_row(call, digits)


def _round_to_tens(unit: int, to_nearest: bool, values: Integers) -> Integers:
    units, rest = truncated_divmod(values, unit)
    units += np.sign(rest) * (to_nearest & (np.abs(rest) >= unit // 2))
    require(np.abs(units) <= 2**63 // unit, "The result of round overflows BIGINT.")
    return units * unit


def _unit(value: Expr, places: int) -> Expr:
    # Negative, since the simplifier takes any `x % 1` for zero.
    type = types.decimal(min(value.type.scale + 1, MAX_PRECISION), value.type.scale)
    return Literal(rescale(Decimal(-1).scaleb(-places), type.scale), type)


def _round_floating(call: Call, value: Expr, digits: Expr) -> Expr:
    def build(x: Expr, places: Expr) -> Expr:
        factor = sql("power(10.0, abs({0}))", types.DOUBLE, cast(places, types.DOUBLE))
        fine = sql(f"({call.function}({{0}} * {{1}}) / {{2}})", x.type, x, factor, factor)
        coarse = sql(f"({call.function}({{0}} / {{1}}) * {{2}})", x.type, x, factor, factor)
        too_coarse = Literal(0.0, types.DOUBLE) if call.function == "round" else x
        return case(
            condition("{0} < 0", places), _finite_or(coarse, too_coarse), _finite_or(fine, x)
        )

    return arrow_cast(shared(build, types.DOUBLE, value, digits), call.type)


def _finite_or(value: Expr, otherwise: Expr) -> Expr:
    pattern = f"CASE WHEN abs({{0}}) >= {_INFINITY} THEN {{1}} ELSE {{0}} END"
    return sql(pattern, value.type, value, otherwise)


def _round_by_row(call: Call, digits: Expr) -> Expr:
    mode = ROUND_HALF_UP if call.function == "round" else ROUND_DOWN

    def round_value(value: Decimal | int, places: int) -> Decimal | int:
        unit = Decimal(1).scaleb(-max(min(places, 0), -MAX_PRECISION - 1))
        rounded = rescale(Decimal(value).quantize(unit, mode, EXACT), 0)
        if not fits(rounded, call.type):
            raise DataError(f"{value} rounded to {places} digits overflows {call.type}.")
        return int(rounded) if call.type.is_integer else rounded

    return by_row(call.function, round_value, call.type, call.args[0], digits)


def _to_whole(_: Context, call: Call) -> Expr:
    (value,) = call.args
    if call.type.kind is not Kind.DECIMAL:
        return sql(f"{call.function}({{0}})", call.type, value)
    step = (
        "- CAST({1} < 0 AS TINYINT)" if call.function == "floor" else "+ CAST({1} > 0 AS TINYINT)"
    )

    def build(x: Expr) -> Expr:
        fraction = sql("({0} % {1})", x.type, x, _unit(x, 0))
        whole = lossy_cast(sql("({0} - {1})", x.type, x, fraction), call.type)
        return typed(f"({{0}} {step})", call.type, whole, fraction)

    return shared(build, call.type, value) if value.type.scale else value


def _restricted(function: str) -> Implementation:
    """A built-in that would give NaN where DuckDB raises an error."""

    def build(x: Expr) -> Expr:
        message = f"{function} is defined only for {DOMAINS[function][1]}."
        inside = sql(f"{function}({{0}})", x.type, x)
        if function == "atanh":
            inside = over_numbers(function, _atanh, x.type, x)
        return fail_if(is_outside(function, x), message, inside)

    return rewrite(build)


def is_outside(function: str, x: Expr) -> Expr:
    return condition(f"({DOMAINS[function][0]}) AND NOT isnan({{0}})", x)


def _atanh(x: Any) -> Any:
    # DataFusion's loses digits near -1. At -1 itself, DuckDB's infinity is positive.
    return np.where(x == -1, np.inf, np.arctanh(x))


def _gamma(x: float) -> float:
    if x == 0:
        raise DataError("gamma is not defined for zero.")
    try:
        return math.gamma(x)
    except OverflowError:
        return math.copysign(math.inf, x)
    except ValueError:
        return math.nan


def _log_gamma(x: float) -> float:
    if x == 0:
        raise DataError("lgamma is not defined for zero.")
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf


def _even(x: Any) -> Any:
    return np.where(x >= 0, 1, -1) * np.ceil(np.ceil(np.abs(x)) / 2) * 2


def _gcd(left: Integers, right: Integers) -> Integers:
    divisors: Integers = np.gcd(left, right)
    require(divisors >= 0, "The result of gcd overflows BIGINT.")
    return divisors


def _lcm(left: Integers, right: Integers) -> Integers:
    factors = right // np.where((divisors := np.gcd(left, right)) == 0, 1, divisors)
    multiples: Integers = np.abs(left * factors)
    exact = (multiples >= 0) & (np.abs(left * factors.astype(float)) <= 2.0**63)
    require(exact, "The result of lcm overflows BIGINT.")
    return multiples


def _huge_lcm(left: int, right: int) -> int:
    if not fits(multiple := math.lcm(left, right), types.HUGEINT):
        raise DataError("The result of lcm overflows HUGEINT.")
    return multiple


def _bit_count(context: Context, call: Call) -> Expr:
    if call.args[0].type == types.HUGEINT:
        # All 128 bits are one too many for a TINYINT.
        count = by_row("bit_count", lambda n: (n % 2**128).bit_count(), types.INTEGER, *call.args)
        return cast(count, call.type)
    mask = np.uint64(INTEGER_RANGES[call.args[0].type.kind][1] * 2 + 1)
    return numeric(lambda n: np.bitwise_count(n.view(np.uint64) & mask))(context, call)


def _is_infinite(_: Context, call: Call) -> Expr:
    (value,) = call.args
    test = "=" if call.function == "isinf" else "<"
    if value.type.is_floating:
        return condition(f"abs({{0}}) {test} {_INFINITY}", value)
    # DuckDB writes an infinite date or timestamp to a file as the greatest count.
    greatest = 2**31 - 1 if value.type == types.DATE else 2**63 - 1
    return condition(f"abs({{0}}) {test} {greatest}", arrow_cast(value, types.BIGINT))


def _log(*args: Expr) -> Expr:
    if len(args) == 1:
        return bound("log10", *args)
    ratio = bound("/", bound("log10", args[1]), bound("log10", args[0]))
    checked = fail_if(condition("{0} = 1", args[0]), "A logarithm's base cannot be 1.", ratio)
    return case(condition("{0} IS NULL OR {1} IS NULL", *args), null(types.DOUBLE), checked)


def _factorial(n: int) -> int:
    if n < 0:
        raise DataError("factorial is not defined for negative numbers.")
    if not fits(product := math.factorial(min(n, MAX_PRECISION)), types.HUGEINT):
        raise DataError(f"The factorial of {n} overflows HUGEINT.")
    return product


def _sign(_: Context, call: Call) -> Expr:
    nan = "WHEN isnan({0}) THEN 0 " if call.args[0].type.is_floating else ""
    pattern = f"CASE {nan}WHEN {{0}} > 0 THEN 1 WHEN {{0}} < 0 THEN -1 WHEN {{0}} = 0 THEN 0 END"
    return typed(pattern, call.type, *call.args)


def _power(context: Context, call: Call) -> Expr:
    # DataFusion's refuses zero to a negative power, and its simplifier loses NULLs.
    if call.args[1] == Literal(2.0, types.DOUBLE):
        return sql("({0} * {0})", call.type, call.args[0])
    return vectorised(lambda base, exponent: pc.power(base, exponent))(context, call)


SCALARS: dict[str, Implementation] = {
    "round": _round,
    "trunc": _round,
    "floor": _to_whole,
    "ceil": _to_whole,
    "sign": _sign,
    "isnan": native("isnan({0})"),
    "isinf": _is_infinite,
    "isfinite": _is_infinite,
    "pow": _power,
    **{name: _restricted(name) for name in DOMAINS},
    "cbrt": native("cbrt({0})"),
    "exp": native("exp({0})"),
    "log": rewrite(_log),
    **{name: native(f"{name}({{0}})") for name in ("sinh", "cosh", "tanh")},
    "asinh": numeric(np.arcsinh),  # DataFusion's overflow for large numbers
    "acosh": numeric(np.arccosh),
    "even": numeric(_even),
    "signbit": numeric(np.signbit),
    "nextafter": numeric(np.nextafter),
    "gamma": rowwise(_gamma),
    "lgamma": rowwise(_log_gamma),
    "gcd": by_kind(numeric(_gcd), HUGEINT=rowwise(math.gcd)),
    "lcm": by_kind(numeric(_lcm), HUGEINT=rowwise(_huge_lcm)),
    "bit_count": _bit_count,
    "atan": native("atan({0})"),
    "atan2": native("atan2({0}, {1})"),
    "degrees": native(f"({{0}} * {180 / math.pi})"),
    "radians": native(f"({{0}} * {math.pi / 180})"),
    "factorial": rowwise(_factorial),
    "random": native("random()"),
}
