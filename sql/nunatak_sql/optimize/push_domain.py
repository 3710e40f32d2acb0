"""Remove any correlation, by running a subquery once for all the distinct outer values.

This is the method of Neumann and Kemper, "Unnesting Arbitrary Queries" (2015). The outer values
are the domain. It is joined in where the correlation starts, and each operator above then works
on each of the domain's rows apart.
"""

from collections.abc import Sequence
from dataclasses import replace

from nunatak_sql.functions.resolve import call, resolve_aggregate, resolve_window
from nunatak_sql.plan.copying import copy_plan, fresh, outer_columns, reference, replace_columns
from nunatak_sql.plan.expressions import (
    AggregateCall,
    Column,
    Expr,
    Literal,
    SortKey,
    WindowCall,
    all_of,
    columns_in,
    predicate,
    substitute,
)
from nunatak_sql.plan.nodes import (
    Aggregate,
    Assignment,
    CteRef,
    Filter,
    Join,
    JoinKind,
    Limit,
    Node,
    Project,
    Recursion,
    SetKind,
    SetOp,
    Sort,
    Unary,
    Values,
    Window,
    With,
    extend,
    one_row,
    passed,
    select,
    walk_plan,
    where,
)
from nunatak_sql.types import BIGINT, INTEGER

Keys = tuple[Column, ...]
Pushed = tuple[Node, Keys]  # a plan, and its columns that say which outer values a row is for

_NULL_WHEN_EMPTY = frozenset({"sum", "avg", "min", "max", "any_value"})


def same_values(left: Sequence[Expr], right: Sequence[Expr]) -> list[Expr]:
    return [predicate("is_not_distinct_from", a, b) for a, b in zip(left, right, strict=True)]


def aggregate_for_each(
    rows: Node, aggregate: Aggregate, terms: Sequence[Expr]
) -> tuple[Node, tuple[Assignment, ...]]:
    """Join each row to the one group that `terms` match, or to the aggregates of no rows at all.

    Returns the join, and the expression over it for each of the aggregates' columns.
    """
    calls = tuple((column.fresh(), call) for column, call in aggregate.aggregates)
    unusual = {c: a for c, a in calls if a.function not in (*_NULL_WHEN_EMPTY, "count")}
    found = Column.new("found", BIGINT)
    marker = ((found, resolve_aggregate("count", [])),) if unusual else ()
    joined = Join(JoinKind.LEFT, rows, replace(aggregate, aggregates=calls + marker), all_of(terms))
    defaults: dict[Column, Column] = {}
    if unusual:
        totals = _over_no_rows(list(unusual.values()))
        defaults = dict(zip(unusual, totals.columns, strict=True))
        joined = Join(JoinKind.INNER, joined, totals)

    def value(column: Column, aggregate: AggregateCall) -> Expr:
        if column in defaults:
            return call("case", predicate("is_null", found), defaults[column], column)
        if aggregate.function == "count":
            return call("coalesce", column, Literal(0, column.type))
        return column

    originals = [column for column, _ in aggregate.aggregates]
    return joined, tuple(zip(originals, (value(*pair) for pair in calls), strict=True))


def _over_no_rows(calls: Sequence[AggregateCall]) -> Node:
    if not calls:
        return one_row()
    totals = Aggregate(one_row(), (), tuple((Column.new("empty", a.type), a) for a in calls))
    twins = {column: column.fresh() for column in columns_in(*totals.expressions)}
    return replace_columns(totals.with_inputs((Values(tuple(twins.values()), ()),)), twins)


class Domain:
    """The distinct values of `outer`, which the CTE `id` holds."""

    def __init__(self, id: int, outer: Keys) -> None:
        self._id = id
        self._outer = outer
        self._widths: dict[int, int] = {}  # of the CTEs that gained keys, without those

    def push(self, node: Node) -> Pushed:
        """The node's rows for each row of the domain."""
        if not self._is_correlated(node):
            rows, keys = self._read()
            is_unit = isinstance(node, Values) and node.rows == ((),)
            if is_unit:
                return rows, keys
            ordered, order = _expose_order(node)
            crossed = Join(JoinKind.INNER, ordered, rows)
            return select(Sort(crossed, order) if order else crossed, node.columns + keys), keys
        match node:
            case Join():
                return self._join(node)
            case Aggregate():
                return self._aggregate(node)
            case Limit():
                return self._limit(node)
            case Unary():
                return self._unary(node)
            case Values():
                each = [Project(one_row(), _assign(fresh(node.outputs), row)) for row in node.rows]
                return self.push(SetOp(SetKind.UNION, tuple(each), node.outputs))
            case SetOp():
                keys = fresh(self._outer)
                branches = tuple(map(self._keys_last, node.branches))
                return replace(node, branches=branches, outputs=node.outputs + keys), keys
            case With():
                definition = node.definition
                if self._is_correlated(definition):
                    self._widths[node.id] = len(definition.columns)
                    definition = self._keys_last(definition)
                body, keys = self.push(node.body)
                return replace(node, definition=definition, body=body), keys
            case Recursion():
                keys = fresh(self._outer)
                self._widths[node.id] = len(node.outputs)
                anchor, step = map(self._keys_last, node.inputs)
                return replace(node, anchor=anchor, step=step, outputs=node.outputs + keys), keys
        assert isinstance(node, CteRef)
        keys = fresh(self._outer)
        added = tuple((key, self._widths[node.id] + i) for i, key in enumerate(keys))
        return replace(node, fields=node.fields + added), keys

    def _is_correlated(self, plan: Node) -> bool:
        return any(
            (isinstance(node, CteRef) and node.id in self._widths)
            or not outer_columns(node).isdisjoint(self._outer)
            for node in walk_plan(plan)
        )

    def _read(self) -> Pushed:
        keys = fresh(self._outer)
        return reference(self._id, "domain", keys), keys

    def _bound(self, expr: Expr, keys: Keys) -> Expr:
        return substitute(expr, dict(zip(self._outer, keys, strict=True)))

    def _keys_last(self, node: Node) -> Node:
        pushed, keys = self.push(node)
        return select(pushed, node.columns + keys)

    def _unary(self, node: Unary) -> Pushed:
        source, keys = self.push(node.input)
        bound = node.with_inputs((source,)).map_expressions(lambda e: self._bound(e, keys))
        if isinstance(bound, Project):
            return Project(source, bound.items + passed(keys)), keys
        if isinstance(bound, Window):
            calls = [(c, replace(w, partition_by=keys + w.partition_by)) for c, w in bound.calls]
            return Window(source, tuple(calls)), keys
        return bound, keys

    def _join(self, join: Join) -> Pushed:
        kind = join.kind
        if kind is not JoinKind.FULL and not self._is_correlated(join.right):
            left, keys = self.push(join.left)
            return Join(kind, left, join.right, self._bound(join.condition, keys)), keys
        right, right_keys = self.push(join.right)
        if kind is JoinKind.INNER and not self._is_correlated(join.left):
            return Join(kind, join.left, right, self._bound(join.condition, right_keys)), right_keys
        left, keys = self.push(join.left)
        terms = [*same_values(keys, right_keys), self._bound(join.condition, keys)]
        joined = Join(kind, left, right, all_of(terms))
        if kind is not JoinKind.FULL:
            return joined, keys
        merged = fresh(keys)
        either = [call("coalesce", a, b) for a, b in zip(keys, right_keys, strict=True)]
        return extend(joined, _assign(merged, either)), merged

    def _aggregate(self, node: Aggregate) -> Pushed:
        source, inner = self.push(node.input)
        bound = node.with_inputs((source,)).map_expressions(lambda e: self._bound(e, inner))
        assert isinstance(bound, Aggregate)
        keys = fresh(inner)
        grouped = replace(bound, keys=bound.keys + _assign(keys, inner))
        if node.grouping_sets is not None:
            added = tuple(range(len(node.keys), len(grouped.keys)))
            sets = tuple(positions + added for positions in node.grouping_sets)
            return self._with_empty_sets(node, replace(grouped, grouping_sets=sets), keys)
        if node.keys:
            return grouped, keys
        rows, domain = self._read()
        joined, values = aggregate_for_each(rows, grouped, same_values(domain, keys))
        return Project(joined, values + passed(domain)), domain

    def _with_empty_sets(self, node: Aggregate, grouped: Aggregate, keys: Keys) -> Pushed:
        """An empty grouping set gives its row also to outer values that have no input."""
        empty = [i for i, positions in enumerate(node.grouping_sets or ()) if not positions]
        if not empty:
            return grouped, keys
        groups, _ = copy_plan(grouped)
        seen, seen_twins = copy_plan(grouped.input)
        inner = [substitute(e, seen_twins) for _, e in grouped.keys[len(node.keys) :]]
        rows, domain = self._read()
        missing = Join(JoinKind.ANTI, rows, seen, all_of(same_values(domain, inner)))
        totals = _over_no_rows([aggregate for _, aggregate in grouped.aggregates])
        index = Values((Column.new("set", INTEGER),), tuple((Literal(i, INTEGER),) for i in empty))
        values: list[Expr] = [Literal(None, column.type) for column, _ in node.keys]
        values += [*domain, *totals.columns]
        values += index.columns if node.set_index else ()
        crossed = Join(JoinKind.INNER, Join(JoinKind.INNER, missing, totals), index)
        padding = Project(crossed, _assign(fresh(grouped.columns), values))
        return SetOp(SetKind.UNION, (groups, padding), grouped.columns), keys

    def _limit(self, node: Limit) -> Pushed:
        ordered, order = _expose_order(node.input)
        source, keys = self.push(ordered)
        number = Column.new("row_number", BIGINT)
        order = tuple(key.map(lambda e: self._bound(e, keys)) for key in order)
        numbered = Window(
            source, ((number, WindowCall(resolve_window("row_number", []), keys, order)),)
        )
        terms: list[Expr] = (
            [predicate(">", number, Literal(node.offset, BIGINT))] if node.offset else []
        )
        if node.count is not None and node.offset + node.count < 2**63:
            terms.append(predicate("<=", number, Literal(node.offset + node.count, BIGINT)))
        kept = where(numbered, terms)
        # An aggregate such as `list` sees the rows in their order.
        return select(Sort(kept, order) if order else kept, node.columns + keys), keys


def _assign(columns: Sequence[Column], values: Sequence[Expr]) -> tuple[Assignment, ...]:
    return tuple(zip(columns, values, strict=True))


def _expose_order(node: Node) -> tuple[Node, tuple[SortKey, ...]]:
    """The node with extra columns that hold the keys which it is sorted by."""
    if isinstance(node, Sort):
        columns = [Column.new("order", key.expr.type) for key in node.keys]
        keyed = extend(node.input, _assign(columns, [key.expr for key in node.keys]))
        order = tuple(replace(k, expr=c) for k, c in zip(node.keys, columns, strict=True))
        return Sort(keyed, order), order
    if isinstance(node, Project | Filter | Limit):
        source, order = _expose_order(node.input)
        if isinstance(node, Project):
            added = [key.expr for key in order if isinstance(key.expr, Column)]
            return Project(source, node.items + passed(added)), order
        return node.with_inputs((source,)), order
    return node, ()
