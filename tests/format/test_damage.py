"""Missing, cut-off and corrupt files give an error that names them, and never fewer rows."""

import copy
import json
import random
import zlib
from contextlib import suppress
from dataclasses import replace

import cramjam
import pytest

from nunatak.iceberg import avro
from nunatak.iceberg.manifest_list import missing_files
from nunatak.iceberg.metadata import TableMetadata, parse_metadata
from nunatak.iceberg.puffin import read_blobs, read_deletion_vector
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage
from nunatak_sql.errors import CorruptFileError, Error, NotSupportedError, StorageError
from support.sketch import Sketch, equality, file, vector

AVRO_FILES = ["s3.avro", "m1.avro", "m3.avro"]


@pytest.fixture
def t(tmp_path, monkeypatch):
    monkeypatch.setattr(avro, "_RECORDS_PER_BLOCK", 1)
    t = Sketch(tmp_path, ("identity", "s"), x="decimal(9,2)", s="string")
    for name in "ab":
        t.commit(*(file(f"{name}{n}", partition=(name,), **t.metrics("x", n, n)) for n in range(3)))
    t.commit(vector("p", "a1", partition=("a",)), equality("e", partition=("b",)))
    return t


def replan(t):
    t.storage = Storage()
    t.table.column_statistics(0)
    return t.plan(t.test("x", ">", 0))


def mutate(rng, data):
    at = rng.randrange(len(data))
    noise = rng.choice([rng.randbytes(1), b"\xff" * 9 + b"\1", b"", b"\0", b"\x7e"])
    return data[:at] + noise + data[at + rng.choice([1, len(noise)]) :]


@pytest.mark.parametrize("name", AVRO_FILES)
def test_a_missing_file(t, name):
    (t.folder / "metadata" / name).unlink()
    with pytest.raises(StorageError, match=f"{name}.*missing"):
        replan(t)


@pytest.mark.parametrize("name", AVRO_FILES)
def test_a_cut_anywhere_even_between_blocks(t, name):
    path = t.folder / "metadata" / name
    data = path.read_bytes()
    boundaries = [at for at in range(len(data)) if data[:at].endswith(data[-16:])]
    assert len(boundaries) > 1
    for end in [*boundaries, *range(0, len(data), 211), len(data) - 1]:
        path.write_bytes(data[:end])
        with pytest.raises(CorruptFileError, match=name):
            replan(t)


def test_without_counts_the_length_gives_a_cut_away(tmp_path):
    t = Sketch(tmp_path, version=1, x="int")
    t.commit(file("a"))
    t.commit_manifests([replace(t.manifests()[0], added_files_count=None)])
    path = tmp_path / "metadata/m1.avro"
    data = path.read_bytes()
    path.write_bytes(data[: data.index(data[-16:]) + 16])
    with pytest.raises(CorruptFileError, match=r"m1\.avro.*bytes"):
        t.plan()


@pytest.mark.parametrize("name", AVRO_FILES)
def test_fuzzed_avro(t, name):
    """Compression would hide most damage from the decoder, so the blocks are stored plain."""
    rng, path = random.Random(name), t.folder / "metadata" / name
    data = path.read_bytes()
    sync = data[-16:]
    header = data[: data.index(sync) + 16].replace(b"\x0edeflate", b"\x08null")
    blocks = [block for _, block in avro.AvroFile(data).blocks()]
    assert all(len(block) < 2**13 for block in blocks)
    refused = 0
    for _ in range(150):
        parts = [header, *blocks]
        victim = rng.randrange(len(parts))
        parts[victim] = mutate(rng, parts[victim])
        framed = (
            bytes([2, len(b) * 2 % 128 + 128, len(b) * 2 // 128]) + b + sync for b in parts[1:]
        )
        path.write_bytes(parts[0] + b"".join(framed))
        try:
            replan(t)
        except Error:
            refused += 1
    assert 20 < refused < 150


def test_fuzzed_metadata(t):
    def slots(node):
        keys = node if isinstance(node, dict) else range(len(node) if isinstance(node, list) else 0)
        return [slot for key in keys for slot in [(node, key), *slots(node[key])]]

    rng, refused = random.Random(0), 0
    for _ in range(400):
        damaged = copy.deepcopy(t.json)
        node, key = rng.choice(slots(damaged))
        node[key] = rng.choice([None, -1, 10**30, 2**63, 1.5, True, "", "int", "\0", [], [1], {}])
        try:
            table = IcebergTable("t", TableMetadata(damaged), Storage())
            for chosen in (table, table.at_time(10**9)):
                assert all(chosen.column_statistics(at) for at in range(len(chosen.columns)))
                t.plan(table=chosen)
        except Error:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("data", [b"", b"{", b"[]", b"\x1f\x8b\x08", b"[" * 100_000, b"\xff\xfe1"])
def test_metadata_that_is_not_json(data):
    with pytest.raises(CorruptFileError, match=r"v7\.metadata\.json"):
        parse_metadata(data, "v7.metadata.json")


def test_a_lost_current_snapshot_is_not_an_empty_table(t):
    t.json["snapshots"].pop()
    with pytest.raises(CorruptFileError, match="current snapshot 3 is missing"):
        t.plan()


def test_an_unknown_format_version(t):
    t.json["format-version"] = 5
    with pytest.raises(NotSupportedError, match=r"v1\.metadata\.json.*format version 5"):
        t.plan()


@pytest.mark.parametrize("sign", ["snapshot", "list", "manifest", "data file"])
def test_encrypted_tables(t, sign):
    if sign == "snapshot":
        t.json["snapshots"][-1]["key-id"] = "k"
    elif sign == "list":
        (t.folder / "metadata/s3.avro").write_bytes(b"AGS1" + bytes(40))
    elif sign == "manifest":
        t.commit_manifests([replace(m, key_metadata=b"\1k") for m in t.manifests()])
    else:
        t.commit(file("secret", partition=("a",), key_metadata=b"\1k"))
    with pytest.raises(NotSupportedError, match=r"metadata/.*encrypted"):
        replan(t)


@pytest.mark.parametrize("compressed", [False, True])
def test_puffin(tmp_path, compressed):
    body = b"\xd1\xd3\x39\x64" + b"bitmap"
    blob = len(body).to_bytes(4, "big") + body + zlib.crc32(body).to_bytes(4, "big")
    described = {"type": "deletion-vector-v1", "fields": [], "offset": 4, "length": len(blob)}
    payload = json.dumps({"blobs": [described]}).encode()
    payload = bytes(cramjam.lz4.compress(payload)) if compressed else payload
    trailer = len(payload).to_bytes(4, "little") + bytes([compressed, 0, 0, 0]) + b"PFA1"
    data, path, storage = (
        b"PFA1" + blob + b"PFA1" + payload + trailer,
        tmp_path / "v.puffin",
        Storage(),
    )
    path.write_bytes(data)
    assert read_blobs(storage, str(path)) == [(described, blob)]
    assert read_deletion_vector(storage, str(path), 4, len(blob)) == b"bitmap"
    for end in range(len(data)):
        path.write_bytes(data[:end])
        with pytest.raises(CorruptFileError, match=r"v\.puffin"):
            read_blobs(storage, str(path))
    rng = random.Random(0)
    for _ in range(300):
        path.write_bytes(mutate(rng, data))
        with suppress(Error):
            assert read_deletion_vector(storage, str(path), 4, len(blob)) == b"bitmap"
        with suppress(Error):
            read_blobs(storage, str(path))


def test_an_append_without_counts_cannot_be_empty(tmp_path):
    t = Sketch(tmp_path, x="int")
    t.commit(file("a"))
    snapshot = replace(t.metadata.current_snapshot, summary={"operation": "append"})
    assert "names no manifest" in missing_files(snapshot, [])
    assert missing_files(replace(snapshot, summary={"operation": "delete"}), []) is None
