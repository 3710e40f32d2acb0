"""PyIceberg and DuckDB read back every type, transform and format version that we write."""

import datetime as dt
import struct
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.expressions import EqualTo
from pyiceberg.transforms import BucketTransform

from nunatak.write.definition import TableDefinition, write_defaults
from nunatak_sql import errors, types
from nunatak_sql.arrow import result_type
from nunatak_sql.plan.expressions import Literal
from nunatak_sql.plan.statements import ColumnDefinition, TransformClause
from support import duck as oracle
from support.lake import T, definition_of, ids, parquet_of

MOMENTS = [dt.datetime(1969, 12, 31, 23, 59, 59, 999999), dt.datetime(2024, 2, 29, 13), None]
FLAT = pa.table(
    {
        "id": pa.array([1, 2, 3], pa.int64()),
        "flag": [True, False, None],
        "i": pa.array([-11, 2**31 - 1, None], pa.int32()),
        "l": [-(2**62), 34, None],
        "f": pa.array([-1.5, float("inf"), None], pa.float32()),
        "d": [0.25, -(2.0**100), None],  # PyIceberg decodes a partition's double as a float
        "d9": pa.array([Decimal("-10.65"), Decimal("14.20"), None], pa.decimal128(9, 2)),
        "d18": pa.array([Decimal("-1.28"), Decimal(10**15), None], pa.decimal128(18, 2)),
        "d38": pa.array([Decimal(-(10**27)), Decimal("0.5"), None], pa.decimal128(38, 10)),
        "day": [dt.date(1969, 12, 31), dt.date(2024, 2, 29), None],
        "clock": [dt.time(0), dt.time(23, 59, 59, 999999), None],
        "ts": pa.array(MOMENTS, pa.timestamp("us")),
        "tz": pa.array(MOMENTS, pa.timestamp("us", "UTC")),
        "s": ["../ü/=?#%41 ", "", None],
        "b": [b"\x00\xff\x01", b"", None],
        "u": pa.array([uuid.UUID(int=1).bytes, uuid.UUID(int=2**127).bytes, None], pa.uuid()),
    }
)
NESTED = pa.table(
    {
        "id": [1, 2, 3],
        "point": [{"x": 1.5, "tag": {"name": "a"}}, {"x": None, "tag": None}, None],
        "items": [[{"k": 1}, None], [], [{"k": None}]],
        "grid": [[[1, None], None, []], None, [[2]]],
        "lookup": pa.array(
            [[("a", [1]), ("b", None)], [], None], pa.map_(pa.string(), pa.list_(pa.int64()))
        ),
        "odd. name": ["x", "y", None],
    }
)
TRANSFORMS = {
    "identity": FLAT.column_names[1:],
    "bucket[7]": ["i", "l", "d9", "d38", "day", "clock", "ts", "tz", "s", "b", "u"],
    "truncate[2]": ["i", "l", "d9", "d38", "s", "b"],
    "year": ["day", "ts", "tz"],
    "month": ["day", "ts", "tz"],
    "day": ["day", "ts", "tz"],
    "hour": ["ts", "tz"],
    "void": ["i", "s"],
}


@pytest.fixture(scope="module")
def duck():
    with oracle.connect(iceberg=True) as connection:
        yield connection


def assert_read_back(lake, duck, expected):
    theirs = lake.theirs().scan().to_arrow()
    assert sorted(theirs.to_pylist(), key=lambda row: row["id"]) == expected.to_pylist()
    oracle.assert_answer(expected, duck, f"FROM {lake.duck_scan()} ORDER BY id")


@pytest.mark.parametrize("version", ["1", "2", "3"])
@pytest.mark.parametrize("data", [FLAT, NESTED], ids=["flat", "nested"])
def test_types(lake, duck, data, version):
    lake.create(data.slice(0, 1), properties={"format-version": version})
    lake.append(data.slice(1))
    assert lake.theirs().format_version == int(version)
    assert_read_back(lake, duck, data)


@pytest.mark.parametrize("version", ["2", "3"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms(lake, duck, transform, version):
    clauses = [TransformClause((column,), transform) for column in TRANSFORMS[transform]]
    lake.create(FLAT, partitioned_by=clauses, properties={"format-version": version})
    assert_read_back(lake, duck, FLAT)
    table = lake.theirs()
    for file in lake.data_files():
        rows = parquet_of(file).read()
        for position, field in enumerate(table.spec().fields):
            source = table.schema().find_field(field.source_id)
            column = rows[source.name].combine_chunks()
            if pa.types.is_temporal(column.type):
                column = column.view(pa.int32() if source.name == "day" else pa.int64())
            expected = set(map(field.transform.transform(source.field_type), column.to_pylist()))
            assert expected == {file.partition[position]}, source.name


def test_partition_by_a_nested_field(lake, duck):
    lake.create(NESTED, partitioned_by=[TransformClause(("POINT", "tag", "name"), "truncate[1]")])
    assert sorted(file.record_count for file in lake.data_files()) == [1, 2]
    assert_read_back(lake, duck, NESTED)


def test_a_null_list_of_structs(lake, duck):
    """PyIceberg reads it as an empty list, whoever wrote it."""
    data = pa.table({"id": [1, 2, 3], "items": [[{"k": 1}], None, []]})
    lake.create(data)
    oracle.assert_answer(data, duck, f"FROM {lake.duck_scan()}")


def test_float_partitions_tell_zeros_apart_and_hold_every_nan(lake):
    other_nan = struct.unpack("<d", struct.pack("<Q", 0xFFF8000000000001))[0]
    data = pa.table({"d": [0.0, -0.0, float("nan"), other_nan, None]})
    lake.create(data, partitioned_by=[TransformClause(("d",))])
    found = {repr(file.partition[0]): file.record_count for file in lake.data_files()}
    assert found == {"0.0": 1, "-0.0": 1, "nan": 2, "None": 1}


@pytest.mark.parametrize("version", ["1", "2"])
def test_pyiceberg_and_we_take_turns(lake, duck, version):
    by_bucket = [TransformClause(("id",), "bucket[4]")]
    lake.create(ids(1, 2), partitioned_by=by_bucket, properties={"format-version": version})
    lake.theirs().append(ids(3, 4))
    lake.append(ids(5))
    lake.theirs().delete(EqualTo("id", 1))
    with lake.theirs().update_spec() as update:
        update.remove_field("id_bucket")
        update.add_field("id", BucketTransform(2), "halves")
    lake.append(ids(6, 7))
    assert_read_back(lake, duck, ids(2, 3, 4, 5, 6, 7))
    assert lake.theirs().scan(EqualTo("id", 6)).to_arrow().num_rows == 1
    assert lake.theirs().current_snapshot().summary["total-records"] == "6"


def test_missing_types_are_widened_without_loss(lake):
    data = pa.table(
        {
            "tiny": pa.array([-128], pa.int8()),
            "unsigned": pa.array([2**32 - 1], pa.uint32()),
            "big": pa.array([2**64 - 1], pa.uint64()),
            "json": pa.array(['{"a": 1}'], pa.json_()),
            "view": pa.array(["text"], pa.string_view()),
            "coded": pa.array(["text"]).dictionary_encode(),
            "vector": pa.array([[1, 2]], pa.list_(pa.float32(), 2)),
            "nothing": pa.nulls(1),
        }
    )
    lake.create(data)
    stored = [str(field.field_type) for field in lake.theirs().schema().fields]
    assert stored == ["int", "long", "decimal(20, 0)", *["string"] * 3, "list<float>", "int"]
    assert lake.theirs().scan().to_arrow().to_pylist() == data.to_pylist()


def test_nanoseconds_choose_version_3(lake, duck):
    data = pa.table({"ns": pa.array([-1, 10**18 + 1], pa.timestamp("ns"))})
    lake.create(data, partitioned_by=[TransformClause(("ns",), "hour")])
    assert lake.metadata().format_version == 3
    query = f"SELECT epoch_ns(ns) FROM {lake.duck_scan()} ORDER BY 1"
    assert duck.sql(query).fetchall() == [(-1,), (10**18 + 1,)]


@pytest.mark.parametrize("type", [types.GEOMETRY, types.GEOGRAPHY], ids=str)
def test_spatial_columns_are_annotated(lake, duck, type):
    point = struct.pack("<BIdd", 1, 1, 3.0, 4.0)
    column = pa.ExtensionArray.from_storage(result_type(type), pa.array([point, None]))
    lake.create(pa.table({"shape": column}))
    [path] = lake.folder.rglob("*.parquet")
    assert pq.read_metadata(path).schema.column(0).logical_type.type == str(type)
    source = lake.duck_scan() if type == types.GEOMETRY else f"'{path}'"
    assert duck.sql(f"SELECT shape::VARCHAR FROM {source}").fetchall() == [
        ("POINT (3 4)",),
        (None,),
    ]


def test_defaults_and_comments(lake):
    default = Literal(Decimal("1.50"), types.decimal(5, 2))
    columns = [
        ColumnDefinition("price", default.type, False, default, "in euros"),
        ColumnDefinition("note", types.VARCHAR),
    ]
    with lake.begin() as transaction:
        transaction.create_table(T, TableDefinition(columns))
    assert write_defaults(lake.catalog.load_table(T)) == [default, Literal(None, types.VARCHAR)]
    price = lake.theirs().schema().find_field("price")
    assert (price.write_default, price.required, price.doc) == (default.value, True, "in euros")
    assert lake.theirs().format_version == 3


REQUIRED = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        ("inner", pa.struct([pa.field("name", pa.string(), nullable=False)])),
        ("items", pa.list_(pa.field("element", pa.int64(), nullable=False))),
        ("code", pa.binary(2)),
    ]
)
GOOD = {"id": 1, "inner": {"name": "a"}, "items": [1], "code": b"ab"}


def test_required_fields_may_lie_under_null_parents(lake):
    lake.pyiceberg.create_namespace("default")
    lake.pyiceberg.create_table("default.t", REQUIRED)
    rows = [GOOD, {"id": 2, "inner": None, "items": None, "code": None}]
    lake.append(pa.Table.from_pylist([GOOD, *rows]).slice(1))
    assert lake.theirs().scan().to_arrow().to_pylist() == rows
    name = lake.theirs().schema().find_field("inner.name").field_id
    [file] = lake.data_files()
    assert (file.null_value_counts[name], file.lower_bounds[name]) == (1, b"a")


@pytest.mark.parametrize(
    ("change", "error", "column"),
    [
        ({"id": None}, errors.IntegrityError, '"id"'),
        ({"inner": {"name": None}}, errors.IntegrityError, '"inner.name"'),
        ({"items": [1, None]}, errors.IntegrityError, '"items.element"'),
        ({"code": b"abc"}, errors.DataError, '"code"'),
    ],
)
def test_values_that_do_not_fit(lake, change, error, column):
    lake.pyiceberg.create_namespace("default")
    lake.pyiceberg.create_table("default.t", REQUIRED)
    before = lake.files()
    with pytest.raises(error, match=column):
        lake.append(pa.Table.from_pylist([GOOD, GOOD | change]))
    assert lake.files() == before


def test_a_decimal_with_too_many_digits_is_not_cut_down(lake):
    invalid = pa.array([Decimal(2**40)], pa.decimal128(20, 0)).view(pa.decimal128(5, 0))
    with pytest.raises(errors.DataError, match="precision"):
        lake.create(pa.table({"d": invalid}))


def by(column, transform="identity", alias=None):
    return TransformClause((column,), transform, alias)


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        ({"partitioned_by": [by("clok")]}, 'Did you mean "clock"'),
        ({"partitioned_by": [by("s", "day")]}, "day does not apply to VARCHAR"),
        ({"partitioned_by": [by("day", "hour")]}, "hour does not apply to DATE"),
        ({"partitioned_by": [by("i", "bucket[0]")]}, "not a valid transform"),
        ({"partitioned_by": [by("i"), by("I")]}, "twice"),
        ({"partitioned_by": [by("ts", "day", "day")]}, "taken"),
        ({"properties": {"format-version": "5"}}, "only 1 to 4"),
        ({"properties": {"encryption.key-id": "k"}}, "encrypted"),
        ({"properties": {"write.format.default": "orc"}}, "orc"),
        ({"properties": {"write.target-file-size-bytes": "1GB"}}, "whole number"),
        ({"properties": {"write.parquet.compression-codec": "lzo"}}, "one of zstd"),
        ({"properties": {"write.parquet.compression-level": "99"}}, "at most 22"),
        ({"properties": {"write.metadata.metrics.default": "some"}}, "truncate"),
        ({"properties": {"write.metadata.compression-codec": "xz"}}, "none or gzip"),
    ],
)
def test_bad_clauses(lake, clauses, message):
    with pytest.raises(errors.Error, match=message), lake.begin() as transaction:
        transaction.create_table(T, definition_of(FLAT, **clauses), FLAT.to_batches())
    assert not lake.files()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([("a", types.INTEGER), ("A", types.INTEGER)], "more than one"),
        ([("span", types.list_of(types.INTERVAL))], "span.*INTERVAL"),
        ([("ns", types.TIMESTAMP_NS)], "needs format-version 3"),
        ([("d", types.DOUBLE, True, Literal(float("nan"), types.DOUBLE))], "DEFAULT"),
        ([("d", types.DATE, True, Literal(10**7, types.DATE))], "DEFAULT"),
        ([], "at least one column"),
    ],
)
def test_bad_columns(lake, columns, message):
    definition = TableDefinition(
        [ColumnDefinition(*column) for column in columns], properties={"format-version": "2"}
    )
    with pytest.raises(errors.Error, match=message):
        lake.begin().create_table(T, definition)
