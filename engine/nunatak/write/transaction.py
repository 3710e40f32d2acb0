"""Changes to namespaces and tables that become visible together, or not at all."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from nunatak.catalog.changes import assert_create
from nunatak.catalog.lookup import (
    find_namespace,
    spell_new_namespace,
    visible,
)
from nunatak.catalog.protocol import (
    DEFAULT_NAMESPACE,
    Catalog,
    CatalogTable,
    CatalogView,
    CreateNamespace,
    DropNamespace,
    DropView,
    Namespace,
    RegisterTable,
    RenameTable,
    RenameView,
    TableCommit,
    TableName,
    ViewCommit,
    dotted,
)
from nunatak.iceberg.metadata import MAIN
from nunatak.write.cascade import Drop, drop_in_steps
from nunatak.write.cleanup import Cleanup
from nunatak.write.commit import Commit
from nunatak.write.definition import TableDefinition, new_table
from nunatak.write.edit import Edit, NewRows
from nunatak.write.file_change import FileChange
from nunatak.write.options import Resources
from nunatak.write.pending import PendingTable, RegisteredTable
from nunatak.write.pending_catalog import PendingCatalog
from nunatak.write.statistics import NewStatistics
from nunatak.write.steps import Step
from nunatak.write.upkeep.meter import Meter
from nunatak_sql.errors import (
    AlreadyExistsError,
    Error,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    StorageError,
)


class Transaction:
    """Sees each table as it first found it, plus its own changes. Names match as in SQL.

    A method that fails leaves the transaction as it was, except that a failed `commit` ends it.
    After `commit` or `rollback` the same object starts afresh. Threads may share it.
    """

    def __init__(self, catalog: Catalog, resources: Resources | None = None) -> None:
        self.resources = resources or Resources()
        self._catalog = catalog
        self._lock = threading.RLock()
        self._state = PendingCatalog(catalog)
        self._cleanup = Cleanup()

    def __enter__(self) -> Transaction:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        if failure is None:
            self.commit()
        else:
            self.rollback()

    @property
    def has_changes(self) -> bool:
        with self._lock:
            return bool(self._state.ddl or self._state.changed_tables())

    def hold_files(self) -> Callable[[], None]:
        """Keep uncommitted files readable, even past the end, until the result is called."""
        return self._cleanup.hold()

    def list_namespaces(self, parent: Namespace = ()) -> list[Namespace]:
        """The namespaces one level below `parent`, which is spelt exactly."""
        with self._lock:
            return self._state.list_namespaces(parent)

    def list_tables(self, namespace: Namespace) -> list[TableName]:
        """The tables in a namespace, which is spelt exactly."""
        with self._lock:
            return self._state.list_tables(namespace)

    def load_table(self, name: TableName) -> CatalogTable:
        with self._lock:
            return self._state.table(name).view()

    def find_exactly(self, name: TableName) -> CatalogTable | CatalogView | None:
        """What has this very spelling, which takes no listing to find."""
        with self._lock:
            table = self._state.exact(name)
            return table.view() if table else self._state.views.load(name)

    def create_namespace(
        self, namespace: Namespace, properties: Mapping[str, str] | None = None
    ) -> None:
        """Create a namespace, and any that are missing above it."""
        with self._lock:
            namespace = spell_new_namespace(self, namespace)
            if namespace in visible(self.list_namespaces, namespace[:-1]):
                raise AlreadyExistsError(f"Schema {dotted(namespace)} already exists.")
            self._state.add(CreateNamespace(namespace, dict(properties or {})))

    def drop_namespace(
        self, namespace: Namespace, cascade: bool = False, is_alone: bool = False
    ) -> None:
        """With `cascade`, also drop all that is in it. Tables' files stay.

        If this `is_alone` in the transaction, what cannot be atomic is committed now, in steps.
        """
        with self._lock:
            namespace = find_namespace(self, namespace)
            if namespace == DEFAULT_NAMESPACE:
                raise ProgrammingError("Cannot drop the schema default: it always exists.")
            namespaces = [namespace]
            for parent in namespaces:
                namespaces += self.list_namespaces(parent)
            tables = [table for each in namespaces for table in self.list_tables(each)]
            views = [view for each in namespaces for view in self.list_views(each)]
            if not cascade and (tables or views or namespaces[1:]):
                content = [*tables, *views, *map(dotted, namespaces[1:])][0]
                raise ProgrammingError(
                    f"Cannot drop schema {dotted(namespace)}: it holds {content}. "
                    "Add CASCADE to drop what is in it too."
                )
            drops: list[Drop] = [*map(DropView, views)]
            drops += (drop for table in tables for drop in self._state.drops(table))
            drops += map(DropNamespace, reversed(namespaces))
            try:
                self._state.add(*drops, leaving=tables)
            except NotSupportedError:
                if not is_alone:
                    raise
                drop_in_steps(self._catalog, namespace, drops, self.resources.check_interrupt)
            for view in views:
                self._state.views.drop(view)

    def create_table(
        self,
        name: TableName,
        definition: TableDefinition,
        rows: NewRows | None = None,
    ) -> int:
        """Create a table, with `rows` in it if given, and return their count."""
        with self._lock:
            state, name = self._state, self.free_name(name)
            self._state.check_atomic(commit=TableCommit(name, [assert_create()], []))
        table = PendingTable(self._stage(name, definition))
        count = 0
        try:
            if rows is not None:
                edit = table.edit(self.resources)
                try:
                    count = _append(edit, rows, MAIN)
                finally:
                    table.accept(edit)
            with self._lock:
                if state is not self._state:
                    raise _overtaken(name)
                state.tables[self.free_name(name)] = table
        except BaseException:
            table.release(keep_changes=False)
            raise
        return count

    def register_table(self, table: CatalogTable) -> None:
        """Enter a table that exists outside the catalog."""
        assert table.metadata_location is not None
        with self._lock:
            name = self.free_name(table.name)
            self._state.add(RegisterTable(name, table.metadata_location))
            self._state.tables[name] = RegisteredTable(replace(table, name=name))

    def replace_table(
        self,
        name: TableName,
        definition: TableDefinition,
        rows: NewRows | None = None,
    ) -> int:
        """Like `create_table`, for one that exists. Its earlier snapshots stay."""
        with self.editing(name) as edit:
            from nunatak.write.replacement import Replacement  # which readers need not load

            edit.redefine(Replacement(definition, edit.table.metadata))
            return 0 if rows is None else _append(edit, rows, MAIN)

    def append(self, name: TableName, rows: NewRows, branch: str = MAIN) -> int:
        """Add rows that have all the table's columns, by position, and return their count."""
        with self.editing(name) as edit:
            return _append(edit, rows, branch)

    @contextmanager
    def editing(self, name: TableName) -> Iterator[Edit]:
        """Write files and make steps. They join the transaction if the block succeeds."""
        with self._lock:
            table = self._state.changing(name)
            edit = table.edit(self.resources)
        try:
            yield edit  # without the lock: producing rows may take long, and may read through us
            with self._lock:
                if self._state.tables.get(table.name) is not table:
                    raise _overtaken(name)
                table.accept(edit)
        except BaseException:
            edit.names.discard()
            raise

    def apply(self, name: TableName, step: Step) -> None:
        """Make a step now, and again for the commit. One that fails now is not kept."""
        with self._lock:
            self._state.changing(name).apply(step)

    def set_statistics(self, name: TableName, statistics: NewStatistics) -> None:
        with self._lock:
            table = self._state.changing(name)
            if statistics.snapshot.id not in table.base.metadata.snapshots:
                raise _overtaken(name)
            table.set_statistics(statistics)

    def drop_table(self, name: TableName, purge: bool = False) -> None:
        """With `purge`, the table's files are deleted once the drop is committed."""
        with self._lock:
            self.refuse_view(name)
            name = self._state.name_to_drop(name)
            tidy = []
            if purge:
                from nunatak.write.purge import Purge  # which readers need not load

                meter = Meter(self.resources.check_interrupt)
                tidy.append(Purge(self._catalog, self._state.table(name).base, meter).run)
            self._state.add(*self._state.drops(name, purge), leaving=[name])
            self._state.afterwards += tidy

    def rename_table(self, name: TableName, new_name: TableName) -> None:
        """Its files stay where they are."""
        with self._lock:
            table = self._state.table(name)
            name, new_name = table.name, self._state.free_name(new_name, besides=table.name)
            if not table.is_new:
                self._state.add(RenameTable(name, new_name, table.base.metadata.uuid))
            table.name = new_name
            self._state.tables[new_name] = self._state.tables.pop(name)

    def list_views(self, namespace: Namespace) -> list[TableName]:
        """The views in a namespace, which is spelt exactly."""
        with self._lock:
            return self._state.list_views(namespace)

    def find_view(self, name: TableName) -> CatalogView | None:
        with self._lock:
            return self._state.find_view(name)

    def load_view(self, name: TableName) -> CatalogView:
        if (view := self.find_view(name)) is None:
            raise self._state.no_view(name)
        return view

    def commit_view(self, commit: ViewCommit) -> None:
        """Its name is spelt exactly."""
        with self._lock:
            self._state.check_atomic(commit)
            self._state.views.apply(commit)
            self._state.ddl.append(commit)

    def rename_view(self, name: TableName, new_name: TableName) -> None:
        with self._lock:
            view = self.load_view(name)
            new_name = self._state.free_name(new_name, "view", besides=view.name)
            self._state.add(RenameView(view.name, new_name))
            self._state.views.rename(view, new_name)

    def drop_view(self, name: TableName) -> None:
        with self._lock:
            if (found := self._state.view_name(name)) is None:
                raise self._state.no_view(name)
            self._state.add(DropView(found))
            self._state.views.drop(found)

    def free_name(self, name: TableName, kind: str = "table") -> TableName:
        """The name with its namespace spelt exactly, unless it is taken."""
        with self._lock:
            return self._state.free_name(name, kind)

    def refuse_view(self, name: TableName) -> None:
        """For a statement that needs a table, and whose IF EXISTS must not excuse a view."""
        with self._lock:
            self._state.refuse_view(name)

    def _stage(self, name: TableName, definition: TableDefinition) -> CatalogTable:
        """A new table that was then renamed has claimed a folder, though it may be empty yet."""
        staged = self._catalog.stage_table(name, new_table(definition))
        with self._lock:
            claimed = {table.base.metadata.location for table in self._state.tables.values()}
        if definition.location is not None or staged.metadata.location not in claimed:
            return staged
        location = f"{staged.metadata.location}-{str(staged.metadata.uuid)[:8]}"
        return self._catalog.stage_table(name, replace(new_table(definition), location=location))

    def blame_expiry(self, error: StorageError) -> None:
        """A file that another writer has deleted meanwhile is a conflict, and worth a retry."""
        with self._lock:
            for table in self._state.tables.values():
                table.blame_expiry(self._catalog, error)

    def after_commit(self, tidy: Callable[[], object]) -> None:
        """Call `tidy` once the commit is certain. If it fails, the commit has still succeeded."""
        with self._lock:
            self._state.afterwards.append(tidy)

    def commit(self) -> None:
        with self._lock:
            commit = Commit(self._catalog, self._state.ddl, self._state.changed_tables())
            is_needed, state = self.has_changes, self._state
            try:
                if is_needed:
                    commit.run(self.resources.check_interrupt)
            except StorageError as error:
                self.blame_expiry(error)
                raise
            finally:
                self._end(keep_changes=commit.may_have_landed)
        for tidy in state.afterwards:
            with suppress(Error):
                tidy()

    def rollback(self) -> None:
        with self._lock:
            self._end(keep_changes=False)

    def _end(self, *, keep_changes: bool) -> None:
        state, self._state = self._state, PendingCatalog(self._catalog)
        for table in state.tables.values():
            self._cleanup.add(partial(table.release, keep_changes=keep_changes))
        for table in state.dropped:
            self._cleanup.add(partial(table.release, keep_changes=False))


def _append(edit: Edit, rows: NewRows, branch: str) -> int:
    entries = edit.write_data(rows)
    edit.change_files(FileChange(added=entries, branch=branch))
    return sum(entry["record_count"] for entry in entries)


def _overtaken(name: TableName) -> OperationalError:
    return OperationalError(
        f"Nothing was written to {name}: another thread dropped it or ended the transaction."
    )
