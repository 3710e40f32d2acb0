"""Aggregates and window functions give DuckDB's types and values."""

import itertools

import pytest

from nunatak_sql import arrow, types
from nunatak_sql.functions.constants import number_literal
from nunatak_sql.functions.resolve import call, resolve_aggregate, resolve_window
from nunatak_sql.plan.expressions import (
    Column,
    Edge,
    Frame,
    FrameUnit,
    Literal,
    SortKey,
    WindowCall,
)
from support.expressions import Rows, edges, same

TAME = "DOUBLE:0.5|-3|7|100|7"
CALLS = [
    *itertools.product(
        ["sum", "avg"],
        [
            "INTEGER",
            "BIGINT:-1|7|9223372036854775807",
            "UBIGINT",
            "HUGEINT",
            "DECIMAL(7,2)",
            "DOUBLE:1|2.5|nan|inf",
        ],
    ),
    *itertools.product(
        ["min", "max", "count"], ["DOUBLE", "FLOAT", "VARCHAR", "DATE", "BOOLEAN", "INTEGER[]"]
    ),
    *itertools.product(["stddev", "stddev_pop", "var_samp"], [TAME]),
    *itertools.product(["bool_and", "bool_or", "count_if"], ["BOOLEAN"]),
    *itertools.product(["bit_and", "bit_xor"], ["INTEGER"]),
    ("sum", "BOOLEAN"),
    *itertools.product(["median"], ["INTEGER", TAME, "DECIMAL(7,2)", "VARCHAR"]),
]
ORDERED = list(itertools.product(["first", "last", "any_value", "list", "string_agg"], ["VARCHAR"]))
ONE, TWO = Literal(1, types.BIGINT), Literal(2, types.BIGINT)
FRAMES = {
    "": Frame(),
    "ROWS 1 PRECEDING": Frame(FrameUnit.ROWS, Edge.PRECEDING, start_offset=ONE),
    "RANGE BETWEEN 1 FOLLOWING AND 2 FOLLOWING": Frame(
        FrameUnit.RANGE, Edge.FOLLOWING, Edge.FOLLOWING, ONE, TWO
    ),
}


class Groups:
    """Every pair of a type's edges, as a group `g` of values `a` in the order `o`."""

    def __init__(self, spec):
        type, values = edges(spec)
        self.a = Column.new("a", type)
        self.g, self.o = Column.new("g", types.INTEGER), Column.new("o", types.INTEGER)
        pairs = enumerate(itertools.product(values, values))
        rows = [(v, g, o) for g, (x, y) in pairs for o, v in enumerate((x, y, x))]
        self.count = len(rows)
        self.rows = Rows([self.a, self.g, self.o], rows)

    def assert_same(self, ours, type, query):
        answer = self.rows.ask_duckdb([self.a, self.g, self.o], query)
        assert str(type) == str(answer.types[0])
        theirs = arrow.to_values(answer.to_arrow_table()[0], type)
        assert [pair for pair in zip(ours, theirs, strict=True) if not same(*pair, 1e-9)] == []

    def check(self, text, aggregate, max_rows=None):
        group = f"c{self.g.id}"
        written = self.rows.writer.aggregate(aggregate, max_rows)
        ours = self.rows.select(written, aggregate.type, f"GROUP BY {group} ORDER BY {group}")
        self.assert_same(ours, aggregate.type, f"SELECT {text} FROM t GROUP BY g ORDER BY g")

    def check_window(self, text, function, frame="", ignore_nulls=False):
        window = WindowCall(function, (self.g,), (SortKey(self.o),), FRAMES[frame], ignore_nulls)
        ours = self.rows.select(self.rows.writer.window(window, self.count), function.type)
        query = f"SELECT {text} OVER (PARTITION BY g ORDER BY o {frame}) FROM t ORDER BY n"
        self.assert_same(ours, function.type, query)


@pytest.mark.parametrize(("name", "spec"), CALLS)
def test_aggregate(name, spec):
    t = Groups(spec)
    t.check(f"{name}(a)", resolve_aggregate(name, [t.a]))
    t.check(f"{name}(DISTINCT a)", resolve_aggregate(name, [t.a], distinct=True), t.count)
    filtered = resolve_aggregate(name, [t.a], filter=call(">", t.o, ONE))
    t.check(f"{name}(a) FILTER (o > 1)", filtered, t.count)


@pytest.mark.parametrize(("name", "spec"), ORDERED)
def test_ordered_aggregate(name, spec):
    t = Groups(spec)
    order = [SortKey(t.o, descending=True)]
    t.check(f"{name}(a ORDER BY o DESC)", resolve_aggregate(name, [t.a], order_by=order))


@pytest.mark.parametrize("name", ["arg_min", "arg_max"])
def test_value_at_an_extreme(name):
    t = Groups("VARCHAR")
    t.check(f"{name}(a, o)", resolve_aggregate(name, [t.a, t.o]))


@pytest.mark.parametrize("name", ["quantile_cont", "quantile_disc"])
@pytest.mark.parametrize("fraction", ["0", "0.3", "0.9", "-0.25"])
@pytest.mark.parametrize("spec", ["INTEGER", TAME])
def test_quantiles(name, fraction, spec):
    t = Groups(spec)
    t.check(f"{name}(a, {fraction})", resolve_aggregate(name, [t.a, number_literal(fraction)]))


def test_mode():
    t = Groups("VARCHAR")
    t.check("mode(a)", resolve_aggregate("mode", [t.a]))


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(("name", "spec"), CALLS + ORDERED)
def test_aggregate_over_a_window(name, spec, frame):
    t = Groups(spec)
    t.check_window(f"{name}(a)", resolve_window(name, [t.a]), frame)


@pytest.mark.parametrize("name", ["row_number", "rank", "dense_rank", "percent_rank", "cume_dist"])
def test_ranking(name):
    Groups("BOOLEAN").check_window(f"{name}()", resolve_window(name, []))


@pytest.mark.parametrize("ignore", ["", " IGNORE NULLS"])
@pytest.mark.parametrize("name", ["lag", "lead", "nth_value"])
def test_neighbours(name, ignore):
    t = Groups("SMALLINT:1|2")
    for rows in (-1, 0, 2):
        function = resolve_window(name, [t.a, Literal(rows, types.INTEGER)])
        t.check_window(f"{name}(a, {rows}{ignore})", function, ignore_nulls=bool(ignore))
    if name != "nth_value":
        function = resolve_window(name, [t.a, ONE, t.o])
        t.check_window(f"{name}(a, 1, o{ignore})", function, ignore_nulls=bool(ignore))


@pytest.mark.parametrize("spec", ["DOUBLE", "INTERVAL", "INTEGER[]", "VARCHAR"])
@pytest.mark.parametrize("order", ["ASC NULLS LAST", "DESC NULLS LAST", "ASC NULLS FIRST"])
def test_sort_order(spec, order):
    t = Groups(spec)
    key = t.rows.writer.sort_key(SortKey(t.a, "DESC" in order, "FIRST" in order))
    ours = t.rows.select("n", types.BIGINT, f"ORDER BY {key}, n")
    t.assert_same(ours, types.BIGINT, f"SELECT n FROM t ORDER BY a {order}, n")
