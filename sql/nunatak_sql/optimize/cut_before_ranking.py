"""Drop rows that cannot rank high enough, before a window sorts them all.

For `rank() OVER (PARTITION BY p ORDER BY x) <= k`, the kth `x` among any part of a partition's rows
is no better than the true kth. So a sample gives each partition a cut-off that loses no winner.
"""

from nunatak_sql.functions.resolve import resolve_aggregate
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.optimize.push_domain import same_values
from nunatak_sql.plan.copying import copy_plan, fresh, reference
from nunatak_sql.plan.expressions import (
    Call,
    Column,
    Literal,
    WindowCall,
    all_of,
    any_of,
    columns_in,
    conjuncts,
    new_id,
    predicate,
    substitute,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    CteRef,
    Filter,
    Join,
    JoinKind,
    Limit,
    Node,
    Recursion,
    Window,
    With,
    map_inputs,
    passed,
    select,
)
from nunatak_sql.types import BIGINT

_SAMPLED = 0.05
_LARGEST_SAMPLE = 100_000
_ROWS_PER_WINNER = 10  # in the sample; with fewer, the cut-off would remove little


def cut_before_ranking(plan: Node, least_rows: int) -> Node:
    estimator = Estimator()

    def rewrite(node: Node) -> Node:
        if isinstance(node, With | Recursion):
            estimator.define(node.id, node.inputs[0])
        node = map_inputs(node, rewrite)
        if not (isinstance(node, Filter) and isinstance(window := node.input, Window)):
            return node
        if len(window.calls) > 1 or (wanted := _ranks_wanted(node, *window.calls[0])) is None:
            return node
        call = window.calls[0][1]
        rows = estimator.rows(window.input)
        sample = max(wanted + 1, min(_LARGEST_SAMPLE, int(rows * _SAMPLED)))
        winners = estimator.groups(call.partition_by, window.input) * wanted
        # The number of partitions is a guess where they are text, and is then taken to be small.
        is_known = all(estimator.spread(key, window.input).is_measured for key in call.partition_by)
        if least_rows and (rows < least_rows or (is_known and winners * _ROWS_PER_WINNER > sample)):
            return node
        return node.with_inputs((window.with_inputs((_cut(window.input, call, wanted, sample),)),))

    return rewrite(plan)


def _ranks_wanted(node: Filter, rank: Column, window: WindowCall) -> int | None:
    keys = [*window.partition_by, *(key.expr for key in window.order_by)]
    if (
        window.call.function not in ("rank", "row_number", "dense_rank")
        or window.call.order_by
        or not window.order_by
        or not all(isinstance(key, Column) and not key.type.is_nested for key in keys)
    ):
        return None
    for term in conjuncts(node.condition):
        match term:
            case Call("<" | "<=" | "=", (column, Literal(int(bound)))) if column == rank:
                return bound if 0 < bound < _LARGEST_SAMPLE else None
    return None


def _cut(rows: Node, window: WindowCall, wanted: int, sample_size: int) -> Node:
    id, sample_id = new_id(), new_id()
    read = columns_in(*window.partition_by, *(key.expr for key in window.order_by))
    places = [at for at, column in enumerate(rows.columns) if column in read]
    drawn = fresh(rows.columns)
    sample = Limit(CteRef(id, "ranked", tuple((drawn[at], at) for at in places)), sample_size)
    twins = {rows.columns[at]: drawn[at].fresh() for at in places}
    sampled = window.map(lambda expr: substitute(expr, twins))
    rank = Column.new("rank", BIGINT)
    ranked = Window(reference(sample_id, "sample", tuple(twins.values())), ((rank, sampled),))
    # A row that ranks past k in the sample does so among all rows, as does any row after it.
    losers = Filter(ranked, predicate(">", rank, Literal(wanted, BIGINT)))
    first = window.order_by[0]
    cut_off = Column.new("cut_off", first.expr.type)
    best = resolve_aggregate("max" if first.descending else "min", [sampled.order_by[0].expr])
    partitions = sorted(columns_in(*window.partition_by), key=hash)
    cut_offs = Aggregate(losers, passed(twins[column] for column in partitions), ((cut_off, best),))
    same_partition = all_of(same_values(partitions, [twins[column] for column in partitions]))
    joined = Join(JoinKind.LEFT, reference(id, "ranked", rows.columns), cut_offs, same_partition)
    may_win = [
        predicate(">=" if first.descending else "<=", first.expr, cut_off),
        predicate("is_null", cut_off),
        predicate("is_null", first.expr),
    ]
    kept = select(Filter(joined, any_of(may_win)), rows.columns)
    # In one stage, DataFusion would sort before it limits, and so sample only the first partition.
    return With(id, "ranked", copy_plan(rows)[0], With(sample_id, "sample", sample, kept))
