"""Columns are found by field id, at every depth and on every read path."""

import datetime as dt
import uuid
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.orc
import pytest

import nunatak
from support.handmade import (
    Handmade,
    column,
    identity,
    list_of,
    map_of,
    rows_of,
    stored,
    struct_of,
    tuples,
)

UUID = uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")


def add_as(format, table, rows, **entry):
    if format == "parquet":
        return table.add(rows, **entry)
    if format == "streamed":  # a name that the native reader refuses
        return table.add(rows, f"{uuid.uuid4()}#1", **entry)
    path = table.folder / f"{uuid.uuid4()}.orc"
    pyarrow.orc.write_table(rows, path)
    return table.list_file(path, record_count=rows.num_rows, **entry)


formats = pytest.mark.parametrize("format", ["parquet", "streamed", "orc"])


@formats
def test_swapped_names_and_a_column_added_again(tmp_path, format):
    table = Handmade(
        tmp_path, column(2, "a", "long"), column(1, "b", "long"), column(4, "c", "long")
    )
    add_as(format, table, rows_of(a=(1, [10]), b=(2, [20]), c=(3, [30])))
    add_as(format, table, rows_of(c=(4, [41]), a=(2, [21]), b=(1, [11])))
    assert table.query("SELECT * FROM t ORDER BY a") == [(20, 10, None), (21, 11, 41)]
    assert table.query("SELECT b FROM t WHERE a = 20") == [(10,)]
    assert table.query("SELECT count(*) FROM t WHERE c IS NULL") == [(1,)]
    assert table.query("SELECT 7 FROM t") == [(7,), (7,)]


@formats
def test_promotions(tmp_path, format):
    types = ["long", "double", "decimal(25,2)", "timestamp", "timestamp_ns", "string"]
    table = Handmade(tmp_path, *(column(i, f"c{i}", type) for i, type in enumerate(types, 1)))
    old = rows_of(
        c1=(1, pa.array([-7], pa.int32())),
        c2=(2, pa.array([0.5], pa.float32())),
        c3=(3, [Decimal("1.25")]),
        c4=(4, [dt.date(1969, 12, 31)]),
        c5=(5, [dt.date(2020, 1, 2)]),
    )
    add_as(format, table, old)
    assert table.query("SELECT * FROM t WHERE c1 < 0 AND c3 = 1.25") == [
        (-7, 0.5, Decimal("1.25"), dt.datetime(1969, 12, 31), dt.datetime(2020, 1, 2), None)
    ]


def test_a_date_that_nanoseconds_cannot_hold_is_an_error(tmp_path):
    table = Handmade(tmp_path, column(1, "a", "timestamp_ns"))
    path = table.add(rows_of(a=(1, [dt.date(9999, 1, 1)])))
    with pytest.raises(nunatak.CorruptFileError, match=f"{path}.*out of bounds"):
        table.query("SELECT a FROM t")


@formats
def test_evolution_inside_structs_lists_and_maps(tmp_path, format):
    def now(id):
        return struct_of(
            column(id + 1, "x", "string"),
            column(id, "y", "long"),
            column(id + 3, "z", "int", initial_default=9),
        )

    def then(id):
        names = {"x": pa.int32(), "y": pa.string(), "z": pa.int32()}
        return pa.struct([stored(id + i, *pair) for i, pair in enumerate(names.items())])

    table = Handmade(
        tmp_path,
        column(1, "s", now(10)),
        column(2, "l", list_of(4, list_of(5, now(20)))),
        column(3, "m", map_of(6, "long", 7, now(30))),
    )
    old, new = {"x": 1, "y": "a", "z": 2}, {"x": "a", "y": 1, "z": 9}
    lists = pa.list_(stored(4, "element", pa.list_(stored(5, "element", then(20)))))
    maps = pa.map_(stored(6, "key", pa.int32(), False), stored(7, "value", then(30)))
    rows = rows_of(
        s=(1, pa.array([old, None], then(10))),
        l=(2, pa.array([[[old, None], None, []], None], lists)),
        m=(3, pa.array([None, [(1, old), (2, None)]], maps)),
    )
    add_as(format, table, rows)
    assert table.query("SELECT * FROM t ORDER BY _pos") == [
        (new, [[new, None], None, []], None),
        (None, None, [(1, new), (2, None)]),
    ]
    assert table.query("SELECT s.z FROM t ORDER BY _pos") == [(9,), (None,)]


@formats
def test_partition_value_then_name_mapping_then_default(tmp_path, format):
    table = Handmade(
        tmp_path,
        column(1, "part", "string", initial_default="default"),
        column(2, "renamed", struct_of(column(5, "inner", "long"), column(6, "region", "int"))),
        column(3, "fresh", "long", initial_default=3),
        partition_by=[identity(1, "part"), identity(6, "region")],
        name_mapping=[
            {"field-id": 1, "names": ["part"]},
            {"field-id": 2, "names": ["a.b"], "fields": [{"field-id": 5, "names": ["old"]}]},
        ],
    )
    for number, part in enumerate(["p", None]):
        rows = pa.table({"part": ["stored"], "a.b": [{"old": number}], "fresh": [99]})
        add_as(format, table, rows, partition=(part, 10 + number))
    add_as(format, table, pa.table({"a.b": [{"old": 2}]}))
    assert table.query("SELECT * FROM t ORDER BY renamed.inner") == [
        ("p", {"inner": 0, "region": 10}, 3),
        (None, {"inner": 1, "region": 11}, 3),
        ("default", {"inner": 2, "region": None}, 3),
    ]


def test_names_are_not_guessed_at(tmp_path):
    table = Handmade(tmp_path, column(1, "a", "long"))
    path = table.add(pa.table({"a": [1]}))
    with pytest.raises(nunatak.NotSupportedError, match=f"{path}.*no name mapping"):
        table.query("SELECT a FROM t")


def test_a_type_that_cannot_be_promoted_is_refused(tmp_path):
    table = Handmade(tmp_path, column(1, "a", "long"))
    path = table.add(rows_of(a=(1, ["1"])))
    with pytest.raises(nunatak.CorruptFileError, match=f'{path}.*"a" as string, not as BIGINT'):
        table.query("SELECT a FROM t")


EVERY_TYPE = [
    ("boolean", True, pa.bool_()),
    ("int", -5, pa.int8()),
    ("long", 2**32 - 1, pa.uint32()),
    ("decimal(9,2)", Decimal("-1.25"), pa.decimal32(9, 2)),
    ("decimal(38,0)", Decimal(10**37), pa.decimal128(38, 0)),
    ("date", dt.date(9999, 12, 31), pa.date32()),
    ("time", dt.time(1, 2, 3, 4), pa.time64("us")),
    ("time", dt.time(1, 2, 3), pa.time32("ms")),
    ("timestamp", dt.datetime(9999, 12, 31), pa.timestamp("ms")),
    ("timestamp", dt.datetime(1, 1, 1), pa.timestamp("us", "UTC")),
    ("timestamptz", dt.datetime(2020, 1, 1, tzinfo=dt.UTC), pa.timestamp("us", "Asia/Tokyo")),
    ("timestamptz", dt.datetime(2020, 1, 1, tzinfo=dt.UTC), pa.timestamp("us")),
    ("timestamptz_ns", dt.datetime(2020, 1, 1, tzinfo=dt.UTC), pa.timestamp("ns", "UTC")),
    ("string", "é", pa.dictionary(pa.int8(), pa.string())),
    ("string", "é", pa.large_string()),
    ("string", "é", pa.binary()),
    ("string", "{}", pa.json_()),
    ("uuid", UUID, pa.uuid()),
    ("fixed[2]", b"ab", pa.binary(2)),
    ("binary", b"\xff", pa.binary()),
    ("geometry", b"\x01\x01\x00\x00\x00" + bytes(16), pa.binary()),
    ("unknown", None, pa.null()),
    ("int", None, pa.null()),
    (list_of(2, "float"), [1.0, 2.0], pa.list_(stored(2, "element", pa.float32()), 2)),
]


@pytest.mark.parametrize("name", ["", "streamed#1"])
@pytest.mark.parametrize(("type", "value", "arrow"), EVERY_TYPE, ids=str)
def test_every_type_however_arrow_spelt_it(tmp_path, type, value, arrow, name):
    table = Handmade(tmp_path, column(1, "a", type))
    table.add(rows_of(a=(1, pa.array([value, None], arrow))), name, {"store_schema": True})
    assert table.query("SELECT a FROM t ORDER BY _pos") == [(value,), (None,)]


@pytest.mark.parametrize("name", ["", "streamed#1"])
def test_int96_reaches_the_year_9999(tmp_path, name):
    table = Handmade(tmp_path, column(1, "a", "timestamptz"))
    moment = dt.datetime(9999, 12, 31, 1, 2, 3, 4, dt.UTC)
    table.add(rows_of(a=(1, [moment])), name, {"use_deprecated_int96_timestamps": True})
    assert table.query("SELECT a FROM t") == [(moment,)]


@formats
def test_nanoseconds_under_microseconds_round_down(tmp_path, format):
    table = Handmade(tmp_path, column(1, "a", "timestamp"))
    add_as(format, table, rows_of(a=(1, pa.array([-2_000_000_001, None], pa.timestamp("ns")))))
    expected = dt.datetime(1969, 12, 31, 23, 59, 57, 999_999)
    assert table.query("SELECT a FROM t ORDER BY a") == [(expected,), (None,)]


@formats
def test_variants_read_as_json_at_any_depth(tmp_path, format):
    table = Handmade(tmp_path, column(1, "v", "variant"), column(2, "l", list_of(3, "variant")))
    plain = {"metadata": b"\x01\x00\x00", "value": b"\x0c\x07"}
    shredded = {"metadata": b"\x01\x00\x00", "typed_value": {"a": {"typed_value": "x"}}}
    add_as(format, table, rows_of(v=(1, [shredded, None]), l=(2, [[plain, None], None])))
    assert table.query("SELECT * FROM t ORDER BY _pos") == [
        ('{"a":"x"}', ["7", None]),
        (None, None),
    ]


def test_avro_data(tmp_path):
    def field(id, name, type):
        return {"name": name, "field-id": id, "type": ["null", type]}

    def record(name, *fields):
        return {"type": "record", "name": name, "fields": list(fields)}

    pair = record("kv", {"name": "key", "field-id": 8, "type": "int"}, field(9, "value", "string"))
    decimal = {"logicalType": "decimal", "precision": 9, "scale": 2}
    avro = record(
        "row",
        field(1, "day", {"type": "int", "logicalType": "date"}),
        field(2, "moment", {"type": "long", "logicalType": "timestamp-micros"}),
        field(3, "price", {"type": "fixed", "name": "d", "size": 4, **decimal}),
        field(4, "id", {"type": "fixed", "name": "u", "size": 16, "logicalType": "uuid"}),
        field(5, "by_int", {"type": "array", "logicalType": "map", "items": pair}),
        field(6, "by_text", {"type": "map", "key-id": 10, "value-id": 11, "values": "int"}),
        field(
            7, "l", {"type": "array", "element-id": 12, "items": record("e", field(13, "o", "int"))}
        ),
    )
    row = {
        "day": 3_000_000,
        "moment": -1,
        "price": Decimal("-1.25"),
        "id": UUID.bytes,
        "by_int": [{"key": 1, "value": None}],
        "by_text": {"k": 2},
        "l": [{"o": 3}],
    }
    table = Handmade(
        tmp_path,
        column(1, "d", "date"),
        column(2, "moment", "timestamp"),
        column(3, "price", "decimal(12,2)"),
        column(4, "id", "uuid"),
        column(5, "by_int", map_of(8, "int", 9, "string")),
        column(6, "by_text", map_of(10, "string", 11, "long")),
        column(7, "l", list_of(12, struct_of(column(13, "n", "long")))),
    )
    with open(tmp_path / "rows.avro", "wb") as file:
        fastavro.writer(file, avro, [row, dict.fromkeys(row)], codec="deflate")
    table.list_file(tmp_path / "rows.avro", record_count=2)
    moment = dt.datetime(1969, 12, 31, 23, 59, 59, 999_999)
    assert table.query("SELECT * REPLACE (year(d) AS d) FROM t ORDER BY _pos") == [
        (10183, moment, Decimal("-1.25"), UUID, [(1, None)], [("k", 2)], [{"n": 3}]),
        (None,) * 7,
    ]
    assert table.query("SELECT 1 FROM t") == [(1,), (1,)]


@formats
def test_metadata_columns(tmp_path, format):
    table = Handmade(tmp_path, column(1, "a", "long"), partition_by=[identity(1, "a")])
    first = add_as(format, table, rows_of(a=(1, [1, 1])), partition=(1,), sequence_number=5)
    second = add_as(format, table, rows_of(a=(1, [2])), sequence_number=6)
    rewritten = rows_of(
        a=(1, [3, 4]),
        _row_id=(2147483540, [7, None]),
        _last_updated_sequence_number=(2147483539, [None, 2]),
    )
    third = add_as(format, table, rewritten, sequence_number=8)
    columns = "_file, _pos, _spec_id, _partition, _row_id, _last_updated_sequence_number"
    with table.connect(first_row_id=100) as con:
        assert tuples(con.sql(f"SELECT {columns} FROM t ORDER BY a, _pos")) == [
            (str(first), 0, 1, {"a": 1}, 100, 5),
            (str(first), 1, 1, {"a": 1}, 101, 5),
            (str(second), 0, 0, {"a": None}, 102, 6),
            (str(third), 0, 0, {"a": None}, 7, 8),
            (str(third), 1, 0, {"a": None}, 104, 2),
        ]
        found = con.sql("SELECT a FROM t WHERE _file = ? AND _pos = 1", [str(third)])
        assert tuples(found) == [(4,)]


def test_tables_that_pyiceberg_evolved(tmp_path):
    from pyiceberg.catalog.sql import SqlCatalog
    from pyiceberg.types import LongType, StringType

    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/c.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("n")
    before = pa.table({"id": pa.array([1], pa.int32()), "p": ["x"], "s": [[{"u": 1, "v": "a"}]]})
    table = catalog.create_table("n.t", before.schema)
    table.append(before)
    with table.update_schema() as update:
        update.update_column("id", LongType())
        update.rename_column("s.element.u", "w")
        update.delete_column("s.element.v")
    with table.update_schema() as update:
        update.add_column(("s", "v"), StringType())
    with table.update_spec() as update:
        update.add_identity("p")
    table.append(pa.table({"id": [2**40], "p": ["a b/[%*"], "s": [[{"w": 2, "v": "b"}]]}))
    with nunatak.connect() as con:
        con.register_iceberg("t", table.metadata_location)
        assert tuples(con.sql("SELECT * FROM t ORDER BY id")) == [
            (1, "x", [{"w": 1, "v": None}]),
            (2**40, "a b/[%*", [{"w": 2, "v": "b"}]),
        ]
    catalog.close()
