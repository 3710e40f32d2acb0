"""Have the small, filtered inputs of large joins computed first, and pass their keys on.

Dimensions go first. What their keys leave of the middling inputs goes next, so that the keys of
both reach the largest input.
"""

from collections.abc import Callable, Iterable, Iterator, Set

from nunatak_sql.optimize.drop_dependent_keys import drop_dependent_keys
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.optimize.join_graph import is_reorderable, join_graph
from nunatak_sql.optimize.partial_aggregates import groups_exactly
from nunatak_sql.optimize.push_hints import push_hints
from nunatak_sql.plan.expressions import TRUE, Column, InKeys, conjuncts, predicate
from nunatak_sql.plan.nodes import (
    Aggregate,
    CteRef,
    Filter,
    Join,
    JoinKind,
    Node,
    Project,
    Range,
    Scan,
    Values,
    Window,
    map_inputs,
    passed,
    walk_plan,
)
from nunatak_sql.tables import KeyedTable, Table

Hold = Callable[[Node], Node]

_DIMENSION = 1 / 8  # of the largest input's rows, at most
_MOST_HELD_ROWS = 1_000_000
_SELECTIVE = 0.3


def hold_small_inputs(plan: Node, hold: Hold, least_rows: int) -> Node:
    """`hold` runs a part of the plan, and returns a scan of its rows."""
    if volume(plan) < least_rows or not _has_join(plan):
        return plan
    plan = push_hints(_hold_inputs(plan, hold, least_rows, _DIMENSION))
    held = _hold_inputs(plan, hold, least_rows, 1.0)
    plan = _with_distant_keys(plan if held is plan else push_hints(held), Estimator())
    return drop_dependent_keys(plan, hold, least_rows)


def volume(plan: Node) -> float:
    """The most rows that any one source of the plan gives."""
    estimator = Estimator()
    sources = (n for n in walk_plan(plan) if isinstance(n, Scan | Range | Values | CteRef))
    return max(map(estimator.unfiltered_rows, sources))


def _hold_inputs(plan: Node, hold: Hold, least_rows: int, share: float) -> Node:
    estimator = Estimator()

    def visit(node: Node) -> Node:
        if not is_reorderable(node):
            return map_inputs(node, visit)
        relations = join_graph(node).relations
        sizes = {relation.node: volume(relation.node) for relation in relations}
        only_tested = {r.node for r in relations if r.join and r.join.kind is not JoinKind.LEFT}
        largest = max(sizes.values())

        def replace_input(part: Node) -> Node:
            if part not in sizes:
                return map_inputs(part, replace_input)
            if largest >= least_rows and sizes[part] < largest * share:
                reduced = _with_keys_applied(part, estimator)
                if part in only_tested and _has_join(part) and _can_group(part):
                    reduced = Aggregate(reduced, passed(reduced.columns))
                if _is_filtered(reduced) and estimator.rows(reduced) <= _MOST_HELD_ROWS:
                    return hold(reduced)
            # This waits for the last pass, when the keys of dimensions have arrived.
            if share == 1.0 and sizes[part] >= least_rows and _is_having(part):
                return hold(part)
            return visit(part)

        return replace_input(node)

    return visit(plan)


def _with_distant_keys(node: Node, estimator: Estimator, near: Set[Table] = frozenset()) -> Node:
    """Apply the keys that came through an aggregate or a window, whose join would come too late."""
    if isinstance(node, Scan):
        return _with_keys_applied(node, estimator, near)
    if isinstance(node, Join | Aggregate | Window) and not (near and isinstance(node, Join)):
        near = set(_joined_tables(node.inputs))
    return map_inputs(node, lambda source: _with_distant_keys(source, estimator, near))


def _joined_tables(nodes: Iterable[Node]) -> Iterator[Table]:
    for node in nodes:
        if isinstance(node, Scan):
            yield node.table
        elif not isinstance(node, Aggregate | Window):
            yield from _joined_tables(node.inputs)


def _is_having(part: Node) -> bool:
    """Whether it filters one table's groups. How many it keeps is anyone's guess, and often few."""
    node = part.input if isinstance(part, Project) else part
    if not (isinstance(node, Filter) and isinstance(node.input, Aggregate)) or _has_join(node):
        return False
    hints = (conjuncts(scan.hint) for scan in walk_plan(node) if isinstance(scan, Scan))
    return not any(isinstance(term, InKeys) for hint in hints for term in hint)


def _can_group(plan: Node) -> bool:
    return bool(plan.columns) and all(map(groups_exactly, plan.columns))


def _has_join(plan: Node) -> bool:
    return any(isinstance(node, Join) for node in walk_plan(plan))


def _is_filtered(plan: Node) -> bool:
    scans = [node for node in walk_plan(plan) if isinstance(node, Scan)]
    if len(scans) > 1 and any(isinstance(scan.table, KeyedTable) for scan in scans):
        return True
    has_filter = any(isinstance(node, Filter) for node in walk_plan(plan))
    return any(scan.filter != TRUE or has_filter for scan in scans)


def _with_keys_applied(part: Node, estimator: Estimator, but: Set[Table] = frozenset()) -> Node:
    """A scan may ignore its hint, so the keys that leave little of it become semi joins."""
    scan = part.input if isinstance(part, Project) else part
    for term in conjuncts(scan.hint) if isinstance(scan, Scan) else ():
        if isinstance(term, InKeys) and term.arg in part.column_set and term.table not in but:
            key = Column.new(term.table.columns[term.position].name, term.arg.type)
            keys = Scan(term.table, ((key, term.position),))
            joined = Join(JoinKind.SEMI, part, keys, predicate("=", term.arg, key))
            # Beside a larger table of keys, the scan would be held first again, without end.
            is_smaller = volume(keys) <= volume(scan)
            if is_smaller and estimator.kept_by_filter_join(joined) <= _SELECTIVE:
                part = joined
    return part
