"""Gather a table's manifests into few, ordered by partition."""

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.procedures.procedure import TABLE, Parameter, Procedure, load_table
from nunatak.session.upkeep.rewriting import Rewriter
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.types import BIGINT, BOOLEAN, INTEGER

_COLUMNS = {"rewritten_manifests_count": INTEGER, "added_manifests_count": INTEGER}


def _run(
    context: StatementContext, table: str, use_caching: bool | None, spec_id: int | None
) -> Outcome:
    if use_caching:
        raise NotSupportedError("use_caching => true is not supported: the cache is Spark's.")
    loaded = load_table(context, table)
    chosen = loaded.metadata.spec.id if spec_id is None else spec_id
    if chosen not in loaded.metadata.specs:
        raise BindError(f"Table {loaded.name} has no partition spec {chosen}.")
    return listing(_COLUMNS, [Rewriter(context, loaded.name).manifests([chosen], to_fewer=False)])


PROCEDURE = Procedure(
    (TABLE, Parameter("use_caching", BOOLEAN), Parameter("spec_id", BIGINT)), _run
)
