"""Move each condition as near to the scans as its meaning allows, and add those that it implies."""

from collections.abc import Mapping, Set
from dataclasses import replace

from nunatak_sql.optimize.facts import equi_keys
from nunatak_sql.optimize.partial_aggregates import groups_exactly
from nunatak_sql.optimize.predicates import cannot_fail, implied, rejects_nulls, transferred
from nunatak_sql.optimize.simplify import filter_terms, restated, simplified
from nunatak_sql.plan.copying import copy_plan
from nunatak_sql.plan.expressions import (
    FALSE,
    Call,
    Column,
    Expr,
    Literal,
    all_of,
    any_of,
    columns_in,
    conjuncts,
    is_volatile,
    map_children,
    substitute,
    walk,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    CteRef,
    Filter,
    Join,
    JoinKind,
    Limit,
    Node,
    Project,
    Scan,
    SetKind,
    SetOp,
    Sort,
    Unnest,
    Values,
    Window,
    With,
    extend,
    is_empty,
    map_inputs,
    select,
    where,
)

Terms = list[Expr]

_LARGEST_COPY = 60  # terms of a definition; copying larger ones into filters can grow exponentially


def push_filters(plan: Node) -> Node:
    return _Pusher().push(plan, [])


def _split(terms: Terms, columns: Set[Column]) -> tuple[Terms, Terms]:
    """What can be tested on `columns` alone, and what must still be tested afterwards."""
    inside: Terms = []
    outside: Terms = []
    for term in terms:
        if columns_in(term) <= columns and not is_volatile(term):
            inside.append(term)
            continue
        outside.append(term)
        if isinstance(term, Call) and term.function == "or":
            inside += conjuncts(implied(term, columns))
    return inside, outside


def _is_copyable(expr: Expr) -> bool:
    if isinstance(expr, Column | Literal):
        return True
    return not is_volatile(expr) and sum(1 for _ in walk(expr)) <= _LARGEST_COPY


def _nothing(node: Node) -> Node:
    return Values(node.columns, ())


class _Pusher:
    def __init__(self) -> None:
        self._reads: dict[int, list[tuple[CteRef, Terms]]] = {}

    def push(self, node: Node, terms: Terms) -> Node:
        """The node's rows that pass `terms`, none of which is volatile."""
        if FALSE in terms or is_empty(node) or (isinstance(node, Limit) and node.count == 0):
            return _nothing(node)
        match node:
            case Filter():
                own = filter_terms(node.condition)
                movable = [term for term in own if not is_volatile(term)]
                return where(self.push(node.input, movable + terms), filter(is_volatile, own))
            case Scan():
                tests = dict.fromkeys(conjuncts(node.filter) + terms)
                return replace(node, filter=all_of(tests)) if terms else node
            case Project():
                return self._through(node, node.definitions, terms)
            case Aggregate():
                sets = node.grouping_sets or ()
                # A key that some set leaves out is NULL there, whatever the input holds.
                keys = {c: e for i, (c, e) in enumerate(node.keys) if all(i in s for s in sets)}
                return self._through(node, keys, terms)
            case Window():
                shared = [c for c in node.input.columns if _partitions_all(node, c)]
                return self._through(node, {column: column for column in shared}, terms)
            case Sort() | Unnest():
                return self._through(node, {c: c for c in node.input.columns}, terms)
            case Join():
                return self._join(node, terms)
            case SetOp(kind=SetKind.UNION):
                return self._union(node, terms)
            case With():
                return self._with(node, terms)
            case CteRef():
                self._reads.setdefault(node.id, []).append((node, terms))
        return where(map_inputs(node, lambda source: self.push(source, [])), dict.fromkeys(terms))

    def _through(self, node: Node, definitions: Mapping[Column, Expr], terms: Terms) -> Node:
        read = columns_in(*terms)
        usable = {c: definitions[c] for c in read if c in definitions}
        usable = {column: expr for column, expr in usable.items() if _is_copyable(expr)}
        # An aggregate without keys makes a row out of none, so even a constant stays above it.
        stops_all = isinstance(node, Aggregate) and not definitions
        below: Terms = []
        above: Terms = []
        if stops_all:
            above = terms
        elif len(usable) == len(read):
            below = terms  # which spares a walk over each
        else:
            below, above = _split(terms, usable.keys())
        if any(column is not expr for column, expr in usable.items()):
            below = filter_terms(all_of(restated(below, usable)))
        source = self.push(node.inputs[0], below)
        if is_empty(source) and not stops_all:
            return _nothing(node)
        return where(node.with_inputs((source,)), dict.fromkeys(above))

    def _union(self, node: SetOp, terms: Terms) -> Node:
        branches = []
        for branch in node.branches:
            renamed = dict(zip(node.outputs, branch.columns, strict=True))
            branches.append(self.push(branch, [substitute(term, renamed) for term in terms]))
        kept = tuple(branch for branch in branches if not is_empty(branch))
        if len(kept) == 1 and not node.distinct:
            return Project(kept[0], tuple(zip(node.outputs, kept[0].columns, strict=True)))
        return node.with_inputs(kept) if kept else _nothing(node)

    def _with(self, node: With, terms: Terms) -> Node:
        body = self.push(node.body, terms)
        reads = self._reads.pop(node.id, [])
        if not reads:
            return body
        columns = node.definition.columns
        wanted = any_of(
            substitute(all_of(tests), {column: columns[i] for column, i in read.fields})
            for read, tests in reads
        )
        # Rows that no use wants need not be computed.
        shared = implied(simplified(wanted), node.definition.column_set)
        definition = self.push(node.definition, filter_terms(shared) if shared else [])
        return node.with_inputs((definition, body))

    def _join(self, join: Join, terms: Terms) -> Node:
        kind, left, right = _strongest(join, terms)
        own = filter_terms(join.condition)
        if kind is JoinKind.LEFT and any(_keeps_unmatched(term, right, own) for term in terms):
            nulls = [(column, Literal(None, column.type)) for column in right.columns]
            twin, twins = copy_plan(right)
            unmatched = Join(JoinKind.ANTI, left, twin, substitute(join.condition, twins))
            return self.push(select(extend(unmatched, nulls), join.columns), terms)
        if kind is JoinKind.INNER:
            own, terms = own + terms, []
            own += transferred(own, own)
        to_left: Terms = []
        to_right: Terms = []
        if kind is JoinKind.FULL:
            to_left, to_right, terms = _split_by_merged_keys(terms, own, left, right)
        else:
            to_left, terms = _split(terms, left.column_set)
            if kind in (JoinKind.INNER, JoinKind.SEMI):
                matching, own = _split(own, left.column_set)
                to_left += matching
            to_right, own = _split(own, right.column_set)
            if kind is not JoinKind.INNER:
                to_right += _split(transferred(to_left, own), right.column_set)[0]
        left, right = self.push(left, to_left), self.push(right, to_right)
        needs_match = kind in (JoinKind.INNER, JoinKind.SEMI)
        if (is_empty(left) and kind is not JoinKind.FULL) or (needs_match and is_empty(right)):
            return _nothing(join)
        joined = Join(kind, left, right, all_of(dict.fromkeys(own)))
        return select(where(joined, dict.fromkeys(terms)), join.columns)


def _split_by_merged_keys(
    terms: Terms, condition: Terms, left: Node, right: Node
) -> tuple[Terms, Terms, Terms]:
    """What each side of a full join can test, and the rest.

    Where it joins on `a = b`, a test of `coalesce(a, b)` treats a row and its matches alike.
    """
    to_left: Terms = []
    to_right: Terms = []
    for a, b in equi_keys(condition, left, right)[0]:
        if isinstance(a, Column) and isinstance(b, Column) and a.type == b.type:
            key = a.fresh()
            restated = {term: _with_merged(term, {a, b}, key) for term in terms}
            for term, test in restated.items():
                if columns_in(test) == {key} and groups_exactly(key) and cannot_fail(test):
                    to_left.append(substitute(test, {key: a}))
                    to_right.append(substitute(test, {key: b}))
                    terms = [other for other in terms if other != term]
    return to_left, to_right, terms


def _with_merged(expr: Expr, pair: Set[Column], key: Column) -> Expr:
    """The expression with `key` in place of each coalesce of the pair."""
    match expr:
        case Call("coalesce", (a, b)) if {a, b} == pair:
            return key
        case Call("case", (Call("is_not_null", (a,)), same, b)) if a == same and {a, b} == pair:
            return key
        case Call("case", (Call("is_null", (a,)), b, same)) if a == same and {a, b} == pair:
            return key
    return map_children(expr, lambda part: _with_merged(part, pair, key))


def _keeps_unmatched(term: Expr, right: Node, condition: Terms) -> bool:
    """Whether the term asks for NULL in a column of `right` that no matching row has NULL in."""
    match term:
        case Call("is_null", (Column() as column,)) if column in right.column_set:
            return any(rejects_nulls(part, {column}) for part in condition)
    return False


def _partitions_all(window: Window, column: Column) -> bool:
    return all(column in call.partition_by for _, call in window.calls)


def _strongest(join: Join, terms: Terms) -> tuple[JoinKind, Node, Node]:
    """The join without the padding by NULLs that `terms` would throw away."""
    kind, left, right = join.kind, join.left, join.right
    if kind not in (JoinKind.LEFT, JoinKind.FULL):
        return kind, left, right
    needs_left = any(rejects_nulls(term, left.column_set) for term in terms)
    needs_right = any(rejects_nulls(term, right.column_set) for term in terms)
    if needs_right:
        inner = kind is JoinKind.LEFT or needs_left
        return (JoinKind.INNER, left, right) if inner else (JoinKind.LEFT, right, left)
    return JoinKind.LEFT if needs_left else kind, left, right
