"""Tables in shapes that SQL would take too long to make, or cannot make."""

import json
import uuid
from collections.abc import Sequence
from pathlib import Path

import nunatak
from nunatak.catalog import changes
from nunatak.catalog.apply import apply_updates
from nunatak.iceberg.manifest_list import ManifestFile, write_manifest_list
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage

SNAPSHOT_ID = 1


def create(folder: Path, *statements: str) -> IcebergTable:
    """The table `t` that some statements make, in a catalog of its own."""
    with nunatak.connect(folder) as con:
        for statement in statements:
            con.sql(statement)
    return IcebergTable.open("t", str(max(folder.glob("**/*.metadata.json"))), Storage())


def publish(table: IcebergTable, manifests: Sequence[ManifestFile]) -> str:
    """A metadata file, outside the catalog, whose current snapshot has just these manifests."""
    document = table.metadata.json
    stem = f"{table.metadata.location}/metadata/{uuid.uuid4()}"
    sequence_number, first_row_id = (
        document["last-sequence-number"] + 1,
        document.get("next-row-id"),
    )
    added_rows = write_manifest_list(
        table.storage,
        f"{stem}.avro",
        manifests,
        format_version=table.metadata.format_version,
        snapshot_id=SNAPSHOT_ID,
        parent_id=None,
        sequence_number=sequence_number,
        first_row_id=first_row_id,
    )
    snapshot = {
        "snapshot-id": SNAPSHOT_ID,
        "sequence-number": sequence_number,
        "timestamp-ms": document["last-updated-ms"] + 1,
        "manifest-list": f"{stem}.avro",
        "summary": {"operation": "overwrite"},
        "schema-id": table.schema.id,
    }
    if first_row_id is not None:
        snapshot |= {"first-row-id": first_row_id, "added-rows": added_rows}
    updates = [changes.add_snapshot(snapshot), changes.move_branch("main", SNAPSHOT_ID)]
    location = f"{stem}.metadata.json"
    table.storage.write(location, json.dumps(apply_updates(document, None, updates, 0)).encode())
    return table.storage.resolve(location)
