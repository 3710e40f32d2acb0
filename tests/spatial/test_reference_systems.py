"""How a reference system is spelt in a table's schema."""

import json
import re

import pyproj
import pytest
from pyiceberg.types import GeographyType

import nunatak
from nunatak.iceberg.types import type_from_json

LOCAL = "+proj=laea +lat_0=47 +lon_0=8 +ellps=GRS80"


@pytest.mark.parametrize(
    "system", [LOCAL, pyproj.CRS(LOCAL).to_wkt(), pyproj.CRS(2056).to_wkt()], ids=range(3)
)
def test_a_definition_stays_out_of_the_type(tmp_path, system):
    with nunatak.connect(str(tmp_path)) as con:
        con.sql(f"CREATE TABLE t (g GEOMETRY('{system}'))")
        con.sql(f"INSERT INTO t SELECT ST_Point(1, 2, '{system}')")
        assert pyproj.CRS(con.sql("SELECT ST_CRS(g) FROM t")[0][0].as_py()) == pyproj.CRS(system)
    metadata = json.loads(next(tmp_path.rglob("*.metadata.json")).read_text())
    assert re.fullmatch(r"geometry\([\w:.]+\)", metadata["schemas"][0]["fields"][0]["type"])


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("CREATE TABLE t (g GEOMETRY('a)b, c'))", "not a reference system"),
        ("CREATE TABLE t (g GEOGRAPHY(3857))", "projected"),
        ("SELECT ST_Distance(ST_GeogPoint(0, 0, 3857), ST_GeogPoint(3, 4, 3857))", "projected"),
    ],
)
def test_refused(con, sql, message):
    with pytest.raises(nunatak.ProgrammingError, match=message):
        con.sql(sql)


def test_pyicebergs_spelling_keeps_its_edges():
    type = type_from_json(GeographyType("EPSG:4269", "karney").model_dump())
    assert (type.crs, type.edges) == ("EPSG:4269", "karney")
