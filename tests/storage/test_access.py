"""Which credentials go where, and that none is shown. No request leaves the process."""

import pickle
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nunatak.storage import Storage, credentials
from nunatak.storage.credentials import Credentials, Grant
from nunatak.storage.secrets import is_secret, without_secrets
from nunatak.storage.stores.azure_account import account_of
from nunatak.storage.stores.other import hdfs_options
from nunatak_sql import errors
from support.ports import closed_address

HERE, ELSEWHERE = (f"http://{closed_address(name)}" for name in "ab")
ENDPOINT = {"s3.endpoint": HERE, "s3.region": "r"}
FILE = "s3://bucket/t/f"


def keys(name, **more):
    return {"s3.access-key-id": name, "s3.secret-access-key": f"{name}-secret", **more}


def expiring(name, seconds):
    return [Grant("s3://", keys(name) | {"s3.session-token-expires-at-ms": str(seconds * 1000)})]


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 0

        def time(self):
            return self.now

    monkeypatch.setattr(credentials, "time", clock := Clock())
    return clock


def test_the_longest_prefix_wins_and_replaces_the_users_keys_as_a_whole():
    grants = [Grant("s3://bucket/", keys("wide")), Grant("s3a://bucket/t/", keys("narrow"))]
    own = Storage(ENDPOINT | keys("own") | {"s3.session-token": "own-token"})
    view = own.configured({}, credentials=Credentials(grants))
    found = [view.native_store(f) for f in (FILE, "s3n://bucket/t2/f", "s3://other/f")]
    assert [(store.access_key_id, store.session_token) for store in found] == [
        *(("narrow", None), ("wide", None), ("own", "own-token"))
    ]
    assert own.native_store(FILE).access_key_id == "own"
    assert "-secret" not in repr([found, grants, vars(view)["_remote"]])


def test_credentials_are_refreshed_early_and_outlast_a_failed_refresh(clock):
    answers = [errors.OperationalError("down"), expiring("b", 7200), errors.OperationalError("up")]

    def refresh():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    held = Credentials(expiring("a", 3600), refresh)
    for clock.now, name, left in (3299, "a", 3), (3301, "a", 2), (3302, "a", 2), (3500, "b", 1):
        assert (held.grant_for(FILE).config["s3.access-key-id"], len(answers)) == (name, left)
    clock.now = 7200
    with pytest.raises(errors.OperationalError, match="up"):
        held.grant_for(FILE)


def test_many_refusals_of_one_grant_cause_one_refresh(clock):
    calls = []
    held = Credentials(expiring("a", 3600), lambda: calls.append(1) or expiring("b", 3600))
    refused = held.grant_for(FILE)
    assert ([held.renew(FILE, refused) for _ in range(3)], calls) == ([True] * 3, [1])


def test_keys_stay_with_their_endpoint():
    own, moved = Storage(ENDPOINT | keys("own")), {"s3.endpoint": ELSEWHERE}
    with pytest.raises(errors.StorageError, match=f"were given for {HERE}"):
        own.configured(moved).read(FILE)
    assert own.configured(moved | keys("new")).native_store(FILE).endpoint == ELSEWHERE


def test_accounts_share_no_cached_bytes_but_rotating_keys_do():
    root = Storage()
    first, second = (root.configured(ENDPOINT | keys(name)) for name in "ab")
    elsewhere = root.configured(keys("a") | {"s3.endpoint": ELSEWHERE})
    lent = [first.configured({}, credentials=Credentials([Grant("", keys(name))])) for name in "cd"]
    views = [root, first, second, elsewhere, *lent]
    kept = [view.cache.get(FILE, lambda n=n: n, lambda _: 1) for n, view in enumerate(views)]
    assert kept == [0, 1, 2, 3, 1, 1]
    assert pickle.loads(pickle.dumps(lent[0])).cached_bytes == 0 < root.cached_bytes


@pytest.mark.parametrize(
    ("properties", "advice"),
    [
        ({"s3.access-key-id": "a"}, "Set both"),
        (keys("a") | {"s3.endpoint": closed_address()}, "must start with https://"),
        (keys("a") | {"s3.path-style-access": "yes"}, "true or false"),
        (keys("a") | {"s3.connect-timeout": "soon"}, "must be a number"),
        (keys("a") | {"s3.sse.type": "best"}, "none, s3, kms"),
        ({"s3.remote-signing-enabled": "true"}, "needs a REST catalog"),
    ],
)
def test_bad_properties(properties, advice):
    with pytest.raises(errors.ProgrammingError, match=advice):
        Storage(ENDPOINT | properties).read(FILE)


@pytest.mark.parametrize(
    ("module", "scheme", "extra"),
    [("s3fs", "s3a", "s3"), ("azure.storage.blob.aio", "abfss", "azure"), ("gcsfs", "gs", "gcs")],
)
def test_a_missing_extra(module, scheme, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(errors.NotSupportedError, match=rf"nunatak\[{extra}\]"):
        Storage().read(f"{scheme}://bucket/f")


def test_an_azure_credential_is_for_one_account_on_azures_hosts(monkeypatch):
    host, key = "a.dfs.core.windows.net", {"adls.account-name": "a", "adls.account-key": "k"}
    credential = {"account_name": "a", "account_key": "k"}
    assert account_of(key, host) == ("https://a.blob.core.windows.net", credential)
    with pytest.raises(errors.ProgrammingError, match="credentials are for 'a'"):
        account_of(key, "b.dfs.core.windows.net")
    with pytest.raises(errors.ProgrammingError, match="not one of Azure's hosts"):
        account_of({"adls.token": "t"}, f"{host}.example")
    monkeypatch.setattr("azure.identity.aio.DefaultAzureCredential", lambda: "chain")
    monkeypatch.setattr("azure.identity.aio.ClientSecretCredential", lambda *given, **_: given)
    principal = {"adls.tenant-id": "t", "adls.client-id": "c", "adls.client-secret": "s"}
    assert account_of(principal, host).credential == ("t", "c", "s")
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", "AccountName=b;AccountKey=k")
    assert account_of({}, host).credential == "chain"


def test_azure_accounts_in_layers_do_not_mix():
    first = {
        "adls.connection-string": "AccountName=a;AccountKey=ka;BlobEndpoint=http://127.0.0.1/a"
    }
    second = {"adls.account-name": "b", "adls.account-key": "kb"}
    for lower, upper in (first, second), (second, first):
        assert account_of(Storage(lower).configured(upper).properties, "") == account_of(upper, "")


def test_an_hdfs_location_names_its_own_cluster():
    properties = {"hdfs.host": "usual", "hdfs.port": "9000"}
    found = [hdfs_options(properties, authority) for authority in ("", "other:1", "other")]
    assert [(o["host"], o["port"]) for o in found] == [("usual", 9000), ("other", 1), ("other", 0)]


def test_which_properties_are_secret():
    secret = "s3.secret-access-key s3.session-token s3.sse.key adls.account-key credential token"
    secret += " adls.connection-string gcs.oauth2.token header.Authorization jdbc.password"
    plain = "s3.endpoint uri warehouse oauth2-server-uri client.refresh-credentials-endpoint"
    assert list(filter(is_secret, f"{secret} {plain}".split())) == secret.split()


@given(st.text("abcXYZ019+/=", min_size=8), st.text())
def test_no_secret_survives(secret, around):
    for properties in (
        {"token": secret},
        {"credential": f"id:{secret}"},
        {"adls.connection-string": f"AccountName=a;AccountKey={secret};"},
        {"uri": f"https://host/f?sig={secret}"},
    ):
        assert secret not in without_secrets(f"{around}{secret}{around}", properties)


def test_local_files_import_no_client():
    script = (
        "import sys; from nunatak.storage import Storage; "
        "Storage().configured({'s3.region': 'r'}).read_many([(sys.executable, 0, 1)] * 2); "
        "assert not {'fsspec', 'httpx', 'asyncio', 'ssl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
