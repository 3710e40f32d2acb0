"""Lending a view of storage to another process, which asks for credentials as it needs them.

A `Loan` holds no key, and a catalog's own token never leaves the lender.
"""

import copy
import threading
import uuid
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

from nunatak.storage import paths
from nunatak.storage.cache import ScopedCache
from nunatak.storage.clients import family_of
from nunatak.storage.credentials import Credentials, Grant, SignedRequest, SignRequest
from nunatak.storage.files import Storage
from nunatak.storage.properties import Properties, laid_over, of_family
from nunatak.storage.remote import Remote
from nunatak_sql.errors import OperationalError


@dataclass(frozen=True, slots=True)
class AccessRequest:
    location: str
    refused: Properties | None = field(default=None, repr=False)  # what the store turned down


# Carries a request about the named loan to `answer` in the lender's process. It is picklable.
Ask = Callable[[str, AccessRequest | SignRequest], Any]


@dataclass(frozen=True, slots=True)
class Loan:
    name: str
    ask: Ask
    scope: str
    move: tuple[str, str] | None
    links: Mapping[str, tuple[str, str]] = field(repr=False)
    prefixes: tuple[str, ...]  # those with credentials of their own, the longest first
    is_vended: bool
    is_signed: bool


_lock = threading.Lock()
_names: weakref.WeakKeyDictionary[Storage, str] = weakref.WeakKeyDictionary()
_lent: weakref.WeakValueDictionary[str, Storage] = weakref.WeakValueDictionary()


def lend(storage: Storage, ask: Ask) -> Loan:
    """The loan holds for as long as the caller keeps `storage`."""
    with _lock:
        name = _names.setdefault(storage, uuid.uuid4().hex)
        _lent[name] = storage
    credentials, signer = storage._remote.credentials, storage._remote.signer
    prefixes = tuple(paths.canonical(g.prefix) for g in credentials.grants) if credentials else ()
    place = storage.scope, storage.move, storage._links
    return Loan(name, ask, *place, prefixes, credentials is not None, signer is not None)


def answer(name: str, request: AccessRequest | SignRequest) -> Properties | SignedRequest:
    if (storage := _lent.get(name)) is None:
        raise OperationalError("The statement that this task belongs to has ended.")
    remote = storage._remote
    if isinstance(request, SignRequest):
        assert remote.signer is not None
        return remote.signer(request)
    grant, properties = _access(remote, request.location)
    if properties == request.refused and remote.credentials:
        remote.credentials.renew(request.location, grant)
        properties = _access(remote, request.location)[1]
    return properties


def _access(remote: Remote, location: str) -> tuple[Grant | None, Properties]:
    grant, properties = remote._access(location)
    if family_of(location) == "s3":
        # With a role, the keys that assume it stay here.
        keys = remote.call("reach", location, lambda store: store.current_keys())
        if keys and keys["s3.access-key-id"] != properties.get("s3.access-key-id"):
            properties = laid_over(properties, keys)
    return grant, of_family(properties, family_of(location))


def borrow(loan: Loan, own: Storage) -> Storage:
    """The lender's view, with the caches and the clients of `own`."""
    view = copy.copy(own)
    view.scope, view.move, view._links = loan.scope, loan.move, dict(loan.links)
    if loan.scope:
        view.cache, view.encoded = (ScopedCache(c, loan.scope) for c in own._whole_caches)
    view._remote = replace(
        own._remote,
        credentials=_borrowed(loan.name, loan.ask, loan.prefixes, loan.is_vended),
        signer=_Signer(loan.name, loan.ask) if loan.is_signed else None,
    )
    return view


@dataclass(frozen=True, slots=True)
class _Signer:
    name: str
    ask: Ask

    def __call__(self, request: SignRequest) -> SignedRequest:
        signed: SignedRequest = self.ask(self.name, request)
        return signed


class _Borrowed(Credentials):
    """A set of properties for each kind of store and prefix, fetched on first use."""

    def __init__(self, name: str, ask: Ask, prefixes: tuple[str, ...], is_vended: bool) -> None:
        super().__init__(())
        self.is_vended = is_vended
        self._ask = partial(ask, name)
        self._prefixes = prefixes
        self._held: dict[tuple[str, str], Credentials] = {}

    def grant_for(self, location: str) -> Grant | None:
        return self._for(location).grant_for(location)

    def renew(self, location: str, refused: Grant | None) -> bool:
        with self._lock:
            held = self._for(location)
            if refused is None or held.grants[0] is not refused:
                return True
            held.replace(self._fetch(AccessRequest(location, refused.config)))
            return held.grants[0].config != refused.config

    def _for(self, location: str) -> Credentials:
        place = paths.canonical(location) + "/"
        key = family_of(location), next(filter(place.startswith, self._prefixes), "")
        if key not in self._held:
            with self._lock:
                if key not in self._held:
                    fetch = partial(self._fetch, AccessRequest(location))
                    self._held[key] = Credentials(fetch(), fetch)
        return self._held[key]

    def _fetch(self, request: AccessRequest) -> list[Grant]:
        return [Grant("", self._ask(request))]


_borrowed = lru_cache(maxsize=256)(_Borrowed)  # so that a statement's tasks ask once
