"""The notebooks and the magics in a real kernel, and their output in a real browser."""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient
from playwright.sync_api import sync_playwright

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
# What the output of each must match, in this order.
EXPECTED = {
    "1-first-tour": ["5 of 6 files skipped", "first 25 of at least", "Old mill", "Join"],
    "2-time-travel": [r"rope +89\.00 +95\.00", r"axe +120\.00 +96\.00", r"crampons +112\.00\n"],
    "3-merge-and-upkeep": [r"(?P<totals>east +\d+ +\d+\n.*?)\n3 rows.*rewrite_data.*(?P=totals)"],
    "4-vector-search": [r"FLOAT\[384\]", "─\nRoll back", "─\nHot lentil soup"],
    "5-spatial": [r"North +\d+ +\d+", r"true +\d+", "<Figure"],
    "6-tpcds-report": [r"nunatak +\| warm +\| +5/5", "SVG", "store_sales"],
}
ENDLESS = "SELECT sum(sin(range)) FROM range(1000000000000000)"
HOSTILE = "</td></table><img src=x onerror=window.ran=1><script>window.ran=1</script>&amp;"
WAIT_SECONDS = 120


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "runtime"))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")


def text_of(output):
    data = output.get("data", {})
    return output.get("text") or data.get("text/markdown") or data.get("text/plain", "")


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_the_notebook_runs(servers, path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    folder = tmp_path / "empty"
    folder.mkdir()
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in code for output in cell.outputs]
    text = "\n".join(map(text_of, outputs))
    assert re.search(".*".join(EXPECTED[path.stem]), text, re.DOTALL), text
    assert not list(folder.iterdir())


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, cell, stop_at=None):
        """The cell's messages. The stop button is pressed once one of them holds `stop_at`."""
        messages = []

        def hear(message):
            nonlocal stop_at
            messages.append({"type": message["msg_type"], **message["content"]})
            if stop_at and stop_at in message["content"].get("data", {}).get("text/html", ""):
                stop_at = None
                self.manager.interrupt_kernel()

        self.client.execute_interactive(
            cell, output_hook=hear, timeout=WAIT_SECONDS, stop_on_error=False
        )
        return [one for one in messages if one["type"] not in ("status", "execute_input")]

    def result(self, cell, form="text/plain"):
        return self.run(cell)[-1]["data"][form]


@pytest.fixture
def kernel(servers, tmp_path):
    manager, client = start_new_kernel(cwd=str(tmp_path))
    try:
        kernel = Kernel(manager, client)
        assert kernel.run("%load_ext nunatak") == []
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


def test_progress_shows_and_the_stop_button_works(kernel):
    kernel.run("%sql CREATE TABLE t AS SELECT 1.5::DOUBLE AS x")
    for sql in ENDLESS, f"INSERT INTO t {ENDLESS}":
        bar, *_, cleared, error = kernel.run(f"%sql {sql}", stop_at="<progress")
        assert (bar["type"], cleared["type"]) == ("display_data", "update_display_data")
        assert cleared["transient"] == bar["transient"]
        assert not any(cleared["data"].values())
        assert error["traceback"] == ["The statement was interrupted."]
    assert "1 row ·" in kernel.result("%sql FROM t")


def test_the_first_rows_show_while_a_query_runs(kernel):
    sql = f"SELECT 123456 FROM range(20000) UNION ALL {ENDLESS}"
    assert kernel.run(f"%sql {sql}", stop_at=">123456")[-1]["type"] == "error"


def test_tab_completes_in_the_kernel(kernel):
    kernel.run("%sql CREATE TABLE trips (fare INT)")
    cell = "%%nunatak\nSELECT trips.fa FROM trips"
    cursor = cell.index(" FROM")
    reply = kernel.client.complete(cell, cursor, reply=True, timeout=WAIT_SECONDS)["content"]
    assert (reply["matches"], reply["cursor_start"]) == (["fare"], cursor - 2)


@pytest.fixture
def page(servers):
    chromium = shutil.which("chromium")
    assert chromium, "This test needs chromium on the PATH."
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[f"--disable-{feature}" for feature in quiet]
        )
        yield browser.new_page(viewport={"width": 700, "height": 500}, offline=True)
        browser.close()


def test_a_browser_shows_the_result_and_runs_none_of_it(kernel, page):
    kernel.run(f'%sql CREATE TABLE t ("{HOSTILE}" TEXT, n INT, s STRUCT("<img src=x>" INT))')
    kernel.run(f"%sql INSERT INTO t VALUES ('{HOSTILE}', 7, NULL), ('NULL', 1234, NULL)")
    kernel.run(f'%sql ALTER TABLE t CREATE BRANCH "{HOSTILE}"')
    table = kernel.result("%sql FROM t ORDER BY n", "text/html")
    drawn = [f"EXPLAIN ANALYZE FROM t WHERE \"{HOSTILE}\" = '{HOSTILE}'", "history t", "health t"]
    drawings = "".join(kernel.result(f"%sql {what}", "text/html") for what in drawn)

    for ink, paper in ("rgb(0, 0, 0)", "white"), ("rgb(255, 255, 255)", "#111"):
        page.set_content(f'<!doctype html><body style="color:{ink};background:{paper}">{table}')
        heads = [text.split("\n") for text in page.locator("th").all_inner_texts()]
        assert heads[:2] == [[HOSTILE, "VARCHAR"], ["n", "INTEGER"]]
        cells = page.locator("td")
        assert cells.all_inner_texts() == [HOSTILE, "7", "NULL", "NULL", "1234", "NULL"]
        assert page.locator("td i").count() == 2  # a NULL does not look like the text
        assert "2 rows" in page.inner_text("body")
        styles = cells.evaluate_all(
            "cells => cells.map(c => getComputedStyle(c)).map(s => [s.color, s.textAlign])"
        )
        assert styles == [[ink, side] for side in ("left", "right", "left")] * 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 700  # it scrolls inside

    page.set_content(table + drawings)
    assert page.locator("img, script").count() == 0
    assert page.evaluate("window.ran") is None
