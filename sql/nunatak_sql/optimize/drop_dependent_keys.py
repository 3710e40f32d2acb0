"""Group by a dimension's key alone, and not also by the columns that the key determines.

    SELECT id, name, day, count(*) FROM sales JOIN items USING (id) GROUP BY id, name, day

groups by `id` and `day`, and then looks `name` up for each group, if anything reads it. Tables
declare no keys, so the dimension is held first, and its rows prove that `id` is one.
"""

from collections.abc import Callable, Iterator, Set
from dataclasses import replace

from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.optimize.facts import is_unique
from nunatak_sql.optimize.order_joins import width
from nunatak_sql.optimize.push_domain import same_values
from nunatak_sql.plan.copying import copy_plan
from nunatak_sql.plan.expressions import (
    TRUE,
    Column,
    Expr,
    all_of,
    columns_in,
    is_volatile,
    substitute,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Node,
    Project,
    Recursion,
    Scan,
    SetOp,
    With,
    map_inputs,
    transform_plan,
)
from nunatak_sql.tables import KeyedTable

Keys = dict[Column, Expr]

_LEAST_GROUPS = 5  # times `least_rows`
_LEAST_WIDTH = 3
_DIMENSION = 1 / 8  # of the number of groups, at most
_MOST_HELD_ROWS = 1_000_000


def drop_dependent_keys(plan: Node, hold: Callable[[Node], Node], least_rows: int) -> Node:
    """`hold` runs a part of the plan, and returns a scan of its rows."""
    estimator = Estimator()

    def visit(node: Node, read: Set[Column]) -> Node:
        if isinstance(node, SetOp | With | Recursion):
            return map_inputs(node, lambda source: visit(source, source.column_set))
        below = read | columns_in(*node.expressions) if node.inputs else read
        node = map_inputs(node, lambda source: visit(source, below))
        if not isinstance(node, Aggregate) or len(node.keys) < 2 or node.grouping_sets is not None:
            return node
        for scan, keys in _keys_by_scan(node.input, dict(node.keys)):
            key = next((c for c, e in keys.items() if _may_be_key(e, scan, estimator)), None)
            dependent = {column: expr for column, expr in keys.items() if column != key}
            if key is None or not dependent:
                continue
            if least_rows and not _is_worthwhile(node, scan, dependent, estimator, least_rows):
                continue
            held = scan if isinstance(scan.table, KeyedTable) else hold(scan)
            assert isinstance(held, Scan)
            node = _reading(node, scan, held)
            if is_unique(held, [keys[key]]):
                return _narrowed(node, held, (key, keys[key]), dependent, read)
        return node

    return visit(plan, plan.column_set)


def _keys_by_scan(node: Node, keys: Keys) -> Iterator[tuple[Scan, Keys]]:
    """Each scan that no join pads with NULLs, and the keys that come from it alone."""
    keys = {c: e for c, e in keys.items() if columns_in(e) <= node.column_set}
    if len(keys) < 2:
        return
    match node:
        case Scan():
            yield node, {c: e for c, e in keys.items() if not is_volatile(e)}
        case Project():
            restated = {c: substitute(e, node.definitions) for c, e in keys.items()}
            yield from _keys_by_scan(node.input, restated)
        case Filter():
            yield from _keys_by_scan(node.input, keys)
        case Join() if node.kind is not JoinKind.FULL:
            for side in node.inputs if node.kind is JoinKind.INNER else (node.left,):
                yield from _keys_by_scan(side, keys)


def _may_be_key(expr: Expr, scan: Scan, estimator: Estimator) -> bool:
    if not (isinstance(expr, Column) and expr.type.is_integer):
        return False
    return estimator.spread(expr, scan).domain >= estimator.unfiltered_rows(scan)


def _is_worthwhile(
    node: Aggregate, scan: Scan, dependent: Keys, estimator: Estimator, least_rows: int
) -> bool:
    return (
        width(tuple(dependent)) >= _LEAST_WIDTH
        and (groups := estimator.rows(node)) >= _LEAST_GROUPS * least_rows
        and estimator.rows(scan) <= min(_MOST_HELD_ROWS, groups * _DIMENSION)
    )


def _reading(node: Aggregate, scan: Scan, held: Scan) -> Aggregate:
    source = transform_plan(node.input, lambda part: held if part is scan else part)
    return replace(node, input=source)


def _narrowed(
    node: Aggregate, held: Scan, key: tuple[Column, Expr], dependent: Keys, read: Set[Column]
) -> Node:
    """The node's columns that are in `read`, from groups without the dependent keys."""
    narrow = replace(node, keys=tuple(k for k in node.keys if k[0] not in dependent))
    rows, copies = copy_plan(narrow)
    values: Keys = {column: copies[column] for column in narrow.columns}
    if not read.isdisjoint(dependent):
        again, twins = copy_plan(replace(held, filter=TRUE, hint=TRUE))
        same = same_values([copies[key[0]]], [substitute(key[1], twins)])
        rows = Join(JoinKind.INNER, rows, again, all_of(same))
        values |= {column: substitute(expr, twins) for column, expr in dependent.items()}
    return Project(rows, tuple((c, values[c]) for c in node.columns if c in values))
