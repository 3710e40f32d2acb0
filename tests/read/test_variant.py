import json
import random
import struct
from contextlib import suppress

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nunatak.scan.variant import MAX_DEPTH, VariantError, variant_to_json, variants_to_json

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
    ("typed", "cause"),
    [(5, "two values"), ({"a": {"typed_value": 1}}, "both an object and not"), ([1], "bare")],
)
def test_contradictory_shredding_is_refused(typed, cause):
    with pytest.raises(VariantError, match=cause):
        variants_to_json(pa.array([{"metadata": NO_KEYS, "value": ONE, "typed_value": typed}]))


def test_excess_depth_is_refused():
    value = ONE
    for _ in range(MAX_DEPTH + 1):
        value = b"\x07\x01" + struct.pack("<HH", 0, len(value)) + value
    with pytest.raises(VariantError, match="nested more than"):
        variant_to_json(NO_KEYS, value)


def test_shared_offsets_cannot_multiply_the_work():
    value = ONE
    for _ in range(100):
        value = b"\x07\x02" + struct.pack("<HHH", 0, 0, len(value)) + value
    with pytest.raises(VariantError, match="overlap"):
        variant_to_json(NO_KEYS, value)


def test_damaged_bytes_give_json_or_a_variant_error(tmp_path):
    variants, _ = written_by_duckdb(tmp_path / "v.parquet", VALUES)
    samples = [(row["metadata"], row["value"]) for row in variants.to_pylist() if row["value"]]
    rng = random.Random(1)
    decoded = 0
    for _ in range(20_000):
        parts = [bytearray(part) for part in rng.choice(samples)]
        victim = parts[rng.random() < 0.8]
        for _ in range(rng.randint(1, 3)):
            victim[rng.randrange(min(len(victim), 24))] = rng.randrange(256)
        if rng.random() < 0.2:
            del victim[rng.randrange(len(victim)) :]
        with suppress(VariantError):
            json.loads(variant_to_json(*map(bytes, parts)))
            decoded += 1
    assert 1_000 < decoded < 19_000
