"""Data files: their sizes, order, statistics, and the memory that writing them takes."""

import math
import random
import struct
from collections import Counter
from contextlib import closing, contextmanager, suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyiceberg.conversions import from_bytes

from nunatak.storage import Storage
from nunatak.write import thrift
from nunatak.write.distribution import MAX_OPEN_PARTITIONS
from nunatak.write.metrics import binary_upper_bound, text_upper_bound
from nunatak_sql.errors import StorageError
from nunatak_sql.plan.statements import SortClause, TransformClause
from support.lake import Lake, T, definition_of, ids, parquet_of

BY_PART = [TransformClause(("part",))]


def load(lake, data, *, memory_bytes, batch_rows=1000, **clauses):
    with lake.begin(memory_bytes=memory_bytes) as transaction:
        transaction.create_table(T, definition_of(data, **clauses), data.to_batches(batch_rows))


def test_files_reach_the_target_size_and_keep_the_rows_in_order(lake, duck_iceberg):
    noise = np.random.default_rng(1).integers(0, 2**62, 100_000)
    data = pa.table({"id": np.arange(100_000), "noise": noise})
    properties = {
        "write.target-file-size-bytes": "300000",
        "write.parquet.row-group-limit": "2000",
        "write.parquet.bloom-filter-enabled.column.noise": "true",
    }
    lake.create(data, properties=properties)
    files = lake.data_files()
    assert len(files) > 2
    assert all(250_000 < file.file_size_in_bytes < 310_000 for file in files[:-1])
    assert pa.concat_tables(parquet_of(file).read() for file in files).equals(data)
    for file in files:
        footer = parquet_of(file).metadata
        firsts = [footer.row_group(n).column(0) for n in range(footer.num_row_groups)]
        assert file.split_offsets == [
            c.dictionary_page_offset or c.data_page_offset for c in firsts
        ]
        assert file.file_size_in_bytes == Storage().size(file.file_path)
        assert firsts[0].compression == "ZSTD"
    wanted = f"SELECT id FROM {lake.duck_scan()} WHERE noise = {noise[77_777]}"
    assert duck_iceberg.sql(wanted).fetchall() == [(77_777,)]
    path = files[0].file_path.removeprefix("file://")
    probe = f"SELECT count(*) FROM parquet_bloom_probe('{path}', 'noise', {noise[5000]})"
    assert duck_iceberg.sql(f"{probe} WHERE NOT bloom_filter_excludes").fetchone()[0] in (1, 2)


@pytest.mark.parametrize("codec", ["snappy", "gzip", "brotli", "lz4", "uncompressed"])
def test_codecs(lake, codec):
    lake.create(ids(*range(1000)), properties={"write.parquet.compression-codec": codec})
    chunk = parquet_of(lake.data_files()[0]).metadata.row_group(0).column(0)
    assert chunk.compression == codec.upper()
    assert lake.read_ids() == list(range(1000))


def test_paths_follow_the_properties(lake, tmp_path):
    properties = {
        "write.data.path": str(tmp_path / "rows"),
        "write.metadata.path": str(tmp_path / "notes"),
        "write.metadata.compression-codec": "gzip",
    }
    lake.create(ids(1), properties=properties)
    assert not lake.files()
    assert len(list(tmp_path.glob("rows/*.parquet"))) == 1
    assert len(list(tmp_path.glob("notes/00000-*.gz.metadata.json"))) == 1
    assert lake.read_ids() == [1]


def test_small_decimals_are_stored_as_integers(lake):
    lake.create(pa.table({f"d{p}": pa.array([1], pa.decimal128(p, 2)) for p in (9, 18, 19)}))
    schema = parquet_of(lake.data_files()[0]).schema
    assert [c.physical_type for c in schema] == ["INT32", "INT64", "FIXED_LEN_BYTE_ARRAY"]


class CountingStorage(Storage):
    open_files = most_open_files = 0

    @contextmanager
    def create(self, location):
        self.open_files += 1
        self.most_open_files = max(self.most_open_files, self.open_files)
        with super().create(location) as file:
            yield file
        self.open_files -= 1


def test_many_partitions_take_neither_the_memory_nor_a_file_each(tmp_path):
    storage, peak = CountingStorage(), 0
    before = pa.total_allocated_bytes()

    def batches():
        nonlocal peak
        for number in range(100):
            peak = max(peak, pa.total_allocated_bytes() - before)
            id = np.arange(number * 4000, (number + 1) * 4000)
            part = np.where(id % 2, id % 600, -1)  # one large partition, and 300 small ones
            yield pa.record_batch({"id": id, "part": part, "text": pa.repeat("x" * 100, 4000)})

    definition = definition_of(pa.table(next(batches())), partitioned_by=BY_PART)
    with closing(Lake(tmp_path, storage)) as lake:
        with lake.begin(memory_bytes=16 << 20) as transaction:
            assert transaction.create_table(T, definition, batches()) == 400_000
        assert peak < 16 << 20  # the input is three times that
        assert storage.most_open_files <= MAX_OPEN_PARTITIONS + 4
        files = lake.data_files()
        assert sorted(file.partition[0] for file in files) == [-1, *range(1, 600, 2)]
        found = [parquet_of(file).read(["id"])["id"].to_numpy() for file in files]
        assert np.array_equal(np.sort(np.concatenate(found)), np.arange(400_000))


def test_a_bad_spill_folder_is_named(lake):
    data = pa.table({"part": np.arange(10_000) % 100})
    transaction = lake.begin(memory_bytes=10_000, temp_directory=str(lake.folder / "missing"))
    with pytest.raises(StorageError, match=r"missing.*temp_directory"):
        transaction.create_table(T, definition_of(data, partitioned_by=BY_PART), data.to_batches())


def rank(value, clause):
    """A key for sorting in the clause's direction."""
    if value is None:
        return (-1 if clause.nulls_first != clause.descending else 2,)
    if isinstance(value, float):
        return (1,) if math.isnan(value) else (0, value, math.copysign(1, value))
    return (0, value // 10 if clause.term.transform == "truncate[10]" else value)


@pytest.mark.parametrize("seed", range(10))
def test_every_partition_is_sorted_however_much_is_spilled(lake, seed):
    rng = random.Random(seed)
    choices = {
        "part": [None, *range(rng.choice([1, 3, 20]))],
        "n": [None, *range(-50, 50)],
        "x": [None, math.nan, -math.inf, math.inf, 0.0, -0.0, -1.5, -2.5, 1.5],
        "s": [None, "", "a", "B", "é", "\U0001f600", "\uffff"],
    }
    data = pa.table({name: rng.choices(values, k=2000) for name, values in choices.items()})
    terms = [TransformClause((name,)) for name in "nxs"] + [TransformClause(("n",), "truncate[10]")]
    order = [SortClause(t, rng.random() < 0.5, rng.random() < 0.5) for t in rng.sample(terms, 2)]
    load(
        lake,
        data,
        memory_bytes=rng.choice([100_000, 300_000, 1 << 30]),
        batch_rows=rng.choice([70, 2000]),
        partitioned_by=BY_PART if seed % 2 else [],
        sorted_by=order,
    )
    found = Counter()
    for file in lake.data_files():
        rows = parquet_of(file).read().to_pylist()
        expected = list(rows)
        for clause in reversed(order):
            column = clause.term.column[0]
            expected.sort(key=lambda row: rank(row[column], clause), reverse=clause.descending)
        assert repr(rows) == repr(expected)
        assert file.sort_order_id == lake.theirs().sort_order().order_id == 1
        assert not seed % 2 or {row["part"] for row in rows} == {file.partition[0]}
        found.update(map(repr, rows))
    assert found == Counter(map(repr, data.to_pylist()))


def statistics(lake, column):
    """Values, nulls, NaNs, and the two bounds, as PyIceberg reads them."""
    [file] = lake.data_files()
    field = lake.theirs().schema().find_field(column)
    counts = (file.value_counts, file.null_value_counts, file.nan_value_counts)
    bounds = [(side or {}).get(field.field_id) for side in (file.lower_bounds, file.upper_bounds)]
    return (
        *((count or {}).get(field.field_id) for count in counts),
        *(None if bound is None else from_bytes(field.field_type, bound) for bound in bounds),
    )


@pytest.mark.parametrize("group_rows", ["1", "2", "100"])
def test_statistics(lake, group_rows):
    cents = [Decimal("-1.28"), None, Decimal("1.28")]
    data = pa.table(
        {
            "n": [3, None, -7],
            "flag": [True, None, True],
            "x": [math.nan, None, 2.5],
            "nans": [math.nan] * 3,
            "infinite": [math.inf] * 3,
            "zero": [0.0, 0.0, None],
            "zeros": [0.0, -0.0, 0.0],
            "small": pa.array(cents, pa.decimal128(5, 2)),
            "wide": pa.array(cents, pa.decimal128(30, 2)),
            "text": ["é" * 17, "a" * 17, "b"],
            "long": ["m", "z" * 5000, "a" * 5000],
            "top": ["\U0010ffff" * 17, "", None],
            "bytes": [b"\x01" + b"\xff" * 20, b"\x00" * 20, None],
            "none": pa.nulls(3, pa.string()),
            "inner": [{"x": math.nan}, None, {"x": -1.0}],
            "items": [[1, 2], None, []],
        }
    )
    lake.create(data, properties={"write.parquet.row-group-limit": group_rows})
    expected = {
        "n": (3, 1, None, -7, 3),
        "flag": (3, 1, None, True, True),
        "x": (3, 1, 1, 2.5, 2.5),
        "nans": (3, 0, 3, None, None),
        "infinite": (3, 0, 0, math.inf, math.inf),
        "zero": (3, 1, 0, 0.0, 0.0),
        "zeros": (3, 0, 0, -0.0, 0.0),
        "small": (3, 1, None, cents[0], cents[2]),
        "wide": (3, 1, None, cents[0], cents[2]),
        "text": (3, 0, None, "a" * 16, "é" * 15 + "ê"),
        "long": (3, 0, None, "a" * 16, "z" * 15 + "{"),
        "top": (3, 1, None, "", None),
        "bytes": (3, 1, None, b"\x00" * 16, b"\x02"),
        "none": (3, 3, None, None, None),
        "inner.x": (3, 1, 1, -1.0, -1.0),
        "items.element": (None,) * 5,
    }
    for column, wanted in expected.items():
        assert repr(statistics(lake, column)) == repr(wanted), column
    assert len(lake.data_files()[0].column_sizes) == len(expected)


def test_metrics_modes(lake):
    modes = {"a": "none", "b": "full", "c": "truncate(2)"}
    properties = {f"write.metadata.metrics.column.{name}": mode for name, mode in modes.items()}
    properties["write.metadata.metrics.default"] = "counts"
    text = "x" * 20
    lake.create(pa.table({name: [text] for name in "abcd"}), properties=properties)
    assert [statistics(lake, name) for name in "abcd"] == [
        (None, None, None, None, None),
        (1, 0, None, text, text),
        (1, 0, None, "xx", "xy"),
        (1, 0, None, None, None),
    ]


@given(st.text("a\x7f\ud7ff\ue000\uffff\U0010ffff", max_size=5), st.integers(1, 4))
def test_a_cut_upper_bound_is_still_above(text, width):
    if (bound := text_upper_bound(text, width)) is None:
        assert text[:width] == "\U0010ffff" * width
    else:
        assert len(bound) <= width and bound.encode() >= text.encode()


@given(st.lists(st.sampled_from([0, 254, 255]), max_size=5).map(bytes), st.integers(1, 4))
def test_a_cut_binary_bound_is_still_above(data, width):
    if (bound := binary_upper_bound(data, width)) is None:
        assert data[:width] == b"\xff" * width
    else:
        assert len(bound) <= width and bound >= data


def test_thrift_keeps_a_footer_byte_for_byte_and_survives_damage():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({f"c{n}": [n - 9, None] for n in range(16)}), sink, store_schema=False)
    data = sink.getvalue().to_pybytes()
    footer = data[-8 - struct.unpack("<I", data[-8:-4])[0] : -8]
    assert thrift.encode(thrift.decode(footer)) == footer
    rng = random.Random(0)
    for _ in range(200):
        with pytest.raises(ValueError, match="cut off"):
            thrift.decode(footer[: rng.randrange(len(footer))])
        damaged = bytearray(footer)
        damaged[rng.randrange(len(footer))] = rng.randrange(256)
        with suppress(ValueError):
            thrift.decode(bytes(damaged))
