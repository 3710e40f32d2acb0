"""A plan as one DataFusion SELECT."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa

from nunatak.execution import workarounds
from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.held import HeldTable, lower_held
from nunatak.execution.scans.description import LoweredScan
from nunatak.execution.scans.lowering import lower_scan
from nunatak.execution.sql_rows import Order, Rows, name_of, names_of, order_columns
from nunatak.execution.stage import Stage
from nunatak_sql.arrow import to_array
from nunatak_sql.functions.resolve import ORDERLESS, resolve_aggregate
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.optimize.facts import equi_keys
from nunatak_sql.optimize.spatial_terms import join_closeness
from nunatak_sql.plan.expressions import (
    AggregateCall,
    Call,
    Column,
    FrameUnit,
    Literal,
    WindowCall,
    all_of,
    conjuncts,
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
    Range,
    Recursion,
    Scan,
    SetKind,
    SetOp,
    Sort,
    Unnest,
    Values,
    Window,
    With,
    one_row,
)
from nunatak_sql.types import BOOLEAN, INTERVAL

_ALL_ROWS = 2**62
_LONG_SCAN = 4_000_000  # rows
_BY_POSITION = frozenset({"row_number", "lag", "lead", "ntile"})
# DataFusion builds on its left side. Each kind, as spelt when our left side builds or our right.
_JOINS = {
    JoinKind.INNER: ("INNER", "INNER"),
    JoinKind.LEFT: ("LEFT", "RIGHT"),
    JoinKind.FULL: ("FULL", "FULL"),
    JoinKind.SEMI: ("LEFT SEMI", "RIGHT SEMI"),
    JoinKind.ANTI: ("LEFT ANTI", "RIGHT ANTI"),
}
_PADDED_SIDES = {JoinKind.LEFT: (1,), JoinKind.FULL: (0, 1)}


class Lowering:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._estimator = Estimator()
        self._facts = self._estimator.facts
        self._regrouped: set[Node] = set()
        self._varying: set[Node] = set()
        self.scans: dict[Node, LoweredScan] = {}

    def statement(self, plan: Node) -> str:
        source = plan.input if isinstance(plan, Project) and _only_picks(plan) else plan
        self._stage.is_bare_scan = isinstance(source, Scan)
        self._regrouped = set(workarounds.regrouped(plan))
        rows = self._lower(plan)
        text = rows.select(map(name_of, plan.columns)) + self._order_by(rows.order, plan)
        read = sum(scan.max_rows or 0 for scan in self.scans.values())
        if self._stage.expected_files and read >= _LONG_SCAN:
            self._stage.fit_batches_to_cache()
        return text

    def rehearse(self, plan: Node) -> None:
        """Lower a plan that still holds CTEs, for what that tells of its scans and functions."""
        self._lower(plan)

    def _writer(self, *sources: Node) -> ExpressionWriter:
        self._stage.facts = lambda column: self._facts.column(column, *sources)
        return ExpressionWriter(self._stage)

    def _lower(self, node: Node) -> Rows:
        match node:
            case Scan():
                return self._scan(node, node.columns)
            case Project(input=Scan() as scan) if _only_picks(node):
                return self._scan(scan, node.columns)
            case Values():
                return self._values(node)
            case Range():
                numbers = f"range({node.start}, {node.stop}, {node.step})"
                return Rows(f"(SELECT value AS {name_of(node.column)} FROM {numbers})")
            case With() | Recursion() | CteRef():
                return Rows(", ".join(self._lower(source).source for source in node.inputs))
            case Join():
                return self._join(node)
            case SetOp():
                return self._union(node)
            case Window():
                node = workarounds.with_plain_keys(node)
        assert isinstance(node, Filter | Project | Aggregate | Window | Unnest | Sort | Limit)
        rows = self._lower(node.input)
        writer = self._writer(node.input)
        if not isinstance(node, Filter) and workarounds.guard_volatile(node, self._stage):
            self._varying.add(node)
        match node:
            case Filter():
                rows = _closed(rows, node.input)
                test = writer.scalar(node.condition)
                return replace(rows, condition=workarounds.pinned(test, node.input, self._varying))
            case Project():
                if _only_picks(node):
                    return rows  # DataFusion drops unread columns by itself
                items = [_item(writer.scalar(expr), column) for column, expr in node.items]
                return rows.with_items(items)
            case Sort():
                order = tuple(replace(k, expr=Column.new("order", k.expr.type)) for k in node.keys)
                values = [writer.key(key.expr) for key in node.keys]
                items = names_of(node.columns) + list(map(_item, values, order_columns(order)))
                return Rows(f"({rows.select(items)})", "", order)
            case Limit():
                return self._limit(node, rows)
            case Window():
                count = self._facts.max_rows(node.input)
                calls = [
                    _item(writer.window(_in_order(w, rows.order), count), c) for c, w in node.calls
                ]
                return rows.with_items(names_of(node.input.columns) + calls)
            case Unnest():
                lists = [_item(f"unnest({writer.scalar(expr)})", c) for c, expr in node.lists]
                return Rows(f"({rows.select(names_of(node.input.columns) + lists)})")
        rows = self._aggregate(node, rows, writer)
        return workarounds.opaque(rows, node, self._stage) if node in self._regrouped else rows

    def _scan(self, scan: Scan, wanted: tuple[Column, ...]) -> Rows:
        self._writer(scan)
        if isinstance(scan.table, HeldTable):
            self.scans[scan] = lower_held(scan, self._stage)
        else:
            self.scans[scan] = lower_scan(scan, self._stage, wanted)
        return Rows(f"({self.scans[scan].sql})")

    def _order_by(self, order: Order, source: Node) -> str:
        terms = workarounds.sort_terms(order, self._writer(source))
        return f" ORDER BY {', '.join(terms)}" if order else ""

    def _values(self, node: Values) -> Rows:
        if len(node.rows) == 1:
            writer = self._writer()
            items = map(_item, map(writer.scalar, node.rows[0]), node.outputs)
            return Rows(f"(SELECT {', '.join(items) or 'true AS nothing'})")
        constant = [row for row in node.rows if all(isinstance(value, Literal) for value in row)]
        if len(constant) < len(node.rows):
            branches = [Values(tuple(c.fresh() for c in node.outputs), (row,)) for row in node.rows]
            return self._union(SetOp(SetKind.UNION, tuple(branches), node.outputs))
        arrays = [
            to_array([value.value for value in values if isinstance(value, Literal)], column.type)
            for column, *values in zip(node.outputs, *node.rows, strict=True)
        ]
        names = names_of(node.outputs) or ["nothing"]
        return Rows(self._stage.add_table(pa.table(arrays or [pa.nulls(len(node.rows))], names)))

    def _union(self, node: SetOp) -> Rows:
        selects = [
            self._lower(branch).select(map(_item, names_of(branch.columns), node.outputs))
            for branch in node.branches
        ]
        return Rows(f"({workarounds.union_of(selects, node, self._stage)})")

    def _side(self, node: Node) -> Rows:
        rows = self._lower(node)
        if node.columns:
            return _closed(rows, node)
        # The placeholders of two inputs without columns must not share a name.
        placeholder = f"true AS {self._stage.new_name('nothing')}"
        return Rows(f"({rows.select([placeholder])})")

    def _limit(self, node: Limit, rows: Rows) -> Rows:
        names = names_of((*node.columns, *order_columns(rows.order)))
        order = self._order_by(rows.order, node.input)
        offset = min(node.offset, _ALL_ROWS - 1)
        count = min(_ALL_ROWS if node.count is None else node.count, _ALL_ROWS)
        if workarounds.needs_numbering(node, rows.order):
            numbered = rows.select([*names, f"row_number() OVER ({order}) AS place"])
            kept = Rows(f"({numbered})", f"place > {offset} AND place <= {offset + count}")
            return Rows(f"({kept.select(names)})", "", rows.order)
        limit = "" if node.count is None else f" LIMIT {count}"
        return Rows(f"({rows.select(names)}{order}{limit} OFFSET {offset})", "", rows.order)

    def _join(self, join: Join) -> Rows:
        if close := join_closeness(join):
            from nunatak.execution.spatial_join.rewriting import indexed  # it loads Numba

            if plan := indexed(join, close, self._stage):
                return self._lower(plan)
        return self._plain_join(join)

    def _plain_join(self, join: Join) -> Rows:
        sides = list(map(self._side, join.inputs))
        for i in _PADDED_SIDES.get(join.kind, ()):
            sides[i] = workarounds.opaque(sides[i], join.inputs[i], self._stage)
        writer = self._writer(*join.inputs)
        pairs, rest = equi_keys(conjuncts(join.condition), join.left, join.right)
        null_safe, rest = equi_keys(rest, join.left, join.right, "is_not_distinct_from")
        for a, b in list(null_safe):
            if not all(self._facts.of(key, *join.inputs).may_be_null for key in (a, b)):
                null_safe.remove((a, b))
                pairs.append((a, b))
        workarounds.guard_join_keys((a for a, _ in pairs + null_safe), self._stage)
        tests = [f"{writer.key(a)} = {writer.key(b)}" for a, b in pairs]
        # Beside `=` keys, DataFusion would not hash on null-safe ones. So make them all null-safe.
        if null_safe:
            rest += [
                Call("is_not_null", (a,), BOOLEAN)
                for a, _ in pairs
                if self._facts.of(a, join.left).may_be_null
            ]
            tests = [
                f"({writer.key(a)} IS NOT DISTINCT FROM {writer.key(b)})"
                for a, b in pairs + null_safe
            ]
        if self._estimator.may_explode(join):
            # It comes first, since AND skips what follows a test that no pair passes.
            tests.append(self._stage.stop_check())
        tests += [f"({writer.join_condition(all_of(rest))})"] if rest else []
        build, probe = sides if join.build_left else reversed(sides)
        # In brackets of its own, a join's first input would be parsed twice, at every level.
        probed = join.right if join.build_left else join.left
        second = f"({probe.select(names_of(probed.columns))})" if probe.is_join else probe.source
        if not tests and join.kind is JoinKind.INNER:
            return Rows(f"{build.source} CROSS JOIN {second}", is_join=True)
        kind = _JOINS[join.kind][not join.build_left]
        condition = " AND ".join(tests) or "true"
        return Rows(f"{build.source} {kind} JOIN {second} ON {condition}", is_join=True)

    def _aggregate(self, node: Aggregate, rows: Rows, writer: ExpressionWriter) -> Rows:
        assert node.grouping_sets is None
        count = self._facts.max_rows(node.input)
        keys = [(column, writer.key(expr)) for column, expr in node.keys]
        names = [name_of(column) for column, _ in keys]
        if any(text != name_of(column) for column, text in keys):
            # Computed apart, keys cannot be mistaken for positions or for parts of an aggregate.
            names = [self._stage.new_name("key") for _ in keys]
            items = [f"{text} AS {name}" for (_, text), name in zip(keys, names, strict=True)]
            rows = rows.with_items(names_of(node.input.columns) + items)
        items = [_item(name, column) for name, (column, _) in zip(names, keys, strict=True)]
        for i, (column, expr) in enumerate(node.keys):
            if column.type == INTERVAL:  # it is grouped in a normal form, but shown as it came
                items[i] = _item(
                    writer.aggregate(resolve_aggregate("any_value", [expr]), count), column
                )
        for column, call in node.aggregates:
            items.append(_item(writer.aggregate(_ordered(call, rows.order), count), column))
        if not items:
            return self._values(one_row())
        if not names and "FILTER" in "".join(items):
            rows = workarounds.hiding_totals(rows, node.input, self._stage)
        return Rows(f"({rows.select(items)}{' GROUP BY ' * bool(names)}{', '.join(names)})")


def _only_picks(projection: Project) -> bool:
    return all(column == expr for column, expr in projection.items)


def _item(text: str, column: Column) -> str:
    name = name_of(column)
    return name if text == name else f"{text} AS {name}"


def _closed(rows: Rows, node: Node) -> Rows:
    """The rows with their condition tested."""
    return rows.with_items(names_of(node.columns)) if rows.condition else rows


def _ordered(call: AggregateCall, order: Order) -> AggregateCall:
    """An aggregate such as `list` sees a sorted subquery's rows in that order."""
    if not order or call.order_by or call.distinct or call.function in ORDERLESS:
        return call
    return replace(call, order_by=order)


def _in_order(window: WindowCall, order: Order) -> WindowCall:
    by_position = window.call.function in _BY_POSITION or window.frame.unit is FrameUnit.ROWS
    return replace(window, order_by=order) if by_position and not window.order_by else window
