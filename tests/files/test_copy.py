"""COPY, with DuckDB reading what we write and writing what we read."""

import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak.files import partitioned
from nunatak_sql import errors
from support.duck import assert_answer

ROWS = """
SELECT range id, ['plain', 'a,"b"', 'é\nz', NULL][range % 4 + 1] s, range / 4 f, range % 3 k,
    DATE '2024-02-27' + (range % 5)::INT d, TIMESTAMP '2024-01-01 01:02:03' ts
FROM range(40)
"""
FAILING = "SELECT if(range < 150000, range, error('late')) id, range % 2 k FROM range(200000)"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def count(con, source):
    return con.sql(f"SELECT count(*) FROM {source}")[0][0].as_py()


@pytest.mark.parametrize("name", ["f.parquet", "f.csv", "f.csv.gz", "f.json", "f.jsonl.zst"])
def test_there_and_back(both, name):
    both.execute(f"CREATE TABLE t AS {ROWS}")
    assert both.con.sql("COPY t TO ?", [name]).to_pylist() == [{"Count": 40}]
    assert_answer(both.con.sql("FROM t"), both.duck, f"FROM '{name}'")
    both.duck.execute(f"COPY t TO 'theirs.{name}'")
    both.execute(f"COPY t FROM 'theirs.{name}'")
    both.check("FROM t")
    assert count(both.con, "t.snapshots") == 2


@pytest.mark.parametrize(
    "options",
    [
        "",
        "(HEADER false, DELIMITER '\\t', NULL 'NA')",
        "(HEADER 0, FORCE_QUOTE (id, d), QUOTE '''', ESCAPE '\\')",
        "WITH (FORMAT csv, FORCE_QUOTE *, HEADER false, SEP ';')",
        "(DATEFORMAT '%d.%m.%Y', TIMESTAMPFORMAT '%H:%M')",
        "DELIMITER '|' CSV HEADER",
    ],
)
def test_text_is_written_as_duckdb_writes_it(both, options):
    both.con.sql(f"COPY ({ROWS} ORDER BY id DESC) TO 'ours' {options}")
    both.duck.execute(f"COPY ({ROWS} ORDER BY id DESC) TO 'theirs' {options}")
    assert Path("ours").read_text() == Path("theirs").read_text()


@pytest.mark.parametrize("ending", ["bz2", "xz"])
def test_other_codecs(con, ending):
    con.sql(f"COPY ({ROWS}) TO 'f.csv.{ending}'")
    assert not Path(f"f.csv.{ending}").read_bytes().startswith(b"id")
    assert count(con, f"'f.csv.{ending}'") == 40


def test_text_that_looks_like_something_else_comes_back(con):
    texts = [" x ", "", None, "NULL", "007", "1,5", "a\r\nb", "#c"]
    con.sql("CREATE TABLE t AS SELECT 1 n, unnest(?) s; COPY t TO 'f.csv'", [texts])
    con.sql("DELETE FROM t; COPY t FROM 'f.csv' (ALLOW_QUOTED_NULLS false)")
    assert set(con.sql("SELECT s FROM t")[0].to_pylist()) == set(texts)


def test_parquet_options_and_no_rows(con):
    con.sql(f"COPY ({ROWS}) TO 'f' (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 15)")
    groups = [pq.read_metadata("f").row_group(n) for n in range(3)]
    assert [(g.num_rows, g.column(0).compression) for g in groups] == [
        (rows, "ZSTD") for rows in (15, 15, 10)
    ]
    con.sql("COPY (SELECT 1 a, 2 a WHERE false) TO 'none.parquet'")
    assert con.sql("FROM 'none.parquet'").to_pydict() == {"a": [], "a_1": []}


def test_listed_columns_leave_the_rest_their_defaults(con):
    Path("f.csv").write_text("x,1\ny,2\n")
    con.sql("CREATE TABLE t (a INT, b VARCHAR, c INT DEFAULT 7); COPY t (b, a) FROM 'f.csv'")
    con.sql("COPY t (c, a) TO 'out.csv' (HEADER false)")
    assert sorted(Path("out.csv").read_text().split()) == ["7,1", "7,2"]


def test_parquet_columns_must_line_up(con):
    con.sql("CREATE TABLE t (a INT, b INT)")
    for columns in ("1 b, 2 a", "1 a"):
        con.sql(f"COPY (SELECT {columns}) TO 'f.parquet'")
        with pytest.raises(errors.BindError, match=r"fills \(a, b\) by position"):
            con.sql("COPY t FROM 'f.parquet'")


def test_a_bad_file_among_several_commits_nothing(con):
    Path("1.csv").write_text("a\n1\n")
    Path("2.csv").write_text("a\n2\nx\n")
    con.sql("CREATE TABLE t (a INT)")
    with pytest.raises(nunatak.DataError, match=r"2\.csv"):
        con.sql("COPY t FROM '*.csv'")
    con.sql("BEGIN; COPY t FROM '1.csv'; ROLLBACK")
    assert count(con, "t") == 0


@pytest.mark.parametrize(
    "target",
    ["'f.parquet'", "'f.csv'", "'f.json.gz'", "'f.csv.zst'", "'p' (PARTITION_BY k, OVERWRITE)"],
)
def test_a_failure_leaves_the_old_file(con, target):
    con.sql(f"COPY (SELECT 1 id, 1 k) TO {target}")
    before = contents()
    with pytest.raises(nunatak.DataError, match="late"):
        con.sql(f"COPY ({FAILING}) TO {target}")
    assert contents() == before


def test_a_file_can_replace_its_own_source_and_keeps_its_mode(con):
    con.sql("COPY (FROM range(9)) TO 'f.parquet'")
    os.chmod("f.parquet", 0o600)
    os.symlink("f.parquet", "link.parquet")
    con.sql("COPY (FROM 'f.parquet' WHERE range > 5) TO 'link.parquet'")
    assert (count(con, "'f.parquet'"), os.stat("f.parquet").st_mode & 0o777) == (3, 0o600)


@pytest.mark.parametrize("format", ["parquet", "csv", "json"])
def test_partitions(both, format, monkeypatch):
    monkeypatch.setattr(partitioned, "_HELD_BYTES", 1)
    both.execute(f"CREATE TABLE t AS {ROWS}")
    both.con.sql(f"COPY t TO 'p' (FORMAT {format}, PARTITION_BY (s, d))")
    in_order = f"SELECT id, s, f, k, d, ts FROM 'p/*/*/*.{format}'"
    assert_answer(both.con.sql("FROM t"), both.duck, in_order)
    both.con.sql(f"DELETE FROM t; COPY t FROM 'p' (FORMAT {format})")
    both.check("FROM t")


def test_partition_values_stay_text(con):
    texts = ["../../up", "NULL", "__HIVE_DEFAULT_PARTITION__", "a=b", "*", "", None]
    con.sql("COPY (SELECT 1 x, unnest(?) k) TO 'p' (FORMAT parquet, PARTITION_BY k)", [texts])
    assert os.listdir() == ["p"]
    assert set(con.sql("SELECT k FROM read_parquet('p')")[0].to_pylist()) == set(texts)


def test_a_folder_that_holds_files(con):
    def copy(keys, mode=""):
        con.sql(f"COPY (SELECT 1 x, unnest({keys}) k) TO 'p' (PARTITION_BY k{mode})")
        return sorted(con.sql("SELECT k FROM read_csv('p')")[0].to_pylist())

    assert copy([1, 2]) == [1, 2]
    with pytest.raises(errors.StorageError, match="not empty"):
        copy([1])
    assert copy([2, 3], ", OVERWRITE_OR_IGNORE") == [1, 2, 3]
    assert copy([3], ", APPEND") == [1, 2, 3, 3]
    assert copy([3, 4], ", OVERWRITE") == [3, 4]
    assert sorted(os.listdir("p")) == ["k=3", "k=4"]
    Path("p/notes.txt").write_text("mine")
    with pytest.raises(errors.StorageError, match=r"also holds notes\.txt"):
        copy([5], ", OVERWRITE")
    with pytest.raises(errors.StorageError, match="too long"):
        copy(["a", "b" * 300], ", APPEND")
    assert sorted(os.listdir("p")) == ["k=3", "k=4", "notes.txt"]


def test_standard_output(con, capfd):
    assert con.sql("COPY (SELECT '=1' a) TO STDOUT (ESCAPE_FORMULAS)").num_rows == 0
    assert capfd.readouterr().out == "a\n'=1\n"


@pytest.mark.parametrize(
    ("rest", "error", "message"),
    [
        ("'f.csv' (HEADR)", errors.BindError, 'mean "header"'),
        ("'f.json' (HEADER)", errors.BindError, 'no option "header"'),
        ("'f' (FORMAT xlsx)", errors.BindError, "one of csv"),
        ("'f' (COMPRESSION snappy)", errors.BindError, "one of"),
        ("'f' (PARTITION_BY z)", errors.BindError, 'no column "z"'),
        ("'f' (PARTITION_BY (a, span))", errors.BindError, "no column to write"),
        ("'f' (SEP ';', DELIM ',')", errors.BindError, "Give one"),
        ("'f.parquet'", errors.NotSupportedError, 'INTERVAL of column "span"'),
        ("'.'", errors.StorageError, "it is a folder"),
        ("f", errors.ParseError, "a string"),
    ],
)
def test_mistakes(con, rest, error, message):
    with pytest.raises(error, match=message):
        con.sql(f"COPY (SELECT 1 a, INTERVAL 1 DAY span) TO {rest}")
    assert os.listdir() == []


def test_a_read_only_connection_writes_no_file(con):
    con.sql("SET read_only = true")
    with pytest.raises(nunatak.ProgrammingError, match="read-only"):
        con.sql("COPY (SELECT 1) TO 'f.csv'")
