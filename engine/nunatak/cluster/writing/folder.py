"""The folder that the tasks of one write have to themselves."""

import os
import uuid
from collections.abc import Iterable
from contextlib import suppress

from nunatak.storage import paths
from nunatak.write.edit import Edit
from nunatak.write.file_change import Entry
from nunatak.write.locations import NewFiles
from nunatak_sql.errors import OperationalError


class WriteFolder:
    """One short listing of it finds the files of killed, failed and repeated runs."""

    def __init__(self, edit: Edit) -> None:
        self.location = paths.join(edit.table.metadata.data_folder, uuid.uuid4().hex)
        self._edit = edit
        self._storage = edit.table.storage
        self._local = self._storage.local_path(self.location)
        self._kept: set[str] = set()

    def make(self) -> None:
        """By a local folder, a worker can tell that it has the driver's file system."""
        if self._local is not None:
            self._storage.make_folder(self.location)

    def keep(self, entries: Iterable[Entry]) -> None:
        self._kept.update(entry["file_path"] for entry in entries)

    def settle(self, has_failed: bool) -> None:
        """Hand the kept files to the edit, and remove the others. Any that stay are orphans."""
        self._edit.names.adopt(self._kept)
        if has_failed or self._kept:
            with suppress(OperationalError):
                listed = {paths.join(self.location, n) for n in self._storage.list(self.location)}
                strays = NewFiles(self._edit.table)
                strays.adopt(listed if has_failed else listed - self._kept)
                strays.discard()
        if self._local is not None:
            with suppress(OSError):  # it is not empty
                os.rmdir(self._local)
