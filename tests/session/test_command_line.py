"""`nunatak sql`."""

import csv
import io
import json
import signal
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from nunatak.cli.main import main

COMMAND = [sys.executable, "-c", "from nunatak.cli.main import main; main()", "sql"]
LATE_FAILURE = "SELECT CAST(range * 10000 AS INT) AS x FROM range(300000)"


@pytest.fixture
def run(tmp_path):
    def invoke(*arguments, input=None):
        return CliRunner().invoke(main, ["sql", str(tmp_path / "lake"), *arguments], input=input)

    return invoke


def test_table(run):
    assert run("CREATE TABLE t (n INT, s VARCHAR)").stdout == ""
    assert run("INSERT INTO t VALUES (1, '日本'), (200, NULL)").exit_code == 0
    assert run("FROM t ORDER BY n").stdout.splitlines() == [
        "  n │ s",
        "────┼─────",
        "  1 │ 日本",
        "200 │ NULL",
        "(2 rows)",
    ]
    assert "Scan" in run("EXPLAIN FROM t").stdout


@pytest.mark.parametrize("format", ["table", "json"])
def test_escapes_and_markup_are_shown(run, format):
    text = "\x1b[2J\x9b[red]x[/red]\u202e"
    result = run(f"SELECT '{text}' AS \"{text}\", ['{text}'] AS l", "--format", format)
    assert result.stdout.count("[red]x[/red]") == 3
    assert not set(result.stdout + run(f'FROM "{text}"').stderr) & set("\x1b\x9b\u202e")


def test_csv_keeps_text_exact(run):
    texts = ["a,b", 'say "x"', "two\nlines", "\x1b[0m", " ø "]
    values = ", ".join(f"({n}, '{text}')" for n, text in enumerate(texts))
    out = run(f'SELECT s AS "a,b" FROM (VALUES {values}) v(n, s) ORDER BY n', "--format", "csv")
    assert [row[0] for row in csv.reader(io.StringIO(out.stdout))] == ["a,b", *texts]
    assert run("SELECT NULL AS a, '' AS b", "--format", "csv").stdout == 'a,b\n,""\n'


def test_values_are_spelt_as_duckdb_spells_them(run, duck):
    values = [
        "true",
        "2::DOUBLE",
        "0.00000001::DECIMAL(18,10)",
        "DATE '2026-01-02'",
        "TIME '01:02:03.40'",
        "TIMESTAMP '2026-01-02 03:04:00'",
        "'a\\x00'::BLOB",
        "'00000000-0000-0000-0000-000000000001'::UUID",
        "INTERVAL '14 months 1 day 90 minutes'",
    ]
    out = run(f"SELECT {', '.join(values)}", "--format", "csv").stdout
    expected = duck.sql(f"SELECT {', '.join(f'({v})::VARCHAR' for v in values)}").fetchone()
    assert tuple(list(csv.reader(io.StringIO(out)))[1]) == expected


def test_json(run):
    sql = """
        SELECT 12345678901234567890.123 AS d, 'nan'::DOUBLE AS f, {'a': [1, NULL], 'b': '"'} AS s,
            MAP {1: ['x']} AS m, NULL::INT[] AS n, '{"k": 1}'::JSON AS j,
            TIMESTAMPTZ '2026-01-01 00:00:00.5' AS t
    """
    assert json.loads(run(sql, "--format", "json").stdout, parse_float=Decimal) == [
        {
            "d": Decimal("12345678901234567890.123"),
            "f": "nan",
            "s": {"a": [1, None], "b": '"'},
            "m": {"1": ["x"]},
            "n": None,
            "j": {"k": 1},
            "t": "2026-01-01 00:00:00.5+00:00",
        }
    ]
    assert json.loads(run("FROM range(0)", "--format", "json").stdout) == []
    assert len(json.loads(run("FROM range(70000)", "--format", "json").stdout)) == 70000
    assert "two columns" in run("SELECT 1 AS a, 2 AS a", "--format", "json").stderr


def test_parquet(run):
    out = run("SELECT range AS n FROM range(3) ORDER BY 1", "--format", "parquet").stdout_bytes
    assert pq.read_table(pa.BufferReader(out)).to_pydict() == {"n": [0, 1, 2]}
    failed = run(LATE_FAILURE, "--format", "parquet")
    assert failed.exit_code == 1
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(pa.BufferReader(failed.stdout_bytes))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scripts_from_a_file_and_from_standard_input(run, tmp_path, encoding):
    script = "SELECT 1;\r\nSELECT 'ø' AS x;\r\n".encode(encoding)
    (tmp_path / "q.sql").write_bytes(script)
    assert run("-f", str(tmp_path / "q.sql"), "--format", "csv").stdout == "x\nø\n"
    assert run("--format", "csv", input=script).stdout == "x\nø\n"


@pytest.mark.parametrize("comment", ["-- note", "--note", "--"])
def test_sql_may_begin_with_a_comment(run, comment):
    assert run(f"{comment}\nSELECT 1 AS x", "--format", "csv").stdout == "x\n1\n"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["SELECT 1 +"], 1, "line 1"),
        (["SELECT DATE '2000-01-01' + 40000000"], 1, "too far"),
        (["FROM missing"], 1, "TableNotFoundError"),
        (["BEGIN; CREATE TABLE t (x INT)"], 1, "rolled back"),
        (["SELECT 1", "--memory-limit", "lots"], 1, "memory_limit"),
        (["SELECT 1", "-f", __file__], 2, "not both"),
        ([], 2, "After TARGET"),
        (["-f", "missing.sql"], 2, "missing.sql"),
        (["SELECT 1", "--format", "xml"], 2, "xml"),
    ],
)
def test_errors_go_to_standard_error(run, arguments, code, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr


@pytest.mark.parametrize(("stop", "code"), [("close", 141), ("interrupt", 130)])
def test_an_endless_result_streams_until_it_is_stopped(tmp_path, stop, code):
    command = [*COMMAND, tmp_path, "FROM range(1000000000000000)", "--format", "csv"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A job in the background would pass on its indifference to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"range\n"
            if stop == "interrupt":
                process.send_signal(signal.SIGINT)
                process.stdout.read(50_000_000)
            process.stdout.close()
            assert process.wait(60) == code
            assert b"Traceback" not in process.stderr.read()
        finally:
            process.kill()
