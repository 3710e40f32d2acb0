"""Rounding, powers, logarithms and trigonometry."""

from __future__ import annotations

import math
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal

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
    native,
    rewrite,
    rowwise,
    vectorised,
)
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.constants import EXACT, fits, rescale
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import MAX_PRECISION, Kind

_INFINITY = "arrow_cast('inf', 'Float64')"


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
    return _round_by_row(call, digits)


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


def _restricted(function: str, outside: str, domain: str) -> Implementation:
    """A built-in that would give NaN where DuckDB raises an error."""

    def build(x: Expr) -> Expr:
        is_outside = condition(f"({outside}) AND NOT isnan({{0}})", x)
        message = f"{function} is defined only for {domain}."
        return fail_if(is_outside, message, sql(f"{function}({{0}})", types.DOUBLE, x))

    return rewrite(build)


def _log(*args: Expr) -> Expr:
    if len(args) == 1:
        return bound("log10", *args)
    ratio = bound("/", bound("log10", args[1]), bound("log10", args[0]))
    checked = fail_if(condition("{0} = 1", args[0]), "A logarithm's base cannot be 1.", ratio)
    return case(condition("{0} IS NULL OR {1} IS NULL", *args), null(types.DOUBLE), checked)


def _factorial(n: int) -> int:
    if not fits(product := math.factorial(min(max(n, 0), MAX_PRECISION)), types.HUGEINT):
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
    "isinf": native(f"(abs({{0}}) = {_INFINITY})"),
    "isfinite": native(f"(abs({{0}}) < {_INFINITY})"),
    "pow": _power,
    "sqrt": _restricted("sqrt", "{0} < 0", "numbers that are not negative"),
    "cbrt": native("cbrt({0})"),
    "exp": native("exp({0})"),
    **{name: _restricted(name, "{0} <= 0", "positive numbers") for name in ("ln", "log2", "log10")},
    "log": rewrite(_log),
    **{
        name: _restricted(name, f"abs({{0}}) = {_INFINITY}", "finite numbers")
        for name in ("sin", "cos", "tan")
    },
    **{
        name: _restricted(name, "abs({0}) > 1", "numbers from -1 to 1") for name in ("asin", "acos")
    },
    "atan": native("atan({0})"),
    "atan2": native("atan2({0}, {1})"),
    "degrees": native(f"({{0}} * {180 / math.pi})"),
    "radians": native(f"({{0}} * {math.pi / 180})"),
    "factorial": rowwise(_factorial),
    "random": native("random()"),
}
