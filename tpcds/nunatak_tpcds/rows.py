"""Compare rows of Python values: floats within a tolerance, everything else exactly."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

Row = tuple[Any, ...]

# Summing n doubles in another order moves the total by about n * 1e-16 of its size at worst.
TOLERANCE = 1e-9
# Terms that cancel leave rounding noise where the other engine has an exact zero.
_NOISE = 1e-12


def rows_of(table: pa.Table | pa.RecordBatch) -> list[Row]:
    """The rows as tuples, which unlike dictionaries keep columns of the same name apart."""
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def same_value(left: object, right: object, tolerance: float = TOLERANCE) -> bool:
    """Whether two values, or two rows, agree at every depth. NaN equals NaN.

    >>> same_value((0.1 + 0.2, [math.nan]), (0.3, [math.nan]))
    True
    >>> same_value({"a": None}, {"a": 0.0})
    False
    """
    ours, theirs = _Parts.of(left), _Parts.of(right)
    return ours.exact == theirs.exact and _close(ours.floats, theirs.floats, tolerance)


def unmatched(rows: Iterable[Row], pool: Iterable[Row], tolerance: float = TOLERANCE) -> list[Row]:
    """The rows left over once each has taken an equal row of its own from the pool.

    >>> unmatched([(1, "a"), (1, "a"), (2, "b")], [(2, "b"), (1, "a")])
    [(1, 'a')]
    """
    candidates: defaultdict[Hashable, list[tuple[float, ...]]] = defaultdict(list)
    for parts in sorted(map(_Parts.of, pool), key=lambda parts: parts.floats, reverse=True):
        candidates[parts.exact].append(parts.floats)
    left_over = []
    # With both sides in the order of their floats, the match is nearly always the first one tried.
    for parts, row in sorted(((_Parts.of(r), r) for r in rows), key=lambda pair: pair[0].floats):
        remaining = candidates[parts.exact]
        for index in reversed(range(len(remaining))):
            if _close(parts.floats, remaining[index], tolerance):
                del remaining[index]
                break
        else:
            left_over.append(row)
    return left_over


@dataclass(frozen=True, slots=True)
class _Parts:
    """A value split into what must match exactly, and its finite floats."""

    exact: Hashable
    floats: tuple[float, ...]

    @classmethod
    def of(cls, value: object) -> "_Parts":
        floats: list[float] = []
        exact = _take_floats(value, floats)
        return cls(exact, tuple(floats))


def _take_floats(value: object, floats: list[float]) -> Hashable:
    if isinstance(value, float):
        if not math.isfinite(value):
            return (float, repr(value))
        floats.append(value)
        return float
    if isinstance(value, dict):
        return (dict, _take_floats(list(value.items()), floats))
    if isinstance(value, list | tuple):
        return tuple(_take_floats(item, floats) for item in value)
    return value


def _close(left: Sequence[float], right: Sequence[float], tolerance: float) -> bool:
    return all(
        math.isclose(a, b, rel_tol=tolerance, abs_tol=min(tolerance, _NOISE))
        for a, b in zip(left, right, strict=True)
    )
