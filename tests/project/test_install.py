"""The package works once installed, away from the checkout."""

import ast
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OURS = {"nunatak", "nunatak_sql", "nunatak_tpcds"}


def run(*command: object, **options: object) -> str:
    outcome = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout


def pip(action: str, *arguments: object) -> None:
    """Without an index: the dependencies and the build backend are this environment's."""
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    run(sys.executable, "-m", "pip", action, *offline, *arguments)


def assert_works_when_installed(source: object, folder: Path) -> None:
    site = folder / "site"
    pip("install", "--target", site, source)
    # -S keeps Python from reading the .pth file that points at the checkout.
    python = [sys.executable, "-S"]
    path = os.pathsep.join(
        [str(site), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    )
    away = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}}
    script = """
        CREATE TABLE t AS SELECT [range, 4]::FLOAT[2] AS v FROM range(4);
        SELECT max(array_distance(v, [0, 0]::FLOAT[2]))::INTEGER AS far FROM t
    """
    answer = run(*python, site / "bin/nunatak", "sql", "lake", script, "--format", "csv", **away)
    assert answer.split() == ["far", "5"]
    assert "load" in run(*python, site / "bin/nunatak-tpcds", "--help", **away)
    assert {marker.parent.name for marker in site.glob("*/py.typed")} == OURS


@pytest.mark.slow
def test_wheel(tmp_path: Path) -> None:
    pip("wheel", "--wheel-dir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("nunatak-*.whl")
    assert_works_when_installed(wheel, tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_git_url(tmp_path: Path) -> None:
    assert_works_when_installed(f"git+{ROOT.as_uri()}", tmp_path)


def test_everything_that_the_engine_imports_is_declared() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    features = [item for name in extras.keys() - {"dev", "tpcds"} for item in extras[name]]
    declared = {re.split(r"[^\w-]", item)[0] for item in project["dependencies"] + features}
    providers = packages_distributions()
    undeclared = {
        module
        for path in [*ROOT.glob("engine/**/*.py"), *ROOT.glob("sql/**/*.py")]
        for module in imported_packages(path) - OURS - sys.stdlib_module_names
        if declared.isdisjoint(name.lower() for name in providers.get(module, []))
    }
    assert undeclared == set()


def imported_packages(path: Path) -> set[str]:
    modules = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}
