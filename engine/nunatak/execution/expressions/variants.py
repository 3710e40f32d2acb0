"""Casts of variants, and what keeps their bytes from being taken for their values."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa

from nunatak.execution.expressions.fragments import python
from nunatak.variants.nesting import map_variants
from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.functions.families.variants import path_of
from nunatak_sql.plan.expressions import Cast, Expr, Literal

# These pass variants along without looking at them, or know the encoding.
_NAMES = """
    variant_extract variant_typeof variant_compare to_json is_null is_not_null case coalesce try
    is_not_distinct_from row struct_extract struct_concat struct_update list_value list_extract
    list_slice list_concat flatten list_resize list_select list_where list_zip list_transform
    list_filter list_reduce length cardinality map_keys map_values map_entries count first last
    any_value list first_value last_value nth_value lag lead
"""
_TAKE_VARIANTS = frozenset(_NAMES.split())


def check_call(function: str, args: tuple[Expr, ...]) -> None:
    if function in ("map", "map_extract", "map_extract_value"):
        refuse_variants("A map's key of", [args[function != "map"]])
    elif function not in _TAKE_VARIANTS:
        refuse_variants(f'"{function}" of', args[function.startswith(("arg_min", "arg_max")) :])


def refuse_variants(action: str, exprs: Iterable[Expr]) -> None:
    if any(expr.type.holds_variant for expr in exprs):
        raise NotSupportedError(
            f"{action} a VARIANT is not supported. Cast it first, as in v.a::INTEGER."
        )


def canonical_variants(value: Expr) -> Expr:
    """Variants of the same types and values become identical, whatever their metadata."""

    def run(values: pa.Array) -> pa.Array:
        from nunatak.variants.arrays import canonical

        return map_variants(canonical, values, value.type)

    return python("comparing variants", run, value.type, value)


def split_path(expr: Expr) -> tuple[Expr, tuple[str | int, ...]]:
    """The variant that a path starts from, and the steps, with positions from zero."""
    variant, steps = path_of(expr)
    values = [step.value for step in steps if isinstance(step, Literal)]
    return variant, tuple(step if isinstance(step, str) else step - 1 for step in values)


def lower_variant_cast(cast: Cast) -> Expr:
    value, target, lenient = cast.arg, cast.type, cast.lenient
    if target == types.VARIANT:
        return _to_variant(value, lenient, cast.column)
    if isinstance(value, Cast) and _is_detour(value.arg.type, target):
        return Cast(value.arg, target, lenient)
    variant, path = split_path(value)

    def run(variants: pa.Array) -> pa.Array:
        from nunatak.variants.casts import to_typed

        return to_typed(variants, path, target, lenient)

    name = f"cast of VARIANT to {target}"
    return python(name, run, target, variant if path else value, key=(path, lenient))


def _is_detour(source: types.SqlType, target: types.SqlType) -> bool:
    """Whether going by way of a variant changes nothing."""
    if source.is_numeric and target.is_numeric:
        return True
    return source == target and not source.is_nested and source != types.JSON


def _to_variant(value: Expr, lenient: bool, column: str | None) -> Expr:
    def run(values: pa.Array) -> pa.Array:
        from nunatak.variants.arrays import from_json, from_typed

        is_json = value.type == types.JSON
        try:
            return from_json(values, lenient) if is_json else from_typed(values, value.type)
        except DataError as error:
            if column is None:
                raise
            raise DataError(f'Column "{column}" cannot take this value. {error}') from error

    name = f"cast of {value.type} to VARIANT"
    return python(name, run, types.VARIANT, value, key=(lenient, column))
