"""SeaweedFS as a distant S3: on loopback, behind a proxy that delays and counts requests."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

DELAY = 0.03  # seconds, added to each request
_ROOT = Path(__file__).parent.parent


class Traffic(NamedTuple):
    requests: int
    nbytes: int

    def since(self, earlier: "Traffic") -> "Traffic":
        return Traffic(self.requests - earlier.requests, self.nbytes - earlier.nbytes)

    def __str__(self) -> str:
        return f"{self.requests:,} requests, {self.nbytes / 2**20:,.0f} MB"


@dataclass(frozen=True)
class Store:
    """`near` and `far` are storage properties: without the proxy, and through it."""

    root: str
    near: dict[str, str]
    far: dict[str, str]
    proxy: "subprocess.Popen[str]"

    def traffic(self) -> Traffic:
        print(file=self.proxy.stdin, flush=True)
        return Traffic(*map(int, self.proxy.stdout.readline().split()))

    def duckdb_secret(self) -> str:
        far = self.far
        return (
            f"CREATE SECRET (TYPE s3, KEY_ID '{far['s3.access-key-id']}',"
            f" SECRET '{far['s3.secret-access-key']}', REGION '{far['s3.region']}',"
            f" ENDPOINT '{urlsplit(far['s3.endpoint']).netloc}', URL_STYLE 'path', USE_SSL false)"
        )


@contextmanager
def distant_store(folder: Path) -> Iterator[Store]:
    if not (servers := os.environ.get("NUNATAK_SERVERS")):
        sys.exit("Set NUNATAK_SERVERS to the folder in which `make test-peers` installs servers.")
    sys.path.append(str(_ROOT / "tests"))
    from support.servers.seaweed import running

    (folder / "seaweed").mkdir()
    with running(Path(servers).absolute(), folder / "seaweed") as seaweed:
        port = str(urlsplit(seaweed.s3_url).port)
        command = [sys.executable, "-m", "benchmarks.slow_proxy", port, str(DELAY)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=_ROOT, text=True, **pipes) as proxy:
            try:
                endpoint = f"http://127.0.0.1:{int(proxy.stdout.readline())}"
                near = seaweed.s3_properties
                yield Store(
                    f"s3://{seaweed.new_bucket()}", near, near | {"s3.endpoint": endpoint}, proxy
                )
            finally:
                proxy.kill()
