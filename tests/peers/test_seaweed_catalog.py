"""SeaweedFS's own REST catalog, which lists no endpoints and lacks several."""

import uuid

import pytest
from pyiceberg.catalog.rest import RestCatalog

import nunatak
from support.servers.seaweed import KEY, REGION, SECRET

pytestmark = pytest.mark.xdist_group("seaweed")

SIGV4 = {
    "rest.sigv4-enabled": "true",
    "rest.signing-region": REGION,
    "rest.signing-name": "s3tables",
    "client.access-key-id": KEY,
    "client.secret-access-key": SECRET,
}


@pytest.mark.parametrize(("fixture", "signing"), [("seaweed", {}), ("seaweed_with_iam", SIGV4)])
def test_a_tables_life(request, fixture, signing):
    server, schema = request.getfixturevalue(fixture), f"s{uuid.uuid4().hex[:8]}"
    properties, bucket = server.s3_properties | signing, server.new_bucket()
    with nunatak.connect(server.rest_url, properties=properties) as con:
        con.sql(f"CREATE SCHEMA {schema}; USE {schema}")
        con.sql(f"CREATE TABLE t LOCATION 's3://{bucket}/t' AS SELECT 1 AS a")
        con.sql(f"CREATE TABLE u (a INT) LOCATION 's3://{bucket}/u'")
        con.sql("INSERT INTO t VALUES (2), (3); DELETE FROM t WHERE a = 2")
        con.sql("ALTER TABLE t ADD COLUMN b INT")
        for lacking in (
            "ALTER TABLE t RENAME TO v",
            "CREATE VIEW v AS SELECT 1",
            "BEGIN; INSERT INTO t VALUES (4, 4); INSERT INTO u VALUES (4); COMMIT",
        ):
            with pytest.raises(nunatak.NotSupportedError):
                con.sql(lacking)
        expected = [{"a": 1, "b": None}, {"a": 3, "b": None}]
        assert con.sql("FROM T ORDER BY a").to_pylist() == expected
        theirs = RestCatalog("peer", uri=server.rest_url, **properties).load_table((schema, "t"))
        assert theirs.scan().to_arrow().sort_by("a").to_pylist() == expected
        with pytest.raises(nunatak.AlreadyExistsError):
            con.sql("CREATE TABLE t (a INT)")
        con.sql(f"DROP TABLE t; DROP TABLE u PURGE; DROP SCHEMA {schema}")
        with pytest.raises(nunatak.TableNotFoundError):
            con.sql(f"FROM {schema}.t")


def test_a_wrong_key_says_what_to_change(seaweed_with_iam):
    wrong = SIGV4 | {"client.secret-access-key": "hunter2"}
    with (
        pytest.raises(nunatak.OperationalError, match="secret-access-key") as raised,
        nunatak.connect(seaweed_with_iam.rest_url, properties=wrong) as con,
    ):
        con.sql("CREATE SCHEMA refused")
    assert "hunter2" not in str(raised.value)
