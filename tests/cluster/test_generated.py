"""The first queries of `make fuzz ARGS=--cluster`, of each kind of schema."""

from collections import Counter

import pytest

from fuzz.campaign import QUERIES_PER_SCHEMA, run_on_cluster
from fuzz.judge import FAULTS, Outcome
from fuzz.shrink import shrink

COUNT = 20


@pytest.mark.parametrize("schema", [0, 2])
def test_generated_queries_agree_locally_and_in_fragments(schema):
    outcomes = Counter()
    start = schema * QUERIES_PER_SCHEMA
    for number, case, judge in run_on_cluster(range(start, start + COUNT)):
        if case.verdict.outcome in FAULTS:
            pytest.fail(f"Query {number}\n{shrink(case, judge, 20).reproduction()}")
        outcomes[case.verdict.outcome] += 1
    assert outcomes[Outcome.SAME] >= 0.8 * COUNT, outcomes
    assert not outcomes[Outcome.REFUSED], outcomes
