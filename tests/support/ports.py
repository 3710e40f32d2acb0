"""An address for settings that must not be connected to, or that must refuse a connection."""

import socket
from functools import cache


@cache
def _bound(name: str) -> socket.socket:
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


def closed_address(name: str = "") -> str:
    """`host:port`. This process holds the port and never listens. Each name has its own."""
    return f"127.0.0.1:{_bound(name).getsockname()[1]}"
