"""Files on a web server."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import nunatak

SIGNED = "?X-Amz-Signature=hunter2"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        server.handle_error = lambda *details: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://me:hunter2@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ["f.parquet", "f.csv", "f.json.gz", "f.csv.zst"])
def test_a_url_is_read_and_its_secrets_are_never_shown(con, site, tmp_path, name):
    con.sql("COPY (SELECT range a, 'x' b FROM range(1000)) TO ?", [str(tmp_path / name)])
    query = f"SELECT sum(a) s, min(filename) f FROM '{site}/{name}{SIGNED}' WHERE a < 10"
    shown = f"{site.replace('hunter2', '***')}/{name}"
    assert con.sql(query).to_pylist() == [{"s": 45, "f": shown}]
    assert "hunter2" not in str(con.explain(query, analyze=True))
    (tmp_path / name).write_bytes(b"\xff\0" * 9)
    for sql in (query, query.replace(name, f"no/{name}"), f"COPY (SELECT 1) TO '{site}/f{SIGNED}'"):
        with pytest.raises(nunatak.DatabaseError) as caught:
            con.sql(sql)
        assert "hunter2" not in str(caught.value)
        assert not isinstance(caught.value, nunatak.InternalError)
