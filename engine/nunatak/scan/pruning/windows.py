"""Where a shape must lie for a spatial predicate against a constant to hold."""

from functools import lru_cache

from nunatak.iceberg.boxes import Box
from nunatak.iceberg.types import Primitive
from nunatak_sql.optimize.spatial_terms import MEETING
from nunatak_sql.plan.expressions import MIRRORED, Call, Expr, Literal


def nearness(expr: Expr, outcome: bool) -> tuple[Expr, bytes, float] | None:
    """An operand, a constant shape, and the farthest apart that the outcome lets them be."""
    match expr:
        case Call(function, (a, b)) if function in MEETING and outcome:
            return _against_constant(a, b, 0)
        case Call("st_disjoint", (a, b)) if not outcome:
            return _against_constant(a, b, 0)
        case Call("st_dwithin", (a, b, Literal(float(distance)))) if outcome:
            return _against_constant(a, b, distance)
        case Call(test, (Call("st_distance", (a, b)), Literal(float(distance)))):
            if test in (("<", "<=") if outcome else (">", ">=")):
                return _against_constant(a, b, distance)
        case Call(test, (Literal() as limit, Call("st_distance") as call)) if test in MIRRORED:
            return nearness(Call(MIRRORED[test], (call, limit), expr.type), outcome)
    return None


def _against_constant(a: Expr, b: Expr, distance: float) -> tuple[Expr, bytes, float] | None:
    for operand, other in ((a, b), (b, a)):
        if isinstance(other, Literal) and isinstance(other.value, bytes):
            return operand, other.value, distance
    return None


@lru_cache(maxsize=16)  # each step of planning asks
def windows(shape: bytes, type: Primitive, distance: float) -> tuple[Box, ...] | None:
    from nunatak.iceberg.extents import windows_round  # it imports Numba

    return windows_round(shape, type, distance)
