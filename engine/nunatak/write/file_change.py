"""What one snapshot does to a branch's files, and what it may not overlook in doing so."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Any

from nunatak.iceberg import layouts
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.metadata import MAIN
from nunatak.scan.description import DataFile, DeleteFile
from nunatak.scan.pruning.witnesses import FileGroup
from nunatak_sql.records import record

# A manifest entry, as `entries_from_rows` takes it. "spec_id" names a spec other than the default.
Entry = dict[str, Any]


@record(slots=True)
class Guard:
    """Commits by others that conflict with a change, beyond those to the files that it touches."""

    matches: Callable[[FileGroup], Mask]  # the files that might hold rows that it looked for
    new_rows: bool = False  # such a file was added
    lost_rows: bool = False  # such a file was removed, or gained deletes


@record(slots=True)
class RowDeletes:
    """New position delete files or deletion vectors."""

    entries: Sequence[Entry] = ()
    targets: Sequence[DataFile] = ()  # the file that each entry points at
    absorbed: Sequence[DeleteFile] = ()  # earlier deletes that they repeat in full


@record(slots=True)
class FileChange:
    """Deletes that no longer apply to any file leave the table without being named here.

    With `is_rewrite` the rows stay as they are, and the new data files keep the sequence number
    of the snapshot that was read, so that equality deletes committed since still apply to them.
    """

    added: Sequence[Entry] = ()
    removed: Sequence[DataFile] = ()
    deletes: RowDeletes = field(default_factory=RowDeletes)
    removed_deletes: Sequence[DeleteFile] = ()
    branch: str = MAIN
    is_rewrite: bool = False
    guard: Guard | None = None
    summary: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return not self.added and not self.takes_away

    @property
    def takes_away(self) -> bool:
        return bool(self.removed or self.deletes.entries or self.removed_deletes)

    @property
    def operation(self) -> str:
        if self.is_rewrite:
            return "replace"
        contents = {entry.get("content", layouts.DATA) for entry in self.added}
        if not self.takes_away and contents <= {layouts.DATA}:
            return "append"
        return "overwrite" if layouts.DATA in contents else "delete"
