"""Roll back to the latest ancestor that was committed before a time."""

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome
from nunatak.session.procedures.history import move_main
from nunatak.session.procedures.procedure import TABLE, Parameter, Procedure, load_table
from nunatak.write.alter import refs
from nunatak_sql.errors import SnapshotNotFoundError
from nunatak_sql.types import TIMESTAMPTZ


def _run(context: StatementContext, table: str, timestamp: int) -> Outcome:
    found = load_table(context, table)
    history = found.metadata.ancestors(found.metadata.current_snapshot)
    earlier = [snapshot for snapshot in history if snapshot.timestamp_ms < timestamp // 1000]
    if not earlier:
        raise SnapshotNotFoundError(
            f"Cannot roll {found.name} back: no snapshot in its history is older than that time."
        )
    target = max(earlier, key=lambda snapshot: snapshot.timestamp_ms)
    return move_main(context, found, target, refs.roll_back)


PROCEDURE = Procedure((TABLE, Parameter("timestamp", TIMESTAMPTZ, required=True)), _run)
