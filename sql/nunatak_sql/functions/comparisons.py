"""Comparing a column with constants in the column's own type, so that statistics can prune."""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

from nunatak_sql import types
from nunatak_sql.functions.coercion import as_decimal
from nunatak_sql.functions.constants import EXACT, MICROS_PER_DAY, fits, is_exact_number
from nunatak_sql.plan.expressions import COMPARISONS, MIRRORED, Call, Cast, Expr, Literal, predicate
from nunatak_sql.types import INTEGER_RANGES, Kind, SqlType


def is_lossless(source: SqlType, target: SqlType) -> bool:
    """Whether a cast between numbers never fails and keeps every value exactly."""
    if source.is_integer and target.is_integer:
        (low, high), (least, greatest) = INTEGER_RANGES[source.kind], INTEGER_RANGES[target.kind]
        return least <= low and high <= greatest
    if is_exact_number(source) and target.kind is Kind.DECIMAL:
        source = as_decimal(source)
        return 0 <= target.scale - source.scale <= target.precision - source.precision
    if source.is_integer and target.is_floating:
        return INTEGER_RANGES[source.kind][1] < 2 ** (53 if target.kind is Kind.DOUBLE else 24)
    return source.kind is Kind.FLOAT and target.kind is Kind.DOUBLE


def narrow_comparison(expr: Expr) -> Expr:
    """Take a widening cast off the value that is compared with constants, where that is exact.

    `CAST(i AS DECIMAL(11,1)) > 2.5` becomes `i > 2`. Any other expression is returned as it is.
    """
    if not isinstance(expr, Call) or not (expr.function in COMPARISONS or expr.function == "in"):
        return expr
    operator, (value, *others) = expr.function, expr.args
    if operator != "in" and isinstance(value, Literal):
        operator, value, others = MIRRORED[operator], others[0], [value]
    if not isinstance(value, Cast) or not _keeps_order(value.arg.type, value.type):
        return expr
    narrowed = [_narrowed(other, value.arg.type, operator) for other in others]
    constants = [constant for constant in narrowed if constant]
    if len(constants) < len(others):
        return expr
    return narrow_comparison(predicate(operator, value.arg, *constants))


def _keeps_order(source: SqlType, target: SqlType) -> bool:
    if (source, target) == (types.DATE, types.TIMESTAMP):
        return True
    both_exact = is_exact_number(source) and target.kind is Kind.DECIMAL
    return is_lossless(source, target) or (both_exact and source.scale <= target.scale)


def _narrowed(constant: Expr, type: SqlType, operator: str) -> Literal | None:
    if not isinstance(constant, Literal):
        return None
    if constant.value is None:
        return Literal(None, type)
    if not math.isfinite(constant.value):
        return None
    if type.kind is Kind.FLOAT:
        small_whole = constant.value % 1 == 0 and abs(constant.value) < 2**24
        return Literal(constant.value, type) if small_whole else None
    step = MICROS_PER_DAY if type.kind is Kind.DATE else Fraction(1, 10**type.scale)
    steps = Fraction(constant.value) / step
    if steps.denominator != 1 and operator in ("=", "<>", "in"):
        return None
    value: Any = math.floor(steps) if operator in ("<=", ">") else math.ceil(steps)
    if type.kind is Kind.DECIMAL:
        value = EXACT.scaleb(Decimal(value), -type.scale)
    return Literal(value, type) if type.kind is Kind.DATE or fits(value, type) else None
