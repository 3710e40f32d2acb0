"""What a procedure declares, and how a call's arguments meet it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nunatak.catalog.protocol import CatalogTable
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome
from nunatak_sql.bind.statements import bind_constant
from nunatak_sql.errors import BindError, suggestion
from nunatak_sql.functions.coercion import cast
from nunatak_sql.parse.statements import parse_name
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.call_statements import CallProcedure
from nunatak_sql.plan.expressions import Literal
from nunatak_sql.types import VARCHAR, Kind, SqlType, map_of

OPTIONS = map_of(VARCHAR, VARCHAR)


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    type: SqlType
    required: bool = False


TABLE = Parameter("table", VARCHAR, required=True)


@dataclass(frozen=True, slots=True)
class Procedure:
    """`run` takes the context, then every parameter by keyword: None if left out or NULL.

    Values are spelt as a Literal's (a timestamp is microseconds), but a map is a dict.
    """

    parameters: Sequence[Parameter]
    run: Callable[..., Outcome]

    def call(self, context: StatementContext, statement: CallProcedure) -> Outcome:
        name, given = statement.name[-1], self._match(statement)
        values = {p.name: _value(context, p, given.get(p.name)) for p in self.parameters}
        for parameter in self.parameters:
            if parameter.required and values[parameter.name] is None:
                raise BindError(f'{name} needs a value for "{parameter.name}".')
        return self.run(context, **values)

    def _match(self, statement: CallProcedure) -> dict[str, Syntax]:
        name, known = statement.name[-1], [parameter.name for parameter in self.parameters]
        if len(statement.positional) > len(known):
            raise BindError(f"{name} takes at most {len(known)} arguments: {', '.join(known)}.")
        given = dict(zip(known, statement.positional, strict=False))
        for label, syntax in statement.named:
            if label not in known:
                hint = suggestion(label, known) or f" It takes {', '.join(known)}."
                raise BindError(f'{name} has no argument "{label}".{hint}')
            if label in given:
                raise BindError(f'The argument "{label}" is given by position and by name.')
            given[label] = syntax
        return given


def load_table(context: StatementContext, text: str) -> CatalogTable:
    """The catalog's table that an argument such as 'db.t' names."""
    return context.stored_table(parse_name(text))


def _value(context: StatementContext, parameter: Parameter, syntax: Syntax | None) -> Any:
    given = None if syntax is None else bind_constant(syntax, context)
    if given is None or given.value is None:
        return None
    if not _fits(given, parameter.type):
        raise BindError(f'The argument "{parameter.name}" is a {parameter.type}, not {given.type}.')
    value = context.evaluate(cast(given, parameter.type)).value
    if parameter.type.is_nested and any(item is None or _is_unset(item) for item in value):
        raise BindError(f'The argument "{parameter.name}" cannot hold NULL.')
    return dict(value) if parameter.type.kind is Kind.MAP else value


def _is_unset(item: object) -> bool:
    return isinstance(item, tuple) and None in item


def _fits(given: Literal, wanted: SqlType) -> bool:
    if wanted.is_nested and given.value == ():
        return True
    return _is_alike(given.type, wanted)


def _is_alike(given: SqlType, wanted: SqlType) -> bool:
    """A cast may parse text or widen, but must not round a number or turn one into a time."""
    if wanted.kind is Kind.MAP:
        return given.kind is Kind.MAP
    if wanted.is_list:
        return given.is_list and _is_alike(given.element, wanted.element)
    if wanted.is_timestamp and (given.is_timestamp or given.kind is Kind.DATE):
        return True
    return given in (wanted, VARCHAR) or (wanted.is_numeric and given.is_integer)
