"""Numbered queries. The number alone decides a query, its tables and its settings."""

from collections.abc import Iterator
from itertools import groupby

from fuzz.dice import Dice
from fuzz.judge import FAULTS, SWITCHES, Judge, Outcome, Setting
from fuzz.queries import Queries
from fuzz.reports import Reports
from fuzz.shrink import Case
from fuzz.tables import Table, random_tables, star_tables

QUERIES_PER_SCHEMA = 100


def run(numbers: range, every_switch: bool = False) -> Iterator[tuple[int, Case, Judge]]:
    """Check each query as users run it, and with one switch off, or with each in turn."""
    for schema, group in groupby(numbers, lambda number: number // QUERIES_PER_SCHEMA):
        is_star = schema % 3 == 2
        tables = (star_tables if is_star else random_tables)(Dice(f"tables {schema}"))
        with Judge(tables) as judge:
            for number in group:
                yield number, _check(Dice(number), tables, is_star, judge, every_switch), judge


def _check(dice: Dice, tables: list[Table], is_star: bool, judge: Judge, every: bool) -> Case:
    query = (Reports(dice) if is_star else Queries(dice, tables)).statement()
    staged = dice.chance(0.75 if is_star else 0.4)
    switches = SWITCHES if every else (dice.choice(SWITCHES),)
    first = Setting("", staged)
    case = Case(tables, query, first, judge.check(query.text, first))
    for switch in switches if case.verdict.outcome is Outcome.SAME else ():
        setting = Setting(switch, staged or switch.startswith("stage"))
        verdict = judge.check(query.text, setting)
        if verdict.outcome in FAULTS:
            return Case(tables, query, setting, verdict)
    return case
