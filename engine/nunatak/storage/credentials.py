"""Access that a catalog lends: credentials for a prefix, or signatures for single requests."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from nunatak.storage import paths
from nunatak_sql.errors import OperationalError

_EARLY_SECONDS = 300
_PAUSE_SECONDS = 1
_EXPIRY_NAMES = (
    "s3.session-token-expires-at-ms",
    "gcs.oauth2.token-expires-at",
    "adls.sas-token-expires-at-ms",
)


@dataclass(frozen=True, slots=True)
class Grant:
    """Storage properties for the locations that start with `prefix`; "" matches all."""

    prefix: str
    config: Mapping[str, str] = field(repr=False)

    @property
    def expires_at(self) -> float | None:
        """In seconds since 1970; None if the catalog does not say."""
        stated = (str(v) for name, v in self.config.items() if name.startswith(_EXPIRY_NAMES))
        return min((int(text) / 1000 for text in stated if text.isdecimal()), default=None)


class Credentials:
    """One table's grants. `refresh` fetches them anew, and is called by one thread at a time."""

    is_vended = True  # whether they come from a catalog

    def __init__(
        self, grants: Sequence[Grant], refresh: Callable[[], Sequence[Grant]] | None = None
    ) -> None:
        self._refresh = refresh
        self._lock = threading.RLock()
        self.replace(grants)

    def __reduce__(self) -> tuple[object, ...]:
        return Credentials, (self.grants, self._refresh)

    def replace(self, grants: Sequence[Grant]) -> None:
        """Take newer grants, such as those that came with another load of the table."""
        # Copies, so that identity tells whether a grant was handed out before this call.
        copies = (Grant(grant.prefix, grant.config) for grant in grants)
        self.grants = sorted(copies, key=lambda g: -len(paths.canonical(g.prefix)))
        self._plan_refresh()

    def grant_for(self, location: str) -> Grant | None:
        """The grant with the longest matching prefix, refreshed first if it is soon to expire."""
        if time.time() >= self._due:
            with self._lock:
                if time.time() >= self._due:
                    self._refresh_early(location)
        return self._match(location)

    def renew(self, location: str, refused: Grant | None) -> bool:
        """The store refused this grant. Returns whether there is now another to try."""
        with self._lock:
            if self._refresh is not None and self._match(location) is refused:
                self.replace(self._refresh())
            return self._match(location) is not refused

    def _match(self, location: str) -> Grant | None:
        place = paths.canonical(location) + "/"  # a folder lies within its own prefix
        return next((g for g in self.grants if place.startswith(paths.canonical(g.prefix))), None)

    def _refresh_early(self, location: str) -> None:
        assert self._refresh is not None
        try:
            self.replace(self._refresh())
        except OperationalError:
            grant = self._match(location)
            if grant and (grant.expires_at or math.inf) <= time.time():
                raise
            self._plan_refresh()  # what we have still works

    def _plan_refresh(self) -> None:
        """Five minutes before expiry, or halfway there for credentials that live only briefly."""
        now = time.time()
        left = min((grant.expires_at or math.inf for grant in self.grants), default=math.inf) - now
        wait = max(left - _EARLY_SECONDS, left / 2)
        if left <= 0 and hasattr(self, "_due"):
            wait = _PAUSE_SECONDS  # the clocks disagree: do not ask again for every request
        self._due: float = now + wait if self._refresh else math.inf


@dataclass(frozen=True, slots=True)
class SignRequest:
    """`body` is set only where the signer must inspect it, as for a bulk delete."""

    method: str
    uri: str
    region: str
    headers: Mapping[str, Sequence[str]] = field(repr=False)
    body: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class SignedRequest:
    uri: str = field(repr=False)
    headers: Mapping[str, Sequence[str]] = field(repr=False)


Signer = Callable[[SignRequest], SignedRequest]
