"""Completion, marked errors and the box."""

import random
import threading

import pytest
from rich.cells import cell_len
from rich.console import Console

import nunatak
from nunatak.cli.preview import preview
from nunatak.completion import Completer
from nunatak.session import browsing
from nunatak.typed_sql import marked, pieces


@pytest.fixture(scope="module")
def con():
    with nunatak.connect() as connection:
        connection.sql("""
            CREATE TABLE trips (fare INT, "from" INT, "far away" INT, "f\x1b" INT);
            CREATE SCHEMA sales; CREATE TABLE sales.items (price INT);
            CREATE VIEW sales.ideas AS SELECT 1 AS plan
        """)
        yield connection


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("sel|", ["select"]),
        ("FROM trips WH|", ["WHERE"]),
        ("SELECT f| FROM trips", ["fare", '"from"', '"far away"']),
        ('FROM trips SELECT "far |', ['"far away"']),
        ("SELECT * FROM |", ["trips", '"default"', "sales"]),
        ("FROM trips, sales.|", ["ideas", "items"]),
        ("SELECT i.| FROM trips t JOIN sales.items AS i", ["price"]),
        ("SELECT pl| FROM Sales.Ideas", ["plan"]),
        ("FROM trips; SELECT | FROM sales.items; FROM trips", ["price", "items"]),
        ("UPDATE trips SET fa|", ["fare"]),
        ("SELECT extract(year FROM fa|) FROM trips", ["fare"]),
        ("WITH recent AS (FROM trips) FROM re|", ["recent"]),
        ("FROM read_c|", ["read_csv"]),
        ("SELECT regexp_repl|", ["regexp_replace"]),
        ("SELECT 'FROM tr|", []),
        ("SELECT x.| FROM missing x", []),
    ],
)
def test_completion(con, text, first):
    found = Completer(con).complete(text.replace("|", ""), text.index("|"), wait=60)
    assert [one.text for one in found][: len(first) or None] == first


def test_a_slow_catalog_is_not_waited_for(con, monkeypatch):
    answer, calls = threading.Event(), []

    def slow(session, parent):
        calls.append(answer.wait(60))
        return [("late", "table", "")]

    monkeypatch.setattr(browsing, "members", slow)
    completer = Completer(con)
    assert completer.complete("FROM l", 6, wait=0) == []
    answer.set()
    assert [one.text for one in completer.complete("FROM l", 6, wait=60)] == ["late"]
    assert calls == [True]


def test_completion_does_not_pin_a_transaction(tmp_path):
    with nunatak.connect(tmp_path) as mine, nunatak.connect(tmp_path) as other:
        mine.sql("CREATE TABLE t (x INT); BEGIN")
        assert Completer(mine).complete("FROM t SELECT x", 15, wait=60)[0].text == "x"
        other.sql("INSERT INTO t VALUES (1)")
        assert mine.sql("FROM t").num_rows == 1


def test_any_text_can_be_cut_and_completed(con):
    parts = [*"'\"`$.,;()\\ \n", "/*", "*/", "--", "E'", "FROM ", "trips", "sales", " AS ", "1"]
    chance, completer = random.Random(0), Completer(con)
    for _ in range(500):
        text = "".join(chance.choices(parts, k=chance.randrange(12)))
        assert "".join(piece.text for piece in pieces(text)) == text
        cursor = chance.randint(0, len(text))
        assert all(0 <= one.start <= cursor for one in completer.complete(text, cursor, 60))


@pytest.mark.parametrize(
    ("sql", "line", "before", "culprit"),
    [
        ("SELECT 1,\n\t2 2", 2, " 2 ", "2"),
        ("SELECT 1 +", 1, "SELECT 1 +", ""),
        ("SELECT 'nope', nope FROM trips", 1, "SELECT 'nope', ", "nope"),
        ("SELECT t.z FROM trips t", 1, "SELECT t.", "z"),
        ("FROM sales.nope", 1, "FROM sales.", "nope"),
        ("SELECT nope(1)", 1, "SELECT ", "nope"),
        ("SELECT (SELECT fare FROM trips), fare", None, "", ""),
        ("ATTACH 'x' AS c (TOKEN 'hidden' ((", None, "", ""),
    ],
)
def test_an_error_is_marked_only_where_that_is_sure_and_safe(con, sql, line, before, culprit):
    with pytest.raises(nunatak.Error) as caught:
        con.sql(sql)
    shown = marked(caught.value, sql)
    assert (shown.line, shown.before, shown.culprit) == (line, before, culprit)
    assert "hidden" not in str(shown)


def box(con, sql, width):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(preview(con._run(sql, None), 3, width))
    return capture.get()


def test_a_box_says_what_it_leaves_out(con):
    assert box(con, "FROM range(0)", 80).endswith("\n0 rows\n")
    assert box(con, "FROM range(3)", 80).endswith("\n3 rows\n")
    assert "First 3 rows" in box(con, "FROM range(1000000000000000)", 80)
    number = "12345678901234567890123456789"
    wide = ", ".join(f"repeat('日本', 900) AS t{n}, {number} AS n{n}" for n in range(50))
    for width in (60, 80, 133):
        text = box(con, f"SELECT {wide}", width)
        assert max(map(cell_len, text.splitlines())) <= width
        assert "of 100 columns" in text
        assert text.count(number) == text.count("123456789012345678901") > 0


def test_a_box_shows_escapes_and_markup(con):
    text = box(con, "SELECT '\x1b[2J[red]' AS \"\x1b[2J[red]\"", 80)
    assert text.count(r"\x1b[2J[red]") == 2
