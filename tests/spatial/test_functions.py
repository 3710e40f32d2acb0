"""The ST_ functions, against shapely, DuckDB's spatial extension and PROJ's geodesics."""

import json
import math
import sys

import numpy as np
import pyarrow as pa
import pyproj
import pytest
import shapely

import nunatak
from nunatak_tpcds import duck as offline

ROWS = 240
SPHERE = pyproj.Geod(a=6_371_010, b=6_371_010)
EMPTIES = ["POINT EMPTY", "LINESTRING EMPTY", "POLYGON EMPTY", "GEOMETRYCOLLECTION EMPTY"]
RELATIONS = {
    **{name: name for name in ("intersects", "disjoint", "contains", "within", "covers")},
    **{name: name for name in ("touches", "crosses", "overlaps", "equals")},
    "coveredby": "covered_by",
    "containsproperly": "contains_properly",
}


def random_shapes(seed, count=ROWS):
    """Valid shapes on a small grid, so that many touch or coincide."""
    random = np.random.default_rng(seed)

    def shape():
        points = np.unique(random.integers(0, 7, (5, 2)), axis=0)
        random.shuffle(points)
        x, y = points[0]
        return [
            shapely.Point(x, y),
            shapely.LineString(points[:3]),
            shapely.MultiPoint(points),
            shapely.MultiPoint(points).convex_hull,
            shapely.box(x, y, x + 3, y + 3) - shapely.box(x + 1, y + 1, x + 2, y + 2),
            shapely.box(x, y, x + 1, y + 1) | shapely.box(x + 2, y, x + 3, y + 2),
            shapely.MultiLineString([points[:2], points[-2:] + 0.5]),
        ][random.integers(7)]

    return np.array([shape() for _ in range(count)])


def frame(**columns):
    rows = len(next(iter(columns.values())))
    blobs = {name: pa.array(shapely.to_wkb(s), pa.binary()) for name, s in columns.items()}
    return pa.table({"id": np.arange(rows), **blobs})


def load(con, type="GEOMETRY", **columns):
    con.register("blobs", frame(**columns))
    casts = ", ".join(f"{name}::{type} AS {name}" for name in columns)
    con.register("t", con.sql(f"SELECT id, {casts} FROM blobs"))


def columns_of(con, expressions, parameters=None):
    table = con.sql(f"SELECT {', '.join(expressions)} FROM t ORDER BY id", parameters)
    return dict(zip(expressions, (column.to_pylist() for column in table.columns), strict=True))


def row(con, expressions, parameters=None):
    return [column[0].as_py() for column in con.sql(f"SELECT {expressions}", parameters).columns]


@pytest.fixture(scope="module")
def spatial_duck():
    with offline.connect(("spatial",), threads=1) as connection:
        connection.register("blobs", frame(a=random_shapes(1), b=random_shapes(2)))
        connection.sql(
            "CREATE TABLE t AS SELECT id, ST_GeomFromWKB(a) a, ST_GeomFromWKB(b) b FROM blobs"
        )
        yield connection


def test_values_are_duckdbs(con, spatial_duck):
    load(con, a=random_shapes(1), b=random_shapes(2))
    of_one = """area length perimeter xmin ymin xmax ymax npoints numgeometries dimension isempty
        isvalid issimple isring hasz hasm astext aswkb"""
    expressions = [
        *(f"st_{name}(a)" for name in of_one.split()),
        *(f"st_{name}(a, b)" for name in (*RELATIONS, "intersects_extent")),
        # DuckDB gives 0 between some polygons that are apart.
        *("st_distance(a, st_centroid(b))", "st_distance(a, st_boundary(st_buffer(b, 1)))"),
        *(
            "a && b",
            "st_dwithin(a, st_centroid(b), 1.26)",
            "a::VARCHAR",
            "st_geometrytype(a)::VARCHAR",
        ),
        *("st_x(st_centroid(a))", "st_y(st_point(id, id / 3))", "st_area(st_buffer(a, 1.5))"),
        *("st_makeenvelope(0, 1, id + 1, 2)::VARCHAR", "st_area(st_buffer(a, id % 3, 2))"),
        *("st_startpoint(a)::VARCHAR", "st_exteriorring(a)::VARCHAR", "st_pointn(a, -2)::VARCHAR"),
    ]
    theirs = columns_of_duck(spatial_duck, expressions)
    for expression, values in columns_of(con, expressions).items():
        assert values == pytest.approx(theirs[expression]), expression


def test_parts_are_duckdbs(con, spatial_duck):
    load(con, a=random_shapes(1), b=random_shapes(2))
    expressions = [
        f"list_transform(st_dump({shape}), lambda p: p.geom::TEXT || p.path::TEXT)"
        for shape in ("a", "st_collect([a, st_collect([b, a])])", "st_point(id, 1)")
    ]
    assert columns_of(con, expressions) == columns_of_duck(spatial_duck, expressions)


def columns_of_duck(duck, expressions):
    rows = duck.sql(f"SELECT {', '.join(expressions)} FROM t ORDER BY id").fetchall()
    return dict(zip(expressions, map(list, zip(*rows, strict=True)), strict=True))


def test_shapes_are_duckdbs(con, spatial_duck):
    load(con, a=random_shapes(1), b=random_shapes(2))
    of_one = "centroid convexhull boundary makevalid reverse normalize flipcoordinates force2d"
    calls = [
        *(f"st_{name}(a)" for name in of_one.split()),
        *(f"st_{name}(a, b)" for name in ("intersection", "difference", "union", "shortestline")),
        *("st_simplify(a, 0.7)", "st_simplifypreservetopology(a, 0.7)", "st_expand(a, 2)"),
        *("st_collect([a, b])", "st_makeline(st_centroid(a), st_point(9, 9))"),
        "st_geomfromgeojson(st_asgeojson(a))",
        "st_transform(a, 'EPSG:4326', 'EPSG:3857', always_xy := true)",
    ]
    expressions = [f"st_aswkb({call})" for call in calls]
    theirs = columns_of_duck(spatial_duck, expressions)
    for expression, values in columns_of(con, expressions).items():
        ours, expected = (
            shapely.normalize(shapely.from_wkb(v)) for v in (values, theirs[expression])
        )
        both_empty = shapely.is_empty(ours) & shapely.is_empty(expected)
        assert (shapely.equals_exact(ours, expected, 1e-6) | both_empty).all(), expression


@pytest.mark.parametrize("second", ["varied", "repeated", "constant"])
def test_predicates_are_shapelys(con, second):
    a = np.concatenate([random_shapes(3), shapely.from_wkt([*EMPTIES, None])])
    window = shapely.box(1, 1, 5, 5) - shapely.box(2, 2, 3, 3)
    b = {
        "varied": np.random.default_rng(4).permutation(a),
        "repeated": np.resize(np.array([window, *random_shapes(5, 6)]), len(a)),
        "constant": np.full(len(a), window),
    }[second]
    load(con, a=a, b=b)
    other, parameters = ("$1", [window]) if second == "constant" else ("b", None)
    expected = {}
    for name, method in RELATIONS.items():
        expected[f"st_{name}(a, {other})"] = getattr(shapely, method)(a, b)
        expected[f"st_{name}({other}, a)"] = getattr(shapely, method)(b, a)
    expected[f"st_dwithin(a, {other}, id % 3)"] = shapely.distance(a, b) <= np.arange(len(a)) % 3
    distances = shapely.distance(a, b)
    expected[f"st_distance(a, {other})"] = np.where(np.isnan(distances), None, distances)
    nulls = shapely.is_missing(a) | shapely.is_missing(b)
    for expression, values in columns_of(con, list(expected), parameters).items():
        assert values == np.where(nulls, None, expected[expression]).tolist(), expression


def test_aggregates_are_shapelys(con):
    shapes = random_shapes(6, 60)
    shapes[::7] = None
    load(con, a=shapes)
    result = con.sql(
        """SELECT st_union(a), st_extent(a), st_collect(a ORDER BY id DESC),
            st_makeline(st_centroid(a) ORDER BY id), st_union_agg(a) FILTER (id < 0)
        FROM t GROUP BY id % 4 ORDER BY id % 4"""
    )
    rows = zip(*(shapely.from_wkb(column.to_pylist()) for column in result.columns), strict=True)
    for group, (union, extent, collection, line, nothing) in enumerate(rows):
        own = [shape for shape in shapes[group::4] if shape is not None]
        assert union.equals(shapely.union_all(own))
        assert extent.bounds == tuple(shapely.total_bounds(own))
        assert list(collection.geoms) == own[::-1]
        assert line == shapely.LineString(shapely.centroid(own))
        assert nothing is None
    (running,) = columns_of(con, ["st_extent(a) OVER (ORDER BY id ROWS 2 PRECEDING)"]).values()
    boxes = [shapely.total_bounds(shapes[max(i - 2, 0) : i + 1]) for i in range(1, len(shapes))]
    assert np.array_equal(shapely.bounds(shapely.from_wkb(running[1:])), boxes)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("st_distance('POINT EMPTY', 'POINT (1 1)')", None),
        ("st_distance('POINT EMPTY'::GEOGRAPHY, 'POINT (1 1)')", None),
        ("st_point(0, 0) <-> st_point(3, 4)", 5),
        ("st_z(st_makepoint(1, 2, 3))", 3),
        ("st_z(st_makepoint(1, 2))", None),
        ("st_m('POINT M (1 2 4)')", 4),
        (
            "st_length('GEOMETRYCOLLECTION (LINESTRING(0 0,0 2), POLYGON((0 0,0 1,1 1,0 0)))')",
            2,
        ),
        ("st_geometryn('MULTIPOINT (1 1, 2 2)', 2)::TEXT", "POINT (2 2)"),
        ("st_geometryn('MULTIPOINT (1 1, 2 2)', 0)", None),
        ("st_endpoint('LINESTRING (0 0, 1 2)')::TEXT", "POINT (1 2)"),
        ("st_numinteriorrings('POINT (1 1)')", None),
        ("st_area(st_makepolygon('LINESTRING (0 0, 0 2, 2 2, 0 0)'))", 2),
        ("st_isclosed('LINESTRING (0 0, 0 2)')", False),
        ("st_isvalidreason('POLYGON ((0 0, 2 2, 2 0, 0 2, 0 0))')", "Self-intersection[1 1]"),
        ("st_area(st_makevalid('POLYGON ((0 0, 2 2, 2 0, 0 2, 0 0))'))", 2),
        ("st_area(st_envelope('LINESTRING (0 0, 2 3)'))", 6),
        ("st_area(st_symdifference(st_makeenvelope(0, 0, 2, 1), st_makeenvelope(1, 0, 3, 1)))", 2),
        ("st_lineinterpolatepoint('LINESTRING (0 0, 0 4)', 0.25)::TEXT", "POINT (0 1)"),
        ("st_closestpoint('LINESTRING (0 0, 0 4)', 'POINT (3 3)')::TEXT", "POINT (0 3)"),
        ("st_reduceprecision('POINT (1.26 2)', 0.5)::TEXT", "POINT (1.5 2)"),
        (
            "st_linemerge('MULTILINESTRING ((0 0, 1 1), (1 1, 2 0))')::TEXT",
            "LINESTRING (0 0, 1 1, 2 0)",
        ),
        ("st_relate('POINT (1 1)', 'POINT (1 1)')", "0FFFFFFF2"),
        ("st_point(0.1::DOUBLE + 0.2, 1)::TEXT", "POINT (0.30000000000000004 1)"),
        ("hex(st_aswkb(st_point(1, 2)))::GEOMETRY::TEXT", "POINT (1 2)"),
        ("TRY_CAST('POINT (1' AS GEOMETRY)", None),
        ("TRY_CAST('\\x01'::BLOB AS GEOMETRY)", None),
        ("TRY_CAST('POINT (0 91)' AS GEOGRAPHY)", None),
        ("CASE WHEN random() > 2 THEN st_geomfromtext('x') END", None),
        ("st_area(NULL)", None),
        ("st_dump('GEOMETRYCOLLECTION EMPTY')", []),
        ("st_srid(st_point(1, 2))", 0),
        ("st_srid('SRID=3857;POINT (1 2)'::GEOMETRY)", 3857),
        ("st_srid(st_buffer(st_setsrid(st_point(1, 2), 3857), 1)::GEOMETRY)", 3857),
        ("st_crs(st_geogpoint(1, 2)::GEOMETRY)", "OGC:CRS84"),
        ("st_crs(coalesce(st_point(1, 2), st_point(1, 2, 3857)))", "EPSG:3857"),
        ("typeof(st_transform(st_point(1, 2, 4326), 3857))", "GEOMETRY('EPSG:3857')"),
    ],
)
def test_single_values(con, expression, expected):
    assert row(con, expression) == [expected]


def test_geojson_is_json(con):
    (text,) = row(con, "st_asgeojson('LINESTRING (0 0, 1 2)')")
    assert json.loads(text) == {"type": "LineString", "coordinates": [[0, 0], [1, 2]]}


def test_geography_measures_metres_on_the_sphere(con):
    random = np.random.default_rng(7)
    x, y = random.uniform(-180, 180, (3, 50)), random.uniform(-90, 90, (3, 50))
    a, b = shapely.points(x[0], y[0]), shapely.points(x[1], y[1])
    triangles = shapely.polygons(np.stack([x.T, y.T], axis=2))
    load(con, "GEOGRAPHY", a=a, b=b, c=triangles)
    metres = SPHERE.inv(x[0], y[0], x[1], y[1])[2]
    areas, rings = np.abs([SPHERE.geometry_area_perimeter(t) for t in triangles]).T
    expected = {
        "st_distance(a, b)": metres,
        "st_distancesphere(a::GEOMETRY, b::GEOMETRY)": metres,
        "st_length(st_makeline(a, b))": metres,
        "st_length(st_collect(st_makeline(a, b), c))": metres,
        "st_distance(a, st_centroid(st_makeline(a, b)))": metres / 2,
        "st_dwithin(a, b, 9e6)": metres <= 9e6,
        "st_area(c)": areas,
        "st_perimeter(c)": rings,
    }
    for expression, values in columns_of(con, list(expected)).items():
        assert values == pytest.approx(expected[expression].tolist(), rel=1e-6), expression


@pytest.mark.parametrize(
    ("other", "holding"),
    [
        ("POINT (-179 5)", "intersects covers contains"),
        ("POINT (170 0)", "intersects covers touches"),
        ("POINT (170 5)", "intersects covers touches"),
        ("POINT (0 5)", "disjoint"),
        ("POINT EMPTY", "disjoint"),
        ("LINESTRING (175 5, 175 5, -175 5)", "intersects covers contains"),
        ("LINESTRING (160 5, 175 5)", "intersects"),
        ("POLYGON ((170 0, 170 10, 160 5, 170 0))", "intersects touches"),
        ("POLYGON ((170 0, 170 10, -170 10, -170 0, 170 0))", "intersects covers contains equals"),
    ],
)
def test_geography_relates_across_the_antimeridian(con, other, holding):
    names = ["intersects", "covers", "contains", "touches", "equals", "disjoint"]
    pacific = "POLYGON ((170 0, -170 0, -170 10, 170 10, 170 0))"
    answers = row(con, ", ".join(f"st_{n}($1::GEOGRAPHY, $2)" for n in names), [pacific, other])
    assert [name for name, holds in zip(names, answers, strict=True) if holds] == holding.split()


def test_geography_unites_on_the_sphere(con):
    # Five slices of the northern hemisphere, of 20 degrees each and overlapping by half.
    slices = [shapely.Polygon([(x, 0), (x + 20, 0), (0, 90)]) for x in range(0, 50, 10)]
    load(con, "GEOGRAPHY", a=np.array(slices))
    hemisphere = 2 * math.pi * SPHERE.a**2
    assert row(con, "st_area(st_union(a)) FROM t") == pytest.approx([hemisphere * 60 / 360])


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("st_geomfromtext('POINT (1')", nunatak.DataError, "not valid WKT"),
        ("('POINT (1 2)' || chr(0) || 'x')::GEOMETRY", nunatak.DataError, "not valid WKT"),
        (
            "st_geomfromwkb(st_aswkb(st_point(1, 2)) || 'x'::BLOB)",
            nunatak.DataError,
            "not valid WKB",
        ),
        ("st_geomfromgeojson('{}')", nunatak.DataError, "not valid GeoJSON"),
        ("repeat('010700000001000000', 99999)::GEOMETRY", nunatak.DataError, "not valid"),
        ("repeat('GEOMETRYCOLLECTION(', 99999)::GEOMETRY", nunatak.Error, "collections"),
        ("'CIRCULARSTRING (0 0, 1 1, 2 0)'::GEOMETRY", nunatak.NotSupportedError, "Nonlinear"),
        ("st_x('LINESTRING (0 0, 1 1)')", nunatak.DataError, "a POINT, not a LINESTRING"),
        ("st_area(1)", nunatak.ProgrammingError, "does not take"),
        ("st_geogpoint(0, 91)", nunatak.DataError, "latitudes"),
        ("st_area('POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))'::GEOGRAPHY)", nunatak.DataError, "sphere"),
        ("st_buffer(st_geogpoint(0, 0), 1)", nunatak.NotSupportedError, "GEOGRAPHY"),
        ("st_area(NULL::GEOGRAPHY('EPSG:4326', 'karney'))", nunatak.NotSupportedError, "karney"),
        ("st_distance(st_geogpoint(0, 0), st_point(0, 0, 4326))", nunatak.ProgrammingError, "mix"),
        ("st_point(0, 0, 3857)::GEOGRAPHY", nunatak.ProgrammingError, "EPSG:3857 and OGC:CRS84"),
        ("st_transform(st_point(0, 0), 3857)", nunatak.ProgrammingError, "both reference"),
        ("st_transform(st_point(0, 0, 4326), 'EPSG:1')", nunatak.DataError, "EPSG:1"),
        ("st_transform(st_point(0, 95, 4326), 3857)", nunatak.DataError, "latitude"),
        ("st_geomfromtext('SRID=3857;POINT (1 2)', 4326)", nunatak.DataError, "SRID 3857"),
        ("st_collect(st_point(1, 2), st_pointz(1, 2, 3))", nunatak.DataError, "ST_Force2D"),
    ],
)
def test_refusals(con, expression, error, message):
    with pytest.raises(error, match=message):
        row(con, expression)


@pytest.mark.parametrize(
    "form", ["st_intersects({}, {})", "{} = {}", "[{}, {}]", "{} UNION SELECT {}"]
)
def test_reference_systems_do_not_mix(con, form):
    with pytest.raises(nunatak.ProgrammingError, match="EPSG:3857 and EPSG:27700 differ"):
        row(con, form.format("st_point(0, 0, 3857)", "st_point(0, 0, 27700)"))


def test_spellings_of_one_reference_system_meet(con):
    system = pyproj.CRS(4326)
    spellings = ["OGC:CRS84", "epsg:4326", "srid:4326", 4326, system.to_json(), system.to_wkt()]
    for spelling in spellings:
        assert row(con, "st_equals(st_point(1, 2, ?), st_point(1, 2, 4326))", [spelling]) == [True]


def test_transforms_repeat_on_the_engines_threads(con):
    con.register("t", pa.table({"id": np.arange(20_000)}))
    for target in (3857, 32631, 3035):
        x = pyproj.Transformer.from_crs(4326, target, always_xy=True).transform
        expression = f"st_x(st_transform(st_point(id / 4000, 50, 4326), {target}))"
        expected = x(np.arange(20_000) / 4000, np.full(20_000, 50.0))[0]
        assert columns_of(con, [expression])[expression] == expected.tolist()


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("INSERT INTO places VALUES ('POINT (1 2)'), ('POINT (')", "not valid WKT"),
        ("INSERT INTO places VALUES ('\\x01\\x02'::BLOB)", "not valid WKB"),
        ("INSERT INTO places VALUES (st_point(1, 2, 4326))", "EPSG:4326 and EPSG:3857 differ"),
        ("INSERT INTO places VALUES ('SRID=4326;POINT (1 2)')", "SRID 4326"),
        ("UPDATE places SET spot = 'POINT ('", "not valid WKT"),
    ],
)
def test_a_bad_write_names_the_column_and_commits_nothing(con, statement, message):
    con.sql("CREATE TABLE places (spot GEOMETRY(3857)); INSERT INTO places VALUES (st_point(5, 6))")
    with pytest.raises(nunatak.Error, match=message) as caught:
        con.sql(statement)
    assert '"spot"' in str(caught.value)
    assert row(con, "list(spot::TEXT) FROM places") == [["POINT (5 6)"]]


def test_postgis_bytes_become_iso(con):
    point = shapely.set_srid(shapely.Point(1, 2, 3), 3857)
    extended = shapely.to_wkb(point, include_srid=True)
    assert row(con, "?::GEOMETRY(3857), st_srid(?)", [extended, point]) == [
        shapely.to_wkb(point, flavor="iso"),
        3857,
    ]


def test_damaged_input_is_read_or_refused(con):
    random = np.random.default_rng(8)

    def damaged(data):
        data = bytearray(data)
        data[random.integers(len(data))] = random.choice(list(b"\0\1\2\3\4\7 ,()9e-"))
        return bytes(data[: random.choice([len(data), random.integers(len(data))])])

    shapes = random_shapes(9, 600)
    blobs, texts = (
        [damaged(s.wkb) for s in shapes],
        [damaged(s.wkt.encode()).decode() for s in shapes],
    )
    con.register("t", pa.table({"id": range(600), "blob": blobs, "text": texts}))
    expressions = [f"st_npoints(TRY_CAST({name} AS GEOMETRY))" for name in ("blob", "text")]
    for counts in columns_of(con, expressions).values():
        assert 30 < counts.count(None) < 590


def test_a_missing_library_names_the_extra(con, monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    blob = shapely.Point(1, 2).wkb
    assert row(con, "?::GEOMETRY::BLOB", [blob]) == [blob]
    with pytest.raises(nunatak.NotSupportedError, match=r"nunatak\[spatial\]"):
        row(con, "st_area(?::GEOMETRY)", [blob])


def test_points_take_a_short_cut_to_the_same_text_and_distance(con):
    random = np.random.default_rng(5)
    xy = random.normal(size=(2, 4000, 2)) * 10.0 ** random.integers(-6, 18, (2, 4000, 1))
    xy[:, ::3] = xy[:, ::3].round(2)
    xy[0, :3] = [(0.0, -0.0), (0.001, 1e8), (0, 999_999_999)]
    a, b = shapely.points(xy)
    load(con, a=a, b=b)
    texts, distances = columns_of(con, ["st_astext(a)", "st_distance(a, b)"]).values()
    assert texts == shapely.to_wkt(a, rounding_precision=330).tolist()
    assert distances == shapely.distance(a, b).tolist()


@pytest.mark.parametrize("text", ["MULTIPOINT (EMPTY, (1 2))", "MULTIPOINT ((1 2), (Infinity 2))"])
def test_odd_multipoints_read_back(con, text):
    assert row(con, "?::GEOMETRY::VARCHAR::GEOMETRY::VARCHAR", [text]) == [text]


@pytest.mark.parametrize("name", ["EPSG:3857", "urn:ogc:def:crs:EPSG::3857"])
def test_the_system_that_geojson_names_must_be_the_one_read(con, name):
    member = {"type": "name", "properties": {"name": name}}
    text = json.dumps({"type": "Point", "crs": member, "coordinates": [1, 2]})
    assert row(con, "st_astext(st_geomfromgeojson(?, 3857))", [text]) == ["POINT (1 2)"]
    with pytest.raises(nunatak.DataError, match="SRID 3857"):
        row(con, "st_geomfromgeojson(?, 4326)", [text])
