"""Guesses at how many rows a plan gives, from row counts and bounds. They steer cost alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

from nunatak_sql.optimize.facts import Facts, equi_keys
from nunatak_sql.optimize.spatial_terms import closeness
from nunatak_sql.plan.expressions import Call, Cast, Column, Expr, Literal, columns_in, conjuncts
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
    SetOp,
    Unnest,
    Values,
    With,
)
from nunatak_sql.records import record
from nunatak_sql.tables import EstimatedTable
from nunatak_sql.types import Kind

_UNKNOWN_ROWS = 1e6
_LIST_LENGTH = 5.0
_EQUAL = 0.05  # the share of rows that equal a constant, where the number of values is unknown
_RANGE = 0.33
_OTHER = 0.5
_MANY_PAIRS = 1e8
_MANY_MATCHES = 1000
_LEAST_KEPT = 0.1  # by an anti join


@record(slots=True)
class Spread:
    """How a column's values are spread."""

    domain: float  # how many values it draws on; a filter on another column leaves this alone
    distinct: float  # how many of those are present
    origin: Node  # where the values come from
    is_measured: bool = True  # False where `domain` is only the number of rows
    lower: float | None = None
    upper: float | None = None
    nulls: float = 0.0


def _number(value: Any) -> float | None:
    if isinstance(value, int | float | Decimal) and math.isfinite(value):
        return float(value)
    return None


class Estimator:
    def __init__(self) -> None:
        self._rows: dict[Node, float] = {}
        self._spreads: dict[tuple[Node, int], Spread] = {}
        self._ctes: dict[int, Node] = {}
        self.facts = Facts()

    def define(self, id: int, definition: Node) -> None:
        self._ctes[id] = definition

    def rows(self, node: Node) -> float:
        if node not in self._rows:
            self._rows[node] = max(1.0, self._count(node))
        return self._rows[node]

    def spread(self, expr: Expr, *sources: Node) -> Spread:
        while isinstance(expr, Cast):
            expr = expr.arg
        if isinstance(expr, Column):
            node = next(source for source in sources if expr in source.column_set)
            if (node, expr.id) not in self._spreads:
                self._spreads[node, expr.id] = self._spread(node, expr)
            return self._spreads[node, expr.id]
        parts = [self.spread(column, *sources) for column in sorted(columns_in(expr), key=hash)]
        if not parts:
            return Spread(1, 1, sources[0])
        widest = max(parts, key=lambda part: part.domain)
        return Spread(widest.domain, widest.distinct, widest.origin, is_measured=False)

    def groups(self, keys: Iterable[Expr], source: Node) -> float:
        """The number of distinct combinations of `keys`."""
        by_origin: dict[Node, float] = {}
        for key in keys:
            spread = self.spread(key, source)
            by_origin[spread.origin] = by_origin.get(spread.origin, 1.0) * spread.distinct
        # Columns of one table combine in no more ways than it has rows.
        count = math.prod(min(n, self.rows(origin)) for origin, n in by_origin.items())
        return min(count, self.rows(source))

    def key_space(self, pairs: Sequence[tuple[Spread, Spread]]) -> float:
        """How many values a join's key draws on: one pair of rows in so many matches."""
        domains = [max(a.domain, b.domain) for a, b in pairs]
        if len(domains) < 2:
            return max(domains, default=1.0)
        # The parts of a compound key are rarely independent.
        largest = max(self.unfiltered_rows(s.origin) for pair in pairs for s in pair)
        return max(*domains, min(math.prod(domains), largest))

    def unfiltered_rows(self, node: Node) -> float:
        if isinstance(node, Scan):
            rows = node.table.max_rows()
            if rows is None and isinstance(node.table, EstimatedTable):
                rows = node.table.estimated_rows()
            return _UNKNOWN_ROWS if rows is None else max(rows, 1)
        return self.rows(node)

    def match_rate(self, pairs: Sequence[tuple[Expr, Expr]], left: Node, right: Node) -> float:
        """The share of left rows whose key occurs on the right."""
        space = self.key_space([(self.spread(a, left), self.spread(b, right)) for a, b in pairs])
        return min(1.0, self.groups([b for _, b in pairs], right) / space)

    def kept_by_filter_join(self, join: Join) -> float:
        """The share of its left rows that a semi or anti join keeps."""
        pairs, rest = join_keys(join)
        rate = self.match_rate(pairs, join.left, join.right) * (_OTHER if rest else 1.0)
        return rate if join.kind is JoinKind.SEMI else max(_LEAST_KEPT, 1.0 - rate)

    def matches_per_row(self, join: Join) -> float:
        """The number of right rows that one left row meets."""
        pairs, rest = join_keys(join)
        spreads = [(self.spread(a, join.left), self.spread(b, join.right)) for a, b in pairs]
        kept = self.selectivity(rest, join.left, join.right)
        return self.rows(join.right) * kept / self.key_space(spreads)

    def may_explode(self, join: Join) -> bool:
        """Whether each of many rows might meet very many others."""
        left, right = map(self.rows, join.inputs)
        if left * right < _MANY_PAIRS or min(left, right) < _MANY_MATCHES:
            return False
        pairs = join_keys(join)[0]
        spreads = [(self.spread(a, join.left), self.spread(b, join.right)) for a, b in pairs]
        measured = [pair for pair in spreads if any(spread.is_measured for spread in pair)]
        return min(left, right) / self.key_space(measured) > _MANY_MATCHES

    def selectivity(self, terms: Iterable[Expr], *sources: Node) -> float:
        return _selectivity(terms, lambda expr: self.spread(expr, *sources))

    def _count(self, node: Node) -> float:
        match node:
            case Scan():
                kept = _selectivity(conjuncts(node.filter), lambda e: self._stored(node, e))
                return self.unfiltered_rows(node) * kept
            case Values() | Range():
                return self.facts.max_rows(node) or 0
            case CteRef():
                return self.rows(self._ctes[node.id]) if node.id in self._ctes else _UNKNOWN_ROWS
            case With():
                self.define(node.id, node.definition)
                return self.rows(node.body)
            case Recursion():
                self.define(node.id, node.anchor)
                return self.rows(node.anchor) * _LIST_LENGTH
            case Filter():
                return self.rows(node.input) * self.selectivity(
                    conjuncts(node.condition), node.input
                )
            case Limit() if node.count is not None:
                return min(node.count, self.rows(node.input))
            case Unnest():
                return self.rows(node.input) * _LIST_LENGTH
            case Aggregate():
                sets = node.grouping_sets or (range(len(node.keys)),)
                return sum(self.groups([node.keys[i][1] for i in s], node.input) for s in sets)
            case Join(kind=JoinKind.SEMI | JoinKind.ANTI):
                return self.rows(node.left) * self.kept_by_filter_join(node)
            case Join():
                left = self.rows(node.left)
                matches = left * self.matches_per_row(node)
                if node.kind is JoinKind.FULL:
                    return max(matches, left, self.rows(node.right))
                return max(matches, left) if node.kind is JoinKind.LEFT else matches
        return sum(map(self.rows, node.inputs))

    def _stored(self, scan: Scan, expr: Expr) -> Spread:
        """The spread in the table, before the scan's filter."""
        rows = self.unfiltered_rows(scan)
        while isinstance(expr, Cast) and expr.arg.type.is_numeric and expr.type.is_numeric:
            expr = expr.arg
        if not isinstance(expr, Column):
            return Spread(rows, rows, scan, is_measured=False)
        known = scan.table.column_statistics(dict(scan.fields)[expr])
        lower, upper = _number(known.lower), _number(known.upper)
        values = known.distinct
        is_discrete = expr.type.is_integer or expr.type.kind in (Kind.DATE, Kind.BOOLEAN)
        if values is None and is_discrete and lower is not None and upper is not None:
            values = upper - lower + 1
        count = max(1.0, min(rows, rows if values is None else values))
        return Spread(
            count, count, scan, values is not None, lower, upper, known.null_fraction or 0
        )

    def _spread(self, node: Node, column: Column) -> Spread:
        rows = self.rows(node)
        found: Spread | None = None
        match node:
            case Scan():
                found = _narrowed(self._stored(node, column), column, node.filter)
            case Filter():
                found = _narrowed(self.spread(column, node.input), column, node.condition)
            case Project():
                found = self.spread(node.definitions[column], node.input)
            case Aggregate():
                key = dict(node.keys).get(column)
                found = self.spread(key, node.input) if key else None
            case CteRef() if node.id in self._ctes:
                definition = self._ctes[node.id]
                found = self.spread(definition.columns[dict(node.fields)[column]], definition)
            case SetOp():
                position = node.outputs.index(column)
                parts = [self.spread(branch.columns[position], branch) for branch in node.branches]
                domain = max(len(parts), *(part.domain for part in parts))
                distinct = min(domain, sum(part.distinct for part in parts))
                found = Spread(domain, distinct, node, all(part.is_measured for part in parts))
            case With():
                found = self.spread(column, node.body)
            case Range():
                low, high = sorted((node.start, node.stop))
                found = Spread(rows, rows, node, True, low, high)
            case _ if any(column in source.column_set for source in node.inputs):
                found = self.spread(column, *node.inputs)
        if found is None:
            return Spread(rows, rows, node, is_measured=False)
        return found if found.distinct <= rows else _with_counts(found, found.domain, rows)


def join_keys(join: Join) -> tuple[list[tuple[Expr, Expr]], list[Expr]]:
    """The pairs that a join equates, null-safely or not, and its other terms."""
    pairs, rest = equi_keys(conjuncts(join.condition), join.left, join.right)
    null_safe, rest = equi_keys(rest, join.left, join.right, "is_not_distinct_from")
    return pairs + null_safe, rest


def _with_counts(spread: Spread, domain: float, distinct: float) -> Spread:
    return Spread(
        domain,
        distinct,
        spread.origin,
        spread.is_measured,
        spread.lower,
        spread.upper,
        spread.nulls,
    )


def _narrowed(spread: Spread, column: Column, condition: Expr) -> Spread:
    own = [term for term in conjuncts(condition) if columns_in(term) == {column}]
    if not own:
        return spread
    for term in own:
        match term:
            case Call("=" | "in", (Column(), *items)):
                return _with_counts(spread, spread.domain, min(spread.distinct, len(items)))
    left = max(1.0, spread.distinct * _selectivity(own, lambda _: spread))
    return _with_counts(spread, spread.domain, left)


def _selectivity(terms: Iterable[Expr], spread_of: Callable[[Expr], Spread]) -> float:
    kept = 1.0
    ranges: dict[Expr, list[float]] = {}  # the share of values below each end
    for term in terms:
        match term:
            case _ if close := closeness(term):
                # Each of the more numerous shapes is taken to meet one of the others.
                kept /= max(2.0, min(spread_of(shape).domain for shape in close.shapes))
            case Call("<" | "<=" | ">" | ">=" as test, (value, Literal(constant))):
                below = _share_below(spread_of(value), _number(constant), test in ("<=", ">"))
                if below is None:
                    kept *= _RANGE
                    continue
                ends = ranges.setdefault(value, [0.0, 1.0])
                if test[0] == "<":
                    ends[1] = min(ends[1], below)
                else:
                    ends[0] = max(ends[0], below)
            case _:
                kept *= _term_selectivity(term, spread_of)
    return kept * math.prod(max(0.0, high - low) for low, high in ranges.values())


def _share_below(spread: Spread, value: float | None, inclusive: bool) -> float | None:
    if value is None or spread.lower is None or spread.upper is None:
        return None
    step = (spread.upper - spread.lower) / max(1.0, spread.domain - 1) or 1.0
    share = (value + step * inclusive - spread.lower) / (spread.upper + step - spread.lower or 1.0)
    return min(1.0, max(0.0, share))


def _term_selectivity(term: Expr, spread_of: Callable[[Expr], Spread]) -> float:
    match term:
        case Call("and", args):
            return _selectivity(args, spread_of)
        case Call("or", args):
            return 1.0 - math.prod(1.0 - _selectivity([arg], spread_of) for arg in args)
        case Call("not", args):
            return max(_LEAST_KEPT, 1.0 - _selectivity(args, spread_of))
        case Call("=" | "in" | "is_not_distinct_from", (value, *items)):
            spread = spread_of(value)
            if not isinstance(items[0], Literal):
                return _EQUAL
            one = 1.0 / spread.domain if spread.is_measured else max(_EQUAL, 1.0 / spread.domain)
            return min(1.0 if spread.is_measured else _OTHER, one * len(items))
        case Call("is_null", (value,)):
            return spread_of(value).nulls or _EQUAL
        case Call("is_not_null", (value,)):
            return 1.0 - spread_of(value).nulls
        case Call("<>" | "is_distinct_from"):
            return 1.0 - _EQUAL
        case Call("like" | "ilike" | "starts_with" | "contains"):
            return 2 * _EQUAL
        case Call("<" | "<=" | ">" | ">="):
            return _RANGE
    return _OTHER
