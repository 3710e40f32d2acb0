"""Nothing public goes, changes or appears unless `surface.txt` says so."""

import difflib
from pathlib import Path

import pytest

import nunatak
from compat import surface
from nunatak.connection import Options
from nunatak.session import settings
from nunatak.storage.remote import MissingFileError
from nunatak.typed_sql import marked

HERE = Path(__file__).parent


def test_the_surface_is_as_listed():
    listed = (HERE / "surface.txt").read_text(encoding="utf-8").splitlines()
    found = surface.listing().splitlines()
    changes = "\n".join(difflib.unified_diff(listed, found, "listed", "found", lineterm="", n=1))
    assert not changes, f"A released line must stay, and a new one is a promise:\n{changes}"


def test_connect_takes_each_setting_under_one_name():
    assert Options.__optional_keys__ == {*settings._READERS, "catalog", "properties"}
    for other, own in (("max_memory", "memory_limit"), ("THREADS", "threads")):
        with pytest.raises(nunatak.ProgrammingError, match=f'"{other}" as {own}'):
            nunatak.connect(**{other: 2**30})


def test_the_manual_has_every_option():
    manual = (HERE.parents[1] / "docs" / "python.md").read_text(encoding="utf-8")
    assert [name for name in Options.__optional_keys__ if f"| `{name}`" not in manual] == []


def test_an_error_is_shown_under_its_public_class():
    assert str(marked(MissingFileError("Gone."), "")) == "StorageError: Gone."
