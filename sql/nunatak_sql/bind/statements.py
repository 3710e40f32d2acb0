"""Binding the parts of statements: constants, column definitions and the rows to insert."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from nunatak_sql.bind.environment import AsOf, Environment, View
from nunatak_sql.bind.query import bind_expression, bind_query
from nunatak_sql.bind.scope import made_unique
from nunatak_sql.bind.stored_values import convert, naming_column
from nunatak_sql.bind.types import bind_type
from nunatak_sql.errors import (
    BindError,
    ColumnNotFoundError,
    DataError,
    NotSupportedError,
    suggestion,
)
from nunatak_sql.functions.coercion import cast
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.expressions import Column, Expr, Literal, has_subquery, is_volatile
from nunatak_sql.plan.nodes import Node, Project, Query, Values, one_row
from nunatak_sql.plan.statements import (
    ColumnClause,
    ColumnDefinition,
    CreateTable,
    Insert,
    ValueRows,
)
from nunatak_sql.records import record
from nunatak_sql.tables import Table
from nunatak_sql.types import FILE, FILE_STRUCT, SqlType


def bind_constant(syntax: Syntax, environment: Environment) -> Literal:
    """The value of an expression that stands alone, such as SET's."""
    expr = bind_expression(syntax, environment)
    if isinstance(expr, Literal):
        return expr
    query = Query(Project(one_row(), ((Column.new("value", expr.type), expr),)), ("value",))
    return environment.run(query)[0][0]


def bind_create_table(
    statement: CreateTable, environment: Environment
) -> tuple[tuple[ColumnDefinition, ...], Query | None]:
    """The new table's columns, and the query that fills them, if there is one."""
    _check_distinct((clause.name for clause in statement.columns), "CREATE TABLE")
    if statement.query is not None and all(clause.type is None for clause in statement.columns):
        query = bind_query(statement.query, environment)
        columns = _columns_of(query, [clause.name for clause in statement.columns])
        columns = _with_own_files(columns, dict(statement.properties).get("format-version"))
    else:
        columns = tuple(bind_column(clause, environment) for clause in statement.columns)
        if statement.query is None:
            return columns, None
        query = bind_query(statement.query, environment, keep_null_type=True)
        check_width(len(columns), len(query.names))
    return columns, _arrange(query.plan, range(len(columns)), columns)


def _with_own_files(
    columns: Sequence[ColumnDefinition], version: str | None
) -> tuple[ColumnDefinition, ...]:
    """A format version that lacks FILE gets structs."""
    file = FILE_STRUCT if version in ("1", "2", "3") else FILE
    return tuple(replace(column, type=column.type.with_files(file)) for column in columns)


def _columns_of(query: Query, renamed: Sequence[str]) -> tuple[ColumnDefinition, ...]:
    if len(renamed) > len(query.names):
        check_width(len(renamed), len(query.names))
    names = made_unique((*renamed, *query.names[len(renamed) :]))
    pairs = zip(names, query.plan.columns, strict=True)
    return tuple(ColumnDefinition(name, column.type) for name, column in pairs)


def bind_column(clause: ColumnClause, environment: Environment) -> ColumnDefinition:
    if clause.type is None:
        raise BindError(f'Column "{clause.name}" needs a type.')
    type = bind_type(clause.type)
    default = bind_default(clause.default, type, clause.name, environment)
    return ColumnDefinition(clause.name, type, clause.nullable, default, clause.comment)


def bind_default(
    syntax: Syntax | None, type: SqlType, column: str, environment: Environment
) -> Literal | None:
    """A column's DEFAULT; None if it has none, or NULL."""
    if syntax is None:
        return None
    constants = _ConstantsOnly(environment, column)
    given = bind_expression(syntax, constants)
    try:
        expr = cast(given, type)
        if is_volatile(expr) or has_subquery(expr):
            raise constants.refusal()
        value = expr if isinstance(expr, Literal) else environment.evaluate(expr)
    except (BindError, DataError) as error:
        raise error.__class__(f'Column "{column}" cannot take this DEFAULT. {error}') from None
    return None if value.value is None else value


@record()
class _ConstantsOnly:
    """Iceberg stores a default's value, so `DEFAULT now()` would stay at the time of creation."""

    environment: Environment
    column: str

    def refusal(self) -> NotSupportedError:
        return NotSupportedError(
            f'The DEFAULT of column "{self.column}" is not a constant, which Iceberg requires.'
        )

    def table(self, name: Sequence[str], as_of: AsOf | None) -> Table | View:
        raise self.refusal()

    def changes(self, name: Sequence[str], start: AsOf | None, end: AsOf | None) -> Table:
        raise self.refusal()

    def files(self, function: str, locations: Sequence[str], options: Mapping[str, Any]) -> Table:
        raise self.refusal()

    def default_and_comment(self, table: Table, position: int) -> Sequence[str | None]:
        raise self.refusal()

    def parameter(self, key: int | str) -> Expr:
        return self.environment.parameter(key)

    def function(self, name: str, args: Sequence[Expr]) -> Expr | None:
        if self.environment.function(name, args) is not None:
            raise self.refusal()
        return None

    def evaluate(self, expr: Expr) -> Literal:
        return self.environment.evaluate(expr)

    def run(self, query: Query) -> Sequence[Sequence[Literal]]:
        raise self.refusal()


def bind_insert(
    statement: Insert, columns: Sequence[ColumnDefinition], environment: Environment
) -> Query:
    """A query with all of the table's columns, in its order and of its types."""
    if isinstance(statement.source, ValueRows):
        return bind_insert_values(statement, statement.source, columns, [environment])
    query = bind_query(statement.source, environment, keep_null_type=True)
    targets = _targets(query.names if statement.by_name else statement.columns, columns)
    check_width(len(targets), len(query.names))
    return _arrange(query.plan, targets, columns)


def bind_insert_values(
    statement: Insert,
    values: ValueRows,
    columns: Sequence[ColumnDefinition],
    environments: Iterable[Environment],
) -> Query:
    """Like `bind_insert`, with the rows once for each environment's parameters."""
    targets = _targets(statement.columns, columns)
    filled = [columns[target] for target in targets]
    for row in values.rows:
        check_width(len(targets), len(row))
    rows = [
        tuple(
            default_of(column) if cell is None else bind_expression(cell, environment)
            for cell, column in zip(row, filled, strict=True)
        )
        for environment in environments
        for row in values.rows
    ]
    outputs = tuple(
        Column.new(column.name, _cell_type((row[i] for row in rows), column.type))
        for i, column in enumerate(filled)
    )
    typed = tuple(
        tuple(convert(cell, c.type, c.name) for cell, c in zip(row, outputs, strict=True))
        for row in rows
    )
    return _arrange(Values(outputs, typed), targets, columns)


def _cell_type(cells: Iterable[Expr], target: SqlType) -> SqlType:
    # Cells of one type are converted together, as a column. Mixed ones go straight to the target
    # type one by one, since a common type could lose digits or refuse the mix.
    found = {cell.type for cell in cells if not (isinstance(cell, Literal) and cell.value is None)}
    return found.pop() if len(found) == 1 else target


def _arrange(plan: Node, targets: Iterable[int], columns: Sequence[ColumnDefinition]) -> Query:
    given = dict(zip(targets, plan.columns, strict=True))
    names = {given[i]: columns[i].name for i in given if columns[i].type.is_spatial}
    if names and isinstance(plan, Project):
        named = ((c, naming_column(e, names[c]) if c in names else e) for c, e in plan.items)
        plan = Project(plan.input, tuple(named))
    items = tuple(
        (
            Column.new(column.name, column.type),
            convert(given[i], column.type, column.name) if i in given else default_of(column),
        )
        for i, column in enumerate(columns)
    )
    return Query(Project(plan, items), tuple(column.name for column in columns))


def default_of(column: ColumnDefinition) -> Literal:
    return column.default or Literal(None, column.type)


def _targets(names: Sequence[str] | None, columns: Sequence[ColumnDefinition]) -> list[int]:
    if names is None:
        return list(range(len(columns)))
    exact = {column.name: i for i, column in enumerate(columns)}
    targets = [exact[name] if name in exact else position_of(name, columns) for name in names]
    if len(set(targets)) < len(targets):
        _check_distinct(names, "INSERT")
    return targets


def position_of(name: str, columns: Sequence[ColumnDefinition]) -> int:
    matches = [i for i, column in enumerate(columns) if column.name.lower() == name.lower()]
    if not matches:
        hint = suggestion(name, (column.name for column in columns))
        raise ColumnNotFoundError(f'The table has no column "{name}".{hint}')
    if len(matches) > 1:
        raise BindError(f'Several columns differ from "{name}" only by case. Spell one exactly.')
    return matches[0]


def _check_distinct(names: Iterable[str], statement: str) -> None:
    seen = set()
    for name in names:
        if name.lower() in seen:
            raise BindError(f'{statement} names the column "{name}" twice.')
        seen.add(name.lower())


def check_width(columns: int, values: int) -> None:
    if columns != values:
        raise BindError(
            f"Each row needs {columns} value{'s' * (columns != 1)}, one for each column, "
            f"but has {values}."
        )
