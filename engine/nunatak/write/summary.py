"""The counts in a snapshot's summary."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.metadata import ENGINE_NAME, Snapshot

_COUNTED = ("content", "record_count", "file_size_in_bytes", "content_size_in_bytes")
_DELETED_ROWS = ("position-deletes", "equality-deletes")


class Tally:
    """Files that were added, or files that were removed."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.partitions: set[str] = set()

    def add(self, spec_id: int, entries: pa.Table) -> None:
        columns = [entries[name].to_pylist() for name in _COUNTED]
        for content, rows, file_size, vector_size in zip(*columns, strict=True):
            self.counts["files-size"] += vector_size or file_size
            if content == layouts.DATA:
                self.counts.update({"data-files": 1, "records": rows})
                continue
            kind = "equality" if content == layouts.EQUALITY_DELETES else "position"
            files = "dvs" if vector_size else f"{kind}-delete-files"
            self.counts.update({"delete-files": 1, files: 1, f"{kind}-deletes": rows})
        values = map(arrays.to_values, arrays.whole(entries["partition"]).flatten())
        # By repr, since NaN differs from itself and 0.0 equals -0.0.
        self.partitions.update(map(repr, zip([spec_id] * len(entries), *values, strict=True)))


def summarize(
    parent: Snapshot | None, manifests: Sequence[ManifestFile], added: Tally, removed: Tally
) -> dict[str, str]:
    """A total that the parent lacks, or has demonstrably wrong, is left out."""
    summary = {f"added-{name}": count for name, count in added.counts.items()}
    for name, count in removed.counts.items():
        verb = "deleted" if name in ("data-files", "records") else "removed"
        summary[f"{verb}-{name}"] = count
    summary["changed-partition-count"] = len(added.partitions | removed.partitions)
    data = [file for file in manifests if file.content == layouts.DATA]
    deletes = [file for file in manifests if file.content == layouts.DELETES]
    listed = {
        "data-files": sum(file.live_files or 0 for file in data),
        "records": sum(file.live_rows or 0 for file in data),
        "delete-files": sum(file.live_files or 0 for file in deletes),
    }
    totals = {}
    for name in (*listed, "files-size", *_DELETED_ROWS):
        before = parent.total(f"total-{name}") if parent else 0
        if before is not None:
            totals[name] = listed.get(name, before + added.counts[name] - removed.counts[name])
    if sum(totals.get(name, 0) for name in _DELETED_ROWS) != sum(f.live_rows or 0 for f in deletes):
        totals = {name: total for name, total in totals.items() if name not in _DELETED_ROWS}
    summary |= {f"total-{name}": total for name, total in totals.items() if total >= 0}
    return {name: str(count) for name, count in summary.items()} | {"engine-name": ENGINE_NAME}
