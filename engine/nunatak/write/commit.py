"""Send a transaction's changes to the catalog, and try again after a lost race."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from nunatak.catalog.protocol import (
    Catalog,
    Change,
    DropTable,
    RegisterTable,
    RenameTable,
    TableName,
)
from nunatak.write.options import RetryPolicy
from nunatak.write.pending import PendingTable
from nunatak_sql.errors import CommitConflictError, CommitStateUnknownError, Error

_NAP_MS = 200  # between looks at whether the statement was interrupted


class Commit:
    """`may_have_landed` is true unless the changes are sure not to be, or become, visible."""

    def __init__(
        self, catalog: Catalog, first: Sequence[Change], tables: Sequence[PendingTable]
    ) -> None:
        """The changes in `first` precede those to the tables."""
        self.may_have_landed = False
        self._catalog = catalog
        self._first = first
        self._tables = tables

    def run(self, check_interrupt: Callable[[], None]) -> None:
        policy = RetryPolicy.of(self._tables[0].base.metadata.properties if self._tables else {})
        deadline = time.monotonic() + policy.total_ms / 1000
        retries = 0
        while (conflict := self._attempt()) is not None:
            self._check_names()
            if retries >= policy.retries or time.monotonic() >= deadline:
                raise CommitConflictError(
                    f"{conflict} Gave up after {retries} retries; nothing was committed."
                ) from conflict
            longest_ms = min(policy.min_wait_ms * 2 ** min(retries, 32), policy.max_wait_ms)
            wait_ms = random.uniform(min(policy.min_wait_ms, longest_ms), longest_ms)
            for _ in range(naps := int(wait_ms // _NAP_MS) + 1):
                time.sleep(wait_ms / naps / 1000)
                check_interrupt()
            retries += 1

    def _attempt(self) -> CommitConflictError | None:
        """None if the changes are committed, or else the conflict that kept them out."""
        changes = [*self._first, *(table.propose(self._catalog) for table in self._tables)]
        self.may_have_landed = True  # from here, even Ctrl-C must not cause a clean-up
        try:
            self._catalog.commit(changes)
        except CommitConflictError as conflict:
            # If the request was sent twice, the second copy has lost to the first.
            try:
                if self._has_landed():
                    return None
            except Error as error:
                raise _unknown(error) from error
            self.may_have_landed = False
            return conflict
        except Exception as error:
            if isinstance(error, Error) and not isinstance(error, CommitStateUnknownError):
                self.may_have_landed = False
                raise
            with suppress(Error):
                if self._has_landed():
                    return None
            raise _unknown(error) from error
        return None

    def _has_landed(self) -> bool:
        return any(table.has_landed(self._catalog) for table in self._tables)

    def _check_names(self) -> None:
        """No retry can create or drop a table whose name another writer took."""
        touched: set[TableName] = set()  # the catalog does not yet show what these names mean
        for change in self._first:
            if isinstance(change, RegisterTable):
                touched.add(change.name)
            if not isinstance(change, DropTable | RenameTable):
                continue
            name, uuid = change.name, None if change.name in touched else change.uuid
            if uuid is not None and self._catalog.load_table(name).metadata.uuid != uuid:
                verb = "drop" if isinstance(change, DropTable) else "rename"
                raise CommitConflictError(f"Cannot {verb} {name}: another writer has replaced it.")
            touched.update([name, change.new_name] if isinstance(change, RenameTable) else [name])
        for table in self._tables:
            if table.is_new and table.name not in touched:
                table.check_name_is_free(self._catalog)


def _unknown(cause: Exception) -> CommitStateUnknownError:
    return CommitStateUnknownError(
        f"{str(cause).rstrip('.')}. The commit may or may not have been applied, so its "
        "files were kept. Check before running the statement again."
    )
