"""The fields of each requirement and update. PyIceberg's models would overlook a stray one."""

from types import NoneType

from support.rest_server.wire import PROPERTIES, Json, demand, shaped

_FIELD = {
    "id": int,
    "name": str,
    "type": (str, dict),
    "required": bool,
    "doc?": str,
    "initial-default?": object,
    "write-default?": object,
}
SCHEMA = {"type": {"struct"}, "fields": [_FIELD], "schema-id?": int, "identifier-field-ids?": [int]}
SPEC = {
    "spec-id?": int,
    "fields": [{"field-id?": int, "source-id": int, "name": str, "transform": str}],
}
_SORT_FIELD = {
    "source-id": int,
    "transform": str,
    "direction": {"asc", "desc"},
    "null-order": {"nulls-first", "nulls-last"},
}
ORDER = {"order-id": int, "fields": [_SORT_FIELD]}
_SNAPSHOT = {
    "snapshot-id": int,
    "parent-snapshot-id?": int,
    "sequence-number?": int,
    "timestamp-ms": int,
    "manifest-list": str,
    "first-row-id?": int,
    "added-rows?": int,
    "summary": PROPERTIES,
    "schema-id?": int,
    "key-id?": str,
}
VIEW_VERSION = {
    "version-id": int,
    "timestamp-ms": int,
    "schema-id": int,
    "summary": PROPERTIES,
    "representations": [{"type": {"sql"}, "sql": str, "dialect": str}],
    "default-catalog?": str,
    "default-namespace": [str],
}

TABLE_REQUIREMENTS = {
    "assert-create": {},
    "assert-table-uuid": {"uuid": str},
    "assert-ref-snapshot-id": {"ref": str, "snapshot-id": (int, NoneType)},
    "assert-last-assigned-field-id": {"last-assigned-field-id": int},
    "assert-current-schema-id": {"current-schema-id": int},
    "assert-last-assigned-partition-id": {"last-assigned-partition-id": int},
    "assert-default-spec-id": {"default-spec-id": int},
    "assert-default-sort-order-id": {"default-sort-order-id": int},
}
_COMMON_UPDATES = {
    "assign-uuid": {"uuid": str},
    "upgrade-format-version": {"format-version": int},
    "set-location": {"location": str},
    "add-schema": {"schema": SCHEMA, "last-column-id?": int},
    "set-properties": {"updates": PROPERTIES},
    "remove-properties": {"removals": [str]},
}
TABLE_UPDATES = {
    **_COMMON_UPDATES,
    "set-current-schema": {"schema-id": int},
    "remove-schemas": {"schema-ids": [int]},
    "add-spec": {"spec": SPEC},
    "set-default-spec": {"spec-id": int},
    "remove-partition-specs": {"spec-ids": [int]},
    "add-sort-order": {"sort-order": ORDER},
    "set-default-sort-order": {"sort-order-id": int},
    "add-snapshot": {"snapshot": _SNAPSHOT},
    "remove-snapshots": {"snapshot-ids": [int]},
    "set-snapshot-ref": {
        "ref-name": str,
        "type": {"branch", "tag"},
        "snapshot-id": int,
        "max-ref-age-ms?": int,
        "max-snapshot-age-ms?": int,
        "min-snapshots-to-keep?": int,
    },
    "remove-snapshot-ref": {"ref-name": str},
    "set-statistics": {"statistics": dict, "snapshot-id?": int},
    "remove-statistics": {"snapshot-id": int},
    "set-partition-statistics": {"partition-statistics": dict},
    "remove-partition-statistics": {"snapshot-id": int},
}
VIEW_REQUIREMENTS = {"assert-view-uuid": {"uuid": str}}
VIEW_UPDATES = {
    **_COMMON_UPDATES,
    "add-view-version": {"view-version": VIEW_VERSION},
    "set-current-view-version": {"view-version-id": int},
}


def check_each(items: list[Json], tag: str, shapes: dict[str, Json]) -> None:
    for item in items:
        kind = item.get(tag)
        demand(kind in list(shapes), f"Unknown {tag}: {kind}")
        shaped(item, {tag: str, **shapes[kind]}, kind)
