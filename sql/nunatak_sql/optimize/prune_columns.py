"""Drop the columns that nothing reads, and the work that only they need."""

from collections.abc import Set
from dataclasses import replace

from nunatak_sql.optimize.facts import equi_keys, is_unique
from nunatak_sql.plan.expressions import Column, Literal, columns_in, conjuncts, substitute
from nunatak_sql.plan.nodes import (
    Aggregate,
    CteRef,
    Join,
    JoinKind,
    Node,
    Project,
    Recursion,
    Scan,
    SetKind,
    SetOp,
    Values,
    Window,
    With,
    map_inputs,
    one_row,
    select,
    transform_plan,
)


def prune_columns(plan: Node) -> Node:
    return _Pruner().exactly(plan, plan.columns)


class _Pruner:
    def __init__(self) -> None:
        self._read: dict[int, set[int]] = {}  # the positions that are read of each CTE

    def exactly(self, node: Node, columns: tuple[Column, ...]) -> Node:
        pruned = self._prune(node, set(columns))
        if isinstance(pruned, Project):
            return Project(pruned.input, tuple((c, pruned.definitions[c]) for c in columns))
        return select(pruned, columns)

    def _prune(self, node: Node, needed: Set[Column]) -> Node:
        """The node with at least the needed ones of its columns."""
        match node:
            case Scan():
                read = needed | columns_in(node.filter, node.hint)
                scan = replace(node, fields=tuple(f for f in node.fields if f[0] in read))
                return select(scan, [column for column in scan.columns if column in needed])
            case CteRef():
                fields = tuple(field for field in node.fields if field[0] in needed)
                self._read.setdefault(node.id, set()).update(i for _, i in fields)
                return replace(node, fields=fields)
            case Values():
                kept = [i for i, column in enumerate(node.outputs) if column in needed]
                rows = tuple(tuple(row[i] for i in kept) for row in node.rows)
                return Values(tuple(node.outputs[i] for i in kept), rows)
            case SetOp(kind=SetKind.UNION, distinct=False):
                kept = [i for i, column in enumerate(node.outputs) if column in needed]
                branches = [
                    self.exactly(b, tuple(b.columns[i] for i in kept)) for b in node.branches
                ]
                return SetOp(node.kind, tuple(branches), tuple(node.outputs[i] for i in kept))
            case SetOp() | Recursion():
                return map_inputs(node, lambda source: self.exactly(source, source.columns))
            case With():
                return self._with(node, needed)
            case Project():
                return self._project(node, needed)
            case Aggregate():
                node = replace(node, aggregates=tuple(a for a in node.aggregates if a[0] in needed))
                if not node.columns and node.grouping_sets is None:
                    return one_row()
                needed = set()
            case Window():
                node = Window(node.input, tuple(call for call in node.calls if call[0] in needed))
                if not node.calls:
                    return self._prune(node.input, needed)
            case Join() if _adds_nothing(node, needed):
                return self._prune(node.left, needed)
            case Join(kind=JoinKind.SEMI | JoinKind.ANTI):
                tested = columns_in(node.condition)
                right = self.exactly(
                    node.right, tuple(c for c in node.right.columns if c in tested)
                )
                left = self._prune(node.left, (needed | tested) & node.left.column_set)
                return node.with_inputs((left, right))
        read = needed | columns_in(*node.expressions)
        return map_inputs(node, lambda source: self._prune(source, read & source.column_set))

    def _project(self, node: Project, needed: Set[Column]) -> Node:
        items = tuple(item for item in node.items if item[0] in needed)
        source = self._prune(node.input, columns_in(*(expr for _, expr in items)))
        if isinstance(source, Project):
            # Merging must not copy a computation.
            picked = [expr for _, expr in items if isinstance(expr, Column)]
            only_picks = len(set(picked)) == len(items)
            if only_picks or all(isinstance(e, Column | Literal) for _, e in source.items):
                items = tuple((c, substitute(e, source.definitions)) for c, e in items)
                source = source.input
        return Project(source, items)

    def _with(self, node: With, needed: Set[Column]) -> Node:
        body = self._prune(node.body, needed)
        if node.id not in self._read:
            return body
        kept = sorted(self._read.pop(node.id))
        columns = node.definition.columns
        if len(kept) < len(columns):
            body = _renumbered(body, node.id, {old: new for new, old in enumerate(kept)})
        definition = self.exactly(node.definition, tuple(columns[i] for i in kept))
        return node.with_inputs((definition, body))


def _renumbered(plan: Node, id: int, positions: dict[int, int]) -> Node:
    def renumber(node: Node) -> Node:
        if isinstance(node, CteRef) and node.id == id:
            return replace(node, fields=tuple((c, positions[i]) for c, i in node.fields))
        return node

    return transform_plan(plan, renumber)


def _adds_nothing(join: Join, needed: Set[Column]) -> bool:
    """Whether a left join gives each left row once, and nothing of the right is read."""
    if join.kind is not JoinKind.LEFT or not needed.isdisjoint(join.right.column_set):
        return False
    keys, _ = equi_keys(conjuncts(join.condition), join.left, join.right)
    return is_unique(join.right, [key for _, key in keys])
