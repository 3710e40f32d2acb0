"""Order joins by cost, and let the smaller side of each build the hash table."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

from nunatak_sql.optimize.estimates import Estimator, Spread, join_keys
from nunatak_sql.optimize.join_graph import JoinGraph, is_reorderable, join_graph, mask_of
from nunatak_sql.optimize.predicates import column_equality, equal_columns
from nunatak_sql.optimize.spatial_terms import closeness, join_closeness
from nunatak_sql.plan.expressions import Call, Column, Expr, all_of, predicate
from nunatak_sql.plan.nodes import Join, JoinKind, Node, Recursion, With, map_inputs, select, where
from nunatak_sql.stopping import checkpoint
from nunatak_sql.types import Kind

_EXHAUSTIVE = 7  # more relations than this are first joined greedily
# Costs of a row, where probing with one costs 1.
_BUILD = 3.0
_OUTPUT = 0.5
_PER_WORD = 0.15
_PAIR = 0.2  # for each pair of rows that a join without keys compares
_SMALL = 250_000  # rows
_MOST_DOUBT = 8


def order_joins(plan: Node) -> Node:
    estimator = Estimator()

    def order(node: Node) -> Node:
        if isinstance(node, With | Recursion):
            first = order(node.inputs[0])
            estimator.define(node.id, first)
            return node.with_inputs((first, order(node.inputs[1])))
        if is_reorderable(node):
            graph = join_graph(node)
            estimator.rows(node)
            for relation in graph.relations:
                relation.node = order(relation.node)
            return select(_Search(graph, estimator).best(), node.columns)
        node = map_inputs(node, order)
        if isinstance(node, Join):
            return replace(node, build_left=estimator.rows(node.left) < estimator.rows(node.right))
        return node

    return order(plan)


def width(columns: tuple[Column, ...]) -> float:
    """About how many machine words a row takes."""
    wide = (Kind.VARCHAR, Kind.BLOB, Kind.JSON)
    return sum(3 if c.type.kind in wide or c.type.is_nested else 1 for c in columns)


@dataclass(slots=True)
class _Tree:
    """One way to join a set of relations."""

    mask: int
    rows: float
    width: float
    cost: float = 0.0
    attached: int | None = None  # the position of a lone relation that must be a right side
    left: _Tree | None = None
    right: _Tree | None = None
    build_left: bool = False


@dataclass(slots=True)
class _Term:
    expr: Expr
    mask: int
    sides: tuple[int, int] | None  # of an equality that can be a join's key
    spreads: tuple[Spread, Spread] | None
    selectivity: float
    shapes: tuple[int, int] | None = None  # of a spatial predicate, which an index can answer


class _Search:
    def __init__(self, graph: JoinGraph, estimator: Estimator) -> None:
        self._relations = graph.relations
        self._estimator = estimator
        self._masks = masks = graph.masks()
        self._nodes = [relation.node for relation in graph.relations]
        free = sum(1 << i for i, r in enumerate(graph.relations) if r.join is None)
        equalities = [
            term
            for term in graph.terms
            if (pair := column_equality(term))
            and masks[pair[0]] != masks[pair[1]]
            and not (masks[pair[0]] | masks[pair[1]]) & ~free
        ]
        self._terms = [self._term(t) for t in graph.terms if not any(t is e for e in equalities)]
        # Any two members of a class can be joined, whichever pairs the query named.
        self._classes: list[list[tuple[int, Column, Spread]]] = []
        for group in equal_columns(equalities):
            members: dict[int, Column] = {}
            for column in group:
                if (first := members.setdefault(masks[column], column)) != column:
                    self._terms.append(self._term(predicate("=", first, column)))
            spreads = [(m, c, estimator.spread(c, *self._nodes)) for m, c in members.items()]
            self._classes.append(sorted(spreads, key=lambda member: member[2].domain))
        self._class_masks = [sum(member[0] for member in group) for group in self._classes]
        self._attachments: dict[int, tuple[int, float, bool]] = {}
        for i, relation in enumerate(graph.relations):
            if join := relation.join:
                needs = mask_of(join.condition, masks) & ~(1 << i)
                has_keys = bool(join_keys(join)[0] or join_closeness(join))
                self._attachments[i] = needs, self._growth(join), has_keys

    def _growth(self, join: Join) -> float:
        if join.kind is JoinKind.LEFT:
            return max(1.0, self._estimator.matches_per_row(join))
        return self._estimator.kept_by_filter_join(join)

    def _term(self, expr: Expr) -> _Term:
        mask = mask_of(expr, self._masks)
        if isinstance(expr, Call) and expr.function in ("=", "is_not_distinct_from"):
            a, b = (mask_of(arg, self._masks) for arg in expr.args)
            if a and b and not a & b:
                first, second = (self._estimator.spread(arg, *self._nodes) for arg in expr.args)
                return _Term(expr, mask, (a, b), (first, second), 1.0)
        term = _Term(expr, mask, None, None, self._estimator.selectivity([expr], *self._nodes))
        if close := closeness(expr):
            a, b = (mask_of(shape, self._masks) for shape in close.shapes)
            term.shapes = a, b
        return term

    def best(self) -> Node:
        trees = [
            _Tree(
                1 << i,
                self._estimator.rows(r.node),
                width(r.node.columns),
                0.0,
                i if r.join else None,
            )
            for i, r in enumerate(self._relations)
        ]
        while len(trees) > 1:
            if len(trees) <= _EXHAUSTIVE and (found := self._exhaustive(trees)):
                trees = [found]
            else:
                trees = self._join_one_pair(trees)
        pending = list(self._terms)
        return self._build(trees[0], pending)

    def _join_one_pair(self, trees: list[_Tree]) -> list[_Tree]:
        """Make the join with the smallest result; without keys only if there is no other."""
        for crossing in (False, True):
            pairs = itertools.combinations(trees, 2)
            joins = [join for a, b in pairs if (join := self._join(a, b, crossing))]
            if joins:
                best = min(joins, key=lambda join: join.rows)
                return [best, *(tree for tree in trees if not tree.mask & best.mask)]
        raise AssertionError("the joins cannot be put together")

    def _exhaustive(self, trees: list[_Tree]) -> _Tree | None:
        by_size: list[list[_Tree]] = [[], trees]
        for size in range(2, len(trees) + 1):
            best: dict[int, _Tree] = {}
            for smaller in range(1, size // 2 + 1):
                for a, b in itertools.product(by_size[smaller], by_size[size - smaller]):
                    if a.mask & b.mask or (2 * smaller == size and a.mask > b.mask):
                        continue
                    join = self._join(a, b, crossing=False)
                    if join and (join.mask not in best or join.cost < best[join.mask].cost):
                        best[join.mask] = join
            by_size.append(list(best.values()))
        return next(iter(by_size[-1]), None)

    def _join(self, a: _Tree, b: _Tree, crossing: bool) -> _Tree | None:
        if a.attached is not None:
            a, b = b, a
        if a.attached is not None:
            return None
        checkpoint()
        mask = a.mask | b.mask
        keys: list[tuple[Spread, Spread]] = []
        kept = 1.0
        is_connected = is_indexed = False
        for term in self._terms:
            if term.mask & ~mask or not term.mask & b.mask:
                continue
            if term.mask & a.mask or b.attached is not None:
                is_connected = True
                if term.spreads and term.sides and _separates(term.sides, a.mask):
                    keys.append(term.spreads)
                else:
                    kept *= term.selectivity
                    is_indexed |= term.shapes is not None and _separates(term.shapes, a.mask)
        row_width = a.width + b.width
        if b.attached is not None:
            needs, growth, has_keys = self._attachments[b.attached]
            if needs & ~a.mask:
                return None
            join = self._relations[b.attached].join
            row_width = row_width if join and join.kind is JoinKind.LEFT else a.width
            rows = a.rows * growth * kept
        else:
            keys += [(x[2], y[2]) for x, y in self._class_keys(a.mask, b.mask)]
            has_keys = bool(keys) or is_indexed
            if not (has_keys or crossing or (is_connected and (_is_one_row(a) or _is_one_row(b)))):
                return None
            rows = a.rows * b.rows * kept / self._estimator.key_space(keys)
        rows = max(1.0, rows)
        build_a, build_b = (t.rows * (_BUILD + _PER_WORD * t.width) for t in (a, b))
        work = min(build_a + b.rows, build_b + a.rows) if has_keys else a.rows * b.rows * _PAIR
        cost = a.cost + b.cost + work + rows * (_OUTPUT + _PER_WORD * row_width)
        build_left = build_a + b.rows < build_b + a.rows
        build, probe = (a, b) if build_left else (b, a)
        build_left ^= has_keys and _is_safer_to_build(probe, build)
        return _Tree(mask, rows, row_width, cost, None, a, b, build_left)

    def _class_keys(
        self, a: int, b: int
    ) -> list[tuple[tuple[int, Column, Spread], tuple[int, Column, Spread]]]:
        return [
            (next(m for m in group if m[0] & a), next(m for m in group if m[0] & b))
            for group, mask in zip(self._classes, self._class_masks, strict=True)
            if mask & a and mask & b
        ]

    def _build(self, tree: _Tree, pending: list[_Term]) -> Node:
        """The tree as a plan. Each term is taken from `pending` where it can first be tested."""

        def take() -> list[Expr]:
            ready = [term.expr for term in pending if not term.mask & ~tree.mask]
            pending[:] = [term for term in pending if term.mask & ~tree.mask]
            return ready

        if tree.left is None or tree.right is None:
            node = self._nodes[tree.mask.bit_length() - 1]
            return node if tree.attached is not None else where(node, take())
        left, right = self._build(tree.left, pending), self._build(tree.right, pending)
        if tree.right.attached is not None:
            join = self._relations[tree.right.attached].join
            assert join is not None
            return where(replace(join, left=left, right=right, build_left=tree.build_left), take())
        pairs = self._class_keys(tree.left.mask, tree.right.mask)
        terms = [*(predicate("=", x[1], y[1]) for x, y in pairs), *take()]
        return Join(JoinKind.INNER, left, right, all_of(terms), build_left=tree.build_left)


def _is_one_row(tree: _Tree) -> bool:
    """A join's guess compounds its errors, so it counts only if each side is one row too."""
    if tree.left is None or tree.right is None:
        return tree.rows <= 1
    return _is_one_row(tree.left) and _is_one_row(tree.right)


def _is_safer_to_build(table: _Tree, joined: _Tree) -> bool:
    """A small table costs little to build on, and each join below may double a guessed size."""
    doubt = min(_MOST_DOUBT, 2 ** (joined.mask.bit_count() - 1))
    return doubt > 1 and table.left is None and table.rows <= min(_SMALL, joined.rows * doubt)


def _separates(sides: tuple[int, int], mask: int) -> bool:
    """Whether one side lies within `mask` and the other outside it."""
    a, b = sides
    return (not a & ~mask and not b & mask) or (not b & ~mask and not a & mask)
