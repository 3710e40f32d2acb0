"""Making DataFusion's equality and order DuckDB's.

Arrow orders floats by their bits, so a NaN with its sign bit set (which 0/0 gives) comes first and
differs from other NaNs, and it orders intervals field by field, so 31 days are less than a month.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from nunatak.execution.expressions.flat_lists import canonical
from nunatak.execution.expressions.fragments import Context, arrow_cast, python, sql
from nunatak.execution.expressions.intervals import carried, normalise
from nunatak_sql import types
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.plan.expressions import Expr, Literal, SortKey, columns_in, is_volatile
from nunatak_sql.types import Kind, SqlType


def may_be_nan(context: Context, expr: Expr) -> bool:
    return expr.type.is_floating and context.facts(expr).upper is None


def is_finite(context: Context, expr: Expr) -> bool:
    known = context.facts(expr)
    return all(end is not None and math.isfinite(end) for end in (known.lower, known.upper))


def comparable(context: Context, expr: Expr) -> Expr:
    """The value as an operand of a comparison, which already takes -0.0 for 0.0."""
    if expr.type.holds_variant:
        from nunatak.execution.expressions.variants import canonical_variants

        expr = canonical_variants(expr)
    if isinstance(expr, Literal) and not (expr.type.is_nested or expr.type == types.INTERVAL):
        return expr
    if may_be_nan(context, expr):
        return sql("nanvl({0}, {1})", expr.type, expr, Literal(math.nan, expr.type))
    if expr.type.kind is Kind.INTERVAL:
        return python("comparing intervals", normalise, expr.type, expr)
    if expr.type.is_nested and _has_several_spellings(expr.type):
        return python("comparing nested floats and intervals", canonical, expr.type, expr)
    return expr


def grouping_key(context: Context, expr: Expr) -> Expr:
    key = comparable(context, expr)
    if expr.type.is_floating:
        known = context.facts(expr)
        if (known.lower or 0) <= 0 <= (known.upper or 0):
            return sql("({0} + {1})", expr.type, key, Literal(0.0, expr.type))  # -0.0 + 0.0 is 0.0
    # A bare number would be read as a column's position.
    return arrow_cast(key, key.type) if isinstance(key, Literal) else key


def deciding_keys(keys: Sequence[SortKey]) -> list[SortKey]:
    """The keys without repeats and constants, on which DataFusion fails. One is always left."""
    found: dict[Expr, SortKey] = {}
    for key in keys:
        if columns_in(key.expr) or is_volatile(key.expr):
            found.setdefault(key.expr, key)
    return list(found.values() or keys[:1])


def check_order(keys: Sequence[SortKey]) -> None:
    if any(key.expr.type.holds_variant for key in keys):
        raise NotSupportedError(
            "Ordering by a VARIANT is not supported. Cast it first, as in v.a::INTEGER."
        )


def order_term(context: Context, key: SortKey) -> Expr:
    check_order([key])
    direction = "DESC" if key.descending else "ASC"
    nulls = "FIRST" if key.nulls_first else "LAST"
    value = grouping_key(context, key.expr)
    if value.type.is_nested and key.nulls_first != key.descending:
        # Arrow places the NULLs inside a value as it does a NULL value; in DuckDB they are largest.
        inner = "FIRST" if key.descending else "LAST"
        outer = "DESC" if key.nulls_first else "ASC"
        return sql(
            f"({{0}} IS NULL) {outer}, {{1}} {direction} NULLS {inner}", value.type, value, value
        )
    return sql(f"{{0}} {direction} NULLS {nulls}", value.type, value)


def is_plain(type: SqlType) -> bool:
    """Whether DataFusion's list functions compare its values as DuckDB does."""
    return not (type.is_nested or type == types.NULL or _has_several_spellings(type))


def _has_several_spellings(type: SqlType) -> bool:
    if type.is_nested:
        return any(map(_has_several_spellings, type.children))
    return type.is_floating or type.kind is Kind.INTERVAL


def rank(value: Any) -> Any:
    """A Python sort key that orders the values of any one type as DuckDB does."""
    if value is None:
        return (2,)
    if isinstance(value, float) and math.isnan(value):
        return (1,)
    if type(value) is tuple:
        return 0, tuple(map(rank, value))
    return 0, carried(value) if isinstance(value, tuple) else value
