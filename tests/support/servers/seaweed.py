"""SeaweedFS: S3, STS and an Iceberg REST catalog."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import boto3
import httpx
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from support.servers.processes import free_port, serving, status_of

KEY, SECRET, REGION = "test", "testsecret", "us-east-1"
ROLE = "arn:aws:iam::000000000000:role/rw"

# Otherwise each bucket's first write waits for volumes of its own.
_SHARED_VOLUMES = {"locations": [{"locationPrefix": "/buckets/", "collection": "all"}]}

_ADMIN = {
    "name": "admin",
    "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
    "actions": ["Admin", "Read", "Write", "List", "Tagging"],
}


def _allowing(**statement: object) -> dict[str, object]:
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]}


_IAM = {
    "sts": {
        "tokenDuration": "1h",
        "maxSessionLength": "12h",
        "issuer": "test",
        "signingKey": "MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE=",
    },
    "roles": [
        {
            "roleName": "rw",
            "roleArn": ROLE,
            "attachedPolicies": ["all"],
            "trustPolicy": _allowing(Principal="*", Action=["sts:AssumeRole"]),
        }
    ],
    "policies": [{"name": "all", "document": _allowing(Action=["s3:*"], Resource=["*"])}],
}


@cache
def _session() -> Any:
    """One for all clients, as each session parses the services' descriptions again."""
    return boto3.session.Session(KEY, SECRET, region_name=REGION)


@dataclass(frozen=True)
class Seaweed:
    s3_url: str
    rest_url: str

    @property
    def s3_properties(self) -> dict[str, str]:
        return {
            "s3.endpoint": self.s3_url,
            "s3.region": REGION,
            "s3.access-key-id": KEY,
            "s3.secret-access-key": SECRET,
        }

    def client(self, service: str = "s3") -> Any:
        return _session().client(service, endpoint_url=self.s3_url, config=Config(proxies={}))

    def assume_role(self) -> dict[str, Any]:
        """Temporary keys, from a server that was started with `iam`."""
        return self.client("sts").assume_role(RoleArn=ROLE, RoleSessionName="test")["Credentials"]

    def new_bucket(self) -> str:
        """An ordinary bucket. The catalog's own refuses Puffin files."""
        name = f"b{uuid.uuid4().hex[:12]}"
        self.client().create_bucket(Bucket=name)
        return name


@contextmanager
def running(servers: Path, folder: Path, iam: bool = False) -> Iterator[Seaweed]:
    """With `iam` there is STS, and the catalog wants SigV4. Its table bucket is "warehouse"."""
    (folder / "data").mkdir()
    (folder / "s3.json").write_text(json.dumps({"identities": [_ADMIN]}))
    (folder / "iam.json").write_text(json.dumps(_IAM))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    flags = {
        **ports,
        "s3.port.iceberg": free_port(),
        "dir": folder / "data",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 2000,
        "s3": "true",
        "s3.config": folder / "s3.json",
        **({"s3.iam.config": folder / "iam.json"} if iam else {}),
    }
    server = Seaweed(*(f"http://127.0.0.1:{flags[f's3.port{kind}']}" for kind in ("", ".iceberg")))
    filer = f"http://127.0.0.1:{flags['filer.port']}"
    command = [servers / "conda/bin/weed", "server", *(f"-{k}={v}" for k, v in flags.items())]
    with serving(command, folder, lambda: _is_ready(server, filer)):
        server.client("s3tables").create_table_bucket(name="warehouse")
        yield server


def _is_ready(server: Seaweed, filer: str) -> bool:
    """Its ports answer early. And version 4.18 takes one write, then none until it is 15 s old."""
    if status_of(f"{server.rest_url}/v1/config") and status_of(server.s3_url):
        with suppress(BotoCoreError, ClientError, httpx.HTTPError):
            rules = f"{filer}/etc/seaweedfs/filer.conf?collection=all"
            httpx.put(rules, json=_SHARED_VOLUMES, timeout=60, trust_env=False).raise_for_status()
            server.client().put_object(Bucket=server.new_bucket(), Key="ready", Body=bytes(9999))
            return True
    return False
