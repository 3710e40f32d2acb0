"""Check a commit's requirements against table metadata, as a REST server does."""

from collections.abc import Sequence

from nunatak.catalog.apply import refs_of
from nunatak.catalog.changes import Requirement
from nunatak.iceberg.types import Json
from nunatak_sql.errors import CommitConflictError, InternalError

_ASSERTED = {
    "assert-current-schema-id": ("current-schema-id", "schema"),
    "assert-last-assigned-field-id": ("last-column-id", "schema"),
    "assert-default-spec-id": ("default-spec-id", "partitioning"),
    "assert-last-assigned-partition-id": ("last-partition-id", "partitioning"),
    "assert-default-sort-order-id": ("default-sort-order-id", "sort order"),
}


def check_requirements(
    table: str, document: Json | None, requirements: Sequence[Requirement]
) -> None:
    """Raise CommitConflictError unless all hold. `document` is None if there is no such table."""
    for requirement in requirements:
        if (breach := _breach(document, requirement)) is not None:
            raise CommitConflictError(f"Cannot commit to {table}: {breach}.")


def _breach(document: Json | None, requirement: Requirement) -> str | None:
    kind = requirement["type"]
    if kind == "assert-create":
        return None if document is None else "another writer has created it"
    if document is None:
        return "another writer has dropped it"
    if kind == "assert-table-uuid":
        same = document.get("table-uuid", "").lower() == requirement["uuid"].lower()
        return None if same else "another writer has replaced it"
    if kind == "assert-ref-snapshot-id":
        head = refs_of(document).get(requirement["ref"], {}).get("snapshot-id")
        moved = head != requirement["snapshot-id"]
        return f"another writer has moved {requirement['ref']}" if moved else None
    if kind in _ASSERTED:
        stored, noun = _ASSERTED[kind]
        same = document.get(stored) == requirement[kind.removeprefix("assert-")]
        return None if same else f"another writer has changed its {noun}"
    raise InternalError(f"Unknown commit requirement {kind}.")
