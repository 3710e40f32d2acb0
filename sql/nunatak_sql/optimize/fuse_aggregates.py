"""Compute in one pass the one-row aggregates that differ only in the filters of their scans.

    SELECT (SELECT sum(x) FROM t WHERE a < 5), (SELECT avg(y) FROM t WHERE a > 7)

becomes `SELECT sum(x) FILTER (a < 5), avg(y) FILTER (a > 7) FROM t WHERE a < 5 OR a > 7`. The
scans may be under inner joins, as long as those are the same too.
"""

from dataclasses import replace
from functools import partial, reduce

from nunatak_sql.optimize.join_graph import is_reorderable, join_graph
from nunatak_sql.optimize.predicates import cannot_fail
from nunatak_sql.optimize.push_filters import push_filters
from nunatak_sql.plan.copying import copy_plan
from nunatak_sql.plan.expressions import (
    TRUE,
    AggregateCall,
    Column,
    Expr,
    all_of,
    any_of,
    conjuncts,
    is_volatile,
    new_id,
    substitute,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    CteRef,
    Join,
    JoinKind,
    Node,
    Project,
    Scan,
    With,
    map_inputs,
    walk_plan,
    where,
)
from nunatak_sql.records import record
from nunatak_sql.tables import Table

_Shape = tuple[tuple[Table, ...], frozenset[Expr]]  # the tables, and what joins them
_Place = tuple[int, Table, int]  # which scan of the input, its table, and a column's position


@record(slots=True)
class _Pass:
    """An aggregate's input, over columns that all inputs of the same shape share."""

    aggregate: Aggregate
    shape: _Shape
    tables: tuple[Table, ...]
    joins: tuple[Expr, ...]
    filters: tuple[tuple[Expr, ...], ...]  # of each scan
    calls: tuple[AggregateCall, ...]


def fuse_aggregates(plan: Node) -> Node:
    totals = [n for n in walk_plan(plan) if isinstance(n, Aggregate) and _is_total(n)]
    if len(totals) < 2:
        return plan
    shared: dict[_Place, Column] = {}
    by_shape: dict[_Shape, list[_Pass]] = {}
    for found in filter(None, (_read(total, shared) for total in totals)):
        by_shape.setdefault(found.shape, []).append(found)
    for passes in by_shape.values():
        if len(passes) > 1:
            plan = _fuse(plan, passes, shared)
    return plan


def _is_total(aggregate: Aggregate) -> bool:
    return not aggregate.keys and aggregate.grouping_sets is None


def _bare(node: Node) -> Node:
    while isinstance(node, Project) and all(column == expr for column, expr in node.items):
        node = node.input
    return node


def _read(aggregate: Aggregate, shared: dict[_Place, Column]) -> _Pass | None:
    source = _bare(aggregate.input)
    graph = join_graph(source)
    scans = [
        node for r in graph.relations if not r.join and isinstance(node := _bare(r.node), Scan)
    ]
    if len(scans) < len(graph.relations) or not (is_reorderable(source) or source in scans):
        return None
    filters = [scan.filter for scan in scans]
    # Each call now sees rows that its own filter would have kept from it.
    if any(map(is_volatile, filters)) or not all(map(cannot_fail, aggregate.expressions)):
        return None
    if any(call.order_by for _, call in aggregate.aggregates) or _needs_no_rows(aggregate, scans):
        return None
    twins = {
        column: shared.setdefault((i, scan.table, position), column.fresh())
        for i, scan in enumerate(scans)
        for column, position in scan.fields
    }

    def restate(expr: Expr) -> Expr:
        return substitute(expr, twins)

    tables = tuple(scan.table for scan in scans)
    joins = tuple(map(restate, graph.terms))
    return _Pass(
        aggregate,
        (tables, frozenset(joins)),
        tables,
        joins,
        tuple(tuple(conjuncts(restate(condition))) for condition in filters),
        tuple(call.map(restate) for _, call in aggregate.aggregates),
    )


def _needs_no_rows(aggregate: Aggregate, scans: list[Scan]) -> bool:
    """Whether the table's metadata may well give the answer, which fusing would rule out."""
    functions = {call.function for _, call in aggregate.aggregates}
    return len(scans) == 1 and scans[0].filter == TRUE and functions <= {"count", "min", "max"}


def _fuse(plan: Node, passes: list[_Pass], shared: dict[_Place, Column]) -> Node:
    first = passes[0]
    masks: list[list[Expr]] = [[] for _ in passes]
    terms = list(first.joins)
    for i in range(len(first.tables)):
        common = [t for t in first.filters[i] if all(t in other.filters[i] for other in passes)]
        own = [all_of(t for t in each.filters[i] if t not in common) for each in passes]
        if not all(map(cannot_fail, own)):
            return plan
        terms += common if TRUE in own else [*common, any_of(dict.fromkeys(own))]
        for mask, condition in zip(masks, own, strict=True):
            mask.append(condition)
    positions: dict[AggregateCall, int] = {}
    id = new_id()
    reads: dict[Node, Node] = {}
    for each, mask in zip(passes, masks, strict=True):
        calls = [_masked(call, mask) for call in each.calls]
        places = [positions.setdefault(call, len(positions)) for call in calls]
        fields = tuple(zip(each.aggregate.columns, places, strict=True))
        # A plain read would hide that there is exactly one row.
        reads[each.aggregate] = CteRef(id, "fused aggregates", fields, has_one_row=True)
    outputs = tuple((Column.new(call.function, call.type), call) for call in positions)
    fused = Aggregate(where(_crossed(first.tables, shared), terms), (), outputs)

    def rewrite(node: Node) -> Node:
        return reads.get(node) or map_inputs(node, rewrite)

    return With(id, "fused aggregates", push_filters(copy_plan(fused)[0]), rewrite(plan))


def _masked(call: AggregateCall, mask: list[Expr]) -> AggregateCall:
    condition = all_of([*mask, call.filter or TRUE])
    return call if condition == TRUE else replace(call, filter=condition)


def _crossed(tables: tuple[Table, ...], shared: dict[_Place, Column]) -> Node:
    scans: list[Node] = [
        Scan(table, tuple((c, place[2]) for place, c in shared.items() if place[:2] == (i, table)))
        for i, table in enumerate(tables)
    ]
    return reduce(partial(Join, JoinKind.INNER), scans)
