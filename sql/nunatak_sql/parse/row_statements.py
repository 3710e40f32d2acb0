"""The grammar of statements that change rows: DuckDB's, and Spark's where it has more."""

from collections.abc import Callable
from dataclasses import replace

from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.parse.syntax import Name as NameSyntax
from nunatak_sql.parse.syntax import Syntax, operator
from nunatak_sql.parse.table_statements import create_table
from nunatak_sql.plan.row_statements import (
    ChangeRows,
    Implied,
    InsertInto,
    Match,
    ReplaceTable,
    SetItem,
    Upsert,
    Verb,
    When,
)
from nunatak_sql.plan.statements import Insert, Statement, ValueRows

_MATCHES = {
    "MATCHED": Match.MATCHED,
    "NOT MATCHED BY SOURCE": Match.NOT_MATCHED_BY_SOURCE,
    "NOT MATCHED BY TARGET": Match.NOT_MATCHED,
    "NOT MATCHED": Match.NOT_MATCHED,
}
_VERBS = {
    Match.MATCHED: ("UPDATE", "DELETE"),
    Match.NOT_MATCHED: ("INSERT",),
    Match.NOT_MATCHED_BY_SOURCE: ("UPDATE", "DELETE"),
}
_CLAUSE_STARTS = ("WHEN MATCHED", "WHEN NOT MATCHED")
_DELETE = When(Match.MATCHED, Verb.DELETE)
_SKIP = When(Match.MATCHED, Verb.NOTHING)


def _delete(reader: StatementReader) -> Statement:
    reader.expect("FROM")
    reader.refuse_ahead("DELETE ... {}", "RETURNING")
    table, alias = reader.name(), _alias(reader)
    source = reader.part_before("WHERE").sources() if reader.accept("USING") else None
    return ChangeRows("delete", table, (_DELETE,), alias, source, _where(reader), (), reader.ctes())


def _truncate(reader: StatementReader) -> Statement:
    reader.accept("TABLE")
    table, tests = reader.name(), []
    for name, value in _partition(reader):
        if value is None:
            raise reader.error(f'the partition column "{name}" needs a value')
        tests.append(same_value(name, value))
    condition = operator("AND", *tests) if tests[1:] else next(iter(tests), None)
    return ChangeRows("delete", table, (_DELETE,), condition=condition)


def same_value(column: str, value: Syntax) -> Syntax:
    return operator("IS NOT DISTINCT FROM", NameSyntax(parts=[column]), value)


def _update(reader: StatementReader) -> Statement:
    reader.refuse_ahead("UPDATE ... {}", "RETURNING")
    table, alias = reader.name(), _alias(reader)
    reader.expect("SET")
    clause = When(Match.MATCHED, Verb.UPDATE, values=_set_items(reader, "FROM", "WHERE"))
    source = reader.part_before("WHERE").sources() if reader.accept("FROM") else None
    return ChangeRows("update", table, (clause,), alias, source, _where(reader), (), reader.ctes())


def _merge(reader: StatementReader) -> Statement:
    reader.refuse("MERGE {}", "WITH SCHEMA EVOLUTION")
    reader.expect("INTO")
    reader.refuse_ahead("MERGE ... {}", "RETURNING")
    table, alias = reader.name(), _alias(reader)
    reader.expect("USING")
    join = reader.part_before(*_CLAUSE_STARTS)
    source = join.part_before("ON", "USING", last=True).sources()
    condition, using = None, tuple[str, ...]()
    if join.expect("ON", "USING") == "ON":
        condition = join.expression()
    else:
        using = join.bracketed(StatementReader.identifier)
    join.finish()
    clauses: list[When] = []
    while not clauses or not reader.done:
        clause = _when(reader)
        if any(c.match is clause.match and c.condition is None for c in clauses):
            raise reader.error("only the last WHEN clause of a kind may go without a condition")
        clauses.append(clause)
    return ChangeRows("merge", table, (*clauses,), alias, source, condition, using, reader.ctes())


def _when(reader: StatementReader) -> When:
    reader.expect("WHEN")
    match = _MATCHES[reader.expect(*_MATCHES)]
    condition = reader.expression("THEN") if reader.accept("AND") else None
    reader.expect("THEN")
    verb = Verb[reader.expect(*_VERBS[match], "DO NOTHING", "ERROR").split()[-1]]
    clause = When(match, verb, condition)
    is_bare = reader.done or reader.at("WHEN")
    if verb is Verb.ERROR and not is_bare:
        return replace(clause, message=reader.expression("WHEN"))
    if verb not in (Verb.UPDATE, Verb.INSERT):
        return clause
    if match is not Match.NOT_MATCHED_BY_SOURCE:
        if reader.accept("SET *" if verb is Verb.UPDATE else "*"):
            return replace(clause, values=Implied.STAR)
        if reader.accept("BY NAME"):
            return replace(clause, values=Implied.BY_NAME)
        if is_bare or reader.accept("BY POSITION"):
            return replace(clause, values=Implied.BY_POSITION)
    if verb is Verb.INSERT:
        return _inserted_values(reader, clause)
    reader.expect("SET")
    return replace(clause, values=_set_items(reader, "WHEN"))


def _inserted_values(reader: StatementReader, clause: When) -> When:
    if reader.accept("DEFAULT VALUES"):
        return clause
    names = reader.bracketed(StatementReader.name) if reader.at("(") else None
    reader.expect("VALUES")
    cells = reader.bracketed(_cell)
    if names is None:
        return replace(clause, values=tuple(((), cell) for cell in cells), is_positional=True)
    if len(names) != len(cells):
        raise reader.error(f"INSERT names {len(names)} columns, but has {len(cells)} values")
    return replace(clause, values=tuple(zip(names, cells, strict=True)))


def _set_items(reader: StatementReader, *followers: str) -> tuple[SetItem, ...]:
    items: list[SetItem] = []
    while not items or reader.accept(","):
        if reader.at("("):
            names = reader.bracketed(StatementReader.name)
            reader.expect("=")
            reader.accept("ROW")
            if reader.at_query():
                reader.refuse("Setting several columns from one subquery", "(")
            cells = reader.bracketed(_cell)
            if len(names) != len(cells):
                raise reader.error(f"SET names {len(names)} columns, but has {len(cells)} values")
            items += zip(names, cells, strict=True)
        else:
            name = reader.name()
            reader.expect("=")
            is_default = reader.word(1) not in (".", "(") and reader.accept("DEFAULT")
            items.append((name, None if is_default else reader.expression(*followers)))
    return tuple(items)


def _alias(reader: StatementReader) -> str | None:
    if reader.accept("AS") or (reader.at_identifier() and not reader.at("SET")):
        return reader.identifier()
    return None


def _where(reader: StatementReader) -> Syntax | None:
    return reader.expression() if reader.accept("WHERE") else None


def _insert(reader: StatementReader) -> Statement:
    form = reader.accept("OVERWRITE", "OR REPLACE", "OR IGNORE")
    if form == "OVERWRITE":
        reader.refuse("INSERT OVERWRITE {}", "DIRECTORY", "LOCAL DIRECTORY")
        reader.accept("INTO")
    else:
        reader.expect("INTO")
    reader.accept("TABLE")
    table = reader.name()
    alias = reader.identifier() if reader.accept("AS") else None
    partition = _partition(reader)
    reader.refuse("INSERT ... {}", "IF NOT EXISTS")
    reader.refuse_ahead("INSERT ... {}", "RETURNING")
    replaced = None
    if form is None and reader.accept("REPLACE WHERE"):
        replaced = reader.expression("SELECT", "VALUES", "WITH", "TABLE", "FROM")
    rows = reader.part_before("ON CONFLICT")
    insert = _inserted_rows(rows, table)
    rows.finish()
    if partition or replaced or form == "OVERWRITE":
        if form not in (None, "OVERWRITE"):
            raise reader.error(f"INSERT {form} cannot name a partition")
        return InsertInto(insert, partition, form is not None, replaced)
    if form is not None:
        return Upsert(insert, (), _SKIP if form == "OR IGNORE" else None, alias)
    return _on_conflict(reader, insert, alias) if reader.accept("ON CONFLICT") else insert


def _on_conflict(reader: StatementReader, insert: Insert, alias: str | None) -> Upsert:
    keys = reader.bracketed(StatementReader.identifier) if reader.at("(") else ()
    reader.refuse("ON CONFLICT ... {}", "WHERE", "ON CONSTRAINT")
    if reader.expect("DO NOTHING", "DO UPDATE SET") == "DO NOTHING":
        return Upsert(insert, keys, _SKIP, alias)
    values = _set_items(reader, "WHERE")
    return Upsert(insert, keys, When(Match.MATCHED, Verb.UPDATE, _where(reader), values), alias)


def _partition(reader: StatementReader) -> tuple[tuple[str, Syntax | None], ...]:
    def item(reader: StatementReader) -> tuple[str, Syntax | None]:
        return reader.identifier(), reader.expression() if reader.accept("=") else None

    return reader.bracketed(item) if reader.accept("PARTITION") else ()


def _inserted_rows(reader: StatementReader, table: tuple[str, ...]) -> Insert:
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


def _replace_table(reader: StatementReader, must_exist: bool) -> Statement:
    if reader.at("IF NOT EXISTS"):
        raise reader.error("REPLACE and IF NOT EXISTS contradict each other")
    return ReplaceTable(create_table(reader), must_exist)


GRAMMAR: dict[str, Callable[[StatementReader], Statement]] = {
    "INSERT": _insert,
    "DELETE": _delete,
    "UPDATE": _update,
    "MERGE": _merge,
    "TRUNCATE": _truncate,
    "CREATE OR REPLACE TABLE": lambda reader: _replace_table(reader, must_exist=False),
    "REPLACE TABLE": lambda reader: _replace_table(reader, must_exist=True),
}
