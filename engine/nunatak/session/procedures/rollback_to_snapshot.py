"""Make an ancestor of the current snapshot the current one."""

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome
from nunatak.session.procedures.history import move_main
from nunatak.session.procedures.procedure import TABLE, Parameter, Procedure, load_table
from nunatak.write.alter import refs
from nunatak_sql.types import BIGINT


def _run(context: StatementContext, table: str, snapshot_id: int) -> Outcome:
    found = load_table(context, table)
    return move_main(context, found, refs.snapshot_of(found.metadata, snapshot_id), refs.roll_back)


PROCEDURE = Procedure((TABLE, Parameter("snapshot_id", BIGINT, required=True)), _run)
