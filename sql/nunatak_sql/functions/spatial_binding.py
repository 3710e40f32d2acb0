"""Typing the calls of spatial functions, whose types carry a reference system."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from nunatak_sql import crs, types
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.coercion import cast, is_bare_text
from nunatak_sql.functions.signature import Args, match_forms, no_such_form
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import NO_CRS, Kind, SqlType

UNREFERENCED = SqlType(Kind.GEOMETRY, crs=NO_CRS)


def cast_target(value: Expr, type: SqlType) -> SqlType:
    """A cast to plain GEOMETRY keeps the value's reference system, or that of `SRID=n;` text."""
    if type.crs != NO_CRS:
        return type
    if value.type.is_spatial:
        return replace(type, crs=value.type.crs)
    text = value.value if isinstance(value, Literal) and value.type == types.VARCHAR else None
    found = re.match(r"(?i)\s*SRID=([0-9]{1,9});", text or "")
    return replace(type, crs=crs.spelt(int(found[1]))) if found else type


def bind_spatial(name: str, forms: Sequence[str], geography: str, args: Args) -> Call:
    """In `forms`, GEOMETRY stands for the one spatial type that the arguments share.

    `geography` says how that kind is treated: "same" where edges do not matter, "sphere" where
    they are followed, and "refused".
    """
    form = next((form for form in forms if _takes(form, args)), None)
    if form is None:
        raise no_such_form(name, forms, args)
    parameters, _, result = form.partition(" -> ")
    places = [i for i, p in enumerate(parameters.split(", ")[: len(args)]) if p == "GEOMETRY"]
    shared = _shared_type(name, [_own_type(args[i]) for i in places])
    if shared.kind is Kind.GEOGRAPHY:
        _check_geography(name, shared, geography)
    try:
        converted, type = match_forms(
            name, [f"{parameters.replace('GEOMETRY', 'ANY')} -> {result}"], args
        )
    except BindError:
        raise no_such_form(name, forms, args) from None
    # A change of spelling alone needs no cast, which would hide a column from the scan.
    converted = tuple(
        cast(arg, shared) if i in places and arg.type.kind is not shared.kind else arg
        for i, arg in enumerate(converted)
    )
    return Call(name, converted, shared if type.kind is Kind.GEOMETRY else type)


def _own_type(arg: Expr) -> SqlType:
    return arg.type if arg.type.is_spatial else cast_target(arg, UNREFERENCED)


def _takes(form: str, args: Args) -> bool:
    parameters = form.partition(" -> ")[0].split(", ")
    if not sum(not p.endswith("?") for p in parameters) <= len(args) <= len(parameters):
        return False
    return all(
        arg.type.is_spatial or arg.type == types.NULL or is_bare_text(arg)
        for parameter, arg in zip(parameters, args, strict=False)
        if parameter == "GEOMETRY"
    )


def _shared_type(name: str, given: Sequence[SqlType]) -> SqlType:
    shared = UNREFERENCED
    for type in given:
        if (both := crs.shared_type(shared, type)) is None:
            remedy = crs.advice(shared, type) or "Cast one to the type of the other."
            raise BindError(f'"{name}" cannot mix {shared} and {type}. {remedy}')
        shared = both
    return shared


def _check_geography(name: str, type: SqlType, treatment: str) -> None:
    if treatment == "refused":
        raise NotSupportedError(
            f'"{name}" is not supported for GEOGRAPHY. To compute on the plane, cast to GEOMETRY '
            "and project with ST_Transform."
        )
    if treatment == "sphere" and crs.is_projected(type.crs):
        raise BindError(f'"{name}" needs longitudes and latitudes, but {type} is projected.')
    if treatment == "sphere" and type.edges:
        raise NotSupportedError(
            f'"{name}" follows only spherical edges, not {type.edges}. '
            "Cast to GEOGRAPHY to compute on the sphere."
        )


def constant_crs(name: str, arg: Expr) -> str | None:
    """The reference system that an argument names, as a type spells it."""
    if isinstance(arg, Literal) and type(arg.value) in (str, int):
        return crs.spelt(arg.value)
    raise BindError(
        f'The reference system of "{name}" is part of the type, so it must be a constant: '
        "an SRID such as 3857, or text such as 'EPSG:3857'."
    )


def bind_constructor(name: str, form: str, kind: Kind, args: Args) -> Expr:
    """`form` ends in an optional reference system, which goes into the type."""
    count = form.count(",")
    plain = f"{form.rpartition(',')[0]} -> BLOB"
    type = UNREFERENCED if kind is Kind.GEOMETRY else types.GEOGRAPHY
    if len(args) > count:
        type = replace(type, crs=constant_crs(name, args[count]))
    elif name == "st_geomfromtext":
        type = cast_target(args[0], type)
    return Call(name, match_forms(name, [plain], args[:count])[0], type)
