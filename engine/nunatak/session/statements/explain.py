"""EXPLAIN."""

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.session.rows.target import find_destination
from nunatak_sql.bind.query import bind_query
from nunatak_sql.bind.statements import bind_create_table, bind_insert
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.plan.nodes import Query
from nunatak_sql.plan.row_statements import ChangeRows, InsertInto, ReplaceTable, Upsert
from nunatak_sql.plan.statements import CreateTable, Explain, Insert, Select, Statement
from nunatak_sql.types import VARCHAR


def explain(context: StatementContext, statement: Explain) -> Outcome:
    if statement.analyze and statement.statement.writes:
        raise NotSupportedError("EXPLAIN ANALYZE of a write is not supported. Analyze its query.")
    query = _query_of(context, statement.statement)
    context.control.check()
    binding_seconds = context.elapsed()
    if statement.analyze:
        context.read_own_streams()
    explanation = context.engine().explain(query, context.settings.time_zone, statement.analyze)
    key = "analyzed_plan" if statement.analyze else "physical_plan"
    outcome = listing({"explain_key": VARCHAR, "explain_value": VARCHAR}, [(key, str(explanation))])
    outcome.explanation, outcome.metrics = explanation, explanation._metrics
    outcome.metrics.planning_seconds += binding_seconds
    return outcome


def _query_of(context: StatementContext, statement: Statement) -> Query:
    query = None
    match statement:
        case Select():
            query = bind_query(statement.query, context)
        case Insert():
            columns = find_destination(context, statement.table).columns
            query = bind_insert(statement, columns, context)
        case ChangeRows() | InsertInto() | Upsert():
            from nunatak.session.statements.rows import query_of  # which readers need not load

            query = query_of(context, statement)
        case ReplaceTable():
            _, query = bind_create_table(statement.create, context)
        case CreateTable():
            _, query = bind_create_table(statement, context)
    if query is None:
        raise NotSupportedError("EXPLAIN supports only queries, and statements that write rows.")
    return query


HANDLERS = {Explain: explain}
