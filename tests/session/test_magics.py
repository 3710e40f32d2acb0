"""The magics, in a real IPython shell."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import nunatak


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    yield shell
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def run(shell, cell):
    outcome = shell.run_cell(cell)
    outcome.raise_error()
    return outcome.result


def test_lines_cells_and_variables(shell, tmp_path):
    run(shell, "%load_ext nunatak")
    assert run(shell, "%nunatak SELECT 1 << 2 AS x").to_pylist() == [{"x": 4}]
    run(shell, f"%nunatak connect '{tmp_path}/my lake' threads=1")
    assert run(shell, "%%nunatak\nCREATE TABLE t (x INT)") is None
    assert run(shell, "%%sql kept <<\nINSERT INTO t VALUES (7);\nFROM t") is None
    assert shell.user_ns["kept"].to_pylist() == [{"x": 7}]
    assert (tmp_path / "my lake" / "catalog.db").exists()
    assert "Scan" in run(shell, "%sql EXPLAIN FROM t")._repr_html_()


def test_a_connection_in_a_variable_stays_open(shell):
    run(shell, "%load_ext nunatak\nimport nunatak\ncon = nunatak.connect()\n%nunatak connect con")
    run(shell, "%nunatak CREATE TABLE t AS SELECT 1 AS x\n%nunatak connect")
    assert run(shell, "con.sql('FROM t').num_rows") == 1


def test_variables_are_not_pasted_into_sql(shell):
    run(shell, "%load_ext nunatak\nname = 'pasted'")
    assert run(shell, "%nunatak SELECT '{name}' AS x")["x"].to_pylist() == ["{name}"]


def test_an_error_is_a_message(shell, capsys):
    run(shell, "%load_ext nunatak")
    assert not shell.run_cell('%%nunatak\nFROM "a\x1b[2J"').success
    out, err = capsys.readouterr()
    assert "TableNotFoundError" in err
    assert "Traceback" not in out + err
    assert "\x1b" not in err


def test_another_extension_keeps_the_name_sql(shell):
    shell.register_magic_function(lambda line: "theirs", "line", "sql")
    assert run(shell, "%load_ext nunatak\n%sql SELECT 1") == "theirs"


@pytest.fixture
def loaded(shell):
    run(shell, "%load_ext nunatak")
    return shell


def shown(shell, cell):
    return shell.display_formatter.format(run(shell, cell))[0]


def failure(shell, cell):
    error = shell.run_cell(cell).error_in_exec
    assert isinstance(error, UsageError)
    return str(error)


def offered(shell, text):
    """What the cell becomes with each completion at the bar."""
    cursor, text = text.index("|"), text.replace("|", "")
    with provisionalcompleter():
        found = list(shell.Completer.completions(text, cursor))
    return [text[: one.start] + one.text + text[one.end :] for one in found]


def test_a_result_shows_types_rows_time_and_skipped_files(loaded):
    run(loaded, "%sql CREATE TABLE t PARTITIONED BY (k) AS SELECT i % 3 k, i FROM range(90) r(i)")
    text = shown(loaded, "%sql SELECT i, NULL::TEXT AS s FROM t WHERE k = 1 ORDER BY i")
    *lines, footer = text["text/plain"].splitlines()
    assert lines[:4] == ["     i  s", "BIGINT  VARCHAR", "──────  ───────", "     1  NULL"]
    assert len(lines) == 3 + 25
    assert re.fullmatch(r"first 25 of 30 rows · [\d.]+ m?s · 2 of 3 files skipped", footer)
    assert footer in text["text/html"]
    assert "0 rows" in shown(loaded, "%sql FROM t WHERE false")["text/html"]
    assert "30 rows affected" in shown(loaded, "%sql DELETE FROM t WHERE k = 0")["text/plain"]


def test_awkward_values_are_shown(loaded):
    sql = r"SELECT DATE '999999-01-01' d, repeat('x', 500) || 'y' s, chr(27) e, [1] l, 1 l"
    text = shown(loaded, f"%sql {sql}")["text/plain"]
    assert all(part in text for part in ("cannot be shown", "x…", r"\x1b", "[1]"))
    long = shown(loaded, "%sql SELECT repeat('a', 500)::BLOB, range(500)")["text/plain"]
    assert re.search(r"\na{99}…  \[0, 1, 2.{91}…\n", long)
    lone = shown(loaded, "%sql SELECT repeat('a', 500) || chr(10) || 'b'")["text/plain"]
    assert f"\n{'a' * 500}\nb\n" in lone
    assert "cannot" not in shown(loaded, "%sql SELECT [uuid()], ['{}'::JSON]")["text/plain"]
    assert "first 100 of 150 columns" in shown(loaded, "%sql SELECT " + "1," * 150)["text/html"]


def test_any_arrow_table_is_drawn(loaded):
    run(loaded, "import pyarrow as pa")
    bundle = shown(loaded, "pa.table({'k': pa.array(['<b>']).dictionary_encode()})")
    assert "&lt;b&gt;" in bundle["text/html"]
    assert bundle["text/plain"].startswith("pyarrow.Table")


@pytest.mark.parametrize("magic", ["%sql ", "%%sql\n", "x = 1\n%sql "])
def test_an_endless_result_shows_its_first_rows(loaded, magic):
    text = shown(loaded, f"{magic}FROM range(1000000000000000)")["text/plain"]
    assert "first 25 of at least" in text


def test_a_large_result_that_is_used_is_whole(loaded):
    sql = "FROM range(300000)"
    run(loaded, f"a = %sql {sql}\n%sql b << {sql}\ndef f():\n    c = %sql {sql}\n    return c")
    called = loaded.run_line_magic("sql", sql)
    for table in loaded.user_ns["a"], loaded.user_ns["b"], run(loaded, "f()"), called:
        assert type(table) is pa.Table
        assert table.num_rows == 300000
    displayed = run(loaded, f"%sql {sql}")
    assert displayed.num_rows == len(displayed) == len(displayed["range"]) == 300000
    run(loaded, "%sql SELECT 1")
    assert pa.table(displayed).sort_by("range") == called.sort_by("range")


def test_a_large_result_compares_and_copies_as_its_table(loaded):
    sql = "%sql FROM range(300000) ORDER BY 1"
    whole = pa.table({"range": range(300000)})
    assert run(loaded, sql) == whole
    assert run(loaded, sql) != whole.slice(1)
    assert pickle.loads(pickle.dumps(run(loaded, sql))).equals(whole)
    assert np.asarray(run(loaded, sql)).shape == (300000, 1)


def test_the_first_rows_never_pass_for_all(loaded):
    displayed = run(loaded, "%sql FROM range(300000)")
    run(loaded, "%sql SELECT 1")
    with pytest.raises(nunatak.ProgrammingError, match="Only the first rows"):
        displayed.to_pylist()
    loaded.user_ns["first"] = displayed
    assert "Only the first rows" in failure(loaded, "%sql SELECT count(*) FROM first")


def test_variables_are_parameters(loaded):
    loaded.user_ns.update(text="'; DROP TABLE t; --", n=1, N=2, nothing=None, ab=1, AB=2)
    row = run(loaded, "%sql SELECT $text a, $N b, $nothing c, '$n' d -- $missing").to_pylist()
    assert row == [{"a": "'; DROP TABLE t; --", "b": 2, "c": None, "d": "$n"}]
    assert 'Did you mean "text"' in failure(loaded, "%sql SELECT $txet")
    assert "ab or AB" in failure(loaded, "%sql SELECT $Ab")
    assert "write $name" in failure(loaded, "%sql SELECT $1")


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_frames_are_tables_unless_a_table_has_the_name(loaded, make):
    con = loaded.user_ns["con"] = nunatak.connect()
    run(loaded, "%sql connect con")
    for value in 1, 2:
        loaded.user_ns["Frame"] = make({"x": [value]})
        assert run(loaded, "%sql FROM frame").to_pylist() == [{"x": value}]
    with pytest.raises(nunatak.TableNotFoundError):
        con.sql("FROM frame")
    assert "TableNotFoundError" in failure(loaded, "%sql FROM con")
    assert "TableNotFoundError" in failure(loaded, "%sql CREATE VIEW v AS FROM frame")
    run(loaded, "%sql CREATE TABLE frame AS SELECT x + 10 AS x FROM frame")
    assert run(loaded, "%sql FROM frame").to_pylist() == [{"x": 12}]


def test_an_error_marks_its_place(loaded):
    assert failure(loaded, "%%sql kept <<\nSELECT 1,\n  rnage FROM range(3)").endswith(
        "LINE 2:   rnage FROM range(3)\n          ^^^^^"
    )
    assert failure(loaded, "%sql SELECT 1 FROM WHERE").endswith(f"WHERE\n{' ' * 22}^^^^^")
    assert "hunter2" not in failure(loaded, "%sql connect colour=1 my.key=hunter2")


def test_names_complete(loaded):
    run(loaded, """%sql CREATE SCHEMA db; CREATE TABLE db.trips (fare INT, "far end" INT)""")
    loaded.user_ns.update(fastest=1, my_frame=pa.table({"x": [1]}))
    assert offered(loaded, "%sql FROM db.tr|") == ["%sql FROM db.trips"]
    assert offered(loaded, "%sql health db.|") == ["%sql health db.trips"]
    assert offered(loaded, "a = 1\nb = %sql FROM my_|") == ["a = 1\nb = %sql FROM my_frame"]
    assert offered(loaded, "%sql SELECT $fas|") == ["%sql SELECT $fastest"]
    assert offered(loaded, "%%sql x <<\nSELECT t.fa|\nFROM db.trips t") == [
        f"%%sql x <<\nSELECT t.{name}\nFROM db.trips t" for name in ("fare", '"far end"')
    ]
    assert offered(loaded, "faste|") == ["fastest"]


def test_history_and_health_are_drawn(loaded):
    run(loaded, "%sql CREATE TABLE t AS SELECT 1 AS x")
    assert "main" in shown(loaded, "%sql history t")["text/html"]
    assert "data file" in shown(loaded, "%sql health t;")["text/html"]
    assert "Name a table" in failure(loaded, "%sql health")


def test_reloading_moves_both_names_to_the_new_connection(loaded):
    run(loaded, "%reload_ext nunatak\n%nunatak CREATE TABLE t AS SELECT 1 AS x")
    assert run(loaded, "%sql FROM t").num_rows == 1


def test_a_kept_result_takes_a_late_wider_value(shell, tmp_path):
    codes = [*map(str, range(400_000)), "007"]
    (tmp_path / "late.csv").write_text("\n".join(["code", *codes]))
    run(shell, f"%load_ext nunatak\nkept = %sql FROM '{tmp_path}/late.csv'")
    assert sorted(shell.user_ns["kept"]["code"].to_pylist()) == sorted(codes)
