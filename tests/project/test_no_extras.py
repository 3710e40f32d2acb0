"""The README's example, the shell and a CSV load need only the required libraries."""

import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
COMMAND = "from nunatak.cli.main import main; main()"


def required(requirements, extras=()):
    """The distributions that pip would install for these."""
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield (found := distribution(requirement.name))
            yield from required(found.requires or [], requirement.extras)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder of links to the required libraries, and to no others."""
    folder = tmp_path_factory.mktemp("site")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    links = {
        top: library.locate_file(top)
        for library in required(project["dependencies"])
        for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    return folder


@pytest.fixture
def python(site, tmp_path):
    path = os.pathsep.join(map(str, [site, ROOT / "engine", ROOT / "sql"]))

    def run(*arguments, typed=""):
        outcome = subprocess.run(
            [sys.executable, "-S", *arguments],  # -S leaves this environment's packages out
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path},
            input=typed,
            capture_output=True,
            text=True,
        )
        assert outcome.returncode == 0, outcome.stdout + outcome.stderr
        return outcome.stdout

    return run


def test_optional_libraries_are_out_of_reach(python):
    code = "import sys, importlib.util as u; print(*filter(u.find_spec, sys.argv[1:]))"
    names = ["pyarrow", "pandas", "polars", "duckdb", "IPython", "pytz", "charset_normalizer"]
    assert python("-c", code, *names).split() == ["pyarrow"]


def test_the_readme_example(python, tmp_path):
    readme = (ROOT / "README.md").read_text("utf-8")
    [example] = re.findall(r"^```pycon\n(.*?)^```$", readme, re.MULTILINE | re.DOTALL)
    (tmp_path / "example.txt").write_text(example, "utf-8")
    python("-m", "doctest", "example.txt")
    assert (tmp_path / "lake/catalog.db").exists()


def test_the_shell_loads_a_csv(python, tmp_path):
    (tmp_path / "fares.csv").write_text("city;fare\nTromsø;1,5\nNuuk;2,25\n", "cp1252")
    typed = """
        CREATE TABLE fares AS FROM 'fares.csv';
        SELECT sum(fare) AS total FROM fares WHERE city IN ('Troms' || chr(248), 'Nuuk');
    """
    assert "3.75" in python("-c", COMMAND, "shell", "lake", typed=typed)


def test_the_prompt_can_be_imported(python):
    """In a pipe, the shell leaves out what it needs only on a terminal."""
    modules = [
        f"nunatak.cli.{file.stem}" for file in (ROOT / "engine/nunatak/cli").glob("[a-z]*.py")
    ]
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    assert "prompt_toolkit" in python("-c", code).split()
