"""A root's entries for its leaves, and for manifests of earlier versions.

The draft has no field for a leaf's range of partitions, nor for how many deletion vectors it
holds. We keep both in the root's footer. A root without them is read too, by opening its leaves.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.manifest_list import COUNTS, FieldSummary, ManifestFile, TreePlace
from nunatak.iceberg.types import Json, expect
from nunatak.iceberg.v4 import layout
from nunatak.iceberg.v4.draft import DRAFT_VERSION
from nunatak_sql.errors import NotSupportedError

MIXED = -1  # the spec id of a root, or of another writer's leaf: either may hold several specs
NO_VECTORS = (0,) * 6
_CHANGED = [f"{s}_{of}_count" for of in ("files", "rows") for s in ("replaced", "modified")]


def counts_of(status: arrays.Integers, rows: arrays.Integers) -> tuple[int, ...]:
    """Added, existing and deleted files, and then their rows. A modified file is existing."""
    kinds = [status == layouts.ADDED, (status == layouts.EXISTING) | (status == layout.MODIFIED)]
    kinds.append(status == layouts.DELETED)
    return *(int(np.count_nonzero(k)) for k in kinds), *(int(rows[k].sum()) for k in kinds)


def changes_of(status: arrays.Integers, rows: arrays.Integers) -> tuple[int, ...]:
    """Replaced and modified files, and then their rows."""
    kinds = [status == layout.REPLACED, status == layout.MODIFIED]
    return *(int(np.count_nonzero(k)) for k in kinds), *(int(rows[k].sum()) for k in kinds)


def recounted(file: ManifestFile, counts: Sequence[int], **changes: Any) -> ManifestFile:
    changes.update(zip(COUNTS, counts, strict=True))
    return replace(file, **changes)


def from_entry(entry: Json, hint: Json | None, root: str) -> ManifestFile:
    """`entry` has the flat columns, and the fields of `manifest_info` by name."""
    version, is_data = entry["format_version"], entry["content"] == layout.DATA_MANIFEST
    if version not in (layout.EARLIER, DRAFT_VERSION):
        raise NotSupportedError(f"it leads to a manifest of the unknown format version {version}.")
    counts = {name: expect(entry, name, int) for name in COUNTS}
    changed = tuple(expect(entry, name, int, 0) for name in _CHANGED)
    if min(*counts.values(), *changed) < 0:
        raise ValueError("a manifest has a negative count")
    counts["existing_files_count"] += changed[1]
    counts["existing_rows_count"] += changed[3]
    vectors, summaries = ((hint or {}).get(key) for key in ("vectors", "partitions"))
    if version == layout.EARLIER:
        place, spec_id = None, expect(entry, "spec_id", int)
    elif vectors:
        place = TreePlace(False, changed, _vector_counts(vectors), root=root)
        spec_id = expect(entry, "spec_id", int)
    else:  # the draft does not tie a leaf's files to the spec that its entry names
        place, spec_id = TreePlace(False, changed, root=root), MIXED
    return ManifestFile(
        entry["file_path"],
        entry["file_size_in_bytes"],
        spec_id,
        expect(entry, "snapshot_id", int),
        layouts.DATA if is_data else layouts.DELETES,
        expect(entry, "sequence_number", int),
        expect(entry, "min_sequence_number", int),
        **counts,
        partitions=None if summaries is None else tuple(map(_summary, summaries)),
        key_metadata=entry["key_metadata"],
        first_row_id=entry["first_row_id"],
        place=place,
    )


def to_entries(
    files: Sequence[ManifestFile], statuses: Sequence[int]
) -> dict[str, pa.Array | None]:
    """The flat columns that they have, `format_version` and `manifest_info`."""
    infos = list(map(_info, files))
    numbers = [file.sequence_number for file in files]
    kinds = {layouts.DATA: layout.DATA_MANIFEST, layouts.DELETES: layout.DELETE_MANIFEST}
    flat = {
        "status": statuses,
        "snapshot_id": [file.added_snapshot_id for file in files],
        "sequence_number": numbers,
        "file_sequence_number": numbers,
        "first_row_id": [file.first_row_id for file in files],
        "content": [kinds[file.content] for file in files],
        "file_path": [file.path for file in files],
        "file_format": ["PARQUET" if file.place else "AVRO" for file in files],
        "record_count": [sum(info[:5]) for info in infos],
        "file_size_in_bytes": [file.length for file in files],
        "spec_id": [None if file.spec_id == MIXED else file.spec_id for file in files],
        "key_metadata": [file.key_metadata for file in files],
    }
    versions = [DRAFT_VERSION if file.place else layout.EARLIER for file in files]
    return {
        **{name: pa.array(column, layout.COLUMNS[name][1]) for name, column in flat.items()},
        "format_version": pa.array(versions, pa.int32()),
        "manifest_info": pa.array(infos, layout.STORED["manifest_info"].type),
    }


def encode_hints(files: Sequence[ManifestFile], stored_paths: Sequence[str]) -> bytes:
    hints = {}
    for file, path in zip(files, stored_paths, strict=True):
        summaries = file.partitions and [
            [s.contains_null, s.contains_nan, *map(_hex, (s.lower_bound, s.upper_bound))]
            for s in file.partitions
        ]
        hints[path] = {"vectors": file.place and file.place.vectors, "partitions": summaries}
    return json.dumps(hints, separators=(",", ":")).encode()


def decode_hints(data: bytes | None) -> Mapping[str, Json]:
    """By the manifests' paths, as they are stored."""
    return dict(json.loads(data)) if data else {}


def _info(file: ManifestFile) -> tuple[Any, ...]:
    replaced, modified, replaced_rows, modified_rows = file.place.changed if file.place else [0] * 4
    return (
        file.added_files_count,
        (file.existing_files_count or 0) - modified,
        file.deleted_files_count,
        replaced,
        modified,
        file.added_rows_count,
        (file.existing_rows_count or 0) - modified_rows,
        file.deleted_rows_count,
        replaced_rows,
        modified_rows,
        file.min_sequence_number,
    )


def _vector_counts(stored: Sequence[Any]) -> tuple[int, ...]:
    if len(stored) != len(NO_VECTORS) or not all(type(n) is int and n >= 0 for n in stored):
        raise ValueError(f"a leaf's deletion vectors cannot be counted as {stored!r:.60}")
    return tuple(stored)


def _summary(stored: Sequence[Any]) -> FieldSummary:
    has_null, has_nan, *bounds = stored
    lower, upper = (None if bound is None else bytes.fromhex(bound) for bound in bounds)
    return FieldSummary(
        has_null is not False, None if has_nan is None else bool(has_nan), lower, upper
    )


def _hex(bound: bytes | None) -> str | None:
    return None if bound is None else bound.hex()
