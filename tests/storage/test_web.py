"""Files on a web server, and what any store does when it gets no answer."""

import datetime
import io
import logging
import random
import socket
import ssl
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import nunatak
from nunatak.storage import Storage
from nunatak.storage.credentials import Credentials, Grant
from nunatak.storage.remote import StoreUnavailableError
from nunatak_sql import errors
from support.proxy import Fault, Proxy

DATA = random.Random(0).randbytes(300_000)
STORES = ["s3://bucket/f", "abfss://c@test.dfs.core.windows.net/f", "gs://bucket/f", "{url}/f"]


def reaching(url, **limits):
    """Every kind of store, at one address."""
    limits = {"retry.min-wait-ms": "1", "retry.max-wait-ms": "1", **limits}
    return Storage(
        {
            "s3.endpoint": url,
            "s3.access-key-id": "k",
            "s3.secret-access-key": "secret",
            "adls.connection-string.test": f"{url}/test",
            "adls.sas-token": "sig=secret",
            "gcs.service.host": url,
            "gcs.oauth2.token": "secret",
            **{f"{f}.{n}": v for f in ("s3", "adls", "gcs", "http") for n, v in limits.items()},
        }
    )


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder, tls=None):
    """A server that ignores Range."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *details: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def web(tmp_path):
    (tmp_path / "f").write_bytes(DATA)
    with serving(tmp_path) as url, Proxy(url) as proxy:
        yield proxy


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"


def test_an_open_file_acts_like_a_local_one(web):
    chance, model = random.Random(1), io.BytesIO(DATA)
    with Storage().open(f"{web.url}/f") as file:
        for _ in range(40):
            if chance.random() < 0.3:
                assert file.seek(place := chance.randrange(len(DATA) + 9)) == model.seek(place)
            size = chance.choice([0, 1, 100, 5000, 70_000])
            assert (file.read(size), file.tell()) == (model.read(size), model.tell())
    assert {request.method for request in web.requests} == {"GET"}


def test_small_reads_share_requests(web):
    with Storage().open(f"{web.url}/f", len(DATA)) as file:
        assert b"".join(iter(partial(file.read, 100), b"")) == DATA
    assert len(web.requests) == 2


def test_reads_are_concurrent(web):
    together = threading.Barrier(20, timeout=60)

    def meet(request):
        together.wait()

    web.choose = meet
    ranges = [(f"{web.url}/f", start, 3) for start in range(together.parties)]
    assert Storage().read_many(ranges) == [DATA[start : start + 3] for _, start, _ in ranges]


def test_a_cut_answer_is_fetched_again(web):
    faults = [Fault(429), Fault(applied=True), Fault()]
    web.choose = lambda request: faults.pop() if faults else None
    assert reaching(web.url).read(f"{web.url}/f") == DATA


def test_a_signature_is_sent_but_never_shown(web, caplog):
    caplog.set_level(logging.DEBUG)
    web.choose = lambda request: Fault(403)
    with pytest.raises(errors.StorageError, match="may have expired") as caught:
        Storage().read(f"{web.url}/f?X-Amz-Signature=hush")
    assert (caught.value.__context__, web.requests[0].path) == (None, "/f?X-Amz-Signature=hush")
    assert "hush" not in f"{caught.value} {caplog.text}"


def test_a_table_on_the_web(web, tmp_path, con):
    con.sql(f"CREATE TABLE t LOCATION '{tmp_path}/t' AS SELECT 1 AS id")
    with nunatak.connect() as reader:
        reader.register_iceberg("t", f"{web.url}/t", moved_to=f"{web.url}/t")
        assert reader.sql("FROM t").to_pylist() == [{"id": 1}]
    with pytest.raises(errors.StorageError, match="can only be read"):
        Storage().write(f"{web.url}/new", b"")


@pytest.mark.parametrize("location", STORES)
def test_a_store_that_refuses_connections(location):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(StoreUnavailableError, match=r"does not answer.*Check") as caught:
            reaching(url).read(location.format(url=url))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("location", STORES)
def test_a_silent_store_times_out(location, silent):
    storage = reaching(silent, **{"request-timeout": "0.05", "retry.num-retries": "1"})
    with pytest.raises(StoreUnavailableError, match="does not answer"):
        storage.read(location.format(url=silent))


def test_an_interrupt_ends_the_wait(silent):
    def interrupted():
        raise errors.QueryInterruptedError("Interrupted.")

    storage = reaching(silent, **{"request-timeout": "600"})
    storage.watch(interrupted)
    with pytest.raises(errors.QueryInterruptedError):
        storage.read_many([(STORES[0], 0, 1)] * 100)


@pytest.mark.parametrize("location", STORES)
def test_certificates_are_verified(location, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    start, end = datetime.datetime(2000, 1, 1), datetime.datetime(2999, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    pem, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, layout, serialization.NoEncryption())
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pem")
    with serving(tmp_path, tls) as url, pytest.raises(errors.StorageError, match="not trusted"):
        reaching(url).read(location.format(url=url))


def test_a_refused_write_says_where_to_look(web):
    keys = {"s3.access-key-id": "id", "s3.secret-access-key": "hush"}
    with Proxy(web.url) as store:
        own = Storage({"s3.endpoint": store.url, "s3.region": "r"})
        lent = own.configured({}, credentials=Credentials([Grant("", keys)]))
        for status, advice in (403, "The catalog lent"), (404, "Check the bucket"):
            store.choose = lambda request, status=status: Fault(status)
            with pytest.raises(errors.StorageError, match=advice):
                lent.write("s3://bucket/f", b"x")
