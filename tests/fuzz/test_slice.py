"""The first queries of `make fuzz`, and proof that the harness notices and shrinks a fault."""

import re
from collections import Counter
from unittest import mock

import pytest

from fuzz.campaign import QUERIES_PER_SCHEMA, generate, run
from fuzz.judge import FAULTS, Outcome, Setting
from fuzz.shrink import shrink
from nunatak_sql.optimize import driver, drop_dependent_keys, push_filters, try_first_keys
from nunatak_sql.plan.nodes import JoinKind


@pytest.mark.parametrize("schema", range(3))
def test_generated_queries_agree_with_duckdb(schema):
    outcomes = Counter()
    start = schema * QUERIES_PER_SCHEMA
    for number, case, judge in run(range(start, start + QUERIES_PER_SCHEMA)):
        if case.verdict.outcome in FAULTS:
            pytest.fail(f"Query {number}\n{shrink(case, judge, 20).reproduction()}")
        outcomes[case.verdict.outcome] += 1
    assert outcomes[Outcome.SAME] >= 85, outcomes
    assert outcomes[Outcome.REFUSED] <= 2, outcomes


def test_every_optional_rule_finds_work():
    idle = set(driver.OPTIONAL_RULES)
    for _, _, query, judge in generate(range(200, 600)):

        def plan(off, sql=query.text, judge=judge):
            with judge.connection(Setting(off, staged=True)) as con:
                return re.sub(r"\d", "", str(con.explain(sql)))

        usual = plan("")
        if not (idle := {rule for rule in idle if plan(rule) == usual}):
            break
    assert not idle


@pytest.mark.parametrize(
    ("rule", "step"), [(try_first_keys, "_comes_early"), (drop_dependent_keys, "_narrowed")]
)
def test_every_rule_that_runs_stages_finds_work(rule, step):
    with mock.patch.object(rule, step, wraps=getattr(rule, step)) as spy:
        for _, _, query, judge in generate(range(200, 600)):
            if " sales f" in query.text:
                assert judge.check(query.text, Setting(staged=True)).outcome not in FAULTS
            if spy.called:
                break
    assert spy.called


def test_a_broken_rule_is_found_and_shrunk(monkeypatch):
    def drop_padding(join, terms):
        return JoinKind.INNER if join.kind is JoinKind.LEFT else join.kind, join.left, join.right

    monkeypatch.setattr(push_filters, "_strongest", drop_padding)
    found = (item for item in run(range(300)) if item[1].verdict.outcome is Outcome.DIFFERENT)
    _, case, judge = next(found)
    small = shrink(case, judge, 60)
    assert len(small.query.text) < min(400, len(case.query.text))
    assert sum(len(table.rows) for table in small.tables) <= 6
    with pytest.raises(AssertionError, match="DIFFERENT"):
        exec(small.reproduction(), {})
