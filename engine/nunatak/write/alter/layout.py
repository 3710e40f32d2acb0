"""How new files are laid out: partition evolution and the write order."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from nunatak.catalog import changes
from nunatak.catalog.changes import Update
from nunatak.catalog.protocol import dotted
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.partitioning import FIRST_PARTITION_FIELD_ID, PartitionField, PartitionSpec
from nunatak.iceberg.transforms import IDENTITY, VOID
from nunatak.write.definition import bind_term, dotted_name, partition_name, sort_order_of
from nunatak.write.write_order import property_updates, standard_part
from nunatak_sql.errors import AlreadyExistsError, BindError, suggestion
from nunatak_sql.plan.alter_statements import ChangePartitioning, SetWriteOrder
from nunatak_sql.plan.statements import TransformClause


def change_partitioning(change: ChangePartitioning, metadata: TableMetadata) -> list[Update]:
    editor = _SpecEditor(metadata)
    added = list(change.added)
    if change.dropped is not None:
        for clause in change.dropped:
            editor.drop(editor.find(clause))
    elif not editor.is_already(added):
        for field in editor.active():
            editor.drop(field)
    else:
        added = []
    for clause in added:
        editor.add(clause)
    fields = tuple(editor.fields)
    if fields == metadata.spec.fields:
        return []
    if earlier := next((spec for spec in metadata.specs.values() if spec.fields == fields), None):
        return [changes.set_default_spec(earlier.id)]
    spec = PartitionSpec(fields, max(metadata.specs) + 1)
    return [changes.add_spec(spec.to_json()), changes.set_default_spec(changes.LAST_ADDED)]


class _SpecEditor:
    """Version 1 matches partition fields by position, so there a dropped one stays, as void."""

    def __init__(self, metadata: TableMetadata) -> None:
        self.fields = list(metadata.spec.fields)
        self._schema = metadata.schema
        self._is_positional = metadata.format_version == 1
        self._earlier = [field for spec in metadata.specs.values() for field in spec.fields]
        last = metadata.json.get("last-partition-id") or FIRST_PARTITION_FIELD_ID - 1
        self._ids = itertools.count(max([last, *(f.field_id for f in self._earlier)]) + 1)

    def active(self) -> list[PartitionField]:
        return [f for f in self.fields if f.transform != VOID or not self._is_positional]

    def is_already(self, clauses: Sequence[TransformClause]) -> bool:
        return len(clauses) == len(self.active()) and all(
            (field.source_id, field.transform) == bind_term(self._schema, clause, "partition")
            and clause.alias in (None, field.name)
            for field, clause in zip(self.active(), clauses, strict=True)
        )

    def find(self, clause: TransformClause) -> PartitionField:
        """By its name, or by its source and transform."""
        written = ".".join(clause.column)
        is_bare = clause.transform == IDENTITY.name
        for field in self.active():
            source = dotted_name(self._schema, field.source_id)
            is_term = (source.lower(), str(field.transform)) == (written.lower(), clause.transform)
            if is_term or (is_bare and field.name.lower() == written.lower()):
                return field
        shown = dotted(clause.column) if is_bare else f"{clause.transform} of {written}"
        hint = suggestion(written, (field.name for field in self.active()))
        raise BindError(f"The table has no partition field {shown}.{hint}")

    def drop(self, field: PartitionField) -> None:
        at = self.fields.index(field)
        self.fields[at : at + 1] = [replace(field, transform=VOID)] * self._is_positional

    def add(self, clause: TransformClause) -> None:
        term = source_id, transform = bind_term(self._schema, clause, "partition")
        source = dotted_name(self._schema, source_id)
        if any((field.source_id, field.transform) == term for field in self.active()):
            raise AlreadyExistsError(f'The table is partitioned by {transform} of "{source}".')
        # Only an identity field may share a column's name, and only its own source's.
        ids = (id for id in self._schema.paths if (id, IDENTITY) != term)
        taken = {dotted_name(self._schema, id) for id in ids}
        taken.update(field.name for field in self.fields if field.transform != VOID)
        if clause.alias in taken:
            raise BindError(f'Cannot name a partition field "{clause.alias}": the name is taken.')
        same = [field for field in self._earlier if (field.source_id, field.transform) == term]
        reused = same[-1] if same and not self._is_positional else None
        if reused and reused.name not in taken:
            name = clause.alias or reused.name
        else:
            # Engines join the fields of all specs in one struct, where names must differ.
            taken.update(field.name for field in self._earlier if field not in same)
            name = clause.alias or partition_name(source, transform, taken, sized=True)
        self.fields = [
            replace(field, name=f"{name}_{field.field_id}") if field.name == name else field
            for field in self.fields
        ]
        field_id = reused.field_id if reused else next(self._ids)
        self.fields.append(PartitionField(source_id, field_id, name, transform))


def set_write_order(change: SetWriteOrder, metadata: TableMetadata) -> list[Update]:
    whole = sort_order_of(metadata.schema, change.terms)
    order = standard_part(whole)
    known = {each["order-id"]: each["fields"] for each in metadata.json.get("sort-orders") or ()}
    same = [id for id, fields in known.items() if fields == order.to_json()["fields"]]
    if same:
        updates = [changes.set_default_sort_order(same[0])]
    else:
        order = replace(order, id=max(known, default=0) + 1 if order.fields else 0)
        last = changes.set_default_sort_order(changes.LAST_ADDED)
        updates = [changes.add_sort_order(order.to_json()), last]
    if change.distribution is not None:
        updates.append(changes.set_properties({"write.distribution-mode": change.distribution}))
    return updates + property_updates(whole, metadata.properties)
