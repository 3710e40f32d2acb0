"""Where the rows of a plan's part are, and the exchanges that move them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from nunatak.cluster.fragments import CutOptions, Exchange, Fragment, is_hashable
from nunatak_sql.functions.resolve import ORDERLESS
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.optimize.order_joins import width
from nunatak_sql.plan.expressions import Call, Column, Expr, columns_in, is_volatile, walk
from nunatak_sql.plan.nodes import (
    Aggregate,
    Assignment,
    Limit,
    Node,
    Scan,
    Window,
    extend,
    scan_of,
    walk_plan,
)
from nunatak_sql.records import record
from nunatak_sql.tables import TableColumn

# For each key that the rows were hashed by, the expressions that equal it in every row.
Partitioning = tuple[frozenset[Expr], ...]

_WORD_BYTES = 8
_SAME_FOR_PEERS = frozenset({"rank", "dense_rank", "percent_rank", "cume_dist"})


@record(eq=False)
class Part:
    """The top of a fragment that is still growing. Unless `is_spread`, one task has all its rows.

    Spread rows have no order.
    """

    plan: Node
    rows: float  # a guess, for all tasks together
    is_spread: bool = False
    shared: tuple[Node, ...] = ()
    partitioning: Partitioning = ()

    def then(self, node: Node) -> Part:
        """With a node on top that each task runs on its own rows."""
        return replace(self, plan=node.with_inputs((self.plan,)))

    def keys_among(self, exprs: Sequence[Expr]) -> list[int]:
        """Where the partitioning's keys are in `exprs`; nothing unless all of them are."""
        found = [[i for i, e in enumerate(exprs) if e in same] for same in self.partitioning]
        return [positions[0] for positions in found] if all(found) else []


class Exchanges:
    """Ends fragments, and keeps them."""

    def __init__(self, options: CutOptions) -> None:
        self.options = options
        self.estimator = Estimator()
        self.fragments: list[Fragment] = []
        self.optional: set[Node] = set()  # partial aggregates that may not pay

    def end(self, part: Part, keys: tuple[Column, ...] = ()) -> Fragment:
        ways = self.options.ways
        fragment = Fragment(
            len(self.fragments) + 1,
            part.plan,
            ways if part.is_spread else 1,
            part.shared,
            keys,
            ways if keys else 1,
            not any(map(may_vary, walk_plan(part.plan))),
            part.rows / ways if keys and part.plan in self.optional else 0,
        )
        self.fragments.append(fragment)
        return fragment

    def gathered(self, part: Part) -> Part:
        return Part(self.whole(part), part.rows) if part.is_spread else part

    def whole(self, part: Part) -> Scan:
        """A scan that gives all the part's rows to each task. They are computed only once."""
        return _reader(self.end(part), part)

    def partitioned(self, part: Part, keys: Sequence[Expr]) -> Part:
        """The rows hashed by exactly these keys, in this order."""
        if len(keys) == len(part.partitioning) and all(
            key in same for key, same in zip(keys, part.partitioning, strict=True)
        ):
            return part
        computed = {key: Column.new("key", key.type) for key in keys if not isinstance(key, Column)}
        plan = extend(part.plan, [(column, key) for key, column in computed.items()])
        columns = tuple(key if isinstance(key, Column) else computed[key] for key in keys)
        scan = _reader(self.end(replace(part, plan=plan), columns), part)
        return Part(scan, part.rows, True, (), tuple(frozenset({key}) for key in keys))

    def grouped(self, part: Part, keys: Sequence[Expr]) -> Part:
        """The rows placed so that those with equal keys are in the same task."""
        if not part.is_spread or part.keys_among(keys):
            return part
        if (usable := hash_keys(keys)) and part.rows > self.options.small_rows:
            return self.partitioned(part, usable)
        return self.gathered(part)


def can_hash(key: Expr) -> bool:
    """Not if it is volatile, since the operator that it is meant for evaluates it again."""
    return is_hashable(key.type) and bool(columns_in(key)) and not is_volatile(key)


def hash_keys(keys: Iterable[Expr]) -> list[Expr]:
    """Rows that agree in all the keys agree in these."""
    return list(dict.fromkeys(filter(can_hash, keys)))


def renamed(partitioning: Partitioning, items: Sequence[Assignment]) -> Partitioning:
    """What still holds where the items are the only columns."""
    kept = tuple(frozenset[Expr](c for c, e in items if e in same) for same in partitioning)
    return kept if all(kept) else ()


def size_of(rows: float, node: Node) -> float:
    """About how many bytes so many of the node's rows take."""
    return rows * _WORD_BYTES * max(1, width(node.columns))


def _reader(source: Fragment, part: Part) -> Scan:
    columns = [TableColumn(column.name, column.type) for column in source.plan.columns]
    table = Exchange(source.number, columns, bool(source.keys), part.rows)
    return scan_of(table, part.plan.columns)


def may_vary(node: Node) -> bool:
    """Whether the node's rows can depend on chance, or on the order in which its input comes."""
    match node:
        case Limit():
            return True
        case Window() if any(w.call.function not in _SAME_FOR_PEERS for _, w in node.calls):
            return True
        case Aggregate() if any(
            call.function not in ORDERLESS or any(arg.type.is_floating for arg in call.args)
            for _, call in node.aggregates
        ):
            return True
    calls = (part for expr in node.expressions for part in walk(expr) if isinstance(part, Call))
    return any(call.volatile and call.function != "error" for call in calls)
