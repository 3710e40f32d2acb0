"""Calls of scalar functions, and the way to the other kinds."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from nunatak_sql import types
from nunatak_sql.bind.aggregates import bind_aggregate, bind_grouping
from nunatak_sql.bind.arguments import arguments
from nunatak_sql.bind.constants import folded
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.documents import TRANSFORMS, bind_transform
from nunatak_sql.bind.names import clock_function
from nunatak_sql.bind.translations import bind_translation
from nunatak_sql.bind.unnest import bind_unnest
from nunatak_sql.bind.windows import bind_window
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast, common_type
from nunatak_sql.functions.families.dates import from_now
from nunatak_sql.functions.families.nested import struct_pack
from nunatak_sql.functions.resolve import call, is_aggregate, is_window, resolve_scalar
from nunatak_sql.parse import syntax
from nunatak_sql.parse.syntax import (
    Name,
    Operator,
    Resolved,
    Syntax,
    bare_name,
    parts,
    row_members,
)
from nunatak_sql.plan.expressions import Column, Expr, Lambda, Literal

_CLAUSES = {
    "distinct": "DISTINCT",
    "order": "ORDER BY",
    "within_group": "WITHIN GROUP",
    "filter": "FILTER",
    "nulls": "IGNORE NULLS or RESPECT NULLS",
}
_MAPPINGS = frozenset(
    f"{prefix}{verb}"
    for prefix in ("list_", "array_", "")
    for verb in ("transform", "apply", "filter")
)
_REDUCTIONS = frozenset({"list_reduce", "array_reduce", "reduce"})
_AGGREGATES_OF_ONE = ("st_union", "st_collect", "st_makeline")  # and scalars of two arguments


def bind_call(node: Syntax, context: Context) -> Expr:
    name: str = node.this
    if name in _AGGREGATES_OF_ONE and len(node.expressions) + bool(node.args.get("receiver")) == 1:
        return _of_many_shapes(node, context)
    if node.args.get("over"):
        return bind_window(node, context)
    if is_aggregate(name) or name == "count_star" or node.args.get("within_group"):
        return bind_aggregate(node, context)
    if is_window(name):
        raise BindError(f'The window function "{name}" needs an OVER clause.')
    for key, clause in _CLAUSES.items():
        if node.args.get(key):
            raise BindError(f'There is no aggregate function "{name}", so {clause} is not allowed.')
    args = arguments(node)
    if name in ("unnest", "unlist", "generate_subscripts"):
        (label, expr), *more = bind_unnest(node, context)
        if label is not None or more:
            raise BindError("UNNEST of a struct must be a whole item of the select list.")
        return expr
    if name == "regexp_split_to_table":
        return context.bind(syntax.call("unnest", syntax.call("string_split_regex", *args)))
    if name in ("grouping", "grouping_id"):
        return bind_grouping(args, context)
    if name == "struct_pack":
        return _struct(args, context)
    if name in ("struct_insert", "struct_update") and args:
        return call(name, context.bind(args[0]), _struct(args[1:], context))
    if name in _MAPPINGS or name in _REDUCTIONS:
        return _call_with_lambda(name, args, context)
    if name == "st_transform" and len(args) == 4 and isinstance(args[3], exp.Kwarg):
        keyword, value = parts(args[3], "this", "expression")
        args = [*args[:3], value if keyword.lower() == "always_xy" else args[3]]
    if any(isinstance(arg, exp.Kwarg) for arg in args):
        raise NotSupportedError(f'Named arguments of "{name}" are not supported.')
    return _scalar_call(name, [context.bind(arg) for arg in args], context)


def _of_many_shapes(node: Syntax, context: Context) -> Expr:
    """The aggregate, over a list if it is given one, and otherwise over rows."""
    name = f"{node.this}_agg"
    if not any(node.args.get(clause) for clause in (*_CLAUSES, "over")):
        shapes = context.bind(arguments(node)[0])
        if shapes.type.is_list:
            return call("list_aggregate", shapes, Literal(name, types.VARCHAR))
    return bind_call(type(node)(**{**node.args, "this": name}), context)


def _scalar_call(name: str, args: Sequence[Expr], context: Context) -> Expr:
    found = context.environment.function(name, args)
    if found is None and not args:
        found = clock_function(name, context)
    if found is None and name == "date" and len(args) == 1:
        found = cast(args[0], types.DATE)
    if found is None and name in TRANSFORMS:
        found = bind_transform(name, [*args[:1], *(folded(arg, context) for arg in args[1:])])
    if found is None and name in ("age", "ago") and len(args) == 1:
        found = from_now(name, args[0], context.environment.function("now", ()))
    found = found or bind_translation(name, args)
    return found or resolve_scalar(name, args)


def _struct(args: Sequence[Syntax], context: Context) -> Expr:
    fields = []
    for arg in args:
        if isinstance(arg, exp.Kwarg):
            name, arg = parts(arg, "this", "expression")
        elif isinstance(arg, Name | Resolved):
            name = arg.args["parts"][-1] if isinstance(arg, Name) else arg.this.name
        else:
            raise BindError("Each field of a struct needs a name, as in `name := value`.")
        fields.append((name, context.bind(arg)))
    return struct_pack(fields)


def lambda_parts(node: Syntax) -> tuple[list[str], Syntax] | None:
    """The parameters and the body of `lambda x: ...` or `x -> ...`."""
    if isinstance(node, exp.Lambda):
        names, body = parts(node, "names", "this")
        return names, body
    if not isinstance(node, Operator) or node.this not in ("->", "->>"):
        return None
    head, body = node.args["operands"]
    if inner := lambda_parts(head):  # In `x -> x ->> 'a'` the second arrow reads JSON.
        return inner[0], Operator(this=node.this, operands=[inner[1], body])
    names = [bare_name(member) for member in row_members(head)]
    return (names, body) if node.this == "->" and all(names) else None


def _call_with_lambda(name: str, args: Sequence[Syntax], context: Context) -> Expr:
    function = lambda_parts(args[1]) if len(args) > 1 else None
    if function is None:
        raise BindError(f'"{name}" takes a list and a lambda, such as `lambda x: x + 1`.')
    values, *rest = map(context.bind, (args[0], *args[2:]))
    if not values.type.is_list and values.type != types.NULL:
        raise BindError(f'"{name}" takes a list, not {values.type}.')
    element = values.type.element if values.type.is_list else types.NULL
    offered = [element, types.BIGINT]
    if name in _REDUCTIONS:
        offered[:1] = [common_type([element, *rest], f'a call of "{name}"')] * 2
    names, body = function
    if not len(offered) - 1 <= len(names) <= len(offered):
        raise BindError(
            f'The lambda of "{name}" takes {len(offered) - 1} or {len(offered)} parameters.'
        )
    parameters = tuple(map(Column.new, names, offered))
    visible = {**context.parameters, **{p.name.lower(): p for p in parameters}}
    bound = replace(context, parameters=visible).bind(body)
    return call(name, values, Lambda(parameters, bound, bound.type), *rest)
