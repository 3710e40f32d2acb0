from contextlib import ExitStack, closing

import pytest

import nunatak
from nunatak.catalog.rest.catalog import RestCatalog
from nunatak.catalog.rest.client import RestClient
from nunatak.storage import Storage
from support.rest_server import RestServer
from support.scripted import Scripted

QUICK = {"rest.client.retry-wait-ms": "1"}


@pytest.fixture
def stack():
    with ExitStack() as entered:
        yield entered


@pytest.fixture
def scripted(stack):
    return stack.enter_context(Scripted())


@pytest.fixture
def client(stack, scripted):
    def make(properties=None):
        made = RestClient("lake", {"uri": scripted.url, **QUICK, **(properties or {})})
        return stack.enter_context(closing(made))

    return make


@pytest.fixture
def catalog(stack):
    def make(server, properties=None):
        own = getattr(server, "properties", {"uri": server.url})
        made = RestCatalog("lake", {**own, **QUICK, **(properties or {})}, Storage())
        return stack.enter_context(closing(made))

    return make


@pytest.fixture
def serve(stack, tmp_path):
    return lambda **features: stack.enter_context(RestServer(tmp_path / "lake", **features))


@pytest.fixture
def connect(stack):
    def make(server, properties=None):
        con = stack.enter_context(nunatak.connect())
        given = {**server.properties, **QUICK, **(properties or {})}
        uri = given.pop("uri")
        options = ", ".join(f"\"{name}\" '{value}'" for name, value in given.items())
        con.sql(f"ATTACH '{uri}' AS lake ({options}); USE lake")
        return con

    return make
