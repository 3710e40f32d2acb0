"""Scans that a catalog plans, on a real object store."""

import pytest

from support.house import tuples
from support.lakehouse import lakehouse
from support.rest_server.planning import Planning

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("seaweed_with_iam")]

TOTAL = "SELECT count(*), sum(id), count(DISTINCT _file), min(_file) FROM t"


def fill(house):
    with house.connect_directly() as con:
        con.sql(
            "CREATE TABLE t (id BIGINT, part VARCHAR) PARTITIONED BY (part) "
            "TBLPROPERTIES ('format-version' = '2', 'write.delete.mode' = 'merge-on-read')"
        )
        con.sql("INSERT INTO t SELECT range, 'a b:' || range % 2 FROM range(100)")
        con.sql("DELETE FROM t WHERE id < 10")
        expected = tuples(con.sql(TOTAL))
    assert expected[0][:3] == (90, sum(range(10, 100)), 2)
    return expected


@pytest.mark.parametrize("credentials_route", [True, False])
def test_a_plan_has_credentials_of_its_own(seaweed_with_iam, credentials_route):
    with lakehouse(seaweed_with_iam, vending=True, credentials_route=credentials_route) as house:
        expected = fill(house)
        planning, delegation = Planning(house.server), house.server.delegation
        planning.edit = lambda _: len(planning.submitted) == 1 and delegation.expire()
        house.server.requests.clear()
        with house.connect() as con:
            assert tuples(con.sql(TOTAL)) == expected
        assert set(delegation.refused) == {"ExpiredToken"}
        asked = [r.query for r in house.server.requests if r.endpoint.endswith("/credentials")]
        assert asked == [{"planId": "plan 0/x"}] * credentials_route
        assert len(planning.submitted) == (1 if credentials_route else 2)


def test_pre_signed_urls(seaweed_with_iam):
    client = seaweed_with_iam.client()

    def sign(path):
        bucket, _, key = path.removeprefix("s3://").partition("/")
        return client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": key})

    with lakehouse(seaweed_with_iam) as house:
        expected = fill(house)
        Planning(house.server, sign=sign)
        house.store.requests.clear()
        with house.connect() as con:
            assert tuples(con.sql(TOTAL)) == expected
        assert not house.store.requests
