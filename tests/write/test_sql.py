"""Writing through SQL, taking turns with PyIceberg."""

import datetime as dt

import pyarrow as pa
import pytest
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform
from pyiceberg.types import LongType, StringType

import nunatak
from support import duck as oracle
from support.lake import ids

ROWS = """
    SELECT range AS id, 'n' || (range % 7) AS name, (range / 4)::DECIMAL(9, 2) AS price,
           DATE '1969-12-25' + (range % 20)::INTEGER AS day, [range, NULL] AS items
    FROM range(500)"""


@pytest.fixture
def con(lake):
    with nunatak.connect(str(lake.folder)) as connection:
        yield connection


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "layout",
    [
        "",
        "PARTITIONED BY (month(day), bucket(3, id))",
        "PARTITIONED BY (truncate(2, name)) SORTED BY (price DESC)",
    ],
)
def test_every_engine_reads_the_same_rows(lake, con, duck_iceberg, layout, version):
    con.sql(f"CREATE TABLE t {layout} TBLPROPERTIES ('format-version' = '{version}') AS {ROWS}")
    con.sql("INSERT INTO t SELECT * FROM t WHERE id < 10")
    expected = f"{ROWS} UNION ALL SELECT * FROM ({ROWS}) WHERE id < 10"
    oracle.assert_answer(con.sql("FROM t"), duck_iceberg, expected)
    oracle.assert_answer(con.sql("FROM t"), duck_iceberg, f"FROM {lake.duck_scan()}")
    oracle.assert_answer(lake.theirs().scan().to_arrow(), duck_iceberg, expected)


def test_we_go_on_with_a_table_that_pyiceberg_made_and_evolved(lake, con):
    noon = dt.datetime(2024, 1, 1, 12)
    first = pa.table({"id": pa.array([1], pa.int32()), "ts": [noon], "old": ["gone"]})
    lake.pyiceberg.create_namespace("default")
    table = lake.pyiceberg.create_table("default.t", first.schema)
    with table.update_spec() as spec:
        spec.add_field("ts", DayTransform())
        spec.add_field("id", BucketTransform(4))
    table.append(first)
    with table.update_schema() as schema:
        schema.delete_column("old")
        schema.update_column("id", LongType())
        schema.add_column("note", StringType())
        schema.move_first("note")
    with table.update_sort_order() as order:
        order.desc("id", IdentityTransform())
    con.sql("INSERT INTO t VALUES ('new', 5000000000, TIMESTAMP '1969-12-31 23:00:00')")
    expected = [
        {"note": None, "id": 1, "ts": noon},
        {"note": "new", "id": 5_000_000_000, "ts": dt.datetime(1969, 12, 31, 23)},
    ]
    assert con.sql("FROM t ORDER BY id").to_pylist() == expected
    assert lake.theirs().scan().to_arrow().sort_by("id").to_pylist() == expected
    assert lake.theirs().scan("id = 5000000000").to_arrow().num_rows == 1


def test_a_transaction_reads_its_own_rows_among_other_writers(lake, con):
    def seen():
        return con.sql("SELECT id FROM t ORDER BY id")["id"].to_pylist()

    con.sql("CREATE TABLE t (id BIGINT); BEGIN; INSERT INTO t VALUES (1)")
    lake.theirs().append(ids(2))
    assert seen() == [1]
    con.sql("INSERT INTO t SELECT id + 2 FROM t")
    assert (seen(), lake.read_ids()) == ([1, 3], [2])
    con.sql("COMMIT")
    assert seen() == lake.read_ids() == [1, 2, 3]


def test_a_query_that_fails_late_leaves_no_table(lake, con):
    with pytest.raises(nunatak.DataError):
        con.sql(
            "CREATE TABLE t TBLPROPERTIES ('write.target-file-size-bytes' = '10000') AS "
            "SELECT (CASE WHEN range < 299999 THEN '1' ELSE 'x' END)::INTEGER FROM range(300000)"
        )
    assert not lake.files()
    with pytest.raises(nunatak.TableNotFoundError):
        con.sql("FROM t")
