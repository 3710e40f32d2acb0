"""An Iceberg REST catalog for tests, which refuses whatever the protocol does not allow."""

from support.rest_server.server import RestServer

__all__ = ["RestServer"]
