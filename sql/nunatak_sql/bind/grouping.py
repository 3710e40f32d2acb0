"""GROUP BY: its keys and sets, and rewriting what comes after it in terms of its output."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

from sqlglot import exp

from nunatak_sql import limits, types
from nunatak_sql.bind.context import Block
from nunatak_sql.bind.plans import settled
from nunatak_sql.errors import BindError
from nunatak_sql.parse.syntax import Function, Syntax, parts
from nunatak_sql.plan.expressions import (
    Call,
    Column,
    Expr,
    Literal,
    Subquery,
    map_children,
    predicate,
)
from nunatak_sql.plan.nodes import Aggregate, Node, transform_plan

GroupingSet = frozenset[int]
KeyPositions = Callable[[Syntax], Sequence[int]]


def grouping_sets(elements: Sequence[Syntax], keys: KeyPositions) -> list[GroupingSet]:
    """The sets that a GROUP BY list stands for. `keys` numbers the keys of one expression."""
    choices = [_sets(element, keys) for element in elements]
    count = 1
    for choice in choices:
        count *= len(choice)
        _check_count(count)
    return [frozenset().union(*chosen) for chosen in product(*choices)]


def _check_count(count: int) -> None:
    limits.check_limit(count, limits.MAX_GROUPING_SETS, "grouping sets")


def _sets(element: Syntax, keys: KeyPositions) -> list[GroupingSet]:
    if isinstance(element, exp.GroupingSets):
        return [each for inner in parts(element, "expressions")[0] for each in _sets(inner, keys)]
    if not isinstance(element, exp.Rollup | exp.Cube):
        return [_unit(element, keys)]
    units = [_unit(inner, keys) for inner in parts(element, "expressions")[0]]
    sets: list[GroupingSet] = [frozenset()]
    for unit in units:
        sets += [each | unit for each in (sets if isinstance(element, exp.Cube) else sets[-1:])]
        _check_count(len(sets))
    return sets[::-1]


def _unit(node: Syntax, keys: KeyPositions) -> GroupingSet:
    is_row = isinstance(node, Function) and node.this == "row" and node.args.get("schema")
    if is_row or isinstance(node, exp.Tuple):
        return frozenset().union(*(_unit(inner, keys) for inner in node.expressions))
    return frozenset(keys(node))


class Grouping:
    """The Aggregate of a SELECT, and the translation of expressions to its output."""

    def __init__(self, input: Node, block: Block, sets: Sequence[GroupingSet]) -> None:
        self._inputs = set(input.columns)
        self._has_sets = len(sets) > 1
        self._plans: dict[Node, Node] = {}
        keys = tuple((self._key_column(expr), settled(expr)) for expr in block.keys)
        aggregates = tuple((column, call) for call, column in block.aggregates.items())
        self.plan = Aggregate(input, keys, aggregates)
        if self._has_sets:
            self.plan = replace(
                self.plan,
                grouping_sets=tuple(tuple(sorted(each)) for each in sets),
                set_index=Column.new("grouping_set", types.INTEGER),
            )
        self._outputs: dict[Expr, Expr] = {expr: column for column, expr in keys}
        for args, column in block.groupings.items():
            self._outputs[column] = self._grouping_value(args, block, sets)

    def _key_column(self, expr: Expr) -> Column:
        if not isinstance(expr, Column):
            return Column.new("key", expr.type)
        return expr if expr in self._inputs and not self._has_sets else expr.fresh()

    def _grouping_value(
        self, args: Sequence[Expr], block: Block, sets: Sequence[GroupingSet]
    ) -> Expr:
        if not block.keys or any(arg not in block.keys for arg in args):
            raise BindError("Each argument of GROUPING must be an expression of GROUP BY.")
        bits = list(enumerate(block.keys[arg] for arg in reversed(args or list(block.keys))))
        masks = [
            Literal(sum(1 << bit for bit, key in bits if key not in each), types.BIGINT)
            for each in sets
        ]
        if self.plan.set_index is None:
            return masks[0]
        branches: list[Expr] = []
        for index, mask in enumerate(masks):
            if mask != masks[-1]:
                is_set = predicate("=", self.plan.set_index, Literal(index, types.INTEGER))
                branches += [is_set, mask]
        return Call("case", (*branches, masks[-1]), types.BIGINT) if branches else masks[-1]

    def item(self, expr: Expr) -> Expr:
        """As `rewrite`; but a constant that is a key is NULL in the sets that leave it out."""
        if isinstance(expr, Literal) and self._has_sets:
            return self._outputs.get(expr, expr)
        return self.rewrite(expr)

    def rewrite(self, expr: Expr) -> Expr:
        if isinstance(expr, Literal):
            return expr
        found = self._outputs.get(expr)
        if found is not None:
            return found
        if isinstance(expr, Column) and expr in self._inputs:
            raise BindError(
                f'The column "{expr.name}" must be in GROUP BY or inside an aggregate, '
                f"such as any_value({types.quote_name(expr.name)})."
            )
        if isinstance(expr, Subquery):
            expr = replace(expr, plan=self._correlated(expr.plan))
        return map_children(expr, self.rewrite)

    def _correlated(self, plan: Node) -> Node:
        # A subquery that an expression repeats must remain one subquery.
        if plan not in self._plans:
            self._plans[plan] = transform_plan(plan, lambda n: n.map_expressions(self.rewrite))
        return self._plans[plan]
