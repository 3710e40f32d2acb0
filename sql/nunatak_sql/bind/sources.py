"""The items of FROM: tables, views, CTEs and subqueries, and the way to the other kinds."""

import re
from collections.abc import Sequence

from sqlglot import exp

from nunatak_sql import limits, types
from nunatak_sql.bind.arguments import split_named
from nunatak_sql.bind.constants import constant, evaluate
from nunatak_sql.bind.context import Binder, Context, Cte
from nunatak_sql.bind.environment import AsOf, View
from nunatak_sql.bind.file_functions import BY_ENDING, FUNCTIONS, bind_file_function
from nunatak_sql.bind.joins import joined
from nunatak_sql.bind.pivots import pivot, unpivot
from nunatak_sql.bind.samples import sampled
from nunatak_sql.bind.scope import Field, Rows, Scope
from nunatak_sql.bind.table_functions import bind_table_function
from nunatak_sql.errors import BindError, NotSupportedError, TableNotFoundError, suggestion
from nunatak_sql.functions.coercion import cast
from nunatak_sql.parse.statements import parse_name
from nunatak_sql.parse.syntax import Relation, Resolved, Syntax, parts
from nunatak_sql.plan.expressions import Column, Literal
from nunatak_sql.plan.nodes import CteRef, Query, scan_of
from nunatak_sql.tables import Table

_CHANGES = "table_changes"
_FILE_NAME = re.compile(r"(?i)\.(parquet|[ct]sv|(nd)?json|jsonl)(\.(gz|zst|bz2|xz))?$")


def bind_source(node: Syntax, outer: Context) -> Rows:
    match node:
        case exp.Table() if node.args.get("is_path"):
            return _file(parts(node, "parts", "is_path")[0][0], outer)
        case exp.Table():
            return _named(node, outer)
        case Relation():
            this, alias = parts(node, "this", "alias")
            name, columns = parts(alias, "this", "columns")
            return bind_source(this, outer).renamed(name, columns or ())
        case exp.Join():
            return _joins(node, outer)
        case exp.Subquery():
            return Rows.of(outer.bind_query(parts(node, "this")[0]), "unnamed_subquery")
        case exp.TableFromRows() if node.this.lower() == _CHANGES:
            return _changes(node, outer)
        case exp.TableFromRows() if (function := node.this.lower()) in FUNCTIONS:
            return _scan(bind_file_function(function, node, outer), [function])
        case exp.TableFromRows():
            return bind_table_function(node, outer)
        case exp.TableSample():
            rows = bind_source(node.this, outer)
            return Rows(sampled(rows.plan, node, outer), rows.scope)
        case exp.Pivot():
            return Rows.of(pivot(node, bind_source(node.this, outer), outer), "unnamed_pivot")
        case exp.UnpivotColumns():
            return Rows.of(unpivot(node, bind_source(node.this, outer), outer), "unnamed_pivot")
        case Resolved():
            bound: Rows = node.this
            return bound
    raise NotSupportedError(f"{node.key.upper()} in FROM is not supported.")


def _joins(node: Syntax, outer: Context) -> Rows:
    joins = []
    while isinstance(node, exp.Join):
        joins.append(node)
        node = node.this
    limits.check_limit(len(joins), limits.MAX_JOINS, "joins")
    left = bind_source(node, outer)
    for join in reversed(joins):
        reads = left.scope.reads
        right = bind_source(join.expression, outer.inner(left.scope, "FROM"))
        left = joined(join, left, right, left.scope.reads > reads, outer)
    return left


def _named(node: Syntax, outer: Context) -> Rows:
    path, version = parts(node, "parts", "version")
    cte = outer.ctes.get(path[0].lower()) if len(path) == 1 else None
    try:
        found = cte or _look_up(path, version and _as_of(version, outer), outer)
    except TableNotFoundError:
        if version or len(path) > 1 or not _FILE_NAME.search(path[0]):
            raise
        return _file(path[0], outer)
    if not isinstance(found, Cte | View):
        return _scan(found, path)
    if version:
        raise BindError(f'"{path[-1]}" is not a table, so it has no versions.')
    if isinstance(found, Cte):
        return Rows.of(_read(found), path[0])
    outer.binder.view_uses += 1
    limits.check_limit(outer.binder.view_uses, limits.MAX_VIEW_USES, "uses of views")
    rows = Rows.of(_expand(found, outer.binder), path[-1]).renamed(path[-1], found.names)
    return Rows(rows.plan, Scope.of(path, rows.scope.star))


def _file(location: str, outer: Context) -> Rows:
    """As in DuckDB, the file's name up to its first dot names the table."""
    stem = location.partition("?")[0].rpartition("/")[2].lstrip(".").partition(".")[0]
    return _scan(outer.environment.files(BY_ENDING, [location], {}), [stem or "file"])


def _expand(view: View, binder: Binder) -> Query:
    reader = binder.environment
    binder.environment = view.environment or reader
    try:
        query = Context(binder).bind_query(view.query)
    finally:
        binder.environment = reader
    return view.conform(query) if view.conform else query


def _changes(node: Syntax, outer: Context) -> Rows:
    args = split_named(_CHANGES, parts(node, "expressions", "this")[0])[0]
    values = [constant(arg, outer, f"the arguments of {_CHANGES}") for arg in args]
    if not 1 <= len(values) <= 3 or values[0].type != types.VARCHAR or values[0].value is None:
        raise BindError(f"{_CHANGES} takes a table's name as a string, then up to two versions.")
    start, end, *_ = *(_version(value, outer) for value in values[1:]), None, None
    return _scan(outer.environment.changes(parse_name(values[0].value), start, end), [_CHANGES])


def _version(value: Literal, outer: Context) -> AsOf | None:
    if value.value is None:
        return None
    if value.type.is_timestamp or value.type == types.DATE:
        return AsOf(timestamp=evaluate(cast(value, types.TIMESTAMPTZ), outer).value)
    return _named_version(value)


def _look_up(path: Sequence[str], as_of: AsOf | None, outer: Context) -> Table | View:
    try:
        return outer.environment.table(path, as_of)
    except TableNotFoundError as error:
        hint = suggestion(path[-1], (cte.name for cte in outer.ctes.values()))
        if not hint or path[-1].lower() in outer.ctes:
            raise
        raise TableNotFoundError(f'There is no table "{".".join(path)}".{hint}') from error


def _scan(table: Table, path: Sequence[str]) -> Rows:
    columns = [Column.new(column.name, column.type) for column in table.columns]
    fields = [Field(c.name, c, t.hidden) for c, t in zip(columns, table.columns, strict=True)]
    plan = scan_of(table, columns)
    return Rows(plan, Scope.of(path, fields))


def _read(cte: Cte) -> Query:
    if not isinstance(cte.definition, Query):
        raise cte.definition
    cte.is_read = True
    names, columns = cte.definition.names, cte.definition.plan.columns
    fields = tuple((Column.new(names[i], column.type), i) for i, column in enumerate(columns))
    return Query(CteRef(cte.id, cte.name, fields), names)


def _as_of(version: Syntax, outer: Context) -> AsOf:
    kind, node = parts(version, "this", "expression")
    value = constant(node, outer, "AS OF")
    if value.value is None:
        raise BindError("The version or time after AS OF cannot be NULL.")
    if kind == "TIMESTAMP":
        return AsOf(timestamp=evaluate(cast(value, types.TIMESTAMPTZ), outer).value)
    return _named_version(value)


def _named_version(value: Literal) -> AsOf:
    if not value.type.is_integer and value.type != types.VARCHAR:
        raise BindError(
            f"A version is a snapshot id or a branch's or tag's name, not {value.type}."
        )
    return AsOf(version=value.value)
