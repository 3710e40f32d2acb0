"""Manifests and manifest lists: inheritance, round trips, and PyIceberg's reading of ours."""

import io
import json
from decimal import Decimal

import cramjam
import fastavro
import pyarrow as pa
import pytest
from fastavro import _write_py
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.manifest import read_manifest_list as their_manifests

from nunatak.iceberg import layouts
from nunatak.iceberg.entries import entries_from_rows
from nunatak.iceberg.manifest import read_manifest
from nunatak.iceberg.manifest_writer import existing, write_manifest
from nunatak.storage import Storage
from support.sketch import Sketch, equality, file, vector

PARTITIONS = {
    "boolean": True,
    "long": -7,
    "float": 1.5,
    "decimal(20, 2)": Decimal("-1.28"),
    "date": 3_000_000,
    "time": 5,
    "timestamp": -1,
    "timestamptz": 2**60,
    "string": "é",
    "binary": b"\xff",
    "fixed[2]": b"\0\1",
}


def entries_of(t, manifest):
    return read_manifest(t.storage, t.metadata, manifest)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_pyiceberg_reads_what_we_write(tmp_path, version):
    columns = {f"c{n}": type for n, type in enumerate(PARTITIONS)}
    t = Sketch(tmp_path, *(("identity", name) for name in columns), version=version, **columns)
    t.json["partition-specs"][0]["fields"][0]["name"] = "1st: not an Avro name"
    full, empty = tuple(PARTITIONS.values()), (None,) * len(PARTITIONS)
    t.commit(file("a", 3, full, split_offsets=[4], **t.metrics("c1", -7, -7)), file("b", 4, empty))
    io = PyArrowFileIO()
    [manifest] = their_manifests(io.new_input(t.metadata.current_snapshot.manifest_list))
    assert (manifest.added_files_count, manifest.added_rows_count) == (2, 7)
    assert manifest.manifest_length == (tmp_path / "metadata/m1.avro").stat().st_size
    assert (manifest.partitions[3].lower_bound, manifest.partitions[3].contains_null) == (
        b"\x80",
        True,
    )
    first, _ = manifest.fetch_manifest_entry(io)
    assert (first.snapshot_id, first.sequence_number) == (1, int(version > 1))
    assert tuple(first.data_file.partition[n] for n in range(len(full))) == full
    assert dict(first.data_file.lower_bounds) == {2: (-7).to_bytes(8, "little", signed=True)}
    assert [tuple(f.partition.values()) for f in t.plan().files] == [full, empty]


def test_every_field_survives_a_rewrite(tmp_path):
    t = Sketch(tmp_path, ("identity", "u"), x="double", u="uuid")
    counts = {"column_sizes": {1: 5}, "value_counts": {1: 10}, **t.metrics("x", 1.0, 2.0, 1, 2)}
    where = {"partition": (bytes(range(16)),)}
    t.commit(file("a", split_offsets=[4, 9], sort_order_id=1, **counts, **where))
    t.commit(vector("p", "a", **where), equality("e", **where))
    before = [existing(entries_of(t, manifest)) for manifest in t.manifests()]
    metadata = t.metadata
    rewritten = [
        write_manifest(t.storage, f"{tmp_path}/again{n}", metadata, metadata.spec, entries, 3)
        for n, entries in enumerate(before)
    ]
    t.commit_manifests(rewritten)
    assert [entries_of(t, manifest).with_metrics() for manifest in t.manifests()] == before
    assert [(m.content, m.min_sequence_number) for m in t.manifests()] == [(1, 2), (0, 1)]
    [kept] = before[1].select(["snapshot_id", "sequence_number", "first_row_id"]).to_pylist()
    assert kept == {"snapshot_id": 1, "sequence_number": 1, "first_row_id": 0}


def test_row_ids_are_counted_before_pruning_and_skip_deleted_entries(tmp_path):
    t = Sketch(tmp_path, x="int")
    t.commit(file("first", 100, **t.metrics("x", 0, 0)))
    t.commit(
        file("pruned", 10, **t.metrics("x", 0, 0)),
        file("gone", 20, status=layouts.DELETED, sequence_number=1),
        file("numbered", 30, first_row_id=7),
        file("last", 40),
    )
    found = {f.path: f.first_row_id for f in t.plan(t.test("x", "=", 1)).files}
    assert found == {"numbered": 7, "last": 110}


def test_entries_of_new_and_old_files_concatenate(tmp_path):
    t = Sketch(tmp_path, ("day", "d"), d="date")
    t.commit(file("a", partition=(1,)))
    new = entries_from_rows([file("b", partition=(2,))], t.metadata.partition_type(t.metadata.spec))
    assert len(pa.concat_tables([existing(entries_of(t, t.manifests()[0])), new])) == 2


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_fields_are_found_by_id_under_any_name_order_and_codec(tmp_path, monkeypatch, codec):
    def write_zstd_block(encoder, block, level):  # fastavro's own needs a further package
        encoder.write_bytes(bytes(cramjam.zstd.compress(block)))

    monkeypatch.setitem(_write_py.BLOCK_WRITERS, "zstandard", write_zstd_block)
    t = Sketch(tmp_path, x="int")
    t.commit(file("a", 3))
    path = tmp_path / "metadata/m1.avro"
    reader = fastavro.reader(io.BytesIO(path.read_bytes()))
    schema, [entry] = json.loads(reader.metadata["avro.schema"]), list(reader)
    fields, stored = schema["fields"][-1]["type"]["fields"], entry["data_file"]
    swapped = {"record_count": "file_size_in_bytes", "file_size_in_bytes": "record_count"}
    fields[:] = [{**f, "name": swapped.get(f["name"], f["name"])} for f in reversed(fields)]
    entry["data_file"] = {swapped.get(name, name): value for name, value in stored.items()}
    with path.open("wb") as out:
        _write_py.writer(out, schema, [entry], codec)
    t.storage = Storage()
    assert [(f.record_count, f.size) for f in t.plan().files] == [(3, 1)]
