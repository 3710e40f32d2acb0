"""CALL, and the list of procedures."""

from dataclasses import replace
from importlib import import_module

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome
from nunatak.session.procedures.procedure import Procedure
from nunatak_sql.errors import NotSupportedError, suggestion
from nunatak_sql.plan.call_statements import CallProcedure

# Modules of `procedures`, each imported when it is first called.
PROCEDURES = (
    "add_files",
    "cherrypick_snapshot",
    "expire_snapshots",
    "fast_forward",
    "register_table",
    "remove_orphan_files",
    "rewrite_data_files",
    "rewrite_manifests",
    "rewrite_position_delete_files",
    "rollback_to_snapshot",
    "rollback_to_timestamp",
    "set_current_snapshot",
)


def call(context: StatementContext, statement: CallProcedure) -> Outcome:
    *place, name = (part.lower() for part in statement.name)
    catalog = context.names.catalog(place[0]) if place[1:] == ["system"] else None
    if name not in PROCEDURES or (catalog is None and place not in ([], ["system"])):
        hint = suggestion(f"system.{name}", [f"system.{known}" for known in PROCEDURES])
        raise NotSupportedError(f"The procedure {'.'.join(statement.name)} is not supported.{hint}")
    if catalog is not None:  # the table is then one of that catalog, and of no other
        own = {catalog.name.lower(): catalog}
        context.names = replace(context.names.inside(catalog), catalogs=own)
    procedure: Procedure = import_module(f"nunatak.session.procedures.{name}").PROCEDURE
    return procedure.call(context, statement)


HANDLERS = {CallProcedure: call}
