"""Make any snapshot the current one."""

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome
from nunatak.session.procedures.history import move_main
from nunatak.session.procedures.procedure import TABLE, Parameter, Procedure, load_table
from nunatak.write.alter import refs
from nunatak_sql.errors import BindError
from nunatak_sql.types import BIGINT, VARCHAR


def _run(
    context: StatementContext, table: str, snapshot_id: int | None, ref: str | None
) -> Outcome:
    given = [version for version in (snapshot_id, ref) if version is not None]
    if len(given) != 1:
        raise BindError("set_current_snapshot takes either snapshot_id or ref.")
    found = load_table(context, table)
    return move_main(context, found, refs.snapshot_of(found.metadata, given[0]), refs.set_current)


PROCEDURE = Procedure((TABLE, Parameter("snapshot_id", BIGINT), Parameter("ref", VARCHAR)), _run)
