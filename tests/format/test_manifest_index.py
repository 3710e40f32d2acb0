"""The compiled manifest decoder, against fastavro: real files, odd layouts and damaged bytes."""

import io
import json
import random
import subprocess
import sys
from decimal import Decimal

import fastavro
import numpy as np
import pytest

from nunatak.iceberg import manifest, manifest_index
from nunatak.iceberg.avro import AvroFile
from nunatak.iceberg.entries import METRIC_NAMES, with_columns
from nunatak.iceberg.manifest_decoder import decode_entries
from nunatak.kernels import avro as kernels
from nunatak.scan import manifest_threads
from nunatak.storage import Storage
from nunatak_sql.errors import CorruptFileError
from support.sketch import Sketch, equality, file, vector

PARTITIONS = {
    "boolean": [True, False],
    "long": [-(2**63), 2**63 - 1],
    "float": [0.0, -0.0],
    "double": [1e300, -2.5],
    "decimal(20, 2)": [Decimal("-1.28"), Decimal("0.00")],
    "date": [3_000_000, -1],
    "timestamptz": [2**60, 0],
    "string": ["é", ""],
    "binary": [b"\xff", b""],
    "uuid": [bytes(range(16)), bytes(16)],
}


def table(folder, version=3, files=30, commits=1):
    columns = {f"c{n}": type for n, type in enumerate(PARTITIONS)}
    partitioning = [("identity", name) for name in columns]
    t = Sketch(folder, *partitioning, version=version, x="long", y="string", **columns)
    rng = random.Random(version)

    def partition():
        return tuple(rng.choice([*values, None]) for values in PARTITIONS.values())

    def entry(n):
        x, y = t.metrics("x", n, n + 1), t.metrics("y", "", "z" * n)
        both = {name: {**y[name], **x[name]} for name in x}
        more = rng.choice([{}, x, both, {**both, "split_offsets": [4, 2**40], "column_sizes": {}}])
        return file(f"f{n}", n + 1, partition(), **more)

    for commit in range(commits):
        t.commit(*map(entry, range(commit * files, (commit + 1) * files)))
    if version == 3:
        t.commit(vector("p", "f0", partition=partition()), equality("e", partition=partition()))
    return t


def both_ways(t):
    """The two decoders, each as a function from a file's bytes to its entries."""
    arguments = t.metadata.spec, t.metadata.partition_type(t.metadata.spec)

    def compiled(data):
        if (indexed := manifest_index.index_entries(AvroFile(data), *arguments)) is None:
            return None
        entries, body = indexed
        for name in METRIC_NAMES:
            manifest_index.metric(body, entries[name], name, 1)
        maps = {name: manifest_index.metrics(body, entries[name], name) for name in METRIC_NAMES}
        return with_columns(entries, **maps)

    return compiled, lambda data: decode_entries(AvroFile(data), *arguments)


def assert_same(ours, theirs):
    ours.validate(full=True)
    assert ours.schema == theirs.schema
    for name in ours.column_names:
        parts = zip(ours[name].flatten(), theirs[name].flatten(), strict=True)
        for our_part, their_part in parts:
            # Floats are compared as text, in which NaN equals itself and -0.0 is not 0.0.
            if our_part.type in ("float", "double"):
                assert str(our_part.to_pylist()) == str(their_part.to_pylist())
            else:
                assert our_part == their_part, name


def long(value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, "long", value)
    return stream.getvalue()


def container(schema, *blocks):
    stream = io.BytesIO()
    header = {"avro.schema": json.dumps(schema).encode()}
    fastavro.schemaless_writer(stream, {"type": "map", "values": "bytes"}, header)
    framed = (long(count) + long(len(data)) + data + bytes(16) for count, data in blocks)
    return b"Obj\x01" + stream.getvalue() + bytes(16) + b"".join(framed)


def plain_table(folder):
    t = Sketch(folder, x="long")
    t.commit(*(file(f"f{n}", split_offsets=[n], **t.metrics("x", n, n)) for n in range(20)))
    reader = fastavro.reader(io.BytesIO(t.storage.read(t.manifests()[0].path)))
    return t, json.loads(reader.metadata["avro.schema"]), list(reader)


def rewritten(schema, records, **options):
    stream = io.BytesIO()
    fastavro.writer(stream, schema, records, **options)
    return stream.getvalue()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_both_decoders_give_the_same_manifest(tmp_path, version):
    t = table(tmp_path, version)
    for listed in t.manifests():
        slow = manifest.read_manifest(Storage(), t.metadata, listed)
        fast = manifest.read_manifest(Storage(), t.metadata, listed, among=manifest.MANY_ENTRIES)
        assert type(fast) is not type(slow)
        assert_same(fast.with_metrics(), slow.with_metrics())
        for name in METRIC_NAMES:
            for field_id in (1, 2, 99):
                assert fast.metric(name, field_id) == slow.metric(name, field_id)


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_fields_and_branches_and_unknown_fields(tmp_path, seed):
    t, schema, records = plain_table(tmp_path)
    rng, data_file = random.Random(seed), schema["fields"][-1]["type"]
    inner = {"type": "record", "name": "inner", "fields": [{"name": "a", "type": "double"}]}
    data_file["fields"] += [
        {"name": "nested", "type": ["null", inner], "field-id": 9001},
        {"name": "numbers", "type": {"type": "array", "items": "int"}, "field-id": 9002},
    ]
    for record in records:
        record["data_file"] |= {"nested": rng.choice([None, {"a": 1.0}]), "numbers": [1, 2]}
    for fields in (schema["fields"], data_file["fields"]):
        rng.shuffle(fields)
        for field in fields:
            if isinstance(field["type"], list):
                field.pop("default", None)
                rng.shuffle(field["type"])
    codec = rng.choice(["null", "deflate", "snappy", "bzip2"])
    data = rewritten(schema, records, codec=codec, sync_interval=rng.choice([1, 200, 10**6]))
    compiled, general = both_ways(t)
    assert_same(compiled(data), general(data))
    assert compiled(data)["file_path"].to_pylist() == [r["data_file"]["file_path"] for r in records]


@pytest.mark.parametrize("oddity", ["value before key", "map"])
def test_unusual_schemas_go_to_the_general_decoder(tmp_path, oddity):
    t, schema, records = plain_table(tmp_path)
    fields = schema["fields"][-1]["type"]["fields"]
    if oddity == "map":
        type = {"type": "map", "values": "long"}
        fields.append({"name": "more", "type": type, "default": {"a": 1}, "field-id": 9001})
    else:
        counts = next(field for field in fields if field["name"] == "null_value_counts")
        counts["type"][1]["items"]["fields"].reverse()
    [listed] = t.manifests()
    expected = manifest.read_manifest(Storage(), t.metadata, listed).with_metrics()
    t.storage.delete(listed.path)
    t.storage.write(listed.path, rewritten(schema, records))
    read = manifest.read_manifest(Storage(), t.metadata, listed, among=manifest.MANY_ENTRIES)
    assert read.with_metrics() == expected


def test_arrays_in_several_runs_with_sizes():
    item = long(7) + long(2) + b"ab"
    data = long(1) + long(3) + long(0) + long(-1) + long(len(item)) + item + long(0)
    found, starts = np.zeros((2, 2), np.int64), np.array([0, -1])
    assert kernels.find_items(np.frombuffer(data, np.uint8), starts, kernels.KEYED_BYTES, 7, found)
    assert found.T.tolist() == [[data.index(b"ab"), 2], [0, kernels.NULL]]


def damaged(rng, data):
    data, at = bytearray(data), rng.randrange(len(data))
    extreme = long(rng.choice([2**63 - 1, -(2**63), 2**31, -1, 2**62]))
    data[at : at + rng.choice([0, 1, 1, 1, 5])] = rng.choice(
        [b"", extreme, b"\xff" * 11, rng.randbytes(1), rng.randbytes(1), bytes([data[at] ^ 2])]
    )
    return bytes(data)


def test_damaged_records_are_refused_or_read_as_fastavro_reads_them(tmp_path):
    t, rng = table(tmp_path, version=2, files=6), random.Random(0)
    avro = AvroFile(t.storage.read(t.manifests()[0].path))
    [(count, body)] = avro.blocks()
    compiled, general = both_ways(t)
    accepted = 0
    for _ in range(600):
        stated = rng.choice([count] * 20 + [0, count + 1, 2**62])
        data = container(json.loads(avro.header["avro.schema"]), (stated, damaged(rng, body)))
        try:
            ours = compiled(data)
        except (ValueError, OverflowError):
            continue
        assert_same(ours, general(data))
        accepted += 1
    assert 50 < accepted < 550


def test_kernels_stay_in_bounds(tmp_path, monkeypatch):
    """As plain Python, they would raise IndexError where compiled code reads on in silence."""
    t, rng = table(tmp_path, version=2, files=3), random.Random(1)
    avro = AvroFile(t.storage.read(t.manifests()[0].path))
    [(count, body)] = avro.blocks()
    compiled, _ = both_ways(t)
    compiled(container(avro_schema := json.loads(avro.header["avro.schema"]), (count, body)))
    for name in ("read_records", "find_items", "read_items", "gather", "_item", "_run_of_items"):
        monkeypatch.setattr(kernels, name, getattr(kernels, name).py_func)
    compiled_long = kernels._long

    def checked_long(data, at, end):
        assert at >= 0 and end <= len(data)
        return compiled_long(data, at, end)

    monkeypatch.setattr(kernels, "_long", checked_long)
    refused = 0
    for _ in range(200):
        try:
            compiled(container(avro_schema, (count, damaged(rng, body)[: rng.choice([None, -3])])))
        except (ValueError, OverflowError):
            refused += 1
    assert refused > 50


def test_planning_in_threads_with_bodies_that_are_read_again(tmp_path, monkeypatch):
    t = table(tmp_path, version=2, commits=4)
    slow = t.table
    expected = slow.column_statistics(0), slow.files.all_data()[0].evidence(1).nulls.tolist()
    monkeypatch.setattr(manifest, "MANY_ENTRIES", 1)
    monkeypatch.setattr(manifest_threads, "_ENTRIES_PER_MANIFEST", 1)
    fast = type(slow)("t", t.metadata, Storage())
    fast.storage.encoded.capacity = 0
    [group] = fast.files.all_data()
    assert (fast.column_statistics(0), group.evidence(1).nulls.tolist()) == expected
    first, second, *_ = (listed.path for listed in t.manifests())
    t.storage.delete(first)
    t.storage.write(first, t.storage.read(second))
    with pytest.raises(CorruptFileError, match="changed since"):
        group.evidence(2)


def test_a_small_table_is_read_without_numba():
    script = (
        "import sys, nunatak; con = nunatak.connect(); con.sql('CREATE TABLE t AS SELECT 1 AS x');"
        "assert len(con.sql('FROM t WHERE x = 1')) == 1; assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_small_manifests_are_pruned_together_and_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "_FEW_ENTRIES", 2)
    monkeypatch.setattr(manifest, "_JOINED_AT_ONCE", 3)
    t, count = Sketch(tmp_path, x="long"), 0
    for size in (1, 2, 1, 1, 2, 5, 1, 3, 2, 1):
        numbers = range(count, count := count + size)
        t.commit(*(file(f"f{n}", **(t.metrics("x", n, n) if n != 4 else {})) for n in numbers))
    read = [manifest.read_manifest(t.storage, t.metadata, each) for each in t.manifests()]
    assert len(list(manifest.with_small_joined(read))) == 6
    for n in range(count):
        assert set(t.where("x", "=", n)) == {f"f{n}", "f4"}
