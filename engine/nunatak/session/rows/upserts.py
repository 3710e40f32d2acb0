"""An upsert: a MERGE on key columns, whose source has each key once."""

from collections.abc import Sequence

from sqlglot import exp

from nunatak.execution.held import HeldTable
from nunatak.session.context import StatementContext
from nunatak.session.rows.target import Destination
from nunatak_sql import types
from nunatak_sql.bind.query import bind_query
from nunatak_sql.bind.row_changes import RowChange, bind_change
from nunatak_sql.bind.scope import Rows
from nunatak_sql.bind.statements import bind_insert, position_of
from nunatak_sql.errors import BindError, DataError
from nunatak_sql.functions.resolve import resolve_aggregate
from nunatak_sql.parse.syntax import Name as NameSyntax
from nunatak_sql.parse.syntax import Resolved, operator, select_all
from nunatak_sql.plan.expressions import Column, Literal, predicate
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Limit,
    Node,
    Query,
    Scan,
    passed,
    select,
    where,
)
from nunatak_sql.plan.row_statements import ChangeRows, Implied, Match, Upsert, Verb, When
from nunatak_sql.plan.statements import Insert, Name, ValueRows

_SOURCE = "excluded"


def bind_upsert(
    context: StatementContext, statement: Upsert, destination: Destination
) -> RowChange:
    columns = destination.columns
    insert, given = _with_known_columns(context, statement.insert)
    query = bind_insert(insert, columns, context)
    keys = _keys(statement, destination)
    filled = set(range(len(columns)))
    if given is not None:
        filled = {_position(name, destination) for name in given}
    for key in keys:
        if _position(key[0], destination) not in filled:
            raise BindError(f'The rows to upsert lack the key column "{key[0]}".')
    alias = statement.alias or destination.written_as[-1]
    if alias.lower() == _SOURCE:
        raise BindError('A table called "excluded" needs another alias in an upsert.')
    tests = [operator("=", _name(alias, *key), _name(_SOURCE, *key)) for key in keys]
    overwritten = tuple(((columns[at].name,), _name(_SOURCE, columns[at].name)) for at in filled)
    clauses = (
        statement.on_conflict or When(Match.MATCHED, Verb.UPDATE, values=overwritten),
        When(Match.NOT_MATCHED, Verb.INSERT, values=Implied.BY_POSITION),
    )
    source = Resolved(this=Rows.of(query, _SOURCE))
    condition = operator("AND", *tests) if tests[1:] else tests[0]
    merge = ChangeRows("merge", destination.written_as, clauses, alias, source, condition)
    return bind_change(merge, destination.target, context, target_first=True)


def _with_known_columns(
    context: StatementContext, insert: Insert
) -> tuple[Insert, tuple[str, ...] | None]:
    if not insert.by_name or isinstance(insert.source, ValueRows):
        return insert, insert.columns
    query = bind_query(insert.source, context, keep_null_type=True)
    rows = select_all(Resolved(this=Rows.of(query, _SOURCE)))
    return Insert(insert.table, rows, query.names), query.names


def _keys(statement: Upsert, destination: Destination) -> list[Name]:
    if statement.keys:
        return [(destination.columns[_position(key, destination)].name,) for key in statement.keys]
    schema = destination.table.metadata.schema
    if not schema.identifier_field_ids:
        raise BindError(
            f"{destination.table.name} has no identifier fields, so an upsert must name its keys: "
            "with ON CONFLICT (...) in SQL, or on=[...] in Python."
        )
    return [tuple(step.name for step in schema.paths[id]) for id in schema.identifier_field_ids]


def _position(name: str, destination: Destination) -> int:
    names = [column.name for column in destination.columns]
    return names.index(name) if name in names else position_of(name, destination.columns)


def _name(*parts: str) -> exp.Expr:
    return NameSyntax(parts=list(parts))


def check_unique(context: StatementContext, source: Node, keys: Sequence[Column]) -> None:
    """A key that is new to the table would otherwise be inserted twice."""
    if isinstance(source, Scan) and isinstance(table := source.table, HeldTable):
        positions = dict(source.fields)
        if len(table.rows) < 2 or any(table.is_key(positions[key]) for key in keys):
            return
    call = resolve_aggregate("count", [])
    rows = Column.new("rows", call.type)
    known = where(source, (predicate("is_not_null", key) for key in keys))
    groups = Aggregate(known, passed(keys), ((rows, call),))
    repeated = Limit(Filter(groups, predicate(">", rows, Literal(1, types.BIGINT))), 1)
    names = tuple(key.name for key in keys)
    for row in context.stream(Query(select(repeated, keys), names)).table().to_pylist():
        key = ", ".join(f"{name} = {value!r}" for name, value in row.items())
        raise DataError(f"The rows to upsert have the key {key} more than once.")
