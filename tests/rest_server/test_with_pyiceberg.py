"""The test server is a fair judge only if another client gets on with it."""

import pyarrow as pa
import pytest
from pyiceberg import exceptions
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.transforms import BucketTransform, IdentityTransform
from pyiceberg.types import LongType
from pyiceberg.view.metadata import ViewVersion

from support.rest_server import RestServer

pytestmark = pytest.mark.filterwarnings("ignore:.*missing the OAuth2 server URI")

ROWS = pa.table({"id": [1, 2, 3], "tags": [["a"], [], None]})
EVERYTHING = {
    "prefix": "ws/a%20b",
    "warehouse_name": "lake",
    "separator": "%2E",
    "page_size": 2,
    "empty_pages": True,
    "credential": "id:secret",
    "idempotency": True,
    "vending": True,
    "labels": {"n.t": {"object-labels": {"owner": "sales"}}},
}


@pytest.fixture(params=[{}, EVERYTHING], ids=["plain", "everything"])
def server(request, tmp_path):
    with RestServer(tmp_path, **request.param) as server:
        yield server


@pytest.fixture
def catalog(server):
    catalog = RestCatalog("theirs", **server.properties, **{"rest-page-size": "2"})
    catalog.create_namespace("n")
    return catalog


def ids(table, **options):
    return sorted(table.scan(**options).to_arrow()["id"].to_pylist())


def test_namespaces(catalog):
    children = [("n", name) for name in ("a b", "b+c", "c/d", "d%", "é")]
    for child in children:
        catalog.create_namespace(child, {"old": "1"})
    assert catalog.list_namespaces() == [("n",)]
    assert catalog.list_namespaces("n") == children
    catalog.update_namespace_properties(children[1], {"old"}, {"new": "2"})
    assert catalog.load_namespace_properties(children[1]) == {"new": "2"}
    with pytest.raises(exceptions.NamespaceAlreadyExistsError):
        catalog.create_namespace("n")
    with pytest.raises(exceptions.NamespaceNotEmptyError):
        catalog.drop_namespace("n")
    catalog.drop_namespace(children[2])
    assert [catalog.namespace_exists(child) for child in children[1:3]] == [True, False]


@pytest.mark.parametrize("version", ["1", "2"])
def test_the_life_of_a_table(catalog, version):
    table = catalog.create_table("n.t", ROWS.schema, properties={"format-version": version})
    table.append(ROWS)
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as schema:
        schema.add_column("extra", LongType())
    with table.update_spec() as spec:
        spec.add_field("id", BucketTransform(2))
    with table.update_sort_order() as order:
        order.asc("id", IdentityTransform())
    table.manage_snapshots().create_tag(first, "first").commit()
    table.append(ROWS)
    table = catalog.load_table("n.t")
    assert (ids(table), ids(table, snapshot_id=first)) == ([1, 1, 2, 2, 3, 3], [1, 2, 3])
    table.manage_snapshots().remove_tag("first").commit()
    table.maintenance.expire_snapshots().by_id(first).commit()
    table.transaction().upgrade_table_version(2).commit_transaction()
    assert (len(table.snapshots()), table.format_version) == (1, 2)

    table = catalog.rename_table("n.t", "n.u")
    catalog.drop_table("n.u")
    assert catalog.list_tables("n") == []
    assert len(ids(catalog.register_table("n.v", table.metadata_location))) == 6


def test_a_staged_table_appears_with_its_rows(catalog):
    with catalog.create_table_transaction("n.t", ROWS.schema) as staged:
        staged.append(ROWS)
        assert not catalog.table_exists("n.t")
    assert ids(catalog.load_table("n.t")) == [1, 2, 3]
    with pytest.raises(exceptions.TableAlreadyExistsError):
        catalog.create_table("n.t", ROWS.schema)


def test_a_stale_commit_is_refused(catalog):
    stale = catalog.create_table("n.t", ROWS.schema)
    catalog.load_table("n.t").update_schema().add_column("a", LongType()).commit()
    with pytest.raises(exceptions.CommitFailedException):
        stale.update_schema().add_column("b", LongType()).commit()


def test_version_3(catalog):
    catalog.create_table("n.t", ROWS.schema, properties={"format-version": "3"})
    metadata = catalog.load_table("n.t").metadata
    assert (metadata.format_version, metadata.next_row_id, metadata.properties) == (3, 0, {})


def test_views(catalog):
    query = {"type": "sql", "sql": "SELECT 1 AS id", "dialect": "spark"}
    version = ViewVersion(schema_id=0, representations=[query], default_namespace=["n"])
    catalog.create_view("n.v", ROWS.schema, version)
    assert catalog.list_views("n") == [("n", "v")]
    assert catalog.load_view("n.v").metadata.versions[0].representations == version.representations
    catalog.drop_view("n.v")
    assert not catalog.view_exists("n.v")


def test_access_to_the_catalog(tmp_path):
    features = {"credential": "id:secret", "warehouse_name": "lake", "expired_status": 419}
    with RestServer(tmp_path, **features) as server:
        with pytest.raises(exceptions.OAuthError, match="invalid_client"):
            RestCatalog("theirs", **server.properties | {"credential": "id:wrong"})
        with pytest.raises(exceptions.RESTError, match="Unable to find warehouse"):
            RestCatalog("theirs", **server.properties | {"warehouse": "pond"})
        catalog = RestCatalog("theirs", **server.properties)
        server.tokens.expire()
        assert catalog.list_namespaces() == []
        assert [request.status for request in server.requests[-3:]] == [419, 200, 200]
