"""Calls to a Hive Metastore over Thrift, and their errors."""

import getpass
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from nunatak.catalog import settings
from nunatak.extras import require
from nunatak_sql.errors import (
    CommitStateUnknownError,
    DataError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)

_service = require("pymetastore.hive_metastore.ThriftHiveMetastore", extra="hive")
ttypes: Any = require("pymetastore.hive_metastore.ttypes", extra="hive")
_thrift = require("thrift.Thrift", extra="hive")
_binary = require("thrift.protocol.TBinaryProtocol", extra="hive")
_transports = require("thrift.transport.TTransport", extra="hive")

_PORT = 9083
_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 60
_LONGEST_STRING = 1 << 26
_BROKEN = (
    _transports.TTransportException,
    _binary.TProtocolException,
    OSError,
    EOFError,
    UnicodeDecodeError,
)


class Refusal(OperationalError):
    """The metastore answered with an exception, whose class is `kind`."""

    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(f"The Hive Metastore refused: {reason.rstrip('.')}.")
        self.kind = kind
        self.reason = reason


class HiveClient:
    """Each call has a connection of its own, so threads share nothing and none goes stale."""

    def __init__(self, properties: Mapping[str, str]) -> None:
        sasl = ("hive.kerberos-authentication", "hive.metastore.sasl.enabled")
        for names in (sasl, ("hive.metastore.use.SSL",)):
            if settings.flag(properties, *names, default=False):
                raise NotSupportedError(f"A Hive Metastore with {names[0]} is not supported.")
        self._addresses = [_address(uri) for uri in properties.get("uri", "").split(",")]
        self._seconds = settings.number(
            properties, "hive.metastore.client.socket.timeout", _ANSWER_SECONDS
        )
        self._ugi = properties["ugi"].split(":") if properties.get("ugi") else None
        self.user = self._ugi[0] if self._ugi else _login()

    def ask(self, method: str, *arguments: object) -> Any:
        """For what may be sent twice, as it is once after a cut connection."""
        with suppress(_Cut):
            return self._call(method, arguments)
        try:
            return self.change(method, *arguments)
        except CommitStateUnknownError as error:
            raise OperationalError(
                f"{error} Check that the uri names a metastore's Thrift port, without SASL or TLS."
            ) from None

    def change(self, method: str, *arguments: object) -> Any:
        """Sent once. Raises CommitStateUnknownError if no answer comes."""
        try:
            return self._call(method, arguments)
        except _Cut as cut:
            raise CommitStateUnknownError(
                f"The Hive Metastore at {self._shown()} did not answer {method} ({cut})."
            ) from None

    def _call(self, method: str, arguments: tuple[object, ...]) -> Any:
        with self._open() as connection:
            transport = _transports.TBufferedTransport(_Wire(connection), 1 << 16)
            protocol = _binary.TBinaryProtocol(transport, True, string_length_limit=_LONGEST_STRING)
            client = _service.Client(protocol)
            try:
                if self._ugi:
                    client.set_ugi(self._ugi[0], self._ugi[1:])
                return getattr(client, method)(*arguments)
            except _BROKEN as error:
                raise _Cut(str(error) or "it closed the connection") from None
            except UnicodeEncodeError as error:
                raise DataError(f"The text {error.object!r} is not valid Unicode.") from None
            except _thrift.TException as error:
                is_internal = isinstance(error, _thrift.TApplicationException)
                kind = "MetaException" if is_internal else type(error).__name__
                raise Refusal(kind, error.message or kind) from None

    def _open(self) -> socket.socket:
        for address in self._addresses:
            with suppress(OSError, UnicodeError):
                connection = socket.create_connection(address, min(_CONNECT_SECONDS, self._seconds))
                connection.settimeout(self._seconds)
                if address != self._addresses[0]:  # later calls need not wait for a dead one
                    self._addresses = sorted(self._addresses, key=lambda other: other != address)
                return connection
        raise OperationalError(
            f"Cannot reach the Hive Metastore at {self._shown()}. "
            "Check the host and the port in the uri."
        )

    def _shown(self) -> str:
        return " or ".join(f"{host}:{port}" for host, port in self._addresses)


class _Wire:
    """Thrift's own socket class would log each failure as well as raise it."""

    def __init__(self, connection: socket.socket) -> None:
        self.read = connection.recv
        self.write = connection.sendall

    def flush(self) -> None:
        """Nothing is held back."""


class _Cut(Exception):
    """A request may have been sent, and its answer did not come."""


def _address(uri: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(uri.strip())
        is_bare = not (parts.path.strip("/") or parts.query or "@" in parts.netloc)
        if parts.scheme == "thrift" and parts.hostname and is_bare:
            return parts.hostname, parts.port or _PORT
    raise ProgrammingError("A Hive Metastore's uri must have the form thrift://host:port.")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "nunatak"
