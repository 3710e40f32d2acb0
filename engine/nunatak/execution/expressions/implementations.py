"""Ways to say how a scalar function runs, best first.

An implementation is any function from a context and a call to an expression of the call's type,
made of other calls and of `fragments`. These cover the common shapes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from nunatak.execution.expressions.fragments import Context, by_row, python, shared, typed
from nunatak_sql.functions.coercion import cast
from nunatak_sql.plan.expressions import Call, Expr
from nunatak_sql.types import Kind

Implementation = Callable[[Context, Call], Expr]


def native(pattern: str) -> Implementation:
    """DataFusion SQL, as for `fragments.sql`. Its result is cast to the call's type."""
    return lambda _, call: typed(pattern, call.type, *call.args)


def rewrite(build: Callable[..., Expr]) -> Implementation:
    """An expression of the arguments, which may use each of them several times."""
    return lambda _, call: shared(
        lambda *args: cast(build(*args), call.type), call.type, *call.args
    )


def vectorised(function: Callable[..., pa.Array]) -> Implementation:
    """A Python function from Arrow arrays to an Arrow array."""
    return lambda _, call: python(call.function, function, call.type, *call.args)


def rowwise(function: Callable[..., Any]) -> Implementation:
    """A Python function of single values, none of them NULL."""
    return lambda _, call: by_row(call.function, function, call.type, *call.args)


def by_kind(default: Implementation, **special: Implementation) -> Implementation:
    """Chooses by the first argument's type: `by_kind(native(...), BLOB=vectorised(...))`."""
    choices = {Kind[name]: implementation for name, implementation in special.items()}
    return lambda context, call: choices.get(call.args[0].type.kind, default)(context, call)
