"""The comparison with DuckDB, on which most tests rest, notices each kind of difference."""

import pytest

from support.duck import Duck, assert_answer


@pytest.mark.parametrize(
    ("ours", "theirs", "complaint"),
    [
        ("SELECT 1 a", "SELECT 1 b", "our names"),
        ("SELECT 1 a", "SELECT 1::BIGINT a", "our types"),
        ("SELECT 1.5::DECIMAL(4,1) a", "SELECT 1.5::DECIMAL(5,1) a", "our types"),
        ("SELECT unnest([1, 1, 2]) a", "SELECT unnest([1, 2, 2]) a", "unexpected"),
        ("SELECT 1 a", "SELECT unnest([1, 1]) a", "missing"),
        ("SELECT unnest([2, 1]) a", "SELECT unnest([2, 1]) a ORDER BY a", "wrong order"),
        ("SELECT 'nan'::DOUBLE a", "SELECT NULL::DOUBLE a", "unexpected"),
        ("SELECT 'inf'::DOUBLE a", "SELECT '-inf'::DOUBLE a", "unexpected"),
        ("SELECT [{'x': 1e0}] a", "SELECT [{'x': 1.000001e0}] a", "unexpected"),
        ("SELECT [1, 2] a", "SELECT [2, 1] a", "unexpected"),
        ("SELECT 1 a, 2 a", "SELECT 3 a, 2 a", "unexpected"),
        ("SELECT DATE '12000-01-01' a", "SELECT DATE '12000-01-02' a", "unexpected"),
    ],
)
def test_a_difference_fails(duck: Duck, ours: str, theirs: str, complaint: str) -> None:
    with pytest.raises(AssertionError, match=complaint):
        assert_answer(duck.execute(ours).to_arrow_table(), duck, theirs)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("SELECT unnest([2, NULL, 1]) a", "SELECT unnest([1, 2, NULL]) a"),
        ("SELECT [0.1e0 + 0.2e0, 'nan'] a", "SELECT [0.3e0, 'nan'] a"),
        ("SELECT 1::DECIMAL(38,0) a", "SELECT 1::HUGEINT a"),
    ],
)
def test_equivalent_answers_pass(duck: Duck, ours: str, theirs: str) -> None:
    assert_answer(duck.execute(ours).to_arrow_table(), duck, theirs)
