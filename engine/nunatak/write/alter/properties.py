"""Changes to a table's properties, the format version among them."""

import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from nunatak.catalog import changes
from nunatak.catalog.changes import Update
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.projjson import projjson_properties
from nunatak.iceberg.schema import Schema, name_mapping_from_json
from nunatak.iceberg.types import Field, Json
from nunatak.iceberg.v4.draft import DRAFT_PROPERTY
from nunatak.iceberg.vectors import LENGTH_PREFIX, length_properties
from nunatak.write.definition import dotted_name, parse_format_version
from nunatak.write.options import CODEC, VECTOR_CODEC, check_properties
from nunatak_sql.errors import BindError, DataError, NotSupportedError

VERSION = "format-version"
_MAPPING = "schema.name-mapping.default"
# Spark shows these among the properties, but they are other parts of the metadata.
_DERIVED = frozenset(
    {"uuid", "format", "snapshot-count", "sort-order", "identifier-fields", "current-schema"}
    | {"current-snapshot-id", "current-snapshot-summary", "current-snapshot-timestamp-ms"}
    | {"default-partition-spec", "default-sort-order", "cherry-pick-snapshot-id", DRAFT_PROPERTY}
)
_PER_COLUMN = (
    "write.metadata.metrics.column.",
    "write.parquet.bloom-filter-enabled.column.",
    "write.parquet.bloom-filter-fpp.column.",
    "write.parquet.stats-enabled.column.",
)
_UNWRITABLE = ("write.format.default", "write.delete.format.default")


def change_properties(
    wanted: Mapping[str, str], removals: Sequence[str], metadata: TableMetadata
) -> list[Update]:
    for key in (*wanted, *removals):
        if key in _DERIVED or key.startswith(LENGTH_PREFIX) or (key == VERSION and key in removals):
            raise BindError(f"The property '{key}' is reserved, and cannot be set or unset.")
    if "encryption.key-id" in removals and "encryption.key-id" in metadata.properties:
        raise NotSupportedError("Removing a table's encryption.key-id is not supported.")
    if CODEC in wanted and VECTOR_CODEC in metadata.properties.keys() - {*wanted, *removals}:
        removals = [*removals, VECTOR_CODEC]  # a codec that is asked for holds for every column
    stored = {key: value for key, value in wanted.items() if key != VERSION}
    # A table that we cannot write to may still have its other properties changed.
    kept = {k: v for k, v in metadata.properties.items() if k not in (*removals, *_UNWRITABLE)}
    check_properties({**kept, **stored})
    _check_values(stored, metadata.schema)
    updates = _upgrade(metadata, version_after(wanted, metadata)) if VERSION in wanted else []
    return updates + _set_and_remove(stored, removals)


def version_after(wanted: Mapping[str, str], metadata: TableMetadata) -> int:
    version = parse_format_version(wanted.get(VERSION, str(metadata.format_version)))
    if version < metadata.format_version:
        raise BindError(
            f"Cannot lower {VERSION} from {metadata.format_version} to {version}. "
            "Copy the table with CREATE TABLE AS."
        )
    return version


def following_schema(metadata: TableMetadata, schema: Schema) -> list[Update]:
    """Keep the properties that name columns in step with a new schema."""
    properties, old = metadata.properties, metadata.schema
    wanted: dict[str, str] = {}
    removals = []
    for id in old.paths:
        before = dotted_name(old, id)
        after = dotted_name(schema, id) if id in schema.paths else None
        for prefix in _PER_COLUMN if before != after else ():
            if prefix + before in properties:
                removals.append(prefix + before)
                wanted |= {prefix + after: properties[prefix + before]} if after else {}
    # A dropped column keeps its length, for the snapshots that have it.
    lengths = length_properties(schema)
    wanted |= {key: length for key, length in lengths.items() if properties.get(key) != length}
    keys = (f"{LENGTH_PREFIX}{id}" for id in schema.paths)
    removals += [key for key in keys if key in properties and key not in lengths]
    wanted |= {k: v for k, v in projjson_properties(schema).items() if k not in properties}
    if metadata.name_mapping is not None:
        wanted[_MAPPING] = json.dumps(_mapped(json.loads(properties[_MAPPING]), schema.fields))
    return _set_and_remove(wanted, [key for key in removals if key not in wanted])


def _set_and_remove(wanted: Mapping[str, str], removals: Sequence[str]) -> list[Update]:
    updates = [changes.remove_properties(removals)] if removals else []
    return [*updates, changes.set_properties(wanted)] if wanted else updates


def _mapped(entries: Sequence[Json], fields: Sequence[Field]) -> list[dict[str, Any]]:
    """The mapping with the fields' names added. A name that old files use keeps its meaning."""
    result = [dict(entry) for entry in entries]
    by_id = {entry.get("field-id"): entry for entry in result}
    taken = {name for entry in result for name in entry.get("names") or ()}
    for field in fields:
        if field.id not in by_id and field.name in taken:
            continue
        if (entry := by_id.get(field.id)) is None:
            result.append(entry := {"field-id": field.id})
        if field.name not in taken:
            entry["names"] = [*(entry.get("names") or ()), field.name]
        if field.type.fields:
            entry["fields"] = _mapped(entry.get("fields") or (), field.type.fields)
    return result


def _check_values(properties: Mapping[str, str], schema: Schema) -> None:
    columns = {dotted_name(schema, id) for id in schema.paths}
    for key in properties:
        for prefix in _PER_COLUMN:
            if key.startswith(prefix) and key.removeprefix(prefix) not in columns:
                raise BindError(f"The property '{key}' names a column that the table lacks.")
    try:
        name_mapping_from_json(json.loads(properties.get(_MAPPING, "[]")))
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
        raise DataError(f"The property {_MAPPING} is not a name mapping: {error}.") from None


def _upgrade(metadata: TableMetadata, version: int) -> list[Update]:
    updates = [changes.upgrade_format_version(version)]
    if metadata.uuid is None and version > 1:
        # Derived from the table, so that every attempt to commit gives the same one.
        updates.append(changes.assign_uuid(str(uuid.uuid5(uuid.NAMESPACE_URL, metadata.location))))
    return updates
