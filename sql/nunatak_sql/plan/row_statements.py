"""Statements that change a table's rows, as parsed."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING

from nunatak_sql.plan.statements import CreateTable, Insert, Name, Write
from nunatak_sql.records import record

if TYPE_CHECKING:
    from sqlglot.expressions import Expr as Syntax

SetItem = tuple[Name, "Syntax | None"]  # a column or a struct's field; None stands for DEFAULT


class Match(Enum):
    MATCHED = auto()
    NOT_MATCHED = auto()  # a source row that no target row matches
    NOT_MATCHED_BY_SOURCE = auto()


class Verb(Enum):
    UPDATE = auto()
    DELETE = auto()
    INSERT = auto()
    NOTHING = auto()
    ERROR = auto()


class Implied(Enum):
    """Values that are the source's columns."""

    STAR = auto()  # each column of the target takes the source's of the same name
    BY_NAME = auto()  # each column of the source goes to the target's of the same name
    BY_POSITION = auto()


@record()
class When:
    """A clause of MERGE. A row takes the first that applies to it."""

    match: Match
    verb: Verb
    condition: Syntax | None = None
    values: tuple[SetItem, ...] | Implied = ()
    is_positional: bool = False  # an INSERT that names no columns, so the names are empty
    message: Syntax | None = None  # of ERROR


@record()
class ChangeRows(Write):
    """DELETE and UPDATE are spelt as a MERGE of one clause, whose source may be absent."""

    command: str  # delete, update or merge, as in the table's properties
    table: Name
    clauses: tuple[When, ...]
    alias: str | None = None
    source: Syntax | None = None
    condition: Syntax | None = None
    using: tuple[str, ...] = ()  # the columns to join on, in place of a condition
    ctes: Syntax | None = None  # a WITH around a query that means nothing


@record()
class InsertInto(Write):
    """An INSERT that names partitions, or that takes the place of some rows."""

    insert: Insert
    partition: tuple[tuple[str, Syntax | None], ...] = ()  # None leaves the value to the rows
    overwrite: bool = False
    replace_where: Syntax | None = None


@record()
class Upsert(Write):
    """An INSERT in which a row whose keys are in the table is treated by `on_conflict`."""

    insert: Insert
    keys: tuple[str, ...]  # none stands for the table's identifier fields
    on_conflict: When | None  # None overwrites the columns that are inserted
    alias: str | None = None


@record()
class ReplaceTable(Write):
    create: CreateTable
    must_exist: bool


@record()
class WriteData(Write):
    """`Connection.write`."""

    table: Name
    data: object
    mode: str
    keys: tuple[str, ...]
