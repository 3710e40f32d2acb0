"""From a statement to the function that executes it."""

import importlib
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome
from nunatak_sql.plan.statements import Statement

# Each is a module with HANDLERS. They are imported in this order, only as far as a statement needs.
_FAMILIES = (
    "queries",
    "control",
    "inspection",
    "explain",
    "tables",
    "schemas",
    "views",
    "definitions",
    "alter",
    "calls",
    "maintenance",
    "rows",
    "frames",
    "attaching",
    "copying",
)
_HANDLERS: dict[type[Statement], Callable[[StatementContext, Any], Outcome]] = {}


def execute(context: StatementContext, statement: Statement) -> Outcome:
    for family in _FAMILIES:
        if type(statement) in _HANDLERS:
            break
        _HANDLERS.update(importlib.import_module(f"{__package__}.{family}").HANDLERS)
    with context.scope.blaming_expiry() if statement.writes else nullcontext():
        return _HANDLERS[type(statement)](context, statement)
