"""One connection's clients, and the threads that keep several requests in flight."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor

from nunatak.extras import require
from nunatak.storage import paths
from nunatak.storage.credentials import Signer
from nunatak.storage.logs import filter_logs
from nunatak.storage.properties import MISDIRECTED, Properties, of_family
from nunatak.storage.secrets import shown_location, without_secrets
from nunatak.storage.stores.base import MOST_REQUESTS, Store
from nunatak_sql.errors import Error, NotSupportedError, StorageError

_MOST_CLIENTS = 64
_FAMILIES = {
    "gs": "gcs",
    "https": "http",
    **dict.fromkeys(("abfs", "abfss", "wasb", "wasbs"), "adls"),
}


def family_of(location: str) -> str:
    """The prefix of the properties that apply to a canonical location."""
    scheme = paths.scheme_of(location)
    return _FAMILIES.get(scheme, scheme)


class Clients:
    """Two locations share a client only if every property of their kind of store is equal."""

    def __init__(self) -> None:
        self.check_interrupt: Callable[[], None] = lambda: None
        self._start()

    def __reduce__(self) -> tuple[type["Clients"], tuple[()]]:
        return Clients, ()

    def _start(self) -> None:
        self._process = os.getpid()
        self._stores: OrderedDict[Hashable, Store] = OrderedDict()
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(MOST_REQUESTS, "nunatak-storage")

    def _leave_parent(self) -> None:
        """Threads and sockets are of no use after a fork."""
        if self._process != os.getpid():
            self._start()

    @property
    def threads(self) -> ThreadPoolExecutor:
        self._leave_parent()
        return self._threads

    def store(self, location: str, properties: Properties, signer: Signer | None) -> Store:
        family = family_of(location)
        own = of_family(properties, family)
        if cause := own.get(f"{family}.{MISDIRECTED}"):
            raise StorageError(f"Cannot reach {shown_location(location)}: {cause}.")
        authority = paths.split(location)[0]
        host = {"adls": authority.partition("@")[2], "hdfs": authority}.get(family, "")
        key = (family, host, frozenset(own.items()), signer if family == "s3" else None)
        self._leave_parent()
        with self._lock:
            if key not in self._stores:
                self._stores[key] = _explained(
                    location, own, lambda: _new(family, host, own, signer)
                )
                filter_logs()
                if len(self._stores) > _MOST_CLIENTS:
                    self._stores.popitem(last=False)
            self._stores.move_to_end(key)
            return self._stores[key]


def _explained(location: str, properties: Properties, create: Callable[[], Store]) -> Store:
    try:
        return create()
    except (Error, MemoryError):
        raise
    except Exception as error:  # each store's client has exceptions of its own
        is_unknown = isinstance(error, ImportError) or "Protocol not known" in str(error)
        cause = without_secrets(str(error), properties).rstrip(".")
    message = f"Cannot reach {shown_location(location)}: {cause}."
    if is_unknown:
        raise NotSupportedError(f"{message} If the table was copied, pass moved_to.")
    raise StorageError(message)


def _new(family: str, host: str, properties: Properties, signer: Signer | None) -> Store:
    if family == "s3":
        require("s3fs", extra="s3")
        from nunatak.storage.stores.s3 import S3Store

        return S3Store(properties, signer)
    if family == "adls":
        require("azure.storage.blob.aio", extra="azure")
        from nunatak.storage.stores.azure import AzureStore

        return AzureStore(properties, host)
    if family == "gcs":
        # Or gcsfs probes the cloud's metadata address, wherever we run, to report where that is.
        os.environ.setdefault("GCSFS_NO_TELEMETRY", "true")
        require("gcsfs", extra="gcs")
        from nunatak.storage.stores.gcs import GcsStore

        return GcsStore(properties)
    if family == "http":
        from nunatak.storage.stores.web import WebStore

        return WebStore(properties)
    from nunatak.storage.stores.other import OtherStore

    return OtherStore(family, properties, host)
