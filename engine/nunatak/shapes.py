"""A column of WKB as shapely's or spherely's objects, and back."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from nunatak.extras import require
from nunatak_sql.errors import DataError

Values = npt.NDArray[Any]
POINT, LINE, RING, POLYGON, MULTIPOINT, MULTILINE, MULTIPOLYGON, COLLECTION = range(8)  # shapely's
_WORTH_SHARING = 64  # bytes in a value, from which finding repeats costs less than decoding them
_ALL_DIGITS = 330  # GEOS then writes the fewest that read back the same


class _Library:
    """A library of the extra, imported when it is first used."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(require(self._module, "spatial"), name)


shapely: Any = _Library("shapely")
spherely: Any = _Library("spherely")
pyproj: Any = _Library("pyproj")


class Shapes:
    """Values that are not NULL. One alone stands for a constant, and broadcasts.

    GEOS builds its indexes lazily and without a lock, so no two threads may share an instance.
    """

    def __init__(self, wkb: pa.Array) -> None:
        self.wkb = wkb

    @classmethod
    def of(cls, values: Values) -> Shapes:
        return cls(to_wkb(values))

    def __len__(self) -> int:
        return len(self.wkb)

    @cached_property
    def _distinct(self) -> tuple[Values, Values | slice]:
        """Each different value decoded, and which each row has. A join repeats its polygons."""
        from nunatak.kernels.wkb import BROKEN, survey

        wkb, rows = self.wkb, slice(None)
        if len(wkb) > 1 and wkb.nbytes > _WORTH_SHARING * len(wkb):
            coded = wkb.dictionary_encode(null_encoding="encode")
            wkb, rows = coded.dictionary, coded.indices.to_numpy()
        # GEOS would take trailing bytes, and recurse without end into collections.
        if (survey(wkb).kinds == BROKEN).any():
            raise DataError("A geometry is not valid WKB.")
        try:
            return shapely.from_wkb(wkb.to_numpy(zero_copy_only=False)), rows
        except shapely.errors.GEOSException as error:
            raise DataError(f"A geometry is not valid WKB: {error}") from error

    def bounds(self) -> Values:
        """xmin, ymin, xmax and ymax, read from the bytes unless one of them is odd."""
        from nunatak.kernels import wkb

        kinds, flags, boxes = wkb.survey(self.wkb)
        is_odd = (kinds == wkb.BROKEN) | (flags & (wkb.DEGENERATE | wkb.NOT_FINITE) > 0)
        return np.asarray(shapely.bounds(self.plane)) if is_odd.any() else boxes

    def flat_points(self) -> tuple[Values, Values] | None:
        """x and y, if all are points that have just those. Objects cost far more to make."""
        from nunatak.kernels import wkb

        kinds, flags, boxes = wkb.survey(self.wkb)
        if (kinds != wkb.POINT).any() or flags.any() or np.isnan(boxes[:, 0]).any():
            return None
        return boxes[:, 0], boxes[:, 1]

    @property
    def distinct_count(self) -> int:
        return len(self._distinct[0])

    @cached_property
    def plane(self) -> Values:
        values, rows = self._distinct
        return values[rows]

    @cached_property
    def prepared(self) -> Values:
        """As `plane`, indexed for many tests."""
        shapely.prepare(self._distinct[0])
        return self.plane

    @cached_property
    def sphere(self) -> Values:
        values, rows = self._distinct
        check_degrees(values)
        _check_edges(values)
        # S2 refuses an edge of no length, which changes no shape.
        values = shapely.force_2d(values)
        lines = shapely.get_dimensions(values) > 0
        values[lines] = shapely.remove_repeated_points(values[lines])
        try:
            decoded: Values = spherely.from_wkb(shapely.to_wkb(values, flavor="iso"))
        except RuntimeError as error:
            raise DataError(f"A geography is not valid on the sphere: {error}") from error
        return decoded[rows]


def leaves(values: Values, least: int = COLLECTION) -> tuple[Values, Values]:
    """The parts, however deep, of the kinds from `least` up, and the row of each."""
    rows = np.arange(len(values))
    while (nested := shapely.get_type_id(values) >= least).any():
        parts, owners = shapely.get_parts(values[nested], return_index=True)
        values = np.concatenate([values[~nested], parts])
        rows = np.concatenate([rows[~nested], rows[nested][owners]])
    return values, rows


def outlines(values: Values) -> tuple[Values, Values]:
    """Every point, line and ring, and the row of each."""
    parts, rows = leaves(values, MULTIPOINT)
    rings, owners = shapely.get_rings(parts, return_index=True)
    kept = shapely.get_type_id(parts) != POLYGON
    return np.concatenate([parts[kept], rings]), np.concatenate([rows[kept], rows[owners]])


def on_unit_sphere(degrees: Values) -> Values:
    longitude, latitude = np.radians(degrees).T
    across = np.cos(latitude)
    return np.stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)], 1)


def _check_edges(values: Values) -> None:
    west, south, east, north = shapely.bounds(values).T
    wide = values[np.maximum(east - west, north - south) > 179]
    degrees, owners = shapely.get_coordinates(outlines(wide)[0], return_index=True)
    vertices = on_unit_sphere(degrees)
    is_opposite = abs(vertices[:-1] + vertices[1:]).max(axis=1) < 1e-12
    if len(at := np.flatnonzero(is_opposite & (np.diff(owners) == 0))):
        start, end = (f"({x:g} {y:g})" for x, y in degrees[at[0] : at[0] + 2])
        raise DataError(
            f"A geography's edge from {start} to {end} joins opposite points of the globe, so it "
            "has no shortest way. Add a vertex between them."
        )


def off_the_globe(values: Values) -> Values:
    degrees, rows = shapely.get_coordinates(values, return_index=True)
    is_off = ~(abs(degrees) <= (180, 90)).all(axis=1)  # or NaN
    return np.bincount(rows[is_off], minlength=len(values)) > 0


def check_degrees(values: Values) -> None:
    if (outside := off_the_globe(values)).any():
        raise DataError(
            "A geography has longitudes from -180 to 180 and then latitudes from -90 to 90, "
            f"unlike {values[outside][0].wkt[:80]}."
        )


def to_wkb(values: Values) -> pa.Array:
    return pa.array(shapely.to_wkb(values, flavor="iso", byte_order=1), pa.binary())


def from_sphere(values: Values) -> Values:
    return np.asarray(shapely.from_wkb(spherely.to_wkb(values)))


def require_types(values: Values, allowed: tuple[int, ...], what: str) -> Values:
    if (wrong := ~np.isin(shapely.get_type_id(values), allowed)).any():
        raise ValueError(f"it takes {what}, not a {values[wrong][0].geom_type.upper()}.")
    return values


def only_where(kept: Values, values: Values) -> Values:
    return np.where(kept, values, np.array(None))


def as_wkt(shapes: Shapes) -> pa.Array:
    import pyarrow.compute as pc

    if not (axes := shapes.flat_points()):
        return _wkt_by_geos(shapes)
    x, y = (pa.array(axis).cast(pa.string()) for axis in axes)
    texts = pc.binary_join_element_wise("POINT (", x, " ", y, ")", "")
    # Arrow and GEOS write the same digits, but differ on when to use an exponent.
    sizes = np.abs(axes)
    is_plain = ((sizes >= 1e-3) & (sizes < 1e9)) | ((sizes == 0) & ~np.signbit(axes))
    if (rest := ~is_plain.all(axis=0)).any():
        texts = pc.replace_with_mask(texts, rest, _wkt_by_geos(Shapes(shapes.wkb.filter(rest))))
    return texts


def _wkt_by_geos(shapes: Shapes) -> pa.Array:
    import pyarrow.compute as pc

    texts = pa.array(shapely.to_wkt(shapes.plane, rounding_precision=_ALL_DIGITS), pa.string())
    if not np.isin(shapely.get_type_id(shapes.plane), (MULTIPOINT, COLLECTION)).any():
        return texts
    # As in DuckDB and PostGIS, the points of a MULTIPOINT have no brackets of their own. Beside an
    # empty one, GEOS could not read that back.
    bare = pc.replace_substring_regex(texts, r"(\(|, )\(([-+.e\d ]+)\)", r"\1\2")
    return pc.if_else(pc.match_substring_regex(texts, r"(\(|, )EMPTY|NaN|Inf"), texts, bare)
