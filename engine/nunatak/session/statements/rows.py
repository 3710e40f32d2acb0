"""DELETE, UPDATE, MERGE, overwrites and upserts."""

from collections.abc import Callable
from dataclasses import replace

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count
from nunatak.session.rows import overwriting
from nunatak.session.rows.changing import Changer
from nunatak.session.rows.narrowing import narrow
from nunatak.session.rows.spreading import QueryRows
from nunatak.session.rows.target import Destination, find_destination
from nunatak.session.rows.upserts import bind_upsert, check_unique
from nunatak_sql.bind.row_changes import RowChange, bind_change
from nunatak_sql.bind.scope import Field
from nunatak_sql.parse.row_statements import same_value
from nunatak_sql.parse.syntax import Resolved, Syntax, operator
from nunatak_sql.plan.expressions import Literal
from nunatak_sql.plan.nodes import Query
from nunatak_sql.plan.row_statements import ChangeRows, InsertInto, Upsert
from nunatak_sql.plan.statements import Statement


def change_rows(context: StatementContext, statement: ChangeRows) -> Outcome:
    destination, change = _bind(context, statement)
    return Changer(context, destination, change, narrow(context, change), statement.command).run()


def _bind(context: StatementContext, statement: ChangeRows) -> tuple[Destination, RowChange]:
    destination = find_destination(context, statement.table)
    statement = replace(statement, table=destination.written_as)
    return destination, bind_change(statement, destination.target, context)


def upsert(context: StatementContext, statement: Upsert) -> Outcome:
    destination = find_destination(context, statement.insert.table)
    change = bind_upsert(context, statement, destination)
    narrowed = narrow(context, change, hold=True)
    assert narrowed.source is not None
    check_unique(context, narrowed.source, narrowed.keys)
    return Changer(context, destination, change, narrowed, "merge").run()


def insert_into(context: StatementContext, statement: InsertInto) -> Outcome:
    destination = find_destination(context, statement.insert.table)
    constants = overwriting.partition_values(context, statement, destination)
    rows = QueryRows(context, [overwriting.bind_rows(context, statement, destination, constants)])
    if statement.replace_where is not None:
        return overwriting.overwrite_where(context, destination, statement.replace_where, rows)
    if not statement.overwrite:
        return count(context.transaction.append(destination.table.name, rows, destination.branch))
    is_static = len(constants) == len(destination.table.metadata.spec.fields)
    if context.settings.partition_overwrite_mode == "dynamic" and not is_static:
        return overwriting.overwrite_partitions(context, destination, rows)
    names = [column.name for column in destination.columns]
    tests = [same_value(names[at], _bound(value)) for at, value in constants.items()]
    condition = operator("AND", *tests) if tests[1:] else next(iter(tests), None)
    return overwriting.overwrite_where(context, destination, condition, rows)


def _bound(value: Literal) -> Syntax:
    return Resolved(this=Field("value", value))


def query_of(context: StatementContext, statement: ChangeRows | InsertInto | Upsert) -> Query:
    """What EXPLAIN shows: the query that finds the rows, before the source's keys prune it."""
    if isinstance(statement, ChangeRows):
        change = _bind(context, statement)[1]
    else:
        destination = find_destination(context, statement.insert.table)
        if isinstance(statement, InsertInto):
            constants = overwriting.partition_values(context, statement, destination)
            return overwriting.bind_rows(context, statement, destination, constants)
        change = bind_upsert(context, statement, destination)
    return Query(narrow(context, change, hold=False).plan, change.query.names)


HANDLERS: dict[type[Statement], Callable[..., Outcome]] = {
    ChangeRows: change_rows,
    InsertInto: insert_into,
    Upsert: upsert,
}
