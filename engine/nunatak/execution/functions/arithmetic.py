"""Arithmetic that never wraps round. A check is left out where bounds prove it needless."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.casts import lossy_cast
from nunatak.execution.expressions.fragments import (
    Context,
    arrow_cast,
    by_row,
    case,
    condition,
    null,
    pc,
    python,
    shared,
    sql,
    typed,
)
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.intervals import Integers
from nunatak.execution.expressions.numeric import over_numbers
from nunatak.execution.functions.date_arithmetic import date_arithmetic
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.constants import fits, rescale
from nunatak_sql.functions.ranges import arithmetic_bounds, exact_bounds
from nunatak_sql.plan.expressions import Call, Cast, Expr, Literal
from nunatak_sql.types import INTEGER_RANGES, MAX_PRECISION, Kind, SqlType

_PATTERNS = {
    "+": "({0} + {1})",
    "-": "({0} - {1})",
    "*": "({0} * {1})",
    "/": "({0} / {1})",
    "//": "({0} / {1})",
    "%": "({0} % {1})",
    "negate": "(- {0})",
    "abs": "abs({0})",
}
_CHECKED = {"+": "add", "-": "subtract", "*": "multiply", "negate": "negate", "abs": "abs"}


def _arithmetic(context: Context, call: Call) -> Expr:
    if not all(arg.type.is_numeric for arg in call.args):
        return date_arithmetic(context, call)
    if call.function == "//" or (call.function == "%" and not call.type.is_floating):
        return _divide(context, call)
    if call.type.is_floating:
        return sql(_PATTERNS[call.function], call.type, *call.args)
    if call.type.kind in (Kind.DECIMAL, Kind.HUGEINT):
        return _decimal_arithmetic(context, call)
    return _integer_arithmetic(context, call)


def _fits(context: Context, call: Call, type: SqlType) -> bool:
    bounds = arithmetic_bounds(call, [context.facts(arg) for arg in call.args])
    return bounds is not None and all(fits(end, type) for end in bounds)


def _integer_arithmetic(context: Context, call: Call) -> Expr:
    pattern, type = _PATTERNS[call.function], call.type
    signed = INTEGER_RANGES[type.kind][0] < 0
    if _fits(context, call, type) and (signed or call.function != "negate"):
        return sql(pattern, type, *call.args)
    if type.kind is not Kind.UBIGINT and _fits(context, call, wide := types.BIGINT):
        return lossy_cast(sql(pattern, wide, *(arrow_cast(a, wide) for a in call.args)), type)
    if call.function == "negate" and not signed:
        return Call("-", (Literal(0, type), *call.args), type)
    return python(
        f"checked {call.function}", partial(checked, call.function, type), type, *call.args
    )


def checked(operator: str, type: SqlType, *arrays: pa.Array) -> pa.Array:
    try:
        return getattr(pc, f"{_CHECKED[operator]}_checked")(*arrays)
    except pa.ArrowInvalid:
        raise DataError(f'The result of "{operator}" overflows {type}.') from None


def _decimal_arithmetic(context: Context, call: Call) -> Expr:
    pattern = _PATTERNS[call.function]
    if len(call.args) == 1:
        return sql(pattern, call.type, *call.args)
    left, right = call.args
    if call.function == "*":
        left, right = _one_digit_less(context, left, right)
    else:
        left, right = (_at_scale(operand, call.type.scale) for operand in call.args)
    digits = _arrow_digits(call.function, left, right)
    natural = types.decimal(min(digits, MAX_PRECISION), call.type.scale)
    if _fits(context, call, call.type):
        return (sql if natural == call.type else typed)(pattern, call.type, left, right)
    result = sql(pattern, natural, left, right)
    return lossy_cast(widest(result) if digits > MAX_PRECISION else result, call.type)


def _arrow_digits(function: str, left: Expr, right: Expr) -> int:
    (p1, s1), (p2, s2) = ((a.type.precision or MAX_PRECISION, a.type.scale) for a in (left, right))
    return p1 + p2 + 1 if function == "*" else max(p1 - s1, p2 - s2) + max(s1, s2) + 1


def in_any_precision(context: Context, value: Expr) -> Expr:
    """Decimal arithmetic that cannot overflow, without the casts that only fix its precision."""
    match value:
        case Call("+" | "-" | "*" as function, (_, _) as operands) if all(
            part.type.kind is Kind.DECIMAL for part in (value, *operands)
        ) and _fits(context, value, value.type):
            left, right = (in_any_precision(context, operand) for operand in operands)
            if function != "*":
                left, right = (_at_scale(operand, value.type.scale) for operand in (left, right))
            digits = min(_arrow_digits(function, left, right), MAX_PRECISION)
            return sql(_PATTERNS[function], types.decimal(digits, value.type.scale), left, right)
    return value


def _at_scale(term: Expr, scale: int) -> Expr:
    """A constant at the scale of the sum that it is in. Arrow would rescale it for every row."""
    if not (isinstance(term, Literal) and term.type.kind is Kind.DECIMAL) or term.value is None:
        return term
    precision = term.type.precision + scale - term.type.scale
    if precision > MAX_PRECISION:
        return term
    return Literal(rescale(term.value, scale), types.decimal(precision, scale))


def _one_digit_less(context: Context, left: Expr, right: Expr) -> tuple[Expr, Expr]:
    """Arrow gives a product one more digit than DuckDB. Taking it off an operand spares a cast."""
    for operand, other in ((right, left), (left, right)):
        if operand.type.precision <= max(operand.type.scale, 1):
            continue
        narrower = types.decimal(operand.type.precision - 1, operand.type.scale)
        if all(fits(end, narrower) for end in exact_bounds(operand, context.facts(operand))):
            if isinstance(operand, Literal):
                return other, Literal(operand.value, narrower)
            if isinstance(operand, Cast) and operand.arg.type.is_integer and not operand.lenient:
                return other, arrow_cast(operand.arg, narrower)
    return left, right


def widest(value: Expr) -> Expr:
    """As a 256-bit decimal. Arrow checks a result against 38 digits only when cast back from it."""
    return sql(f"arrow_cast({{0}}, 'Decimal256(76, {value.type.scale})')", value.type, value)


def _divide(context: Context, call: Call) -> Expr:
    dividend, divisor = call.args
    type, known = call.type, context.facts(divisor)
    if (known.lower or 0) <= 0 <= (known.upper or 0):
        zero = Literal(rescale(0, type.scale) if type.kind is Kind.DECIMAL else 0, type)
        divisor = shared(
            lambda d: case(condition("{0} = {1}", d, zero), null(type), d), type, divisor
        )
    if call.function == "//" and type.kind is Kind.HUGEINT:
        return by_row("// of HUGEINT", _truncated, type, dividend, divisor)
    if call.function == "%" and divisor == Literal(rescale(1, type.scale), type):
        # The simplifier takes any `x % 1` for zero.
        divisor = Literal(rescale(-1, type.scale), type)
    return typed(_PATTERNS[call.function], type, dividend, divisor)


def _truncated(dividend: int, divisor: int) -> int:
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


def _bitwise(pattern: str, function: Callable[..., int]) -> Implementation:
    def lower(_: Context, call: Call) -> Expr:
        if call.type.kind is Kind.HUGEINT:
            return by_row(f"{call.function} of HUGEINT", function, call.type, *call.args)
        return typed(pattern, call.type, *call.args)

    return lower


def _invert(_: Context, call: Call) -> Expr:
    ones = -1 if INTEGER_RANGES[call.type.kind][0] else INTEGER_RANGES[call.type.kind][1]
    return Call("xor", (*call.args, Literal(ones, call.type)), call.type)


def _shift_left(_: Context, call: Call) -> Expr:
    def shift(value: int, bits: int) -> int:
        if value < 0 or bits < 0 or not fits(shifted := value << min(bits, 128), call.type):
            raise DataError(f"{value} << {bits} is out of range for {call.type}.")
        return shifted

    def shift_all(values: Integers, bits: Integers) -> Integers:
        greatest = INTEGER_RANGES[call.type.kind][1]
        for row in np.flatnonzero(((values | bits) < 0) | (values > greatest >> bits))[:1]:
            shift(int(values[row]), int(bits[row]))
        return values << bits

    if call.type.kind in (Kind.HUGEINT, Kind.UBIGINT):
        return by_row("<<", shift, call.type, *call.args)
    return over_numbers("<<", shift_all, call.type, *call.args)


def _shift_right(_: Context, call: Call) -> Expr:
    low, high = INTEGER_RANGES[call.type.kind]
    width = (high - low).bit_length()
    if call.type.kind is Kind.HUGEINT:
        return by_row(
            ">>", lambda v, bits: v >> bits if 0 <= bits < width else 0, call.type, *call.args
        )
    pattern = f"CASE WHEN {{1}} < 0 OR {{1}} >= {width} THEN {{0}} - {{0}} ELSE {{0}} >> {{1}} END"
    return typed(pattern, call.type, *call.args)


SCALARS: dict[str, Implementation] = {
    **dict.fromkeys(_PATTERNS, _arithmetic),
    "&": _bitwise("({0} & {1})", int.__and__),
    "|": _bitwise("({0} | {1})", int.__or__),
    # The simplifier takes `x ^ x` for zero, even where x is NULL.
    "xor": _bitwise("(({0} | {1}) - ({0} & {1}))", int.__xor__),
    "~": _invert,
    "<<": _shift_left,
    ">>": _shift_right,
}
