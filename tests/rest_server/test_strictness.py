"""The test server refuses what a careless client would send."""

import httpx
import pytest

from support import proxy
from support.rest_server import RestServer

TABLE = "/namespaces/n/tables/t"
KEY = {"Idempotency-Key": "01890a5d-ac96-774b-bcce-b302099a8057"}
FIELD = {"id": 7, "name": "v", "type": "variant", "required": False}
SCHEMA = {"type": "struct", "fields": [FIELD]}
SET = {"action": "set-properties", "updates": {"a": "1"}}
SNAPSHOT = {
    "snapshot-id": 1,
    "sequence-number": 1,
    "timestamp-ms": 1,
    "manifest-list": "list.avro",
    "summary": {"operation": "append"},
    "first-row-id": 0,
    "added-rows": 5,
}


@pytest.fixture
def server(tmp_path):
    with RestServer(tmp_path, idempotency=True, vending=True) as server:
        yield server


@pytest.fixture
def http(server):
    with httpx.Client(base_url=f"{server.url}/v1", trust_env=False) as http:
        http.post("/namespaces", json={"namespace": ["n"]})
        for name in "tu":
            table = {"name": name, "schema": SCHEMA, "properties": {"format-version": "3"}}
            http.post("/namespaces/n/tables", json=table).raise_for_status()
        yield http


def change(*updates, requirements=()):
    return {"requirements": requirements, "updates": updates}


def adding(**fields):
    return change({"action": "add-snapshot", "snapshot": SNAPSHOT | fields})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"updates": []}, "lacks requirements"),
        (change({"action": "set-colour"}), "Unknown action"),
        (change(SET | {"extra": 1}), "unknown fields"),
        (change(SET | {"updates": {"a": 1}}), "cannot be 1"),
        (change(SET | {"updates": {"format-version": "3"}}), "Reserved"),
        (
            change(requirements=[{"type": "assert-ref-snapshot-id", "ref": "a"}]),
            "lacks snapshot-id",
        ),
        (change({"action": "set-current-schema", "schema-id": -1}), "needs an add-schema"),
        (change({"action": "upgrade-format-version", "format-version": 2}), "v3 table to v2"),
        (adding(**{"first-row-id": None}), "first-row-id"),
    ],
)
def test_a_malformed_commit(server, http, body, message):
    assert http.post(TABLE, json=body).status_code == 400
    assert message in server.violations.pop()


def test_a_violation_fails_the_test(tmp_path):
    with (
        pytest.raises(AssertionError, match="No such"),
        RestServer(tmp_path, views=False) as server,
    ):
        httpx.get(f"{server.url}/v1/namespaces/n/views", trust_env=False)


def test_version_3_keeps_its_types_and_counts_its_rows(http):
    metadata = http.post(TABLE, json=adding()).json()["metadata"]
    assert (metadata["schemas"][0]["fields"], metadata["next-row-id"]) == ([FIELD | {"id": 1}], 5)
    for stale in ({"sequence-number": 2}, {"first-row-id": 5}):
        assert http.post(TABLE, json=adding(**{"snapshot-id": 2}, **stale)).status_code == 409


def test_a_transaction_is_all_or_none(server, http):
    before = dict(server.store.tables)
    stale = [{"type": "assert-current-schema-id", "current-schema-id": 9}]
    changes = [
        {"identifier": {"namespace": ["n"], "name": name}, **change(SET, requirements=needs)}
        for name, needs in (("t", []), ("u", stale))
    ]
    assert http.post("/transactions/commit", json={"table-changes": changes}).status_code == 409
    assert server.store.tables == before


def test_a_key_replays_its_own_request_only(server, http):
    first, again = (http.post(TABLE, json=adding(), headers=KEY) for _ in range(2))
    assert (again.status_code, again.json()) == (200, first.json())
    http.post(TABLE, json=change(SET), headers=KEY)
    assert "another request" in server.violations.pop()


def test_an_etag_holds_until_the_table_changes(http):
    known = {"If-None-Match": http.get(TABLE).headers["etag"]}
    assert http.get(TABLE, headers=known).status_code == 304
    assert http.get(f"{TABLE}?snapshots=refs", headers=known).status_code == 200
    http.post(TABLE, json=change(SET))
    assert http.get(TABLE, headers=known).status_code == 200


def test_keys_hold_for_their_prefix_and_their_time(server):
    [grant] = server.delegation.vend("s3://bucket/t")
    signed = {"authorization": f"Credential={grant['config']['s3.access-key-id']}/today"}
    inside, outside = (proxy.Request("GET", f"/bucket/{t}/file", signed, b"") for t in "tu")
    assert server.delegation.guard(inside) is None
    server.delegation.guard(outside)
    server.delegation.expire()
    server.delegation.guard(inside)
    assert server.delegation.refused == ["AccessDenied", "ExpiredToken"]
