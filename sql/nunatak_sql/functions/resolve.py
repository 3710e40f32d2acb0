"""From a function's name and its bound arguments to a typed call.

Operators are functions too: `= <> < <= > >= + - * / // % ** || & | << >> ~ negate`, `and`, `or`,
`not`, `is_null`, `is_not_null`, `is_distinct_from`, `is_not_distinct_from`, `in`, `between`,
`like`, `ilike`, `case` (condition, result, ..., else), `list_value`, `row` and `subscript`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from nunatak_sql import types
from nunatak_sql.errors import BindError, suggestion
from nunatak_sql.functions import families
from nunatak_sql.functions.coercion import cast, coerce
from nunatak_sql.functions.discovery import Families
from nunatak_sql.functions.signature import Function, Role, check_count, match_forms
from nunatak_sql.functions.unsupported import refuse_if_unsupported
from nunatak_sql.plan.expressions import AggregateCall, Call, Expr, SortKey
from nunatak_sql.records import record
from nunatak_sql.types import SqlType

# Their answer does not depend on the order of the rows.
ORDERLESS = frozenset({"count", "sum", "avg", "min", "max", "bool_and", "bool_or"})

_TEST_FOR_NULL = frozenset({"is_null", "is_not_null", "count", "coalesce", "ifnull", "any_value"})
# These take text or a list. A variant would become text, even if it holds an array.
_TEXT_OR_LIST = frozenset({"length", "contains", "repeat", "list_extract"})

_FAMILIES: Families[Function] = Families(
    families, lambda family: ((name, f) for f in family.FUNCTIONS for name in (f.name, *f.aliases))
)


def all_functions() -> tuple[Function, ...]:
    """What each module of `families` lists in its FUNCTIONS."""
    return tuple(function for name, function in _FAMILIES.items() if name == function.name)


def _by_role(name: str) -> dict[Role, Function]:
    return {function.role: function for function in _FAMILIES.find(name.lower())}


def is_scalar(name: str) -> bool:
    return Role.SCALAR in _by_role(name)


def is_aggregate(name: str) -> bool:
    return Role.AGGREGATE in _by_role(name)


def is_window(name: str) -> bool:
    """Whether the function needs OVER. Every aggregate may have it too."""
    return Role.WINDOW in _by_role(name)


def _find(name: str, *roles: Role) -> Function:
    found = _by_role(name)
    for role in roles:
        if role in found:
            return found[role]
    for role in found:
        raise BindError(f'The {role.value} function "{name}" cannot be used here.')
    refuse_if_unsupported(name)
    known = [known for known, _ in _FAMILIES.items()]
    raise BindError(f'There is no function "{name}".{suggestion(name, known)}')


def _bind(function: Function, args: Sequence[Expr]) -> Expr:
    if function.name in _TEST_FOR_NULL and any(arg.type == types.VARIANT for arg in args):
        from nunatak_sql.functions.families.variants import null_as_null

        args = list(map(null_as_null, args))
    if function.name in _TEXT_OR_LIST and args and args[0].type == types.VARIANT:
        raise BindError(
            f'"{function.name}" cannot tell whether a VARIANT holds text or a list. '
            "Cast it first, as in v.a::VARCHAR or v.a::VARCHAR[]."
        )
    if function.bind:
        check_count(function.name, function.forms, tuple(args))
        return function.bind(tuple(args))
    converted, result = match_forms(function.name, function.forms, tuple(args))
    if function.expand:
        return cast(function.expand(*converted), result)
    return Call(function.name, converted, result, function.volatile)


def resolve_scalar(name: str, args: Sequence[Expr]) -> Expr:
    return _bind(_find(name, Role.SCALAR), args)


def call(name: str, *args: Expr) -> Expr:
    """`resolve_scalar`, for writing one function in terms of others."""
    return resolve_scalar(name, args)


def resolve_aggregate(
    name: str,
    args: Sequence[Expr],
    distinct: bool = False,
    filter: Expr | None = None,
    order_by: Sequence[SortKey] = (),
) -> AggregateCall:
    """COUNT(*) is `count` without arguments."""
    return _aggregate_call(_find(name, Role.AGGREGATE), args, distinct, filter, order_by)


def resolve_window(
    name: str,
    args: Sequence[Expr],
    distinct: bool = False,
    filter: Expr | None = None,
    order_by: Sequence[SortKey] = (),
) -> AggregateCall:
    """The function before OVER: a window function or an aggregate."""
    function = _find(name, Role.WINDOW, Role.AGGREGATE)
    if function.role is Role.WINDOW and (distinct or filter):
        raise BindError(f'The window function "{name}" takes neither DISTINCT nor FILTER.')
    return _aggregate_call(function, args, distinct, filter, order_by)


def _aggregate_call(
    function: Function,
    args: Sequence[Expr],
    distinct: bool,
    filter: Expr | None,
    order_by: Sequence[SortKey],
) -> AggregateCall:
    if distinct and any(key.expr not in args for key in order_by):
        raise BindError(f'With DISTINCT, "{function.name}" can be ordered only by its arguments.')
    bound = _bind(function, args)
    assert isinstance(bound, Call)
    return AggregateCall(
        bound.function,
        bound.args,
        bound.type,
        distinct and bound.function not in ("min", "max"),
        filter and cast(filter, types.BOOLEAN),
        () if bound.function in ORDERLESS else tuple(order_by),
    )


@record(slots=True, eq=False)
class UserFunction:
    """What `create_function` registers. `fn` takes and returns Arrow arrays."""

    name: str
    fn: Callable[..., Any]
    parameters: tuple[SqlType, ...]
    result: SqlType
    volatile: bool = False
    batch_rows: int | None = None  # the most that one call is given


@record(slots=True)
class UserCall(Call):
    """A call that carries its function, so that a plan needs nothing else to run."""

    target: UserFunction | None = None

    def with_children(self, children: tuple[Expr, ...]) -> Expr:
        return UserCall(self.function, children, self.type, self.volatile, self.target)


def resolve_user(function: UserFunction, args: Sequence[Expr]) -> Expr:
    if len(args) != len(function.parameters):
        raise BindError(
            f'"{function.name}" takes {len(function.parameters)} arguments, not {len(args)}.'
        )
    converted = tuple(
        coerce(arg, type, f'a call of "{function.name}"')
        for arg, type in zip(args, function.parameters, strict=True)
    )
    # The prefix keeps a user's `isnan` or `like` from being taken for ours.
    return UserCall(
        f"user.{function.name}", converted, function.result, function.volatile, function
    )
