"""What a condition protects does not fail, and what `error` raises is never optimised away."""

import pytest

from nunatak_sql.errors import DataError
from support.duck import Both


@pytest.fixture(autouse=True)
def mixed(both: Both) -> None:
    both.register(t={"s": ["1", "a", "2", "b", "3", None], "x": [1.0, -1.0, 9.0, 0.0, 2.0, None]})


@pytest.mark.parametrize(
    "condition",
    [
        "s < 'a' AND s::INT > 1",
        "s >= 'a' OR s::INT > 1",
        "x > 0 AND ln(x) < 2 AND s::INT < 3",
        "s SIMILAR TO '[0-9]' AND year(strptime(s, '%Y')) = 2",
        "CASE WHEN s < 'a' THEN s::INT > 1 END",
        "CASE WHEN s >= 'a' THEN false WHEN s::INT > 1 THEN true ELSE false END",
        "if(s >= 'a', true, s::INT > 1)",
        "coalesce(nullif(s >= 'a', false), s::INT > 1)",
    ],
)
def test_guards(both: Both, condition: str) -> None:
    both.check(f"FROM t WHERE {condition}")


def test_guard_in_a_subquery(both: Both) -> None:
    both.check("FROM (FROM t WHERE s < 'a') WHERE s::INT > 1")


def test_shielding_keeps_the_logic_of_nulls(both: Both) -> None:
    both.register(u={"a": [True, False, None] * 3, "s": ["t"] * 3 + ["f"] * 3 + [None] * 3})
    both.check("SELECT *, a AND s::BOOL AS c, a OR s::BOOL AS d, if(a, s::BOOL, a) AS e FROM u")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT error('boom')",
        "SELECT CASE WHEN count(*) > 1 THEN error('boom') END FROM t",
        "SELECT if(x > 2, error('boom'), NULL)::DATE FROM t",
    ],
)
def test_error_without_a_type(both: Both, sql: str) -> None:
    with pytest.raises(DataError, match="boom"):
        both.con.sql(sql)


def test_error_that_no_row_reaches(both: Both) -> None:
    both.check("SELECT CASE WHEN x > 99 THEN error('boom') END AS checked FROM t")
