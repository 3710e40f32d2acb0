"""The entries of one partition spec in a root or a leaf, whose statistics are read on demand."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, layouts, types
from nunatak.iceberg.arrays import Integers, Mask
from nunatak.iceberg.conversion import to_arrow_type
from nunatak.iceberg.entries import with_columns
from nunatak.iceberg.types import StructType
from nunatak.iceberg.v4.columns import Columns, fields_in
from nunatak.iceberg.v4.layout import COLUMNS, MODIFIED, REPLACED, STATS_ID
from nunatak.iceberg.v4.stats import MetricLists, StatsLayout

STATS = "content_stats"


class Tracked:
    """`entries` has `layout.COLUMNS`, and `partition` as in earlier versions."""

    def __init__(
        self, entries: pa.Table, read: Callable[[int], Columns], positions: Integers | None = None
    ) -> None:
        """`read` gives the statistics inside a field, of which ours are at `positions`."""
        self.entries = entries
        self._read = read
        self._positions = positions
        self._whole: tuple[StatsLayout, pa.StructArray] | None = None

    @staticmethod
    def held(rows: pa.Table, layout: StatsLayout) -> Tracked:
        """Undo `rows`."""
        stats = arrays.whole(rows[STATS])
        tracked = Tracked(rows.drop_columns(STATS), lambda _: fields_in(stats))
        tracked._whole = layout, stats
        return tracked

    def stats(self, id: int = STATS_ID) -> Columns:
        """At least the statistics inside the field with this id."""
        found = self._read(id)
        if self._positions is None:
            return found
        return {id: column.take(self._positions) for id, column in found.items()}

    def where(self, wanted: Mask) -> Tracked:
        if wanted.all():
            return self
        chosen = np.flatnonzero(wanted)
        positions = chosen if self._positions is None else self._positions[chosen]
        return Tracked(self.entries.take(chosen), self._read, positions)

    def rows(self, layout: StatsLayout, partition_type: StructType) -> pa.Table:
        """The entries with their statistics, in the types that a new manifest needs."""
        if self._whole and self._whole[0] is layout:
            stats = self._whole[1]
        else:
            stats = layout.conform(self.stats(), len(self.entries))
        return with_partition_type(self.entries, partition_type).append_column(STATS, stats)


def rows_from_entries(
    entries: pa.Table, spec_id: int, metric: MetricLists, layout: StatsLayout
) -> pa.Table:
    """As `Tracked.rows`, from entries in the form of earlier versions."""
    count, given = len(entries), set(entries.column_names)
    columns = {
        name: entries[name] if name in given else pa.nulls(count, type)
        for name, (_, type) in COLUMNS.items()
    }
    columns["spec_id"] = pa.array(np.full(count, spec_id, np.int32))
    stats = layout.build(metric, count)
    return pa.table({**columns, "partition": entries["partition"], STATS: stats})


def metric_lists(files: Sequence[Mapping[str, Any]]) -> MetricLists:
    """Of new files, as `entries_from_rows` takes them."""
    return lambda name, id: [(file.get(name) or {}).get(id) for file in files]


def is_live(entries: pa.Table) -> Mask:
    status = arrays.integers(entries["status"])
    return np.asarray((status != layouts.DELETED) & (status != REPLACED))


def with_plain_status(entries: pa.Table) -> pa.Table:
    """To earlier versions, a data file is not changed by a change to its deletion vector."""
    status = arrays.integers(entries["status"])
    plain = np.where(status == MODIFIED, layouts.EXISTING, status).astype(np.int32)
    return with_columns(entries, status=pa.array(plain))


def with_partition_type(entries: pa.Table, type: StructType) -> pa.Table:
    """Values were stored under the schema of their time."""
    if not type.fields:
        return entries
    columns = []
    for field, column in zip(
        type.fields, arrays.whole(entries["partition"]).flatten(), strict=True
    ):
        if field.type != types.UNKNOWN:
            wanted = to_arrow_type(field.type)
            is_empty = column.null_count == len(column)
            column = pa.nulls(len(column), wanted) if is_empty else column.cast(wanted)
        columns.append(column)
    names = [str(field.id) for field in type.fields]
    return with_columns(entries, partition=pa.StructArray.from_arrays(columns, names))
