"""What comes with a table: its token, its keys and its signer."""

import copy
import json
import random
from urllib.parse import parse_qsl

import pytest

import nunatak
from nunatak.catalog.protocol import TableName
from nunatak.storage import Storage
from nunatak.storage.credentials import SignRequest
from support.scripted import Scripted, refusal, told

T = TableName(("n",), "t")
FILE = "s3://b/t/data/f"
DELEGATION = "x-iceberg-access-delegation"
CREDENTIALS = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials"
SIGN = "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}/sign"
SIGNING = {"s3.remote-signing-enabled": "true"}
READ = SignRequest("GET", "http://127.0.0.1/b/f", "r", {"range": ["bytes=0-1"]})
SIGNED = {"uri": READ.uri, "headers": {"Authorization": ["signed"]}}
METADATA = {
    "format-version": 2,
    "table-uuid": "one",
    "location": "s3://b/t",
    "current-schema-id": 0,
    "schemas": [{"type": "struct", "schema-id": 0, "fields": []}],
    "partition-specs": [{"spec-id": 0, "fields": []}],
    "properties": {},
}


def keys(name):
    return {"s3.access-key-id": f"id-{name}", "s3.secret-access-key": f"secret-{name}"}


def vended(name):
    return {"storage-credentials": [{"prefix": "s3://b/t", "config": keys(name)}]}


def loaded(**more):
    return 200, {"metadata-location": "s3://b/t/m.json", "metadata": METADATA, **more}


@pytest.fixture
def lent(monkeypatch):
    """What the latest table's storage was given."""
    given, configured = {}, Storage.configured

    def spy(self, properties, **options):
        given.update(options)
        return configured(self, properties, **options)

    monkeypatch.setattr(Storage, "configured", spy)
    return given


def renewed(credentials):
    credentials.renew(FILE, credentials.grant_for(FILE))
    return credentials.grant_for(FILE).config


def test_new_keys_leave_the_table_the_same_object(scripted, catalog, lent):
    scripted.script["/t"] = [
        loaded(config=keys("wide") | {"expiration-time": n}, **vended(n)) for n in "12"
    ]
    lake = catalog(scripted, {"token": "abcd", "header.X-Key": "abcd"})
    table = lake.load_table(T)
    assert lake.load_table(T) is table
    assert lent["credentials"].grant_for(FILE).config == keys("2")
    assert keys("wide").items() <= lent["credentials"].grant_for("s3://c/f").config.items()
    assert "abcd" not in str(table.storage.properties)
    assert "secret-" not in repr(table)


@pytest.mark.parametrize(
    ("endpoints", "config", "route"),
    [
        ([CREDENTIALS], {}, "/v1/namespaces/n/tables/t/credentials"),
        ([], {"client.refresh-credentials-endpoint": "v1/own/credentials"}, "/v1/own/credentials"),
        ([], {}, "/v1/namespaces/n/tables/t"),
    ],
)
def test_keys_are_renewed_by_the_route_that_there_is(
    scripted, catalog, lent, endpoints, config, route
):
    scripted.configure(endpoints=endpoints)
    scripted.script["/t"] = [(*loaded(config=config, **vended(n)), {"etag": "e"}) for n in "12"]
    scripted.script["/credentials"] = [(200, vended("2"))]
    catalog(scripted).load_table(T)
    assert renewed(lent["credentials"]) == keys("2")
    assert scripted.requests[-1].path == route
    assert "if-none-match" not in scripted.requests[-1].headers


def test_another_hosts_refresh_route_is_passed_over(scripted, catalog, lent):
    with Scripted() as other:
        config = {"client.refresh-credentials-endpoint": f"{other.url}/credentials"}
        scripted.script["/t"] = [loaded(config=config, **vended(n)) for n in "12"]
        catalog(scripted, {"token": "abcd"}).load_table(T)
        assert renewed(lent["credentials"]) == keys("2")
    assert not other.requests


def test_a_replaced_table_lends_no_keys_to_the_old_one(scripted, catalog, lent):
    other = loaded(metadata=METADATA | {"table-uuid": "two"}, **vended("2"))
    scripted.script["/t"] = [loaded(**vended("1")), other]
    catalog(scripted).load_table(T)
    with pytest.raises(nunatak.StorageError, match="has replaced"):
        renewed(lent["credentials"])


def test_vended_keys_stay_out_of_properties_and_errors(scripted, catalog):
    metadata = METADATA | {"properties": {**keys("1"), "owner": "me"}}
    scripted.script["/t"] = [loaded(metadata=metadata, **vended("1")), refusal(403, "secret-1")]
    lake = catalog(scripted)
    assert lake.load_table(T).metadata.properties == {"owner": "me"}
    with pytest.raises(nunatak.OperationalError) as raised:
        lake.load_table(T)
    assert "secret-1" not in told(raised.value)


@pytest.mark.parametrize(
    ("endpoints", "config", "route"),
    [
        ([SIGN], {}, "/v1/namespaces/n/tables/t/sign"),
        ([], {}, "/v1/aws/s3/sign"),
        ([SIGN], {"s3.signer.endpoint": "v1/own/sign"}, "/v1/own/sign"),
    ],
)
def test_the_signer_is_found(scripted, catalog, lent, endpoints, config, route):
    scripted.configure(endpoints=endpoints)
    scripted.script |= {"/t": [loaded(config=SIGNING | config)], "/sign": [(200, SIGNED)]}
    catalog(scripted).load_table(T)
    assert lent["signer"](READ).headers == {"Authorization": ("signed",)}
    assert scripted.requests[-1].path == route


@pytest.mark.parametrize(("caching", "requests"), [("private", 1), ("no-cache", 2), ("", 2)])
def test_only_private_signatures_are_used_again(scripted, catalog, lent, caching, requests):
    signing = {"remote-signing-config": {"properties": {"a": "b"}, "headers": {"X-C": ["d"]}}}
    scripted.script["/t"] = [loaded(config=SIGNING, **signing)]
    scripted.script["/sign"] = [(200, SIGNED, {"cache-control": caching})]
    catalog(scripted).load_table(T)
    assert lent["signer"](READ) == lent["signer"](READ)
    sent = scripted.to("/sign")
    assert len(sent) == requests
    assert (json.loads(sent[0].body)["properties"], sent[0].headers["x-c"]) == ({"a": "b"}, "d")


def test_a_signer_on_another_host_gets_no_token(scripted, catalog, lent):
    with Scripted() as other:
        other.script["/sign"] = [refusal(401)]
        config = SIGNING | {"signer.endpoint": f"{other.url}/sign?key=hunter2", "token": "hunter2"}
        scripted.script["/t"] = [loaded(config=config)]
        catalog(scripted, {"token": "hunter2", "header.X-Key": "hunter2"}).load_table(T)
        with pytest.raises(nunatak.StorageError, match=r"rest\.trusted-uris") as raised:
            lent["signer"](READ)
    assert "hunter2" not in told(raised.value) + str(other.requests[0].headers)


def test_a_tables_token_may_have_to_be_exchanged(scripted, catalog, lent):
    kind = "urn:ietf:params:oauth:token-type:jwt"
    scripted.script["/t"] = [loaded(config=SIGNING | {kind: "subject"})]
    scripted.script |= {"/tokens": [(200, {"access_token": "own"})], "/sign": [(200, SIGNED)]}
    catalog(scripted, {"token": "actor"}).load_table(T)
    lent["signer"](READ)
    form = dict(parse_qsl(scripted.to("/tokens")[0].body.decode()))
    assert [form[key] for key in ("subject_token", "subject_token_type", "actor_token")] == [
        "subject",
        kind,
        "actor",
    ]
    assert scripted.requests[-1].headers["authorization"] == "Bearer own"


def test_a_server_that_cannot_delegate_is_not_asked_again(scripted, catalog):
    no = refusal(400, "Credential vending was requested, but no credentials are available")
    scripted.script["/t"] = lambda request: no if DELEGATION in request.headers else loaded()
    lake = catalog(scripted)
    assert lake.load_table(T) is lake.load_table(T)
    asked = [request.headers.get(DELEGATION) for request in scripted.requests]
    assert asked == [None, "vended-credentials,remote-signing", None, None]
    with pytest.raises(nunatak.OperationalError, match="remove header"):
        catalog(scripted, {f"header.{DELEGATION}": "vended-credentials"}).load_table(T)


@pytest.mark.parametrize("stated", ["none", "remote-signing", ""])
def test_the_user_chooses_the_delegation(scripted, catalog, stated):
    scripted.script["/t"] = [loaded()]
    catalog(scripted, {"header.X-Iceberg-Access-Delegation": stated}).load_table(T)
    assert scripted.requests[-1].headers.get(DELEGATION, "") == stated


@pytest.mark.parametrize("status", [400, 500])
def test_a_name_that_the_server_cannot_take_is_not_found(scripted, catalog, status):
    scripted.script["/T"] = [refusal(status)]
    scripted.script["/namespaces"] = [(200, {"namespaces": [["n"]]})]
    with pytest.raises(nunatak.TableNotFoundError):
        catalog(scripted).load_table(TableName(("n",), "T"))
    assert len(scripted.to("/T")) == 1


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_damaged_load_results_give_our_errors(scripted, catalog):
    signing = {"remote-signing-config": {"properties": {"a": "b"}, "headers": {"c": ["d"]}}}
    whole = loaded(config={"token": "abcd", "header.a": "b"}, **vended("1"), **signing)[1]
    junk = [None, 1, -1.5, True, "", "\n", "é", [], [[]], [1], {}, {"a": {}}, 1 << 70]
    chance, lake, refused = random.Random(1), catalog(scripted), 0
    for _ in range(400):
        result = copy.deepcopy(whole)
        parent, key = chance.choice(list(places(result)))
        parent[key] = chance.choice(junk)
        scripted.script["/t"] = [(200, result, {"etag": chance.choice(["a", "é", "a b"])})]
        try:
            lake.load_table(T)
        except nunatak.DatabaseError:
            refused += 1
    assert 100 < refused < 400
