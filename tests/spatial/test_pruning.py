"""Boxes skip files and row groups, and never change an answer."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

import nunatak
from nunatak_sql.arrow import result_type
from nunatak_sql.types import GEOGRAPHY, GEOMETRY

SMALL = (
    "TBLPROPERTIES ('write.parquet.row-group-limit' = '5', 'write.delete.mode' = 'merge-on-read')"
)
PLANAR = [
    "Intersects",
    "Contains",
    "Within",
    "Covers",
    "CoveredBy",
    "Touches",
    "Equals",
    "Disjoint",
]
SPHERICAL = ["Intersects", "Contains", "Within", "Covers", "Disjoint"]
# Where boxes go wrong: the antimeridian, the poles, and latitudes at which edges bulge.
PLACES = [(180, 0), (-178, 60), (0, 89), (100, -88), (0, 0), (30, 70), (175, -65), (-90, 45)]


def column_of(shapes, type):
    values = pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary())
    return pa.ExtensionArray.from_storage(result_type(type), values)


def shape_near(random, place, is_spherical, reach=6):
    """On whole numbers, so that shapes often just touch."""
    x, y = place + random.integers(-4, 5, 2)
    width, height = random.integers(1, reach, 2)
    corners = np.array([(x, y), (x + width * 3, y), (x + width, y + height)], float)
    if is_spherical:
        corners[:, 0] = np.where(
            abs(corners[:, 0]) > 180, (corners[:, 0] + 180) % 360 - 180, corners[:, 0]
        )
        corners[:, 1] = corners[:, 1].clip(-90, 90)
    if len({*corners[:, 1]}) < 2 or abs(corners[0, 1]) == 90:
        return shapely.Point(corners[0])
    makers = [
        shapely.Polygon,
        shapely.LineString,
        shapely.MultiPoint,
        lambda c: shapely.Point(c[0]),
    ]
    return makers[random.integers(4)](corners)


def condition(random, type, parameters, depth=2):
    if depth and random.random() < 0.45:
        left, right = (condition(random, type, parameters, depth - 1) for _ in range(2))
        return f"{random.choice(['', '', 'NOT '])}({left} {random.choice(['AND', 'OR'])} {right})"
    is_spherical = type == GEOGRAPHY
    shape = shape_near(random, PLACES[random.integers(len(PLACES))], is_spherical, 20)
    shape = shapely.Point() if random.random() < 0.04 else shape
    parameters.append(shape.wkb)
    a, b = random.permutation([random.choice(["g", "s.g"]), f"${len(parameters)}::{type}"])
    distance = random.choice([0, 1, 3, 20]) * (111_195 if is_spherical else 1)
    tests = [f"ST_{name}({a}, {b})" for name in (SPHERICAL if is_spherical else PLANAR)]
    tests += [f"ST_DWithin({a}, {b}, {distance})", f"ST_Intersects({a}, {b})"] * 2
    tests += [f"ST_Distance({a}, {b}) {sign} {distance}" for sign in ("<=", ">")]
    tests += [] if is_spherical else [f"{a} && {b}"]
    return f"{random.choice(['', '', '', 'NOT '])}({random.choice(tests)})"


@pytest.mark.parametrize("cache_size", [0, "64MB"])
@pytest.mark.parametrize("type", [GEOMETRY, GEOGRAPHY], ids=str)
def test_pruning_never_changes_an_answer(type, cache_size):
    random = np.random.default_rng(int(bool(cache_size)))
    shapes = [shape_near(random, place, type == GEOGRAPHY) for place in PLACES for _ in range(10)]
    shapes[3], shapes[11], shapes[75:] = None, shapely.Polygon(), [shapely.Point(), *[None] * 4]
    column = column_of(shapes, type)
    nested = pa.StructArray.from_arrays([column], ["g"], mask=pa.array(np.arange(80) % 7 == 0))
    with nunatak.connect(cache_size=cache_size) as con:
        con.register("frame", pa.table({"id": np.arange(80), "g": column, "s": nested}))
        con.sql(f"CREATE TABLE t {SMALL} AS FROM frame WHERE id < 20")
        for start in (20, 40, 60):
            con.sql(f"INSERT INTO t FROM frame WHERE id // 20 = {start // 20}")
        con.sql("DELETE FROM t WHERE id IN (7, 33, 38)")
        files = row_groups = rows = 0
        for _ in range(36):
            parameters = []
            where = condition(random, type, parameters)
            # As a value, the condition prunes nothing.
            verdicts = con.sql(f"SELECT id, {where} AS met FROM frame", parameters).to_pylist()
            expected = {row["id"] for row in verdicts if row["met"]} - {7, 33, 38}
            found = con.sql(f"SELECT id FROM t WHERE {where}", parameters)["id"].to_pylist()
            assert sorted(found) == sorted(expected), (where, shapely.from_wkb(parameters))
            files += 4 - con.last_metrics.files_read
            row_groups += con.last_metrics.row_groups_pruned
            rows += len(found)
    assert files > 10 and row_groups > 10 and rows > 100


@pytest.fixture
def line(con):
    """Points at x = 0 to 59, in three files of four row groups."""
    points = column_of(shapely.points(np.arange(60), 0), GEOMETRY)
    con.register("frame", pa.table({"id": np.arange(60), "g": points}))
    con.sql(f"CREATE TABLE t {SMALL} AS FROM frame WHERE id < 20")
    con.sql("INSERT INTO t FROM frame WHERE id // 20 = 1; INSERT INTO t FROM frame WHERE id >= 40")
    return con


@pytest.mark.parametrize(
    ("where", "ids", "files", "pruned"),
    [
        ("ST_Intersects(g, ST_MakeEnvelope(21, -1, 22, 1))", [21, 22], 1, 3),
        ("ST_Within(g, ST_GeomFromText('LINESTRING (18 0, 21 0)'))", [19, 20], 2, 6),
        ("g && ST_Point(5, 0) OR ST_DWithin(ST_Point(59, 1), g, 1)", [5, 59], 2, 6),
        ("NOT ST_Disjoint(g, ST_Point(5, 0)) AND id > 2", [5], 1, 3),
        ("ST_Covers(ST_Point(5, 0), g) OR id = 50", [5, 50], 2, 0),
        ("NOT ST_Intersects(g, ST_MakeEnvelope(1, -1, 58, 1))", [0, 59], 3, 0),
        ("ST_Contains(ST_MakeEnvelope(0, 1, 60, 2), g)", [], 0, 0),
    ],
)
def test_what_is_skipped_shows(line, where, ids, files, pruned):
    for _ in range(3):  # from the files, then from the cache
        assert line.sql(f"SELECT id FROM t WHERE {where} ORDER BY id")["id"].to_pylist() == ids
        metrics = line.last_metrics
        assert (metrics.files_read, metrics.row_groups_pruned) == (files, pruned)
    plan = str(line.explain(f"SELECT id FROM t WHERE {where}"))
    assert f"files: {files}/3" in plan
    assert (f"row groups by box: {4 * files - pruned}/{4 * files}" in plan) == bool(pruned)


def test_changes_find_their_rows_in_chosen_row_groups(line):
    line.sql("DELETE FROM t WHERE ST_DWithin(g, ST_Point(?, 0), 1)", [32])
    line.sql("UPDATE t SET id = -id WHERE g && ST_MakeEnvelope(33, 0, 36, 0)")
    found = line.sql("SELECT id FROM t WHERE abs(id) BETWEEN 30 AND 37 ORDER BY abs(id)")
    assert found["id"].to_pylist() == [30, -34, -35, -36, 37]


@pytest.mark.parametrize(
    ("stored", "near", "metres"),
    [
        ("POINT (180 10)", "POINT (-180 10)", 1),
        ("POINT (179.9 0)", "POINT (-179.9 0)", 30_000),
        ("POINT (20 90)", "POINT (-100 90)", 1),
        ("POINT (0 89.9)", "POINT (180 89.9)", 30_000),
        ("LINESTRING (-60 60, 60 60)", "POINT (0 73.9)", 1000),
        ("POLYGON ((0 80, 120 80, -120 80, 0 80))", "POINT (7 89)", 0),
        ("POLYGON ((170 -5, -170 -5, -170 5, 170 5, 170 -5))", "POINT (-179 0)", 0),
    ],
)
def test_awkward_places_on_the_sphere(con, stored, near, metres):
    stored, near = shapely.from_wkt(stored).wkb, shapely.from_wkt(near).wkb
    for row, window in ((stored, near), (near, stored)):
        con.sql("CREATE OR REPLACE TABLE t AS SELECT ?::GEOGRAPHY AS g", [row])
        con.sql("INSERT INTO t VALUES (?)", [shapely.Point(0, 0).wkb])
        found = con.sql("FROM t WHERE ST_DWithin(g, ?::GEOGRAPHY, ?)", [window, metres])
        assert found["g"].to_pylist() == [row]
        assert con.last_metrics.files_read == 1


def test_boxes_in_another_writers_footers_prune(con, duck, tmp_path):
    path = tmp_path / "points.parquet"
    duck.execute(
        "COPY (SELECT i AS id, ('POINT (' || i || ' 1)')::GEOMETRY AS g FROM range(8192) r(i)) "
        f"TO '{path}' (ROW_GROUP_SIZE 2048, GEOPARQUET_VERSION 'NONE', FIELD_IDS {{id: 1, g: 2}})"
    )
    assert pq.read_metadata(path).num_row_groups == 4
    con.sql("CREATE TABLE t (id BIGINT, g GEOMETRY)")
    con.sql(f"CALL system.add_files('t', '`parquet`.`{path}`')")
    query = "SELECT id FROM t WHERE ST_Intersects(g, ST_Point(5000, ?))"
    assert con.sql(query, [1])["id"].to_pylist() == [5000]
    assert con.last_metrics.row_groups_pruned == 3
    assert not con.sql(query, [2]) and con.last_metrics.files_read == 0
