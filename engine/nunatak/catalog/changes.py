"""Requirements and updates: the two halves of a commit, spelt as the REST protocol's JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import Json

Requirement = Json
Update = Json

# In place of an id: the schema, spec or sort order that the same commit has just added.
LAST_ADDED = -1


def assert_create() -> Requirement:
    return {"type": "assert-create"}


def assert_table_uuid(uuid: str) -> Requirement:
    return {"type": "assert-table-uuid", "uuid": uuid}


def assert_ref(ref: str, snapshot_id: int | None) -> Requirement:
    """The branch or tag must point at the snapshot; None means that it must not exist."""
    return {"type": "assert-ref-snapshot-id", "ref": ref, "snapshot-id": snapshot_id}


def add_snapshot(snapshot: Json) -> Update:
    return {"action": "add-snapshot", "snapshot": snapshot}


def move_branch(branch: str, snapshot_id: int, previous: Json | None = None) -> Update:
    """Point a branch at a snapshot. The update replaces the ref, so its retention is repeated."""
    return set_ref(branch, "branch", snapshot_id, previous or {})


def set_ref(name: str, kind: str, snapshot_id: int, retention: Json) -> Update:
    ref = {"ref-name": name, "type": kind, "snapshot-id": snapshot_id}
    return {**retention, "action": "set-snapshot-ref", **ref}


def remove_ref(name: str) -> Update:
    return {"action": "remove-snapshot-ref", "ref-name": name}


def insist_on_snapshot(
    snapshot_id: int, refs: Mapping[str, Json], unused_name: str
) -> list[Update]:
    """Updates that change nothing, but fail if it has expired. No requirement can say so.

    A ref that holds the snapshot is restated. Only failing that does a tag come and go.
    """
    for name, ref in refs.items():
        if ref["snapshot-id"] == snapshot_id:
            return [set_ref(name, ref["type"], snapshot_id, ref)]
    return [set_ref(unused_name, "tag", snapshot_id, {}), remove_ref(unused_name)]


def assign_uuid(uuid: str) -> Update:
    return {"action": "assign-uuid", "uuid": uuid}


def upgrade_format_version(version: int) -> Update:
    return {"action": "upgrade-format-version", "format-version": version}


def set_location(location: str) -> Update:
    return {"action": "set-location", "location": location}


def set_schema(schema: Json, earlier: TableMetadata | None = None) -> list[Update]:
    """Make a schema current, under the id that a server would give it."""
    known = earlier.schemas if earlier else {}
    for id, other in known.items():
        if _without_id(other.to_json()) == _without_id(schema):
            return [_set_current_schema(id)]
    add: dict[str, Any] = {"action": "add-schema", "schema": schema}
    if earlier is not None:
        # Older servers would take the schema's highest id, and refuse one that has gone down.
        add["schema"] = {**schema, "schema-id": max(known) + 1}
        highest = Schema.from_json(schema).highest_field_id
        add["last-column-id"] = max(earlier.json.get("last-column-id", 0), highest)
    return [add, _set_current_schema(LAST_ADDED)]


def _set_current_schema(schema_id: int) -> Update:
    return {"action": "set-current-schema", "schema-id": schema_id}


def _without_id(schema: Json) -> Json:
    return {**schema, "schema-id": None}


def add_spec(spec: Json) -> Update:
    return {"action": "add-spec", "spec": spec}


def remove_specs(spec_ids: Sequence[int]) -> Update:
    return {"action": "remove-partition-specs", "spec-ids": list(spec_ids)}


def set_default_spec(spec_id: int) -> Update:
    return {"action": "set-default-spec", "spec-id": spec_id}


def add_sort_order(order: Json) -> Update:
    return {"action": "add-sort-order", "sort-order": order}


def set_default_sort_order(order_id: int) -> Update:
    return {"action": "set-default-sort-order", "sort-order-id": order_id}


def remove_snapshots(ids: Sequence[int]) -> Update:
    """Their statistics go with them."""
    return {"action": "remove-snapshots", "snapshot-ids": list(ids)}


def set_properties(properties: Mapping[str, str]) -> Update:
    return {"action": "set-properties", "updates": dict(properties)}


def remove_properties(names: Sequence[str]) -> Update:
    return {"action": "remove-properties", "removals": list(names)}


def set_statistics(file: Json) -> Update:
    """Make a file the statistics of its snapshot, in place of any other."""
    return {"action": "set-statistics", "snapshot-id": file["snapshot-id"], "statistics": file}


def create_like(staged: TableMetadata) -> list[Update]:
    """The updates that create a staged table."""
    assert staged.uuid is not None
    return build_table(
        uuid=staged.uuid,
        format_version=staged.format_version,
        location=staged.location,
        schema=staged.schema.to_json(),
        spec=staged.spec.to_json(),
        sort_order=staged.sort_order.to_json(),
        properties=staged.properties,
    )


def build_table(
    *,
    uuid: str,
    format_version: int,
    location: str,
    schema: Json,
    spec: Json,
    sort_order: Json,
    properties: Mapping[str, str],
) -> list[Update]:
    """The updates that make a whole, empty table out of nothing."""
    return [
        assign_uuid(uuid),
        upgrade_format_version(format_version),
        *set_schema(schema),
        add_spec(spec),
        set_default_spec(LAST_ADDED),
        add_sort_order(sort_order),
        set_default_sort_order(LAST_ADDED),
        set_location(location),
        set_properties(properties),
    ]
