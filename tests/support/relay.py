"""A TCP relay on loopback that loses a chosen request, or its answer."""

import select
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit


class Relay:
    """`uri` is the upstream's, with the relay's port."""

    def __init__(self, upstream: str) -> None:
        self.sent: list[bytes] = []
        self.before: Callable[[bytes], object] = lambda request: None
        self._doomed: list[tuple[bytes, bool]] = []
        self._port = urlsplit(upstream).port
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)
        self._server.daemon_threads = True
        self.uri = upstream.replace(f":{self._port}", f":{self._server.server_address[1]}")

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *details: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def lose(self, marker: bytes, *, applied: bool) -> None:
        """Cut the connection at the next request that holds the marker, or at its answer."""
        self._doomed.append((marker, applied))

    @property
    def is_spent(self) -> bool:
        return not self._doomed

    def _serve(self, client: socket.socket, *details: object) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                if source is client and not self._passes(data, server):
                    return
                (server if source is client else client).sendall(data)

    def _passes(self, request: bytes, server: socket.socket) -> bool:
        self.sent.append(request)
        self.before(request)
        if not self._doomed or self._doomed[0][0] not in request:
            return True
        if self._doomed.pop(0)[1]:
            server.sendall(request)
            server.recv(1 << 20)
        return False
