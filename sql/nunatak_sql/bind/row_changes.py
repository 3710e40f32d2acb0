"""DELETE, UPDATE and MERGE as one query that lists the rows to remove and the rows to write."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum

from sqlglot import exp

from nunatak_sql import limits, types
from nunatak_sql.bind.assignments import bind_assignments
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.ctes import bind_with
from nunatak_sql.bind.environment import Environment
from nunatak_sql.bind.joins import joined
from nunatak_sql.bind.plans import check_depth
from nunatak_sql.bind.query import root_context
from nunatak_sql.bind.scope import Field, Rows, Scope
from nunatak_sql.bind.sources import bind_source
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call
from nunatak_sql.plan.expressions import (
    TRUE,
    Call,
    Column,
    Expr,
    Literal,
    all_of,
    has_subquery,
    predicate,
)
from nunatak_sql.plan.nodes import (
    Filter,
    Join,
    JoinKind,
    Node,
    Project,
    Query,
    Scan,
    extend,
    scan_of,
    where,
)
from nunatak_sql.plan.row_statements import ChangeRows, Match, Verb, When
from nunatak_sql.plan.statements import ColumnDefinition
from nunatak_sql.records import record
from nunatak_sql.tables import Table


class Action(IntEnum):
    KEEP = 0  # a row that is matched and left alone, listed so that a second match is noticed
    DELETE = 1
    UPDATE = 2
    INSERT = 3


@record(slots=True)
class Target:
    """The table's columns after `named` have no names in SQL. Two of them identify a row."""

    table: Table
    columns: Sequence[ColumnDefinition]
    named: int
    address: int  # never NULL
    row_id: int | None  # None if the table keeps no lineage


@record(slots=True)
class RowChange:
    """`query` gives an Action and the target row's address, which is NULL for an insert.

    If any action writes, the table's columns follow, and then the row id if it is `carried`.
    """

    query: Query
    scan: Scan
    source: Node | None
    condition: Expr  # the WHERE or the ON
    actions: frozenset[Action]
    carried: bool
    reads_every_row: bool  # also those that the condition rules out
    allows_repeats: bool  # whether several source rows may match one target row


def bind_change(
    statement: ChangeRows, target: Target, environment: Environment, target_first: bool = False
) -> RowChange:
    """With `target_first`, a name that both sides have is the target's in a MATCHED clause."""
    bound: list[RowChange] = []

    def body(_: object, outer: Context) -> Query:
        bound.append(_Change(statement, target, outer, target_first).bind())
        return bound[0].query

    with limits.deep_recursion():
        root = root_context(environment)
        query = bind_with(statement.ctes, root, body) if statement.ctes else body(None, root)
        check_depth(query.plan)
    return replace(bound[0], query=query)


class _Change:
    def __init__(
        self, statement: ChangeRows, target: Target, outer: Context, target_first: bool
    ) -> None:
        self._statement = statement
        self._target = target
        self._outer = outer
        self._target_first = target_first
        self._matches = {clause.match for clause in statement.clauses}
        columns = [Column.new(column.name, column.type) for column in target.table.columns]
        self._scan = scan_of(target.table, columns)
        self._address = columns[target.address]
        fields = [
            Field(column.name, column, described.hidden)
            for column, described in zip(columns[: target.named], target.table.columns)  # noqa: B905
        ]
        path = [statement.alias] if statement.alias else statement.table
        self._rows = Rows(self._scan, Scope.of(path, fields))
        self._source = None if statement.source is None else bind_source(statement.source, outer)
        self._has_source = Column.new("has_source", types.BOOLEAN)
        self._scope, self._condition = self._bind_condition()

    def _bind_condition(self) -> tuple[Scope, Expr]:
        statement, scope = self._statement, self._rows.scope
        if self._source is not None and statement.using:
            syntax = exp.Join(kind="INNER", using=list(statement.using))
            both = joined(syntax, self._rows, self._source, False, self._outer)
            assert isinstance(both.plan, Join)
            return both.scope, both.plan.condition
        if self._source is not None:
            scope = scope.beside(self._source.scope)
        if statement.condition is None:
            return scope, TRUE
        context = self._outer.inner(scope, "ON" if statement.command == "merge" else "WHERE")
        return scope, cast(context.bind(statement.condition), types.BOOLEAN)

    def bind(self) -> RowChange:
        statement, clauses = self._statement, self._statement.clauses
        matched = [clause for clause in clauses if clause.match is Match.MATCHED]
        allows_repeats = statement.command != "merge" or all(
            clause.verb is Verb.DELETE and clause.condition is None for clause in matched
        )
        if not allows_repeats and matched[-1].condition is not None:
            clauses = (*clauses, When(Match.MATCHED, Verb.NOTHING))
        actions = [self._action(clause, allows_repeats) for clause in clauses]
        plan, chosen = self._choose(self._join(), clauses, actions)
        listed = {n: action for n, action in enumerate(actions) if action is not None}
        codes = {n: Literal(int(action), types.INTEGER) for n, action in listed.items()}
        outputs = [_by_clause(chosen, codes, len(listed)), self._address]
        written = {
            n: self._values(clauses[n]) for n, action in listed.items() if action >= Action.UPDATE
        }
        for position in range(len(self._target.columns) if written else 0):
            values = {n: row[position] for n, row in written.items()}
            outputs.append(_by_clause(chosen, values, len(listed)))
        carried = self._target.row_id is not None and Action.UPDATE in actions
        if carried and self._target.row_id is not None:
            outputs.append(self._scan.columns[self._target.row_id])
        items = tuple((Column.new(f"change{i}", e.type), e) for i, e in enumerate(outputs))
        return RowChange(
            Query(Project(plan, items), tuple(column.name for column, _ in items)),
            self._scan,
            None if self._source is None else self._source.plan,
            self._condition,
            frozenset(listed.values()),
            carried,
            Match.NOT_MATCHED_BY_SOURCE in self._matches,
            allows_repeats,
        )

    @staticmethod
    def _action(clause: When, allows_repeats: bool) -> Action | None:
        if clause.verb in (Verb.NOTHING, Verb.ERROR):
            return Action.KEEP if clause.match is Match.MATCHED and not allows_repeats else None
        return Action[clause.verb.name]

    def _join(self) -> Node:
        scan, condition = self._scan, self._condition
        if self._source is None:
            return where(scan, [condition])
        source = self._source.plan
        if Match.NOT_MATCHED_BY_SOURCE in self._matches:
            kind = JoinKind.FULL if Match.NOT_MATCHED in self._matches else JoinKind.LEFT
            return Join(kind, scan, extend(source, [(self._has_source, TRUE)]), condition)
        if Match.NOT_MATCHED in self._matches:
            return Join(JoinKind.LEFT, source, scan, condition)
        if self._statement.command == "delete" and not has_subquery(condition):
            return Join(JoinKind.SEMI, scan, source, condition)
        return where(Join(JoinKind.INNER, scan, source), [condition])

    def _choose(
        self, plan: Node, clauses: Sequence[When], actions: Sequence[Action | None]
    ) -> tuple[Node, Column]:
        """The rows that some clause lists, and a column with the number of that clause."""
        chosen, none = Column.new("clause", types.INTEGER), Literal(None, types.INTEGER)
        arms: list[Expr] = []
        for number, (clause, action) in enumerate(zip(clauses, actions, strict=True)):
            test, result = self._is(clause.match), none if action is None else _number(number)
            context = self._context(clause, "a WHEN clause")
            outcome: Expr = self._failure(clause, context) if clause.verb is Verb.ERROR else result
            if clause.condition is not None:
                condition = cast(context.bind(clause.condition), types.BOOLEAN)
                # CASE, unlike AND, keeps the condition from failing on rows of another kind.
                test = Call("case", (test, condition, Literal(False, types.BOOLEAN)), types.BOOLEAN)
            arms += [test, outcome]
        if arms == [TRUE, _number(0)]:
            return plan, chosen  # with one clause for every row, nothing asks for the number
        plan = extend(plan, [(chosen, Call("case", (*arms, none), types.INTEGER))])
        return Filter(plan, predicate("is_not_null", chosen)), chosen

    def _is(self, match: Match) -> Expr:
        if match is Match.NOT_MATCHED:
            return predicate("is_null", self._address)
        if match is Match.NOT_MATCHED_BY_SOURCE:
            return predicate("is_null", self._has_source)
        sides = {Match.NOT_MATCHED: self._address, Match.NOT_MATCHED_BY_SOURCE: self._has_source}
        return all_of(predicate("is_not_null", c) for m, c in sides.items() if m in self._matches)

    @staticmethod
    def _failure(clause: When, context: Context) -> Expr:
        text = f"MERGE met a row for WHEN {clause.match.name.replace('_', ' ')} THEN ERROR"
        message: Expr = Literal(f"{text}.", types.VARCHAR)
        if clause.message is not None:
            detail = cast(context.bind(clause.message), types.VARCHAR)
            message = call("concat", Literal(f"{text}: ", types.VARCHAR), detail)
        return Call("error", (message,), types.INTEGER, volatile=True)

    def _context(self, clause: When, name: str) -> Context:
        source = self._source
        if source is None or clause.match is Match.NOT_MATCHED_BY_SOURCE:
            return self._outer.inner(self._rows.scope, name)
        if clause.match is Match.NOT_MATCHED:
            return self._outer.inner(source.scope, name)
        if self._target_first:
            return self._outer.inner(source.scope, name).inner(self._rows.scope, name)
        return self._outer.inner(self._scope, name)

    def _values(self, clause: When) -> list[Expr]:
        return bind_assignments(
            clause,
            self._target.columns,
            self._rows.scope,
            Scope() if self._source is None else self._source.scope,
            self._context(clause, "SET" if clause.verb is Verb.UPDATE else "VALUES"),
        )


def _number(number: int) -> Literal:
    return Literal(number, types.INTEGER)


def _by_clause(chosen: Column, values: dict[int, Expr] | dict[int, Literal], clauses: int) -> Expr:
    """Each clause's value on its own rows. The rows of other clauses may hold anything."""
    distinct = list(dict.fromkeys(values.values()))
    if not distinct:
        return Literal(None, types.INTEGER)
    only = distinct[0]
    if len(distinct) == 1 and (len(values) == clauses or isinstance(only, Column | Literal)):
        return only
    arms = [e for n, value in values.items() for e in (predicate("=", chosen, _number(n)), value)]
    return Call("case", (*arms, Literal(None, only.type)), only.type)
