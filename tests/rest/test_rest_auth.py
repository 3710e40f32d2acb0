"""Signing in, and keeping secrets where they belong."""

import base64
import hashlib
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import nunatak
from nunatak.catalog.rest import oauth
from nunatak_sql.errors import AccessDeniedError
from support.scripted import Scripted, refusal, told

OK = (200, {})
SIGV4 = {
    "rest.sigv4-enabled": "true",
    "rest.signing-region": "eu-west-1",
    "rest.signing-name": "glue",
    "rest.access-key-id": "AKIDEXAMPLE",
    "rest.secret-access-key": "hunter2-key",
    "rest.session-token": "hunter2-session",
}


def tokens(*names, life=1000):
    return [
        (200, {"access_token": name, "token_type": "bearer", "expires_in": life}) for name in names
    ]


def form(request):
    return dict(parse_qsl(request.body.decode()))


def bearers(server):
    return [request.headers.get("authorization") for request in server.to("/x")]


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=time.time())
    monkeypatch.setattr(oauth, "time", SimpleNamespace(time=lambda: now.seconds))
    return now


@pytest.mark.parametrize("family", ["rest.auth", "auth"])
def test_basic(scripted, client, family):
    given = {"type": "basic", "basic.username": "me", "basic.password": "pä:ss"}
    client({f"{family}.{name}": value for name, value in given.items()})
    encoded = base64.b64encode("me:pä:ss".encode()).decode()
    assert scripted.requests[0].headers["authorization"] == f"Basic {encoded}"


def test_an_unknown_way_to_sign_in_is_named(client):
    with pytest.raises(nunatak.NotSupportedError, match="'kerberos' is not supported"):
        client({"auth.type": "kerberos"})


@pytest.mark.parametrize(("life", "early"), [(1000, 100), (7200, 300)])
def test_a_token_is_renewed_early(scripted, client, clock, life, early):
    scripted.script |= {"/tokens": tokens("one", "two", life=life), "/x": [OK]}
    made = client({"credential": "id:se:cret", "audience": "lake"})
    for seconds in (life - early - 1, 2):
        clock.seconds += seconds
        made.get("x")
    assert bearers(scripted) == ["Bearer one", "Bearer two"]
    assert form(scripted.to("/tokens")[1]) == {
        "grant_type": "client_credentials",
        "client_id": "id",
        "client_secret": "se:cret",
        "scope": "catalog",
        "audience": "lake",
    }


def test_a_failed_early_renewal_keeps_the_token(scripted, client, clock):
    scripted.script |= {"/tokens": [*tokens("one"), refusal(500)], "/x": [OK]}
    made = client({"credential": "secret"})
    clock.seconds += 950
    made.get("x")
    made.get("x")
    assert bearers(scripted) == ["Bearer one"] * 2
    assert len(scripted.to("/tokens")) == 2


def test_a_bare_token_is_exchanged_before_its_stated_expiry(scripted, client, clock):
    claims = base64.urlsafe_b64encode(b'{"exp": %d}' % (clock.seconds + 100)).decode()
    token = f"e30.{claims.rstrip('=')}.signature"
    scripted.script |= {"/tokens": tokens("new"), "/x": [OK]}
    made = client({"token": token})
    clock.seconds += 95
    made.get("x")
    (exchange,) = scripted.to("/tokens")
    assert form(exchange)["subject_token"] == token
    assert exchange.headers["authorization"] == f"Bearer {token}"
    assert bearers(scripted) == ["Bearer new"]


@pytest.mark.parametrize("status", [401, 419])
def test_a_refused_token_is_replaced_once(scripted, client, status):
    scripted.script |= {"/tokens": tokens("one", "two", "three"), "/x": [refusal(status)]}
    with pytest.raises(nunatak.OperationalError, match="Check credential and scope"):
        client({"credential": "id:secret"}).post("x", {}, changes=True)
    assert bearers(scripted) == ["Bearer one", "Bearer two"]


def test_threads_share_one_renewal(serve, catalog):
    server = serve(credential="id:secret")
    lake = catalog(server)
    server.tokens.expire()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lake.list_namespaces, [()] * 8)) == [[("default",)]] * 8
    assert sum(request.path.endswith("/tokens") for request in server.requests) == 2


def test_wrong_keys_say_what_to_change(serve, catalog):
    with pytest.raises(nunatak.OperationalError, match=r"Cannot get a token.*Check credential"):
        catalog(serve(credential="id:secret"), {"credential": "id:wrong"})
    with pytest.raises(nunatak.OperationalError, match=r"401.*Set a valid token"):
        catalog(serve(token="right"), {"token": "wrong"})


def test_a_missing_privilege_has_its_own_error(scripted, client):
    scripted.script["/x"] = [refusal(403)]
    with pytest.raises(AccessDeniedError, match="ask for the privilege"):
        client({"token": "abcd"}).get("x")


def test_an_identity_provider_gets_none_of_the_catalogs_headers(scripted, client):
    with Scripted() as provider:
        provider.script["/token"] = tokens("one")
        given = {"client_id": "id", "client_secret": "secret", "token_url": f"{provider.url}/token"}
        nested = {f"auth.oauth2.{name}": value for name, value in given.items()}
        client({"auth.type": "oauth2", "header.X-Key": "key", **nested})
    assert "x-key" not in provider.requests[0].headers
    assert scripted.requests[0].headers["authorization"] == "Bearer one"


def test_redirects_are_not_followed(scripted, client):
    with Scripted() as other:
        scripted.script["/x"] = [(307, b"", {"location": f"{other.url}/x?sig=hunter2"})]
        with pytest.raises(nunatak.OperationalError, match="Redirects are not followed") as raised:
            client({"token": "token"}).get("x")
    assert "hunter2" not in told(raised.value)
    assert not other.requests


@pytest.mark.parametrize("secret", [{"token": "abcd"}, {"header.X-Key": "abcd"}, SIGV4])
def test_only_the_user_can_send_secrets_to_another_host(scripted, client, secret):
    with Scripted() as other:
        other.script["/x"] = [OK]
        scripted.configure(overrides={"uri": other.url, "rest.trusted-uris": other.url})
        with pytest.raises(nunatak.OperationalError, match=r"add it to rest\.trusted-uris"):
            client(secret)
        assert not other.requests
        client().get("x")
        client({**secret, "rest.trusted-uris": other.url}).get("x")
        assert len(other.requests) == 2


def test_a_server_cannot_choose_where_the_credential_goes(scripted, client):
    with Scripted() as other:
        scripted.configure(overrides={"oauth2-server-uri": f"{other.url}/tokens", "token": "given"})
        scripted.script |= {"/tokens": tokens("one", "two"), "/x": [refusal(401), OK]}
        client({"credential": "id:secret"}).get("x")
    assert bearers(scripted) == ["Bearer given", "Bearer two"]
    assert not other.requests


@pytest.mark.parametrize("echoing", ["/tokens", "/x"])
@pytest.mark.parametrize(
    "properties",
    [
        {"credential": "id:hunter2 &=é"},
        {"token": "hunter2"},
        {"header.X-Key": "hunter2"},
        {"auth.type": "basic", "auth.basic.username": "abc", "auth.basic.password": "hunter2"},
        SIGV4,
    ],
)
def test_no_secret_shows_even_if_the_server_repeats_it(
    scripted, client, caplog, properties, echoing
):
    def echo(request):
        names = ("authorization", "x-key", "x-amz-security-token")
        return refusal(401, f"{[request.headers.get(name) for name in names]} {request.body}")

    caplog.set_level(logging.DEBUG)
    scripted.script |= {"/tokens": tokens("hunter2-access"), echoing: echo}
    with pytest.raises(nunatak.OperationalError) as raised:
        client(properties).get("x")
    shown = told(raised.value) + caplog.text
    assert "hunter2" not in shown
    assert base64.b64encode(b"abc:hunter2").decode() not in shown


def test_sigv4_agrees_with_botocore(scripted, client):
    scripted.script["/a%1Fb"] = [refusal(500), OK]
    client({**SIGV4, "token": "abcd"}).post("namespaces/a%1Fb?parent=a%20b", {"é": 1})
    assert len(scripted.requests) == 3
    for sent in scripted.requests:
        names = sent.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
        headers = {name: sent.headers[name] for name in names}
        request = AWSRequest(sent.method, scripted.url + sent.path, headers, sent.body)
        request.context["timestamp"] = sent.headers["x-amz-date"]
        signer = SigV4Auth(Credentials("AKIDEXAMPLE", "hunter2-key"), "glue", "eu-west-1")
        text = signer.string_to_sign(request, signer.canonical_request(request))
        assert sent.headers["authorization"].endswith(signer.signature(text, request))
        assert sent.headers["x-amz-content-sha256"] == hashlib.sha256(sent.body).hexdigest()
        assert sent.headers["original-authorization"] == "Bearer abcd"
        assert {"host", "x-amz-security-token"} <= set(names)


def test_google_tokens_are_renewed(scripted, client, monkeypatch):
    class Keys:
        token, valid = "", False

        def refresh(self, request):
            self.token, self.valid = self.token + "g", True

    monkeypatch.setattr("google.auth.default", lambda scopes: (Keys(), "project"))
    scripted.script["/x"] = [refusal(401), OK]
    client({"rest.auth.type": "google"}).get("x")
    assert bearers(scripted) == ["Bearer g", "Bearer gg"]


@pytest.mark.filterwarnings("ignore:The load_credentials_from_file method")
def test_a_missing_google_key_file_says_what_to_change(client, tmp_path):
    with pytest.raises(nunatak.OperationalError, match=r"Check gcp\.auth\.credentials-path"):
        client({"auth.type": "google", "auth.google.credentials_path": str(tmp_path / "none")})
