"""How a function is declared: its name, a line for the manual, and the forms it takes.

A form is text such as `"VARCHAR, BIGINT -> VARCHAR"`, and the call binds to the form that needs
the cheapest implicit casts. Beside type names, a parameter may be:

    T, K, V     any type, the same wherever the letter recurs (also as `T[]` and `MAP(K, V)`)
    ANY         any type, left as it is
    INTEGRAL    any integer type, and DECIMAL any decimal type; as the result, that same type
    X?  X...    optional; repeated any number of times

Where that cannot say it, `bind` is a function from the arguments to the bound expression. It may
return any expression, so a function that is only shorthand for others needs no implementation.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache

from nunatak_sql import types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast, implicit_cost, is_bare_text, try_common_type
from nunatak_sql.plan.expressions import Expr, Literal
from nunatak_sql.records import record
from nunatak_sql.types import Kind, SqlType

Args = tuple[Expr, ...]
Binder = Callable[[Args], Expr]

_VARIABLES = ("T", "K", "V")
_GENERIC_COST = 200
_TOP_LEVEL_COMMA = re.compile(r",\s*(?![^(]*\))")


class Role(Enum):
    SCALAR = "scalar"
    AGGREGATE = "aggregate"
    WINDOW = "window"


@record(slots=True)
class Function:
    role: Role
    name: str
    description: str
    forms: tuple[str, ...]  # with `bind`, only their numbers of arguments are checked
    aliases: tuple[str, ...] = ()
    bind: Binder | None = None  # for an aggregate it returns a Call, which stands for it
    expand: Callable[..., Expr] | None = None  # shorthand: takes the arguments as a form cast them
    volatile: bool = False
    shorthand: bool = False  # never appears in a plan under its own name


def scalar(
    name: str,
    description: str,
    *forms: str,
    aliases: str = "",
    bind: Binder | None = None,
    expand: Callable[..., Expr] | None = None,
    volatile: bool = False,
    shorthand: bool = False,
) -> Function:
    names = tuple(aliases.split())
    shorthand = shorthand or expand is not None
    return Function(Role.SCALAR, name, description, forms, names, bind, expand, volatile, shorthand)


def aggregate(
    name: str,
    description: str,
    *forms: str,
    aliases: str = "",
    bind: Binder | None = None,
    shorthand: bool = False,
) -> Function:
    names = tuple(aliases.split())
    return Function(Role.AGGREGATE, name, description, forms, names, bind, shorthand=shorthand)


def window(
    name: str, description: str, *forms: str, aliases: str = "", bind: Binder | None = None
) -> Function:
    return Function(Role.WINDOW, name, description, forms, tuple(aliases.split()), bind)


def match_forms(name: str, forms: Sequence[str], args: Args) -> tuple[Args, SqlType]:
    """The arguments cast for the form that fits best, and its result type."""
    matches = [match for form in forms if (match := _match(form, args))]
    if not matches:
        raise no_such_form(name, forms, args)
    _, targets, result = min(matches, key=lambda match: match[0])
    return tuple(map(cast, args, targets)), result


def check_count(name: str, forms: Sequence[str], args: Args) -> None:
    if all(_patterns(form, len(args)) is None for form in forms):
        raise no_such_form(name, forms, args)


def no_such_form(name: str, forms: Sequence[str], args: Args) -> BindError:
    given = ", ".join(str(arg.type) for arg in args)
    taken = "; ".join(f"({form.partition('->')[0].strip()})" for form in forms)
    return BindError(f'"{name}" does not take ({given}). It takes {taken}. Add an explicit cast.')


def constant_text(arg: Expr, what: str) -> str:
    """The value of an argument that decides the meaning or the type of a call."""
    if isinstance(arg, Literal) and isinstance(arg.value, str):
        return arg.value
    raise BindError(f"The {what} must be constant text.")


@cache
def _parse(form: str) -> tuple[tuple[str, ...], str]:
    parameters, _, result = form.partition("->")
    return tuple(filter(None, _TOP_LEVEL_COMMA.split(parameters.strip()))), result.strip()


@cache
def _patterns(form: str, count: int) -> tuple[str, ...] | None:
    """One pattern for each of `count` arguments; None if the form does not take that many."""
    parameters = list(_parse(form)[0])
    if parameters and parameters[-1].endswith("..."):
        parameters[-1:] = [parameters[-1].removesuffix("...")] * (count - len(parameters) + 1)
    required = sum(not parameter.endswith("?") for parameter in parameters)
    if not required <= count <= len(parameters):
        return None
    return tuple(parameter.removesuffix("?") for parameter in parameters[:count])


def _match(form: str, args: Args) -> tuple[int, list[SqlType], SqlType] | None:
    patterns = _patterns(form, len(args))
    if patterns is None or (bound := _bind_variables(patterns, args)) is None:
        return None
    total, targets = 0, []
    for pattern, arg in zip(patterns, args, strict=True):
        target = arg.type if pattern == "ANY" else _instantiate(pattern, bound)
        if (cost := implicit_cost(arg, target)) is None or (
            target.is_list and is_bare_text(arg) and pattern == "T[]"
        ):
            return None
        total += _GENERIC_COST if pattern in ("ANY", *_VARIABLES) else cost
        targets.append(target)
    return total, targets, _instantiate(_parse(form)[1], bound)


def _bind_variables(patterns: Sequence[str], args: Args) -> dict[str, SqlType] | None:
    seen: dict[str, list[Expr | SqlType]] = {}
    for pattern, arg in zip(patterns, args, strict=True):
        _collect(pattern, arg, arg.type, seen)
    bound = {}
    for variable, operands in seen.items():
        shared = try_common_type(operands)
        if variable == "INTEGRAL" and shared == types.NULL:
            shared = types.BIGINT
        if (
            shared is None
            or (variable == "INTEGRAL" and not shared.is_integer)
            or (variable == "DECIMAL" and shared.kind is not Kind.DECIMAL)
        ):
            return None
        bound[variable] = shared
    return bound


def _collect(
    pattern: str, operand: Expr | SqlType, type: SqlType, seen: dict[str, list[Expr | SqlType]]
) -> None:
    if pattern in (*_VARIABLES, "INTEGRAL", "DECIMAL"):
        seen.setdefault(pattern, []).append(operand)
    elif pattern.endswith("[]") and type.is_list:
        _collect(pattern[:-2], type.element, type.element, seen)
    elif pattern.startswith("MAP(") and type.kind is Kind.MAP:
        for inner, child in zip(pattern[4:-1].split(", "), type.children, strict=True):
            _collect(inner, child, child, seen)


def _instantiate(pattern: str, bound: dict[str, SqlType]) -> SqlType:
    if pattern.endswith("[]"):
        return types.list_of(_instantiate(pattern[:-2], bound))
    if pattern.startswith("MAP("):
        return types.map_of(*(_instantiate(inner, bound) for inner in pattern[4:-1].split(", ")))
    if pattern in (*_VARIABLES, "INTEGRAL", "DECIMAL"):
        return bound.get(pattern, types.NULL)
    return types.FILE if pattern == "FILE" else SqlType(Kind[pattern])
