"""A step is one change to a table that can be made again on top of a later version."""

from collections.abc import Sequence
from typing import Protocol

from nunatak.catalog import changes
from nunatak.catalog.changes import Requirement, Update
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.metadata import MAIN, TableMetadata
from nunatak.write.locations import NewFiles


class Step(Protocol):
    def updates(self, table: CatalogTable, names: NewFiles) -> list[Update]:
        """The change on top of `table`, or a CommitConflictError if it no longer fits.

        This is called for the transaction's own view and for each attempt to commit. Files
        from `names` are removed again unless that attempt succeeds.
        """

    def has_landed(self, metadata: TableMetadata) -> bool:
        """True only if the metadata proves that the step was committed."""


# By update: the requirements that guard it, as (type, its key, the metadata's key).
_SCHEMA = ("assert-current-schema-id", "current-schema-id", "current-schema-id")
_COLUMN_ID = ("assert-last-assigned-field-id", "last-assigned-field-id", "last-column-id")
_SPEC = ("assert-default-spec-id", "default-spec-id", "default-spec-id")
_FIELD_ID = ("assert-last-assigned-partition-id", "last-assigned-partition-id", "last-partition-id")
_ORDER = ("assert-default-sort-order-id", "default-sort-order-id", "default-sort-order-id")
_GUARDS = {
    "add-snapshot": (_SCHEMA,),
    "add-schema": (_COLUMN_ID, _SCHEMA, _SPEC, _ORDER),
    "set-current-schema": (_SCHEMA, _SPEC, _ORDER),
    "add-spec": (_FIELD_ID, _SPEC, _SCHEMA),
    "set-default-spec": (_SPEC, _SCHEMA),
    "add-sort-order": (_ORDER, _SCHEMA),
    "set-default-sort-order": (_ORDER, _SCHEMA),
}


def requirements_for(metadata: TableMetadata, updates: Sequence[Update]) -> list[Requirement]:
    """What must still be as in `metadata` for the updates that were made on top of it."""
    required = [] if metadata.uuid is None else [changes.assert_table_uuid(metadata.uuid)]
    refs = {update["ref-name"] for update in updates if "ref-name" in update}
    if any(update["action"] == "remove-snapshots" for update in updates):
        refs.update(metadata.refs)
    if any(update["action"] == "set-current-schema" for update in updates):  # may rely on rows
        refs.update([MAIN, *metadata.refs])
    for name in sorted(refs):
        ref = metadata.refs.get(name)
        required.append(changes.assert_ref(name, ref.snapshot_id if ref else None))
    guards = {guard for update in updates for guard in _GUARDS.get(update["action"], ())}
    for type, key, stored in sorted(guards):
        if stored in metadata.json:  # version 1 may leave them out
            required.append({"type": type, key: metadata.json[stored]})
    return required
