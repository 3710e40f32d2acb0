"""What the procedures that move the current snapshot share."""

from collections.abc import Callable
from functools import partial

from nunatak.catalog.changes import Update
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.required import point_branch
from nunatak_sql.types import BIGINT


def move_main(
    context: StatementContext,
    table: CatalogTable,
    target: Snapshot,
    move: Callable[[int, TableMetadata], list[Update]],
) -> Outcome:
    previous = table.metadata.current_snapshot
    point_branch(context, table, target, partial(move, target.id))
    columns = {"previous_snapshot_id": BIGINT, "current_snapshot_id": BIGINT}
    return listing(columns, [(previous.id if previous else None, target.id)])
