"""One table's uncommitted changes."""

from dataclasses import replace

from nunatak.catalog import changes
from nunatak.catalog.protocol import Catalog, CatalogTable, TableCommit, TableName
from nunatak.iceberg.v4.draft import check_writable
from nunatak.write.conflicts import Origin, conflict
from nunatak.write.edit import Edit, updated
from nunatak.write.locations import NewFiles
from nunatak.write.options import Resources
from nunatak.write.snapshots import NewSnapshot
from nunatak.write.statistics import NewStatistics
from nunatak.write.steps import Step, requirements_for
from nunatak_sql.errors import (
    AlreadyExistsError,
    CommitConflictError,
    StorageError,
    TableNotFoundError,
)


class PendingTable:
    """Steps in order, each on top of the one before. A run of appends is one snapshot."""

    def __init__(self, base: CatalogTable) -> None:
        """`base` is the version that the transaction first saw, or a staged table."""
        self.base = base
        self.name = base.name  # which the commit leaves it under
        self._steps: list[Step] = []
        self._views = [base]  # after no step, one step, and so on, as far as they were asked for
        self._statistics: NewStatistics | None = None
        self._files: list[NewFiles] = []  # what the commit will refer to
        self._view_files = NewFiles(base)
        self._attempt_files: NewFiles | None = None

    @property
    def is_new(self) -> bool:
        return self.base.metadata_location is None

    @property
    def has_changes(self) -> bool:
        return self.is_new or bool(self._steps) or self._statistics is not None

    def edit(self, resources: Resources) -> Edit:
        check_writable(self.base.metadata.json, self.name)
        return Edit(Origin(self.view(), self.base.metadata), resources)

    def accept(self, edit: Edit) -> None:
        self._files.append(edit.names)
        for step in edit.steps:
            last = self._steps[-1] if self._steps else None
            if isinstance(last, NewSnapshot) and (joined := _joined(last, step, edit.names)):
                self._view_files.adopt(last.manifest_locations)
                self._steps[-1] = joined
                del self._views[len(self._steps) :]
            else:
                self._steps.append(step)

    def apply(self, step: Step) -> None:
        """Add a step, once it has proved to work on the transaction's view."""
        check_writable(self.base.metadata.json, self.name)
        view = self.view()
        self._views.append(updated(view, step.updates(view, self._view_files)))
        self._steps.append(step)

    def set_statistics(self, statistics: NewStatistics) -> None:
        """They are of the snapshot in `base`, and add to any that were set before."""
        check_writable(self.base.metadata.json, self.name)
        earlier = self._statistics.sketches if self._statistics else {}
        self._statistics = replace(statistics, sketches={**earlier, **statistics.sketches})

    def view(self) -> CatalogTable:
        """The table as it would be if the changes were committed on top of `base`."""
        for step in self._steps[len(self._views) - 1 :]:
            view = self._views[-1]
            self._views.append(updated(view, step.updates(view, self._view_files)))
        if self._views[-1].name != self.name:
            self._views[-1] = replace(self._views[-1], name=self.name)
        return self._views[-1]

    def propose(self, catalog: Catalog) -> TableCommit:
        """The changes on top of the table's current version. An earlier proposal is given up."""
        while True:
            current = self._current(catalog)
            try:
                return self._propose(current)
            except StorageError as error:
                # A rival may have committed, and expired what was current a moment ago.
                if not _is_missing(error) or not _has_expired(current, self._current(catalog)):
                    raise

    def blame_expiry(self, catalog: Catalog, error: StorageError) -> None:
        """Raise a conflict if a file is missing and the version that was read has lost some."""
        if self.is_new or not _is_missing(error):
            return
        try:
            current = self._current(catalog)
        except StorageError:
            return
        if _has_expired(self.base, current):
            cause = str(error).rstrip(".")
            raise conflict(current, f"expired snapshots that were in use ({cause})") from error

    def _propose(self, current: CatalogTable) -> TableCommit:
        table = current
        if self._attempt_files is not None:
            self._attempt_files.discard()
        names = self._attempt_files = NewFiles(current)
        updates = [] if self._statistics is None else [self._statistics.update(current, names)]
        latest: list[changes.Update] = []
        for step in self._steps:
            table = updated(table, latest) if latest else table
            latest = step.updates(table, names)
            updates += latest
        if self.is_new:
            creation = changes.create_like(current.metadata)
            return TableCommit(self.name, [changes.assert_create()], creation + updates)
        return TableCommit(self.name, requirements_for(current.metadata, updates), updates)

    def _current(self, catalog: Catalog) -> CatalogTable:
        if self.is_new:
            return self.base
        current = _load(catalog, self.base.name)
        if current is None or self.base.metadata.uuid not in (None, current.metadata.uuid):
            fate = "dropped" if current is None else "replaced"
            raise CommitConflictError(
                f"Cannot commit to {self.base.name}: another writer has {fate} it."
            )
        return current

    def has_landed(self, catalog: Catalog) -> bool:
        """Whether the catalog shows that a proposal was committed."""
        if (current := _load(catalog, self.name)) is None:
            return False
        if self.is_new:
            # A server that ignores staging has made the table, but without our rows.
            has_rows = any(isinstance(step, NewSnapshot) for step in self._steps)
            is_whole = bool(current.metadata.snapshots) or not has_rows
            return current.metadata.uuid == self.base.metadata.uuid and is_whole
        if self._statistics is not None and self._statistics.are_in(current.metadata):
            return True
        return any(step.has_landed(current.metadata) for step in self._steps)

    def check_name_is_free(self, catalog: Catalog) -> None:
        if _load(catalog, self.name) is not None:
            raise AlreadyExistsError(f"Table {self.name} already exists.")

    def release(self, *, keep_changes: bool) -> None:
        """Remove the files that nothing will refer to."""
        doomed = [] if keep_changes else [*self._files, self._attempt_files]
        for names in (self._view_files, *doomed):
            if names is not None:
                names.discard()


def _load(catalog: Catalog, name: TableName) -> CatalogTable | None:
    try:
        return catalog.load_table(name)
    except TableNotFoundError:
        return None


def _is_missing(error: StorageError) -> bool:
    return isinstance(error.__cause__, FileNotFoundError)


def _has_expired(earlier: CatalogTable, later: CatalogTable) -> bool:
    return not earlier.metadata.snapshots.keys() <= later.metadata.snapshots.keys()


class RegisteredTable(PendingTable):
    """One that enters the catalog in the same commit as its changes."""

    def _current(self, catalog: Catalog) -> CatalogTable:
        return self.base


def _joined(first: NewSnapshot, second: Step, names: NewFiles) -> NewSnapshot | None:
    """Two plain appends to a branch, as one."""
    if not isinstance(second, NewSnapshot):
        return None
    one, other = first.change, second.change
    is_plain = all(c.operation == "append" and not c.guard and not c.summary for c in (one, other))
    if not is_plain or one.branch != other.branch:
        return None
    return NewSnapshot(replace(one, added=[*one.added, *other.added]), first.origin, names)
