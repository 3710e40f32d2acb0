"""Numbered queries. The number alone decides a query, its tables and its settings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from fuzz.dice import Dice
from fuzz.judge import FAULTS, SWITCHES, Judge, Outcome, Setting
from fuzz.queries import Queries
from fuzz.reports import Reports
from fuzz.shrink import Case
from fuzz.tables import Table, random_tables, star_tables
from fuzz.tree import Sql

QUERIES_PER_SCHEMA = 100


def generate(numbers: range) -> Iterator[tuple[int, list[Table], Sql, Judge]]:
    """Each query, with its tables and both engines holding them. Every third schema is a star."""
    for schema, group in groupby(numbers, lambda number: number // QUERIES_PER_SCHEMA):
        is_star = schema % 3 == 2
        tables = (star_tables if is_star else random_tables)(Dice(f"tables {schema}"))
        with Judge(tables) as judge:
            for number in group:
                maker = Reports(Dice(number)) if is_star else Queries(Dice(number), tables)
                yield number, tables, maker.statement(), judge


def run(
    numbers: range, every_switch: bool = False, once: bool = False
) -> Iterator[tuple[int, Case, Judge]]:
    """Check each query with all rules on, then with one switch off, or with each in turn.

    With `once`, a query runs one way only: with a switch off for one query in four.
    """
    for number, tables, query, judge in generate(numbers):
        dice = Dice(f"settings {number}")
        first = Setting("", dice.chance(0.6), dice.chance(0.5), dice.chance(0.3))
        if once and dice.chance(0.25):
            first = replace(first, off=dice.choice(SWITCHES))
        case = Case(tables, query, first, judge.check(query.text, first))
        switches = SWITCHES if every_switch else (dice.choice(SWITCHES),)
        for switch in switches if case.verdict.outcome is Outcome.SAME and not once else ():
            setting = replace(first, off=switch, cached=not first.cached)
            verdict = judge.check(query.text, setting)
            if verdict.outcome is not Outcome.SAME:
                case = Case(tables, query, setting, verdict)
                break
        yield number, case, judge


def run_on_cluster(numbers: range) -> Iterator[tuple[int, Case, Judge]]:
    """Check each query locally, and then cut into fragments, however small its tables are."""
    for number, tables, query, judge in generate(numbers):
        dice = Dice(f"cluster {number}")
        setting = Setting("", dice.chance(0.4), dice.chance(0.3))
        local = judge.check(query.text, setting)
        if local.outcome in FAULTS:
            yield number, Case(tables, query, setting, local), judge
            continue
        setting = replace(
            setting,
            ways=dice.one(2, 3, 5),
            small_rows=dice.one(0, 0, 0, 4, 12),
            broadcast_bytes=dice.one(0, 0, 200, 2**20),
            holds_on_workers=dice.chance(0.3),
        )
        yield number, Case(tables, query, setting, judge.check(query.text, setting)), judge
