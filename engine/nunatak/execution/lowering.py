"""A plan as one DataFusion SELECT, in which each column is called `c<id>`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import pyarrow as pa

from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.held import HeldTable, lower_held
from nunatak.execution.scans import LoweredScan, lower_scan
from nunatak.execution.stage import Stage
from nunatak_sql.arrow import to_array
from nunatak_sql.functions.resolve import resolve_aggregate
from nunatak_sql.limits import MAX_SORT_RUNS, check_limit
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.optimize.facts import equi_keys
from nunatak_sql.plan.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    FrameUnit,
    Literal,
    SortKey,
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
    extend,
    one_row,
    walk_plan,
)
from nunatak_sql.types import BOOLEAN, INTERVAL

_ALL_ROWS = 2**62
_PLAIN_KEYS = 32
_ORDERLESS = frozenset({"count", "sum", "avg", "min", "max", "bool_and", "bool_or"})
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

Order = tuple[SortKey, ...]


def name_of(column: Column) -> str:
    return f"c{column.id}"


@dataclass(frozen=True, slots=True)
class Rows:
    """Text for a FROM clause, and a condition still to be tested on it.

    `order` is a Sort's, over extra columns. It is spelt out where it matters, at a limit or at the
    top, since SQL lets a subquery's order be lost.
    """

    source: str
    condition: str = ""
    order: Order = ()
    is_join: bool = False  # so it cannot follow the word JOIN as it is

    def select(self, items: Iterable[str]) -> str:
        test = f" WHERE {self.condition}" if self.condition else ""
        return f"SELECT {', '.join(items) or 'true AS nothing'} FROM {self.source}{test}"


class Lowering:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._estimator = Estimator()
        self._facts = self._estimator.facts
        self._regrouped: set[Node] = set()
        self.scans: dict[Node, LoweredScan] = {}

    def statement(self, plan: Node) -> str:
        source = plan.input if isinstance(plan, Project) and _only_picks(plan) else plan
        self._stage.is_bare_scan = isinstance(source, Scan)
        self._regrouped = set(_regrouped(plan))
        rows = self._lower(plan)
        return rows.select(map(name_of, plan.columns)) + self._order_by(rows.order, plan)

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
                node = _with_plain_keys(node)
        assert isinstance(node, Filter | Project | Aggregate | Window | Unnest | Sort | Limit)
        rows = self._lower(node.input)
        writer = self._writer(node.input)
        match node:
            case Filter():
                rows = _closed(rows, node.input) if rows.condition else rows
                return replace(rows, condition=writer.scalar(node.condition))
            case Project():
                if _only_picks(node):
                    return rows  # DataFusion drops unread columns by itself
                items = [_item(writer.scalar(expr), column) for column, expr in node.items]
                return Rows(f"({rows.select(items + _names(_keys(rows.order)))})", "", rows.order)
            case Sort():
                order = tuple(replace(k, expr=Column.new("order", k.expr.type)) for k in node.keys)
                values = [writer.key(key.expr) for key in node.keys]
                items = _names(node.columns) + list(map(_item, values, _keys(order)))
                return Rows(f"({rows.select(items)})", "", order)
            case Limit():
                return self._limit(node, rows)
            case Window():
                count = self._facts.max_rows(node.input)
                calls = [
                    _item(writer.window(_in_order(w, rows.order), count), c) for c, w in node.calls
                ]
                items = _names((*node.input.columns, *_keys(rows.order))) + calls
                return Rows(f"({rows.select(items)})", "", rows.order)
            case Unnest():
                lists = [_item(f"unnest({writer.scalar(expr)})", c) for c, expr in node.lists]
                return Rows(f"({rows.select(_names(node.input.columns) + lists)})")
        rows = self._aggregate(node, rows, writer)
        return self._opaque(rows, node) if node in self._regrouped else rows

    def _scan(self, scan: Scan, wanted: tuple[Column, ...]) -> Rows:
        self._writer(scan)
        if isinstance(scan.table, HeldTable):
            self.scans[scan] = lower_held(scan, self._stage)
        else:
            self.scans[scan] = lower_scan(scan, self._stage, wanted)
        return Rows(f"({self.scans[scan].sql})")

    def _order_by(self, order: Order, source: Node) -> str:
        writer = self._writer(source)
        terms = map(writer.sort_key, order[:_PLAIN_KEYS])
        return f" ORDER BY {', '.join([*terms, *_packed(order, writer)])}" if order else ""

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
        names = _names(node.outputs) or ["nothing"]
        return Rows(self._stage.add_table(pa.table(arrays or [pa.nulls(len(node.rows))], names)))

    def _union(self, node: SetOp) -> Rows:
        selects = [
            self._lower(branch).select(map(_item, _names(branch.columns), node.outputs))
            for branch in node.branches
        ]
        # If a column were constant in each branch, DataFusion's top-N would leave it out.
        selects += [self._no_rows(node)] if node.outputs else []
        return Rows(f"({_balanced_union(selects)})")

    def _side(self, node: Node) -> Rows:
        rows = self._lower(node)
        if node.columns:
            return _closed(rows, node)
        # The placeholders of two inputs without columns must not share a name.
        placeholder = f"true AS {self._stage.new_name('nothing')}"
        return Rows(f"({rows.select([placeholder])})")

    def _opaque(self, rows: Rows, node: Node) -> Rows:
        """The rows in a union with none, which hides from DataFusion what it would misuse.

        It takes a constant column for one even after an outer join has added NULLs, and then
        leaves out sorts. It takes the keys of one aggregate for a key of the next, and then drops
        the other keys.
        """
        if not node.columns:
            return rows
        return Rows(f"({rows.select(_names(node.columns))} UNION ALL {self._no_rows(node)})")

    def _no_rows(self, node: Node) -> str:
        names = _names(node.columns)
        nothing = self._stage.add_table(pa.table(dict.fromkeys(names, pa.nulls(0))))
        return f"SELECT {', '.join(names)} FROM {nothing}"

    def _limit(self, node: Limit, rows: Rows) -> Rows:
        names = _names((*node.columns, *_keys(rows.order)))
        order = self._order_by(rows.order, node.input)
        offset = min(node.offset, _ALL_ROWS - 1)
        count = min(_ALL_ROWS if node.count is None else node.count, _ALL_ROWS)
        is_nested = len(rows.order) > _PLAIN_KEYS or any(k.expr.type.is_nested for k in rows.order)
        # DataFusion's top-N compares nested values otherwise than it sorts them, and it may drop
        # the sort under an OFFSET that has no LIMIT.
        if is_nested or (rows.order and node.count is None):
            numbered = rows.select([*names, f"row_number() OVER ({order}) AS place"])
            kept = Rows(f"({numbered})", f"place > {offset} AND place <= {offset + count}")
            return Rows(f"({kept.select(names)})", "", rows.order)
        limit = "" if node.count is None else f" LIMIT {count}"
        return Rows(f"({rows.select(names)}{order}{limit} OFFSET {offset})", "", rows.order)

    def _join(self, join: Join) -> Rows:
        sides = list(map(self._side, join.inputs))
        for i in _PADDED_SIDES.get(join.kind, ()):
            sides[i] = self._opaque(sides[i], join.inputs[i])
        writer = self._writer(*join.inputs)
        pairs, rest = equi_keys(conjuncts(join.condition), join.left, join.right)
        null_safe, rest = equi_keys(rest, join.left, join.right, "is_not_distinct_from")
        for a, b in list(null_safe):
            if not all(self._facts.of(key, *join.inputs).may_be_null for key in (a, b)):
                null_safe.remove((a, b))
                pairs.append((a, b))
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
        tests += [f"({writer.join_condition(all_of(rest))})"] if rest else []
        if self._estimator.may_explode(join):
            tests.append(self._stage.stop_check())
        build, probe = sides if join.build_left else reversed(sides)
        # In brackets of its own, a join's first input would be parsed twice, at every level.
        probed = join.right if join.build_left else join.left
        second = f"({probe.select(_names(probed.columns))})" if probe.is_join else probe.source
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
            rows = Rows(
                f"({rows.select(_names((*node.input.columns, *_keys(rows.order))) + items)})",
                order=rows.order,
            )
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
        if not names and "FILTER" in "".join(items) and _holds_total(node.input):
            # DataFusion would answer the inner total from statistics, and take that for this one.
            # It does not look past a join.
            unit = f"(SELECT true AS {self._stage.new_name('nothing')})"
            rows = replace(rows, source=f"({unit} CROSS JOIN {rows.source})")
        return Rows(f"({rows.select(items)}{' GROUP BY ' * bool(names)}{', '.join(names)})")


def _regrouped(node: Node, is_below_keys: bool = False) -> Iterator[Node]:
    """The aggregates with keys that have another such above them."""
    has_keys = isinstance(node, Aggregate) and bool(node.keys)
    if has_keys and is_below_keys:
        yield node
    for source in node.inputs:
        yield from _regrouped(source, is_below_keys or has_keys)


def _only_picks(projection: Project) -> bool:
    return all(column == expr for column, expr in projection.items)


def _holds_total(plan: Node) -> bool:
    return any(isinstance(node, Aggregate) and not node.keys for node in walk_plan(plan))


def _item(text: str, column: Column) -> str:
    name = name_of(column)
    return name if text == name else f"{text} AS {name}"


def _names(columns: Iterable[Column]) -> list[str]:
    return list(map(name_of, columns))


def _keys(order: Order) -> list[Column]:
    return [key.expr for key in order if isinstance(key.expr, Column)]


def _closed(rows: Rows, node: Node) -> Rows:
    """The rows with their condition tested."""
    if not rows.condition:
        return rows
    return Rows(f"({rows.select(_names((*node.columns, *_keys(rows.order))))})", "", rows.order)


def _packed(order: Order, writer: ExpressionWriter) -> list[str]:
    """The later keys of a long order, as few structs: DataFusion plans a sort in cubic time."""
    terms: list[str] = []
    for (descending, nulls_first, is_nested), keys in groupby(
        order[_PLAIN_KEYS:], lambda key: (key.descending, key.nulls_first, key.expr.type.is_nested)
    ):
        if is_nested:
            terms += map(writer.sort_key, keys)
        else:
            fields = ", ".join(_names(_keys(tuple(keys))))
            direction = "DESC" if descending else "ASC"
            terms.append(f"struct({fields}) {direction} NULLS {'FIRST' if nulls_first else 'LAST'}")
    check_limit(len(terms), MAX_SORT_RUNS, "changes of direction in ORDER BY")
    return terms


def _balanced_union(selects: list[str]) -> str:
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({_balanced_union(selects[:half])}) UNION ALL ({_balanced_union(selects[half:])})"


def _ordered(call: AggregateCall, order: Order) -> AggregateCall:
    """An aggregate such as `list` sees a sorted subquery's rows in that order."""
    if not order or call.order_by or call.distinct or call.function in _ORDERLESS:
        return call
    return replace(call, order_by=order)


def _with_plain_keys(node: Window) -> Window:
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


def _in_order(window: WindowCall, order: Order) -> WindowCall:
    by_position = window.call.function in _BY_POSITION or window.frame.unit is FrameUnit.ROWS
    return replace(window, order_by=order) if by_position and not window.order_by else window
