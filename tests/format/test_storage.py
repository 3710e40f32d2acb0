"""Files, re-rooting, and the cache of decoded metadata."""

import os
import pickle
import subprocess
import sys

import pytest

from nunatak.storage import Storage
from nunatak.storage.cache import DecodedCache
from nunatak_sql.errors import CorruptFileError, NotSupportedError, StorageError


@pytest.mark.parametrize("scheme", ["", "file://", "file:", "memory://"])
def test_the_life_of_a_file(tmp_path, scheme):
    storage, folder = Storage(), f"{scheme}{tmp_path}/new/a%3Ab [1]*"
    storage.write(f"{folder}/f", b"content")
    assert (storage.list(folder), storage.size(f"{folder}/f")) == (["f"], 7)
    assert storage.read(f"{folder}/f") == b"content"
    assert storage.read(f"{folder}/f", 1, 2) == b"on"
    with pytest.raises(CorruptFileError, match="has 7 bytes"):
        storage.read(f"{folder}/f", 4, 2**60)
    for _ in range(2):
        storage.delete(f"{folder}/f")
    with pytest.raises(StorageError, match=r"a%3Ab \[1\]\*/f: the file is missing"):
        storage.read(f"{folder}/f")


def test_a_failed_write_leaves_nothing_and_harms_nothing(tmp_path):
    storage = Storage()
    with pytest.raises(ZeroDivisionError), storage.create(f"{tmp_path}/half") as file:
        file.write(bytes(1 // 0))
    storage.write(f"{tmp_path}/whole", b"first")
    with pytest.raises(StorageError, match="exists"):
        storage.write(f"{tmp_path}/whole", b"second")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"whole": b"first"}


def test_a_write_syncs_the_file_and_every_new_folder(tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    Storage().write(f"{tmp_path}/a/f", b"")
    assert synced == {(tmp_path / name).stat().st_ino for name in ("", "a", "a/f")}


def test_a_pipe_is_refused_rather_than_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(StorageError, match="not a regular file"):
        Storage().read(f"{tmp_path}/pipe")


@pytest.mark.parametrize(
    ("root", "recorded"),
    [
        ("s3://bucket/w/t/", "s3a://bucket/w/t/x=%3A/f"),
        ("hdfs://host:1/w/t", "/w/t/x=%3A/f"),
        ("./data/t", "data/t/x=%3A/f"),
        ("file:/w/t", "file:///w/t/x=%3A/f"),
    ],
)
def test_rerooting(root, recorded):
    assert Storage().rerooted(root, "/copy/").resolve(recorded) == "/copy/x=%3A/f"


@pytest.mark.parametrize("recorded", ["s3://bucket/w/t2/f", "/elsewhere", "/w/t/../../f"])
def test_a_moved_table_reaches_nothing_outside_its_folder(recorded):
    with pytest.raises(StorageError, match="outside the table's recorded location"):
        Storage().rerooted("s3://bucket/w/t", "/copy").resolve(recorded)


def test_a_pickled_storage_keeps_its_root_and_leaves_its_cache():
    storage = Storage().rerooted("/w/t", "/copy")
    storage.cache.get("key", lambda: 1, lambda _: 0)
    copy = pickle.loads(pickle.dumps(storage))
    assert (copy.resolve("/w/t/f"), copy.cache.weight) == ("/copy/f", 0)


def test_an_unknown_scheme():
    with pytest.raises(NotSupportedError, match="nowhere://x/f"):
        Storage().read("nowhere://x/f")


def test_file_systems_are_not_shared_between_storages():
    first, second = (Storage()._file_system("memory://f")[0] for _ in range(2))
    assert first is not second


def test_local_files_do_not_import_fsspec():
    script = "import sys; from nunatak.storage import Storage; Storage().size(sys.executable)"
    subprocess.run(
        [sys.executable, "-c", f"{script}; assert 'fsspec' not in sys.modules"], check=True
    )


def test_the_cache_drops_the_least_recently_used():
    cache, loads = DecodedCache(25_000), []
    for key in "abacab":
        cache.get(key, lambda key=key: loads.append(key), lambda _: 10_000)
    assert loads == list("abcb")
    assert cache.weight <= cache.capacity
