"""A value that cannot be written is refused under the name of its column."""

import pytest

import nunatak

BROKEN = r"'\x01\x02'::BLOB"


@pytest.mark.parametrize(
    ("sql", "column"),
    [
        (f"INSERT INTO t (place) VALUES (ST_GeomFromWKB({BROKEN}))", "place"),
        (f"INSERT INTO t (place) SELECT ST_GeomFromWKB(b) FROM (VALUES ({BROKEN})) v(b)", "place"),
        ("INSERT INTO t (place) SELECT ST_GeomFromText('POINT(1')", "place"),
        ("UPDATE t SET place = ST_GeomFromGeoJSON('{' || id)", "place"),
        ("""INSERT INTO t (emb) VALUES ('[1, 2, "a"]'::JSON)""", "emb"),
        ("INSERT INTO t (emb) SELECT j::JSON FROM (VALUES ('[1, 2, 3]'), ('{}')) v(j)", "emb"),
        ("CREATE TABLE u (short FLOAT[3] DEFAULT [1, 2])", "short"),
        ("ALTER TABLE t ADD COLUMN n INTEGER DEFAULT 'x'", "n"),
    ],
)
def test_the_error_names_the_column(tmp_path, sql, column):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE t (id INTEGER, place GEOMETRY, emb FLOAT[3])")
        con.sql("INSERT INTO t VALUES (1, ST_GeomFromText('POINT(1 2)'), '[1, 2, 3]'::JSON)")
        with pytest.raises(nunatak.DataError, match=f'(?i)column "{column}"'):
            con.sql(sql)
        rows = con.sql("SELECT id, ST_AsText(place) AS place, emb FROM t").to_pylist()
        assert rows == [{"id": 1, "place": "POINT (1 2)", "emb": [1, 2, 3]}]
