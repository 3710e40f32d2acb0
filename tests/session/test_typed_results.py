"""Answers that DataFusion alone gets wrong, through the whole engine."""

import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

IDS = [uuid.UUID(int=1), uuid.UUID(int=2**128 - 1)]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("min(u)", IDS[0]),
        ("max(u)", IDS[1]),
        ("max(CASE WHEN n = 0 THEN u END)", IDS[0]),
        ("coalesce(min(u) FILTER (n > 5), max(u))", IDS[1]),
        ("array_agg(u ORDER BY n)", IDS),
    ],
)
def test_a_uuid_stays_a_uuid(con, expression, expected):
    con.sql("CREATE TABLE t (n INTEGER, u UUID)")
    con.sql("INSERT INTO t VALUES (0, ?), (1, ?)", IDS)
    assert con.sql(f"SELECT {expression} FROM t").column(0).to_pylist() == [expected]


def test_json_stays_json(con):
    result = con.sql(
        "SELECT min(j), coalesce(max(j), '0'::JSON), CASE WHEN count(*) > 0 THEN min(j) END "
        "FROM (SELECT range::VARCHAR::JSON AS j FROM range(3))"
    )
    assert [type.extension_name for type in result.schema.types] == ["arrow.json"] * 3


@pytest.mark.parametrize("narrow", [pa.decimal32(9, 2), pa.decimal64(18, 2)], ids=str)
def test_narrow_decimals_sum_and_compare_in_full(con, narrow):
    largest = Decimal(10**narrow.precision - 1).scaleb(-2)
    con.register("t", pa.table({"x": pa.array([largest] * 1000, narrow)}))
    result = con.sql("SELECT sum(x) AS total FROM t WHERE x > 0.001")
    assert result["total"].to_pylist() == [largest * 1000]


def test_several_extremes_do_not_filter_each_others_rows(con):
    generator = random.Random(0)
    columns = {name: generator.sample(range(10**6), 2000) for name in "ab"}
    con.register("source", pa.table(columns))
    con.sql("CREATE TABLE t PARTITIONED BY (bucket(16, a)) AS FROM source")
    result = con.sql("SELECT min(a), max(a), min(b + 1), max(-b) FROM t WHERE a % 2 >= 0")
    a, b = columns.values()
    assert [column[0].as_py() for column in result] == [min(a), max(a), min(b) + 1, -min(b)]
