"""Which files a filter keeps."""

import math
import struct
import uuid
from dataclasses import replace
from decimal import Decimal

import pytest

from nunatak.iceberg.manifest_list import FieldSummary
from nunatak_sql import types
from nunatak_sql.plan.expressions import Call, Cast, Literal, all_of, any_of, predicate
from support.sketch import Sketch, file

DAY = 86_400 * 10**6


def test_bounds_prune_and_prove(tmp_path):
    t = Sketch(tmp_path, x="long")
    t.commit(*(file(f"f{i}", **t.metrics("x", 10 * i, 10 * i + 9)) for i in range(3)))
    assert t.where("x", "<", 10) == ["f0"]
    assert t.where("x", "<=", 10) == ["f0", "f1"]
    assert t.where("x", ">", 19) == ["f2"]
    assert t.where("x", "in", 3, None, 25, 99) == ["f0", "f2"]
    assert t.where("x", "=", None) == t.where("x", "is_null") == []
    assert t.kept(predicate("not", t.test("x", "in", 3, None))) == []
    assert t.kept(any_of([t.test("x", "=", 0), t.test("x", "=", 29)])) == ["f0", "f2"]
    assert [f.all_match for f in t.plan(t.test("x", "<", 15)).files] == [True, False]
    assert t.where("_file", "=", "f1") == ["f1"]


def test_a_hint_prunes_but_takes_no_part_in_proofs(tmp_path):
    t = Sketch(tmp_path, x="long")
    t.commit(file("a", **t.metrics("x", 0, 9)), file("b", **t.metrics("x", 10, 19)))
    assert [(f.path, f.all_match) for f in t.plan(hint=t.test("x", "=", 3)).files] == [("a", True)]


def test_a_long_in_list(tmp_path):
    t = Sketch(tmp_path, ("bucket[64]", "s"), x="long", s="string")
    t.commit(*(file(f"f{i:02}", partition=(i,), **t.metrics("x", i, i)) for i in range(64)))
    assert t.where("x", "in", *range(62, 40_000, 2)) == ["f62"]
    assert len(t.where("s", "in", *map(str, range(20_000)))) == 64
    assert t.where("s", "=", "iceberg") == [f"f{1210000089 % 64:02}"]


def test_absent_statistics_are_unknown(tmp_path):
    t = Sketch(tmp_path, x="long")
    t.commit(
        file("bare"),
        file("no upper", **t.metrics("x", 5, None)),
        file("no count", **t.metrics("x", 5, 6, None)),
        file("nulls", **t.metrics("x", None, None, 10)),
        file("swapped", **t.metrics("x", 9, 1)),
    )
    assert t.where("x", ">", 100) == ["bare", "no upper", "swapped"]
    assert t.where("x", "is_null") == ["bare", "no count", "nulls"]
    assert "nulls" not in t.where("x", "is_not_null")


def test_absent_summaries_and_counts_are_unknown(tmp_path):
    t = Sketch(tmp_path, ("identity", "x"), version=1, x="long")
    t.commit(file("a", partition=(1,)))
    [manifest] = t.manifests()
    for summaries in (None, (), (FieldSummary(False),)):
        t.commit_manifests([replace(manifest, partitions=summaries, added_files_count=None)])
        assert t.where("x", "=", 1) == ["a"]
        assert t.plan().files_total == 1


def test_summaries_spare_reading_manifests(tmp_path):
    t = Sketch(tmp_path, ("day", "ts"), ts="timestamp")
    for day in (10, 11, None):
        t.commit(file(f"d{day}", partition=(day,)))
    (tmp_path / "metadata/m1.avro").unlink()
    plan = t.plan(t.test("ts", ">=", 11 * DAY))
    assert (plan.manifests_read, plan.manifests_total) == (1, 3)
    assert (plan.files_read, plan.files_total) == (1, 3)
    assert plan.files[0].all_match
    assert t.where("ts", "is_null") == ["dNone"]


@pytest.mark.parametrize("unit", ["year", "month", "day", "hour"])
def test_times_before_1970_are_found_however_the_writer_rounded(tmp_path, unit):
    t = Sketch(tmp_path, (unit, "ts"), ts="timestamp")
    t.commit(*(file(f"p{p}", partition=(p,)) for p in (-2, -1, 0, 1)))
    assert t.where("ts", "=", -1) == ["p-1", "p0"]


@pytest.mark.parametrize(
    ("old", "new", "stored", "read"),
    [
        ("int", "long", -5, -5),
        ("float", "double", 1.5, 1.5),
        ("date", "timestamp", 3, 3 * DAY),
        ("date", "timestamp_ns", -3, -3000 * DAY),
        ("decimal(5,2)", "decimal(30,2)", Decimal("-1.28"), Decimal("-1.28")),
    ],
)
def test_bounds_and_partitions_written_before_a_promotion(tmp_path, old, new, stored, read):
    t = Sketch(tmp_path, x=old)
    t.commit(file("bounded", **t.metrics("x", stored, stored, nans=0)))
    t.repartition(("identity", "x"))
    t.commit(file("partitioned", partition=(stored,)))
    t.evolve(x=new)
    assert t.where("x", "=", read) == ["bounded", "partitioned"]
    assert t.where("x", "<>", read) == []
    assert t.table.column_statistics(0).lower == read
    assert t.plan().files[0].identity_values() == {1: read}


def test_uuid_bounds_are_not_trusted(tmp_path):
    t = Sketch(tmp_path, u="uuid")
    low, high = uuid.UUID(int=1).bytes, uuid.UUID(int=2**127).bytes
    t.commit(
        file("signed", **t.metrics("u", high, low)), file("narrow", **t.metrics("u", low, low))
    )
    assert t.where("u", "=", high) == ["narrow", "signed"]


def test_nan_is_above_everything(tmp_path):
    t = Sketch(tmp_path, x="double")
    t.commit(
        file("clean", **t.metrics("x", -0.0, 2.0, nans=0)),
        file("nan", **t.metrics("x", 1.0, 2.0, nans=1)),
        file("nan bound", **t.metrics("x", 1.0, math.nan, nans=1)),
        file("uncounted", **t.metrics("x", 1.0, 2.0)),
    )
    suspects = ["nan", "nan bound", "uncounted"]
    assert t.where("x", ">", math.inf) == t.where("x", "=", math.nan) == suspects
    assert t.where("x", "isnan") == suspects
    assert t.where("x", "=", 0.0) == ["clean", "nan bound"]
    assert t.where("x", "<", 0.0) == ["nan bound"]
    assert [f.path for f in t.plan(t.test("x", "<", 5.0)).files if f.all_match] == ["clean"]
    assert [f.path for f in t.plan().files if 1 in f.nan_field_ids] == suspects
    assert t.table.column_statistics(0).upper is None


def test_string_bounds_may_be_truncated(tmp_path):
    t, cut = Sketch(tmp_path, s="string"), "a" * 16
    t.commit(file("unraised", **t.metrics("s", cut, cut)), file("k", **t.metrics("s", "ka", "kz")))
    assert t.where("s", "=", cut + "zzz") == ["unraised"]
    assert not t.plan(t.test("s", "=", cut)).files[0].all_match
    assert t.where("s", "like", "k%") == t.where("s", "like", "k_x%") == ["k"]
    assert t.where("s", "like", "%k") == ["k", "unraised"]
    assert t.kept(predicate("not", t.test("s", "starts_with", "k"))) == ["unraised"]
    assert t.kept(predicate("not", t.test("s", "like", "k%x"))) == ["k", "unraised"]


def test_each_manifest_is_pruned_under_its_own_spec(tmp_path):
    t = Sketch(tmp_path, ("identity", "a"), a="int", b="int")
    t.commit(file("by a", partition=(1,)))
    t.repartition(("identity", "b"))
    t.commit(file("by b", partition=(2,)))
    assert t.where("b", "=", 2) == t.where("a", "=", 1) == ["by a", "by b"]
    assert t.where("b", "=", 1) == ["by a"]
    assert t.where("_spec_id", "=", 1) == ["by b"]


def test_unknown_and_void_transforms_prune_nothing(tmp_path):
    t = Sketch(tmp_path, ("identity", "x"), ("void", "x"), x="int")
    t.commit(file("a", partition=(1, None)))
    t.json["partition-specs"][0]["fields"][0]["transform"] = "zorder[2]"
    assert t.where("x", "=", 7) == ["a"]


def test_statistics_go_by_field_id(tmp_path):
    t = Sketch(tmp_path, x="int")
    t.commit(file("a", **t.metrics("x", 1, 1)))
    t.evolve(y="int", x={"id": 9, "type": "int", "initial-default": 7})
    assert t.where("x", "=", 7) == t.where("y", "=", 1) == ["a"]
    assert t.where("y", "=", 7) == []
    readded = t.table.column_statistics(1)
    assert (readded.lower, readded.upper, readded.may_be_null) == (None, None, True)


def test_fields_of_structs(tmp_path):
    inner = {"id": 5, "name": "n", "type": "int", "required": True}
    t = Sketch(tmp_path, s={"type": "struct", "fields": [inner]})
    one = {5: struct.pack("<i", 1)}
    t.commit(file("a", lower_bounds=one, upper_bounds=one, null_value_counts={5: 0}))
    n = Call("struct_extract", (t.column("s"), Literal("n", types.VARCHAR)), types.INTEGER)
    assert t.kept(predicate("=", n, Literal(2, types.INTEGER))) == []
    assert t.kept(predicate("is_null", n)) == ["a"], "the struct itself may be null"


def test_through_casts_and_calendar_functions(tmp_path):
    t = Sketch(tmp_path, ("day", "ts"), x="int", ts="timestamp")
    t.commit(*(file(f"d{d}", partition=(d,), **t.metrics("x", d, d)) for d in (364, 365, 400)))
    x, ts, cents = t.column("x"), t.column("ts"), types.decimal(12, 2)
    month = Call("date_trunc", (Literal("month", types.VARCHAR), ts), ts.type)

    def kept(expr, function, value):
        return t.kept(predicate(function, expr, Literal(value, expr.type)))

    assert kept(Cast(x, cents), "<", Decimal("364.01")) == ["d364"]
    assert kept(Cast(x, cents), "=", Decimal("364.50")) == []
    assert kept(Cast(x, types.DOUBLE), ">", 365.5) == ["d400"]
    assert kept(Cast(ts, types.DATE), "=", 365) == ["d365"]
    assert kept(Cast(ts, types.TIMESTAMPTZ), "=", 365 * DAY) == ["d364", "d365"]
    assert kept(Call("year", (ts,), types.BIGINT), "=", 1971) == ["d365", "d400"]
    assert kept(month, "=", 365 * DAY) == ["d365"]
    assert len(kept(Cast(x, types.VARCHAR), "=", "0")) == 3
    assert len(t.kept(predicate("is_null", Cast(x, types.TINYINT, lenient=True)))) == 3


def test_a_kept_plan_serves_only_its_own_filter_and_snapshot(tmp_path):
    t = Sketch(tmp_path, x="long")
    t.commit(file("a", **t.metrics("x", 1, 1)))
    assert t.plan(t.test("x", ">", 0)) is t.plan(t.test("x", ">", 0))
    assert t.where("x", ">", 1) == []
    t.commit(file("b", **t.metrics("x", 2, 2)))
    assert t.where("x", ">", 1) == ["b"]
    assert t.kept(all_of([t.test("x", ">", 0)]), table=t.table.at_version(1)) == ["a"]
