"""Stand-ins for Glue, Azure Blob Storage and Google Cloud Storage. Each yields its URL."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from support.servers.processes import free_port, serving, status_of

AZURE_ACCOUNTS = {"test": "dGVzdGtleQ==", "other": "b3RoZXJrZXk="}
GCS_BUCKET = "lake"


def moto(servers: Path, folder: Path) -> AbstractContextManager[str]:
    return _answering([servers / "python/bin/moto_server", "--host=127.0.0.1", "--port"], folder)


def azurite(servers: Path, folder: Path) -> AbstractContextManager[str]:
    program = [servers / "conda/bin/node", servers / "azurite/node_modules/.bin/azurite-blob"]
    flags = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    accounts = ";".join(f"{name}:{key}" for name, key in AZURE_ACCOUNTS.items())
    command = [*program, *flags, "--blobHost", "127.0.0.1", "--blobPort"]
    return _answering(command, folder, {"AZURITE_ACCOUNTS": accounts})


def gcs(servers: Path, folder: Path) -> AbstractContextManager[str]:
    flags = ["--in-memory", "--default-bucket", GCS_BUCKET, "--host", "127.0.0.1", "--port"]
    return _answering([servers / "python/bin/gcp-storage-emulator", "start", *flags], folder)


@contextmanager
def _answering(
    before_port: Sequence[str | Path], folder: Path, environment: Mapping[str, str] | None = None
) -> Iterator[str]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with serving([*before_port, str(port)], folder, lambda: status_of(url), environment):
        yield url
