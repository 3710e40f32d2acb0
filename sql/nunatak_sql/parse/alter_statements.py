"""The grammar of ALTER TABLE and COMMENT ON, in Spark's spelling and in DuckDB's."""

from collections.abc import Callable
from functools import partial

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.parse import ref_clauses
from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.parse.table_statements import (
    column_options,
    default_value,
    distinct_keys,
    key_value,
    partition_term,
    property_key,
    sort_order,
    transform,
)
from nunatak_sql.plan import alter_statements as alter
from nunatak_sql.plan.alter_statements import Action, AlterTable, ChangeColumns, ColumnChange
from nunatak_sql.plan.statements import Name, Statement

_PLACES = ("FIRST", "AFTER")
_CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "CHECK")


def _alter_table(reader: StatementReader) -> Statement:
    if_exists = bool(reader.accept("IF EXISTS"))
    name = reader.name()
    reader.refuse(
        "ALTER TABLE ... {}",
        *("REPLACE COLUMNS", "ADD PARTITION (", "DROP PARTITION (", "PARTITION", "SET SERDE"),
        *("RECOVER PARTITIONS", "SET FILEFORMAT", "CLUSTER BY", "SET SCHEMA", "OWNER TO"),
        *(f"{verb} {constraint}" for verb in ("ADD", "DROP") for constraint in _CONSTRAINTS),
    )
    if (opening := reader.accept(*_ACTIONS)) is None:
        raise reader.expected("ADD, ALTER, CREATE, DROP, RENAME, REPLACE, SET, UNSET or WRITE")
    action = _ACTIONS[opening](reader)
    if reader.at(*(f", {verb}" for verb in ("ADD", "DROP", "ALTER", "RENAME", "SET"))):
        raise NotSupportedError(
            "Several actions in one ALTER TABLE are not supported. Use a transaction."
        )
    return AlterTable(name, action, if_exists)


def _each(
    reader: StatementReader, read: Callable[[StatementReader], ColumnChange], verb: str
) -> Action:
    """A list of columns, with or without brackets. The verb may stand before each."""
    if reader.at("("):
        return ChangeColumns(reader.bracketed(read))
    changes = [read(reader)]
    while reader.accept(f", {verb} COLUMN") or (reader.word(2) != "COLUMN" and reader.accept(",")):
        changes.append(read(reader))
    return ChangeColumns(tuple(changes))


def _add_columns(reader: StatementReader) -> Action:
    def add(reader: StatementReader) -> ColumnChange:
        if_not_exists = bool(reader.accept("IF NOT EXISTS")) or excused
        path = reader.name()
        column = column_options(reader, path[-1], *_PLACES)
        return alter.AddColumn(path, column, _place(reader), if_not_exists)

    excused = bool(reader.accept("IF NOT EXISTS"))
    return _each(reader, add, "ADD")


def _drop_columns(reader: StatementReader) -> Action:
    def drop(reader: StatementReader) -> ColumnChange:
        if_exists = bool(reader.accept("IF EXISTS")) or excused
        return alter.DropColumn(reader.name(), if_exists)

    excused = bool(reader.accept("IF EXISTS"))
    action = _each(reader, drop, "DROP")
    reader.refuse("DROP COLUMN ... {}", "CASCADE")
    reader.accept("RESTRICT")
    return action


def _rename_column(reader: StatementReader) -> Action:
    path = reader.name()
    reader.expect("TO")
    return ChangeColumns((alter.RenameColumn(path, reader.identifier()),))


def _alter_columns(reader: StatementReader) -> Action:
    changes: list[ColumnChange] = []
    while True:
        path, before = reader.name(), len(changes)
        while change := _column_change(reader, path):
            changes.append(change)
        if len(changes) == before:
            raise reader.expected("TYPE, COMMENT, FIRST, AFTER, or SET or DROP NOT NULL or DEFAULT")
        if not reader.accept(", ALTER COLUMN") and (
            reader.word(2) == "COLUMN" or not reader.accept(",")
        ):
            return ChangeColumns(tuple(changes))


def _column_change(reader: StatementReader, path: Name) -> ColumnChange | None:
    if reader.accept("TYPE", "SET DATA TYPE", "SET TYPE"):
        type = reader.type("COMMENT", "USING", "COLLATE", "SET", "DROP", *_PLACES)
        reader.refuse("ALTER COLUMN ... TYPE ... {}", "USING", "COLLATE")
        return alter.SetType(path, type)
    if phrase := reader.accept("SET NOT NULL", "DROP NOT NULL"):
        return alter.SetNullable(path, phrase == "DROP NOT NULL")
    if reader.accept("SET DEFAULT"):
        return alter.SetDefault(path, default_value(reader, *_PLACES))
    if reader.accept("DROP DEFAULT"):
        return alter.SetDefault(path, None)
    if reader.accept("COMMENT"):
        return alter.SetComment(path, reader.string())
    place = _place(reader)
    return None if place is None else alter.MoveColumn(path, place)


def _place(reader: StatementReader) -> alter.Place | None:
    word = reader.accept(*_PLACES)
    return None if word is None else alter.Place(reader.name() if word == "AFTER" else None)


def _identifiers(
    change: type[alter.SetIdentifiers | alter.DropIdentifiers], reader: StatementReader
) -> Action:
    read = reader.bracketed if reader.at("(") else reader.separated
    return ChangeColumns((change(read(StatementReader.name)),))


def _replace_partition_field(reader: StatementReader) -> Action:
    dropped = transform(reader)
    reader.expect("WITH")
    return alter.ChangePartitioning((dropped,), (partition_term(reader),))


def _write(reader: StatementReader) -> Action:
    by_partition = "DISTRIBUTED BY PARTITION"
    is_hashed = bool(reader.accept(by_partition))
    order = reader.accept("ORDERED BY", "LOCALLY ORDERED BY", "UNORDERED")
    if order is None and not is_hashed:
        raise reader.expected(f"ORDERED BY, LOCALLY ORDERED BY, UNORDERED or {by_partition}")
    terms = () if order in (None, "UNORDERED") else sort_order(reader)
    if is_hashed or reader.accept(by_partition):
        return alter.SetWriteOrder(terms, "hash")
    return alter.SetWriteOrder(terms, {"ORDERED BY": "range", "UNORDERED": "none"}.get(order or ""))


def set_properties(reader: StatementReader) -> alter.ChangeProperties:
    return alter.ChangeProperties(distinct_keys(reader, list(reader.bracketed(key_value))))


def unset_properties(reader: StatementReader) -> alter.ChangeProperties:
    reader.accept("IF EXISTS")  # as in Spark, an absent property is no error either way
    return alter.ChangeProperties(removals=reader.bracketed(property_key))


def comment_property(reader: StatementReader) -> alter.ChangeProperties:
    if (text := _comment(reader)) is None:
        return alter.ChangeProperties(removals=("comment",))
    return alter.ChangeProperties((("comment", text),))


def _comment(reader: StatementReader) -> str | None:
    reader.expect("IS")
    return None if reader.accept("NULL") else reader.string()


def _comment_on_column(reader: StatementReader) -> Statement:
    *table, column = reader.name()
    if not table:
        raise reader.expected("the table's name before the column's")
    return AlterTable(tuple(table), ChangeColumns((alter.SetComment((column,), _comment(reader)),)))


def _show_properties(reader: StatementReader) -> Statement:
    name, key = reader.name(), None
    if reader.accept("("):
        key = property_key(reader)
        reader.expect(")")
    return alter.ShowProperties(name, key)


# Of two openings that begin alike, the longer comes first.
_ACTIONS: dict[str, Callable[[StatementReader], Action]] = {
    **ref_clauses.ACTIONS,
    "ADD PARTITION FIELD": lambda reader: alter.ChangePartitioning((), (partition_term(reader),)),
    "DROP PARTITION FIELD": lambda reader: alter.ChangePartitioning((transform(reader),), ()),
    "REPLACE PARTITION FIELD": _replace_partition_field,
    "SET PARTITIONED BY": lambda r: alter.ChangePartitioning(None, r.bracketed(partition_term)),
    "RESET PARTITIONED BY": lambda _: alter.ChangePartitioning(None, ()),
    "SET IDENTIFIER FIELDS": partial(_identifiers, alter.SetIdentifiers),
    "DROP IDENTIFIER FIELDS": partial(_identifiers, alter.DropIdentifiers),
    "WRITE": _write,
    "SET SORTED BY": lambda reader: alter.SetWriteOrder(sort_order(reader)),
    "RESET SORTED BY": lambda _: alter.SetWriteOrder(()),
    "SET LOCATION": lambda reader: alter.SetLocation(reader.string()),
    **dict.fromkeys(("SET TBLPROPERTIES", "SET"), set_properties),
    **dict.fromkeys(("UNSET TBLPROPERTIES", "RESET"), unset_properties),
    "RENAME TO": lambda reader: alter.RenameTo(reader.name()),
    **dict.fromkeys(("RENAME COLUMN", "RENAME"), _rename_column),
    **dict.fromkeys(("ADD COLUMNS", "ADD COLUMN", "ADD"), _add_columns),
    **dict.fromkeys(("DROP COLUMNS", "DROP COLUMN", "DROP"), _drop_columns),
    **dict.fromkeys(("ALTER COLUMN", "ALTER", "CHANGE COLUMN", "CHANGE"), _alter_columns),
}

GRAMMAR: dict[str, Callable[[StatementReader], Statement]] = {
    "ALTER TABLE": _alter_table,
    "COMMENT ON TABLE": lambda reader: AlterTable(reader.name(), comment_property(reader)),
    "COMMENT ON COLUMN": _comment_on_column,
    "SHOW CREATE TABLE": lambda reader: alter.ShowCreate(reader.name()),
    "SHOW CREATE VIEW": lambda reader: alter.ShowCreate(reader.name()),
    "SHOW TBLPROPERTIES": _show_properties,
}
