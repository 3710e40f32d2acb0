"""Boxes in manifests and footers hold their shapes, and broken shapes are never written."""

import math
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

import nunatak
from nunatak.iceberg import boxes, types
from nunatak.iceberg.extents import extents, windows_round
from nunatak_sql.arrow import result_type
from nunatak_sql.types import GEOGRAPHY, GEOMETRY

POINT = shapely.Point(1, 2).wkb
BROKEN = {
    "empty": b"",
    "cut": POINT[:-1],
    "trailing": POINT + b"\0",
    "huge count": struct.pack("<BII", 1, 2, 2**32 - 1),
    "open ring": struct.pack("<BIII8d", 1, 3, 1, 4, 0, 0, 1, 0, 1, 1, 0, 1),
    "srid": shapely.to_wkb(shapely.set_srid(shapely.Point(1, 2), 3857), include_srid=True),
}


def column_of(values, type=GEOMETRY):
    return pa.ExtensionArray.from_storage(result_type(type), pa.array(values, pa.binary()))


def iso(*texts):
    return list(shapely.to_wkb(shapely.from_wkt(texts), flavor="iso"))


def bounds(con, field_id=1):
    [row] = con.sql("SELECT lower_bounds, upper_bounds FROM t.files").to_pylist()
    found = [dict(side or ()).get(field_id) for side in row.values()]
    return [side and struct.unpack(f"<{len(side) // 8}d", side) for side in found]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["POINT (1 5)", "LINESTRING (-2 7, 0 6)", None, "POINT EMPTY"], [(-2, 5), (1, 7)]),
        (["POINT Z (1 2 3)", "POINT (0 4)"], [(0, 2, 3), (1, 4, 3)]),
        (["POINT ZM (1 2 3 4)"], [(1, 2, 3, 4), (1, 2, 3, 4)]),
        (["POINT M (1 2 4)"], [(1, 2, math.nan, 4), (1, 2, math.nan, 4)]),
        (["POINT (179 0)", "POINT (-179 1)"], [(-179, 0), (179, 1)]),
        (["POLYGON EMPTY", None], [None, None]),
    ],
)
def test_manifests_hold_the_corners(con, texts, expected):
    con.register("rows", pa.table({"g": column_of(iso(*texts))}))
    con.sql("CREATE TABLE t TBLPROPERTIES ('write.parquet.row-group-limit' = '1') AS FROM rows")
    np.testing.assert_equal(bounds(con), expected)


def test_geography_wraps_in_manifests_and_footers(tmp_path, duck):
    with nunatak.connect(tmp_path) as con:
        shapes = column_of(iso("POINT (179 0)", "POINT (-178 1)"), GEOGRAPHY)
        con.register("rows", pa.table({"g": shapes}))
        con.sql("CREATE TABLE t AS FROM rows")
        assert bounds(con) == [(179, 0), (-178, 1)]
    [path] = tmp_path.rglob("*.parquet")
    known = pq.read_metadata(path).row_group(0).column(0).geo_statistics
    assert (known.xmin, known.ymin, known.xmax, known.ymax) == (179, 0, -178, 1)
    assert duck.sql(f"SELECT g::VARCHAR FROM '{path}'").fetchall()[1] == ("POINT (-178 1)",)


def test_nested_shapes_are_annotated_with_their_crs(tmp_path):
    with nunatak.connect(tmp_path) as con:
        con.sql(
            "CREATE TABLE t (s STRUCT(g GEOMETRY('EPSG:3857')), l GEOGRAPHY[], "
            "m MAP(INT, GEOMETRY))"
        )
        con.sql("INSERT INTO t VALUES ({'g': $p}, [$p, NULL], MAP {1: $p})", {"p": POINT})
        assert bounds(con, 4) == [(1, 2), (1, 2)]
        assert con.sql("FROM t").to_pylist() == [
            {"s": {"g": POINT}, "l": [POINT, None], "m": [(1, POINT)]}
        ]
    [path] = tmp_path.rglob("*.parquet")
    annotations = [leaf.logical_type for leaf in pq.read_metadata(path).schema]
    assert [annotations[at].type for at in (0, 1, 3)] == ["GEOMETRY", "GEOGRAPHY", "GEOMETRY"]
    assert "EPSG:3857" in annotations[0].to_json()


@pytest.mark.parametrize("value", BROKEN.values(), ids=BROKEN)
def test_broken_wkb_names_its_column_and_commits_nothing(tmp_path, value):
    shapes = column_of([POINT, value])
    nested = pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 1, 2], shapes)], ["stops"])
    with nunatak.connect(tmp_path) as con:
        con.register("rows", pa.table({"place": shapes, "trip": nested}))
        con.sql("CREATE TABLE t AS FROM rows LIMIT 1")
        for statement, column in {
            "INSERT INTO t (place) SELECT place FROM rows": "place",
            "INSERT INTO t (trip) SELECT trip FROM rows": "trip.stops.element",
            "CREATE TABLE u AS SELECT place FROM rows": "place",
            "UPDATE t SET place = (SELECT place FROM rows OFFSET 1)": "place",
            "MERGE INTO t USING rows ON false WHEN NOT MATCHED THEN INSERT *": "place",
        }.items():
            with pytest.raises(nunatak.DataError, match=f'column "{column}".*WKB'):
                con.sql(statement)
        assert len(con.sql("FROM t.snapshots")) == len(con.sql("SHOW TABLES")) - 1 == 1
    assert len(list(tmp_path.rglob("*.parquet"))) == 1


def test_a_geography_off_the_map_is_refused(con):
    con.register("rows", pa.table({"g": column_of(iso("POINT (45 120)"), GEOGRAPHY)}))
    with pytest.raises(nunatak.DataError, match=r'column "g".*latitude past 90'):
        con.sql("CREATE TABLE t AS FROM rows")


def unit_vectors(degrees):
    lon, lat = np.radians(degrees).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def test_geography_boxes_hold_the_hull_of_the_vertices():
    random = np.random.default_rng(0)
    centres = random.uniform((-180, -90), (180, 90), (600, 1, 2))
    corners = centres + random.normal(size=(600, 3, 2)) * random.choice([1, 20, 70], (600, 1, 1))
    corners[..., 0], corners[..., 1] = (
        (corners[..., 0] + 180) % 360 - 180,
        corners[..., 1].clip(-90, 90),
    )
    found = extents(pa.array(shapely.to_wkb(shapely.polygons(corners))), types.GEOGRAPHY)
    assert (found[:, 0] > found[:, 2]).sum() > 30 and (found[:, 2] - found[:, 0] < 360).mean() > 0.7
    for at, triangle in enumerate(corners):
        weights = random.dirichlet([0.2] * 3, 200)
        x, y, z = (weights @ unit_vectors(triangle)).T
        lon, lat = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        for box in (found[at], boxes.union(found[at : at + 2], wraps=True)):
            west, south, east, north = box[:4]
            after, before = lon >= west - 1e-6, lon <= east + 1e-6
            is_between = after | before if west > east else after & before
            assert (is_between | (abs(lat) > 89.99999)).all()
            assert ((lat >= south) & (lat <= north)).all()


def test_edges_on_an_ellipsoid_and_coordinates_off_the_map_get_the_whole_world():
    karney = types.Primitive("geography", edges="karney")
    found = extents(pa.array(iso("LINESTRING (0 0, 1 1)", "POINT (190 0)", "POINT (1 2)")), karney)
    assert found[:, :4].tolist() == [[-180, -90, 180, 90]] * 2 + [[1, 2, 1, 2]]


@pytest.mark.parametrize(
    ("lower", "upper", "wraps", "is_kept"),
    [
        ((5, 5), (6, 6), False, False),
        ((5, 5, 0, 0), (6, 6, 1, 1), False, False),
        ((170, 0), (-170, 5), True, False),
        ((170, 0), (1, 5), True, True),
        ((170, 0), (-170, 5), False, True),  # an early draft let a geometry's box wrap
        ((5, 6), (6, 5), False, True),
        ((math.nan, 5), (6, 6), False, True),
        ((350, 0), (365, 5), True, True),
        ((5, 5), None, False, True),
        ((5,), (6,), False, True),
        (shapely.Point(5, 5).wkb, shapely.Point(6, 6).wkb, False, True),
    ],
)
def test_only_sound_bounds_rule_a_file_out(lower, upper, wraps, is_kept):
    sides = [struct.pack(f"<{len(s)}d", *s) if isinstance(s, tuple) else s for s in (lower, upper)]
    found = boxes.from_bounds(*(pa.array([side], pa.binary()) for side in sides))
    windows = windows_round(POINT, types.GEOGRAPHY if wraps else types.GEOMETRY, 0)
    assert boxes.might_overlap(found, windows, wraps).tolist() == [is_kept]
