"""COUNT, MIN and MAX from metadata, and the statistics that the optimiser relies on."""

import math

import pytest

from nunatak.iceberg.metadata import ENGINE_NAME
from nunatak.scan import statistics
from nunatak.scan.metadata_answers import answer_from_metadata
from nunatak.scan.planning import plan_scan
from nunatak_sql.plan.expressions import TRUE, AggregateCall, Column
from nunatak_sql.plan.nodes import Aggregate, Scan, walk_plan
from nunatak_sql.tables import ColumnStatistics
from nunatak_sql.types import BIGINT
from support.sketch import Sketch, equality, file, vector

OURS = {"engine-name": ENGINE_NAME}


def answer(t, *calls, where=TRUE):
    """The constants that replace calls such as "max x", or else the set of files still read."""
    aggregates = []
    for function, *names in map(str.split, calls):
        args = tuple(map(t.column, names))
        type = BIGINT if function == "count" else args[0].type
        aggregates.append((Column.new(function, type), AggregateCall(function, args, type)))
    before = Aggregate(t.scan(where), (), tuple(aggregates))
    after = answer_from_metadata(before)
    assert after.columns == before.columns
    scan = next(node for node in walk_plan(after) if isinstance(node, Scan))
    if scan.table.only_files is not None and not scan.table.only_files:
        assert not plan_scan(scan).files
        return [value.args[1].value for _, value in after.items]
    return {found.path for found in plan_scan(scan).files}


def two_files(folder, **summary):
    t = Sketch(folder, x="long")
    t.commit(file("a", **t.metrics("x", 0, 9)), file("b", **t.metrics("x", 10, 19, 4)), **summary)
    return t


def test_counts(tmp_path):
    t = two_files(tmp_path)
    assert answer(t, "count", "count x") == [20, 16]
    assert answer(t, "count", where=t.test("x", "<", 10)) == [10]
    assert answer(t, "count", "min x", where=t.test("x", "<", 0)) == [0, None]
    assert answer(t, "count", where=t.test("x", "<", 5)) == {"a"}
    assert answer(t, "count", where=t.test("x", ">=", 10)) == {"b"}, "its nulls fail the filter"


def test_a_count_reads_only_the_files_in_doubt(tmp_path):
    t = two_files(tmp_path)
    assert answer(t, "count", where=t.test("x", "<", 15)) == {"b"}
    assert answer(t, "count", "max x", where=t.test("x", "<", 15)) == {"a", "b"}
    assert t.where("x", "<", 15) == ["a", "b"]


def test_counts_with_deletes(tmp_path):
    t = two_files(tmp_path)
    t.commit(vector("p", "b", 3))
    assert answer(t, "count") == [17]
    assert answer(t, "count x") == {"b"}
    t.commit(equality("e"))
    assert answer(t, "count") == {"a", "b"}


def test_an_empty_table(tmp_path):
    assert answer(Sketch(tmp_path, x="long"), "count", "count x", "max x") == [0, 0, None]


def test_bounds_that_may_be_loose_only_narrow_the_scan(tmp_path):
    t = two_files(tmp_path)
    assert answer(t, "min x") == {"a"}
    assert answer(t, "max x", "count") == {"b"}
    assert answer(t, "min x", "max x") == {"a", "b"}
    t.commit(file("wide", **t.metrics("x", 5, 15)))
    assert answer(t, "max x") == {"b", "wide"}


def test_tight_bounds_answer(tmp_path):
    t = two_files(tmp_path, **OURS)
    assert answer(t, "min x", "max x") == [0, 19]
    assert answer(t, "max x", where=t.test("x", "<", 15)) == {"b"}
    t.commit(file("constant", **t.metrics("x", 50, 50)))
    assert answer(t, "max x") == [50]
    t.commit(file("no statistics"))
    assert answer(t, "max x") == {"no statistics"}


def test_the_extreme_row_may_be_deleted(tmp_path):
    t = two_files(tmp_path, **OURS)
    t.commit(vector("p", "b", 1))
    assert answer(t, "max x") == {"b"}
    assert answer(t, "min x") == [0]
    t.commit(vector("q", "a", 10))
    assert answer(t, "min x") == {"b"}


def test_a_truncated_string_bound_is_never_the_answer(tmp_path):
    t = Sketch(tmp_path, s="string")
    t.commit(file("a", **t.metrics("s", "ab", "ac")), file("z", **t.metrics("s", "x", "z")), **OURS)
    assert answer(t, "min s") == {"a"}
    assert answer(t, "max s") == {"z"}


def test_partition_values_are_exact(tmp_path):
    t = Sketch(tmp_path, ("identity", "s"), s="string")
    t.commit(*(file(str(s), partition=(s,)) for s in ("b" * 30, None, "a")))
    assert answer(t, "min s", "max s", "count s") == ["a", "b" * 30, 20]


def test_nan_is_the_greatest(tmp_path):
    t = Sketch(tmp_path, x="double")
    t.commit(file("a", **t.metrics("x", 1.0, 2.0, nans=0)), **OURS)
    assert answer(t, "max x") == [2.0]
    t.commit(file("uncounted", **t.metrics("x", 1.0, 1.5)), **OURS)
    assert answer(t, "max x") == {"uncounted"}
    t.commit(file("nan", **t.metrics("x", None, None, nans=10)), **OURS)
    assert math.isnan(*answer(t, "max x"))
    assert answer(t, "min x") == [1.0]


def test_column_statistics(tmp_path):
    t = two_files(tmp_path)
    blob = {"type": "apache-datasketches-theta-v1", "fields": [1], "properties": {"ndv": "12"}}
    t.json["statistics"] = [{"snapshot-id": 1, "blob-metadata": [blob]}, {"malformed": 1}]
    assert t.table.column_statistics(0) == ColumnStatistics(0, 19, True, 0.2, 12)
    t.commit(file("nulls", **t.metrics("x", None, None, 10)))
    assert t.table.column_statistics(0) == ColumnStatistics(0, 19, True, 14 / 30, 12)
    t.commit(file("no upper", **t.metrics("x", -1, None)))
    found = t.table.column_statistics(0)
    assert (found.lower, found.upper, t.table.max_rows()) == (-1, None, 40)


def test_a_large_table_is_surveyed_from_its_manifest_list(
    tmp_path, monkeypatch: pytest.MonkeyPatch
):
    monkeypatch.setattr(statistics, "MOST_FILES_SURVEYED", 1)
    t = Sketch(tmp_path, ("identity", "p"), p="int", x="long")
    t.commit(file("a", partition=(3,)), file("b", partition=(8,)))
    (tmp_path / "metadata/m1.avro").unlink()
    assert t.table.max_rows() == 20
    assert t.table.column_statistics(0) == ColumnStatistics(3, 8, False)
    assert t.table.column_statistics(1) == ColumnStatistics()


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_sql_with_a_filter_reads_only_the_files_in_doubt(both, mode):
    both.execute("CREATE TABLE t (id BIGINT, x BIGINT)")
    both.con.sql(f"ALTER TABLE t SET TBLPROPERTIES ('write.delete.mode' = '{mode}')")
    for start in (0, 10, 20):
        both.execute(f"INSERT INTO t SELECT range + {start}, nullif(range, 3) FROM range(10)")
    for bound, files in (0, "0/"), (10, "0/"), (15, "1/"):
        plan = both.con.explain(f"SELECT count(*) FROM t WHERE id >= {bound}")
        assert f"files: {files}" in str(plan)
    for change in (
        "SELECT 1",
        "DELETE FROM t WHERE id IN (19, 20)",
        "INSERT INTO t (x) VALUES (99)",
    ):
        both.execute(change)
        for test in (
            "id >= 0",
            "id >= 15",
            "id < 0",
            "id % 2 = 0",
            "x IS NULL",
            "id < 20 AND x > 0",
        ):
            for calls in ("count(*)", "count(x)", "max(x)", "count(*), min(x), max(id)"):
                both.check(f"SELECT {calls} FROM t WHERE {test}")
