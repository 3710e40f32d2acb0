"""Maths, bits and utilities, against DuckDB."""

from functools import partial

import pytest

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions.resolve import call
from support.expressions import EDGES, check

REAL = "cot sinh cosh tanh asinh acosh atanh even signbit gamma lgamma"
INTEGERS = "TINYINT SMALLINT INTEGER BIGINT UINTEGER HUGEINT"


@pytest.mark.parametrize(
    ("name", "specs"),
    [
        *((name, [f"DOUBLE:{EDGES['DOUBLE']}|0.99|-0.99999|1e-300"]) for name in REAL.split()),
        *(("bit_count", [type]) for type in INTEGERS.split()),
        *((name, [type] * 2) for name in ("gcd", "lcm") for type in ("BIGINT", "HUGEINT")),
        *(("nextafter", [type] * 2) for type in ("FLOAT", "DOUBLE")),
        *((name, [type] * 2) for name in ("fdiv", "fmod") for type in ("COUNT", "DOUBLE")),
        ("round_even", ["DOUBLE:0.5|1.5|2.5|-2.5|1.25|25|7.1", "INTEGER:-1|0|1"]),
    ],
)
def test_function(name, specs):
    check(f"{name}({', '.join('ab'[: len(specs)])})", partial(call, name), *specs)


@pytest.mark.parametrize(
    "expression",
    [
        "round(n // 2, -1), trunc(n, -2), round(n::BIGINT, -3), round_even(2.345, 2)",
        "try(s::INTEGER), try(ln(s::DOUBLE) + 1), try(sqrt(n)), try(log(n)), try(1 / n)",
        "try(n + 1), try(n * n), try(-n), try(abs(n)), try(n // -1), try(n % 0), try(n << 2)",
        "try(n * 9999999999.9::DECIMAL(11, 1)), try(factorial(n)), try(make_date(2020, n, 1))",
        "try(strptime(s, '%Y')), try(coalesce(n, 0)), try(upper(s) || n), try(s::DATE)",
        "constant_or_null(1, n, s), cast_to_type(n, s), can_cast_implicitly(n, 1e0), pg_typeof(n)",
    ],
)
def test_expressions(both, expression):
    both.execute(
        "CREATE TABLE t AS FROM (VALUES (0, '0'), (-1250, 'x'), (7, '12'), (NULL, NULL), "
        "(2147483647, '-3'), ((-2147483648)::INTEGER, '1e99')) v(n, s)"
    )
    both.check(f"SELECT {expression} FROM t", names=False)


def test_try_refuses_what_would_hide_a_failure(con):
    with pytest.raises(NotSupportedError, match='TRY of "coalesce"'):
        con.sql("SELECT try(coalesce(s::INTEGER, 0)) FROM (VALUES ('x')) t(s)")
