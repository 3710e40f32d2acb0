import json
import random
import struct
from pathlib import Path

import duckdb
import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nunatak
from nunatak.scan.variants.assembly import read_variants
from nunatak.variants.arrays import to_json
from nunatak_sql.functions.variant_values import MAX_DEPTH, decode
from support.handmade import Handmade, column, tuples
from support.rest_server import RestServer

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
NO_KEYS = b"\x01\x00\x00"
KEYS_A_B = b"\x01\x02\x00\x01\x02ab"
ONE = b"\x0c\x01"
OBJECT_B = b"\x02\x01\x01\x00\x02" + ONE  # {"b": 1}

VALUES = [
    "true",
    "-5::TINYINT",
    "300::SMALLINT",
    "70000",
    "-9223372036854775807",
    "1.5::FLOAT",
    "-10.11::FLOAT",
    "1e300",
    "1e-7::DOUBLE",
    "1.5e-5::DOUBLE",
    "1e17::DOUBLE",
    "'nan'::DOUBLE",
    "'-inf'::DOUBLE",
    "3.140::DECIMAL(5,3)",
    "-123456789012.345::DECIMAL(18,3)",
    "12345678901234567890123456789012345.678::DECIMAL(38,3)",
    "'short \"é\"'",
    "repeat('long', 100) || chr(10)",
    "'\\x0A\\x5Cab'::BLOB",
    "DATE '1957-11-07'",
    "DATE '12000-02-29'",
    "DATE '0001-01-01' - 400",
    "TIME '12:33:54.1'",
    "TIMESTAMP '1969-12-31 23:59:59.999999'",
    "TIMESTAMPTZ '2024-11-07 12:33:54.12+00'",
    "TIMESTAMP_NS '2024-11-07 12:33:54.123456789'",
    "'f79c3e09-677c-4bbd-a479-3f349cb785e7'::UUID",
    "[1, NULL, 3]",
    "range(300)",
    "{'a': [{'b': 1}, {'b': NULL}], 'c': {'d': 'x'}}",
]


def variants_to_json(stored):
    return to_json(read_variants(stored, "v"))


def variant_to_json(metadata, value):
    return variants_to_json(pa.array([{"metadata": metadata, "value": value}]))


def written_by_duckdb(path, expressions):
    """The variants in DuckDB's file, which shreds them as it sees fit, and its JSON for them."""
    with duckdb.connect() as duck:
        duck.execute("SET TimeZone = 'UTC'; CREATE TABLE t (v VARIANT)")
        for expression in expressions:
            duck.execute(f"INSERT INTO t SELECT ({expression})::VARIANT")
        duck.execute(f"COPY t TO '{path}'")
        expected = [text for (text,) in duck.sql("SELECT v::JSON FROM t").fetchall()]
    return pq.read_table(path)["v"].combine_chunks(), expected


@pytest.mark.parametrize(
    "expressions", [VALUES, *([value] for value in VALUES)], ids=lambda e: e[0]
)
def test_json_is_spelt_as_duckdb_spells_it(tmp_path, expressions):
    variants, expected = written_by_duckdb(tmp_path / "v.parquet", expressions)
    assert variants_to_json(variants).to_pylist() == expected


def test_a_partly_shredded_object_is_the_union_of_its_parts():
    def row(value, typed):
        return {"metadata": KEYS_A_B, "value": value, "typed_value": typed}

    def a(value, typed):
        return {"a": {"value": value, "typed_value": typed}}

    rows = [
        row(OBJECT_B, a(None, "x")),
        row(None, a(ONE, None)),
        row(None, a(b"\x00", None)),
        row(None, a(None, None)),
        row(ONE, None),
        row(None, None),
        None,
    ]
    assert variants_to_json(pa.array(rows)).to_pylist() == [
        *('{"a":"x","b":1}', '{"a":1}', '{"a":null}', "{}", "1", "null", None)
    ]


@pytest.mark.parametrize(
    ("value", "typed", "cause"),
    [
        (ONE, 5, "two values"),
        (ONE, {"a": {"typed_value": 1}}, "both an object and not"),
        (None, [1], "bare"),
        (None, pa.scalar(1, pa.uint32()), "cannot be shredded as"),
        (b"", None, "cut off"),
        (None, {"a": {"value": b"\x10"}, "b": {"typed_value": 1}}, "cut off"),
    ],
)
def test_contradictory_shredding_is_refused(value, typed, cause):
    with pytest.raises(ValueError, match=f'column "v".*{cause}'):
        variants_to_json(pa.array([{"metadata": NO_KEYS, "value": value, "typed_value": typed}]))


def test_excess_depth_is_refused():
    value = ONE
    for _ in range(MAX_DEPTH + 1):
        value = b"\x07\x01" + struct.pack("<HH", 0, len(value)) + value
    with pytest.raises(ValueError, match="nested more than"):
        variant_to_json(NO_KEYS, value)


def test_shared_offsets_cannot_multiply_the_work():
    value = ONE
    for _ in range(100):
        value = b"\x07\x02" + struct.pack("<HHH", 0, 0, len(value)) + value
    with pytest.raises(ValueError, match="overlap"):
        variant_to_json(NO_KEYS, value)


def test_damaged_bytes_give_a_variant_or_an_error(tmp_path):
    variants, _ = written_by_duckdb(tmp_path / "v.parquet", VALUES)
    values = [row["value"] for row in variants.to_pylist() if row["value"]]
    rng = random.Random(1)

    def damaged(*choices):
        data = bytearray(rng.choice(choices))
        for _ in range(rng.choice([0, 0, 1, 2])):
            data[rng.randrange(min(len(data), 24))] = rng.choice([0, 1, 2, rng.randrange(256)])
        return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)

    decoded = 0
    for _ in range(1_000):
        field = {"typed_value": [{"value": damaged(OBJECT_B, rng.choice(values))}]}
        row = {"metadata": damaged(KEYS_A_B), "value": damaged(OBJECT_B)}
        stored = pa.array([{**row, "typed_value": {rng.choice("abc"): field}}])
        try:
            variant = read_variants(stored, "v")
        except ValueError as error:
            assert 'column "v"' in str(error)
        else:
            assert (
                json.loads(to_json(variant)[0].as_py()).keys() == decode(variant[0].as_py()).keys()
            )
            decoded += 1
    assert 50 < decoded < 950


def test_a_table_of_duckdbs_files(tmp_path):
    table = Handmade(
        tmp_path, column(1, "v", "variant"), name_mapping=[{"field-id": 1, "names": ["v"]}]
    )
    documents = [
        "{'a': 1, 'b': {'c': 'x'}}",
        "{'b': {'c': 2, 'd': [3]}, 'a': 'y'}",
        "{'b': 4}",
        "5",
    ]
    with duckdb.connect() as duck:
        for number in range(len(documents)):
            path = tmp_path / f"{number}.parquet"
            written_by_duckdb(path, [documents[number]] * 5 + documents)
            table.list_file(path, record_count=9)
        duck.execute(f"CREATE VIEW t AS FROM '{tmp_path}/*.parquet'")
        query = "SELECT v.a::VARCHAR, v.b.c::VARCHAR, v.b.d[1]::INT FROM t ORDER BY ALL"
        assert table.query(query) == duck.sql(query).fetchall()


def test_a_table_that_duckdb_writes_and_both_change(tmp_path, duck_iceberg):
    document = "{'a': i::INT, 'b': {'c': 'x' || i, 'd': DATE '2020-01-01' + i::INT}}::VARIANT"
    with RestServer(tmp_path) as server, nunatak.connect(server.url) as con:
        con.sql("CREATE SCHEMA db; CREATE TABLE db.t (id BIGINT, v VARIANT)")
        con.sql(f"INSERT INTO db.t SELECT i, {document} FROM range(200) r(i)")
        duck_iceberg.execute(f"""
            ATTACH '' AS w (TYPE iceberg, ENDPOINT '{server.url}', AUTHORIZATION_TYPE 'none');
            INSERT INTO w.db.t SELECT i, {document} FROM range(200, 400) r(i)
        """)
        for condition in (
            "v.a::INT = 7",
            "v.a > 395",
            "v.b.c = 'x300'",
            "v.b.d::DATE < '2020-01-03'",
        ):
            query = f"SELECT id, variant_typeof(v.b.d) FROM {{}} WHERE {condition} ORDER BY id"
            expected = duck_iceberg.sql(query.format("w.db.t")).fetchall()
            assert expected
            assert tuples(con.sql(query.format("db.t"))) == expected


def test_avro(tmp_path):
    parts = [{"name": name, "type": "bytes"} for name in ("metadata", "value")]
    variant = {"type": "record", "name": "v", "logicalType": "variant", "fields": parts}
    fields = [{"name": "v", "field-id": 1, "type": ["null", variant]}]
    rows = [{"v": {"metadata": KEYS_A_B, "value": OBJECT_B}}, {"v": None}]
    with open(tmp_path / "rows.avro", "wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, rows)
    table = Handmade(tmp_path, column(1, "v", "variant"))
    table.list_file(tmp_path / "rows.avro", record_count=2)
    assert table.query("SELECT v, v.b::INT FROM t ORDER BY _pos") == [('{"b":1}', 1), (None, None)]


@pytest.mark.skipif(not CORPUS.exists(), reason="the corpus of other writers' tables is absent")
def test_other_writers_variants(con):
    cases = json.loads((CORPUS / "cases.json").read_text())
    [case] = [case for case in cases if "type-variant" in case["features"]]
    folder = CORPUS / "tables" / case["name"]
    con.register_iceberg("t", str(folder / case["metadata"]), moved_to=str(folder))
    for check in case["checks"]:
        rows = con.sql(check["sql"]).to_pylist()
        found = [[json.loads(v) if name == "v" else v for name, v in row.items()] for row in rows]
        assert found == check["rows"]
