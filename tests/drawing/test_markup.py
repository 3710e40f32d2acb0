"""The drawings of plans, and what all the drawings' HTML may hold."""

import re
from xml.etree import ElementTree

from nunatak.drawing.plan import Stage, Step, Totals, draw_run

HOSTILE = "<script>'&\x1b[2J"
TAGS = {"div", "span", "b", "table", "tbody", "tr", "th", "td", "details", "summary"}


def text_of(html):
    root = ElementTree.fromstring(html)
    for element in root.iter():
        assert element.tag in TAGS
        assert set(element.attrib) <= {"style", "class", "title", "open", "colspan"}
        assert not re.search(r"(^|;)color:|url\(", element.get("style", ""))
    return " ".join(" ".join(root.itertext()).split())


def test_names_stay_text(con):
    name, value = f'"{HOSTILE}"', HOSTILE.replace("'", "''")
    con.sql(f"""
        CREATE TABLE {name} PARTITIONED BY ({name}) AS SELECT '{value}' AS {name};
        INSERT INTO {name} FROM {name}; ALTER TABLE {name} CREATE BRANCH {name}""")
    plans = [con.explain(f"FROM {name}", analyze=analyze) for analyze in (False, True)]
    for drawing in (con.history(name), con.health(name), *plans):
        for text in (str(drawing), text_of(drawing._repr_html_())):
            assert "<script>'&\\x1b[2J" in text
            assert "\x1b" not in text


def test_a_profile_shows_rows_and_skipped_files(con):
    con.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT range AS x, x % 5 AS p FROM range(5000)")
    sql = "SELECT x % 3, sum(x) FROM t WHERE p = 1 GROUP BY 1"
    text = text_of(con.explain(sql, analyze=True)._repr_html_())
    assert "3 rows returned 4 of 5 files skipped Costliest steps" in text
    assert re.search(r"Scan default.t .* 4 of 5 files skipped .* 1,000 ", text)
    assert "Nothing has run" in text_of(con.explain(sql)._repr_html_())


def test_queries_that_read_nothing_or_recur(con):
    counting = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) FROM r"
    for sql, rows in (("SELECT 1", 1), ("SELECT 1 WHERE false", 0), (counting, 4)):
        assert re.search(
            f" {rows} rows? returned", text_of(con.explain(sql, analyze=True)._repr_html_())
        )


def test_a_huge_plan_is_cut_around_its_costly_steps():
    steps = [Step(depth, f"Filter f{depth}", 1, 1, 0.001) for depth in range(3000)]
    steps[2500] = Step(2500, "Filter needle", 1, 1, 9.0)
    stages = [Stage(f"Stage {n}", [Step(0, "Values", 1)], 1, 0.001, 1, ()) for n in range(2000)]
    html = draw_run([*stages, Stage("Result", steps, 1, 12.0, 1, ())], Totals(0, 14, 0, 0))
    text = text_of(html)
    assert "75% 9.00 s Filter needle" in text
    assert "499 more steps" in text
    assert "1,971 quicker stages" in text
    assert len(html) < 300_000
