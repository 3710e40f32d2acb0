"""Running the rewrites in a statement's transaction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from nunatak.catalog.protocol import CatalogTable, TableName
from nunatak.iceberg.metadata import MAIN
from nunatak.session.context import StatementContext
from nunatak.session.rows.spreading import cluster_write
from nunatak.session.upkeep.filters import matching_paths
from nunatak.write.definition import bind_term, sort_order_of
from nunatak.write.edit import Edit
from nunatak.write.file_change import Entry, FileChange
from nunatak.write.upkeep.compaction import Arrangement, Compaction, GroupRewrite
from nunatak.write.upkeep.file_groups import Group, Selector
from nunatak.write.upkeep.inventory import Inventory
from nunatak.write.upkeep.manifests import ManifestRewrite, plan_manifests
from nunatak.write.upkeep.position_deletes import plan_deletes, rewrite_deletes
from nunatak.write.upkeep.zorder import MAX_COLUMNS
from nunatak_sql.errors import BindError, LimitExceededError
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.maintenance_statements import Ordering
from nunatak_sql.plan.statements import TransformClause


def arrangement_of(table: CatalogTable, ordering: Ordering) -> Arrangement:
    schema = table.metadata.schema
    ids = [bind_term(schema, TransformClause(name), "Z-order")[0] for name in ordering.zorder]
    if len(set(ids)) < len(ids):
        raise BindError("A Z-order names a column twice.")
    if len(ids) > MAX_COLUMNS:
        raise LimitExceededError(f"A Z-order takes at most {MAX_COLUMNS} columns, not {len(ids)}.")
    return Arrangement(sort_order_of(schema, ordering.sort) if ordering.sort else None, ids)


@dataclass(frozen=True, slots=True)
class Rewriter:
    """Each method starts from the table as the transaction has it by then."""

    context: StatementContext
    name: TableName
    where: Syntax | None = None
    branch: str = MAIN

    def choose_data(self, selector: Selector) -> tuple[Inventory, list[Group]]:
        inventory = Inventory(self.context.transaction.load_table(self.name), self.branch)
        wanted = self.wanted(inventory)
        files = [file for file in inventory.files if wanted is None or file.path in wanted]
        return inventory, selector.groups(files)

    def data(
        self, selector: Selector, arrangement: Arrangement, groups: Sequence[Group]
    ) -> FileChange:
        context = self.context
        compaction = Compaction(selector, arrangement, self.branch, self._write_groups)
        with context.transaction.editing(self.name) as edit:
            # The groups may be from before a partial commit, since when files have come and gone.
            inventory = Inventory(edit.table, self.branch)
            now = inventory.current(groups)
            return compaction.rewrite(edit, inventory, now)

    def _write_groups(
        self, edit: Edit, rewrite: GroupRewrite, groups: Sequence[Group]
    ) -> list[Entry]:
        context, meter = self.context, self.context.meter
        rows = sum(file.record_count for group in groups for file in group)
        meter.start("Rewriting rows", rows)
        if (spread := cluster_write(context, edit)) and spread.is_worth(rows):
            with spread:
                return spread.rewrite(rewrite, groups, meter)
        names, resources = edit.names, edit.resources
        return [
            e for g in groups for e in rewrite.write(g, names, resources, context.stream, meter)
        ]

    def deletes(self, min_files: int, rewrite_all: bool) -> FileChange:
        with self.context.transaction.editing(self.name) as edit:
            inventory = Inventory(edit.table)
            plan = plan_deletes(inventory, self.wanted(inventory), min_files, rewrite_all)
            return rewrite_deletes(edit, plan, self.context.meter)

    def manifests(self, spec_ids: Collection[int], to_fewer: bool) -> tuple[int, int]:
        """How many manifests were replaced, and by how many."""
        with self.context.transaction.editing(self.name) as edit:
            if not (kinds := plan_manifests(edit.table, spec_ids, to_fewer)):
                return 0, 0
            edit.add(step := ManifestRewrite(edit.table, kinds, edit.names, self.context.meter))
            return len(step.sources), len(step.written)

    def wanted(self, inventory: Inventory) -> set[str] | None:
        if self.where is None:
            return None
        return matching_paths(self.context, inventory.table, self.name.name, self.where)
