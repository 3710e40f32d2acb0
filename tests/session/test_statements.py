"""Statements, through the public interface."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import nunatak


def rows(con, sql, parameters=None):
    table = con.sql(sql, parameters)
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def peer(folder):
    return SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db")


TABLE = "CREATE TABLE t (a INTEGER NOT NULL DEFAULT 7, b VARCHAR DEFAULT 'it''s', c DECIMAL(9,2));"


@pytest.mark.parametrize(
    "script",
    [
        TABLE + "INSERT INTO t VALUES (1, 'x', 1.5), (2, NULL, 100)",
        TABLE
        + "INSERT INTO t VALUES (1.5, 2, '3.456'), ('3', 'x', 1), (DEFAULT, DEFAULT, DEFAULT)",
        TABLE + "INSERT INTO t (C, a) VALUES (1 + 1, (SELECT 4))",
        TABLE + "INSERT INTO t DEFAULT VALUES",
        "CREATE TABLE t (d DATE, l DATE[]); INSERT INTO t SELECT NULL, []",
        TABLE + "INSERT INTO t BY NAME SELECT 2.5 AS c, 'y' AS B",
        TABLE + "INSERT INTO t (a) (SELECT * FROM range(3))",
        TABLE + "INSERT INTO t (a) VALUES (1), (2) UNION ALL SELECT 3",
        TABLE + "WITH q AS (SELECT 5) INSERT INTO t (a) SELECT * FROM q",
        TABLE + "WITH q AS (SELECT 5) INSERT INTO t (a) VALUES ((FROM q))",
        "CREATE TABLE t (a INT DEFAULT 1 NULL); INSERT INTO t DEFAULT VALUES",
        TABLE + "INSERT INTO t (a) WITH q AS (SELECT 5) SELECT * FROM q",
        TABLE + "INSERT INTO t (a) VALUES (1); INSERT INTO t SELECT a + 1, b, c FROM t",
        TABLE + "INSERT INTO t SELECT 1, 'x', 1 WHERE false",
        "CREATE TABLE t (a BIGINT); INSERT INTO t VALUES (9007199254740993), (1e0)",
        "CREATE TABLE t (a INT[], s STRUCT(x INT)); INSERT INTO t VALUES ([], {x: 1}), ([1], NULL)",
        "CREATE TABLE t AS SELECT 1 AS a, 2 AS a, 3 AS A, NULL AS n",
        "CREATE TABLE t (x) AS SELECT 1, 2 AS y",
    ],
)
def test_writes_agree_with_duckdb(con, duck, script):
    assert rows(con, script) == duck.execute(script).fetchall()
    assert sorted(rows(con, "FROM t"), key=repr) == sorted(duck.sql("FROM t").fetchall(), key=repr)
    assert rows(con, "DESCRIBE t") == duck.sql("DESCRIBE t").fetchall()


@pytest.mark.parametrize(
    ("sql", "error", "message"),
    [
        ("INSERT INTO t VALUES (1)", nunatak.BindError, "needs 3 values"),
        ("INSERT INTO t SELECT 1, 2, 3, 4", nunatak.BindError, "has 4"),
        ("INSERT INTO t (a, A) VALUES (1, 2)", nunatak.BindError, "twice"),
        ("INSERT INTO t (aa) VALUES (1)", nunatak.ColumnNotFoundError, 'mean "a"'),
        ("INSERT INTO t BY NAME SELECT 1 AS _pos", nunatak.ColumnNotFoundError, "_pos"),
        ("INSERT INTO t (a) VALUES (1), (NULL)", nunatak.IntegrityError, "a"),
        ("INSERT INTO t (a) VALUES ('x')", nunatak.DataError, "x"),
        ("INSERT INTO t (a) VALUES ([1])", nunatak.BindError, 'Column "a"'),
        ("INSERT INTO t (c) SELECT range * 100 FROM range(200000)", nunatak.DataError, "."),
        ("INSERT INTO tt VALUES (1)", nunatak.TableNotFoundError, 'mean "t"'),
        ("CREATE TABLE T (a INT)", nunatak.AlreadyExistsError, "exists"),
        ("CREATE TABLE u (a INT, A INT)", nunatak.BindError, "twice"),
        ("CREATE TABLE u (a, b INT)", nunatak.BindError, "needs a type"),
        ("CREATE TABLE u (a TIMESTAMP DEFAULT now())", nunatak.NotSupportedError, "constant"),
        ("CREATE TABLE u (a DATE DEFAULT current_date)", nunatak.NotSupportedError, "constant"),
        ("CREATE TABLE u (a DOUBLE DEFAULT random())", nunatak.NotSupportedError, "constant"),
        ("CREATE TABLE u (a INT DEFAULT 'x')", nunatak.DataError, "x"),
        ("CREATE TABLE u (id INT) PARTITIONED BY (idd)", nunatak.BindError, 'mean "id"'),
        (
            "CREATE TABLE u AS SELECT CAST('x' || range AS INT) FROM range(3)",
            nunatak.DataError,
            "x",
        ),
        ("CREATE TABLE nowhere.u (a INT)", nunatak.NamespaceNotFoundError, "nowhere"),
        ("DROP TABLE u", nunatak.TableNotFoundError, "u"),
        ("USE defualt", nunatak.NamespaceNotFoundError, 'mean "default"'),
        ("EXPLAIN ANALYZE INSERT INTO t DEFAULT VALUES", nunatak.NotSupportedError, "write"),
        ("EXPLAIN DROP TABLE t", nunatak.NotSupportedError, "EXPLAIN"),
        ("COMMIT", nunatak.ProgrammingError, "BEGIN"),
    ],
)
def test_a_failed_statement_changes_nothing(con, sql, error, message):
    con.sql(TABLE)
    with pytest.raises(error, match=message):
        con.sql(sql)
    assert rows(con, "SHOW TABLES") == [("t",)]
    assert rows(con, "SELECT count(*) FROM t") == [(0,)]


def test_pyiceberg_sees_every_clause(tmp_path):
    with nunatak.connect(tmp_path / "lake") as con:
        con.sql(f"""
            CREATE SCHEMA db COMMENT 'sales';
            CREATE TABLE db.t (id BIGINT NOT NULL COMMENT 'key', ts TIMESTAMP) USING iceberg
            PARTITIONED BY (day(ts), bucket(4, id) AS shard) SORTED BY (id DESC)
            TBLPROPERTIES ('owner' = 'me') LOCATION '{tmp_path}/elsewhere' COMMENT 'orders';
            INSERT INTO db.t VALUES (1, '2026-01-02 03:04:05')
        """)
        assert rows(con, "DESCRIBE db.t")[0] == ("id", "BIGINT", "NO", None, None, "key")
    catalog = peer(tmp_path / "lake")
    table = catalog.load_table("db.t")
    assert catalog.load_namespace_properties("db")["comment"] == "sales"
    assert [str(field.transform) for field in table.spec().fields] == ["day", "bucket[4]"]
    assert table.spec().fields[1].name == "shard"
    assert str(table.sort_order().fields[0]) == "1 DESC NULLS LAST"
    assert {"owner": "me", "comment": "orders"}.items() <= table.properties.items()
    assert table.location().endswith(f"{tmp_path}/elsewhere")
    assert table.scan().to_arrow().to_pylist() == [
        {"id": 1, "ts": dt.datetime(2026, 1, 2, 3, 4, 5)}
    ]


def test_create_table_as_with_typed_columns(con):
    con.sql("CREATE TABLE t (x DECIMAL(4,1) NOT NULL) AS SELECT 2")
    assert rows(con, "FROM t") == [(Decimal("2.0"),)]


@pytest.mark.parametrize(
    ("dialect", "timestamp"), [("duckdb", "TIMESTAMP"), ("spark", "TIMESTAMP WITH TIME ZONE")]
)
def test_sparks_spelling_of_types(dialect, timestamp):
    with nunatak.connect(dialect=dialect) as con:
        con.sql("""
            CREATE TABLE t (
                m MAP<STRING, ARRAY<DECIMAL(9, 2)>> NOT NULL,
                s STRUCT<a: LONG, b: TIMESTAMP>, t TIMESTAMP
            )
        """)
        assert [row[1:3] for row in rows(con, "DESCRIBE t")] == [
            ("MAP(VARCHAR, DECIMAL(9,2)[])", "NO"),
            (f"STRUCT(a BIGINT, b {timestamp})", "YES"),
            (timestamp, "YES"),
        ]


def test_null_as_a_default_and_as_an_option(con):
    con.sql("CREATE TABLE t (a INT DEFAULT NULL NULL); INSERT INTO t DEFAULT VALUES")
    assert rows(con, "FROM t") == [(None,)]


def test_defaults_of_every_kind(con):
    con.sql("""
        CREATE TABLE t (
            d DATE DEFAULT '2020-01-02', f DOUBLE DEFAULT -1.5, n DECIMAL(4,1) DEFAULT 1 + 1,
            b BOOLEAN DEFAULT true, x BLOB DEFAULT 'ab', e INT DEFAULT NULL
        );
        INSERT INTO t DEFAULT VALUES
    """)
    assert rows(con, "FROM t") == [(dt.date(2020, 1, 2), -1.5, Decimal(2), True, b"ab", None)]
    shown = [row[4] for row in rows(con, "DESCRIBE t")]
    assert shown == ["'2020-01-02'", "-1.5", "2.0", "true", r"'\x61\x62'", None]


def test_if_exists_and_if_not_exists(con):
    con.sql("CREATE SCHEMA s; CREATE SCHEMA IF NOT EXISTS S; CREATE TABLE s.t AS SELECT 1 AS a")
    assert rows(con, "CREATE TABLE IF NOT EXISTS S.T AS SELECT 2 AS a") == [(0,)]
    con.sql("DROP TABLE IF EXISTS s.u; DROP TABLE IF EXISTS x.u; DROP SCHEMA IF EXISTS x")
    assert rows(con, "FROM s.t") == [(1,)]


def test_schemas(con):
    con.sql("CREATE SCHEMA Shop; CREATE NAMESPACE shop.old; USE SHOP; CREATE TABLE t (a INT)")
    assert rows(con, "SELECT current_schema()") == [("Shop",)]
    assert [row[1:] for row in rows(con, "SHOW SCHEMAS")] == [
        ("Shop", True),
        ("Shop.old", False),
        ("default", False),
    ]
    assert rows(con, "SHOW TABLES") == [("t",)]
    assert rows(con, "SHOW TABLES FROM default") == []
    with pytest.raises(nunatak.ProgrammingError, match="CASCADE"):
        con.sql("DROP SCHEMA shop")
    con.sql("USE default; DROP SCHEMA shop CASCADE")
    assert len(rows(con, "SHOW SCHEMAS")) == 1


def test_drop_keeps_files_unless_it_purges(tmp_path):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE a AS SELECT 1 AS x; CREATE TABLE b AS SELECT 2 AS x")
        con.sql("DROP TABLE a; DROP TABLE b PURGE; CREATE TABLE a (y VARCHAR)")
        assert con.sql("FROM a").to_pydict() == {"y": []}
    assert len(list(tmp_path.rglob("*.parquet"))) == 1


def test_describe_and_explain(con):
    con.sql("CREATE TABLE t AS SELECT 1 AS a")
    assert rows(con, "DESCRIBE SELECT a, 'x' AS b FROM t")[1][:3] == ("b", "VARCHAR", "YES")
    for sql in ("EXPLAIN FROM t", "EXPLAIN ANALYZE FROM t", "EXPLAIN INSERT INTO t FROM t"):
        assert "Scan" in rows(con, sql)[0][1]
    assert "Scan" in str(con.explain("FROM t WHERE a = ?", [1], analyze=True))
    assert rows(con, "FROM t") == [(1,)]


def test_time_travel(tmp_path):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE t AS SELECT 1 AS a; INSERT INTO t VALUES (2)")
        first = peer(tmp_path).load_table("default.t").snapshots()[0].snapshot_id
        both = "SELECT (SELECT count(*) FROM t FOR VERSION AS OF ?), count(*) FROM t"
        assert rows(con, both, [first]) == [(1, 2)]
        with pytest.raises(nunatak.SnapshotNotFoundError):
            con.sql("FROM t FOR SYSTEM_TIME AS OF '2001-01-01'")
        con.register("frame", pa.table({"a": [1]}))
        with pytest.raises(nunatak.BindError, match="not an Iceberg table"):
            con.sql("FROM frame FOR VERSION AS OF 1")


def test_a_transaction_is_atomic_and_sees_its_own_writes(tmp_path):
    with nunatak.connect(tmp_path) as con, nunatak.connect(tmp_path) as other:
        con.sql("CREATE TABLE a (x INT NOT NULL)")
        con.sql("BEGIN; INSERT INTO a VALUES (1); CREATE TABLE b AS FROM a")
        with pytest.raises(nunatak.IntegrityError):
            con.sql("INSERT INTO a VALUES (2), (NULL)")
        assert rows(con, "SHOW TABLES") == [("a",), ("b",)]
        assert (rows(other, "FROM a"), rows(other, "SHOW TABLES")) == ([], [("a",)])
        con.sql("COMMIT")
        assert rows(other, "FROM a, b") == [(1, 1)]


def test_a_transaction_keeps_its_snapshots_and_its_clock(tmp_path):
    with nunatak.connect(tmp_path) as con, nunatak.connect(tmp_path) as other:
        con.sql(f"CREATE TABLE t LOCATION '{tmp_path}/t' AS SELECT 1 AS x")
        con.register_iceberg("outside", tmp_path / "t")
        look = "SELECT (SELECT sum(x) FROM t), (SELECT sum(x) FROM outside), now()"
        before = rows(con, f"BEGIN; {look}")
        other.sql("INSERT INTO t VALUES (2)")
        assert rows(con, look) == before
        assert rows(con, f"ROLLBACK; {look}")[0][:2] == (3, 3)


@pytest.mark.parametrize("ending", ["ROLLBACK", "SELECT 'left open'"])
def test_an_uncommitted_transaction_leaves_nothing(tmp_path, ending):
    with nunatak.connect(tmp_path) as con:
        con.sql(f"CREATE TABLE a (x INT); BEGIN; INSERT INTO a VALUES (1); {ending}")
    with nunatak.connect(tmp_path) as con:
        assert rows(con, "FROM a") == []
    assert not list(tmp_path.rglob("*.parquet"))


def test_drops_roll_back_too(con):
    con.sql("CREATE TABLE t AS SELECT 1 AS x; BEGIN; DROP TABLE t PURGE; CREATE SCHEMA s")
    assert (rows(con, "SHOW TABLES"), len(rows(con, "SHOW SCHEMAS"))) == ([], 2)
    with pytest.raises(nunatak.ProgrammingError, match="already open"):
        con.sql("BEGIN")
    assert (rows(con, "ROLLBACK; FROM t"), len(rows(con, "SHOW SCHEMAS"))) == ([(1,)], 1)


def test_if_not_exists_holds_when_another_writer_wins_the_name(tmp_path):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE first (x INT)")
        rival = peer(tmp_path)

        def batches():
            rival.create_table("default.t", pa.schema({"theirs": pa.int64()}), f"{tmp_path}/t")
            yield pa.record_batch({"ours": [1]})

        schema = pa.schema({"ours": pa.int64()})
        con.register("slow", pa.RecordBatchReader.from_batches(schema, batches()))
        assert rows(con, "CREATE TABLE IF NOT EXISTS t AS FROM slow") == [(0,)]
        assert con.sql("FROM t").column_names == ["theirs"]
