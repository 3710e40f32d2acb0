"""Joins of two bound inputs: ON, USING, NATURAL and ASOF."""

from collections.abc import Sequence

from nunatak_sql import types
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.plans import columns_within
from nunatak_sql.bind.scope import Field, Rows, Scope
from nunatak_sql.errors import BindError, ColumnNotFoundError, NotSupportedError, suggestion
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call, resolve_window
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import (
    COMPARISONS,
    MIRRORED,
    NEGATED,
    TRUE,
    Call,
    Column,
    Expr,
    SortKey,
    WindowCall,
    all_of,
    conjuncts,
    predicate,
)
from nunatak_sql.plan.nodes import Join, JoinKind, Node, Window

Pair = tuple[Field, Field]


def joined(node: Syntax, left: Rows, right: Rows, lateral: bool, outer: Context) -> Rows:
    kind, method, on, using, *_ = parts(node, "kind", "method", "on", "using", "this", "expression")
    if method == "POSITIONAL":
        raise NotSupportedError("POSITIONAL JOIN is not supported, since rows have no order.")
    if lateral and (kind in ("RIGHT", "FULL") or method == "ASOF"):
        raise BindError("The right side of a RIGHT, FULL or ASOF join cannot read the left side.")
    if method == "NATURAL":
        using = _shared_names(left.scope, right.scope)
    scope = left.scope.beside(right.scope)
    condition: Expr = TRUE
    if on:
        condition = cast(outer.inner(scope, "a join's condition").bind(on), types.BOOLEAN)
    elif using:
        names = {name.lower(): name for name in using}.values()
        pairs = [(_side(left, name, "left"), _side(right, name, "right")) for name in names]
        tests = ["="] * (len(pairs) - 1) + [">=" if method == "ASOF" else "="]
        condition = all_of(call(t, a.expr, b.expr) for t, (a, b) in zip(tests, pairs, strict=True))
        _merge(scope, pairs, kind)
    right_plan = right.plan
    if method == "ASOF":
        right_plan, condition = _nearest(left.plan, right_plan, condition)
    if kind == "RIGHT":
        return Rows(Join(JoinKind.LEFT, right_plan, left.plan, condition), scope)
    plan = Join(JoinKind[kind], left.plan, right_plan, condition, lateral)
    return Rows(plan, left.scope if kind in ("SEMI", "ANTI") else scope)


def _shared_names(left: Scope, right: Scope) -> list[str]:
    on_right = {each.name.lower() for each in right.star}
    shared = [each.name for each in left.star if each.name.lower() in on_right]
    if not shared:
        raise BindError("The two sides of the NATURAL join have no column name in common.")
    return shared


def _side(rows: Rows, name: str, side: str) -> Field:
    found = rows.scope.find(name)
    if found is None:
        hint = suggestion(name, (each.name for each in rows.scope.star))
        raise ColumnNotFoundError(f'The {side} side of the join has no column "{name}".{hint}')
    return found


def _merge(scope: Scope, pairs: Sequence[Pair], kind: str) -> None:
    """Make one column of each pair. It stands where the left one stood."""
    for left, right in pairs:
        value = right.expr if kind == "RIGHT" else left.expr
        # A column that an earlier FULL join merged goes on taking the widest type.
        if kind == "FULL" or isinstance(value, Call):
            value = call("coalesce", left.expr, right.expr)
        scope.merged[left] = scope.merged[right] = Field(left.name, value)
    dropped = {right for _, right in pairs}
    scope.star = [scope.standing_for(each) for each in scope.star if each not in dropped]


def _nearest(left: Node, right: Node, condition: Expr) -> tuple[Node, Expr]:
    """ASOF as an ordinary join: a right row matches until the next one of its group would."""
    terms = [
        _oriented(term, set(left.columns), set(right.columns)) for term in conjuncts(condition)
    ]
    ranges = [term for term in terms if term.function in ("<", "<=", ">", ">=")]
    if len(ranges) != 1:
        raise BindError("An ASOF join needs exactly one inequality between its sides.")
    (inequality,) = ranges
    probe, bound = inequality.args
    group = tuple(term.args[1] for term in terms if term is not inequality)
    order = (SortKey(bound, descending=inequality.function in ("<", "<=")),)
    following = Column.new("next", bound.type)
    lead = WindowCall(resolve_window("lead", [bound]), group, order)
    is_nearest = predicate(
        "or",
        predicate("is_null", following),
        predicate(NEGATED[inequality.function], probe, following),
    )
    return Window(right, ((following, lead),)), all_of([*terms, is_nearest])


def _oriented(term: Expr, left: set[Column], right: set[Column]) -> Call:
    """A comparison of the left side with the right, in that order."""
    if isinstance(term, Call) and term.function in {*COMPARISONS, "is_not_distinct_from"} - {"<>"}:
        first, second = map(columns_within, term.args)
        if first.isdisjoint(right) and second.isdisjoint(left) and first and second:
            return term
        if first.isdisjoint(left) and second.isdisjoint(right) and first and second:
            return predicate(MIRRORED.get(term.function, term.function), *reversed(term.args))
    raise NotSupportedError(
        "The condition of an ASOF join can only hold equalities and one inequality "
        "between its two sides."
    )
