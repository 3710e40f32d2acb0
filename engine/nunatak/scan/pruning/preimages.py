"""Which arguments give a set of results, for functions that keep order (or nearly do)."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from nunatak.iceberg.transforms import first_tick
from nunatak.scan.pruning import keys
from nunatak.scan.pruning.value_sets import ValueSet
from nunatak_sql.plan.expressions import Call, Cast, Expr, Literal
from nunatak_sql.types import INTEGER_RANGES, Kind, SqlType

# For a result's key, two keys of the argument: every argument below the first gives a lesser
# result, and none from the second onwards does. They differ where the function is known roughly.
Inverse = Callable[[int], tuple[int, int]]

_TICKS_PER_DAY = {
    Kind.DATE: 1,
    Kind.TIMESTAMP: 86_400 * 10**6,
    Kind.TIMESTAMPTZ: 86_400 * 10**6,
    Kind.TIMESTAMP_NS: 86_400 * 10**9,
    Kind.TIMESTAMPTZ_NS: 86_400 * 10**9,
}
_ROUNDING_ERROR = {Kind.FLOAT: Fraction(1, 2**20), Kind.DOUBLE: Fraction(1, 2**48)}
_CALENDAR_UNITS = ("year", "month", "day", "hour")
_BEYOND_NUMBERS = 1e40
_BEYOND_YEARS = 10**7


def invert(expr: Expr) -> tuple[Expr, Inverse] | None:
    """The argument of a function that is NULL only for NULL, and the function's inverse."""
    match expr:
        case Cast(arg, target, lenient=False):
            inverse = _invert_cast(arg.type, target)
            return (arg, inverse) if inverse else None
        case Call("year", (arg,)) if arg.type.kind in _TICKS_PER_DAY:
            return arg, _in_any_zone(lambda year: _start("year", year - 1970, arg.type), arg.type)
        case Call("date_trunc", (Literal(unit), arg)) if (
            unit in _CALENDAR_UNITS
            and arg.type == expr.type
            and arg.type.kind in (Kind.TIMESTAMP, Kind.TIMESTAMP_NS)
        ):
            return arg, _in_any_zone(lambda tick: _round_up(unit, tick, arg.type), arg.type)
    return None


def widest(results: ValueSet, inverse: Inverse) -> ValueSet:
    """A set with every argument that gives one of the results."""
    return _map_ranges(results, inverse, 0)


def narrowest(results: ValueSet, inverse: Inverse) -> ValueSet:
    """A set with only arguments that give one of the results."""
    return _map_ranges(results, inverse, 1)


def _map_ranges(results: ValueSet, inverse: Inverse, side: int) -> ValueSet:
    ranges = (
        (
            None if start is None else inverse(start)[side],
            None if end is None else inverse(end)[1 - side],
        )
        for start, end in results.ranges()
    )
    return ValueSet.of(ranges, results.has_null)


def _invert_cast(source: SqlType, target: SqlType) -> Inverse | None:
    is_exact = source.is_integer or source.kind is Kind.DECIMAL
    if source.kind is Kind.FLOAT and target.kind is Kind.DOUBLE:
        return lambda key: (key, key)
    if is_exact and target.is_floating:
        return lambda key: _near(key, source, target)
    if is_exact and _widens(source, target):
        factor = 10 ** (target.scale - source.scale)
        return lambda key: (-(-key // factor),) * 2
    if source.kind in _TICKS_PER_DAY and target.kind in _TICKS_PER_DAY:
        before, after = _TICKS_PER_DAY[source.kind], _TICKS_PER_DAY[target.kind]
        if source.is_zoned != target.is_zoned:
            slack = before  # the session's zone is less than a day from UTC
        else:
            slack = before // after if 1 < after < before else 0  # nanoseconds are rounded
        return lambda key: _around(-(-key * before // after), slack)
    return None


def _widens(source: SqlType, target: SqlType) -> bool:
    if not (target.is_integer or target.kind is Kind.DECIMAL) or target.scale < source.scale:
        return False
    (low, high), (least, most) = _digit_range(source), _digit_range(target)
    factor: int = 10 ** (target.scale - source.scale)
    return least <= low * factor and high * factor <= most


def _digit_range(type: SqlType) -> tuple[int, int]:
    return INTEGER_RANGES.get(type.kind) or (1 - 10**type.precision, 10**type.precision - 1)


def _near(key: int, source: SqlType, target: SqlType) -> tuple[int, int]:
    number = math.inf if key >= keys.NAN else keys.value_of(target, key)
    digits = Fraction(max(-_BEYOND_NUMBERS, min(number, _BEYOND_NUMBERS))) * 10**source.scale
    slack = abs(digits) * _ROUNDING_ERROR[target.kind]
    return math.ceil(digits - slack), math.ceil(digits + slack)


def _around(key: int, slack: int) -> tuple[int, int]:
    return key - slack, key + slack


def _in_any_zone(exact: Callable[[int], int], type: SqlType) -> Inverse:
    slack = _TICKS_PER_DAY[type.kind] if type.is_zoned else 0
    return lambda key: _around(exact(key), slack)


def _start(unit: str, number: int, type: SqlType) -> int:
    limit = _BEYOND_YEARS * 12
    day = first_tick(unit, np.array([max(-limit, min(number, limit))]), 1)[0]
    return int(day) * _TICKS_PER_DAY[type.kind]


def _round_up(unit: str, tick: int, type: SqlType) -> int:
    """The first start of a year, month, day or hour that is not before the tick."""
    day = _TICKS_PER_DAY[type.kind]
    if unit in ("day", "hour"):
        step = day if unit == "day" else day // 24
        return -(-tick // step) * step
    previous = np.array([(tick - 1) // day], "datetime64[D]").astype(f"M8[{unit[0].upper()}]")
    return _start(unit, int(previous.astype(np.int64)[0]) + 1, type)
