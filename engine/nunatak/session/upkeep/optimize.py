"""OPTIMIZE: each kind of upkeep that a table needs."""

from collections.abc import Iterator
from dataclasses import replace

from nunatak.catalog.protocol import CatalogTable
from nunatak.drawing.wording import count
from nunatak.iceberg.metadata import TableMetadata
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.upkeep.deleting import expire, remove_orphans
from nunatak.session.upkeep.rewriting import Rewriter, arrangement_of
from nunatak.write.upkeep.expiry import Expiry, Retention
from nunatak.write.upkeep.file_groups import Selector
from nunatak.write.upkeep.inventory import Inventory, size_of
from nunatak.write.upkeep.manifests import plan_manifests
from nunatak.write.upkeep.options import Options
from nunatak.write.upkeep.orphans import DEFAULT_AGE_MS, Search
from nunatak.write.upkeep.position_deletes import plan_deletes
from nunatak.write.upkeep.sweep import may_delete_files
from nunatak_sql.plan.maintenance_statements import Optimize
from nunatak_sql.types import VARCHAR

# Keener than the procedure's defaults, since the user has asked for a table in good shape.
_OPTIONS = {"min-input-files": "2", "delete-ratio-threshold": "0.1"}


def optimize(context: StatementContext, statement: Optimize) -> Outcome:
    job = _Job(context, statement)
    steps = {
        "rewrite_data_files": job.data,
        "rewrite_position_delete_files": job.deletes,
        "rewrite_manifests": job.manifests,
        "remove_orphan_files": job.orphans,
        "expire_snapshots": job.snapshots,  # last, since it may commit
    }
    rows = [(name, ", ".join(step()) or "nothing to do") for name, step in steps.items()]
    return listing({"step": VARCHAR, "result": VARCHAR}, rows)


def selector_for(metadata: TableMetadata) -> Selector:
    return replace(Selector.of(Options(_OPTIONS), metadata), any_equality_delete=True)


class _Job:
    """Each step yields what it has to say. A dry run judges each by the table as it is."""

    def __init__(self, context: StatementContext, statement: Optimize) -> None:
        self._context = context
        self._statement = statement
        self._dry_run = statement.dry_run
        self._name = context.stored_table(statement.table).name
        self._rewriter = Rewriter(context, self._name, statement.where)
        self._now_ms = context.scope.now // 1000

    @property
    def _table(self) -> CatalogTable:
        return self._context.transaction.load_table(self._name)

    def data(self) -> Iterator[str]:
        ordering = self._statement.ordering
        arrangement = arrangement_of(self._table, ordering)
        is_ordered = bool(ordering.zorder or ordering.sort)
        selector = replace(selector_for(self._table.metadata), rewrite_all=is_ordered)
        inventory, groups = self._rewriter.choose_data(selector)
        files = [file for group in groups for file in group]
        chosen = f"{count(len(files), 'data file')} ({size_of(files):,} bytes)"
        spent = inventory.dangling(files)
        if self._dry_run:
            yield from [f"would rewrite {chosen}"] if files else ()
        elif files or spent:
            change = self._rewriter.data(selector, arrangement, groups)
            yield from [f"rewrote {chosen} as {len(change.added)}"] if files else ()
        if spent:
            verb = "would drop" if self._dry_run else "dropped"
            yield f"{verb} {count(len(spent), 'delete file')}"

    def deletes(self) -> Iterator[str]:
        if self._dry_run:
            inventory = Inventory(self._table)
            plan = plan_deletes(inventory, self._rewriter.wanted(inventory), 1, rewrite_all=False)
            if plan.files:
                yield f"would rewrite {count(len(plan.removed), 'delete file')}"
        elif not (change := self._rewriter.deletes(1, rewrite_all=False)).is_empty:
            before = count(len(change.removed_deletes), "delete file")
            yield f"rewrote {before} as {len(change.deletes.entries)}"

    def manifests(self) -> Iterator[str]:
        specs = self._table.metadata.specs
        writable = [id for id, s in specs.items() if all(f.transform.is_known for f in s.fields)]
        if self._dry_run:
            if kinds := plan_manifests(self._table, writable, to_fewer=True):
                yield f"would rewrite {count(sum(map(len, kinds)), 'manifest')}"
            return
        before, after = self._rewriter.manifests(writable, to_fewer=True)
        if before:
            yield f"rewrote {count(before, 'manifest')} as {after}"

    def orphans(self) -> Iterator[str]:
        """Only counted: no retention says that a file which the table never had may go."""
        if not may_delete_files(table := self._table):
            yield "skipped: gc.enabled is false"
            return
        search = Search(table, None, self._now_ms - DEFAULT_AGE_MS, self._context.meter)
        if found := remove_orphans(self._context, table, search, dry_run=True):
            yield f"found {count(len(found), 'file')}; call remove_orphan_files to delete them"

    def snapshots(self) -> Iterator[str]:
        if not may_delete_files(table := self._table):
            yield "skipped: gc.enabled is false"
            return
        expiry = Expiry(table, Retention(self._now_ms))
        deleted = expire(self._context, table, expiry, self._dry_run)
        if expiry.snapshot_ids or expiry.refs:
            verb = "would expire" if self._dry_run else "expired"
            yield f"{verb} {count(len(expiry.snapshot_ids), 'snapshot')}"
            yield from [count(len(expiry.refs), "ref")] if expiry.refs else ()
            yield count(len(deleted), "file")
