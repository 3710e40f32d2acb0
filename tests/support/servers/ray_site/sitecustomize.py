"""Ray's client server looks for a free port by binding every interface. Keep that to loopback."""

import sys

if "ray.util.client.server" in sys.orig_argv:
    import socket

    _bind = socket.socket.bind

    def _bind_loopback(self: socket.socket, address: object) -> None:
        if isinstance(address, tuple) and not address[0]:
            address = ("::1" if self.family == socket.AF_INET6 else "127.0.0.1", *address[1:])
        _bind(self, address)

    socket.socket.bind = _bind_loopback
