"""Move a branch to a branch or a tag that descends from it."""

from functools import partial

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import TABLE, Parameter, Procedure, load_table
from nunatak.session.required import point_branch
from nunatak.write.alter import refs
from nunatak_sql.types import BIGINT, VARCHAR


def _run(context: StatementContext, table: str, branch: str, to: str) -> Outcome:
    found = load_table(context, table)
    previous, target = found.metadata.refs.get(branch), refs.snapshot_of(found.metadata, to)
    point_branch(context, found, target, partial(refs.fast_forward, branch, target.id))
    columns = {"branch_updated": VARCHAR, "previous_ref": BIGINT, "updated_ref": BIGINT}
    return listing(columns, [(branch, previous.snapshot_id if previous else None, target.id)])


_REFS = [Parameter(name, VARCHAR, required=True) for name in ("branch", "to")]
PROCEDURE = Procedure((TABLE, *_REFS), _run)
