"""From the syntax of an expression to a typed expression."""

from collections.abc import Callable

from sqlglot import exp

from nunatak_sql import types
from nunatak_sql.bind import subqueries
from nunatak_sql.bind.calls import bind_call
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.modifiers import is_whole
from nunatak_sql.bind.names import member, resolve_name
from nunatak_sql.bind.operators import apply_operator
from nunatak_sql.bind.scope import Field
from nunatak_sql.bind.types import bind_type
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.constants import number_literal
from nunatak_sql.functions.resolve import call, resolve_scalar
from nunatak_sql.functions.spatial_binding import cast_target
from nunatak_sql.parse import syntax
from nunatak_sql.parse.script import parameter_key
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import FALSE, TRUE, Expr, Literal


def bind_scalar(node: Syntax, context: Context) -> Expr:
    handler = _HANDLERS.get(type(node))
    if handler is not None:
        return handler(node, context)
    if isinstance(node, exp.Star | exp.Columns):
        raise BindError(f"* and COLUMNS cannot be used here in {context.clause}.")
    if isinstance(node, exp.Lambda):
        raise BindError("A lambda can only be an argument of a list function.")
    raise NotSupportedError(f"{node.key.upper()} is not supported.")


def bind_field(node: Syntax, context: Context) -> Field | None:
    """The column or field that the node names, if it is only a name."""
    if isinstance(node, syntax.Name):
        return resolve_name(parts(node, "parts")[0], context)
    if isinstance(node, syntax.Resolved):
        found: Field = parts(node, "this")[0]
        return found
    if isinstance(node, exp.PositionalColumn):
        position: int = parts(node, "this")[0]
        fields = [each for source in context.scope.sources for each in source.visible]
        if not 1 <= position <= len(fields):
            raise BindError(f"#{position} is out of range: FROM has {len(fields)} columns.")
        return fields[position - 1]
    return None


def _field(node: Syntax, context: Context) -> Expr:
    found = bind_field(node, context)
    assert found is not None
    return found.expr


def _literal(node: Syntax, context: Context) -> Expr:
    text, is_string = parts(node, "this", "is_string")
    if text == str(-(2**31)) and not is_string:  # DuckDB reads the digits before the sign
        return Literal(int(text), types.BIGINT, untyped=True)
    return Literal(text, types.VARCHAR, untyped=True) if is_string else number_literal(text)


def _parameter(node: Syntax, context: Context) -> Expr:
    return context.environment.parameter(parameter_key(parts(node, "this")[0]))


def _operator(node: Syntax, context: Context) -> Expr:
    name, operands = parts(node, "this", "operands")
    return apply_operator(name, [context.bind(operand) for operand in operands])


def _cast(node: Syntax, context: Context) -> Expr:
    this, to, safe = parts(node, "this", "to", "safe")
    value, type = context.bind(this), bind_type(to)
    return cast(value, cast_target(value, type) if type.is_spatial else type, lenient=bool(safe))


def _case(node: Syntax, context: Context) -> Expr:
    this, branches, default = parts(node, "this", "ifs", "default")
    subject = this and context.bind(this)
    args: list[Expr] = []
    for branch in branches:
        test, result = map(context.bind, parts(branch, "this", "true"))
        args += [call("=", subject, test) if subject else cast(test, types.BOOLEAN), result]
    return call("case", *args, context.bind(default))


def _in(node: Syntax, context: Context) -> Expr:
    this, items, negated = parts(node, "this", "expressions", "negated")
    test = resolve_scalar("in", [context.bind(item) for item in (this, *items)])
    return call("not", test) if negated else test


def _between(node: Syntax, context: Context) -> Expr:
    return call("between", *map(context.bind, parts(node, "this", "low", "high")))


def _interval(node: Syntax, context: Context) -> Expr:
    this, unit = parts(node, "this", "unit")
    amount = context.bind(this)
    if unit in syntax.FRACTIONAL_UNITS:
        return call(f"to_{unit}", cast(amount, types.DOUBLE))
    is_digits = isinstance(amount, Literal) and is_whole(str(amount.value))
    if not (amount.type.is_integer or is_digits):
        amount = call("trunc", cast(amount, types.DOUBLE))
    whole = types.BIGINT if unit in syntax.LONG_UNITS else types.INTEGER
    return call(f"to_{unit}", cast(amount, whole))


def _subscript(node: Syntax, context: Context) -> Expr:
    return call("subscript", *map(context.bind, parts(node, "this", "index")))


def _slice(node: Syntax, context: Context) -> Expr:
    this, start, stop, step = (
        part and context.bind(part) for part in parts(node, "this", "start", "stop", "step")
    )
    first, last = number_literal("1"), number_literal("-1")
    if step is None:
        return call("array_slice", this, start or first, stop or last)
    backward = call("<", cast(step, types.BIGINT), number_literal("0"))
    start = start or call("if", backward, last, first)
    stop = stop or call("if", backward, first, last)
    return call("array_slice", this, start, stop, step)


def _dot(node: Syntax, context: Context) -> Expr:
    this, name = parts(node, "this", "name")
    return member(context.bind(this), name)


def _array(node: Syntax, context: Context) -> Expr:
    items, query = parts(node, "expressions", "query")
    if query:
        return subqueries.bind_array(query, context)
    return call("list_value", *map(context.bind, items))


_HANDLERS: dict[type[Syntax], Callable[[Syntax, Context], Expr]] = {
    syntax.Name: _field,
    syntax.Resolved: _field,
    exp.PositionalColumn: _field,
    exp.Literal: _literal,
    exp.Null: lambda node, context: Literal(None, types.NULL),
    exp.Boolean: lambda node, context: TRUE if parts(node, "this", "bare")[0] else FALSE,
    exp.Placeholder: _parameter,
    exp.Paren: lambda node, context: context.bind(parts(node, "this")[0]),
    syntax.Operator: _operator,
    syntax.Function: bind_call,
    exp.Cast: _cast,
    exp.Case: _case,
    exp.In: _in,
    exp.Between: _between,
    exp.Interval: _interval,
    exp.Bracket: _subscript,
    exp.Slice: _slice,
    exp.Dot: _dot,
    exp.Array: _array,
    exp.Subquery: subqueries.bind_scalar_subquery,
    exp.Exists: subqueries.bind_exists,
    syntax.Quantified: subqueries.bind_quantified,
}
