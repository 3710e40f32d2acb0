"""A lowered scan, and what EXPLAIN says of it."""

from collections import Counter
from collections.abc import Sequence

from nunatak.execution.streams import Batches
from nunatak.scan.description import DeleteKind, ScanPlan
from nunatak.scan.groups import FileGroup
from nunatak_sql.records import record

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


def describe_files(plan: ScanPlan, reading: str) -> LoweredScan:
    """A scan that is read outside DataFusion, in the way that `reading` tells EXPLAIN."""
    counts = plan.manifests_total, plan.manifests_read, plan.files_total, plan.files_read
    lines = (*describe(plan, [], [], 0), f"read: {reading}")
    return LoweredScan("", plan.max_rows, lines, *counts, len(plan.deletes))


def describe(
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
