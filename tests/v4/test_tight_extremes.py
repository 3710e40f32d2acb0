"""Whatever true things a writer records, the files left unread cannot change a MIN or a MAX."""

import math
import random

import numpy as np
import pyarrow as pa
import pytest

from nunatak.iceberg import types
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.values import to_bytes
from nunatak.scan.extremes import Candidates, find_extreme
from nunatak.scan.pruning.evidence import UNKNOWN_COUNT, of_metrics

# In order. The first and the last serve as loose bounds.
VALUES = {
    types.LONG: [-(2**63), -1, 0, 1, 2, 2**63 - 1],
    types.DOUBLE: [-math.inf, -1.5, -0.0, 0.0, 1.5, math.inf],
    types.STRING: ["", "a", "a" * 16, "a" * 16 + "\U0010ffff!", "b" * 20, "c"],
}
KINDS = {
    "lower_bounds": pa.binary(),
    "upper_bounds": pa.binary(),
    "null_value_counts": pa.int64(),
    "nan_value_counts": pa.int64(),
    "tight_bounds": pa.bool_(),
}


def is_nan(value):
    return isinstance(value, float) and math.isnan(value)


def rank(value):
    return (True, 0) if is_nan(value) else (False, value)


def random_file(rng, type):
    """Its metrics, its size, how many rows are known to count, and the values that do."""
    order = VALUES[type]
    pool = rng.sample([*order, None, *[math.nan] * (type == types.DOUBLE)], rng.randint(1, 3))
    rows = rng.choices(pool, k=rng.randint(1, 3))
    places = [at for at, value in enumerate(order) if repr(value) in map(repr, rows)]
    lower = upper = tight = None
    if places:
        tight = rng.choice([True, True, False, None])
        ends = [places[0], places[-1]]
        if not tight:
            ends = [rng.choice([ends[0], 0, None]), rng.choice([ends[1], -1, None])]
        lower, upper = (None if at is None else to_bytes(type, order[at]) for at in ends)
    nulls, nans = (
        count if rng.random() < 0.8 else None
        for count in (rows.count(None), sum(map(is_nan, rows)))
    )
    live = rows if rng.random() < 0.6 else rng.sample(rows, rng.randint(0, len(rows)))
    counted = len(live) if rng.random() < 0.8 else UNKNOWN_COUNT
    values = [value for value in live if value is not None]
    return (lower, upper, nulls, nans, tight), len(rows), counted, values


def candidates(type, files):
    metrics, rows, counted, _ = zip(*files, strict=True)
    columns = map(pa.array, zip(*metrics, strict=True), KINDS.values())
    found = of_metrics(type, dict(zip(KINDS, columns, strict=True)), np.array(rows), True)
    return Candidates(found, np.array(rows), np.array(counted), np.zeros(len(rows), np.bool_))


@pytest.mark.parametrize("type", VALUES, ids=str)
def test_unread_files_cannot_change_the_answer(type):
    rng = random.Random(4)
    for _ in range(300):
        groups = [[random_file(rng, type) for _ in range(rng.randint(1, 2))] for _ in range(2)]
        files = [file for group in groups for file in group]
        live = [value for *_, values in files for value in values]
        for best in min, max:
            found = find_extreme(
                to_sql_type(type), best is max, [candidates(type, group) for group in groups]
            )
            opened = [f for f, d in zip(files, np.concatenate(found.doubtful), strict=True) if d]
            seen = [value for *_, values in opened for value in values]
            if found.reached is not None:  # rows that fail the hint may be skipped
                floor = rank(found.reached)
                seen = [value for value in seen if best(rank(value), floor) == rank(value)]
            seen += [] if found.held is None else [found.held]
            assert best(map(rank, seen), default=None) == best(map(rank, live), default=None), files
            assert found.held is None or repr(found.held) in map(repr, live), files
            for (*_, nans, tight), rows, counted, _ in opened:
                assert not tight or counted != rows or nans is None, files
