"""A transaction as SQL sees it, over all of a connection's catalogs."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from nunatak.scan.table import IcebergTable
from nunatak.session.catalogs import Attached
from nunatak.session.registry import OutsideTable
from nunatak.write.options import Resources
from nunatak.write.transaction import Transaction
from nunatak_sql.errors import NotSupportedError, StorageError


class Scope:
    """Its clock, the versions that it has read, and its changes, which are all to one catalog."""

    def __init__(self) -> None:
        self.now = time.time_ns() // 1000
        self.outside_tables: dict[OutsideTable, IcebergTable] = {}
        self.resources = Resources()
        self._transactions: dict[Attached, Transaction] = {}
        self._written: dict[Attached, Transaction] = {}

    def transaction(self, catalog: Attached) -> Transaction:
        known = self._transactions
        return known.get(catalog) or known.setdefault(catalog, Transaction(catalog.catalog))

    def will_write(self, catalog: Attached) -> None:
        for other, transaction in self._written.items():
            if other is not catalog and transaction.has_changes:
                raise NotSupportedError(
                    f'Cannot write to the catalog "{catalog.name}" in a transaction that has '
                    f'written to "{other.name}": no commit spans two catalogs. COMMIT first.'
                )
        self._written[catalog] = self.transaction(catalog)
        self._written[catalog].resources = self.resources

    def has_written(self, catalog: Attached) -> bool:
        return catalog in self._written

    def forget(self, catalog: Attached) -> None:
        self._transactions.pop(catalog, None)

    @contextmanager
    def blaming_expiry(self) -> Iterator[None]:
        """A file that another writer has deleted meanwhile is a conflict, and worth a retry."""
        try:
            yield
        except StorageError as error:
            for transaction in list(self._transactions.values()):
                transaction.blame_expiry(error)
            raise

    def commit(self) -> None:
        """The changes go first, so that no other catalog's tidying up follows their failure."""
        try:
            for transaction in sorted(self._written.values(), key=lambda t: not t.has_changes):
                transaction.resources = self.resources
                transaction.commit()
        finally:
            self.rollback()

    def rollback(self) -> None:
        with ExitStack() as endings:
            for transaction in list(self._transactions.values()):
                endings.callback(transaction.rollback)
