"""FILE columns: their definition, their values, and what they cannot do."""

import json
import os
import re
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import nunatak
from nunatak.write import thrift

FIELDS = ["uri", "offset", "size", "content_type", "checksum", "inline"]
STRUCT = (
    'STRUCT(uri TEXT, "offset" BIGINT, size BIGINT, content_type TEXT, checksum TEXT, inline BLOB)'
)


def rows(con, sql):
    return [tuple(row.values()) for row in con.sql(sql).to_pylist()]


def local(location):
    return Path(location.removeprefix("file://"))


def metadata(con, table="t"):
    ((file,),) = rows(con, f"SELECT max(file) FROM {table}.metadata_log_entries")
    return json.loads(local(file).read_text())


@pytest.fixture
def con(con):
    con.sql("SET allow_draft_v4 = true; CREATE TABLE t (id INT, f FILE, n INT)")
    return con


@pytest.fixture(scope="module")
def unchanging():
    with nunatak.connect() as con:
        con.sql(f"SET allow_draft_v4 = true; CREATE TABLE t (id INT, f FILE NOT NULL, s {STRUCT})")
        con.sql("CREATE TABLE old (id INT)")
        yield con


def test_a_column_takes_seven_ids(con):
    con.sql("ALTER TABLE t ADD COLUMN s STRUCT(a FILE, b FILE[], c MAP(TEXT, FILE))")
    con.sql("ALTER TABLE t RENAME COLUMN f TO g; ALTER TABLE t ADD COLUMN z FILE")
    found = metadata(con)
    fields = found["schemas"][-1]["fields"]
    assert [(f["id"], f["name"]) for f in fields] == [
        (1, "id"), (2, "g"), (9, "n"), (10, "s"), (35, "z"),
    ]  # fmt: skip
    assert (fields[1]["type"], found["last-column-id"], found["format-version"]) == ("file", 41, 4)
    described = ["INTEGER", "FILE", "INTEGER", "STRUCT(a FILE, b FILE[], c MAP(VARCHAR, FILE))"]
    assert [row[1] for row in rows(con, "DESCRIBE t")] == [*described, "FILE"]
    assert re.search(r"g\W+FILE", rows(con, "SHOW CREATE TABLE t")[0][-1])
    con.sql("INSERT INTO t (s) VALUES ({'a': {'uri': 'a'}, 'b': [{'uri': 'b'}, NULL]})")
    con.sql("ALTER TABLE t DROP COLUMN g")
    assert rows(con, "SELECT s.a.uri, s.b[1].uri, s.b[2], z FROM t") == [("a", "b", None, None)]


def test_replacing_a_table_keeps_the_ids_of_a_file_but_not_of_a_struct(con):
    con.sql(f"ALTER TABLE t ADD COLUMN s {STRUCT}")
    con.sql("CREATE OR REPLACE TABLE t (s FILE, f FILE, x INT)")
    assert [f["id"] for f in metadata(con)["schemas"][-1]["fields"]] == [17, 2, 24]


def test_other_readers_see_a_struct_with_the_ids(con):
    con.write("t", pa.table({"id": [1], "f": [{"size": 3, "uri": "a"}]}))
    ((file,),) = rows(con, "SELECT _file FROM t")
    schema = duckdb.execute("SELECT name, field_id FROM parquet_schema(?)", [str(local(file))])
    assert schema.fetchall()[2:9] == list(zip(["f", *FIELDS], range(2, 9), strict=True))


def test_an_annotated_data_file_is_refused_by_name(con):
    con.sql("INSERT INTO t VALUES (1, {'uri': 'a'}, 1)")
    path = local(rows(con, "SELECT file_path FROM t.files")[0][0])
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = thrift.decode(data[start:-8])
    footer[2][1][1][2][10] = (thrift.STRUCT, {19: (thrift.STRUCT, {})})
    patched = thrift.encode(footer)
    path.write_bytes(data[:start] + patched + len(patched).to_bytes(4, "little") + b"PAR1")
    with pytest.raises(nunatak.NotSupportedError, match="annotation FILE"):
        con.sql("SELECT f FROM t")


def test_each_field_prunes_files(con):
    for n in (1, 2, 3):
        con.sql(f"INSERT INTO t VALUES ({n}, ('{n}', {n}, {n}, '{n}', '{n}', '{n}'::BLOB), 0)")
    for (file,) in rows(con, "SELECT _file FROM t WHERE id <> 2"):
        local(file).unlink()
    for name in FIELDS:
        assert rows(con, f"""SELECT id FROM t WHERE f."{name}" = '2'""") == [(2,)]


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_changes_and_compaction_keep_uris_relative(con, mode):
    modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in ("update", "delete", "merge"))
    con.sql(f"""
        ALTER TABLE t SET TBLPROPERTIES ({modes});
        INSERT INTO t VALUES (1, {{'uri': 'a'}}, 0), (2, {{'uri': 'b'}}, 0), (3, NULL, 0);
        INSERT INTO t SELECT id + 3, f, 0 FROM t;
        UPDATE t SET f.content_type = 'x' WHERE id = 1;
        UPDATE t SET n = 1 WHERE f.uri = 'b';
        DELETE FROM t WHERE id = 5;
        MERGE INTO t USING (VALUES (3, {{'uri': 'c'}}), (7, {{'uri': 'd'}})) s(id, f) ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET f = s.f WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.f, 0);
        UPDATE t SET f = s.f FROM t s WHERE t.id = 6 AND s.id = 2;
        CALL rewrite_data_files('t', options => map {{'rewrite-all': 'true'}})""")
    con.write("t", pa.table({"id": [7], "f": [{"uri": "e"}]}), "upsert", on="id")
    assert rows(con, "SELECT id, f.uri, f.content_type FROM t ORDER BY id") == [
        (1, "a", "x"), (2, "b", None), (3, "c", None),
        (4, "a", None), (6, "b", None), (7, "e", None),
    ]  # fmt: skip
    changes = "SELECT f.uri FROM table_changes('t') WHERE _change_type = 'DELETE'"
    assert rows(con, changes) == [("b",)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("ALTER TABLE t ADD COLUMN f.more INT", "fixed"),
        ("ALTER TABLE t DROP COLUMN f.uri", "fixed"),
        ("ALTER TABLE t RENAME COLUMN f.uri TO url", "fixed"),
        ("ALTER TABLE t ALTER COLUMN f.size FIRST", "fixed"),
        ("ALTER TABLE t ALTER COLUMN f.size TYPE DOUBLE", "fixed"),
        ("ALTER TABLE t ALTER COLUMN f.uri SET NOT NULL", "fixed"),
        ("ALTER TABLE t ALTER COLUMN f.uri SET DEFAULT 'a'", "fixed"),
        ("ALTER TABLE t ALTER COLUMN s TYPE FILE", "no type becomes a FILE"),
        (f"ALTER TABLE t ALTER COLUMN f TYPE {STRUCT}", "no type becomes a FILE"),
        ("ALTER TABLE t SET IDENTIFIER FIELDS f", "cannot be a FILE"),
        ("ALTER TABLE t SET IDENTIFIER FIELDS f.uri", "lie in a FILE"),
        ("ALTER TABLE t ADD PARTITION FIELD f", "does not apply to FILE"),
        ("ALTER TABLE t ADD PARTITION FIELD f.uri", "cannot be the source"),
        ("ALTER TABLE t WRITE ORDERED BY f", "does not apply to FILE"),
        ("ALTER TABLE t ADD COLUMN g FILE DEFAULT {'uri': 'a'}", "only NULL"),
        ("ALTER TABLE t ADD COLUMN g MAP(FILE, INT)", "key of a map"),
        ("ALTER TABLE old ADD COLUMN g FILE[]", "needs format-version 4"),
        ("CREATE TABLE u (f FILE) TBLPROPERTIES ('format-version' = '3')", "format-version 4"),
        ("INSERT INTO t (f) VALUES ({'size': 1})", "neither uri nor inline"),
        ("INSERT INTO t (f) VALUES ({'uri': ''})", "neither uri nor inline"),
        ("INSERT INTO t (f) VALUES ({'uri': 'a', 'offset': 0})", "offset but no size"),
        ("INSERT INTO t (f) VALUES ({'uri': 'a', 'offset': -1, 'size': 1})", "negative offset"),
        ("INSERT INTO t (f) VALUES ({'uri': 'a', 'size': -1})", "negative size"),
        ("INSERT INTO t (f) VALUES ({'uri': 'a', 'length': 1})", "made from a struct"),
        ("SELECT f = f FROM t", "no equality"),
        ("SELECT f = s FROM t", "no equality"),
        ("SELECT [f] < [f] FROM t", "no equality"),
        ("SELECT 1 FROM t WHERE f IN (SELECT f FROM t)", "no equality"),
        ("SELECT 1 FROM t a JOIN t b USING (f)", "no equality"),
        ("SELECT (SELECT id FROM t ORDER BY f LIMIT 1)", "no equality"),
        ("SELECT DISTINCT * FROM t", "no equality"),
        ("SELECT count(DISTINCT f) FROM t", "no equality"),
        ("SELECT max(f) FROM t", "no equality"),
        ("SELECT list_max([f]) FROM t", "no equality"),
        ("SELECT map([f], [1]) FROM t", "no equality"),
        ("SELECT hash(f) FROM t", "no equality"),
        ("SELECT rank() OVER (PARTITION BY f) FROM t", "no equality"),
        ("SELECT f FROM t EXCEPT ALL SELECT f FROM t", "no equality"),
    ],
)
def test_refused(unchanging, sql, message):
    with pytest.raises(nunatak.Error, match=message):
        unchanging.sql(sql)
    assert rows(unchanging, "SELECT count(*) FROM t.snapshots") == [(0,)]


def test_copy_and_summarize(con, tmp_path):
    con.sql("INSERT INTO t VALUES (1, {'uri': 'a', 'inline': '\\xFF'::BLOB}, 1)")
    for name in ("t.csv", "t.json", "t.parquet"):
        con.sql(f"COPY (FROM t LIMIT 1) TO '{tmp_path / name}'; COPY t FROM '{tmp_path / name}'")
    assert rows(con, "SELECT typeof(f), f.uri, f.inline FROM t") == [("FILE", "a", b"\xff")] * 4
    assert rows(con, "SELECT column_type, count FROM (SUMMARIZE t)")[1] == ("FILE", 4)


def test_objects_in_the_folder_are_not_orphans(con):
    con.sql("INSERT INTO t VALUES (1, {'uri': 'data/a.png'}, 1), (2, {'uri': 'b.parquet'}, 2)")
    data = local(rows(con, "SELECT _file FROM t")[0][0]).parent
    orphan = data / "00000000-0000-0000-0000-000000000000.parquet"
    files = [data / "a.png", data.parent / "b.parquet", orphan]
    for file in files:
        file.touch()
        os.utime(file, (0, 0))
    con.sql("CALL remove_orphan_files('t')")
    assert [file.exists() for file in files] == [True, True, False]


def test_a_column_needs_the_switch():
    with nunatak.connect() as con, pytest.raises(nunatak.Error, match="allow_draft_v4"):
        con.sql("CREATE TABLE t (f FILE)")


def test_version_3_gets_structs_with_absolute_uris(con):
    con.sql("INSERT INTO t VALUES (1, {'uri': 'a'}, 1)")
    con.sql("CREATE TABLE u TBLPROPERTIES ('format-version' = '3') AS SELECT f, [f] AS l FROM t")
    ((file,),) = rows(con, "SELECT _file FROM t")
    uri = f"file://{local(file).parents[1]}/a"
    assert rows(con, "SELECT f.uri, l[1].uri FROM u") == [(uri, uri)]
    assert metadata(con, "u")["schemas"][0]["fields"][0]["type"]["type"] == "struct"


def test_every_write_to_a_struct_makes_uris_absolute(con):
    con.sql(f"""
        INSERT INTO t VALUES (1, {{'uri': 'a'}}, 1);
        CREATE TABLE u (id INT, f {STRUCT}) AS SELECT id, f FROM t;
        INSERT INTO u SELECT 2, f FROM t;
        INSERT INTO u VALUES (3, (SELECT f FROM t)), (4, NULL);
        UPDATE u SET f = t.f FROM t WHERE u.id = 4;
        MERGE INTO u USING t ON false WHEN NOT MATCHED THEN INSERT VALUES (5, t.f);
        ALTER TABLE t ADD COLUMN pairs STRUCT(kept FILE, plain {STRUCT})[];
        UPDATE t SET pairs = [{{'plain': f, 'kept': f}}]""")
    uri = f"file://{local(rows(con, 'SELECT _file FROM t')[0][0]).parents[1]}/a"
    assert rows(con, "SELECT f.uri FROM u") == [(uri,)] * 5
    assert rows(con, "SELECT pairs[1].kept.uri, pairs[1].plain.uri AS u FROM t") == [("a", uri)]
