"""Table metadata, changed by PyIceberg's code, and by Java's rules where PyIceberg has none.

Schemas are kept as they were sent: PyIceberg sees a copy without what it cannot parse.
"""

import time
import uuid
from itertools import count
from typing import Any

from pydantic import TypeAdapter
from pyiceberg import exceptions
from pyiceberg.table import metadata as models
from pyiceberg.table import update as updating

from support.rest_server.wire import Json, Refusal, Violation, demand

_UPDATE = TypeAdapter(updating.TableUpdate)
_REQUIREMENT = TypeAdapter(updating.TableRequirement)
_MODELS = {1: models.TableMetadataV1, 2: models.TableMetadataV2, 3: models.TableMetadataV3}
_RESERVED = {"format-version", "uuid", "current-snapshot-id", "current-schema", "snapshot-count"}

# An action that adds: its field, the list that it adds to, and the key of an entry's id.
_ADDING = {
    "add-schema": ("schema", "schemas", "schema-id"),
    "add-spec": ("spec", "partition-specs", "spec-id"),
    "add-sort-order": ("sort-order", "sort-orders", "order-id"),
}
_CHOOSING = {
    "set-current-schema": ("schema-id", "add-schema"),
    "set-default-spec": ("spec-id", "add-spec"),
    "set-default-sort-order": ("sort-order-id", "add-sort-order"),
}


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def parsed(metadata: Json) -> Any:
    """PyIceberg's model of a table."""
    return models.TableMetadataUtil.parse_obj(_masked(metadata))


def _masked(value: Any) -> Any:
    if isinstance(value, list):
        return [_masked(item) for item in value]
    if not isinstance(value, dict):
        return value
    masked = {
        k: _masked(v) for k, v in value.items() if k not in ("initial-default", "write-default")
    }
    for key in ("type", "element", "value"):
        if masked.get(key) == "variant":
            masked[key] = "binary"
    return masked


def conflict(message: str) -> Refusal:
    return Refusal(409, "CommitFailedException", message)


def created(request: Json, location: str) -> Json:
    """A new table. Its columns are numbered afresh, as Java numbers them."""
    properties = dict(request.get("properties") or {})
    version = properties.pop("format-version", "2")
    demand(version in ("1", "2", "3"), f"Unsupported format version: {version}")
    ids: dict[int, int] = {}
    schema = _renumbered(request["schema"], ids)

    def fresh(id: int) -> int:
        demand(id in ids, f"Cannot find the column with id {id}")
        return ids[id]

    def fields(key: str) -> list[Json]:
        given = (request.get(key) or {}).get("fields", [])
        return [{**field, "source-id": fresh(field["source-id"])} for field in given]

    schema["identifier-field-ids"] = list(map(fresh, schema.get("identifier-field-ids") or []))
    spec = [{**field, "field-id": id} for id, field in enumerate(fields("partition-spec"), 1000)]
    updates = [
        {"action": "assign-uuid", "uuid": str(uuid.uuid4())},
        {"action": "upgrade-format-version", "format-version": int(version)},
        {"action": "add-schema", "schema": schema},
        {"action": "add-spec", "spec": {"fields": spec}},
        {"action": "add-sort-order", "sort-order": {"fields": fields("write-order")}},
        *({"action": action, key: -1} for action, (key, _) in _CHOOSING.items()),
        {"action": "set-location", "location": location},
        {"action": "set-properties", "updates": properties},
    ]
    return committed(None, None, [], updates)


def _renumbered(kind: Any, ids: dict[int, int]) -> Any:
    def fresh(old: int) -> int:
        demand(old not in ids, f"Two fields have the id {old}")
        return ids.setdefault(old, len(ids) + 1)

    if isinstance(kind, str):
        return kind
    if kind["type"] == "struct":
        fields = [{**field, "id": fresh(field["id"])} for field in kind["fields"]]
        return {**kind, "fields": [{**f, "type": _renumbered(f["type"], ids)} for f in fields]}
    parts = ("element",) if kind["type"] == "list" else ("key", "value")
    numbers = {f"{part}-id": fresh(kind[f"{part}-id"]) for part in parts}
    return {**kind, **numbers, **{part: _renumbered(kind[part], ids) for part in parts}}


def committed(
    base: Json | None, base_location: str | None, requirements: list[Json], updates: list[Json]
) -> Json:
    try:
        model = base and parsed(base)
        for requirement in requirements:
            _REQUIREMENT.validate_python(requirement).validate(model)
        commit = _Commit(base or {}, model or _empty(updates))
        for update in updates:
            commit.apply(update)
        return commit.result(base_location)
    except exceptions.CommitFailedException as error:
        raise conflict(f"Requirement failed: {error}") from error
    except (ValueError, exceptions.ValidationError) as error:
        raise Violation(str(error)) from error


def _empty(updates: list[Json]) -> Any:
    needed = {"assign-uuid", "set-location", *_ADDING, *_CHOOSING}
    missing = needed - {update["action"] for update in updates}
    demand(not missing, f"A new table needs {sorted(missing)}")
    version = next((u["format-version"] for u in updates if "format-version" in u), 2)
    demand(version in _MODELS, f"Unsupported format version: {version}")
    lineage = {"next_row_id": 0} if version == 3 else {}
    return _MODELS[version].model_construct(location="", last_column_id=0, **lineage)


class _Commit:
    def __init__(self, base: Json, model: Any) -> None:
        self.base, self.model = base, model
        self.context = updating._TableMetadataUpdateContext()
        self.schemas = {schema["schema-id"]: schema for schema in base.get("schemas", [])}
        self.last_added: dict[str, int] = {}

    def apply(self, update: Json) -> None:
        action = update["action"]
        if action in _ADDING:
            update = self._numbered(update)
        elif action in _CHOOSING:
            update = self._chosen(update)
        elif rule := getattr(self, "_" + action.replace("-", "_"), None):
            update = rule(update)
        if update:
            update = _UPDATE.validate_python(_masked(update))
            self.model = updating._apply_table_update(update, self.model, self.context)

    def _numbered(self, update: Json) -> Json | None:
        """The server chooses the id, and gives an equal entry's id again."""
        field, listed, key = _ADDING[update["action"]]
        entry = update[field]
        if field == "schema":
            known = self.schemas
            same = [id for id, schema in known.items() if same_schema(schema, entry)]
        else:
            dumps = [item.model_dump() for item in getattr(self.model, listed.replace("-", "_"))]
            known = {dump[key]: list(dump["fields"]) for dump in dumps}
            same = [id for id, fields in known.items() if fields == entry["fields"]]
        first = int(field == "sort-order")  # its 0 means unsorted
        id = next(iter(same), max([first - 1, *known]) + 1)
        id = self.last_added[update["action"]] = 0 if first and not entry["fields"] else id
        if same:
            return None
        entry = {**entry, key: id}
        if field == "schema":
            self.schemas[id] = entry
        if field == "spec" and self.model.format_version == 1:
            in_order = all(f["field-id"] == n for f, n in zip(entry["fields"], count(1000)))
            demand(in_order, "Spec does not use sequential IDs that are required in v1")
        return {"action": update["action"], field: entry}

    def _chosen(self, update: Json) -> Json:
        key, adding = _CHOOSING[update["action"]]
        if update[key] != -1:
            return update
        demand(adding in self.last_added, f"{update['action']} of -1 needs an {adding} before it")
        return {**update, key: self.last_added[adding]}

    def _assign_uuid(self, update: Json) -> Json:
        demand(
            self.base.get("table-uuid", update["uuid"]) == update["uuid"], "Cannot reassign uuid"
        )
        return update

    def _upgrade_format_version(self, update: Json) -> None:
        old, new = self.model.format_version, update["format-version"]
        demand(old <= new <= 3, f"Cannot change a v{old} table to v{new}")
        if old < new:
            lineage = {"next-row-id": 0} if new == 3 else {}
            self.model = parsed({**self._dump(), "format-version": new, **lineage})
            self.context.add_update(update)

    def _set_properties(self, update: Json) -> Json:
        reserved = _RESERVED.intersection(update["updates"])
        demand(not reserved, f"Reserved properties: {sorted(reserved)}")
        return update

    def _remove_properties(self, update: Json) -> Json:
        return {**update, "removals": list(self.model.properties.keys() & update["removals"])}

    def _remove_snapshots(self, update: Json) -> None:
        """Java keeps the ids of expired parents, and cuts the log at the last expired entry."""
        before = self.model
        gone = {snapshot.snapshot_id for snapshot in before.snapshots} & {*update["snapshot-ids"]}
        removal = updating.RemoveSnapshotsUpdate(snapshot_ids=list(gone))
        cuts = [n for n, entry in enumerate(before.snapshot_log, 1) if entry.snapshot_id in gone]
        kept = {
            name: [item for item in getattr(before, name) if item.snapshot_id not in gone]
            for name in ("snapshots", "partition_statistics")
        }
        after = updating._apply_table_update(removal, before, self.context)
        log = before.snapshot_log[max(cuts, default=0) :]
        self.model = after.model_copy(update={**kept, "snapshot_log": log})

    def _set_snapshot_ref(self, update: Json) -> Json:
        demand(update["ref-name"] != "main" or update["type"] == "branch", "main is a branch")
        return update

    def _add_snapshot(self, update: Json) -> Json:
        snapshot, version = update["snapshot"], self.model.format_version
        sequence = snapshot.get("sequence-number") or 0
        demand("operation" in snapshot["summary"], "A summary needs its operation")
        demand(not self.model.snapshot_by_id(snapshot["snapshot-id"]), "The snapshot exists")
        demand((sequence > 0) == (version > 1), f"Sequence number {sequence} in v{version}")
        for key in ("first-row-id", "added-rows"):
            demand((snapshot.get(key) is not None) == (version == 3), f"Wrong {key} for v{version}")
        if version > 1 and sequence <= self.model.last_sequence_number:
            raise conflict(f"Cannot add snapshot with stale sequence number {sequence}")
        if version == 3 and snapshot["first-row-id"] < self.model.next_row_id:
            raise conflict("Cannot add a snapshot, first-row-id is behind table next-row-id")
        return update

    def _dump(self) -> Json:
        dump = self.model.model_dump(mode="json")
        dump["schemas"] = [self.schemas[schema["schema-id"]] for schema in dump["schemas"]]
        if self.model.format_version == 1:
            dump["schema"] = self.schemas[self.model.current_schema_id]
            dump["partition-spec"] = self.model.spec().model_dump(mode="json")["fields"]
        return dump

    def result(self, base_location: str | None) -> Json:
        if self.base and not self.context.has_changes():
            return self.base
        if base_location:
            then = self.base["last-updated-ms"]
            self.model = updating._update_table_metadata_log(self.model, base_location, then)
        model = updating.update_table_metadata(self.model, ())  # checks the spec and the order
        model.schema().check_format_version_compatibility(model.format_version)
        dump = self._dump()
        times = [entry["timestamp-ms"] for entry in dump["snapshot-log"]]
        dump["last-updated-ms"] = max([now_ms(), *times])
        parsed(dump)
        return dump


def same_schema(one: Json, other: Json) -> bool:
    keys = ("fields", "identifier-field-ids")
    return all((one.get(key) or []) == (other.get(key) or []) for key in keys)
