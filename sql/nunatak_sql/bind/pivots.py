"""PIVOT as filtered aggregates, and UNPIVOT as an UNNEST of lists."""

from collections.abc import Sequence
from itertools import product
from math import prod

from sqlglot import exp

from nunatak_sql import limits, types
from nunatak_sql.bind.column_names import column_name
from nunatak_sql.bind.constants import constant, evaluate, run
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.expressions import bind_field
from nunatak_sql.bind.plans import columns_within, project, settled
from nunatak_sql.bind.scope import Field, Rows
from nunatak_sql.bind.stars import expand_item
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast, unify
from nunatak_sql.functions.resolve import call, is_aggregate
from nunatak_sql.parse import syntax
from nunatak_sql.parse.syntax import Function, Name, Resolved, Syntax, parts, row_members
from nunatak_sql.plan.expressions import Column, Expr, Literal, SortKey, all_of
from nunatak_sql.plan.nodes import Aggregate, Filter, Limit, Node, Query, Sort, Unnest

Choice = tuple[str, Expr]  # a result column's name, and which rows count for it


def pivot(node: Syntax, rows: Rows, outer: Context) -> Query:
    fields, using, group, _ = parts(node, "fields", "using", "group", "this")
    context = outer.inner(rows.scope, "PIVOT")
    measures = [i for n in using or [syntax.call("count_star")] for i in expand_item(n, context)]
    choices = [_choices(field, rows, context) for field in fields]
    count = prod(map(len, choices)) * len(measures)
    limits.check_limit(count, limits.MAX_PIVOT_COLUMNS, "columns of a PIVOT")
    keys: list[Syntax] = [Name(parts=[name]) for name in group]
    if fields and not keys:
        used = _columns_named([*(f.this for f in fields), *(m.syntax for m in measures)], context)
        keys = [
            Resolved(this=f) for f in rows.scope.star if used.isdisjoint(columns_within(f.expr))
        ]
    items = list(keys)
    for chosen in product(*choices):
        test = Resolved(this=Field("test", all_of(test for _, test in chosen)))
        for measure in measures:
            labels = [label for label, _ in chosen]
            if measure.alias or len(measures) > 1 or not labels:
                labels.append(measure.alias or column_name(measure.syntax, {}))
            items.append(exp.Alias(this=_filtered(measure.syntax, test), alias="_".join(labels)))
    if not items:
        raise BindError("The PIVOT has no columns.")
    group = exp.Group(expressions=[syntax.number(i + 1) for i in range(len(keys))])
    return outer.bind_query(exp.Select(expressions=items, from_=Resolved(this=rows), group=group))


def _columns_named(nodes: Sequence[Syntax], context: Context) -> set[Column]:
    names = (
        part
        for node in nodes
        for part in syntax.walk_expression(node)
        if isinstance(part, Name | Resolved)
    )
    return columns_within(*map(context.bind, names))


def _filtered(measure: Syntax, test: Syntax) -> Syntax:
    def is_measure(part: Syntax) -> bool:
        return isinstance(part, Function) and (is_aggregate(part.this) or part.this == "count_star")

    def with_filter(part: Syntax) -> Syntax | None:
        if not is_measure(part):
            return None
        own = part.args.get("filter")
        return Function(
            **{**part.args, "filter": syntax.operator("AND", own, test) if own else test}
        )

    if sum(map(is_measure, syntax.walk_expression(measure))) != 1:
        raise BindError("Each expression that a PIVOT computes must hold exactly one aggregate.")
    result: Syntax = syntax.rewritten(measure, with_filter)
    return result


def _choices(field: Syntax, rows: Rows, context: Context) -> list[Choice]:
    this, entries, query = parts(field, "this", "expressions", "query")
    subjects = [context.bind(member) for member in row_members(this)]
    if entries:
        return [_listed(entry, subjects, context) for entry in entries]
    if len(subjects) > 1:
        raise BindError("A PIVOT on a row of values needs an IN list.")
    text = cast(subjects[0], types.VARCHAR)
    if query:
        plan = context.uncorrelated("PIVOT").bind_query(query.this).plan
        if len(plan.columns) != 1:
            raise BindError("The subquery of a PIVOT must give one column.")
        plan = project(plan, [("value", cast(plan.columns[0], types.VARCHAR))])
    else:
        value = Column.new("value", types.VARCHAR)
        plan = Sort(Aggregate(rows.plan, ((value, text),)), (SortKey(value),))
    found = run(Query(Limit(plan, limits.MAX_PIVOT_COLUMNS + 2), ("value",)), context)
    labels = dict.fromkeys(row[0].value for row in found if row[0].value is not None)
    return [(label, call("=", text, Literal(label, types.VARCHAR))) for label in labels]


def _listed(entry: Syntax, subjects: Sequence[Expr], context: Context) -> Choice:
    alias = None
    if isinstance(entry, exp.Alias):
        entry, alias = parts(entry, "this", "alias")
    values = [
        constant(syntax.string(m.args["parts"][-1]) if isinstance(m, Name) else m, context, "PIVOT")
        for m in row_members(entry)
    ]
    if len(values) != len(subjects):
        raise BindError(f"Each entry in the IN list of the PIVOT needs {len(subjects)} values.")
    texts = (evaluate(cast(value, types.VARCHAR), context).value for value in values)
    label = alias or "_".join("NULL" if text is None else text for text in texts)
    pairs = zip(subjects, values, strict=True)
    return label, all_of(call("is_not_distinct_from", *pair) for pair in pairs)


def unpivot(node: Syntax, rows: Rows, outer: Context) -> Query:
    entries, name, value_names, include_nulls, _ = parts(
        node, "expressions", "name", "values", "include_nulls", "this"
    )
    context = outer.inner(rows.scope, "UNPIVOT")
    labels: list[Expr] = []
    groups = []
    for item in (item for entry in entries for item in expand_item(entry, context)):
        members = row_members(item.syntax)
        if len(members) != len(value_names):
            raise BindError(f"Each entry of the UNPIVOT needs {len(value_names)} columns.")
        label = item.alias or "_".join(_source_name(member, context) for member in members)
        labels.append(Literal(label, types.VARCHAR))
        groups.append([settled(context.bind(member)) for member in members])
    if not groups:
        raise BindError("The UNPIVOT has no columns.")
    used = columns_within(*(expr for group in groups for expr in group))
    kept = [(f.name, f.expr) for f in rows.scope.star if used.isdisjoint(columns_within(f.expr))]
    lists = [call("list_value", *unify(e, "UNPIVOT")) for e in (labels, *zip(*groups, strict=True))]
    columns = list(map(Column.new, [name, *value_names], (each.type.element for each in lists)))
    plan: Node = Unnest(rows.plan, tuple(zip(columns, lists, strict=True)))
    if not include_nulls:
        plan = Filter(plan, all_of(call("is_not_null", column) for column in columns[1:]))
    outputs = [*kept, *((column.name, column) for column in columns)]
    return Query(project(plan, outputs), tuple(name for name, _ in outputs))


def _source_name(node: Syntax, context: Context) -> str:
    fields = filter(None, (bind_field(part, context) for part in syntax.walk_expression(node)))
    names = list(dict.fromkeys(each.name for each in fields))
    if len(names) != 1:
        raise BindError("Each expression of an UNPIVOT must read exactly one column.")
    return names[0]
