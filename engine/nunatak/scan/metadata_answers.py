"""COUNT, MIN and MAX from metadata, wherever that is provably right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nunatak.iceberg.arrays import Integers, Mask
from nunatak.iceberg.metadata import ENGINE_NAME
from nunatak.scan.planning import Pruned, Selection, describe, prune
from nunatak.scan.pruning import keys
from nunatak.scan.pruning.evidence import Evidence, extreme
from nunatak.scan.pruning.keys import Key
from nunatak.scan.table import IcebergTable
from nunatak_sql.plan.expressions import (
    FALSE,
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

_UNKNOWN = -1


@record(slots=True)
class _Files:
    """Files that might match, and how many of each one's rows do; _UNKNOWN where unproved."""

    selection: Selection
    matching: Integers

    @property
    def is_whole(self) -> Mask:
        """Where every row counts: all match, and none is deleted."""
        return np.asarray(self.matching == self.selection.group.rows[self.selection.positions])

    def spread(self, selected: Mask | bool = True) -> Mask:
        """A mask over the selected files, as one over the whole group."""
        mask = np.zeros(len(self.selection.group), np.bool_)
        mask[self.selection.positions] = selected
        return mask


@record(slots=True)
class _Answer:
    """An aggregate's value if that is proved; otherwise a test that the deciding rows pass."""

    value: Literal | None = None
    hint: Expr = FALSE


def answer_from_metadata(plan: Node) -> Node:
    """Replace what metadata can answer, and narrow the scan below a MIN or a MAX.

    `SELECT count(*), max(x) FROM t` becomes a row of constants. Where the bounds of `x` may be
    loose, the maximum is still computed, but only over files that reach a value known to be held.
    """
    return transform_plan(plan, _answer_node)


def _answer_node(node: Node) -> Node:
    if not isinstance(node, Aggregate) or node.keys or node.grouping_sets is not None:
        return node
    scan = node.input
    # Such a step only leaves out the columns that the scan's filter needed.
    while isinstance(scan, Project) and all(column == expr for column, expr in scan.items):
        scan = scan.input
    if not isinstance(scan, Scan) or not isinstance(scan.table, IcebergTable):
        return node
    if scan.table.planner:
        return node  # its manifests are not ours to read
    if scan.limit is not None or not all(_is_simple(call) for _, call in node.aggregates):
        return node
    files = _survey(prune(replace(scan, hint=TRUE)))
    answers = {}
    for column, call in node.aggregates:
        answer = _answer(call, scan, scan.table, files)
        if answer is None:
            return _count_in_part(node, scan, scan.table, files)
        answers[column] = answer
    known = {column: a.value for column, a in answers.items() if a.value is not None}
    if len(known) == len(answers):
        return _from_no_files(node, replace(scan, table=scan.table.restricted_to([])), known)
    hint = any_of(answer.hint for answer in answers.values() if answer.value is None)
    rest = tuple(pair for pair in node.aggregates if pair[0] not in known)
    narrowed = Aggregate(replace(scan, hint=all_of((scan.hint, hint))), (), rest)
    return Project(narrowed, tuple((column, known.get(column, column)) for column in node.columns))


def _from_no_files(node: Aggregate, scan: Scan, known: dict[Column, Literal]) -> Node:
    """Constants, over a scan that stays in the plan so that EXPLAIN and the metrics tell of it."""
    calls = tuple((column.fresh(), call) for column, call in node.aggregates)
    values = [
        Call("+" if call.function == "count" else "coalesce", (none, known[column]), column.type)
        for column, (none, call) in zip(node.columns, calls, strict=True)
    ]
    return Project(Aggregate(scan, (), calls), tuple(zip(node.columns, values, strict=True)))


def _count_in_part(
    node: Aggregate, scan: Scan, table: IcebergTable, files: Sequence[_Files]
) -> Node:
    """COUNT(*) as the rows that metadata proves, plus a count over the other files."""
    proved = sum(int(f.matching[f.matching != _UNKNOWN].sum()) for f in files)
    if not proved or any(call.args for _, call in node.aggregates):
        return node
    unproved = [
        path
        for f in files
        for path in f.selection.group.entries["file_path"]
        .take(f.selection.positions[f.matching == _UNKNOWN])
        .to_pylist()
    ]
    total, call = node.aggregates[0]
    rest = total.fresh()
    counted = Aggregate(replace(scan, table=table.restricted_to(unproved)), (), ((rest, call),))
    added = Call("+", (rest, Literal(proved, total.type)), total.type)
    return Project(counted, tuple((column, added) for column in node.columns))


def _is_simple(call: AggregateCall) -> bool:
    if call.filter is not None or not all(isinstance(arg, Column | Literal) for arg in call.args):
        return False
    if call.function == "count":
        return not call.distinct and len(call.args) <= 1
    return call.function in ("min", "max") and len(call.args) == 1


def _survey(pruned: Pruned) -> list[_Files]:
    surveyed = []
    for selection in pruned.selections:
        if pruned.deletes.size:
            counts = (file.live_rows for file in describe(selection, pruned.deletes))
            live = np.array([_UNKNOWN if count is None else count for count in counts])
        else:
            live = selection.group.rows[selection.positions]
        surveyed.append(_Files(selection, np.where(selection.all_match, live, _UNKNOWN)))
    return surveyed


def _answer(
    call: AggregateCall, scan: Scan, table: IcebergTable, files: Sequence[_Files]
) -> _Answer | None:
    match call.function, call.args:
        case "count", () | (Literal(),):
            if call.args and call.args[0] == Literal(None, call.args[0].type):
                return _Answer(Literal(0, call.type))
            return _total([f.matching for f in files], call)
        case function, (Column() as column,):
            field = table.fields[dict(scan.fields)[column]]
            known = [(f, found) for f in files if (found := f.selection.group.evidence(field.id))]
            if len(known) < len(files):
                return None
            if function == "count":
                return _total([_non_null_rows(*pair) for pair in known], call)
            if call.type == column.type and keys.is_ordered(column.type):
                return _extreme(column, function == "max", known, _exact_snapshots(table))
    return None


def _total(counts: Sequence[Integers], call: AggregateCall) -> _Answer | None:
    if any((part == _UNKNOWN).any() for part in counts):
        return None
    return _Answer(Literal(sum(int(part.sum()) for part in counts), call.type))


def _non_null_rows(files: _Files, found: Evidence) -> Integers:
    at = files.selection.positions
    nulls = np.full(len(at), _UNKNOWN) if found.nulls is None else found.nulls[at]
    counted = (nulls == 0) | ((nulls > 0) & files.is_whole)
    rows = np.where(counted & (files.matching != _UNKNOWN), files.matching - nulls, _UNKNOWN)
    return np.where(found.may_value[at] | found.may_nan[at], rows, 0)


def _exact_snapshots(table: IcebergTable) -> list[int]:
    """The format lets bounds be loose, so only those that we wrote are known to be attained."""
    return [
        snapshot.id
        for snapshot in table.metadata.snapshots.values()
        if snapshot.summary.get("engine-name") == ENGINE_NAME and snapshot.id in keys.INT64
    ]


def _extreme(
    column: Column, greatest: bool, known: Sequence[tuple[_Files, Evidence]], exact: list[int]
) -> _Answer | None:
    if not any((f.spread() & (found.may_value | found.may_nan)).any() for f, found in known):
        return _Answer(Literal(None, column.type))
    if not all(found.spans for _, found in known):
        return None
    best: Any = max if greatest else min
    reached = [key for pair in known for key in _reached(*pair, greatest, exact)]
    limits = [key for pair in known for key in _limits(*pair, greatest)]
    value = keys.value_of(column.type, best(reached)) if reached else None
    if value is None:
        return None
    # A key does not say which of 0.0 and -0.0 the table holds.
    is_signed_zero = column.type.is_floating and value == 0
    if None not in limits and best(limits) == best(reached) and not is_signed_zero:
        return _Answer(Literal(value, column.type))
    return _Answer(hint=predicate(">=" if greatest else "<=", column, Literal(value, column.type)))


def _reached(files: _Files, found: Evidence, greatest: bool, exact: list[int]) -> list[Key]:
    """Keys that some matching row is sure to equal or to outdo."""
    if found.nulls is None or found.nans is None:
        return []
    span, group = found.spans[0], files.selection.group
    whole = files.spread(files.is_whole)
    # A NaN outdoes any lower bound, but says nothing of the least value.
    nans = 0 if greatest else np.where(found.nans < 0, group.rows, found.nans)
    rows_left = np.zeros_like(group.rows)
    rows_left[files.selection.positions] = files.matching
    has_value = (found.nulls >= 0) & (found.nulls + nans < rows_left) & found.may_value
    tight = has_value & whole & np.isin(group.snapshot_ids, exact)
    tight &= found.type.name not in keys.BYTEWISE  # those bounds may be truncated
    lower, upper = (span.lower, span.has_lower), (span.upper, span.has_upper)
    near, far = (lower, upper) if greatest else (upper, lower)
    sides = ((near[0], near[1] & has_value), (far[0], far[1] & tight))
    reached = [extreme(side, among, greatest) for side, among in sides if among.any()]
    return [*reached, keys.NAN] if greatest and (whole & (found.nans > 0)).any() else reached


def _limits(files: _Files, found: Evidence, greatest: bool) -> list[Key | None]:
    """Keys that between them no row outdoes; None where there is no such limit."""
    span, selected = found.spans[0], files.spread()
    side, has_key = (span.upper, span.has_upper) if greatest else (span.lower, span.has_lower)
    among = selected & found.may_value
    if (among & ~has_key).any():
        return [None]
    limits = [extreme(side, among, greatest)] if among.any() else []
    return [*limits, keys.NAN] if (selected & found.may_nan).any() else limits
