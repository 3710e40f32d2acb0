"""Views of the catalog: ours, and those that Spark and Trino leave in a JDBC catalog."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.view.metadata import ViewMetadata

import nunatak


def catalog(db, sql, parameters=()):
    with closing(sqlite3.connect(db.lake.folder / "catalog.db")) as connection, connection:
        return connection.execute(sql, parameters).fetchall()


def stored(db, name="v"):
    select = "SELECT metadata_location FROM iceberg_tables WHERE iceberg_type = 'VIEW'"
    ((location,),) = catalog(db, f"{select} AND table_name = ?", [name])
    return ViewMetadata.model_validate_json(Path(location.removeprefix("file://")).read_text())


def plant(db, texts, columns, **properties):
    """The view default.v over the schema s, as another engine would store it."""
    fields = [
        {"id": id, "name": name, "required": False, "type": type}
        for id, (name, type) in enumerate(columns.items())
    ]
    version = {
        "version-id": 1,
        "schema-id": 0,
        "timestamp-ms": 1,
        "summary": {},
        "default-catalog": "prod",
        "default-namespace": ["s"],
        "representations": [{"type": "sql", "sql": s, "dialect": d} for d, s in texts.items()],
    }
    document = {
        "view-uuid": "0" * 32,
        "format-version": 1,
        "location": str(db.lake.folder / "v"),
        "current-version-id": 1,
        "versions": [version],
        "properties": properties,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
        "version-log": [{"timestamp-ms": 1, "version-id": 1}],
    }
    file = db.lake.folder / "00001-v.metadata.json"
    file.write_text(json.dumps(document))
    row = "('default', 'default', 'v', ?, NULL, 'VIEW')"
    catalog(db, f"INSERT INTO iceberg_tables VALUES {row}", [str(file)])
    return file


@pytest.fixture(autouse=True)
def _tables(db):
    db("""CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 7 AS id, ['a', 'b'] AS l;
        CREATE TABLE t AS SELECT 1 AS id""")


def test_a_views_life(db):
    db("CREATE VIEW v (n COMMENT 'doubled') COMMENT 'about' AS SELECT id * 2, 'x' AS y FROM t")
    assert db.rival.sql("FROM V").to_pylist() == [{"n": 2, "y": "x"}]
    assert stored(db).schemas[0].fields[0].doc == "doubled"
    assert db.lake.pyiceberg.list_tables("default") == [("default", "t")]
    assert (db.column("SHOW TABLES"), db("SHOW VIEWS")) == (["t", "v"], [("default", "v", False)])
    assert db("SELECT table_type FROM information_schema.tables WHERE table_name = 'v'") == [
        ("VIEW",)
    ]
    (text,) = db.column("SHOW CREATE VIEW v")
    db(f"DROP VIEW v; {text}; CREATE VIEW IF NOT EXISTS v AS SELECT 0")
    assert db.column("SHOW CREATE TABLE v") == [text]
    db("""ALTER VIEW v SET TBLPROPERTIES ('version.history.num-entries' = 2);
        CREATE OR REPLACE VIEW v AS SELECT 3 AS id; ALTER VIEW v AS SELECT id + 3 AS id FROM t;
        ALTER VIEW v RENAME TO s.w""")
    view = stored(db, "w")
    assert [version.version_id for version in view.versions] == [2, 3]
    assert [entry.version_id for entry in view.version_log] == [2, 3]
    assert (len(view.schemas), view.properties["comment"], db.ids("s.w")) == (2, "about", [4])
    db.refuses("DROP SCHEMA s", "holds")
    db("DROP SCHEMA s CASCADE; DROP VIEW IF EXISTS s.w")
    assert catalog(db, "SELECT table_name FROM iceberg_tables") == [("t",)]


def test_names_mean_what_they_did_to_the_author(db):
    db("CREATE VIEW v AS SELECT id, (SELECT count(*) FROM t.snapshots) FROM t; USE s")
    db.con.register("t", pa.table({"id": [99]}))
    assert db("WITH t AS (SELECT 5 AS id) FROM default.v") == [(1, 1)]


def test_a_star_keeps_its_columns(db):
    db("CREATE VIEW v (a) AS FROM s.t; ALTER TABLE s.t ADD z INT FIRST")
    assert db("FROM v") == [(7, ["a", "b"])]
    db("ALTER TABLE s.t DROP id")
    db.refuses("FROM v", "no longer fits")


def test_a_pivot_never_shows_one_value_under_anothers_name(db):
    db("CREATE VIEW v AS PIVOT t ON id USING count(*); UPDATE t SET id = 2")
    db.refuses("FROM v", "no longer fits")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("CREATE VIEW v AS SELECT 1", "already exists"),
        ("CREATE OR REPLACE VIEW T AS SELECT 1", "already exists"),
        ("CREATE TABLE V (id INT)", "already exists"),
        ("CREATE OR REPLACE TABLE v (id INT)", "already exists"),
        ("ALTER TABLE t RENAME TO v", "already exists"),
        ("CREATE OR REPLACE VIEW v AS FROM v", "cannot read itself"),
        ("CREATE OR REPLACE VIEW v AS FROM w", "v reads default.w reads default.v"),
        ("CREATE VIEW x AS FROM passing", "temporary"),
        ("CREATE VIEW x AS FROM temp.passing", "temporary"),
        ("CREATE VIEW x AS SELECT ?", "parameter"),
        ("CREATE VIEW x (a, b) AS SELECT 1", "2 are named"),
        ("CREATE VIEW x AS SELECT INTERVAL 1 DAY AS i", "no type"),
        ("CREATE VIEW nowhere.x AS SELECT 1", "does not exist"),
        ("ALTER VIEW x AS SELECT 1", "does not exist"),
        ("DROP VIEW t", "is a table"),
        ("DROP TABLE v", "is a view"),
        ("DROP TABLE IF EXISTS v", "is a view"),
        ("INSERT INTO v VALUES (1)", "is a view"),
        ("ALTER TABLE v ADD x INT", "is a view"),
        ("FROM v FOR VERSION AS OF 1", "version"),
    ],
)
def test_refusals(db, sql, message):
    db("CREATE VIEW v AS FROM t; CREATE VIEW w AS FROM v; CREATE TEMP VIEW passing AS SELECT 1")
    db.refuses(sql, message)


def test_a_cycle_made_by_renaming_is_refused_when_read(db):
    db("CREATE VIEW v AS FROM t; DROP TABLE t; ALTER VIEW v RENAME TO t")
    db.refuses("FROM t", "cannot read itself")


def test_views_are_part_of_a_transaction(db):
    script = """BEGIN; CREATE TABLE u AS SELECT 5 AS id; DROP TABLE t; CREATE VIEW t AS FROM u;
        CREATE VIEW x AS SELECT 1; DROP VIEW x; CREATE TABLE x (id INT); FROM t"""
    assert db(script) == [(5,)]
    assert db("ROLLBACK; FROM t") == [(1,)]
    db(f"{script}; COMMIT")
    assert db.rival.sql("FROM t").to_pylist() == [{"id": 5}]
    db.race("CREATE OR REPLACE VIEW t AS SELECT 2 AS id", "CREATE OR REPLACE VIEW t AS SELECT 3")
    assert (db.ids(), stored(db, "t").current_version_id) == ([2], 3)
    with pytest.raises(nunatak.AlreadyExistsError):
        db.race("INSERT INTO u VALUES (6); CREATE VIEW v AS SELECT 1", "CREATE TABLE v (a INT)")
    assert db.ids("u") == [5]


def test_a_catalog_from_before_views_gains_their_column(db):
    catalog(db, "ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    assert db("CREATE VIEW v AS FROM t; FROM v") == [(1,)]
    assert stored(db).current_version_id == 1


@pytest.mark.parametrize(
    "texts",
    [
        {"spark": 'SELECT sum(`id`), max(l[0]), "text" FROM prod.s.t'},
        {"trino": """SELECT sum("id") n, max(l[1]) e, 'text' x FROM t"""},
        {"hive": "?", "spark": "SELECT (", "Trino": "SELECT 15 / 2, 'a', 'text'"},
    ],
)
def test_another_engines_view_is_read_in_its_dialect(db, texts):
    plant(db, texts, {"n": "long", "e": "string", "x": "string"})
    result = db.con.sql("FROM v")
    assert result.to_pylist() == [{"n": 7, "e": "a", "x": "text"}]
    assert result.schema.field("n").type == pa.int64()


def test_sparks_star_follows_its_recorded_names(db):
    names = {"spark.query-column-names": "id"}
    plant(db, {"spark": "SELECT * FROM t"}, {"renamed": "int"}, **names)
    db("ALTER TABLE s.t ADD z INT FIRST")
    assert db("SELECT renamed FROM v") == [(7,)]
    db("ALTER TABLE s.t DROP id; ALTER TABLE s.t ADD id DOUBLE; UPDATE s.t SET id = 1.5")
    db.refuses("FROM v", "was INTEGER")
    db.refuses("CREATE OR REPLACE VIEW v AS SELECT 1", "lose its SQL for spark")
    db("CREATE OR REPLACE VIEW v TBLPROPERTIES ('replace.drop-dialect.allowed' = true) AS SELECT 1")
    assert db("FROM v") == [(1,)]


@pytest.mark.parametrize("texts", [{"flink": "SELECT 1"}, {"spark": "DROP TABLE t"}])
def test_a_view_that_cannot_be_read_is_refused_and_can_be_dropped(db, texts):
    file = plant(db, texts, {"a": "int"})
    db.refuses("FROM v", "Cannot read view", nunatak.NotSupportedError)
    file.write_text("{")
    db.refuses("FROM v", "corrupt", nunatak.CorruptFileError)
    assert db("DROP VIEW v; SHOW VIEWS") == []


def test_trinos_stored_text_keeps_its_decimals(db):
    text = """SELECT (id * DECIMAL '1.25') a, b
        FROM (t CROSS JOIN (VALUES ROW (1, 'x')) u (n, b))"""
    plant(db, {"trino": text}, {"a": "decimal(13, 2)", "b": "string"})
    assert db("FROM v") == [(Decimal("8.75"), "x")]


def test_sparks_floor_is_a_whole_number(db):
    plant(db, {"spark": "SELECT floor(id / 2), ceil(NULL / id) FROM t"}, {"a": "long", "b": "long"})
    assert repr(db("FROM v")) == "[(3, None)]"


def test_a_field_that_is_gone_does_not_read_as_null(db):
    db("CREATE TABLE s.n AS SELECT [{x: 1, y: 2}] AS p")
    fields = [
        {"id": 8 + at, "name": n, "type": "int", "required": False} for at, n in enumerate("xy")
    ]
    element = {"type": "struct", "fields": fields}
    points = {"type": "list", "element-id": 7, "element": element, "element-required": False}
    plant(db, {"spark": "SELECT p FROM n"}, {"p": points})
    assert db("ALTER TABLE s.n ADD p.z INT FIRST; FROM v") == [([{"x": 1, "y": 2}],)]
    db("ALTER TABLE s.n RENAME p.x TO w")
    db.refuses("FROM v", "no longer fits")


def test_show_create_says_whose_names_a_view_uses(db):
    db("USE s; CREATE VIEW default.v AS FROM t; USE default")
    assert "AS -- with the names of the schema 's'\nFROM t" in db.column("SHOW CREATE VIEW v")[0]


def test_show_views_takes_sparks_pattern(db):
    db("CREATE VIEW big AS FROM t; CREATE VIEW bag AS FROM t; CREATE TEMP VIEW v1 AS FROM t")
    assert [row[1] for row in db("SHOW VIEWS LIKE 'BI* | v.'")] == ["big", "v1"]
    assert [row[1] for row in db("SHOW VIEWS IN default '*a*'")] == ["bag"]
    db.refuses("SHOW VIEWS LIKE 'b[ia]g'", "pattern", nunatak.NotSupportedError)
