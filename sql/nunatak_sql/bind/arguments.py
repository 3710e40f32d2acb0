"""Pieces that several kinds of call share."""

from collections.abc import Sequence

from sqlglot import exp

from nunatak_sql.bind.context import Context
from nunatak_sql.bind.plans import settled
from nunatak_sql.errors import BindError
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import Expr, SortKey


def arguments(call: Syntax, *clauses: str) -> list[Syntax]:
    """A call's arguments, `x` first for `x.f()`. Clauses other than those named are refused."""
    receiver, args, *_ = parts(call, "receiver", "expressions", "this", "schema", *clauses)
    return [receiver, *args] if receiver else list(args)


def split_named(
    function: str, args: Sequence[Syntax], known: Sequence[str] = ()
) -> tuple[list[Syntax], dict[str, Syntax]]:
    named = {a.this.lower(): a.expression for a in args if isinstance(a, exp.Kwarg)}
    for name in named:
        if name not in known:
            raise BindError(f'"{function}" has no parameter named "{name}".')
    return [arg for arg in args if not isinstance(arg, exp.Kwarg)], named


def sort_key(ordered: Syntax, expr: Expr) -> SortKey:
    _, direction, nulls = parts(ordered, "this", "direction", "nulls")
    return SortKey(settled(expr), direction == "DESC", nulls == "FIRST")


def sort_keys(order: Sequence[Syntax] | None, context: Context) -> tuple[SortKey, ...]:
    return tuple(sort_key(ordered, context.bind(ordered.this)) for ordered in order or ())
