"""`hilbert(g)` as a write order and in rewrites."""

import json

import numpy as np
import pyarrow as pa
import pytest
import shapely

import nunatak
from nunatak.kernels import hilbert
from nunatak_sql.arrow import result_type
from nunatak_sql.types import GEOMETRY

PROPERTY = "nunatak.write.sort-order"


@pytest.fixture
def con(tmp_path):
    """`cells` has the centres of a grid over the map, shuffled."""
    ids = np.random.default_rng(0).permutation(256)
    points = shapely.points((ids % 16 + 0.5) * 22.5 - 180, (ids // 16 + 0.5) * 11.25 - 90)
    shapes = pa.ExtensionArray.from_storage(result_type(GEOMETRY), pa.array(shapely.to_wkb(points)))
    with nunatak.connect(tmp_path) as connection:
        connection.register("cells", pa.table({"id": ids, "g": shapes}))
        yield connection


def follows_curve(con):
    ids = con.sql("SELECT id FROM t ORDER BY _pos")["id"].to_numpy()
    return len(ids) == 256 and (abs(np.diff(ids % 16)) + abs(np.diff(ids // 16)) == 1).all()


def metadata(con):
    with open(
        con.sql("FROM t.metadata_log_entries")["file"][-1].as_py().removeprefix("file://")
    ) as file:
        return json.load(file)


@pytest.mark.parametrize("size", [2**-20, 1, 2**12])
def test_each_step_goes_to_a_neighbour_at_any_scale(size):
    x, y = np.divmod(np.arange(1024), 32)
    scale = size * (1 + 2**-38)
    high, low = hilbert.positions((x + 0.5) * 360 * scale - 180, (y + 0.5) * 180 * scale - 90).T
    order = np.lexsort([low, high])
    assert (abs(np.diff(x[order])) + abs(np.diff(y[order])) == 1).all()


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE t WRITE ORDERED BY hilbert(g) AS FROM cells",
        "CREATE TABLE t (a INT, b INT);"
        "CREATE OR REPLACE TABLE t SORTED BY (hilbert(g)) AS FROM cells",
        "CREATE TABLE t AS FROM cells LIMIT 0; ALTER TABLE t WRITE ORDERED BY hilbert(g) DESC, id;"
        "ALTER TABLE t RENAME COLUMN g TO place; INSERT INTO t FROM cells",
        "CREATE TABLE t AS FROM cells; OPTIMIZE t ORDER BY hilbert(g)",
        "CREATE TABLE t AS FROM cells; CALL system.rewrite_data_files('t', "
        "sort_order => 'hilbert(g)', options => map('rewrite-all', 'true'))",
        "CREATE TABLE t AS FROM cells; ALTER TABLE t WRITE ORDERED BY hilbert(g);"
        "CALL system.rewrite_data_files('t', 'sort', options => map('rewrite-all', 'true'))",
    ],
)
def test_rows_follow_the_curve_and_other_engines_see_no_strange_transform(con, script):
    con.sql(script)
    assert follows_curve(con)
    assert "hilbert" not in json.dumps(metadata(con)["sort-orders"])
    assert con.sql("SELECT sort_order_id FROM t.files").to_pylist() == [{"sort_order_id": 0}]


def test_terms_before_it_are_the_standard_order(con):
    con.sql("CREATE TABLE t WRITE ORDERED BY (truncate(128, id), hilbert(g)) AS FROM cells")
    [*_, order] = metadata(con)["sort-orders"]
    assert [term["transform"] for term in order["fields"]] == ["truncate[128]"]
    assert max(con.sql("FROM t WHERE _pos < 128")["id"].to_pylist()) == 127
    shown = con.sql("SHOW CREATE TABLE t")[0][0].as_py()
    assert "hilbert(g) ASC NULLS FIRST" in shown and PROPERTY not in shown
    with pytest.raises(nunatak.ProgrammingError, match="write order"):
        con.sql("ALTER TABLE t DROP COLUMN g")


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t WRITE UNORDERED",
        "CREATE OR REPLACE TABLE t AS FROM cells LIMIT 0",
        f"ALTER TABLE t SET TBLPROPERTIES ('{PROPERTY}' = '[1]')",
    ],
)
def test_the_order_can_lapse(con, change):
    con.sql(f"CREATE TABLE t WRITE ORDERED BY hilbert(g) AS FROM cells LIMIT 0; {change}")
    con.sql("INSERT INTO t FROM cells")
    assert con.sql("SELECT id FROM t ORDER BY _pos") == con.sql("SELECT id FROM cells")


def test_null_and_empty_shapes_sort_as_null(con):
    con.sql("CREATE TABLE t (id INT, g GEOGRAPHY) WRITE ORDERED BY hilbert(g) NULLS LAST, id")
    values = [shapely.Point().wkb, shapely.LineString([(179, 0), (-179, 1)]).wkb]
    con.sql("INSERT INTO t VALUES (3, NULL), (2, ?), (4, ?)", values)
    assert con.sql("SELECT id FROM t ORDER BY _pos")["id"].to_pylist() == [4, 2, 3]


@pytest.mark.parametrize(
    ("clause", "message"),
    [
        ("WRITE ORDERED BY hilbert(id)", "does not apply to BIGINT"),
        ("WRITE ORDERED BY g", r"Sort by hilbert\(g\)"),
        ("PARTITIONED BY (hilbert(g))", "no partition transform"),
    ],
)
def test_misuse_is_explained(con, clause, message):
    with pytest.raises(nunatak.Error, match=message):
        con.sql(f"CREATE TABLE t {clause} AS FROM cells")
