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
    Insert,
    Properties,
    SortClause,
    Statement,
    TransformClause,
    ValueRows,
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
            properties += reader.bracketed(_property)
        else:
            properties.append((clause.lower(), reader.string()))
    return CreateSchema(name, if_not_exists, _distinct(reader, properties))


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


def _create_table(reader: StatementReader) -> Statement:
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
        _distinct(reader, [*clauses.get("properties", ()), *comment]),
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
    reader.refuse("A generated column", "AS", "GENERATED")
    type = reader.type("NULL", *_COLUMN_OPTIONS)
    options: dict[str, Any] = {}
    while phrase := reader.accept("NOT NULL", "NULL", "DEFAULT", "COMMENT"):
        key = "nullable" if phrase.endswith("NULL") else phrase.lower()
        if key in options:
            raise reader.error(f'{phrase} repeats or contradicts an earlier option of "{name}"')
        if phrase == "DEFAULT":
            options[key] = _default(reader)
        else:
            options[key] = reader.string() if phrase == "COMMENT" else phrase == "NULL"
    reader.refuse("{} on a column", *_UNSUPPORTED_COLUMN_OPTIONS)
    return ColumnClause(name, type, **options)


def _default(reader: StatementReader) -> Syntax:
    # In `DEFAULT 1 NULL`, NULL is an option. After an operator it is a part of the value.
    ends_in_option = reader.word(1) == "NULL" and reader.word() not in ("(", "[", "-", "+", "NOT")
    return reader.expression(*_COLUMN_OPTIONS, *["NULL"] * ends_in_option)


def _table_format(reader: StatementReader) -> None:
    if (name := reader.identifier()).lower() != "iceberg":
        raise NotSupportedError(
            f"USING {name} is not supported: every table is an Iceberg table. "
            "The property 'write.format.default' chooses the format of its files."
        )


def _transform(reader: StatementReader) -> TransformClause:
    if reader.word(1) != "(":
        return TransformClause(reader.name())
    function = reader.word().lower()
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
    start = reader.position
    digits = reader.number() if reader.at_number() else ""
    if not (digits.isdecimal() and len(digits) <= 10 and 1 <= int(digits) <= _MAX_TRANSFORM_SIZE):
        reader.position = start
        raise reader.expected(f"a whole number from 1 to {_MAX_TRANSFORM_SIZE}")
    return int(digits)


def _partition_term(reader: StatementReader) -> TransformClause:
    term = _transform(reader)
    alias = reader.identifier() if reader.accept("AS") else None
    return TransformClause(term.column, term.transform, alias)


def _sort_term(reader: StatementReader) -> SortClause:
    term = _transform(reader)
    descending = reader.accept("ASC", "DESC") == "DESC"
    nulls = reader.accept("NULLS FIRST", "NULLS LAST")
    # As in Spark, NULL is the smallest value unless the clause says otherwise.
    return SortClause(term, descending, nulls == "NULLS FIRST" if nulls else not descending)


def _sort_order(reader: StatementReader) -> tuple[SortClause, ...]:
    return reader.bracketed(_sort_term) if reader.at("(") else reader.separated(_sort_term)


def _property(reader: StatementReader) -> tuple[str, str]:
    key = reader.string() if reader.at_string() else ".".join(reader.name())
    reader.accept("=")
    if switch := reader.accept("TRUE", "FALSE"):
        return key, switch.lower()
    if reader.accept("-"):
        return key, f"-{reader.number()}"
    return key, reader.number() if reader.at_number() else reader.string()


def _distinct(reader: StatementReader, properties: list[tuple[str, str]]) -> Properties:
    seen = set()
    for key, _ in properties:
        if key in seen:
            raise reader.error(f"the property '{key}' is given twice")
        seen.add(key)
    return tuple(properties)


def _insert(reader: StatementReader) -> Statement:
    reader.refuse("INSERT {}", "OVERWRITE", "OR REPLACE", "OR IGNORE")
    reader.expect("INTO")
    reader.accept("TABLE")
    table = reader.name()
    reader.refuse("INSERT ... {}", "PARTITION", "REPLACE WHERE", "AS")
    reader.refuse_ahead("INSERT ... {}", "ON CONFLICT", "RETURNING")
    by_name = reader.accept("BY NAME", "BY POSITION") == "BY NAME"
    if not by_name and reader.accept("DEFAULT VALUES"):
        return Insert(table, ValueRows(((),)), columns=())
    columns = None
    if not by_name and _at_column_list(reader):
        columns = reader.bracketed(StatementReader.identifier)
    rows = None if by_name or reader.has_ctes else _value_rows(reader)
    return Insert(table, rows or reader.query(), columns, by_name)


def _at_column_list(reader: StatementReader) -> bool:
    return reader.at("(") and (reader.word(2) in (",", ")") or not reader.at_query())


def _value_rows(reader: StatementReader) -> ValueRows | None:
    """The rest of the statement, if it is a VALUES list and nothing more."""
    start = reader.position
    if reader.accept("VALUES"):
        rows = [reader.bracketed(_cell)]
        while reader.accept(",") and not reader.done:
            rows.append(reader.bracketed(_cell))
        if reader.done:
            return ValueRows(tuple(rows))
    reader.position = start
    return None


def _cell(reader: StatementReader) -> Syntax | None:
    if reader.word() == "DEFAULT" and reader.word(1) in (",", ")"):
        reader.position += 1
        return None
    return reader.expression()


_TABLE_CLAUSES: dict[str, tuple[str, Callable[[StatementReader], object]]] = {
    "USING": ("format", _table_format),
    "PARTITIONED BY": ("partitioned_by", lambda reader: reader.bracketed(_partition_term)),
    "SORTED BY": ("sorted_by", _sort_order),
    "WRITE ORDERED BY": ("sorted_by", _sort_order),
    "TBLPROPERTIES": ("properties", lambda reader: reader.bracketed(_property)),
    "LOCATION": ("location", StatementReader.string),
    "COMMENT": ("comment", StatementReader.string),
}

_SCHEMA_WORDS = ("SCHEMA", "NAMESPACE", "DATABASE")
GRAMMAR: dict[str, Callable[[StatementReader], Statement]] = {
    **{f"CREATE {word}": _create_schema for word in _SCHEMA_WORDS},
    **{f"DROP {word}": _drop_schema for word in _SCHEMA_WORDS},
    "CREATE TABLE": _create_table,
    "DROP TABLE": _drop_table,
    "INSERT": _insert,
}
