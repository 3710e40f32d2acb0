"""Statements that steer the session: settings, the current schema and transactions."""

from dataclasses import replace

from nunatak.catalog.lookup import find_namespace
from nunatak.catalog.protocol import DEFAULT_NAMESPACE
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, success
from nunatak.session.settings import setting_name
from nunatak_sql.bind.statements import bind_constant
from nunatak_sql.errors import ProgrammingError
from nunatak_sql.plan.statements import Reset, Set, TransactionAction, TransactionControl, Use


def set_option(context: StatementContext, statement: Set) -> Outcome:
    setting_name(statement.name)  # a mistyped name is the likelier fault, so it is reported first
    value = statement.value
    if not isinstance(value, str):
        value = bind_constant(value, context).value
    if value is None:
        raise ProgrammingError(f"{statement.name} cannot be NULL. RESET restores it.")
    context.state.set(statement.name, value)
    return success()


def reset_option(context: StatementContext, statement: Reset) -> Outcome:
    context.state.reset(statement.name)
    return success()


def use(context: StatementContext, statement: Use) -> Outcome:
    names, (first, *rest) = context.names, statement.schema
    other = None if rest else names.catalog(first)
    if other is not None and other is not names.current:
        context.state.use(other, DEFAULT_NAMESPACE)
        return success()
    catalog, namespace = replace(names, namespace=DEFAULT_NAMESPACE).schema(statement.schema)
    context.state.use(catalog, find_namespace(context.scope.transaction(catalog), namespace))
    return success()


def control_transaction(context: StatementContext, statement: TransactionControl) -> Outcome:
    if statement.action is TransactionAction.BEGIN:
        context.state.begin()
        return success()
    commit = statement.action is TransactionAction.COMMIT
    if not context.state.end_transaction(commit, context.control):
        raise ProgrammingError(f"{statement.action.name} needs an open transaction. Use BEGIN.")
    return success()


HANDLERS = {
    Set: set_option,
    Reset: reset_option,
    Use: use,
    TransactionControl: control_transaction,
}
