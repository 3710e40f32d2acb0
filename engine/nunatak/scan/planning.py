"""Planning a scan: prune manifests, then files, and attach deletes to what is left."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from nunatak.iceberg import types
from nunatak.iceberg.arrays import Integers, Mask
from nunatak.iceberg.schema import FILE
from nunatak.iceberg.types import Field
from nunatak.scan.delete_index import DeleteIndex, partitions_of
from nunatak.scan.description import DATA_FORMATS, DataFile, ScanPlan
from nunatak.scan.pruning.conditions import AllOf, Condition, FieldTest, to_condition
from nunatak.scan.pruning.value_sets import ValueSet
from nunatak.scan.pruning.verdicts import might_match, must_match
from nunatak.scan.pruning.witnesses import FileGroup, ManifestGroup
from nunatak.scan.snapshot_files import SnapshotFiles
from nunatak.scan.table import IcebergTable
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.plan.expressions import walk
from nunatak_sql.plan.nodes import Scan
from nunatak_sql.records import record
from nunatak_sql.stopping import checkpoint
from nunatak_sql.types import Kind

if TYPE_CHECKING:
    from nunatak.scan.variants.pruning import PathCondition

_BYTES_PER_FILE = 1024
_DESCRIBED = ["file_path", "file_format", "record_count", "file_size_in_bytes"]
_DESCRIBED += ["sequence_number", "first_row_id"]


@record(slots=True)
class Selection:
    """The files of a group that might match, by position, and which of them must."""

    group: FileGroup
    positions: Integers
    all_match: Mask


@record(slots=True)
class Pruned:
    selections: Sequence[Selection]
    deletes: DeleteIndex
    manifests_read: int
    outcome: Hashable  # equal for conditions that come to the same files, deletes and verdicts


def plan_scan(scan: Scan) -> ScanPlan:
    """The files that a scan of an IcebergTable must read."""
    table = _table(scan)
    if table.planned:
        return table.planned
    tested, hinted = _conditions(scan)
    floats = tuple(id for _, at in scan.fields for id in _float_ids(table.fields[at]))
    if table.planner:
        from nunatak.scan.server_plans import plan_on_server

        choose = partial(_enough, limit=scan.limit)
        return plan_on_server(scan, table, AllOf((tested, hinted)), floats, choose)
    paths = _path_condition(scan)
    return table.files.remember(
        (ScanPlan, tested, hinted, paths, scan.limit, floats),
        lambda: _plan(table.files, _prune(table.files, tested, hinted, paths), floats, scan.limit),
        lambda plan: (plan.files_read + _weight(tested) + _weight(hinted)) * _BYTES_PER_FILE,
    )


def prune(scan: Scan) -> Pruned:
    """The files that might hold rows of the scan, still as columns."""
    return _prune(_table(scan).files, *_conditions(scan), _path_condition(scan))


def describe(
    selection: Selection, deletes: DeleteIndex, floats: Sequence[int] = ()
) -> Iterator[DataFile]:
    """Each selected file, with its deletes. Files become objects only as they are asked for."""
    group, start, step = selection.group, 0, 1024
    while start < len(selection.positions):
        positions = selection.positions[start : start + step]
        # Taking rows first joins all the chunks, so only those that hold the rows are offered.
        first, last = int(positions[0]), int(positions[-1])
        entries = group.entries.select([*_DESCRIBED, "partition"]).slice(first, last - first + 1)
        if len(entries) > len(positions):
            entries = entries.take(positions - first)
        columns = (
            *(entries[name].to_pylist() for name in _DESCRIBED),
            partitions_of(entries, group.spec),
            _nan_field_ids(group, positions, floats),
            selection.all_match[start : start + step].tolist(),
        )
        for path, format, rows, size, sequence, row_id, partition, nans, all_match in zip(
            *columns, strict=True
        ):
            checkpoint()
            if format.lower() not in DATA_FORMATS:
                raise NotSupportedError(f"The data file {path} has the unknown format {format}.")
            found = deletes.find(path, group.spec, partition, sequence)
            yield DataFile(
                path, format.lower(), rows, size, group.spec, partition, sequence, row_id,
                found[0], found[1], nans, all_match,
            )  # fmt: skip
        start, step = start + step, step * 8


def _table(scan: Scan) -> IcebergTable:
    assert isinstance(scan.table, IcebergTable)
    return scan.table


def _conditions(scan: Scan) -> tuple[Condition, Condition]:
    table = _table(scan)
    fields = {column: table.fields[position] for column, position in scan.fields}
    hinted = to_condition(scan.hint, fields)
    if table.only_files is not None:
        paths = ValueSet.of_points(path.encode() for path in table.only_files)
        hinted = AllOf((hinted, FieldTest(FILE.id, paths, paths)))
    return to_condition(scan.filter, fields), hinted


def _path_condition(scan: Scan) -> PathCondition | None:
    if not any(column.type.kind in (Kind.VARIANT, Kind.STRUCT) for column in scan.columns):
        return None
    if not any(e.type.kind is Kind.VARIANT for whole in scan.expressions for e in walk(whole)):
        return None
    from nunatak.scan.variants.pruning import path_condition  # it imports Numba

    return path_condition(scan, {column: _table(scan).fields[at] for column, at in scan.fields})


def _prune(
    files: SnapshotFiles, tested: Condition, hinted: Condition, paths: PathCondition | None
) -> Pruned:
    wanted = AllOf((tested, hinted))
    selections, outcome, manifests_read = [], [], 0
    for manifests, kept in _kept_manifests(files.data, wanted):
        group = files.read(manifests, kept)
        manifests_read += len(group.manifests)
        if not len(group):
            continue
        possible = might_match(wanted, group) & (group.rows > 0)
        positions = np.flatnonzero(possible & paths.files(group) if paths else possible)
        if len(positions):
            all_match = must_match(tested, group)[positions]
            selections.append(Selection(group, positions, all_match))
            outcome.append((group.spec.id, *(a.tobytes() for a in (kept, positions, all_match))))
    # A delete applies within its partition, so it is needless where the partition is ruled out.
    # Those of an unpartitioned spec apply everywhere, and nothing rules them out.
    deletes = _kept_manifests(files.deletes, wanted) if selections else []
    index_key = (DeleteIndex, *((group.spec.id, kept.tobytes()) for group, kept in deletes))
    index = files.remember(
        index_key,
        lambda: DeleteIndex(m for pair in deletes for m in files.read(*pair).manifests),
        lambda kept: kept.size * _BYTES_PER_FILE,
    )
    manifests_read += sum(int(kept.sum()) for _, kept in deletes)
    return Pruned(selections, index, manifests_read, (index_key, *outcome))


def _kept_manifests(
    groups: Sequence[ManifestGroup], wanted: Condition
) -> list[tuple[ManifestGroup, Mask]]:
    verdicts = ((group, group.may_have_files & might_match(wanted, group)) for group in groups)
    return [(group, kept) for group, kept in verdicts if kept.any()]


def _plan(
    files: SnapshotFiles, pruned: Pruned, floats: Sequence[int], limit: int | None
) -> ScanPlan:
    kept = (file for s in pruned.selections for file in describe(s, pruned.deletes, floats))
    chosen = files.remember(
        (DataFile, pruned.outcome, *floats, ("limit", limit)),
        lambda: _enough(kept, limit),
        lambda found: len(found) * _BYTES_PER_FILE + _verdict_bytes(pruned),
    )
    return ScanPlan(chosen, len(files.manifests), pruned.manifests_read, files.file_count)


def _verdict_bytes(pruned: Pruned) -> int:
    return sum(s.positions.nbytes + s.all_match.nbytes for s in pruned.selections)


def _enough(files: Iterator[DataFile], limit: int | None) -> tuple[DataFile, ...]:
    """A few files that are sure to give `limit` rows between them; failing that, every file."""
    if limit is None:
        return tuple(files)
    seen: list[DataFile] = []
    sure, rows = [], 0
    while rows < limit:
        file = next(files, None)
        if file is None:
            return tuple(seen)
        seen.append(file)
        if file.all_match and (live := file.live_rows):
            sure.append(file)
            rows += live
    return tuple(sure)


def _float_ids(field: Field) -> list[int]:
    if field.type.name in types.FLOATING:
        return [field.id]
    return [id for child in field.type.fields for id in _float_ids(child)]


def _nan_field_ids(
    group: FileGroup, positions: Integers, floats: Sequence[int]
) -> list[frozenset[int]]:
    if not floats:
        return [frozenset()] * len(positions)
    may_nan = np.ones((len(positions), len(floats)), np.bool_)
    for column, id in enumerate(floats):
        if found := group.evidence(id):
            may_nan[:, column] = found.may_nan[positions]
    patterns, which = np.unique(may_nan, axis=0, return_inverse=True)
    sets = [frozenset(np.array(floats)[pattern].tolist()) for pattern in patterns]
    return [sets[index] for index in which.ravel().tolist()]


def _weight(condition: Condition) -> int:
    """Roughly the kilobytes that a condition takes as part of a cache's key."""
    if condition is None:
        return 0
    if isinstance(condition, FieldTest):
        return 1 + len(condition.possible.edges) // 16
    return sum(map(_weight, condition.parts))
