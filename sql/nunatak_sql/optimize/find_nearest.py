"""Recognise the plans that keep only the rows whose vectors are nearest to a query's.

One form is `ORDER BY distance(v, constant) LIMIT k`. The other ranks a join's pairs by distance
and keeps the first k for each row of one side, which is what a LATERAL join has become by now.
"""

from collections.abc import Sequence

from nunatak_sql.functions.families.vectors import MEASURES
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.optimize.facts import equi_keys, has_one_row, is_unique
from nunatak_sql.plan.expressions import (
    Call,
    Cast,
    Column,
    Expr,
    Literal,
    SortKey,
    columns_in,
    conjuncts,
    is_volatile,
    substitute,
)
from nunatak_sql.plan.nodes import (
    Filter,
    Join,
    JoinKind,
    Limit,
    Node,
    Project,
    Range,
    Scan,
    Sort,
    Values,
    Window,
    walk_plan,
)
from nunatak_sql.records import record
from nunatak_sql.types import BIGINT, DOUBLE, FLOAT, INTEGER

_FUNCTIONS = {f"{prefix}_{name}": name for prefix in ("array", "list") for name in MEASURES}
_MOST_WANTED = 100_000
# A search looks at every pair, so a join whose keys leave a smaller share of them is quicker.
_FEWEST_PAIRS = 1 / 2000


@record(eq=False)
class Search:
    """Above `ranked`, only the first `wanted` rows for each value of `query` matter.

    `searched` supplies `column`. With a `join`, it is one input and `queries` is the other;
    without, `query` is constant. `lengths` are those that casts demand of the column.
    """

    ranked: Sort | Window
    key: SortKey
    measure: str
    wanted: int
    keeps_ties: bool
    column: Column
    lengths: frozenset[int]
    query: Expr
    searched: Node
    join: Join | None = None
    queries: Node | None = None
    ranks_each_query: bool = False  # `ranked` has one partition for each row of `queries`


def find_nearest(node: Node) -> Search | None:
    """The search that this node is the top of."""
    if isinstance(node, Limit) and node.count:
        sort = node.input
        while isinstance(sort, Project):
            sort = sort.input
        if isinstance(sort, Sort) and sort.keys:
            return _search(sort, sort.keys[0], (), node.count + node.offset, len(sort.keys) > 1)
    if isinstance(node, Filter) and isinstance(window := node.input, Window):
        rank, call = window.calls[0]
        function, keys = call.call.function, call.order_by
        is_ranking = function in ("row_number", "rank") and not call.call.order_by
        if len(window.calls) == 1 and is_ranking and keys:
            keeps_ties = function == "rank" or len(keys) > 1
            return _search(window, keys[0], call.partition_by, _last_rank(node, rank), keeps_ties)
    return None


def origin(node: Node, column: Column) -> tuple[Scan, Column] | None:
    """The scan that the column comes from, if each of its rows fares alike without the others."""
    while not isinstance(node, Scan):
        if isinstance(node, Project):
            if not isinstance(source := node.definitions[column], Column):
                return None
            column = source
        if (below := _input_with(node, {column})) is None:
            return None
        node = below
    return node, column


def is_repeatable(plan: Node, but: Sequence[Node] = ()) -> bool:
    """Whether the plan surely gives the same rows each time, apart from some of its parts."""
    return plan in but or (
        isinstance(plan, Scan | Values | Range | Project | Filter | Sort | Join)
        and not any(map(is_volatile, plan.expressions))
        and all(is_repeatable(source, but) for source in plan.inputs)
    )


def _last_rank(node: Filter, rank: Column) -> int:
    for term in conjuncts(node.condition):
        match term:
            case Call("<" | "<=" | "=" as test, (column, Literal(int(bound)))) if column == rank:
                return bound - (test == "<")
    return 0


def _search(
    ranked: Sort | Window, key: SortKey, partition: Sequence[Expr], wanted: int, keeps_ties: bool
) -> Search | None:
    if not 0 < wanted <= _MOST_WANTED or key.expr.type not in (FLOAT, DOUBLE):
        return None
    node, distance = ranked.input, key.expr
    while True:
        if isinstance(node, Project):
            distance = substitute(distance, node.definitions)
            partition = [substitute(expr, node.definitions) for expr in partition]
        if (below := _input_with(node, columns_in(distance, *partition))) is None:
            break
        node = below
    distance, is_reversed = _unwrapped(distance)
    if not isinstance(distance, Call) or distance.function not in _FUNCTIONS:
        return None
    if is_volatile(distance):
        return None
    key = SortKey(distance, key.descending != is_reversed, key.nulls_first)
    for vector, query in (distance.args, distance.args[::-1]):
        if (found := _stored_vector(vector)) is None:
            continue
        known = ranked, key, _FUNCTIONS[distance.function], wanted, keeps_ties, *found, query
        if isinstance(node, Scan) and not columns_in(query, *partition):
            return Search(*known, node) if is_repeatable(ranked.input) else None
        if not (isinstance(node, Join) and node.kind is JoinKind.INNER):
            continue
        searched, queries = node.inputs if found[0] in node.left.column_set else node.inputs[::-1]
        if (
            columns_in(query, *partition) <= queries.column_set
            and (columns_in(*partition) or has_one_row(queries))
            and is_repeatable(ranked.input, but=node.inputs)
            and _pairs_freely(node)
        ):
            keys = [expr for expr in partition if isinstance(expr, Column)]
            return Search(*known, searched, node, queries, bool(keys) and is_unique(queries, keys))
    return None


def _unwrapped(key: Expr) -> tuple[Expr, bool]:
    """The key without a negation or a widening, and whether its order is then the reverse.

    `1 - x` rounds, and so makes new ties. Only a cosine's bound on its error has room for that.
    """
    match key:
        case Cast(inner, type) if (inner.type, type) == (FLOAT, DOUBLE):
            return _unwrapped(inner)
        case (
            Call("negate", (inner,))
            | Call("*", (inner, Literal(-1)))
            | Call("*", (Literal(-1), inner))
        ):
            inner, is_reversed = _unwrapped(inner)
            return inner, not is_reversed
        case Call("-", (Literal(1), inner)):
            if isinstance(inner, Cast) and inner.type == DOUBLE:
                inner = inner.arg
            if isinstance(inner, Call) and _FUNCTIONS.get(inner.function, "").startswith("cosine"):
                return inner, True
    return key, False


def _input_with(node: Node, columns: set[Column]) -> Node | None:
    """The input that has these columns, if the node drops, repeats, widens or sorts its rows."""
    if isinstance(node, Project | Filter | Sort):
        return node.input
    if not isinstance(node, Join) or node.kind is JoinKind.FULL:
        return None
    sides = node.inputs if node.kind is JoinKind.INNER else (node.left,)
    return next((side for side in sides if columns <= side.column_set), None)


def _stored_vector(expr: Expr) -> tuple[Column, frozenset[int]] | None:
    """The column under casts that at most round to a float, and the lengths that those ask for."""
    lengths = set()
    while isinstance(expr, Cast):
        if expr.lenient or not expr.type.is_list or expr.type.element not in (FLOAT, DOUBLE):
            return None
        lengths |= {expr.type.length} if expr.type.length else set()
        expr = expr.arg
    if not (isinstance(expr, Column) and expr.type.is_list):
        return None
    is_numeric = expr.type.element in (FLOAT, DOUBLE, INTEGER, BIGINT)
    return (expr, frozenset(lengths)) if is_numeric else None


def _pairs_freely(join: Join) -> bool:
    keys, _ = equi_keys(conjuncts(join.condition), join.left, join.right)
    if not keys or not all(isinstance(n, Scan) or n.inputs for n in walk_plan(join)):
        return True
    rows = Estimator().rows
    return rows(join) >= _FEWEST_PAIRS * rows(join.left) * rows(join.right)
