"""Fixtures for every test: Nunatak, DuckDB as its oracle, and the two as a pair."""

import os
from collections.abc import Iterator

import pytest
from hypothesis import HealthCheck, settings

import nunatak
from support import duck as oracle

# The same examples on every run, and no verdict that depends on how busy the machine is.
settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")

# No test may find the developer's own credentials or catalogs, or ask a cloud for some.
for name in list(os.environ):
    if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "PYICEBERG_")):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_GCE_CHECK="true",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--update-golden", action="store_true", help="rewrite tests/golden/*.golden")


@pytest.fixture
def con() -> Iterator["nunatak.Connection"]:
    """Nunatak with an empty catalog in a temporary folder."""
    with nunatak.connect() as connection:
        yield connection


@pytest.fixture
def duck() -> Iterator[oracle.Duck]:
    with oracle.connect() as connection:
        yield connection


@pytest.fixture
def duck_iceberg() -> Iterator[oracle.Duck]:
    """DuckDB with `iceberg_scan`."""
    with oracle.connect(iceberg=True) as connection:
        yield connection


@pytest.fixture
def both(con: "nunatak.Connection", duck: oracle.Duck) -> oracle.Both:
    """`both.register(t={"a": [1, 2]})`, then `both.check("SELECT sum(a) FROM t")`."""
    return oracle.Both(con, duck)
