"""This process's one link to Ray, which all its connections share."""

import logging
import os
import socket
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from nunatak.cluster.ray_desk import Desk
from nunatak.extras import require
from nunatak_sql.errors import Error, OperationalError, ProgrammingError

_CLIENT_PORT = 10001
_CONNECT_SECONDS = 10
_LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, this keeps Ray on 127.0.0.1, and from routing to a public host to name itself.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_QUIET = {"log_to_driver": False, "logging_level": logging.WARNING}


class RaySession:
    """`address` is None where the program itself connected to Ray, which we then never end."""

    def __init__(self, ray: Any, address: str | None) -> None:
        self.ray, self.address = ray, address
        self.users: weakref.WeakSet[object] = weakref.WeakSet()
        self._identity = _identity(ray)
        self.desk = Desk(ray)

    @property
    def is_alive(self) -> bool:
        return bool(self.ray.is_initialized()) and _identity(self.ray) is self._identity


_lock = threading.Lock()
_current: RaySession | None = None


def join(address: str, user: object) -> RaySession:
    """The session for "ray" or for a ray:// address, with `user` among its users."""
    global _current
    ray = require("ray", extra="ray")
    with _lock, translating(f'Cannot use the cluster "{address}"'):
        if _current is not None and not _current.is_alive:
            _current = None
        if _current is not None and _current.address not in (None, address):
            if _current.users:
                raise _taken(address, f'Another connection is using "{_current.address}".')
            ray.shutdown()
            _current = None
        is_programs = ray.is_initialized() and (_current is None or _current.address is None)
        if is_programs and address != "ray":
            raise _taken(address, 'It has called ray.init; cluster="ray" uses that cluster.')
        if _current is None:
            if not is_programs:
                _connect(ray, address)
            _current = RaySession(ray, None if is_programs else address)
        _current.users.add(user)
        return _current


def _identity(ray: Any) -> object:
    """An object that each `ray.init` makes anew."""
    if ray.util.client.ray.is_connected():
        return ray.util.client.ray.get_context().client_worker
    return ray._private.worker.global_worker.node


def _taken(address: str, cause: str) -> ProgrammingError:
    return ProgrammingError(
        f'Cannot use the cluster "{address}": a process has one Ray cluster at a time. {cause}'
    )


def _connect(ray: Any, address: str) -> None:
    if address != "ray":
        require("grpc", extra="ray")
        place = urlsplit(address)
        port = place.port or _CLIENT_PORT
        # Ray's client would go on trying for over a minute.
        socket.create_connection((place.hostname, port), _CONNECT_SECONDS).close()
        ray.init(address if place.port else f"{address}:{port}", **_QUIET)
    elif os.environ.get("RAY_ADDRESS") == "local" or not _has_running_cluster(ray):
        with keeping_to_this_machine():
            ray.init("local", include_dashboard=False, **_QUIET)
    else:
        ray.init(**_QUIET)


def _has_running_cluster(ray: Any) -> bool:
    """What a bare `ray.init()` would join: RAY_ADDRESS, or the last `ray start` here."""
    return bool(os.environ.get("RAY_ADDRESS") or ray._private.utils.read_ray_address())


@contextmanager
def keeping_to_this_machine() -> Iterator[None]:
    """A node that starts meanwhile listens on loopback alone, and contacts no other host."""
    ray = require("ray", extra="ray")
    with ExitStack() as changes:
        changes.enter_context(patch.dict(os.environ, _LOOPBACK_ONLY))
        changes.enter_context(patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False))
        # With the dashboard and usage statistics off, its process still starts, and asks three
        # clouds' metadata addresses where it is. No option prevents that.
        changes.enter_context(patch.object(ray._private.node.Node, "start_api_server"))
        yield


@contextmanager
def translating(what: str) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:  # Ray raises its own errors, gRPC's and the built-in ones
        cause = str(getattr(error, "cause", None) or error).strip() or type(error).__name__
        if "Traceback (most recent call last)" in cause:
            cause = cause.splitlines()[-1]
        raise OperationalError(f"{what}: {cause.rstrip('.')}.") from None
