"""Distances, against NumPy and DuckDB."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import nunatak
from nunatak.execution.expressions.vector_arrays import numbers_of
from nunatak_sql.parameters import parameter_literal


def cosine(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


MEASURES = {
    "distance": lambda a, b: np.linalg.norm(a - b, axis=-1),
    "l1_distance": lambda a, b: np.abs(a - b).sum(-1),
    "inner_product": lambda a, b: (a * b).sum(-1),
    "negative_dot_product": lambda a, b: -(a * b).sum(-1),
    "cosine_similarity": cosine,
    "cosine_distance": lambda a, b: 1 - cosine(a, b),
}


@pytest.mark.parametrize(
    ("stored", "asked"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8"), ("i8", "f4")]
)
@pytest.mark.parametrize("length", [1, 131])
def test_distances_agree_with_numpy_and_duckdb(stored, asked, length):
    random = np.random.default_rng(length)
    a = (random.uniform(1, 9, (50, length)) * random.choice([-1, 1], (50, length))).astype(stored)
    b, query = random.normal(size=(50, length)).astype(asked), random.normal(size=length)
    query, missing = query.astype(asked), random.random(50) < 0.2
    fixed = pa.FixedSizeListArray.from_arrays(a.ravel(), length, mask=pa.array(missing))
    rows = pa.table({"id": range(50), "a": fixed, "b": list(b), "q": [query] * 50}).slice(3)
    con, duck = nunatak.connect(), duckdb.connect()
    con.write("t", rows)
    # DuckDB takes the slots under a NULL fixed-size list for NULL fixed.type.value_types.
    plain = pa.array(rows["a"].to_pylist(), pa.list_(fixed.type.value_type))
    duck.register("t", rows.set_column(1, "a", plain))
    for other, spelt in ((b[3:], "b"), (query, "$q")):
        calls = [f"{kind}_{name}(a, {spelt})" for name in MEASURES for kind in ("array", "list")]
        parameters = {"q": query} if spelt == "$q" else None
        found = con.sql(f"SELECT {', '.join(calls)} FROM t ORDER BY id", parameters).columns
        for at, (name, measure) in enumerate(MEASURES.items()):
            wanted = np.where(missing[3:], np.nan, measure(a[3:].astype("f8"), other.astype("f8")))
            close = pytest.approx(wanted, abs=1e-3 if asked == "f4" else 1e-10, nan_ok=True)
            assert found[2 * at] == found[2 * at + 1]
            assert found[2 * at].null_count == missing[3:].sum()
            assert found[2 * at].to_numpy() == close
            if name != "l1_distance":  # which DuckDB lacks
                sql = f"SELECT list_{name}(a, {spelt.lstrip('$')}) FROM t ORDER BY id"
                theirs = pa.table(duck.sql(sql)).column(0)
                assert (theirs.type, theirs.to_numpy()) == (found[2 * at].type, close)


def test_operators(both):
    both.register(t={"a": [[3.0, 4.0], [0.0, 0.0], None]})
    both.check("SELECT a <-> [0, 0] AS l2, a <=> [6, 8] AS cosine FROM t")


def test_a_cast_that_rounds_or_checks_is_not_skipped(both):
    both.register(t={"a": [[16777217.0]], "i": [[16777217]]})
    both.check("SELECT list_distance(a::FLOAT[], [0]::FLOAT[]) AS d FROM t")
    both.check("SELECT list_distance(a::FLOAT[], [0]::DOUBLE[]) AS d FROM t")
    both.check("SELECT list_distance(i::FLOAT[], [0]::DOUBLE[]) AS d FROM t")
    with pytest.raises(nunatak.DataError):
        both.con.sql("SELECT list_distance(a::DOUBLE[2], [0]::DOUBLE[]) FROM t")


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "i1", "i4", "i8"])
def test_a_numpy_parameter_keeps_its_values(dtype):
    vector = np.arange(12).astype(dtype)[::2]
    assert parameter_literal(vector).value == (0, 2, 4, 6, 8, 10)


def test_the_kernels_are_given_a_view():
    numbers = np.arange(12, dtype="f4")
    given = numbers_of(pa.array(numbers).slice(3, 2))
    assert given.tolist() == [3, 4]
    assert np.shares_memory(given, numbers)
