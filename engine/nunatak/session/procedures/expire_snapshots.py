"""Forget old snapshots, and delete the files that only they needed."""

from collections import Counter
from collections.abc import Sequence

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import TABLE, Parameter, Procedure, load_table
from nunatak.session.upkeep.arguments import at_least_one, refuse_if_set
from nunatak.session.upkeep.deleting import expire
from nunatak.write.upkeep.expiry import Expiry, Retention
from nunatak.write.upkeep.reach import FileKind
from nunatak_sql.types import BIGINT, BOOLEAN, TIMESTAMPTZ, list_of

_COUNTED = {
    "deleted_data_files_count": FileKind.DATA,
    "deleted_position_delete_files_count": FileKind.POSITION_DELETES,
    "deleted_equality_delete_files_count": FileKind.EQUALITY_DELETES,
    "deleted_manifest_files_count": FileKind.MANIFEST,
    "deleted_manifest_lists_count": FileKind.MANIFEST_LIST,
    "deleted_statistics_files_count": FileKind.STATISTICS,
}


def _run(
    context: StatementContext,
    table: str,
    older_than: int | None,
    retain_last: int | None,
    max_concurrent_deletes: int | None,
    snapshot_ids: Sequence[int] | None,
    dry_run: bool | None,
    **unsupported: bool | None,
) -> Outcome:
    refuse_if_set(**unsupported)
    at_least_one(retain_last=retain_last, max_concurrent_deletes=max_concurrent_deletes)
    # Rounded up: a snapshot of the same millisecond as now() was made before it.
    older_than_ms = None if older_than is None else -(-older_than // 1000)
    now_ms, ids = context.scope.now // 1000, frozenset(snapshot_ids or ())
    loaded = load_table(context, table)
    expiry = Expiry(loaded, Retention(now_ms, older_than_ms, retain_last, ids))
    deleted = expire(context, loaded, expiry, bool(dry_run), max_concurrent_deletes or 1)
    counts = Counter(deleted.values())
    return listing(dict.fromkeys(_COUNTED, BIGINT), [[counts[kind] for kind in _COUNTED.values()]])


PROCEDURE = Procedure(
    (
        TABLE,
        Parameter("older_than", TIMESTAMPTZ),
        Parameter("retain_last", BIGINT),
        Parameter("max_concurrent_deletes", BIGINT),
        Parameter("stream_results", BOOLEAN),
        Parameter("snapshot_ids", list_of(BIGINT)),
        Parameter("clean_expired_metadata", BOOLEAN),
        Parameter("dry_run", BOOLEAN),
    ),
    _run,
)
