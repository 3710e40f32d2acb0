import pytest

import nunatak


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the settings of whoever runs it."""
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "home"


@pytest.fixture
def two():
    """The folders `a` and, attached, `b`. Each has a table db.t, whose row names its catalog."""
    with nunatak.connect("a") as con:
        con.sql("ATTACH 'b'; CREATE SCHEMA db; CREATE SCHEMA b.db")
        con.sql("CREATE TABLE db.t AS SELECT 'a' AS x; CREATE TABLE b.db.t AS SELECT 'b' AS x")
        yield con
