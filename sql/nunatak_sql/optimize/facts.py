"""What is sure about a plan's rows. Rewrites and overflow checks rely on it: no guesses."""

from collections.abc import Iterable, Sequence

from nunatak_sql.functions.ranges import aggregate_facts, value_facts
from nunatak_sql.plan.expressions import (
    TRUE,
    AggregateCall,
    Call,
    Column,
    Expr,
    columns_in,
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
    Scan,
    SetOp,
    Sort,
    Values,
    Window,
    With,
)
from nunatak_sql.tables import ColumnStatistics, KeyedTable

_UNKNOWN = ColumnStatistics()


class Facts:
    """Works facts out on demand, and remembers them."""

    def __init__(self) -> None:
        self._columns: dict[tuple[Node, int], ColumnStatistics] = {}
        self._rows: dict[Node, int | None] = {}

    def of(self, expr: Expr, *sources: Node) -> ColumnStatistics:
        """Bounds on an expression over the columns of `sources`."""
        return value_facts(expr, lambda column: self.column(column, *sources))

    def column(self, column: Column, *sources: Node) -> ColumnStatistics:
        for node in sources:
            if column in node.column_set:
                key = node, column.id
                if key not in self._columns:
                    self._columns[key] = self._derive(node, column)
                return self._columns[key]
        return _UNKNOWN

    def max_rows(self, node: Node) -> int | None:
        if node not in self._rows:
            self._rows[node] = self._count(node)
        return self._rows[node]

    def _derive(self, node: Node, column: Column) -> ColumnStatistics:
        match node:
            case Scan():
                return node.table.column_statistics(dict(node.fields)[column])
            case Range():
                low, high = sorted((node.start, node.stop))
                return ColumnStatistics(low, high, may_be_null=False)
            case Values():
                position = node.outputs.index(column)
                return _either([self.of(row[position]) for row in node.rows])
            case Project():
                return self.of(node.definitions[column], node.input)
            case Join():
                known = self.column(column, node.left, node.right)
                padded = node.kind is JoinKind.FULL or (
                    node.kind is JoinKind.LEFT and column in node.right.column_set
                )
                return _nullable(known) if padded else known
            case Aggregate():
                if key := dict(node.keys).get(column):
                    known = self.of(key, node.input)
                    return known if node.grouping_sets is None else _nullable(known)
                call = dict(node.aggregates).get(column)
                return self._aggregate(call, node.input) if call else _UNKNOWN
            case Window() if column not in node.input.column_set:
                return self._aggregate(dict(node.calls)[column].call, node.input)
            case SetOp():
                position = node.outputs.index(column)
                return _either([self.column(b.columns[position], b) for b in node.branches])
            case With():
                return self.column(column, node.body)
        return self.column(column, *node.inputs)

    def _aggregate(self, call: AggregateCall, source: Node) -> ColumnStatistics:
        rows = self.max_rows(source) if call.function not in ("min", "max") else None
        return aggregate_facts(call, lambda column: self.column(column, source), rows)

    def _count(self, node: Node) -> int | None:
        match node:
            case Scan():
                return node.table.max_rows()
            case Values():
                return len(node.rows)
            case Range():
                return max(0, -((node.start - node.stop) // node.step))
            case Project() | Filter() | Sort() | Window():
                return self.max_rows(node.input)
            case With():
                return self.max_rows(node.body)
            case Limit():
                limits = [n for n in (node.count, self.max_rows(node.input)) if n is not None]
                return min(limits, default=None)
            case Aggregate():
                if not node.keys and node.grouping_sets is None:
                    return 1
                rows = self.max_rows(node.input)
                if rows is None or node.grouping_sets is None:
                    return rows
                return max(rows, 1) * len(node.grouping_sets)
            case SetOp():
                counts = [self.max_rows(branch) for branch in node.branches]
                return None if None in counts else sum(n or 0 for n in counts)
            case Join():
                return self._join_count(node)
        return None

    def _join_count(self, join: Join) -> int | None:
        left, right = self.max_rows(join.left), self.max_rows(join.right)
        if join.kind in (JoinKind.SEMI, JoinKind.ANTI):
            return left
        if left is None or right is None:
            return None
        keys, _ = equi_keys(conjuncts(join.condition), join.left, join.right)
        matches = left * right
        if is_unique(join.right, [key for _, key in keys]):
            matches = min(matches, left)
        if is_unique(join.left, [key for key, _ in keys]):
            matches = min(matches, right)
        return matches if join.kind is JoinKind.INNER else matches + left + right


def _nullable(known: ColumnStatistics) -> ColumnStatistics:
    return ColumnStatistics(known.lower, known.upper)


def _either(choices: Sequence[ColumnStatistics]) -> ColumnStatistics:
    lows, highs = [c.lower for c in choices], [c.upper for c in choices]
    return ColumnStatistics(
        None if None in lows else min(lows, default=None),
        None if None in highs else max(highs, default=None),
        any(choice.may_be_null for choice in choices),
    )


def has_one_row(node: Node) -> bool:
    """Whether the node gives exactly one row."""
    match node:
        case Aggregate():
            return not node.keys and node.grouping_sets is None
        case Values():
            return len(node.rows) == 1
        case Project() | Sort() | Window():
            return has_one_row(node.input)
        case With():
            return has_one_row(node.body)
        case CteRef():
            return node.has_one_row
        case Join(kind=JoinKind.INNER):
            return node.condition == TRUE and all(map(has_one_row, node.inputs))
    return False


def is_unique(node: Node, keys: Iterable[Expr]) -> bool:
    """Whether no two rows agree on all of `keys`."""
    columns = {key for key in keys if isinstance(key, Column)}
    match node:
        case Aggregate():
            return node.grouping_sets is None and all(c in columns for c, _ in node.keys)
        case Project():
            return is_unique(node.input, [e for c, e in node.items if c in columns])
        case Limit() if node.count is not None and node.count <= 1:
            return True
        case Filter() | Sort() | Window() | Limit():
            return is_unique(node.input, columns)
        case Join() if node.kind in (JoinKind.SEMI, JoinKind.ANTI):
            return is_unique(node.left, columns)
        case With():
            return is_unique(node.body, columns)
        case Scan():
            table = node.table
            return isinstance(table, KeyedTable) and any(
                table.is_key(position) for column, position in node.fields if column in columns
            )
        case Range():
            return node.column in columns
    return has_one_row(node)


def equi_keys(
    terms: Iterable[Expr], left: Node, right: Node, operator: str = "="
) -> tuple[list[tuple[Expr, Expr]], list[Expr]]:
    """The terms that equate a value of `left` with one of `right`, as pairs; and the rest."""
    pairs: list[tuple[Expr, Expr]] = []
    rest: list[Expr] = []
    for term in terms:
        if isinstance(term, Call) and term.function == operator:
            a, b = term.args
            reads_a, reads_b = columns_in(a), columns_in(b)
            if reads_a and reads_b:
                if reads_a <= left.column_set and reads_b <= right.column_set:
                    pairs.append((a, b))
                    continue
                if reads_b <= left.column_set and reads_a <= right.column_set:
                    pairs.append((b, a))
                    continue
        rest.append(term)
    return pairs, rest
