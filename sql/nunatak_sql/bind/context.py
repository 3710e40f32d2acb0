"""Where in a statement binding stands: what names mean there, and what is allowed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto

from nunatak_sql import limits
from nunatak_sql.bind.environment import Environment
from nunatak_sql.bind.scope import Scope
from nunatak_sql.errors import BindError, Error
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.expressions import AggregateCall, Column, Expr, WindowCall
from nunatak_sql.plan.nodes import Assignment, Query
from nunatak_sql.records import record
from nunatak_sql.stopping import checkpoint

# Shorthand repeats its operands, so nesting it grows exponentially. Counting that often stops it.
_LEVELS_BETWEEN_COUNTS = 8


def _check_size(expr: Expr) -> None:
    terms, level = 0, [expr]
    while level:
        terms += len(level)
        limits.check_limit(terms, limits.MAX_EXPRESSION_TERMS, "terms in one expression")
        level = [child for part in level for child in part.children]


class Allow(Flag):
    NOTHING = 0
    AGGREGATES = auto()
    WINDOWS = auto()
    UNNEST = auto()


@dataclass(eq=False)
class Cte:
    """A named query. An error in it is kept until it is read, since an unread one may be wrong."""

    id: int
    name: str
    definition: Query | Error
    is_read: bool = False


@dataclass(eq=False)
class Item:
    """One entry of a select list, once stars are expanded."""

    syntax: Syntax
    alias: str | None
    is_implied: bool = False  # the alias only names the result, and other clauses do not see it
    outputs: list[tuple[str, Expr]] | None = None  # once bound; several for UNNEST of a struct


@dataclass(eq=False)
class Block:
    """What the clauses of one SELECT share. Calls that need a node of their own gather here."""

    items: list[Item] = field(default_factory=list)
    aliases: dict[str, list[int]] = field(default_factory=dict)
    named_windows: dict[str, Syntax] = field(default_factory=dict)
    keys: dict[Expr, int] = field(default_factory=dict)
    groups_by_all: bool = False
    named_in_having: list[Expr] = field(default_factory=list)  # outside aggregates
    aggregates: dict[AggregateCall, Column] = field(default_factory=dict)
    groupings: dict[tuple[Expr, ...], Column] = field(default_factory=dict)
    windows: dict[WindowCall, Column] = field(default_factory=dict)
    window_orders: set[object] = field(default_factory=set)
    subqueries: int = 0
    unnests: list[list[Assignment]] = field(default_factory=list)  # the last to run comes first


@dataclass(eq=False)
class Binder:
    """The state of one statement. The two functions close the recursion between modules."""

    environment: Environment
    expression: Callable[[Syntax, Context], Expr]
    query: Callable[[Syntax, Context], Query]
    definitions: list[Cte] = field(default_factory=list)
    expression_depth: int = 0
    query_depth: int = 0
    reused_terms: int = 0
    view_uses: int = 0
    subqueries: int = 0


@record(slots=True, eq=False)
class Context:
    binder: Binder
    scope: Scope = field(default_factory=Scope)
    outer: Context | None = None
    ctes: Mapping[str, Cte] = field(default_factory=dict)
    clause: str = "this expression"
    allows: Allow = Allow.NOTHING
    block: Block = field(default_factory=Block)
    aliases_before: int | None = None  # only the aliases of earlier items are known; None is all
    prefers_aliases: bool = False  # to columns that are not grouped, as in HAVING
    in_alias: bool = False
    parameters: Mapping[str, Column] = field(default_factory=dict)  # of enclosing lambdas

    @property
    def environment(self) -> Environment:
        return self.binder.environment

    def inner(self, scope: Scope, clause: str = "this expression") -> Context:
        """The context of a query inside this one."""
        return Context(self.binder, scope, self, self.ctes, clause, in_alias=self.in_alias)

    def uncorrelated(self, clause: str) -> Context:
        return Context(self.binder, ctes=self.ctes, clause=clause)

    def within(self, clause: str, allows: Allow = Allow.NOTHING) -> Context:
        return replace(self, clause=clause, allows=allows, prefers_aliases=False, parameters={})

    def chain(self) -> Iterator[Context]:
        context: Context | None = self
        while context is not None:
            yield context
            context = context.outer

    def require(self, needed: Allow, what: str) -> None:
        if needed not in self.allows:
            raise BindError(f"{what} cannot be used in {self.clause}.")

    def bind(self, node: Syntax) -> Expr:
        binder = self.binder
        checkpoint()
        binder.expression_depth += 1
        try:
            limits.check_limit(
                binder.expression_depth, limits.MAX_EXPRESSION_DEPTH, "levels of nesting"
            )
            if self.in_alias:
                binder.reused_terms += 1
                limits.check_limit(
                    binder.reused_terms, limits.MAX_REUSED_TERMS, "terms in reused aliases"
                )
            expr = binder.expression(node, self)
            if binder.expression_depth % _LEVELS_BETWEEN_COUNTS == 1 and expr.children:
                _check_size(expr)
            return expr
        finally:
            binder.expression_depth -= 1

    def bind_query(self, node: Syntax) -> Query:
        """A query that may name this context's columns."""
        binder = self.binder
        binder.query_depth += 1
        try:
            limits.check_limit(binder.query_depth, limits.MAX_QUERY_DEPTH, "nested queries")
            return binder.query(node, self)
        finally:
            binder.query_depth -= 1
