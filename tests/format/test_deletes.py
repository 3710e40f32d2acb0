"""Which deletes apply to which files, and what that leaves provable."""

import math

import pytest

from nunatak.iceberg.schema import DELETE_FILE_PATH
from nunatak_sql.errors import CorruptFileError
from support.sketch import Sketch, equality, file, vector


def deletes(t, filter=None):
    plan = t.plan(filter) if filter else t.plan()
    return {
        f.path: sorted(d.path for d in f.position_deletes + f.equality_deletes) for f in plan.files
    }


def naming(first, last):
    id = DELETE_FILE_PATH.id
    return {"content": 1, "lower_bounds": {id: first.encode()}, "upper_bounds": {id: last.encode()}}


def test_data_sequence_numbers_decide(tmp_path):
    t = Sketch(tmp_path, x="long")
    t.commit(*(file(f"at {n}", sequence_number=n, file_sequence_number=1) for n in (1, 2, 3)))
    t.commit(file("position", content=1), equality("equality"))
    assert deletes(t) == {"at 1": ["equality", "position"], "at 2": ["position"], "at 3": []}


def test_deletes_stay_in_their_partition_unless_their_spec_has_none(tmp_path):
    t = Sketch(tmp_path, ("identity", "x"), x="double")
    t.commit(*(file(repr(x), partition=(x,)) for x in (0.0, -0.0, math.nan, None)))
    t.commit(*(equality(f"in {x}", partition=(x,)) for x in (0.0, math.nan, None)))
    t.repartition(("identity", "x"))
    t.commit(equality("another spec", partition=(0.0,)))
    t.repartition()
    t.commit(equality("all"), file("unpartitioned positions", content=1))
    expected = {name: ["all", f"in {name}"] for name in ("0.0", "nan", "None")}
    assert deletes(t) == {**expected, "-0.0": ["all"]}
    assert deletes(t, t.test("x", "is_null")) == {"None": expected["None"]}


def test_one_puffin_file_holds_many_vectors_which_supersede_position_files(tmp_path):
    t = Sketch(tmp_path, x="long")
    t.commit(file("a"), file("b"), file("c"))
    t.commit(file("old", content=1), vector("p", "a", offset=4), vector("p", "b", offset=44))
    assert deletes(t) == {"a": ["p"], "b": ["p"], "c": ["old"]}
    assert [d.content_offset for d in t.plan().deletes] == [4, 44, None]


def test_two_vectors_for_one_file_are_refused(tmp_path):
    t = Sketch(tmp_path, x="long")
    t.commit(file("a"))
    t.commit(vector("p", "a"), vector("q", "a"))
    with pytest.raises(CorruptFileError, match="second deletion vector"):
        t.plan()


@pytest.mark.parametrize(
    ("entry", "lacks"),
    [
        (vector("p", "a", content_offset=None), "content_offset"),
        (file("e", content=2), "equality_ids"),
    ],
)
def test_an_incomplete_delete_is_not_ignored(tmp_path, entry, lacks):
    t = Sketch(tmp_path, x="long")
    t.commit(file("a"))
    t.commit(entry)
    with pytest.raises(CorruptFileError, match=rf"m2\.avro.*{lacks}"):
        t.plan()


def test_path_bounds_narrow_position_deletes_only_when_whole(tmp_path):
    t = Sketch(tmp_path, x="long")
    t.commit(*(file(f"/t/{name}.parquet") for name in "abc"))
    t.commit(
        file("one", **naming("hdfs://host/t/a.parquet", "hdfs://host/t/a.parquet")),
        file("range", **naming("/t/b.parquet", "/t/c.parquet")),
        file("cut", **naming("/t/", "/t/")),
    )
    assert list(deletes(t).values()) == [["cut", "one"], ["cut", "range"], ["cut", "range"]]


def test_a_vector_stays_in_its_own_bucket(tmp_path):
    t = Sketch(tmp_path, x="long")
    t.commit(file("s3://one/f"), file("s3://two/f"))
    t.commit(vector("p", "s3://one/f"))
    assert deletes(t) == {"s3://one/f": ["p"], "s3://two/f": []}


def test_limit_counts_only_rows_that_are_sure_to_come(tmp_path):
    t = Sketch(tmp_path, x="long")
    t.commit(*(file(name, **t.metrics("x", 0, 5 if name == "c" else 9)) for name in "abc"))
    assert t.kept(limit=0) == []
    assert t.kept(limit=10) == ["a"]
    assert t.kept(limit=11) == ["a", "b"]
    assert t.kept(t.test("x", "<", 7), limit=10) == ["c"]
    assert t.kept(t.test("x", "<", 7), limit=11) == ["a", "b", "c"]
    t.commit(vector("p", "a"))
    assert t.kept(limit=10) == ["a", "b"]
    t.commit(equality("e"))
    assert t.kept(limit=1) == ["a", "b", "c"]
