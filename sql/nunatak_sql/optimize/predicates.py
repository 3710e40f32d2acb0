"""What a condition implies."""

from collections.abc import Iterable, Set

from nunatak_sql.functions.constants import fits, is_exact_number, type_range
from nunatak_sql.functions.ranges import arithmetic_bounds
from nunatak_sql.optimize.facts import Facts
from nunatak_sql.plan.expressions import (
    COMPARISONS,
    FALSE,
    Call,
    Cast,
    Column,
    Expr,
    Literal,
    all_of,
    any_of,
    columns_in,
    conjuncts,
    disjuncts,
    substitute,
    walk,
)
from nunatak_sql.plan.nodes import Node
from nunatak_sql.types import BOOLEAN, Kind

UNKNOWN = Literal(None, BOOLEAN)

_STRICT = COMPARISONS | {"+", "-", "*", "/", "//", "%", "negate", "abs", "not", "starts_with"}
_STRICT_IN_FIRST = frozenset({"in", "like", "ilike", "struct_extract", "substring"})
_TOTAL = COMPARISONS | {
    *("and", "or", "not", "in", "is_null", "is_not_null", "is_distinct_from"),
    *("is_not_distinct_from", "starts_with", "like", "coalesce", "case", "struct_extract"),
}


def cannot_fail(expr: Expr, facts: Facts | None = None, *sources: Node) -> bool:
    """Whether the expression is safe to evaluate on rows that the query would not give it.

    With `facts` about the `sources` of its columns, so is arithmetic that cannot overflow.
    """
    facts = facts or Facts()
    for part in walk(expr):
        if isinstance(part, Call) and part.function not in _TOTAL:
            if part.function == "/" and part.type.is_floating:
                continue
            bounds = arithmetic_bounds(part, [facts.of(arg, *sources) for arg in part.args])
            if not (
                bounds and is_exact_number(part.type) and all(fits(b, part.type) for b in bounds)
            ):
                return False
        if isinstance(part, Cast) and not (part.lenient or _widens(part)):
            return False
    return True


def _widens(cast: Cast) -> bool:
    source, target = cast.arg.type, cast.type
    if is_exact_number(source) and is_exact_number(target):
        return all(fits(end, target) for end in type_range(source))
    return source.is_numeric and target.kind is Kind.DOUBLE


def is_null_when(expr: Expr, nulls: Set[Column]) -> bool:
    """Whether the value is sure to be NULL when all of `nulls` are."""
    match expr:
        case Column():
            return expr in nulls
        case Literal():
            return expr.value is None
        case Cast():
            return is_null_when(expr.arg, nulls)
        case Call(function, args) if function in _STRICT:
            return any(is_null_when(arg, nulls) for arg in args)
        case Call(function, args) if function in _STRICT_IN_FIRST:
            return is_null_when(args[0], nulls)
        case Call("coalesce", args):
            return all(is_null_when(arg, nulls) for arg in args)
        case Call("case", args):
            branches = zip(args[0::2], args[1::2], strict=False)
            taken = [result for test, result in branches if not rejects_nulls(test, nulls)]
            return all(is_null_when(result, nulls) for result in (*taken, args[-1]))
    return False


def rejects_nulls(term: Expr, nulls: Set[Column]) -> bool:
    """Whether the condition cannot be true when all of `nulls` are NULL."""
    match term:
        case Call("and", args):
            return any(rejects_nulls(arg, nulls) for arg in args)
        case Call("or", args):
            return all(rejects_nulls(arg, nulls) for arg in args)
        case Call("is_not_null", (value,)):
            return is_null_when(value, nulls)
    return term == FALSE or is_null_when(term, nulls)


def implied(term: Expr, columns: Set[Column]) -> Expr | None:
    """A weaker condition that reads only `columns` and cannot fail.

    `(a = 1 AND b = 2) OR (a = 3 AND b = 4)` implies `a = 1 OR a = 3`.
    """
    if isinstance(term, Call) and term.function in ("and", "or"):
        parts = [implied(arg, columns) for arg in term.args]
        found = list(dict.fromkeys(part for part in parts if part is not None))
        if term.function == "and":
            return all_of(found) if found else None
        return None if None in parts else any_of(found)
    return term if columns_in(term) <= columns and cannot_fail(term) else None


def factor(term: Expr) -> list[Expr]:
    """The term as conjuncts, with what all branches of an OR share taken out of it."""
    if not (isinstance(term, Call) and term.function == "or"):
        return [term]
    branches = [dict.fromkeys(conjuncts(branch)) for branch in disjuncts(term)]
    shared = [part for part in branches[0] if all(part in branch for branch in branches[1:])]
    if not shared or any(isinstance(p, Call) and p.volatile for p in walk(all_of(shared))):
        return [term]
    rests = [[part for part in branch if part not in shared] for branch in branches]
    return [*shared, any_of(map(all_of, rests))] if all(rests) else shared


def column_equality(term: Expr) -> tuple[Column, Column] | None:
    """The columns of `a = b`, if one can then stand for the other."""
    match term:
        case Call("=", (Column() as a, Column() as b)) if a != b and a.type == b.type:
            return a, b
    return None


def equal_columns(terms: Iterable[Expr]) -> list[list[Column]]:
    """The groups of columns that the terms make equal."""
    groups: dict[Column, list[Column]] = {}
    for a, b in filter(None, map(column_equality, terms)):
        first, second = groups.setdefault(a, [a]), groups.setdefault(b, [b])
        if first is not second:
            first.extend(second)
            groups.update(dict.fromkeys(second, first))
    return list({id(group): group for group in groups.values()}.values())


def transferred(terms: Iterable[Expr], equalities: Iterable[Expr]) -> list[Expr]:
    """Conditions on one column, restated for each column that equals it."""
    groups = {column: group for group in equal_columns(equalities) for column in group}
    found: list[Expr] = []
    for term in terms if groups else ():
        read = columns_in(term)
        if len(read) == 1 and (column := read.pop()) in groups and cannot_fail(term):
            found += [substitute(term, {column: c}) for c in groups[column] if c != column]
    return found
