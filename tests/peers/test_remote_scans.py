"""Scans of tables on S3: the same rows on every read path, in few requests."""

import random
import re

import numpy as np
import pyarrow as pa
import pytest

import nunatak
from nunatak.execution.options import EngineOptions
from nunatak.execution.scans import remote as remote_scans
from nunatak.execution.stage import Stage
from nunatak.scan import remote
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage
from nunatak.storage.credentials import Credentials, Grant
from nunatak.storage.native import NativeStore
from support.handmade import Handmade, column, rows_of, tuples
from support.ports import closed_address
from support.proxy import Fault, Proxy
from support.servers.seaweed import SECRET

pytestmark = pytest.mark.xdist_group("seaweed")

ROWS, GROUP_ROWS = 200_000, 50_000
COLUMNS = [column(1, "id", "long"), column(2, "noise", "double"), column(3, "at", "timestamp")]
# The options, and the least size of a file for the native reader, that lead to each path.
PATHS = {
    "native (Parquet on S3)": ({"cache_size": 0}, 0),
    "fallback (ranged requests: small files)": ({"cache_size": 0}, 2**40),
    "cached (remote)": ({}, 2**40),
}
NATIVE, RANGED, CACHED = PATHS


def rows(start, count=ROWS):
    ids = np.arange(start, start + count)
    noise = np.random.default_rng(start).random(count)
    return rows_of(id=(1, ids), noise=(2, noise), at=(3, pa.array(ids, pa.timestamp("us"))))


class Site:
    """A handmade table, and its copy on S3 behind a proxy."""

    def __init__(self, folder, seaweed, proxy, monkeypatch):
        self.table = Handmade(folder, *COLUMNS)
        self.proxy, self.client, self.bucket = proxy, seaweed.client(), seaweed.new_bucket()
        self.root = f"s3://{self.bucket}/t"
        self.properties = seaweed.s3_properties | {"s3.endpoint": proxy.url}
        self._monkeypatch = monkeypatch

    def add(self, data, name="", **entry):
        write = {"row_group_size": GROUP_ROWS, "compression": "none", "use_dictionary": False}
        return self.table.add(data, name, write, **entry)

    def connect(self, path):
        options, least = PATHS[path]
        self._monkeypatch.setattr(remote_scans, "LEAST_NATIVE_BYTES", least)
        folder, metadata = self.table.folder, self.table.commit()
        for file in filter(lambda each: each.is_file(), folder.rglob("*")):
            key = f"t/{file.relative_to(folder)}"
            self.client.put_object(Bucket=self.bucket, Key=key, Body=file.read_bytes())
        con = nunatak.connect(properties=self.properties, threads=2, **options)
        con.register_iceberg("t", metadata.replace(str(folder), self.root), moved_to=self.root)
        return con

    def take_requests(self, suffix=".parquet"):
        found = [request for request in self.proxy.requests if request.path.endswith(suffix)]
        self.proxy.requests.clear()
        return found


@pytest.fixture
def site(tmp_path, seaweed, monkeypatch):
    with Proxy(seaweed.s3_url) as proxy:
        yield Site(tmp_path, seaweed, proxy, monkeypatch)


def requested_bytes(requests):
    spans = (re.findall(r"\d+", request.headers["range"]) for request in requests)
    return sum(int(last) + 1 - int(first) for first, last in spans)


def is_native(request):
    return request.headers["user-agent"].startswith("object_store")


@pytest.mark.parametrize("path", PATHS)
def test_positions_and_deletes_hold_after_row_groups_are_skipped(site, path):
    first, second = site.add(rows(0), "a b%20[*]'.parquet"), site.add(rows(ROWS), "é=+.parquet")
    site.table.delete_positions([(first, 7), (first, 150_001)])
    site.table.delete_by_vectors({second: [0, 50_000]})
    with site.connect(path) as con:
        sql = "SELECT id FROM t WHERE id IN (150000, 150001, 200000, 250000, 250001) ORDER BY id"
        assert tuples(con.sql(sql)) == [(150_000,), (250_001,)]
        assert f"read: {path}" in con.sql(f"EXPLAIN ANALYZE {sql}")[1][0].as_py()
        assert any(map(is_native, site.take_requests())) == (path == NATIVE)
        addressed = "SELECT _pos, _file FROM t WHERE id IN (199999, 300005) ORDER BY id"
        assert tuples(con.sql(addressed)) == [(199_999, str(first)), (100_005, str(second))]


@pytest.mark.parametrize("path", PATHS)
def test_equality_deletes_take_one_request_each(site, path):
    site.add(rows(0))
    site.table.delete_equal(rows_of(id=(1, [3, 199_999])), [1], name="gone.parquet")
    with site.connect(path) as con:
        assert tuples(con.sql("SELECT count(*), max(id) FROM t")) == [(ROWS - 2, ROWS - 2)]
    assert len(site.take_requests("gone.parquet")) == 1


@pytest.mark.parametrize("condition", ["id = 60000", "\"at\" = TIMESTAMP '1970-01-01 00:00:00.06'"])
def test_only_the_footer_and_the_needed_chunks_are_fetched(site, condition):
    site.add(rows(0))
    with site.connect(RANGED) as con:
        assert tuples(con.sql(f"SELECT count(*) FROM t WHERE {condition}")) == [(1,)]
        requests = site.take_requests()
        assert [request.method for request in requests] == ["GET", "GET"]
        assert requested_bytes(requests) < 9 * GROUP_ROWS + 2**16
        con.sql(f"SELECT count(*) FROM t WHERE {condition}")
        assert len(site.take_requests()) == 1  # no column data was kept


def test_random_filters_keep_the_rows_that_a_local_scan_keeps(site):
    choose = random.Random(1)
    ids = [None] * 40 + [choose.choice([None, n, n, n]) for n in range(-200, 200)]
    site.table.add(rows_of(id=(1, ids)), write={"row_group_size": 20})
    with site.connect(RANGED) as con, site.table.connect() as local:
        for _ in range(25):
            a, b = sorted(choose.sample(range(-220, 220), 2))
            tests = [f"BETWEEN {a} AND {b}", f"NOT BETWEEN {a} AND {b}", f"IN ({a}, {b})"]
            test = choose.choice([*tests, f"IS DISTINCT FROM {a}", f"< {a} OR id IS NULL"])
            sql = f"SELECT id, _pos FROM t WHERE id {test} ORDER BY _pos"
            assert tuples(con.sql(sql)) == tuples(local.sql(sql)), sql


@pytest.mark.parametrize(("count", "requests"), [(100, 1), (ROWS, 5)])
def test_a_second_query_asks_for_nothing(site, count, requests):
    site.add(rows(0, count))
    with site.connect(CACHED) as con:
        for expected in (requests, 0):
            assert tuples(con.sql("SELECT sum(id) FROM t")) == [(sum(range(count)),)]
            assert len(site.take_requests()) == expected


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("error", [-1000, 1000])
def test_a_wrong_size_in_the_manifest_does_no_harm(site, path, error):
    size = Handmade(site.table.folder / "model").add(rows(0)).stat().st_size
    site.table.add(rows(0), file_size_in_bytes=size + error)
    with site.connect(path) as con:
        assert tuples(con.sql("SELECT sum(id) FROM t")) == [(sum(range(ROWS)),)]


@pytest.mark.parametrize("path", PATHS)
def test_a_file_that_goes_missing_is_named(site, path):
    site.add(rows(0))
    site.add(rows(ROWS), "lost.parquet")
    with site.connect(path) as con:
        con.sql("SELECT sum(id) FROM t")
        site.client.delete_object(Bucket=site.bucket, Key="t/lost.parquet")
        with pytest.raises(nunatak.StorageError, match=r"lost\.parquet") as caught:
            con.sql("SELECT sum(noise) FROM t")
        assert SECRET not in str(caught.value)


@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_scan_finishes_when_the_native_client_is_refused(site, method):
    site.add(rows(0))
    refusal = Fault(403, body=b"<Error><Code>ExpiredToken</Code></Error>")
    site.proxy.choose = lambda r: refusal if is_native(r) and r.method == method else None
    with site.connect(NATIVE) as con:
        assert tuples(con.sql("SELECT sum(id) FROM t")) == [(sum(range(ROWS)),)]
    assert any(map(is_native, site.take_requests()))


def test_rows_that_stream_do_not_depend_on_keys_that_expire(site, monkeypatch):
    site.add(rows(0))
    lent = Credentials([Grant("", {"s3.session-token-expires-at-ms": str(2**45)})])
    plain = IcebergTable.open

    def open_with_lent_keys(name, location, storage, moved_to=None):
        return plain(name, location, storage.configured({}, credentials=lent), moved_to)

    monkeypatch.setattr(IcebergTable, "open", open_with_lent_keys)
    with site.connect(NATIVE) as con:
        assert "credentials that may expire midway" in str(con.explain("FROM t"))
        plan = str(con.explain("SELECT sum(id) FROM t"))
        assert NATIVE in plan
        assert SECRET not in plan


def test_a_partial_file_gives_the_files_bytes_whatever_was_fetched(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_BRIDGED_BYTES", 5)
    monkeypatch.setattr(remote, "_REQUEST_BYTES", 30)
    choose, path = random.Random(2), tmp_path / "file"
    path.write_bytes(data := choose.randbytes(500))
    for _ in range(100):
        spans = [(n, n + choose.randrange(70)) for n in choose.sample(range(-20, 520), 4)]
        file = remote.PartialFile(Storage(), str(path), len(data), spans)
        start, length = file.seek(choose.randrange(510)), choose.randrange(200)
        assert file.read(length) == data[start : start + length]


def test_a_join_fetches_each_manifest_and_small_file_once(tmp_path, site):
    options = {"properties": site.properties}
    with nunatak.connect(tmp_path / "catalog", **options) as con:
        for name in "ab":
            con.sql(f"CREATE TABLE {name} LOCATION '{site.root}/{name}' AS FROM range(3) r(id)")
            con.sql(f"INSERT INTO {name} VALUES (7)")
    site.take_requests()
    with nunatak.connect(tmp_path / "catalog", **options) as con:
        for _ in range(2):
            assert tuples(con.sql("SELECT sum(id) FROM a JOIN b USING (id)")) == [(10,)]
    paths = [request.path for request in site.take_requests("")]
    assert len(paths) == len(set(paths)) == 2 * (1 + 1 + 2 + 2)  # with metadata and manifest list


def test_each_set_of_keys_has_a_host_of_its_own():
    endpoint = f"http://{closed_address()}"
    stores = [NativeStore("s3", "b", endpoint, "r", k, "s", None, None) for k in "ab"]
    stages = [Stage(EngineOptions(1, 2**28)) for _ in range(2)]
    hosts = [remote_scans._register(stage, store) for stage in stages for store in stores * 2]
    assert (len(set(hosts)), hosts[:2]) == (4, hosts[2:4])
