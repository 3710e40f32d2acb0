"""The live rows of one group of a table's files, on the group's read path."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import pyarrow as pa

from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.scans.native import native_select
from nunatak.execution.scans.paths import BY_PATHS, paths_select
from nunatak.execution.scans.pieces import filtered
from nunatak.execution.scans.remote import NativeStoreError, by_ranged_requests
from nunatak.execution.stage import Stage
from nunatak.scan.equality_deletes import deleted_keys
from nunatak.scan.grouping import STRIPED
from nunatak.scan.groups import FileGroup, ReadPath
from nunatak.scan.position_deletes import liveness
from nunatak.scan.projection import Reading
from nunatak.scan.remote import ITEMS_AHEAD
from nunatak.scan.row_group_boxes import BY_BOX
from nunatak.scan.row_groups import slices, wanted_row_groups
from nunatak_sql.optimize.predicates import cannot_fail
from nunatak_sql.plan.expressions import TRUE, Expr, all_of, conjuncts
from nunatak_sql.plan.nodes import Scan

_VECTORS = "vectors"


def for_vectors(scan: Scan, group: FileGroup) -> FileGroup:
    """pyarrow decodes long lists quicker, but the native reader skips more for a filter."""
    is_slow = any(column.type.is_vector for column in scan.columns) and scan.filter == TRUE
    if is_slow and group.read_path is ReadPath.NATIVE:
        return replace(group, traits=group.traits._replace(fallback_reason=_VECTORS))
    return group


def sliced_select(scan: Scan, group: FileGroup, stage: Stage) -> str:
    try:
        sql = _group_select(scan, group, stage)
    except NativeStoreError:
        stage.note("The native client failed, so ranged requests read its files.")
        return _group_select(scan, by_ranged_requests(group, "the native client failed"), stage)
    # Each slice would build the anti joins of equality deletes anew.
    threads = 1 if group.traits.has_equality_deletes else stage.threads
    return " UNION ALL ".join(filtered(stage, sql, c) for c in slices(scan, group, threads))


def _group_select(scan: Scan, group: FileGroup, stage: Stage) -> str:
    fields = {f"c{column.id}": group.table.fields[position] for column, position in scan.fields}
    readings = {name: group.reading((field,)) for name, field in fields.items()}
    condition = TRUE if all(file.all_match for file in group.files) else scan.filter
    # Footers leave NaN out of their bounds, so skipping by them would lose it, whether for our
    # filter or for one that a join or a top-N makes. They say nothing of a function's result.
    nan_ids = frozenset().union(*{file.nan_field_ids for file in group.files})
    masked = {
        name for name, field in fields.items() if field.id in nan_ids and readings[name].plain
    }
    if not (group.traits.has_position_deletes or group.traits.has_equality_deletes):
        return filtered(stage, _select(scan, stage, group, readings, masked), condition)
    terms = conjuncts(condition)
    sql = _live_rows(scan, stage, group, readings, masked, all_of(filter(cannot_fail, terms)))
    fallible = all_of(term for term in terms if not cannot_fail(term))
    if fallible == TRUE:
        return sql
    # A deleted row must not make the filter fail. DataFusion moves no volatile condition down.
    test = ExpressionWriter(stage).scalar(fallible)
    return f"SELECT * FROM ({sql}) WHERE CASE WHEN random() >= 0 THEN {test} END"


def _live_rows(
    scan: Scan,
    stage: Stage,
    group: FileGroup,
    wanted: Mapping[str, Reading],
    masked: set[str],
    condition: Expr,
) -> str:
    """The wanted columns of the rows that meet the condition and are not deleted."""
    readings = dict(wanted)
    tests = [] if condition == TRUE else [f"({ExpressionWriter(stage).scalar(condition)})"]
    if group.traits.has_position_deletes:
        readings["live"] = liveness(group.table.storage, group.files)
        tests.append("live")
    anti_joins = []
    for number, deleted in enumerate(deleted_keys(group)):
        keys = {f"k{i}": f"key{number}_{i}" for i in range(len(deleted.keys))}
        readings |= zip(keys.values(), deleted.keys, strict=True)
        readings["data_sequence"] = group.constant(lambda file: file.sequence_number)
        latest = (
            f"SELECT {', '.join(keys)}, max(sequence) AS delete_sequence "
            f"FROM {stage.add_table(deleted.rows)} GROUP BY {', '.join(keys)}"
        )
        same = " AND ".join(f"({key} IS NOT DISTINCT FROM {own})" for key, own in keys.items())
        anti_joins.append((latest, f"{same} AND data_sequence < delete_sequence"))
    sql = _select(scan, stage, group, readings, masked)
    if tests:
        sql = f"SELECT * FROM ({sql}) WHERE {' AND '.join(tests)}"
    for latest, match in anti_joins:
        sql = f"SELECT * FROM ({latest}) RIGHT ANTI JOIN ({sql}) ON {match}"
    return f"SELECT {', '.join(wanted) or 'true AS nothing'} FROM ({sql})"


def _select(
    scan: Scan, stage: Stage, group: FileGroup, readings: Mapping[str, Reading], masked: set[str]
) -> str:
    """The stored rows, on the group's read path. Some that the scan rules out may be left out."""
    if group.reason == BY_PATHS:
        return paths_select(stage, group, readings)
    if group.read_path is ReadPath.FALLBACK:
        return _fallback_select(scan, stage, group, readings)
    sql = native_select(stage, group, readings)
    if not masked:
        return sql
    items = (f"nanvl({name}, {name}) AS {name}" if name in masked else name for name in readings)
    return f"SELECT {', '.join(items)} FROM ({sql})"


def _fallback_select(
    scan: Scan, stage: Stage, group: FileGroup, readings: Mapping[str, Reading]
) -> str:
    readings = readings or {"nothing": group.constant(lambda _: 0)}
    schema = pa.schema([(name, reading.type) for name, reading in readings.items()])

    wanted, threads = list(readings.values()), stage.threads
    skips = group.is_remote_parquet or group.reason in (BY_BOX, _VECTORS, STRIPED)
    row_groups = wanted_row_groups(scan, group) if skips else None

    def batches(share: int) -> Iterator[pa.RecordBatch]:
        found: Iterator[list[pa.Array]]
        if row_groups is None:
            numbers = range(share, len(group.files), threads)
            found = chain.from_iterable(group.batches(number, wanted) for number in numbers)
        elif not group.is_remote_parquet:
            found = group.local_batches(row_groups[share::threads], wanted)
        else:
            most_ahead = ITEMS_AHEAD if scan.limit is None else 1
            found = group.remote_batches(row_groups[share::threads], wanted, most_ahead)
        for arrays in found:
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    count = max(1, min(threads, len(group.files if row_groups is None else row_groups)))
    stream = stage.add_stream(schema, [partial(batches, share) for share in range(count)])
    return f"SELECT {', '.join(readings)} FROM {stream}"
