"""The table and the branch that a statement writes to."""

from dataclasses import dataclass

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.metadata import MAIN
from nunatak.scan.addresses import AddressedTable
from nunatak.session.context import StatementContext
from nunatak.write.definition import write_defaults
from nunatak_sql.bind.row_changes import Target
from nunatak_sql.errors import (
    ProgrammingError,
    SnapshotNotFoundError,
    TableNotFoundError,
    suggestion,
)
from nunatak_sql.plan.statements import ColumnDefinition, Name

_BRANCH, _TAG = "branch_", "tag_"


@dataclass(frozen=True, slots=True)
class Destination:
    table: CatalogTable
    branch: str
    rows: AddressedTable
    columns: list[ColumnDefinition]
    written_as: Name  # the statement's name for the table, without the branch

    @property
    def target(self) -> Target:
        address = self.rows.address_position
        row_id = address + 1 if self.table.metadata.format_version >= 3 else None
        return Target(self.rows, self.columns, address, address, row_id)


def find_destination(context: StatementContext, name: Name) -> Destination:
    """`db.t.branch_x` is the branch x of `db.t`, unless a table has that very name."""
    if context.state.registry.table(name) is not None:
        raise registered(name, "it is read-only")
    qualified = context.qualify(name)
    try:
        table, branch = context.transaction.load_table(qualified), MAIN
    except TableNotFoundError:
        if len(name) < 2 or not name[-1].lower().startswith((_BRANCH, _TAG)):
            raise
        name, part = name[:-1], name[-1]
        qualified = context.qualify(name)
        table = context.transaction.load_table(qualified)
        branch = _branch_of(table, part)
    rows = context.catalog.readable(table)
    visible = [column for column in rows.columns if not column.hidden]
    columns = [
        ColumnDefinition(column.name, column.type, column.nullable, default)
        for column, default in zip(visible, write_defaults(table), strict=True)
    ]
    context.note_files(rows)
    return Destination(table, branch, AddressedTable.of(rows.at_version(branch)), columns, name)


def _branch_of(table: CatalogTable, part: str) -> str:
    refs, branch = table.metadata.refs, part.partition("_")[2]
    if branch not in refs and branch != MAIN:
        hint = suggestion(branch, refs) or " ALTER TABLE ... CREATE BRANCH makes one."
        raise SnapshotNotFoundError(f'Table {table.name} has no branch "{branch}".{hint}')
    if branch in refs and not refs[branch].is_branch:
        raise ProgrammingError(f'Cannot write to "{branch}" of {table.name}: it is a tag.')
    if part.lower().startswith(_TAG):
        raise ProgrammingError(f'"{branch}" of {table.name} is a branch, not a tag.')
    return branch


def registered(name: Name, consequence: str) -> ProgrammingError:
    return ProgrammingError(
        f'"{name[0]}" is registered on this connection, so {consequence}. '
        "For a catalog table of that name, put its schema in front."
    )
