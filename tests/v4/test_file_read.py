"""`file_read`: which bytes it gives, which it asks for, and where it may go."""

import hashlib
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import nunatak
from nunatak.cluster.fragments import CutOptions
from support.cluster import on_cluster

DIGITS = b"123456789"
KEYS = {"s3.access-key-id": "dummy", "s3.secret-access-key": "dummy", "s3.region": "us-east-1"}


def column(con, sql, parameters=None):
    return con.sql(sql, parameters).column(0).to_pylist()


def read(con, value):
    return column(con, "SELECT file_read(?)", [value])[0]


class Objects(BaseHTTPRequestHandler):
    """Each path holds the digits, on the web and in S3 alike."""

    def do_HEAD(self):
        self.answer(200, DIGITS)

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        self.server.gate()
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        body = DIGITS[first : last + 1]
        self.answer(206, body, f"bytes {first}-{last}/9")
        self.wfile.write(body)

    def answer(self, status, body, span=""):
        self.send_response(status)
        for header in {"Content-Length": len(body), "Content-Range": span, "ETag": '"v1"'}.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Objects) as server:
        server.requests, server.gate = [], lambda: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def con(con, tmp_path):
    """In tables a and b, the uri `x` is a file that holds the table's name. Row 2's is missing."""
    con.sql("SET allow_draft_v4 = true")
    for name in "ab":
        con.sql(f"CREATE TABLE {name} (id INT, f FILE) LOCATION '{tmp_path / name}'")
        con.sql(f"INSERT INTO {name} VALUES (2, {{'uri': 'gone'}}), (1, {{'uri': 'x'}}), (3, NULL)")
        (tmp_path / name / "x").write_text(name)
    return con


@pytest.fixture(scope="module")
def plain():
    with nunatak.connect() as con:
        yield con


@pytest.fixture
def digits(tmp_path):
    (tmp_path / "digits").write_bytes(b"<" + DIGITS + b">")
    return {"uri": f"file://{tmp_path}/digits", "offset": 1, "size": 9}


@pytest.mark.parametrize(
    "checksum",
    [
        "CRC32:cbf43926",  # the published check values
        "CRC32C:e3069283",
        f"MD5:{hashlib.md5(DIGITS).hexdigest()}",
        f"SHA-256:{hashlib.sha256(DIGITS).hexdigest()}",
    ],
)
def test_checksums_cover_the_resolved_bytes(plain, digits, checksum):
    for value in (digits, {"inline": DIGITS, "uri": "gone"}):
        assert read(plain, {**value, "checksum": checksum}) == DIGITS
        with pytest.raises(nunatak.Error, match="does not match its checksum"):
            read(plain, {**value, "checksum": checksum[:-1] + "e"})


def test_ranges_and_their_faults(plain, digits, tmp_path):
    assert read(plain, {"uri": digits["uri"], "checksum": "BLAKE3:00"}) == b"<123456789>"
    assert read(plain, {**digits, "size": 0}) == b""
    assert read(plain, None) is None
    with open(tmp_path / "huge", "wb") as sparse:
        sparse.truncate(2**28 + 1)
    for value, message in [
        ({**digits, "size": 11}, "has 11 bytes, but bytes 1 to 12"),
        ({"uri": digits["uri"] + "2"}, "digits2: the file is missing"),
        ({"uri": f"file://{tmp_path}/huge"}, "at most 256 MiB"),
        ({"uri": f"file://{tmp_path}"}, "not a regular file"),
        ({**digits, "checksum": "ETAG:1"}, "Cannot verify the ETAG"),
        ({"uri": "digits"}, "is relative"),
        ({"uri": "a:b"}, "may name"),
        ({"size": 1}, "neither uri nor inline"),
    ]:
        with pytest.raises(nunatak.Error, match=message):
            read(plain, value)


def test_only_the_rows_that_are_left_are_fetched(con):
    for sql in [
        "SELECT file_read(f) FROM a WHERE id % 2 = 1 AND id < 3",
        "SELECT file_read(f) FROM a ORDER BY id LIMIT 1",
        "SELECT file_read(f) FROM a LIMIT 1 OFFSET 1",
        "SELECT x FROM (SELECT id, file_read(f) AS x FROM a) ORDER BY id LIMIT 1",
        "SELECT x FROM (SELECT id, file_read(f) AS x FROM a) JOIN (VALUES (1)) v(id) USING (id)",
        "WITH c AS (SELECT id, file_read(f) AS x FROM a) SELECT x FROM c WHERE id = 1",
        "SELECT max(CASE WHEN id = 1 THEN file_read(f) END) FROM a",
        "SELECT max(file_read(f)) FILTER (id = 1) FROM a",
        "SELECT 'a'::BLOB FROM a WHERE file_read(f) = 'a' AND id % 2 = 1",
        "SELECT 'a'::BLOB FROM a JOIN b USING (id) WHERE file_read(a.f) = 'a' AND b.f.uri = 'x'",
        "SELECT x FROM (SELECT id, file_read(f) AS x FROM a) WHERE x = 'a' AND id % 2 = 1",
        "SELECT file_read(f) AS x FROM a WHERE id % 2 = 1 ORDER BY x LIMIT 1",
        "SELECT file_read(a.f) FROM a, (VALUES (1, 'a'::BLOB)) v(n, x) "
        "WHERE id = n AND file_read(a.f) > ''",
        "SELECT file_read(f) FROM a QUALIFY row_number() OVER (ORDER BY id) = 1",
    ]:
        assert column(con, sql) == [b"a"], sql


def test_a_uri_is_relative_to_the_table_that_its_value_came_from(con):
    con.sql("CREATE VIEW v AS FROM b; DELETE FROM a WHERE id > 1; DELETE FROM b WHERE id > 1")
    con.sql("CREATE TABLE c AS FROM a; INSERT INTO c FROM v")
    for sql in [
        "SELECT unnest([file_read(a.f), file_read(v.f)]) FROM a JOIN v USING (id)",
        "SELECT file_read(f) FROM (FROM a UNION ALL FROM v)",
        "SELECT file_read(f) FROM (SELECT unnest([a.f, b.f]) AS f FROM a, b)",
        "SELECT file_read(unnest([(SELECT f FROM a), (SELECT any_value(f) FROM b)]))",
        "SELECT file_read(CASE WHEN range = 0 THEN a.f ELSE b.f END) FROM a, b, range(2)",
        "WITH w AS MATERIALIZED (FROM c) SELECT file_read(f) FROM w GROUP BY file_read(f)",
    ]:
        assert sorted(column(con, sql)) == [b"a", b"b"], sql
    con.sql("MERGE INTO a USING b ON a.id = b.id WHEN MATCHED THEN UPDATE SET f = b.f")
    con.sql("UPDATE a SET f.checksum = 'MD5:' || md5(file_read(f))")
    assert column(con, "SELECT file_read(f) FROM a") == [b"b"]


def test_a_subquery_may_depend_on_a_value(con):
    con.sql("UPDATE a SET f = {'inline': 'c'::BLOB} WHERE id = 2; DELETE FROM b WHERE id = 2")
    sql = "SELECT (SELECT count(*) FROM b WHERE file_read(a.f) < file_read(b.f)) FROM a ORDER BY id"
    assert column(con, sql) == [1, 0, 0]


def test_on_a_cluster(con):
    sql = "SELECT file_read(a.f) || file_read(b.f) FROM a JOIN b USING (id) WHERE id = 1"
    with on_cluster(con, CutOptions(ways=2)):
        assert column(con, sql) == [b"ab"]
        assert "cannot be pickled" not in str(con.explain(sql))


def test_after_a_move(con, tmp_path):
    shutil.move(tmp_path / "a", tmp_path / "moved")
    con.register_iceberg("found", tmp_path / "moved")
    con.register_iceberg("told", tmp_path / "moved", moved_to=tmp_path / "moved")
    for source in ("found", "told", f"iceberg_scan('{tmp_path}/moved')"):
        assert column(con, f"SELECT file_read(f) FROM {source} WHERE id = 1") == [b"a"]


def test_without_external_access_values_stay_in_their_table(con, tmp_path, server):
    (tmp_path / "a" / "link").symlink_to(tmp_path / "b")
    outside = ["../b/x", "link/x", f"file://{tmp_path}/b/x", f"{server.url}/x"]
    for id, uri in enumerate(outside, 10):
        con.sql("INSERT INTO a VALUES (?, ?)", [id, {"uri": uri}])
    sql = "SELECT file_read(f) FROM a WHERE id = ?"
    assert [column(con, sql, [id]) for id in (10, 11, 12)] == [[b"b"]] * 3
    con.sql("SET enable_external_access = false")
    assert column(con, sql, [1]) == [b"a"]
    for id, uri in enumerate(outside, 10):
        with pytest.raises(nunatak.Error, match="enable_external_access is off"):
            column(con, sql, [id])
        with pytest.raises(nunatak.Error, match=r"is off|is relative"):
            read(con, {"uri": uri})
    assert not server.requests


def test_ranged_requests_go_together(plain, server):
    server.gate = threading.Barrier(4, timeout=20).wait
    sql = "SELECT file_read({'uri': ?, 'offset': range, 'size': 2}) FROM range(4)"
    assert column(plain, sql, [f"{server.url}/x"]) == [b"12", b"23", b"34", b"45"]


def test_credentials_go_only_to_their_store(server):
    with nunatak.connect(properties={**KEYS, "s3.endpoint": server.url}) as con:
        for uri in ("s3://bucket/x", f"{server.url}/web"):
            assert read(con, {"uri": uri, "offset": 2, "size": 2, "checksum": "ETAG:v1"}) == b"34"
            assert read(con, {"uri": uri}) == DIGITS
            with pytest.raises(nunatak.Error, match="its ETAG is v1, not v0"):
                read(con, {"uri": uri, "checksum": "ETAG:v0"})
        signed = {(path, "Authorization" in headers) for path, headers in server.requests}
        assert signed == {("/bucket/x", True), ("/web", False)}
        host = f"127.0.0.1:{server.server_port}"
        for uri in (f"abfs://c@{host}/x", f"s3://{host}#/x", f"ftp://{host}/x"):
            with pytest.raises(nunatak.NotSupportedError, match="may name"):
                read(con, {"uri": uri})


def test_many_rows_are_fetched_in_small_batches(con, monkeypatch):
    monkeypatch.setattr("nunatak.files.fetching.MOST_BATCH_BYTES", 256)
    con.sql("INSERT INTO a SELECT 9, {'uri': 'x'} FROM range(2000)")
    sql = "SELECT sum(octet_length(file_read(f))) FROM a WHERE id = 9"
    for _ in range(3):  # the later runs read the column cache
        assert column(con, sql) == [2000]
    with pytest.raises(nunatak.DataError, match="for 256 rows"):
        con.sql("SELECT file_read(coalesce(f, {'uri': 'x', 'size': 300})) FROM a WHERE id = 3")
