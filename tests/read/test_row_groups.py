"""The keys of a join's small side rule out row groups, and what is left is shared by threads."""

import random
import re

import pyarrow as pa
import pytest

import nunatak
from nunatak.execution.options import EngineOptions
from nunatak.execution.scans.lowering import lower_scan
from nunatak.execution.stage import Stage
from nunatak.scan import row_groups
from nunatak.scan.key_sets import KeySet
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage
from nunatak_sql.plan.expressions import Column, InKeys, Literal, all_of, predicate
from nunatak_sql.plan.nodes import Scan
from nunatak_sql.types import BIGINT, DATE, INTEGER
from support.duck import assert_same
from support.handmade import Handmade, column, rows_of

TYPES = {
    "int": (INTEGER, pa.int32()),
    "long": (BIGINT, pa.int64()),
    "date": (DATE, pa.date32()),
}
TENS = {"row_group_size": 10}


class Keys:
    def __init__(self, keys):
        self._keys = KeySet.of(pa.array(keys).to_numpy(), min(keys), max(keys))

    def key_set(self, _):
        return self._keys


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(row_groups, "_LEAST_SLICE_ROWS", 5)


def read(table, keys=(), bounds=(), type=BIGINT, threads=2, hinted=True):
    """The values that a hinted scan gives, and how many row groups each of its readers kept."""
    key = Column.new("k", type)
    terms = [predicate(test, key, Literal(value, type)) for test, value in bounds]
    hint = all_of([*(terms if hinted else []), *([InKeys(key, Keys(keys), 0)] if keys else [])])
    iceberg = IcebergTable.open("t", table.commit(), Storage())
    scan = Scan(iceberg, ((key, 0),), all_of([] if hinted else terms), hint=hint)
    stage = Stage(EngineOptions(threads, 2**30))
    value = f"arrow_cast(c{key.id}, 'Int64') AS k"
    sql = f"SELECT {value} FROM ({lower_scan(scan, stage).sql})"
    [report] = stage.ctx.sql(f"EXPLAIN ANALYZE {sql}").to_pydict()["plan"]
    kept = re.findall(r"row_groups_pruned_statistics=\d+ total . (\d+) matched", report)
    return stage.ctx.sql(sql).to_pydict()["k"], [int(count) for count in kept]


@pytest.fixture
def ordered(tmp_path):
    table = Handmade(tmp_path, column(1, "k", "long"))
    table.add(rows_of(k=(1, range(1000))), write=TENS)
    return table


def test_row_groups_between_keys_are_skipped(ordered):
    values, kept = read(ordered, [5, 333, 334, 990])
    assert sorted(values) == [*range(6), 333, 334, *range(990, 1000)]
    assert kept == [3]


def test_bounds_alone_skip_row_groups(ordered):
    values, kept = read(ordered, bounds=[(">=", 495), ("<=", 504)])
    assert sorted(values) == list(range(495, 505))
    assert kept == [2]


@pytest.mark.parametrize(("threads", "shares"), [(1, [20]), (2, [10, 10]), (8, [5, 5, 5, 5])])
@pytest.mark.parametrize("hinted", [True, False])
def test_neighbouring_row_groups_are_shared_out(ordered, threads, shares, hinted):
    values, kept = read(ordered, bounds=[("<=", 199)], threads=threads, hinted=hinted)
    assert sorted(values) == list(range(200))
    assert kept == shares


def test_a_hint_that_rules_out_no_row_group_is_not_tested(ordered):
    values, _ = read(ordered, range(0, 1000, 7))
    assert len(values) == 1000


@pytest.mark.parametrize("seed", range(40))
def test_no_wanted_row_is_lost_or_repeated(tmp_path, seed):
    dice = random.Random(seed)
    name = dice.choice(list(TYPES))
    type, stored = TYPES[name]
    base = dice.choice([-(2**31), -150, 2**31 - 300])
    table, live = Handmade(tmp_path, column(1, "k", name)), []
    for _ in range(dice.randint(1, 3)):
        noise = dice.choice([0, 0, 5, 300])
        values = [base + dice.randrange(300) for _ in range(200)]
        values.sort(key=lambda value: value + dice.uniform(0, noise))
        values[:0] = [None] * dice.choice([0, 3, 25])
        options = {**TENS, "write_statistics": dice.random() < 0.9}
        path = table.add(rows_of(k=(1, pa.array(values, stored))), write=options)
        deleted = set(dice.sample(range(200), 30)) if dice.random() < 0.4 else set()
        if deleted:
            table.delete_by_vectors({path: deleted})
        live += [value for at, value in enumerate(values) if at not in deleted]
    starts = dice.sample(range(300), dice.choice([1, 1, 3, 20]))
    length = dice.choice([1, 10, 90])
    keys = {base + key for start in starts for key in range(start, min(300, start + length))}
    lowest = base + dice.choice([0, 100])
    threads, hinted = dice.choice([1, 2, 4]), dice.random() < 0.5

    values, _ = read(table, sorted(keys), [(">=", lowest)], type, threads, hinted)

    def wanted(values):
        return sorted(value for value in values if value in keys and value >= lowest)

    assert wanted(values) == wanted(live)


@pytest.mark.parametrize("count", [1, 2, 1024, 1025, 5000])
def test_a_cover_holds_every_key_and_leaves_out_the_widest_gaps(count):
    keys = [*random.Random(count).sample(range(-50_000, 50_000, 3), count), 90_000]
    cover = Keys(keys).key_set(0).cover
    assert all(key in cover for key in keys)
    assert len(cover.edges) == 2 * min(len(keys), 1024)
    assert not any(value in cover for value in (min(keys) - 1, 70_000, 90_001))


def test_row_groups_of_nulls_do_not_count_as_work(tmp_path):
    table = Handmade(tmp_path, column(1, "k", "long"))
    table.add(rows_of(k=(1, [*range(1000), *[None] * 200])), write=TENS)
    values, kept = read(table, range(100, 300))
    assert sorted(values) == list(range(100, 300))
    assert kept == [10, 10]


@pytest.mark.parametrize(
    "condition",
    [
        "k BETWEEN 100 AND 399",
        "k + 1 <= 300",
        "k < 300 OR k IS NULL",
        "k < 300 AND k % 2 = 0",
        "coalesce(k, 0) < 300",
        "k IS NOT DISTINCT FROM NULL",
        "CAST(k AS DOUBLE) < 250.5",
    ],
)
def test_sliced_reads_and_changes_agree_with_duckdb(tmp_path, duck, condition):
    source = "SELECT i, CASE WHEN i % 50 > 0 THEN i END AS k FROM range(2000) AS r(i)"
    small_groups = "TBLPROPERTIES ('write.parquet.row-group-limit' = '20')"
    with nunatak.connect(tmp_path, threads=2, cache_size=0) as con:
        con.sql(f"CREATE TABLE t {small_groups} AS {source} ORDER BY i")
        duck.execute(f"CREATE OR REPLACE TEMP TABLE t AS {source}")
        assert_same(con, duck, f"SELECT * FROM t WHERE {condition}")
        con.sql(f"DELETE FROM t WHERE {condition}")
        duck.execute(f"DELETE FROM t WHERE {condition}")
        assert_same(con, duck, "SELECT * FROM t WHERE k < 700 OR k IS NULL")
        assert_same(con, duck, "SELECT * FROM t WHERE k < 700")
