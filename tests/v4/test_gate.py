"""Entering format version 4, the record of its draft, what is refused, and the way back."""

import json
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

import nunatak
from nunatak_sql.errors import BindError, NotSupportedError, ProgrammingError
from support.rest_server import RestServer

V3, V4 = (f"TBLPROPERTIES ('format-version' = '{version}')" for version in (3, 4))
DRAFT = "nunatak.format-draft"
ALLOW = "SET allow_draft_v4 = true"


def rows(con, sql):
    return sorted(tuple(row.values()) for row in con.sql(sql).to_pylist())


def properties(con, table="t"):
    return dict(rows(con, f"SHOW TBLPROPERTIES {table}"))


def metadata_file(con, table="t"):
    ((file,),) = rows(con, f"SELECT max(file) FROM {table}.metadata_log_entries")
    return Path(file.removeprefix("file://"))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def tamper(con):
    """Makes a table `t` of version 4, and changes its metadata as another program might."""

    def make(change):
        con.sql(f"{ALLOW}; CREATE TABLE t {V4} AS SELECT 1 AS a, {{'s': 'x'}} AS b")
        file = metadata_file(con)
        document = json.loads(file.read_text())
        change(document)
        file.write_text(json.dumps(document))
        return file.parents[1]

    return make


@pytest.mark.parametrize(
    "statement",
    [
        f"CREATE TABLE t (a INT) {V4}",
        f"CREATE TABLE t {V4} AS SELECT 1 AS a",
        f"CREATE OR REPLACE TABLE t (a INT) {V4}",
        f"CREATE OR REPLACE TABLE old {V4} AS SELECT 1 AS a",
        f"ALTER TABLE old SET {V4}",
        "CREATE TABLE t (a FILE)",
        "CREATE OR REPLACE TABLE old (a FILE)",
    ],
)
def test_every_way_in_needs_the_switch(tmp_path, statement):
    with nunatak.connect(tmp_path) as con:
        con.sql("CREATE TABLE old (a INT)")
        before = contents(tmp_path)
        with pytest.raises(ProgrammingError, match="SET allow_draft_v4 = true"):
            con.sql(statement)
        assert contents(tmp_path) == before
        con.sql(f"{ALLOW}; {statement}")
        stated = properties(con, "old" if " old " in statement else "t")
        assert (stated["format-version"], stated[DRAFT]) == ("4", "2026-08-10")


def test_a_table_that_is_in_needs_no_switch(tmp_path):
    with nunatak.connect(tmp_path, allow_draft_v4=True) as con:
        con.sql(f"CREATE TABLE t (a INT) {V4}")
    with nunatak.connect(tmp_path) as con:
        con.sql(f"INSERT INTO t VALUES (1); ALTER TABLE t SET {V4}")
        assert rows(con, "FROM t") == [(1,)]
        con.sql(f"CREATE OR REPLACE TABLE t {V4} AS SELECT 2 AS b")
        assert rows(con, "FROM t") == [(2,)]


@pytest.mark.parametrize(
    "statement",
    [
        f"ALTER TABLE t SET TBLPROPERTIES ('{DRAFT}' = 'x')",
        f"ALTER TABLE t UNSET TBLPROPERTIES ('{DRAFT}')",
        f"CREATE TABLE u (a INT) TBLPROPERTIES ('{DRAFT}' = '2026-08-10')",
        f"CREATE OR REPLACE TABLE t (a INT) TBLPROPERTIES ('{DRAFT}' = 'x')",
    ],
)
def test_the_draft_is_not_for_users_to_state(con, statement):
    con.sql(f"{ALLOW}; CREATE TABLE t (a INT) {V4}")
    with pytest.raises(BindError, match="reserved"):
        con.sql(statement)


def test_show_create_makes_the_same_table(con):
    con.sql(
        f"{ALLOW}; CREATE TABLE t (a INT DEFAULT 3) PARTITIONED BY (a) "
        "TBLPROPERTIES ('format-version' = '4', 'write.data.path' = 'files')"
    )
    shown, stated = rows(con, "SHOW CREATE TABLE t"), properties(con)
    con.sql(f"DROP TABLE t; {shown[0][0]}")
    assert (rows(con, "SHOW CREATE TABLE t"), properties(con)) == (shown, stated)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_upgrade_rewrites_nothing(tmp_path, version):
    with nunatak.connect(tmp_path / "no#scheme") as con:  # which is recorded as a plain path
        con.sql(f"CREATE TABLE t TBLPROPERTIES ('format-version' = '{version}') AS FROM range(3)")
        ((first,),) = rows(con, "SELECT snapshot_id FROM t.snapshots")
        con.sql("ALTER TABLE t SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')")
        con.sql("DELETE FROM t WHERE range = 1")
        folder = metadata_file(con).parents[1]
        before = contents(folder)
        con.sql(f"{ALLOW}; ALTER TABLE t SET {V4}")
        assert contents(folder).items() - before.items() == {
            (file := metadata_file(con), file.read_bytes())
        }
        con.sql("INSERT INTO t VALUES (7); DELETE FROM t WHERE range = 0")
    with nunatak.connect(tmp_path / "no#scheme") as con:
        assert rows(con, "FROM t") == [(2,), (7,)]
        assert rows(con, f"FROM t VERSION AS OF {first}") == [(0,), (1,), (2,)]
    assert before.items() <= contents(folder).items()


def test_an_unknown_draft_is_refused_but_can_be_dropped(con, tamper):
    tamper(lambda document: document["properties"].update({DRAFT: "2031-01-01"}))
    with pytest.raises(NotSupportedError, match="draft '2031-01-01'"):
        con.sql("FROM t")
    con.sql("DROP TABLE t")
    assert rows(con, "SHOW TABLES") == []


def test_another_engines_table_is_read_and_never_written(con, tamper):
    folder = tamper(lambda document: document["properties"].pop(DRAFT))
    before = contents(folder)
    for statement in (
        "INSERT INTO t (a) VALUES (2)",
        "DELETE FROM t",
        "UPDATE t SET a = 2",
        f"ALTER TABLE t SET {V4}",
        "ALTER TABLE t CREATE TAG kept",
        "CREATE OR REPLACE TABLE t (a INT)",
        "ANALYZE t",
        "CALL system.remove_orphan_files('t')",
        "DROP TABLE t PURGE",
    ):
        with pytest.raises(NotSupportedError, match="another engine"):
            con.sql(statement)
    assert rows(con, "SELECT a FROM t") == [(1,)]
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"type": "varchar(10)"}, r"varchar\(10\)"),
        ({"type": "char(3)"}, r"char\(3\)"),
        ({"type": {"type": "vector", "dimension": 3}}, "vector"),
        ({"collation": "en_US"}, "collation"),
        ({"write-default": {"type": "apply"}}, "expression"),
        ({"id": 2147483538}, "row timestamp"),
    ],
)
def test_what_is_unsettled_in_metadata_is_refused_by_name(con, tamper, change, named):
    tamper(lambda document: document["schemas"][0]["fields"][1]["type"]["fields"][0].update(change))
    with pytest.raises(NotSupportedError, match=named):
        con.sql("FROM t")


@pytest.mark.parametrize(
    ("definition", "named"),
    [
        ("(g GEOMETRY) PARTITIONED BY (xz2(g))", "xz2"),
        ("(g GEOMETRY) PARTITIONED BY (hilbert(g))", "hilbert"),
        ("(v VECTOR(3))", "VECTOR"),
        ("(s TEXT COLLATE nocase)", "COLLATE"),
        ("(t TIMESTAMP DEFAULT now())", "DEFAULT"),
    ],
)
def test_what_is_unsettled_in_sql_is_refused_by_name(con, definition, named):
    with pytest.raises((NotSupportedError, BindError), match=named):
        con.sql(f"{ALLOW}; CREATE TABLE t {definition} {V4}")


def test_a_rest_catalog_refuses(con, tmp_path):
    con.sql(f"{ALLOW}; CREATE TABLE t (a INT) {V4}")
    file = metadata_file(con)
    with RestServer(tmp_path) as server:
        con.sql(f"""ATTACH '{server.url}' AS lake; CREATE TABLE lake.default.old (a INT);
            ATTACH '{server.url}' AS eager ("table-default.format-version" '4')""")
        for statement in (
            f"CREATE TABLE lake.default.t (a INT) {V4}",
            "CREATE TABLE eager.default.t (a INT)",
            f"ALTER TABLE lake.default.old SET {V4}",
            f"CREATE OR REPLACE TABLE lake.default.old {V4} AS SELECT 1 AS a",
            f"CALL lake.system.register_table('default.t', '{file}')",
        ):
            with pytest.raises(NotSupportedError, match="REST protocol stops at version 3"):
                con.sql(statement)
        assert properties(con, "lake.default.old")["format-version"] == "2"


def test_the_way_back(con, duck_iceberg):
    con.sql(f"""{ALLOW}; CREATE TABLE t {V4} AS SELECT range AS a, 'v' || range AS s FROM range(4);
        DELETE FROM t WHERE a = 1; UPDATE t SET s = NULL WHERE a = 2;
        RESET allow_draft_v4; CREATE TABLE back {V3} AS FROM t""")
    with pytest.raises(BindError, match="CREATE TABLE AS"):
        con.sql(f"ALTER TABLE t SET {V3}")
    expected = [{"a": 0, "s": "v0"}, {"a": 2, "s": None}, {"a": 3, "s": "v3"}]
    table = StaticTable.from_metadata(file := str(metadata_file(con, "back")))
    assert table.format_version == 3
    assert DRAFT not in table.properties
    assert table.scan().to_arrow().sort_by("a").to_pylist() == expected
    theirs = duck_iceberg.sql(f"FROM iceberg_scan('{file}') ORDER BY a").fetchall()
    assert theirs == [tuple(row.values()) for row in expected]
