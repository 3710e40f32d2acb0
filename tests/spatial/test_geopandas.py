"""GeoPandas frames and GeoArrow, in and out."""

import json
import re

import geopandas
import pyarrow as pa
import pyproj
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

import nunatak
from nunatak.files.text import as_text

WIDE = "+proj=laea +lat_0=-20"
SHAPES = [
    ["POINT (1 2)", "POINT (3 4)"],
    ["POINT Z (1 2 3)", "POINT Z (3 4 5)"],
    ["LINESTRING (0 0, 1 1)", "LINESTRING EMPTY"],
    ["POLYGON ((0 0, 9 0, 9 9, 0 0), (5 1, 6 1, 6 2, 5 1))", "POLYGON EMPTY"],
    ["MULTIPOINT (0 0, 1 1)", "MULTIPOINT (2 2)"],
    ["MULTILINESTRING ((0 0, 1 1), (2 2, 3 3))", "MULTILINESTRING EMPTY"],
    ["MULTIPOLYGON (((0 0, 1 0, 1 1, 0 0)), ((5 5, 6 5, 6 6, 5 5)))", "MULTIPOLYGON EMPTY"],
]


def places(texts, crs):
    shapes = shapely.from_wkt([texts[0], None, *texts])
    return geopandas.GeoDataFrame({"id": range(len(shapes))}, geometry=shapes, crs=crs)


def read(con, table):
    return geopandas.GeoDataFrame.from_arrow(con.sql(f"FROM {table} ORDER BY id"))


@pytest.mark.parametrize("crs", ["EPSG:4326", "OGC:CRS84", "EPSG:27700", "+proj=laea +lat_0=12.5"])
def test_a_frame_keeps_its_reference_system(con, crs):
    frame = places(["POINT (1 2)", "LINESTRING (0 0, 1 1)"], crs)
    con.register("frame", frame)
    con.write("stored", frame)
    assert_geodataframe_equal(read(con, "frame"), frame)
    assert_geodataframe_equal(read(con, "stored"), frame)
    con.write("stored", frame)
    assert con.sql("FROM stored s JOIN frame f ON st_equals(s.geometry, f.geometry)").num_rows == 10


def test_a_frame_without_a_reference_system_adapts(con):
    frame = places(SHAPES[0], None)
    con.register("frame", frame)
    assert read(con, "frame").crs is None
    con.sql("CREATE TABLE stored (id BIGINT, geometry GEOMETRY('EPSG:3857'))")
    con.write("stored", frame)
    assert_geodataframe_equal(read(con, "stored"), frame.set_crs(3857))


def test_a_frame_in_another_reference_system_is_refused(con):
    con.write("stored", places(SHAPES[0], 3857))
    with pytest.raises(nunatak.ProgrammingError, match=r'"geometry".*EPSG:4326 and EPSG:3857'):
        con.write("stored", places(SHAPES[0], 4326))
    assert len(read(con, "stored")) == 4


@pytest.mark.parametrize("interleaved", [True, False])
@pytest.mark.parametrize("texts", SHAPES, ids=lambda texts: texts[0].partition(" (")[0])
def test_native_encodings_come_in(con, texts, interleaved):
    frame = places(texts, 3857)
    table = pa.table(frame.to_arrow(geometry_encoding="geoarrow", interleaved=interleaved)).slice(1)
    expected = frame[1:].reset_index(drop=True)
    for data in (table, table.to_reader(max_chunksize=2)):
        con.register("frame", data)
        assert_geodataframe_equal(read(con, "frame"), expected)


def test_broken_wkt_names_its_column(con):
    field = pa.field("spot", pa.string(), metadata={"ARROW:extension:name": "geoarrow.wkt"})
    con.register("good", pa.table([["POINT (1 2)"]], pa.schema([field])))
    assert con.sql("SELECT st_y(spot) FROM good")[0].to_pylist() == [2]
    with pytest.raises(nunatak.DataError, match='"spot"'):
        con.register("bad", pa.table([["POINT ("]], pa.schema([field])))


def test_a_system_without_a_code_is_kept_in_a_property(tmp_path):
    frame = places(SHAPES[0], "+proj=laea +lat_0=12.5")
    other = frame.to_crs("+proj=laea +lat_0=40")
    with nunatak.connect(tmp_path) as con:
        con.write("stored", frame)
        con.register("other", other)
        with pytest.raises(nunatak.ProgrammingError, match="differ"):
            con.sql("INSERT INTO stored FROM other")
        con.sql("CREATE OR REPLACE TABLE stored AS FROM other")
        con.sql(
            f"ALTER TABLE stored ADD COLUMN more GEOMETRY('{frame.to_crs(WIDE).crs.to_json()}')[]"
        )
        con.sql("ALTER TABLE stored DROP COLUMN more; UPDATE stored SET id = id")
        assert_geodataframe_equal(read(con, "stored"), other)
    metadata = json.loads(max(tmp_path.rglob("*.metadata.json")).read_text())
    keys = set(re.findall(r"geometry\(projjson:([\w.]+)\)", json.dumps(metadata["schemas"])))
    stored = {pyproj.CRS(metadata["properties"][key]) for key in keys}
    assert len(stored) == 3
    assert any(system == other.crs for system in stored)


def test_the_command_line_prints_wkt(con):
    shapes = "st_point(1, 2), 'LINESTRING (0 0, 1 1, 2 2, 3 3, 4 4, 5 5, 6 6, 7 7, 8 8, 9 9)', NULL"
    result = con.sql(f"SELECT unnest([{shapes}])")[0].combine_chunks()
    assert [text and text[:11] for text in as_text(result).to_pylist()] == [
        "POINT (1 2)",
        "LINESTRING ",
        None,
    ]
