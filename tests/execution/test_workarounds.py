"""Faults of plain DataFusion that the planner and the runner work round.

Each test fails once DataFusion is mended, which says that its workaround can go.
"""

from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datafusion import SessionContext


@pytest.fixture
def plain():
    ctx = SessionContext()
    ctx.from_pydict({"a": [1, 1, 1, 2, None], "b": [1, 1, 2, 3, 4]}, "t")
    ctx.from_pydict({"x": [1, None], "y": [1, 4]}, "u")
    return lambda sql: [tuple(row.values()) for row in ctx.sql(sql).to_pylist()]


def test_except_all_miscounts(plain):
    assert plain("SELECT a FROM t EXCEPT ALL SELECT x FROM u").count((1,)) != 2


def test_intersect_all_miscounts(plain):
    assert plain("SELECT a FROM t INTERSECT ALL SELECT x FROM u").count((1,)) != 1


def test_in_is_never_null(plain):
    assert plain("SELECT b FROM t WHERE (4 IN (SELECT x FROM u)) IS NULL") == []


def test_a_correlated_limit_is_refused(plain):
    with pytest.raises(Exception, match=r"(?i)correlated|not implemented|subquery"):
        plain("SELECT (SELECT y FROM u WHERE x < a ORDER BY y LIMIT 1) FROM t")


def test_a_null_safe_join_beside_a_filter_matches_nulls(plain):
    rows = plain("SELECT a, b FROM t JOIN u ON b IS NOT DISTINCT FROM y WHERE a = x")
    assert (None, 4) in rows


def test_a_filter_computes_a_volatile_column_again(plain, con):
    rows = "SELECT random() AS x FROM range(10000) WHERE {} % 2 = 1"
    assert max(plain(f"SELECT x FROM ({rows.format('value')}) WHERE x < 0.5"))[0] > 0.5
    for sql in (f"FROM ({rows}) WHERE x < 0.5", f"{rows} GROUP BY x HAVING x < 0.5"):
        assert max(con.sql(sql.format("range"))["x"].to_pylist()) < 0.5


@pytest.mark.parametrize(
    "keys",
    [
        [{"x": 1, "y": None}, {"x": None, "y": 2}, {"x": None, "y": None}, {"x": 1, "y": 2}],
        [[1, None], [None, 2], [None], [], [1, 2]],
    ],
)
def test_a_join_loses_nested_keys_that_hold_nulls(con, keys):
    ctx, table = SessionContext(), pa.table({"k": keys, "i": range(len(keys))})
    ctx.from_arrow(table, "t")
    con.write("t", table)
    join = "SELECT b.i FROM t a JOIN t b ON a.k = b.k ORDER BY b.i"
    assert ctx.sql(join).to_arrow_table().num_rows < len(keys)
    counted = "SELECT (SELECT count(*) FROM range(3) WHERE k::TEXT > range::TEXT) FROM t ORDER BY i"
    for sql in (join, counted):
        assert con.sql(sql).num_rows == len(keys)


def test_a_subquery_loses_its_order(plain):
    assert plain("SELECT b FROM (SELECT b FROM t ORDER BY b DESC)")[0] != (4,)


def test_duplicate_names_are_refused(plain):
    with pytest.raises(Exception, match="unique expression names"):
        plain("SELECT a, a FROM t")


def test_a_missing_file_is_skipped(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "here.parquet")
    ctx = SessionContext()
    files = f"'{tmp_path}/here.parquet', '{tmp_path}/gone.parquet'"
    ctx.sql(f"CREATE EXTERNAL TABLE f (a BIGINT) STORED AS PARQUET LOCATION ({files})")
    assert ctx.sql("SELECT * FROM f").count() == 1


def test_any_returns_wrong_rows(plain):
    assert sorted(plain("SELECT b FROM t WHERE b > ANY (SELECT b FROM t)")) != [(2,), (3,), (4,)]


def test_a_window_that_extends_another_forgets_its_partitions(plain):
    sql = "SELECT count(*) OVER (w ORDER BY b) FROM t WINDOW w AS (PARTITION BY a)"
    assert max(plain(sql)) == (5,)


def test_decimal32_sums_go_wrong():
    ctx = SessionContext()
    ctx.from_arrow(pa.table({"d": pa.array([Decimal("9999999.99")] * 5, pa.decimal32(9, 2))}), "t")
    [row] = ctx.sql("SELECT sum(d) = 49999999.95 AS is_right FROM t").to_pylist()
    assert not row["is_right"]


def test_extension_types_are_lost():
    ctx = SessionContext()
    ctx.from_arrow(pa.table({"u": pa.array([b"0" * 16], pa.uuid())}), "t")
    assert ctx.sql("SELECT min(u) FROM t").to_arrow_table()[0].type != pa.uuid()


def test_a_constant_stays_one_through_an_outer_join(plain):
    sql = "SELECT y FROM t LEFT JOIN (SELECT * FROM u WHERE y = 4) v ON b = y ORDER BY y"
    assert plain(sql)[0] != (4,) or plain(f"{sql} NULLS FIRST")[0] != (None,)
