"""Access to a table's files: keys that are vended, and requests that are signed."""

import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from support import proxy
from support.rest_server.features import Features
from support.rest_server.wire import PROPERTIES, Answer, Json, Refusal, Request, demand, shaped

_SIGN_REQUEST = {
    "region": str,
    "uri": str,
    "method": {"GET", "HEAD", "PUT", "POST", "DELETE"},
    "headers": {str: [str]},
    "properties?": PROPERTIES,
    "body?": str,
    "provider?": {"s3"},
}


@dataclass
class Lease:
    prefix: str
    expiry: float


class Delegation:
    def __init__(self, features: Features, storage: Mapping[str, str]) -> None:
        self.features, self.storage = features, storage
        self.leases: dict[str, Lease] = {}  # by access key id
        self.refused: list[str] = []  # the error codes that `guard` gave

    def expire(self) -> None:
        """Every key so far, whatever its holder was told."""
        for lease in list(self.leases.values()):
            lease.expiry = 0

    @property
    def client_properties(self) -> dict[str, str]:
        """Clients have no keys of their own where access is delegated."""
        delegated = self.features.vending or self.features.signing
        found = {k: v for k, v in self.storage.items() if not (delegated and "access-key" in k)}
        endpoint = self.features.s3_endpoint
        return {**found, "s3.endpoint": endpoint} if endpoint else found

    def offer(self, request: Request, location: str, table_path: str) -> Json:
        """The part of a load result that gives the access asked for."""
        header = request.headers.get("x-iceberg-access-delegation", "")
        asked = {word.strip() for word in header.split(",")} - {""}
        known = asked <= {"vended-credentials", "remote-signing"} or asked == {"none"}
        demand(known, f"Unknown access delegation: {header}")
        if self.features.vending and "vended-credentials" in asked:
            return {"storage-credentials": self.vend(location)}
        if self.features.signing and "remote-signing" in asked:
            endpoint = f"{table_path.lstrip('/')}/sign"
            pyiceberg = {"s3.signer": "S3V4RestSigner", "s3.signer.endpoint": endpoint}
            return {"config": {"s3.remote-signing-enabled": "true", **pyiceberg}}
        return {}

    def vend(self, location: str) -> list[Json]:
        return [self._lease(location + folder) for folder in self.features.key_folders]

    def _lease(self, prefix: str) -> Json:
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        sts = self.features.sts
        keys = sts() if sts else {name: f"{name}{secrets.token_hex(8)}" for name in names}
        expiry = time.time() + self.features.key_lifetime
        self.leases[keys["AccessKeyId"]] = Lease(prefix, expiry)
        config = {
            "s3.access-key-id": keys["AccessKeyId"],
            "s3.secret-access-key": keys["SecretAccessKey"],
            "s3.session-token": keys["SessionToken"],
            "s3.session-token-expires-at-ms": str(int(expiry * 1000)),
        }
        return {"prefix": prefix, "config": config}

    def guard(self, request: proxy.Request) -> proxy.Fault | None:
        """For a proxy before S3: holds vended keys to their prefix and their time, as AWS does."""
        key = re.search(r"Credential=([^/]+)/", request.headers.get("authorization", ""))
        lease = key and self.leases.get(key[1])
        if not lease:
            return None
        if lease.expiry < time.time():
            return self._refuse(400, "ExpiredToken")
        if not _is_within(request.path, request.body.decode("latin-1"), lease.prefix):
            return self._refuse(403, "AccessDenied")
        return None

    def _refuse(self, status: int, code: str) -> proxy.Fault:
        self.refused.append(code)
        body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
        return proxy.Fault(status, headers={"content-type": "application/xml"}, body=body)

    def sign(self, request: Request, locations: list[str]) -> Answer:
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        asked = shaped(request.json, _SIGN_REQUEST)
        if not any(_is_within(asked["uri"], asked.get("body") or "", at) for at in locations):
            raise Refusal(403, "ForbiddenException", "The request reaches outside the table")
        headers = {name.lower(): ",".join(values) for name, values in asked["headers"].items()}
        digest = headers.get("x-amz-content-sha256", "UNSIGNED-PAYLOAD")
        keys = Credentials(self.storage["s3.access-key-id"], self.storage["s3.secret-access-key"])
        signer = S3SigV4Auth(keys, "s3", asked["region"])
        signer.payload = lambda request: digest
        signer.add_auth(signed := AWSRequest(asked["method"], asked["uri"], headers))
        answer = {"uri": asked["uri"], "headers": {k: [v] for k, v in signed.headers.items()}}
        return Answer(200, answer, {"Cache-Control": "no-cache"})


def _is_within(uri: str, body: str, location: str) -> bool:
    """Whether a path-style S3 request touches nothing but what is under the location."""
    url = urlsplit(uri)
    bucket, _, key = unquote(url.path).lstrip("/").partition("/")
    query = dict(parse_qsl(url.query, keep_blank_values=True))
    keys = [key or query.get("prefix", "")]
    if "delete" in query:
        keys = re.findall("<Key>(.*?)</Key>", body) or [""]
    return all(f"{bucket}/{key}".startswith(location.partition("://")[2]) for key in keys)
