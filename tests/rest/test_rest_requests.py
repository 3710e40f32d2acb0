"""Configuration, retries, time limits and errors."""

import datetime
import ipaddress
import socket
import ssl
import threading
import uuid
from email.utils import formatdate

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import nunatak
from nunatak.catalog.rest import client as client_module
from nunatak.catalog.rest import transport
from nunatak_sql.stopping import stoppable
from support.ports import closed_address
from support.scripted import Scripted, refusal

OK = (200, {})
KEYS = {"idempotency-key-lifetime": "PT30M"}


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(client_module, "pause", waited.append)
    return waited


def test_overrides_beat_the_user_who_beats_defaults(scripted, client):
    scripted.configure(
        defaults={"a": "default", "b": "default", "header.X-A": "default", "n": 5},
        overrides={"c": "override", "prefix": "main%7Cwh/x"},
    )
    scripted.script["/x"] = [OK]
    made = client({"b": "user", "c": "user", "header.x-a": "user", "warehouse": "a b+c/d"})
    made.get("x")
    assert [made.properties[key] for key in "abcn"] == ["default", "user", "override", "5"]
    config, request = scripted.requests
    assert config.path == "/v1/config?warehouse=a%20b%2Bc%2Fd"
    assert request.path == "/v1/main%7Cwh/x/x"
    assert request.headers["x-a"] == "user"
    assert request.headers["user-agent"].startswith("nunatak/0.")


@pytest.mark.parametrize("fault", [None, *map(refusal, (408, 429, 500, 502, 503, 504))])
def test_reads_are_retried(scripted, client, fault):
    scripted.script["/x"] = [fault, fault, (200, {"a": 1})]
    assert client().get("x") == {"a": 1}


def test_waits_double_until_five_retries_are_spent(scripted, client, waits):
    scripted.script["/x"] = [refusal(500, "broken")]
    with pytest.raises(nunatak.OperationalError, match="500 SomeException: broken"):
        client({"rest.client.retry-wait-ms": "1000"}).get("x")
    assert len(waits) == 5
    assert all(2**n <= wait <= 1.1 * 2**n for n, wait in enumerate(waits))


@pytest.mark.parametrize(
    ("header", "expected"), [("7", [7]), (formatdate(0), [0]), ("9999", []), ("9" * 400, [])]
)
def test_retry_after_is_followed_within_the_limit(scripted, client, waits, header, expected):
    scripted.script["/x"] = [(429, b"", {"retry-after": header}), refusal(400)]
    with pytest.raises(nunatak.OperationalError):
        client().get("x")
    assert waits == expected


@pytest.mark.parametrize(
    "fault", [None, (200, b"<html>Sign in</html>"), *map(refusal, (303, 408, 500, 502, 503, 504))]
)
def test_a_change_of_unknown_outcome_is_not_sent_again(scripted, client, fault):
    scripted.script["/x"] = [fault, OK]
    with pytest.raises(nunatak.CommitStateUnknownError):
        client().post("x", {}, changes=True)
    assert len(scripted.to("/x")) == 1


@pytest.mark.parametrize("status", [307, 400, 401, 403, 404, 406, 409, 422, 429])
def test_a_refused_change_is_known_not_to_be_applied(scripted, client, status):
    scripted.script["/x"] = [refusal(status)]
    with pytest.raises(nunatak.OperationalError) as raised:
        client().post("x", {}, changes=True)
    assert not isinstance(raised.value, nunatak.CommitStateUnknownError)
    assert len(scripted.to("/x")) == (6 if status == 429 else 1)


@pytest.mark.parametrize("status", [400, 403, 404, 409])
def test_a_refusal_after_an_invited_resend_proves_nothing(scripted, client, status):
    scripted.script["/x"] = [(503, b"", {"retry-after": "0"}), refusal(status)]
    with pytest.raises(nunatak.CommitStateUnknownError):
        client().post("x", {}, changes=True)
    assert len(scripted.to("/x")) == 2


def test_an_idempotency_key_lasts_for_one_request(scripted, client):
    scripted.configure(**KEYS)
    scripted.script["/x"] = [None, refusal(502), OK]
    made = client()
    made.post("x", {}, changes=True)
    made.post("x", {}, changes=True)
    made.get("x")
    one, two, three, other, read = (r.headers.get("idempotency-key") for r in scripted.to("/x"))
    assert one == two == three != other
    assert uuid.UUID(one).version == 7
    assert read is None


def test_a_key_is_not_used_past_its_lifetime(scripted, client):
    scripted.configure(**{"idempotency-key-lifetime": "PT0.000001S"})
    scripted.script["/x"] = [None, OK]
    with pytest.raises(nunatak.CommitStateUnknownError):
        client().post("x", {}, changes=True)


@pytest.mark.parametrize("changes", [False, True])
def test_a_silent_server_can_be_interrupted(scripted, client, changes):
    arrived, finished = threading.Event(), threading.Event()
    scripted.script["/x"] = lambda request: (arrived.set(), finished.wait(), None)[2]

    def check():
        if arrived.is_set():
            raise nunatak.QueryInterruptedError("The query was interrupted.")

    made = client()
    expected = nunatak.CommitStateUnknownError if changes else nunatak.QueryInterruptedError
    with stoppable(check), pytest.raises(expected):
        made.post("x", {}, changes=changes)
    finished.set()


def test_a_wait_can_be_interrupted():
    def check():
        raise nunatak.QueryInterruptedError("The query was interrupted.")

    with stoppable(check), pytest.raises(nunatak.QueryInterruptedError):
        client_module.pause(3600)


def test_a_host_that_never_answers_names_the_limit(client):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        properties = {
            "uri": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            "rest.client.socket-timeout-ms": "50",
            "rest.client.max-retries": "0",
        }
        with pytest.raises(nunatak.OperationalError, match=r"no answer within 0\.05 s \(rest"):
            client(properties)


def test_an_unreachable_host_is_not_retried_at_the_start(client, waits):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(nunatak.OperationalError, match=r"Cannot reach catalog lake.*Check uri"):
            client({"uri": f"http://127.0.0.1:{unused.getsockname()[1]}"})
    assert not waits


def test_an_unknown_warehouse_is_named(serve, catalog):
    with pytest.raises(nunatak.OperationalError, match=r"Check warehouse \('other'\)"):
        catalog(serve(warehouse_name="one"), {"warehouse": "other"})


@pytest.mark.parametrize(
    "body",
    [
        b"<html></html>",
        b"",
        b"\xff\xfe",
        b"[" * 100_000,
        [],
        {"status": "up"},
        {"defaults": []},
        {"defaults": {"a": {}}},
        {"defaults": {}, "endpoints": [1]},
        {"overrides": {"prefix": "../admin"}},
        {"overrides": {"prefix": "a?b"}},
        {"overrides": {"uri": "file:///etc"}},
    ],
    ids=lambda body: repr(body)[:40],
)
def test_a_malformed_configuration_is_refused(scripted, client, body):
    scripted.script["/v1/config"] = [(200, body)]
    with pytest.raises(nunatak.OperationalError, match="not Iceberg's REST protocol"):
        client()


@pytest.mark.parametrize(
    "properties",
    [
        {"uri": closed_address()},
        {"uri": "http://127.0.0.1:99999"},
        {"uri": f"http://me:hunter2@{closed_address()}"},
        {"uri": f"http://{closed_address()}/?key=hunter2"},
        {"header.X-A": "hunter2\r\nX-B: b"},
        {"header.Host": "hunter2"},
        {"token": "hunter2\né"},
        {"rest.client.max-retries": "many"},
        {"rest.auth.type": "basic"},
        {"rest.auth.type": "oauth2"},
    ],
)
def test_bad_properties_are_refused_before_any_request(scripted, client, properties):
    with pytest.raises(nunatak.ProgrammingError) as raised:
        client(properties)
    assert "hunter2" not in str(raised.value)
    assert not scripted.requests


def test_an_answer_is_limited_in_size(scripted, client, monkeypatch):
    monkeypatch.setattr(transport, "MAX_ANSWER_BYTES", 1 << 20)
    scripted.script["/x"] = [(200, b" " * (2 << 20))]
    with pytest.raises(nunatak.OperationalError, match="larger than 1 MiB"):
        client().get("x")


def test_a_servers_words_become_one_short_line(scripted, client):
    scripted.script["/x"] = [refusal(400, "a\x1b[2J\nb" + "c " * 100_000)]
    with pytest.raises(nunatak.OperationalError) as raised:
        client().get("x")
    assert str(raised.value).isprintable()
    assert len(str(raised.value)) < 600


def test_pages_that_go_round_are_refused(scripted, catalog):
    scripted.script["/namespaces"] = [(200, {"namespaces": [], "next-page-token": "same"})]
    with pytest.raises(nunatak.OperationalError, match="pages never end"):
        catalog(scripted).list_namespaces()


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for loopback, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "both.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    file.write_bytes(made.public_bytes(pem) + private)
    return str(file)


def test_tls_is_verified_both_ways(client, certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    tls.load_verify_locations(certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    with Scripted(tls) as server:
        base = {"uri": server.url, "token": "hunter2"}
        with pytest.raises(nunatak.OperationalError, match=r"name it in ssl\.cabundle"):
            client(base)
        with pytest.raises(nunatak.ProgrammingError, match="always verified"):
            client(base | {"ssl.cabundle": "False"})
        with pytest.raises(nunatak.ProgrammingError, match=r"Cannot load ssl\.cabundle"):
            client(base | {"ssl.cabundle": certificate + ".missing"})
        with pytest.raises(nunatak.OperationalError):
            client(base | {"ssl.cabundle": certificate})
        assert not server.requests
        client(base | {"ssl.cabundle": certificate, "ssl.client.cert": certificate})
        assert len(server.requests) == 1
