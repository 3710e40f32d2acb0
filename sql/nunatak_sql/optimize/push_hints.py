"""Pass what is known of a join's keys sideways, to the scans on its other side.

That is their bounds and, where they come from rows that a stage has already made, the keys
themselves. A scan may then leave out the files and rows that could find no match.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from nunatak_sql.optimize.facts import Facts, equi_keys
from nunatak_sql.plan.expressions import Column, Expr, InKeys, Literal, all_of, conjuncts, predicate
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Node,
    Project,
    Scan,
    SetOp,
    Sort,
    Window,
    map_inputs,
)
from nunatak_sql.records import record
from nunatak_sql.tables import KeyedTable
from nunatak_sql.types import Kind


@record(slots=True)
class _Values:
    """Those within the bounds that also occur in each of some tables' columns."""

    lower: Any = None
    upper: Any = None
    sources: tuple[tuple[KeyedTable, int], ...] = ()

    def __and__(self, other: _Values | None) -> _Values:
        if other is None:
            return self
        return _Values(
            max((end for end in (self.lower, other.lower) if end is not None), default=None),
            min((end for end in (self.upper, other.upper) if end is not None), default=None),
            tuple(dict.fromkeys(self.sources + other.sources)),
        )


_Wanted = dict[Column, _Values]  # a row whose value is NULL, or not among these, does not matter


def push_hints(plan: Node) -> Node:
    return _Hinter().push(plan, {})


def _is_countable(column: Column) -> bool:
    return column.type.is_integer or column.type.kind is Kind.DATE or column.type.is_timestamp


class _Hinter:
    def __init__(self) -> None:
        self._facts = Facts()
        self._offers: dict[tuple[Node, Column], _Values] = {}
        self._pairs: dict[Join, list[tuple[Column, Column]]] = {}

    def push(self, node: Node, wanted: _Wanted) -> Node:
        below: _Wanted = {}
        match node:
            case Scan():
                hints = [t for c, values in wanted.items() for t in self._tests(node, c, values)]
                hint = all_of(dict.fromkeys(conjuncts(node.hint) + hints))
                return replace(node, hint=hint) if hints else node
            case Join() if node.kind is not JoinKind.FULL:
                return self._join(node, wanted)
            case SetOp():
                branches = []
                for branch in node.branches:
                    twins = dict(zip(node.outputs, branch.columns, strict=True))
                    branches.append(self.push(branch, {twins[c]: v for c, v in wanted.items()}))
                return node.with_inputs(tuple(branches))
            case Project() | Aggregate():
                items = node.items if isinstance(node, Project) else node.keys
                below = {e: wanted[c] for c, e in items if c in wanted and isinstance(e, Column)}
            case Window():
                shared = [c for c in wanted if all(c in w.partition_by for _, w in node.calls)]
                below = {column: wanted[column] for column in shared}
            case Filter() | Sort():
                below = wanted
        return map_inputs(node, lambda source: self.push(source, below))

    def _join(self, join: Join, wanted: _Wanted) -> Node:
        left = {c: values for c, values in wanted.items() if c in join.left.column_set}
        right = {c: values for c, values in wanted.items() if c in join.right.column_set}
        for a, b in self._keys(join):
            right[b] = self._offered(join.left, a) & left.get(a) & right.get(b)
            if join.kind in (JoinKind.INNER, JoinKind.SEMI):
                left[a] = self._offered(join.right, b) & wanted.get(b) & left.get(a)
        return join.with_inputs((self.push(join.left, left), self.push(join.right, right)))

    def _keys(self, join: Join) -> list[tuple[Column, Column]]:
        if join not in self._pairs:
            pairs, _ = equi_keys(conjuncts(join.condition), join.left, join.right)
            self._pairs[join] = [
                (a, b)
                for a, b in pairs
                if isinstance(a, Column) and isinstance(b, Column) and _is_countable(a)
            ]
        return self._pairs[join]

    def _offered(self, node: Node, column: Column) -> _Values:
        """A set that holds every value of the column but NULL."""
        if (node, column) not in self._offers:
            self._offers[node, column] = self._offer(node, column)
        return self._offers[node, column]

    def _offer(self, node: Node, column: Column) -> _Values:
        match node:
            case Join():
                side = node.left if column in node.left.column_set else node.right
                values = self._offered(side, column)
                for a, b in (
                    self._keys(node) if node.kind in (JoinKind.INNER, JoinKind.SEMI) else ()
                ):
                    if column in (a, b):
                        values &= self._offered(node.left, a) & self._offered(node.right, b)
                return values
            case Project() | Aggregate():
                source = dict(node.items if isinstance(node, Project) else node.keys).get(column)
                if isinstance(source, Column):
                    return self._offered(node.input, source)
            case Filter() | Sort() | Limit() | Window() if column in node.input.column_set:
                return self._offered(node.input, column)
        known = self._facts.column(column, node)
        if isinstance(node, Scan) and isinstance(node.table, KeyedTable):
            return _Values(known.lower, known.upper, ((node.table, dict(node.fields)[column]),))
        return _Values(known.lower, known.upper)

    def _tests(self, scan: Scan, column: Column, wanted: _Values) -> list[Expr]:
        if isinstance(scan.table, KeyedTable):
            return []  # its rows are in memory already
        known = self._facts.column(column, scan)
        tests: list[Expr] = []
        if wanted.lower is not None and (known.lower is None or known.lower < wanted.lower):
            tests.append(predicate(">=", column, Literal(wanted.lower, column.type)))
        if wanted.upper is not None and (known.upper is None or known.upper > wanted.upper):
            tests.append(predicate("<=", column, Literal(wanted.upper, column.type)))
        return tests + [
            InKeys(column, table, at) for table, at in wanted.sources if table.key_set(at)
        ]
