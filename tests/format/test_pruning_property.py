"""Pruning never drops a matching row, and never claims a match for a row that fails."""

import math
import operator
import random
import re
import uuid
from decimal import Decimal

import pytest
from pyiceberg import conversions, transforms
from pyiceberg.types import NestedField

from nunatak_sql.plan.expressions import Column, Literal, predicate
from support.sketch import Sketch, file

DAY = 86_400 * 10**6
TIMES = [-366 * DAY, -DAY - 1, -DAY, -1, 0, 1, DAY // 24, DAY - 1, DAY, 31 * DAY, 365 * DAY]
TEXTS = ["", "\0", "a", "a\0", "ab", "abc", "b", "é", "éa", "\U0010ffff", "a" * 16, "a" * 17 + "z"]
FLOATS = [-math.inf, -1.5, -0.0, 0.0, 0.5, 2.0, math.inf, math.nan]
CENTS = [Decimal(text) for text in ("-9.99", "-1.28", "-0.01", "0.00", "0.50", "1.28", "10.65")]
HUGE = [Decimal(f"{sign}{'9' * 25}.00") for sign in "+-"]
SPLITS = ["identity", "bucket[3]", "truncate[2]"]
DATED = ["identity", "bucket[3]", "year", "month", "day"]
CASES = {
    "boolean": ([False, True], ["identity"]),
    "int": ([-(2**31), -11, -1, 0, 1, 2, 10, 2**31 - 1], SPLITS),
    "long": ([-(2**63), -11, -1, 0, 1, 2, 2**31, 2**63 - 1], SPLITS),
    "float": (FLOATS, ["identity"]),
    "double": (FLOATS, ["identity"]),
    "decimal(9, 2)": (CENTS, [*SPLITS, "truncate[50]"]),
    "decimal(38, 2)": (CENTS + HUGE, SPLITS),
    "date": ([-366, -32, -1, 0, 1, 30, 31, 365], DATED),
    "time": ([0, 1, DAY - 1], SPLITS[:2]),
    "timestamptz": (TIMES, [*DATED, "hour"]),
    "timestamp_ns": ([time * 1000 + extra for time in TIMES for extra in (0, 1)], [*DATED, "hour"]),
    "string": (TEXTS, SPLITS),
    "binary": (
        [b"", b"\0", b"a", b"ab", b"abc", b"a\xff", b"a\xff\xff", b"b", b"\xff" * 3],
        SPLITS,
    ),
    "uuid": ([uuid.UUID(int=n).bytes for n in (0, 1, 2**127 - 1, 2**127, 2**128 - 1)], SPLITS[:2]),
}
COMPARISONS = {"=": "eq", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def order(value):
    return (True, 0) if value != value else (False, value)


def evaluate(expr, value):
    """SQL's three-valued logic, a row at a time."""
    if isinstance(expr, Column | Literal):
        return getattr(expr, "value", value)
    args = [evaluate(arg, value) for arg in expr.args]
    match expr.function:
        case "and":
            return False if False in args else None if None in args else True
        case "or":
            return True if True in args else None if None in args else False
        case "is_null":
            return args[0] is None
        case "is_distinct_from":
            return order(args[0]) != order(args[1])
        case "in" if args[0] is not None:
            return order(args[0]) in map(order, args[1:]) or (None if None in args else False)
        case _ if None in args:
            return None
        case "not":
            return not args[0]
        case "like":
            return bool(re.fullmatch(args[1].replace("%", ".*").replace("_", "."), args[0], re.S))
    return getattr(operator, COMPARISONS[expr.function])(*map(order, args))


def random_filter(rng, column, pool, depth=2):
    def constant():
        return Literal(None if rng.random() < 0.05 else rng.choice(pool), column.type)

    kinds = [*COMPARISONS, "in", "in", "is_null", "is_distinct_from"]
    kinds += ["like"] * 3 * (pool is TEXTS) + ["and", "or", "not"] * 2 * depth
    match kind := rng.choice(kinds):
        case "and" | "or" | "not":
            parts = (
                random_filter(rng, column, pool, depth - 1) for _ in range(1 + (kind != "not"))
            )
            return predicate(kind, *parts)
        case "is_null":
            return predicate(kind, column)
        case "in":
            return predicate(kind, column, *(constant() for _ in range(rng.randint(1, 3))))
        case "like":
            pattern = rng.choice(pool) + rng.choice(["", "%", "_", "%c", "%%"])
            return predicate(kind, column, Literal(pattern, column.type))
    return predicate(kind, *rng.sample([column, constant()], 2))


def their_metrics(rng, type, rows):
    """Statistics in PyIceberg's encoding, with some left out."""
    ordinary = [value for value in rows if value is not None and value == value]
    metrics = {
        "null_value_counts": rows.count(None),
        "nan_value_counts": sum(value != value for value in rows),
    }
    if ordinary:
        metrics["lower_bounds"] = conversions.to_bytes(type, min(ordinary))
        metrics["upper_bounds"] = conversions.to_bytes(type, max(ordinary))
    return {name: {1: value} for name, value in metrics.items() if rng.random() < 0.75}


@pytest.mark.parametrize("type_name", CASES)
def test_verdicts_agree_with_the_rows(tmp_path, type_name):
    rng, (pool, splits) = random.Random(type_name), CASES[type_name]
    their_type = NestedField(1, "x", type_name).field_type
    t, contents = Sketch(tmp_path, x=type_name), {}
    for split in [None, *splits]:
        t.repartition(*([(split, "x")] if split else []))
        apply = transforms.parse_transform(split).transform(their_type) if split else None
        for _ in range(3):
            entries = []
            for first in rng.choices([*pool, None], k=4):
                alike = [
                    v for v in [*pool, None] if not apply or repr(apply(v)) == repr(apply(first))
                ]
                rows = contents[f"f{len(contents)}"] = [
                    first,
                    *rng.choices(alike, k=rng.randint(0, 2)),
                ]
                partition = (apply(first),) if apply else ()
                metrics = their_metrics(rng, their_type, rows)
                entries.append(file(f"f{len(contents) - 1}", len(rows), partition, **metrics))
            t.commit(*entries)
    table, column, skipped, proved = t.table, t.column("x"), 0, 0
    for _ in range(100):
        filter = random_filter(rng, column, pool)
        kept = {found.path: found for found in t.plan(filter, table=table).files}
        for name, rows in contents.items():
            outcomes = [evaluate(filter, value) is True for value in rows]
            assert name in kept or not any(outcomes), (filter, rows)
            assert name not in kept or not kept[name].all_match or all(outcomes), (filter, rows)
        skipped += len(contents) - len(kept)
        proved += sum(found.all_match for found in kept.values())
    assert min(skipped, proved) > 10 * len(contents)
