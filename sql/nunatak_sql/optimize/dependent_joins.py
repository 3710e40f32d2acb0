"""Joins whose right side reads columns of the left, rewritten so that it does not."""

from collections.abc import Callable
from dataclasses import replace

from nunatak_sql.functions.resolve import resolve_aggregate
from nunatak_sql.optimize.facts import has_one_row, is_unique
from nunatak_sql.optimize.lift_correlation import as_group_keys, lift_correlation
from nunatak_sql.optimize.push_domain import Domain, aggregate_for_each, same_values
from nunatak_sql.plan.copying import copy_plan, free_columns, fresh, reference
from nunatak_sql.plan.expressions import (
    TRUE,
    Call,
    Column,
    Expr,
    Literal,
    all_of,
    columns_in,
    new_id,
    predicate,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Node,
    Project,
    Sort,
    Unnest,
    Values,
    With,
    extend,
    passed,
    select,
    where,
)
from nunatak_sql.types import BIGINT, BOOLEAN, VARCHAR

_TOO_MANY = Literal("A subquery used as an expression returned more than one row.", VARCHAR)


def join_dependent(kind: JoinKind, left: Node, right: Node, condition: Expr) -> Node:
    if kind is JoinKind.INNER and (grafted := _graft(right, left)):
        return where(grafted, [condition])
    if kind in (JoinKind.SEMI, JoinKind.ANTI) and condition == TRUE:
        right = _for_existence(right)
    columns = Join(kind, left, right).columns

    def join(left: Node, right: Node, terms: list[Expr]) -> Node:
        return select(Join(kind, left, right, all_of([*terms, condition])), columns)

    if lifted := lift_correlation(right, left.column_set):
        return join(left, *lifted)
    return _through_domain(left, right, join)


def join_exists(left: Node, subquery: Node) -> tuple[Node, Expr]:
    """`left` with more columns, and an expression over them: whether the subquery has a row."""
    subquery = _for_existence(subquery)
    count = Column.new("count", BIGINT)
    if left.column_set.isdisjoint(free_columns(subquery)):
        counted = Aggregate(Limit(subquery, 1), (), ((count, resolve_aggregate("count", [])),))
        return Join(JoinKind.INNER, left, counted), predicate(">", count, Literal(0, BIGINT))
    mark = Column.new("exists", BOOLEAN)

    def join(left: Node, groups: Aggregate, terms: list[Expr]) -> Node:
        return Join(JoinKind.LEFT, left, extend(groups, [(mark, TRUE)]), all_of(terms))

    return _by_outer_row(left, subquery, join), predicate("is_not_null", mark)


def join_scalar(left: Node, subquery: Node) -> tuple[Node, Expr]:
    """`left` with more columns, and an expression over them: the subquery's value."""
    value = subquery.columns[0]
    if has_one_row(subquery):
        if left.column_set.isdisjoint(free_columns(subquery)):
            return Join(JoinKind.INNER, left, subquery), value
        if grafted := _graft(subquery, left):
            return grafted, value
        return join_dependent(JoinKind.INNER, left, subquery, TRUE), value
    count, first = Column.new("count", BIGINT), value.fresh()
    calls = (
        (count, resolve_aggregate("count", [])),
        (first, resolve_aggregate("any_value", [value])),
    )
    # Volatile, so that it is never moved to where it would see groups that no outer row asks for.
    fail = Call("error", (_TOO_MANY,), value.type, volatile=True)
    several = predicate(">", count, Literal(1, BIGINT))
    checked = first if is_unique(subquery, []) else Call("case", (several, fail, first), value.type)
    if left.column_set.isdisjoint(free_columns(subquery)):
        result = value.fresh()
        only = Project(Aggregate(Limit(subquery, 2), (), calls), ((result, checked),))
        return Join(JoinKind.INNER, left, only), result

    def join(left: Node, groups: Aggregate, terms: list[Expr]) -> Node:
        return Join(JoinKind.LEFT, left, replace(groups, aggregates=calls), all_of(terms))

    return _by_outer_row(left, subquery, join), checked


def _for_existence(plan: Node) -> Node:
    """The plan without the steps that cannot change whether it has a row."""
    while isinstance(plan, Project | Sort) or (
        isinstance(plan, Limit) and plan.count != 0 and not plan.offset
    ):
        plan = plan.input
    return plan


def _graft(plan: Node, rows: Node) -> Node | None:
    """Run a chain of row-by-row steps, over no table or over one aggregate, on `rows` itself."""
    if isinstance(plan, Values) and len(plan.rows) == 1:
        return extend(rows, zip(plan.outputs, plan.rows[0], strict=True))
    if isinstance(plan, Aggregate) and has_one_row(plan):
        return _graft_aggregate(plan, rows)
    if not isinstance(plan, Project | Filter | Unnest):
        return None
    source = _graft(plan.input, rows)
    if source and isinstance(plan, Project):
        return Project(source, passed(rows.columns) + plan.items)
    return source and plan.with_inputs((source,))


def _graft_aggregate(aggregate: Aggregate, rows: Node) -> Node | None:
    outer = rows.column_set
    if outer.isdisjoint(free_columns(aggregate)):
        return Join(JoinKind.INNER, rows, aggregate)
    if not outer.isdisjoint(columns_in(*aggregate.expressions)):
        return None
    lifted = lift_correlation(aggregate.input, outer)
    grouped = lifted and as_group_keys(lifted[1], outer)
    if not lifted or not grouped or not grouped[0]:
        return None
    groups = Aggregate(lifted[0], grouped[0], aggregate.aggregates)
    joined, values = aggregate_for_each(rows, groups, grouped[1])
    return Project(joined, passed(rows.columns) + values)


def _by_outer_row(
    left: Node, right: Node, join: Callable[[Node, Aggregate, list[Expr]], Node]
) -> Node:
    """Call `join` with the right side grouped, and terms that match an outer row to its group."""

    def grouped(left: Node, right: Node, terms: list[Expr]) -> Node | None:
        found = as_group_keys(terms, left.column_set)
        return found and join(left, Aggregate(right, found[0]), found[1])

    def surely_grouped(left: Node, right: Node, terms: list[Expr]) -> Node:
        joined = grouped(left, right, terms)
        assert joined is not None  # the domain's terms are equalities
        return joined

    lifted = lift_correlation(right, left.column_set)
    return (lifted and grouped(left, *lifted)) or _through_domain(left, right, surely_grouped)


def _through_domain(
    left: Node, right: Node, join: Callable[[Node, Node, list[Expr]], Node]
) -> Node:
    """The general method. `left` is read twice, so it is computed once, as a CTE."""
    outer = tuple(sorted(left.column_set & free_columns(right), key=hash))
    rows_id, domain_id = new_id(), new_id()
    positions = {column: i for i, column in enumerate(left.columns)}
    read = replace(
        reference(rows_id, "outer", ()),
        fields=tuple(zip(fresh(outer), (positions[c] for c in outer), strict=True)),
    )
    domain = Aggregate(read, passed(read.columns))
    pushed, keys = Domain(domain_id, outer).push(right)
    joined = join(reference(rows_id, "outer", left.columns), pushed, same_values(outer, keys))
    definition, _ = copy_plan(left)
    return With(rows_id, "outer", definition, With(domain_id, "domain", domain, joined))
