"""Functions in FROM: series, repeated values, and the parts of lists and JSON."""

from collections.abc import Sequence

from nunatak_sql import types
from nunatak_sql.bind.arguments import split_named
from nunatak_sql.bind.constants import evaluate, folded
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.file_functions import FUNCTIONS
from nunatak_sql.bind.names import member
from nunatak_sql.bind.plans import project
from nunatak_sql.bind.scope import Rows, Scope
from nunatak_sql.bind.unnest import as_list, positions
from nunatak_sql.errors import BindError, NotSupportedError, suggestion
from nunatak_sql.functions.coercion import cast, implicit_cost
from nunatak_sql.functions.resolve import call, resolve_scalar
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import Column, Expr, Literal
from nunatak_sql.plan.nodes import Node, Query, Range, Unnest, one_row

_FUNCTIONS = ("range", "generate_series", "unnest", "repeat", "json_each", "json_tree")


def bind_table_function(node: Syntax, outer: Context) -> Rows:
    written, syntax, ordinality = parts(node, "this", "expressions", "ordinality")
    name = written.lower().removeprefix("main.")
    if name not in _FUNCTIONS:
        hint = suggestion(name, (*_FUNCTIONS, *FUNCTIONS))
        raise NotSupportedError(f'The table function "{written}" is not supported.{hint}')
    context = outer.inner(Scope(), f"the arguments of {name}")
    args = [context.bind(arg) for arg in split_named(name, syntax)[0]]
    if name in ("json_each", "json_tree"):
        return Rows.of(_records(name, resolve_scalar(name, args), ordinality), name)
    if name == "repeat":
        return Rows.of(_repeated(args, ordinality, context), name)
    if name != "unnest":
        plan = _series(name, args, ordinality, context)
    elif len(args) == 1:
        plan = _elements(name, as_list(args[0]), ordinality)
    else:
        raise BindError("UNNEST takes one list.")
    return Rows.of(Query(plan, (name, "ordinality")[: len(plan.columns)]), name)


def _elements(name: str, values: Expr, ordinality: bool) -> Node:
    lists = [(Column.new(name, values.type.element), values)]
    if ordinality:
        lists.append((Column.new("ordinality", types.BIGINT), positions(values)))
    return Unnest(one_row(), tuple(lists))


def _records(name: str, records: Expr, ordinality: bool) -> Query:
    plan = _elements(name, records, ordinality)
    record, *position = plan.columns
    outputs = [(field, member(record, field)) for field in record.type.names]
    outputs += [("ordinality", column) for column in position]
    return Query(project(plan, outputs), tuple(name for name, _ in outputs))


def _repeated(args: Sequence[Expr], ordinality: bool, context: Context) -> Query:
    values = [
        folded(arg, context) for arg in (*args[:1], *(cast(a, types.BIGINT) for a in args[1:]))
    ]
    match values:
        case [Literal() as value, Literal(value=int(count))] if count >= 0:
            text = evaluate(cast(value, types.VARCHAR), context).value
            position = Column.new("ordinality", types.BIGINT)
            outputs = [("NULL" if text is None else text, value), ("ordinality", position)]
            outputs = outputs[: 1 + ordinality]
            plan = project(Range(position, 1, count + 1, 1), outputs)
            return Query(plan, tuple(name for name, _ in outputs))
    raise BindError('"repeat" in FROM takes a constant, and a count that is not negative.')


def _series(name: str, args: Sequence[Expr], ordinality: bool, context: Context) -> Node:
    if 1 <= len(args) <= 3 and all(implicit_cost(a, types.BIGINT) is not None for a in args):
        bounds = [folded(cast(arg, types.BIGINT), context) for arg in args]
        values = [bound.value for bound in bounds if isinstance(bound, Literal)]
        if len(values) == len(bounds):
            return _integers(name, values, ordinality)
    return _elements(name, resolve_scalar(name, args), ordinality)


def _integers(name: str, bounds: list[int], ordinality: bool) -> Node:
    if None in bounds:
        bounds = [0, -1]  # no rows
    start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
    if step == 0:
        raise BindError(f'The step of "{name}" cannot be 0.')
    if name == "generate_series":
        stop += 1 if step > 0 else -1
    value = Column.new(name, types.BIGINT)
    plan = Range(value, start, stop, step)
    if not ordinality:
        return plan
    first, stride, one = (Literal(number, types.BIGINT) for number in (start, step, 1))
    position = call("+", call("//", call("-", value, first), stride), one)
    return project(plan, [(name, value), ("ordinality", position)])
