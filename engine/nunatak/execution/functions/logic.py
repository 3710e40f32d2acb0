"""Comparisons, boolean logic and conditionals."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from nunatak.execution.expressions.flat_lists import joint_ranks
from nunatak.execution.expressions.fragments import (
    Context,
    Python,
    arrow_cast,
    case,
    condition,
    null,
    python,
    shared,
    sql,
)
from nunatak.execution.expressions.implementations import Implementation, rewrite
from nunatak.execution.expressions.intervals import nulls_of
from nunatak.execution.expressions.ordering import comparable, grouping_key
from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.comparisons import narrow_comparison
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.optimize.check_files import FILE_READ
from nunatak_sql.plan.expressions import (
    TRUE,
    Call,
    Cast,
    Column,
    Expr,
    Literal,
    all_of,
    any_of,
    conjuncts,
    disjuncts,
    is_volatile,
    predicate,
    walk,
)
from nunatak_sql.types import BOOLEAN, JSON, TINYINT, VARCHAR, Kind

_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TESTS = frozenset({"=", "<>", *_ORDER, "and", "or", "not", "in", "is_null", "is_not_null"})
_PARTIAL = frozenset(
    {"strptime", "make_date", "sqrt", "ln", "log", "log2", "log10", "asin", "acos"}
)


def _compare(context: Context, call: Call) -> Expr:
    if (narrowed := narrow_comparison(call)) is not call:
        return narrowed
    left, right = call.args
    if left.type.is_nested:
        if test := _ORDER.get(call.function):
            name = f"{call.function} of nested values"
            return python(name, partial(_order_nested, test), call.type, left, right)
        left, right = arrow_cast(left, left.type), arrow_cast(right, left.type)
    symbol = call.function.replace("_", " ").upper()
    if call.function not in _ORDER and left.type.is_floating and _is_number(right):
        return condition(f"{{0}} {symbol} {{1}}", left, right)  # no NaN equals it
    return condition(f"{{0}} {symbol} {{1}}", comparable(context, left), comparable(context, right))


def _order_nested(test: Callable[..., Any], left: pa.Array, right: pa.Array) -> pa.Array:
    return pa.array(test(*joint_ranks(left, right)), mask=nulls_of(left, right))


def _is_number(expr: Expr) -> bool:
    return isinstance(expr, Literal) and expr.value == expr.value


def _connect(_: Context, call: Call) -> Expr:
    terms = _shielded(call)
    listed: set[Expr] = set()
    if call.function == "or" and not any(
        isinstance(t, Call) and t.function == "not" for t in terms
    ):
        return _chain("OR", terms)  # a union of lists is never empty
    for i, term in enumerate(terms):
        if (value := _listed_value(term)) is None:
            continue
        # The simplifier takes `x IN (1, 2) AND x IN (3, 4)` for false, even where x is NULL.
        if value in listed:
            terms[i] = sql("greatest({0})", term.type, term)
        listed.add(value)
    return _chain(call.function.upper(), terms or [TRUE])


def _shielded(call: Call) -> list[Expr]:
    """The terms of AND or OR. Those that bad values make fail skip the rows that others decide.

    People write `x > 0 AND ln(x) < 2`, and DataFusion computes both sides for every row.
    """
    is_and = call.function == "and"
    terms, join = (conjuncts(call), all_of) if is_and else (disjuncts(call), any_of)
    safe: list[Expr] = []
    fragile: list[Expr] = []
    for term in terms:
        (fragile if any(map(_rejects_values, walk(term))) else safe).append(term)
    guards = [term for term in safe if not is_volatile(term)] if fragile else []
    if not guards:
        return terms
    is_open = condition("{0} IS NOT FALSE" if is_and else "{0} IS NOT TRUE", join(guards))
    return [*safe, case(is_open, join(fragile), null(BOOLEAN))]


def _rejects_values(expr: Expr) -> bool:
    if isinstance(expr, Cast):
        return not expr.lenient and expr.arg.type in (VARCHAR, JSON) and expr.type != VARCHAR
    return isinstance(expr, Call) and (expr.function in _PARTIAL or expr.function == FILE_READ)


def _listed_value(term: Expr) -> Expr | None:
    """The value that a term looks up in what DataFusion will see as a list."""
    match term:
        case Call("in", (value, *_)) | Call("or", (Call("=" | "in", (value, *_)), *_)):
            return value
        case Call("not", (inner,)):
            return _listed_value(inner)
    return None


def _chain(word: str, terms: Sequence[Expr]) -> Expr:
    """Balanced, since DataFusion recurses over a chain."""
    if len(terms) == 1:
        return terms[0]
    middle = len(terms) // 2
    halves = _chain(word, terms[:middle]), _chain(word, terms[middle:])
    return condition(f"{{0}} {word} {{1}}", *halves)


def _in(context: Context, call: Call) -> Expr:
    if (narrowed := narrow_comparison(call)) is not call:
        return narrowed
    value, *items = call.args
    constants = [item for item in items if isinstance(item, Literal) and item.value is not None]
    if value.type.is_nested or value.type.kind is Kind.INTERVAL or not constants:
        return shared(lambda v: any_of(predicate("=", v, i) for i in items), call.type, value)
    if others := [item for item in items if not isinstance(item, Literal) or item.value is None]:
        # The simplifier merges lists without regard for the NULLs in them.
        def either(v: Expr) -> Expr:
            tests = [predicate("=", v, other) for other in others]
            return any_of([predicate("in", v, *constants), *tests])

        return shared(either, call.type, value)
    if value.type.is_floating:
        constants = [Literal(item.value + 0.0, item.type) for item in constants]
    listed = sql("{all}", value.type, *constants)
    return condition("{0} IN ({1})", grouping_key(context, value), listed)


def _cannot_fail(expr: Expr) -> bool:
    return isinstance(expr, Column | Literal) or (
        isinstance(expr, Call) and expr.function in _TESTS and all(map(_cannot_fail, expr.args))
    )


def _case(_: Context, call: Call) -> Expr:
    if call.type == BOOLEAN and not all(map(_cannot_fail, call.args[1:])):
        # DataFusion turns a CASE of truth values into ANDs and ORs, which compute every branch.
        last = len(call.args) - 1
        numbered = (
            arrow_cast(arg, TINYINT) if i % 2 or i == last else arg
            for i, arg in enumerate(call.args)
        )
        return arrow_cast(case(*numbered), BOOLEAN)
    args = [arrow_cast(arg, arg.type) if arg.type.is_nested else arg for arg in call.args]
    branches = " ".join(f"WHEN {{{i}}} THEN {{{i + 1}}}" for i in range(0, len(args) - 1, 2))
    otherwise = "" if call.args[-1] == null(call.type) else f" ELSE {{{len(args) - 1}}}"
    return sql(f"CASE {branches}{otherwise} END", call.type, *args)


def _coalesce(context: Context, call: Call) -> Expr:
    first, *rest = call.args
    if not rest or not context.facts(first).may_be_null:
        return first
    if isinstance(first, Call) and first.function == "coalesce":
        return Call("coalesce", (*first.args, *rest), call.type)
    # DataFusion's own would write each argument twice.
    if all(isinstance(arg, Column | Literal) for arg in call.args[:-1]):
        pairs = [(predicate("is_not_null", arg), arg) for arg in call.args[:-1]]
        return case(*(part for pair in pairs for part in pair), call.args[-1])
    middle = len(call.args) // 2
    head, tail = (Call("coalesce", a, call.type) for a in (call.args[:middle], call.args[middle:]))
    return shared(lambda v: case(predicate("is_not_null", v), v, tail), call.type, head)


def _nullif(_: Context, call: Call) -> Expr:
    value, other = call.args
    if value.type.is_integer and isinstance(other, Literal) and other.type == value.type:
        return sql("nullif({0}, {1})", call.type, value, other)  # it reads the value once

    def build(v: Expr) -> Expr:
        return case(predicate("=", cast(v, other.type), other), null(call.type), v)

    return shared(build, call.type, value)


def _extreme(function: str, context: Context, call: Call) -> Expr:
    if call.type.is_nested or call.type.kind is Kind.INTERVAL:
        beats = ">=" if function == "greatest" else "<="

        def better(a: Expr, b: Expr) -> Expr:
            return case(any_of([predicate("is_null", b), predicate(beats, a, b)]), a, b)

        best, *others = call.args
        for other in others:
            best = shared(better, call.type, best, other)
        return best
    return sql(f"{function}({{all}})", call.type, *(comparable(context, a) for a in call.args))


def _raise(messages: pa.Array) -> pa.Array:
    if messages.null_count < len(messages):
        raise DataError(messages.drop_null()[0].as_py())
    return pa.nulls(len(messages))


SCALARS: dict[str, Implementation] = {
    **dict.fromkeys(("=", "<>", *_ORDER, "is_distinct_from", "is_not_distinct_from"), _compare),
    "and": _connect,
    "or": _connect,
    "not": lambda _, call: condition("NOT {0}", *call.args),
    "is_null": lambda _, call: condition("{0} IS NULL", *call.args),
    "is_not_null": lambda _, call: condition("{0} IS NOT NULL", *call.args),
    "in": _in,
    "between": rewrite(
        lambda v, low, high: bound("and", bound(">=", v, low), bound("<=", v, high))
    ),
    "case": _case,
    "coalesce": _coalesce,
    "nullif": _nullif,
    "greatest": partial(_extreme, "greatest"),
    "least": partial(_extreme, "least"),
    "error": lambda _, call: Python(call.args, call.type, None, _raise, None, volatile=True),
}
