"""Fold constants, and bring conditions into the forms that the other rules look for."""

import operator
from collections.abc import Callable, Mapping, Sequence

from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.comparisons import narrow_comparison
from nunatak_sql.functions.constants import fits
from nunatak_sql.optimize.predicates import factor
from nunatak_sql.plan.expressions import (
    COMPARISONS,
    FALSE,
    MIRRORED,
    NEGATED,
    TRUE,
    Call,
    Cast,
    Column,
    Expr,
    Lambda,
    Literal,
    all_of,
    any_of,
    conjuncts,
    disjuncts,
    map_children,
    predicate,
    transform,
    walk,
)
from nunatak_sql.plan.nodes import Filter, Join, Node, transform_plan
from nunatak_sql.types import BOOLEAN, Kind

Evaluate = Callable[[Sequence[Expr]], Sequence[Literal]]

_COMPARE = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def simplify(plan: Node, evaluate: Evaluate) -> Node:
    """Simplify every expression. Constants in conditions are evaluated, so that they can prune."""
    constants: dict[Expr, None] = {}

    def tidy(node: Node) -> Node:
        node = node.map_expressions(simplified)
        if isinstance(node, Filter | Join):
            _find_constants(node.condition, constants)
        return node

    plan = transform_plan(plan, tidy)
    if not constants:
        return plan
    try:
        values = dict(zip(constants, evaluate(list(constants)), strict=True))
    except DataError:
        return plan  # the error is the user's only if a row reaches that expression

    def fold(expr: Expr) -> Expr:
        return values.get(expr) or _simplify_one(map_children(expr, fold))

    return transform_plan(
        plan, lambda node: node.map_expressions(fold) if isinstance(node, Filter | Join) else node
    )


def _find_constants(expr: Expr, found: dict[Expr, None]) -> bool:
    """Add the largest constant parts to `found`, unless the whole is one: then return True."""
    if isinstance(expr, Column | Lambda):
        return False
    children = expr.children
    constant = [_find_constants(child, found) for child in children]
    varies = isinstance(expr, Call) and (expr.volatile or expr.function == "error")
    if all(constant) and not varies and (expr.type != BOOLEAN or not children):
        return True
    for child, is_constant in zip(children, constant, strict=True):
        if is_constant and not isinstance(child, Literal):
            found[child] = None
    return False


def simplified(expr: Expr) -> Expr:
    return expr if isinstance(expr, Column | Literal) else transform(expr, _simplify_one)


def restated(exprs: Sequence[Expr], definitions: Mapping[Column, Expr]) -> list[Expr]:
    """Each expression with the definitions written out, and simplified.

    A part that they share is done once and stays shared. Conditions that have come down a chain of
    projections consist almost wholly of such parts.
    """
    written = {column: simplified(expr) for column, expr in definitions.items()}
    done: dict[int, Expr] = {}

    def restate(expr: Expr) -> Expr:
        if isinstance(expr, Column):
            return written.get(expr, expr)
        if id(expr) not in done:
            done[id(expr)] = _simplify_one(map_children(expr, restate))
        return done[id(expr)]

    return list(map(restate, exprs))


def filter_terms(condition: Expr) -> list[Expr]:
    """The conjuncts of a simplified condition, where NULL is as good as FALSE."""
    terms = [part for term in conjuncts(condition) for part in factor(term) if part != TRUE]
    return [FALSE] if any(isinstance(term, Literal) for term in terms) else terms


def _simplify_one(expr: Expr) -> Expr:
    expr = narrow_comparison(expr)
    match expr:
        case Cast(Literal() as value, type, lenient):
            folded = cast(value, type, lenient)
            return expr if isinstance(folded, Cast) else folded
        case Call("and"):
            terms = _without_repeats(conjuncts(expr))
            return FALSE if FALSE in terms else all_of(terms)
        case Call("or"):
            terms = _without_repeats([term for term in disjuncts(expr) if term != FALSE])
            return TRUE if TRUE in terms else any_of(_as_in_lists(terms))
        case Call("not", (operand,)):
            return _negated(operand)
        case Call("is_null" | "is_not_null" as test, (Literal() as value,)) if _is_plain(value):
            return Literal((value.value is None) == (test == "is_null"), BOOLEAN)
        case Call(function, (Literal() as a, b)) if function in COMPARISONS:
            if not isinstance(b, Literal):
                return predicate(MIRRORED[function], b, a)
            if a.value is None or b.value is None:
                return Literal(None, BOOLEAN)
            if _is_plain(a):
                return Literal(_COMPARE[function](a.value, b.value), BOOLEAN)
        case Call(function, (Literal(int(x)), Literal(int(y)))) if function in _ARITHMETIC:
            return _integer_result(expr, _ARITHMETIC[function](x, y))
        case Call("in", (Literal() as value, *items)) if _is_plain(value):
            return _simplify_one(any_of(_simplify_one(predicate("=", value, i)) for i in items))
        case Call("case", (Literal() as test, result, *rest)):
            if test.value:
                return result
            return rest[0] if len(rest) == 1 else _simplify_one(expr.with_children(tuple(rest)))
    return expr


def _integer_result(call: Expr, value: int) -> Expr:
    exact = call.type.is_integer and all(arg.type.is_integer for arg in call.children)
    return Literal(value, call.type) if exact and fits(value, call.type) else call


def _is_plain(value: Literal) -> bool:
    """Whether Python compares such values as SQL does."""
    type = value.type
    return not (type.is_floating or type.is_nested or type.kind is Kind.INTERVAL)


def _without_repeats(terms: list[Expr]) -> list[Expr]:
    unique = list(dict.fromkeys(terms))
    if len(unique) < len(terms) and any(
        isinstance(part, Call) and part.volatile for term in unique for part in walk(term)
    ):
        return terms
    return unique


def _negated(expr: Expr) -> Expr:
    match expr:
        case Literal():
            return expr if expr.value is None else Literal(not expr.value, BOOLEAN)
        case Call("not", (operand,)):
            return operand
        case Call("and", args):
            return any_of(map(_negated, args))
        case Call("or", args):
            return all_of(map(_negated, args))
        case Call(function, args) if function in NEGATED:
            return predicate(NEGATED[function], *args)
    return predicate("not", expr)


def _as_in_lists(terms: list[Expr]) -> list[Expr]:
    """Gather `a = 1 OR a = 2` into `a IN (1, 2)`."""
    lists: dict[Column, list[Expr]] = {}
    rest: list[Expr] = []
    for term in terms:
        match term:
            case Call("=" | "in", (Column() as column, *items)) if all(
                isinstance(item, Literal) and _is_plain(item) for item in items
            ):
                lists.setdefault(column, []).extend(items)
            case _:
                rest.append(term)
    tests = [predicate("in" if len(v) > 1 else "=", c, *v) for c, v in lists.items()]
    return [*tests, *rest]
