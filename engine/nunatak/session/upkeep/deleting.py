"""Running expiry and the search for orphans. Files go only once the commit is certain."""

from contextlib import suppress

from nunatak.catalog.protocol import CatalogTable
from nunatak.session.context import StatementContext
from nunatak.write.edit import updated
from nunatak.write.locations import NewFiles
from nunatak.write.upkeep.expiry import Expiry
from nunatak.write.upkeep.orphans import Search
from nunatak.write.upkeep.sweep import Files, Sweep
from nunatak_sql.errors import OperationalError, TableNotFoundError


def expire(
    context: StatementContext, table: CatalogTable, expiry: Expiry, dry_run: bool, threads: int = 1
) -> Files:
    """The files that are deleted, or will be, or would be."""
    if not (updates := expiry.updates(table, NewFiles(table))):
        return {}
    suspects = expiry.suspects(context.meter)
    sweep = Sweep(context.catalog.catalog, table, suspects, context.meter, threads=threads)
    is_now = not dry_run and context.commits_alone
    foreseen = {} if is_now else sweep.dead([updated(table, updates)])
    if not dry_run:
        context.transaction.apply(table.name, expiry)
    return _settle(context, sweep, foreseen, dry_run)


def remove_orphans(
    context: StatementContext, table: CatalogTable, search: Search, dry_run: bool, threads: int = 1
) -> Files:
    catalog = context.catalog.catalog
    sweep = Sweep(catalog, table, search.suspects, context.meter, search.others, threads)
    if not dry_run and context.commits_alone:
        return sweep.run()
    versions = [table]
    with suppress(TableNotFoundError):  # the transaction may have created it
        versions.append(catalog.load_table(table.name))
    return _settle(context, sweep, sweep.dead(versions), dry_run)


def _settle(context: StatementContext, sweep: Sweep, foreseen: Files, dry_run: bool) -> Files:
    if dry_run:
        return foreseen
    if not context.commits_alone:
        context.transaction.after_commit(sweep.run)
        return foreseen
    context.transaction.commit()
    try:
        return sweep.run()
    except OperationalError as error:  # of storage, of the catalog, or an interruption
        raise type(error)(
            f"The snapshots of {sweep.table.name} were expired, but their files are not all "
            f"deleted: {error} remove_orphan_files deletes the rest."
        ) from error
