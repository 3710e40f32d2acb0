"""Compact data files, or put their rows in order."""

from collections.abc import Iterator, Mapping, Sequence

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.metadata import MAIN
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import OPTIONS, TABLE, Parameter, Procedure, load_table
from nunatak.session.upkeep.rewriting import Rewriter, arrangement_of
from nunatak.write.upkeep.compaction import Arrangement
from nunatak.write.upkeep.file_groups import Group, Selector
from nunatak.write.upkeep.inventory import size_of
from nunatak.write.upkeep.options import Options
from nunatak.write.write_order import write_order
from nunatak_sql.errors import BindError, CommitConflictError, NotSupportedError
from nunatak_sql.parse.maintenance_statements import parse_condition, parse_ordering
from nunatak_sql.types import BIGINT, INTEGER, VARCHAR

_COLUMNS = {
    "rewritten_data_files_count": INTEGER,
    "added_data_files_count": INTEGER,
    "rewritten_bytes_count": BIGINT,
    "failed_data_files_count": INTEGER,
    "removed_delete_files_count": INTEGER,
}


def _run(
    context: StatementContext,
    table: str,
    strategy: str | None,
    sort_order: str | None,
    options: Mapping[str, str] | None,
    where: str | None,
    branch: str | None,
) -> Outcome:
    loaded, given, dialect = load_table(context, table), Options(options), context.settings.dialect
    arrangement = _arrangement(loaded, strategy, sort_order, dialect)
    selector = Selector.of(given, loaded.metadata)
    is_partial = given.switch("partial-progress.enabled")
    commits = given.integer("partial-progress.max-commits", 10)
    may_fail = given.integer("partial-progress.max-failed-commits", commits, least=0)
    given.integer("max-concurrent-file-group-rewrites", 1)  # one at a time is within any limit
    given.only("use-starting-sequence-number", "true")
    given.only("remove-dangling-deletes", "true")
    given.refuse_others()
    if is_partial and not context.commits_alone:
        raise NotSupportedError("partial-progress.enabled is not supported inside a transaction.")
    condition = None if where is None else parse_condition(where, dialect)
    rewriter = Rewriter(context, loaded.name, condition, MAIN if branch is None else branch)
    _, groups = rewriter.choose_data(selector)
    done, failed = [], []
    for share in _shares(groups, commits if is_partial else 1):
        change = rewriter.data(selector, arrangement, share)
        try:
            if is_partial:
                context.transaction.commit()
            done.append(change)
        except CommitConflictError as conflict:
            failed.append(change)
            if len(failed) > may_fail:
                raise CommitConflictError(
                    f"The rewrite of {loaded.name} stopped after {len(done)} commits, which stay: "
                    f"{len(failed)} failed, more than partial-progress.max-failed-commits allows."
                ) from conflict
    row = (
        sum(len(change.removed) for change in done),
        sum(len(change.added) for change in done),
        sum(size_of(change.removed) for change in done),
        sum(len(change.removed) for change in failed),
        sum(len(change.removed_deletes) for change in done),
    )
    return listing(_COLUMNS, [row])


def _arrangement(
    table: CatalogTable, strategy: str | None, sort_order: str | None, dialect: str
) -> Arrangement:
    chosen = None if strategy is None else strategy.lower()
    if chosen not in (None, "binpack", "sort"):
        raise NotSupportedError(
            f"The strategy '{strategy}' is not supported. Choose binpack or sort; "
            "for a Z-order, sort with sort_order => 'zorder(a, b)'."
        )
    if sort_order is not None:
        if chosen == "binpack":
            raise BindError("The strategy binpack takes no sort_order.")
        return arrangement_of(table, parse_ordering(sort_order, dialect))
    if chosen == "sort" and not write_order(table.metadata):
        raise BindError(f"Cannot sort {table.name}: it has no write order. Pass a sort_order.")
    return Arrangement()


def _shares(groups: Sequence[Group], commits: int) -> Iterator[Sequence[Group]]:
    """At least one, since even with no file to rewrite there may be deletes to drop."""
    step = max(1, -(-len(groups) // commits))
    return (groups[start : start + step] for start in range(0, max(1, len(groups)), step))


PROCEDURE = Procedure(
    (
        TABLE,
        Parameter("strategy", VARCHAR),
        Parameter("sort_order", VARCHAR),
        Parameter("options", OPTIONS),
        Parameter("where", VARCHAR),
        Parameter("branch", VARCHAR),
    ),
    _run,
)
