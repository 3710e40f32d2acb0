"""From a statement to the function that executes it."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome
from nunatak.session.statements import (
    alter,
    calls,
    control,
    definitions,
    inspection,
    maintenance,
    queries,
    schemas,
    tables,
    views,
)
from nunatak_sql.plan.statements import Statement

_HANDLERS: dict[type[Statement], Callable[[StatementContext, Any], Outcome]] = {}
for _family in (
    queries,
    calls,
    alter,
    definitions,
    schemas,
    tables,
    views,
    control,
    inspection,
    maintenance,
):
    _HANDLERS.update(_family.HANDLERS)


def execute(context: StatementContext, statement: Statement) -> Outcome:
    if type(statement) not in _HANDLERS:
        from nunatak.session.statements import frames, rows  # which readers need not load

        _HANDLERS.update(rows.HANDLERS)
        _HANDLERS.update(frames.HANDLERS)
    with context.transaction.blaming_expiry() if statement.writes else nullcontext():
        return _HANDLERS[type(statement)](context, statement)
