"""Fetching what planning will ask of a query's remote tables, for all of them at once."""

from functools import partial

from nunatak.scan.grouping import read_footers
from nunatak.scan.planning import plan_scan
from nunatak.scan.remote import is_remote
from nunatak.scan.statistics import MOST_FILES_SURVEYED
from nunatak.scan.table import IcebergTable
from nunatak.scan.threads import in_threads
from nunatak.storage.remote import StoreUnavailableError
from nunatak_sql.errors import Error
from nunatak_sql.plan.nodes import Node, Scan, walk_plan

_TABLES_AT_ONCE = 8
_FEW_FILES = 4  # of more, pruning may spare most footers


def prefetch_tables(plan: Node, keeps_data: bool) -> None:
    """A join's optimiser reads every manifest of each table, which would be one after another."""
    tables = {node.table for node in walk_plan(plan) if isinstance(node, Scan)}
    remote = [
        table
        for table in tables
        if isinstance(table, IcebergTable)
        and not table.planner
        and is_remote(table.storage.resolve(table.metadata.location))
    ]
    if len(remote) > 1:
        lacking = [table for table in remote if "files" not in vars(table)]
        fetch = partial(_prefetch, keeps_data=keeps_data)
        in_threads(fetch, lacking, min(len(lacking), _TABLES_AT_ONCE))


def _prefetch(table: IcebergTable, keeps_data: bool) -> None:
    try:
        if table.files.file_count <= MOST_FILES_SURVEYED:
            table.files.fetch_all()
        if table.files.file_count <= _FEW_FILES:
            files = plan_scan(Scan(table, ())).files
            read_footers(
                table.storage, [(f, table.storage.resolve(f.path)) for f in files], keeps_data
            )
    except StoreUnavailableError:
        raise  # rather than wait for the store twice
    except Error:
        return  # a query that does need the file meets this again
