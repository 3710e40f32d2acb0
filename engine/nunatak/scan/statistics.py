"""Statistics of a snapshot's columns, for the optimiser."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.iceberg.types import Field
from nunatak.scan.pruning import keys
from nunatak.scan.pruning.evidence import Evidence, extreme
from nunatak.scan.pruning.witnesses import FileGroup, ManifestGroup
from nunatak.scan.snapshot_files import SnapshotFiles
from nunatak_sql.tables import ColumnStatistics

# Past this, decoding every manifest would undo the gain from pruning them, so statistics come
# from the manifest list alone.
MOST_FILES_SURVEYED = 200_000


def max_rows(files: SnapshotFiles) -> int:
    return files.row_count if files.file_count <= MOST_FILES_SURVEYED else files.listed_rows


def column_statistics(files: SnapshotFiles, field: Field) -> ColumnStatistics:
    """Deletes only take rows away, so what holds for the data files holds for the table."""
    return files.remember((ColumnStatistics, field.id), lambda: _survey(files, field), lambda _: 0)


def distinct_counts(metadata: TableMetadata, snapshot: Snapshot | None) -> dict[int, float]:
    """By field id, the estimates that the snapshot, or the nearest ancestor with one, carries."""
    by_snapshot: dict[int, dict[int, float]] = {}
    # Results never depend on these, so a malformed entry costs only the estimates.
    with suppress(LookupError, TypeError, ValueError, AttributeError, OverflowError):
        for file in metadata.json.get("statistics") or ():
            for blob in file["blob-metadata"]:
                ndv = (blob.get("properties") or {}).get("ndv")
                if ndv is not None and len(blob["fields"]) == 1 and 0 <= float(ndv) < 2**63:
                    by_snapshot.setdefault(file["snapshot-id"], {})[blob["fields"][0]] = float(ndv)
    counts: dict[int, float] = {}
    for _ in metadata.snapshots:  # which also ends a cycle of parents
        if snapshot is None or not by_snapshot:
            break
        counts = by_snapshot.pop(snapshot.id, {}) | counts
        parent = snapshot.parent_id
        snapshot = None if parent is None else metadata.snapshots.get(parent)
    return counts


def _survey(files: SnapshotFiles, field: Field) -> ColumnStatistics:
    surveyed = files.all_data() if files.file_count <= MOST_FILES_SURVEYED else None
    groups: Sequence[FileGroup | ManifestGroup] = files.data if surveyed is None else surveyed
    known = [found for group in groups if (found := group.evidence(field.id))]
    if not known or len(known) < len(groups):
        return ColumnStatistics(may_be_null=not field.required)
    may_nan = any(found.may_nan.any() for found in known)
    return ColumnStatistics(
        _bound(known, field, greatest=False),
        None if may_nan else _bound(known, field, greatest=True),
        not field.required and any(found.may_null.any() for found in known),
        _null_fraction(surveyed, known) if surveyed else None,
    )


def _bound(known: Sequence[Evidence], field: Field, greatest: bool) -> Any:
    extremes = []
    for found in known:
        if not found.may_value.any():
            continue
        if not found.spans:
            return None
        span = found.spans[0]
        column, has_key = (span.upper, span.has_upper) if greatest else (span.lower, span.has_lower)
        if (found.may_value & ~has_key).any():
            return None
        extremes.append(extreme(column, found.may_value, greatest))
    if not extremes:
        return None
    return keys.value_of(to_sql_type(field.type), max(extremes) if greatest else min(extremes))


def _null_fraction(groups: Sequence[FileGroup], known: Sequence[Evidence]) -> float | None:
    nulls = rows = 0
    for group, found in zip(groups, known, strict=True):
        if found.nulls is not None:
            nulls += int(np.maximum(found.nulls, 0).sum())
            rows += int(group.rows[found.nulls >= 0].sum())
    return nulls / rows if rows else None
