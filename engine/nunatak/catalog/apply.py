"""Apply a commit's updates to table metadata, with no I/O.

A REST server does this itself; every other catalog only swaps a pointer, and calls this first.
Documents are never changed in place: they may be shared with cached metadata.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nunatak.catalog.changes import LAST_ADDED, Update
from nunatak.iceberg.metadata import MAIN
from nunatak.iceberg.partitioning import FIRST_PARTITION_FIELD_ID, PartitionSpec, SortOrder
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import Json
from nunatak.iceberg.v4 import document as v4
from nunatak.iceberg.v4.draft import DRAFT, DRAFT_PROPERTY, DRAFT_VERSION, check_writable
from nunatak_sql.errors import CommitConflictError, InternalError, NotSupportedError

_DEFAULT_PREVIOUS_VERSIONS = 100
_REDEFINING = ("upgrade-format-version", "add-schema", "add-spec", "add-sort-order")


def refs_of(document: Json) -> dict[str, Json]:
    """Branches and tags, with the `main` that old metadata only implies."""
    refs = dict(document.get("refs") or {})
    current = document.get("current-snapshot-id")
    if MAIN not in refs and current not in (None, -1):
        refs[MAIN] = {"snapshot-id": current, "type": "branch"}
    return refs


def apply_updates(
    document: Json | None, location: str | None, updates: Sequence[Update], now_ms: int
) -> dict[str, Any]:
    """The metadata that follows `document`, which is stored at `location` if anywhere."""
    if document is not None:
        check_writable(document, "the table")
    successor = _Successor(document, now_ms)
    for update in updates:
        if (action := _ACTIONS.get(update["action"])) is None:
            raise InternalError(f"Unknown table update {update['action']}.")
        if update["action"] in _REDEFINING:
            successor.spell_out()
        action(successor, update)
    if document is not None and location is not None:
        successor.log_previous(location, document["last-updated-ms"])
    return successor.finish()


class _Successor:
    """A shallow copy of a document: each method replaces the values that it changes."""

    def __init__(self, base: Json | None, now_ms: int) -> None:
        self._document: dict[str, Any] = dict(base) if base is not None else _blank()
        self._was_draft: bool = self._document["format-version"] >= DRAFT_VERSION
        # Readers refuse logs that run backwards, so a slow clock must not show.
        self._updated_ms: int = max(now_ms, self._document["last-updated-ms"])
        self._last_added: dict[str, int] = {}
        self._selected: set[str] = set()
        self._new_snapshot_times: dict[int, int] = {}

    def _append(self, key: str, item: Json) -> None:
        self._document[key] = [*(self._document.get(key) or ()), item]

    def _raise_to(self, key: str, values: Iterable[int]) -> None:
        self._document[key] = max([self._document.get(key, 0), *values])

    def _select(self, key: str, id_key: str, update: Update) -> None:
        chosen = update[id_key]
        self._document[key] = self._last_added[id_key] if chosen == LAST_ADDED else chosen
        self._selected.add(id_key)

    def spell_out(self) -> None:
        """Add what early version 1 left implied, and what later versions require."""
        document = self._document
        if document["format-version"] > 1 or "location" not in document:
            return
        if not document.get("schemas"):
            document["schemas"] = [{"schema-id": 0, **document["schema"]}]
        if document.get("current-schema-id") is None:
            document["current-schema-id"] = document["schema"].get("schema-id", 0)
        listed = document.get("partition-specs") or [{"fields": document["partition-spec"]}]
        specs = [PartitionSpec.from_json(spec) for spec in listed]
        ids = [FIRST_PARTITION_FIELD_ID - 1, *(f.field_id for spec in specs for f in spec.fields)]
        if "last-partition-id" not in document or not document.get("partition-specs"):
            document["partition-specs"] = [spec.to_json() for spec in specs]
        self._raise_to("last-partition-id", ids)
        document.setdefault("default-spec-id", 0)
        document["sort-orders"] = document.get("sort-orders") or [SortOrder().to_json()]
        document.setdefault("default-sort-order-id", 0)

    def assign_uuid(self, update: Update) -> None:
        self._document["table-uuid"] = update["uuid"]

    def upgrade_format_version(self, update: Update) -> None:
        before = self._document["format-version"]
        version = self._document["format-version"] = update["format-version"]
        if before < DRAFT_VERSION <= version:
            v4.upgrade(self._document)
            self.set_properties({"updates": {DRAFT_PROPERTY: DRAFT}})
        if version >= 2:
            self._document.setdefault("last-sequence-number", 0)
            self._document.pop("schema", None)
            self._document.pop("partition-spec", None)
        if version >= 3:
            self._document.setdefault("next-row-id", 0)

    def set_location(self, update: Update) -> None:
        location = update["location"]
        if self._was_draft and v4.table_folder(location) != self._document["location"]:
            raise NotSupportedError(
                "Cannot change the location of a table of format version 4, whose paths are "
                "relative to it. Move its folder, and register the table there."
            )
        self._document["location"] = location

    def add_schema(self, update: Update) -> None:
        schema = update["schema"]
        self._append("schemas", schema)
        self._raise_to("last-column-id", Schema.from_json(schema).paths)
        self._last_added["schema-id"] = schema["schema-id"]

    def set_current_schema(self, update: Update) -> None:
        self._select("current-schema-id", "schema-id", update)

    def add_spec(self, update: Update) -> None:
        spec = update["spec"]
        self._append("partition-specs", spec)
        self._raise_to("last-partition-id", (field["field-id"] for field in spec["fields"]))
        self._last_added["spec-id"] = spec["spec-id"]

    def remove_partition_specs(self, update: Update) -> None:
        specs, doomed = self._document["partition-specs"], update["spec-ids"]
        self._document["partition-specs"] = [s for s in specs if s["spec-id"] not in doomed]

    def set_default_spec(self, update: Update) -> None:
        self._select("default-spec-id", "spec-id", update)

    def add_sort_order(self, update: Update) -> None:
        order = update["sort-order"]
        if order not in (self._document.get("sort-orders") or ()):
            self._append("sort-orders", order)
        self._last_added["sort-order-id"] = order["order-id"]

    def set_default_sort_order(self, update: Update) -> None:
        self._select("default-sort-order-id", "sort-order-id", update)

    def set_properties(self, update: Update) -> None:
        self._document["properties"] = {**self._properties(), **update["updates"]}

    def remove_properties(self, update: Update) -> None:
        kept = {k: v for k, v in self._properties().items() if k not in update["removals"]}
        self._document["properties"] = kept

    def _properties(self) -> Json:
        return self._document.get("properties") or {}

    def add_snapshot(self, update: Update) -> None:
        snapshot, document = update["snapshot"], self._document
        # A commit to another branch breaks no requirement, yet takes these numbers.
        if document["format-version"] >= 2:
            if snapshot.get("sequence-number", 0) <= document["last-sequence-number"]:
                raise CommitConflictError("Another commit has taken the sequence number.")
            document["last-sequence-number"] = snapshot["sequence-number"]
        if document["format-version"] >= 3:
            if snapshot.get("first-row-id", -1) < document["next-row-id"]:
                raise CommitConflictError("Another commit has taken the row ids.")
            document["next-row-id"] = snapshot["first-row-id"] + snapshot["added-rows"]
        self._append("snapshots", snapshot)
        self._new_snapshot_times[snapshot["snapshot-id"]] = snapshot["timestamp-ms"]
        self._updated_ms = max(self._updated_ms, snapshot["timestamp-ms"])

    def set_snapshot_ref(self, update: Update) -> None:
        name, snapshot_id = update["ref-name"], update["snapshot-id"]
        snapshots = reversed(self._document.get("snapshots") or ())
        if all(snapshot["snapshot-id"] != snapshot_id for snapshot in snapshots):
            raise CommitConflictError(f"Another commit has expired snapshot {snapshot_id}.")
        ref = {key: value for key, value in update.items() if key not in ("action", "ref-name")}
        self._document["refs"] = {**refs_of(self._document), name: ref}
        if name == MAIN and self._document.get("current-snapshot-id") != snapshot_id:
            self._document["current-snapshot-id"] = snapshot_id
            when = self._new_snapshot_times.get(snapshot_id, self._updated_ms)
            for last in (self._document.get("snapshot-log") or ())[-1:]:
                when = max(when, last["timestamp-ms"] + 1)  # or time travel would miss one
            self._updated_ms = max(self._updated_ms, when)
            self._append("snapshot-log", {"snapshot-id": snapshot_id, "timestamp-ms": when})

    def remove_snapshot_ref(self, update: Update) -> None:
        refs = self._document["refs"] = refs_of(self._document)
        refs.pop(update["ref-name"], None)
        if update["ref-name"] == MAIN:
            self._document["current-snapshot-id"] = -1

    def remove_snapshots(self, update: Update) -> None:
        ids, document = set(update["snapshot-ids"]), self._document
        # No requirement can guard against a ref that did not exist yet.
        for name, ref in refs_of(document).items():
            if ref["snapshot-id"] in ids:
                raise CommitConflictError(f"Another commit has pointed {name} at the snapshot.")
        for key in ("snapshots", "statistics", "partition-statistics"):
            if document.get(key):
                document[key] = [item for item in document[key] if item["snapshot-id"] not in ids]
        # With a gap in the log, time travel would land on a snapshot that was no longer current.
        kept, log = {s["snapshot-id"] for s in document["snapshots"]}, document.get("snapshot-log")
        gaps = [at for at, entry in enumerate(log or ()) if entry["snapshot-id"] not in kept]
        if log and gaps:
            document["snapshot-log"] = log[gaps[-1] + 1 :]

    def set_statistics(self, update: Update) -> None:
        file, files = update["statistics"], self._document.get("statistics") or ()
        others = [other for other in files if other["snapshot-id"] != file["snapshot-id"]]
        self._document["statistics"] = [*others, file]

    def log_previous(self, location: str, updated_ms: int) -> None:
        self._append("metadata-log", {"metadata-file": location, "timestamp-ms": updated_ms})
        stated = str(self._properties().get("write.metadata.previous-versions-max", ""))
        kept = max(1, int(stated)) if stated.isdecimal() else _DEFAULT_PREVIOUS_VERSIONS
        self._document["metadata-log"] = self._document["metadata-log"][-kept:]

    def finish(self) -> dict[str, Any]:
        document = self._document
        document["last-updated-ms"] = self._updated_ms
        # Version 1 also spells the current schema and spec out.
        if document["format-version"] == 1 and "schema-id" in self._selected:
            current = document["current-schema-id"]
            document["schema"] = next(s for s in document["schemas"] if s["schema-id"] == current)
        if document["format-version"] == 1 and "spec-id" in self._selected:
            specs = {spec["spec-id"]: spec["fields"] for spec in document["partition-specs"]}
            document["partition-spec"] = specs[document["default-spec-id"]]
        if document["format-version"] >= DRAFT_VERSION:
            v4.settle(document)
        return document


def _blank() -> dict[str, Any]:
    return {
        "format-version": 1,
        "last-updated-ms": 0,
        "last-column-id": 0,
        "last-partition-id": FIRST_PARTITION_FIELD_ID - 1,
        "properties": {},
        "refs": {},
        "snapshots": [],
        "snapshot-log": [],
        "metadata-log": [],
    }


_ACTIONS: dict[str, Callable[[_Successor, Update], None]] = {
    "assign-uuid": _Successor.assign_uuid,
    "upgrade-format-version": _Successor.upgrade_format_version,
    "set-location": _Successor.set_location,
    "add-schema": _Successor.add_schema,
    "set-current-schema": _Successor.set_current_schema,
    "add-spec": _Successor.add_spec,
    "remove-partition-specs": _Successor.remove_partition_specs,
    "set-default-spec": _Successor.set_default_spec,
    "add-sort-order": _Successor.add_sort_order,
    "set-default-sort-order": _Successor.set_default_sort_order,
    "set-properties": _Successor.set_properties,
    "remove-properties": _Successor.remove_properties,
    "add-snapshot": _Successor.add_snapshot,
    "set-snapshot-ref": _Successor.set_snapshot_ref,
    "remove-snapshot-ref": _Successor.remove_snapshot_ref,
    "remove-snapshots": _Successor.remove_snapshots,
    "set-statistics": _Successor.set_statistics,
}
