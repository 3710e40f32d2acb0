"""Arrays of variants as other types. `variant_casts` says what each cast means."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.kernels.variants import TYPE, Integers
from nunatak.variants import tape
from nunatak.variants.arrays import extract, members, to_json, type_ids
from nunatak.variants.scalars import by_type, scatter, usual_text
from nunatak_sql import arrow, types
from nunatak_sql.errors import DataError
from nunatak_sql.functions import variant_values as ids
from nunatak_sql.functions.coercion import can_cast, try_common_type
from nunatak_sql.functions.constants import is_exact_number
from nunatak_sql.functions.conversion import convert
from nunatak_sql.functions.variant_casts import TYPE_NAMES, type_name
from nunatak_sql.types import Kind, SqlType

_EXACT = pa.decimal256(76, 38)
_DAY = r"[1-9]\d{3}-\d\d-\d\d"
_MOMENT = _DAY + r"[ T]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?Z?"
# Text that Arrow reads as DuckDB does.
_PLAIN = {
    Kind.INTEGER: r"0|-?[1-9]\d{0,8}",
    Kind.BIGINT: r"0|-?[1-9]\d{0,17}",
    Kind.DOUBLE: r"-?(0|[1-9]\d{0,17})(\.\d+)?",
    Kind.DATE: _DAY,
    Kind.TIMESTAMP: _MOMENT,
    Kind.TIMESTAMPTZ: _MOMENT,
}


def to_typed(
    variants: pa.Array, path: tape.Path, target: SqlType, lenient: bool = False
) -> pa.Array:
    """The cast of the values at a path."""
    slow = partial(convert, source=types.VARIANT, target=target, lenient=lenient)
    physical = arrow.physical_type(target)
    if target.is_nested or target.kind in (Kind.JSON, Kind.VARIANT):
        variants = extract(variants, path) if path else variants
        if not target.is_nested:
            return to_json(variants) if target == types.JSON else variants
        try:
            quick = _to_nested(variants, target)
        except DataError:  # the slow path tells which rows are at fault
            quick = None
        return arrow.by_distinct(slow, types.VARIANT, target, variants) if quick is None else quick
    data, nodes = tape.locate(variants, path)
    parts, is_left = [], nodes[:, TYPE] != ids.NULL
    if lenient and target != types.VARCHAR:
        is_left &= nodes[:, TYPE] < ids.OBJECT
    for rows, type, values in by_type(data, nodes):
        if (quick := _by_arrow(values, type, target)) is not None:
            done = rows[tape.is_valid(quick)] if quick.null_count else rows
            parts.append((done, quick.drop_null()))
            is_left[done] = False
        elif lenient and not can_cast(type, target):
            is_left[rows] = False
    if len(rows := np.flatnonzero(is_left)):
        rest = extract(variants.take(rows), path)
        parts.append((rows, arrow.by_distinct(slow, types.VARIANT, target, rest)))
    return scatter(parts, len(variants), physical)


def _by_arrow(values: pa.Array, source: SqlType, target: SqlType) -> pa.Array | None:
    """The cast, where Arrow's means the same. A NULL, or None, is left to the slow path."""
    physical = arrow.physical_type(target)
    try:
        if source == target:
            return values
        if target == types.DOUBLE and source.is_numeric:
            exact = values.cast(pa.string()) if source.kind is Kind.DECIMAL else values
            return exact.cast(physical, safe=False)
        if target == types.FLOAT and (source.is_integer or source.is_floating):
            narrow = values.cast(physical, safe=False)
            return pc.if_else(pc.is_finite(narrow), narrow, None)
        if source.is_floating and target.is_integer and target != types.HUGEINT:
            return pc.round(values, round_mode="half_to_even").cast(physical)
        if is_exact_number(source) and is_exact_number(target):
            is_plain = source.is_integer and pa.types.is_integer(physical)
            return (values if is_plain else values.cast(_EXACT)).cast(physical)
        if target == types.VARCHAR:
            return usual_text(values)
        if source == types.VARCHAR and (pattern := _plain_text(target)):
            plain = pc.if_else(pc.match_substring_regex(values, f"^(?:{pattern})$"), values, None)
            if target.is_timestamp:
                plain = pc.ascii_rtrim(plain, "Z").cast(pa.timestamp("us"))
            return plain.cast(physical)
    except pa.ArrowInvalid:
        pass
    return None


def _plain_text(target: SqlType) -> str | None:
    if target.kind is Kind.DECIMAL and target.precision > target.scale > 0:
        return rf"-?\d{{1,{target.precision - target.scale}}}(\.\d{{1,{target.scale}}})?"
    return _PLAIN.get(target.kind)


def _to_nested(variants: pa.Array, target: SqlType) -> pa.Array | None:
    found = type_ids(variants)
    is_null = found == ids.NULL
    if (
        target.kind is Kind.MAP
        or (found != (ids.ARRAY if target.is_list else ids.OBJECT))[~is_null].any()
    ):
        return None
    offsets, keys, items = members(variants)
    if target.is_list:
        items = to_typed(items, (), target.element)
        nested = pa.ListArray.from_arrays(offsets.astype(np.int32), items, mask=pa.array(is_null))
    else:
        folded = [name.lower() for name in target.names]
        for key in keys.unique().to_pylist():
            if key.lower() in folded and key not in target.names:
                return None
        matches = tape.offsets_of(np.asarray(pc.is_in(keys, pa.array(target.names))))
        if not np.diff(matches[offsets])[~is_null].all():
            return None
        pairs = zip(target.names, target.children, strict=True)
        fields = [to_typed(extract(variants, (name,)), (), type) for name, type in pairs]
        nested = pa.StructArray.from_arrays(fields, target.names, mask=pa.array(is_null))
    return arrow.conform(nested, arrow.physical_type(target))


def type_names(variants: pa.Array, path: tape.Path) -> pa.Array:
    """`variant_typeof` of the values at a path."""
    found = tape.locate(variants, path)[1][:, TYPE]
    parts: list[tuple[Integers, pa.Array]] = []
    for id in np.unique(found).tolist():
        rows = np.flatnonzero(found == id)
        if id <= ids.FALSE:
            names = pa.repeat(("VARIANT_NULL", "BOOL_TRUE", "BOOL_FALSE")[id], len(rows))
        elif type := ids.TYPES.get(id):
            names = pa.repeat(TYPE_NAMES.get(type, str(type)), len(rows))
        else:
            names = _detailed_names(extract(variants.take(rows), path), id)
        parts.append((rows, names))
    return scatter(parts, len(variants), pa.string())


def _detailed_names(variants: pa.Array, id: int) -> pa.Array:
    if id < ids.OBJECT:
        return arrow.by_distinct(
            lambda variant: type_name(ids.decode(variant)), types.VARIANT, types.VARCHAR, variants
        )
    offsets, keys, _ = members(variants)
    if id == ids.ARRAY:
        name, inside = "ARRAY(", pa.array(np.diff(offsets)).cast(pa.string())
    else:
        lists = pa.ListArray.from_arrays(offsets.astype(np.int32), keys)
        name, inside = "OBJECT(", pc.binary_join(lists, ", ")
    return pc.binary_join_element_wise(name, inside, ")", "")


def compare(variants: pa.Array, path: tape.Path, others: pa.Array, other_type: SqlType) -> pa.Array:
    """-1, 0 or 1 for each value at a path against a scalar. Their types must be comparable."""
    data, nodes = tape.locate(variants, path)
    if others.null_count:
        nodes[~tape.is_valid(others), TYPE] = ids.NULL
    if (nodes[:, TYPE] >= ids.OBJECT).any():
        raise _incomparable("an object or an array", other_type)
    parts = []
    for rows, type, values in by_type(data, nodes):
        if (shared := try_common_type([type, other_type])) is None:
            raise _incomparable(f"a value of type {type}", other_type)
        chosen = others if len(rows) == len(others) else others.take(rows)
        a, b = _as(values, type, shared), _as(chosen, other_type, shared)
        above, below = np.asarray(pc.greater(a, b)), np.asarray(pc.less(a, b))
        if shared.is_floating:  # NaN is the largest
            a_is_nan, b_is_nan = np.asarray(a.is_nan()), np.asarray(b.is_nan())
            above, below = above | (a_is_nan & ~b_is_nan), below | (b_is_nan & ~a_is_nan)
        parts.append((rows, pa.array(above.astype(np.int8) - below)))
    return scatter(parts, len(variants), pa.int8())


def _as(values: pa.Array, source: SqlType, target: SqlType) -> pa.Array:
    if is_exact_number(source) and pa.types.is_decimal(arrow.physical_type(target)):
        return values.cast(_EXACT)
    if source == types.BOOLEAN != target:
        return _as(values.cast(pa.int8()), types.TINYINT, target)
    if (quick := _by_arrow(values, source, target)) is not None:
        return quick
    slow = partial(convert, source=source, target=target)
    return arrow.by_distinct(slow, source, target, values)


def _incomparable(held: str, other: SqlType) -> DataError:
    return DataError(
        f"Cannot compare a VARIANT that holds {held} with {other}. "
        f"Use TRY_CAST(... AS {other}) where the types are mixed."
    )
