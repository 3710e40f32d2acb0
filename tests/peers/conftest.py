"""Real servers. Each starts once in a test process, when a test first asks for it."""

import os
from pathlib import Path

import pytest

from support.servers import emulators, ray_nodes
from support.servers import hive as hive_server
from support.servers import postgres as postgres_server
from support.servers import seaweed as seaweed_server
from support.servers import trino as trino_server


@pytest.fixture(scope="session")
def servers():
    if not (folder := os.environ.get("NUNATAK_SERVERS")):
        pytest.skip("`make test-peers` installs the servers and runs these")
    return Path(folder).absolute()


def server(name, start, **options):
    @pytest.fixture(scope="session", name=name)
    def fixture(servers, tmp_path_factory):
        with start(servers, tmp_path_factory.mktemp(name), **options) as running:
            yield running

    return fixture


trino = server("trino", trino_server.running)
seaweed = server("seaweed", seaweed_server.running)
seaweed_with_iam = server("seaweed_with_iam", seaweed_server.running, iam=True)
moto = server("moto", emulators.moto)
azurite = server("azurite", emulators.azurite)
gcs = server("gcs", emulators.gcs)
hive = server("hive", hive_server.running)
postgres = server("postgres", postgres_server.running)


@pytest.fixture(scope="session")
def ray_cluster(servers):
    """Two worker nodes, which `cluster="ray"` joins. Its tests are in the xdist group "ray"."""
    with ray_nodes.running() as nodes:
        yield nodes
