"""The examples in the README and the docs run, and their links lead somewhere."""

import doctest
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import nunatak

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page: Path) -> Iterator[tuple[str, str, int]]:
    """The language, text and line number of each block that can run."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        if block[1] in ("python", "pycon", "sql"):
            yield block[1], block[2], text.count("\n", 0, block.start(2))


@each_page
def test_examples_run(page: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """A page's examples share their variables. SQL runs on `con`, if the page has made one."""
    monkeypatch.chdir(tmp_path)
    variables: dict[str, Any] = {}
    with nunatak.connect("lake") as default:
        for language, code, line in examples(page):
            if language == "sql":
                variables.get("con", default).sql("\n" * line + code)
            elif language == "python":
                exec(compile("\n" * line + code, page, "exec"), variables)
            else:
                session = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line)
                session.globs = variables
                runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
                assert not runner.run(session, clear_globs=False).failed


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page: Path) -> None:
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_readme_lists_every_page() -> None:
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
