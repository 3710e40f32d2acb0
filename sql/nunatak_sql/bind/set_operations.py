"""UNION, INTERSECT and EXCEPT, and VALUES."""

from collections.abc import Sequence

from sqlglot import exp

from nunatak_sql import types
from nunatak_sql.bind.arguments import sort_key
from nunatak_sql.bind.column_names import column_name
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.modifiers import Output, finish, ordinal
from nunatak_sql.bind.plans import cast_columns, project
from nunatak_sql.bind.scope import Rows, Scope
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast, common_type, forced_common_type
from nunatak_sql.parse.syntax import Name, Syntax, bare_name, parts
from nunatak_sql.plan.expressions import Column, Expr, Literal, has_subquery
from nunatak_sql.plan.nodes import Query, SetKind, SetOp, Values, one_row

MODIFIERS = ("order", "limit", "offset")


def bind_set_operation(node: Syntax, outer: Context) -> Query:
    # A chain such as `a UNION b EXCEPT c` leans left, and is not nesting, however long it is.
    chain = [node]
    while isinstance(chain[-1].this, exp.SetOperation):
        chain.append(chain[-1].this)
    operands = [chain[-1].this]
    branches = [outer.bind_query(operands[0])]
    for step, parent in zip(reversed(chain), [*reversed(chain[:-1]), None], strict=True):
        operands.append(step.expression)
        branches.append(outer.bind_query(step.expression))
        if parent is None or not _merges_into(step, parent):
            branches = [_combined(step, operands, branches, outer)]
            operands = operands[:1]
    return branches[0]


def _merges_into(step: Syntax, parent: Syntax) -> bool:
    return (
        isinstance(step, exp.Union)
        and isinstance(parent, exp.Union)
        and all(step.args[key] == parent.args[key] for key in ("distinct", "by_name"))
        and not any(step.args.get(key) for key in MODIFIERS)
    )


def _combined(
    node: Syntax, operands: Sequence[Syntax], branches: Sequence[Query], outer: Context
) -> Query:
    distinct, by_name, order, *_ = parts(
        node, "distinct", "by_name", *MODIFIERS, "this", "expression"
    )
    if by_name:
        branches, operands = _aligned_by_name(branches), ()
    check_widths(branches)
    names = branches[0].names
    shared = [
        forced_common_type(column.type for column in columns)
        for columns in zip(*(branch.plan.columns for branch in branches), strict=True)
    ]
    inputs = tuple(cast_columns(branch.plan, shared) for branch in branches)
    plan = SetOp(SetKind[node.key.upper()], inputs, tuple(map(Column.new, names, shared)), distinct)
    query = Query(plan, names)
    keys = [
        sort_key(ordered, key)
        for ordered in order or ()
        for key in _order_keys(ordered.this, query, operands, branches, outer)
    ]
    return finish(plan, Output(list(zip(names, plan.columns, strict=True)), keys), node, outer)


def check_widths(branches: Sequence[Query]) -> None:
    widths = sorted({len(branch.names) for branch in branches})
    if len(widths) > 1:
        raise BindError(
            "The queries of a set operation must have the same number of columns, "
            f"not {widths[0]} and {widths[-1]}."
        )


def _aligned_by_name(branches: Sequence[Query]) -> list[Query]:
    names: dict[str, str] = {}
    for name in (name for branch in branches for name in branch.names):
        names.setdefault(name.lower(), name)
    aligned = []
    for branch in branches:
        own: dict[str, Expr] = dict(
            zip(map(str.lower, branch.names), branch.plan.columns, strict=True)
        )
        if len(own) < len(branch.names):
            raise BindError("With UNION BY NAME, the columns of a query must have different names.")
        outputs = [(name, own.get(key, Literal(None, types.NULL))) for key, name in names.items()]
        aligned.append(Query(project(branch.plan, outputs), tuple(names.values())))
    return aligned


def _order_keys(
    node: Syntax,
    query: Query,
    operands: Sequence[Syntax],
    branches: Sequence[Query],
    outer: Context,
) -> Sequence[Expr]:
    """A key may be a position, a name from any branch, or an expression that one selects."""
    columns = query.plan.columns
    if isinstance(node, exp.All):
        return columns
    if isinstance(node, exp.Literal | exp.PositionalColumn):
        return [columns[ordinal(node, len(columns), "ORDER BY")]]
    if wanted := bare_name(node):
        for branch in branches:
            names = [name.lower() for name in branch.names]
            if wanted in names:
                return [columns[names.index(wanted)]]
    texts = {column_name(node, {}).lower()}
    if isinstance(node, Name):
        texts.add(column_name(Name(parts=node.args["parts"][-1:]), {}).lower())
    for operand in operands:
        if isinstance(operand, exp.Select) and len(operand.expressions) == len(columns):
            for column, item in zip(columns, operand.expressions, strict=True):
                if column_name(item.unalias(), {}).lower() in texts:
                    return [column]
    return [outer.inner(Rows.of(query, "unnamed_subquery").scope, "ORDER BY").bind(node)]


def bind_values(node: Syntax, outer: Context) -> Query:
    context = outer.inner(Scope(), "VALUES")
    rows = [
        [context.bind(cell) for cell in parts(row, "expressions")[0]]
        for row in parts(node, "expressions")[0]
    ]
    if len({len(row) for row in rows}) > 1:
        raise BindError("All the rows of VALUES must have the same number of columns.")
    shared = [common_type(cells, "a column of VALUES") for cells in zip(*rows, strict=True)]
    names = tuple(f"col{i}" for i in range(len(shared)))
    columns = tuple(map(Column.new, names, shared))
    cells = tuple(tuple(map(cast, row, shared)) for row in rows)
    if not any(has_subquery(c) for row in cells for c in row if not isinstance(c, Literal)):
        return Query(Values(columns, cells), names)
    # A subquery needs a row to be joined to.
    plans = tuple(project(one_row(), list(zip(names, row, strict=True))) for row in cells)
    return Query(SetOp(SetKind.UNION, plans, columns) if len(plans) > 1 else plans[0], names)
