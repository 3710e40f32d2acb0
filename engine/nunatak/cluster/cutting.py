"""Cut a stage's chosen plan into fragments. Estimates choose the way, and never the answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from nunatak.cluster.cut_aggregates import cut_aggregate
from nunatak.cluster.cut_joins import cut_join
from nunatak.cluster.fragments import CutOptions, Graph, Local
from nunatak.cluster.narrowing import narrowed
from nunatak.cluster.parts import Exchanges, Part, Partitioning, hash_keys, renamed
from nunatak_sql.errors import InternalError
from nunatak_sql.optimize.estimates import Estimator
from nunatak_sql.plan.expressions import TRUE, Column, Expr, Literal, WindowCall, is_volatile
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    Limit,
    Node,
    Project,
    Range,
    Scan,
    SetKind,
    SetOp,
    Sort,
    Unnest,
    Values,
    Window,
    extend,
    select,
    walk_plan,
)
from nunatak_sql.tables import Table
from nunatak_sql.types import INTEGER


def cut(
    plan: Node,
    options: CutOptions,
    can_share: Callable[[Table], bool],
    can_ship: Callable[[Table], bool] = lambda _: True,
    stays_spread: bool = False,
    rows_after_pruning: Callable[[Scan], int | None] = lambda _: None,
    is_on_workers: Callable[[Table], bool] = lambda _: False,
) -> Graph | Local:
    """The plan's fragments, or why it should run on the driver. It must hold no CTE.

    Workers can read a table that passes `can_ship`, and a share each of one that passes
    `can_share`. One that `is_on_workers` stays there, however few of its rows are wanted. With
    `stays_spread`, a last Sort orders only the rows of each task.
    """
    exchanges = Exchanges(options)
    leaves = [node for node in walk_plan(plan) if isinstance(node, Scan | Range)]
    sizes = {leaf: _rows_read(leaf, exchanges.estimator) for leaf in leaves}
    if sum(sizes.values()) >= options.least_rows:  # so that a small query is not pruned twice
        for leaf in leaves:
            if isinstance(leaf, Scan) and (pruned := rows_after_pruning(leaf)) is not None:
                sizes[leaf] = min(sizes[leaf], max(1, pruned))
    remote = {leaf for leaf in leaves if isinstance(leaf, Scan) and is_on_workers(leaf.table)}
    if (total := sum(sizes.values())) < options.least_rows and not remote:
        return Local(f"it reads about {total:,.0f} rows, which is too few to gain")
    for leaf in leaves:
        if isinstance(leaf, Scan) and not can_ship(leaf.table):
            return Local(f"only the driver can read {leaf.table.name}")
    large = {
        leaf
        for leaf, rows in sizes.items()
        if (rows > options.small_rows or leaf in remote)
        and (isinstance(leaf, Range) or can_share(leaf.table))
    }
    if not large:
        return Local("it reads no large table that tasks can share")
    if options.ways == 1:
        return Graph((exchanges.end(Part(plan, exchanges.estimator.rows(plan))),))
    cutter = _Cutter(exchanges, large)
    exchanges.end(cutter.spread_result(plan) if stays_spread else cutter.part(plan))
    return Graph(narrowed(exchanges.fragments))


def share_of_range(node: Range, task: int, tasks: int) -> Range:
    """One task's stretch of the numbers.

    >>> share = share_of_range(Range(Column.new("i", INTEGER), 10, 0, -3), 1, 2)
    >>> list(range(share.start, share.stop, share.step))
    [4, 1]
    """
    count = max(0, -((node.start - node.stop) // node.step))
    first, end = count * task // tasks, count * (task + 1) // tasks
    if first == end:
        return replace(node, stop=node.start)
    # The number after the last may not fit in 64 bits.
    stop = node.stop if end == count else node.start + end * node.step
    return replace(node, start=node.start + first * node.step, stop=stop)


def _rows_read(leaf: Scan | Range, estimator: Estimator) -> float:
    rows = estimator.unfiltered_rows(leaf)
    if isinstance(leaf, Scan) and leaf.limit is not None and leaf.filter == TRUE:
        return min(rows, max(1, leaf.limit))
    return rows


class _Cutter:
    def __init__(self, exchanges: Exchanges, large: set[Scan | Range]) -> None:
        self._exchanges = exchanges
        self._large = large
        self._rows = exchanges.estimator.rows

    def spread_result(self, node: Node) -> Part:
        if isinstance(node, Project | Sort):
            return self.spread_result(node.input).then(node)
        return self.part(node)

    def part(self, node: Node, enough: int | None = None) -> Part:
        """The node's rows, of which only the first `enough` are wanted."""
        match node:
            case Scan() | Range() if node in self._large:
                own = replace(node)  # the same object may be read whole elsewhere
                return Part(own, self._rows(node), True, (own,))
            case Scan() | Range() | Values():
                return Part(node, self._rows(node))
            case Project():
                part = self.part(node.input, enough)
                return replace(part.then(node), partitioning=renamed(part.partitioning, node.items))
            case Filter() | Unnest():
                return replace(self.part(node.input).then(node), rows=self._rows(node))
            case Join():
                return cut_join(node, self.part(node.left), self.part(node.right), self._exchanges)
            case Aggregate(grouping_sets=None):
                return cut_aggregate(node, self.part(node.input), self._exchanges)
            case Window():
                return self._window(node)
            case Sort():
                return self._sort(node, enough)
            case Limit():
                return self._limit(node)
            case SetOp(kind=SetKind.UNION, distinct=False):
                return self._union(node)
        raise InternalError(f"A plan with {type(node).__name__} cannot be cut into fragments.")

    def _first(self, part: Part, count: int) -> Part:
        """Each task's first rows, in one task."""
        rows = min(part.rows, count * self._exchanges.options.ways)
        return self._exchanges.gathered(replace(part, plan=Limit(part.plan, count), rows=rows))

    def _limit(self, node: Limit) -> Part:
        enough = None if node.count is None else node.offset + node.count
        part = self.part(node.input, enough)
        if part.is_spread and enough is not None:
            part = self._first(part, enough)
        return replace(self._exchanges.gathered(part).then(node), rows=self._rows(node))

    def _sort(self, node: Sort, enough: int | None) -> Part:
        """In one task, which then runs all that can see the order."""
        part = self.part(node.input)
        if not part.is_spread or enough is None:
            return self._exchanges.gathered(part).then(node)
        drawn: list[tuple[Column, Expr]] = []

        def drawn_once(key: Expr) -> Expr:
            if not is_volatile(key):
                return key
            drawn.append((Column.new("order", key.type), key))
            return drawn[-1][0]

        sort = node.map_expressions(drawn_once)
        part = replace(part, plan=extend(part.plan, drawn))
        part = self._first(part.then(sort), enough).then(sort)
        return replace(part, plan=select(part.plan, node.columns))

    def _window(self, node: Window) -> Part:
        """The calls that share a key run together, and those without any come last."""
        part, pending = self.part(node.input), list(node.calls)
        while pending:
            calls = [c for c in pending if not part.is_spread or part.keys_among(c[1].partition_by)]
            if calls:
                part = part.then(Window(part.plan, tuple(calls)))
                pending = [call for call in pending if call not in calls]
            else:
                part = self._exchanges.grouped(part, _common_keys([w for _, w in pending]))
        return replace(part, plan=select(part.plan, node.columns))

    def _union(self, node: SetOp) -> Part:
        parts = [self.part(branch) for branch in node.branches]
        is_spread = any(part.is_spread for part in parts)
        if is_spread:
            parts = [part if part.is_spread else self._scattered(part) for part in parts]
        plan = node.with_inputs(tuple(part.plan for part in parts))
        shared = tuple(leaf for part in parts for leaf in part.shared)
        return Part(plan, self._rows(node), is_spread, shared, _alike(node, parts))

    def _scattered(self, part: Part) -> Part:
        """Each row in one task, whichever."""
        keys = hash_keys(part.plan.columns) or [Literal(0, INTEGER)]
        return self._exchanges.partitioned(part, keys)


def _common_keys(windows: Sequence[WindowCall]) -> list[Expr]:
    """Keys that as many of the windows as is easily found all partition by."""
    common: list[Expr] = []
    for window in windows:
        own = hash_keys(window.partition_by)
        common = [key for key in common if key in own] or common or own
    return common


def _alike(node: SetOp, parts: Sequence[Part]) -> Partitioning:
    """The partitioning that every branch of a union has."""
    found = [
        renamed(part.partitioning, list(zip(node.outputs, part.plan.columns, strict=True)))
        for part in parts
    ]
    if len(set(map(len, found))) > 1:
        return ()
    common = tuple(frozenset.intersection(*keys) for keys in zip(*found, strict=True))
    return common if all(common) else ()
