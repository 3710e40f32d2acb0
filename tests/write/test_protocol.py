"""Each commit is a request of the REST protocol, as PyIceberg parses and applies one."""

import json
from contextlib import closing

import pytest
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.table.update import update_table_metadata

from nunatak.catalog.embedded import EmbeddedCatalog
from support.house import House

SCRIPTS = (
    "INSERT INTO t VALUES (1, 0), (2, 0)",
    "BEGIN; ALTER TABLE t ADD x INT; ALTER TABLE t DROP x; INSERT INTO t VALUES (3, 0); COMMIT",
    "ALTER TABLE t RENAME n TO m; ALTER TABLE t RENAME m TO n; UPDATE t SET n = 1 WHERE id = 1",
    "ALTER TABLE t ADD PARTITION FIELD n; ALTER TABLE t DROP PARTITION FIELD n",
    "ALTER TABLE t WRITE ORDERED BY id; ALTER TABLE t WRITE UNORDERED",
    "ALTER TABLE t SET TBLPROPERTIES ('a' = 'b'); ALTER TABLE t UNSET TBLPROPERTIES ('a')",
    "ALTER TABLE t CREATE BRANCH b RETAIN 9 DAYS; INSERT INTO t.branch_b VALUES (8, 8)",
    "DELETE FROM t WHERE id = 2; ANALYZE t",
    "CALL system.cherrypick_snapshot('t', {b})",
    "CALL system.rollback_to_timestamp('t', now() + INTERVAL 1 MINUTE)",
    "ALTER TABLE t DROP BRANCH b; OPTIMIZE t; CALL system.rewrite_manifests('t')",
    "CALL system.expire_snapshots('t', now() + INTERVAL 1 MINUTE)",
    "CREATE OR REPLACE TABLE t PARTITIONED BY (id) AS SELECT 1 AS id",
)


def essence(metadata):
    return (
        metadata.current_schema_id,
        [schema.schema_id for schema in metadata.schemas],
        metadata.schema(),
        metadata.last_column_id,
        metadata.spec(),
        metadata.sort_order(),
        metadata.refs,
        metadata.properties,
        [(each.snapshot_id, each.schema_id) for each in metadata.snapshots],
    )


def test_a_server_would_reach_the_same_metadata(tmp_path, monkeypatch: pytest.MonkeyPatch):
    commit, requests = EmbeddedCatalog.commit, []

    def checked(catalog, changes):
        (change,) = changes

        def load():
            return TableMetadataUtil.parse_raw(
                catalog.load_table(change.name).metadata.to_bytes().decode()
            )

        name = {"namespace": ["default"], "name": "t"}
        body = {"identifier": name, "requirements": change.requirements, "updates": change.updates}
        request, before = CommitTableRequest.model_validate_json(json.dumps(body)), load()
        for requirement in request.requirements:
            requirement.validate(before)
        expected = update_table_metadata(before, request.updates)
        commit(catalog, changes)
        assert essence(load()) == essence(expected)
        requests.extend(change.updates)

    with closing(House(tmp_path)) as house:
        house("CREATE TABLE t (id INT, n INT)")
        monkeypatch.setattr(EmbeddedCatalog, "commit", checked)
        for script in SCRIPTS:
            house(script.format(b=house.head("b")) if "{b}" in script else script)
        # Java's server gives a schema that it knows its old id, whatever the request says.
        schemas = house.lake.theirs().metadata.schemas
        assert len({str(schema) for schema in schemas}) == len(schemas) == 4
    assert not any(update.get("type") == "tag" for update in requests)
