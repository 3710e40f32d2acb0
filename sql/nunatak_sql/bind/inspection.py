"""DESCRIBE, SUMMARIZE and SHOW, which are queries like any other."""

from collections.abc import Sequence

from nunatak_sql import types
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.environment import Environment
from nunatak_sql.bind.plans import cast_columns, project, without_null_type
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call, resolve_aggregate
from nunatak_sql.parse.script import parse_query, tokenize
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import AggregateCall, Column, Expr, Literal
from nunatak_sql.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    Limit,
    Node,
    Project,
    Query,
    Scan,
    Sort,
    Unnest,
    Values,
)
from nunatak_sql.tables import Table
from nunatak_sql.types import BIGINT, DOUBLE, VARCHAR, Kind

DESCRIPTION = ("column_name", "column_type", "null", "key", "default", "extra")
_QUARTILES = {"q25": 0.25, "q50": 0.5, "q75": 0.75}
_LISTINGS = {
    "TABLES": """
        SELECT DISTINCT table_name AS name FROM information_schema.tables
        WHERE table_catalog = 'temp'
            OR (table_catalog = current_database() AND table_schema = current_schema())
        ORDER BY name""",
    "ALL TABLES": """
        SELECT table_catalog AS database, table_schema AS schema, table_name AS name,
            list(column_name ORDER BY ordinal_position) AS column_names,
            list(data_type ORDER BY ordinal_position) AS column_types,
            table_catalog = 'temp' AS temporary
        FROM information_schema.columns GROUP BY 1, 2, 3 ORDER BY 1, 2, 3""",
    "SCHEMAS": """
        SELECT catalog_name AS database_name, schema_name,
            schema_name = current_schema() AS current
        FROM information_schema.schemata WHERE catalog_name = current_database()
        ORDER BY string_split(schema_name, '.')""",
    "DATABASES": "SELECT catalog_name AS database_name FROM information_schema.catalogs ORDER BY 1",
}


def bind_show(node: Syntax, outer: Context) -> Query:
    text = _LISTINGS[parts(node, "this")[0]]
    return Context(outer.binder).bind_query(parse_query(tokenize(text), text))


def bind_describe(node: Syntax, outer: Context) -> Query:
    rows = description(outer.bind_query(parts(node, "this")[0]), outer.environment)
    columns = tuple(Column.new(name, VARCHAR) for name in DESCRIPTION)
    cells = tuple(tuple(Literal(value, VARCHAR) for value in row) for row in rows)
    return Query(Values(columns, cells), DESCRIPTION)


def description(query: Query, environment: Environment) -> list[tuple[str | None, ...]]:
    """A row of DESCRIBE for each column. One that comes straight from a table keeps its details."""
    origins = _origins(query.plan)
    rows: list[tuple[str | None, ...]] = []
    for name, column in zip(query.names, query.plan.columns, strict=True):
        nullable, default, comment = True, None, None
        if column in origins:
            table, position = origins[column]
            nullable = table.columns[position].nullable
            default, comment = environment.default_and_comment(table, position)
        type = str(without_null_type(column.type))
        rows.append((name, type, "YES" if nullable else "NO", None, default, comment))
    return rows


def _origins(plan: Node) -> dict[Column, tuple[Table, int]]:
    if isinstance(plan, Scan):
        return {column: (plan.table, position) for column, position in plan.fields}
    if not isinstance(plan, Project | Filter | Sort | Limit | Join):
        return {}
    return {column: origin for child in plan.inputs for column, origin in _origins(child).items()}


def bind_summarize(node: Syntax, outer: Context) -> Query:
    """One pass computes all the figures. Each kind is gathered in a list, and those become rows."""
    query = outer.bind_query(parts(node, "this")[0])
    plan = cast_columns(query.plan, [without_null_type(c.type) for c in query.plan.columns])
    summary = _Summary()
    rows = list(map(summary.row, query.names, plan.columns))
    figures = Aggregate(plan, (), tuple((c, a) for a, c in summary.aggregates.items()))
    lists = tuple(
        (Column.new(name, value.type), call("list_value", *(row[name] for row in rows)))
        for name, value in rows[0].items()
    )
    outputs: Sequence[tuple[str, Expr]] = [(column.name, column) for column, _ in lists]
    return Query(project(Unnest(figures, lists), outputs), tuple(rows[0]))


class _Summary:
    def __init__(self) -> None:
        self.aggregates: dict[AggregateCall, Column] = {}

    def row(self, name: str, column: Column) -> dict[str, Expr]:
        type = column.type
        is_dated = type.is_timestamp or type.kind in (Kind.DATE, Kind.TIME)
        is_measure = type.is_numeric or is_dated
        nothing = Literal(None, types.NULL)
        value = cast(cast(column, types.JSON), VARCHAR) if type.holds_variant else column
        value = cast(value, value.type.with_files(types.FILE_STRUCT))
        count = self._of("count")
        nulls = call("*", Literal(100.0, DOUBLE), call("-", count, self._of("count", column)))
        share = call("/", nulls, call("nullif", count, Literal(0, BIGINT)))
        return {
            "column_name": Literal(name, VARCHAR),
            "column_type": Literal(str(type), VARCHAR),
            "min": self._text("min", value),
            "max": self._text("max", value),
            "approx_unique": self._of("approx_count_distinct", value),
            "avg": self._text("avg", column) if is_measure else nothing,
            "std": self._text("stddev_samp", column) if type.is_numeric else nothing,
            **{
                label: self._quartile(column, fraction) if is_measure else nothing
                for label, fraction in _QUARTILES.items()
            },
            "count": count,
            "null_percentage": cast(share, types.decimal(9, 2)),
        }

    def _quartile(self, column: Column, fraction: float) -> Expr:
        return self._text("approx_quantile", column, Literal(fraction, types.FLOAT))

    def _text(self, function: str, *args: Expr) -> Expr:
        return cast(self._of(function, *args), VARCHAR)

    def _of(self, function: str, *args: Expr) -> Expr:
        aggregate = resolve_aggregate(function, args)
        return self.aggregates.setdefault(aggregate, Column.new(function, aggregate.type))
