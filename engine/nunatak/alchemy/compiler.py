"""SQLAlchemy's expressions and definitions as our SQL."""

import warnings
from typing import Any

from sqlalchemy import Null, exc, types
from sqlalchemy.sql import compiler

from nunatak_sql.parse.keywords import COLUMN_NAMES, FUNCTION_NAMES, RESERVED


class Preparer(compiler.IdentifierPreparer):
    reserved_words = {word.lower() for word in RESERVED | FUNCTION_NAMES | COLUMN_NAMES}  # noqa: RUF012

    def quote_schema(self, schema: str, *options: Any) -> str:
        """Dots part a catalog from its schema, and a schema from those nested in it."""
        if getattr(schema, "quote", None) is not None:
            return self.quote(schema)
        return ".".join(map(self.quote, schema.split(".")))

    format_schema = quote_schema


class QueryCompiler(compiler.SQLCompiler):
    def _both(self, binary: Any, options: Any) -> tuple[str, str]:
        return self.process(binary.left, **options), self.process(binary.right, **options)

    def render_literal_value(self, value: Any, type_: Any) -> str:
        """A literal has the type that the value would have as a parameter."""
        if isinstance(type_, types.LargeBinary | types.BINARY | types.VARBINARY):
            return "NULL" if value is None else f"unhex('{bytes(value).hex()}')"
        if isinstance(type_, types.Float) and isinstance(value, float):
            return f"CAST('{value}' AS DOUBLE)"
        text: str = super().render_literal_value(value, type_)
        is_uuid = isinstance(type_, types.Uuid) and type_.native_uuid
        if is_uuid or isinstance(type_, types.Date | types.Time | types.DateTime):
            return f"CAST({text} AS {self.dialect.type_compiler_instance.process(type_)})"
        return text

    def limit_clause(self, select: Any, **options: Any) -> str:
        clauses = {"LIMIT": select._limit_clause, "OFFSET": select._offset_clause}
        return "".join(
            f" {word} {self.process(value, **options)}"
            for word, value in clauses.items()
            if value is not None
        )

    def visit_now_func(self, function: Any, **options: Any) -> str:
        return "now()"

    def visit_aggregate_strings_func(self, fn: Any, **options: Any) -> str:
        return f"string_agg{self.function_argspec(fn, **options)}"

    def visit_array(self, array: Any, **options: Any) -> str:
        return f"[{', '.join(self.process(item, **options) for item in array.clauses)}]"

    def visit_empty_set_expr(self, element_types: Any, **options: Any) -> str:
        return f"SELECT {', '.join('NULL' for _ in element_types or [None])} WHERE false"

    def visit_floordiv_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        is_whole = all(isinstance(side.type, types.Integer) for side in (binary.left, binary.right))
        return ("{} // {}" if is_whole else "floor({} / {})").format(*self._both(binary, options))

    def visit_getitem_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return "({})[{}]".format(*self._both(binary, options))

    def visit_slice(self, bounds: Any, **options: Any) -> str:
        """A bound that is left out arrives as NULL, which would make the whole slice NULL."""
        start, stop, step = (
            "" if isinstance(part, Null) else self.process(part, **options)
            for part in (bounds.start, bounds.stop, bounds.step)
        )
        return f"{start}:{stop or '-'}:{step}" if step else f"{start}:{stop}"

    def visit_json_getitem_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        arguments = ", ".join(self._both(binary, options))
        if isinstance(binary.type, types.JSON):
            return f"json_extract({arguments})"
        type = self.dialect.type_compiler_instance.process(binary.type)
        return f"CAST(json_extract_string({arguments}) AS {type})"

    visit_json_path_getitem_op_binary = visit_json_getitem_op_binary

    def _regexp(self, function: str, binary: Any, options: Any) -> str:
        arguments = list(self._both(binary, options))
        if flags := binary.modifiers["flags"]:
            arguments.append(self.render_literal_value(flags, types.String()))
        return f"{function}({', '.join(arguments)})"

    def visit_regexp_match_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return self._regexp("regexp_matches", binary, options)

    def visit_not_regexp_match_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return f"(NOT {self._regexp('regexp_matches', binary, options)})"

    def visit_regexp_replace_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return self._regexp("regexp_replace", binary, options)

    def visit_bitwise_xor_op_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return "xor({}, {})".format(*self._both(binary, options))  # ^ is a power

    def _other_tables(self, word: str, tables: Any, options: Any) -> str:
        options = {**options, "asfrom": True}
        return f"{word} " + ", ".join(self.process(table, **options) for table in tables)

    def update_from_clause(
        self, update_stmt: Any, from_table: Any, extra_froms: Any, from_hints: Any, **options: Any
    ) -> str:
        return self._other_tables("FROM", extra_froms, options)

    def delete_extra_from_clause(
        self, delete_stmt: Any, from_table: Any, extra_froms: Any, from_hints: Any, **options: Any
    ) -> str:
        return self._other_tables("USING", extra_froms, options)


class DefinitionCompiler(compiler.DDLCompiler):
    """Iceberg has no constraints but NOT NULL, and no indexes."""

    def _text(self, value: str) -> str:
        return self.sql_compiler.render_literal_value(value, types.String())

    def get_column_specification(self, column: Any, **options: Any) -> str:
        text: str = super().get_column_specification(column, **options)
        return text if column.comment is None else f"{text} COMMENT {self._text(column.comment)}"

    def post_create_table(self, table: Any) -> str:
        clauses = []
        for option in ("partitioned_by", "sorted_by"):
            if terms := table.dialect_options["nunatak"][option]:
                clauses.append(f"{option.replace('_', ' ').upper()} ({terms})")
        if table.comment is not None:
            clauses.append(f"COMMENT {self._text(table.comment)}")
        if properties := table.dialect_options["nunatak"]["properties"]:
            pairs = (f"{self._text(k)} = {self._text(str(v))}" for k, v in properties.items())
            clauses.append(f"TBLPROPERTIES ({', '.join(pairs)})")
        return "".join(f"\n{clause}" for clause in clauses)

    def visit_create_table(self, create: Any, **options: Any) -> str:
        text: str = super().visit_create_table(create, **options)  # type: ignore[no-untyped-call]
        table = create.element
        if not table.primary_key.columns:
            return text
        if create.if_not_exists:  # the ALTER would change a table that was there already
            _warn_left_out("A primary key under IF NOT EXISTS")
            return text
        keys = ", ".join(map(self.preparer.format_column, table.primary_key.columns))
        name = self.preparer.format_table(table)
        return f"{text.rstrip()};\nALTER TABLE {name} SET IDENTIFIER FIELDS {keys}"

    def create_table_constraints(self, table: Any, *arguments: Any, **options: Any) -> str:
        for constraint in table.constraints:
            if constraint is not table.primary_key and constraint._should_create_for_compiler(self):
                _warn_left_out(f"A {type(constraint).__name__} of {table.name}")
        return ""

    def visit_column_check_constraint(self, constraint: Any, **options: Any) -> str:
        _warn_left_out("A column's CheckConstraint")
        return ""

    def visit_create_index(self, create: Any, *arguments: Any, **options: Any) -> str:
        if create.element.unique:
            _warn_left_out(f"The unique index {create.element.name}")
        return _NO_INDEX

    def visit_drop_index(self, drop: Any, **options: Any) -> str:
        return _NO_INDEX


_NO_INDEX = "-- Iceberg tables have no indexes."


def _warn_left_out(what: str) -> None:
    warnings.warn(f"{what} is left out: Iceberg cannot enforce it.", exc.SAWarning, stacklevel=2)
