"""Rewriting groups of data files, with their deletes folded in."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from nunatak.catalog import changes
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.partitioning import SortOrder
from nunatak.iceberg.schema import LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID
from nunatak.iceberg.types import Field
from nunatak.write.data import write_data_files
from nunatak.write.edit import Edit, updated
from nunatak.write.file_change import Entry, FileChange
from nunatak.write.upkeep.file_groups import Group, Selector
from nunatak.write.upkeep.inventory import Inventory
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.rows import RunQuery, live_rows, schema_of
from nunatak.write.upkeep.zorder import Curve, along_curve
from nunatak.write.write_order import property_updates, standard_part, write_order
from nunatak_sql.errors import NotSupportedError

_LINEAGE = (ROW_ID, LAST_UPDATED_SEQUENCE_NUMBER)


@dataclass(frozen=True, slots=True)
class Arrangement:
    """How the new files' rows are ordered. With neither part, as the table's writes are."""

    order: SortOrder | None = None
    zorder: Sequence[int] = ()  # field ids


@dataclass(frozen=True, slots=True)
class Compaction:
    selector: Selector
    arrangement: Arrangement
    branch: str
    run: RunQuery
    meter: Meter

    def rewrite(self, edit: Edit, inventory: Inventory, groups: Sequence[Group]) -> FileChange:
        """Replace the groups' files, and drop every delete that then applies to nothing."""
        removed = [file for group in groups for file in group]
        table, order_id = self._output(edit.table)
        settled = edit.origin.committed if table.metadata.format_version >= 3 else None
        added: list[Entry] = []
        self.meter.start("Rewriting rows", sum(file.record_count for file in removed))
        for group in groups:
            rows = self._arranged(edit, inventory, group)
            for entry in write_data_files(table, rows, edit.names, edit.resources, settled):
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

    def _arranged(self, edit: Edit, inventory: Inventory, group: Group) -> Iterable[pa.RecordBatch]:
        table, fields = inventory.table, _fields(inventory)
        rows = self._metered(live_rows(table, group, fields, self.run), group)
        if not self.arrangement.zorder:
            return rows
        paths = [table.schema.paths[id] for id in self.arrangement.zorder]
        keys = live_rows(table, group, list({p[0].id: p[0] for p in paths}.values()), self.run)
        curve = Curve(paths, self._metered(keys, ()), sum(file.record_count for file in group))
        return along_curve(rows, schema_of(fields), curve, edit.resources)

    def _metered(self, batches: Iterable[pa.RecordBatch], files: Group) -> Iterator[pa.RecordBatch]:
        """The batches, which count as the files' rows, deleted ones included."""
        left = sum(file.record_count for file in files)
        for batch in batches:
            self.meter.advance(steps := min(left, len(batch)))
            left -= steps
            yield batch
        self.meter.advance(left)


def _fields(inventory: Inventory) -> Sequence[Field]:
    table = inventory.table
    if table.metadata.format_version < 3:
        return table.schema.fields
    for field in _LINEAGE:
        if field not in table.fields:
            raise NotSupportedError(
                f'Cannot rewrite {table.name}: its column "{field.name}" hides the row lineage.'
            )
    return (*table.schema.fields, *_LINEAGE)
