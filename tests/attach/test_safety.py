"""Read-only connections, the switch for external access, and secrets."""

import random
import shutil
import traceback
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak_sql.parse.statements import parse_script
from nunatak_sql.redaction import redact
from support.rest_server import RestServer
from support.results import column

WRITES = """
    CREATE SCHEMA b.s; DROP SCHEMA b.db CASCADE; CREATE TABLE b.n (x INT); DROP TABLE b.db.t;
    CREATE OR REPLACE TABLE b.db.t (x INT); INSERT INTO b.db.t VALUES ('z'); DELETE FROM b.db.t;
    INSERT OVERWRITE b.db.t VALUES ('z'); UPDATE b.db.t SET x = 'z'; TRUNCATE b.db.t;
    ALTER TABLE b.db.t ADD COLUMN y INT; ALTER TABLE b.db.t RENAME TO u; ANALYZE b.db.t;
    OPTIMIZE b.db.t; CREATE VIEW b.w AS SELECT 1; DROP VIEW b.v; ALTER VIEW b.v RENAME TO w;
    CALL b.system.expire_snapshots('db.t'); CALL system.remove_orphan_files('b.db.t');
    CALL b.system.register_table('n', 'a/db/t')"""
ESCAPES = """
    ATTACH '{out}' AS c; SET enable_external_access = true; RESET enable_external_access;
    SET GLOBAL Enable_External_Access TO DEFAULT; SET temp_directory = '{out}/spill';
    CREATE TABLE n LOCATION '{out}/n' AS SELECT 1; CREATE TABLE n (x INT) LOCATION 'a/../out';
    CREATE TABLE n (x INT) LOCATION 'a/link/n'; CREATE TABLE n (x INT) LOCATION 'a/holder';
    CREATE TABLE n (x INT) LOCATION 'ab/n'; CREATE TABLE n (x INT) LOCATION 'b/n';
    CREATE TABLE n (x INT) LOCATION 'nowhere://bucket/n';
    CREATE OR REPLACE TABLE db.t (x INT) LOCATION 'file://{out}';
    ALTER TABLE db.t SET LOCATION '{out}'; CREATE SCHEMA s LOCATION '{out}';
    CREATE TABLE n TBLPROPERTIES ('write.data.path' = '{out}') AS SELECT 1;
    CREATE TABLE n TBLPROPERTIES ('write.data.path' = 'a/relative') AS SELECT 1;
    ALTER TABLE db.t SET TBLPROPERTIES ('write.metadata.path' = '{a}/../out');
    ALTER TABLE db.t SET TBLPROPERTIES ('write.object-storage.path' = '{out}');
    ALTER TABLE db.t SET TBLPROPERTIES ('metadata_location' = '{out}');
    ALTER TABLE db.t SET TBLPROPERTIES ('s3.endpoint' = 'x');
    CREATE VIEW w TBLPROPERTIES ('write.metadata.path' = '{out}') AS SELECT 1;
    ALTER VIEW b.v SET TBLPROPERTIES ('write.metadata.path' = '{out}');
    CALL add_files('db.t', '`parquet`.`{out}`'); CALL add_files('db.t', '`parquet`.`a/holder`');
    CALL register_table('n', 'b/db/t'); CALL remove_orphan_files('db.t', location => '{out}')"""
WITH_SECRETS = [
    "ATTACH 'w' AS c (TYPE iceberg, TOKEN 'hunter2', READ_ONLY)",
    "attach 'w' (\"s3.secret-access-key\" = $$hunter2$$, 'adls.sas-token.a' 'x,hunter2')",
    "ATTACH 'w' ('header.X-Key' 'it''s hunter2', CLIENT_SECRET hunter2)",
    "ATTACH 'postgresql://me:a/hunter2@host/db' AS c",
    "ATTACH 'postgresql://host/db?password=hunter2' AS c",
    "CREATE SECRET s (TYPE s3, KEY_ID 'hunter2', SECRET 'hunter2')",
    "ATACH 'w' (TOKEN 'hunter2')",
    "SET s3_secret_access_key TO 'hunter2'",
    "ALTER TABLE t SET TBLPROPERTIES ('s3.session-token' = 'hunter2')",
]


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(("read_only", "options"), [(True, "READ_WRITE"), (False, "READ_ONLY")])
def test_read_only_refuses_every_write(two, read_only, options):
    two.sql("CREATE VIEW b.v AS SELECT 1")
    two.close()
    before = files()
    with nunatak.connect("a", read_only=read_only) as con:
        assert column(con, f"ATTACH 'b' ({options}); FROM b.db.t") == ["b"]
        for sql in WRITES.split(";"):
            with pytest.raises(nunatak.ProgrammingError, match="read-only"):
                con.sql(sql)
        with pytest.raises(nunatak.ProgrammingError, match="read-only"):
            con.write("b.n", pa.table({"x": [1]}))
        con.sql("USE b; CREATE TEMP VIEW mine AS SELECT 1; DROP VIEW mine")
    assert files() == before


def test_read_only_creates_no_catalog():
    with nunatak.connect(read_only=True) as con:
        with pytest.raises(nunatak.StorageError, match="no such folder"):
            con.sql("ATTACH 'new'")
        assert column(con, "ATTACH 'sqlite:///new.db' AS s; SHOW TABLES FROM s") == []
    assert files() == {}


def test_without_external_access_sql_stays_inside(two):
    out, a = Path("out").absolute(), Path("a").absolute()
    for folder in (out, a / "holder", a / "incoming"):
        folder.mkdir()
    pq.write_table(pa.table({"x": ["added"]}), out / "f.parquet")
    shutil.copy(out / "f.parquet", a / "incoming")
    (a / "link").symlink_to(out)
    (a / "holder" / "data").symlink_to(out)
    two.sql("CREATE VIEW b.v AS SELECT 1; SET enable_external_access = false")
    before = files()
    for sql in ESCAPES.format(out=out, a=a).split(";"):
        with pytest.raises(nunatak.ProgrammingError, match="enable_external_access is off"):
            two.sql(sql)
    assert files() == before
    two.sql("CREATE TABLE n LOCATION 'a/mine' AS FROM b.db.t; RESET temp_directory")
    assert column(two, "CALL add_files('n', '`parquet`.`a/incoming`'); FROM n") == ["added", "b"]


def test_the_switch_as_an_option():
    with nunatak.connect(enable_external_access=False) as con:
        assert column(con, "SELECT current_setting('enable_external_access')") == [False]
        with pytest.raises(nunatak.ProgrammingError, match="ATTACH is not allowed"):
            con.sql("ATTACH ':memory:' AS c")


@pytest.mark.parametrize("sql", WITH_SECRETS)
def test_no_mistyped_statement_shows_its_secret(sql):
    assert "hunter2" not in redact(sql)
    dice = random.Random(sql)
    slips = [sql[:at] + sql[at + 1 :] for at, sign in enumerate(sql) if sign in "'\"(),"]
    slips += [sql[: dice.randrange(len(sql))] + tail for tail in ("", " oops (") * 20]
    for text in [*slips, f"{sql} oops", f"SELEC 1; {sql}", f"SELECT 1 {sql}"]:
        assert "hunter2" not in redact(text), text
        try:
            shown = repr(parse_script(text)) if text.upper().startswith("ATTACH") else ""
        except nunatak.Error as error:
            shown = str(error)
        assert "hunter2" not in shown, text


def test_redaction_leaves_the_rest_alone():
    for sql in (
        "SELECT 'a''b', \"token\", $$x$$, $1, secret FROM t WHERE key = 'k' -- it's",
        "ATTACH 'w' AS c (TYPE iceberg, ENDPOINT 'https://h:1/a', TOKEN $t)",
        "ATTACH IF NOT EXISTS 'w' ('s3.region' 'r', CLIENT_SECRET ?)",
        "SELECT 'open",
    ):
        assert redact(sql) == sql


def test_a_refused_secret_is_in_no_traceback(tmp_path):
    secret = "hunter2"
    with RestServer(str(tmp_path), token="right") as server, nunatak.connect() as con:
        with pytest.raises(nunatak.Error) as caught:
            con.sql(f"ATTACH '{server.url}' AS r (TOKEN '{secret}')")
        assert secret not in "".join(traceback.format_exception(caught.value))


def test_show_hides_a_stores_keys(two):
    two.sql("ALTER TABLE db.t SET TBLPROPERTIES ('s3.secret-access-key' = 'hunter2')")
    for sql in ("SHOW TBLPROPERTIES db.t", "SHOW CREATE TABLE db.t"):
        assert "hunter2" not in str(two.sql(sql).to_pylist())


@pytest.fixture
def confined():
    """A catalog whose warehouse is in a store."""
    warehouse = f"memory://{uuid.uuid4().hex}/wh"
    properties = {"warehouse": warehouse}
    with nunatak.connect("sqlite:///c.db", properties=properties) as con:
        con.sql("CREATE TABLE t AS SELECT 1 AS x; SET enable_external_access = false")
        yield con, warehouse


@pytest.mark.parametrize(
    "tail", ["", "/", "/.", "2/n", "/../n", "/%2e%2e/n", "/.\t./n", "/n?x", "/n#x", "/..\\n"]
)
def test_sql_stays_inside_a_remote_warehouse(confined, tail):
    con, warehouse = confined
    for sql in (
        "CREATE TABLE n (x INT) LOCATION '{}'",
        "CREATE SCHEMA s LOCATION '{}'",
        "ALTER TABLE t SET TBLPROPERTIES ('write.data.path' = '{}')",
        "CALL add_files('t', '`parquet`.`{}`')",
        "CALL remove_orphan_files('t', location => '{}')",
    ):
        for place in (warehouse + tail, f"{Path.cwd()}/wh{tail}"):
            with pytest.raises(nunatak.ProgrammingError, match="enable_external_access is off"):
                con.sql(sql.format(place))
    assert column(con, f"CREATE TABLE n LOCATION '{warehouse}/mine' AS FROM t; FROM n") == [1]


@pytest.mark.parametrize("name", ["..", "../up", "/root", "a\\b", "%2e%2e", "file:x"])
def test_no_new_name_reads_as_a_path(confined, name):
    con, warehouse = confined
    for sql in (
        'CREATE TABLE "{}" (x INT)',
        'CREATE SCHEMA "{}"',
        'CREATE SCHEMA s."{}"',
        'CREATE VIEW "{}" AS FROM t',
        'ALTER TABLE t RENAME TO "{}"',
    ):
        with pytest.raises(nunatak.ProgrammingError, match="reads as a path"):
            con.sql(sql.format(name))
    con.sql(f'CREATE TABLE p PARTITIONED BY ("{name}") AS SELECT ? AS "{name}"', [name])
    (file,) = column(con, "SELECT file_path FROM p.files")
    assert file.startswith(f"{warehouse}/default/p/data/")
    assert ".." not in file.split("/")
