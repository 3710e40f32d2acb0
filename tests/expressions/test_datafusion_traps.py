"""Where DataFusion's meaning is not ours.

Each case shows our value, and that plain DataFusion still gives another: once it does not, the
workaround can go.
"""

import math
from decimal import Decimal

import pytest

from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.constants import number_literal as number
from nunatak_sql.functions.resolve import call, resolve_aggregate
from nunatak_sql.plan.expressions import Column, Literal
from nunatak_sql.types import BIGINT, DOUBLE, INTEGER, VARCHAR, decimal
from support.expressions import Rows, same

MONEY = decimal(7, 2)
POINT = types.struct_of(("x", INTEGER))


def text(value):
    return Literal(value, VARCHAR, untyped=True)


def one_column(type, *values):
    column = Column.new("a", type)
    return column, Rows([column], [(value,) for value in values])


def plain(rows, column, sql, rest=""):
    query = f"SELECT {sql} FROM (SELECT c{column.id} AS a, n FROM {rows.name}) {rest}"
    try:
        return rows.stage.ctx.sql(query).to_arrow_table()[0].to_pylist()
    except Exception as error:
        return str(error)


SCALARS = {
    "a ^ a": (INTEGER, None, lambda a: call("xor", a, a), None),
    "a IN (1, 2, 3, 4) AND a IN (5, 6, 7, 8)": (
        BIGINT,
        None,
        lambda a: call(
            "and", *(call("in", a, *map(number, digits)) for digits in ("1234", "5678"))
        ),
        None,
    ),
    "a / 2": (INTEGER, 7, lambda a: call("/", a, number("2")), 3.5),
    "a / 3": (MONEY, Decimal("1.00"), lambda a: call("/", a, number("3")), 1 / 3),
    "a % 0": (INTEGER, 7, lambda a: call("%", a, number("0")), None),
    "a::INT": (MONEY, Decimal("2.50"), lambda a: cast(a, INTEGER), 3),
    "0.1 + 0.2 = 0.3": (
        INTEGER,
        0,
        lambda _: call("=", call("+", number("0.1"), number("0.2")), number("0.3")),
        True,
    ),
    "a > 1": (DOUBLE, -math.nan, lambda a: call(">", a, number("1")), True),
    "a IN (0.0, 1.0, 2.0, 3.0)": (
        DOUBLE,
        -0.0,
        lambda a: call("in", a, *map(number, "0123")),
        True,
    ),
    "a LIKE 'x\\y'": (VARCHAR, "x\\y", lambda a: call("like", a, text("x\\y")), True),
    "upper(a)": (VARCHAR, "ß", lambda a: call("upper", a), "ẞ"),
    "get_field(a, 'x')": (POINT, None, lambda a: call("struct_extract", a, text("x")), None),
    "TRY_CAST(a AS TINYINT) > 5": (
        BIGINT,
        300,
        lambda a: call(">", cast(a, types.TINYINT, True), number("5")),
        None,
    ),
    "date_part('year', TIMESTAMP '9999-01-01')": (
        INTEGER,
        0,
        lambda _: call("year", cast(text("9999-01-01"), types.TIMESTAMP)),
        9999,
    ),
    "CASE WHEN a = 1 THEN CAST('x' AS INT) ELSE 5 END": (
        INTEGER,
        0,
        lambda a: call("if", call("=", a, number("1")), cast(text("x"), INTEGER), number("5")),
        5,
    ),
}


@pytest.mark.parametrize("sql", SCALARS)
def test_scalar(sql):
    type, value, build, expected = SCALARS[sql]
    a, rows = one_column(type, value)
    assert rows.evaluate(build(a)) == [expected]
    assert plain(rows, a, sql) != [expected]


@pytest.mark.parametrize(("type", "largest"), [(INTEGER, 2**31 - 1), (BIGINT, 2**63 - 1)])
def test_addition_does_not_wrap(type, largest):
    a, rows = one_column(type, largest)
    with pytest.raises(DataError):
        rows.evaluate(call("+", a, a))
    assert plain(rows, a, "a + a") == [-2]


@pytest.mark.parametrize(
    ("name", "type", "values", "expected"),
    [
        ("sum", BIGINT, [2**63 - 1, 2**63 - 1], 2**64 - 2),
        ("avg", MONEY, [Decimal(1), Decimal(0), Decimal(0)], 1 / 3),
        ("min", DOUBLE, [math.inf], math.inf),
        ("max", DOUBLE, [math.nan, 1.0], math.nan),
    ],
)
def test_aggregate(name, type, values, expected):
    a, rows = one_column(type, *values)
    aggregate = resolve_aggregate(name, [a])
    ours = rows.select(rows.writer.aggregate(aggregate, 10), aggregate.type, "GROUP BY n < 9")
    assert same(ours, [expected])
    assert not same(plain(rows, a, f"{name}(a)", "GROUP BY n < 9"), [expected])


def test_a_sum_of_wide_decimals_does_not_wrap():
    a, rows = one_column(decimal(38, 0), *[Decimal(9 * 10**37)] * 4)
    total = resolve_aggregate("sum", [a])
    with pytest.raises(DataError):
        rows.select(rows.writer.aggregate(total, 4), total.type, "")
    assert plain(rows, a, "sum(a)") == [36 * 10**37 - 2**128]


def test_a_rounding_cast_is_not_dropped_from_a_comparison():
    a, rows = one_column(MONEY, Decimal("1.54"))
    assert rows.evaluate(call("=", cast(a, decimal(7, 1)), number("1.5"))) == [True]


@pytest.mark.parametrize(
    "failing",
    [
        cast(number("3000000000"), INTEGER),
        call("error", text("no")),
        call("+", number("2147483647"), number("1")),
    ],
)
def test_a_branch_fails_only_if_taken(failing):
    a, rows = one_column(INTEGER, 1, 2)
    assert rows.evaluate(call("if", call(">", a, number("5")), failing, a)) == [1, 2]
    with pytest.raises(DataError):
        rows.evaluate(call("if", call(">", a, number("1")), failing, a))
