"""What a name in an expression stands for: a parameter, a column, an alias or a whole row."""

from collections.abc import Sequence
from dataclasses import replace

from nunatak_sql import types
from nunatak_sql.bind.context import Allow, Context
from nunatak_sql.bind.scope import Field
from nunatak_sql.errors import BindError, ColumnNotFoundError, NotSupportedError, suggestion
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.families.nested import struct_pack
from nunatak_sql.functions.resolve import resolve_scalar
from nunatak_sql.plan.expressions import Expr, Literal, has_subquery, is_volatile
from nunatak_sql.types import Kind

_CLOCK_KEYWORDS = {
    "current_timestamp": types.TIMESTAMPTZ,
    "current_date": types.DATE,
    "localtimestamp": types.TIMESTAMP,
    "localtime": types.TIME,
}
_CLOCK_FUNCTIONS = {
    "get_current_timestamp": types.TIMESTAMPTZ,
    "transaction_timestamp": types.TIMESTAMPTZ,
    "today": types.DATE,
    "current_date": types.DATE,
    "current_localtimestamp": types.TIMESTAMP,
    "current_localtime": types.TIME,
}
_SESSION_KEYWORDS = ("current_schema", "current_catalog")
_UNSUPPORTED_KEYWORDS = ("current_time", "current_user", "current_role", "session_user")
_MAX_QUALIFIER = 8


def resolve_name(path: Sequence[str], context: Context) -> Field:
    """The innermost meaning of a dotted name, under the name that a result gives it."""
    parameter = context.parameters.get(path[0].lower())
    if parameter is not None:
        return _with_members(Field(path[0], parameter), path[1:])
    for level in context.chain():
        found = _in_level(path, level)
        if found is not None:
            level.scope.reads += 1
            return found
    value = _keyword(path[0].lower(), context) if len(path) == 1 else None
    if value is None:
        raise _not_found(path, context)
    return Field(path[0], value)


def _in_level(path: Sequence[str], context: Context) -> Field | None:
    scope = context.scope
    for split in range(min(len(path) - 1, _MAX_QUALIFIER), 0, -1):
        if found := scope.find(path[split], path[:split]):
            _note(found, context)
            return _with_members(found, path[split + 1 :])
    if len(path) == 2 and path[0].lower() == "alias" and (found := _alias(path[1], context)):
        return found
    found = scope.find(path[0])
    is_key = found and found.expr in context.block.keys and not context.block.groups_by_all
    if found is None or (context.prefers_aliases and not is_key):
        _note(found, context)
        found = _alias(path[0], context) or found
    if found is None:
        return _whole_row(path, context)
    if len(path) > 1 and not _has_members(found.expr):
        return None
    return _with_members(found, path[1:])


def _note(found: Field | None, context: Context) -> None:
    if found and context.prefers_aliases:
        context.block.named_in_having.append(found.expr)


def _alias(name: str, context: Context) -> Field | None:
    positions = context.block.aliases.get(name.lower(), ())
    before = context.aliases_before
    position = next((p for p in reversed(positions) if before is None or p < before), None)
    if position is None:
        return None
    item = context.block.items[position]
    is_after_grouping = Allow.AGGREGATES in context.allows
    if is_after_grouping and item.outputs and item.outputs[0][1] in context.block.keys:
        return Field(name, item.outputs[0][1])
    expr = replace(
        context, aliases_before=position, prefers_aliases=False, in_alias=True, parameters={}
    ).bind(item.syntax)
    if before is not None and (is_volatile(expr) or has_subquery(expr)):
        raise BindError(
            f'The alias "{name}" cannot be reused in the select list, because it holds '
            "a subquery or a function that gives a new value each time."
        )
    return Field(name, expr)


def _whole_row(path: Sequence[str], context: Context) -> Field | None:
    sources = context.scope.named(path)
    if not sources:
        return None
    if len(sources) > 1:
        raise BindError(f'The table "{".".join(path)}" is ambiguous. Give each table an alias.')
    return Field(path[-1], struct_pack([(each.name, each.expr) for each in sources[0].visible]))


def _has_members(expr: Expr) -> bool:
    return expr.type.kind in (Kind.STRUCT, Kind.MAP, Kind.JSON, Kind.VARIANT, Kind.NULL)


def _with_members(found: Field, members: Sequence[str]) -> Field:
    for name in members:
        found = Field(name, member(found.expr, name))
    return found


def member(expr: Expr, name: str) -> Expr:
    """`expr.name`."""
    if not _has_members(expr):
        raise BindError(f'A value of type {expr.type} has no field "{name}".')
    return resolve_scalar("subscript", [expr, Literal(name, types.VARCHAR, untyped=True)])


def _keyword(name: str, context: Context) -> Expr | None:
    if name in _UNSUPPORTED_KEYWORDS:
        raise NotSupportedError(f"{name.upper()} is not supported.")
    if name in _SESSION_KEYWORDS:
        return context.environment.function(name, ())
    return _clock(_CLOCK_KEYWORDS.get(name), context)


def clock_function(name: str, context: Context) -> Expr | None:
    return _clock(_CLOCK_FUNCTIONS.get(name), context)


def _clock(type: types.SqlType | None, context: Context) -> Expr | None:
    now = None if type is None else context.environment.function("now", ())
    if type is None or now is None:
        return None
    return cast(cast(now, types.TIMESTAMP) if type == types.TIME else now, type)


def _not_found(path: Sequence[str], context: Context) -> BindError:
    name, qualifier = path[-1], path[:-1]
    if not qualifier and name.lower() in context.block.aliases:
        return BindError(f'The alias "{name}" is used before it is defined.')
    sources = [source for level in context.chain() for source in level.scope.sources]
    if qualifier:
        table = ".".join(qualifier)
        named = [source for source in sources if source.answers_to(qualifier)]
        if not named:
            hint = suggestion(qualifier[-1], (source.path[-1] for source in sources))
            return ColumnNotFoundError(f'There is no table or struct "{table}" in FROM.{hint}')
        hint = suggestion(name, (each.name for source in named for each in source.fields))
        return ColumnNotFoundError(f'The table "{table}" has no column "{name}".{hint}')
    known = [each.name for source in sources for each in source.fields]
    hint = suggestion(name, [*known, *context.block.aliases, *context.parameters])
    return ColumnNotFoundError(f'There is no column "{name}" for {context.clause}.{hint}')
