"""`nunatak shell` without a terminal, and what both commands share."""

import io
import json
import random
import subprocess
import sys

import pytest
from click.testing import CliRunner

from nunatak.cli.main import main
from nunatak.cli.scripts import Splitter, is_finished, lines_of
from nunatak_tpcds.cli import main as tpcds


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text, *options: CliRunner().invoke(main, ["shell", "lake", *options], input=text)


def split(text, dialect="duckdb"):
    splitter = Splitter(dialect)
    found = [entry for line in lines_of(io.BytesIO(text.encode())) for entry in splitter.feed(line)]
    return [*found, *splitter.drain()]


def test_statements_end_where_duckdb_ends_them(duck):
    values = ["';'", "'a'';\n.quit\n'", "$$;\n$$", "$t$ $$; $t$", r"E'\';'", r"'\'", '1 AS ";"']
    gaps = [" ", "\n", "\r\n", " -- ;'\n", " /* ; /* ;\n */ ' */ ", "\n" * 25]
    choose = random.Random(0).choice
    for _ in range(150):
        script = "".join(
            f"SELECT{choose(gaps)}{choose(values)}{choose(gaps)}{choose([';', ';;'])}{choose(gaps)}"
            for _ in range(3)
        )
        expected = [duck.execute(one).fetchall() for one in duck.extract_statements(script)]
        assert [duck.execute(entry.text).fetchall() for entry in split(script)] == expected


@pytest.mark.parametrize(
    ("text", "finished"),
    [
        ("", True),
        ("-- note", True),
        (".tables", True),
        ("SELECT 1", False),
        ("SELECT 1 -- ;", False),
        ("SELECT 1; SELECT", False),
        ("SELECT 1; /*", False),
        ("SELECT 1; /*\n*/", True),
        ("SELECT t\n.tables", False),
    ],
)
def test_whether_enter_runs_the_text(text, finished):
    assert is_finished(text.split("\n"), "duckdb") is finished


def test_strings_follow_the_dialect():
    assert len(split(r"SELECT 'a\';', `;`; SELECT 2", "spark")) == 2


def test_a_script_shows_every_result_whole_and_nothing_else(shell):
    result = shell("CREATE TABLE t AS FROM range(500);\n.timer on\n.mode csv\nFROM t ORDER BY 1")
    assert (result.exit_code, result.stdout.split()) == (0, ["range", *map(str, range(500))])
    assert "500 rows changed" in result.stderr
    assert "1 of 1 file read" in result.stderr
    assert shell("FROM t;").stdout.endswith("(500 rows)\n")
    assert json.loads(shell(".mode json\nSELECT 1 AS x;").stdout) == [{"x": 1}]
    assert shell(".mode line\nSELECT 1 AS x, NULL AS yy;").stdout == " x = 1\nyy = NULL\n"


def test_a_script_stops_at_its_first_failure(shell):
    result = shell("CREATE TABLE a (x INT);\n\nSELECT x,\n  y FROM a;\nCREATE TABLE b (x INT);")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[1:] == [
        "LINE 2:   y FROM a;",
        "          ^",
        "Stopped at the statement on line 3 of standard input.",
    ]
    assert shell(".tables").stdout == "a\n"


def test_tables_and_schema(shell):
    shell('CREATE SCHEMA s; CREATE TABLE s."a b" (x INT); CREATE VIEW v AS SELECT 1 AS one;')
    assert shell(".tables").stdout == 'v\ns."a b"\n'
    assert shell(".tables A%").stdout == 's."a b"\n'
    assert "one INTEGER" in shell("CREATE TEMP VIEW w AS FROM v;\n.schema w").stdout
    script = shell(".schema").stdout
    again = shell(f'DROP VIEW v; DROP TABLE s."a b";\n{script}.schema')
    assert (again.exit_code, again.stdout) == (0, script)


def test_read_and_quit(shell, tmp_path):
    (tmp_path / "a b.sql").write_text(".mode csv\r\nSELECT 'ø' AS x;\r\n.quit\r\n", "utf-16")
    result = shell(".read 'a b.sql'\nSELECT 2;")
    assert (result.exit_code, result.stdout) == (0, "x\nø\n")
    (tmp_path / "loop.sql").write_text(".read loop.sql")
    assert "nested" in shell(".read loop.sql").stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".tabels", 'Did you mean ".tables"'),
        (".mode xml", "box, table"),
        (".maxrows 0", "from 1"),
        (".timer", "on|off"),
        (".read missing.sql", "No such file"),
        (".schema missing", "does not exist"),
        ("SELECT 'open;", "open"),
        (b"SELECT '\xff';", "not UTF-8"),
        ("BEGIN; CREATE TABLE t (x INT);\n.quit", "rolled back"),
    ],
)
def test_failures(shell, text, message):
    result = shell(text)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_escapes_are_shown(shell):
    name = '"\x1b[2J\x9b"'
    result = shell(
        f"CREATE TABLE t AS SELECT '\x1b[2J' AS {name}; CREATE TEMP VIEW {name} AS FROM t;\n"
        f".tables\n.schema\nFROM t;\n.mode line\nFROM t; SELECT {name}, y FROM t;"
    )
    assert result.stdout.count(r"\x1b[2J") == 8
    assert not set(result.output) & set("\x1b\x9b")


def test_formulas_can_be_escaped(shell):
    sql, expected = "SELECT '=1+1' AS a, -1 AS b", "a,b\n'=1+1,-1\n"
    assert shell(f".mode csv\n{sql}", "--escape-formulas").stdout == expected
    command = ["sql", "lake", sql, "--escape-formulas"]
    assert CliRunner().invoke(main, [*command, "--format", "csv"]).stdout == expected
    assert CliRunner().invoke(main, command).exit_code == 2


@pytest.mark.parametrize(("program", "group"), [("nunatak", main), ("nunatak-tpcds", tpcds)])
def test_every_help_has_an_example(program, group):
    for words in [[], *([name] for name in group.commands)]:
        examples = CliRunner().invoke(group, [*words, "--help"]).stdout.partition("Example")[2]
        assert " ".join([program, *words]) in examples


def test_data_may_come_through_a_pipe(tmp_path):
    command = [sys.executable, "-c", "from nunatak.cli.main import main; main()", "sql", tmp_path]
    sql = "SELECT sum(n) AS n FROM read_csv('/dev/stdin')"
    done = subprocess.run(
        [*command, sql, "--format", "csv"], input=b"n\n1\n2\n", capture_output=True, timeout=60
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"n\n3\n", b"")
