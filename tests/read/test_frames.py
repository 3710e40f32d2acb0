import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nunatak
from nunatak.scan import replay
from nunatak.scan.frames import FrameTable
from nunatak_sql.tables import ColumnStatistics
from support.handmade import tuples

NOON = dt.datetime(2024, 1, 2, 12, tzinfo=dt.UTC)


def stream_of(*chunks):
    batches = (pa.record_batch({"n": chunk}) for chunk in chunks)
    return pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches)


@pytest.mark.parametrize(
    ("value", "type"),
    [
        ("é", pa.dictionary(pa.int8(), pa.string())),
        ("é", pa.string_view()),
        ("é", pa.large_string()),
        (b"ab", pa.binary(2)),
        (b"ab", pa.binary_view()),
        (1.5, pa.float16()),
        (Decimal("1.25"), pa.decimal32(5, 2)),
        (Decimal("1.25"), pa.decimal256(20, 2)),
        (dt.date(1960, 1, 1), pa.date64()),
        (dt.time(1, 2, 3), pa.time32("s")),
        (NOON, pa.timestamp("s", "Asia/Tokyo")),
        (NOON, pa.timestamp("ns", "+02:00")),
        (["a"], pa.large_list(pa.string_view())),
        ([1], pa.list_view(pa.int8())),
        ({"a": "x"}, pa.struct({"a": pa.large_string()})),
        ([("k", 1)], pa.map_(pa.large_string(), pa.int8())),
        (7, pa.run_end_encoded(pa.int32(), pa.int64())),
    ],
    ids=str,
)
@pytest.mark.parametrize("streamed", [False, True])
def test_any_arrow_spelling(con, value, type, streamed):
    table = pa.table({"i": [0, 1, 2], "a": pa.array([None, value, None], type)}).slice(1)
    con.register("f", table.to_reader() if streamed else table)
    assert tuples(con.sql("SELECT a FROM f ORDER BY i")) == [(value,), (None,)]


def test_pandas_leaves_the_index_out_and_takes_nan_for_null(con):
    frame = pd.DataFrame({"x": [1.5, float("nan")], 7: pd.Categorical(["a", None])}, index=[5, 3])
    con.register("f", frame)
    assert con.sql("FROM f ORDER BY x").to_pydict() == {"x": [1.5, None], "7": ["a", None]}


def test_polars_can_be_queried_again_and_again(con):
    frame = pl.DataFrame(
        {"c": pl.Series(["a", "b"], dtype=pl.Categorical), "t": [dt.time(1), None]}
    )
    con.register("f", frame)
    assert tuples(con.sql("SELECT t FROM f WHERE c = 'a'")) == [(dt.time(1),)]
    assert tuples(con.sql("SELECT count(*) FROM f")) == [(2,)]


def test_repeated_names_are_told_apart():
    table = FrameTable("f", pa.table([[1], [2], [3]], names=["a", "A", "a"]))
    assert [column.name for column in table.columns] == ["a", "A_1", "a_2"]


def test_what_cannot_be_represented_is_refused(con):
    with pytest.raises(nunatak.ProgrammingError, match="Cannot register a list"):
        con.register("f", [1])
    with pytest.raises(nunatak.NotSupportedError, match='Column "a" of "f"'):
        con.register("f", pa.table({"a": pa.array([1], pa.decimal256(50, 0))}))
    with pytest.raises(nunatak.DataError, match='Cannot read column "a" of "f"'):
        con.register("f", pd.DataFrame({"a": [1, "x"]}))
    con.register("f", pa.table({"a": pa.array([2**62], pa.timestamp("s"))}))
    with pytest.raises(nunatak.DataError, match='Column "a" of "f" does not fit TIMESTAMP'):
        con.sql("FROM f")


def test_statistics():
    table = FrameTable("f", pa.table({"d": [dt.date(1970, 1, 3), None], "x": [1.0, float("nan")]}))
    assert table.max_rows() == 2
    assert table.column_statistics(0) == ColumnStatistics(2, 2, True, 0.5)
    assert table.column_statistics(1) == ColumnStatistics(None, None, False, 0.0)


def test_a_stream_serves_one_query(con):
    con.register("s", stream_of([1, 2], [3]))
    assert "stream" in str(con.explain("FROM s"))
    assert tuples(con.sql("SELECT count(*) FROM s")) == [(3,)]
    with pytest.raises(nunatak.ProgrammingError, match=r'"s" is a stream.*only once'):
        con.sql("FROM s")


@pytest.mark.parametrize("memory", [0, 20, 2**20])
def test_one_query_may_scan_a_stream_many_times(con, monkeypatch, memory):
    monkeypatch.setattr(replay, "_MEMORY_BYTES", memory)
    con.register("s", stream_of([1, 2], [3], [4]))
    sql = "SELECT count(*), (SELECT sum(n)::INT FROM s) FROM s a JOIN s b ON a.n <= b.n"
    assert tuples(con.sql(sql)) == [(10, 10)]


def test_a_stream_that_fails_gives_no_partial_answer(con):
    con.register("s", stream_of([1], object()))
    with pytest.raises(nunatak.OperationalError, match='stream "s" failed'):
        con.sql("SELECT count(*) FROM s")
