"""The variant kernels, against the decoder of single values, Python's JSON and damaged bytes."""

import json
import random
import struct

import pyarrow as pa
import pytest

from nunatak.variants import arrays
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.conversion import convert
from nunatak_sql.functions.variant_casts import variant_json
from nunatak_sql.functions.variant_values import MAX_DEPTH, NO_KEYS, VariantError, decode, encode

ONE = b"\x0c\x01"
KEYS_B_A = b"\x01\x02\x00\x01\x02ba"
KEYS = ["a", "b", "", "é", "long" * 70, 'q"\n', "😀", "a.b"]


def document(rng, depth=0):
    match rng.randrange(9 if depth < 4 else 6):
        case 0:
            return rng.choice([None, True, False])
        case 1 | 2:
            return rng.randrange(-(2**63), 2**64) >> rng.randrange(64)
        case 3:
            return rng.choice([rng.random(), 1.0, -0.0]) * 10.0 ** rng.randint(-25, 25)
        case 4 | 5:
            return "".join(rng.choices('ab "\\\n\x1fé😀', k=rng.choice([0, 2, 5, 63, 64])))
        case 6:
            return [document(rng, depth + 1) for _ in range(rng.randrange(4))]
    return {key: document(rng, depth + 1) for key in rng.sample(KEYS, rng.randrange(5))}


def variants_of(documents):
    return arrays.from_json(pa.array([json.dumps(d, ensure_ascii=False) for d in documents]))


def test_documents_survive_and_both_encoders_agree():
    rng = random.Random(1)
    documents = [document(rng) for _ in range(1500)]
    documents += [list(range(300)), {f"k{i}": "x" * i for i in range(400)}]
    variants = variants_of(documents)
    texts = arrays.to_json(variants).to_pylist()
    assert [text and json.loads(text) for text in texts] == documents
    assert texts == [v and variant_json(v) for v in variants.to_pylist()]
    slow = [convert(json.dumps(d), types.JSON, types.VARIANT) for d in documents]
    assert variants.to_pylist() == slow
    assert (
        arrays.canonical(variants[5:]) == variants[5:] == arrays.join(*arrays.split(variants[5:]))
    )
    for key in KEYS:
        found = arrays.to_json(arrays.extract(variants, (key,))).to_pylist()
        wanted = [d.get(key) if isinstance(d, dict) else None for d in documents]
        assert [text and json.loads(text) for text in found] == wanted


def test_keys_and_values_out_of_order_are_read():
    variants = pa.array([KEYS_B_A + b"\x02\x02\x00\x01\x02\x00\x04" + ONE + b"\x0c\x02"])
    assert arrays.to_json(variants).to_pylist() == ['{"b":2,"a":1}']
    assert arrays.to_json(arrays.canonical(variants)).to_pylist() == ['{"a":1,"b":2}']


def nested(depth, offsets):
    value = ONE
    for _ in range(depth):
        edges = struct.pack(f"<{len(offsets) + 1}H", *offsets, len(value))
        value = bytes([7, len(offsets)]) + edges + value
    return NO_KEYS + value


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        (b"", "cut off"),
        (NO_KEYS + b"\x18\x01", "cut off"),
        (b"\x02\x00\x00" + ONE, "version"),
        (NO_KEYS + b"\x54", "unknown type"),
        (NO_KEYS + b"\x0d\xed\xa0\x80", "UTF-8"),
        (NO_KEYS + b"\x02\x01\x00\x00\x02" + ONE, "metadata lacks"),
        (KEYS_B_A + b"\x02\x02\x00\x00\x00\x02\x04" + ONE + ONE, "same key"),
        (NO_KEYS + b"\x03\x02\x00\x00\x04" + ONE + ONE, "overlap"),
        (NO_KEYS + b"\x20\x27\x01\x00\x00\x00", "out of range"),
        (NO_KEYS + b"\x28\x00" + (-(10**38)).to_bytes(16, "little", signed=True), "out of range"),
        (NO_KEYS + b"\x44" + b"\xff" * 8, "out of range"),
        (nested(MAX_DEPTH + 1, [0]), "nested more than"),
        (nested(100, [0, 0]), "overlap"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_variant_is_refused_with_its_cause(variant, cause):
    with pytest.raises(VariantError, match=cause):
        arrays.validate(pa.array([NO_KEYS + ONE, variant, NO_KEYS + ONE]))
    with pytest.raises(VariantError, match=cause):
        decode(variant)


def test_the_greatest_depth_and_decimals_are_read():
    limits = [(n).to_bytes(16, "little", signed=True) for n in (10**38 - 1, 1 - 10**38)]
    variants = pa.array([nested(MAX_DEPTH, [0]), *(NO_KEYS + b"\x28\x00" + n for n in limits)])
    assert arrays.to_json(arrays.canonical(variants)).to_pylist() == [
        *("[" * MAX_DEPTH + "1" + "]" * MAX_DEPTH, "9" * 38, "-" + "9" * 38)
    ]
    with pytest.raises(VariantError, match="nested more than"):
        arrays.from_typed(pa.array([variants[:1].to_pylist()]), types.list_of(types.VARIANT))


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 2)):
        data[rng.randrange(min(len(data), rng.choice([40, 999])))] = rng.randrange(
            rng.choice([8, 128, 256])
        )
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def attempt(function, *args):
    try:
        return function(*args)
    except DataError:
        return None


def test_damaged_bytes_are_read_alike_or_refused():
    rng = random.Random(2)
    samples = variants_of(document(rng) for _ in range(200)).drop_null().to_pylist()
    sound = {}
    for _ in range(6000):
        variant = damaged(rng, rng.choice(samples))
        alone = pa.array([variant])
        attempt(arrays.tape.locate, alone, (rng.choice(KEYS), rng.choice(["a", 0, 1])))
        text = attempt(variant_json, variant)
        assert (attempt(arrays.tape.count_nodes, alone) is None) == (text is None), variant
        if text is not None:
            sound[variant] = text
    assert 500 < len(sound) < 5500
    variants = pa.array(list(sound))
    assert arrays.to_json(variants).to_pylist() == list(sound.values())
    again = [None if decode(v) is None else encode(decode(v)) for v in sound]
    assert arrays.to_json(arrays.canonical(variants)) == arrays.to_json(pa.array(again))


def test_damaged_json_is_read_alike_or_refused():
    rng = random.Random(3)
    samples = [json.dumps(document(rng), indent=rng.choice([None, 1])) for _ in range(200)]
    texts = [
        damaged(rng, rng.choice(samples).encode()).decode(errors="ignore") for _ in range(4000)
    ]
    wanted = [convert(text, types.JSON, types.VARIANT, lenient=True) for text in texts]
    assert 200 < wanted.count(None) < 3800
    for start in range(0, len(texts), 100):
        found = arrays.from_json(pa.array(texts[start : start + 100]), lenient=True)
        assert found.to_pylist() == wanted[start : start + 100]
