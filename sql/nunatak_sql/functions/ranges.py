"""What can be proved about an expression's values, so that needless checks are left out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from decimal import localcontext
from typing import Any

from nunatak_sql.functions.constants import EXACT, is_exact_number, rescale, type_range
from nunatak_sql.plan.expressions import (
    COMPARISONS,
    AggregateCall,
    Call,
    Cast,
    Column,
    Expr,
    Literal,
)
from nunatak_sql.tables import ColumnStatistics
from nunatak_sql.types import Kind, SqlType

Facts = Callable[[Column], ColumnStatistics]
Bounds = tuple[Any, Any]

_UNKNOWN = ColumnStatistics()
_NEVER_NULL = frozenset({"is_null", "is_not_null", "is_distinct_from", "is_not_distinct_from"})
_NULL_ONLY_FROM_NULL = COMPARISONS | {"+", "-", "*", "/", "negate", "abs", "not", "and", "or", "in"}
_FIXED_BOUNDS = {
    "year": (-6_000_000, 6_000_000),
    "quarter": (-4, 5),
    "month": (-12, 12),
    "hour": (-(2**32), 2**32),
    "minute": (-59, 59),
    "second": (-59, 59),
    "day": (-(2**31), 2**31),
    "length": (0, 2**32),
    "sign": (-1, 1),
}
_FINITE = 1e300
_MOST_ROWS = 2**48  # more than any query lives to read


def value_facts(expr: Expr, facts: Facts) -> ColumnStatistics:
    """Bounds on the expression's values, and whether it may be NULL."""
    if isinstance(expr, Column):
        return facts(expr)
    return derive_facts(expr, [value_facts(child, facts) for child in expr.children])


def derive_facts(expr: Expr, inputs: Sequence[ColumnStatistics]) -> ColumnStatistics:
    """One step of `value_facts`, given the facts of the expression's children."""
    if isinstance(expr, Literal):
        value = expr.value
        if (
            value is None
            or value != value
            or expr.type.is_nested
            or expr.type.kind in (Kind.INTERVAL, Kind.VARIANT)
        ):
            return ColumnStatistics(may_be_null=value is None)
        return ColumnStatistics(value, value, may_be_null=False)
    if isinstance(expr, Cast):
        from_json = expr.arg.type.kind in (Kind.JSON, Kind.VARIANT)
        nullable = expr.lenient or from_json or inputs[0].may_be_null
        return ColumnStatistics(*_cast_bounds(expr, inputs[0]), may_be_null=nullable)
    if isinstance(expr, Call):
        return ColumnStatistics(*_call_bounds(expr, inputs), may_be_null=_may_be_null(expr, inputs))
    return _UNKNOWN


def exact_bounds(expr: Expr, known: ColumnStatistics) -> Bounds:
    """The bounds of an integer or decimal, which its type gives if nothing else does."""
    low, high = type_range(expr.type)
    return (
        low if known.lower is None else max(low, known.lower),
        high if known.upper is None else min(high, known.upper),
    )


def arithmetic_bounds(call: Call, inputs: Sequence[ColumnStatistics]) -> Bounds | None:
    """Bounds on the true result of integer or decimal arithmetic, which may not fit its type."""
    if not all(is_exact_number(arg.type) for arg in call.args):
        return None
    operands = list(map(exact_bounds, call.args, inputs))
    with localcontext(EXACT):
        match call.function, operands:
            case "+", [(a, b), (c, d)]:
                return a + c, b + d
            case "-", [(a, b), (c, d)]:
                return a - d, b - c
            case "*", [(a, b), (c, d)]:
                corners = (a * c, a * d, b * c, b * d)
                return min(corners), max(corners)
            case "negate", [(a, b)]:
                return -b, -a
            case "abs", [(a, b)]:
                return max(a, -b, 0), max(-a, b)
            case "//", [(a, b), (c, _)]:
                return (min(a, 0), max(b, 0)) if c >= 0 else (min(a, -b), max(-a, b))
            case "%", [(a, b), (c, d)]:
                return max(min(a, 0), min(c, -d)), min(max(b, 0), max(-c, d))
    return None


def sum_bounds(value: Expr, known: ColumnStatistics, max_rows: int | None) -> Bounds:
    """Bounds on the true sum of an integer or decimal over at most `max_rows` rows."""
    rows = _MOST_ROWS if max_rows is None else min(max_rows, _MOST_ROWS)
    low, high = exact_bounds(value, known)
    with localcontext(EXACT):
        return min(low, 0) * rows, max(high, 0) * rows


def aggregate_facts(call: AggregateCall, facts: Facts, max_rows: int | None) -> ColumnStatistics:
    """As `value_facts`, for an aggregate or window function over at most `max_rows` rows."""
    if call.function in ("count", "row_number", "rank", "dense_rank"):
        return ColumnStatistics(
            0, _MOST_ROWS if max_rows is None else min(max_rows, _MOST_ROWS), False
        )
    if call.function not in ("sum", "min", "max", "avg"):
        return _UNKNOWN
    value = call.args[0]
    known = value_facts(value, facts)
    if call.function in ("min", "max"):
        return ColumnStatistics(known.lower, known.upper)
    if not is_exact_number(value.type):
        return _UNKNOWN
    if call.function == "avg":
        return ColumnStatistics(*_cast_bounds(Cast(value, call.type), known))
    return ColumnStatistics(*_clamped(call.type, *sum_bounds(value, known, max_rows)))


def _results(call: Call) -> list[int]:
    """The positions of the arguments that a CASE or COALESCE may return."""
    last = len(call.args) - 1
    return [*range(1, last, 2), last] if call.function == "case" else list(range(last + 1))


def _may_be_null(call: Call, inputs: Sequence[ColumnStatistics]) -> bool:
    if call.function == "coalesce":
        return all(known.may_be_null for known in inputs)
    if call.function == "case":
        return any(inputs[i].may_be_null for i in _results(call))
    if call.function in _NULL_ONLY_FROM_NULL and not any(arg.type.is_nested for arg in call.args):
        divides_interval = call.function == "/" and not call.type.is_floating
        return divides_interval or any(known.may_be_null for known in inputs)
    return call.function not in _NEVER_NULL


def _call_bounds(call: Call, inputs: Sequence[ColumnStatistics]) -> Bounds:
    if call.function in ("case", "coalesce"):
        return _union([(call.args[i], inputs[i]) for i in _results(call)])
    if call.function in _FIXED_BOUNDS:
        return _FIXED_BOUNDS[call.function]
    if call.type.is_floating:
        return _floating_bounds(call, inputs)
    if is_exact_number(call.type) and (bounds := arithmetic_bounds(call, inputs)):
        return _clamped(call.type, *bounds)
    return None, None


def _clamped(type: SqlType, low: Any, high: Any) -> Bounds:
    # A value outside the type is an error, so it is never seen.
    least, greatest = type_range(type)
    low, high = (min(max(bound, least), greatest) for bound in (low, high))
    if type.is_integer:
        return int(low), int(high)
    return rescale(low, type.scale), rescale(high, type.scale)


def _union(branches: Sequence[tuple[Expr, ColumnStatistics]]) -> Bounds:
    bounds = [
        exact_bounds(expr, known) if is_exact_number(expr.type) else (known.lower, known.upper)
        for expr, known in branches
        if not (isinstance(expr, Literal) and expr.value is None)
    ]
    lows, highs = [low for low, _ in bounds], [high for _, high in bounds]
    return (
        None if None in lows else min(lows, default=None),
        None if None in highs else max(highs, default=None),
    )


def _floating_bounds(call: Call, inputs: Sequence[ColumnStatistics]) -> Bounds:
    if call.type.kind is not Kind.DOUBLE or call.function not in ("+", "-", "*", "/"):
        return None, None
    # Rounding keeps order, so the corners bound the result.
    a, b, c, d = ends = [end for known in inputs for end in (known.lower, known.upper)]
    if not all(end is not None and abs(end) < _FINITE for end in ends):
        return None, None
    match call.function:
        case "+":
            corners = [a + c, b + d]
        case "-":
            corners = [a - d, b - c]
        case "*":
            corners = [a * c, a * d, b * c, b * d]
        case _ if c <= 0 <= d:
            return None, None
        case _:
            corners = [a / c, a / d, b / c, b / d]
    return min(corners), max(corners)


def _cast_bounds(cast: Cast, known: ColumnStatistics) -> Bounds:
    source, target = cast.arg.type, cast.type
    if source.kind is Kind.BOOLEAN and target.is_integer:
        return 0, 1
    if source.kind is Kind.FLOAT and target.kind is Kind.DOUBLE:
        return known.lower, known.upper
    if not is_exact_number(source):
        return None, None
    low, high = exact_bounds(cast.arg, known)
    if is_exact_number(target):
        return _clamped(target, rescale(low, target.scale), rescale(high, target.scale))
    if target.is_floating:
        slack = 2.0**-20  # more than any rounding on the way to FLOAT
        return float(low) - abs(float(low)) * slack, float(high) + abs(float(high)) * slack
    return None, None
