"""Casts to and from text over whole columns, against DuckDB."""

import random

import pyarrow as pa
import pytest

NUMBERS = "0|-0|7|-128|127.5|300|12.345|-0.005| 42 |1e3|25E-2|99999.995|9223372036854775807|nan|x|"
MOMENTS = (
    "2024-02-29|0000-01-01|2024-10-27 02:30:00|2024-03-31T02:30:00.25|2024-01-01 23:59|"
    "2024-01-01T23:00:00Z|2024-01-01 10:00:00.123456-03:30|2024-1-2|1500-01-01 00:00:00+02|n/a"
)
TEXTS = {
    **dict.fromkeys(("TINYINT", "UINTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE"), NUMBERS),
    **dict.fromkeys(("DECIMAL(7,2)", "DECIMAL(38,20)"), NUMBERS),
    **dict.fromkeys(("DATE", "TIMESTAMP", "TIMESTAMPTZ"), MOMENTS),
    "DECIMAL(3,3)": "0|0.5|-0.9994|0.9995|1|.25",
    "TIME": "00:00:00|23:59:59.999999|24:00:00|10:30|1:2:3|x",
}


@pytest.mark.parametrize("type", TEXTS)
def test_from_text(both, type):
    both.execute("SET TimeZone = 'Europe/Berlin'")
    texts = [*TEXTS[type].split("|"), None]
    for extra in ([], ["2023-02-29", "0x1F", "1_000"]):
        both.register(t={"s": texts + extra})
        both.check(f"SELECT s, TRY_CAST(s AS {type})::VARCHAR AS v FROM t")


@pytest.mark.parametrize("type", [pa.float32(), pa.float64()])
def test_floats_to_text(both, type):
    chance = random.Random(1)
    values = [
        round(chance.uniform(-10, 10), chance.randrange(17)) * 10.0 ** chance.randrange(-8, 20)
        for _ in range(3000)
    ]
    both.register(t={"x": pa.array([*values, 0.0, -0.0, None], type)})
    both.check("SELECT x::VARCHAR AS v FROM t")


@pytest.mark.parametrize("zone", ["UTC", "America/St_Johns"])
def test_moments_to_text_and_to_dates(both, zone):
    chance = random.Random(2)
    micros = [chance.randrange(-(2**bits), 2**bits) for bits in range(1, 64 - 1) for _ in range(5)]
    micros += [count // 10**7 * 10**7 for count in micros] + [85 * 10**17, None]
    both.execute(f"SET TimeZone = '{zone}'")
    both.register(t={"m": pa.array(micros, pa.timestamp("us"))})
    both.check(
        "SELECT m::VARCHAR, m::DATE::VARCHAR, m::TIME::VARCHAR, m::TIMESTAMPTZ::VARCHAR, "
        "m::DATE::TIMESTAMP::VARCHAR FROM t",
        names=False,
    )
