"""Conditions that come down a chain of projections keep sharing their parts."""

from nunatak_sql.optimize.simplify import restated, simplified
from nunatak_sql.plan.expressions import Call, Column, Literal, predicate, substitute, walk
from nunatak_sql.types import BIGINT


def test_a_shared_part_is_restated_once():
    one, column = Literal(1, BIGINT), Column.new("x", BIGINT)
    terms = []
    for _ in range(30):
        terms.append(predicate(">", column, one))
        below = column.fresh()
        definitions = {column: Call("+", (below, one), BIGINT)}
        expected = [simplified(substitute(term, definitions)) for term in terms]
        terms, column = restated(terms, definitions), below
        assert terms == expected
    calls = {id(part) for term in terms for part in walk(term) if isinstance(part, Call)}
    assert len(calls) == 60  # a sum and a comparison for each level
