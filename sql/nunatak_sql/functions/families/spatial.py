"""Geometry and geography, under PostGIS's names and DuckDB's. See spatial.md for the rules."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from nunatak_sql import crs, types
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, Function, aggregate, scalar
from nunatak_sql.functions.spatial_binding import bind_constructor, bind_spatial, constant_crs
from nunatak_sql.plan.expressions import Call, Expr, Literal
from nunatak_sql.types import Kind

_TEST = "GEOMETRY -> BOOLEAN"
_RELATION = "GEOMETRY, GEOMETRY -> BOOLEAN"
_NUMBER = "GEOMETRY -> DOUBLE"
_COUNT = "GEOMETRY -> INTEGER"
_SHAPE = "GEOMETRY -> GEOMETRY"
_PART = "GEOMETRY, INTEGER -> GEOMETRY"
_OVERLAY = "GEOMETRY, GEOMETRY -> GEOMETRY"
_TOLERANCE = "GEOMETRY, DOUBLE -> GEOMETRY"
_NOTES = {"same": "", "sphere": " GEOGRAPHY on the sphere.", "refused": " Not for GEOGRAPHY."}


def _function(geography: str, name: str, text: str, *forms: str, aliases: str = "") -> Function:
    bind = partial(bind_spatial, name, forms, geography)
    return scalar(name, text + _NOTES[geography], *forms, aliases=aliases, bind=bind)


def _aggregate(geography: str, name: str, text: str, aliases: str = "") -> Function:
    bind = partial(bind_spatial, name, [_SHAPE], geography)
    return aggregate(name, text + _NOTES[geography], _SHAPE, aliases=aliases, bind=bind)


_both = partial(_function, "same")
_sphere = partial(_function, "sphere")
_plane = partial(_function, "refused")


def _constructor(
    name: str, text: str, parameters: str, aliases: str = "", geography_of: str | None = None
) -> Function:
    kind = Kind.GEOGRAPHY if geography_of else Kind.GEOMETRY
    form = f"{parameters}, ANY? -> {kind.name}"
    return scalar(
        name,
        f"{text} The last argument is a reference system.",
        form,
        aliases=aliases,
        bind=partial(bind_constructor, geography_of or name, form, kind),
        shorthand=geography_of is not None,
    )


def _shape(name: str, arg: Expr) -> Expr:
    return bind_spatial(name, [_SHAPE], "same", (arg,)).args[0]


def _make_point(args: Args) -> Expr:
    return call("st_point" if len(args) == 2 else "st_pointz", *args)


def _described(value: Expr, description: Literal) -> Expr:
    return call("case", call("is_not_null", value), description, Literal(None, description.type))


def _srid(args: Args) -> Expr:
    value = _shape("st_srid", args[0])
    return _described(value, Literal(crs.srid(value.type), types.INTEGER))


def _crs(args: Args) -> Expr:
    value = _shape("st_crs", args[0])
    name = None if crs.is_unknown(value.type) else value.type.crs or crs.DEFAULT
    return _described(value, Literal(name, types.VARCHAR))


def _set_crs(args: Args) -> Expr:
    value = _shape("st_setcrs", args[0])
    return Call("st_setcrs", (value,), replace(value.type, crs=constant_crs("st_setcrs", args[1])))


def _transform(args: Args) -> Expr:
    value = bind_spatial("st_transform", [_SHAPE], "refused", args[:1]).args[0]
    *sources, target = (constant_crs("st_transform", arg) for arg in args[1:3])
    source = sources[0] if sources else value.type.crs
    if not crs.canonical(source) or not crs.canonical(target):
        raise BindError(
            '"st_transform" needs both reference systems. '
            "Give the value one with ST_SetCRS, or call ST_Transform(value, source, target)."
        )
    if advice := crs.advice(value.type, replace(value.type, crs=source)):
        raise BindError(f'The value is not in the source system of "st_transform". {advice}')
    always_xy = cast(args[3], types.BOOLEAN) if args[3:] else Literal(True, types.BOOLEAN)
    if not isinstance(always_xy, Literal):
        raise BindError('The last argument of "st_transform" must be true or false.')
    names = (Literal(crs.canonical(system), types.VARCHAR) for system in (source, target))
    return Call("st_transform", (value, *names, always_xy), replace(value.type, crs=target))


def _dump(args: Args) -> Expr:
    value = _shape("st_dump", args[0])
    part = types.struct_of(("geom", value.type), ("path", types.list_of(types.INTEGER)))
    return Call("st_dump", (value,), types.list_of(part))


def _distance_on_sphere(args: Args) -> Expr:
    shapes = bind_spatial("st_distancesphere", [_OVERLAY], "same", args).args
    return call("st_distance", *(cast(shape, types.GEOGRAPHY) for shape in shapes))


FUNCTIONS = (
    _constructor("st_point", "The point at x and y.", "DOUBLE, DOUBLE"),
    _constructor("st_pointz", "The point at x, y and z.", "DOUBLE, DOUBLE, DOUBLE"),
    scalar(
        "st_makepoint",
        "The point at x, y and perhaps z.",
        "DOUBLE, DOUBLE, DOUBLE? -> GEOMETRY",
        bind=_make_point,
        shorthand=True,
    ),
    _constructor(
        "st_makeenvelope",
        "The rectangle of xmin, ymin, xmax and ymax.",
        "DOUBLE, DOUBLE, DOUBLE, DOUBLE",
    ),
    _constructor(
        "st_geomfromtext",
        "Reads WKT.",
        "VARCHAR",
        "st_geometryfromtext st_geomfromewkt st_geomfromhexwkb",
    ),
    _constructor("st_geomfromwkb", "Reads WKB.", "BLOB", "st_geomfromewkb"),
    _constructor("st_geomfromgeojson", "Reads a GeoJSON geometry.", "VARCHAR"),
    _constructor(
        "st_geogpoint", "The point at a longitude and a latitude.", "DOUBLE, DOUBLE", "", "st_point"
    ),
    _constructor(
        "st_geogfromtext", "Reads WKT.", "VARCHAR", "st_geographyfromtext", "st_geomfromtext"
    ),
    _constructor("st_geogfromwkb", "Reads WKB.", "BLOB", "", "st_geomfromwkb"),
    _both("st_makeline", "The line through the points of both.", _OVERLAY),
    _both("st_makepolygon", "The polygon inside a closed line.", _SHAPE),
    _both("st_collect", "Both as one multi-geometry or collection.", _OVERLAY),
    _both("st_astext", "As WKT.", "GEOMETRY -> VARCHAR", aliases="st_aswkt"),
    _both("st_asbinary", "As WKB.", "GEOMETRY -> BLOB", aliases="st_aswkb"),
    _both("st_asgeojson", "As a GeoJSON geometry.", "GEOMETRY -> JSON"),
    scalar(
        "st_srid",
        "The EPSG code of the reference system, or 0.",
        _COUNT,
        bind=_srid,
        shorthand=True,
    ),
    scalar(
        "st_crs", "The reference system, or NULL.", "GEOMETRY -> VARCHAR", bind=_crs, shorthand=True
    ),
    scalar(
        "st_setcrs",
        "The same coordinates, labelled with another reference system.",
        "GEOMETRY, ANY -> GEOMETRY",
        aliases="st_setsrid",
        bind=_set_crs,
    ),
    scalar(
        "st_transform",
        "Converts to a reference system, or from one to another. x is the longitude unless the "
        "last argument is false." + _NOTES["refused"],
        "GEOMETRY, ANY -> GEOMETRY",
        "GEOMETRY, ANY, ANY, BOOLEAN? -> GEOMETRY",
        bind=_transform,
    ),
    _both("st_x", "A point's x.", _NUMBER),
    _both("st_y", "A point's y.", _NUMBER),
    _both("st_z", "A point's z, or NULL.", _NUMBER),
    _both("st_m", "A point's measure, or NULL.", _NUMBER),
    _plane("st_xmin", "The least x.", _NUMBER),
    _plane("st_ymin", "The least y.", _NUMBER),
    _plane("st_xmax", "The greatest x.", _NUMBER),
    _plane("st_ymax", "The greatest y.", _NUMBER),
    _both(
        "st_geometrytype",
        "`POINT`, `POLYGON` and so on.",
        "GEOMETRY -> VARCHAR",
        aliases="geometrytype",
    ),
    _both("st_dimension", "0 for points, 1 for lines and 2 for polygons.", _COUNT),
    _both("st_npoints", "The number of vertices.", _COUNT, aliases="st_numpoints"),
    _both("st_numgeometries", "The number of parts.", _COUNT, aliases="st_ngeometries"),
    _both(
        "st_numinteriorrings", "A polygon's number of holes.", _COUNT, aliases="st_ninteriorrings"
    ),
    scalar(
        "st_dump",
        "Its points, lines and polygons, each with its place.",
        "GEOMETRY -> STRUCT(geom GEOMETRY, path INTEGER[])[]",
        bind=_dump,
    ),
    _both("st_geometryn", "The n-th part, from 1.", _PART),
    _both("st_pointn", "A line's n-th vertex, from 1, or from its end if negative.", _PART),
    _both("st_interiorringn", "A polygon's n-th hole, from 1.", _PART),
    _both("st_startpoint", "A line's first vertex.", _SHAPE),
    _both("st_endpoint", "A line's last vertex.", _SHAPE),
    _both("st_exteriorring", "A polygon's outer ring.", _SHAPE),
    _both("st_isempty", "Whether it has no points.", _TEST),
    _both("st_hasz", "Whether it has z coordinates.", _TEST),
    _both("st_hasm", "Whether it has measures.", _TEST),
    _both("st_isclosed", "Whether a line ends where it starts.", _TEST),
    _plane("st_issimple", "Whether it does not cross itself.", _TEST),
    _plane("st_isring", "Whether a line is closed and simple.", _TEST),
    _plane("st_isvalid", "Whether it follows the OGC's rules.", _TEST),
    _plane("st_isvalidreason", "Why it is not valid.", "GEOMETRY -> VARCHAR"),
    _plane("st_makevalid", "A valid geometry with the same vertices.", _SHAPE),
    _sphere("st_intersects", "Whether they share a point.", _RELATION),
    _sphere("st_disjoint", "Whether they share no point.", _RELATION),
    _sphere(
        "st_contains", "Whether the first covers the second, and their interiors meet.", _RELATION
    ),
    _sphere("st_within", "Whether the second contains the first.", _RELATION),
    _sphere("st_covers", "Whether no point of the second is outside the first.", _RELATION),
    _sphere("st_coveredby", "Whether the second covers the first.", _RELATION),
    _sphere("st_touches", "Whether they meet, but their interiors do not.", _RELATION),
    _sphere("st_equals", "Whether they are the same set of points.", _RELATION),
    _plane("st_containsproperly", "Whether the second is in the first's interior.", _RELATION),
    _plane("st_crosses", "Whether their interiors meet in fewer dimensions.", _RELATION),
    _plane("st_overlaps", "Whether they share a part, and each has a part of its own.", _RELATION),
    _plane("st_intersects_extent", "Whether their boxes meet: the operator `&&`.", _RELATION),
    _plane("st_relate", "Their DE-9IM matrix.", "GEOMETRY, GEOMETRY -> VARCHAR"),
    _sphere(
        "st_dwithin",
        "Whether they are at most the distance apart.",
        "GEOMETRY, GEOMETRY, DOUBLE -> BOOLEAN",
    ),
    _sphere(
        "st_distance", "The least distance: the operator `<->`.", "GEOMETRY, GEOMETRY -> DOUBLE"
    ),
    scalar(
        "st_distancesphere",
        "The least distance in metres, between longitudes and latitudes.",
        "GEOMETRY, GEOMETRY -> DOUBLE",
        bind=_distance_on_sphere,
        shorthand=True,
    ),
    _sphere("st_length", "The length of its lines.", _NUMBER),
    _sphere("st_perimeter", "The length of its polygons' rings.", _NUMBER),
    _sphere("st_area", "The area of its polygons.", _NUMBER),
    _sphere("st_centroid", "The centre of mass.", _SHAPE),
    _plane(
        "st_buffer",
        "All within the distance, with 8 or the given number of segments to a quarter circle.",
        "GEOMETRY, DOUBLE, INTEGER? -> GEOMETRY",
    ),
    _plane("st_envelope", "The bounding box.", _SHAPE),
    _plane("st_expand", "The bounding box, grown by the distance.", _TOLERANCE),
    _plane("st_convexhull", "The convex hull.", _SHAPE),
    _plane("st_pointonsurface", "A point that is sure to lie on it.", _SHAPE),
    _both("st_boundary", "A polygon's rings, or a line's ends.", _SHAPE),
    _plane("st_simplify", "With fewer vertices, by Douglas and Peucker.", _TOLERANCE),
    _plane("st_simplifypreservetopology", "As `st_simplify`, staying valid.", _TOLERANCE),
    _plane("st_reduceprecision", "Snapped to a grid of the size.", _TOLERANCE),
    _plane("st_linemerge", "With lines joined where they meet.", _SHAPE),
    _plane("st_lineinterpolatepoint", "The point at a fraction of a line.", _TOLERANCE),
    _plane("st_shortestline", "The shortest line from the first to the second.", _OVERLAY),
    _plane("st_closestpoint", "The point of the first that is nearest the second.", _OVERLAY),
    _both("st_reverse", "With its vertices in the opposite order.", _SHAPE),
    _both("st_normalize", "With its parts and vertices in a standard order.", _SHAPE),
    _both("st_force2d", "Without z and measures.", _SHAPE),
    _plane("st_flipcoordinates", "With x and y exchanged.", _SHAPE),
    _sphere("st_intersection", "What both cover.", _OVERLAY),
    _sphere("st_difference", "What only the first covers.", _OVERLAY),
    _sphere("st_symdifference", "What just one covers.", _OVERLAY),
    _sphere("st_union", "What either covers.", _OVERLAY),
    _aggregate("sphere", "st_union_agg", "What any covers. Also `st_union` of one argument."),
    _aggregate("same", "st_collect_agg", "All as one. Also `st_collect` of one argument."),
    _aggregate(
        "same", "st_makeline_agg", "The line through all. Also `st_makeline` of one argument."
    ),
    _aggregate("refused", "st_extent", "The box around all.", "st_extent_agg st_envelope_agg"),
)
