"""The values that UPDATE, and the UPDATE and INSERT of a MERGE, give to a row."""

from collections.abc import Sequence

from nunatak_sql import types
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.scope import Scope
from nunatak_sql.bind.statements import check_width, default_of, position_of
from nunatak_sql.bind.stored_values import convert
from nunatak_sql.errors import BindError, ColumnNotFoundError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.plan.row_statements import Implied, Verb, When
from nunatak_sql.plan.statements import ColumnDefinition, Name
from nunatak_sql.types import Kind

_Item = tuple[Name, Expr | None]  # None is DEFAULT


def bind_assignments(
    clause: When, columns: Sequence[ColumnDefinition], target: Scope, source: Scope, at: Context
) -> list[Expr]:
    """A value for each column. One that is not set stays, or in a new row takes its default."""
    items: list[_Item]
    if isinstance(clause.values, Implied):
        items = _implied(clause.values, columns, source)
    else:
        items = [
            (_unqualified(name, target), None if value is None else at.bind(value))
            for name, value in clause.values
        ]
    if clause.is_positional:
        items = _by_position([value for _, value in items], columns)
    before: list[Expr] = [field.expr for field in target.star]
    if clause.verb is Verb.INSERT:
        before = list(map(default_of, columns))
    return _assigned(items, columns, before, ())


def _implied(kind: Implied, columns: Sequence[ColumnDefinition], source: Scope) -> list[_Item]:
    if kind is Implied.BY_POSITION:
        return _by_position([field.expr for field in source.star], columns)
    if kind is Implied.BY_NAME:
        return [((field.name,), field.expr) for field in source.star]
    items: list[_Item] = []
    for column in columns:
        if (found := source.find(column.name)) is None:
            raise ColumnNotFoundError(
                f'The source has no column "{column.name}", which * needs. '
                "BY NAME takes only the columns that the source has."
            )
        items.append(((column.name,), found.expr))
    return items


def _by_position(values: Sequence[Expr | None], columns: Sequence[ColumnDefinition]) -> list[_Item]:
    check_width(len(columns), len(values))
    return [((column.name,), value) for column, value in zip(columns, values, strict=True)]


def _unqualified(name: Name, target: Scope) -> Name:
    """Spark lets the table's name stand before a column. A struct of that name comes second."""
    for length in range(len(name) - 1, 0, -1):
        if target.find(name[length], name[:length]) is not None:
            return name[length:]
    return name


def _assigned(
    items: Sequence[_Item], columns: Sequence[ColumnDefinition], before: Sequence[Expr], path: Name
) -> list[Expr]:
    exact = {column.name: position for position, column in enumerate(columns)}
    by_column: dict[int, list[_Item]] = {}
    for (first, *rest), value in items:
        position = exact[first] if first in exact else position_of(first, columns)
        by_column.setdefault(position, []).append((tuple(rest), value))
    values = list(before)
    for position, own in by_column.items():
        column = columns[position]
        here = (*path, column.name)
        if all(rest for rest, _ in own):
            values[position] = _with_fields(own, before[position], here)
        elif len(own) > 1:
            raise BindError(f'The column "{".".join(here)}" is given more than one value.')
        elif (value := own[0][1]) is not None:
            values[position] = convert(value, column.type, ".".join(here))
        elif path:
            raise BindError(f'Only a column can be set to DEFAULT, not "{".".join(here)}".')
        else:
            values[position] = default_of(column)
    return values


def _with_fields(items: Sequence[_Item], struct: Expr, path: Name) -> Expr:
    type = struct.type
    if type.kind is not Kind.STRUCT:
        raise BindError(f'"{".".join(path)}" is not a struct, so it has no fields to set.')
    fields = list(map(ColumnDefinition, type.names, type.children))
    before = [
        Call("struct_extract", (struct, Literal(field.name, types.VARCHAR)), field.type)
        for field in fields
    ]
    return cast(call("row", *_assigned(items, fields, before, path)), type)
