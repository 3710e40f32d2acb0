"""Geometry tables pass between Nunatak and DuckDB's Iceberg extension."""

import pytest

import nunatak
from nunatak_tpcds import duck as offline
from support.rest_server import RestServer

POINTS = "SELECT i AS id, ST_Point(i, i % 3) AS g FROM range({}, {}) AS r(i)"
WINDOW = "ST_Intersects(g, ST_MakeEnvelope({}, 0, {}, 1))"


@pytest.fixture
def engines(tmp_path):
    with (
        RestServer(tmp_path) as server,
        nunatak.connect(server.url) as con,
        offline.connect((*offline.ICEBERG_EXTENSIONS, "spatial"), threads=1) as duck,
    ):
        con.sql("CREATE SCHEMA s")
        duck.execute(
            f"ATTACH '' AS w (TYPE iceberg, ENDPOINT '{server.url}', AUTHORIZATION_TYPE 'none', "
            "ACCESS_DELEGATION_MODE 'none')"
        )
        yield con, duck


def assert_window(con, duck, start, files):
    window = WINDOW.format(start, start + 2)
    query = f"SELECT id, ST_AsText(g) AS t FROM {{}} WHERE {window} ORDER BY id"
    expected = [(i, f"POINT ({i} {i % 3})") for i in range(start, start + 3) if i % 3 < 2]
    assert duck.sql(query.format("w.s.t")).fetchall() == expected
    ours = con.sql(query.format("s.t")).to_pylist()
    assert [row["id"] for row in ours] == [id for id, _ in expected]
    assert con.last_metrics.files_read == files


def test_duckdb_reads_and_appends_to_a_table_in_hilbert_order(engines):
    con, duck = engines
    con.sql(f"CREATE TABLE s.t WRITE ORDERED BY hilbert(g) AS {POINTS.format(0, 20)}")
    duck.execute(f"INSERT INTO w.s.t {POINTS.format(20, 40)}")
    assert_window(con, duck, 3, files=1)
    assert_window(con, duck, 19, files=2)
    assert_window(con, duck, 30, files=1)


def test_each_engine_reads_the_others_shapes(engines):
    con, duck = engines
    con.sql("CREATE TABLE s.t (id INT, g GEOMETRY, s STRUCT(g GEOMETRY))")
    texts = ["POINT Z (1 2 3)", "LINESTRING M (0 0 1, 5 5 2)", "POLYGON ((0 0, 4 0, 0 4, 0 0))"]
    texts += ["GEOMETRYCOLLECTION (POINT (9 9))", "POINT EMPTY"]
    shapes = [f"'{text}'::GEOMETRY" for text in texts] + ["NULL"]
    rows = ", ".join(f"({id}, {shape}, {{'g': {shape}}})" for id, shape in enumerate(shapes))
    con.sql(f"INSERT INTO s.t VALUES {rows}")
    duck.execute(f"INSERT INTO w.s.t VALUES {rows}")
    query = "SELECT ST_AsWKB(g) AS a, ST_AsWKB(s.g) AS b FROM {} ORDER BY id"
    ours = [tuple(row.values()) for row in con.sql(query.format("s.t")).to_pylist()]
    assert ours == duck.sql(query.format("w.s.t")).fetchall()
    assert ours[0::2] == ours[1::2] and len(set(ours)) == len(shapes)
    for x, ids, files in ((9, [3, 3], 2), (10, [], 0)):
        found = con.sql("SELECT id FROM s.t WHERE ST_Intersects(g, ST_Point(?, 9))", [x])
        assert (found["id"].to_pylist(), con.last_metrics.files_read) == (ids, files)


def test_duckdb_sees_the_crs(con):
    con.sql("CREATE TABLE t (g GEOMETRY('EPSG:3857')); INSERT INTO t VALUES ('POINT (1e6 2)')")
    file = con.sql("FROM t.metadata_log_entries")["file"][-1].as_py()
    with offline.connect((*offline.ICEBERG_EXTENSIONS, "spatial"), threads=1) as duck:
        found = duck.execute("SELECT ST_CRS(g), ST_X(g) FROM iceberg_scan(?)", [file]).fetchall()
    assert found == [("EPSG:3857", 1e6)]
