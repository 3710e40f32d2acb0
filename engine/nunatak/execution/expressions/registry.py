"""Finds how each function runs, in the SCALARS and AGGREGATES of `execution.functions`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nunatak.execution import functions
from nunatak.execution.expressions.aggregation import Aggregation
from nunatak.execution.expressions.implementations import Implementation
from nunatak_sql.functions.discovery import Families
from nunatak_sql.plan.expressions import Expr

_SCALARS: Families[Implementation] = Families(
    functions, lambda family: getattr(family, "SCALARS", {}).items()
)
_AGGREGATES: Families[Callable[[Aggregation], Expr]] = Families(
    functions, lambda family: getattr(family, "AGGREGATES", {}).items()
)


def declared(table: str) -> list[tuple[str, Any]]:
    return [*(_SCALARS if table == "SCALARS" else _AGGREGATES).items()]


def scalar_named(name: str) -> Implementation:
    return _SCALARS.find(name)[0]


def aggregate_named(name: str) -> Callable[[Aggregation], Expr]:
    """An aggregate or a window function."""
    return _AGGREGATES.find(name)[0]
