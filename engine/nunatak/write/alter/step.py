"""A change to metadata alone, as a step of a transaction."""

from collections.abc import Callable

from nunatak.catalog.changes import Update
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.metadata import TableMetadata
from nunatak.write.conflicts import conflict
from nunatak.write.locations import NewFiles
from nunatak.write.transaction import Transaction
from nunatak_sql.errors import DataError, NotSupportedError, ProgrammingError

# The updates that make a change on top of some metadata, or an error that says why it is illegal.
Derive = Callable[[TableMetadata], list[Update]]


class Alteration:
    """It rebases wherever it is still legal, and comes to the same updates.

    Later steps rely on the ids that it gave out, so any other outcome is a conflict.
    """

    def __init__(self, seen: TableMetadata, derive: Derive, subject: str) -> None:
        self.planned = derive(seen)
        self._derive = derive
        self._subject = subject

    def updates(self, table: CatalogTable, names: NewFiles) -> list[Update]:
        try:
            again = self._derive(table.metadata)
        except (ProgrammingError, NotSupportedError, DataError) as error:
            raise conflict(table, f"ruled this change out ({str(error).rstrip('.')})") from error
        if again != self.planned:
            raise conflict(table, f"changed its {self._subject}")
        return again

    def has_landed(self, metadata: TableMetadata) -> bool:
        return False  # another writer may have made the very same change


def alter(transaction: Transaction, table: CatalogTable, derive: Derive, subject: str) -> None:
    """`subject` is what a conflict says that the other writer has changed."""
    step = Alteration(table.metadata, derive, subject)
    if step.planned:
        transaction.apply(table.name, step)
