"""`format` and `printf` give DuckDB's text for templates made at random."""

import math
import random

import duckdb
import pytest

from nunatak.execution.expressions.templates import fill, parse_format, parse_printf
from nunatak_sql.errors import DataError, NotSupportedError
from support.combinations import compare

VALUES = [
    0,
    7,
    -1234567,
    65,
    True,
    "",
    "héllo",
    0.0,
    1.0,
    -0.5,
    2.5,
    1234567.891,
    1e-7,
    1e20,
    100.0,
]
VALUES += [0.000123, 99.9999, math.inf, math.nan]
SIZES = (["", "", "3", "12"], ["", "", ".0", ".1", ".3", ".12"])
FORMAT = (
    ["{:"],
    ["", "", "", "<", ">", "*^", "=", "0>"],
    ["", "", "", "+", " ", "-", ",", "_", "t.", "+,"],
    ["", "", "", "", "#", "0"],
    *SIZES,
    ["", "", "", *"ddsffgeExXobcG%"],
    ["}"],
)
PRINTF = (
    ["%"],
    ["", "", "", "", *"-+ #0,_", "-0", "+0", "0,", "+ ", " +"],
    SIZES[0],
    [*SIZES[1], "."],
    ["", "", "", "", "", "l", "h"],
    [*"dddiussfffgeExXobcG"],
)


@pytest.mark.parametrize(
    ("name", "parse", "choices"),
    [("format", parse_format, FORMAT), ("printf", parse_printf, PRINTF)],
)
def test_random_templates(duck, name, parse, choices, count=1500):
    generator, wrong, refused = random.Random(1), [], 0
    for _ in range(count):
        template, value = "".join(map(generator.choice, choices)), generator.choice(VALUES)
        type = {bool: "BOOL", int: "BIGINT", float: "DOUBLE", str: "TEXT"}[value.__class__]
        try:
            [(theirs,)] = duck.execute(f"SELECT {name}('{template}', '{value}'::{type})").fetchall()
        except (duckdb.Error, UnicodeDecodeError):
            theirs = None
        try:
            ours = fill(parse(template), [value], [64])
        except DataError:
            ours = None
        except NotSupportedError:
            refused += 1
            continue
        if ours != theirs:
            wrong.append((template, value, ours, theirs))
    assert not wrong, "\n".join(map(str, wrong[:70]))
    assert refused < count / 8


@pytest.mark.parametrize(
    "expression",
    [
        "format('{} and {}', a, b)",
        "format('{1}{{{0}}}{1}', a, b)",
        "format('{0} {}', a, b)",
        "format('{} {} {}', a, b)",
        "format('{', a)",
        "format('{}', a, b)",
        "format('{:{}}', a, abs(b))",
        "format('{} {} {} {}', b / 4, b::DECIMAL(5, 2), [a], DATE '2020-01-01' + b::INT)",
        "format('{} {:x}', b::HUGEINT, b::TINYINT)",
        "format(a)",
        "printf('%s: %d%%', a, b)",
        "printf('%2$d %1$s', a, b)",
        "printf('%x %x %u', b::INT, b::HUGEINT, b::TINYINT)",
        "printf('%d', 18446744073709551615::UBIGINT + 0 * abs(b)::UBIGINT)",
        "printf('%*d|%.*f', b, b, abs(b), 1.5)",
        "printf('%', a)",
        "printf('%s', b)",
    ],
)
def test_in_queries(both, expression):
    compare(both, expression, ["", "é{}"], [-3, 0, 12])
