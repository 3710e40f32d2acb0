import numpy as np
import pyarrow as pa
import pytest
import shapely
import spherely

import nunatak
from nunatak.execution.spatial_join import rewriting
from nunatak.kernels import rtree
from nunatak_tpcds import duck as offline
from support.stopping import interrupted_after

PREDICATES = {
    "st_intersects": shapely.intersects,
    "st_contains": shapely.contains,
    "st_containsproperly": shapely.contains_properly,
    "st_within": shapely.within,
    "st_covers": shapely.covers,
    "st_coveredby": shapely.covered_by,
    "st_touches": shapely.touches,
    "st_crosses": shapely.crosses,
    "st_overlaps": shapely.overlaps,
    "st_equals": shapely.equals,
}


def scattered(seed, count, only_points=False):
    """On a small grid, so that shapes often touch and coincide."""
    rng = np.random.default_rng(seed)
    makers = [
        lambda x, y, w, h: shapely.Point(x, y),
        lambda x, y, w, h: shapely.box(x, y, x + w, y + h),
        lambda x, y, w, h: shapely.Polygon([(x, y), (x + w, y), (x, y + h)]),
        lambda x, y, w, h: shapely.LineString([(x, y), (x + w, y - h)]),
        lambda x, y, w, h: shapely.MultiPoint([(x, y), (x + w, y)]),
    ][: 1 if only_points else None]
    shapes = [
        makers[rng.integers(len(makers))](*rng.integers(0, 12, 2), *rng.integers(1, 4, 2))
        for _ in range(count - 3)
    ]
    return np.array([None, shapely.Point(), shapely.Polygon(), *shapes], object)


def table_of(shapes):
    ids = np.arange(len(shapes))
    return pa.table(
        {
            "id": ids,
            "k": pa.array(ids % 3, mask=ids % 7 == 0),
            "r": pa.array(ids % 4 - 1.0, mask=ids % 11 == 0),
            "w": pa.array(shapely.to_wkb(shapes), pa.binary()),
        }
    )


SHAPES = {"a": scattered(1, 150), "b": scattered(2, 40), "p": scattered(3, 200, only_points=True)}


def rows(table):
    return sorted(zip(*(column.to_pylist() for column in table.columns), strict=True), key=repr)


def pairs(matrix):
    return sorted(map(tuple, np.argwhere(matrix).tolist()), key=repr)


@pytest.fixture(scope="module")
def engines():
    duck = offline.connect(["spatial"], threads=1)
    with nunatak.connect(threads=2) as con:
        for name, shapes in SHAPES.items():
            for engine in (con, duck):
                engine.register(f"raw_{name}", table_of(shapes))
            query = f"SELECT id, k, r, ST_GeomFromWKB(w) AS g FROM raw_{name}"
            con.register(name, con.sql(query))
            duck.execute(f"CREATE TABLE {name} AS {query}")
        duck.execute("PRAGMA disable_optimizer")  # so that it tests every pair
        yield con, duck


@pytest.mark.parametrize("name", PREDICATES)
def test_each_predicate_finds_shapelys_pairs(engines, name):
    con, _ = engines
    for x, y in ["ab", "ba", "pb", "bp", "pp"]:
        expected = PREDICATES[name](SHAPES[x][:, None], SHAPES[y])
        sql = f"SELECT x.id, y.id FROM {x} x JOIN {y} y ON {name}(x.g, y.g)"
        assert rows(con.sql(sql)) == pairs(expected), sql


@pytest.mark.parametrize("distance", [-1, 0, 1, 5, float("inf"), float("nan")])
def test_dwithin_finds_shapelys_pairs(engines, distance):
    for x, y in ["ab", "bp", "pp"]:
        with np.errstate(invalid="ignore"):
            expected = shapely.distance(SHAPES[x][:, None], SHAPES[y]) <= distance
        test = f"ST_DWithin(x.g, y.g, '{distance}'::DOUBLE)"
        for condition in (test, f"{test} IS TRUE"):
            sql = f"SELECT x.id, y.id FROM {x} x, {y} y WHERE {condition} AND x.id < 60"
            assert rows(engines[0].sql(sql)) == pairs(expected[:60]), sql


@pytest.mark.parametrize("name", [*PREDICATES, "st_disjoint"])
def test_the_box_test_changes_no_answer(engines, name):
    con, _ = engines
    exact = PREDICATES.get(name, shapely.disjoint)
    window = shapely.box(2, 3, 7, 6)
    for x, y in ["ab", "pb"]:
        constant = f"ST_GeomFromText('{window.wkt}')"
        calls = ["x.g, y.g", "y.g, x.g", f"x.g, {constant}", f"{constant}, x.g"]
        items = ", ".join(f"{name}({call})" for call in calls)
        found = con.sql(f"SELECT x.id, y.id, {items} FROM {x} x, {y} y WHERE y.id < 15")
        first, second = SHAPES[x][found[0].to_numpy()], SHAPES[y][found[1].to_numpy()]
        operands = [(first, second), (second, first), (first, window), (window, first)]
        for column, (a, b) in zip(found.columns[2:], operands, strict=True):
            is_null = shapely.is_missing(a) | shapely.is_missing(b)
            assert column.to_pylist() == np.where(is_null, None, exact(a, b)).tolist()


CONDITIONS = [
    "ST_Intersects(x.g, y.g)",
    "ST_Intersects(x.g, y.g) AND x.k = y.k",
    "ST_DWithin(x.g, y.g, 1) AND x.id % 5 > y.k AND x.k > 0 AND y.id % 2 = 0",
    "ST_DWithin(x.g, y.g, y.r + 1) AND NOT ST_Touches(x.g, y.g)",
    "ST_Intersects(x.g, y.g) AND ST_Overlaps(x.g, y.g)",
    "ST_Covers(ST_Envelope(y.g), ST_Point(x.id % 13, x.k))",
    "ST_Intersects(x.g, y.g) AND y.id < 0",
]
FORMS = [
    "SELECT x.id, y.id FROM {x} x, {y} y WHERE {on}",
    "SELECT x.id, y.id FROM {x} x LEFT JOIN {y} y ON {on}",
    "SELECT x.id, y.id FROM {x} x FULL JOIN {y} y ON {on}",
    "SELECT id FROM {x} x WHERE EXISTS (FROM {y} y WHERE {on})",
    "SELECT id FROM {x} x WHERE NOT EXISTS (FROM {y} y WHERE {on})",
]


def check(engines, sql):
    con, duck = engines
    # DuckDB's own distance is 0 for some polygons that are apart.
    theirs = sql.replace("ST_DWithin(", "ST_DWithin_GEOS(").replace("Distance(", "Distance_GEOS(")
    assert rows(con.sql(sql)) == rows(duck.execute(theirs).to_arrow_table()), sql


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("on", CONDITIONS)
def test_each_kind_of_join_agrees_with_duckdb(engines, form, on):
    for x, y in ["ab", "ba"]:
        check(engines, form.format(x=x, y=y, on=on))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM p RIGHT JOIN b ON ST_Within(p.g, b.g)",
        "SELECT count(*) FROM p x JOIN p y ON ST_DWithin(x.g, y.g, x.r)",
        "SELECT count(*) FROM p, b WHERE ST_Intersects_Extent(p.g, b.g) AND p.id > 2 AND b.id > 2",
        "SELECT p.id, b.id FROM p, b WHERE ST_Distance(p.g, b.g) < 2 AND p.id > 2 AND b.id > 2",
        "SELECT a.k, count(*) FROM a, p, b WHERE ST_Contains(b.g, p.g) AND ST_Touches(a.g, b.g) "
        "GROUP BY ALL",
        "SELECT p.id, a.id FROM p JOIN b ON ST_Within(p.g, b.g) JOIN a ON a.id = b.id",
        "SELECT id, (SELECT count(*) FROM p WHERE ST_Covers(b.g, p.g)) FROM b",
        "SELECT id, EXISTS (FROM b WHERE ST_Covers(b.g, p.g)) FROM p",
    ],
)
def test_other_queries_use_the_index_each_time_they_run(engines, sql):
    for _ in range(3):
        check(engines, sql)
    for analyze in (False, True):
        text = str(engines[0].explain(sql, analyze=analyze))
        assert "searches an R-tree" in text
        assert "Join inner, " not in text


def test_keys_that_are_nearly_unique_serve_in_place_of_the_index(engines):
    sql = "SELECT a.id FROM a JOIN b ON a.id = b.id AND ST_DWithin(a.g, b.g, 5)"
    check(engines, sql)
    assert "R-tree" not in str(engines[0].explain(sql, analyze=True))


def test_small_batches_and_chunks_change_no_answer(engines, monkeypatch):
    monkeypatch.setattr(rewriting, "_MOST_PAIRS", 1)
    monkeypatch.setattr(rewriting, "_SMALLEST_BATCH", 100)
    monkeypatch.setattr(rtree, "_PAIRS_AT_ONCE", 50)
    for form in FORMS:
        check(engines, form.format(x="a", y="b", on=CONDITIONS[0]))


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("count", [0, 1, 8, 9, 65, 2000])
def test_the_tree_finds_every_box_that_meets(axes, count):
    rng = np.random.default_rng(count)

    def boxes(count):
        lows = rng.integers(0, 30, (count, axes)).astype(float)
        found = np.hstack([lows, lows + rng.integers(0, 4, (count, axes))])
        found[5::40], found[6::90] = np.nan, np.repeat([-np.inf, np.inf], axes)
        return found

    held, probing = boxes(count), boxes(200)[:, None]
    meets = (probing[..., :axes] <= held[:, axes:]) & (held[:, :axes] <= probing[..., axes:])
    found = np.zeros((200, count), int)
    for some in rtree.RTree(held).pairs(probing[:, 0]):
        np.add.at(found, some, 1)
    assert (found == meets.all(axis=2)).all()


def test_geography_joins_across_the_antimeridian_and_the_poles(con):
    rng = np.random.default_rng(0)
    areas = [
        "POLYGON ((170 -10, -170 -10, -170 10, 170 10, 170 -10))",
        "POLYGON ((0 70, 120 70, -120 70, 0 70))",
        "POLYGON ((0 -20, -90 -20, 180 -20, 90 -20, 0 -20))",
        "POLYGON ((-60 50, 60 50, 60 55, -60 55, -60 50))",
        "LINESTRING (-80 60, 80 60)",
        "POINT (180 0)",
        "POINT (33 90)",
        "POLYGON EMPTY",
    ]
    x, y = rng.uniform(-180, 180, 1000), rng.uniform(-90, 90, 1000)
    con.register("places", pa.table({"id": range(1000), "x": x, "y": y}))
    con.register("areas", pa.table({"id": range(len(areas)), "text": areas}))
    metres = spherely.distance(spherely.points(x, y)[:, None], spherely.from_wkt(areas))
    place, area = "ST_Point(x, y)::GEOGRAPHY", "ST_GeogFromText(text)"
    for test, expected in [
        (f"ST_Intersects({place}, {area})", metres == 0),
        (f"ST_Contains({area}, {place})", metres == 0),
        (f"ST_DWithin({place}, {area}, 900000)", metres <= 900_000),
        (f"ST_Distance({place}, {area}) < 1.2e7", metres < 1.2e7),
    ]:
        sql = "SELECT places.id, areas.id FROM places, areas WHERE "
        assert "R-tree" in str(con.explain(sql + test))
        assert rows(con.sql(sql + test)) == pairs(expected)
        assert rows(con.sql(f"{sql} ({test}) IS TRUE")) == pairs(expected)


def test_broken_wkb_is_an_error_on_either_side(con):
    field = pa.field("g", pa.binary(), metadata={"ARROW:extension:name": "geoarrow.wkb"})
    good = shapely.Point(1, 1).wkb
    con.register("good", pa.table([[good] * 5], pa.schema([field])))
    for count in (1, 50):
        con.register("bad", pa.table([[good] * count + [good[:-1]]], pa.schema([field])))
        with pytest.raises(nunatak.DataError, match="WKB"):
            con.sql("SELECT count(*) FROM good JOIN bad ON ST_Intersects(good.g, bad.g)")


def test_an_endless_join_streams_and_can_be_interrupted(con):
    join = (
        "FROM range(1000000000000) p(i) JOIN range(100) z(j) "
        "ON ST_DWithin(ST_Point(i % 100, 0), ST_Point(j, 1), 1)"
    )
    assert con.sql(f"SELECT bool_and(i % 100 = j) FROM ({join} LIMIT 5)")[0][0].as_py()
    with interrupted_after(con, 0.3), pytest.raises(nunatak.QueryInterruptedError):
        con.sql(f"SELECT count(*) {join}")


def test_more_matches_than_fit_are_refused(monkeypatch):
    monkeypatch.setattr(rewriting, "_MOST_PAIRS", 1)
    with (
        nunatak.connect(threads=2, memory_limit="64MB") as con,
        pytest.raises(nunatak.OutOfMemoryError, match="more matches than fit"),
    ):
        con.sql(
            "SELECT count(*) FROM range(3000) a(i), range(2000) b(j) "
            "WHERE ST_DWithin(ST_Point(i, 0), ST_Point(j, 0), 1e6)"
        )
