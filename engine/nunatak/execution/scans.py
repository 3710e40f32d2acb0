"""Scans as SQL over tables that are registered in a stage."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import pyarrow as pa

from nunatak.execution.expressions.writer import ExpressionWriter
from nunatak.execution.scans_cached import Batches, cached_rows, cached_select
from nunatak.execution.scans_native import blame_file, native_select, opens_natively
from nunatak.execution.scans_paths import BY_PATHS, by_paths, paths_select
from nunatak.execution.scans_remote import NativeStoreError, by_ranged_requests, choose_reader
from nunatak.execution.stage import Stage
from nunatak.scan.cached.admission import cached_scan
from nunatak.scan.description import DeleteKind, ScanPlan
from nunatak.scan.equality_deletes import deleted_keys
from nunatak.scan.frames import FrameTable
from nunatak.scan.groups import STRIPED, FileGroup, ReadPath, group_files
from nunatak.scan.planning import plan_scan
from nunatak.scan.position_deletes import liveness
from nunatak.scan.projection import Reading
from nunatak.scan.remote import ITEMS_AHEAD
from nunatak.scan.row_group_boxes import BY_BOX, by_box
from nunatak.scan.row_groups import slices, wanted_row_groups
from nunatak.scan.table import IcebergTable
from nunatak_sql.arrow import physical_type
from nunatak_sql.errors import InternalError
from nunatak_sql.optimize.predicates import cannot_fail
from nunatak_sql.plan.expressions import TRUE, Column, Expr, all_of, conjuncts
from nunatak_sql.plan.nodes import Scan
from nunatak_sql.records import record

__all__ = ["LoweredScan", "blame_file", "describe_files", "lower_scan"]

_VECTORS = "vectors"
_DELETE_NAMES = {
    DeleteKind.POSITION: "position delete file",
    DeleteKind.VECTOR: "deletion vector",
    DeleteKind.EQUALITY: "equality delete file",
}


@record(slots=True)
class LoweredScan:
    """`sql` is a SELECT of `c<id>` for each field of the scan, with its filter applied.

    A scan of no fields gives one column that means nothing. The SELECT never returns more than
    `max_rows`, where that is known. `lines` are for EXPLAIN.
    """

    sql: str
    max_rows: int | None
    lines: tuple[str, ...] = ()
    manifests_total: int = 0
    manifests_read: int = 0
    files_total: int = 0
    files_read: int = 0
    delete_files: int = 0
    row_groups_pruned: int = 0
    batches: Batches | None = None  # in place of `sql`, if the stage is this scan alone


def lower_scan(scan: Scan, stage: Stage, wanted: Sequence[Column] | None = None) -> LoweredScan:
    """If only some of the scan's columns are `wanted`, the others may be left out."""
    if isinstance(scan.table, FrameTable):
        return _lower_frame(scan, scan.table, stage)
    if not isinstance(scan.table, IcebergTable):
        return _lower_files(scan, stage, scan.columns if wanted is None else wanted)
    plan = plan_scan(scan)
    table = scan.table.through(plan.storage) if plan.storage else scan.table
    keeps_data = stage.options.cache_size > 0
    groups = group_files(table, plan.files, partial(opens_natively, stage), keeps_data)
    store = stage.store
    wanted = scan.columns if wanted is None else wanted
    cached = [cached_scan(scan, g, store, stage.query) if store else None for g in groups]
    groups, pruned = by_box(scan, groups, [bool(each) for each in cached])
    groups, pruned_by_paths = by_paths(scan, stage, groups)
    groups = [
        g if each else choose_reader(stage, _for_vectors(scan, g))
        for g, each in zip(groups, cached, strict=True)
    ]
    described = LoweredScan(
        "",
        plan.max_rows,
        _describe(plan, groups, [bool(each) for each in cached], pruned),
        plan.manifests_total,
        plan.manifests_read,
        plan.files_total,
        plan.files_read,
        len(plan.deletes),
        max(pruned, pruned_by_paths),
    )
    only = cached[0] if stage.is_bare_scan and len(cached) == 1 else None
    if only and (batches := cached_rows(only, wanted)):
        return replace(described, batches=batches)
    selects = [
        _filtered(stage, cached_select(stage, each, wanted), each.rest)
        if each
        else _sliced_select(scan, group, stage)
        for group, each in zip(groups, cached, strict=True)
    ] or [_no_rows(scan, stage)]
    if len(selects) == 1:
        return replace(described, sql=selects[0])
    names = ", ".join(f"c{column.id}" for column in wanted) or "true AS nothing"
    union = " UNION ALL ".join(f"SELECT {names} FROM ({select})" for select in selects)
    return replace(described, sql=f"SELECT * FROM ({union})")


def describe_files(plan: ScanPlan, reading: str) -> LoweredScan:
    """A scan that is read outside DataFusion, in the way that `reading` tells EXPLAIN."""
    counts = plan.manifests_total, plan.manifests_read, plan.files_total, plan.files_read
    lines = (*_describe(plan, [], [], 0), f"read: {reading}")
    return LoweredScan("", plan.max_rows, lines, *counts, len(plan.deletes))


def _for_vectors(scan: Scan, group: FileGroup) -> FileGroup:
    """pyarrow decodes long lists quicker, but the native reader skips more for a filter."""
    is_slow = any(column.type.is_vector for column in scan.columns) and scan.filter == TRUE
    if is_slow and group.read_path is ReadPath.NATIVE:
        return replace(group, traits=group.traits._replace(fallback_reason=_VECTORS))
    return group


def _sliced_select(scan: Scan, group: FileGroup, stage: Stage) -> str:
    try:
        sql = _group_select(scan, group, stage)
    except NativeStoreError:
        stage.note("The native client failed, so ranged requests read its files.")
        return _group_select(scan, by_ranged_requests(group, "the native client failed"), stage)
    # Each slice would build the anti joins of equality deletes anew.
    threads = 1 if group.traits.has_equality_deletes else stage.threads
    return " UNION ALL ".join(_filtered(stage, sql, c) for c in slices(scan, group, threads))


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
        return _filtered(stage, _select(scan, stage, group, readings, masked), condition)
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


def _no_rows(scan: Scan, stage: Stage) -> str:
    schema = _schema(scan)
    return f"SELECT {', '.join(schema.names)} FROM {stage.add_table(schema.empty_table())}"


def _lower_frame(scan: Scan, frame: FrameTable, stage: Stage) -> LoweredScan:
    schema = _schema(scan)
    positions = [position for _, position in scan.fields]
    rows = frame.max_rows()
    if rows is not None:
        columns = [frame.column(position) for position in positions] or [pa.nulls(rows)]
        # pyarrow takes lists for equal whatever their elements are called, but DataFusion may not.
        fields = [
            field if pa.types.is_nested(field.type) else field.with_type(column.type)
            for field, column in zip(schema, columns, strict=True)
        ]
        source = stage.add_table(pa.Table.from_arrays(columns, schema=pa.schema(fields)))
    else:
        query, folder = stage.control, stage.options.temp_directory
        frame.check_unread(query)

        def batches() -> Iterator[pa.RecordBatch]:
            for count, arrays in frame.batches(positions, query, folder):
                yield pa.RecordBatch.from_arrays(arrays or [pa.nulls(count)], schema=schema)

        source = stage.add_stream(schema, [batches])
    sql = _filtered(stage, f"SELECT {', '.join(schema.names)} FROM {source}", scan.filter)
    return LoweredScan(sql, rows, ("read: a stream" if frame.is_stream else "read: memory",))


def _lower_files(scan: Scan, stage: Stage, wanted: Sequence[Column]) -> LoweredScan:
    from nunatak.execution.scans_files import FileScan  # which few queries need
    from nunatak.files.table import FileTable

    if not isinstance(scan.table, FileTable):
        raise InternalError(f"A {type(scan.table).__name__} cannot be scanned.")
    files = FileScan(scan, scan.table, stage)
    counts = len(scan.table.parts), len(files.numbers)
    described = LoweredScan("", files.max_rows, files.lines, 0, 0, *counts)
    if stage.is_bare_scan and (batches := files.rows(wanted)):
        return replace(described, batches=batches)
    selects = [_filtered(stage, sql, scan.filter) for sql in files.selects()]
    union = " UNION ALL ".join(selects) or _no_rows(scan, stage)
    sql = f"SELECT * FROM ({union})" if selects[1:] else union
    return replace(described, sql=sql, row_groups_pruned=files.row_groups_pruned)


def _schema(scan: Scan) -> pa.Schema:
    fields = [(f"c{column.id}", physical_type(column.type)) for column in scan.columns]
    return pa.schema(fields or [("nothing", pa.null())])


def _filtered(stage: Stage, sql: str, condition: Expr) -> str:
    if condition == TRUE:
        return sql
    return f"SELECT * FROM ({sql}) WHERE {ExpressionWriter(stage).scalar(condition)}"


def _describe(
    plan: ScanPlan, groups: Sequence[FileGroup], cached: Sequence[bool], pruned: int
) -> tuple[str, ...]:
    manifests = f"manifests: {plan.manifests_read}/{plan.manifests_total}"
    source = "planned by the catalog" if plan.storage else manifests
    lines = [f"{source}, files: {plan.files_read}/{plan.files_total}"]
    if pruned:
        total = sum(len(footer.row_groups) for group in groups for footer in group.footers)
        lines.append(f"row groups by box: {total - pruned}/{total}")
    if kinds := Counter(delete.kind for delete in plan.deletes):
        counts = (_count(kinds[k], name) for k, name in _DELETE_NAMES.items() if k in kinds)
        lines.append(f"deletes: {', '.join(counts)}")
    paths: Counter[str] = Counter()
    for group, is_cached in zip(groups, cached, strict=True):
        path = f"{group.read_path.value} ({group.reason})"
        why_cached = "remote" if group.is_remote_parquet else "asked for before"
        paths[f"cached ({why_cached})" if is_cached else path] += len(group.files)
    return (*lines, *(f"read: {path}, {_count(files, 'file')}" for path, files in paths.items()))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
