"""CREATE OR REPLACE: a new definition for a table that keeps its identity and its history."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from nunatak.catalog import changes
from nunatak.catalog.changes import LAST_ADDED, Update
from nunatak.catalog.protocol import CatalogTable, NewTable
from nunatak.iceberg.metadata import MAIN, TableMetadata
from nunatak.iceberg.partitioning import FIRST_PARTITION_FIELD_ID, PartitionSpec
from nunatak.iceberg.projjson import with_projjson
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.transforms import VOID
from nunatak.iceberg.types import (
    Field,
    IcebergType,
    ListType,
    MapType,
    Primitive,
    StructType,
    file_type,
)
from nunatak.iceberg.vectors import LENGTH_PREFIX, length_properties, with_lengths
from nunatak.write.conflicts import conflict
from nunatak.write.definition import TableDefinition, new_table, sort_order_of
from nunatak.write.locations import NewFiles
from nunatak.write.options import CODEC, VECTOR_CODEC
from nunatak.write.write_order import ORDER_PROPERTY, property_updates, standard_part
from nunatak_sql.errors import NotSupportedError

_DEFINING = ("format-version", "schemas", "schema", "partition-specs", "sort-orders")


@dataclass(frozen=True, slots=True)
class Replacement:
    """The step that leaves `main` empty under the new definition. Other properties stay."""

    definition: TableDefinition
    seen: TableMetadata

    def has_landed(self, metadata: TableMetadata) -> bool:
        return False

    def updates(self, table: CatalogTable, names: NewFiles) -> list[Update]:
        now = table.metadata
        if now.refs.get(MAIN) != self.seen.refs.get(MAIN):
            raise conflict(table, "changed its rows")
        if any(now.json.get(key) != self.seen.json.get(key) for key in _DEFINING):
            raise conflict(table, "altered it")
        new = new_table(self.definition)
        schema = with_lengths(Schema.from_json(new.schema), new.properties)
        schema, ids = _renumbered(with_projjson(schema, new.properties), now)
        updates = self._version_updates(table, new)
        updates += changes.set_schema(schema.to_json(), now)
        spec = _spec(PartitionSpec.from_json(new.spec), ids, schema, now)
        updates += _choose("spec", spec.to_json(), [s.to_json() for s in now.specs.values()])
        order = sort_order_of(schema, self.definition.sorted_by)
        orders = now.json.get("sort-orders") or []
        updates += _choose("sort-order", standard_part(order).to_json(), orders)
        defaults = {
            key: value for key, value in new.properties.items() if key not in now.properties
        }
        given = {
            key: new.properties[key] for key in self.definition.properties & new.properties.keys()
        }
        if now.properties.get(CODEC, "zstd") != "zstd":
            defaults.pop(VECTOR_CODEC, None)
        if CODEC in given and VECTOR_CODEC in now.properties.keys() - given.keys():
            updates.append(changes.remove_properties([VECTOR_CODEC]))
        kept = {k: v for k, v in (defaults | given).items() if not k.startswith(LENGTH_PREFIX)}
        kept.pop(ORDER_PROPERTY, None)
        updates.append(changes.set_properties(kept | length_properties(schema)))
        updates += property_updates(order, now.properties)
        if new.location is not None:
            updates.append(changes.set_location(new.location))
        if MAIN in now.refs:
            updates.append(changes.remove_ref(MAIN))
        return updates

    def _version_updates(self, table: CatalogTable, new: NewTable) -> list[Update]:
        version, is_asked = (
            table.metadata.format_version,
            "format-version" in self.definition.properties,
        )
        if is_asked and new.format_version < version:
            raise NotSupportedError(
                f"Cannot take {table.name} from format version {version} back to "
                f"{new.format_version}. Drop it and create it again."
            )
        if new.format_version > version and (is_asked or new.format_version > 2):
            return [changes.upgrade_format_version(new.format_version)]
        return []


def _choose(kind: str, new: dict[str, Any], known: list[Any]) -> list[Update]:
    """Make a spec or a sort order the current one, adding it unless it is known."""
    key = "order-id" if kind == "sort-order" else f"{kind}-id"
    action = f"set-default-{kind}"
    for other in known:
        if {**new, key: other[key]} == other:
            return [{"action": action, f"{kind}-id": other[key]}]
    is_unsorted = kind == "sort-order" and not new["fields"]
    id = 0 if is_unsorted else max((other[key] for other in known), default=0) + 1
    add = {"action": f"add-{kind}", kind: {**new, key: id}}
    return [add, {"action": action, f"{kind}-id": LAST_ADDED}]


def _renumbered(schema: Schema, old: TableMetadata) -> tuple[Schema, dict[int, int]]:
    """A field keeps the id of its namesake if that one's files, on other branches, still fit it."""
    fresh = itertools.count(old.json["last-column-id"] + 1)
    ids: dict[int, int] = {}
    return Schema(_fields(schema.fields, old.schema.fields, fresh, ids)), ids


def _fields(
    new: tuple[Field, ...], old: tuple[Field, ...], fresh: Iterator[int], ids: dict[int, int]
) -> tuple[Field, ...]:
    by_name, fields = {field.name: field for field in old}, []
    for field in new:
        twin = by_name.get(field.name)
        if twin and not (_fits(twin.type, field.type) and twin.required >= field.required):
            twin = None
        ids[field.id] = id = twin.id if twin else next(fresh)
        type = field.type
        if type.name == "file":
            type = file_type(id)
            ids |= {old.id: new.id for old, new in zip(field.type.fields, type.fields, strict=True)}
            for _ in () if twin else type.fields:
                next(fresh)
        elif not isinstance(type, Primitive):
            parts = _fields(type.fields, twin.type.fields if twin else (), fresh, ids)
            if isinstance(type, ListType):
                type = replace(type, element=parts[0])
            else:
                type = StructType(parts) if isinstance(type, StructType) else MapType(*parts)
        initial = twin.initial_default if twin else None
        fields.append(replace(field, id=id, type=type, initial_default=initial))
    return tuple(fields)


def _fits(old: IcebergType, new: IcebergType) -> bool:
    if isinstance(old, Primitive) or old.name != new.name:
        return old == new
    if isinstance(old, ListType) and isinstance(new, ListType) and old.length != new.length:
        return False
    pairs = zip(old.fields, new.fields, strict=False)
    return isinstance(old, StructType) or all(_fits(a.type, b.type) for a, b in pairs)


def _spec(
    spec: PartitionSpec, ids: dict[int, int], schema: Schema, old: TableMetadata
) -> PartitionSpec:
    earlier = [field for each in old.specs.values() for field in each.fields]
    last = max([old.json.get("last-partition-id", 0), *(field.field_id for field in earlier)])
    fresh = itertools.count(max(last + 1, FIRST_PARTITION_FIELD_ID))
    is_positional = old.format_version == 1
    reusable = old.spec.fields if is_positional else earlier
    known = {(field.source_id, field.transform): field.field_id for field in reusable}
    fields = {}
    for field in spec.fields:
        id = known.get((ids[field.source_id], field.transform)) or next(fresh)
        fields[id] = replace(field, source_id=ids[field.source_id], field_id=id)
    if not is_positional:
        return PartitionSpec(tuple(fields.values()))
    # Version 1 never removes or moves a partition field: it makes it void.
    for field in old.spec.fields:
        source = field.source_id if field.source_id in schema.paths else _first_leaf(schema)
        name = f"{field.name.removesuffix(f'_{field.field_id}')}_{field.field_id}"
        fields.setdefault(
            field.field_id, replace(field, source_id=source, name=name, transform=VOID)
        )
    return PartitionSpec(tuple(field for _, field in sorted(fields.items())))


def _first_leaf(schema: Schema) -> int:
    return next((f.id for f in schema.fields if isinstance(f.type, Primitive)), schema.fields[0].id)
