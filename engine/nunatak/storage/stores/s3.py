"""Amazon S3 and the stores that speak its protocol."""

import os
import re
from collections.abc import Sequence
from typing import Any

import aiohttp
import botocore.exceptions as boto
from botocore.parsers import ResponseParserError

from nunatak.storage import paths
from nunatak.storage.credentials import Signer
from nunatak.storage.native import NativeStore
from nunatak.storage.properties import Properties, first, switch
from nunatak.storage.stores import base, s3_client
from nunatak.storage.stores.base import Listed, Page, Part, Store, StoreError, Trouble
from nunatak.storage.stores.loop import run
from nunatak.storage.stores.s3_direct import DirectReads
from nunatak_sql.errors import ProgrammingError

_REFUSALS = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired", "400")  # HEAD has no code
_PASSING = ("RequestTimeout", "SlowDown", "InternalError", "OperationAborted", "Throttling")
_UNANSWERED = (
    boto.ConnectionError,
    boto.HTTPClientError,
    boto.IncompleteReadError,
    ResponseParserError,
    aiohttp.ClientError,
    OSError,
)
_ENCRYPTIONS = {"s3": "AES256", "kms": "aws:kms", "dsse-kms": "aws:kms:dsse"}


class S3Store(Store):
    deletes_at_once = 1000
    parts_at_once = 3
    about_credentials = "s3.access-key-id and s3.secret-access-key, and what they may do"
    about_endpoint = "s3.endpoint, s3.region"

    def __init__(self, properties: Properties, signer: Signer | None) -> None:
        self._properties = properties
        if signer is not None:
            self.about_credentials = "what the catalog, which signs the requests, lets you do"
        self._customer_key, self._new_object = _object_options(properties)
        self._system = s3_client.file_system(properties, signer)
        # Whether a GET takes a signature made with our own keys, and nothing else.
        self._is_plain = not (self._system.anon or self._system.req_kw or self._customer_key)
        self._direct = DirectReads(self._system.session)
        self._regions: dict[str, str] = {}

    async def _request(self, operation: str, **arguments: Any) -> Any:
        # s3fs's own methods retry, list and cache in ways that would multiply our requests.
        client = await self._system.set_session()
        answer = await getattr(client, operation)(**arguments, **self._system.req_kw)
        if "Body" in answer:
            body = answer["Body"]
            try:
                answer["Body"] = await body.read()
            finally:
                body.close()
        return answer

    def _call(self, operation: str, location: str, **arguments: Any) -> Any:
        bucket, key = paths.split(location)
        if not key:
            raise StoreError(Trouble.MISSING, "it is a bucket, not a file")
        return run(self._request(operation, Bucket=bucket, Key=key, **arguments))

    def read(self, location: str, offset: int, length: int | None) -> bytes:
        span = base.byte_range(offset, length)
        answer = run(self._read_directly(location, span)) if self._is_plain else None
        if answer is None:
            wanted = {"Range": span} if span else {}
            answer = self._call("get_object", location, **wanted, **self._customer_key)
        data: bytes = answer["Body"]
        return data if answer.get("ContentRange") else base.cut(data, offset, length)

    async def _read_directly(self, location: str, span: str | None) -> Any:
        bucket, key = paths.split(location)
        client = await self._system.set_session()
        return await self._direct.get(client, bucket, key, span) if key else None

    def stat(self, location: str) -> Listed:
        answer = self._call("head_object", location, **self._customer_key)
        modified = base.milliseconds(answer.get("LastModified"))
        return Listed("", answer["ContentLength"], modified, etag=answer.get("ETag"))

    def page(self, folder: str, deep: bool, token: str | None) -> Page:
        bucket, key = paths.split(folder)
        prefix = base.prefix_of(key)
        options = {
            "Delimiter": None if deep else "/",
            "ContinuationToken": token,
            "MaxKeys": self.listed_at_once,
        }
        given = {name: value for name, value in options.items() if value}
        answer = run(self._request("list_objects_v2", Bucket=bucket, Prefix=prefix, **given))
        found = [Listed(e["Prefix"][len(prefix) :]) for e in answer.get("CommonPrefixes", ())]
        found += (
            Listed(e["Key"][len(prefix) :], e["Size"], base.milliseconds(e.get("LastModified")))
            for e in answer.get("Contents", ())
        )
        return found, answer["NextContinuationToken"] if answer["IsTruncated"] else None

    def put(self, location: str, data: bytes) -> None:
        self._call("put_object", location, Body=data, **self._new_object)

    def begin(self, location: str) -> Any:
        return self._call("create_multipart_upload", location, **self._new_object)["UploadId"]

    def send(self, location: str, upload: Any, part: Part) -> Any:
        which = {"UploadId": upload, "PartNumber": part.number, **self._customer_key}
        answer = self._call("upload_part", location, Body=part.data, **which)
        return {"PartNumber": part.number, "ETag": answer["ETag"]}

    def complete(self, location: str, upload: Any, receipts: Sequence[Any]) -> None:
        parts = {"Parts": list(receipts)}
        self._call("complete_multipart_upload", location, UploadId=upload, MultipartUpload=parts)

    def abort(self, location: str, upload: Any) -> None:
        self._call("abort_multipart_upload", location, UploadId=upload)

    def delete(self, locations: Sequence[str]) -> None:
        if len(locations) == 1:
            self._call("delete_object", locations[0])
            return
        bucket = paths.split(locations[0])[0]
        batch = {"Objects": [{"Key": paths.split(each)[1]} for each in locations], "Quiet": True}
        answer = run(self._request("delete_objects", Bucket=bucket, Delete=batch))
        for failure in answer.get("Errors", ()):
            if (code := failure.get("Code")) != "NoSuchKey":
                status = 503 if code in _PASSING else 403 if code == "AccessDenied" else 400
                raise self.answered(status, f"{code} for {failure.get('Key')}")

    def current_keys(self) -> dict[str, str]:
        """What the role, the profile or the environment yields now, as properties."""
        return {} if self._system.anon else run(self._current_keys())

    async def _current_keys(self) -> dict[str, str]:
        await self._system.set_session()
        if (source := await self._system.session.get_credentials()) is None:
            raise boto.NoCredentialsError()
        keys = await source.get_frozen_credentials()
        found = {"s3.access-key-id": keys.access_key, "s3.secret-access-key": keys.secret_key}
        if keys.token:
            found["s3.session-token"] = keys.token
        if expiry := getattr(source, "_expiry_time", None):
            found["s3.session-token-expires-at-ms"] = str(int(expiry.timestamp() * 1000))
        return found

    def native(self, location: str) -> NativeStore | None:
        properties = self._properties
        if (
            not self._is_plain
            or first(properties, "s3.proxy-uri")
            or ("s3.endpoint" in properties and s3_client.addressing(properties) == "virtual")
        ):
            return None
        return run(self._native(paths.split(location)[0]))

    async def _native(self, bucket: str) -> NativeStore | None:
        client = await self._system.set_session()
        if (source := await self._system.session.get_credentials()) is None:
            raise boto.NoCredentialsError()
        keys = await source.get_frozen_credentials()
        endpoint = client.meta.endpoint_url
        region = client.meta.region_name
        if re.fullmatch(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com", endpoint):
            region = await self._region_of(client, bucket)
            endpoint = f"https://s3.{region}.amazonaws.com"
        # The executor's client fills what we leave out from the environment.
        overriding = ["AWS_CA_BUNDLE", "AWS_SKIP_SIGNATURE"]
        overriding += () if keys.token else ("AWS_SESSION_TOKEN", "AWS_TOKEN")
        if any(map(os.environ.get, overriding)) or os.environ.get(
            "AWS_ENDPOINT_URL_S3", endpoint
        ) not in ("", endpoint):
            return None
        expiry = getattr(source, "_expiry_time", None)
        secrets = (keys.access_key, keys.secret_key, keys.token)
        return NativeStore("s3", bucket, endpoint, region, *secrets, expiry and expiry.timestamp())

    async def _region_of(self, client: Any, bucket: str) -> str:
        """The executor's client does not follow Amazon to a bucket's own region."""
        stated = s3_client.region(self._properties)
        if stated and not switch(self._properties, "s3.cross-region-access-enabled"):
            return stated
        if bucket not in self._regions:
            try:
                answer = await client.head_bucket(Bucket=bucket)
            except boto.ClientError as error:
                answer = error.response
            headers = answer["ResponseMetadata"].get("HTTPHeaders", {})
            self._regions[bucket] = headers.get("x-amz-bucket-region") or stated or "us-east-1"
        return self._regions[bucket]

    def explain(self, error: Exception) -> StoreError:
        if isinstance(error, s3_client.RedirectError):
            return self.answered(error.args[0])
        if isinstance(error, boto.ClientError):
            return self._explain_answer(error)
        if isinstance(error, boto.NoCredentialsError):
            return StoreError(
                Trouble.REFUSED,
                "no S3 credentials were found. Set s3.access-key-id and s3.secret-access-key, "
                "or s3.profile-name, or s3.anonymous for a public bucket",
            )
        if isinstance(error, _UNANSWERED):
            return self.unanswered(error)
        return StoreError(Trouble.FINAL, str(error))

    def _explain_answer(self, error: Any) -> StoreError:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        said = error.response.get("Error", {})
        code = said.get("Code", "")
        detail = ": ".join(filter(None, [code.strip("0123456789"), said.get("Message")]))
        if code == "NoSuchBucket":
            return base.no_bucket()
        if error.operation_name.startswith("AssumeRole") and status < 500 and code not in _PASSING:
            cause = f"the role cannot be assumed ({detail}). Check s3.role-arn and the keys"
            return StoreError(Trouble.FINAL, cause)
        if code in _REFUSALS:
            return self.answered(403, detail)
        return self.answered(503 if code in _PASSING and status < 500 else status, detail)


def _object_options(properties: Properties) -> tuple[dict[str, str], dict[str, str]]:
    """The arguments that every use of an object needs, and those that a new one does."""
    kind, key = properties.get("s3.sse.type", "none").lower(), first(properties, "s3.sse.key")
    customer, new = {}, {}
    if kind == "custom":
        if not key or not (digest := first(properties, "s3.sse.md5")):
            raise ProgrammingError("s3.sse.type 'custom' needs s3.sse.key and s3.sse.md5.")
        customer = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": key}
        customer["SSECustomerKeyMD5"] = digest  # with it, the key is sent as it is, in base 64
    elif kind in _ENCRYPTIONS:
        new["ServerSideEncryption"] = _ENCRYPTIONS[kind]
        if key and kind != "s3":
            new["SSEKMSKeyId"] = key
    elif kind != "none":
        raise ProgrammingError(
            f"The property s3.sse.type must be none, s3, kms, dsse-kms or custom, not '{kind}'."
        )
    for argument, name in (("ACL", "s3.acl"), ("StorageClass", "s3.write.storage-class")):
        if value := first(properties, name):
            new[argument] = value
    return customer, {**new, **customer}
