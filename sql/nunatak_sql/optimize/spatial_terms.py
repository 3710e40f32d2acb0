"""The conditions that hold only for shapes that are close, so that an index can answer them."""

from __future__ import annotations

from nunatak_sql.plan.expressions import Call, Expr, columns_in, conjuncts, is_volatile
from nunatak_sql.plan.nodes import Join
from nunatak_sql.records import record

# Each holds only for shapes that have a point in common, or for two empty ones.
MEETING = frozenset(
    {"st_intersects", "st_contains", "st_containsproperly", "st_within", "st_covers"}
    | {"st_coveredby", "st_touches", "st_crosses", "st_overlaps", "st_equals"}
    | {"st_intersects_extent"}  # or whose boxes have, and only on the plane
)


@record(slots=True)
class Closeness:
    """`term` is `function(*shapes[, distance])` if `is_exact`, and otherwise implies it."""

    term: Expr
    function: str
    shapes: tuple[Expr, Expr]
    distance: Expr | None
    is_exact: bool


def closeness(term: Expr) -> Closeness | None:
    match term:
        case Call(function, (a, b, *rest)) if function in MEETING or function == "st_dwithin":
            found = Closeness(term, function, (a, b), rest[0] if rest else None, True)
        case Call("<" | "<=", (Call("st_distance", (a, b)), distance)) | Call(
            ">" | ">=", (distance, Call("st_distance", (a, b)))
        ):
            found = Closeness(term, "st_distance", (a, b), distance, False)
        case _:
            return None
    reads_both = all(map(columns_in, found.shapes))
    return found if reads_both and not is_volatile(term) else None


def join_closeness(join: Join) -> Closeness | None:
    """The first term with a shape from each side, and a distance that one side can compute."""
    sides = [side.column_set for side in join.inputs]
    for found in filter(None, map(closeness, conjuncts(join.condition))):
        a, b = map(columns_in, found.shapes)
        reach = columns_in(found.distance) if found.distance else set()
        is_between = any(a <= x and b <= y for x, y in (sides, sides[::-1]))
        if is_between and any(reach <= side for side in sides):
            return found
    return None
