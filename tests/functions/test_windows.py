"""Random window calls, over random frames, against DuckDB."""

import random

import pytest

from nunatak_sql.errors import DataError, LimitExceededError
from support.summaries import COLUMNS, differences, load

QUERY = "SELECT id, {} FROM t"
RANGE_OFFSETS = {
    "i": "0|1|3|coalesce(n, 1)|1.5",
    "x": "0.5|3",
    "odd": "2",
    "d": "1|0.32",
    "day": "2|INTERVAL 1 MONTH|INTERVAL 36 HOUR",
    "ts": "INTERVAL 1 DAY",
    "tz": "INTERVAL 1 DAY|INTERVAL 1 MONTH",
    "tm": "INTERVAL 30 MINUTE",
}
COUNTS = "0|1|2|5|coalesce(n, 1)|4000000000"
EDGES = [
    "UNBOUNDED PRECEDING",
    "{} PRECEDING",
    "CURRENT ROW",
    "{} FOLLOWING",
    "UNBOUNDED FOLLOWING",
]
AGGREGATES = (
    "count(*)|count(s)|sum(i)|sum(big)|sum(d)|sum(wide)|sum(odd)|avg(d)|avg(i)|avg(x)|min(odd)|"
    "max(odd)|min(s)|max(d)|min(i)|max(ts)|bool_or(b)|count_if(b)|bit_xor(i)|median(x)|var_pop(x)|"
    "count(DISTINCT i)|sum(DISTINCT d)|list(s ORDER BY id DESC)|arg_max(s, id * 7 % 61)"
)


def random_call(draw: random.Random) -> str:
    def one(choices: str) -> str:
        return draw.choice(choices.split("|"))

    value, nulls = draw.choice(list(COLUMNS)), one("|| IGNORE NULLS")
    own = one("||| ORDER BY x DESC, id")
    kind = one("aggregate|aggregate|aggregate|value|value|shift|position|rank")
    unit = one("ROWS|RANGE|GROUPS")
    key = draw.choice(list(RANGE_OFFSETS if unit == "RANGE" else COLUMNS))
    order = key + one("| DESC") + one("| NULLS FIRST")
    if unit == "ROWS" or (kind in ("value", "shift", "position") and not own):
        # The answer must not depend on the order of ties.
        key, order = (
            ("i", f"id * 7 % 61{one('| DESC')}") if unit == "RANGE" else (key, f"{order}, id")
        )
    # DuckDB crashes where a function with its own order gets a frame that ends before it starts.
    holds_row = kind == "rank" or (own and kind != "aggregate")
    start = draw.randrange(3 if holds_row else 4)
    edges = (EDGES[start], EDGES[draw.randrange(max(start, 2 if holds_row else 1), 5)])
    offsets = RANGE_OFFSETS[key] if unit == "RANGE" else COUNTS
    if key == "day" and unit == "RANGE":
        offsets = one(offsets)
    frame = f"{unit} BETWEEN " + " AND ".join(edge.format(one(offsets)) for edge in edges)
    if kind in ("aggregate", "value"):
        frame += one("|||| EXCLUDE CURRENT ROW| EXCLUDE GROUP| EXCLUDE TIES")
    if kind == "aggregate":
        call = one(AGGREGATES) + one("|| FILTER (b)")
    elif kind == "value":
        call = one("first_value({}{})|last_value({}{})|nth_value({}, 2{})|nth_value({}, i{})")
        call = call.format(value, own + nulls)
    elif kind == "shift":
        rest = one(f"|, 2|, -1|, 0|, i|, 1, {value}|, n, {value}")
        call = f"{one('lag|lead')}({value}{rest}{own or nulls})"
    elif kind == "position":
        call = one("row_number({})|ntile(3{})|ntile(n + 1{})|ntile(99{})").format(own)
    else:
        call = one("rank({})|percent_rank({})|cume_dist({})|dense_rank()").format(
            one("|ORDER BY s")
        )
    partition = one("|PARTITION BY g |PARTITION BY g |PARTITION BY b, odd |PARTITION BY l ")
    return f"{call} OVER ({partition}ORDER BY {order} {frame})"


@pytest.mark.parametrize("seed", range(10))
def test_random_windows(both, seed):
    load(both, seed)
    draw = random.Random(seed)
    for _ in range(4):
        assert differences(both, QUERY, [random_call(draw) for _ in range(6)]) == []


def test_edges(both):
    load(both, seed=0)
    calls = [
        "sum(i) OVER (ORDER BY id ROWS BETWEEN -1 PRECEDING AND 2 FOLLOWING)",
        f"sum(i) OVER (ORDER BY id ROWS BETWEEN {2**63 - 1} PRECEDING AND {2**63 - 1} FOLLOWING)",
        "sum(i) OVER (GROUPS 1 PRECEDING)",
        "count(*) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE GROUP)",
        "sum(i) OVER (ORDER BY i RANGE -1 PRECEDING)",
        "sum(i) OVER (ORDER BY i GROUPS -1 PRECEDING)",
        f"sum(i) OVER (ORDER BY i RANGE BETWEEN CURRENT ROW AND {2**31 - 1} FOLLOWING)",
        *(
            f"fill({c}) OVER (PARTITION BY g ORDER BY id * id)"
            for c in ("x", "i::DOUBLE", "d::DOUBLE", "n::DOUBLE")
        ),
        "fill(x) OVER (ORDER BY nullif(id, 7) DESC)",
        "fill(x) OVER ()",
        *(f"rank() OVER (ORDER BY {column})" for column in (*COLUMNS, "s::BLOB")),
        *(f"count(i) OVER (ORDER BY {column})" for column in COLUMNS),
        "ntile(i) OVER (ORDER BY id)",
        "lag(NULL, n) OVER (ORDER BY id)",
        "lag(i, NULL) OVER (ORDER BY id)",
        "dense_rank(ORDER BY i) OVER ()",
        "rank(ORDER BY i) OVER (ROWS 1 PRECEDING EXCLUDE TIES)",
    ]
    assert differences(both, QUERY, calls) == []
    both.check("SELECT median(i) OVER (ORDER BY id) FROM t WHERE id % 2 = 2")


def test_many_batches(both):
    table = "(SELECT range AS id, range * 7919 % 1009 AS v, range % 3 AS g FROM range(70000))"
    calls = [
        "median(v) OVER (PARTITION BY g ORDER BY id ROWS 999 PRECEDING)",
        "sum(v / 4) OVER (ORDER BY v RANGE 5 PRECEDING EXCLUDE GROUP)",
        "count(DISTINCT v) OVER (PARTITION BY g ORDER BY id)",
        "entropy(v % 9) OVER (ORDER BY id ROWS 20 PRECEDING)",
        "min(v) OVER (PARTITION BY g ORDER BY id ROWS 7 PRECEDING)",
    ]
    items = ", ".join(f"id % 11 * {call} AS c{i}" for i, call in enumerate(calls))
    both.check(f"SELECT sum(COLUMNS(*)) FROM (SELECT {items} FROM {table})", names=False)


def test_frames_too_large_to_go_through_are_refused(con):
    with pytest.raises(LimitExceededError, match="frames of list"):
        con.sql("SELECT list(range) OVER (ORDER BY range) FROM range(30000)")


def test_null_offset_is_refused(con):
    with pytest.raises(DataError, match="cannot be NULL"):
        con.sql("SELECT sum(range) OVER (ROWS nullif(range, 1) PRECEDING) FROM range(3)")
