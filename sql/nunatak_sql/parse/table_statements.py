"""The grammar of statements about schemas and tables. Iceberg's clauses are spelt as in Spark."""

from collections.abc import Callable
from typing import Any

from nunatak_sql.errors import NotSupportedError, suggestion
from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.statements import (
    ColumnClause,
    CreateSchema,
    CreateTable,
    DropSchema,
    DropTable,
    Properties,
    SortClause,
    Statement,
    TransformClause,
)

_CONSTRAINTS = ("PRIMARY KEY", "UNIQUE", "CHECK", "REFERENCES", "FOREIGN KEY", "CONSTRAINT")
_UNSUPPORTED_COLUMN_OPTIONS = (*_CONSTRAINTS, "COLLATE", "GENERATED", "AS", "USING")
_COLUMN_OPTIONS = ("NOT NULL", "DEFAULT", "COMMENT", *_UNSUPPORTED_COLUMN_OPTIONS)
_PLAIN_TRANSFORMS = {
    **{name: name for name in ("identity", "void", "year", "month", "day", "hour")},
    **{f"{name}s": name for name in ("year", "month", "day", "hour")},
    "date": "day",
    "date_hour": "hour",
}
_SIZED_TRANSFORMS = ("bucket", "truncate")
_MAX_TRANSFORM_SIZE = 2**31 - 1


def _create_schema(reader: StatementReader) -> Statement:
    if_not_exists = bool(reader.accept("IF NOT EXISTS"))
    name = reader.name()
    properties: list[tuple[str, str]] = []
    while clause := reader.accept("COMMENT", "LOCATION", "WITH DBPROPERTIES", "WITH PROPERTIES"):
        if clause.startswith("WITH"):
            properties += reader.bracketed(key_value)
        else:
            properties.append((clause.lower(), reader.string()))
    return CreateSchema(name, if_not_exists, distinct_keys(reader, properties))


def _drop_schema(reader: StatementReader) -> Statement:
    if_exists = bool(reader.accept("IF EXISTS"))
    name = reader.name()
    return DropSchema(name, if_exists, cascade=reader.accept("CASCADE", "RESTRICT") == "CASCADE")


def _drop_table(reader: StatementReader) -> Statement:
    if_exists = bool(reader.accept("IF EXISTS"))
    name = reader.name()
    if reader.at(","):
        raise NotSupportedError("Dropping several tables in one statement is not supported.")
    reader.accept("CASCADE", "RESTRICT")  # nothing can depend on a table, so both mean the same
    return DropTable(name, if_exists, purge=bool(reader.accept("PURGE")))


def create_table(reader: StatementReader) -> CreateTable:
    if_not_exists = bool(reader.accept("IF NOT EXISTS"))
    name = reader.name()
    columns = reader.bracketed(_column) if reader.at("(") else ()
    clauses = _table_clauses(reader)
    query = None
    if reader.accept("AS"):
        reader.refuse_ahead("CREATE TABLE AS ... {}", "WITH NO DATA")
        query = reader.query()
    elif not columns:
        raise reader.expected("a list of columns, or AS and a query")
    comment = [("comment", clauses["comment"])] if "comment" in clauses else []
    return CreateTable(
        name,
        columns,
        query,
        if_not_exists,
        clauses.get("partitioned_by", ()),
        clauses.get("sorted_by", ()),
        distinct_keys(reader, [*clauses.get("properties", ()), *comment]),
        clauses.get("location"),
    )


def _table_clauses(reader: StatementReader) -> dict[str, Any]:
    clauses: dict[str, Any] = {}
    while phrase := reader.accept(*_TABLE_CLAUSES):
        key, read = _TABLE_CLAUSES[phrase]
        if key in clauses:
            raise reader.error(f"{phrase} repeats an earlier clause")
        clauses[key] = read(reader)
    if reader.at("WITH", "OPTIONS"):
        raise NotSupportedError(
            f"CREATE TABLE ... {reader.word()} is not supported. Use TBLPROPERTIES ('k' = 'v')."
        )
    reader.refuse(
        "CREATE TABLE ... {}",
        *("LIKE", "CLONE", "CLUSTERED BY", "CLUSTER BY", "STORED AS", "STORED BY", "ROW FORMAT"),
        *("WRITE DISTRIBUTED BY", "WRITE LOCALLY ORDERED BY", "ON COMMIT"),
    )
    return clauses


def _column(reader: StatementReader) -> ColumnClause:
    reader.refuse("The constraint {}", *_CONSTRAINTS)
    reader.refuse("CREATE TABLE ... ({} ...)", "LIKE")
    name = reader.identifier()
    if reader.at(",", ")"):
        return ColumnClause(name)
    return column_options(reader, name)


def column_options(reader: StatementReader, name: str, *followers: str) -> ColumnClause:
    """A column's type and what follows it, up to one of the phrases."""
    reader.refuse("A generated column", "AS", "GENERATED")
    type = reader.type("NULL", *_COLUMN_OPTIONS, *followers)
    options: dict[str, Any] = {}
    while phrase := reader.accept("NOT NULL", "NULL", "DEFAULT", "COMMENT"):
        key = "nullable" if phrase.endswith("NULL") else phrase.lower()
        if key in options:
            raise reader.error(f'{phrase} repeats or contradicts an earlier option of "{name}"')
        if phrase == "DEFAULT":
            options[key] = default_value(reader, *followers)
        else:
            options[key] = reader.string() if phrase == "COMMENT" else phrase == "NULL"
    reader.refuse("{} on a column", *_UNSUPPORTED_COLUMN_OPTIONS)
    return ColumnClause(name, type, **options)


def default_value(reader: StatementReader, *followers: str) -> Syntax:
    # In `DEFAULT 1 NULL`, NULL is an option. After an operator it is a part of the value.
    ends_in_option = reader.word(1) == "NULL" and reader.word() not in ("(", "[", "-", "+", "NOT")
    return reader.expression(*_COLUMN_OPTIONS, *followers, *["NULL"] * ends_in_option)


def _table_format(reader: StatementReader) -> None:
    if (name := reader.identifier()).lower() != "iceberg":
        raise NotSupportedError(
            f"USING {name} is not supported: every table is an Iceberg table. "
            "The property 'write.format.default' chooses the format of its files."
        )


def transform(reader: StatementReader) -> TransformClause:
    if reader.word(1) != "(":
        return TransformClause(reader.name())
    function = reader.word().lower()
    if function == "hilbert":
        raise NotSupportedError("hilbert is no partition transform. Use it in WRITE ORDERED BY.")
    if function not in _PLAIN_TRANSFORMS and function not in _SIZED_TRANSFORMS:
        hint = suggestion(function, [*_PLAIN_TRANSFORMS, *_SIZED_TRANSFORMS])
        raise NotSupportedError(
            f'Iceberg has no transform "{function}".'
            + (hint or " Use year, month, day, hour, bucket or truncate.")
        )
    reader.position += 2
    if function in _PLAIN_TRANSFORMS:
        clause = TransformClause(reader.name(), _PLAIN_TRANSFORMS[function])
    elif reader.at_identifier():
        column = reader.name()
        reader.expect(",")
        clause = TransformClause(column, f"{function}[{_transform_size(reader)}]")
    else:
        size = _transform_size(reader)
        reader.expect(",")
        clause = TransformClause(reader.name(), f"{function}[{size}]")
    reader.expect(")")
    return clause


def _transform_size(reader: StatementReader) -> int:
    return reader.whole_number(_MAX_TRANSFORM_SIZE)


def partition_term(reader: StatementReader) -> TransformClause:
    term = transform(reader)
    alias = reader.identifier() if reader.accept("AS") else None
    return TransformClause(term.column, term.transform, alias)


def _sort_term(reader: StatementReader) -> SortClause:
    if reader.accept("HILBERT ("):
        term = TransformClause(reader.name(), "hilbert")
        reader.expect(")")
    else:
        term = transform(reader)
    descending = reader.accept("ASC", "DESC") == "DESC"
    nulls = reader.accept("NULLS FIRST", "NULLS LAST")
    # As in Spark, NULL is the smallest value unless the clause says otherwise.
    return SortClause(term, descending, nulls == "NULLS FIRST" if nulls else not descending)


def sort_order(reader: StatementReader) -> tuple[SortClause, ...]:
    return reader.bracketed(_sort_term) if reader.at("(") else reader.separated(_sort_term)


def property_key(reader: StatementReader) -> str:
    return reader.string() if reader.at_string() else ".".join(reader.name())


def key_value(reader: StatementReader) -> tuple[str, str]:
    key = property_key(reader)
    reader.accept("=")
    if switch := reader.accept("TRUE", "FALSE"):
        return key, switch.lower()
    if reader.accept("-"):
        return key, f"-{reader.number()}"
    return key, reader.number() if reader.at_number() else reader.string()


def distinct_keys(reader: StatementReader, properties: list[tuple[str, str]]) -> Properties:
    seen = set()
    for key, _ in properties:
        if key in seen:
            raise reader.error(f"the property '{key}' is given twice")
        seen.add(key)
    return tuple(properties)


_TABLE_CLAUSES: dict[str, tuple[str, Callable[[StatementReader], object]]] = {
    "USING": ("format", _table_format),
    "PARTITIONED BY": ("partitioned_by", lambda reader: reader.bracketed(partition_term)),
    "SORTED BY": ("sorted_by", sort_order),
    "WRITE ORDERED BY": ("sorted_by", sort_order),
    "TBLPROPERTIES": ("properties", lambda reader: reader.bracketed(key_value)),
    "LOCATION": ("location", StatementReader.string),
    "COMMENT": ("comment", StatementReader.string),
}

_SCHEMA_WORDS = ("SCHEMA", "NAMESPACE", "DATABASE")
GRAMMAR: dict[str, Callable[[StatementReader], Statement]] = {
    **{f"CREATE {word}": _create_schema for word in _SCHEMA_WORDS},
    **{f"DROP {word}": _drop_schema for word in _SCHEMA_WORDS},
    "CREATE TABLE": create_table,
    "DROP TABLE": _drop_table,
}
