"""Catalogs by name, against what PyIceberg makes of the same settings."""

from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner
from pyiceberg.catalog import infer_catalog_type
from pyiceberg.utils.config import Config

import nunatak
from nunatak.catalog.configuration import read_configuration
from nunatak.catalog.opening import catalog_type
from nunatak.cli.main import main
from nunatak.notebook.runner import Notebook
from nunatak.session.targets import find_target
from support.results import column, rows

SETTINGS = """
default-catalog: {place}
Catalog:
  Prod:
    URI: sqlite:///{place}.db
    s3.Region: no  # stays text
    number: 010
    empty:
    ssl:
      client:
        cert: "a: b"
  {place}:
    type: glue
"""
VARIABLES = {
    "PYICEBERG_CATALOG__PROD__S3__ACCESS_KEY_ID": "Mixed",
    "pyiceberg_catalog__prod__number": "7",
    "PYICEBERG_CATALOG__PROD__SSL__CLIENT__KEY": "k",
    "PYICEBERG_CATALOG__MY_OTHER__URI": "sqlite:///other.db",
    "PYICEBERG_DEFAULT_CATALOG": "my-other",
    "PYICEBERG_MAX_WORKERS": "2",
}


def flat(entry, prefix=""):
    for key, value in entry.items():
        yield from (
            flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
        )


@pytest.mark.parametrize("variables", [{}, VARIABLES])
@pytest.mark.parametrize("places", ["", "work", "home work", "own home work", "own"])
def test_settings_are_found_and_merged_as_by_pyiceberg(tmp_path, monkeypatch, places, variables):
    (tmp_path / "own").mkdir()
    for name, value in {"PYICEBERG_HOME": str(tmp_path / "own"), **variables}.items():
        monkeypatch.setenv(name, value)
    for place in places.split():
        (tmp_path / place / ".pyiceberg.yaml").write_text(SETTINGS.format(place=place))
    theirs, ours = Config(), read_configuration()
    assert ours.default_name == theirs.get_default_catalog_name()
    names = theirs.get_known_catalogs()
    assert ours.catalogs == {name: dict(flat(theirs.get_catalog_config(name))) for name in names}


@pytest.mark.parametrize(
    "uri", ["http://h", "https://h", "thrift://h", "sqlite:///f", "postgresql+psycopg2://h/d"]
)
def test_types_are_inferred_as_by_pyiceberg(uri):
    assert catalog_type({"uri": uri}) == infer_catalog_type("c", {"uri": uri}).value


def test_properties_lie_over_the_settings(home):
    (home / ".pyiceberg.yaml").write_text(SETTINGS.format(place="home"))
    given = {"number": 1, "s3.region": "", "ssl": {"cabundle": "c"}}
    found = find_target(None, "PROD", given, False).properties
    assert [found[key] for key in ("number", "s3.region", "ssl.cabundle")] == ["1", "no", "c"]
    assert find_target(None, True, None, False).type == "glue"
    assert find_target(None, None, None, False).type == "folder"


@pytest.mark.parametrize(
    "text",
    [
        "catalog:\n  a:\n    token: 'hunter2",
        "- hunter2",
        "catalog: hunter2",
        "a: &x hunter2\nb: *x",
    ],
)
def test_a_bad_file_is_named_but_not_quoted(home, text):
    (home / ".pyiceberg.yaml").write_text(text)
    with pytest.raises(nunatak.ProgrammingError, match=r"\.pyiceberg\.yaml") as caught:
        nunatak.connect(catalog="a")
    assert "hunter2" not in str(caught.value)


def test_a_named_catalog_in_python_sql_the_command_and_a_notebook(home):
    entry = f"catalog:\n  prod:\n    uri: sqlite:///{home}/c.db\n    warehouse: file://{home}/w\n"
    (home / ".pyiceberg.yaml").write_text(entry)
    with nunatak.connect(catalog="prod") as con:
        con.sql("CREATE SCHEMA prod; CREATE TABLE prod.t AS SELECT 7 AS x")
        assert rows(con, "SELECT x, current_catalog() FROM prod.prod.t") == [(7, "prod")]
    with nunatak.connect() as con:
        assert column(con, "ATTACH 'prod'; FROM prod.prod.t") == [7]
        Path("prod").mkdir()
        with pytest.raises(nunatak.ProgrammingError, match="both a folder"):
            con.sql("ATTACH 'prod' AS p")
        assert column(con, "ATTACH '' AS p (CATALOG 'prod'); FROM p.prod.t") == [7]
    create = "CREATE TABLE u AS FROM prod.t; FROM u"
    arguments = ["sql", "--catalog", "prod", "-p", f"warehouse={home}/v", "--format", "csv", create]
    assert CliRunner().invoke(main, arguments).stdout.split() == ["x", "7"]
    run = partial(Notebook({}, shows_html=False).run, name=None, whole=True)
    run(f"connect catalog=prod warehouse={home}/n s3.region=r")
    assert run("CREATE TABLE n AS FROM u; FROM n").to_pylist() == [{"x": 7}]
    run("connect")
    assert (home / "v").is_dir()
    assert (home / "n").is_dir()
