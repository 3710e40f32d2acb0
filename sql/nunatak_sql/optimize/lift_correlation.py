"""The short cut for subqueries whose correlation is only in filters that can be moved to the top.

Those filters become the join's condition, so the outer rows need not be known in advance.
"""

from collections.abc import Set
from dataclasses import replace

from nunatak_sql.optimize.predicates import factor
from nunatak_sql.plan.copying import free_columns
from nunatak_sql.plan.expressions import (
    Call,
    Column,
    Expr,
    all_of,
    columns_in,
    conjuncts,
    is_volatile,
    predicate,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    Assignment,
    Filter,
    Join,
    JoinKind,
    Node,
    Project,
    Sort,
    With,
    passed,
    where,
)

Lifted = tuple[Node, list[Expr]]


def lift_correlation(node: Node, outer: Set[Column]) -> Lifted | None:
    """A plan that reads nothing of `outer`, and the terms that pick an outer row's rows from it."""
    if outer.isdisjoint(free_columns(node)):
        return node, []
    if isinstance(node, Join):
        return _from_join(node, outer)
    if isinstance(node, With):
        body = outer.isdisjoint(free_columns(node.definition)) and lift_correlation(
            node.body, outer
        )
        return (replace(node, body=body[0]), body[1]) if body else None
    if not isinstance(node, Filter | Project | Sort | Aggregate):
        return None
    lifted = lift_correlation(node.input, outer)
    if lifted is None:
        return None
    source, terms = lifted
    if isinstance(node, Filter):
        local, correlated = _split(node.condition, outer)
        return None if correlated is None else (where(source, local), terms + correlated)
    if not outer.isdisjoint(columns_in(*node.expressions)):
        return None
    if isinstance(node, Sort):
        return Sort(source, node.keys), terms
    if isinstance(node, Project):
        needed = (columns_in(*terms) & source.column_set) - node.column_set
        return Project(source, node.items + passed(sorted(needed, key=hash))), terms
    grouped = as_group_keys(terms, outer)
    # Without keys, an outer row that matches nothing would lose its one row.
    if grouped is None or not node.keys or node.grouping_sets is not None:
        return None
    return Aggregate(source, node.keys + grouped[0], node.aggregates), grouped[1]


def as_group_keys(
    terms: list[Expr], outer: Set[Column]
) -> tuple[tuple[Assignment, ...], list[Expr]] | None:
    """If the terms only equate inner with outer values: keys to group by, and terms on those."""
    keys: list[Assignment] = []
    restated: list[Expr] = []
    for term in terms:
        match term:
            case _ if columns_in(term) <= outer:
                restated.append(term)
            case Call("=" | "is_not_distinct_from" as test, (inner, other)):
                if columns_in(inner) <= outer:
                    inner, other = other, inner
                if not (outer.isdisjoint(columns_in(inner)) and columns_in(other) <= outer):
                    return None
                key = Column.new(inner.name if isinstance(inner, Column) else "key", inner.type)
                keys.append((key, inner))
                restated.append(predicate(test, other, key))
            case _:
                return None
    # A keyless aggregate would make a row out of none.
    return (tuple(keys), restated) if keys or not terms else None


def _split(condition: Expr, outer: Set[Column]) -> tuple[list[Expr], list[Expr] | None]:
    terms = [part for term in conjuncts(condition) for part in factor(term)]
    local = [term for term in terms if outer.isdisjoint(columns_in(term))]
    correlated = [term for term in terms if not outer.isdisjoint(columns_in(term))]
    return local, None if any(map(is_volatile, correlated)) else correlated


def _from_join(join: Join, outer: Set[Column]) -> Lifted | None:
    left, right = lift_correlation(join.left, outer), lift_correlation(join.right, outer)
    local, correlated = _split(join.condition, outer)
    if left is None or right is None or correlated is None or join.kind is JoinKind.FULL:
        return None
    if join.kind is not JoinKind.INNER and (right[1] or correlated):
        return None
    return Join(join.kind, left[0], right[0], all_of(local)), left[1] + right[1] + correlated
