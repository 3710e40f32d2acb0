"""Transforms and single values, against the specification's examples and PyIceberg."""

import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg import conversions, transforms
from pyiceberg.types import NestedField

from nunatak.iceberg import arrays, values
from nunatak.iceberg.conversion import to_arrow_type
from nunatak.iceberg.murmur import hash_array
from nunatak.iceberg.transforms import Transform
from nunatak.iceberg.types import type_from_json
from nunatak_sql.errors import DataError, NotSupportedError

SAMPLERS = {
    "int": lambda rng: rng.randint(-(10**9), 10**9),
    "long": lambda rng: rng.randint(-(2**62), 2**62) >> rng.randrange(62),
    "decimal(9, 2)": lambda rng: values.scaled(rng.randint(-(10**5), 10**5), 2),
    "decimal(27, 5)": lambda rng: values.scaled(
        rng.randint(-(10**26), 10**26) >> rng.randrange(90), 5
    ),
    "date": lambda rng: rng.randint(-100_000, 100_000),
    "time": lambda rng: rng.randrange(86_400 * 10**6),
    "timestamp": lambda rng: rng.randint(-(2**55), 2**55) >> rng.randrange(55),
    "timestamptz_ns": lambda rng: rng.randint(-(2**62), 2**62) >> rng.randrange(62),
    "string": lambda rng: "".join(rng.choices("aé€😀\0", k=rng.randrange(12))),
    "binary": lambda rng: rng.randbytes(rng.randrange(12)),
    "fixed[3]": lambda rng: rng.randbytes(3),
    "uuid": lambda rng: rng.randbytes(16),
}
TRANSFORMS = ["identity", "bucket[1000]", "truncate[3]", "year", "month", "day", "hour", "void"]


@pytest.mark.parametrize(
    ("type_name", "json", "expected"),
    [
        ("int", 34, 2017239379),
        ("long", 34, 2017239379),
        ("decimal(4,2)", "14.20", -500754589),
        ("date", "2017-11-16", -653330422),
        ("time", "22:31:08", -662762989),
        ("timestamp", "2017-11-16T22:31:08", -2047944441),
        ("timestamptz", "2017-11-16T14:31:08.000001-08:00", -1207196810),
        ("timestamp_ns", "2017-11-16T22:31:08.000001001", -1207196810),
        ("string", "iceberg", 1210000089),
        ("uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340),
        ("fixed[4]", "00010203", -188683207),
    ],
)
def test_the_specifications_hashes(type_name, json, expected):
    type = type_from_json(type_name)
    column = pa.array([values.from_json(type, json)], to_arrow_type(type))
    assert hash_array(column).tolist() == [expected]


@pytest.mark.parametrize("type_name", SAMPLERS)
def test_transforms_agree_with_pyiceberg(type_name):
    rng, ours = random.Random(type_name), type_from_json(type_name)
    theirs = NestedField(1, "x", type_name).field_type
    sample = [None if rng.random() < 0.1 else SAMPLERS[type_name](rng) for _ in range(300)]
    column = pa.array(sample, to_arrow_type(ours))
    for text in TRANSFORMS:
        if (transform := Transform.parse(text)).accepts(ours):
            apply = transforms.parse_transform(text).transform(theirs)
            result = transform.apply(column[7:])
            assert result.type == to_arrow_type(transform.result_type(ours))
            assert arrays.to_values(result) == [apply(value) for value in sample[7:]], text
            assert len(transform.apply(column[:0])) == 0


@pytest.mark.parametrize("type_name", SAMPLERS)
def test_single_values(type_name):
    rng, ours = random.Random(type_name), type_from_json(type_name)
    theirs = NestedField(1, "x", type_name).field_type
    for value in (SAMPLERS[type_name](rng) for _ in range(100)):
        data = values.to_bytes(ours, value)
        read = conversions.from_bytes(theirs, data)
        assert (read.bytes if isinstance(read, uuid.UUID) else read) == value
        assert values.from_bytes(ours, data) == value
        assert values.from_json(ours, values.to_json(ours, value)) == value


@pytest.mark.parametrize("type", [pa.large_string(), pa.string_view()])
def test_other_layouts_of_text(type):
    column = pa.chunked_array([pa.array(["iceberg"], type), pa.array([None], type)])
    assert Transform("bucket", 16).apply(column).to_pylist() == [1210000089 % 16, None]
    assert Transform("truncate", 3).apply(column).to_pylist() == ["ice", None]


def test_what_cannot_be_transformed_is_refused():
    with pytest.raises(NotSupportedError, match="zorder"):
        Transform.parse("zorder").apply(pa.array([1]))
    with pytest.raises(DataError, match="more than 2 digits"):
        Transform("truncate", 10).apply(pa.array([Decimal("-9.9")]))
