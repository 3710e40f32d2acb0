"""Relative paths, and tables that are moved or copied."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nunatak
from nunatak.iceberg.metadata import parse_metadata
from nunatak.iceberg.v4.paths import relativize, relativize_all, resolve, resolve_all
from nunatak_sql.errors import CorruptFileError, DataError, NotSupportedError, ProgrammingError

V4 = "TBLPROPERTIES ('format-version' = '4')"
ROWS = [(0,), (2,), (3,)]
UPKEEP = """
    CALL system.rewrite_data_files('t', options => MAP {'rewrite-all': 'true'});
    CALL system.expire_snapshots('t', TIMESTAMP '2999-01-01');
    CALL system.remove_orphan_files('t')"""


def rows(con, sql):
    return sorted(tuple(row.values()) for row in con.sql(sql).to_pylist())


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def newest(folder):
    return max(folder.rglob("*.metadata.json"), key=lambda file: file.name)


def make(lake, *properties, version=4):
    """A table with data files, a deletion vector, statistics and a log. Returns its folder."""
    stated = [
        f"'format-version' = '{version}'",
        "'write.delete.mode' = 'merge-on-read'",
        "'write.metadata.delete-after-commit.enabled' = 'true'",
        "'write.metadata.previous-versions-max' = '2'",
    ]
    with nunatak.connect(lake, allow_draft_v4=True) as con:
        con.sql(f"""CREATE TABLE t (a INT) TBLPROPERTIES ({", ".join([*stated, *properties])});
            INSERT INTO t VALUES (0), (1), (2); ALTER TABLE t SET {V4}; INSERT INTO t VALUES (3);
            DELETE FROM t WHERE a = 1; ANALYZE t""")
    return lake / "default" / "t"


@pytest.mark.parametrize(
    ("path", "stored"),
    [
        ("s3://b/t/data/x", "data/x"),
        ("s3://b/t//x", "/x"),
        ("s3://b/t/../x", "../x"),
        ("s3://b/t2/x", "s3://b/t2/x"),
        ("s3://b/t/a:b", "s3://b/t/a:b"),
        ("file:/x", "file:/x"),
    ],
)
def test_the_rules(path, stored):
    assert relativize("s3://b/t", path) == stored
    assert resolve("s3://b/t", stored) == path


@given(st.lists(st.text("é/:.s3", max_size=6)), st.sampled_from(["s3://é/", "s3://é", "/"]))
def test_arrays_follow_the_same_rules(names, start):
    paths = [start + name for name in names]
    stored = relativize_all("s3://é", pa.array([*paths, None], pa.string()))
    assert stored.to_pylist() == [*(relativize("s3://é", path) for path in paths), None]
    whole = [f"file://{path}" if start == "/" else path for path in paths]
    assert resolve_all("s3://é", stored).to_pylist() == [*whole, None]


@pytest.mark.parametrize("own_folders", [False, True])
def test_a_copy_is_a_table_of_its_own(con, tmp_path, own_folders):
    chosen = (
        f"'write.data.path' = 'file://{tmp_path}/lake/default/t/my/files'",
        "'write.metadata.path' = 'my/notes/'",
    )
    original = make(tmp_path / "lake", *chosen[: 2 * own_folders])
    assert str(tmp_path) not in newest(original).read_text()
    before = contents(tmp_path / "lake")
    copy = Path(shutil.copytree(original, tmp_path / "a copy"))
    con.sql("CALL system.register_table('t', ?)", [str(newest(copy))])
    con.sql(f"INSERT INTO t VALUES (4); DELETE FROM t WHERE a = 0; {UPKEEP}")
    assert rows(con, "FROM t") == [(2,), (3,), (4,)]
    con.sql("DROP TABLE t PURGE")
    assert not contents(copy)
    assert contents(tmp_path / "lake") == before


def test_a_moved_table_opens_by_every_route(con, tmp_path):
    moved = make(tmp_path / "lake").rename(tmp_path / "moved")
    con.register_iceberg("outside", moved)
    con.sql("CALL system.register_table('t', ?)", [str(moved)])
    scans = (f"iceberg_scan('{moved}'{more})" for more in ("", ", allow_moved_paths = true"))
    for table in ("outside", "t", *scans):
        assert rows(con, f"FROM {table}") == ROWS
    assert not (tmp_path / "lake" / "default" / "t").exists()


def test_a_copied_warehouse_has_its_own_tables(tmp_path):
    make(tmp_path / "lake")
    before = contents(tmp_path / "lake")
    shutil.copytree(tmp_path / "lake", tmp_path / "copy")
    with nunatak.connect(tmp_path / "copy") as con:
        con.sql(f"INSERT INTO t VALUES (4); {UPKEEP}")
    assert contents(tmp_path / "lake") == before
    shutil.rmtree(tmp_path / "lake")
    with nunatak.connect((tmp_path / "copy").rename(tmp_path / "moved")) as con:
        assert rows(con, "FROM t") == [*ROWS, (4,)]


@pytest.mark.parametrize("is_upgraded", [True, False])
def test_a_table_with_absolute_paths_is_tied_to_its_place(con, tmp_path, is_upgraded):
    outside = [] if is_upgraded else [f"'write.data.path' = 'file://{tmp_path}/files'"]
    original = make(tmp_path / "lake", *outside, version=3 if is_upgraded else 4)
    copy = shutil.copytree(original, tmp_path / "copy")
    with pytest.raises(ProgrammingError, match="moved or copied"):
        con.sql("CALL system.register_table('t', ?)", [str(copy)])
    con.sql("CALL system.register_table('t', ?)", [str(original)])
    assert rows(con, "FROM t") == ROWS
    if is_upgraded:
        shutil.rmtree(original)
        con.register_iceberg("outside", copy, moved_to=copy)
        assert rows(con, "FROM outside") == ROWS


def test_an_upgrade_keeps_a_plain_folder_absolute(con, tmp_path):
    con.sql(f"""SET allow_draft_v4 = true;
        CREATE TABLE t (a INT) TBLPROPERTIES ('write.data.path' = '{tmp_path}');
        ALTER TABLE t SET {V4}; INSERT INTO t VALUES (1)""")
    assert len(list(tmp_path.glob("*.parquet"))) == 1


@pytest.mark.parametrize("folder", ["/files", "../files", "a/./b"])
def test_a_folder_that_would_mislead_is_refused(con, folder):
    con.sql(f"SET allow_draft_v4 = true; CREATE TABLE t (a INT) {V4}")
    with pytest.raises(DataError, match="inside the table's"):
        con.sql(f"ALTER TABLE t SET TBLPROPERTIES ('write.data.path' = '{folder}')")


def test_the_location_cannot_change_under_relative_paths(con, tmp_path):
    con.sql(f"SET allow_draft_v4 = true; CREATE TABLE t (a INT) {V4}")
    for start in ("ALTER TABLE t SET", "CREATE OR REPLACE TABLE t (a INT)"):
        with pytest.raises(NotSupportedError, match="Move its folder"):
            con.sql(f"{start} LOCATION '{tmp_path}'")


def test_relative_paths_lead_no_further_than_the_switch_allows(tmp_path):
    make(tmp_path / "lake")
    elsewhere = shutil.copytree(tmp_path / "lake/default/t", tmp_path / "elsewhere")
    with nunatak.connect(tmp_path / "lake", enable_external_access=False) as con:
        assert rows(con, "FROM t") == ROWS
        for statement in (
            "ALTER TABLE t SET TBLPROPERTIES ('write.data.path' = '../../../out')",
            f"ALTER TABLE t SET TBLPROPERTIES ('write.metadata.path' = 'file://{elsewhere}')",
            f"FROM iceberg_scan('{elsewhere}')",
            f"CALL system.register_table('u', '{elsewhere}')",
        ):
            with pytest.raises(ProgrammingError, match="enable_external_access"):
                con.sql(statement)


def test_a_stated_location_wins_and_a_missing_one_is_never_guessed(tmp_path):
    stored = json.loads(newest(make(tmp_path)).read_text())

    def parse(file, **changed):
        return parse_metadata(json.dumps(stored | changed).encode(), file)

    stated = parse("/x/metadata/1.metadata.json", location="s3://b/t")
    paths = (stated.current_snapshot.listing, *stated.metadata_log)
    assert all(path.startswith("s3://b/t/metadata/") for path in paths)
    assert parse("gs://c/u/metadata/1.metadata.json").location == "gs://c/u"
    with pytest.raises(CorruptFileError, match="has no location"):
        parse("/x/1.metadata.json")
    with pytest.raises(CorruptFileError, match="not absolute"):
        parse("/x/metadata/1.metadata.json", location="t")
