"""Roundabout ways to write a plan, each for a fault that DataFusion has with the plain way."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from itertools import groupby

import pyarrow as pa

from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.sql_rows import Order, Rows, names_of, order_columns
from nunatak.execution.stage import Stage
from nunatak_sql.limits import MAX_SORT_RUNS, check_limit
from nunatak_sql.plan.expressions import Call, Column, Expr, Literal, WindowCall, walk
from nunatak_sql.plan.nodes import Aggregate, Limit, Node, Window, extend, walk_plan

_PLAIN_KEYS = 32


def opaque(rows: Rows, node: Node, stage: Stage) -> Rows:
    """The rows in a union with none, which hides from DataFusion what it would misuse.

    It takes a constant column for one even after an outer join has added NULLs, and then leaves
    out sorts. It takes the keys of one aggregate for a key of the next, and then drops the other
    keys.
    """
    if not node.columns:
        return rows
    return Rows(f"({rows.select(names_of(node.columns))} UNION ALL {_no_rows(node, stage)})")


def regrouped(node: Node, is_below_keys: bool = False) -> Iterator[Node]:
    """The aggregates with keys that have another such above them, and so must be `opaque`."""
    has_keys = isinstance(node, Aggregate) and bool(node.keys)
    if has_keys and is_below_keys:
        yield node
    for source in node.inputs:
        yield from regrouped(source, is_below_keys or has_keys)


def guard_volatile(node: Node, stage: Stage) -> bool:
    """Whether it computes what may differ each time. If so, filters above it must be `pinned`.

    DataFusion moves a filter below a projection by copying expressions, even volatile ones, so
    the value that is tested is not the one that is given. Joins and top-Ns make such filters too,
    and the keys of an aggregate or a sort are such projections.
    """
    parts = (part for expr in node.expressions for part in walk(expr))
    if not any(isinstance(p, Call) and p.volatile and p.function != "error" for p in parts):
        return False
    for maker in ("join", "topk"):
        stage.set_option(f"optimizer.enable_{maker}_dynamic_filter_pushdown", "false")
    return True


def pinned(test: str, source: Node, varying: Set[Node]) -> str:
    """A condition that is itself volatile stays where it is."""
    if varying and not varying.isdisjoint(walk_plan(source)):
        return f"CASE WHEN random() >= 0 THEN {test} END"
    return test


def guard_join_keys(keys: Iterable[Expr], stage: Stage) -> None:
    """A join tests its second input against the bounds of its keys, which nested ones get wrong."""
    if any(key.type.is_nested for key in keys):
        stage.set_option("optimizer.enable_join_dynamic_filter_pushdown", "false")


def union_of(selects: list[str], node: Node, stage: Stage) -> str:
    """If a column were constant in each branch, DataFusion's top-N would leave it out."""
    return _balanced_union([*selects, _no_rows(node, stage)] if node.columns else selects)


def hiding_totals(rows: Rows, node: Node, stage: Stage) -> Rows:
    """The input of a total with a FILTER.

    DataFusion would answer an inner total from statistics, and take that for the outer one. It
    does not look past a join.
    """
    if not any(isinstance(part, Aggregate) and not part.keys for part in walk_plan(node)):
        return rows
    unit = f"(SELECT true AS {stage.new_name('nothing')})"
    return replace(rows, source=f"({unit} CROSS JOIN {rows.source})")


def needs_numbering(node: Limit, order: Order) -> bool:
    """Whether the limit must be a test of `row_number()`.

    DataFusion's top-N compares nested values otherwise than it sorts them, and it may drop the
    sort under an OFFSET that has no LIMIT.
    """
    is_nested = len(order) > _PLAIN_KEYS or any(key.expr.type.is_nested for key in order)
    return is_nested or (bool(order) and node.count is None)


def sort_terms(order: Order, writer: ExpressionWriter) -> list[str]:
    """The later keys of a long order become few structs: DataFusion plans a sort in cubic time."""
    packed: list[str] = []
    for (descending, nulls_first, is_nested), keys in groupby(
        order[_PLAIN_KEYS:], lambda key: (key.descending, key.nulls_first, key.expr.type.is_nested)
    ):
        if is_nested:
            packed += map(writer.sort_key, keys)
        else:
            fields = ", ".join(names_of(order_columns(tuple(keys))))
            way = f"{'DESC' if descending else 'ASC'} NULLS {'FIRST' if nulls_first else 'LAST'}"
            packed.append(f"struct({fields}) {way}")
    check_limit(len(packed), MAX_SORT_RUNS, "changes of direction in ORDER BY")
    return [*map(writer.sort_key, order[:_PLAIN_KEYS]), *packed]


def with_plain_keys(node: Window) -> Window:
    """Compute the windows' keys apart: DataFusion cannot sort by one that checks for errors."""
    keys: dict[Expr, Column] = {}

    def plain(key: Expr) -> Expr:
        if isinstance(key, Column | Literal):
            return key
        return keys.setdefault(key, Column.new("key", key.type))

    def restated(window: WindowCall) -> WindowCall:
        order = tuple(key.map(plain) for key in window.order_by)
        return replace(window, partition_by=tuple(map(plain, window.partition_by)), order_by=order)

    calls = tuple((column, restated(window)) for column, window in node.calls)
    return Window(extend(node.input, zip(keys.values(), keys, strict=True)), calls)


def _no_rows(node: Node, stage: Stage) -> str:
    names = names_of(node.columns)
    nothing = stage.add_table(pa.table(dict.fromkeys(names, pa.nulls(0))))
    return f"SELECT {', '.join(names)} FROM {nothing}"


def _balanced_union(selects: list[str]) -> str:
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({_balanced_union(selects[:half])}) UNION ALL ({_balanced_union(selects[half:])})"
