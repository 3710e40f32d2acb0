"""Scans as SQL over tables that are registered in a stage."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from nunatak.execution.scans.cached import cached_rows, cached_select
from nunatak.execution.scans.description import LoweredScan, describe
from nunatak.execution.scans.frames import lower_frame
from nunatak.execution.scans.groups import for_vectors, sliced_select
from nunatak.execution.scans.native import opens_natively
from nunatak.execution.scans.paths import by_paths
from nunatak.execution.scans.pieces import filtered, no_rows
from nunatak.execution.scans.remote import choose_reader
from nunatak.execution.stage import Stage
from nunatak.scan.cached.admission import cached_scan
from nunatak.scan.frames import FrameTable
from nunatak.scan.grouping import group_files
from nunatak.scan.planning import plan_scan
from nunatak.scan.row_group_boxes import by_box
from nunatak.scan.table import IcebergTable
from nunatak_sql.errors import InternalError
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Scan


def lower_scan(scan: Scan, stage: Stage, wanted: Sequence[Column] | None = None) -> LoweredScan:
    """If only some of the scan's columns are `wanted`, the others may be left out."""
    if isinstance(scan.table, FrameTable):
        return lower_frame(scan, scan.table, stage)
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
        g if each else choose_reader(stage, for_vectors(scan, g))
        for g, each in zip(groups, cached, strict=True)
    ]
    described = LoweredScan(
        "",
        plan.max_rows,
        describe(plan, groups, [bool(each) for each in cached], pruned),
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
        filtered(stage, cached_select(stage, each, wanted), each.rest)
        if each
        else sliced_select(scan, group, stage)
        for group, each in zip(groups, cached, strict=True)
    ] or [no_rows(scan, stage)]
    if len(selects) == 1:
        return replace(described, sql=selects[0])
    names = ", ".join(f"c{column.id}" for column in wanted) or "true AS nothing"
    union = " UNION ALL ".join(f"SELECT {names} FROM ({select})" for select in selects)
    return replace(described, sql=f"SELECT * FROM ({union})")


def _lower_files(scan: Scan, stage: Stage, wanted: Sequence[Column]) -> LoweredScan:
    from nunatak.execution.scans.files import FileScan  # which few queries need
    from nunatak.files.table import FileTable

    if not isinstance(scan.table, FileTable):
        raise InternalError(f"A {type(scan.table).__name__} cannot be scanned.")
    files = FileScan(scan, scan.table, stage)
    counts = len(scan.table.parts), len(files.numbers)
    described = LoweredScan("", files.max_rows, files.lines, 0, 0, *counts)
    if stage.is_bare_scan and (batches := files.rows(wanted)):
        return replace(described, batches=batches)
    selects = [filtered(stage, sql, scan.filter) for sql in files.selects()]
    union = " UNION ALL ".join(selects) or no_rows(scan, stage)
    sql = f"SELECT * FROM ({union})" if selects[1:] else union
    return replace(described, sql=sql, row_groups_pruned=files.row_groups_pruned)
