"""A client without keys of its own reaches S3 through the strict catalog."""

import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog

from support.lakehouse import lakehouse

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("seaweed_with_iam")]


@pytest.mark.parametrize(
    ("feature", "delegation"), [("vending", "vended-credentials"), ("signing", "remote-signing")]
)
def test_pyiceberg_and_nunatak_share_a_table(seaweed_with_iam, feature, delegation):
    asking = {
        "header.X-Iceberg-Access-Delegation": delegation,
        "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO",  # the one that can sign remotely
    }
    with lakehouse(seaweed_with_iam, **{feature: True}) as house, house.connect() as con:
        con.sql("CREATE TABLE t AS SELECT 1::BIGINT AS id")
        table = RestCatalog("theirs", **house.server.properties, **asking).load_table("default.t")
        table.append(pa.table({"id": [2, 3]}))
        con.sql("DELETE FROM t WHERE id = 2")
        assert sorted(table.refresh().scan().to_arrow()["id"].to_pylist()) == [1, 3]


def test_each_folder_is_reached_with_its_own_keys(seaweed_with_iam):
    features = {"vending": True, "key_folders": ["/data/", "/metadata/"]}
    with lakehouse(seaweed_with_iam, **features) as house, house.connect() as con:
        con.sql("CREATE TABLE t AS SELECT 1 AS id; CREATE TABLE u AS SELECT id + 1 AS id FROM t")
        with house.connect() as uncached:
            assert uncached.sql("SELECT t.id + u.id AS n FROM t, u")["n"].to_pylist() == [3]
        assert house.server.delegation.refused == []
