"""A snapshot's statistics file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nunatak.catalog import changes
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import theta
from nunatak.iceberg.faults import decoding
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.iceberg.puffin import read_blobs, write_puffin
from nunatak.iceberg.types import Json
from nunatak.write.locations import NewFiles
from nunatak_sql.errors import CommitConflictError


@dataclass
class NewStatistics:
    """Sketches of a snapshot's columns, by field id."""

    snapshot: Snapshot
    sketches: Mapping[int, theta.ThetaSketch]
    _location: str | None = field(default=None, init=False)

    def update(self, table: CatalogTable, names: NewFiles) -> changes.Update:
        """Write the file. A snapshot has only one, so the blobs of its last are carried over."""
        if self.snapshot.id not in table.metadata.snapshots:
            raise CommitConflictError(
                f"Cannot commit to {table.name}: the snapshot that was analyzed has expired."
            )
        blobs = [self._blob(id, sketch) for id, sketch in self.sketches.items()]
        if (previous := self._file_in(table.metadata)) is not None:
            replaced = [(blob["type"], blob["fields"]) for blob, _ in blobs]
            others = read_blobs(table.storage, previous)
            blobs += [(b, data) for b, data in others if (b["type"], b["fields"]) not in replaced]
        self._location = names.statistics_file(self.snapshot.id)
        written = write_puffin(table.storage, self._location, blobs)
        listed = ("type", "snapshot-id", "sequence-number", "fields", "properties")
        return changes.set_statistics(
            {
                "snapshot-id": self.snapshot.id,
                "statistics-path": self._location,
                "file-size-in-bytes": written.size,
                "file-footer-size-in-bytes": written.footer_size,
                "blob-metadata": [{k: blob[k] for k in listed if k in blob} for blob, _ in blobs],
            }
        )

    def are_in(self, metadata: TableMetadata) -> bool:
        return self._location is not None and self._file_in(metadata) == self._location

    def _file_in(self, metadata: TableMetadata) -> str | None:
        with decoding("metadata file", metadata.file):
            files = metadata.json.get("statistics") or ()
            ours = (f["statistics-path"] for f in files if f["snapshot-id"] == self.snapshot.id)
            return next(ours, None)

    def _blob(self, field_id: int, sketch: theta.ThetaSketch) -> tuple[Json, bytes]:
        description = {
            "type": theta.BLOB_TYPE,
            "fields": [field_id],
            "snapshot-id": self.snapshot.id,
            "sequence-number": self.snapshot.sequence_number,
            "properties": {"ndv": str(sketch.estimate())},
        }
        return description, sketch.to_bytes()
