"""What COPY TO writes comes back, and a late value is no reason to fail or to repeat a write."""

import os
import random
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

import nunatak
from nunatak import dbapi
from nunatak.files.csv import decoding
from nunatak.files.json import blocks, reader
from nunatak.session import outcome
from nunatak_sql import errors

TEXTS = ["", None, None, " ", " x\t", '"', "\\", '\\"', "a;b|c", "a,b", "\r\n", "\ufeffx", "007"]
LATE = [*map(str, range(21_000)), "007"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(con, source):
    return Counter(repr(row) for row in con.sql(f"FROM {source}").to_pylist())


def there_and_back(con, query, name="f.csv"):
    con.sql(f"CREATE OR REPLACE TABLE back AS FROM ({query}) LIMIT 0")
    con.sql(f"COPY ({query}) TO '{name}'; COPY back FROM '{name}'")
    assert rows(con, "back") == rows(con, f"({query})"), Path(name).read_bytes()


@pytest.mark.parametrize("seed", range(12))
def test_text_and_nulls_come_back(con, seed):
    pick = random.Random(seed).choices
    columns = {f"s{at}": pa.array(pick(TEXTS, k=30), pa.string()) for at in range(1 + seed % 3)}
    if seed % 2:
        columns["n"] = pa.array(pick([None, 1], k=30), pa.int64())
    empty = pa.table({name: pa.nulls(1, column.type) for name, column in columns.items()})
    con.register("source", pa.concat_tables([empty, pa.table(columns), empty]))
    there_and_back(con, "FROM source", "f.tsv" if seed % 4 == 3 else "f.csv")


@pytest.mark.parametrize(
    "values",
    [
        "['x\ny', 'q\"\\', 'NULL', NULL, ''] a, MAP {'k': 1} b, {'x': '\t', 'y': [1.5]} c",
        "['nan'::DOUBLE] a, [DATE '2024-01-02'] b, ['\\x00a'::BLOB] c, ''::BLOB d, []::INT[] e",
        "'\ufeffx' a",
        "NULL::INT a",
    ],
)
def test_other_values_come_back(con, values):
    there_and_back(con, f"SELECT {values}")


def test_one_column_is_not_taken_for_a_titled_table(con):
    con.sql("COPY (SELECT unnest(['a|b|c', 'd|e|f']) tags) TO 'f.csv'")
    assert con.sql("FROM 'f.csv'").to_pydict() == {"tags": ["a|b|c", "d|e|f"]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('a,b\r\n1,""\r\n,\r\n', [(1, None)]),
        ('"a","b"\n"1",""\n"",""\n', [(1, None)]),
        ("a;b\n1;\n;\n", [(1, None)]),
        ('a,b\n"",x\n\n1, \n\n', [(None, "x"), (1, None)]),
    ],
)
def test_a_spreadsheets_empty_cells_and_rows(con, content, expected):
    Path("f.csv").write_bytes(content.encode())
    con.sql("CREATE TABLE t (a INT, b VARCHAR); COPY t FROM 'f.csv'")
    assert Counter(tuple(row.values()) for row in con.sql("FROM t").to_pylist()) == Counter(
        expected
    )


def test_lists_as_duckdb_spells_them(both):
    both.execute("CREATE TABLE t AS SELECT ['a b', NULL] l, {'x': 1} s, MAP {'k': 1} m")
    both.duck.execute("COPY t TO 'f.csv'")
    both.con.sql("DELETE FROM t; COPY t FROM 'f.csv'")
    both.check("FROM t")


@pytest.mark.parametrize("name", ["f.csv", "f.parquet"])
def test_a_named_column_never_fills_another(con, name):
    con.sql(f"CREATE TABLE t (a INT, b INT, c INT); COPY (SELECT 1 b, 2 a, 3 z) TO '{name}'")
    with pytest.raises(nunatak.DatabaseError, match="by position"):
        con.sql(f"COPY t FROM '{name}'")
    con.sql(f"COPY t (b, a, c) FROM '{name}'")
    assert con.sql("FROM t").to_pylist() == [{"a": 2, "b": 1, "c": 3}]


def test_a_later_parquet_file_loses_nothing(con):
    con.sql("COPY (SELECT 0.5::DOUBLE a) TO '1.parquet'; CREATE TABLE t (a DOUBLE)")
    con.sql("COPY (SELECT 9007199254740993 a, 1 b) TO '2.parquet'")
    with pytest.raises(errors.BindError, match="but BIGINT in"):
        con.sql("FROM '*.parquet'")
    with pytest.raises(errors.BindError, match='would lose the column "b"'):
        con.sql("COPY t FROM '*.parquet'")


def test_addresses_are_no_amounts(con):
    Path("f.csv").write_text("ip,n\n192.168.100.200,1\n10.100.100.100,2\n")
    assert con.sql("FROM 'f.csv'")["ip"].to_pylist() == ["192.168.100.200", "10.100.100.100"]


@pytest.fixture
def late(monkeypatch):
    monkeypatch.setattr(decoding, "_CHUNK_BYTES", 1024)
    Path("late.csv").write_text("\n".join(["v", *LATE]))


@pytest.mark.parametrize("held", [10, 10**6])
def test_streams_and_cursors_take_a_late_code(con, late, monkeypatch, held):
    monkeypatch.setattr(outcome, "_HELD_ROWS", held)
    assert con.stream("FROM 'late.csv'").read_all()["v"].to_pylist() == LATE
    with dbapi.connect() as other:
        assert [v for (v,) in other.cursor().execute("FROM 'late.csv'").fetchall()] == LATE


def test_a_stream_takes_a_late_key(con, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    monkeypatch.setattr(reader, "_SAMPLE_RECORDS", 1)
    monkeypatch.setattr(reader, "_SAMPLE_BYTES", 1)
    Path("f.json").write_text('{"a": 1}\n' * 50 + '{"b": 2}\n')
    assert con.stream("FROM 'f.json'").read_all().to_pylist()[-1] == {"a": None, "b": 2}


def test_starting_over_repeats_no_write(con, late):
    script = "INSERT INTO t VALUES (1); FROM 'late.csv'; INSERT INTO t VALUES (2); FROM 'late.csv'"
    con.sql("CREATE TABLE t (n INT)")
    assert con.sql(script)["v"].to_pylist() == LATE
    assert sorted(con.sql("FROM t")["n"].to_pylist()) == [1, 2]


def test_starting_over_reads_a_pipe_once(con, late):
    os.mkfifo("pipe")
    content = Path("late.csv").read_bytes()
    threading.Thread(target=Path("pipe").write_bytes, args=[content], daemon=True).start()
    assert con.sql("FROM read_csv('pipe')")["v"].to_pylist() == LATE


def test_the_command_takes_a_late_code_from_standard_input():
    text = "v\n" + "1234567\n" * 300_000 + "007\n"
    command = [
        Path(sys.executable).with_name("nunatak"),
        "sql",
        "lake",
        "--format=csv",
        "FROM read_csv('/dev/stdin')",
    ]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert (done.stderr, done.stdout == text) == ("", True)
