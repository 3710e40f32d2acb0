"""Look for the rows of `ORDER BY k LIMIT n` among the first values of `k`, before computing all.

A bound on `k` sinks below the aggregates and windows that are keyed by it, so a try is cheap. If it
gives n rows, no row past the bound can come before them. If it gives fewer, their number says how
much further to look.
"""

from collections.abc import Callable

from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.plan.copying import copy_plan
from nunatak_sql.plan.expressions import (
    Expr,
    Literal,
    SortKey,
    any_of,
    is_volatile,
    predicate,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Limit,
    Node,
    Project,
    Scan,
    Sort,
    Window,
    scan_of,
    walk_plan,
)
from nunatak_sql.types import Kind

Rule = Callable[[Node], Node]
Hold = Callable[[Node], Scan]

_MOST_WANTED = 10_000
_MOST_TRIES = 2
# Shares of the range of the key.
_FIRST_SHARE = 1 / 32
_LARGEST_SHARE = 1 / 2
_MARGIN = 1.75
_LEAST_WORK = 5  # times `least_rows`
_READS_PER_GROUP = 10  # rows that can be read in the time that it takes to make one group
_MOST_WORK_LEFT = 1 / 4


def try_first_keys(plan: Node, hold: Hold, tighten: Rule, least_rows: int) -> Node:
    """`hold` runs a part of the plan, and returns a scan of its rows."""

    def visit(node: Node, wanted: int | None) -> Node:
        source: Node
        match node:
            case Limit(count=int(count)) if wanted is None:
                source = visit(node.input, count + node.offset)
            case Project():
                source = visit(node.input, wanted)
            case Sort() if wanted and wanted <= _MOST_WANTED:
                source = _first_rows(node, wanted, hold, tighten, least_rows) or node.input
            case _:
                return node
        return node if source is node.input else node.with_inputs((source,))

    return visit(plan, None)


def _first_rows(sort: Sort, wanted: int, hold: Hold, tighten: Rule, least_rows: int) -> Node | None:
    """The first rows of the sort's input, if a try finds them all."""
    estimator = Estimator()
    if least_rows and not _is_promising(sort, wanted, estimator, least_rows):
        return None
    for key in sort.keys:
        known = estimator.facts.of(key.expr, sort.input)
        is_countable = key.expr.type.is_integer or key.expr.type.kind is Kind.DATE
        if not is_countable or known.lower is None or known.upper is None:
            return None
        if known.lower < known.upper or known.may_be_null:
            break  # on the keys before this one, all rows tie
    if any(is_volatile(expr) for node in walk_plan(sort) for expr in node.expressions):
        return None
    share = _FIRST_SHARE
    for tried in range(_MOST_TRIES):
        early = Filter(sort.input, _comes_early(key, known.lower, known.upper, share))
        attempt = tighten(copy_plan(Limit(sort.with_inputs((early,)), wanted))[0])
        if least_rows and not tried and not _saves_work(attempt, sort, estimator):
            return None
        rows = hold(attempt).table
        if (found := rows.max_rows()) == wanted:
            return scan_of(rows, sort.columns)
        if not found or (share := share * _MARGIN * wanted / found) > _LARGEST_SHARE:
            break
    return None


def _comes_early(key: SortKey, lower: int, upper: int, share: float) -> Expr:
    step = int((upper - lower) * share)
    test, bound = (">=", upper - step) if key.descending else ("<=", lower + step)
    within = predicate(test, key.expr, Literal(bound, key.expr.type))
    return any_of([within, predicate("is_null", key.expr)]) if key.nulls_first else within


def _is_promising(sort: Sort, wanted: int, estimator: Estimator, least_rows: int) -> bool:
    """Each try reads the tables again, so that must be the lesser part of the cost."""
    read = sum(estimator.unfiltered_rows(n) for n in walk_plan(sort) if isinstance(n, Scan))
    return (
        read >= _LEAST_WORK * least_rows
        and estimator.rows(sort) * _FIRST_SHARE >= wanted
        and _work(sort, estimator) >= max(_LEAST_WORK * least_rows, read / _READS_PER_GROUP)
    )


def _saves_work(attempt: Node, sort: Sort, estimator: Estimator) -> bool:
    estimator.rows(attempt)  # which tells it of the CTEs
    return _work(attempt, estimator) <= _MOST_WORK_LEFT * _work(sort, estimator)


def _work(plan: Node, estimator: Estimator) -> float:
    return sum(estimator.rows(n) for n in walk_plan(plan) if isinstance(n, Aggregate | Window))
