"""Coordinate reference systems: their spellings, and which of them may meet.

x is always the longitude or the easting, so systems that differ only in axis order are the same.
"""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

from nunatak_sql.types import NO_CRS, Kind, SqlType

DEFAULT = "OGC:CRS84"
_CODE = re.compile(r"(?i)(?:urn:ogc:def:crs:)?([a-z]\w*):(?:[\d.]*:)?(\w{1,20})|(\d{1,9})")


def spelt(crs: str | int | dict[str, Any]) -> str | None:
    """The `crs` of a type, for an SRID, a name or PROJJSON.

    >>> spelt(3857), spelt({"id": {"authority": "EPSG", "code": 3857}}), spelt("ogc:crs84")
    ('EPSG:3857', 'EPSG:3857', None)
    """
    if isinstance(crs, int):
        return f"EPSG:{crs}" if crs else NO_CRS
    text = json.dumps(crs) if isinstance(crs, dict) else crs.strip()
    if text.startswith("{"):
        text = _identifier(text) or text
    return None if text.upper() == DEFAULT else text


def _identifier(projjson: str) -> str | None:
    try:
        found = json.loads(projjson)["id"]
        return f"{found['authority']}:{found['code']}"
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def canonical(crs: str | None) -> str:
    """One spelling for each code, which PROJ reads.

    >>> canonical(None), canonical("srid:3857"), canonical("urn:ogc:def:crs:EPSG::4326")
    ('EPSG:4326', 'EPSG:3857', 'EPSG:4326')
    """
    text = (DEFAULT if crs is None else spelt(crs)) or DEFAULT
    if crs == NO_CRS:
        return NO_CRS
    if not (found := _CODE.fullmatch(text)) or text.lower().startswith("projjson:"):
        return text
    code = f"{found[1] or 'EPSG'}:{found[2] or found[3]}".upper().replace("SRID:", "EPSG:")
    return {DEFAULT: "EPSG:4326", "EPSG:0": NO_CRS}.get(code, code)


def is_unknown(type: SqlType) -> bool:
    return canonical(type.crs) == NO_CRS


def srid(type: SqlType) -> int:
    """The EPSG code, or 0."""
    authority, _, code = canonical(type.crs).partition(":")
    return int(code) if authority == "EPSG" and code.isdecimal() and len(code) < 10 else 0


def name(type: SqlType) -> str:
    text = DEFAULT if type.crs is None else type.crs
    return text if len(text) <= 80 else f"{text[:77]}..."


@lru_cache(maxsize=256)
def same(left: str | None, right: str | None) -> bool:
    first, second = canonical(left), canonical(right)
    if first == second or NO_CRS in (first, second):
        return first == second
    try:
        from pyproj import CRS

        return bool(CRS(first).equals(CRS(second), ignore_axis_order=True))
    except (ImportError, RuntimeError):  # What cannot be shown to be the same is not.
        return False


@lru_cache(maxsize=256)
def is_projected(crs: str | None) -> bool:
    """Whether it is known to have eastings and northings, which no geography has."""
    if canonical(crs) in (NO_CRS, canonical(None)):
        return False
    try:
        from pyproj import CRS

        return bool(CRS(canonical(crs)).is_projected)
    except (ImportError, RuntimeError):
        return False


def may_relabel(source: SqlType, target: SqlType) -> bool:
    """Whether a cast between spatial types leaves each place where it was."""
    return is_unknown(source) or is_unknown(target) or same(source.crs, target.crs)


def shared_type(left: SqlType, right: SqlType) -> SqlType | None:
    """The type in which two spatial values meet. One with no reference system adapts."""
    for own, other in ((right, left), (left, right)):
        if own.kind is Kind.GEOMETRY and own.crs == NO_CRS:
            return other
    if (left.kind, left.edges) != (right.kind, right.edges) or not may_relabel(left, right):
        return None
    return right if is_unknown(left) else left


def advice(left: SqlType, right: SqlType) -> str | None:
    """What to say where two types do not meet because of their reference systems."""
    while left.is_list and right.is_list:
        left, right = left.element, right.element
    if not (left.is_spatial and right.is_spatial) or may_relabel(left, right):
        return None
    return (
        f"The reference systems {name(left)} and {name(right)} differ. "
        "Convert one with ST_Transform, or relabel it with ST_SetCRS."
    )
