"""ATTACH, DETACH and USE, and names that say their catalog."""

import gc
import weakref

import duckdb
import pyarrow as pa
import pytest

import nunatak
from support.results import column, rows


def test_names_mean_what_they_do_in_duckdb():
    script = """
        ATTACH ':memory:' AS one; ATTACH ':memory:' AS two; ATTACH IF NOT EXISTS ':memory:' AS TWO;
        CREATE SCHEMA one.db; CREATE SCHEMA two.db; USE one;
        CREATE TABLE t AS SELECT 1 AS x; CREATE TABLE two.t AS SELECT 2 AS x;
        CREATE TABLE db.t AS SELECT 3 AS x; CREATE TABLE two.db.t AS SELECT 4 AS x;
        FROM t; FROM one.t; FROM two.t; FROM Two.main.T; FROM db.t; FROM two.db.t;
        SELECT one.db.t.x, two.db.t.x FROM one.db.t, two.db.t;
        INSERT INTO two.db.t SELECT x * 10 FROM db.t; UPDATE two.db.t SET x = t.x + 1;
        DELETE FROM two.db.t USING one.db.t AS o WHERE two.db.t.x = o.x + 2;
        MERGE INTO two.t USING db.t AS s ON false WHEN NOT MATCHED THEN INSERT VALUES (s.x);
        CREATE VIEW two.db.v AS FROM t; FROM two.db.v; ALTER TABLE two.t RENAME TO u; FROM two.u;
        DROP TABLE two.u; USE two.db; FROM t;
        SELECT current_database(), current_schema(); SHOW TABLES;
        SELECT name FROM (SHOW TABLES); SHOW TABLES FROM one.db;
        SELECT table_catalog, table_name FROM information_schema.tables WHERE table_schema = 'db';
        DROP TABLE one.db.t; DROP SCHEMA one.db; DETACH one; DETACH DATABASE IF EXISTS one; FROM t
    """
    with duckdb.connect() as duck, nunatak.connect() as con:
        for sql in map(str.strip, script.split(";")):
            expected, found = duck.execute(sql).fetchall(), rows(con, sql)
            if sql.startswith(("FROM", "SELECT", "SHOW")):
                assert sorted(found) == sorted(expected), sql


def test_listings(two):
    two.sql("ATTACH './b' AS again (READ_ONLY); USE b.db")
    for word in ("DATABASES", "CATALOGS"):
        assert rows(two, f"SHOW {word}") == [("again",), ("b",), ("default",)]
    assert ("again", "folder", True) in rows(two, "FROM information_schema.catalogs")
    assert rows(two, "SHOW SCHEMAS") == [("b", "db", True), ("b", "default", False)]
    assert rows(two, "SHOW SCHEMAS FROM again")[0] == ("again", "db", False)
    assert column(two, "FROM b.information_schema.tables") == ["b"]
    assert column(two, "SHOW ALL TABLES") == ["again", "b", "default"]


def test_default_is_a_schema_alone_and_a_catalog_before_one(two):
    two.sql("CREATE TABLE u AS SELECT 'a'; CREATE TABLE b.u AS SELECT 'b'; USE b")
    assert column(two, "FROM default.u") == ["b"]
    assert column(two, "FROM default.default.u") == column(two, "FROM default.db.t") == ["a"]
    assert rows(two, "USE default; SELECT current_catalog()") == [("default",)]


def test_statements_act_on_the_catalog_that_they_name(two):
    two.sql("""
        ALTER TABLE b.db.t CREATE BRANCH w; INSERT INTO b.db.t.branch_w VALUES ('w');
        CALL b.system.fast_forward('db.t', 'main', 'w'); INSERT OVERWRITE b.db.t FROM b.db.t;
        ANALYZE b.db.t; OPTIMIZE b.db.t;
        CALL system.rewrite_data_files('b.db.t', where => 'x > ''a''');
        CALL b.system.expire_snapshots('b.db.t', now()); CALL b.system.remove_orphan_files('db.t');
        ALTER TABLE b.db.t ALTER COLUMN x SET NOT NULL;
        ALTER TABLE b.db.t SET TBLPROPERTIES ('k' = 'v');
        CREATE OR REPLACE TABLE b.db.copy AS FROM db.t; TRUNCATE b.db.copy;
        DROP TABLE b.db.copy PURGE;
        EXPLAIN DELETE FROM b.db.t WHERE x = 'w'; DESCRIBE b.db.t; SHOW CREATE TABLE b.db.t
    """)
    two.write("b.db.t", pa.table({"x": ["p"]}))
    assert column(two, "FROM b.db.t") == ["b", "p", "w"]
    assert rows(two, "SHOW TBLPROPERTIES b.db.t ('k')") == [("k", "v")]
    assert column(two, "SELECT name FROM b.db.t.refs") == ["main", "w"]
    assert column(two, "SELECT count(*) FROM db.t.snapshots") == [1]
    assert column(two, "FROM db.t") == ["a"]


def test_a_view_reads_its_own_catalog_under_any_name(two):
    two.sql("CREATE VIEW b.db.v AS FROM t UNION ALL FROM db.t UNION ALL FROM b.db.t")
    two.sql("CREATE VIEW db.v AS FROM default.db.t; CREATE VIEW db.w AS FROM b.db.v")
    assert column(two, "FROM db.w") == ["b"] * 3
    with nunatak.connect() as con:
        con.sql("ATTACH 'a' AS b; ATTACH 'b' AS c; ATTACH 'a' AS db")
        assert column(con, "FROM c.db.v") == ["b"] * 3
        assert column(con, "FROM b.db.v") == ["a"]


def test_a_transaction_reads_many_catalogs_and_writes_one(two):
    two.sql("BEGIN; INSERT INTO b.db.t FROM db.t")
    for sql in ("INSERT INTO db.t VALUES ('z')", "CREATE SCHEMA s", "DROP TABLE db.t"):
        with pytest.raises(nunatak.NotSupportedError, match="two catalogs"):
            two.sql(sql)
    with pytest.raises(nunatak.ProgrammingError, match="open transaction"):
        two.sql("DETACH b")
    with nunatak.connect("a") as other:
        other.sql("DELETE FROM db.t")
    assert column(two, "FROM db.t") == ["a"]
    assert column(two, "COMMIT; FROM b.db.t") == ["a", "b"]
    assert column(two, "BEGIN; DELETE FROM b.db.t; ROLLBACK; FROM b.db.t") == ["a", "b"]


def test_a_failed_write_does_not_claim_the_transaction(two):
    with pytest.raises(nunatak.DataError):
        two.sql("BEGIN; INSERT INTO b.db.t SELECT x::INT FROM db.t")
    assert column(two, "INSERT INTO db.t VALUES ('z'); COMMIT; FROM db.t") == ["a", "z"]


def test_kept_plans_follow_use_and_end_at_detach(two):
    for catalog, expected in [("default", "a"), ("b", "b")] * 2:
        two.sql(f"USE {catalog}")
        assert column(two, "FROM db.t") == column(two, "FROM db.t") == [expected]
    two.sql("USE default")
    assert column(two, "FROM b.db.t") == ["b"]
    detached = weakref.ref(two._session._state.catalogs["b"])
    two.sql("DETACH b")
    gc.collect()
    assert detached() is None
    with pytest.raises(nunatak.TableNotFoundError):
        two.sql("FROM b.db.t")
    two.sql("ATTACH 'a' AS b")
    assert column(two, "FROM b.db.t") == ["a"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("ATTACH 'c' AS B", "attached already"),
        ("ATTACH 'c' AS temp", "reserved"),
        ("ATTACH ':memory:'", "needs a name"),
        ("ATTACH 'c' (READ_ONLY)", "no such folder"),
        ("ATTACH 'c' (READ_ONLY maybe)", "READ_ONLY"),
        ("ATTACH 'c' (READ_ONLY, READ_WRITE)", "twice"),
        ("ATTACH 'c' (TYPE postgres)", "only as iceberg"),
        ("ATTACH 'c' (ENDPONT 'x')", 'mean "ENDPOINT"'),
        ("ATTACH 'c' (TOKEN 'x')", "ENDPOINT"),
        ("ATTACH 'c' (TYPE rest)", "'type'"),
        ("ATTACH 'c' (CLIENT_ID 'x')", "go together"),
        ("ATTACH 'c' (TOKEN 'x', 'token' 'y')", "Two options"),
        ("ATTACH 's3://bucket/w' AS c", "s3://"),
        ("ATTACH OR REPLACE 'c'", "OR REPLACE"),
        ("DETACH c", "No catalog"),
        ("DETACH default", "opened on it"),
        ("USE b; DETACH b", "in use"),
        ("USE b.nope", "nope"),
        ("FROM b.db.nope", 'catalog "b"'),
        ("ALTER TABLE db.t RENAME TO b.db.u", "another catalog"),
        ("CALL b.system.expire_snapshots('default.db.t')", "does not exist"),
        ("CALL c.system.expire_snapshots('db.t')", "not supported"),
    ],
)
def test_refusals(two, sql, message):
    with pytest.raises(nunatak.DatabaseError, match=message) as caught:
        two.sql(sql)
    assert not isinstance(caught.value, nunatak.InternalError)
    assert column(two, "SHOW DATABASES") == ["b", "default"]
