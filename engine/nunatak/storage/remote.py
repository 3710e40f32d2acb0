"""Requests to stores: with the right credentials, retried, and explained when they fail."""

import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from nunatak.storage import paths, waiting
from nunatak.storage.clients import Clients, family_of
from nunatak.storage.credentials import Credentials, Grant, Signer
from nunatak.storage.logs import unlogged
from nunatak.storage.native import NativeStore
from nunatak.storage.properties import Properties, laid_over, limits_of
from nunatak.storage.secrets import shown_location, without_secrets
from nunatak.storage.stores.base import Listed, Page, Store, StoreError, Trouble
from nunatak_sql.errors import CorruptFileError, Error, StorageError

T = TypeVar("T")

_GRACE_SECONDS = 1  # after an interrupt, requests that are quick still serve to clean up


class MissingFileError(StorageError):
    """The store answered that there is no such file."""


class StoreUnavailableError(StorageError):
    """The store failed or did not answer, so nothing is known about the file."""


class _PastTheEndError(StorageError):
    pass


_ERRORS = {
    Trouble.MISSING: MissingFileError,
    Trouble.PASSING: StoreUnavailableError,
    Trouble.PAST_THE_END: _PastTheEndError,
}


def cut_off(path: str, size: int, offset: int, end: int) -> CorruptFileError:
    return CorruptFileError(
        f"{shown_location(path)} is cut off: it has {size} bytes, "
        f"but bytes {offset} to {end} are needed."
    )


@dataclass(frozen=True, repr=False)
class Remote:
    """The stores as one view of storage may use them. Locations are canonical."""

    clients: Clients
    properties: Properties
    credentials: Credentials | None
    signer: Signer | None
    retry_seconds: float = 15  # no attempt starts later than this after the first failure

    def call(self, verb: str, location: str, request: Callable[[Store], T]) -> T:
        """Every request goes through here, so each may be the one that meets new credentials."""
        failures, first_failure, is_renewed = 0, 0.0, False
        is_vended = self.credentials is not None and self.credentials.is_vended
        with self._interruptible():
            while True:
                grant, properties = self._access(location)
                with unlogged():
                    store = self.clients.store(location, properties, self.signer)
                    try:
                        return request(store)
                    except (Error, MemoryError, CancelledError):
                        raise
                    except StoreError as error:
                        trouble, cause = error.trouble, str(error)
                    except Exception as error:  # each store's client has exceptions of its own
                        explained = store.explain(error)
                        trouble, cause = explained.trouble, str(explained)
                # From here on the client's exception, which may hold secrets, is not chained.
                if trouble is Trouble.REFUSED and self.credentials and not is_renewed:
                    if is_renewed := self.credentials.renew(location, grant):
                        continue
                elif trouble is Trouble.PASSING:
                    limits = limits_of(properties, family_of(location))
                    first_failure = first_failure or time.monotonic()
                    wait = min(limits.least_wait * 2 ** min(failures, 20), limits.most_wait)
                    is_in_time = time.monotonic() + wait - first_failure < self.retry_seconds
                    if failures < limits.retries and is_in_time:
                        failures, is_renewed = failures + 1, False
                        waiting.pause(wait * random.uniform(0.5, 1))
                        continue
                if trouble is Trouble.MISSING and verb == "write":
                    cause = "the store knows no such place or upload. Check the bucket and endpoint"
                cause = without_secrets(cause, {**properties, "uri": location}).rstrip(".")
                if trouble is Trouble.REFUSED and grant and is_vended:
                    cause += ". The catalog lent these credentials, so ask for the privilege there"
                kind = _ERRORS.get(trouble, StorageError)
                raise kind(f"Cannot {verb} {shown_location(location)}: {cause}.")

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        start = time.monotonic()

        def check() -> None:
            if time.monotonic() - start > _GRACE_SECONDS:
                self.clients.check_interrupt()

        with waiting.checking(check):
            yield

    def _access(self, location: str) -> tuple[Grant | None, Properties]:
        grant = self.credentials.grant_for(location) if self.credentials else None
        return grant, laid_over(self.properties, grant.config) if grant else self.properties

    def store(self, location: str) -> Store:
        return self.call("reach", location, lambda store: store)

    def start(self, job: Callable[[], T], stop: threading.Event) -> Future[T]:
        """Run a job on another thread. It gives up waiting once `stop` is set."""

        def check() -> None:
            if stop.is_set():
                raise CancelledError

        def run() -> T:
            check()
            with waiting.checking(check):
                return job()

        return self.clients.threads.submit(run)

    def together(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """The jobs' results, in order. The first failure ends them all."""
        if len(jobs) < 2:
            return [job() for job in jobs]
        stop = threading.Event()
        try:
            futures = [self.start(job, stop) for job in jobs]
            with self._interruptible():
                return [waiting.result_of(future) for future in futures]
        finally:
            stop.set()

    def read(self, location: str, offset: int, length: int | None) -> bytes:
        if offset >= 0 and (length is None or length > 0):
            try:
                data = self.call("read", location, lambda s: s.read(location, offset, length))
            except _PastTheEndError:
                pass
            else:
                if len(data) == length or (length is None and (data or not offset)):
                    return data
        size = self.stat(location).size
        end = size if length is None else offset + length
        if not 0 <= offset == end <= size:
            raise cut_off(location, size, offset, end)
        return b""

    def stat(self, location: str) -> Listed:
        return self.call("read", location, lambda store: store.stat(location))

    def find(self, location: str) -> Listed | None:
        try:
            return self.stat(location)
        except MissingFileError:
            return None

    def is_folder(self, location: str) -> bool:
        return next(self.listing(location, deep=False), None) is not None

    def listing(self, folder: str, deep: bool) -> Iterator[Listed]:
        def page(token: str | None, store: Store) -> Page:
            return store.page(folder, deep, token)

        token = None
        while True:
            try:
                found, token = self.call("list", folder, partial(page, token))
            except MissingFileError:
                if token:
                    raise
                return
            yield from found
            if not token:
                return

    def delete(self, locations: Sequence[str]) -> None:
        groups: dict[tuple[str, str, str | None], list[str]] = {}
        for location in locations:
            grant = self._access(location)[0]
            key = (
                paths.scheme_of(location),
                paths.split(location)[0],
                grant.prefix if grant else None,
            )
            groups.setdefault(key, []).append(location)
        batches = []
        for group in groups.values():
            step = self.store(group[0]).deletes_at_once
            batches += [group[start : start + step] for start in range(0, len(group), step)]
        self.together([partial(self._delete_batch, batch) for batch in batches])

    def _delete_batch(self, batch: Sequence[str]) -> None:
        try:
            self.call("delete", batch[0], lambda store: store.delete(batch))
        except MissingFileError:
            if len(batch) > 1:  # the store, or the signer, has no bulk delete
                for location in batch:
                    self._delete_batch([location])

    def native(self, location: str) -> NativeStore | None:
        if family_of(location) != "s3":
            return None
        found = self.call("reach", location, lambda store: store.native(location))
        grant = self._access(location)[0]
        if found and grant and grant.expires_at:
            return replace(found, expires_at=grant.expires_at)
        return found
