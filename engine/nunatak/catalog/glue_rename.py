"""Renaming in Glue, which has no request for it, and whose drop takes no condition.

To copy the entry and drop the old one would lose a commit that came between. So the old entry is
first marked as not Iceberg's, on condition of its version. No moment has two entries to commit to.
"""

import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from nunatak.catalog.glue_client import Absent, GlueClient
from nunatak.catalog.metastore import Entry
from nunatak.catalog.protocol import TableName
from nunatak_sql.errors import CommitConflictError, CommitStateUnknownError, Error

# An update replaces the whole entry, so these go back as they came.
KEPT = ("Description", "Owner", "Retention", "PartitionKeys")
_COPIED = (*KEPT, "StorageDescriptor", "TableType", "ViewOriginalText", "ViewExpandedText")
_MARK = "nunatak.rename-id"


class Rename:
    def __init__(
        self,
        client: GlueClient,
        find: Callable[[TableName], Entry | None],
        update: Callable[[Entry, Mapping[str, Any]], None],
        entry: Entry,
        new_name: TableName,
    ) -> None:
        """`update` replaces an entry unless it has changed."""
        self._client = client
        self._find = find
        self._update = update
        self._old = entry
        self._new_name = new_name
        self._id = str(uuid.uuid4())

    def run(self) -> None:
        old, new = self._old.name, self._new_name
        try:
            self._close_old()
            self._create_new()
        except CommitStateUnknownError as error:
            raise CommitStateUnknownError(
                f"{error} If neither {old} nor {new} can be read, set the parameter table_type of "
                f"{old} back to {self._old.parameters['table_type']} in Glue."
            ) from None
        try:
            with suppress(Absent):
                self._client.change("delete_table", DatabaseName=old.namespace[0], Name=old.name)
        except Error as error:
            with suppress(Error):
                if self._marked(old) is None:
                    return
            raise CommitStateUnknownError(
                f"{old} is now {new}, but its old entry may be left: delete that in Glue. {error}"
            ) from None

    def _close_old(self) -> None:
        try:
            self._update(self._old, self._input(self._old.name, table_type="RENAMED"))
        except Absent:
            raise CommitConflictError(f"Another writer has dropped {self._old.name}.") from None
        except (CommitConflictError, CommitStateUnknownError):
            if self._marked(self._old.name) is None:
                raise

    def _create_new(self) -> None:
        name = self._new_name
        try:
            self._client.change(
                "create_table", DatabaseName=name.namespace[0], TableInput=self._input(name)
            )
        except Error as error:
            if self._marked(name) is not None:
                return
            if not isinstance(error, CommitStateUnknownError):
                self._reopen_old(error)
            raise

    def _reopen_old(self, cause: Error) -> None:
        try:
            if closed := self._marked(self._old.name):
                original = {"Parameters": dict(self._old.parameters)}
                self._update(closed, self._input(closed.name) | original)
        except Error as error:
            raise CommitStateUnknownError(f"{cause} Undoing the rename failed: {error}") from None

    def _marked(self, name: TableName) -> Entry | None:
        """The entry, if this rename wrote it. A request may have been applied though it failed."""
        try:
            entry = self._find(name)
        except Error as error:
            raise CommitStateUnknownError(f"Checking the rename failed: {error}") from None
        return entry if entry and entry.parameters.get(_MARK) == self._id else None

    def _input(self, name: TableName, **parameters: str) -> dict[str, Any]:
        copied = {key: self._old.raw[key] for key in _COPIED if self._old.raw.get(key)}
        marked = {**self._old.parameters, _MARK: self._id, **parameters}
        return copied | {"Name": name.name, "Parameters": marked}
