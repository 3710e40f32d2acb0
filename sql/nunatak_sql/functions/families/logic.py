"""Comparisons, boolean logic and conditionals."""

from __future__ import annotations

from functools import partial
from itertools import islice

from nunatak_sql import types
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions.coercion import cast, common_type, comparison_type, is_unnamed, unify
from nunatak_sql.functions.comparisons import narrow_comparison
from nunatak_sql.functions.signature import Args, Function, scalar
from nunatak_sql.plan.expressions import Call, Expr, Literal, is_volatile, predicate, walk

_MAX_REPEATED_NODES = 50


def _comparable(args: Args, equality: bool) -> Args:
    shared = comparison_type(args, equality)
    if shared.holds_variant:
        raise NotSupportedError(
            f"Comparing values of type {shared} is not supported here. Cast the VARIANT first."
        )
    return tuple(cast(arg, types.INTEGER if shared == types.NULL else shared) for arg in args)


def _has_variant(args: Args) -> bool:
    return any(arg.type.kind is types.Kind.VARIANT for arg in args)


def _compare(operator: str, args: Args) -> Expr:
    if _has_variant(args):
        from nunatak_sql.functions.families.variants import comparison

        return comparison(operator, args)
    equality = operator not in ("<", "<=", ">", ">=")
    return narrow_comparison(predicate(operator, *_comparable(args, equality)))


def _comparison(operator: str, description: str, aliases: str = "") -> Function:
    bind = partial(_compare, operator)
    return scalar(operator, description, "T, T -> BOOLEAN", aliases=aliases, bind=bind)


def _connective(name: str, description: str, form: str) -> Function:
    def bind(args: Args) -> Expr:
        return predicate(name, *(cast(arg, types.BOOLEAN) for arg in args))

    return scalar(name, description, form, bind=bind)


def _in(args: Args) -> Expr:
    return _compare("=" if len(args) == 2 else "in", args)


def _between(args: Args) -> Expr:
    is_variant = _has_variant(args) and not is_volatile(args[0])
    value, low, high = args if is_variant else _comparable(args, equality=False)
    is_large = any(islice(walk(value), _MAX_REPEATED_NODES, None))
    if (is_large and not is_variant) or is_volatile(value):
        return predicate("between", value, low, high)
    return predicate("and", _compare(">=", (value, low)), _compare("<=", (value, high)))


def _case(args: Args) -> Expr:
    if len(args) % 2 == 0:
        args = (*args, Literal(None, types.NULL))
    type = common_type([args[-1], *args[1::2]], "a CASE expression")
    targets = [types.BOOLEAN, type] * (len(args) // 2) + [type]
    return Call("case", tuple(map(cast, args, targets)), type)


def _coalesce(args: Args) -> Expr:
    args = unify(args, "COALESCE")
    return Call("coalesce", args, args[0].type) if len(args) > 1 else args[0]


def _nullif(args: Args) -> Expr:
    value = cast(args[0], args[0].type)
    return Call("nullif", (value, _comparable(args, equality=True)[1]), value.type)


def _typeof(value: Expr) -> Expr:
    return Literal(_type_text(value.type), types.VARCHAR)


def _type_text(type: types.SqlType) -> str:
    """As DuckDB prints it, which quotes NULL and gives the fields of a row value no names."""
    if type == types.NULL:
        return '"NULL"'
    if type.is_file:
        return str(type)
    inner = list(map(_type_text, type.children))
    if type.is_list:
        return f"{inner[0]}[{type.length or ''}]"
    if type.names and not is_unnamed(type):
        pairs = zip(type.names, inner, strict=True)
        inner = [f"{types.quote_name(name)} {text}" for name, text in pairs]
    return f"{type.kind.name}({', '.join(inner)})" if inner else str(type)


FUNCTIONS = (
    _comparison("=", "Equal.", "=="),
    _comparison("<>", "Not equal.", "!="),
    _comparison("<", "Less than."),
    _comparison("<=", "Less than or equal."),
    _comparison(">", "Greater than."),
    _comparison(">=", "Greater than or equal."),
    _comparison("is_distinct_from", "Not equal, with NULL as an ordinary value."),
    _comparison("is_not_distinct_from", "Equal, with NULL as an ordinary value."),
    _connective("and", "True if all are true.", "BOOLEAN, BOOLEAN, BOOLEAN... -> BOOLEAN"),
    _connective("or", "True if any is true.", "BOOLEAN, BOOLEAN, BOOLEAN... -> BOOLEAN"),
    _connective("not", "The opposite truth value.", "BOOLEAN -> BOOLEAN"),
    scalar("is_null", "Whether the value is NULL.", "ANY -> BOOLEAN"),
    scalar("is_not_null", "Whether the value is not NULL.", "ANY -> BOOLEAN"),
    scalar("in", "Whether the first equals any other.", "T, T, T... -> BOOLEAN", bind=_in),
    scalar("between", "Whether it lies in a closed range.", "T, T, T -> BOOLEAN", bind=_between),
    scalar("case", "The result of the first true condition.", "BOOLEAN, T, T... -> T", bind=_case),
    scalar("if", "One of two values.", "BOOLEAN, T, T -> T", bind=_case, shorthand=True),
    scalar("coalesce", "The first value that is not NULL.", "T, T... -> T", bind=_coalesce),
    scalar("ifnull", "The first, or else the second.", "T, T -> T", bind=_coalesce, shorthand=True),
    scalar(
        "nullif", "The first value, or NULL if it equals the second.", "T, T -> T", bind=_nullif
    ),
    scalar("greatest", "The largest value, ignoring NULLs.", "T, T... -> T"),
    scalar("least", "The smallest value, ignoring NULLs.", "T, T... -> T"),
    scalar("error", "Raises an error with this message.", "VARCHAR -> NULL"),
    scalar("typeof", "The name of the value's type.", "ANY -> VARCHAR", expand=_typeof),
)
