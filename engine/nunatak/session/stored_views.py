"""A view of the catalog as the binder reads it: in its own dialect, schema and column types."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from nunatak.catalog.protocol import CatalogView, TableName
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.faults import decoding
from nunatak.session.catalogs import Attached
from nunatak.session.names import Names
from nunatak.session.table_parts import is_part
from nunatak_sql.bind.environment import AsOf, View
from nunatak_sql.bind.plans import project
from nunatak_sql.bind.scope import made_unique
from nunatak_sql.errors import BindError, NotSupportedError, ParseError
from nunatak_sql.functions.coercion import cast, implicit_cost
from nunatak_sql.functions.resolve import call
from nunatak_sql.parse.statements import parse_script
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.parse.transpile import DIALECTS
from nunatak_sql.plan.expressions import Call, Column, Expr, Literal
from nunatak_sql.plan.nodes import Query
from nunatak_sql.plan.statements import Select
from nunatak_sql.records import record
from nunatak_sql.tables import CATALOG_NAME, Table
from nunatak_sql.types import VARCHAR, Kind, SqlType

if TYPE_CHECKING:
    from nunatak.session.context import StatementContext

OWN_DIALECT = "duckdb"
# Where a view records what its query called its columns, so that `*` can outlive ALTER TABLE.
QUERY_NAMES = "query-column-names"  # in a version's summary, as JSON
SPARK_QUERY_NAMES = "spark.query-column-names"  # a property, with commas between
OWN_CATALOG = "catalog-name"  # in a version's summary: what its SQL calls the view's catalog


@record(slots=True, kw_only=True)
class StoredView(View):
    name: str
    stored: CatalogView
    catalog: Attached


@record()
class ViewEnvironment:
    """Inside a view, names mean what they did to its author, whatever the connection holds."""

    context: StatementContext
    names: Names
    catalog: str | None  # as another engine calls it
    enclosing: tuple[tuple[Attached, TableName], ...]  # the views being expanded, outermost first

    def table(self, name: Sequence[str], as_of: AsOf | None) -> Table | View:
        found = self.context.table(self._qualified(name), as_of, self.names)
        if not isinstance(found, StoredView):
            return found
        if (inner := (found.catalog, found.stored.name)) in self.enclosing:
            cycle = " reads ".join(home.shown(view) for home, view in (*self.enclosing, inner))
            raise BindError(f"A view cannot read itself: {cycle}.")
        return stored_view(self.context, found.catalog, found.stored, self.enclosing)

    def changes(self, name: Sequence[str], start: AsOf | None, end: AsOf | None) -> Table:
        return self.context.changes(self._qualified(name), start, end, self.names)

    def _qualified(self, name: Sequence[str]) -> Sequence[str]:
        names = self.names
        if len(name) > 2 and self.catalog is not None and name[0].lower() == self.catalog.lower():
            return name[1:]
        if len(name) == 1 and any(map(names.catalog, names.namespace[:1])):
            return name  # with its schema in front, it could be taken for that catalog's
        # Two parts are a schema and a table, or else a table and one of its branches, say.
        is_unclear = len(name) == 2 and (names.current.is_folder or is_part(name[1]))
        if len(name) == 1 or (is_unclear and not names.has_schema(name[:1])):
            return (*names.namespace, *name)
        return name

    def files(self, function: str, locations: Sequence[str], options: Mapping[str, Any]) -> Table:
        # Its author would choose what is read, with its reader's files and credentials.
        raise BindError(
            "A view of the catalog cannot read files. Use a temporary view, or load a table."
        )

    def default_and_comment(self, table: Table, position: int) -> Sequence[str | None]:
        return self.context.default_and_comment(table, position)

    def parameter(self, key: int | str) -> Expr:
        raise NotSupportedError("A parameter in a view is not supported.")

    def function(self, name: str, args: Sequence[Expr]) -> Expr | None:
        if name.lower() in self.context.state.registry.functions:
            raise BindError(f'A view of the catalog cannot call "{name}", a Python function.')
        return self.context.function(name, args)

    def evaluate(self, expr: Expr) -> Literal:
        return self.context.evaluate(expr)

    def run(self, query: Query) -> Sequence[Sequence[Literal]]:
        return self.context.run(query)


def stored_view(
    context: StatementContext,
    catalog: Attached,
    view: CatalogView,
    enclosing: tuple[tuple[Attached, TableName], ...] = (),
) -> StoredView:
    metadata = view.metadata
    dialect, query = _parsed(view)
    own_name = str(metadata.summary.get(OWN_CATALOG, CATALOG_NAME)).lower()
    names = replace(
        context.names,
        catalogs={**context.names.catalogs, own_name: catalog},
        current=catalog,
        namespace=metadata.default_namespace or view.name.namespace,
        in_view=True,
    )
    return StoredView(
        query,
        environment=ViewEnvironment(
            context, names, metadata.default_catalog, (*enclosing, (catalog, view.name))
        ),
        conform=partial(_conformed, view, dialect, query),
        name=catalog.shown(view.name),
        stored=view,
        catalog=catalog,
    )


def _parsed(view: CatalogView) -> tuple[str, Syntax]:
    """The first of the view's texts that we can read. They all mean the same."""
    texts = view.metadata.sql
    failure = f"its SQL is in {', '.join(texts) or 'no dialect'}, which is not supported."
    for dialect in filter(texts.__contains__, (OWN_DIALECT, *DIALECTS)):
        try:
            match parse_script(texts[dialect], dialect).statements:
                case [Select(query)]:
                    return dialect, query
            failure = f"its {dialect} SQL is not a query."
        except (ParseError, NotSupportedError) as error:
            failure = f"in its {dialect} SQL: {error}"
    raise NotSupportedError(f"Cannot read view {view.name}: {failure}")


def _conformed(view: CatalogView, dialect: str, syntax: Syntax, query: Query) -> Query:
    """The columns that the view's schema promises."""
    fields = view.metadata.schema.fields
    outputs: list[tuple[str, Expr]] = []
    for field, position in zip(fields, _positions(view, syntax, query), strict=True):
        column, wanted = query.plan.columns[position], to_sql_type(field.type)
        misfit = _stale(view, f'"{field.name}" was {wanted}, and is now {column.type}')
        if dialect == OWN_DIALECT:  # whose types are richer than Iceberg's
            outputs.append((field.name, column))
        elif _keeps_values(column, wanted):
            outputs.append((field.name, cast(column, wanted)))
        elif wanted.is_integer and column.type.is_numeric:  # as Spark's floor() of a DOUBLE
            outputs.append((field.name, cast(_if_whole(column, str(misfit)), wanted)))
        else:
            raise misfit
    return Query(project(query.plan, outputs), tuple(name for name, _ in outputs))


def _positions(view: CatalogView, syntax: Syntax, query: Query) -> list[int]:
    """Where in the query each of the view's columns is."""
    metadata = view.metadata
    width, names = len(metadata.schema.fields), [n.lower() for n in made_unique(query.names)]
    with decoding("metadata of view", str(view.name)):
        if is_exact := QUERY_NAMES in metadata.summary:
            then = json.loads(metadata.summary[QUERY_NAMES])
        else:
            then = metadata.properties.get(SPARK_QUERY_NAMES, "").split(",")
        if len(then) != width or not all(then):
            then = [field.name for field in metadata.schema.fields]
        then = [name.lower() for name in then]
    has_star = any(
        not isinstance(star.parent, exp.Anonymous)
        for star in syntax.find_all(exp.Star, exp.Columns, exp.Pivot)
    )
    if len(names) == width and not has_star and not is_exact:
        return list(range(width))
    if set(then) <= set(names) and len(set(then)) == width:
        return [names.index(name) for name in then]
    # Engines make up different names for an expression that has none.
    is_alike = (a == b or not a.isidentifier() for a, b in zip(then, names, strict=False))
    if len(names) == width and (not has_star or (not is_exact and all(is_alike))):
        return list(range(width))
    raise _stale(view, f"its query gave ({', '.join(then)}), and now gives ({', '.join(names)})")


def _keeps_values(column: Expr, wanted: SqlType) -> bool:
    """Whether the types differ only as dialects do. A cast that overflows is an error."""
    type = column.type
    if type.is_numeric and wanted.is_numeric:
        return not wanted.is_integer or not (type.is_floating or type.scale)
    if type.is_nested and type.kind is wanted.kind:
        parts: Sequence[SqlType | None] = type.children
        if type.kind is Kind.STRUCT:  # a cast would fill a field that is gone with NULL
            by_name = dict(zip(map(str.lower, type.names), type.children, strict=True))
            parts = [by_name.get(name.lower()) for name in wanted.names]
        pairs = zip(parts, wanted.children, strict=True)
        return all(part and _keeps_values(Column.new("part", part), to) for part, to in pairs)
    return (type.is_timestamp and wanted.is_timestamp) or implicit_cost(column, wanted) is not None


def _if_whole(number: Expr, message: str) -> Expr:
    has_fraction = call("<>", number, call("trunc", number))
    failure = Call("error", (Literal(message, VARCHAR),), number.type, volatile=True)
    return call("case", has_fraction, failure, number)


def _stale(view: CatalogView, cause: str) -> BindError:
    return BindError(f"View {view.name} no longer fits its tables: {cause}. Replace the view.")
