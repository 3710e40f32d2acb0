"""Relational nodes. A node is frozen, and its identity is the object itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import Self

from nunatak_sql.plan.expressions import (
    TRUE,
    AggregateCall,
    Column,
    Expr,
    Rewrite,
    SortKey,
    WindowCall,
    all_of,
)
from nunatak_sql.records import cached_property, record
from nunatak_sql.tables import Table

Assignment = tuple[Column, Expr]


class Node:
    @property
    def inputs(self) -> tuple[Node, ...]:
        return ()

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """What the node produces, in order."""
        return self._output()

    @cached_property
    def column_set(self) -> frozenset[Column]:
        return frozenset(self.columns)

    def _output(self) -> tuple[Column, ...]:
        raise AssertionError(f"{type(self).__name__} does not define its output")

    def with_inputs(self, inputs: tuple[Node, ...]) -> Node:
        return self

    def map_expressions(self, rewrite: Rewrite) -> Node:
        """The node with each expression that it evaluates rewritten; its inputs stay."""
        return self

    @cached_property
    def expressions(self) -> tuple[Expr, ...]:
        found: list[Expr] = []

        def note(expr: Expr) -> Expr:
            found.append(expr)
            return expr

        self.map_expressions(note)
        return tuple(found)


@record(eq=False)
class Unary(Node):
    input: Node

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.input,)

    def _output(self) -> tuple[Column, ...]:
        return self.input.columns

    def with_inputs(self, inputs: tuple[Node, ...]) -> Self:
        # Every rule does this to most nodes, and `replace` takes four times as long.
        names: tuple[str, ...] = self.__match_args__
        return type(self)(inputs[0], *[getattr(self, name) for name in names[1:]])


@record(eq=False)
class Scan(Node):
    """The rows of a table for which `filter` is true.

    `fields` gives each column's position in `table.columns`. `hint` holds for every row that
    matters further up, so a scan may prune by it but need not test it. With `limit`, any that
    many matching rows are enough; a Limit above does the cutting.
    """

    table: Table
    fields: tuple[tuple[Column, int], ...]
    filter: Expr = TRUE
    hint: Expr = TRUE
    limit: int | None = None

    def _output(self) -> tuple[Column, ...]:
        return tuple([column for column, _ in self.fields])

    def map_expressions(self, rewrite: Rewrite) -> Node:
        return Scan(self.table, self.fields, rewrite(self.filter), rewrite(self.hint), self.limit)


@record(eq=False)
class Values(Node):
    """Rows spelt out. `Values((), ((),))` is the one empty row of a SELECT without FROM."""

    outputs: tuple[Column, ...]
    rows: tuple[tuple[Expr, ...], ...]

    def _output(self) -> tuple[Column, ...]:
        return self.outputs

    def map_expressions(self, rewrite: Rewrite) -> Node:
        return Values(self.outputs, tuple(tuple(map(rewrite, row)) for row in self.rows))


@record(eq=False)
class Range(Node):
    """The BIGINTs of Python's `range(start, stop, step)`."""

    column: Column
    start: int
    stop: int
    step: int

    def _output(self) -> tuple[Column, ...]:
        return (self.column,)


@record(eq=False)
class Filter(Unary):
    condition: Expr

    def map_expressions(self, rewrite: Rewrite) -> Node:
        return Filter(self.input, rewrite(self.condition))


@record(eq=False)
class Project(Unary):
    """Exactly the assigned columns, each once. `(c, c)` passes an input column through."""

    items: tuple[Assignment, ...]

    @cached_property
    def definitions(self) -> dict[Column, Expr]:
        return dict(self.items)

    def _output(self) -> tuple[Column, ...]:
        return tuple([column for column, _ in self.items])

    def map_expressions(self, rewrite: Rewrite) -> Node:
        return Project(self.input, tuple((c, rewrite(e)) for c, e in self.items))


class JoinKind(Enum):
    INNER = auto()  # a cross join has the condition TRUE
    LEFT = auto()  # a right join is a left join with its inputs swapped
    FULL = auto()
    SEMI = auto()
    ANTI = auto()


@record(eq=False)
class Join(Node):
    """With `lateral`, the right input may name the left's columns; unnesting removes that.

    The right input is held in memory and the left streams past it, unless `build_left`.
    """

    kind: JoinKind
    left: Node
    right: Node
    condition: Expr = TRUE
    lateral: bool = False
    build_left: bool = False

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.left, self.right)

    def _output(self) -> tuple[Column, ...]:
        if self.kind in (JoinKind.SEMI, JoinKind.ANTI):
            return self.left.columns
        return self.left.columns + self.right.columns

    def with_inputs(self, inputs: tuple[Node, ...]) -> Join:
        return Join(self.kind, inputs[0], inputs[1], self.condition, self.lateral, self.build_left)

    def map_expressions(self, rewrite: Rewrite) -> Node:
        condition = rewrite(self.condition)
        return Join(self.kind, self.left, self.right, condition, self.lateral, self.build_left)


@record(eq=False)
class Aggregate(Unary):
    """Groups by `keys`, which define new columns or pass one through as `(c, c)`.

    With no keys there is exactly one row; DISTINCT is an Aggregate with no aggregates.
    `grouping_sets` lists positions in `keys`, which must then be new columns. `set_index`
    (an INTEGER) says which of the sets a row belongs to; GROUPING() is a CASE over it.
    """

    keys: tuple[Assignment, ...]
    aggregates: tuple[tuple[Column, AggregateCall], ...] = ()
    grouping_sets: tuple[tuple[int, ...], ...] | None = None
    set_index: Column | None = None

    def _output(self) -> tuple[Column, ...]:
        index = () if self.set_index is None else (self.set_index,)
        return (*(c for c, _ in self.keys), *(c for c, _ in self.aggregates), *index)

    def map_expressions(self, rewrite: Rewrite) -> Node:
        return replace(
            self,
            keys=tuple((c, rewrite(e)) for c, e in self.keys),
            aggregates=tuple((c, call.map(rewrite)) for c, call in self.aggregates),
        )


@record(eq=False)
class Window(Unary):
    """The input's columns, then one for each call."""

    calls: tuple[tuple[Column, WindowCall], ...]

    def _output(self) -> tuple[Column, ...]:
        return (*self.input.columns, *(column for column, _ in self.calls))

    def map_expressions(self, rewrite: Rewrite) -> Node:
        return Window(self.input, tuple((c, call.map(rewrite)) for c, call in self.calls))


@record(eq=False)
class Unnest(Unary):
    """Each input row once for each element of its lists, which are zipped and padded with NULL."""

    lists: tuple[Assignment, ...]

    def _output(self) -> tuple[Column, ...]:
        return (*self.input.columns, *(column for column, _ in self.lists))

    def map_expressions(self, rewrite: Rewrite) -> Node:
        return Unnest(self.input, tuple((c, rewrite(e)) for c, e in self.lists))


@record(eq=False)
class Sort(Unary):
    """An order, which Project, Filter and Limit above it keep."""

    keys: tuple[SortKey, ...]

    def map_expressions(self, rewrite: Rewrite) -> Node:
        return Sort(self.input, tuple(key.map(rewrite) for key in self.keys))


@record(eq=False)
class Limit(Unary):
    count: int | None  # None keeps every row after the offset
    offset: int = 0


class SetKind(Enum):
    UNION = auto()
    INTERSECT = auto()
    EXCEPT = auto()


@record(eq=False)
class SetOp(Node):
    """Branches match `outputs` by position and type. Only a UNION has more than two."""

    kind: SetKind
    branches: tuple[Node, ...]
    outputs: tuple[Column, ...]
    distinct: bool = False

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.branches

    def _output(self) -> tuple[Column, ...]:
        return self.outputs

    def with_inputs(self, inputs: tuple[Node, ...]) -> SetOp:
        return replace(self, branches=inputs)


@record(eq=False)
class With(Node):
    """`body`, in which CteRefs with this id read `definition`.

    `materialized` is what the user asked for; None leaves it to the optimiser.
    """

    id: int
    name: str
    definition: Node
    body: Node
    materialized: bool | None = None

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.definition, self.body)

    def _output(self) -> tuple[Column, ...]:
        return self.body.columns

    def with_inputs(self, inputs: tuple[Node, ...]) -> With:
        return replace(self, definition=inputs[0], body=inputs[1])


@record(eq=False)
class CteRef(Node):
    """A read of a With's or a Recursion's rows. `fields` gives positions in those columns."""

    id: int
    name: str
    fields: tuple[tuple[Column, int], ...]
    has_one_row: bool = False

    def _output(self) -> tuple[Column, ...]:
        return tuple(column for column, _ in self.fields)


@record(eq=False)
class Recursion(Node):
    """`anchor`, then `step` until it gives no new row. CteRefs with this id read the last round."""

    id: int
    anchor: Node
    step: Node
    outputs: tuple[Column, ...]
    distinct: bool = False

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.anchor, self.step)

    def _output(self) -> tuple[Column, ...]:
        return self.outputs

    def with_inputs(self, inputs: tuple[Node, ...]) -> Recursion:
        return replace(self, anchor=inputs[0], step=inputs[1])


@record(eq=False)
class Query:
    """A whole query: a plan, and the result's name for each of its columns."""

    plan: Node
    names: tuple[str, ...]


def one_row() -> Values:
    return Values((), ((),))


def scan_of(table: Table, columns: Iterable[Column]) -> Scan:
    """A scan of the table's first columns, in their order."""
    return Scan(table, tuple([(column, i) for i, column in enumerate(columns)]))


def passed(columns: Iterable[Column]) -> tuple[Assignment, ...]:
    return tuple([(column, column) for column in columns])


def select(node: Node, columns: Iterable[Column]) -> Node:
    """Exactly these of the node's columns, in this order."""
    wanted = tuple(columns)
    return node if wanted == node.columns else Project(node, passed(wanted))


def extend(node: Node, items: Iterable[Assignment]) -> Node:
    """The node's columns, and then the new ones."""
    new = tuple(items)
    return Project(node, passed(node.columns) + new) if new else node


def where(node: Node, terms: Iterable[Expr]) -> Node:
    condition = all_of(terms)
    return node if condition == TRUE else Filter(node, condition)


def is_empty(node: Node) -> bool:
    return isinstance(node, Values) and not node.rows


def map_inputs(node: Node, rewrite: Callable[[Node], Node]) -> Node:
    if not (old := node.inputs):
        return node
    new = tuple([rewrite(child) for child in old])
    return node if new == old else node.with_inputs(new)


def transform_plan(node: Node, rewrite: Callable[[Node], Node]) -> Node:
    """Rewrite from the leaves up. It does not enter subqueries in expressions."""
    return rewrite(map_inputs(node, lambda child: transform_plan(child, rewrite)))


def walk_plan(node: Node) -> Iterator[Node]:
    """The node and all below it, parents first. It does not enter subqueries in expressions."""
    stack = [node]
    while stack:
        top = stack.pop()
        yield top
        stack.extend(reversed(top.inputs))
