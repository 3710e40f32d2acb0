"""What SQLAlchemy's inspector asks. Each answer loads only the table that it is about."""

from typing import Any

from sqlalchemy import Connection, exc
from sqlalchemy.engine import default, interfaces, reflection

from nunatak.alchemy.types import reflected_type
from nunatak_sql.errors import NamespaceNotFoundError, TableNotFoundError
from nunatak_sql.parse.statements import parse_script
from nunatak_sql.plan.alter_statements import AlterTable, ChangeColumns, SetIdentifiers


class Reflection(default.DefaultDialect):
    def _get_default_schema_name(self, connection: Connection) -> str:
        return str(connection.exec_driver_sql("SELECT current_schema()").scalar_one())

    @reflection.cache
    def get_schema_names(self, connection: Connection, **options: Any) -> list[str]:
        return sorted(row.schema_name for row in connection.exec_driver_sql("SHOW SCHEMAS"))

    def has_schema(self, connection: Connection, schema_name: str, **options: Any) -> bool:
        return self._listed(connection, "TABLES", schema_name) is not None

    @reflection.cache
    def has_table(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> bool:
        self._ensure_has_table_connection(connection)
        rows = self._listed(connection, "TABLES", schema) or ()
        return any(row.name.lower() == table_name.lower() for row in rows)

    @reflection.cache
    def get_table_names(
        self, connection: Connection, schema: str | None = None, **options: Any
    ) -> list[str]:
        schema = schema or self._get_default_schema_name(connection)  # without registered data
        names = {row.name for row in self._listed(connection, "TABLES", schema) or ()}
        return sorted(names.difference(self.get_view_names(connection, schema, **options)))

    @reflection.cache
    def get_view_names(
        self, connection: Connection, schema: str | None = None, **options: Any
    ) -> list[str]:
        rows = self._listed(connection, "VIEWS", schema) or ()
        return sorted(row.viewName for row in rows if not row.isTemporary)

    def get_temp_view_names(
        self, connection: Connection, schema: str | None = None, **options: Any
    ) -> list[str]:
        rows = self._listed(connection, "VIEWS", None) or ()
        return sorted(row.viewName for row in rows if row.isTemporary)

    @reflection.cache
    def get_columns(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> list[interfaces.ReflectedColumn]:
        return [
            {
                "name": row.column_name,
                "type": reflected_type(row.column_type),
                "nullable": row.null == "YES",
                "default": row.default,
                "autoincrement": False,
                "comment": row.extra,
            }
            for row in self._about(connection, "DESCRIBE", table_name, schema)
        ]

    @reflection.cache
    def get_pk_constraint(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> interfaces.ReflectedPrimaryKeyConstraint:
        """The identifier fields, unless one is inside a struct: part of a key is no key."""
        keys: list[str] = []
        text = self._definition(connection, table_name, schema)
        if text.startswith("CREATE TABLE") and "SET IDENTIFIER FIELDS" in text:
            match parse_script(text).statements[-1]:
                case AlterTable(action=ChangeColumns(changes=[SetIdentifiers(paths=paths)])):
                    keys = [path[0] for path in paths if max(map(len, paths)) == 1]
        return {"name": None, "constrained_columns": keys}

    @reflection.cache
    def get_table_comment(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> interfaces.ReflectedTableComment:
        if self._is_temporary(connection, table_name, schema):
            return {"text": None}
        properties = dict(self._about(connection, "SHOW TBLPROPERTIES", table_name, schema))
        return {"text": properties.get("comment")}

    @reflection.cache
    def get_view_definition(
        self, connection: Connection, view_name: str, schema: str | None = None, **options: Any
    ) -> str:
        text = self._about(connection, "SHOW CREATE TABLE", view_name, schema)[0][0]
        if text.startswith("CREATE TABLE"):
            raise exc.NoSuchTableError(f"{view_name} is a table, not a view.")
        return str(text)

    def _none(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> list[Any]:
        self.get_columns(connection, table_name, schema, **options)  # a missing table is an error
        return []

    get_foreign_keys = get_indexes = get_unique_constraints = get_check_constraints = _none

    def _nothing(
        self, connection: Connection, schema: str | None = None, **options: Any
    ) -> list[str]:
        return []

    get_temp_table_names = get_materialized_view_names = get_sequence_names = _nothing

    def _definition(self, connection: Connection, table: str, schema: str | None) -> str:
        if self._is_temporary(connection, table, schema):
            return ""
        return str(self._about(connection, "SHOW CREATE TABLE", table, schema)[0][0])

    def _is_temporary(self, connection: Connection, table: str, schema: str | None) -> bool:
        return not schema and table.lower() in map(str.lower, self.get_temp_view_names(connection))

    def _listed(self, connection: Connection, what: str, schema: str | None) -> list[Any] | None:
        """None if there is no such schema."""
        place = f" FROM {self.identifier_preparer.quote_schema(schema)}" if schema else ""
        try:
            return list(connection.exec_driver_sql(f"SHOW {what}{place}"))
        except exc.DBAPIError as error:
            if isinstance(error.orig, NamespaceNotFoundError):
                return None
            raise

    def _about(
        self, connection: Connection, verb: str, table: str, schema: str | None
    ) -> list[Any]:
        preparer = self.identifier_preparer
        name = (f"{preparer.quote_schema(schema)}." if schema else "") + preparer.quote(table)
        try:
            return list(connection.exec_driver_sql(f"{verb} {name}"))
        except exc.DBAPIError as error:
            if isinstance(error.orig, TableNotFoundError | NamespaceNotFoundError):
                raise exc.NoSuchTableError(f"{schema}.{table}" if schema else table) from error
            raise
