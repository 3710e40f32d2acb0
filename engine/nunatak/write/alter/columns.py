"""Schema evolution. Every change keeps field ids, so no file is rewritten."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from nunatak.catalog import changes
from nunatak.catalog.changes import Update
from nunatak.catalog.protocol import dotted
from nunatak.iceberg.conversion import fields_from_sql, to_sql_type
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.transforms import IDENTITY
from nunatak.iceberg.types import (
    FLOATING,
    Field,
    IcebergType,
    ListType,
    MapType,
    Primitive,
    StructType,
    least_format_version,
)
from nunatak.write.alter.promotion import widened
from nunatak.write.alter.properties import following_schema
from nunatak.write.definition import default_json, storable
from nunatak.write.write_order import write_order
from nunatak_sql.errors import AlreadyExistsError, BindError, ColumnNotFoundError, suggestion
from nunatak_sql.plan.alter_statements import Place
from nunatak_sql.plan.expressions import Literal
from nunatak_sql.plan.statements import ColumnDefinition, Name
from nunatak_sql.types import SqlType

_ROOT = -1  # stands for the id of the struct that is the table's row
_FIXED = "the fields of a FILE are fixed"
_UNFIT_IDENTIFIERS = FLOATING | {"variant", "unknown", "geometry", "geography"}


class SchemaEditor:
    """Changes made one after another. A path names a column, then what lies inside it.

    Steps into a list or a map are `element`, `key` and `value`; as in Spark, `element` and
    `value` may be left out before the name of a struct's field.
    """

    def __init__(self, metadata: TableMetadata, unused_specs: Collection[int]) -> None:
        self._unused_specs = unused_specs
        self.schema = metadata.schema
        self._metadata = metadata
        highest = (schema.highest_field_id for schema in metadata.schemas.values())
        self._ids = itertools.count(max(metadata.json.get("last-column-id", 0), *highest) + 1)

    def find(self, path: Name) -> Field:
        field = Field(_ROOT, "", self.schema.struct)
        for name in path:
            holder = field if _child(field, name) else _content(field)
            if (child := _child(holder, name)) is None:
                hint = suggestion(name, (each.name for each in holder.type.fields))
                raise ColumnNotFoundError(f"The table has no column {dotted(path)}.{hint}")
            field = child
        return field

    def add(self, path: Name, column: ColumnDefinition, place: Place | None, excused: bool) -> None:
        parent = _content(self.find(path[:-1]))
        failure = f"Cannot add column {dotted(path)}"
        if parent.type.name == "file":
            raise BindError(f"{failure}: {_FIXED}.")
        if not isinstance(parent.type, StructType):
            raise BindError(f"{failure}: {dotted(path[:-1])} is not a struct.")
        if _child(parent, column.name):
            if excused:
                return
            raise AlreadyExistsError(f"{failure}: it already exists.")
        (field,) = fields_from_sql([column.name], [storable(column.type, column.name)], self._ids)
        default = default_json(field, column.default)
        if not column.nullable and default is None:
            raise BindError(f"{failure} as NOT NULL without a DEFAULT for the rows that lack it.")
        field = replace(field, required=not column.nullable, doc=column.comment)
        field = replace(field, initial_default=default, write_default=default)
        self._set_fields(parent, [*parent.type.fields, field])
        if place is not None:
            self.move(path, place)

    def drop(self, path: Name, excused: bool) -> None:
        try:
            field, parent = self._member(path, "drop")
        except ColumnNotFoundError:
            if excused:
                return
            raise
        metadata, doomed = self._metadata, Schema((field,)).paths.keys()
        uses = {
            "an identifier field": self.schema.identifier_field_ids,
            "the source of a partition field": [part.source_id for part in metadata.spec.fields],
            "part of the write order": [term.source_id for term in write_order(metadata)],
        }
        for use, ids in uses.items():
            if not doomed.isdisjoint(ids):
                raise BindError(f"Cannot drop column {dotted(path)}: it is, or holds, {use}.")
        if len(parent.type.fields) == 1:
            raise BindError(f"Cannot drop column {dotted(path)}: it is the only one there.")
        self._set_fields(parent, [each for each in parent.type.fields if each.id != field.id])

    def rename(self, path: Name, name: str) -> None:
        field, parent = self._member(path, "rename")
        if any(f.name.lower() == name.lower() and f.id != field.id for f in parent.type.fields):
            raise AlreadyExistsError(f'Cannot rename {dotted(path)}: "{name}" already exists.')
        self._put(replace(field, name=name))

    def move(self, path: Name, place: Place) -> None:
        field, parent = self._member(path, "move")
        others = [each for each in parent.type.fields if each.id != field.id]
        position = 0
        if place.after is not None:
            after = self.find(path[:-1] + place.after if len(place.after) == 1 else place.after)
            if after not in others:
                raise BindError(
                    f"Cannot move {dotted(path)} after {dotted(place.after)}, "
                    "which is not another column beside it."
                )
            position = others.index(after) + 1
        self._set_fields(parent, [*others[:position], field, *others[position:]])

    def set_type(self, path: Name, type: SqlType) -> None:
        self._put(widened(self._metadata, self._alterable(path), type, dotted(path), self._ids))

    def set_nullable(self, path: Name, nullable: bool) -> None:
        field = self._alterable(path)
        if not nullable and field.type.name == "unknown":
            raise BindError(f"Column {dotted(path)} has no type yet, so it is always NULL.")
        holder = self.schema.paths[field.id][-2:][0].type
        if nullable and field.type is not holder and isinstance(holder, ListType) and holder.length:
            raise BindError(
                f"{dotted(path)} is a vector's element, which is never NULL. "
                f"Change the vector's TYPE to {to_sql_type(field.type)}[] instead."
            )
        self._put(replace(field, required=not nullable))

    def set_default(self, path: Name, default: Literal | None) -> None:
        field, _ = self._member(path, "set a DEFAULT for")
        self._put(replace(field, write_default=default_json(field, default)))

    def set_comment(self, path: Name, comment: str | None) -> None:
        field, _ = self._member(path, "comment on")
        self._put(replace(field, doc=comment))

    def set_identifiers(self, paths: Sequence[Name]) -> None:
        ids = dict.fromkeys(self.find(path).id for path in paths)
        self.schema = replace(self.schema, identifier_field_ids=tuple(ids))

    def drop_identifiers(self, paths: Sequence[Name]) -> None:
        ids = list(self.schema.identifier_field_ids)
        for path in paths:
            if (id := self.find(path).id) not in ids:
                raise BindError(f"Column {dotted(path)} is not an identifier field.")
            ids.remove(id)
        self.schema = replace(self.schema, identifier_field_ids=tuple(ids))

    def updates(self) -> list[Update]:
        """Check the result as a whole, and spell it for a commit."""
        metadata, schema = self._metadata, self.schema
        if schema == metadata.schema:
            return []
        _check_version(metadata, schema)
        _check_map_keys(metadata.schema, schema)
        _check_identifiers(schema)
        _check_names(metadata, schema)
        return [
            *changes.set_schema(schema.to_json(), metadata),
            *following_schema(metadata, schema),
            *self._without_orphaned_specs(),
        ]

    def _without_orphaned_specs(self) -> list[Update]:
        """DuckDB and Trino fail on a table with a spec whose source column is gone."""
        before, orphaned = self._metadata.schema.paths, set()
        for spec in self._metadata.specs.values():
            for id in (part.source_id for part in spec.fields):
                if id in before and id not in self.schema.paths:
                    if spec.id not in self._unused_specs:
                        raise BindError(
                            f"Cannot drop column {_shown(before[id])}: some snapshots have files "
                            "that are partitioned by it. Rewrite them with rewrite_data_files, "
                            "and run expire_snapshots after the next write."
                        )
                    orphaned.add(spec.id)
        return [changes.remove_specs(sorted(orphaned))] if orphaned else []

    def _alterable(self, path: Name, verb: str = "alter") -> Field:
        field = self.find(path)
        if any(above.type.name == "file" for above in self.schema.paths[field.id][:-1]):
            raise BindError(f"Cannot {verb} {dotted(path)}: {_FIXED}.")
        return field

    def _member(self, path: Name, verb: str) -> tuple[Field, Field]:
        """A struct's field, and that struct."""
        field = self._alterable(path, verb)
        *above, _ = self.schema.paths[field.id]
        parent = above[-1] if above else self.find(())
        if not isinstance(parent.type, StructType):
            raise BindError(f"Cannot {verb} {dotted(path)}: it is part of a {parent.type.name}.")
        return field, parent

    def _set_fields(self, struct: Field, fields: Sequence[Field]) -> None:
        self._put(replace(struct, type=StructType(tuple(fields))))

    def _put(self, field: Field) -> None:
        for parent in reversed(self.schema.paths.get(field.id, ())[:-1]):
            field = replace(parent, type=_with_child(parent.type, field))
        row = field.type if field.id == _ROOT else _with_child(self.schema.struct, field)
        self.schema = replace(self.schema, fields=row.fields)


def evolve(
    edits: Sequence[Callable[[SchemaEditor], None]],
    table: TableMetadata,
    unused_specs: Collection[int],
) -> list[Update]:
    editor = SchemaEditor(table, unused_specs)
    for edit in edits:
        edit(editor)
    return editor.updates()


def _child(parent: Field, name: str) -> Field | None:
    fields = parent.type.fields
    found = [f for f in fields if f.name == name] or [
        f for f in fields if f.name.lower() == name.lower()
    ]
    if len(found) > 1:
        raise BindError(f'Several columns differ from "{name}" only by case. Spell one exactly.')
    return found[0] if found else None


def _content(field: Field) -> Field:
    """The struct that a list or a map holds, if it holds one; otherwise the field itself."""
    is_container = isinstance(field.type, ListType | MapType)
    holds_struct = is_container and isinstance(field.type.fields[-1].type, StructType)
    return field.type.fields[-1] if holds_struct else field


def _with_child(type: IcebergType, child: Field) -> IcebergType:
    fields = tuple(child if each.id == child.id else each for each in type.fields)
    if isinstance(type, StructType):
        return StructType(fields)
    return replace(type, element=fields[0]) if isinstance(type, ListType) else MapType(*fields)


def _shown(path: Sequence[Field]) -> str:
    return dotted([step.name for step in path])


def _check_version(metadata: TableMetadata, schema: Schema) -> None:
    for field in schema.fields:
        needed = least_format_version(StructType((field,)))
        if needed > metadata.format_version and field not in metadata.schema.fields:
            raise BindError(
                f'The type or DEFAULT of column "{field.name}" needs format-version {needed}. '
                f"Upgrade first, with SET TBLPROPERTIES ('format-version' = '{needed}')."
            )


def _check_map_keys(old: Schema, new: Schema) -> None:
    for id, path in new.paths.items():
        before, after = old.find(id), path[-1].type
        if not (before and isinstance(before.type, MapType) and isinstance(after, MapType)):
            continue
        if before.type.key != after.key:
            raise BindError(f"Cannot change the keys of the map {_shown(path)}.")


def _check_identifiers(schema: Schema) -> None:
    for id in schema.identifier_field_ids:
        *above, field = path = schema.paths[id]
        if not isinstance(field.type, Primitive) or field.type.name in _UNFIT_IDENTIFIERS:
            fault = f"be a {to_sql_type(field.type)}"
        elif any(parent.type.name == "file" for parent in above):
            fault = "lie in a FILE"
        elif not all(isinstance(parent.type, StructType) for parent in above):
            fault = "lie in a list or a map"
        elif not all(step.required for step in path):
            fault = "allow NULL"
        else:
            continue
        raise BindError(f"The identifier field {_shown(path)} cannot {fault}.")


def _check_names(metadata: TableMetadata, schema: Schema) -> None:
    """Java indexes a schema by dotted names, and shares those with the partition fields."""
    names: dict[str, int] = {}
    for id, path in schema.paths.items():
        name = ".".join(step.name for step in path)
        if names.setdefault(name, id) != id and id not in metadata.schema.paths:
            raise AlreadyExistsError(f"Two columns would both be known as {name}.")
    for part in metadata.spec.fields:
        if part.name not in names:
            continue
        id = names[part.name]
        is_own = id == part.source_id and part.transform.name in (IDENTITY.name, "void")
        if not is_own and schema.paths[id] != metadata.schema.paths.get(id):
            raise AlreadyExistsError(f'The name "{part.name}" belongs to a partition field.')
