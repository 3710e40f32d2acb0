"""Queries."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

import pyarrow as pa

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome
from nunatak_sql.arrow import result_schema
from nunatak_sql.plan.statements import Select


def select(context: StatementContext, statement: Select) -> Outcome:
    with ExitStack() as cleanup:  # the result may be read after its transaction has ended
        for catalog in context.names.catalogs.values():
            cleanup.callback(context.scope.transaction(catalog).hold_files())
        query = context.state.queries.bind(statement, context, context.settings)
        outcome = as_shown(context, context.stream(query))
        outcome.afterwards(cleanup.pop_all().close)
    return outcome


def as_shown(context: StatementContext, carried: Outcome) -> Outcome:
    if any(type.holds_variant for type in carried.types):
        return _with_json(carried, context.settings.time_zone)
    return carried


def _with_json(carried: Outcome, time_zone: str) -> Outcome:
    """Variants reach the user as JSON."""
    from nunatak.variants.nesting import as_result

    schema = result_schema(carried.schema.names, carried.types, time_zone)

    def batches() -> Iterator[pa.RecordBatch]:
        with closing(carried):
            for batch in carried:
                columns = map(as_result, batch.columns, carried.types, schema.types)
                yield pa.RecordBatch.from_arrays(list(columns), schema=schema)

    return Outcome(schema, carried.types, batches(), carried.metrics)


HANDLERS = {Select: select}
