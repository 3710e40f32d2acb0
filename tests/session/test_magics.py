"""The magics, in a real IPython shell."""

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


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
