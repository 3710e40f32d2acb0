"""Azure Blob Storage and Data Lake Storage, through the blob service."""

import base64
from collections.abc import Sequence
from typing import Any

import aiohttp
from azure.core import exceptions as failures
from azure.storage.blob import BlobBlock
from azure.storage.blob.aio import BlobServiceClient

from nunatak.storage import paths
from nunatak.storage.properties import Properties, limits_of
from nunatak.storage.stores import base
from nunatak.storage.stores.azure_account import account_of
from nunatak.storage.stores.base import Listed, Page, Part, Store, StoreError, Trouble
from nunatak.storage.stores.loop import close_with, run

_UNANSWERED = (
    failures.ServiceRequestError,
    failures.ServiceResponseError,
    failures.IncompleteReadError,
    failures.DecodeError,
    aiohttp.ClientError,
    OSError,
)


class AzureStore(Store):
    """The client under adlfs, since adlfs lets the environment's credentials beat a table's."""

    parts_at_once = 3
    about_credentials = "adls.account-key, adls.sas-token or the identity, and what it may do"
    about_endpoint = "the account's name, adls.connection-string"

    def __init__(self, properties: Properties, host: str) -> None:
        url, credential = account_of(properties, host)
        limits = limits_of(properties, "adls")
        self._service = BlobServiceClient(
            url,
            credential,
            retry_total=0,
            permit_redirects=False,
            connection_timeout=limits.connect,
            read_timeout=limits.silence,
            max_single_get_size=2**40,
        )
        close_with(self, self._service.close)
        if hasattr(credential, "close"):
            close_with(self, credential.close)

    def _blob(self, location: str) -> Any:
        container, key = _split(location)
        if not key:
            raise StoreError(Trouble.MISSING, "it is a container, not a file")
        return self._service.get_blob_client(container, key)

    def read(self, location: str, offset: int, length: int | None) -> bytes:
        async def download() -> bytes:
            start = offset if offset or length else None
            stream = await self._blob(location).download_blob(start, length, decompress=False)
            return bytes(await stream.readall())

        return run(download())

    def stat(self, location: str) -> Listed:
        return _listed("", run(self._blob(location).get_blob_properties()))

    def page(self, folder: str, deep: bool, token: str | None) -> Page:
        name, key = _split(folder)
        prefix, container = base.prefix_of(key), self._service.get_container_client(name)
        walk = container.list_blobs if deep else container.walk_blobs

        async def fetch() -> Page:
            listing = walk(prefix or None, ["metadata"], results_per_page=self.listed_at_once)
            pages: Any = listing.by_page(token)
            blobs = [blob async for blob in await anext(pages)]
            found = [_listed(blob.name[len(prefix) :], blob) for blob in blobs]
            return found, pages.continuation_token

        return run(fetch())

    def put(self, location: str, data: bytes) -> None:
        run(self._blob(location).upload_blob(data, overwrite=True))

    def begin(self, location: str) -> Any:
        return location  # blocks are staged under the blob's own name

    def send(self, location: str, upload: Any, part: Part) -> Any:
        block = base64.b64encode(b"%06d" % part.number).decode()
        run(self._blob(location).stage_block(block, part.data))
        return block

    def complete(self, location: str, upload: Any, receipts: Sequence[Any]) -> None:
        run(self._blob(location).commit_block_list([BlobBlock(block) for block in receipts]))

    def abort(self, location: str, upload: Any) -> None:
        """Staged blocks cannot be withdrawn. Nobody sees them, and Azure drops them in a week."""

    def delete(self, locations: Sequence[str]) -> None:
        run(self._blob(locations[0]).delete_blob())

    def explain(self, error: Exception) -> StoreError:
        if isinstance(error, _UNANSWERED):
            return self.unanswered(error)
        if status := getattr(error, "status_code", None):
            code = getattr(error, "error_code", None) or ""
            code = str(getattr(code, "value", code))
            if code == "ContainerNotFound":
                return base.no_bucket("container")
            return self.unanswered(error) if status < 300 else self.answered(status, code)
        if isinstance(error, failures.ClientAuthenticationError):
            said = str(error).partition("\n")[0].rstrip(".")
            cause = f"Azure gave no token ({said}). Check {self.about_credentials}"
            return StoreError(Trouble.REFUSED, cause)
        return StoreError(Trouble.FINAL, str(error))


def _split(location: str) -> tuple[str, str]:
    authority, key = paths.split(location)
    return authority.partition("@")[0], key


def _listed(name: str, blob: Any) -> Listed:
    if not hasattr(blob, "size"):
        return Listed(name)
    # With a hierarchical namespace, a folder is an empty blob with this mark.
    marks = {key.lower(): value for key, value in (blob.metadata or {}).items()}
    if marks.get("hdi_isfolder") == "true":
        return Listed(name.rstrip("/") + "/")
    return Listed(name, blob.size, base.milliseconds(blob.last_modified), etag=blob.etag)
