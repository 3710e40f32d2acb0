"""Grouping keys that a dimension's key determines are left out, once its rows prove it a key."""

import pytest

ITEMS = {
    "unique": "i",
    "one NULL": "nullif(i, 3)",
    "two NULLs": "CASE WHEN i NOT IN (3, 4) THEN i END",
    "repeated": "CASE WHEN i = 3 THEN 4 ELSE i END",
}


def create(both, con, key):
    con.sql("CREATE TABLE sales AS SELECT i % 110 AS item, i % 97 AS day FROM range(20000) r(i)")
    con.sql(f"CREATE TABLE items AS SELECT i, {key} AS id, 'n' || i AS name FROM range(100) r(i)")
    for name in ("sales", "items"):
        both.copy_to_duck(name, con.sql(f"FROM {name}"))
    con._session._state.engine.staging_rows = 1000


@pytest.mark.parametrize("kind", ITEMS)
@pytest.mark.parametrize("shown", ["id, upper(name)", "id"])
def test_only_a_true_key_narrows_the_groups(both, con, kind, shown):
    create(both, con, ITEMS[kind])
    sql = (
        f"SELECT {shown}, day, count(*) FROM sales JOIN items ON item = i"
        " GROUP BY id, upper(name), day"
    )
    is_narrowed = "count(*) by id, day " in str(con.explain(sql, analyze=True))
    assert is_narrowed == (kind in ("unique", "one NULL"))
    both.check(sql)


def test_padding_is_not_taken_for_the_row_whose_key_is_null(both, con):
    create(both, con, ITEMS["one NULL"])
    both.check("SELECT id, name, day, count(*) FROM sales LEFT JOIN items ON item = i GROUP BY ALL")
