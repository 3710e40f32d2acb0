"""Typed, frozen expressions. Every cast is explicit, and equal expressions compare equal."""

from __future__ import annotations

import itertools
import threading
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from operator import is_
from typing import TYPE_CHECKING, Any, NamedTuple

from nunatak_sql.records import record
from nunatak_sql.tables import KeyedTable
from nunatak_sql.types import BOOLEAN, SqlType

if TYPE_CHECKING:
    from nunatak_sql.plan.nodes import Node

_ids = itertools.count(1)
_skipping = threading.Lock()


def new_id() -> int:
    """A number that no other column or CTE of this process has."""
    return next(_ids)


def skip_ids(last: int) -> None:
    """Have new ids differ from those of a plan that another process made, which end at `last`."""
    global _ids
    with _skipping:
        if next(_ids) < last:
            _ids = itertools.count(last + 1)


class Expr:
    __slots__ = ()
    type: SqlType

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    def with_children(self, children: tuple[Expr, ...]) -> Expr:
        return self


@record(slots=True, eq=False)
class Column(Expr):
    """A value that exactly one node defines. The id is its identity; the name is for people."""

    id: int
    name: str
    type: SqlType

    @staticmethod
    def new(name: str, type: SqlType) -> Column:
        return Column(new_id(), name, type)

    def fresh(self) -> Column:
        return Column(new_id(), self.name, self.type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and other.id == self.id

    def __hash__(self) -> int:
        return self.id


class Interval(NamedTuple):
    months: int
    days: int
    microseconds: int


@record(slots=True, eq=False)
class Literal(Expr):
    """A constant. `value` is None for NULL, and otherwise:

    bool, int, float, Decimal or str as the type suggests (HUGEINT is an int, JSON a str); bytes
    for BLOB, UUID and WKB; days since 1970 for DATE; microseconds (nanoseconds for `_NS`) for
    times and timestamps, in UTC where zoned; an Interval; a tuple of such values for a list or
    a struct, and a tuple of pairs for a map.

    `untyped` marks a bare string or integer in the text, which adapts to the type beside it.
    """

    value: Any
    type: SqlType
    untyped: bool = False

    # By repr, so that NaN equals itself and 0.0 differs from -0.0.
    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Literal)
            and other.type == self.type
            and (other.value is self.value or repr(other.value) == repr(self.value))
        )

    def __hash__(self) -> int:
        if self.type.is_list and self.type.element.is_floating:
            with suppress(TypeError):  # NULL is among them. Spelling a vector takes milliseconds
                return hash(array("d", self.value).tobytes())
        return hash(repr(self.value))


@record(slots=True)
class Call(Expr):
    """A scalar function or an operator, under its canonical lower-case name.

    The optimiser and the scan know these, whose operands always share one type:
    `= <> < <= > >=`, `is_distinct_from`, `is_not_distinct_from`, `is_null`, `is_not_null`, `not`,
    `and` and `or` (two or more operands), `in` (the value, then the list) and `coalesce`.
    They also know `case` (condition, result, ..., else), `struct_extract` (a struct and its
    field's exact name), `like`, `starts_with`, `isnan`, `+ - * / // %`, `negate`, and `error`,
    which raises its text argument for any row that reaches it and may have any type.
    """

    function: str
    args: tuple[Expr, ...]
    type: SqlType
    volatile: bool = False  # may differ between evaluations, so it is never folded or copied

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args

    def with_children(self, children: tuple[Expr, ...]) -> Expr:
        return Call(self.function, children, self.type, self.volatile)


@record(slots=True)
class Cast(Expr):
    arg: Expr
    type: SqlType
    lenient: bool = False  # TRY_CAST
    column: str | None = None  # that a value with vectors is written to, for errors

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.arg,)

    def with_children(self, children: tuple[Expr, ...]) -> Expr:
        return Cast(children[0], self.type, self.lenient, self.column)


@record(slots=True)
class Lambda(Expr):
    """An argument of a list function. Its type is the body's."""

    parameters: tuple[Column, ...]
    body: Expr
    type: SqlType

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.body,)

    def with_children(self, children: tuple[Expr, ...]) -> Expr:
        return Lambda(self.parameters, children[0], self.type)


@record(slots=True)
class InKeys(Expr):
    """Whether a value occurs in a column of a table. Only a Scan's hint may hold one."""

    arg: Expr
    table: KeyedTable
    position: int
    type: SqlType = BOOLEAN

    @property
    def keys(self) -> Any:
        return self.table.key_set(self.position)

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.arg,)

    def with_children(self, children: tuple[Expr, ...]) -> Expr:
        return InKeys(children[0], self.table, self.position)


class SubqueryKind(Enum):
    SCALAR = auto()  # the plan's one column; NULL for no row, and an error for several
    EXISTS = auto()
    ANY = auto()  # `test`, over the plan's columns and outer ones, ORed across the plan's rows


@record(slots=True)
class Subquery(Expr):
    """A query inside an expression. It is correlated where it names columns of outer nodes.

    `x IN (q)` is ANY with the test `x = q.column`, and `x > ALL (q)` is NOT ANY with `x <= ...`.
    One subquery may be repeated in an expression, as BETWEEN does; unnesting runs it once.
    """

    kind: SubqueryKind
    plan: Node
    type: SqlType
    test: Expr | None = None

    @property
    def children(self) -> tuple[Expr, ...]:
        return () if self.test is None else (self.test,)

    def with_children(self, children: tuple[Expr, ...]) -> Expr:
        return replace(self, test=children[0]) if children else self


Rewrite = Callable[[Expr], Expr]


@record(slots=True)
class SortKey:
    expr: Expr
    descending: bool = False
    nulls_first: bool = False

    def map(self, rewrite: Rewrite) -> SortKey:
        return SortKey(rewrite(self.expr), self.descending, self.nulls_first)


@record(slots=True)
class AggregateCall:
    """An aggregate, or the function of a window. `count` with no argument is COUNT(*)."""

    function: str
    args: tuple[Expr, ...]
    type: SqlType
    distinct: bool = False
    filter: Expr | None = None
    order_by: tuple[SortKey, ...] = ()

    def map(self, rewrite: Rewrite) -> AggregateCall:
        return replace(
            self,
            args=tuple(map(rewrite, self.args)),
            filter=self.filter and rewrite(self.filter),
            order_by=tuple(key.map(rewrite) for key in self.order_by),
        )


class FrameUnit(Enum):
    ROWS = auto()
    RANGE = auto()
    GROUPS = auto()


class Edge(Enum):
    UNBOUNDED_PRECEDING = auto()
    PRECEDING = auto()
    CURRENT_ROW = auto()
    FOLLOWING = auto()
    UNBOUNDED_FOLLOWING = auto()


class Exclusion(Enum):
    NO_OTHERS = auto()
    CURRENT_ROW = auto()
    GROUP = auto()
    TIES = auto()


@record(slots=True)
class Frame:
    """A window frame. The offsets are set for PRECEDING and FOLLOWING only."""

    unit: FrameUnit = FrameUnit.RANGE
    start: Edge = Edge.UNBOUNDED_PRECEDING
    end: Edge = Edge.CURRENT_ROW
    start_offset: Expr | None = None
    end_offset: Expr | None = None
    exclusion: Exclusion = Exclusion.NO_OTHERS


@record(slots=True)
class WindowCall:
    call: AggregateCall
    partition_by: tuple[Expr, ...] = ()
    order_by: tuple[SortKey, ...] = ()
    frame: Frame = Frame()
    ignore_nulls: bool = False

    def map(self, rewrite: Rewrite) -> WindowCall:
        start, end = self.frame.start_offset, self.frame.end_offset
        return WindowCall(
            self.call.map(rewrite),
            tuple(map(rewrite, self.partition_by)),
            tuple(key.map(rewrite) for key in self.order_by),
            replace(
                self.frame, start_offset=start and rewrite(start), end_offset=end and rewrite(end)
            ),
            self.ignore_nulls,
        )


TRUE = Literal(True, BOOLEAN)
FALSE = Literal(False, BOOLEAN)
COMPARISONS = frozenset({"=", "<>", "<", "<=", ">", ">="})
MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
NEGATED = {
    "=": "<>",
    "<>": "=",
    "<": ">=",
    "<=": ">",
    ">": "<=",
    ">=": "<",
    "is_null": "is_not_null",
    "is_not_null": "is_null",
    "is_distinct_from": "is_not_distinct_from",
    "is_not_distinct_from": "is_distinct_from",
}


def predicate(function: str, *args: Expr) -> Call:
    """A boolean call whose operands already have the right types."""
    return Call(function, args, BOOLEAN)


def conjuncts(expr: Expr | None) -> list[Expr]:
    if isinstance(expr, Call):
        return _operands("and", expr)
    return [] if expr is None or expr is TRUE or expr == TRUE else [expr]


def disjuncts(expr: Expr) -> list[Expr]:
    return _operands("or", expr)


def _operands(function: str, expr: Expr) -> list[Expr]:
    if isinstance(expr, Call) and expr.function == function:
        return [leaf for arg in expr.args for leaf in _operands(function, arg)]
    return [expr]


def all_of(terms: Iterable[Expr]) -> Expr:
    flat = [leaf for term in terms for leaf in conjuncts(term)]
    return predicate("and", *flat) if len(flat) > 1 else flat[0] if flat else TRUE


def any_of(terms: Iterable[Expr]) -> Expr:
    flat = [leaf for term in terms for leaf in disjuncts(term)]
    return predicate("or", *flat) if len(flat) > 1 else flat[0] if flat else FALSE


def walk(expr: Expr) -> Iterator[Expr]:
    """The expression and all below it, parents first. It does not enter a subquery's plan."""
    stack = [expr]
    while stack:
        top = stack.pop()
        yield top
        stack.extend(reversed(top.children))


def map_children(expr: Expr, rewrite: Rewrite) -> Expr:
    if not (old := expr.children):
        return expr
    new = [rewrite(child) for child in old]
    return expr if all(map(is_, old, new)) else expr.with_children(tuple(new))


def transform(expr: Expr, rewrite: Rewrite) -> Expr:
    """Rewrite from the leaves up. It does not enter a subquery's plan."""
    return rewrite(map_children(expr, lambda child: transform(child, rewrite)))


def substitute(expr: Expr, mapping: Mapping[Column, Expr]) -> Expr:
    if isinstance(expr, Column):
        return mapping.get(expr, expr)
    return map_children(expr, lambda child: substitute(child, mapping))


def columns_in(*exprs: Expr) -> set[Column]:
    """The columns that the expressions read, outside subqueries' plans."""
    found: set[Column] = set()
    parameters: set[Column] = set()
    stack = list(exprs)
    while stack:
        top = stack.pop()
        if type(top) is Column:
            found.add(top)
        elif type(top) is Call:
            stack += top.args
        elif type(top) is not Literal:
            if isinstance(top, Lambda):
                parameters.update(top.parameters)
            stack += top.children
    return found - parameters if parameters else found


def is_volatile(expr: Expr) -> bool:
    stack = [expr]
    while stack:
        top = stack.pop()
        if isinstance(top, Call) and top.volatile:
            return True
        stack += top.children
    return False


def has_subquery(*exprs: Expr) -> bool:
    return any(isinstance(part, Subquery) for expr in exprs for part in walk(expr))
