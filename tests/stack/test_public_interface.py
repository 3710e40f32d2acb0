"""All that is public has an example, and types that a user's mypy can see."""

import doctest
import inspect
import subprocess
import sys

import nunatak
from nunatak import dbapi


def public_objects():
    for module in (nunatak, dbapi):
        yield module.__name__, module
        for name in module.__all__:
            value = getattr(module, name)
            is_code = inspect.isclass(value) or inspect.isfunction(value)
            if is_code and value.__module__.startswith("nunatak"):
                yield name, value
                for member, code in vars(value).items():
                    is_method = inspect.isfunction(code) or isinstance(code, property)
                    if is_method and not member.startswith("_"):
                        yield f"{name}.{member}", code


def test_all_that_is_public_has_an_example():
    """pytest runs the examples as doctests. An error class needs only its meaning."""
    lacking = []
    for name, value in public_objects():
        text = value.__doc__ or ""
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        if not (text if is_error else doctest.DocTestParser().get_examples(text)):
            lacking.append(name)
    assert lacking == []


PROGRAM = """\
import nunatak

con = nunatak.connect("lake", threads=2)
rows: int = con.write("t", object(), "upsert", on="id")
try:
    row: tuple[object, ...] | None = nunatak.dbapi.connect().cursor().execute("").fetchone()
except nunatak.ParseError as error:
    line: int = error.line
nunatak.connect(thread=2)
con.write("t", object(), "insert")
text: str = nunatak.dbapi.connect().cursor().rowcount
"""


def test_a_users_mypy_sees_the_types(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # The engine's insides would take minutes, and hold no type that this program meets.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\n"
        "[mypy-nunatak.session.*,nunatak.execution.*,nunatak.drawing.*,nunatak.notebook.*,"
        "nunatak.magics,pyarrow.*,numpy.*]\nfollow_imports = skip\n"
    )
    command = [sys.executable, "-m", "mypy", "--no-error-summary", "program.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    places = [line.split(": error")[0] for line in report.splitlines() if ": error" in line]
    assert places == ["program.py:9", "program.py:10", "program.py:11"], report
