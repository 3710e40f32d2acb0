"""Measuring a table's files, and judging as OPTIMIZE would. The files stay columns all the way."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nunatak.catalog.protocol import CatalogTable, TableName
from nunatak.drawing.health import Checkup, Deletes, Finding, Group
from nunatak.drawing.wording import count, percent, shown, size
from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.arrays import Integers, Mask
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.transforms import VOID
from nunatak.scan.inspection.files import BOTH, codes, files
from nunatak.scan.inspection.history import readable
from nunatak.scan.table import IcebergTable
from nunatak.session.upkeep.optimize import selector_for
from nunatak.write.upkeep.expiry import Retention
from nunatak.write.upkeep.manifests import plan_manifests
from nunatak.write.upkeep.sweep import may_delete_files
from nunatak_sql.errors import Error

_TARGET = "write.target-file-size-bytes"
_PARTITIONS_SHOWN = 10
_SKEWED = 10  # times the median partition
_MANY_PARTITIONS = 100
_MANY_MANIFESTS = 10  # fewer cost a query too little to mention
_TINY = 1 / 512  # of the target size, for a whole partition


def check_up(table: IcebergTable, now_ms: int, name: str | None) -> Checkup:
    """`name` is the table's in SQL, or None if this connection cannot change it."""
    found = _Files(table)
    chores = [*found.chores(), *_metadata_chores(table, now_ms)]
    data = found.is_data
    return Checkup(
        rows=int(found.records[data].sum()),
        files=int(data.sum()),
        bytes=int(found.sizes[data].sum()),
        target_bytes=found.selector.target_bytes,
        snapshots=len(table.metadata.snapshots),
        sizes=list(found.by_size()),
        deletes=list(found.deletes()),
        partition_count=len(found.ranked),
        median_partition_bytes=found.median,
        partitions=found.partitions(),
        findings=[*chores, *found.faults_of_layout()],
        statement=f"OPTIMIZE {name}" if chores and name and _is_writable(table.metadata) else None,
    )


def _is_writable(metadata: TableMetadata) -> bool:
    try:
        selector_for(metadata)
    except Error:
        return False
    return True


class _Files:
    """The current snapshot's data and delete files."""

    def __init__(self, table: IcebergTable) -> None:
        self._metadata = metadata = table.metadata
        # Its other properties may ask for what cannot be written, such as ORC.
        sizing = {key: value for key, value in metadata.properties.items() if key == _TARGET}
        sized = TableMetadata({**metadata.json, "properties": sizing}, metadata.file, metadata)
        self.selector = selector = selector_for(sized)
        columns = files(BOTH, False, table).columns
        self._content, self._specs, self.sizes, self.records = (
            arrays.integers(columns[name].build())
            for name in ("content", "spec_id", "file_size_in_bytes", "record_count")
        )
        self._is_vector = np.asarray(columns["content_offset"].build().is_valid())
        self.is_data: Mask = self._content == layouts.DATA
        self._fields = {f.id: f for f in metadata.unified_partition_type(table.schema).fields}
        parts = columns["partition"].build().flatten() if self._fields else []
        self._values: dict[int, pa.Array] = dict(zip(self._fields, parts, strict=True))
        groups = np.unique(self._specs, return_inverse=True)[1]
        for values in parts:
            groups = np.unique(groups * (len(groups) + 1) + codes(values), return_inverse=True)[1]
        self._groups = groups
        self._files = self._by_partition(self.is_data)
        self._bytes = self._by_partition(self.is_data, self.sizes)
        is_partitioned = any(values.null_count < len(values) for values in parts)
        held = np.flatnonzero(self._files * (is_partitioned or not metadata.spec.is_unpartitioned))
        self.ranked = held[np.argsort(-self._bytes[held], kind="stable")]
        self.median = float(np.median(self._bytes[held])) if len(held) else 0.0
        # Small files are joined within a partition. Those of older specs are all pooled.
        is_small = self.is_data & (self.sizes < selector.min_bytes)
        self._is_large = self.is_data & (self.sizes > selector.max_bytes)
        pools = np.where(self._specs == selector.spec_id, groups + 1, 0)
        pooled = np.bincount(pools[is_small | self._is_large], minlength=len(self._files) + 1)
        self._is_joinable = is_small & (pooled[pools] >= selector.min_files)

    def by_size(self) -> Iterator[Group]:
        low, high = self.selector.min_bytes, self.selector.max_bytes
        steps = (self.selector.target_bytes // 4**power for power in range(5, 0, -1))
        edges = sorted({*filter(None, steps), low, high + 1})
        bins = np.searchsorted(edges, self.sizes, side="right")
        for at, (start, end) in enumerate(zip([0, *edges], [*edges, None], strict=True)):
            inside = self.is_data & (bins == at)
            if end is None:
                label = f"over {size(high)}"
            elif start == low:
                label = f"{size(low)} to {size(high)} (ideal)"
            else:
                label = f"{size(start)} to {size(end)}" if start else f"under {size(end)}"
            due = int((inside & (self._is_joinable | self._is_large)).sum())
            yield Group(label, int(inside.sum()), int(self.sizes[inside].sum()), due)

    def deletes(self) -> Iterator[Deletes]:
        by_position = self._content == layouts.POSITION_DELETES
        for label, holder, chosen in (
            ("Deletion vectors", "vector", by_position & self._is_vector),
            ("Position deletes", "file", by_position & ~self._is_vector),
            ("Equality deletes", "file", self._content == layouts.EQUALITY_DELETES),
        ):
            if chosen.any():
                yield Deletes(label, holder, int(chosen.sum()), int(self.records[chosen].sum()))

    def partitions(self) -> list[Group]:
        chosen = self.ranked
        if len(chosen) > _PARTITIONS_SHOWN:
            chosen = np.append(chosen[: _PARTITIONS_SHOWN - 1], chosen[-1])
        return [
            Group(self._label(at), int(self._files[at]), held, held * self._is_skewed(at))
            for at, held in zip(chosen.tolist(), self._bytes[chosen].tolist(), strict=True)
        ]

    def chores(self) -> Iterator[Finding]:
        if small := int(self._is_joinable.sum()):
            total = count(int(self.is_data.sum()), "data file")
            detail = f"{small:,} of {total} are small and could be joined."
            yield Finding("Small files", detail, "Compaction leaves fewer files to open.")
        if large := int(self._is_large.sum()):
            detail = f"{count(large, 'data file')} over {size(self.selector.max_bytes)}."
            yield Finding("Large files", detail, "Compaction splits them.")
        if keyed := int((self._content == layouts.EQUALITY_DELETES).sum()):
            detail = f"queries must check rows against {count(keyed, 'delete file')}."
            yield Finding("Equality deletes", detail, "Compaction folds them into the data.")
        by_position = self._content == layouts.POSITION_DELETES
        deleted = self._by_partition(by_position, self.records)
        rows = self._by_partition(self.is_data, self.records)
        share = self.selector.deleted_share
        if worn := int(((deleted > 0) & (deleted >= share * rows)).sum()):
            where = f" in {count(worn, 'partition')}" if len(self.ranked) else ""
            detail = f"deletes amount to {share:.0%} of the rows or more{where}."
            yield Finding("Deleted rows", detail, "Compaction drops them, so scans read less.")
        elif (self._by_partition(by_position) > self._files).any():
            detail = "some data files have several."
            yield Finding("Many delete files", detail, "Rewriting them leaves one for each.")

    def faults_of_layout(self) -> Iterator[Finding]:
        """What no upkeep mends."""
        if len(self.ranked) and self._is_skewed(top := int(self.ranked[0])):
            detail = (
                f"{shown(self._label(top), 60)} holds "
                f"{percent(int(self._bytes[top]), int(self._bytes.sum()))} of the data, "
                f"{self._bytes[top] / self.median:,.0f} times the median partition."
            )
            remedy = "Upkeep cannot even this out; another partition field, such as a bucket, can."
            yield Finding("Skew", detail, remedy)
        is_tiny = self.median < _TINY * self.selector.target_bytes
        if len(self.ranked) >= _MANY_PARTITIONS and is_tiny:
            detail = f"half of the {len(self.ranked):,} hold {size(self.median)} or less."
            remedy = "A file cannot span partitions, so only coarser ones give larger files."
            yield Finding("Tiny partitions", detail, remedy)

    def _is_skewed(self, partition: int) -> bool:
        held = self._bytes[partition]
        return bool(held >= _SKEWED * self.median > 0 and held > self.selector.target_bytes)

    def _by_partition(self, chosen: Mask, amounts: Integers | None = None) -> Integers:
        sums = np.zeros(int(self._groups.max(initial=-1)) + 1, np.int64)
        np.add.at(sums, self._groups[chosen], 1 if amounts is None else amounts[chosen])
        return sums

    def _label(self, partition: int) -> str:
        at = int(np.argmax(self._groups == partition))
        spec, parts = self._metadata.specs[int(self._specs[at])], []
        for part in spec.fields:
            if part.transform != VOID:
                [value] = arrays.to_values(self._values[part.field_id].slice(at, 1))
                type = self._fields[part.field_id].type
                text = "NULL" if value is None else readable(part.transform, type, value)
                parts.append(f"{part.name}={text}")
        older = " (older spec)" * (spec.id != self._metadata.spec.id)
        return (", ".join(parts) or "unpartitioned") + older


def _metadata_chores(table: IcebergTable, now_ms: int) -> Iterator[Finding]:
    metadata = table.metadata
    stored = CatalogTable(TableName((), table.name), metadata, None, table.storage)
    if len(table.files.manifests) >= _MANY_MANIFESTS:
        known = [
            id for id, s in metadata.specs.items() if all(f.transform.is_known for f in s.fields)
        ]
        if manifests := sum(map(len, plan_manifests(stored, known, to_fewer=True))):
            detail = f"{manifests:,} could be merged."
            yield Finding("Many manifests", detail, "Rewriting them makes planning quicker.")
    if may_delete_files(stored) and (old := len(Retention(now_ms).expired(metadata)[1])):
        detail = f"{old:,} of {len(metadata.snapshots):,} outlived the table's retention."
        remedy = "Expiring them frees their files, and ends time travel to them."
        yield Finding("Old snapshots", detail, remedy)
