"""Which row groups a spatial filter rules out, by the boxes in Parquet footers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.iceberg import types
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.boxes import Boxes
from nunatak.iceberg.types import Primitive
from nunatak.scan.groups import FileGroup
from nunatak.scan.layouts import child_fields, field_id, file_version, opened, parquet_reader
from nunatak.scan.pruning.conditions import Condition, FieldTest, to_condition
from nunatak.scan.pruning.evidence import Evidence
from nunatak.scan.pruning.verdicts import might_match
from nunatak_sql.plan.nodes import Scan

BY_BOX = "row groups chosen by box"
_MOST_KEPT = 0.75  # of the row groups; for more, the native reader's speed outweighs the skipping


def by_box(
    scan: Scan, groups: Sequence[FileGroup], cached: Sequence[bool]
) -> tuple[list[FileGroup], int]:
    """The groups, off the native reader where boxes rule out enough; and the row groups skipped.

    That reader does not know boxes.
    """
    chosen, skipped = [], 0
    for group, is_cached in zip(groups, cached, strict=True):
        kept = within_windows(scan, group)
        if kept is not None and not is_cached and kept.mean() <= _MOST_KEPT:
            group = replace(group, traits=group.traits._replace(fallback_reason=BY_BOX))
        if kept is not None and (is_cached or group.reason == BY_BOX):
            skipped += int((group.included() & ~kept).sum())
        chosen.append(group)
    return chosen, skipped


def within_windows(scan: Scan, group: FileGroup) -> Mask | None:
    """For the row groups of all files in turn, whether each is needed. None if all are."""
    if all(len(footer.row_groups) < 2 for footer in group.footers):
        return None  # pruning whole files has done the job
    if not any(path[-1].type.name in types.SPATIAL for path in group.table.schema.paths.values()):
        return None
    fields = {column: group.table.fields[position] for column, position in scan.fields}
    condition = to_condition(scan.filter, fields)
    if not _has_windows(condition):
        return None
    kept = might_match(condition, _RowGroups(group))
    return None if kept.all() else kept


def _has_windows(condition: Condition) -> bool:
    if isinstance(condition, FieldTest):
        return condition.windows is not None
    return condition is not None and any(map(_has_windows, condition.parts))


class _RowGroups:
    """A witness that knows only boxes."""

    def __init__(self, group: FileGroup) -> None:
        self._group = group

    def __len__(self) -> int:
        return sum(len(footer.row_groups) for footer in self._group.footers)

    def evidence(self, id: int) -> Evidence | None:
        group = self._group
        field = group.table.schema.find(id)
        type = field.type if field else None
        if not isinstance(type, Primitive) or type.name not in types.SPATIAL:
            return None
        stored = [field_id(leaf) for leaf in _leaves(group.traits.layout.fields)]
        if id not in stored:
            return None
        boxes = [self._boxes(n, stored.index(id), type.name) for n in range(len(group.files))]
        maybe = np.ones(len(self), np.bool_)
        return Evidence(type, maybe, ~maybe, maybe, boxes=np.concatenate(boxes))

    def _boxes(self, number: int, leaf: int, kind: str) -> Boxes:
        storage = self._group.table.storage
        file, path = self._group.files[number], self._group.paths[number]
        key = ("row group boxes", path, file_version(storage, file, path), leaf, kind)
        return storage.cache.get(key, partial(self._read, number, leaf, kind), lambda b: b.nbytes)

    def _read(self, number: int, leaf: int, kind: str) -> Boxes:
        group = self._group
        if metadata := group.footers[number].metadata:
            return _recorded(metadata, leaf, kind)
        with opened(group.table.storage, group.files[number], group.paths[number]) as source:
            return _recorded(parquet_reader(source).metadata, leaf, kind)


def _leaves(fields: Sequence[pa.Field]) -> Iterator[pa.Field]:
    for field in fields:
        children = child_fields(field.type)
        yield from _leaves(children) if children else [field]


def _recorded(metadata: Any, leaf: int, kind: str) -> Boxes:
    boxes = np.full((metadata.num_row_groups, 4), np.nan)
    # A box that was taken in the plane does not hold a geography.
    if metadata.schema.column(leaf).logical_type.type.lower() == kind:
        for number in range(len(boxes)):
            if known := metadata.row_group(number).column(leaf).geo_statistics:
                boxes[number] = np.array([known.xmin, known.ymin, known.xmax, known.ymax], float)
    return boxes
