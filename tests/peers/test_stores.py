"""Files and whole tables on S3, Azure and GCS, also through a proxy that breaks requests."""

import io
import itertools
import logging
import random
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from azure.storage.blob import BlobServiceClient, generate_container_sas
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials as Keys
from pyiceberg.table import StaticTable

import nunatak
from nunatak.storage import Storage, streams
from nunatak.storage.credentials import Credentials, Grant, SignedRequest
from nunatak.storage.remote import StoreUnavailableError
from nunatak.storage.stores.base import Store
from nunatak.storage.stores.s3 import S3Store
from nunatak_sql import errors
from support.proxy import Fault, Proxy
from support.servers.emulators import AZURE_ACCOUNTS
from support.servers.seaweed import KEY, ROLE, SECRET

pytestmark = pytest.mark.xdist_group("stores")

QUICK = {
    f"{family}.retry.{name}-wait-ms": "1"
    for family in ("s3", "adls", "gcs")
    for name in ("min", "max")
}
SOON = "TIMESTAMP '2999-01-01'"
LARGE = random.Random(0).randbytes(2**20) * 11


@dataclass
class Place:
    """An empty bucket, which `properties` reach through the proxy."""

    root: str
    properties: dict[str, str]
    proxy: Proxy

    def storage(self, **changed):
        return Storage({**self.properties, **changed})

    def methods(self):
        """Of the requests since the last call."""
        seen, self.proxy.requests = self.proxy.requests, []
        return [request.method for request in seen]

    def files(self, folder=""):
        return sorted(f.name for f in self.storage()._remote.listing(self.root + folder, True))


def rows_of(con, sql):
    return [tuple(row.values()) for row in con.sql(sql).to_pylist()]


def connection_string(url, account="test"):
    key = AZURE_ACCOUNTS[account]
    return f"AccountName={account};AccountKey={key};BlobEndpoint={url}/{account}"


@pytest.fixture
def s3(seaweed_with_iam):
    with Proxy(seaweed_with_iam.s3_url) as proxy:
        properties = {**seaweed_with_iam.s3_properties, **QUICK, "s3.endpoint": proxy.url}
        yield Place(f"s3://{seaweed_with_iam.new_bucket()}", properties, proxy)


@pytest.fixture
def azure(azurite):
    name = f"c{uuid.uuid4().hex}"
    for account in AZURE_ACCOUNTS:
        with BlobServiceClient.from_connection_string(connection_string(azurite, account)) as blobs:
            blobs.create_container(name)
    with Proxy(azurite) as proxy:
        properties = {**QUICK, "adls.connection-string": connection_string(proxy.url)}
        yield Place(f"abfss://{name}@test.dfs.core.windows.net", properties, proxy)


@pytest.fixture
def google(gcs):
    name = f"b{uuid.uuid4().hex}"
    httpx.post(f"{gcs}/storage/v1/b", json={"name": name}, trust_env=False).raise_for_status()
    with Proxy(gcs) as proxy:
        properties = {**QUICK, "gcs.service.host": proxy.url, "gcs.oauth2.token": "dummy-token"}
        yield Place(f"gs://{name}", properties, proxy)


@pytest.fixture(params=["s3", "azure", "google"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def smallest_parts(monkeypatch):
    monkeypatch.setattr(streams, "PART_BYTES", 5 * 2**20)


def test_files(place):
    storage, folder = place.storage(), f"{place.root}/a=%3A b+é"
    file = f"{folder}/x?y#z[1]*"
    storage.write(file, b"content")
    least = b"x" if file.startswith("gs:") else b""  # the emulator fails on an empty upload
    storage.write(f"{folder}/in/empty", least)
    storage.write(f"{folder}2/other", b"1")
    assert len(place.methods()) == 3
    ranges = [(file, 0, None), (file, 1, 2), (file, 5, None)]
    assert storage.read_many(ranges) == [b"content", b"on", b"nt"]
    assert place.methods() == ["GET"] * 3
    assert storage.read(f"{folder}/in/empty") == least
    for offset, length in (4, 4), (8, 1), (9, None):
        with pytest.raises(errors.CorruptFileError, match="it has 7 bytes"):
            storage.read(file, offset, length)
    assert storage.entries(folder) == [("in", True, False), ("x?y#z[1]*", False, False)]
    assert [storage.is_folder(each) for each in (folder, file)] == [True, False]
    assert [storage.exists(each) for each in (folder, file, file[:-1])] == [True, True, False]
    place.methods()
    tree = storage.tree(place.root)
    assert (place.methods(), tree.entries(folder)) == (["GET"], storage.entries(folder))
    assert abs(tree.modified_ms(file) / 1000 - datetime.now(UTC).timestamp()) < 3600
    storage.delete_many([file, f"{folder}/in/empty", f"{folder}/never"])
    assert place.files() == ["a=%3A b+é2/other"]
    with pytest.raises(errors.StorageError, match="the file is missing"):
        storage.read(file)


@pytest.mark.parametrize("fault", [Fault(429), Fault(503, applied=True), Fault(applied=True)])
def test_a_large_file_survives_the_failure_of_each_request(place, fault):
    # The emulator, unlike Google, refuses a part that it already has.
    spared = "PUT" if place.root.startswith("gs:") and fault.applied else None
    seen = set()

    def once(request):
        key = (request.method, request.path, request.headers.get("content-range"))
        is_new = key not in seen
        seen.add(key)
        return fault if is_new and request.method != spared else None

    place.proxy.choose = once
    storage, file = place.storage(), f"{place.root}/large"
    storage.write(file, LARGE)
    assert max(len(request.body) for request in place.proxy.requests) == streams.PART_BYTES
    assert storage.read(file) == LARGE
    assert place.files() == ["large"]


def test_a_failed_upload_leaves_nothing(place):
    with pytest.raises(KeyboardInterrupt), place.storage().create(f"{place.root}/f") as file:
        file.write(LARGE)
        raise KeyboardInterrupt
    assert place.files() == []


def test_a_failed_part_aborts_the_upload(s3, seaweed_with_iam):
    s3.proxy.choose = lambda request: Fault(500) if "partNumber=2" in request.path else None
    with pytest.raises(StoreUnavailableError, match="500"):
        s3.storage().write(f"{s3.root}/f", LARGE)
    uploads = seaweed_with_iam.client().list_multipart_uploads(Bucket=s3.root[5:])
    assert (uploads.get("Uploads", []), s3.files()) == ([], [])


def test_a_missing_bucket_is_named(place):
    storage, root = place.storage(), place.root.replace("://", "://no")
    for use in storage.list, storage.exists:
        with pytest.raises(errors.StorageError, match="does not exist"):
            use(f"{root}/f")


def test_credentials_do_not_follow_a_redirect(place):
    with Proxy(place.proxy.url) as elsewhere:
        place.proxy.choose = lambda r: Fault(307, headers={"Location": elsewhere.url + r.path})
        with pytest.raises(errors.StorageError, match="redirects"):
            place.storage().read(f"{place.root}/f")
        assert elsewhere.requests == []


def test_a_table_through_faults_and_upkeep(place):
    home, chance = f"{place.root}/t", random.Random(1)
    faults = itertools.cycle([Fault(429), Fault(500, True), Fault(503), Fault(), Fault(None, True)])
    place.proxy.choose = lambda request: next(faults) if chance.random() < 0.1 else None
    storage, rows = place.storage(), io.BytesIO()
    pq.write_table(pa.table({"id": [100]}), rows)
    storage.write(f"{place.root}/loose/deep/f.parquet", rows.getvalue())
    storage.write(f"{place.root}/t2/data/next-door.parquet", b"x")
    with nunatak.connect(properties=place.properties) as con:
        con.sql(f"CREATE TABLE t LOCATION '{home}' AS SELECT range AS id FROM range(5)")
        con.sql("DELETE FROM t WHERE id = 1; UPDATE t SET id = 7 WHERE id = 2")
        con.sql(f"CALL system.add_files('t', '`parquet`.`{place.root}/loose`')")
        storage.write(stray := f"{home}/data/stray.parquet", b"x")
        assert rows_of(con, "CALL system.remove_orphan_files('t')") == []
        con.sql(f"CALL system.expire_snapshots('t', older_than => {SOON})")
        call = f"CALL system.remove_orphan_files('t', older_than => {SOON}, dry_run => true)"
        assert rows_of(con, call) == [(stray,)]
        expected = [0, 3, 4, 7, 100]
        con.register_iceberg("again", home)
        for name in "t", "again":
            assert [id for (id,) in rows_of(con, f"FROM {name} ORDER BY id")] == expected

        place.proxy.choose = lambda request: None
        newest = max(n for n in storage.list(f"{home}/metadata") if n.endswith(".json"))
        theirs = {**place.properties, "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
        if place.root.startswith("gs:"):  # or gcsfs would ask Google about the token
            theirs["gcs.oauth2.token"] = "anon"
        table = StaticTable.from_metadata(f"{home}/metadata/{newest}", theirs)
        assert sorted(table.scan().to_arrow()["id"].to_pylist()) == expected
        con.sql("DROP TABLE t PURGE")
    assert place.files("/t") == ["data/stray.parquet"]
    assert place.files("/t2") == ["data/next-door.parquet"]


def test_upkeep_stops_if_a_table_that_may_share_files_cannot_be_read(s3, tmp_path):
    with nunatak.connect(tmp_path, properties=s3.properties) as con:
        con.sql(f"CREATE TABLE t LOCATION '{s3.root}/t' AS SELECT 1 AS id")
        con.sql(f"CREATE TABLE u (id INTEGER) LOCATION '{s3.root}/t/u'")
        con.sql(f"CALL system.add_files('u', '`parquet`.`{s3.root}/t/data`'); TRUNCATE t")
    s3.proxy.choose = lambda request: Fault(503) if "/t/u/" in request.path else None
    with nunatak.connect(tmp_path, properties=s3.properties) as con:
        with pytest.raises(errors.OperationalError, match="503"):
            con.sql(f"CALL system.expire_snapshots('t', older_than => {SOON})")
        s3.proxy.choose = lambda request: None
        assert rows_of(con, "FROM u") == [(1,)]


def test_a_tables_own_properties_redirect_nothing(s3):
    with Proxy(s3.proxy.url) as elsewhere, nunatak.connect(properties=s3.properties) as con:
        home = s3.root.replace("s3:", "s3a:")
        con.sql(
            f"CREATE TABLE t (id INTEGER) LOCATION '{home}/t' "
            f"TBLPROPERTIES ('s3.endpoint' = '{elsewhere.url}'); INSERT INTO t VALUES (1)"
        )
        assert (rows_of(con, "FROM t"), elsewhere.requests) == ([(1,)], [])


def test_listings_of_several_pages_and_bulk_deletes(place, monkeypatch):
    monkeypatch.setattr(Store, "listed_at_once", 2)
    monkeypatch.setattr(S3Store, "deletes_at_once", 3)
    storage, folder, names = place.storage(), f"{place.root}/d", list("abcde")
    for name in names:
        storage.write(f"{folder}/{name}", b"x")
    assert [entry.name for entry in storage.tree(place.root).entries(folder)] == names
    assert storage.list(folder) == names
    place.methods()
    storage.delete_many(f"{folder}/{name}" for name in names)
    assert place.methods() == (["POST"] * 2 if folder.startswith("s3:") else ["DELETE"] * 5)
    assert place.files() == []


def test_a_wrong_key_shows_no_secret(s3, azure, caplog):
    caplog.set_level(logging.DEBUG)
    wrong = {"s3.secret-access-key": "wrong-secret", "s3.session-token": "wrong-token"}
    signature = {"adls.sas-token.test": "sv=2020-01-01&sig=wrong-signature"}
    for place, changed, advice in (s3, wrong, "s3.access-key-id"), (azure, signature, "adls.sas"):
        with pytest.raises(errors.StorageError, match=f"refused.*Check.*{advice}") as caught:
            place.storage(**changed).read(f"{place.root}/f")
        assert caught.value.__context__ is None
        assert "wrong-" not in f"{caught.value} {caplog.text}"
        assert place.methods() == ["GET"]


def test_later_reads_skip_botocores_pipeline(s3):
    storage, files = s3.storage(), [f"{s3.root}/first", f"{s3.root}/a=%3A b+é~/x?y#z"]
    for file in files:
        storage.write(file, b"content")
        assert storage.read(file, 1, 2) == b"on"
    gets = [request for request in s3.proxy.requests if request.method == "GET"]
    assert ["amz-sdk-request" in request.headers for request in gets] == [True, False]
    faults = [Fault(503), Fault(applied=True)]
    s3.proxy.choose = lambda request: faults.pop() if faults else None
    assert storage.read(files[1]) == b"content"


def test_a_role(s3):
    storage = s3.storage(**{"client.assume-role.arn": ROLE})
    storage.write(f"{s3.root}/f", b"x")
    native = storage.native_store(f"{s3.root}/f")
    assert s3.proxy.requests[-1].headers["x-amz-security-token"] == native.session_token
    assert native.expires_at > datetime.now(UTC).timestamp()
    assert native.session_token not in repr(native)
    assert s3.methods() == ["POST", "PUT"]


def test_profiles_the_environment_and_no_credentials(s3, tmp_path, monkeypatch):
    bare, file = {"s3.endpoint": s3.proxy.url}, f"{s3.root}/f"
    with pytest.raises(errors.StorageError, match="no S3 credentials were found"):
        Storage(bare).read(file)
    with pytest.raises(errors.StorageError, match="refused"):
        Storage({**bare, "s3.anonymous": "true"}).read(file)
    assert "authorization" not in s3.proxy.requests[-1].headers
    (tmp_path / "keys").write_text(f"[p]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    Storage({**bare, "s3.profile-name": "p"}).write(file, b"x")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    assert Storage(bare).read(file) == b"x"
    assert Storage(bare).native_store(file).secret_access_key == SECRET


def test_credentials_that_end_in_the_middle_of_an_upload(s3, seaweed_with_iam):
    tokens = []

    def vend():
        name = f"session{len(tokens)}"
        lent = seaweed_with_iam.client("sts").assume_role(RoleArn=ROLE, RoleSessionName=name)
        keys = lent["Credentials"]
        tokens.append(keys["SessionToken"])
        config = {
            "s3.access-key-id": keys["AccessKeyId"],
            "s3.secret-access-key": keys["SecretAccessKey"],
            "s3.session-token": keys["SessionToken"],
        }
        return [Grant(s3.root, config)]

    def expire(request):
        is_first = request.headers["x-amz-security-token"] == tokens[0]
        body = b"<Error><Code>ExpiredToken</Code></Error>"
        return Fault(400, body=body) if is_first and "partNumber" in request.path else None

    s3.proxy.choose = expire
    storage = s3.storage().configured({}, credentials=Credentials(vend(), vend))
    storage.write(f"{s3.root}/f", LARGE)
    assert (storage.read(f"{s3.root}/f") == LARGE, len(tokens)) == (True, 2)


def test_remote_signing(s3):
    asked = []

    def sign(request):
        asked.append(request)
        headers = {name: values[0] for name, values in request.headers.items()}
        signed = AWSRequest(request.method, request.uri, headers)
        signer = S3SigV4Auth(Keys(KEY, SECRET), "s3", request.region)
        signer._should_sha256_sign_payload = lambda request: False
        signer.add_auth(signed)
        return SignedRequest(request.uri, {name: [v] for name, v in signed.headers.items()})

    storage = Storage().configured({"s3.endpoint": s3.proxy.url}, signer=sign)
    files = [f"{s3.root}/a b", f"{s3.root}/large"]
    storage.write(files[0], b"small")
    storage.write(files[1], LARGE)
    assert storage.read_many([(file, 1, 2) for file in files]) == [b"ma", LARGE[1:3]]
    assert (storage.list(s3.root), storage.native_store(files[0])) == (["a b", "large"], None)
    storage.delete_many(files)
    assert "<Key>large</Key>" in asked[-1].body
    assert (len(asked), s3.files()) == (len(s3.proxy.requests) - 1, [])


def test_encryption_is_asked_for(s3):
    s3.proxy.choose = lambda request: Fault(200)
    s3.storage(**{"s3.sse.type": "kms", "s3.sse.key": "alias/k"}).write(f"{s3.root}/f", b"x")
    own = s3.storage(**{"s3.sse.type": "custom", "s3.sse.key": "a2V5", "s3.sse.md5": "bWQ1"})
    own.read(f"{s3.root}/f")
    put, get = (request.headers for request in s3.proxy.requests)
    assert put["x-amz-server-side-encryption-aws-kms-key-id"] == "alias/k"
    assert get["x-amz-server-side-encryption-customer-key"] == "a2V5"
    assert own.native_store(f"{s3.root}/f") is None


def test_a_presigned_url(s3, seaweed_with_iam):
    s3.storage().write(file := f"{s3.root}/f", b"content")
    where = {"Bucket": s3.root[5:], "Key": "f"}
    url = seaweed_with_iam.client().generate_presigned_url("get_object", where)
    with Storage().linked({file: url}).open(file) as opened:
        assert (opened.seek(3), opened.read()) == (3, b"tent")


def test_two_azure_accounts_each_get_their_own_signature(azure, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection_string(azure.proxy.url))
    container, expiry = urlsplit(azure.root).username, datetime.now(UTC) + timedelta(hours=1)
    properties = {}
    for name, key in AZURE_ACCOUNTS.items():
        properties[f"adls.connection-string.{name}"] = f"{azure.proxy.url}/{name}"
        properties[f"adls.sas-token.{name}.dfs.core.windows.net"] = generate_container_sas(
            name, container, key, permission="rwl", expiry=expiry
        )
    storage = Storage(properties)
    files = {n: f"wasbs://{container}@{n}.blob.core.windows.net/f" for n in AZURE_ACCOUNTS}
    for name, file in files.items():
        storage.write(file, name.encode())
    assert [storage.read(file).decode() for file in files.values()] == list(files)
    assert not any("authorization" in request.headers for request in azure.proxy.requests)
    assert Storage().read(files["test"]) == b"test"


def test_copy_and_the_file_functions(place):
    rows = "SELECT range x, range % 3 k FROM range(3000)"
    with nunatak.connect(properties=place.properties) as con:
        for name in "f.parquet", "f.csv.gz", "f.json":
            con.sql(f"COPY (SELECT 0 x) TO '{place.root}/{name}'")
            con.sql(f"COPY ({rows}) TO '{place.root}/{name}'")
            assert rows_of(con, f"SELECT max(x) FROM '{place.root}/{name}'") == [(2999,)]
        for _ in range(2):
            con.sql(
                f"COPY ({rows}) TO '{place.root}/p' (FORMAT parquet, PARTITION_BY k, OVERWRITE)"
            )
        for pattern in "p", "p/*/*.parquet", "p/**/data_[0-9].parquet":
            query = (
                f"SELECT count(*), max(x) FROM read_parquet('{place.root}/{pattern}') WHERE k = 1"
            )
            assert (rows_of(con, query), con.last_metrics.files_read) == ([(1000, 2998)], 1)
        place.proxy.choose = lambda request: Fault(400) if request.body else None
        with pytest.raises(errors.StorageError):
            con.sql(f"COPY (SELECT 0 x) TO '{place.root}/f.parquet'")
        assert rows_of(con, f"SELECT count(*) FROM '{place.root}/f.parquet'") == [(3000,)]
