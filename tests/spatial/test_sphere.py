"""Geographies that run along each other, and those that mean nothing."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
import shapely

import nunatak

ON_A_SQUARE = [  # whose sides are meridians and the equator, but for the top
    "POLYGON ((0 0, 10 0, 10 20, 0 20, 0 0))",
    "POLYGON ((10 2, 12 3, 10 5, 10 2))",
    "POLYGON ((10 2, 8 3, 10 5, 10 2))",
    "POLYGON ((10 0, 10 7, 10 20, 0 20, 0 0, 10 0))",
    "POLYGON ((2 0, 5 0, 3 -1, 2 0))",
    "MULTIPOLYGON (((0 2, -2 3, 0 5, 0 2)), ((10 8, 11 9, 10 10, 10 8)))",
    *(f"LINESTRING ({line})" for line in ("10 2, 10 5", "10 2, 10 4, 10 5", "10 1, 10 9")),
    *(f"LINESTRING ({line})" for line in ("2 0, 5 0", "10 4, 14 3", "10 4, 9 3.5", "0 0, 10 0")),
    *("MULTIPOINT (10 3, 10 7)", "MULTIPOINT (10 3, 5 5)", "POINT (10 3)", "POINT (10 2)"),
    "MULTILINESTRING ((2 0, 10 0), (10 0, 10 3))",
    "LINESTRING (10 0, 13 -3)",
    "GEOMETRYCOLLECTION (POLYGON ((10 1, 13 3, 10 6, 10 1)), POINT (5 5))",
    *("POINT (10 0)", "MULTIPOINT (10 0)", "POINT (5 5)"),
    *("POINT EMPTY", "POLYGON EMPTY"),
]


@pytest.mark.parametrize("east", [0, 37.3, 170, 175])
def test_shared_edges_relate_as_on_the_plane(con, east):
    a, b = np.array(list(itertools.product(shapely.from_wkt(ON_A_SQUARE), repeat=2))).T

    def moved(shapes):
        def turn(x, y):
            return (x + east + 180) % 360 - 180, y

        return shapely.to_wkb(shapely.transform(shapes, turn, interleaved=False))

    con.register("pairs", pa.table({"id": range(len(a)), "a": moved(a), "b": moved(b)}))
    for name in ("intersects", "covers", "contains", "within", "touches", "equals"):
        found = con.sql(f"SELECT st_{name}(a::GEOGRAPHY, b::GEOGRAPHY) FROM pairs ORDER BY id")
        wrong = found[0].to_numpy() != getattr(shapely, name)(a, b)
        assert not wrong.any(), (name, a[wrong], b[wrong])


@pytest.mark.parametrize(
    "test",
    [
        "ST_DWithin(ST_GeogPoint(10, 3), 'LINESTRING (10 0, 10 9)', 0)",
        "NOT ST_DWithin(ST_GeogPoint(10, 3), ST_GeogPoint(10, 3), -1)",
        "ST_Equals(ST_GeogPoint(180, 3), ST_GeogPoint(-180, 3))",
        "ST_Equals('MULTIPOINT (180 3)', ST_GeogPoint(-180, 3))",
        "ST_Touches('LINESTRING (170 0, 180 0)', ST_GeogPoint(-180, 0))",
        "ST_Contains('MULTILINESTRING ((170 0, 180 0), (-180 0, -9 0))', ST_GeogPoint(180, 0))",
        "TRY_CAST(ST_Point('nan'::DOUBLE, 1) AS GEOGRAPHY) IS NULL",
        "ST_Length('MULTILINESTRING ((1 0, 0 0), (180 0, 179 0))'::GEOGRAPHY) < 223000",
    ],
)
def test_holds(con, test):
    assert con.sql(f"SELECT {test}")[0].to_pylist() == [True]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("ST_GeogPoint('nan'::DOUBLE, 1)", "longitudes"),
        ("'LINESTRING (0 0, 1 NaN, 2 2)'::GEOGRAPHY", "longitudes"),
        ("ST_Length('LINESTRING (0 0, 180 0)'::GEOGRAPHY)", "opposite points"),
        ("ST_Within(ST_GeogPoint(8, 47), ST_MakeEnvelope(-180, -90, 180, 90))", "opposite points"),
        (
            "ST_Covers('LINESTRING (0 0, 100 0, -160 0)'::GEOGRAPHY, 'LINESTRING (1 0, 2 0)')",
            "hemisphere",
        ),
    ],
)
def test_refused(con, expression, message):
    with pytest.raises(nunatak.Error, match=message):
        con.sql(f"SELECT {expression}")
