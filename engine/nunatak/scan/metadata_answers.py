"""COUNT, MIN and MAX from metadata, wherever that is provably right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nunatak.iceberg.arrays import Integers, Mask
from nunatak.iceberg.metadata import ENGINE_NAME
from nunatak.scan.delete_index import DeleteIndex
from nunatak.scan.description import DeleteKind
from nunatak.scan.extremes import Candidates, find_extreme
from nunatak.scan.planning import Selection, describe, prune
from nunatak.scan.pruning import keys
from nunatak.scan.pruning.evidence import UNKNOWN_COUNT
from nunatak.scan.pruning.witnesses import FileGroup
from nunatak.scan.table import IcebergTable
from nunatak.storage.paths import bare_path
from nunatak_sql.plan.expressions import (
    TRUE,
    AggregateCall,
    Call,
    Column,
    Expr,
    Literal,
    all_of,
    any_of,
    predicate,
)
from nunatak_sql.plan.nodes import Aggregate, Node, Project, Scan, transform_plan
from nunatak_sql.records import record


@record(slots=True)
class _Files:
    """For each file of a group, how many rows match and are not deleted, or UNKNOWN_COUNT."""

    group: FileGroup
    counted: Integers


@record(slots=True)
class _Answer:
    """What metadata gives of an aggregate. The sequences have an item for each group of files."""

    doubtful: Sequence[Mask]  # the files that must be read for the rest
    counts: Sequence[Integers] = ()  # a COUNT of each file
    held: object = None  # a MIN or a MAX, unless a doubtful file outdoes it
    hint: Expr = TRUE  # a test that the deciding rows pass

    @property
    def is_complete(self) -> bool:
        return not any(files.any() for files in self.doubtful)

    def without(self, call: AggregateCall, opened: Sequence[Mask]) -> Literal:
        """The aggregate's part that does not come from reading those files."""
        if call.function != "count":
            return Literal(self.held, call.type)
        parts = zip(self.counts, opened, strict=True)
        return Literal(sum(int(counts[~files].sum()) for counts, files in parts), call.type)


def answer_from_metadata(plan: Node) -> Node:
    """Read only the files that metadata cannot speak for.

    `SELECT count(*), max(x) FROM t` becomes a row of constants. If some files have loose bounds or
    deletes, the aggregates run over those that could matter, and the constants join in afterwards.
    """
    return transform_plan(plan, _answer_node)


def _answer_node(node: Node) -> Node:
    if not isinstance(node, Aggregate) or node.keys or node.grouping_sets is not None:
        return node
    scan = node.input
    # Such a step only leaves out the columns that the scan's filter needed.
    while isinstance(scan, Project) and all(column == expr for column, expr in scan.items):
        scan = scan.input
    if not isinstance(scan, Scan) or not isinstance(table := scan.table, IcebergTable):
        return node
    if table.planner:
        return node  # its manifests are not ours to read
    if scan.limit is not None or not node.aggregates:
        return node
    if not all(_is_simple(call) for _, call in node.aggregates):
        return node
    pruned = prune(replace(scan, hint=TRUE))
    files = [_survey(selection, pruned.deletes) for selection in pruned.selections]
    answers = [_answer(call, scan, table, files) for _, call in node.aggregates]
    doubtful = [np.any(masks, 0) for masks in zip(*(a.doubtful for a in answers), strict=True)]
    hints = [answer.hint for answer in answers if not answer.is_complete]
    if hints and TRUE not in hints:  # within the files that are read, it skips row groups
        scan = replace(scan, hint=all_of((scan.hint, any_of(hints))))
    if hints and sum(map(np.sum, doubtful)) == sum(len(s.positions) for s in pruned.selections):
        is_no_help = TRUE in hints and len(hints) == len(answers)
        return node if is_no_help else _combined(node, scan, answers, doubtful)
    paths, opened = _by_path(files, doubtful)
    return _combined(node, replace(scan, table=table.restricted_to(paths)), answers, opened)


def _by_path(files: Sequence[_Files], doubtful: Sequence[Mask]) -> tuple[list[str], list[Mask]]:
    """The paths of some files, and every entry that has one: a file may be listed twice."""
    if not any(mask.any() for mask in doubtful):
        return [], list(doubtful)
    import pyarrow.compute as pc

    listed = [f.group.entries["file_path"] for f in files]
    paths = [
        p for c, mask in zip(listed, doubtful, strict=True) for p in c.filter(mask).to_pylist()
    ]
    return paths, [pc.is_in(column, pa.array(paths, column.type)).to_numpy() for column in listed]


def _combined(
    node: Aggregate, scan: Scan, answers: Sequence[_Answer], opened: Sequence[Mask]
) -> Node:
    """A scan of no files stays in the plan, so that EXPLAIN and the metrics tell of it."""
    reads = not all(answer.is_complete for answer in answers)
    calls: list[tuple[Column, AggregateCall]] = []
    values: list[tuple[Column, Expr]] = []
    for (column, call), answer in zip(node.aggregates, answers, strict=True):
        if reads and answer.is_complete:
            values.append((column, answer.without(call, answer.doubtful)))
            continue
        calls.append((read := column.fresh(), call))
        values.append((column, _merged(call, read, answer.without(call, opened), reads)))
    return Project(Aggregate(scan, (), tuple(calls)), tuple(values))


def _merged(call: AggregateCall, read: Column, known: Literal, reads: bool) -> Expr:
    if call.function == "count":
        return Call("+", (read, known), call.type)
    if not reads or known.value is None:
        return Call("coalesce", (read, known), call.type)
    # `greatest` and `least` would drop the sign of a zero.
    outdoes = predicate(">" if call.function == "max" else "<", read, known)
    return Call("case", (outdoes, read, known), call.type)


def _is_simple(call: AggregateCall) -> bool:
    if call.filter is not None or not all(isinstance(arg, Column | Literal) for arg in call.args):
        return False
    if call.function == "count":
        return not call.distinct and len(call.args) <= 1
    if call.function not in ("min", "max") or len(call.args) != 1:
        return False
    [arg] = call.args
    return isinstance(arg, Column) and call.type == arg.type and keys.is_ordered(arg.type)


def _survey(selection: Selection, deletes: DeleteIndex) -> _Files:
    group, positions = selection.group, selection.positions[selection.all_match]
    counted = np.zeros_like(group.rows)
    counted[selection.positions] = UNKNOWN_COUNT
    counted[positions] = group.rows[positions]
    if deletes.size:
        positions = positions[_may_have_deletes(group, deletes)[positions]]
        whole = Selection(group, positions, np.ones(len(positions), np.bool_))
        live = (file.live_rows for file in describe(whole, deletes))
        counted[positions] = [UNKNOWN_COUNT if rows is None else rows for rows in live]
    return _Files(group, counted)


def _may_have_deletes(group: FileGroup, deletes: DeleteIndex) -> Mask:
    """A vector names its file, whose path must then end alike. That spares asking of each file."""
    vectors = [delete for delete in deletes.deletes if delete.kind is DeleteKind.VECTOR]
    named = [bare_path(vector.referenced_data_file or "") for vector in vectors]
    if len(vectors) < deletes.size or not all(named):
        return np.ones(len(group), np.bool_)
    import pyarrow.compute as pc

    start = -min(map(len, named))
    ends = pc.utf8_slice_codeunits(group.entries["file_path"], start)
    return np.asarray(pc.is_in(ends, pa.array([path[start:] for path in named], ends.type)))


def _answer(
    call: AggregateCall, scan: Scan, table: IcebergTable, files: Sequence[_Files]
) -> _Answer:
    match call.args:
        case (Column() as column,):
            field_id = table.fields[dict(scan.fields)[column]].id
            if call.function != "count":
                return _extreme(column, field_id, call.function == "max", table, files)
            counts = [_non_null_rows(f, field_id) for f in files]
        case (Literal(value=None),):
            counts = [np.zeros_like(f.counted) for f in files]
        case _:
            counts = [f.counted for f in files]
    return _Answer([part == UNKNOWN_COUNT for part in counts], counts)


def _non_null_rows(files: _Files, field_id: int) -> Integers:
    found, counted = files.group.evidence(field_id), files.counted
    if found is None:
        return np.where(counted == 0, 0, UNKNOWN_COUNT)
    nulls = np.full_like(counted, UNKNOWN_COUNT) if found.nulls is None else found.nulls
    proved = (nulls == 0) | ((nulls > 0) & (counted == files.group.rows))
    rows = np.where(proved & (counted != UNKNOWN_COUNT), counted - nulls, UNKNOWN_COUNT)
    return np.where((found.may_value | found.may_nan) & (counted != 0), rows, 0)


def _extreme(
    column: Column, field_id: int, greatest: bool, table: IcebergTable, files: Sequence[_Files]
) -> _Answer:
    ours = [
        snapshot.id
        for snapshot in table.metadata.snapshots.values()
        if snapshot.summary.get("engine-name") == ENGINE_NAME and snapshot.id in keys.INT64
    ]
    groups = [
        Candidates(
            f.group.evidence(field_id), f.group.rows, f.counted, np.isin(f.group.snapshot_ids, ours)
        )
        for f in files
    ]
    found = find_extreme(column.type, greatest, groups)
    if found.reached is None:
        return _Answer(found.doubtful, held=found.held)
    hint = predicate(">=" if greatest else "<=", column, Literal(found.reached, column.type))
    return _Answer(found.doubtful, held=found.held, hint=hint)
