"""The SQL that the writer gives: plain where it can be, bounded in size, and safe."""

import datetime as dt
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nunatak.execution.expressions.registry import declared
from nunatak_sql import arrow, types
from nunatak_sql.errors import BindError, DataError, Error, ProgrammingError
from nunatak_sql.functions.coercion import cast, forced_common_type
from nunatak_sql.functions.constants import number_literal as number
from nunatak_sql.functions.conversion import convert
from nunatak_sql.functions.families.nested import struct_pack
from nunatak_sql.functions.ranges import value_facts
from nunatak_sql.functions.resolve import (
    UserFunction,
    all_functions,
    call,
    resolve_aggregate,
    resolve_user,
)
from nunatak_sql.functions.signature import Role
from nunatak_sql.parameters import parameter_literal
from nunatak_sql.plan.expressions import Column, Literal, predicate
from nunatak_sql.tables import ColumnStatistics
from nunatak_sql.types import BIGINT, DOUBLE, INTEGER, VARCHAR
from support.expressions import EDGES, Rows, edges, same, type_named

A = Column.new("a", BIGINT)


def rows_of(*values):
    return Rows([A], [(value,) for value in values])


def test_each_function_has_one_signature_and_one_implementation():
    def names(*roles):
        return sorted(f.name for f in all_functions() if f.role in roles and not f.shorthand)

    assert names(Role.SCALAR) == sorted(name for name, _ in declared("SCALARS"))
    assert names(Role.AGGREGATE, Role.WINDOW) == sorted(name for name, _ in declared("AGGREGATES"))
    spellings = [(f.role, name) for f in all_functions() for name in (f.name, *f.aliases)]
    assert len(spellings) == len(set(spellings))


def test_text_absorbs_other_types_inside_a_union_of_lists():
    lists = [types.list_of(INTEGER), types.list_of(VARCHAR)]
    assert forced_common_type(lists) == lists[1]


def test_mistakes_are_named():
    with pytest.raises(BindError, match=r'no function "uper"\. Did you mean "upper"'):
        call("uper", A)
    with pytest.raises(BindError, match=r"does not take \(BIGINT\). It takes \(VARCHAR\)"):
        call("upper", A)


@pytest.mark.parametrize("spec", EDGES)
def test_literals_come_back_as_they_went(spec):
    type, values = edges(spec)
    rows = rows_of(1, 2)
    for value in values:
        assert same(rows.evaluate(Literal(value, type)), [value, value], 0)
    shown = arrow.conform(arrow.to_array(values, type), arrow.result_type(type, "Asia/Tokyo"))
    assert same(arrow.to_values(shown[1:], type), values[1:], 0)


@pytest.mark.parametrize("name", ["'); --", 'a"b\\', "{0}", "a.b", "é\n"])
def test_text_stays_text(name):
    struct = struct_pack([(name, call("||", Literal(name, VARCHAR), A))])
    assert rows_of(1).evaluate(struct) == [(f"{name}1",)]
    assert rows_of(1).evaluate(call("struct_extract", struct, Literal(name, VARCHAR))) == [
        f"{name}1"
    ]


def test_bounds_remove_checks():
    rows = rows_of()
    price, count = Column.new("price", types.decimal(7, 2)), Column.new("count", INTEGER)
    rows.stage.facts = lambda _: ColumnStatistics(1, 100)
    a = f"c{A.id}"
    assert rows.writer.scalar(call("+", A, A)) == f"({a} + {a})"
    assert rows.writer.scalar(call(">", A, number("2.5"))) == f"({a} > 2)"
    assert rows.writer.scalar(call("*", price, count)).startswith(f"(c{price.id} * ")
    for column in (A, price, count):
        total = rows.writer.aggregate(resolve_aggregate("sum", [column]), 10**9)
        assert total.count("sum(") == 1 and "Decimal256" not in total
    assert rows.stage.notes == []


def test_nesting_does_not_blow_the_text_up():
    expr = A
    for n in range(40):
        expr = call("coalesce", call("nullif", expr, number(str(n))), number(str(n + 1)))
    rows = rows_of(0, 99, None)
    assert len(rows.writer.scalar(expr)) < 50_000
    assert rows.evaluate(expr) == [40, 99, 40]


def test_a_volatile_argument_is_evaluated_once():
    coin = cast(call("random"), INTEGER)
    assert set(rows_of(*range(200)).evaluate(call("nullif", coin, number("0")))) == {None, 1}


def test_long_chains():
    terms = [call("=", call("%", A, number("5000")), number(str(n))) for n in range(1000)]
    assert rows_of(999, 1000).evaluate(predicate("or", *terms)) == [True, False]
    items = [number(str(n)) for n in range(10_000)]
    assert rows_of(9999, -1).evaluate(call("in", A, *items)) == [True, False]


def test_user_functions():
    rows = rows_of(1, None)
    double = UserFunction("double", lambda x: pc.multiply(x, 2), (DOUBLE,), DOUBLE)
    assert rows.evaluate(resolve_user(double, [A])) == [2.0, None]
    assert rows.stage.notes == ["double runs in Python"]
    short = UserFunction("short", lambda x: x[:1], (BIGINT,), BIGINT)
    with pytest.raises(DataError, match="returned 1 values for 2 rows"):
        rows.evaluate(resolve_user(short, [A]))


@pytest.mark.parametrize(
    ("value", "type", "expected"),
    [
        (2**40, "BIGINT", 2**40),
        (Decimal("1.50"), "DECIMAL(3,2)", Decimal("1.50")),
        (UUID(int=1), "UUID", UUID(int=1).bytes),
        (
            dt.datetime(1970, 1, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=1))),
            "TIMESTAMP WITH TIME ZONE",
            0,
        ),
        (np.array([1, 2], np.float32), "FLOAT[]", (1.0, 2.0)),
        (np.datetime64("1970-01-03"), "DATE", 2),
        ({"a": [1, None]}, "STRUCT(a INTEGER[])", ((1, None),)),
        (pa.scalar(1, pa.int8()), "TINYINT", 1),
    ],
)
def test_parameters(value, type, expected):
    literal = parameter_literal(value)
    assert (str(literal.type), literal.value) == (type, expected)


def test_a_parameter_of_no_sql_type():
    with pytest.raises(ProgrammingError, match="object"):
        parameter_literal(object())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from(["+", "-", "*", "//", "%"]),
    *[st.lists(st.integers(-99, 99), min_size=3, max_size=3)] * 2,
)
def test_derived_bounds_hold(operator, lefts, rights):
    b = Column.new("b", BIGINT)
    facts = {c: ColumnStatistics(min(v), max(v), False) for c, v in ((A, lefts), (b, rights))}
    rows = Rows([A, b], [(x, y) for x in lefts for y in rights])
    rows.stage.facts = facts.__getitem__
    expr = call(operator, A, b)
    known = value_facts(expr, facts.__getitem__)
    for value in rows.evaluate(expr):
        assert known.may_be_null if value is None else known.lower <= value <= known.upper


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("0129-+:. eT[]{},='\\xday", max_size=24))
def test_any_text_converts_or_is_refused(text):
    for name in EDGES.keys() - {"COUNT"}:
        type = type_named(name)
        try:
            value = convert(text, VARCHAR, type)
        except Error:
            continue
        assert same(arrow.to_values(arrow.to_array([value], type), type), [value])
