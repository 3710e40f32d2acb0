"""Rewriting groups of data files, with their deletes folded in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from nunatak.catalog import changes
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.partitioning import SortOrder
from nunatak.iceberg.schema import LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID
from nunatak.iceberg.types import Field
from nunatak.scan.table import IcebergTable
from nunatak.write.batching import in_even_runs
from nunatak.write.data import write_data_files
from nunatak.write.edit import Edit, updated
from nunatak.write.file_change import Entry, FileChange
from nunatak.write.locations import NewFiles
from nunatak.write.options import Resources
from nunatak.write.upkeep.file_groups import Group, Selector
from nunatak.write.upkeep.inventory import Inventory, size_of
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.rows import RunQuery, live_rows, schema_of
from nunatak.write.upkeep.zorder import Curve, along_curve
from nunatak.write.write_order import property_updates, standard_part, write_order
from nunatak_sql.errors import NotSupportedError

_LINEAGE = (ROW_ID, LAST_UPDATED_SEQUENCE_NUMBER)
_LEAST_FILES_APART = 4  # of full size from each run, which also ends in a small one


@dataclass(frozen=True, slots=True)
class Arrangement:
    """How the new files' rows are ordered. With neither part, as the table's writes are."""

    order: SortOrder | None = None
    zorder: Sequence[int] = ()  # field ids


@dataclass(frozen=True, slots=True)
class GroupRewrite:
    """How any one group is rewritten, on whichever machine."""

    source: IcebergTable
    output: CatalogTable
    settled: TableMetadata | None
    zorder: Sequence[int]
    target_bytes: int

    def write(
        self, group: Group, names: NewFiles, resources: Resources, run: RunQuery, meter: Meter
    ) -> list[Entry]:
        table, fields = self.source, _fields(self.source)
        rows = _metered(live_rows(table, group, fields, run), group, meter)
        if self.zorder:
            paths = [table.schema.paths[id] for id in self.zorder]
            keys = live_rows(table, group, list({p[0].id: p[0] for p in paths}.values()), run)
            curve = Curve(paths, _metered(keys, (), meter), sum(f.record_count for f in group))
            rows = along_curve(rows, schema_of(fields), curve, resources)
        return write_data_files(self.output, rows, names, resources, self.settled)

    def divided(self, group: Group, ways: int) -> list[Group]:
        """Into runs of files that can be rewritten apart, since no order or partition is mixed."""
        metadata, total = self.output.metadata, size_of(group)
        is_mixed = not metadata.spec.is_unpartitioned and group[0].spec.id != metadata.spec.id
        count = min(ways, total // (self.target_bytes * _LEAST_FILES_APART))
        if count < 2 or is_mixed or self.zorder or write_order(metadata):
            return [group]
        return [*in_even_runs(group, [file.size for file in group], count)]


WriteGroups = Callable[[Edit, GroupRewrite, Sequence[Group]], list[Entry]]


@dataclass(frozen=True, slots=True)
class Compaction:
    selector: Selector
    arrangement: Arrangement
    branch: str
    write_groups: WriteGroups

    def rewrite(self, edit: Edit, inventory: Inventory, groups: Sequence[Group]) -> FileChange:
        """Replace the groups' files, and drop every delete that then applies to nothing."""
        removed = [file for group in groups for file in group]
        table, order_id = self._output(edit.table)
        settled = edit.origin.committed if table.metadata.format_version >= 3 else None
        zorder, target = self.arrangement.zorder, self.selector.target_bytes
        rewrite = GroupRewrite(inventory.table, table, settled, zorder, target)
        added: list[Entry] = []
        for entry in self.write_groups(edit, rewrite, groups):
            claimed = order_id if entry["sort_order_id"] else 0
            added.append({**entry, "spec_id": self.selector.spec_id, "sort_order_id": claimed})
        change = FileChange(
            added,
            removed,
            removed_deletes=inventory.dangling(removed),
            branch=self.branch,
            is_rewrite=True,
        )
        edit.change_files(change)
        return change

    def _output(self, table: CatalogTable) -> tuple[CatalogTable, int]:
        """The table as the writer should see it, and the id of the order that its files claim."""
        order = self.arrangement.order or SortOrder(write_order(table.metadata))
        order = SortOrder() if self.arrangement.zorder else order
        fields = standard_part(order).fields
        known = [SortOrder.from_json(o) for o in table.metadata.json.get("sort-orders") or ()]
        passing = SortOrder(fields, 1 + max((other.id for other in known), default=0))
        target = {"write.target-file-size-bytes": str(self.selector.target_bytes)}
        updates: list[changes.Update] = [
            changes.set_properties(target),
            *property_updates(order, table.metadata.properties),
            {"action": "set-default-spec", "spec-id": self.selector.spec_id},
            {"action": "add-sort-order", "sort-order": passing.to_json()},
            {"action": "set-default-sort-order", "sort-order-id": passing.id},
        ]
        return updated(table, updates), next((o.id for o in known if o.fields == fields), 0)


def _metered(
    batches: Iterable[pa.RecordBatch], files: Group, meter: Meter
) -> Iterable[pa.RecordBatch]:
    """The batches, which count as the files' rows, deleted ones included."""
    left = sum(file.record_count for file in files)
    for batch in batches:
        meter.advance(steps := min(left, len(batch)))
        left -= steps
        yield batch
    meter.advance(left)


def _fields(table: IcebergTable) -> Sequence[Field]:
    if table.metadata.format_version < 3:
        return table.schema.fields
    for field in _LINEAGE:
        if field not in table.fields:
            raise NotSupportedError(
                f'Cannot rewrite {table.name}: its column "{field.name}" hides the row lineage.'
            )
    return (*table.schema.fields, *_LINEAGE)
