import random

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from nunatak.execution.expressions.vector_arrays import measure_vectors
from nunatak.kernels.bitmaps import mark_live
from nunatak_sql.errors import DataError

MEASURES = [
    "distance",
    "inner_product",
    "negative_inner_product",
    "cosine_similarity",
    "cosine_distance",
]
FLOATS = pa.list_(pa.float32())


def by_duckdb(measure, left, right):
    schema = pa.schema(dict.fromkeys("ab", pa.list_(left.type.value_type)))
    with duckdb.connect() as duck:
        duck.register(
            "pairs", pa.table({"a": left.to_pylist(), "b": right.to_pylist()}).cast(schema)
        )
        return [
            value for (value,) in duck.sql(f"SELECT list_{measure}(a, b) FROM pairs").fetchall()
        ]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("type", [pa.list_(pa.float32(), 37), pa.large_list(pa.float64())], ids=str)
def test_measures_agree_with_duckdb(measure, type):
    rng = random.Random(2)
    odd = [None, [0.0] * 37, [float("nan")] * 37, [float("inf")] * 37]

    def vectors():
        plain = [[rng.uniform(-1, 1) for _ in range(37)] for _ in range(30)]
        return pa.array(rng.choices(plain + odd, k=203), type)[3:]

    left, right = vectors(), vectors()
    got = measure_vectors("f", measure, left, right)
    assert got.type == type.value_type
    expected = by_duckdb(measure, left, right)
    assert got.to_pylist() == pytest.approx(expected, abs=1e-5, nan_ok=True)


@pytest.mark.parametrize("measure", MEASURES)
def test_lengths_may_vary_by_row_and_be_zero(measure):
    lists = pa.array([[], [1, 2], None, [3]], FLOATS)
    got = measure_vectors("f", measure, lists, lists).to_pylist()
    assert got == pytest.approx(by_duckdb(measure, lists, lists), abs=1e-6)


def test_one_row_is_a_constant_on_either_side():
    many, one = pa.array([[3, 4], None, [0, 1]], FLOATS), pa.array([[0, 0]], FLOATS)
    assert measure_vectors("f", "distance", many, one).to_pylist() == [5, None, 1]
    assert measure_vectors("f", "distance", one, many).to_pylist() == [5, None, 1]
    assert measure_vectors("f", "distance", many[:0], one).to_pylist() == []


def test_bad_vectors_are_refused_unless_the_other_is_null():
    good, holed = pa.array([[1, 2]], FLOATS), pa.array([[1, None]], FLOATS)
    with pytest.raises(DataError, match="f: the right vector cannot contain NULL"):
        measure_vectors("f", "distance", good, holed)
    with pytest.raises(DataError, match="left has 2 values and the right 1"):
        measure_vectors("f", "distance", good, pa.array([[1]], FLOATS))
    assert measure_vectors("f", "distance", pa.nulls(1, FLOATS), holed).to_pylist() == [None]


def test_mark_live_agrees_with_sets():
    rng = np.random.default_rng(3)
    for _ in range(200):
        flags = [rng.random(rng.integers(0, 40)) < 0.5 for _ in range(3)]
        bitmaps = [np.packbits(f, bitorder="little") for f in flags]
        starts = np.cumsum([0, *map(len, bitmaps)])
        count = int(rng.integers(0, 30))
        files, positions = rng.integers(0, 3, count, np.int32), rng.integers(0, 60, count)
        live = np.empty((count + 7) // 8, np.uint8)
        assert mark_live(files, positions, starts, np.concatenate(bitmaps), live)
        pairs = zip(files, positions, strict=True)
        expected = [p >= len(flags[f]) or not flags[f][p] for f, p in pairs]
        assert np.unpackbits(live, count=count, bitorder="little").tolist() == expected


@pytest.mark.parametrize(("file", "position"), [(-1, 0), (1, 0), (0, -1)])
def test_mark_live_reads_nothing_out_of_bounds(file, position):
    byte = np.zeros(1, np.uint8)
    assert not mark_live(np.int32([file]), np.int64([position]), np.int64([0, 1]), byte, byte)


@pytest.mark.parametrize("first", [0, 3, 8, 61, 200])
@pytest.mark.parametrize("count", [1, 8, 13, 100])
def test_a_run_of_rows_at_any_alignment(first, count):
    deleted = np.random.default_rng(first).integers(0, 256, 20, np.uint8)
    flags = np.concatenate([np.unpackbits(deleted[4:14], bitorder="little"), np.zeros(300)])
    live, positions = np.empty((count + 7) // 8, np.uint8), np.arange(first, first + count)
    assert mark_live(np.ones(count, np.int32), positions, np.array([0, 4, 14, 20]), deleted, live)
    assert live.tolist() == np.packbits(flags[positions] == 0, bitorder="little").tolist()
