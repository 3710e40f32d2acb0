"""Delete the old files in a table's folder that nothing refers to."""

from collections.abc import Mapping

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import OPTIONS, TABLE, Parameter, Procedure, load_table
from nunatak.session.targets import as_location
from nunatak.session.upkeep.arguments import at_least_one, refuse_if_set
from nunatak.session.upkeep.deleting import remove_orphans
from nunatak.write.upkeep.orphans import DEFAULT_AGE_MS, LEAST_AGE_MS, Search
from nunatak.write.upkeep.sweep import check_may_delete_files
from nunatak_sql.errors import NotSupportedError, ProgrammingError
from nunatak_sql.types import BIGINT, BOOLEAN, TIMESTAMPTZ, VARCHAR


def _run(
    context: StatementContext,
    table: str,
    older_than: int | None,
    location: str | None,
    dry_run: bool | None,
    max_concurrent_deletes: int | None,
    equal_schemes: Mapping[str, str] | None,  # these two hold as it is: all count as equal
    equal_authorities: Mapping[str, str] | None,
    prefix_mismatch_mode: str | None,
    **unsupported: object,
) -> Outcome:
    refuse_if_set(**unsupported)
    at_least_one(max_concurrent_deletes=max_concurrent_deletes)
    if prefix_mismatch_mode is not None and prefix_mismatch_mode.upper() != "IGNORE":
        raise NotSupportedError(
            "prefix_mismatch_mode is supported only as 'IGNORE': "
            "a file that differs from a live one in its prefix always stays."
        )
    now_ms = context.scope.now // 1000
    older_than_ms = now_ms - DEFAULT_AGE_MS if older_than is None else older_than // 1000
    if older_than_ms > now_ms - LEAST_AGE_MS and not dry_run:
        raise ProgrammingError(
            "older_than must be at least 24 hours ago: "
            "a younger file may belong to a write that has yet to commit."
        )
    check_may_delete_files(loaded := load_table(context, table))
    folder = None if location is None else as_location(location, "location")
    if folder is not None:
        context.check_external(folder, "A location")
    search = Search(loaded, folder, older_than_ms, context.meter)
    found = remove_orphans(context, loaded, search, bool(dry_run), max_concurrent_deletes or 1)
    shown = (path.encode(errors="replace").decode() for path in sorted(found))
    return listing({"orphan_file_location": VARCHAR}, ([path] for path in shown))


PROCEDURE = Procedure(
    (
        TABLE,
        Parameter("older_than", TIMESTAMPTZ),
        Parameter("location", VARCHAR),
        Parameter("dry_run", BOOLEAN),
        Parameter("max_concurrent_deletes", BIGINT),
        Parameter("file_list_view", VARCHAR),
        Parameter("equal_schemes", OPTIONS),
        Parameter("equal_authorities", OPTIONS),
        Parameter("prefix_mismatch_mode", VARCHAR),
        Parameter("prefix_listing", BOOLEAN),
        Parameter("stream_results", BOOLEAN),
    ),
    _run,
)
