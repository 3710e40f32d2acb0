"""CAST and TRY_CAST give DuckDB's values and errors."""

import itertools

import pytest

from nunatak_sql.functions.coercion import cast
from support.expressions import check, type_named

NUMBERS = [
    "BOOLEAN",
    "TINYINT",
    "INTEGER",
    "UBIGINT",
    "FLOAT",
    "DOUBLE",
    "DECIMAL(7,2)",
    "DECIMAL(18,3)",
]
MOMENTS = ["DATE", "TIMESTAMP", "TIMESTAMPTZ"]
STRUCT, MAP = "STRUCT(a INTEGER, b VARCHAR)", "MAP(VARCHAR, INTEGER)"
OTHERS = ["DECIMAL(3,3)", "HUGEINT", "BLOB", "UUID", "TIME", "TIMESTAMP_NS", "INTERVAL", "JSON"]
NESTED = ["INTEGER[]", "VARCHAR[]", STRUCT, MAP]
NUMBER_TEXTS = (
    "|1|-7| 42 |+3|2.5|-2.5|.5|1.|1.005|1e2|1e-2|1_000|0x1F|300|99999999999|1e400|nan|-Inf|"
    "abc|1 2|٣|true|Y|no"
)
MOMENT_TEXTS = (
    "|2024-02-29|2023-02-29|2024-2-3| 2024/02/03|2024-02-03T04:05:06|2024-02-03 04:05|"
    "2024-02-03 04:05:06.1234567|2024-02-03 04:05:06Z|2024-02-03 23:05:06-02:30|0044-03-15 (BC)|"
    "2024-02-03 04:05:06 UTC|2024-02-03 24:00:00|12345-01-01|epoch|20240203|noon"
)
TEXTS = {
    **dict.fromkeys(NUMBERS, NUMBER_TEXTS),
    **dict.fromkeys(MOMENTS, MOMENT_TEXTS),
    "TIME": "04:05|4:05:06.5|23:59:59.9999999|25:00:00|04:61:00|2024-02-03 04:05:06|04:05:06+02|x",
    "INTERVAL": "|1 day|2 Years -3 mons|1.5 hours|1.5 years|1.55 months|1.5 weeks|3 days ago|10|"
    "1d 2h|-01:02:03.5|1 day 100:00:00|1 fortnight|99999999999 days",
    "UUID": "F81D4FAE7DEC11D0A76500A0C91E6BF6|{f81d4fae-7dec-11d0-a765-00a0c91e6bf6}|f81d|",
    "BLOB": "|abc|\\x00\\xfF|\\x0|é",
    "JSON": '1|{"a": [1]}|{a}|',
    "INTEGER[]": "[]|[1,2]| [ 1 , NULL ] |['3']|[1|1|[x]",
    "VARCHAR[]": "[a, 'b, c', \"d\", null, 'null', [x, y]]|['it\\'s']",
    STRUCT: "{a: 1, b: x}|{'b': 'y:z'}|{}|[1]",
    MAP: "{}|{a=1, b=NULL}",
}


def check_cast(spec, target, zone="UTC"):
    type = type_named(target)
    check(f"CAST(a AS {target})", lambda a: cast(a, type), spec, zone=zone)
    check(f"TRY_CAST(a AS {target})", lambda a: cast(a, type, lenient=True), spec, zone=zone)


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(NUMBERS, 2)))
def test_between_numbers(source, target):
    check_cast(source, target)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris"])
@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(MOMENTS, 2)))
def test_between_moments(source, target, zone):
    check_cast("DATE:1969-12-31|2024-03-31" if source == "DATE" else source, target, zone)


@pytest.mark.parametrize("source", NUMBERS + MOMENTS + OTHERS + NESTED)
def test_to_text(source):
    check_cast(source, "VARCHAR", "America/St_Johns")


@pytest.mark.parametrize("target", TEXTS)
def test_from_text(target):
    check_cast(f"VARCHAR:{TEXTS[target]}", target)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("TIMESTAMP", "TIME"),
        ("DATE:2020-01-01|5000000-01-01", "TIMESTAMP"),
        ("TIMESTAMP", "TIMESTAMP_NS"),
        ("TIMESTAMP_NS", "TIMESTAMP"),
        ("TIMESTAMP_NS", "DATE"),
        ("DATE:0044-03-15 (BC)|12345-01-01", "VARCHAR"),
        ("DECIMAL(38,2)", "DECIMAL(38,10)"),
        ("INTEGER[]", "DOUBLE[]"),
        ("INTEGER[]", "FLOAT[3]"),
        ("VARCHAR[]", "INTEGER[]"),
        (STRUCT, "STRUCT(b VARCHAR, a DOUBLE, c DATE)"),
        (MAP, "MAP(VARCHAR, VARCHAR)"),
        ("UUID", "BLOB"),
        ("JSON", "INTEGER"),
        ("JSON:[1, 2]|[]|null", "INTEGER[]"),
        *((source, "JSON") for source in ("INTEGER", "DATE", "BOOLEAN", *NESTED)),
    ],
)
def test_other(source, target):
    check_cast(source, target)
