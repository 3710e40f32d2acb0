"""Finds how each function runs, in the SCALARS and AGGREGATES of `execution.functions`."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any

from nunatak.execution import functions
from nunatak.execution.expressions.aggregation import Aggregation
from nunatak.execution.expressions.implementations import Implementation
from nunatak_sql.plan.expressions import Expr


def declared(table: str) -> list[tuple[str, Any]]:
    modules = pkgutil.iter_modules(functions.__path__, f"{functions.__name__}.")
    return [
        entry
        for module in modules
        for entry in getattr(importlib.import_module(module.name), table, {}).items()
    ]


@cache
def scalars() -> dict[str, Implementation]:
    return dict(declared("SCALARS"))


@cache
def aggregates() -> dict[str, Callable[[Aggregation], Expr]]:
    """Aggregates and window functions."""
    return dict(declared("AGGREGATES"))
