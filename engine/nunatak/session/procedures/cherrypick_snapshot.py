"""Bring one snapshot's change to the current snapshot."""

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import TABLE, Parameter, Procedure, load_table
from nunatak.session.required import check_snapshot_fits
from nunatak.write.alter import refs
from nunatak.write.cherrypick import cherry_pick
from nunatak_sql.types import BIGINT


def _run(context: StatementContext, table: str, snapshot_id: int) -> Outcome:
    found = load_table(context, table)
    source = refs.snapshot_of(found.metadata, snapshot_id)
    check_snapshot_fits(context, found, source)
    with context.transaction.editing(found.name) as edit:
        current = cherry_pick(edit, source)
    columns = {"source_snapshot_id": BIGINT, "current_snapshot_id": BIGINT}
    return listing(columns, [(snapshot_id, current)])


PROCEDURE = Procedure((TABLE, Parameter("snapshot_id", BIGINT, required=True)), _run)
