"""pandas and Polars, in and out: every value arrives, or the column is refused by name."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pytest

import nunatak
from nunatak import dbapi

NAIVE = dt.datetime(2026, 1, 2, 3)
AWARE = NAIVE.replace(tzinfo=dt.timezone(dt.timedelta(hours=2)))
FINE = pd.Timestamp("2026-01-02 03:04:05.000000006")
FINE_IN_OSLO = FINE.tz_localize("Europe/Oslo")


@pytest.fixture(scope="module")
def db():
    with dbapi.connect() as connection:
        yield connection


def objects(*values):
    return pd.Series(values, dtype=object)


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pd.Series(["b", None], dtype="category"), ["b", None]),
        (pd.Series([None], dtype="category"), [None]),
        (pd.Series([FINE_IN_OSLO], dtype="category"), [FINE_IN_OSLO]),
        (pd.Series([FINE, pd.NaT]), [FINE, None]),
        (pd.Series([FINE_IN_OSLO]), [FINE_IN_OSLO]),
        (pd.Series([2**64 - 1], dtype="uint64"), [2**64 - 1]),
        (pd.Series([2**32 - 1, None], dtype="UInt32"), [2**32 - 1, None]),
        (pd.Series([2**53 + 1, None], dtype="int64[pyarrow]"), [2**53 + 1, None]),
        (pd.Series([np.inf, np.nan]), [np.inf, None]),
        (pd.Series([0, 7], dtype="Sparse[int]"), [0, 7]),
        (pd.Series(pd.PeriodIndex(["2026-02", None], freq="M")), [dt.datetime(2026, 2, 1), None]),
        (objects(FINE, NAIVE, pd.NaT), [FINE, NAIVE, None]),
        (objects(AWARE, FINE_IN_OSLO), [AWARE, FINE_IN_OSLO]),
        (objects(2**70, 1, None), [2**70, 1, None]),
        (objects(Decimal("1.5"), Decimal("100.125"), 2), [1.5, 100.125, 2]),
        (objects({"a": [1]}, {"a": None}, np.nan), [{"a": [1]}, {"a": None}, None]),
        (pl.Series(["a", None], dtype=pl.Enum(["b", "a"])), ["a", None]),
        (pl.Series([["a"]], dtype=pl.List(pl.Categorical)), [["a"]]),
        (pl.Series([2**100], dtype=pl.Int128), [2**100]),
        (pl.Series([[2**100]], dtype=pl.List(pl.UInt128)), [[2**100]]),
        (pl.Series([FINE.value]).cast(pl.Datetime("ns")), [FINE]),
    ],
)
def test_values_arrive(db, series, expected):
    db.register("frame", series.rename("x"))
    assert db.sql("FROM frame")["x"].to_pylist() == expected
    db.write("written", series.rename("x"))
    assert db.sql("FROM written")["x"].to_pylist() == expected
    db.rollback()


@pytest.mark.parametrize(
    ("series", "cause"),
    [
        (objects(NAIVE.date(), NAIVE), "dates and timestamps"),
        (objects(NAIVE, AWARE), "with and without a time zone"),
        (objects([NAIVE], [AWARE]), "with and without a time zone"),
        (objects({"a": NAIVE}, {"a": 5}), "numbers and timestamps"),
        (objects(NAIVE, AWARE).astype("category"), "with and without a time zone"),
        (objects([FINE]), "nanoseconds"),
        (objects(1.5, True), "booleans and numbers"),
        (objects("a", b"b"), "bytes and text"),
        (objects(AWARE.timetz()), "time zone"),
        (objects(2**53 + 1, 0.5), "exactly representable"),
        (objects(2**70, 0.5), ""),
        (objects(10**38), ""),
        (pl.Series([object()], dtype=pl.Object), "Python objects"),
        (pl.Series([2**127 - 1], dtype=pl.Int128), ""),
    ],
)
def test_what_would_be_bent_is_refused(db, series, cause):
    with pytest.raises(nunatak.DataError, match=f'column "x" of "frame": .*{cause}'):
        db.register("frame", series.rename("x"))


def test_an_index_that_holds_data_becomes_columns(db):
    def columns(frame):
        db.register("frame", frame)
        return list(db.sql("FROM frame").to_pydict().items())

    frame = pd.DataFrame({"k": ["a"], "j": [1], "x": [2]})
    k, j, x = ("k", ["a"]), ("j", [1]), ("x", [2])
    assert columns(frame.groupby(["k", "j"]).sum()) == [x, k, j]
    assert columns(frame.groupby("j")["x"].sum()) == [x, j]
    assert columns(frame.set_index("k", drop=False)) == columns(frame.set_axis([9])) == [k, j, x]
    assert columns(frame[["x"]].set_axis(pd.Index([5], name="x"))) == [x, ("x_1", [5])]
    assert columns(frame[["x"]].set_axis([FINE])) == [x, ("index", [FINE])]


def test_an_index_is_written_where_the_table_has_room(db):
    frame = pd.DataFrame({"k": ["a"], "x": [2]}).set_index("k")
    db.sql("CREATE TABLE narrow (x INTEGER)")
    for name in ("narrow", "wide", "wide"):
        db.write(name, frame)
    db.write("wide", frame + 1, "upsert", on="k")
    assert db.sql("FROM narrow").to_pylist() == [{"x": 2}]
    assert db.sql("FROM wide").to_pylist() == [{"x": 3, "k": "a"}] * 2
    db.rollback()


def test_lazy_frames(db):
    lazy = pl.LazyFrame({"x": ["1", "a"]})
    db.register("frame", lazy.head(1))
    assert [db.sql("FROM frame").to_pylist() for _ in range(2)] == [[{"x": "1"}]] * 2
    with pytest.raises(nunatak.DataError, match="Cannot collect"):
        db.register("frame", lazy.cast(pl.Int8))


def test_columns_as_parameters(db):
    for column in (pd.Series([1, np.nan]), pl.Series([1, None]), pd.array([1, None])):
        assert db.cursor().execute("SELECT ?", [column]).fetchone() == ([1, None],)
    fine = pl.Series([FINE.value]).cast(pl.Datetime("ns"))
    assert db.cursor().execute("SELECT ?", [fine]).fetchone() == ([FINE],)
    for duration in (pd.Timedelta(1), np.timedelta64(1, "ns"), pa.array([1], "duration[ns]")):
        with pytest.raises(nunatak.DataError, match="nanoseconds"):
            db.sql("SELECT ?", [duration])


def test_pandas_comes_back_as_it_went(db):
    frame = pd.DataFrame(
        {
            "big": pd.array([2**53 + 1, None], "Int64"),
            "unsigned": pd.array([2**64 - 1, None], "UInt64"),
            "flag": pd.array([True, None], "boolean"),
            "plain": [1, 2],
            "fine": [FINE, pd.NaT],
            "span": pd.to_timedelta([-(10**15) - 1, None]),
            "list": pd.array([[2**53 + 1, None], None], pd.ArrowDtype(pa.list_(pa.int64()))),
        }
    )
    db.register("frame", frame)
    pd.testing.assert_frame_equal(db.cursor().execute("FROM frame").fetch_df(), frame)
    assert db.cursor().execute("SELECT span FROM frame").fetchone() == (frame["span"][0],)
    empty = db.cursor().execute("SELECT span AS a, big AS a FROM frame LIMIT 0").fetch_df()
    assert (list(empty.columns), len(empty)) == (["a", "a"], 0)
    with pytest.raises(nunatak.DataError, match="too long"):
        db.cursor().execute("SELECT INTERVAL 1000000 YEAR").fetch_df()
    with pytest.raises(nunatak.DataError, match='"far" holds a value that pandas cannot'):
        db.cursor().execute("SELECT DATE '999999-01-01' AS far").fetch_df()


def test_polars_reads_a_database_exactly(db):
    frame = pl.DataFrame(
        {
            "fine": pl.Series([1, None, 3]).cast(pl.Datetime("ns", "UTC")),
            "unsigned": pl.Series([2**64 - 1, None, 0], dtype=pl.UInt64),
            "struct": [{"a": 1}, None, {"a": None}],
            "vector": pl.Series([[1, 2]] * 3, dtype=pl.Array(pl.Float32, 2)),
            "span": [dt.timedelta(-1, 5), None, dt.timedelta(0)],
            "money": [Decimal("1.25"), None, None],
        }
    )
    db.register("frame", frame)
    polars.testing.assert_frame_equal(pl.read_database("FROM frame", db), frame)
    parts = list(pl.read_database("FROM frame", db, iter_batches=True, batch_size=2))
    assert [len(part) for part in parts] == [2, 1]
    polars.testing.assert_frame_equal(pl.concat(parts), frame)
    one = pl.read_database("SELECT ? AS x", db, execute_options={"parameters": [7]})
    assert one.item() == 7


def test_an_arrow_stream_outlives_its_cursor(db):
    with db.cursor() as cursor:
        reader = cursor.execute("FROM range(300000)").fetch_record_batch()
        assert cursor.execute("SELECT 1 AS x").fetch_arrow_table().to_pylist() == [{"x": 1}]
    assert reader.read_all().num_rows == 300_000


def test_a_result_is_fetched_in_one_form(db):
    cursor = db.cursor()
    with pytest.raises(nunatak.ProgrammingError, match="nothing to fetch"):
        cursor.fetch_arrow_table()
    cursor.execute("FROM range(3)").fetchone()
    with pytest.raises(nunatak.ProgrammingError, match="Rows of the result"):
        cursor.fetch_arrow_table()
    cursor.execute("FROM range(3)").fetch_record_batch()
    for fetch in (cursor.fetchall, cursor.fetch_arrow_table):
        with pytest.raises(nunatak.ProgrammingError, match="fetched as Arrow"):
            fetch()
