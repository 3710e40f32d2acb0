"""Arithmetic and bitwise operators, on numbers and on dates."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import as_decimal, cast
from nunatak_sql.functions.constants import EXACT, fits, is_exact_number
from nunatak_sql.functions.signature import Args, Function, match_forms, scalar
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import INTEGER_RANGES, MAX_PRECISION, Kind, SqlType

# DuckDB keeps a result in 64 bits when its operands are, and checks for overflow instead.
_INT64_DIGITS = 18


def _closed(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}, {name} -> {name}" for name in names)


_INTEGERS = _closed(*(kind.name for kind in INTEGER_RANGES))
_FLOATS = _closed("FLOAT", "DOUBLE")
_NUMBERS = (*_INTEGERS, *_FLOATS, *_closed("DECIMAL"))
_SHIFTS = (
    "DATE, INTEGER -> DATE",
    "DATE, INTERVAL -> TIMESTAMP",
    "TIME, INTERVAL -> TIME",
    "TIMESTAMP, INTERVAL -> TIMESTAMP",
    "TIMESTAMPTZ, INTERVAL -> TIMESTAMPTZ",
    "INTERVAL, INTERVAL -> INTERVAL",
)
_FORMS = {
    "+": (*_NUMBERS, *_SHIFTS, "DATE, TIME -> TIMESTAMP"),
    "-": (
        *_NUMBERS,
        *_SHIFTS,
        "DATE, DATE -> BIGINT",
        "TIMESTAMP, TIMESTAMP -> INTERVAL",
        "TIMESTAMPTZ, TIMESTAMPTZ -> INTERVAL",
    ),
    "*": (*_NUMBERS, "INTERVAL, BIGINT -> INTERVAL", "INTERVAL, DOUBLE -> INTERVAL"),
    "/": (*_FLOATS, "INTERVAL, DOUBLE -> INTERVAL"),
    "//": (*_INTEGERS, *_FLOATS),
    "%": _NUMBERS,
}
_NEGATE = ("INTEGRAL -> INTEGRAL", "DECIMAL -> DECIMAL", "FLOAT -> FLOAT", "DOUBLE -> DOUBLE")
_NEGATE_FORMS = (*_NEGATE, "INTERVAL -> INTERVAL")
# The operand of `+` or `*` that comes later here is put first, as the forms have it.
_LEADING = {Kind.INTERVAL: 1, Kind.TIME: 2, Kind.DATE: 3}


def _arithmetic(operator: str, args: Args) -> Expr:
    left, right = args
    kinds = {left.type.kind, right.type.kind}
    if Kind.DECIMAL in kinds and operator not in ("/", "//"):
        if Kind.NULL in kinds:
            return Literal(None, types.NULL)
        if is_exact_number(left.type) and is_exact_number(right.type):
            return _decimal_arithmetic(operator, left, right)
    if operator in "+*" and _rank(right.type) > _rank(left.type):
        args = (right, left)
    forms = _FORMS[operator]
    if left.type == right.type and (same := f"{left.type}, {left.type} -> {left.type}") in forms:
        forms = (same,)
    return Call(operator, *match_forms(operator, forms, args))


def _rank(type: SqlType) -> int:
    return len(_LEADING) if type.is_timestamp else _LEADING.get(type.kind, 0)


def _decimal_arithmetic(operator: str, left: Expr, right: Expr) -> Expr:
    first, second = as_decimal(left.type), as_decimal(right.type)
    if operator == "*":
        scale, precision = first.scale + second.scale, first.precision + second.precision
        if scale > MAX_PRECISION:
            raise BindError(
                f"{first} * {second} needs {scale} fractional digits, and the most is "
                f"{MAX_PRECISION}. Cast to DOUBLE, or to a DECIMAL with fewer."
            )
    else:
        scale = max(first.scale, second.scale)
        precision = scale + max(first.precision - first.scale, second.precision - second.scale)
    if operator == "%":
        type = types.DOUBLE if precision > MAX_PRECISION else types.decimal(precision, scale)
        divisor = cast(right, type)
        if type.is_floating:
            divisor = Call("nullif", (divisor, Literal(0.0, type)), type)
        return Call(operator, (cast(left, type), divisor), type)
    precision += operator != "*"
    narrow = max(first.precision, second.precision) <= _INT64_DIGITS
    stays_narrow = narrow and (scale < _INT64_DIGITS or operator != "*")
    type = types.decimal(min(precision, _INT64_DIGITS if stays_narrow else MAX_PRECISION), scale)
    return Call(operator, (cast(left, first), cast(right, second)), type)


def _negate(args: Args) -> Expr:
    (value,), type = match_forms("-", _NEGATE_FORMS, args)
    if isinstance(original := args[0], Literal) and original.value is not None:
        if type.is_floating:
            return Literal(-original.value, type) if original.type == type else _negated(value)
        if original.type.is_integer and fits(-original.value, type):
            return Literal(-original.value, type, original.untyped)
        if type.kind is Kind.DECIMAL:
            return Literal(EXACT.minus(original.value), type)
    return _negated(value)


def _negated(value: Expr) -> Expr:
    return Call("negate", (value,), value.type)


def _operator(operator: str, description: str, aliases: str) -> Function:
    bind = partial(_arithmetic, operator)
    return scalar(operator, description, *_FORMS[operator], aliases=aliases, bind=bind)


FUNCTIONS = (
    _operator("+", "Addition. Overflow is an error.", "add"),
    _operator("-", "Subtraction. Overflow is an error.", "subtract"),
    _operator("*", "Multiplication. Overflow is an error.", "multiply"),
    _operator("/", "Floating-point division.", ""),
    _operator("//", "Division that truncates integers; NULL for a zero divisor.", "divide"),
    _operator("%", "The remainder, with the sign of the dividend.", "mod"),
    scalar("negate", "The value with the opposite sign.", *_NEGATE_FORMS, bind=_negate),
    scalar("abs", "The absolute value.", *_NEGATE, aliases="@"),
    scalar("&", "Bitwise AND.", *_INTEGERS),
    scalar("|", "Bitwise OR.", *_INTEGERS),
    scalar("xor", "Bitwise exclusive OR.", *_INTEGERS),
    scalar("<<", "Shifts bits left. Overflow is an error.", *_INTEGERS),
    scalar(">>", "Shifts bits right.", *_INTEGERS),
    scalar("~", "Bitwise NOT.", "INTEGRAL -> INTEGRAL"),
)
