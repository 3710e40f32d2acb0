"""A top-N of many groups is looked for among the first values of its key."""

import pytest

GROUPS = "SELECT k, part, sum(v) AS total FROM t GROUP BY ALL"


@pytest.fixture
def table(both, con):
    con.sql(
        "CREATE TABLE t AS SELECT nullif(i // 4, 7) AS k, i % 4 AS part, i % 1000 AS v,"
        " 2024 AS year FROM range(40000) r(i)"
    )
    both.copy_to_duck("t", con.sql("FROM t"))
    con._session._state.engine.staging_rows = 1000
    return both


@pytest.mark.parametrize(
    ("sql", "tries"),
    [
        (f"{GROUPS} ORDER BY k, part LIMIT 50", 1),
        (f"{GROUPS} ORDER BY k NULLS FIRST, part LIMIT 50 OFFSET 2", 1),
        (f"{GROUPS} ORDER BY k DESC NULLS FIRST, part LIMIT 50", 1),
        ("SELECT year, k, part, sum(v) FROM t GROUP BY ALL ORDER BY ALL LIMIT 50", 1),
        # A second try finds enough; neither try does; the first finds nothing.
        (f"{GROUPS} HAVING total < 8 ORDER BY k, part LIMIT 50", 2),
        (f"{GROUPS} HAVING total + k < 100 ORDER BY k, part LIMIT 90", 2),
        (f"{GROUPS} HAVING total < 0 ORDER BY k, part LIMIT 5", 1),
        # No bound on these keys would reach below the aggregate.
        (f"{GROUPS} ORDER BY total, k, part LIMIT 50", 0),
        (f"FROM ({GROUPS}) QUALIFY rank() OVER (ORDER BY total) > 9 ORDER BY k, part LIMIT 5", 0),
        (f"{GROUPS} HAVING random() < 2 ORDER BY k, part LIMIT 50", 0),
    ],
)
def test_tries_keep_the_answer(table, con, sql, tries):
    assert str(con.explain(sql, analyze=True)).count("Stage ") == tries
    table.check(sql)
