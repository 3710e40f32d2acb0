"""DuckDB's rules for which casts exist, which happen unasked, and what type mixed values share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from nunatak_sql import crs, types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.constants import fold_cast
from nunatak_sql.plan.expressions import Call, Cast, Expr, Literal, walk
from nunatak_sql.types import INTEGER_RANGES, MAX_PRECISION, Kind, SqlType

# Among overloads, the one whose casts cost least in total wins.
_TARGET_COST = {
    Kind.BIGINT: 101,
    Kind.INTEGER: 102,
    Kind.HUGEINT: 103,
    Kind.DOUBLE: 104,
    Kind.DECIMAL: 105,
    Kind.TIMESTAMP_NS: 119,
    Kind.TIMESTAMP: 120,
    Kind.TIMESTAMPTZ: 123,
    Kind.TIMESTAMPTZ_NS: 124,
    Kind.VARCHAR: 149,
    Kind.LIST: 160,
    Kind.ARRAY: 160,
    Kind.STRUCT: 160,
    Kind.MAP: 160,
}
_IMPLICIT = {
    Kind.FLOAT: {Kind.DOUBLE},
    Kind.DECIMAL: {Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE},
    Kind.DATE: {Kind.TIMESTAMP, Kind.TIMESTAMP_NS, Kind.TIMESTAMPTZ, Kind.TIMESTAMPTZ_NS},
    Kind.TIMESTAMP: {Kind.TIMESTAMP_NS, Kind.TIMESTAMPTZ, Kind.TIMESTAMPTZ_NS},
    Kind.TIMESTAMP_NS: {Kind.TIMESTAMP, Kind.TIMESTAMPTZ_NS},
    Kind.TIMESTAMPTZ: {Kind.TIMESTAMPTZ_NS},
    Kind.TIMESTAMPTZ_NS: {Kind.TIMESTAMPTZ},
    Kind.VARCHAR: {Kind.JSON},
    Kind.JSON: {Kind.VARCHAR},
    Kind.VARIANT: {Kind.JSON, Kind.VARCHAR},
    Kind.GEOMETRY: {Kind.BLOB},
    Kind.GEOGRAPHY: {Kind.BLOB},
} | {
    source: {Kind.FLOAT, Kind.DOUBLE, Kind.DECIMAL}
    | {kind for kind, (lo, hi) in INTEGER_RANGES.items() if lo <= low and high <= hi}
    for source, (low, high) in INTEGER_RANGES.items()
}
# Where each of two types casts to the other, the later one here is shared.
_PREFERENCE = (
    Kind.VARCHAR,
    Kind.JSON,
    Kind.TIMESTAMP,
    Kind.TIMESTAMP_NS,
    Kind.TIMESTAMPTZ,
    Kind.TIMESTAMPTZ_NS,
)
_SIGNED = (types.SMALLINT, types.INTEGER, types.BIGINT, types.HUGEINT)
_TEXT = (Kind.VARCHAR, Kind.JSON, Kind.VARIANT)
_BYTES = (Kind.BLOB, Kind.GEOMETRY, Kind.GEOGRAPHY)

Operand = Expr | SqlType


def is_bare_text(operand: Operand) -> bool:
    return isinstance(operand, Literal) and operand.untyped and operand.type == types.VARCHAR


def _is_bare_integer_within(operand: Operand, target: SqlType) -> bool:
    if not (isinstance(operand, Literal) and operand.untyped and operand.type.is_integer):
        return False
    low, high = INTEGER_RANGES.get(target.kind, (1, 0))
    return bool(low <= operand.value <= high)


def _type_of(operand: Operand) -> SqlType:
    return operand if isinstance(operand, SqlType) else operand.type


def implicit_cost(operand: Operand, target: SqlType) -> int | None:
    """How far `target` is from the operand's type; None if that cast must be asked for."""
    source = _type_of(operand)
    if source == target:
        return 0
    cost = _TARGET_COST.get(target.kind, 110)
    if source.kind is Kind.NULL:
        return cost
    if is_bare_text(operand):
        return 20
    if _is_bare_integer_within(operand, target):
        return cost - 90
    if source.is_nested and target.is_nested:
        if not _same_shape(source, target):
            return None
        costs = list(map(implicit_cost, source.children, target.children))
        return None if None in costs else max(1, *filter(None, costs), 1)
    if source.is_spatial and target.is_spatial:
        shared = crs.shared_type(source, target)
        return 1 if shared and shared.kind is target.kind else None
    if source.kind is Kind.JSON and target.kind is Kind.VARCHAR:
        return 1
    return cost if target.kind in _IMPLICIT.get(source.kind, ()) else None


def _same_shape(source: SqlType, target: SqlType) -> bool:
    if source.is_list and target.is_list:
        return Kind.LIST in (source.kind, target.kind) or source.length == target.length
    return source.kind is target.kind and len(source.children) == len(target.children)


def as_decimal(type: SqlType) -> SqlType:
    """The narrowest DECIMAL that holds every value of an integer or decimal type."""
    if type.kind is Kind.DECIMAL:
        return type
    return types.decimal(len(str(INTEGER_RANGES[type.kind][1])), 0)


def common_type(operands: Iterable[Operand], context: str = "one expression") -> SqlType:
    """The type shared by the branches of a CASE, the items of a list or the sides of a UNION.

    >>> common_type([types.INTEGER, types.decimal(7, 2)])
    DECIMAL(12,2)
    """
    remaining = iter(operands)
    shared = next(remaining, types.NULL)
    for operand in remaining:
        both = _combine_operands(shared, operand)
        if both is None:
            raise BindError(
                f"Cannot mix values of type {_type_of(shared)} and {_type_of(operand)} "
                f"in {context}. {_remedy(_type_of(shared), _type_of(operand))}"
            )
        shared = both
    return _type_of(shared)


def _remedy(left: SqlType, right: SqlType) -> str:
    return crs.advice(left, right) or "Add an explicit cast."


def try_common_type(operands: Iterable[Operand]) -> SqlType | None:
    try:
        return common_type(operands)
    except BindError:
        return None


def forced_common_type(operands: Iterable[Operand]) -> SqlType:
    """As `common_type`, but text absorbs any other type, as it does in a UNION."""
    operands = list(operands)
    if shared := try_common_type(operands):
        return shared
    known = [type for type in map(_type_of, operands) if type != types.NULL]
    if types.VARCHAR in known:
        return types.VARCHAR
    if known[0].is_nested and all(
        _same_shape(known[0], type) and type.names == known[0].names for type in known
    ):
        columns = zip(*(type.children for type in known), strict=True)
        return replace(known[0], children=tuple(map(forced_common_type, columns)))
    return common_type(operands, "one column")


def _combine_operands(left: Operand, right: Operand) -> Operand | None:
    left_type, right_type = _type_of(left), _type_of(right)
    if Kind.NULL in (left_type.kind, right_type.kind):
        # Having met a NULL, a bare integer no longer adapts.
        other = right if left_type.kind is Kind.NULL else left
        return other if is_bare_text(other) else _type_of(other)
    if is_bare_text(left) and is_bare_text(right):
        return left
    if is_bare_text(left):
        return right_type
    if is_bare_text(right):
        return left_type
    if _is_bare_integer_within(left, right_type):
        return right_type
    if _is_bare_integer_within(right, left_type):
        return left_type
    return _combine(left_type, right_type)


def _combine(left: SqlType, right: SqlType) -> SqlType | None:
    if left == right or right.kind is Kind.NULL:
        return left
    if left.kind is Kind.NULL:
        return right
    if types.VARIANT in (left, right):
        return types.JSON if types.JSON in (left, right) else types.VARIANT
    if left.is_nested and right.is_nested:
        return _combine_nested(left, right)
    if left.is_spatial and right.is_spatial:
        return crs.shared_type(left, right)
    if left.is_numeric and right.is_numeric:
        return _combine_numbers(left, right)
    if types.BOOLEAN in (left, right) and (left.is_integer or right.is_integer):
        return left if left.is_integer else right
    if {left.kind, right.kind} == {Kind.TIMESTAMP_NS, Kind.TIMESTAMPTZ}:
        return types.TIMESTAMPTZ_NS
    targets = [b for a, b in ((left, right), (right, left)) if implicit_cost(a, b) is not None]
    if len(targets) == 2:
        return max(targets, key=lambda target: _PREFERENCE.index(target.kind))
    return targets[0] if targets else None


def _combine_numbers(left: SqlType, right: SqlType) -> SqlType:
    if left.is_floating or right.is_floating:
        return types.DOUBLE if types.DOUBLE in (left, right) else types.FLOAT
    if left.is_integer and right.is_integer:
        return next(
            wider
            for wider in (left, right, *_SIGNED)
            if wider.kind in _IMPLICIT[left.kind] & _IMPLICIT[right.kind]
        )
    first, second = as_decimal(left), as_decimal(right)
    scale = max(first.scale, second.scale)
    digits = max(first.precision - first.scale, second.precision - second.scale)
    if digits + scale > MAX_PRECISION and left.kind is right.kind:
        scale = MAX_PRECISION - digits
    return types.decimal(min(digits + scale, MAX_PRECISION), scale)


def _combine_nested(left: SqlType, right: SqlType) -> SqlType | None:
    if left.kind is Kind.STRUCT and right.kind is Kind.STRUCT:
        return _combine_structs(left, right)
    if not _same_shape(left, right):
        return None
    children = [child for child in map(_combine, left.children, right.children) if child]
    if len(children) < len(left.children):
        return None
    return replace(right if right.kind is Kind.ARRAY else left, children=tuple(children))


def _combine_structs(left: SqlType, right: SqlType) -> SqlType | None:
    if left.is_file or right.is_file:
        origins = {left.origin, right.origin} - {None}
        file = replace(types.FILE, origin=origins.pop() if len(origins) == 1 else None)
        return file if can_cast(left, file) and can_cast(right, file) else None
    names = list(right.names if is_unnamed(left) else left.names)
    children: list[SqlType | None] = list(left.children)
    if is_unnamed(left) or is_unnamed(right):
        if not _same_shape(left, right):
            return None
        children = list(map(_combine, left.children, right.children))
    else:
        positions = {name.lower(): i for i, name in enumerate(left.names)}
        for name, child in zip(right.names, right.children, strict=True):
            if (i := positions.get(name.lower())) is None:
                names.append(name)
                children.append(child)
            else:
                children[i] = _combine(left.children[i], child)
    fields = [(name, child) for name, child in zip(names, children, strict=True) if child]
    return types.struct_of(*fields) if len(fields) == len(names) else None


def unnamed_fields(count: int) -> tuple[str, ...]:
    """The field names of a row value such as `(1, 2)`, whose fields match by position."""
    return tuple(f"v{i + 1}" for i in range(count))


def is_unnamed(struct: SqlType) -> bool:
    return struct.names == unnamed_fields(len(struct.names))


def field_sources(source: SqlType, target: SqlType) -> list[int | None] | None:
    """For each field of the target struct, the source field that fills it; None if no cast."""
    if is_unnamed(source) or is_unnamed(target):
        return list(range(len(source.names))) if _same_shape(source, target) else None
    positions = {name.lower(): i for i, name in enumerate(source.names)}
    found = [positions.get(name.lower()) for name in target.names]
    if target.is_file and not positions.keys() <= set(target.names):
        return None  # a misspelt field would be lost
    return found if any(i is not None for i in found) else None


def comparison_type(operands: Sequence[Operand], equality: bool = True) -> SqlType:
    """The type in which values are compared. For equality, text converts to the other side."""
    shared = try_common_type(operands)
    if shared is None and equality:
        typed = [o for o in operands if _type_of(o).kind not in _TEXT]
        shared = try_common_type(_type_of(operand) for operand in typed)
    if shared is None:
        names = " and ".join(dict.fromkeys(str(_type_of(operand)) for operand in operands))
        remedy = _remedy(_type_of(operands[0]), _type_of(operands[-1]))
        raise BindError(f"Cannot compare values of type {names}. {remedy}")
    if shared.kind is Kind.DECIMAL:
        # Dropping fractional digits could make different values equal.
        return types.decimal(shared.precision, max(_type_of(o).scale for o in operands))
    return shared


def can_cast(source: SqlType, target: SqlType) -> bool:
    if source == target or source.kind in (Kind.NULL, *_TEXT) or target.kind in _TEXT:
        return True
    if source.kind is Kind.STRUCT and target.kind is Kind.STRUCT:
        sources = field_sources(source, target)
        return sources is not None and all(
            i is None or can_cast(source.children[i], child)
            for i, child in zip(sources, target.children, strict=True)
        )
    if source.is_nested or target.is_nested:
        return _same_shape(source, target) and all(map(can_cast, source.children, target.children))
    if all(type.is_numeric or type.kind is Kind.BOOLEAN for type in (source, target)):
        return True
    if source.is_timestamp or source.kind is Kind.DATE:
        to_time = target.kind is Kind.TIME and source.is_timestamp
        return target.is_timestamp or target.kind is Kind.DATE or to_time
    if source.is_spatial and target.is_spatial:
        return crs.may_relabel(source, target)
    kinds = {source.kind, target.kind}
    return kinds <= set(_BYTES) or kinds == {Kind.BLOB, Kind.UUID}


def cast(expr: Expr, target: SqlType, lenient: bool = False) -> Expr:
    """CAST, or TRY_CAST if lenient. A constant is converted at once where that is simple."""
    if expr.type == target:
        return Literal(expr.value, target) if isinstance(expr, Literal) and expr.untyped else expr
    if isinstance(expr, Literal) and (folded := fold_cast(expr, target)) is not None:
        return folded
    if isinstance(expr, Call) and expr.function == "error":
        return replace(expr, type=target)
    if not can_cast(expr.type, target):
        if lenient:
            return Literal(None, target)
        advice = crs.advice(expr.type, target) or ""
        if target.holds_file:
            advice = f"A FILE is made from a struct with some of {', '.join(types.FILE.names)}."
        raise BindError(f"Cannot cast {expr.type} to {target}. {advice}".strip())
    return Cast(expr, target, lenient)


def raises(expr: Expr) -> bool:
    """Whether it calls `error`, and so must run even though its type admits only NULL."""
    return any(isinstance(part, Call) and part.function == "error" for part in walk(expr))


def coerce(expr: Expr, target: SqlType, context: str = "this expression") -> Expr:
    """An implicit cast: an error unless DuckDB would make it unasked."""
    if implicit_cost(expr, target) is None:
        raise BindError(f"Expected {target} in {context}, not {expr.type}. Add an explicit cast.")
    return cast(expr, target)


def unify(exprs: Sequence[Expr], context: str = "one expression") -> tuple[Expr, ...]:
    """The expressions, each cast to their common type."""
    shared = common_type(exprs, context)
    return tuple(cast(expr, shared) for expr in exprs)
