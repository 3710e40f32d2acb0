"""The changes that CONTRIBUTING.md shows apply to today's source, and pass their tests."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(python|diff)\n(.*?)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def patched(text, diff):
    old, new = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != other)
        for other in "+-"
    )
    assert text.count(old) == 1, old
    return text.replace(old, new)


def test_the_examples_work_in_a_copy_of_the_source(tmp_path):
    for folder in ("engine", "sql", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    tests = []
    for language, heading, code in BLOCK.findall((ROOT / "CONTRIBUTING.md").read_text("utf-8")):
        name = heading.removeprefix("# ")
        file = tmp_path / name
        assert file.exists() == (language == "diff"), name
        file.write_text(patched(file.read_text("utf-8"), code) if file.exists() else code, "utf-8")
        if name.startswith("tests/"):
            tests.append(name)
    assert len(tests) == 3
    path = os.pathsep.join(str(tmp_path / folder) for folder in ("engine", "sql"))
    outcome = subprocess.run(
        [sys.executable, "-m", "pytest", "--quiet", f"--basetemp={tmp_path / 'temp'}", *tests],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
