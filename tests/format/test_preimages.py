"""Tests on a cast or a calendar function of a column, against what DuckDB computes."""

import operator

import pytest

from nunatak.iceberg import arrays
from nunatak.scan.pruning import keys, preimages
from nunatak.scan.pruning.value_sets import ValueSet
from nunatak_sql import types
from nunatak_sql.plan.expressions import Call, Cast, Column, Literal

NUMBERS = "SELECT unnest([-16777217, -10, -1, 0, 1, 16777216, 16777217, 16777218]) + {} AS v"
LONGS = "SELECT (2 ** 53)::BIGINT + range AS v FROM range(-3, 4)"
TIMES = """
    SELECT base + to_minutes(30 * range) + to_microseconds(nudge) AS v
    FROM range(-50, 50), unnest([-1, 0]) AS n (nudge),
        unnest([TIMESTAMP '1970-01-01', TIMESTAMP '2024-03-10', TIMESTAMP '2024-11-03']) AS b (base)
"""
CENTS, WIDE = types.decimal(12, 2), types.decimal(30, 6)


def cast(target):
    return f"v::{target}", lambda column: Cast(column, target)


def truncation(unit):
    def call(column):
        return Call("date_trunc", (Literal(unit, types.VARCHAR), column), column.type)

    return f"date_trunc('{unit}', v)", call


YEAR = "year(v)", lambda column: Call("year", (column,), types.BIGINT)
DATED = [types.DATE, types.TIMESTAMP, types.TIMESTAMPTZ]
CASES = [
    *((NUMBERS.format(0), types.INTEGER, cast(t)) for t in (types.BIGINT, CENTS, types.FLOAT)),
    *((NUMBERS.format(0.07), CENTS, cast(t)) for t in (WIDE, types.FLOAT, types.DOUBLE)),
    (LONGS, types.BIGINT, cast(types.DOUBLE)),
    (NUMBERS.format(0.1), types.FLOAT, cast(types.DOUBLE)),
    *((TIMES, source, cast(target)) for source in DATED for target in DATED),
    (TIMES, types.TIMESTAMP, cast(types.TIMESTAMP_NS)),
    *((TIMES, source, YEAR) for source in DATED),
    *((TIMES, types.TIMESTAMP, truncation(unit)) for unit in ("year", "month", "day", "hour")),
]


@pytest.mark.parametrize(("rows", "source", "function"), CASES)
def test_inverses_enclose_the_truth(duck, rows, source, function):
    text, build = function
    expr = build(Column.new("v", source))
    _, inverse = preimages.invert(expr)
    for zone in ("America/New_York", "Pacific/Kiritimati"):
        duck.execute(f"SET TimeZone = '{zone}'")
        query = f"SELECT v, {text} FROM (SELECT DISTINCT v::{source} AS v FROM ({rows}))"
        arguments, results = (
            [keys.key_of(type, value) for value in arrays.to_values(column)]
            for type, column in zip(
                (source, expr.type), duck.execute(query).to_arrow_table().columns, strict=True
            )
        )
        edges = sorted({key + step for key in results for step in (0, 1)})
        for edge in edges[:: len(edges) // 20 + 1]:
            for below, compare in ((True, operator.lt), (False, operator.ge)):
                wanted = ValueSet((edge,), below)
                wide, narrow = (
                    preimages.widest(wanted, inverse),
                    preimages.narrowest(wanted, inverse),
                )
                for argument, result in zip(arguments, results, strict=True):
                    assert (argument in narrow) <= compare(result, edge) <= (argument in wide)
