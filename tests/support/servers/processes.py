"""Starting a server, waiting for it, and stopping it."""

import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

START_SECONDS = 300

# Below the ports that the system hands to clients, so that none is taken before its server binds.
_PORTS = range(12_000, 22_000)
_handed_out: set[int] = set()


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(_PORTS)
        if port not in _handed_out:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _handed_out.add(port)
                return port


def accepts(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5):
        return True
    return False


def status_of(url: str) -> int | None:
    with suppress(httpx.HTTPError):
        return httpx.get(url, timeout=10, trust_env=False).status_code
    return None


@contextmanager
def serving(
    command: Sequence[str | Path],
    folder: Path,
    is_ready: Callable[[], object],
    environment: Mapping[str, str] | None = None,
    user: str | None = None,
) -> Iterator[None]:
    """Run the command in the folder, which also gets its log."""
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, "AWS_EC2_METADATA_DISABLED": "true", **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            user=user,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.2)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
