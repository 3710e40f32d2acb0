"""Casts of the values that are written to a column, whose errors name it."""

from dataclasses import replace

from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast, field_sources
from nunatak_sql.plan.expressions import Call, Cast, Expr, Literal, transform
from nunatak_sql.types import FILE, JSON, VARCHAR, Kind, SqlType, list_of

_SPATIAL_PARSERS = ("st_geomfromtext", "st_geomfromwkb", "st_geomfromgeojson")


def convert(expr: Expr, type: SqlType, column: str) -> Expr:
    if isinstance(expr, Literal) and expr.value is None:
        return Literal(None, type)
    if expr.type.holds_file:
        expr = cast(expr, _detached(expr.type, type))
    if type.is_spatial:
        expr = naming_column(expr, column)
    elif type.is_vector and not expr.type.is_nested and expr.type.kind is not Kind.VARCHAR:
        expr = _cast_for(column, expr, list_of(type.element), names_column=expr.type == JSON)
    names_column = type.is_spatial or type.holds_variant or _has_vectors(type)
    return _cast_for(column, expr, type, names_column)


def _detached(source: SqlType, target: SqlType) -> SqlType:
    """A FILE that is stored as another type leaves its table, so its URI must become absolute."""
    if source.is_file and target.is_file:
        return source
    if source.is_file or not target.holds_file or source.kind is not target.kind:
        return source.with_files(FILE)
    fills = field_sources(source, target) if source.kind is Kind.STRUCT else range(2)
    goals = dict(zip(fills or (), target.children, strict=False))
    children = (_detached(child, goals.get(i, child)) for i, child in enumerate(source.children))
    return replace(source, children=tuple(children))


def _cast_for(column: str, expr: Expr, type: SqlType, names_column: bool) -> Expr:
    try:
        value = cast(expr, type)
    except BindError as error:
        raise BindError(f'Column "{column}" cannot take this value. {error}') from None
    is_checked = value is not expr and isinstance(value, Cast) and names_column
    return Cast(expr, type, column=column) if is_checked else value


def naming_column(expr: Expr, column: str) -> Expr:
    """Give the functions that parse geometries the column's name, for their errors."""

    def named(part: Expr) -> Expr:
        if isinstance(part, Call) and part.function in _SPATIAL_PARSERS and len(part.args) == 1:
            return part.with_children((*part.args, Literal(column, VARCHAR)))
        return part

    return transform(expr, named)


def _has_vectors(type: SqlType) -> bool:
    return type.is_vector or any(map(_has_vectors, type.children))
