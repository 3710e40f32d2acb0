"""The catalog suite, on the catalogs that need no other program."""

import pytest

from support import catalog_suite
from support.catalog_suite import Site
from support.rest_server import RestServer


def sqlite_properties(folder):
    return {"type": "sql", "uri": f"sqlite:///{folder}/catalog.db", "warehouse": f"file://{folder}"}


class TestEmbedded(catalog_suite.CatalogSuite):
    @pytest.fixture
    def site(self, tmp_path):
        return Site(sqlite_properties(tmp_path), folder=tmp_path)


class TestSqlite(catalog_suite.CatalogSuite):
    @pytest.fixture
    def site(self, tmp_path):
        return Site(sqlite_properties(tmp_path) | {"warehouse": f"file://{tmp_path}/apart"})


class TestRest(catalog_suite.CatalogSuite):
    @pytest.fixture
    def site(self, tmp_path):
        with RestServer(tmp_path) as server:
            yield Site({"type": "rest", **server.properties})
