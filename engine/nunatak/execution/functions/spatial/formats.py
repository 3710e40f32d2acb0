"""WKT, WKB and GeoJSON, in and out, and the casts that use them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.fragments import Context, pc, text
from nunatak.execution.expressions.text_arrays import buffers
from nunatak.execution.functions.spatial.calls import Operation, planar, relabelled, to_arrow
from nunatak.shapes import (
    COLLECTION,
    Shapes,
    Values,
    as_wkt,
    off_the_globe,
    shapely,
)
from nunatak_sql import crs, types
from nunatak_sql.errors import DataError, LimitExceededError
from nunatak_sql.limits import check_limit
from nunatak_sql.plan.expressions import Cast, Expr
from nunatak_sql.types import Kind, SqlType

Parser = Callable[[Values, str], Values]

_MAX_COLLECTIONS = 1000  # GEOS recurses into each
# The member of GeoJSON's first edition, which PostGIS and GDAL still write and GEOS skips.
_GEOJSON_CRS = r'"crs"\s*:\s*\{[^}]*EPSG:(?:[\d.]*:)?(?P<srid>\d{1,9})"'


def _parse_text(texts: Values, on_invalid: str) -> Values:
    """WKT, perhaps after `SRID=n;`, or WKB in hexadecimal."""
    array = pa.array(texts, pa.string())
    _check_nesting(array)
    is_hex = np.asarray(pc.match_substring_regex(array, "^0[01]([0-9a-fA-F]{2})+$"))
    parts = pc.extract_regex(array, r"(?is)^(?:\s*SRID=(?P<srid>\d{1,9});)?(?P<text>.*)")
    # GEOS would stop reading at a NUL.
    wkt = pc.replace_substring(parts.field("text"), "\0", "?").to_numpy(zero_copy_only=False)
    values = np.empty(len(texts), object)
    values[~is_hex] = shapely.from_wkt(wkt[~is_hex], on_invalid=on_invalid)
    srids = _numbers(parts.field("srid"))
    values[srids > 0] = shapely.set_srid(values[srids > 0], srids[srids > 0])
    if is_hex.any():
        values[is_hex] = shapely.from_wkb(_unhexed(array.filter(is_hex)), on_invalid=on_invalid)
    return values


def _unhexed(texts: pa.Array) -> Values:
    """Broken WKB comes out as no bytes, so that GEOS, which checks less, refuses it too."""
    from nunatak.kernels import wkb

    digits, offsets = buffers(texts)
    data = bytes.fromhex(digits[offsets[0] : offsets[-1]].tobytes().decode())
    ends = ((offsets - offsets[0]) // 2).astype(np.int32)
    blobs = pa.Array.from_buffers(pa.binary(), len(texts), [None, *map(pa.py_buffer, (ends, data))])
    checked = pc.if_else(wkb.survey(blobs).kinds == wkb.BROKEN, b"", blobs)
    return np.asarray(checked.to_numpy(zero_copy_only=False))


def _check_nesting(texts: pa.Array) -> None:
    most = pc.max(pc.count_substring(texts, "collection", ignore_case=True)).as_py()
    check_limit(most or 0, _MAX_COLLECTIONS, "collections in one geometry")


def _parse_geojson(texts: Values, on_invalid: str) -> Values:
    array = pa.array(texts, pa.string())
    _check_nesting(array)
    values = shapely.from_geojson(texts, on_invalid=on_invalid)
    srids = _numbers(pc.extract_regex(array, _GEOJSON_CRS).field("srid"))
    named = (srids > 0) & (srids != 4326)  # which is also what no member means
    values[named] = shapely.set_srid(values[named], srids[named])
    return np.asarray(values)


def _numbers(digits: pa.Array) -> Values:
    return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.int32()))


def _parse_wkb(blobs: Values, on_invalid: str) -> Values:
    return np.asarray(shapely.from_wkb(blobs, on_invalid=on_invalid))


def _read(
    parse: Parser,
    format: str,
    lenient: bool,
    type: SqlType,
    given: Values,
    column: Values | None = None,
) -> pa.Array:
    place = _place(column)
    try:
        values = parse(given, "ignore" if lenient else "raise")
    except shapely.errors.GEOSException as error:
        broken = given[shapely.is_missing(parse(given, "ignore"))][0]
        raise DataError(f"{broken[:60]!r}{place} is not valid {format}: {error}") from error
    srids = shapely.get_srid(values)
    for srid in np.unique(srids[srids > 0]).tolist():
        if srid == crs.srid(type):
            continue
        if not lenient:
            raise DataError(
                f"A value{place} has SRID {srid}, but is read as {crs.name(type) or 'no system'}. "
                f"Cast it to {type.kind.name}('EPSG:{srid}'), or give the function that SRID."
            )
        values[srids == srid] = None
    if type.kind is Kind.GEOGRAPHY and lenient:
        values[off_the_globe(values)] = None
    try:
        blobs = to_arrow(values, type)
    except DataError as error:
        raise DataError(f"A value{place} is out of range. {error}") from None
    if (shapely.get_type_id(values) == COLLECTION).any():
        _check_depth(blobs, place)
    return blobs


def _check_depth(blobs: pa.Array, place: str) -> None:
    from nunatak.kernels import wkb

    if (wkb.survey(blobs).kinds == wkb.BROKEN).any():
        raise LimitExceededError(f"A value{place} nests collections over {wkb.DEEPEST} deep.")


def _read_wkb(
    lenient: bool, type: SqlType, given: Shapes, column: Values | None = None
) -> pa.Array:
    """ISO's form is kept as it is, which needs no library. PostGIS's is converted."""
    from nunatak.kernels import wkb

    blobs = given.wkb
    kinds, flags, boxes = wkb.survey(blobs)
    if (broken := (kinds == wkb.BROKEN) | (flags & wkb.DEGENERATE > 0)).any():
        if not lenient:
            shown = blobs.filter(broken)[0].as_py()[:30].hex()
            raise DataError(f"The bytes '{shown}'{_place(column)} are not valid WKB.")
        blobs = pc.if_else(broken, None, blobs)
    is_off = type.kind is Kind.GEOGRAPHY and wkb.off_the_globe(flags, boxes).any()
    if not is_off and not (flags & wkb.EXTENDED).any():
        return blobs
    return _read(_parse_wkb, "WKB", lenient, type, blobs.to_numpy(zero_copy_only=False), column)


def _place(column: Values | None) -> str:
    return "" if column is None else f' for column "{column[0]}"'


def lower_spatial_cast(context: Context, cast: Cast) -> Expr:
    """Between a spatial type and another, text or bytes."""
    source, target = cast.arg.type, cast.type
    if source.is_spatial and target.kind is Kind.VARCHAR:
        operation = FORMATS["st_astext"]
    elif source.kind is Kind.VARCHAR:
        operation = Operation(partial(_read, _parse_text, "WKT", cast.lenient), typed=True)
    elif source == types.BLOB or (source.kind, target.kind) == (Kind.GEOMETRY, Kind.GEOGRAPHY):
        operation = Operation(partial(_read_wkb, cast.lenient), typed=True)
    else:
        return relabelled(context, cast.arg, target)
    name = f"{'try_' * cast.lenient}cast of {source.kind.name} to {target.kind.name}"
    column = [] if cast.column is None else [text(cast.column)]
    return operation.lower(context, name, target, [cast.arg, *column])


FORMATS = {
    "st_geomfromtext": Operation(partial(_read, _parse_text, "WKT", False), typed=True),
    "st_geomfromwkb": Operation(partial(_read_wkb, False), typed=True),
    "st_geomfromgeojson": Operation(partial(_read, _parse_geojson, "GeoJSON", False), typed=True),
    "st_astext": Operation(as_wkt),
    "st_asgeojson": Operation(planar("to_geojson")),
}
