"""UNNEST in a select list. Lists become rows of an Unnest node, and structs become columns."""

import sys

from nunatak_sql import types
from nunatak_sql.bind.arguments import arguments, split_named
from nunatak_sql.bind.constants import constant
from nunatak_sql.bind.context import Allow, Context
from nunatak_sql.bind.names import member
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call
from nunatak_sql.parse.syntax import Function, Syntax
from nunatak_sql.plan.expressions import Column, Expr, Literal
from nunatak_sql.types import Kind

_ONE = Literal(1, types.BIGINT)


def is_unnest(node: Syntax) -> bool:
    return isinstance(node, Function) and node.this in ("unnest", "unlist")


def as_list(expr: Expr) -> Expr:
    """The argument of UNNEST as a list of any length."""
    if expr.type == types.NULL:
        return Literal(None, types.list_of(types.NULL))
    if not expr.type.is_list:
        raise BindError(f"UNNEST takes a list, not {expr.type}.")
    return cast(expr, types.list_of(expr.type.element))


def positions(values: Expr) -> Expr:
    """The list 1, 2, ... that is as long as `values`."""
    return call("generate_series", _ONE, call("len", values))


def bind_unnest(node: Syntax, context: Context) -> list[tuple[str | None, Expr]]:
    """The resulting columns. Only a struct's fields come with names."""
    context.require(Allow.UNNEST, "UNNEST")
    if context.parameters:
        raise BindError("UNNEST cannot be used in a lambda.")
    args, named = split_named("unnest", arguments(node), ("recursive", "max_depth"))
    inside = context.within("UNNEST", context.allows & ~Allow.UNNEST)
    if node.this == "generate_subscripts":
        if len(args) != 2 or constant(args[1], context, node.this).value != 1:
            raise NotSupportedError("generate_subscripts takes a list and the dimension 1 only.")
        expr = positions(as_list(inside.bind(args[0])))
    elif len(args) == 1:
        expr = inside.bind(args[0])
    else:
        raise BindError("UNNEST takes one list or struct.")
    if expr.type.kind is not Kind.STRUCT:
        expr = as_list(expr)
    depth = _depth(named, context)
    levels, type = 0, expr.type
    while type.is_list and levels < depth:
        levels, type = levels + 1, type.element
    unnests = context.block.unnests
    unnests += [[] for _ in range(levels - len(unnests))]
    for level in reversed(unnests[:levels]):
        element = Column.new("unnest", expr.type.element)
        level.append((element, as_list(expr)))
        expr = element
    return _fields(None, expr, depth - levels)


def _depth(named: dict[str, Syntax], context: Context) -> int:
    if "max_depth" in named:
        depth: int | None = constant(named["max_depth"], context, "UNNEST", types.BIGINT).value
        if depth is None or depth < 1:
            raise BindError("The max_depth of UNNEST must be at least 1.")
        return depth
    recursive = named.get("recursive")
    is_recursive = recursive and constant(recursive, context, "UNNEST", types.BOOLEAN).value
    return sys.maxsize if is_recursive else 1


def _fields(name: str | None, expr: Expr, depth: int) -> list[tuple[str | None, Expr]]:
    if depth == 0 or expr.type.kind is not Kind.STRUCT:
        return [(name, expr)]
    return [leaf for n in expr.type.names for leaf in _fields(n, member(expr, n), depth - 1)]
