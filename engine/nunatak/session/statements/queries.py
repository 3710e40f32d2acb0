"""Queries."""

from contextlib import ExitStack

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome
from nunatak_sql.plan.statements import Select


def select(context: StatementContext, statement: Select) -> Outcome:
    with ExitStack() as cleanup:  # the result may be read after its transaction has ended
        for catalog in context.names.catalogs.values():
            cleanup.callback(context.scope.transaction(catalog).hold_files())
        query = context.state.queries.bind(statement, context, context.settings)
        outcome = context.stream(query)
        outcome.afterwards(cleanup.pop_all().close)
    return outcome


HANDLERS = {Select: select}
