"""docs/functions.md is what the code declares."""

from collections import Counter
from pathlib import Path

from nunatak_sql.functions.manual import manual
from nunatak_sql.functions.resolve import all_functions

PAGE = Path(__file__).parents[2] / "docs" / "functions.md"


def test_the_page_is_current() -> None:
    assert PAGE.read_text(encoding="utf-8") == manual(), "Run `make docs`."


def test_no_name_is_declared_twice() -> None:
    names = Counter((f.role, name) for f in all_functions() for name in (f.name, *f.aliases))
    assert [name for name, count in names.items() if count > 1] == []
