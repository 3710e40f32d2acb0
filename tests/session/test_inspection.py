"""Temporary views, information_schema, DESCRIBE, SHOW, SUMMARIZE and qualified names."""

import pytest

import nunatak
from nunatak_sql.errors import LimitExceededError
from support.duck import Both

_SETUP = """
    CREATE TABLE t (a INT NOT NULL DEFAULT 3, b DECIMAL(5, 2), s VARCHAR, d DATE, l INT[]);
    INSERT INTO t VALUES (1, 1.5, 'x', '2020-01-01', [1]), (2, NULL, 'y', NULL, NULL);
    CREATE TEMP VIEW v (x) AS SELECT a, s FROM t WHERE a > 1;
"""


def rows(con: nunatak.Connection, sql: str) -> list[tuple[object, ...]]:
    return [tuple(row.values()) for row in con.sql(sql).to_pylist()]


def test_as_in_duckdb(both: Both) -> None:
    both.execute(_SETUP)
    for sql in (
        "DESCRIBE SELECT a, a + 1 AS next, s, NULL::INT AS n FROM t WHERE a > 0",
        "SHOW t",
        "SELECT column_name FROM (DESCRIBE v)",
        "FROM (SHOW TABLES)",
        "SELECT name, column_names, column_types, temporary FROM (SHOW ALL TABLES)",
        "SELECT * EXCLUDE (q25, q50, q75) FROM (SUMMARIZE t)",
        "SUMMARIZE SELECT a FROM t WHERE false",
        "SELECT * EXCLUDE (table_catalog, table_schema) FROM information_schema.tables",
        "SELECT * EXCLUDE (table_catalog, table_schema) FROM information_schema.columns",
        "SELECT * EXCLUDE view_definition FROM information_schema.views WHERE table_name = 'v'",
        "FROM information_schema.schemata LIMIT 0",
        "SELECT v.x, w.s FROM v, temp.v w, main.t",
    ):
        both.check(sql)


def test_summary_keeps_the_order_of_columns(con: nunatak.Connection) -> None:
    columns = ", ".join(f"range + {n} AS c{n}" for n in range(20))
    summary = con.sql(f"SUMMARIZE SELECT {columns} FROM range(101)")
    assert summary["column_name"].to_pylist() == [f"c{n}" for n in range(20)]
    assert [summary[name][0].as_py() for name in ("q25", "q50", "q75")] == ["25", "50", "75"]


def test_life_of_a_view(con: nunatak.Connection) -> None:
    con.sql(_SETUP + "INSERT INTO t (a) VALUES (7); CREATE TEMP VIEW IF NOT EXISTS v AS SELECT 0")
    assert rows(con, "SELECT x FROM V ORDER BY x") == [(2,), (7,)]
    assert rows(con, "CREATE OR REPLACE TEMPORARY VIEW v AS SELECT 5; FROM v") == [(5,)]
    assert rows(con, "DROP VIEW v; DROP VIEW IF EXISTS v; SHOW TABLES") == [("t",)]


@pytest.mark.parametrize(
    ("sql", "error", "message"),
    [
        ("CREATE TEMP VIEW v AS SELECT 1", nunatak.ProgrammingError, "already"),
        ("CREATE TEMP VIEW w AS FROM missing", nunatak.TableNotFoundError, "missing"),
        ("CREATE TEMP VIEW w (p, q) AS SELECT 1", nunatak.ProgrammingError, "2 are named"),
        ("CREATE TEMP VIEW w AS SELECT ?", nunatak.NotSupportedError, "parameter"),
        ("CREATE TEMP VIEW db.w AS SELECT 1", nunatak.NotSupportedError, "schema"),
        ("CREATE OR REPLACE TEMP VIEW v AS FROM v; FROM v", LimitExceededError, "nested"),
        ("DROP VIEW t", nunatak.ProgrammingError, "not a view"),
        ("DROP VIEW absent", nunatak.TableNotFoundError, "does not exist"),
        ("INSERT INTO v VALUES (1, 'a')", nunatak.ProgrammingError, "read-only"),
        ("FROM v FOR VERSION AS OF 1", nunatak.ProgrammingError, "versions"),
        ("FROM information_schema.routines", nunatak.NotSupportedError, "routines"),
    ],
)
def test_mistake(con: nunatak.Connection, sql: str, error: type[Exception], message: str) -> None:
    con.sql(_SETUP)
    with pytest.raises(error, match=message):
        con.sql(sql)


def test_catalog_in_front_of_a_name(con: nunatak.Connection) -> None:
    con.sql("CREATE SCHEMA db; CREATE TABLE default.db.t AS SELECT 1 AS a")
    assert rows(con, "SELECT default.db.t.a, current_catalog FROM db.t") == [(1, "default")]
    assert rows(con, "SHOW DATABASES") == [("default",)]
    con.sql("CREATE SCHEMA default.db; CREATE TABLE default.db.t AS SELECT 2 AS a")
    assert rows(con, "SELECT x.a, y.a AS b FROM default.db.t x, db.t y") == [(2, 1)]


def test_show_schemas_gives_the_same_as_a_subquery(tmp_path):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE SCHEMA sales; CREATE SCHEMA sales.north; CREATE SCHEMA art; USE sales")
        con.sql('CREATE SCHEMA "sales-old"')
        listed = con.sql("SHOW SCHEMAS")
        names = ["art", "default", "sales", "sales.north", "sales-old"]
        assert listed["schema_name"].to_pylist() == names
        assert con.sql("FROM (SHOW SCHEMAS)").to_pylist() == listed.to_pylist()
