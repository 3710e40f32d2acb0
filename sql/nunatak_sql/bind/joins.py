"""Joins of two bound inputs: ON, USING, NATURAL and ASOF."""

from collections.abc import Sequence

from nunatak_sql import types
from nunatak_sql.bind.asof import AsOfJoin
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.scope import Field, Rows, Scope
from nunatak_sql.errors import BindError, ColumnNotFoundError, NotSupportedError, suggestion
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import (
    TRUE,
    Call,
    Expr,
    all_of,
)
from nunatak_sql.plan.nodes import Join, JoinKind, Node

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
    if kind in ("SEMI", "ANTI"):
        scope = left.scope
    if method != "ASOF":
        return Rows(_join(kind, left.plan, right.plan, condition, lateral), scope)
    nearest = AsOfJoin(left.plan, right.plan, condition)
    plan = nearest.around(_join(kind, nearest.left, nearest.right, nearest.condition, lateral))
    return Rows(plan, scope.reading(nearest.twins))


def _join(kind: str, left: Node, right: Node, condition: Expr, lateral: bool) -> Node:
    if kind == "RIGHT":
        return Join(JoinKind.LEFT, right, left, condition)
    return Join(JoinKind[kind], left, right, condition, lateral)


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
